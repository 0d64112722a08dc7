//! A table of flights, a model that reads it, and the model's log, delivered day by day.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Flight, flights};
use crate::support::world::{Report, World};

pub const TABLE: &str =
    "[[dataset]]\nmatch = '*departures'\nsource = 'departures/'\ntime_column = 'at'\n";
pub const LOG: &str = "[[model]]\nsource = 'log/'\ntime_column = 'at'\nprediction = 'score'\n";
pub const LABELS: &str = "label = { column = 'late', source = 'labels/', on = 'id' }\n";
pub const REFERENCE: &str = "reference = 'holdout.csv'\n";
const FEATURES: &str = "at,hour,delay,distance,airport";
const LABEL_DELAY: usize = 2;

/// How one day's rows come about.
#[derive(Clone, Copy)]
pub struct Day {
    pub rows: usize,
    /// Changes the table, and so what the model is given.
    pub upstream: fn(&mut Flight),
    /// Changes what the model is given, and not the table.
    pub serving: fn(&mut Flight),
    pub score: fn(&Flight) -> String,
    pub label: fn(&Flight) -> bool,
    pub version: fn(&Flight) -> &'static str,
}

pub const SOUND: Day = Day {
    rows: 600,
    upstream: |_| {},
    serving: |_| {},
    score: |flight| format!("{:.4}", flight.chance(10.0)),
    label: Flight::is_late,
    version: |_| "1",
};
pub const STUCK: Day = Day {
    score: |_| "0.2".to_owned(),
    ..SOUND
};
pub const IN_HOURS: Day = Day {
    upstream: |flight| flight.delay /= 60.0,
    ..SOUND
};

pub struct Deployment {
    pub world: World,
    pub table: String,
    pub model: String,
    /// Each day's labels, delivered or not.
    labels: Vec<String>,
}

impl Deployment {
    /// With so many days of sound rows.
    pub fn new(days: i64, config: &[&str]) -> Self {
        Self::on(World::on_files(), days, SOUND, config)
    }

    pub fn on(mut world: World, days: i64, day: Day, config: &[&str]) -> Self {
        let table = world.table("departures");
        let feature = world.feature("flights", "delay", &[&table]);
        let model = world.model_with("flight_delay", json!({"mlFeatures": [feature]}));
        world.config(&config.concat());
        let holdout = flights(4000, 999).into_iter().map(|flight| {
            let Flight {
                hour,
                delay,
                distance,
                airport,
                ..
            } = &flight;
            let (score, late) = ((SOUND.score)(&flight), flight.is_late());
            format!("{hour},{delay},{distance:.0},{airport},{score},{late}\n")
        });
        let header = "hour,delay,distance,airport,score,late\n".to_owned();
        world
            .sandbox
            .write("holdout.csv", header + &holdout.collect::<String>());
        world.wait(-24 * days);
        let mut deployment = Self {
            world,
            table,
            model,
            labels: Vec::new(),
        };
        (0..days).for_each(|_| deployment.next(day));
        deployment
    }

    /// Registers a version of the model, as DataHub's MLflow connector would.
    pub fn register(&mut self, version: &str, aliases: &[&str]) -> String {
        let feature = self.world.feature("flights", "delay", &[&self.table]);
        let name = if version == "1" {
            "flight_delay".to_owned()
        } else {
            format!("flight_delay_{version}")
        };
        let model = self
            .world
            .model_with(&name, json!({"mlFeatures": [feature]}));
        let aliases: Vec<Value> = aliases
            .iter()
            .map(|alias| json!({"versionTag": alias}))
            .collect();
        let properties = json!({
            "versionSet": "urn:li:versionSet:(flight_delay,mlModel)", "version": {"versionTag": version},
            "aliases": aliases, "sortId": version,
        });
        self.world.put(&model, "versionProperties", properties);
        model
    }

    /// A day passes. Its rows are delivered, and the labels of two days before.
    pub fn next(&mut self, day: Day) {
        let start = Timestamp::from_second(self.world.now.as_second() / 86_400 * 86_400).unwrap();
        let number = self.labels.len();
        let mut table = format!("{FEATURES}\n");
        let mut log = format!("id,{FEATURES},version,score\n");
        let mut labels = "id,late\n".to_owned();
        for (row, mut flight) in flights(day.rows, number as u64).into_iter().enumerate() {
            let at = start + SignedDuration::from_secs((row * 86_400 / day.rows) as i64 + 1);
            let features = |flight: &Flight| {
                let Flight {
                    hour,
                    delay,
                    distance,
                    airport,
                    ..
                } = flight;
                format!("{at},{hour},{delay:.3},{distance:.0},{airport}")
            };
            (day.upstream)(&mut flight);
            table += &format!("{}\n", features(&flight));
            (day.serving)(&mut flight);
            let (id, version, score) = (flight.id, (day.version)(&flight), (day.score)(&flight));
            log += &format!("{id},{},{version},{score}\n", features(&flight));
            labels += &format!("{id},{}\n", (day.label)(&flight));
        }
        let sandbox = &self.world.sandbox;
        sandbox.write(&format!("departures/{number}.csv"), table);
        sandbox.write(&format!("log/{number}.csv"), log);
        self.labels.push(labels);
        if let Some(due) = number.checked_sub(LABEL_DELAY) {
            sandbox.write(&format!("labels/{due}.csv"), &self.labels[due]);
        }
        self.world.wait(24);
        self.world.modified(&self.table, 1);
    }
}

#[track_caller]
pub fn assert_quiet(report: &Report, model: &str) {
    assert!(report.findings().is_empty(), "{:#}", report.json);
    assert_eq!(report.model(model)["status"], "ok", "{:#}", report.json);
}
