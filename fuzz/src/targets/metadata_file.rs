//! Any text is loaded as metadata or refused, and a record that adds an aspect afterwards still counts.

use dataforge::{catalog::Loader, domain::Urn};
use serde_json::{Value, json};

fn record(change: &str, aspect: Value) -> Value {
    json!({"entityUrn": "urn:li:tag:a", "changeType": change, "aspectName": "b", "aspect": {"json": aspect}})
}

pub fn run(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else {
        return;
    };
    let mut loader = Loader::new(Default::default());
    if loader.read(text.as_bytes()).is_err() {
        return;
    }
    let is_replaced = text.ends_with(' ');
    if is_replaced {
        loader
            .read(record("UPSERT", json!({"last": 1})).to_string().as_bytes())
            .unwrap();
    }
    let entities = loader.finish().unwrap();
    if is_replaced {
        assert_eq!(
            entities
                .aspect(&Urn::new("urn:li:tag:a"), "b")
                .unwrap()
                .unwrap()
                .value
                .get(),
            r#"{"last":1}"#
        );
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let aspect = json!({"tags": [{"tag": "t"}], "owners": [{"owner": "o", "type": "X"}], "n": null,
        "fineGrainedLineages": [{"upstreams": ["u"], "downstreams": ["d"]}]});
    let paths = [
        "/tags//t",
        "/owners/o/X",
        "/fineGrainedLineages/N/d/N/u",
        "/editableSchemaFieldInfo/f/tags/t",
        "/domainAssociations/d",
    ];
    let patched = |(path, op): (&str, &str)| {
        let patch = json!({"arrayPrimaryKeys": {"tags": ["s", "tag"]}, "patch": [{"op": op, "path": path, "value": {}}]});
        json!([record("UPSERT", aspect.clone()), record("PATCH", patch)]).to_string()
    };
    let snapshot = json!({"proposedSnapshot": {"S": {"urn": "u", "aspects": [{"a.MLÉ": {"x": {"string": "y"}}}]}},
        "systemMetadata": {"lastObserved": 1, "runId": "r"}});
    let files = paths
        .into_iter()
        .zip(["add", "remove"].into_iter().cycle())
        .map(patched);
    files
        .chain([format!("{snapshot}\n{} ", record("DELETE", json!({})))])
        .map(String::into_bytes)
        .collect()
}
