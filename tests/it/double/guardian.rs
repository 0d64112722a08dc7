//! Proposals against the stand-in, which validates every aspect and counts every write.

use std::time::Duration;

use serde_json::{Value, json};
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::method};

use crate::{
    guardian::{
        CONFIG, MIGRATED, MIGRATION, PII, Shop, each, find, service::push_approve_and_undo,
    },
    support::{assert_contains, background::eventually, block_on, world::World},
};

#[test]
#[ignore = "needs the stand-in"]
fn a_push_reaches_each_route_and_a_slack_approval_can_be_undone() {
    push_approve_and_undo(Shop::on(World::on_double(&[])));
}

#[test]
#[ignore = "needs the stand-in"]
fn kills_at_many_points_lose_no_event_and_repeat_no_write() {
    let mut shop = Shop::on(World::on_double(&["--latency", "20"]));
    let _mocks = shop.connect();
    let columns: Vec<_> = (0..24).map(|n| format!("c{n}")).collect();
    shop.ingest(&columns.iter().map(String::as_str).collect::<Vec<_>>());
    let sql: String = columns
        .iter()
        .map(|column| format!("COMMENT ON COLUMN orders.{column} IS 'About {column}';"))
        .collect();
    shop.commit(&[("1.sql", &sql)]);
    shop.world.calm();
    let sent = || {
        shop.world
            .writes_sent()
            .iter()
            .filter(|write| write.to_string().contains("editableSchemaMetadata"))
            .count()
    };
    assert_eq!(shop.serve().deliver("push", shop.last_push()), 202);
    for round in 0..12 {
        let (before, service) = (sent(), shop.serve());
        eventually("progress", || sent() > before || sent() >= columns.len());
        std::thread::sleep(Duration::from_millis(round * 7));
        // A write that is on its way when the process dies still lands.
        drop(service);
        std::thread::sleep(Duration::from_millis(300));
    }
    let _service = shop.serve();
    shop.wait_for_events("push of", 1);
    assert_eq!(
        each(&shop.proposals()["proposals"], "state"),
        ["applied"; 24]
    );
    assert_eq!(sent(), columns.len());
}

#[test]
#[ignore = "needs the stand-in"]
fn every_kind_is_written_and_undone() {
    let mut shop = Shop::on(World::on_double(&[]));
    let raw = shop.world.urn("dataset", "postgres", "shop.raw.events");
    shop.ingest_into(&raw, &["id"]);
    let yaml = "models:\n- name: orders\n  description: Orders\n  deprecation_date: 2030-01-01\n  tags: [daily]\n  \
                meta: {owner: ann, term: Sales}\n  columns:\n  - {name: amount, meta: {term: Revenue}}\n";
    shop.commit(&[
        (
            "models/orders.sql",
            "select id, amount, country from {{ source('raw', 'events') }}",
        ),
        ("models/orders.yml", yaml),
    ]);
    let proposed = shop.propose();
    let ids = each(&proposed["proposals"], "id");
    let aspects = [
        "editableDatasetProperties",
        "globalTags",
        "glossaryTerms",
        "ownership",
        "deprecation",
        "upstreamLineage",
        "editableSchemaMetadata",
    ];
    let marks = [
        "Orders",
        "dbt:daily",
        "Sales",
        "corpuser:ann",
        "2030",
        "shop.raw.events",
        "Revenue",
    ];
    for (verb, is_there) in [("approve", true), ("undo", false)] {
        shop.run(&[&["proposals", verb], &ids[..]].concat())
            .exits(0);
        for (aspect, mark) in aspects.iter().zip(marks) {
            assert_eq!(
                shop.world
                    .catalog
                    .aspect(&shop.orders, aspect)
                    .to_string()
                    .contains(mark),
                is_there,
                "{verb}: {aspect}"
            );
        }
    }
}

#[test]
#[ignore = "needs the stand-in"]
fn a_refused_write_is_tried_again_and_a_lost_reply_repeats_nothing() {
    let mut shop = Shop::on(World::on_double(&[]));
    shop.ingest(MIGRATED);
    shop.commit(&[("1.sql", MIGRATION)]);
    shop.world.inject(json!({"kind": 403, "writes_only": true}));
    assert_contains(
        &shop
            .run(&["propose", "--git", "HEAD~1..HEAD"])
            .exits(2)
            .stderr,
        "denied",
    );
    assert_eq!(shop.edited("country"), Value::Null);
    shop.world.calm();
    shop.world
        .inject(json!({"kind": "drop", "writes_only": true}));
    shop.run(&["proposals", "sync"]).exits(0);
    assert_eq!(shop.edited("country")["description"], "Where it ships to");
    assert_eq!(
        shop.world
            .writes_sent()
            .iter()
            .filter(|write| write["outcome"] == "applied")
            .count(),
        1
    );
}

#[test]
#[ignore = "needs the stand-in"]
fn writes_go_through_the_mcp_server_on_request_and_fall_back_to_rest() {
    let mut shop = Shop::on(World::on_double(&[]));
    let gms = format!("{}/api/graphql", shop.world.server().url);
    let respond = move |request: &Request| {
        let call: Value = request.body_json().unwrap();
        let arguments = &call["params"]["arguments"];
        let result = match (
            call["method"].as_str().unwrap(),
            call["params"]["name"].as_str(),
        ) {
            ("initialize", _) => json!({
                "protocolVersion": call["params"]["protocolVersion"], "capabilities": {"tools": {}},
                "serverInfo": {"name": "mock", "version": "0"},
            }),
            (_, Some("update_description")) => {
                let input = json!({
                    "resourceUrn": arguments["entity_urn"], "description": arguments["description"],
                    "subResourceType": "DATASET_FIELD", "subResource": arguments["column_path"],
                });
                let query = "mutation($input: DescriptionUpdateInput!) { updateDescription(input: $input) }";
                let write = reqwest::Client::new()
                    .post(&gms)
                    .json(&json!({"query": query, "variables": {"input": input}}));
                std::thread::spawn(|| block_on(async { write.send().await }))
                    .join()
                    .unwrap()
                    .unwrap();
                json!({"content": []})
            }
            (_, Some(_)) => {
                json!({"isError": true, "content": [{"type": "text", "text": "Unknown tool"}]})
            }
            _ => return ResponseTemplate::new(202),
        };
        ResponseTemplate::new(200)
            .set_body_json(json!({"jsonrpc": "2.0", "id": call["id"], "result": result}))
    };
    let server = block_on(MockServer::start());
    block_on(
        Mock::given(method("POST"))
            .respond_with(respond)
            .mount(&server),
    );
    shop.world
        .sandbox
        .env("MCP_SERVER_URL", format!("{}/mcp", server.uri()));
    shop.world
        .config(&format!("{CONFIG}[guardian]\nwrite_via = \"mcp\""));
    shop.ingest(MIGRATED);
    shop.commit(&[("1.sql", MIGRATION)]);
    shop.decide("approve", find(&shop.propose(), "email_hash", "tag"))
        .exits(0);
    assert_eq!(shop.edited("country")["description"], "Where it ships to");
    assert_eq!(
        shop.edited("email_hash")["globalTags"]["tags"],
        json!([{"tag": PII}])
    );
    let routes: Vec<_> = shop
        .trail("write")
        .iter()
        .map(|write| write["detail"]["via"].clone())
        .collect();
    assert_eq!(routes, [json!("mcp"), Value::Null]);
}
