//! The same rows give the same counts, however they are stored, split or scheduled.

use std::io;
use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use dataforge_adapters::{Object, Profile, Ranges, Request, Table};
use parquet::file::properties::{WriterProperties, WriterVersion};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::RngExt;
use rand::seq::SliceRandom;

use crate::support::*;

#[derive(Clone)]
struct Row {
    at: i64,
    score: Option<f64>,
    trend: f64,
    user: String,
    flag: bool,
}

fn rows(seed: u64, count: usize) -> Vec<Row> {
    let mut rng = rng(seed);
    let row = |i| Row {
        at: 1_700_000_000 + i as i64 * 60,
        score: rng.random_bool(0.9).then(|| normal(&mut rng)),
        trend: i as f64 + normal(&mut rng),
        user: format!("u{}", (rng.random::<f64>() * 14.0).exp() as u32),
        flag: rng.random_bool(0.2),
    };
    (0..count).map(row).collect()
}

fn table(rows: &[Row]) -> RecordBatch {
    batch([
        ("at", seconds(rows.iter().map(|row| row.at))),
        ("score", floats(rows.iter().map(|row| row.score))),
        ("trend", floats(rows.iter().map(|row| row.trend))),
        ("user", strings(rows.iter().map(|row| &row.user))),
        (
            "flag",
            Arc::new(
                rows.iter()
                    .map(|row| Some(row.flag))
                    .collect::<BooleanArray>(),
            ),
        ),
    ])
}

/// In one of several formats.
fn encode(rows: &[Row], format: usize) -> Vec<u8> {
    let score = |row: &Row| row.score.map_or("null".into(), |x| x.to_string());
    let csv = |r: &Row| {
        format!(
            "{},{},{},\"{}\",{}\n",
            r.at,
            score(r),
            r.trend,
            r.user,
            r.flag
        )
    };
    let json = |r: &Row| {
        format!(
            r#"{{"at":{},"score":{},"trend":{},"user":"{}","flag":{}}}"#,
            r.at,
            score(r),
            r.trend,
            r.user,
            r.flag
        ) + "\n"
    };
    let small = WriterProperties::builder()
        .set_writer_version(WriterVersion::PARQUET_2_0)
        .set_max_row_group_row_count(Some(7001))
        .set_data_page_row_count_limit(1000);
    match format % 4 {
        0 => parquet(&table(rows)),
        1 => parquet_with(&table(rows), small.build()),
        2 => ("at,score,trend,user,flag\n".to_owned() + &rows.iter().map(csv).collect::<String>())
            .into(),
        _ => rows.iter().map(json).collect::<String>().into(),
    }
}

struct InMemory(Arc<Vec<u8>>);

impl Object for InMemory {
    fn name(&self) -> &str {
        "memory"
    }

    fn open(&self) -> io::Result<Arc<dyn Ranges>> {
        Ok(self.0.clone())
    }
}

fn count(files: Vec<Vec<u8>>, threads: usize, request: &Request) -> Profile {
    let files = files
        .into_iter()
        .map(|bytes| (String::new(), Arc::new(InMemory(Arc::new(bytes))) as _));
    let table = Table::new("table", files).unwrap();
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .unwrap();
    untyped(pool.install(|| table.profile(request)).unwrap())
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded(5))]

    #[test]
    fn threads_files_and_formats_change_no_count(
        seed: u64,
        length in prop_oneof![1..3000usize, 17_000..70_000usize],
        mut cuts in prop::collection::vec(0.0..1.0, 1..5),
        format in 0..4usize,
        threads in 2..6usize,
    ) {
        let rows = rows(seed, length);
        cuts.extend([0.0, 1.0]);
        cuts.sort_by(f64::total_cmp);
        let part = |(i, cut): (usize, &[f64])| encode(&rows[(cut[0] * length as f64) as usize..(cut[1] * length as f64) as usize], format + i);
        let split: Vec<_> = cuts.windows(2).enumerate().map(part).collect();
        let baseline = count(vec![encode(&self::rows(!seed, 2000), 0)], 1, &timed("at"));
        for request in [timed("at"), Request { against: Some(baseline.into()), ..timed("at") }] {
            prop_assert!(count(vec![encode(&rows, 0)], 1, &request) == count(split.clone(), threads, &request));
        }
    }

    #[test]
    fn row_order_changes_no_count_of_a_small_table(seed: u64, length in 1..4000usize) {
        let mut rows = rows(seed, length);
        let ordered = count(vec![encode(&rows, 0)], 2, &timed("at"));
        rows.shuffle(&mut rng(seed));
        prop_assert!(ordered == count(vec![encode(&rows, 0)], 2, &timed("at")));
    }

    #[test]
    fn row_order_moves_only_the_edges_of_a_large_table(seed: u64) {
        let mut rows = rows(seed, 30_000);
        let current = encode(&self::rows(!seed, 10_000), 0);
        let ordered = profiles(encode(&rows, 0), &current);
        rows.shuffle(&mut rng(seed));
        let shuffled = profiles(encode(&rows, 0), &current);
        for column in ["score", "trend"] {
            let ks = |(reference, current): &(Profile, Profile)| numeric(reference, column).ks(numeric(current, column));
            prop_assert!((ks(&ordered) - ks(&shuffled)).abs() < 0.002);
        }
        prop_assert!(categorical(&ordered.0, "user") == categorical(&shuffled.0, "user"));
        prop_assert!(categorical(&ordered.1, "user") == categorical(&shuffled.1, "user"));
    }
}
