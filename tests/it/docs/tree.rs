//! Whole trees: binding, the lock file and the CI gate.

use serde_json::{Value, json};

use super::{Shop, TEXT, bound_to, docs};
use crate::support::assert_contains;

fn entities(report: &Value) -> Value {
    let docs = report["docs"].as_array().unwrap().iter();
    Value::Object(
        docs.map(|doc| {
            (
                doc["doc"].as_str().unwrap().to_owned(),
                doc["entities"].clone(),
            )
        })
        .collect(),
    )
}

#[test]
fn front_matter_binds_however_it_is_spelt() {
    let shop = Shop::new();
    let (a, b) = (&shop.revenue, &shop.orders);
    let spellings = [
        format!("---\ndocfreshness_urn: [{a}, {b}]\n---\n"),
        format!(
            "---\r\ntitle: Orders: a guide\r\ndocfreshness_urn:\r\n- '{a}' # main\r\n- \"{b}\"\r\ntags: [x]\r\n---\r\n"
        ),
        format!("\n---\nDocFreshness_URNs:\n  - {b}\n  - {a}\n---"),
        format!(
            "---\nmeta:\n  docFreshnessUrn:\n\t\t\t- {a}\n\t\t\t- {b}\n  owner: x\n# docfreshness_urn: old\n---"
        ),
        format!("---\ndocfreshness_urn:\t{b}\ndocfreshness_urn: >-\n  {a}\n---"),
    ];
    for text in spellings {
        shop.world.sandbox.write("guide.md", &text);
        assert_eq!(
            entities(&docs(&shop.world, &["check-tree", "."], 1)),
            json!({"guide.md": [a, b]}),
            "{text}"
        );
    }
    for (text, cause) in [
        (bound_to("orders", ""), "is not a DataHub URN"),
        (format!("---\ndocfreshness_urn: {a}\n"), "closing"),
    ] {
        shop.world.sandbox.write("guide.md", text);
        assert_contains(
            docs(&shop.world, &["check-tree"], 2)["docs"][0]["reason"]
                .as_str()
                .unwrap(),
            cause,
        );
    }
}

#[test]
fn prose_binds_by_name_and_never_guesses() {
    let mut shop = Shop::new();
    let other = shop.world.table("eu.orders");
    let twin = shop.world.urn("dataset", "dbt", "shop.daily_revenue");
    shop.world.put(
        &twin,
        "siblings",
        json!({"siblings": [shop.revenue], "primary": true}),
    );
    for (name, text) in [
        (".claude/CLAUDE.md", "查询DAILY_REVENUE表."),
        (
            "full.md",
            "`shop.orders.id` is the key of the orders table.",
        ),
        ("urn.md", &format!("See {other}.")),
        ("vague.md", "The orders table."),
        ("english.md", "Follow the orders."),
        ("out.md", "---\ndocfreshness_urn: []\n---\ndaily_revenue"),
        ("build/copy.md", "daily_revenue"),
        (".gitignore", "build/"),
    ] {
        shop.world.sandbox.write(name, text);
    }
    let report = docs(&shop.world, &["check-tree", ".", "--discover"], 1);
    let mut expected = json!({".claude/CLAUDE.md": [shop.revenue], "full.md": [shop.orders], "urn.md": [other], "vague.md": []});
    assert_eq!(entities(&report), expected);
    assert_eq!(
        report["docs"][3]["ambiguous"],
        json!([{"name": "orders", "candidates": [other, shop.orders]}])
    );
    assert_eq!(report["unbound"], 2);

    docs(&shop.world, &["verify-doc", ".", "--discover"], 0);
    std::fs::remove_file(shop.world.sandbox.path("vague.md")).unwrap();
    expected.as_object_mut().unwrap().remove("vague.md");
    assert_eq!(entities(&docs(&shop.world, &["ci"], 0)), expected);
}

#[test]
fn the_gate_needs_only_the_lock_and_annotates_the_line() {
    let mut shop = Shop::new();
    assert_contains(
        &shop.world.run(&["docs", "ci"]).exits(2).stderr,
        "nothing was checked",
    );
    shop.guide(TEXT);
    std::fs::remove_dir_all(shop.world.sandbox.path(".dataforge")).unwrap();
    shop.world.sandbox.env("GITHUB_ACTIONS", "true");
    shop.world.run(&["docs", "ci"]).exits(0);
    shop.world.owners(&shop.orders, &["urn:li:corpuser:ana"]);
    shop.world
        .run(&["docs", "ci", "--ignore", "owner,add"])
        .exits(0);
    shop.orders_have("paid\n100%", "vendor_id");
    let shown = shop
        .world
        .run(&["docs", "ci", "--ignore", "owner"])
        .exits(1)
        .stdout;
    let annotation = "::error file=guide.md,line=4,title=Documentation is stale::\
                      shop.orders: column `order_total` renamed to `paid 100%25`%0A";
    assert!(shown.starts_with(annotation), "{shown}");
}

