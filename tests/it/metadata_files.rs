//! The shapes that DataHub's `file` sink writes.

use dataforge::{catalog::Loader, domain::Urn};
use serde_json::{Value, json};

use crate::support::{Sandbox, assert_contains, world::World};

const MODEL: &str = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)";

fn dataset(name: &str) -> String {
    format!("urn:li:dataset:(urn:li:dataPlatform:hive,{name},PROD)")
}

fn proposal(urn: &str, change: &str, name: &str, aspect: Value) -> Value {
    json!({"entityUrn": urn, "changeType": change, "aspectName": name, "aspect": aspect})
}

#[test]
fn snapshots_both_encodings_and_patches_apply_in_order_across_files() {
    let [training, kept, dropped, patched] =
        ["training", "kept", "dropped", "s3://a/b"].map(dataset);
    let snapshot = json!({"proposedSnapshot": {"com.linkedin.pegasus2avro.metadata.snapshot.MLModelSnapshot": {"urn": MODEL, "aspects": [
        {"com.linkedin.pegasus2avro.ml.metadata.MLModelProperties": {"mlFeatures": null, "tags": ["stage:prod"], "description": {"string": "x"}}},
        {"com.linkedin.pegasus2avro.ml.metadata.TrainingData": {"trainingData": [{"dataset": training, "motivation": null}]}},
    ]}}});
    let lineage = json!({"upstreams": [{"dataset": kept}, {"dataset": dropped}]});
    let patch = json!([
        {"op": "remove", "path": format!("/upstreams/{dropped}")},
        {"op": "add", "path": format!("/upstreams/{}", patched.replace('/', "~1")), "value": {"dataset": patched}},
    ]);
    let sandbox = Sandbox::new();
    let first = json!([snapshot, {"bucket": 1}, proposal(&training, "UPSERT", "upstreamLineage", json!({"value": lineage.to_string()}))]);
    sandbox.write(
        "first.json",
        format!("\u{feff}{first:#}").replace('\n', "\r\n"),
    );
    sandbox.write(
        "second.json",
        json!([proposal(
            &training,
            "PATCH",
            "upstreamLineage",
            json!({"json": patch})
        )])
        .to_string(),
    );
    let report = sandbox
        .run(&[
            "scan",
            "--format",
            "json",
            "--catalog",
            "first.json",
            "--catalog",
            "second.json",
        ])
        .exits(2)
        .json();
    assert_eq!(
        report["models"][0]["inputs"],
        json!([kept, patched, training])
    );
}

#[test]
fn one_malformed_entity_is_reported_and_the_pass_goes_on() {
    let [bad, stale] = ["bad", "stale"].map(dataset);
    let feature = "urn:li:mlFeature:(t,f)";
    let records = [
        (MODEL, "mlModelProperties", json!({"mlFeatures": [feature]})),
        (
            feature,
            "mlFeatureProperties",
            json!({"sources": [bad, stale]}),
        ),
        (&bad, "schemaMetadata", json!({"fields": 7})),
        (
            &stale,
            "datasetProperties",
            json!({"lastModified": {"time": 1_772_000_000_000_i64}}),
        ),
    ];
    let sandbox = Sandbox::new();
    sandbox.write(
        "catalog.json",
        json!(records.map(|(urn, name, value)| proposal(
            urn,
            "UPSERT",
            name,
            json!({"json": value})
        )))
        .to_string(),
    );
    let report = sandbox
        .run(&[
            "scan",
            "--format",
            "json",
            "--catalog",
            "catalog.json",
            "--now",
            "2026-03-01",
        ])
        .exits(1)
        .json();
    assert_eq!(report["findings"][0]["entity"], stale);
    assert_contains(
        report["unknown"][0]["reason"].as_str().unwrap(),
        "schemaMetadata aspect is malformed",
    );
}

