use serde_json::{Value, json};

use crate::support::{
    assert_contains,
    world::{World, stamp},
};

const FLOW: &str = "urn:li:dataFlow:(airflow,nightly,prod)";

fn edges(urn: &str) -> Value {
    json!([{"destinationUrn": urn}])
}

fn job(world: &mut World, name: &str, fields: Value) -> String {
    let (urn, mut value) = (
        format!("urn:li:dataJob:({FLOW},{name})"),
        json!({"inputDatasets": [], "outputDatasets": []}),
    );
    value
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    world.put(&urn, "dataJobInputOutput", value);
    urn
}

#[test]
fn every_route_leads_to_its_dataset() {
    let mut world = World::new();
    let names = [
        "feature",
        "key",
        "run_edge",
        "run_list",
        "template",
        "job_list",
        "job_edge",
        "earlier_job",
        "training",
        "evaluation",
        "upstream",
        "producer",
        "producing_run",
        "config",
        "model_run",
    ];
    let mut tables = names.map(|name| world.table(name));
    let table = |name| tables[names.iter().position(|it| *it == name).unwrap()].clone();

    let feature = world.feature("customers", "amount", &[&table("feature")]);
    let key = "urn:li:mlPrimaryKey:(customers,id)";
    world.put(
        key,
        "mlPrimaryKeyProperties",
        json!({"sources": [table("key")]}),
    );
    let feature_table = "urn:li:mlFeatureTable:(urn:li:dataPlatform:feast,customers)";
    world.put(
        feature_table,
        "mlFeatureTableProperties",
        json!({"mlFeatures": [feature], "mlPrimaryKeys": [key]}),
    );

    let [run, loader, trainer] =
        ["train", "load", "fit"].map(|name| format!("urn:li:dataProcessInstance:{name}"));
    world.put(
        &run,
        "dataProcessInstanceInput",
        json!({"inputs": [table("run_list")], "inputEdges": edges(&table("run_edge"))}),
    );
    let template = job(
        &mut world,
        "template",
        json!({"inputDatasets": [table("template")]}),
    );
    world.put(
        &run,
        "dataProcessInstanceRelationships",
        json!({"parentTemplate": template, "upstreamInstances": []}),
    );
    let earlier = job(
        &mut world,
        "earlier",
        json!({"inputDatasets": [table("earlier_job")]}),
    );
    let inputs = json!({"inputDatasets": [table("job_list")], "inputDatasetEdges": edges(&table("job_edge")), "inputDatajobs": [earlier]});
    let training_job = job(&mut world, "train", inputs);

    let model = world.model_with(
        "churn",
        json!({"mlFeatures": [feature], "trainingJobs": [run, training_job]}),
    );
    world.put(
        &model,
        "mlModelTrainingData",
        json!({"trainingData": [{"dataset": table("training")}]}),
    );
    world.put(
        &model,
        "mlModelEvaluationData",
        json!({"evaluationData": [{"dataset": table("evaluation")}]}),
    );
    world.put(
        &trainer,
        "dataProcessInstanceInput",
        json!({"inputs": [table("model_run")]}),
    );
    world.put(
        &trainer,
        "dataProcessInstanceOutput",
        json!({"outputs": [], "outputEdges": edges(&model)}),
    );

    world.upstreams(&table("feature"), &[&table("upstream")]);
    world.upstreams(&table("upstream"), &[&table("feature")]);
    job(
        &mut world,
        "build",
        json!({"inputDatasets": [table("producer")], "outputDatasetEdges": edges(&table("upstream"))}),
    );
    world.put(
        &loader,
        "dataProcessInstanceInput",
        json!({"inputs": [table("producing_run")]}),
    );
    world.put(
        &loader,
        "dataProcessInstanceOutput",
        json!({"outputs": [table("producer")]}),
    );
    world.config(&format!(
        "[[model]]\nmatch = '*churn*'\ninputs = ['{}']",
        table("config")
    ));
    world.table("unrelated");

    tables.sort();
    assert_eq!(world.scan().model(&model)["inputs"], json!(tables));
}

