//! The demo's catalog, as the records of a DataHub metadata file.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::Phase;

const RAW_TRIPS: &str = "urn:li:dataset:(urn:li:dataPlatform:postgres,taxi.raw_trips,PROD)";
pub const STAGING_TRIPS: &str =
    "urn:li:dataset:(urn:li:dataPlatform:snowflake,taxi.staging_trips,PROD)";
const TRIP_FEATURES: &str =
    "urn:li:dataset:(urn:li:dataPlatform:snowflake,taxi.trip_features,PROD)";
const ZONES: &str = "urn:li:dataset:(urn:li:dataPlatform:snowflake,taxi.zones,PROD)";
const MINERAL_NEWS: &str = "urn:li:dataset:(urn:li:dataPlatform:s3,critmin.news,PROD)";
pub const TRIP_MODEL: &str = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,trip_risk,PROD)";
const MINERAL_MODEL: &str = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,critmin_risk,PROD)";
const DATA_TEAM: &str = "urn:li:corpGroup:data-platform";
const RISK_TEAM: &str = "urn:li:corpGroup:risk-modelling";
const MODEL_CARD: &str =
    "Flags trips whose `fare_amount` is out of line with their `trip_distance`.\n";

/// A name, a native type and a description.
type Column = (&'static str, &'static str, &'static str);

const TRIP_COLUMNS: [Column; 5] = [
    ("pickup_at", "TIMESTAMP", "When the meter started"),
    ("trip_distance", "DOUBLE", "Length of the trip in miles"),
    ("fare_amount", "DOUBLE", "Metered fare in dollars"),
    (
        "passenger_count",
        "INTEGER",
        "Passengers, as the driver entered them",
    ),
    ("payment_type", "VARCHAR", "How the fare was paid"),
];
const ZONE_COLUMNS: [Column; 2] = [
    ("zone_id", "INTEGER", "The zone's number"),
    ("borough", "VARCHAR", "Where the zone lies"),
];
const NEWS_COLUMNS: [Column; 2] = [
    ("date", "DATE", "When it was published"),
    ("text", "VARCHAR", "The article or filing"),
];
const MINERAL_FEATURES: [&str; 3] = [
    "critmin.sentiment_polarity",
    "critmin.mineral_mention_count",
    "critmin.price_deviation_signal",
];

struct Records {
    now: Timestamp,
    records: Vec<Value>,
}

pub fn records(phase: Phase, now: Timestamp) -> Vec<Value> {
    let mut file = Records {
        now,
        records: Vec::new(),
    };
    let is_broken = phase == Phase::Broken;
    let minutes_old = if is_broken { 31 * 60 } else { 90 };
    let staged: Vec<_> = TRIP_COLUMNS
        .into_iter()
        .filter(|(name, ..)| !is_broken || *name != "passenger_count")
        .collect();
    file.dataset(RAW_TRIPS, &TRIP_COLUMNS, minutes_old, &[]);
    file.dataset(STAGING_TRIPS, &staged, minutes_old - 20, &[RAW_TRIPS]);
    let mut features = TRIP_COLUMNS;
    if phase == Phase::Renamed {
        features[2].0 = "fare_usd";
    }
    file.dataset(
        TRIP_FEATURES,
        &features[1..],
        minutes_old - 40,
        &[STAGING_TRIPS, ZONES],
    );
    file.dataset(ZONES, &ZONE_COLUMNS, 200 * 24 * 60, &[]);
    file.dataset(MINERAL_NEWS, &NEWS_COLUMNS, 45, &[]);
    file.row_counts(TRIP_FEATURES, 4000);
    file.row_counts(MINERAL_NEWS, 150);
    file.model(
        TRIP_MODEL,
        "trips",
        TRIP_COLUMNS[1..].iter().map(|(name, ..)| *name),
        TRIP_FEATURES,
    );
    file.put(
        TRIP_MODEL,
        "editableMlModelProperties",
        json!({"description": MODEL_CARD}),
    );
    file.model(MINERAL_MODEL, "critmin", MINERAL_FEATURES, MINERAL_NEWS);
    for (team, name) in [(DATA_TEAM, "Data platform"), (RISK_TEAM, "Risk modelling")] {
        file.put(
            team,
            "corpGroupInfo",
            json!({"displayName": name, "admins": [], "members": [], "groups": []}),
        );
    }
    file.records
}

/// The second story's table and model.
pub fn of_flights(now: Timestamp) -> Vec<Value> {
    let mut file = Records {
        now,
        records: Vec::new(),
    };
    let table = "urn:li:dataset:(urn:li:dataPlatform:snowflake,flights.departures,PROD)";
    let model = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,flight_delay,PROD)";
    let columns = [
        ("departed_at", "TIMESTAMP", "When it took off"),
        (
            "dep_delay",
            "DOUBLE",
            "How late it left the gate, in minutes",
        ),
        ("taxi_minutes", "DOUBLE", "From the gate to the runway"),
        ("distance", "DOUBLE", "Length of the route in miles"),
        ("origin", "VARCHAR", "The airport that it left"),
    ];
    file.dataset(table, &columns, 60, &[]);
    let features = columns[1..].iter().map(|(name, ..)| *name);
    file.model(model, "flights", features, table);
    file.records
}

