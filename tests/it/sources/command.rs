//! Programs as sources.
#![cfg(unix)]

use std::{path::Path, time::Duration};

use dataforge_adapters::{Error, Profile, Request, Source, Values};

use super::{range, rows, source};
use crate::support::{Sandbox, assert_contains};

fn command(words: &[&str], milliseconds: u64, variables: &[&str], folder: &Path) -> Source {
    let owned = |words: &[&str]| words.iter().map(ToString::to_string).collect::<Vec<_>>();
    let timeout = Some(Duration::from_millis(milliseconds));
    Source::command(&owned(words), timeout, &owned(variables), folder).unwrap()
}

async fn run(words: &[&str], variables: &[&str]) -> Result<Profile, Error> {
    command(words, 60_000, variables, Path::new(""))
        .profile(&Request::default())
        .await
}

fn labels(profile: &Profile) -> Vec<&str> {
    let Values::Categorical(labels) = &profile.columns[0].values else {
        panic!("{profile:?}")
    };
    labels
        .top
        .iter()
        .map(|level| level.label.as_str())
        .collect()
}

#[tokio::test]
async fn output_is_counted_as_the_same_file_would_be() {
    let sandbox = rows::sandbox();
    sandbox.write("a.csv", "city;fare\nLima;1,5\nLyon;2,25\n");
    sandbox.write(
        "a.jsonl",
        "{\"city\": \"Lima\", \"fare\": 1.5}\n{\"city\": null}\n",
    );
    let fares: arrow_array::ArrayRef =
        std::sync::Arc::new(arrow_array::Float64Array::from(vec![1.5, 2.25]));
    let batch = arrow_array::RecordBatch::try_from_iter([("fare", fares)]).unwrap();
    let mut stream = arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    stream.write(&batch).unwrap();
    sandbox.write("a.arrows", stream.into_inner().unwrap());
    for name in ["a.csv", "a.jsonl", "a.arrows", "current/part-1.parquet"] {
        let printed = command(&["cat", name], 60_000, &[], &sandbox.path(""))
            .profile(&Request::default())
            .await;
        let saved = source(sandbox.path(name).to_str().unwrap())
            .profile(&Request::default())
            .await;
        assert!(printed.unwrap() == saved.unwrap(), "{name}");
    }
}

#[tokio::test]
async fn arguments_meet_no_shell() {
    assert_eq!(
        labels(
            &run(&["printf", "word\n%s\n", "$HOME`id`*"], &[])
                .await
                .unwrap()
        ),
        ["$HOME`id`*"]
    );
}

#[tokio::test]
async fn only_plain_and_named_variables_are_passed_on() {
    let words = [
        "sh",
        "-c",
        "echo name; env | cut -d= -f1 | grep -E '^(PATH|CARGO_PKG_NAME|CARGO_MANIFEST_DIR)$'",
    ];
    let plain = run(&words, &[]).await.unwrap();
    assert!(std::env::var_os("CARGO_PKG_NAME").is_some());
    assert!(labels(&plain).contains(&"PATH") && !labels(&plain).contains(&"CARGO_PKG_NAME"));
    let named = run(&words, &["CARGO_PKG_*"]).await.unwrap();
    assert!(
        labels(&named).contains(&"CARGO_PKG_NAME")
            && !labels(&named).contains(&"CARGO_MANIFEST_DIR")
    );
}

#[tokio::test]
async fn a_failing_exit_is_an_error_whatever_was_printed() {
    let script = "printf 'a\n1\n'; yes noise | head -n 100000 >&2; echo \"$CARGO_PKG_NAME and ${1#*=} refused\" >&2; exit 3";
    let error = run(
        &["sh", "-c", script, "-", "--token=hunter2"],
        &["CARGO_PKG_NAME"],
    )
    .await
    .unwrap_err();
    assert_contains(&error.to_string(), "it failed (exit status: 3)");
    assert!(!format!("{error} {error:?}").contains("refused"), "{error}");
    assert_eq!(error.detail(), Some("*** and *** refused"));
    assert_contains(
        &run(&["no-such-program"], &[])
            .await
            .unwrap_err()
            .to_string(),
        "did not start",
    );
    assert_contains(
        &run(&["true"], &[]).await.unwrap_err().to_string(),
        "it is empty",
    );
}

#[tokio::test]
async fn a_slow_program_is_ended_with_all_that_it_started() {
    let sandbox = Sandbox::new();
    let slow = command(
        &[
            "sh",
            "-c",
            "(while :; do echo >> alive; sleep 0.05; done) & wait",
        ],
        1000,
        &[],
        &sandbox.path(""),
    );
    assert_contains(
        &slow.timeline("at").await.unwrap_err().to_string(),
        "did not finish in 1s",
    );
    let beats = async || {
        tokio::time::sleep(Duration::from_millis(400)).await;
        std::fs::read(sandbox.path("alive")).unwrap()
    };
    assert_eq!(beats().await, beats().await);
}

#[tokio::test]
async fn the_python_example_serves_the_window_that_it_is_asked_for() {
    let example = command(
        &["python3", "examples/feature_store.py"],
        60_000,
        &[],
        Path::new(env!("CARGO_MANIFEST_DIR")),
    );
    let range = Some(range("2020-03-01T00:00:00Z", "2020-03-02T00:00:00Z"));
    let profile = example
        .profile(&Request {
            time_column: Some("event_time".into()),
            range,
            against: None,
            files: None,
        })
        .await
        .unwrap();
    let kinds: Vec<_> = profile
        .columns
        .iter()
        .map(|column| column.values.kind())
        .collect();
    assert_eq!(
        (profile.rows, kinds),
        (1440, vec!["temporal", "categorical", "numeric", "numeric"])
    );
}
