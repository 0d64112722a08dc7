//! `dataforge drift` on files as people save them, and on broken ones.

use serde_json::Value;

use crate::support::{Sandbox, assert_contains};

/// Fourteen days of orders from `first_day` of March 2024.
fn orders(first_day: usize, scale: f64) -> String {
    let row = |i: usize| {
        let amount = if i % 11 == 3 {
            String::new()
        } else {
            format!("{:.2}", (i * 37 % 1000) as f64 * scale)
        };
        format!(
            "2024-03-{:02} {:02}:00,{amount},{}\n",
            first_day + i / 120,
            i % 24,
            ["Oslo", "Köln", "Lyon"][i % 3]
        )
    };
    "at,amount,city\n".to_owned() + &(0..1680).map(row).collect::<String>()
}

fn columns(save: impl Fn(&str) -> Vec<u8>) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("reference.csv", save(&orders(1, 1.01)));
    sandbox.write("current.csv", save(&orders(15, 101.0)));
    let run = sandbox.run(&[
        "drift",
        "reference.csv",
        "current.csv",
        "--time-column",
        "at",
        "--format",
        "json",
    ]);
    run.exits(1).json()["columns"].clone()
}

fn with_dates(text: &str, spell: impl Fn(&str) -> String) -> String {
    let line = |line: &str| match line.strip_prefix("2024-03-") {
        Some(rest) => format!("{}{}\n", spell(&rest[..2]), &rest[2..]),
        None => format!("{line}\n"),
    };
    text.lines().map(line).collect()
}

#[test]
fn every_spelling_gives_the_clean_files_report() {
    type Save = fn(&str) -> Vec<u8>;
    let spellings: [(&str, Save); 11] = [
        ("semicolons and decimal commas", |text| {
            text.replace(',', ";").replace('.', ",").into()
        }),
        ("byte order mark", |text| format!("\u{feff}{text}").into()),
        ("UTF-16", |text| {
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        }),
        ("CRLF", |text| text.replace('\n', "\r\n").into()),
        ("title", |text| format!("Orders, March\n\n{text}").into()),
        ("empty rows", |text| {
            text.replace("Lyon\n", "Lyon\n\n,,\n").into()
        }),
        ("NA", |text| text.replace(",,", ",NA,").into()),
        ("NULL", |text| text.replace(",,", ",NULL,").into()),
        ("day first", |text| {
            with_dates(text, |day| format!("{day}/03/2024")).into()
        }),
        ("month first", |text| {
            with_dates(text, |day| format!("3/{day}/24")).into()
        }),
        ("month names", |text| {
            with_dates(text, |day| format!("{day}-Mar-2024")).into()
        }),
    ];
    let clean = columns(|text| text.into());
    for (name, save) in spellings {
        assert_eq!(columns(save), clean, "{name}");
    }
}

#[test]
fn a_file_that_cannot_be_read_gives_its_name_and_no_verdict() {
    let sandbox = Sandbox::new();
    sandbox.write("good.csv", orders(1, 1.0));
    let cases: [(&str, &[u8], &str); 4] = [
        (
            "cut.parquet",
            b"PAR1\x15\x04\x15\x10\x15\x14",
            "truncated or corrupt",
        ),
        (
            "cut.csv.gz",
            b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b",
            "truncated or corrupt",
        ),
        (
            "cut.jsonl",
            b"{\"at\": \"2024-03-01\"}\n{\"at\": \"20",
            "line 2",
        ),
        (
            "dates.csv",
            b"at,amount\n01/03/2024,1\n",
            "day first or month first",
        ),
    ];
    for (name, bytes, cause) in cases {
        sandbox.write(name, bytes);
        let run = sandbox
            .run(&["drift", "good.csv", name, "--time-column", "at"])
            .exits(2);
        assert_contains(&run.stderr, name);
        assert_contains(&run.stderr, cause);
        assert_eq!(run.stdout, "");
    }
}
