//! Any text is read or refused, and what is read can be drawn and does not drift from itself.

use dataforge::monitor::drift::{Rule, compare};
use dataforge::monitor::histogram::Histogram;
use dataforge_adapters::Request;

use crate::table::{profile, timed};

pub fn run(input: &[u8]) {
    let request = if input.starts_with(b"t") {
        timed("t")
    } else {
        Request::default()
    };
    let Ok(first) = profile(input, &request) else {
        return;
    };
    let again = profile(
        input,
        &Request {
            against: Some(first.clone().into()),
            ..request
        },
    )
    .unwrap();
    assert_eq!(first.rows, again.rows);
    for column in compare(&first, &again, &Rule::default()).columns {
        Histogram::of([&first, &again].map(|side| side.column(&column.name)), 20);
        assert!(!column.drifted, "{:?} drifts from itself", column.name);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let files = [
        "t,a,b\n2024-01-05,1.5,x\n2024-01-06 10:00,NA,\"y,\"\"z\"\n",
        "Sales\n\na;b;c\nkg;EUR;\n1,5;1.234,50 €;true\n2;(3);false\nTotal;1;\n",
        "\u{feff}a\tb\r\n007\t5%\r\n9007199254740993\t-inf\r\n",
        "x\n1\n\"\"\n",
        "\"a\" \"b\"\n\"1\" 2 \"5\\\" pipe\"\n\"2\" NA \"\"\n",
        "1\t\"so\t20240105\n2\tso\"\t\\N\n",
        "[{\"a\": [1], \"m\": {\"a@b.c\": 1}},\n {\"a\": \"1 day 02:00:00\"}]",
    ];
    files.map(Vec::from).into()
}
