//! Inputs that have broken other drift tools.

use serde_json::json;

use super::{column, compare, csv, drifted, first_reason, named, steady};
use crate::support::assert_contains;

fn normal(rows: usize, seed: u64) -> String {
    column(rows, seed, |dice, _| dice.normal())
}

#[test]
fn missing_values_are_measured() {
    let some = column(1000, 2, |dice, i| {
        if i % 10 < 3 {
            String::new()
        } else {
            dice.normal().to_string()
        }
    });
    let verdict = drifted(&normal(1000, 1), &some);
    assert_eq!(verdict["reasons"], json!(["30% null, was 0%"]));
    assert_eq!(verdict["current"], json!({"rows": 1000, "nulls": 300}));
    for blank in ["", "NaN"] {
        let verdict = drifted(&normal(1000, 1), &column(1000, 2, |_, _| blank));
        assert_eq!(verdict["reasons"], json!(["100% null, was 0%"]));
        assert_eq!(verdict["evidence"][0]["kind"], "went_null");
    }
}

#[test]
fn a_column_empty_on_both_sides_is_skipped_and_the_others_are_judged() {
    let table = |shift: f64| {
        csv("blank,x", 500, 1, |dice, _| {
            format!(",{}", dice.normal() + shift)
        })
    };
    let report = compare(&table(0.0), &table(2.0), &[], 1);
    assert_eq!(named(&report, "blank")["kind"], "skipped");
    assert_eq!(
        named(&report, "blank")["skipped"],
        "it is empty on both sides"
    );
    assert_eq!(named(&report, "x")["drifted"], true);
}

#[test]
fn values_that_are_not_finite_are_counted_apart() {
    let table = |seed, shift: f64, every: usize| {
        let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        column(2000, seed, |dice, i| {
            odd.get(i % every).copied().unwrap_or(dice.normal() + shift)
        })
    };
    let verdict = steady(&table(1, 0.0, 100), &table(2, 0.0, 100));
    assert_eq!(verdict["reference"]["nulls"], 20);
    assert!(verdict["psi"].as_f64().unwrap() < 0.05);
    assert_contains(
        first_reason(&drifted(&table(1, 0.0, 100), &table(2, 1.0, 100))),
        "higher",
    );
    let infinite = column(2000, 2, |dice, i| {
        if i % 20 < 2 {
            f64::INFINITY
        } else {
            dice.normal()
        }
    });
    assert_eq!(
        first_reason(&drifted(&normal(2000, 1), &infinite)),
        "10% infinite, was 0%"
    );
}

#[test]
fn a_tied_value_has_its_own_bucket() {
    let table = |seed, zeros| {
        column(5000, seed, |dice, i| {
            if i % 10 < zeros {
                0.0
            } else {
                1.0 + dice.uniform()
            }
        })
    };
    assert_eq!(steady(&table(1, 9), &table(2, 9))["psi"], 0.0);
    let verdict = drifted(&table(1, 9), &table(2, 6));
    assert_eq!(first_reason(&verdict), "60% of values are 0, was 90%");
    assert!(
        (verdict["psi"].as_f64().unwrap() - 0.3 * 6f64.ln()).abs() < 1e-9,
        "{verdict}"
    );
}

#[test]
fn one_huge_value_does_not_hide_a_shift() {
    let current = column(10_000, 2, |dice, i| {
        if i == 77 {
            99999.0
        } else {
            dice.normal() + 1.0
        }
    });
    let verdict = drifted(&normal(10_000, 1), &current);
    assert!(
        (0.8..1.05).contains(&verdict["psi"].as_f64().unwrap()),
        "{verdict}"
    );
    assert_eq!(verdict["evidence"][0]["kind"], "shifted");
}

#[test]
fn a_constant_drifts_only_when_it_changes() {
    let constant = |value| column(200, 1, |_, _| value);
    assert_eq!(steady(&constant(5), &constant(5))["ks_p_value"], 1.0);
    let verdict = drifted(&constant(5), &constant(6));
    assert_eq!(first_reason(&verdict), "100% of values are 6, was 0%");
    assert_eq!(verdict["ks_statistic"], 1.0);
}

