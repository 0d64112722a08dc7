//! Change events, and lineage through DataHub's MCP server.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use reqwest::Method;
use serde_json::{Value, json};
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::method};

use crate::support::{
    assert_contains,
    background::{Background, eventually},
    block_on,
    world::{COLUMNS, World},
};

fn watch(world: &World, interval: &str) -> Background {
    let watch = Background::start(world.command(&[
        "watch",
        "--format",
        "json",
        "--listen",
        "127.0.0.1:0",
        "--interval",
        interval,
    ]));
    eventually("the first pass", || !watch.stdout().is_empty());
    watch
}

#[test]
#[ignore = "needs the stand-in"]
fn a_dropped_column_is_rechecked_at_once_on_either_topic_and_polling_works_without() {
    let mut world = World::on_double(&[]);
    let [orders, other] = ["orders", "other"].map(|name| world.table(name));
    let model = world.model("churn", &[&orders]);
    world.model("unrelated", &[&other]);
    for refusals in [0, 1] {
        world.calm();
        world.inject(json!({"kind": 403, "route": "events", "count": refusals}));
        let watch = watch(&world, "1h");
        let polls = || {
            world.server().control(Method::GET, "counts", None)["routes"]["GET /openapi/v1/events/poll"].as_u64()
        };
        eventually("an offset", || polls() > Some(1 + refusals));
        world.columns(&orders, &COLUMNS[1..]);
        eventually("the recheck", || watch.stdout().len() == 2);
        let recheck: Value = serde_json::from_str(&watch.stdout()[1]).unwrap();
        assert_eq!(
            (&recheck["models"][0]["urn"], &recheck["models"][1]),
            (&json!(model), &Value::Null)
        );
        assert_eq!(world.open_incidents().len(), 1);
        world.columns(&orders, COLUMNS);
        eventually("the recovery", || world.open_incidents().is_empty());
        assert_eq!(watch.stop(), Some(0));
        world.lose_state();
    }
    world.inject(json!({"kind": 403, "route": "events", "fraction": 1.0}));
    let watch = watch(&world, "1");
    world.columns(&orders, &COLUMNS[1..]);
    eventually("the incident", || world.open_incidents().len() == 1);
    assert_contains(&watch.stderr(), "polling alone");
}

#[test]
#[ignore = "needs the stand-in"]
fn lineage_comes_from_the_mcp_server_and_a_cut_answer_is_completed() {
    let mut world = World::on_double(&["--index-lag", "3600"]);
    let [first, second, mart] = ["first", "second", "mart"].map(|name| world.table(name));
    let model = world.model("churn", &[&mart]);
    world.calm();
    // The graph index does not show these jobs yet, so only the MCP server can name them.
    let jobs = [&first, &second].map(|input| {
        let job = format!(
            "urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,prod),{})",
            input.len()
        );
        world.put(
            &job,
            "dataJobInputOutput",
            json!({"inputDatasets": [input], "outputDatasets": [mart]}),
        );
        job
    });
    let is_cut = Arc::new(AtomicBool::new(false));
    let (cut, target) = (is_cut.clone(), mart.clone());
    let respond = move |request: &Request| {
        let call: Value = request.body_json().unwrap();
        let result = match call["method"].as_str().unwrap() {
            "initialize" => {
                json!({"protocolVersion": call["params"]["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": {"name": "mock", "version": "0"}})
            }
            "tools/call" => {
                let total = if call["params"]["arguments"]["urn"] == target {
                    2
                } else {
                    0
                };
                let hits: Vec<_> = jobs
                    .iter()
                    .take(total)
                    .skip(cut.load(Ordering::Relaxed).into())
                    .map(|job| json!({"entity": {"urn": job}}))
                    .collect();
                let answer =
                    json!({"upstreams": {"total": total, "searchResults": hits, "hasMore": false}});
                json!({"content": [{"type": "text", "text": answer.to_string()}]})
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
    let inputs = |world: &World| world.scan_with(&["--dry-run"]).model(&model)["inputs"].clone();
    assert_eq!(inputs(&world), json!([mart]));
    world
        .sandbox
        .env("MCP_SERVER_URL", format!("{}/mcp", server.uri()));
    assert_eq!(inputs(&world), json!([first, mart, second]));

    world.calm();
    is_cut.store(true, Ordering::Relaxed);
    assert_eq!(inputs(&world), json!([first, mart, second]));
    world.sandbox.env("MCP_SERVER_URL", "");
    world.config("[mcp]\ncommand = ['no-such-program']");
    assert_eq!(inputs(&world), json!([first, mart, second]));
}
