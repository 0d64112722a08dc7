//! A truncated or corrupt file is an error that names it, never a partial profile or a panic.

use arrow_ipc::writer::StreamWriter;
use dataforge_adapters::{Profile, Request};
use rand::RngExt;

use crate::formats::{arrow_file, gzip, typed};
use crate::support::*;

fn text() -> String {
    (0..500).fold("a,b\n".to_owned(), |text, i| {
        format!("{text}{i},row {}\n", i * i)
    })
}

fn binary_files() -> [Vec<u8>; 5] {
    let mut stream = StreamWriter::try_new(Vec::new(), &typed().schema()).unwrap();
    stream.write(&typed()).unwrap();
    let zstd = zstd::encode_all(text().as_bytes(), 1).unwrap();
    [
        parquet(&typed()),
        arrow_file(&typed(), None),
        stream.into_inner().unwrap(),
        gzip(&text()),
        zstd,
    ]
}

#[test]
fn a_binary_file_cut_anywhere_is_refused() {
    for (format, bytes) in binary_files().iter().enumerate() {
        for length in (8..bytes.len())
            .step_by(13)
            .chain([bytes.len() - 8, bytes.len() - 1])
        {
            let outcome = try_profile(&bytes[..length], &Request::default());
            assert!(
                outcome.is_err_and(|e| e.to_string().starts_with("cannot read input: ")),
                "{format} cut at {length}"
            );
        }
    }
}

#[test]
fn a_changed_byte_loses_no_rows_and_causes_no_panic() {
    let mut rng = rng(1);
    let rounds =
        std::env::var("DATAFORGE_TEST_ROUNDS").map_or(150, |rounds| rounds.parse().unwrap());
    let long = batch([(
        "x",
        floats((0..20_000).map(|i| (i % 9 > 0).then_some(f64::from(i % 50)))),
    )]);
    let [typed, arrow, stream, gzip, _] = binary_files();
    for (format, bytes) in [typed, parquet(&long), arrow, stream, gzip]
        .into_iter()
        .enumerate()
    {
        let rows = profile(&bytes).rows;
        let mut refused = 0;
        for _ in 0..rounds {
            let mut damaged = bytes.clone();
            damaged[rng.random_range(8..bytes.len())] = rng.random();
            match try_profile(damaged, &Request::default()) {
                Ok(profile) => assert_eq!(profile.rows, rows, "format {format}"),
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 0);
    }
}

#[test]
fn broken_text_is_refused_with_its_line() {
    let long = "a,b\n".to_owned() + &"1,2\r\n".repeat(100_000);
    let cases = [
        (
            long.clone() + "3",
            "line 100002 has 1 cell but the header has 2",
        ),
        (
            long.clone() + "3,4,5\n6,7\n",
            "line 100002 has 3 cells but the header has 2",
        ),
        (
            long + "3,\"open\n4,5\n",
            "the quote opened on line 100002 is not closed",
        ),
        ("a,b\n1,2\n\0\0\0\0".into(), "line 3 has a zero byte"),
        (
            "{\"a\": 1}\n{\"a\": 2".into(),
            "line 2 is not a whole JSON object",
        ),
        (
            "{\"a\": 1}\n{\"a\": 2x}".into(),
            "line 2 has a malformed number",
        ),
        ("{\"a\":".repeat(100), "nested over 64 deep"),
        ("[{\"a\": 1},".into(), "ends before a closing bracket"),
        (
            "[\n{\"a\":\n1},\n{\"a\" 2}]".into(),
            "item 2 is not a whole JSON object",
        ),
        (
            format!("{{\"data\": [{}]}}", ["{\"a\": 1}"; 50].join(",")),
            "holds the whole table",
        ),
        ("PK\x03\x04".into(), "Excel workbook"),
        (String::new(), "it is empty"),
    ];
    for (text, cause) in cases {
        let message = failure(text);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_stored_profile_that_is_newer_or_does_not_fit_together_is_refused() {
    let stored =
        serde_json::to_string(&try_profile("at,x\n2024-01-05,1\n", &timed("at")).unwrap()).unwrap();
    let changes = [
        (
            "\"format\":1",
            "\"format\":2",
            "format 2, from a newer release",
        ),
        (
            "\"edges\":[1.0]",
            "\"edges\":[1.0,2.0]",
            "the stored counts of `x` are damaged",
        ),
        (
            "\"rows\":[1]",
            "\"rows\":[]",
            "the periods of a stored profile are damaged",
        ),
    ];
    for (old, new, cause) in changes {
        let message = serde_json::from_str::<Profile>(&stored.replace(old, new))
            .unwrap_err()
            .to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn one_bad_file_fails_its_folder_by_name() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "data/a.parquet", parquet(&typed()));
    write(folder.path(), "data/b.parquet", "");
    let message = read(folder.path(), "data", &Request::default())
        .await
        .unwrap_err()
        .to_string();
    assert!(
        message.ends_with("was cut short: b.parquet has no footer"),
        "{message}"
    );
}
