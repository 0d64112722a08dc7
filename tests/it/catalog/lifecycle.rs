use serde_json::json;

use super::watched;
use crate::support::{assert_contains, world::World};

#[test]
fn an_incident_is_raised_escalated_resolved_and_raised_anew() {
    let (mut world, orders, model) = watched();
    world.owners(&orders, &["urn:li:corpGroup:orders-team"]);
    world.put(
        &model,
        "globalTags",
        json!({"tags": [{"tag": "urn:li:tag:prod"}]}),
    );
    world.modified(&orders, 30);
    let report = world.scan();
    assert_eq!((report.code, report.actions()), (1, [1, 0, 0]));
    assert_eq!(report.model(&model)["status"], "failing");
    let incident = world.only_incident();
    assert_eq!(
        report.finding(&orders, "freshness")["incident"],
        incident.urn
    );
    assert_eq!(
        (&incident.info["type"], &incident.info["priority"]),
        (&json!("FRESHNESS"), &json!(2))
    );
    assert_eq!(incident.info["startedAt"], world.ago(6));
    assert_eq!(incident.info["entities"][0], orders);
    assert_eq!(
        incident.info["assignees"][0]["actor"],
        "urn:li:corpGroup:orders-team"
    );
    assert_eq!(
        (
            &incident.evidence()["version"],
            &incident.evidence()["affected_models"]
        ),
        (&json!(1), &json!([model]))
    );
    assert_contains(
        incident.description(),
        "**Next step:** Find why the job that loads",
    );
    assert!(world.is_tagged(&model));

    world.wait(2);
    world.modified(&orders, 32);
    world.scan_writes_nothing();

    world.wait(20);
    world.modified(&orders, 52);
    assert_eq!(world.scan().actions(), [0, 1, 0]);
    assert_eq!(world.only_incident().info["priority"], 0);

    world.modified(&orders, 0);
    let report = world.scan();
    assert_eq!((report.code, report.actions()), (0, [0, 0, 1]));
    let status = &world.only_incident().info["status"];
    assert_eq!(
        (&status["state"], &status["stage"]),
        (&json!("RESOLVED"), &json!("FIXED"))
    );
    assert_contains(
        status["message"].as_str().unwrap(),
        "last written 2026-03-03 10:00 UTC",
    );
    assert_eq!(
        Vec::from_iter(world.catalog.tags(&model)),
        ["urn:li:tag:prod"]
    );

    world.wait(30);
    world.modified(&orders, 30);
    world.lose_state();
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    assert_eq!(
        (world.incidents().len(), world.open_incidents().len()),
        (2, 1)
    );
}

#[test]
fn a_check_that_cannot_look_resolves_nothing_and_is_not_green() {
    let (mut world, orders, model) = watched();
    world.modified(&orders, 30);
    world.scan();
    world.put(&orders, "datasetProperties", json!({}));
    assert_eq!(
        world.scan_writes_nothing().model(&model)["status"],
        "unknown"
    );
    assert!(world.is_tagged(&model));
}

#[test]
fn a_dry_run_plans_the_same_writes_and_makes_none() {
    let mut world = World::new();
    let orders = world.table("orders");
    let model = world.model("churn", &[&orders]);
    world.modified(&orders, 30);
    let planned = world.scan_with(&["--dry-run"]);
    assert!(
        world.incidents().is_empty()
            && !world.is_tagged(&model)
            && !world.sandbox.path(".dataforge").exists()
    );
    assert_eq!(planned.json["writes"], world.scan().json["writes"]);
    assert_eq!(planned.actions(), [1, 0, 0]);
}

#[test]
fn a_narrowed_pass_never_takes_a_model_off_an_incident() {
    let (mut world, orders, churn) = watched();
    let fraud = world.model("fraud", &[&orders]);
    world.modified(&orders, 30);
    world.scan_with(&["--model", &churn]);
    assert_eq!(
        world.only_incident().evidence()["affected_models"],
        json!([churn])
    );
    assert_eq!(
        world.scan_with(&["--match", "*FRAUD*"]).actions(),
        [0, 1, 0]
    );
    assert_eq!(
        world.only_incident().evidence()["affected_models"],
        json!([churn, fraud])
    );

    world.model("fraud", &[]);
    world.scan_writes_nothing();
    world.wait(3);
    assert_eq!(world.scan_with(&["--model", &churn]).actions(), [0, 0, 0]);
    assert_eq!(world.scan().actions(), [0, 1, 0]);
    assert_eq!(
        world.only_incident().evidence()["affected_models"],
        json!([churn])
    );
    assert!(world.is_tagged(&churn) && !world.is_tagged(&fraud));
}

