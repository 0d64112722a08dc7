//! Checks as custom assertions. `double/agents.rs` reads them back as DataHub's Quality tab does.

use reqwest::Method;
use serde_json::Value;

use crate::support::{assert_contains, world::World};

/// Scans, and gives the results that were reported.
fn reported(world: &World) -> Vec<Value> {
    world.scan();
    let results = world
        .server()
        .control(Method::POST, "take_assertion_results", None);
    results.as_array().unwrap().clone()
}

/// Such as "Schema SUCCESS", in order.
fn verdicts(results: &[Value]) -> Vec<String> {
    let words =
        |result: &Value| format!("{} {}", result["about"]["type"], result["type"]).replace('"', "");
    let mut verdicts: Vec<_> = results.iter().map(words).collect();
    verdicts.sort();
    verdicts
}

#[test]
fn a_result_is_reported_when_a_verdict_changes_and_never_on_an_idle_pass() {
    let mut world = World::on_hub();
    let orders = world.table("orders");
    let model = world.model("churn", &[&orders]);
    assert!(reported(&world).is_empty(), "it is off by default");
    world.sandbox.env("DATAHUB_ASSERTIONS", true);
    world.scan_with(&["--dry-run"]);
    assert_eq!(
        verdicts(&reported(&world)),
        ["Freshness SUCCESS", "Schema SUCCESS"]
    );
    world.wait(1);
    assert!(reported(&world).is_empty());

    world.modified(&orders, 30);
    let failing = reported(&world);
    assert_eq!(verdicts(&failing), ["Freshness FAILURE"]);
    assert_eq!(failing[0]["about"]["entityUrn"], orders);
    let incident = world.only_incident();
    assert_contains(&failing[0]["properties"].to_string(), &incident.urn);
    assert_eq!(incident.info["source"]["type"], "ASSERTION_FAILURE");
    world.wait(1);
    world.scan_with(&["--model", &model]);
    world.scan_writes_nothing();
    assert!(reported(&world).is_empty());

    world.modified(&orders, 0);
    assert_eq!(verdicts(&reported(&world)), ["Freshness SUCCESS"]);
    assert!(!world.only_incident().is_open());

    let other = world.table("other");
    world.model("forecast", &[&other]);
    world.put(&model, "status", serde_json::json!({"removed": true}));
    let mut results = reported(&world);
    results.retain(|result| result["about"]["entityUrn"] == orders);
    assert_eq!(verdicts(&results), ["Freshness INIT", "Schema INIT"]);
}

#[test]
fn each_new_window_gets_a_result_and_an_unreadable_source_is_an_error() {
    let mut world = World::on_hub();
    world.sandbox.env("DATAHUB_ASSERTIONS", true);
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.config("[[dataset]]\nmatch = 'orders'\nsource = 'orders.csv'\ntime_column = 'at'");
    let load = |world: &World, days: i64| {
        let first: jiff::Timestamp = "2026-01-31T00:00:00Z".parse().unwrap();
        let row = |n: i64| {
            format!(
                "{},{}\n",
                first + jiff::SignedDuration::from_mins(n * 5),
                n * 7 % 48
            )
        };
        let rows: String = (0..days * 288).map(row).collect();
        world
            .sandbox
            .write("orders.csv", format!("at,amount\n{rows}"));
    };
    let of_distribution = |world: &World| {
        let mut found = verdicts(&reported(world));
        found.retain(|verdict| verdict.starts_with("Distribution"));
        found
    };
    load(&world, 30);
    world.scan();
    for days in [31, 32] {
        world.wait(24);
        load(&world, days);
        assert!(of_distribution(&world).ends_with(&["Distribution SUCCESS".to_owned()]));
        world.wait(1);
        assert_eq!(reported(&world), [Value::Null; 0]);
    }
    std::fs::remove_file(world.sandbox.path("orders.csv")).unwrap();
    assert_eq!(of_distribution(&world), ["Distribution ERROR"]);
}
