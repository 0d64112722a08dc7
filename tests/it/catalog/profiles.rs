//! Drift and volume with no source at all, from the profiles that DataHub holds.

use serde_json::{Value, json};

use super::rows::Dice;
use crate::support::{assert_contains, backend::Backend, world::World};

/// A table that is loaded and profiled each day, with fewer rows and more nulls at weekends.
struct Table {
    urn: String,
    grows: bool,
    rows: f64,
    nulls: f64,
    dice: Dice,
}

type Change<'a> = &'a dyn Fn(&mut Value);

impl Table {
    fn new(world: &mut World, name: &str, grows: bool) -> Self {
        let urn = world.table(name);
        world.model(&format!("{name}_model"), &[&urn]);
        Self {
            urn,
            grows,
            rows: 2e6,
            nulls: 6e4,
            dice: Dice(name.len() as u64),
        }
    }

    /// `size` is the load as a multiple of the usual one.
    fn load(&mut self, world: &mut World, size: f64, null_rate: Option<f64>, change: Change) {
        let is_weekend = [2, 3].contains(&(world.now.as_second() / 86_400 % 7));
        let (usual, usual_nulls, mean) = if is_weekend {
            (12_000.0, 0.06, 108.0)
        } else {
            (40_000.0, 0.02, 100.0)
        };
        let rows = (size * usual * (1.0 + 0.08 * self.dice.normal())).round();
        let nulls =
            (rows * null_rate.unwrap_or(usual_nulls * (1.0 + 0.1 * self.dice.normal()))).round();
        (self.rows, self.nulls) = if self.grows {
            (self.rows + rows, self.nulls + nulls)
        } else {
            (rows, nulls)
        };
        let mean = if self.grows { 102.0 } else { mean } + 0.5 * self.dice.normal();
        let quantiles = [(0.05, -33.0), (0.25, -13.5), (0.5, 0.0), (0.75, 13.5), (0.95, 33.0)]
            .map(|(rank, offset)| json!({"quantile": rank.to_string(), "value": (mean + offset).to_string()}));
        let share = |share: f64| (self.rows * share) as u64;
        let mut profile = json!({
            "timestampMillis": world.ago(0), "rowCount": self.rows as u64,
            "partitionSpec": {"type": "FULL_TABLE", "partition": "FULL_TABLE_SNAPSHOT"},
            "fieldProfiles": [
                {"fieldPath": "amount", "nullCount": self.nulls as u64, "mean": mean.to_string(), "median": mean.to_string(),
                 "stdev": "20", "quantiles": quantiles, "sampleValues": ["a raw value"]},
                {"fieldPath": "country", "nullCount": 0, "distinctValueFrequencies": [
                    {"value": "Chile", "frequency": share(0.6)}, {"value": "Norway", "frequency": share(0.4)}]},
                {"fieldPath": "id", "nullCount": 0, "mean": world.ago(0).to_string(), "stdev": "1000"},
            ],
        });
        change(&mut profile);
        world
            .catalog
            .ingest(&self.urn, "datasetProfile", profile, json!({}));
        world.modified(&self.urn, 1);
    }

    fn next_day(&mut self, world: &mut World, size: f64, null_rate: Option<f64>, change: Change) {
        world.wait(24);
        self.load(world, size, null_rate, change);
    }
}

/// The next day is a Tuesday.
fn profiled(grows: bool) -> (World, Table) {
    let mut world = World::new();
    let mut table = Table::new(&mut world, "orders", grows);
    (0..21).for_each(|_| table.next_day(&mut world, 1.0, None, &|_| {}));
    (world, table)
}

#[test]
fn sixty_days_of_weekly_variation_raise_nothing() {
    let mut world = World::new();
    let mut tables = [
        Table::new(&mut world, "events", true),
        Table::new(&mut world, "daily_orders", false),
    ];
    for day in 0..60 {
        tables
            .iter_mut()
            .for_each(|table| table.load(&mut world, 1.0, None, &|_| {}));
        let report = world.scan();
        assert_eq!(report.findings(), [] as [Value; 0], "day {day}");
        let ran = |table: &Table| {
            report.passed(&table.urn, "distribution") && report.passed(&table.urn, "volume")
        };
        assert!(
            day < 14 || tables.iter().all(ran),
            "day {day}: {:#}",
            report.json["unknown"]
        );
        world.wait(24);
    }
    assert_eq!(world.incidents(), []);
}

