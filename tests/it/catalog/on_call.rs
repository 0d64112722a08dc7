//! `init`, `explain` and `health`.

use serde_json::json;

use super::watched;
use crate::support::{assert_contains, world::World};

#[test]
fn init_names_each_gap_and_writes_a_config_whose_lines_close_it() {
    let mut world = World::new();
    let orders = world.table("orders");
    world.put(&orders, "datasetProperties", json!({}));
    world.model("churn", &[&orders]);
    let lonely = world.model_with("lonely", json!({}));
    let shown = world.run(&["init"]).exits(0).stdout;
    for part in [
        "include_operational_stats",
        "profiling.enabled",
        "list `inputs`",
    ] {
        assert_contains(&shown, part);
    }
    assert!(!world.sandbox.path(".dataforge").exists());

    let starter = std::fs::read_to_string(world.sandbox.path("dataforge.toml")).unwrap();
    let rule = starter
        .split("\n\n")
        .find(|rule| rule.contains("[[model]]"))
        .unwrap();
    let edited = rule.replace("\n# ", "\n").replace(
        "urn:li:dataset:(urn:li:dataPlatform:PLATFORM,NAME,PROD)",
        &orders,
    );
    world.config(&edited);
    assert_eq!(world.scan().model(&lonely)["inputs"], json!([orders]));
    assert_eq!(
        world.run(&["init", "--format", "json"]).exits(0).json()["written"],
        false
    );
    assert_eq!(
        std::fs::read_to_string(world.sandbox.path("dataforge.toml")).unwrap(),
        edited
    );
}

#[test]
fn explain_shows_the_tree_with_evidence_and_history_and_writes_nothing() {
    let (mut world, orders, model) = watched();
    let source = world.table("source");
    world.upstreams(&orders, &[&source]);
    world.upstreams(&source, &[&orders]);
    world.wait(40);
    world.modified(&source, 41);
    world.modified(&orders, 40);
    world.run(&["explain", &model]).exits(0);
    assert_eq!(world.incidents(), []);
    world.scan();
    world.wait(1);
    let tree = world.run(&["explain", &model, "--format", "json"]).json()["tree"].take();
    let shape: Vec<_> = tree
        .as_array()
        .unwrap()
        .iter()
        .map(|node| json!([node["urn"], node["depth"], node["repeated"]]))
        .collect();
    assert_eq!(
        json!(shape),
        json!([
            [model, 0, false],
            [orders, 1, false],
            [source, 2, false],
            [orders, 3, true]
        ])
    );
    let freshness = &tree[1]["checks"][0];
    assert_eq!(
        (&freshness["caused_by"], &freshness["evidence"]["signal"]),
        (&json!(source), &json!("lastModified"))
    );
    assert_eq!(
        (
            &freshness["history"][0]["status"],
            &freshness["history"][1]["status"]
        ),
        (&json!("ok"), &json!("failing"))
    );
    assert_contains(
        &world
            .run(&["explain", &world.only_incident().urn])
            .exits(0)
            .stdout,
        "Read by ",
    );
}

#[test]
fn health_passes_and_then_names_a_source_that_cannot_be_read() {
    let (world, ..) = watched();
    world.run(&["health"]).exits(0);
    world.config("[[dataset]]\nsource = 'missing.csv'");
    assert_contains(&world.run(&["health"]).exits(1).stdout, "missing.csv");
    assert_eq!(world.incidents(), []);
}
