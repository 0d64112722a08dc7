//! `dataforge drift`, on generated tables.

mod cases;
mod command;
mod invariance;
mod reasons;
mod report;
mod rows;
mod stored_rows;
mod time;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::Value;

use crate::support::{Run, Sandbox};

/// A seeded source of values.
pub struct Dice(StdRng);

impl Dice {
    fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    fn uniform(&mut self) -> f64 {
        self.0.random()
    }

    fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.uniform()).ln()).sqrt() * (std::f64::consts::TAU * self.uniform()).cos()
    }

    fn chance(&mut self, share: f64) -> bool {
        self.uniform() < share
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.random_range(0..choices.len())]
    }
}

/// A CSV file whose rows come from `row`, which is given the row's number.
fn csv<T: ToString>(
    header: &str,
    rows: usize,
    seed: u64,
    mut row: impl FnMut(&mut Dice, usize) -> T,
) -> String {
    let mut dice = Dice::new(seed);
    (0..rows).fold(format!("{header}\n"), |text, i| {
        text + &row(&mut dice, i).to_string() + "\n"
    })
}

/// A column `x` beside a steady one, so that a null in `x` is not an empty line.
fn column<T: ToString>(
    rows: usize,
    seed: u64,
    mut cell: impl FnMut(&mut Dice, usize) -> T,
) -> String {
    csv("x,steady", rows, seed, |dice, i| {
        format!("{},{}", cell(dice, i).to_string(), i % 2)
    })
}

fn sandbox(reference: &str, current: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("reference.csv", reference);
    sandbox.write("current.csv", current);
    sandbox
}

fn run(sandbox: &Sandbox, options: &[&str]) -> Run {
    sandbox.run(&[&["drift", "reference.csv", "current.csv"], options].concat())
}

/// The JSON report, once the exit code has been checked.
#[track_caller]
fn compare(reference: &str, current: &str, options: &[&str], code: i32) -> Value {
    run(
        &sandbox(reference, current),
        &[options, &["--format", "json"]].concat(),
    )
    .exits(code)
    .json()
}

#[track_caller]
fn named<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["columns"]
        .as_array()
        .unwrap()
        .iter()
        .find(|column| column["name"] == name)
        .unwrap()
}

/// The verdict on `x`, which must be the only column to have drifted.
#[track_caller]
fn drifted(reference: &str, current: &str) -> Value {
    let report = compare(reference, current, &[], 1);
    assert_eq!(named(&report, "steady")["drifted"], false);
    named(&report, "x").clone()
}

/// The verdict on `x`, which must have been judged and found steady.
#[track_caller]
fn steady(reference: &str, current: &str) -> Value {
    let verdict = named(&compare(reference, current, &[], 0), "x").clone();
    assert!(verdict["skipped"].is_null(), "{verdict}");
    verdict
}

#[track_caller]
fn first_reason(verdict: &Value) -> &str {
    verdict["reasons"][0]
        .as_str()
        .unwrap_or_else(|| panic!("no reason in {verdict}"))
}