#[test]
fn a_newly_named_entity_is_unverified() {
    let mut shop = Shop::new();
    shop.guide(TEXT);
    let rates = shop.world.table("rates");
    shop.world.sandbox.write(
        "guide.md",
        bound_to(&format!("[{}, {rates}]", shop.revenue), TEXT),
    );
    assert_eq!(
        docs(&shop.world, &["ci"], 1)["docs"][0]["reason"],
        "it has not been verified against `rates`"
    );
}

#[test]
fn the_format_is_pinned_and_opens_whole() {
    let mut shop = Shop::new();
    shop.world.upstream_columns(
        &shop.revenue,
        &[&shop.orders],
        &[("order_total", "revenue")],
    );
    shop.world.owners(&shop.orders, &["urn:li:corpuser:ana"]);
    shop.world.put(
        &shop.revenue,
        "viewProperties",
        json!({"viewLogic": "select 1"}),
    );
    shop.guide(TEXT);
    assert_eq!(shop.read("dataforge.lock"), include_str!("version-1.lock"));
    shop.world.wait(24);
    shop.guide(TEXT);
    assert_eq!(shop.read("dataforge.lock"), include_str!("version-1.lock"));
}

#[test]
fn a_lock_that_cannot_be_used_is_named_and_kept() {
    let shop = Shop::new();
    shop.guide(TEXT);
    let good = shop.read("dataforge.lock");
    for (lock, cause) in [
        (good.replace("lock\":1", "lock\":2"), "newer dataforge"),
        (
            good.replace("lock\":1", "lock\":2,\"more\":[]"),
            "newer dataforge",
        ),
        (
            good.replace("\"states\":", "\"states\":[],\"were\":"),
            "guide.md has no state for",
        ),
        (
            format!("{good}<<<<<<< HEAD\n"),
            "line 5 starts a merge conflict",
        ),
        (good[..good.len() - 9].to_owned(), "line 4 is damaged"),
    ] {
        shop.world.sandbox.write("dataforge.lock", &lock);
        assert_contains(
            &shop
                .world
                .run(&["docs", "verify-doc", "guide.md"])
                .exits(2)
                .stderr,
            cause,
        );
        assert_eq!(shop.read("dataforge.lock"), lock);
    }
}

#[test]
fn a_known_table_added_to_verified_prose_is_unverified() {
    let mut shop = Shop::new();
    let other = shop.world.urn("dataset", "snowflake", "archive.orders");
    shop.world.columns(&other, &[("id", "BIGINT")]);
    shop.world
        .sandbox
        .write("orders.md", super::bound_to(&shop.orders, ""));
    shop.world
        .sandbox
        .write("notes.md", "See shop.daily_revenue and `orders`.");
    docs(&shop.world, &["verify-doc", ".", "--discover"], 0);
    // The lock knows only one `orders`, but the name is no less ambiguous for that.
    docs(&shop.world, &["ci"], 0);
    shop.world
        .sandbox
        .write("notes.md", "See shop.daily_revenue and shop.orders.");
    assert_eq!(
        docs(&shop.world, &["check-doc", "notes.md"], 1)["docs"][0]["verdict"],
        "unverified"
    );
    docs(&shop.world, &["verify-doc", "notes.md"], 0);
    docs(&shop.world, &["ci"], 0);
}

#[test]
fn a_lock_keeps_the_line_ends_that_git_gave_it() {
    let shop = Shop::new();
    shop.guide(TEXT);
    let checked_out = shop.read("dataforge.lock").replace('\n', "\r\n");
    shop.world
        .sandbox
        .write("dataforge.lock", format!("\u{feff}{checked_out}"));
    docs(&shop.world, &["ci"], 0);
    docs(&shop.world, &["verify-doc", "guide.md"], 0);
    assert_eq!(shop.read("dataforge.lock"), checked_out);
}

#[test]
fn a_gitignore_above_the_repository_hides_nothing() {
    let shop = Shop::new();
    for (name, text) in [
        (".gitignore", "*.md"),
        ("repo/.git/HEAD", ""),
        ("repo/GUIDE.MD", ""),
        ("repo/a.md", ""),
    ] {
        shop.world.sandbox.write(
            name,
            if text.is_empty() {
                bound_to(&shop.revenue, "")
            } else {
                text.to_owned()
            },
        );
    }
    assert_eq!(
        docs(&shop.world, &["ci", "repo"], 1)["docs"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}
