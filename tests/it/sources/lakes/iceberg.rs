use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use dataforge_adapters::Request;
use serde_json::{Value, json};
use wiremock::{
    Mock, MockServer, ResponseTemplate,
    matchers::{body_string_contains, header, path, query_param},
};

use super::{deletion_vector, integers, parquet, refusal, table, values};
use crate::support::{Sandbox, assert_contains, block_on};

fn long(number: i64) -> Vec<u8> {
    let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
    let mut bytes = Vec::new();
    while zigzag >= 0x80 {
        bytes.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    bytes.push(zigzag as u8);
    bytes
}

/// A value's Avro schema and bytes. Arrays hold numbers.
fn encode(value: &Value) -> (Value, Vec<u8>) {
    match value {
        Value::String(text) => (
            json!("string"),
            [long(text.len() as i64), text.clone().into()].concat(),
        ),
        Value::Array(items) => {
            let bytes = items.iter().flat_map(|item| encode(item).1);
            let bytes = long(items.len() as i64).into_iter().chain(bytes).chain([0]);
            (json!({"type": "array", "items": "long"}), bytes.collect())
        }
        Value::Object(fields) => {
            let schema = fields
                .iter()
                .map(|(name, value)| json!({"name": name, "type": encode(value).0}));
            let bytes = fields.values().flat_map(|value| encode(value).1);
            (
                json!({"type": "record", "fields": schema.collect::<Vec<_>>()}),
                bytes.collect(),
            )
        }
        number => (json!("long"), long(number.as_i64().unwrap())),
    }
}

/// An Avro file of records that are all of one shape.
fn avro(records: &[Value]) -> Vec<u8> {
    let text = |text: String| encode(&text.into()).1;
    let block: Vec<_> = records.iter().flat_map(|record| encode(record).1).collect();
    let header = [
        long(1),
        text("avro.schema".into()),
        text(encode(&records[0]).0.to_string()),
        long(0),
    ];
    let sizes = [long(records.len() as i64), long(block.len() as i64)];
    [
        b"Obj\x01".to_vec(),
        header.concat(),
        vec![7; 16],
        sizes.concat(),
        block,
        vec![7; 16],
    ]
    .concat()
}

/// The table `t`, with the columns `id` and `region`, partitioned by the second.
struct Iceberg<'a> {
    sandbox: &'a Sandbox,
    location: String,
    manifests: Vec<Value>,
}

impl<'a> Iceberg<'a> {
    fn new(sandbox: &'a Sandbox) -> Self {
        Self {
            sandbox,
            location: format!("file://{}", sandbox.path("t").display()),
            manifests: Vec::new(),
        }
    }

    /// Lists a file in a manifest of its own. `more` overrides what is said of it.
    fn list(&mut self, sequence: i64, region: i64, name: &str, bytes: Vec<u8>, more: Value) {
        self.sandbox.write(&format!("t/data/{name}"), bytes);
        let mut file = json!({
            "file_path": format!("{}/data/{name}", self.location), "file_format": "PARQUET",
            "record_count": 4, "partition": {"region": region},
        });
        file.as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        let entry = json!({"status": more["status"].as_i64().unwrap_or(1), "data_file": file});
        self.sandbox
            .write(&format!("t/metadata/{name}.avro"), avro(&[entry]));
        self.manifests.push(json!({
            "manifest_path": format!("{}/metadata/{name}.avro", self.location),
            "partition_spec_id": 0, "sequence_number": sequence,
        }));
    }

    /// The files lack `region`, as imported ones do, and call `id` by its old name.
    fn data(&mut self, sequence: i64, region: i64, name: &str, ids: [i64; 4], more: Value) {
        self.list(
            sequence,
            region,
            name,
            parquet(&[("old", integers(ids))], None),
            more,
        );
    }

    fn commit(&self, name: &str) -> Value {
        self.sandbox
            .write("t/metadata/list.avro", avro(&self.manifests));
        let fields = json!([
            {"id": 1, "name": "id", "type": "long"}, {"id": 2, "name": "region", "type": "int"},
            {"id": 3, "name": "added", "type": "long", "initial-default": 9},
        ]);
        let summary =
            |operation| json!({"operation": operation, "added-records": "4", "total-records": "4"});
        let metadata = json!({
            "format-version": 3, "table-uuid": name, "location": self.location,
            "current-schema-id": 0, "schemas": [{"schema-id": 0, "fields": fields}],
            "partition-specs": [{"spec-id": 0, "fields": [{"source-id": 2, "transform": "identity"}]}],
            "current-snapshot-id": 2,
            "snapshots": [
                {"snapshot-id": 1, "timestamp-ms": 1_000_000, "summary": summary("append")},
                {"snapshot-id": 2, "parent-snapshot-id": 1, "timestamp-ms": 2_000_000,
                 "summary": summary("replace"), "manifest-list": format!("{}/metadata/list.avro", self.location)},
            ],
        });
        self.sandbox.write(
            &format!("t/metadata/{name}.metadata.json"),
            metadata.to_string(),
        );
        metadata
    }
}