#[test]
fn rounding_error_is_not_drift() {
    let table = |seed, nudge: f64| {
        column(3000, seed, |dice, _| {
            dice.pick(&[0.0, 0.1, 0.25, 0.5, 1.5, 7.0]) + nudge
        })
    };
    for nudge in [1e-9, -1e-9] {
        assert!(
            steady(&table(1, 0.0), &table(2, nudge))["psi"]
                .as_f64()
                .unwrap()
                < 0.02
        );
    }
}

#[test]
fn unique_ids_are_not_drift() {
    for rows in [60, 3000, 200_000] {
        let ids = |first: usize| column(rows, 1, |_, i| format!("id-{}", first + i));
        assert_eq!(steady(&ids(0), &ids(rows))["psi"], 0.0);
    }
    let serial = |first: usize| column(3000, 1, |_, i| first + i);
    assert_eq!(
        named(&compare(&serial(1), &serial(3001), &[], 0), "x")["skip"]["code"],
        "counter"
    );
}

#[test]
fn many_levels_neither_raise_nor_hide_an_alarm() {
    let postcodes = |rows, seed, default: f64| {
        column(rows, seed, |dice, _| {
            if dice.chance(default) {
                "P0".into()
            } else {
                format!("P{:.0}", dice.uniform() * 2e5)
            }
        })
    };
    let reference = postcodes(200_000, 1, 0.0);
    assert!(steady(&reference, &postcodes(20_000, 2, 0.0))["psi"].is_f64());
    assert_contains(
        first_reason(&drifted(&reference, &postcodes(20_000, 2, 0.2))),
        "\"P0\"",
    );
}

#[test]
fn booleans_and_text_with_a_number_in_it_are_categories() {
    let flags = |seed, share| column(1000, seed, |dice, _| dice.chance(share));
    assert_eq!(
        steady(&flags(1, 0.3), &flags(2, 0.3))["kind"],
        "categorical"
    );
    assert_eq!(
        drifted(&flags(1, 0.3), &flags(2, 0.7))["reasons"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    let text = |seed| {
        column(1000, seed, |dice, i| {
            if i == 0 {
                "42"
            } else {
                dice.pick(&["red", "green"])
            }
        })
    };
    assert_eq!(steady(&text(1), &text(2))["kind"], "categorical");
}

#[test]
fn eight_rows_are_too_few() {
    let report = compare(
        &normal(1000, 1),
        &column(8, 2, |dice, _| dice.normal() + 50.0),
        &[],
        2,
    );
    assert_eq!(report["status"], "unknown");
    assert_eq!(named(&report, "x")["drifted"], false);
    assert_contains(
        named(&report, "x")["skipped"].as_str().unwrap(),
        "too few rows: 8 in the current data",
    );
}

#[test]
fn a_tiny_shift_is_no_finding_however_small_its_p_value() {
    let table = |seed, shift: f64| {
        column(1_000_000, seed, |dice, _| {
            ((dice.normal() + shift) * 1000.0) as i32
        })
    };
    assert!(
        steady(&table(1, 0.0), &table(2, 0.02))["ks_p_value"]
            .as_f64()
            .unwrap()
            < 1e-10
    );
}

#[test]
fn time_moves_forward_but_its_gaps_are_counted() {
    let times = |year, gaps: usize| {
        column(1000, 1, |_, i| {
            if i % 100 < gaps {
                String::new()
            } else {
                format!("{year}-03-{:02} 10:00:00", i % 28 + 1)
            }
        })
    };
    let verdict = steady(&times(2025, 2), &times(2026, 2));
    assert_eq!(
        (&verdict["kind"], &verdict["current"]["nulls"]),
        (&json!("temporal"), &json!(20))
    );
    assert_eq!(
        first_reason(&drifted(&times(2025, 2), &times(2026, 40))),
        "40% null, was 2%"
    );
}
