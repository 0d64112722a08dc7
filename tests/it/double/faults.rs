use serde_json::json;

use crate::support::{
    assert_contains,
    world::{COLUMNS, World},
};

/// The indexes show nothing new until `calm` is called.
const LAGGING: &[&str] = &["--index-lag", "3600"];
const OPENAPI_WRITE: &str = "POST /openapi/v3/entity/{entity}";

/// A table with a healthy baseline under a model, linked by a job that only the graph index shows.
fn watched(options: &[&str]) -> (World, String, String) {
    let mut world = World::on_double(options);
    let [orders, mart] = ["orders", "mart"].map(|name| world.table(name));
    let job = "urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,prod),build)";
    world.put(
        job,
        "dataJobInputOutput",
        json!({"inputDatasets": [orders], "outputDatasets": [mart]}),
    );
    let model = world.model("churn", &[&mart]);
    world.calm();
    world.scan();
    (world, orders, model)
}

fn break_twice(world: &mut World, orders: &str) {
    world.modified(orders, 30);
    world.columns(orders, &COLUMNS[1..]);
}

#[test]
#[ignore = "needs the stand-in"]
fn lag_throttling_errors_and_lost_replies_leave_one_incident_a_fault() {
    let (mut world, orders, model) = watched(LAGGING);
    let storm = |world: &World, seed: u32| {
        world.inject(json!({"kind": "drop", "writes_only": true, "fraction": 0.5, "seed": seed}));
        world.inject(json!({"kind": 429, "fraction": 0.15, "retry_after": 0, "seed": seed}));
        world.inject(json!({"kind": 500, "fraction": 0.15, "seed": seed + 1}));
    };
    for round in 1..=2 {
        break_twice(&mut world, &orders);
        storm(&world, round);
        assert_eq!(world.scan().actions(), [2, 0, 0]);
        world.lose_state();
        assert_eq!(world.scan().actions(), [0, 0, 0]);
        world.calm();
        assert_eq!(
            (world.incidents().len(), world.open_incidents().len()),
            (2 * round as usize, 2)
        );
        assert!(world.is_tagged(&model));
        world.scan();
        assert_eq!(world.writes_sent(), [json!(null); 0]);

        world.modified(&orders, 0);
        world.columns(&orders, COLUMNS);
        storm(&world, round + 10);
        assert_eq!(world.scan().actions(), [0, 0, 2]);
        world.calm();
        assert!(world.open_incidents().is_empty() && !world.is_tagged(&model));
    }
}

#[test]
#[ignore = "needs the stand-in"]
fn no_outage_resolves_anything_or_shows_green() {
    let (mut world, orders, model) = watched(&[]);
    break_twice(&mut world, &orders);
    world.scan();
    world.sandbox.env("DATAHUB_TIMEOUT_SECONDS", 2);
    for fault in [
        json!({"kind": 500}),
        json!({"kind": 503}),
        json!({"kind": 403, "route": "batchGet"}),
        json!({"kind": "hang", "seconds": 3}),
        json!({"kind": "partial", "field": "Dataset.operations"}),
        json!({"kind": "partial", "field": "Dataset.relationships"}),
        json!({"kind": "partial", "field": "Query.scrollAcrossEntities"}),
    ] {
        world.calm();
        let mut always = fault.clone();
        always["fraction"] = json!(1.0);
        world.inject(always);
        world.wait(25);
        let run = world.run(&["scan", "--format", "json"]);
        assert!(
            run.code == 2 || run.json()["models"][0]["status"] != "ok",
            "{fault}: {run:?}"
        );
        let states = world
            .writes_sent()
            .iter()
            .map(|write| write["value"]["status"]["state"].to_string())
            .collect::<String>();
        assert!(!states.contains("RESOLVED"), "{fault}");
    }
    world.calm();
    assert!(world.open_incidents().len() == 2 && world.is_tagged(&model));
}

#[test]
#[ignore = "needs the stand-in"]
fn a_lineage_query_that_comes_back_empty_takes_nothing_away() {
    let (mut world, orders, model) = watched(LAGGING);
    break_twice(&mut world, &orders);
    world.scan();
    // The graph index loses the job's edge, and has not yet caught up with its return.
    let job = "urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,prod),build)";
    let edges = world.catalog.aspect(job, "dataJobInputOutput");
    world.put(
        job,
        "dataJobInputOutput",
        json!({"inputDatasets": [], "outputDatasets": []}),
    );
    world.calm();
    world.put(job, "dataJobInputOutput", edges);
    assert_eq!(world.scan_writes_nothing().findings().len(), 2);
    world.lose_state();
    world.scan_writes_nothing();
    world.calm();
    world.scan_writes_nothing();
    assert!(world.is_tagged(&model));
}

#[test]
#[ignore = "needs the stand-in"]
fn without_the_privilege_raise_incident_is_used_once_even_if_its_reply_is_lost() {
    let (mut world, orders, _) = watched(LAGGING);
    let deny = |world: &World| {
        world.inject(
            json!({"kind": 403, "route": OPENAPI_WRITE, "writes_only": true, "fraction": 1.0}),
        )
    };
    world.owners(&orders, &["urn:li:corpGroup:orders-team"]);
    world.modified(&orders, 30);
    deny(&world);
    world.inject(json!({"kind": "drop", "route": "Mutation.raiseIncident"}));
    assert_contains(
        &world.run(&["scan"]).exits(2).stderr,
        "may or may not have been raised",
    );
    assert_contains(
        world.scan().finding(&orders, "freshness")["held"]
            .as_str()
            .unwrap(),
        "may have been raised already",
    );
    world.calm();
    let incident = world.only_incident();
    assert!(!incident.urn.contains("dataforge"));

    world.edit(&incident, |info| info["priority"] = json!(1));
    world.wait(24);
    world.modified(&orders, 54);
    world.lose_state();
    deny(&world);
    assert_eq!(world.scan().actions(), [0, 1, 0]);
    assert_contains(&world.run(&["health"]).stdout, "raiseIncident is used");
    world.calm();
    let info = world.only_incident().info;
    assert_eq!(
        (&info["priority"], &info["assignees"][0]["actor"]),
        (&json!(1), &json!("urn:li:corpGroup:orders-team"))
    );

    world.resolve_by_hand(&incident, "FIXED");
    world.calm();
    world.lose_state();
    deny(&world);
    world.scan_writes_nothing();
}

#[test]
#[ignore = "needs the stand-in"]
fn one_denied_batch_is_split_and_a_long_list_is_paged() {
    let mut world = World::on_double(&["--token", "secret-token"]);
    let orders = world.table("orders");
    let feature = world.feature("shared", "amount", &[&orders]);
    let model = |number| json!({"urn": world.urn("mlModel", "mlflow", &format!("m{number}")), "mlModelProperties": {"value": {"mlFeatures": [feature]}}});
    world.server().call(
        reqwest::Method::POST,
        "/openapi/v3/entity/mlModel?async=false",
        Some(&(0..1001).map(model).collect()),
    );
    world.inject(json!({"kind": 403, "route": "batchGet", "count": 2}));
    world.modified(&orders, 30);
    let report = world.scan_with(&["--dry-run"]);
    assert_eq!(
        report.finding(&orders, "freshness")["affected_models"]
            .as_array()
            .unwrap()
            .len(),
        1001
    );
    world.sandbox.env("DATAHUB_GMS_TOKEN", "wrong");
    assert_contains(&world.run(&["scan"]).exits(2).stderr, "refused the token");
}
