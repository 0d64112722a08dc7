//! Documents, the lock file and metadata files.

use std::fs::{File, hard_link};

use serde_json::json;

use super::capped;
use crate::support::{Sandbox, assert_contains};

fn sparse(sandbox: &Sandbox, name: &str, bytes: u64) {
    File::create(sandbox.path(name))
        .unwrap()
        .set_len(bytes)
        .unwrap();
}

/// What checking the sandbox as a tree says.
fn refusal(sandbox: &Sandbox) -> String {
    sandbox.write("catalog.json", "[]");
    let run = capped(
        sandbox,
        &["docs", "check-tree", "--catalog", "catalog.json"],
    )
    .exits(2);
    run.stdout + &run.stderr
}

#[test]
fn a_file_past_its_size_is_refused_unread() {
    for (name, megabytes) in [("guide.md", 16), ("dataforge.lock", 512)] {
        let sandbox = Sandbox::new();
        sparse(&sandbox, name, (megabytes << 20) + 1);
        assert_contains(
            &refusal(&sandbox),
            &format!("{name} is larger than the limit of {megabytes} MB"),
        );
    }
    let sandbox = Sandbox::new();
    for (bytes, cause) in [
        ((2 << 30) + 1, "larger than the limit of 2048 MB"),
        (1 << 30, "not a DataHub metadata file"),
    ] {
        sparse(&sandbox, "catalog.json", bytes);
        assert_contains(
            &capped(&sandbox, &["scan", "--catalog", "catalog.json"])
                .exits(2)
                .stderr,
            cause,
        );
    }
}

#[test]
fn a_tree_past_its_size_or_count_is_refused_unread() {
    let sandbox = Sandbox::new();
    (0..65).for_each(|n| sparse(&sandbox, &format!("{n}.md"), 16 << 20));
    assert_contains(&refusal(&sandbox), "more than 1024 MB of Markdown");

    let sandbox = Sandbox::new();
    for folder in 0..101 {
        let first = format!("{folder}/0.md");
        sandbox.write(&first, "");
        (1..1000).for_each(|n| {
            hard_link(
                sandbox.path(&first),
                sandbox.path(&format!("{folder}/{n}.md")),
            )
            .unwrap()
        });
    }
    assert_contains(&refusal(&sandbox), "more than 100000 Markdown files");
}

#[test]
fn front_matter_that_is_long_or_deep_is_refused() {
    for (value, cause) in [
        ("a".repeat(1 << 20), "limit of 1 MB"),
        ("[".repeat(100_000), "not a URN or a list"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("guide.md", format!("---\ndocfreshness_urn: {value}\n---\n"));
        assert_contains(&refusal(&sandbox), cause);
    }
}

#[test]
fn a_metadata_file_that_is_too_deep_is_refused() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let patch = json!([{"op": "add", "path": "/a".repeat(33)}]);
    let patch = json!([{"entityUrn": "urn:li:tag:a", "aspectName": "a", "changeType": "PATCH", "aspect": {"json": patch}}]);
    let snapshot = format!(
        r#"[{{"proposedSnapshot": {{"a": {{"urn": "urn:li:tag:a", "aspects": [{{"A": {deep}}}]}}}}}}]"#
    );
    for (content, cause) in [
        (snapshot, "recursion limit"),
        (patch.to_string(), "deeper than 32 steps"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("catalog.json", content);
        assert_contains(
            &capped(&sandbox, &["scan", "--catalog", "catalog.json"])
                .exits(2)
                .stderr,
            cause,
        );
    }
}

#[test]
fn a_metadata_record_past_its_limit_is_refused() {
    let sandbox = Sandbox::new();
    let padding = "x".repeat(65 << 20);
    sandbox.write("catalog.json", format!(r#"[{{"entityUrn": "{padding}"}}]"#));
    let refused = capped(&sandbox, &["scan", "--catalog", "catalog.json"]).exits(2);
    assert_contains(
        &refused.stderr,
        "a record is larger than the limit of 64 MB",
    );
}
