//! What a watcher relies on: merged tallies, stored references, and joins in bounded memory.

use dataforge::performance::{
    Context, KeyRange, Known, LabelIndexBuilder, Learned, Roles, Status, Tally, Target,
};
use dataforge_adapters::{Request, Sample, Sampling, Table};

use super::*;
use crate::support::assert_contains;

fn sample(csv: &str) -> Sample {
    let table = Table::from_bytes("rows.csv", csv.as_bytes()).unwrap();
    table
        .rows(&Request::default(), &Sampling::default())
        .unwrap()
}

fn learned() -> Learned {
    let roles = Roles {
        predictions: vec!["score".into()],
        label: "y".into(),
        ..Roles::default()
    };
    let reference = sample(&labelled(&flights(4_000, 1)));
    let target = Target::infer(&reference, &roles, &[]).unwrap();
    Learned::new(&reference, &roles, &target).unwrap()
}

#[test]
fn a_stored_reference_is_small_holds_no_label_and_estimates_the_same() {
    let learned = learned();
    assert_eq!(learned, self::learned());
    assert!(!format!("{learned:?}").contains("north"));
    let stored = serde_json::to_string(&learned).unwrap();
    assert!(stored.len() < 250_000, "{}", stored.len());
    let day = sample(&scored(&changed(flights(100, 2), |flight| {
        flight.delay = f64::NAN
    })));
    let restored: Learned = serde_json::from_str(&stored).unwrap();
    let estimate = restored.estimate(&day, Context::default()).unwrap();
    assert_eq!(
        estimate,
        learned.estimate(&day, Context::default()).unwrap()
    );
    assert_eq!(estimate.status, Status::Failing);

    let newer = serde_json::from_str::<Learned>(&stored.replace("\"format\":1", "\"format\":2"));
    assert_contains(&newer.unwrap_err().to_string(), "has format 2");
}

#[test]
fn the_caller_can_say_that_a_column_is_sound_or_broken() {
    let learned = learned();
    let broken_columns = |flights: &[Flight], known: &[(&str, Known)]| -> Vec<String> {
        let context = Context {
            known,
            is_repeated: true,
        };
        let causes = learned
            .estimate(&sample(&scored(flights)), context)
            .unwrap()
            .causes;
        causes
            .into_iter()
            .filter(|cause| cause.is_broken)
            .map(|cause| cause.column)
            .collect()
    };
    let later = changed(flights(2_000, 2), |flight| flight.delay += 30.0);
    assert_eq!(broken_columns(&later, &[]), ["delay"]);
    assert!(broken_columns(&later, &[("delay", Known::Sound), ("hour", Known::Sound)]).is_empty());

    // Too few rows, with too few of them wrong, for the rows alone to prove it.
    let others = flights(150, 3);
    let mixed = changed(flights(150, 2), |flight| {
        if flight.id % 4 == 0 {
            flight.delay = others[flight.id % 150].delay;
        }
    });
    assert!(broken_columns(&mixed, &[]).is_empty());
    assert_eq!(
        broken_columns(&mixed, &[("delay", Known::Broken)]),
        ["delay"]
    );
}

#[test]
fn days_that_are_merged_measure_as_all_their_rows_do() {
    let target = learned().target;
    let rows = flights(9_000, 2);
    let tally_of = |flights: &[Flight]| {
        let mut tally = Tally::new(&target);
        for flight in flights {
            tally.add(&[flight.chance(10.0)], f64::from(flight.is_late()));
        }
        tally
    };
    let mut merged = Tally::new(&target);
    for day in rows.chunks(3_000) {
        merged.merge(&tally_of(day)).unwrap();
    }
    let [merged, whole] = [merged, tally_of(&rows)].map(|tally| tally.measure());
    assert_eq!((merged.labelled, whole.auc_bound), (9_000, 0.0));
    for (metric, value) in &whole.metrics {
        assert!(
            (merged.metrics[metric] - value).abs() <= 1e-12,
            "{metric:?}"
        );
    }
}

#[test]
fn a_join_in_several_passes_gives_each_row_its_label_once() {
    let keys: Vec<String> = (0..1_200).map(|key| key.to_string()).collect();
    let mut found: Vec<Vec<f64>> = vec![Vec::new(); keys.len() + 1];
    let mut passes = 0;
    let mut next = Some(KeyRange::ALL);
    while let Some(range) = next {
        let mut builder = LabelIndexBuilder::new(range, 100);
        for key in keys[..1_000].iter().chain(&keys[..50]) {
            builder.add(key.as_bytes(), key.parse().unwrap());
        }
        let mut index = builder.finish().unwrap();
        let asked = keys.iter().map(|key| Some(key.as_bytes())).chain([None]);
        for (labels, label) in found.iter_mut().zip(index.labels(asked)) {
            labels.extend(label);
        }
        next = index.range.rest();
        passes += 1;
    }
    assert!((10..=14).contains(&passes), "{passes}");
    for (row, labels) in found.iter().enumerate() {
        let expected = if row < 1_000 { row as f64 } else { f64::NAN };
        assert_eq!(format!("{labels:?}"), format!("[{expected:?}]"));
    }
}
