//! Categorical columns: exact where it matters, and bounded however many levels there are.

use dataforge_adapters::label_key;
use rand::RngExt;

use crate::support::*;

#[test]
fn label_keys_never_change() {
    let labels = [
        "",
        "a",
        "web",
        "android",
        "merchant 1",
        "exactly 16 bytes",
        "a label of more than sixteen bytes",
    ];
    assert_eq!(
        labels.map(|label| label_key(label.as_bytes())),
        [
            79233096770600,
            173279118915652,
            80849878303479,
            184221990611287,
            110350121146494,
            95375662767416,
            196554545718935
        ]
    );
}

#[test]
fn unseen_levels_and_singletons_are_exact_when_levels_are_few() {
    let (reference, current) = sides(
        strings(["a", "a", "a", "b"]),
        strings(["a", "c", "c", "d", "a"]),
    );
    assert_eq!(
        labels(&current, "x"),
        [("a", 2), ("b", 0), ("c", 2), ("d", 1)]
    );
    let novelty = categorical(&current, "x").novelty(categorical(&reference, "x"));
    assert_eq!(
        (
            novelty.unseen_share,
            novelty.singleton_share,
            novelty.coverage
        ),
        (0.6, 0.25, 1.0)
    );
}

#[test]
fn unique_ids_stay_bounded_and_are_as_new_as_expected() {
    let ids = |from: u32| strings((from..from + 200_000).map(|i| format!("id-{i}")));
    let (reference, current) = sides(ids(0), ids(200_000));
    assert!(serde_json::to_string(&reference).unwrap().len() < 200_000);
    let (reference, current) = (categorical(&reference, "x"), categorical(&current, "x"));
    let novelty = current.novelty(reference);
    assert_eq!(
        (
            novelty.unseen_share,
            novelty.singleton_share,
            current.total()
        ),
        (1.0, 1.0, 200_000)
    );
    assert!(reference.distinct().abs_diff(200_000) < 10_000);
}

#[test]
fn the_unseen_share_of_many_levels_is_close() {
    let mut rng = rng(1);
    let reference = strings((0..90_000).map(|i| format!("n{}", i % 30_000)));
    let (reference, current) = sides(
        reference,
        strings((0..60_000).map(|_| format!("n{}", rng.random_range(0..40_000)))),
    );
    let novelty = categorical(&current, "x").novelty(categorical(&reference, "x"));
    assert!(
        (novelty.unseen_share - 0.25).abs() < 0.02 && novelty.singleton_share == 0.0,
        "{novelty:?}"
    );
}

#[test]
fn a_common_level_is_exact_even_when_it_starts_late_among_ids() {
    let late = || {
        strings((0..40_000).map(|i| {
            if i < 39_900 {
                format!("id-{i}")
            } else {
                "late".into()
            }
        }))
    };
    let (reference, current) = sides(late(), late());
    assert_eq!(labels(&reference, "x"), [("late", 100)]);
    assert_eq!(labels(&current, "x"), [("late", 100)]);
}

#[test]
fn long_labels_are_cut_for_display_and_still_told_apart() {
    let long = |end: &str| "é".repeat(500) + end;
    let profile = profile(parquet(&batch([(
        "x",
        strings([long("a"), long("a"), long("b")]),
    )])));
    let shown = "é".repeat(60) + "…";
    assert_eq!(
        labels(&profile, "x"),
        [(shown.as_str(), 1), (shown.as_str(), 2)]
    );
}

#[test]
fn a_profile_from_the_first_release_loses_its_personal_values_when_it_is_opened() {
    let ids = profile((0..50).fold("who\n".to_owned(), |text, i| {
        text + &format!("person {i}\n")
    }));
    let as_stored = serde_json::to_string(&ids).unwrap();
    let as_stored = as_stored
        .replace("(withheld)", "Jane Roe")
        .replace("who", "ada@corp.example");
    let opened: dataforge_adapters::Profile = serde_json::from_str(&as_stored).unwrap();
    assert_eq!(labels(&opened, "_c0"), [("(withheld)", 1); 50]);
}
