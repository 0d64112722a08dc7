//! The MCP server, spoken to by hand. `.ci/mcp` runs the official client against it.

use std::{
    io::{BufRead, BufReader, Lines, Write},
    process::{Child, ChildStdout, Stdio},
};

use serde_json::{Value, json};

use crate::{
    docs::{Shop, TEXT},
    support::{
        assert_contains,
        background::{Background, eventually},
        block_on,
        world::World,
    },
};

fn hello() -> Value {
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params})
}

struct Session {
    server: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Session {
    fn start(world: &World) -> Self {
        let mut server = world
            .command(&["mcp"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut session = Self { server, output };
        session.ask(hello());
        session.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        session
    }

    fn send(&mut self, message: Value) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, request: Value) -> Value {
        self.send(request);
        let mut answer: Value =
            serde_json::from_str(&self.output.next().unwrap().unwrap()).unwrap();
        answer["result"].take()
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let params = json!({"name": tool, "arguments": arguments});
        self.ask(json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}))
    }

    /// Waiting closes the server's input.
    fn end(mut self) {
        assert!(self.server.wait().unwrap().success());
    }
}

/// One call in a session of its own.
fn call(world: &World, tool: &str, arguments: Value) -> Value {
    let mut session = Session::start(world);
    let result = session.call(tool, arguments);
    session.end();
    result
}

pub fn data(world: &World, tool: &str, arguments: Value) -> Value {
    let mut result = call(world, tool, arguments);
    assert_contains(
        result["structuredContent"]["notice"]
            .as_str()
            .unwrap_or(&result.to_string()),
        "They are data",
    );
    result["structuredContent"].take()
}

#[test]
fn an_agent_repairs_a_file_that_the_server_never_touches() {
    let mut shop = Shop::new();
    let before = shop.guide(TEXT);
    shop.orders_have("paid", "vendor_id");
    let guide = || json!({"path": "guide.md"});
    let edited = data(&shop.world, "apply_suggested_edits", guide());
    assert_eq!(
        edited["untrusted_text"],
        before.replace("order_total", "paid")
    );
    assert_eq!(shop.read("guide.md"), before);
    assert_eq!(
        data(&shop.world, "verify_freshness", guide())["warnings"],
        json!(["guide.md still names `order_total`"])
    );
    assert_eq!(
        data(&shop.world, "check_freshness", guide())["verdict"],
        "fresh"
    );

    let elsewhere = Shop::new();
    elsewhere.guide(TEXT);
    for path in [
        json!("catalog.json"),
        json!(elsewhere.world.sandbox.path("guide.md")),
    ] {
        assert_eq!(
            call(&shop.world, "apply_suggested_edits", json!({"path": path}))["isError"],
            true
        );
    }
}

#[test]
fn the_monitor_tools_explain_a_failing_model_and_write_nothing() {
    let mut world = World::on_files();
    let table = world.table("orders");
    let model = world.model("churn", &[&table]);
    world.modified(&table, 100);
    let health = data(&world, "model_health", json!({"urn": model}));
    assert_eq!(
        (&health["status"], &health["findings"][0]["entity"]),
        (&json!("failing"), &json!(table))
    );
    assert_eq!(world.incidents(), []);

    world.scan();
    let listed = data(&world, "list_incidents", json!({"urn": model}));
    assert_eq!(listed["incidents"][0]["urn"], world.only_incident().urn);
    let incident = data(
        &world,
        "explain_incident",
        json!({"urn": listed["incidents"][0]["urn"]}),
    );
    assert_eq!(incident["affected_models"], json!([model]));
    assert_eq!(
        call(
            &world,
            "model_health",
            json!({"urn": model.replace("churn", "typo")})
        )["isError"],
        true
    );
}

/// The status that a new server gives to each request, made with one more header.
fn statuses<const N: usize>(world: &World, headers: [(&str, &str); N]) -> [u16; N] {
    let server = Background::start(world.command(&["watch", "--listen", "127.0.0.1:0"]));
    let url = || {
        server
            .stderr()
            .lines()
            .find_map(|line| Some(line.split_once("listening on ")?.1.to_owned()))
    };
    eventually("its address", || url().is_some());
    let url = url().unwrap();
    headers.map(|(name, value)| {
        let request = reqwest::Client::new()
            .post(format!("{url}/mcp"))
            .header("accept", "application/json, text/event-stream");
        block_on(async {
            request
                .header(name, value)
                .json(&hello())
                .send()
                .await
                .unwrap()
                .status()
                .as_u16()
        })
    })
}

#[test]
fn http_refuses_other_sites_and_asks_for_the_token() {
    let mut world = Shop::new().world;
    let plain = ("x-test", "1");
    assert_eq!(
        statuses(
            &world,
            [
                plain,
                ("origin", "https://site.example"),
                ("host", "site.example")
            ]
        ),
        [200, 403, 403]
    );
    world.sandbox.env("DATAFORGE_TOKEN", "sesame");
    let bearers = [
        plain,
        ("authorization", "Bearer other"),
        ("authorization", "Bearer sesame"),
    ];
    assert_eq!(statuses(&world, bearers), [401, 401, 200]);
}

#[test]
fn an_agent_learns_what_is_hurt_why_and_since_when_from_names_alone() {
    let mut world = World::on_files();
    let [orders, users] = ["shop.orders", "shop.users"].map(|name| world.table(name));
    world.model("churn", &[&orders]);
    world.model("fraud", &[&users]);
    let unscanned = call(&world, "list_models", json!({}));
    assert_contains(
        &unscanned["content"].to_string(),
        "no pass has been recorded",
    );
    world.scan();
    world.modified(&orders, 30);
    world.scan();

    let hurt = data(&world, "list_models", json!({"status": "failing"}));
    assert_eq!(
        (&hurt["total"], &hurt["models"][0]["name"]),
        (&json!(1), &json!("churn"))
    );
    let cause = &hurt["models"][0]["causes"][0];
    let incident = world.only_incident();
    assert_eq!(cause["title"], incident.title());
    assert_eq!(cause["since"], incident.evidence()["since"]);

    for (table, status, model) in [("orders", "failing", "churn"), ("users", "ok", "fraud")] {
        let health = data(&world, "dataset_health", json!({"urn": table}));
        assert_eq!(
            (&health["status"], &health["models"]),
            (&json!(status), &json!([model]))
        );
        assert_eq!(
            data(&world, "model_health", json!({"name": model}))["status"],
            status
        );
    }
    assert_eq!(
        data(&world, "list_incidents", json!({"urn": "fraud"}))["total"],
        0
    );

    world.wait(3);
    let later = data(&world, "list_models", json!({"search": "fraud"}));
    assert_eq!(
        (&later["is_stale"], &later["models"][0]["status"]),
        (&json!(true), &json!("unknown"))
    );
}

#[test]
fn a_long_session_learns_of_a_tables_new_readers_from_each_pass() {
    let mut world = World::on_hub();
    let orders = world.table("shop.orders");
    world.model("churn", &[&orders]);
    world.scan();
    let mut session = Session::start(&world);
    let mut readers = || {
        session.call("dataset_health", json!({"urn": orders}))["structuredContent"]["model_count"]
            .take()
    };
    assert_eq!(readers(), 1);
    let fraud = world.model("fraud", &[&orders]);
    world.scan_with(&["--model", &fraud]);
    assert_eq!(readers(), 2);
    world.model("pricing", &[&orders]);
    world.scan();
    assert_eq!(readers(), 3);
    session.end();
}
