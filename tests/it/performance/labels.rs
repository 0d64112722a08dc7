//! Labels and their keys, as other programs spell them.

use super::*;
use crate::support::assert_contains;

const JOINED: &str = "--labels labels.csv --on id";

/// A file of labels, with semicolons between its cells.
fn labels(flights: &[Flight], line: impl Fn(&Flight) -> String) -> String {
    let lines: String = flights.iter().map(|flight| line(flight) + "\n").collect();
    format!("id;y\n{lines}")
}

#[test]
fn each_spelling_of_a_label_and_its_key_gives_the_same_figures() {
    let rows = flights(400, 2);
    let sandbox = sandbox(&labelled(&flights(400, 1)), &scored(&rows));
    for (decimals, [no, yes, unknown]) in [
        ("", ["0", "1", ""]),
        ("", ["f", "t", ""]),
        ("", ["N", "Y", "?"]),
        ("", ["0", "1", "-"]),
        (",0", ["0,0", "1,0", "#VALUE!"]),
    ] {
        let line = |flight: &Flight| {
            let label = match flight.id < rows[380].id {
                true => [no, yes][usize::from(flight.is_late())],
                false => unknown,
            };
            format!("{}{decimals};{label}", flight.id)
        };
        sandbox.write("labels.csv", labels(&rows, line));
        let report = report(&sandbox, JOINED);
        assert_eq!(report["current"]["labelled"], 380, "{yes} {unknown}");
        let measured = &metric(&report, "roc_auc")["measured"];
        assert_near(measured, true_auc(&rows[..380]), 1e-9);
    }
}

#[test]
fn a_references_joined_labels_may_have_decimal_commas_and_gaps() {
    let rows = flights(400, 1);
    let table = csv(&rows, "score", |flight| {
        flight.predicted_lateness().to_string()
    });
    let regression = sandbox(&table, &table);
    let line = |flight: &Flight| {
        format!("{};{:.4}", flight.id, flight.predicted_lateness() + 2.5).replace('.', ",")
    };
    regression.write("labels.csv", labels(&rows, line));
    assert_near(
        &metric(&report(&regression, JOINED), "mae")["reference"],
        2.5,
        1e-3,
    );

    let classifier = sandbox(&scored(&rows), &scored(&rows));
    let line = |flight: &Flight| match flight.id % 100 {
        7 => format!("{};-", flight.id),
        _ => format!("{};{}", flight.id, u8::from(flight.is_late())),
    };
    classifier.write("labels.csv", labels(&rows, line));
    assert_eq!(report(&classifier, JOINED)["reference"]["labelled"], 396);
}

#[test]
fn labels_that_cannot_be_joined_name_the_cause() {
    let rows = flights(400, 1);
    let sandbox = sandbox(&labelled(&rows), &scored(&rows));
    for prefix in ["c", "00"] {
        let line =
            |flight: &Flight| format!("{prefix}{};{}", flight.id, u8::from(flight.is_late()));
        sandbox.write("labels.csv", labels(&rows, line));
        sandbox.write("reference.csv", labelled(&rows));
        let notes = report(&sandbox, JOINED)["notes"].to_string();
        assert_contains(&notes, "No label has the key of a current row");
        sandbox.write("reference.csv", scored(&rows));
        assert_contains(&run(&sandbox, JOINED).exits(2).stderr, "spell `id` alike?");
    }
    sandbox.write("reference.csv", labelled(&rows));
    for (text, cause) in [
        (
            labels(&rows, |flight| format!("{};maybe", flight.id)),
            "labels.csv: `y` holds a class",
        ),
        (String::new(), "it is empty"),
    ] {
        sandbox.write("labels.csv", text);
        assert_contains(&run(&sandbox, JOINED).exits(2).stderr, cause);
    }
    sandbox.write("current.csv", scored(&[]));
    assert_contains(
        &run(&sandbox, "").exits(2).stderr,
        "current.csv: it has no rows",
    );
}

#[test]
fn a_file_of_labels_that_is_left_out_is_named() {
    let rows = flights(400, 1);
    let sandbox = sandbox(&labelled(&rows), &scored(&rows));
    let line = |flight: &Flight| format!("{};{}", flight.id, u8::from(flight.is_late()));
    sandbox.write("labels/march.csv", labels(&rows, line));
    sandbox.write("labels/april.xlsx", "");
    let notes = report(&sandbox, "--labels labels --on id")["notes"].to_string();
    assert_contains(&notes, "april.xlsx");
}
