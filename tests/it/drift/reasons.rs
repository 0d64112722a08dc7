//! Each kind of fault is told in the words that fit it.

use dataforge::monitor::drift::{Comparison, Wording};

use super::{Dice, column, compare, csv, drifted, first_reason, named};
use crate::support::assert_contains;

fn price(dice: &mut Dice) -> f64 {
    (30.0 * (0.5 * dice.normal()).exp() * 100.0).round() / 100.0
}

#[test]
fn faults_in_numbers() {
    type Fault = fn(f64, usize) -> f64;
    let faults: [(Fault, &str); 8] = [
        (|x, _| x * 100.0, "values are about 100 times larger"),
        (|x, _| x / 1000.0, "values are about 1000 times smaller"),
        (|x, _| -x, "values have changed sign (median -"),
        (|x, _| x + 16.0, "standard deviations higher"),
        (|x, _| 30.0 + (x - 30.0) / 2.0, "times narrower"),
        (
            |x, i| if i % 40 < 2 { 9999.0 } else { x },
            "5% of values are 9999, was 0%",
        ),
        (
            |x, i| if i % 40 < 2 { x * 1000.0 } else { x },
            "5% of values are far outside the reference's range",
        ),
        (|x, _| x.min(55.555), "10% of values are 55.555"),
    ];
    let reference = column(20_000, 1, |dice, _| price(dice));
    for (fault, words) in faults {
        assert_contains(
            first_reason(&drifted(
                &reference,
                &column(10_000, 2, |dice, i| fault(price(dice), i)),
            )),
            words,
        );
    }
}

#[test]
fn each_fault_gets_its_diagnosis_and_only_a_plain_shift_is_no_breakage() {
    type Fault = fn(f64, usize) -> String;
    let faults: [(Fault, &str); 9] = [
        (
            |x, i| if i % 4 == 0 { "".into() } else { x.to_string() },
            "nulls",
        ),
        (|x, _| (x * 100.0).to_string(), "unit_change"),
        (|x, _| (x * 1.8 + 32.0).to_string(), "unit_change"),
        (|x, _| (-x).to_string(), "sign_change"),
        (
            |x, i| if i % 2 == 0 { 30.0 } else { x }.to_string(),
            "stuck_value",
        ),
        (|x, _| x.min(45.0).to_string(), "clipping"),
        (
            |x, i| if i % 20 == 0 { x * 1000.0 } else { x }.to_string(),
            "invalid_values",
        ),
        (|x, _| format!("about {x}"), "type_change"),
        (|x, _| (x + 12.0).to_string(), "shift"),
    ];
    let reference = column(3000, 1, |dice, _| price(dice));
    for (fault, kind) in faults {
        let verdict = drifted(
            &reference,
            &column(1000, 2, |dice, i| fault(price(dice), i)),
        );
        assert_eq!(verdict["diagnosis"]["kind"], kind, "{verdict}");
        assert_eq!(verdict["diagnosis"]["is_breakage"], kind != "shift");
    }
}

#[test]
fn faults_in_labels() {
    let table = |labels: [&str; 5]| column(1000, 1, |_, i| labels[i % 5].to_owned());
    let reference = table(["card", "card", "card", "cash", "gift"]);
    let renamed = drifted(&reference, &table(["card", "card", "card", "CASH", "gift"]));
    assert_eq!(
        renamed["reasons"][0],
        "20% of values are new categories, such as \"CASH\""
    );
    assert_eq!(renamed["reasons"][1], "0% of values are \"cash\", was 20%");
    assert_eq!(renamed["diagnosis"]["kind"], "lost_labels");
    let mixed = drifted(&reference, &table(["card", "cash", "cash", "cash", "gift"]));
    assert_eq!(mixed["diagnosis"]["kind"], "shift");
    let stuck = drifted(&reference, &table(["card"; 5]));
    assert_eq!(first_reason(&stuck), "100% of values are \"card\", was 60%");
}

#[test]
fn columns_pair_by_name_and_one_that_is_gone_or_retyped_is_a_finding() {
    let reference = csv("Fare,gone,code", 200, 1, |dice, i| {
        format!("{},1,{}", price(dice), i % 3)
    });
    let current = csv("code,added,FARE", 200, 2, |dice, i| {
        format!("c{},1,{}", i % 3, price(dice))
    });
    let report = compare(&reference, &current, &[], 1);
    assert!(named(&report, "Fare")["drifted"] == false && named(&report, "Fare")["psi"].is_f64());
    assert_eq!(
        first_reason(named(&report, "gone")),
        "the column is missing"
    );
    assert_eq!(
        first_reason(named(&report, "code")),
        "holds labels, was numbers"
    );
    assert!(
        named(&report, "added")["drifted"] == false
            && named(&report, "added")["skip"]["code"] == "only_in_current"
    );
}

#[test]
fn private_wording_names_no_label_or_value() {
    let header = "scaled,shifted,sentinel,renamed,stuck";
    let reference = csv(header, 2000, 1, |dice, i| {
        let label = ["alice", "bob"][i % 2];
        format!(
            "{},{},{},{label},{label}",
            7770.0 + dice.normal(),
            7770.0 + dice.normal(),
            7770.0 + dice.normal()
        )
    });
    let current = csv(header, 2000, 2, |dice, i| {
        let sentinel = if i % 5 == 0 {
            77_777.0
        } else {
            7770.0 + dice.normal()
        };
        format!(
            "{},{},{sentinel},{},bob",
            777.0 + dice.normal() / 10.0,
            7772.0 + dice.normal(),
            ["alice", "carol"][i % 2]
        )
    });
    let comparison: Comparison =
        serde_json::from_value(compare(&reference, &current, &[], 1)).unwrap();
    assert_eq!(comparison.drifted().count(), 5);
    let leaks = |words: String| {
        ["777", "alice", "bob", "carol"]
            .iter()
            .any(|raw| words.contains(raw))
    };
    for column in comparison.drifted() {
        assert!(leaks(column.describe(Wording::Full)), "{column:?}");
        assert!(!leaks(column.describe(Wording::Private)), "{column:?}");
    }
    let codes: Vec<_> = comparison
        .columns
        .iter()
        .map(|column| column.reasons[0].code())
        .collect();
    assert_eq!(
        codes,
        [
            "shift",
            "shift",
            "value_share",
            "new_category",
            "category_share"
        ]
    );
}

#[test]
fn a_json_key_is_missing_only_if_its_absence_is_unusual() {
    let line = |i: usize, extra: &str| format!("{{\"x\":{}{extra}}}\n", i % 7);
    let keys = |i| {
        if i % 250 == 0 {
            ",\"usual\":1,\"rare\":1,\"list\":[1]"
        } else {
            ",\"usual\":1"
        }
    };
    let sandbox = crate::support::Sandbox::new();
    sandbox.write(
        "before.jsonl",
        (0..1000).map(|i| line(i, keys(i))).collect::<String>(),
    );
    sandbox.write(
        "after.jsonl",
        (0..100).map(|i| line(i, "")).collect::<String>(),
    );
    let report = sandbox
        .run(&["drift", "before.jsonl", "after.jsonl", "--format", "json"])
        .exits(1)
        .json();
    let reasons: Vec<_> = report["columns"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["reasons"].to_string())
        .collect();
    assert_eq!(reasons, ["[]", "[\"the column is missing\"]", "[]", "[]"]);
}