#[test]
fn a_null_spike_raises_an_incident_on_the_first_pass() {
    for grows in [false, true] {
        let (mut world, mut table) = profiled(grows);
        table.next_day(&mut world, 1.0, Some(0.4), &|_| {});
        assert_eq!(world.scan().actions(), [1, 0, 0], "grows: {grows}");
        let incident = world.only_incident();
        assert_eq!(
            (&incident.info["type"], &incident.evidence()["fault"]),
            (&json!("FIELD"), &json!(["nulls:amount"]))
        );
        assert_contains(incident.description(), "40% null");
        world.scan_writes_nothing();
        table.next_day(&mut world, 1.0, None, &|_| {});
        assert_eq!(world.scan().actions(), [0, 0, 1]);
    }
}

#[test]
fn a_lost_load_raises_an_incident_until_it_is_made_up_for() {
    for (grows, repair) in [(false, 1.0), (true, 2.0)] {
        let (mut world, mut table) = profiled(grows);
        assert_eq!(world.scan().code, 0);
        table.next_day(&mut world, 0.0, None, &|_| {});
        assert_eq!(
            world.scan().finding(&table.urn, "volume")["severity"],
            "critical"
        );
        assert_eq!(world.only_incident().info["type"], "VOLUME");
        table.next_day(&mut world, repair, None, &|_| {});
        assert_eq!(world.scan().actions(), [0, 0, 1], "grows: {grows}");
    }
}

#[test]
fn quantiles_and_frequencies_show_drift_without_a_p_value_or_a_label() {
    let (mut world, mut table) = profiled(false);
    let change = |profile: &mut Value| {
        let amount = &mut profile["fieldProfiles"][0];
        let times_100 = |text: &mut Value| {
            *text = json!((text.as_str().unwrap().parse::<f64>().unwrap() * 100.0).to_string())
        };
        ["mean", "median", "stdev"]
            .into_iter()
            .for_each(|name| times_100(&mut amount[name]));
        amount["quantiles"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|it| times_100(&mut it["value"]));
        profile["fieldProfiles"][1]["distinctValueFrequencies"][0]["value"] = json!("Zanzibar");
    };
    table.next_day(&mut world, 1.0, None, &change);
    world.scan();
    let incident = world.only_incident();
    let record = incident.evidence();
    assert_eq!(record["fault"], json!(["values:amount", "values:country"]));
    let amount = record["evidence"]["columns"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == "amount")
        .unwrap();
    assert_eq!(
        (&amount["ks_statistic"], &amount["ks_p_value"]),
        (&json!(0.9), &json!(null))
    );
    assert!(
        !["Zanzibar", "Chile", "raw value"]
            .iter()
            .any(|raw| incident.description().contains(raw))
    );

    world.lose_state();
    assert_contains(
        world.scan_writes_nothing().gap(&table.urn, "distribution"),
        "is lost",
    );
    world.run(&["accept", &table.urn]).exits(0);
    table.next_day(&mut world, 1.0, None, &change);
    assert!(
        world
            .scan_writes_nothing()
            .passed(&table.urn, "distribution")
    );
    world
        .run(&["accept", &table.urn, "--as-of", "2026-03-20"])
        .exits(0);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
}

#[test]
fn a_profile_of_one_partition_is_not_compared_with_the_whole_table() {
    let (mut world, mut table) = profiled(false);
    world.scan();
    let partition = |profile: &mut Value| {
        profile["partitionSpec"] = json!({"type": "PARTITION", "partition": "region=eu"})
    };
    table.next_day(&mut world, 0.05, Some(0.5), &partition);
    assert_eq!(world.scan().findings(), [] as [Value; 0]);
}

