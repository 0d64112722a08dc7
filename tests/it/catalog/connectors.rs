//! What DataHub's connectors emit for models, and what that must not be taken for.

use serde_json::json;

use crate::support::world::{COLUMNS, World, stamp};

/// A model version as the MLflow connector writes it, whose run logged `dataset`.
fn trained_on(world: &mut World, name: &str, dataset: &str) -> String {
    let run = format!("urn:li:dataProcessInstance:{name}");
    let inputs = json!({"inputs": [], "inputEdges": [{"destinationUrn": dataset}]});
    world.put(&run, "dataProcessInstanceInput", inputs);
    world.model_with(name, json!({"trainingJobs": [run]}))
}

#[test]
fn a_dataset_that_mlflow_logged_neither_breaks_a_model_nor_vouches_for_it() {
    let mut world = World::new();
    let logged = world.urn("dataset", "mlflow", "dataset");
    let model = trained_on(&mut world, "churn", &logged);
    for columns in [COLUMNS, &[("tenure", "long")], &[("tenure", "string")]] {
        world.columns(&logged, columns);
        assert_eq!(world.scan_writes_nothing().status(&model), "unknown");
    }
    world.set_removed(&logged, true);
    assert_eq!(world.scan_writes_nothing().status(&model), "unknown");
}

#[test]
fn the_table_behind_a_logged_dataset_is_still_checked() {
    let mut world = World::new();
    let (logged, orders) = (
        world.urn("dataset", "mlflow", "orders"),
        world.table("orders"),
    );
    let copy = json!({"dataset": orders, "type": "COPY", "auditStamp": stamp()});
    world.put(&logged, "upstreamLineage", json!({"upstreams": [copy]}));
    let model = trained_on(&mut world, "churn", &logged);
    world.config("[[dataset]]\nplatform = 'snowflake'\nfreshness = '6h'");
    world.scan();
    assert_eq!(world.scan().status(&model), "ok");
    world.columns(&orders, &COLUMNS[1..]);
    assert_eq!(world.scan().status(&model), "failing");
}

#[test]
fn an_archived_version_is_not_watched_and_loses_its_tag() {
    let mut world = World::new();
    let orders = world.table("orders");
    let [old, live] = ["churn_1", "churn_2"].map(|name| world.model(name, &[&orders]));
    let stage = |name: &str| json!({"tags": [{"tag": format!("urn:li:tag:mlflow_{name}")}]});
    world.put(&old, "globalTags", stage("archived"));
    world.put(&live, "globalTags", stage("production"));
    world.modified(&orders, 100);
    world.scan();
    assert_eq!(
        world.only_incident().evidence()["affected_models"],
        json!([live])
    );
    assert_eq!(
        (world.is_tagged(&old), world.is_tagged(&live)),
        (false, true)
    );
}

#[test]
fn clearing_out_training_data_is_no_incident_unless_a_model_still_reads_it() {
    let mut world = World::new();
    let [listed, evaluated, of_run, purged, live] =
        ["listed", "evaluated", "of_run", "purged", "live"].map(|name| world.table(name));
    let model = trained_on(&mut world, "churn", &of_run);
    let training = [&listed, &purged, &live].map(|dataset| json!({"dataset": dataset}));
    world.put(
        &model,
        "mlModelTrainingData",
        json!({"trainingData": training}),
    );
    let evaluation = json!({"evaluationData": [{"dataset": evaluated}]});
    world.put(&model, "mlModelEvaluationData", evaluation);
    world.model("fraud", &[&live]);
    world.scan();
    world.catalog.delete(&purged);
    for dataset in [&listed, &evaluated, &of_run] {
        world.set_removed(dataset, true);
    }
    assert!(world.scan_writes_nothing().findings().is_empty());
    world.set_removed(&live, true);
    assert_eq!(
        world.scan().finding(&live, "schema")["severity"],
        "critical"
    );
}