#[test]
fn each_kind_of_delete_applies_to_the_files_that_it_should() {
    let sandbox = Sandbox::new();
    let mut iceberg = Iceberg::new(&sandbox);
    // It was written elsewhere, and copied here.
    iceberg.location = "s3a://old-home/t".into();
    iceberg.data(1, 1, "a", [10, 11, 12, 13], json!({}));
    iceberg.data(1, 2, "other-region", [10, 21, 22, 23], json!({}));
    iceberg.data(1, 1, "replaced", [90, 91, 92, 93], json!({"status": 2}));
    iceberg.data(2, 1, "same-commit", [10, 31, 32, 33], json!({}));
    let keys = parquet(&[("old", integers([10]))], None);
    iceberg.list(
        2,
        1,
        "keys",
        keys,
        json!({"content": 2, "equality_ids": [1]}),
    );
    let paths = ["a", "same-commit"].map(|name| format!("s3a://old-home/t/data/{name}"));
    let paths: ArrayRef = Arc::new(StringArray::from_iter_values(paths));
    let positions = parquet(&[("file_path", paths), ("pos", integers([1, 3]))], None);
    iceberg.list(2, 1, "positions", positions, json!({"content": 1}));
    let vector = deletion_vector(&[1, 2]);
    let puffin = json!({
        "content": 1, "file_format": "PUFFIN", "record_count": 2, "content_offset": 4,
        "content_size_in_bytes": vector.len(), "referenced_data_file": "s3a://old-home/t/data/other-region",
    });
    iceberg.list(3, 2, "vector", [b"PFA1", &vector[..]].concat(), puffin);
    iceberg.commit("v1");

    let source = table(&sandbox, "t");
    let column = |name| values(&source, &Request::default(), name);
    assert_eq!(column("id"), [10, 10, 12, 13, 23, 31, 32]);
    assert_eq!(column("region"), [1, 1, 1, 1, 1, 2, 2]);
    assert_eq!(column("added"), [9; 7]);
    let log = block_on(source.log()).unwrap().unwrap();
    assert_eq!(
        (log.rows, log.last_write.unwrap().as_second()),
        (None, 1000)
    );
}

#[test]
fn what_cannot_be_read_rightly_is_refused_by_name() {
    let cases = [
        (json!({"file_format": "ORC"}), "the format \"ORC\""),
        (json!({"key_metadata": "k"}), "encrypted"),
        (
            json!({"file_path": "/elsewhere/a.parquet"}),
            "outside its folder",
        ),
        (
            json!({"content": 2, "equality_ids": [8]}),
            "equality deletes by",
        ),
    ];
    for (more, cause) in cases {
        let sandbox = Sandbox::new();
        let mut iceberg = Iceberg::new(&sandbox);
        iceberg.data(1, 1, "a", [1, 2, 3, 4], more);
        iceberg.commit("v1");
        assert_contains(&refusal(&sandbox, "t"), cause);
    }

    let sandbox = Sandbox::new();
    let mut iceberg = Iceberg::new(&sandbox);
    iceberg.data(1, 1, "a", [1, 2, 3, 4], json!({}));
    iceberg.commit("00001-won");
    iceberg.commit("00001-lost");
    assert_contains(&refusal(&sandbox, "t"), "could be the newest");
    let pinned = table(&sandbox, "t/metadata/00001-won.metadata.json");
    assert_eq!(values(&pinned, &Request::default(), "id"), [1, 2, 3, 4]);
    let manifest = std::fs::read(sandbox.path("t/metadata/a.avro")).unwrap();
    sandbox.write("t/metadata/a.avro", &manifest[..manifest.len() - 20]);
    assert_contains(
        &refusal(&sandbox, "t/metadata/00001-won.metadata.json"),
        "no intact Avro file",
    );
}

#[tokio::test]
async fn a_rest_catalog_is_asked_with_a_token_that_is_never_shown() {
    let mut sandbox = Sandbox::new();
    let mut iceberg = Iceberg::new(&sandbox);
    iceberg.data(1, 1, "a", [1, 2, 3, 4], json!({}));
    let metadata = iceberg.commit("v1");
    let server = MockServer::start().await;
    let answer = |body| ResponseTemplate::new(200).set_body_json(body);
    let signed_in = |at| Mock::given(path(at)).and(header("authorization", "Bearer hunter2-token"));
    let mocks = [
        Mock::given(path("/api/v1/oauth/tokens"))
            .and(body_string_contains("client_id=me&client_secret=hunter2"))
            .respond_with(answer(json!({"access_token": "hunter2-token"}))),
        signed_in("/api/v1/config")
            .and(query_param("warehouse", "prod"))
            .respond_with(answer(json!({"overrides": {"prefix": "main"}}))),
        signed_in("/api/v1/main/namespaces/shop%1Feu/tables/orders")
            .respond_with(answer(json!({"metadata": metadata}))),
        Mock::given(path("/api/v1/config")).respond_with(ResponseTemplate::new(401)),
    ];
    for mock in mocks {
        mock.mount(&server).await;
    }
    let url = |table| {
        format!(
            "iceberg://{}/api?warehouse=prod&table={table}",
            server.address()
        )
    };
    assert_contains(
        &refusal(&sandbox, &url("shop.eu.orders")),
        "check ICEBERG_TOKEN",
    );
    sandbox.env("ICEBERG_CREDENTIAL", "me:hunter2");
    let report = sandbox
        .run(&["drift", "t", &url("shop.eu.orders"), "--format", "json"])
        .json();
    assert_eq!(report["columns"][0]["current"]["rows"], 4);
    let missing = refusal(&sandbox, &url("shop.gone"));
    assert!(
        missing.contains("no such table") && !missing.contains("hunter2"),
        "{missing}"
    );
}
