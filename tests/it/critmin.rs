//! CritMin as a command and as a source, and its fetcher against a mock of EDGAR.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use dataforge_adapters::critmin::{Mood, write_corpus};
use jiff::civil::date;
use serde_json::{Value, json};
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::header};

use crate::support::{Run, Sandbox, assert_contains};

const CALLER: &str = "Example Research ops@example.com";

fn scores(sandbox: &Sandbox, folder: &str) -> Vec<Value> {
    sandbox
        .run(&["critmin", "score", folder, "--format", "json"])
        .exits(0)
        .json()["documents"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn a_corpus_that_turns_negative_drifts_and_one_that_stays_positive_does_not() {
    let sandbox = Sandbox::new();
    write_corpus(
        &sandbox.path("before"),
        Mood::Positive,
        date(2026, 1, 5),
        28,
        20,
        1,
    )
    .unwrap();
    write_corpus(
        &sandbox.path("calm"),
        Mood::Positive,
        date(2026, 2, 2),
        7,
        20,
        2,
    )
    .unwrap();
    write_corpus(
        &sandbox.path("crisis"),
        Mood::Negative,
        date(2026, 2, 2),
        7,
        20,
        3,
    )
    .unwrap();
    let drift = |current| {
        sandbox.run(&[
            "drift",
            "critmin://before",
            current,
            "--time-column",
            "date",
            "--format",
            "json",
        ])
    };
    drift("critmin://calm").exits(0);
    let report = drift("critmin://crisis").exits(1).json();
    let drifted = report["columns"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|column| column["drifted"] == true);
    let mut drifted: Vec<_> = drifted
        .map(|column| column["name"].as_str().unwrap())
        .collect();
    drifted.sort_unstable();
    assert_eq!(
        drifted,
        [
            "critmin.price_deviation_signal",
            "critmin.risk_score",
            "critmin.sentiment_polarity"
        ]
    );
    let risk = |folder| {
        scores(&sandbox, folder)
            .iter()
            .map(|d| d["critmin.risk_score"].as_f64().unwrap())
            .sum::<f64>()
            / 140.0
    };
    assert!(
        risk("calm") < 25.0 && risk("crisis") > 55.0,
        "{} {}",
        risk("calm"),
        risk("crisis")
    );
}

#[test]
fn a_document_scores_the_same_however_it_is_saved() {
    let sandbox = Sandbox::new();
    let text = "Cobalt supply is not\r\nstable. Lithium prices rose 20%.";
    let utf16: Vec<u8> = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    sandbox.write("news/2026-03-04.txt", text);
    sandbox.write("news/2026/03/04/wire.TXT", utf16);
    sandbox.write(
        "news/filing_20260304.htm",
        "<style>.good {}</style><p>Cobalt supply is <b>not</b>&nbsp;stable.</p><p>Lithium prices rose 20&#37;.</p>",
    );
    sandbox.write(
        "news/note.md",
        [b"Date: 4 March 2026\n\ncaf\xe9. ", text.as_bytes()].concat(),
    );
    sandbox.write("news/README.md", "A folder of strong, good news.");
    let documents = scores(&sandbox, "news");
    assert_eq!(documents.len(), 4);
    for document in documents {
        let keys = [
            "date",
            "critmin.sentiment_polarity",
            "critmin.mineral_mention_count",
            "critmin.price_deviation_signal",
        ];
        assert_eq!(
            json!(keys.map(|key| &document[key])),
            json!(["2026-03-04", -0.5, 2, 0.2]),
            "{document}"
        );
    }
    assert_contains(
        &sandbox.run(&["critmin", "score", "news"]).exits(0).stdout,
        "lexicon model",
    );
    sandbox.write("news/unclear.txt", "Date: 03/04/2026");
    assert_contains(
        &sandbox.run(&["critmin", "score", "news"]).exits(2).stderr,
        "unclear.txt: the date in its heading",
    );
    assert_contains(
        &sandbox
            .run(&["critmin", "score", "missing"])
            .exits(2)
            .stderr,
        "No such file",
    );
}

/// Answers only a declared caller, and notes when each request came.
async fn edgar() -> (MockServer, Arc<Mutex<Vec<Instant>>>) {
    let (server, times) = (MockServer::start().await, Arc::new(Mutex::new(Vec::new())));
    let noted = times.clone();
    let answer = move |request: &Request| {
        noted.lock().unwrap().push(Instant::now());
        let found = ResponseTemplate::new(200);
        match request.url.path() {
            "/files/company_tickers.json" => found.set_body_json(json!({"0": {"cik_str": 42, "ticker": "MINE", "title": "Mine"}})),
            "/submissions/CIK0000000042.json" => found.set_body_json(json!({"filings": {
                "recent": {
                    "accessionNumber": ["0000000042-26-000002", "0000000042-26-000001", "../../outside"],
                    "filingDate": ["2026-05-01", "2026-02-20", "2025-02-20"],
                    "form": ["10-Q", "10-K", "10-K"],
                    "primaryDocument": ["q.htm", "k.htm", "k.htm"],
                },
                "files": [{"name": "CIK0000000042-submissions-001.json"}],
            }})),
            "/submissions/CIK0000000042-submissions-001.json" => found.set_body_json(json!({
                "accessionNumber": ["0000000042-99-000001"], "filingDate": ["1999-03-01"], "form": ["10-K"], "primaryDocument": [""],
            })),
            "/Archives/edgar/data/42/000000004226000001/k.htm" => found.set_body_string("<p>A cobalt shortage.</p>"),
            "/Archives/edgar/data/42/0000000042-99-000001.txt" => found.set_body_string("Nickel supply is ample."),
            _ => ResponseTemplate::new(404),
        }
    };
    Mock::given(header("user-agent", CALLER))
        .respond_with(answer)
        .mount(&server)
        .await;
    (server, times)
}

fn fetch(sandbox: &Sandbox, server: &MockServer, arguments: &[&str]) -> Run {
    sandbox.run(
        &[
            &["critmin", "fetch", "--edgar-url", &server.uri(), "filings"],
            arguments,
        ]
        .concat(),
    )
}

#[tokio::test]
async fn annual_reports_are_fetched_once_and_within_the_rate_limit() {
    let ((server, times), mut sandbox) = (edgar().await, Sandbox::new());
    assert_contains(
        &fetch(&sandbox, &server, &["mine"]).exits(2).stderr,
        "EDGAR_USER_AGENT",
    );
    assert!(server.received_requests().await.unwrap().is_empty());

    fetch(&sandbox, &server, &["mine", "--user-agent", CALLER]).exits(0);
    let seen = std::mem::take(&mut *times.lock().unwrap());
    assert_eq!(seen.len(), 5);
    assert!(
        seen.windows(2)
            .all(|pair| pair[1] - pair[0] >= Duration::from_millis(100))
    );
    let found: Vec<_> = scores(&sandbox, "filings")
        .iter()
        .map(|d| json!([d["date"], d["critmin.sentiment_polarity"]]))
        .collect();
    assert_eq!(
        json!(found),
        json!([["1999-03-01", 0.5], ["2026-02-20", -0.5]])
    );

    let again = fetch(
        sandbox.env("EDGAR_USER_AGENT", CALLER),
        &server,
        &["7", "42", "--limit", "1"],
    )
    .exits(2);
    assert_contains(&again.stderr, "cannot read 7 on EDGAR");
    assert_contains(&again.stdout, "kept");
    assert_eq!(times.lock().unwrap().len(), 2);
}

#[tokio::test]
async fn a_dry_run_saves_nothing() {
    let ((server, _), sandbox) = (edgar().await, Sandbox::new());
    let run = fetch(
        &sandbox,
        &server,
        &["42", "--dry-run", "--user-agent", CALLER],
    )
    .exits(0);
    assert!(
        run.stdout.contains("would be saved") && !sandbox.path("filings").exists(),
        "{run:?}"
    );
}
