//! Settings, exit codes and the reported statistics.

use super::{column, compare, first_reason, named, run, sandbox};
use crate::support::{Sandbox, assert_contains};

fn shifted_by(shift: f64) -> Sandbox {
    sandbox(
        &column(20_000, 1, |dice, _| dice.normal()),
        &column(20_000, 2, |dice, _| dice.normal() + shift),
    )
}

#[test]
fn ks_is_scipys() {
    // ks_2samp([i * i % 1009 for i in range(700)], [i * 37 % 1061 for i in range(450)])
    let report = compare(
        &column(700, 0, |_, i| i * i % 1009),
        &column(450, 0, |_, i| i * 37 % 1061),
        &[],
        1,
    );
    let figure = |name: &str| named(&report, "x")[name].as_f64().unwrap();
    assert!(
        (figure("ks_statistic") - 0.051269841270).abs() < 1e-9,
        "{report}"
    );
    assert!(
        (figure("ks_p_value") - 0.450425130600).abs() < 1e-9,
        "{report}"
    );
}

#[test]
fn the_textbook_rule_is_chosen_by_flag_variable_or_file() {
    let mut sandbox = shifted_by(0.08);
    run(&sandbox, &[]).exits(0);
    let report = run(&sandbox, &["--rule", "textbook", "--format", "json"])
        .exits(1)
        .json();
    assert_contains(first_reason(named(&report, "x")), "below 0.05");
    sandbox.write("dataforge.toml", "drift_rule = \"textbook\"");
    run(&sandbox, &[]).exits(1);
    run(sandbox.env("DATAFORGE_DRIFT_RULE", "default"), &[]).exits(0);
    run(
        sandbox.env("DATAFORGE_DRIFT_RULE", "textbook"),
        &["--rule", "default"],
    )
    .exits(0);
    assert_contains(
        &run(&sandbox, &["--rule", "strict"]).exits(2).stderr,
        "use `default` or `textbook`",
    );
}

#[test]
fn the_psi_threshold_works_both_ways() {
    let mut slight = shifted_by(0.15);
    run(&slight, &[]).exits(0);
    assert_contains(
        &run(slight.env("DISTRIBUTION_PSI_THRESHOLD", 0.01), &[])
            .exits(1)
            .stdout,
        "is above 0.01",
    );
    let mut clear = shifted_by(0.6);
    run(&clear, &[]).exits(1);
    run(clear.env("DISTRIBUTION_PSI_THRESHOLD", 0.5), &[]).exits(0);
}

#[test]
fn a_psi_that_is_only_chance_is_no_finding() {
    let report = compare(
        &column(40, 1, |dice, _| dice.normal()),
        &column(40, 2, |dice, _| dice.normal()),
        &[],
        0,
    );
    assert!(named(&report, "x")["psi"].as_f64().unwrap() > 0.2);
}

#[test]
fn judging_nothing_is_not_success() {
    let sandbox = sandbox(&column(100, 1, |dice, _| dice.normal()), "x,steady\n");
    let outcome = run(&sandbox, &[]).exits(2);
    assert_contains(&outcome.stdout, "No column could be judged");
    assert_contains(&outcome.stderr, "too few rows: 0 in the current data");
}

#[test]
fn bad_input_is_named_and_gives_no_verdict() {
    let sandbox = shifted_by(0.0);
    let absent = sandbox
        .run(&["drift", "reference.csv", "absent.parquet"])
        .exits(2);
    assert_contains(&absent.stderr, "absent.parquet");
    assert_eq!(absent.stdout, "");
    assert_contains(
        &run(&sandbox, &["--time-column", "when"]).exits(2).stderr,
        "no time column `when`",
    );
    assert_contains(
        &run(&sandbox, &["--html", "no/such/page.html"])
            .exits(2)
            .stderr,
        "no/such/page.html",
    );
    assert_contains(
        &run(&sandbox, &["--html", "./current.csv"]).exits(2).stderr,
        "would overwrite",
    );
    run(&sandbox, &[]).exits(0);
}