#[test]
fn a_fault_that_is_days_old_at_first_sight_does_not_become_the_baseline() {
    let (mut world, mut table) = profiled(false);
    (0..6).for_each(|_| table.next_day(&mut world, 1.0, Some(1.0), &|_| {}));
    assert_eq!(
        world.scan().finding(&table.urn, "distribution")["severity"],
        "critical"
    );
    table.next_day(&mut world, 1.0, None, &|_| {});
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn profiles_without_a_row_count_are_judged_by_the_rows_that_they_imply() {
    let uncounted = |profile: &mut Value| drop(profile.as_object_mut().unwrap().remove("rowCount"));
    let mut world = World::new();
    let mut table = Table::new(&mut world, "orders", false);
    (0..21).for_each(|_| table.next_day(&mut world, 1.0, None, &uncounted));
    assert!(world.scan().passed(&table.urn, "distribution"));
    table.next_day(&mut world, 1.0, Some(0.4), &uncounted);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    assert_contains(world.only_incident().description(), "40% null");
}

#[test]
fn profiles_that_stop_measuring_columns_do_not_keep_the_check_green() {
    let (mut world, mut table) = profiled(false);
    assert!(world.scan().passed(&table.urn, "distribution"));
    (0..36).for_each(|_| {
        table.next_day(&mut world, 1.0, None, &|profile| {
            profile["fieldProfiles"] = json!([])
        })
    });
    assert_contains(
        world.scan().gap(&table.urn, "distribution"),
        "newest profile of its columns is from",
    );
}

#[test]
fn a_model_is_not_ok_once_its_profiles_are_hidden() {
    let mut world = World::on_files();
    Table::new(&mut world, "orders", false).load(&mut world, 1.0, None, &|_| {});
    assert_eq!(world.scan().json["models"][0]["status"], "ok");
    let Backend::Files { records, .. } = &mut world.catalog else {
        unreachable!()
    };
    records.retain(|record| record["aspectName"] != "datasetProfile");
    assert_eq!(world.scan().json["models"][0]["status"], "unknown");
}

#[test]
fn a_sample_or_a_partition_is_sized_by_its_own_counts() {
    for (kind, name) in [("QUERY", "SAMPLE"), ("PARTITION", "20260301")] {
        let mut world = World::new();
        let orders = world.table("orders");
        world.model("churn", &[&orders]);
        let mut profile = |hours_ago: i64, nulls: u32| {
            let field = json!({"fieldPath": "amount", "nullCount": nulls, "nullProportion": f64::from(nulls) / 500.0});
            let profile = json!({
                "timestampMillis": world.ago(hours_ago), "rowCount": 80_000_000,
                "partitionSpec": {"type": kind, "partition": name}, "fieldProfiles": [field],
            });
            world
                .catalog
                .ingest(&orders, "datasetProfile", profile, json!({}));
        };
        (1..10).for_each(|days| profile(24 * days, 5));
        profile(0, 300);
        let report = world.scan();
        let column = &report.finding(&orders, "distribution")["evidence"]["columns"][0];
        assert_eq!(column["current"]["rows"], 500, "{name}");
    }
}

/// Multiplies every figure of `amount`, and then adds to all but its spread.
fn rescale(profile: &mut Value, factor: f64, offset: f64) {
    let map = |text: &mut Value, offset: f64| {
        let value: f64 = text.as_str().unwrap().parse().unwrap();
        *text = json!((value * factor + offset).to_string());
    };
    let amount = &mut profile["fieldProfiles"][0];
    map(&mut amount["mean"], offset);
    map(&mut amount["median"], offset);
    map(&mut amount["stdev"], 0.0);
    for quantile in amount["quantiles"].as_array_mut().unwrap() {
        map(&mut quantile["value"], offset);
    }
}

#[test]
fn profiles_that_move_slowly_open_no_incident_and_a_change_of_unit_never_becomes_usual() {
    let (mut world, mut table) = profiled(false);
    let mut report = world.scan();
    for day in 1..=48 {
        let offset = f64::from(day);
        table.next_day(&mut world, 1.0, None, &|profile| {
            rescale(profile, 1.0, offset)
        });
        if day % 3 == 0 {
            report = world.scan();
        }
    }
    assert_eq!(
        report.finding(&table.urn, "distribution")["severity"],
        "info"
    );
    assert_eq!(world.incidents(), []);
    for day in 0..30 {
        table.next_day(&mut world, 1.0, None, &|profile| {
            rescale(profile, 100.0, 4800.0)
        });
        if day % 3 == 0 {
            assert_eq!(
                world.scan().finding(&table.urn, "distribution")["severity"],
                "critical"
            );
        }
    }
    table.next_day(&mut world, 1.0, None, &|profile| {
        rescale(profile, 1.0, 48.0)
    });
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn the_figures_of_a_bad_load_are_those_of_the_rows_that_it_added() {
    let (mut world, mut table) = profiled(true);
    table.next_day(&mut world, 1.0, Some(0.5), &|_| {});
    let report = world.scan();
    let column = &report.finding(&table.urn, "distribution")["evidence"]["columns"][0];
    assert_contains(column["reason"].as_str().unwrap(), "50% null");
    assert_eq!(column["current"]["null_rate"], 0.5);
    assert!(column["current"]["rows"].as_u64() < Some(60_000));
}

#[test]
fn a_short_load_accepted_while_its_table_is_deleted_stays_accepted_unless_it_is_reopened() {
    for is_reopened in [false, true] {
        let mut world = World::on_server();
        let mut table = Table::new(&mut world, "orders", false);
        (0..21).for_each(|_| table.next_day(&mut world, 1.0, None, &|_| {}));
        table.next_day(&mut world, 0.0, None, &|_| {});
        world.scan();
        let incident = world.only_incident();
        world.set_removed(&table.urn, true);
        world.lose_state();
        world.run(&["accept", &table.urn]);
        assert_eq!(world.open_incidents(), []);
        if is_reopened {
            world.edit(&incident, |info| info["status"]["state"] = json!("ACTIVE"));
        }
        world.set_removed(&table.urn, false);
        assert_eq!(world.scan().passed(&table.urn, "volume"), !is_reopened);
    }
}
