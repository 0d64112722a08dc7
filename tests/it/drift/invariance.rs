//! The verdict depends on the rows alone: not on their order, the files or the threads.

use proptest::{prelude::*, test_runner::RngSeed};
use rand::seq::SliceRandom;
use serde_json::Value;

use super::{Dice, csv};
use crate::support::Sandbox;

const HEADER: &str = "at,normal,skewed,count,label,id";

#[derive(Clone, Debug)]
struct Tables {
    seed: u64,
    rows: [usize; 2],
    /// Zero, or large enough that no estimate's last digit decides the verdict.
    shift: f64,
    timed: bool,
}

fn tables() -> impl Strategy<Value = Tables> {
    let rows = || prop_oneof![300..2000usize, 9000..14_000usize];
    (
        0..1000u64,
        [rows(), rows()],
        prop_oneof![Just(0.0), 1.5..3.0],
        any::<bool>(),
    )
        .prop_map(|(seed, rows, shift, timed)| Tables {
            seed,
            rows,
            shift,
            timed,
        })
}

impl Tables {
    fn lines(&self, side: usize) -> Vec<String> {
        let (shift, days) = [(0.0, 1..22), (self.shift, 22..29)][side].clone();
        let text = csv(
            HEADER,
            self.rows[side],
            self.seed * 2 + side as u64,
            |dice, i| {
                let at = format!(
                    "2026-02-{:02}T{:02}:30:00Z",
                    days.start + i % days.len(),
                    i / days.len() % 24
                );
                let skewed = if dice.chance(0.1) {
                    String::new()
                } else {
                    dice.normal().exp().to_string()
                };
                let (count, label) = (
                    (dice.normal().abs() * 3.0).round(),
                    (dice.normal() + shift).round(),
                );
                format!(
                    "{at},{},{skewed},{count},level {label},id{side}-{i}",
                    dice.normal() + shift
                )
            },
        );
        text.lines().skip(1).map(str::to_owned).collect()
    }

    /// The report's columns, once each side's rows have been arranged into files.
    fn judge(
        &self,
        threads: usize,
        mut arrange: impl FnMut(Vec<String>) -> Vec<Vec<String>>,
    ) -> Vec<Value> {
        let mut sandbox = Sandbox::new();
        for (side, folder) in ["reference", "current"].into_iter().enumerate() {
            for (i, lines) in arrange(self.lines(side)).iter().enumerate() {
                sandbox.write(
                    &format!("{folder}/{i:03}.csv"),
                    format!("{HEADER}\n{}\n", lines.join("\n")),
                );
            }
        }
        let time: &[&str] = if self.timed {
            &["--time-column", "at"]
        } else {
            &[]
        };
        let arguments = [&["drift", "reference", "current", "--format", "json"], time].concat();
        let run = sandbox
            .env("RAYON_NUM_THREADS", threads)
            .run(&arguments)
            .exits((self.shift > 0.0).into());
        run.json()["columns"].as_array().unwrap().clone()
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 6, rng_seed: RngSeed::Fixed(7), failure_persistence: None, max_shrink_iters: 8, ..ProptestConfig::default() })]

    #[test]
    fn row_order_does_not_matter(tables in tables()) {
        let plain = tables.judge(2, |lines| vec![lines]);
        let shuffled = tables.judge(2, |mut lines| {
            lines.shuffle(&mut Dice::new(tables.seed).0);
            vec![lines]
        });
        let sorted = tables.judge(2, |mut lines| {
            let normal = |line: &String| line.split(',').nth(1).unwrap().parse::<f64>().unwrap();
            lines.sort_by(|a, b| normal(a).total_cmp(&normal(b)));
            vec![lines]
        });
        // The edges come from a sample of the rows, so the figures may differ in their last digits.
        for (a, b) in plain.iter().cycle().zip(shuffled.iter().chain(&sorted)) {
            for key in ["name", "kind", "drifted", "skipped", "reference", "current"] {
                prop_assert_eq!(&a[key], &b[key]);
            }
            let gap = |key: &str| (a[key].as_f64().unwrap_or(0.0) - b[key].as_f64().unwrap_or(0.0)).abs();
            prop_assert!(gap("ks_statistic") <= 0.002, "{a} {b}");
        }
    }

    #[test]
    fn the_split_into_files_does_not_matter(tables in tables(), files in 2..30usize) {
        let split = tables.judge(2, |lines| lines.chunks(lines.len() / files).map(<[_]>::to_vec).collect());
        prop_assert_eq!(split, tables.judge(2, |lines| vec![lines]));
    }

    #[test]
    fn the_number_of_threads_does_not_matter(tables in tables(), threads in 2..9usize) {
        let files = |lines: Vec<String>| lines.chunks(1000).map(<[_]>::to_vec).collect();
        prop_assert_eq!(tables.judge(threads, files), tables.judge(1, files));
    }
}
