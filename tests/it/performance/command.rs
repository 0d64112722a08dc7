//! What the command prints, and what it refuses.

use std::{io::Write, process::Stdio};

use super::*;
use crate::support::assert_contains;

#[test]
fn unusable_input_is_refused_with_its_cause() {
    let rows = flights(300, 1);
    let good = labelled(&rows);
    let with = |cells: fn(&Flight) -> String| csv(&rows, "score,y", cells);
    let logits = with(|row| format!("{},{}", row.predicted_lateness(), row.is_late()));
    let cases = [
        (
            with(|_| "0.4,1".into()),
            good.clone(),
            "reference.csv: `y` holds only one class",
        ),
        (
            logits.clone(),
            good.clone(),
            "reference.csv: `score` is outside 0 to 1",
        ),
        (
            good.clone(),
            logits,
            "current.csv: `score` is outside 0 to 1",
        ),
        (
            scored(&rows),
            good.clone(),
            "reference.csv: it has no column `y`",
        ),
        (
            good.clone(),
            good.replace("score", "p"),
            "current.csv: it has no column `score`",
        ),
        (
            labelled(&rows[..60]),
            scored(&rows),
            "too few rows: 60 have both a prediction and a label",
        ),
        (
            good.clone(),
            scored(&rows[..9]),
            "current.csv: too few rows: 9 have a prediction",
        ),
        (
            good.clone(),
            with(|_| ",1".into()),
            "`score` is null in every row",
        ),
        (
            good.clone(),
            with(|_| "high,1".into()),
            "`score` must hold numbers",
        ),
        (
            good.clone(),
            with(|row| format!("0.4,{}", row.id % 3)),
            "a class that the reference lacks",
        ),
        (
            with(|row| format!("0.4,{}", row.id % 3)),
            good.clone(),
            "`y` holds 3 classes",
        ),
        (
            with(|row| format!("0.4,{}", row.id % 100 == 0)),
            scored(&rows),
            "3 are of the second commonest",
        ),
    ];
    for (reference, current, cause) in cases {
        let refused = run(&sandbox(&reference, &current), "").exits(2);
        assert_contains(&refused.stderr, cause);
    }
    let sandbox = sandbox_of(&labelled(&flights(2_000, 2)));
    for (flags, cause) in [
        ("--segment distance", "`distance` has over 1000 values"),
        ("--segment absent", "no column `absent`"),
        ("--class 7", "holds none of the class"),
        ("--prediction y", "must name different columns"),
        ("--html current.csv", "would overwrite"),
    ] {
        assert_contains(&run(&sandbox, flags).exits(2).stderr, cause);
    }
}

#[test]
fn the_terminal_and_the_page_give_the_verdict_and_keep_names_as_text() {
    let rename = |table: String| table.replacen("delay", "<b>delay\u{1b}", 1);
    let cells = |flight: &Flight| {
        let day = flight.id / 1_000_000 * 10 + flight.id % 4;
        format!("2024-03-{day},{},{}", flight.chance(10.0), flight.is_late())
    };
    let broken = changed(flights(2_000, 2), |flight| flight.delay /= 60.0);
    let [reference, current] =
        [flights(4_000, 1), broken].map(|rows| rename(csv(&rows, "t,score,y", cells)));
    let sandbox = sandbox(&reference, &current);
    let text = run(
        &sandbox,
        "--time-column t --segment airport --html page.html",
    )
    .exits(1)
    .stdout;
    let page = std::fs::read_to_string(sandbox.path("page.html")).unwrap();
    for part in [
        "The model has lost 0.",
        "on another scale",
        "100% labelled",
        "2024-03-23",
        "north",
    ] {
        assert_contains(&text, part);
        assert_contains(&page, part);
    }
    assert_contains(&page, "Measured AUC, by day");
    assert!(!text.contains('\u{1b}') && !page.contains("<b>delay") && !page.contains("<script"));
}

#[test]
fn the_positive_class_can_be_named() {
    let cells = |flight: &Flight| {
        format!(
            "{},{}",
            1.0 - flight.chance(10.0),
            u8::from(flight.is_late())
        )
    };
    let rows = flights(1_000, 1);
    let table = csv(&rows, "score,y", cells);
    let report = report(&sandbox(&table, &table), "--class 0");
    assert_near(
        &metric(&report, "roc_auc")["reference"],
        true_auc(&rows),
        1e-9,
    );
}

#[cfg(unix)]
#[test]
fn a_pipe_gives_what_a_file_does() {
    let log = labelled(&flights(500, 2));
    let sandbox = sandbox_of(&log);
    let line = "performance reference.csv /dev/stdin --prediction score --label y --format json";
    let mut command = sandbox.command(&line.split(' ').collect::<Vec<_>>());
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(log.as_bytes())
        .unwrap();
    let piped: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(piped["metrics"], report(&sandbox, "")["metrics"]);
}
