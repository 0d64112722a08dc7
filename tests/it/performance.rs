//! `dataforge performance`, on a generated model's log.

mod command;
mod estimated;
mod labels;
mod library;
mod log;
mod measured;
mod predictions;
mod served;
mod versions;
mod watched;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::Value;

use crate::support::{Run, Sandbox};

/// One flight. Delays grow through the day, and long routes leave from the east.
#[derive(Clone)]
struct Flight {
    id: usize,
    hour: f64,
    delay: f64,
    distance: f64,
    airport: String,
    /// How late it really landed, in minutes.
    lateness: f64,
}

fn normal(random: &mut StdRng) -> f64 {
    (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0
}

fn flights(rows: usize, seed: u64) -> Vec<Flight> {
    let mut random = StdRng::seed_from_u64(seed);
    let flight = |row: usize| {
        let hour = f64::from(random.random_range(6..22));
        let airport = ["east", "north", "south", "west"][random.random_range(0..4)];
        let reach = if airport == "east" { 900.0 } else { 500.0 };
        let mut flight = Flight {
            id: seed as usize * 1_000_000 + row,
            hour,
            delay: (2.0 * (hour - 11.0) + 9.0 * normal(&mut random)).round(),
            distance: reach + 120.0 * normal(&mut random),
            airport: airport.to_owned(),
            lateness: 0.0,
        };
        flight.lateness = flight.predicted_lateness() + 9.0 * normal(&mut random);
        flight
    };
    (0..rows).map(flight).collect()
}

impl Flight {
    /// The model. It takes a null for zero, and knows its airports by their exact names.
    fn predicted_lateness(&self) -> f64 {
        let delay = if self.delay.is_nan() { 0.0 } else { self.delay };
        let congestion = if self.airport == "north" { 14.0 } else { 0.0 };
        delay + congestion - self.distance / 100.0
    }

    /// The model's chance that it lands at least `minutes` late.
    fn chance(&self, minutes: f64) -> f64 {
        1.0 / (1.0 + ((minutes - self.predicted_lateness()) / 5.2).exp())
    }

    fn is_late(&self) -> bool {
        self.lateness >= 10.0
    }
}

/// A CSV file of the flights' features, and of more columns.
fn csv(flights: &[Flight], header: &str, cells: impl Fn(&Flight) -> String) -> String {
    let line = |flight: &Flight| {
        let Flight {
            id,
            hour,
            distance,
            airport,
            ..
        } = flight;
        let delay = flight.delay.to_string().replace("NaN", "");
        format!(
            "{id},{hour},{delay},{distance:.3},{airport},{}\n",
            cells(flight)
        )
    };
    let lines: String = flights.iter().map(line).collect();
    format!("id,hour,delay,distance,airport,{header}\n{lines}")
}

fn scored(flights: &[Flight]) -> String {
    csv(flights, "score", |flight| flight.chance(10.0).to_string())
}

fn labelled(flights: &[Flight]) -> String {
    let cells = |flight: &Flight| format!("{},{}", flight.chance(10.0), u8::from(flight.is_late()));
    csv(flights, "score,y", cells)
}

fn changed(mut flights: Vec<Flight>, change: impl FnMut(&mut Flight)) -> Vec<Flight> {
    flights.iter_mut().for_each(change);
    flights
}

/// By its definition: the share of pairs of a positive and a negative that are in order.
fn auc(rows: impl Iterator<Item = (f64, bool)> + Clone) -> f64 {
    let scores = |class: bool| -> Vec<f64> {
        rows.clone()
            .filter(|row| row.1 == class)
            .map(|row| row.0)
            .collect()
    };
    let negatives = scores(false);
    let positives = scores(true);
    let wins = |positive: &f64| {
        let halves = negatives
            .iter()
            .map(|negative| positive.total_cmp(negative) as i64 + 1);
        halves.sum::<i64>() as f64 / 2.0
    };
    positives.iter().map(wins).sum::<f64>() / (positives.len() * negatives.len()) as f64
}

fn true_auc(flights: &[Flight]) -> f64 {
    auc(flights
        .iter()
        .map(|flight| (flight.chance(10.0), flight.is_late())))
}

fn sandbox(reference: &str, current: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("reference.csv", reference);
    sandbox.write("current.csv", current);
    sandbox
}

/// With the usual reference.
fn sandbox_of(current: &str) -> Sandbox {
    sandbox(&labelled(&flights(4_000, 1)), current)
}

/// `flags` follow the two files, and name the columns `score` and `y` unless they name others.
fn run(sandbox: &Sandbox, flags: &str) -> Run {
    let prediction = if flags.contains("--prediction") {
        ""
    } else {
        "--prediction score"
    };
    let line = format!("performance reference.csv current.csv --label y {prediction} {flags}");
    sandbox.run(&line.split_whitespace().collect::<Vec<_>>())
}

/// Also checks that the exit code goes with the status.
fn report(sandbox: &Sandbox, flags: &str) -> Value {
    let run = run(sandbox, &format!("{flags} --format json"));
    let is_failing = run.stdout.contains(r#""status":"failing""#);
    run.exits(i32::from(is_failing)).json()
}

fn metric<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut metrics = report["metrics"].as_array().unwrap().iter();
    metrics.find(|metric| metric["name"] == name).unwrap()
}

#[track_caller]
fn assert_near(value: &Value, expected: f64, tolerance: f64) {
    let gap = (value.as_f64().unwrap() - expected).abs();
    assert!(
        gap <= tolerance,
        "{value} is not within {tolerance} of {expected}"
    );
}