#[test]
fn a_file_that_is_not_metadata_is_refused_by_name() {
    for (content, message) in [
        ("[{", "not a DataHub metadata file"),
        ("", "a JSON array"),
        ("[7]", "a JSON array"),
        (r#"[{"a": 1}]"#, "record 1"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("export.json", content);
        let stderr = sandbox
            .run(&["scan", "--catalog", "export.json"])
            .exits(2)
            .stderr;
        assert_contains(&stderr, "export.json");
        assert_contains(&stderr, message);
    }
}

#[test]
fn one_record_or_json_lines_are_read_like_an_array() {
    let [kept, gone] = ["kept", "gone"].map(dataset);
    let training = format!(
        r#"{{"trainingData" :[{{"dataset": "{kept}"}}, {{"dataset": "{gone}"}}], "other" :{}null}}"#,
        "\n\t"
    );
    let model = proposal(
        MODEL,
        "UPSERT",
        "mlModelTrainingData",
        json!({"value": training}),
    );
    let mut lineage = proposal(
        &gone,
        "UPSERT",
        "upstreamLineage",
        json!({"json": {"upstreams": [{"dataset": dataset("far")}]}}),
    );
    lineage["systemMetadata"] = json!({"lastObserved": 1.772e12});
    let deletion = json!({"entityUrn": gone, "changeType": "DELETE"});
    for content in [
        format!("{model:#}"),
        format!("{model}\n{lineage}\r\n\n[{deletion}]\n"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("export.JSON", content);
        let report = sandbox
            .run(&["scan", "--format", "json", "--catalog", "export.JSON"])
            .exits(2)
            .json();
        assert_eq!(report["models"][0]["inputs"], json!([gone, kept]));
    }
}

#[test]
fn patches_apply_as_the_sdk_writes_them() {
    let (table, source) = (dataset("t"), "attribution\u{241f}source");
    let operation = |op, path: &str, value| json!({"op": op, "path": path, "value": value});
    let owner = |name, kind| json!({"owner": name, "type": kind});
    let edge = |from, to| json!({"upstreams": [from], "downstreams": [to]});
    let cases = [
        (
            json!({"tags": [{"tag": "a"}, {"tag": "b"}]}),
            json!({"arrayPrimaryKeys": {"tags": [source, "tag"]}, "patch": [operation("remove", "/tags/bot/a", json!({})), operation("add", "/tags//b", json!({"tag": "b"}))]}),
            json!({"tags": [{"tag": "b"}]}),
        ),
        (
            json!({"owners": [owner("a", "X"), owner("a", "Y"), owner("b", "X"), owner("b", "Y")]}),
            json!([
                operation("remove", "/owners/a/X", json!({})),
                operation("remove", "/owners/b", json!({})),
                operation("add", "/owners/c/X//", owner("c", "X"))
            ]),
            json!({"owners": [owner("a", "Y"), owner("c", "X")]}),
        ),
        (
            json!({"elements": [{"url": "a"}]}),
            json!([
                operation("add", "/inputs/a", json!("a")),
                operation("add", "/elements/b", json!({"url": "b"}))
            ]),
            json!({"inputs": ["a"], "elements": [{"url": "b"}, {"url": "a"}]}),
        ),
        (
            json!({}),
            json!({"arrayPrimaryKeys": {"domainAssociations": [source, "domain"]}, "patch": [operation("add", "/domainAssociations//d", json!({"domain": "d"}))]}),
            json!({"domains": ["d"]}),
        ),
        (
            json!({"fineGrainedLineages": [{"upstreams": ["a", "b"], "downstreams": ["x"]}]}),
            json!([
                operation("remove", "/fineGrainedLineages/NONE/x/NONE/a", json!({})),
                operation("add", "/fineGrainedLineages/NONE/y/NONE/a", json!({}))
            ]),
            json!({"fineGrainedLineages": [edge("b", "x"), edge("a", "y")]}),
        ),
    ];
    for (before, patch, after) in cases {
        let records = [("UPSERT", before), ("PATCH", patch)]
            .map(|(change, it)| proposal(&table, change, "any", json!({"json": it})));
        let mut loader = Loader::new(Default::default());
        loader.read(json!(records).to_string().as_bytes()).unwrap();
        assert_eq!(
            loader
                .finish()
                .unwrap()
                .aspect(&Urn::new(&*table), "any")
                .unwrap()
                .unwrap()
                .decode::<Value>()
                .unwrap(),
            after
        );
    }
}

#[test]
fn aspects_and_patches_are_read_back_from_a_file_too_large_to_hold() {
    let mut world = World::on_files();
    let [orders, raw] = ["orders", "raw"].map(|name| world.table(name));
    let model = world.model("churn", &[&orders]);
    let patch = |urn: &str, aspect: &str, path: &str, value: serde_json::Value| {
        let operations = json!([{"op": "add", "path": path, "value": value}]);
        json!({"entityUrn": urn, "changeType": "PATCH", "aspectName": aspect, "aspect": {"json": operations}})
    };
    let edge = |from: &str| {
        patch(
            &orders,
            "upstreamLineage",
            &format!("/upstreams/{from}"),
            json!({"dataset": from}),
        )
    };
    let padding = (0..18).map(|n| {
        patch(
            &format!("urn:li:tag:{n}"),
            "tagProperties",
            "/name",
            json!("x".repeat(1 << 20)),
        )
    });
    let later = world.table("later");
    let records: Vec<_> = [edge(&raw)]
        .into_iter()
        .chain(padding)
        .chain([edge(&later)])
        .collect();
    world.sandbox.write("more.json", json!(records).to_string());
    let report = world.scan_with(&["--catalog", "more.json"]);
    assert_eq!(report.model(&model)["inputs"].as_array().unwrap().len(), 3);
}