#[test]
fn an_incident_that_no_model_reaches_is_resolved_after_a_day_of_whole_walks() {
    let (mut world, orders, model) = watched();
    let other = world.model("other", &[]);
    world.modified(&orders, 30);
    world.scan();
    world.put(
        &model,
        "deprecation",
        json!({"deprecated": true, "note": "", "actor": "urn:li:corpuser:on-call"}),
    );
    world.scan_writes_nothing();
    assert!(!world.is_tagged(&model));
    world.wait(23);
    world.scan_writes_nothing();
    world.wait(2);
    assert_eq!(world.scan_with(&["--model", &other]).actions(), [0, 0, 0]);
    assert_eq!(world.scan().actions(), [0, 0, 1]);
    assert_contains(
        world.only_incident().info["status"]["message"]
            .as_str()
            .unwrap(),
        "no watched model",
    );
}

#[test]
fn a_check_that_flaps_keeps_one_incident_open_until_it_is_steady() {
    let (mut world, orders, _) = watched();
    for _ in 0..5 {
        for age in [30, 0] {
            world.modified(&orders, age);
            world.scan();
        }
        world.wait(1);
    }
    assert_eq!(
        (world.incidents().len(), world.open_incidents().len()),
        (3, 1)
    );
    world.wait(6);
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn a_silence_holds_an_incident_back_until_it_expires() {
    let (mut world, orders, model) = watched();
    world
        .run(&[
            "silence",
            &orders,
            "--for",
            "4h",
            "--reason",
            "planned backfill",
        ])
        .exits(0);
    assert_contains(&world.run(&["silence"]).stdout, "planned backfill");
    world.modified(&orders, 30);
    let report = world.scan_writes_nothing();
    assert_contains(
        report.finding(&orders, "freshness")["held"]
            .as_str()
            .unwrap(),
        "planned backfill",
    );
    assert_eq!(report.code, 0);
    assert_eq!(
        world
            .scan_with(&["--model", &model, "--fail-on", "unknown"])
            .code,
        1
    );
    world.wait(5);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    assert_eq!(
        world.run(&["incidents", "--format", "json"]).json()["incidents"][0]["entity"],
        orders
    );
}

#[test]
fn fail_on_sets_the_mildest_result_that_exits_1() {
    let mut world = World::new();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    let codes = |world: &World| {
        ["unknown", "warn", "critical", "never"]
            .map(|level| world.scan_with(&["--fail-on", level]).code)
    };
    assert_eq!(codes(&world), [1, 0, 0, 0]);
    assert_eq!(codes(&world), [0, 0, 0, 0]);
    world.modified(&orders, 30);
    assert_eq!(codes(&world), [1, 1, 0, 0]);
    world.modified(&orders, 50);
    assert_eq!(codes(&world), [1, 1, 1, 0]);
}

#[test]
fn a_long_path_to_many_models_fits_a_description() {
    let mut world = World::new();
    let name = |depth| {
        format!(
            "analytics.intermediate.{}_{depth}",
            "customer_orders_".repeat(8)
        )
    };
    let mut table = world.table(&name(0));
    world.modified(&table, 100);
    for depth in 1..30 {
        let parent = std::mem::replace(&mut table, world.table(&name(depth)));
        world.upstreams(&table, &[&parent]);
    }
    for number in 0..120 {
        world.model(&format!("{}_{number}", "churn_é_".repeat(12)), &[&table]);
    }
    world.scan();
    let incident = world.only_incident();
    assert!(incident.description().len() <= 32_766);
    assert_eq!(incident.evidence()["affected_model_count"], 120);
    world.scan_writes_nothing();
}

#[test]
fn assignees_follow_the_owners_and_no_model_locks_them_out() {
    let (mut world, orders, model) = watched();
    let [ann, bob] = ["urn:li:corpuser:ann", "urn:li:corpuser:bob"];
    world.owners(&orders, &[ann]);
    world.owners(&model, &[ann]);
    world.modified(&orders, 30);
    world.scan();
    world.owners(&orders, &[bob]);
    assert_eq!(world.scan().actions(), [0, 1, 0]);
    let incident = world.only_incident();
    assert_eq!(incident.info["assignees"][0]["actor"], bob);
    assert_eq!(incident.info["entities"], serde_json::json!([orders]));
    assert!(world.is_tagged(&model));
}

#[test]
fn one_models_silence_does_not_cover_a_fault_that_it_shares() {
    let (mut world, orders, model) = watched();
    world.model("fraud", &[&orders]);
    world.scan();
    world.modified(&orders, 30);
    world
        .run(&["silence", &model, "--for", "4h", "--reason", "retraining"])
        .exits(0);
    let report = world.scan_with(&["--model", &model]);
    assert_eq!(report.finding(&orders, "freshness")["silenced"], false);
    assert_eq!(report.actions(), [1, 0, 0]);
}