/// What the console's story adds: a description to go stale, and a table for a commit to correct.
pub fn for_review(now: Timestamp) -> Vec<Value> {
    let mut file = Records {
        now,
        records: Vec::new(),
    };
    let description = "One row for each trip. Trips with a `passenger_count` of zero are left out.";
    file.put(
        STAGING_TRIPS,
        "editableDatasetProperties",
        json!({"description": description}),
    );
    let columns = [
        ("driver_id", "INTEGER", "The driver's number"),
        ("email", "VARCHAR", "Where receipts go"),
        ("phone", "VARCHAR", "For the dispatcher"),
        ("licensed_on", "DATE", "When the licence was first issued"),
    ];
    file.dataset(
        "urn:li:dataset:(urn:li:dataPlatform:snowflake,taxi.drivers,PROD)",
        &columns,
        60,
        &[],
    );
    file.records
}

impl Records {
    fn put(&mut self, urn: &str, aspect: &str, value: Value) {
        self.records.push(json!({
            "entityType": urn.split(':').nth(2),
            "entityUrn": urn,
            "changeType": "UPSERT",
            "aspectName": aspect,
            "aspect": {"json": value},
            "systemMetadata": {"lastObserved": self.now.as_millisecond(), "runId": "dataforge-demo"},
        }));
    }

    fn own(&mut self, urn: &str, team: &str) {
        self.put(
            urn,
            "ownership",
            json!({"owners": [{"owner": team, "type": "TECHNICAL_OWNER"}], "lastModified": stamp()}),
        );
    }

    fn dataset(&mut self, urn: &str, columns: &[Column], minutes_old: i64, upstreams: &[&str]) {
        let field = |&(name, native, description): &Column| {
            let kind = match native {
                "VARCHAR" => "String",
                "TIMESTAMP" | "DATE" => "Time",
                _ => "Number",
            };
            json!({"fieldPath": name, "nativeDataType": native, "description": description, "type": {"type": {format!("com.linkedin.schema.{kind}Type"): {}}}})
        };
        let parsed = crate::domain::Urn::new(urn);
        let schema = json!({
            "schemaName": parsed.name(),
            "platform": parsed.platform(),
            "version": 0,
            "hash": "",
            "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
            "fields": columns.iter().map(field).collect::<Vec<_>>(),
        });
        self.put(urn, "schemaMetadata", schema);
        let modified = self.now - SignedDuration::from_mins(minutes_old);
        self.put(
            urn,
            "datasetProperties",
            json!({"name": parsed.name(), "lastModified": {"time": modified.as_millisecond()}}),
        );
        let edges: Vec<_> = upstreams
            .iter()
            .map(|upstream| json!({"dataset": upstream, "type": "TRANSFORMED", "auditStamp": stamp()}))
            .collect();
        self.put(urn, "upstreamLineage", json!({"upstreams": edges}));
        self.own(urn, DATA_TEAM);
    }

    /// Three weeks of nightly profiles, of a table that is rebuilt at much the same size.
    fn row_counts(&mut self, urn: &str, rows: i64) {
        for days_ago in 0..21 {
            let taken = self.now - SignedDuration::from_hours(24 * days_ago);
            let rows = rows + rows * (days_ago * 7 % 5) / 100;
            self.put(
                urn,
                "datasetProfile",
                json!({"timestampMillis": taken.as_millisecond(), "rowCount": rows}),
            );
        }
    }

    fn model<'a>(
        &mut self,
        urn: &str,
        table: &str,
        features: impl IntoIterator<Item = &'a str>,
        source: &str,
    ) {
        let features: Vec<_> = features
            .into_iter()
            .map(|name| format!("urn:li:mlFeature:({table},{name})"))
            .collect();
        for feature in &features {
            self.put(feature, "mlFeatureProperties", json!({"sources": [source]}));
        }
        self.put(
            &format!("urn:li:mlFeatureTable:(urn:li:dataPlatform:feast,{table})"),
            "mlFeatureTableProperties",
            json!({"mlFeatures": features}),
        );
        self.put(urn, "mlModelProperties", json!({"mlFeatures": features}));
        self.own(urn, RISK_TEAM);
    }
}

fn stamp() -> Value {
    json!({"time": 0, "actor": "urn:li:corpuser:datahub"})
}
