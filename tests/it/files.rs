//! `dataforge drift` on files as people save them, and on broken ones.

use std::{
    fs::File,
    io::Write,
    time::{Duration, SystemTime},
};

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

/// What a Parquet writer has put down before its footer.
const OPEN_PARQUET: &[u8] = b"PAR1\x15\x04\x15\x10\x15\x14\x4c\x15\x02\x15\x00";

fn write_aged(sandbox: &Sandbox, name: &str, content: impl AsRef<[u8]>, minutes: u64) {
    sandbox.write(name, content);
    let written = SystemTime::now() - Duration::from_mins(minutes);
    let file = File::options().write(true).open(sandbox.path(name));
    file.unwrap().set_modified(written).unwrap();
}

/// How many rows of `data` are judged, and what is said of the rest.
fn judged(sandbox: &Sandbox) -> (u64, String) {
    sandbox.write("reference.csv", orders(1, 1.0));
    let run = sandbox.run(&["drift", "reference.csv", "data", "--format", "json"]);
    let current = &run.exits(0).json()["current"];
    (
        current["rows"].as_u64().unwrap(),
        current["left_out"].to_string(),
    )
}

#[test]
fn a_file_without_its_footer_holds_back_its_load_for_an_hour() {
    let open_files: [(&str, &[u8]); 3] = [
        ("part-1.parquet", OPEN_PARQUET),
        ("part-1.parquet", b""),
        ("part-1.arrow", b"ARROW1\0\0\xff\xff\xff\xff\x10\0"),
    ];
    for (name, bytes) in open_files {
        let sandbox = Sandbox::new();
        let open = format!("data/day=2/{name}");
        write_aged(&sandbox, "data/day=1/part-0.csv", orders(1, 1.0), 5);
        write_aged(&sandbox, "data/day=2/part-0.csv", orders(1, 100.0), 5);
        sandbox.write(&open, bytes);
        let (rows, left_out) = judged(&sandbox);
        assert_eq!(rows, 1680);
        assert_contains(&left_out, "2 files in a load that is still being written");
        let refusal = |source| {
            sandbox
                .run(&["drift", "reference.csv", source])
                .exits(2)
                .stderr
        };
        assert_contains(&refusal("data/day=2"), &format!("{name} has no footer"));

        write_aged(&sandbox, &open, bytes, 61);
        assert_contains(&refusal("data"), name);
        write_aged(&sandbox, &open, bytes, 2);
        sandbox.write("data/day=2/_SUCCESS", "");
        assert_contains(&refusal("data"), name);
    }
}

#[test]
fn a_log_of_files_is_judged_without_the_one_that_is_open() {
    let sandbox = Sandbox::new();
    write_aged(&sandbox, "data/1.csv", orders(1, 1.0), 70);
    write_aged(&sandbox, "data/2.csv", orders(15, 1.0), 10);
    sandbox.write("data/3.parquet", OPEN_PARQUET);
    let (rows, left_out) = judged(&sandbox);
    assert_eq!(rows, 2 * 1680);
    assert_contains(&left_out, "being written: 3.parquet");
}

#[test]
fn the_copy_that_duckdb_writes_beside_a_file_adds_no_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("data/tmp_orders.csv", orders(1, 1.0));
    assert_eq!(judged(&sandbox).0, 1680);
    sandbox.write("data/orders.csv", orders(1, 1.0));
    let (rows, left_out) = judged(&sandbox);
    assert_eq!(rows, 1680);
    assert_contains(&left_out, "tmp_orders.csv");
}

#[test]
fn a_log_whose_writer_has_paused_in_a_line_is_judged_up_to_that_line() {
    let sandbox = Sandbox::new();
    let json: String = (0..100)
        .map(|i| {
            format!(
                "{{\"at\":\"2024-03-01\",\"amount\":{},\"city\":\"{}\"}}\n",
                i * 10,
                ["Oslo", "Köln", "Lyon"][i % 3]
            )
        })
        .collect();
    let logs = [
        ("data/a.csv", orders(1, 1.0), "2024-03-14 1"),
        ("data/b.jsonl", json, "{\"at\":\"20"),
        ("data/c.csv", orders(15, 1.0), "2024-03-14 10:00,5,Oslo"),
    ];
    for (name, text, _) in &logs {
        sandbox.write(name, text);
    }
    // Some file systems do not say when a file was created.
    if sandbox
        .path("data/a.csv")
        .metadata()
        .unwrap()
        .created()
        .is_err()
    {
        return;
    }
    std::thread::sleep(Duration::from_millis(1100));
    for (name, _, last_line) in logs {
        let mut log = File::options()
            .append(true)
            .open(sandbox.path(name))
            .unwrap();
        log.write_all(last_line.as_bytes()).unwrap();
    }
    assert_eq!(judged(&sandbox).0, 1680 + 100 + 1681);
}