#[test]
fn a_group_lends_its_training_job_only_to_a_model_without_one() {
    let mut world = World::new();
    let [own, shared] = ["own", "shared"].map(|name| world.table(name));
    let own_job = job(&mut world, "own", json!({"inputDatasets": [own]}));
    let shared_job = job(&mut world, "shared", json!({"inputDatasets": [shared]}));
    let group = world.urn("mlModelGroup", "mlflow", "churn");
    world.put(
        &group,
        "mlModelGroupProperties",
        json!({"trainingJobs": [shared_job]}),
    );
    let trained = world.model_with("v1", json!({"groups": [group], "trainingJobs": [own_job]}));
    let untrained = world.model_with("v2", json!({"groups": [group]}));
    let report = world.scan();
    assert_eq!(
        (
            &report.model(&trained)["inputs"],
            &report.model(&untrained)["inputs"]
        ),
        (&json!([own]), &json!([shared]))
    );
}

#[test]
fn old_versions_are_watched_and_retired_models_are_not() {
    let mut world = World::new();
    let orders = world.table("orders");
    let [old, new, deleted, deprecated] =
        ["v1", "v2", "deleted", "deprecated"].map(|name| world.model(name, &[&orders]));
    let set = format!("urn:li:versionSet:(churn{},mlModel)", rand::random::<u32>());
    for (number, model) in [(1, &old), (2, &new)] {
        let version = json!({"versionSet": set, "version": {"versionTag": number.to_string()}, "sortId": format!("0000000{number}"), "versioningScheme": "LEXICOGRAPHIC_STRING"});
        world.put(model, "versionProperties", version);
        world.put(
            model,
            "globalTags",
            json!({"tags": [{"tag": "urn:li:tag:prod"}]}),
        );
    }
    world.put(&deleted, "status", json!({"removed": true}));
    world.put(
        &deprecated,
        "deprecation",
        json!({"deprecated": true, "note": "", "actor": stamp()["actor"]}),
    );
    world.put(
        &new,
        "deprecation",
        json!({"deprecated": false, "note": "", "actor": stamp()["actor"]}),
    );
    for selection in [&[][..], &["--tag", "prod"], &["--platform", "mlflow"]] {
        let report = world.scan_with(selection);
        let urns: Vec<_> = report.json["models"]
            .as_array()
            .unwrap()
            .iter()
            .map(|model| &model["urn"])
            .collect();
        assert_eq!(urns, [&json!(old), &json!(new)]);
    }
    let nothing = world.scan_with(&["--domain", "finance", "--fail-on", "unknown"]);
    assert_eq!(nothing.code, 2);
    assert_contains(
        nothing.json["warnings"][0]["message"].as_str().unwrap(),
        "nothing was checked",
    );
    assert_contains(
        &world
            .run(&["scan", "--model", &old.replace("v1", "v9")])
            .exits(2)
            .stderr,
        "has no model",
    );
}

#[test]
fn a_model_that_cannot_be_checked_is_unknown_and_a_scan_of_nothing_else_exits_2() {
    let mut world = World::new();
    let ghost = world.urn("dataset", "s3", "never_ingested");
    let (lonely, blind) = (
        world.model_with("lonely", json!({})),
        world.model("blind", &[&ghost]),
    );
    let report = world.scan();
    assert_eq!(report.code, 2);
    assert_contains(report.gap(&lonely, "lineage"), "no known inputs");
    assert_contains(
        report.gap(&blind, "lineage"),
        "none of its inputs could be checked",
    );
    assert_eq!(
        (
            &report.model(&lonely)["status"],
            &report.model(&blind)["status"]
        ),
        (&json!("unknown"), &json!("unknown"))
    );
    assert_contains(
        &world.run(&["scan"]).stdout,
        "list `inputs` in a [[model]] rule",
    );
    assert_eq!(world.incidents(), []);
}
