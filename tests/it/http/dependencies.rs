use serde_json::Value;
use wiremock::MockServer;

use super::openapi::Described;
use crate::{
    guardian::Shop,
    support::{
        assert_contains,
        background::eventually,
        block_on,
        client::Served,
        services::{SLACK_TOKEN, Services},
        world::World,
    },
};

fn dependency(served: &Served, id: &str) -> Value {
    let status = Described::new(served).get("/status", "/api/v1/status");
    assert!(!status.to_string().contains(SLACK_TOKEN));
    status["dependencies"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["id"] == id)
        .unwrap()
        .clone()
}

#[test]
fn each_works_only_once_real_traffic_has_succeeded() {
    let mut world = World::on_files();
    let _services = Services::start(&mut world.sandbox);
    world.config(
        "[notify]\nslack_channel = '#ml'\n[[dataset]]\nmatch = '*orders*'\nsource = 'orders.csv'",
    );
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    let served = Served::start(&world, &["--interval", "0.2"]).after_a_pass();
    let health = |id| dependency(&served, id)["health"].clone();
    assert_eq!(
        [
            "catalog",
            "state",
            "slack",
            "pagerduty",
            "source_file",
            "source_trino",
            "llm",
            "events",
            "github"
        ]
        .map(health),
        [
            "working",
            "working",
            "untried",
            "not_configured",
            "failing",
            "not_configured",
            "not_configured",
            "not_configured",
            "not_configured"
        ]
    );

    world
        .sandbox
        .write("orders.csv", format!("amount\n{}", "1\n2\n".repeat(50)));
    world.modified(&orders, 30);
    world.run(&["incidents"]);
    eventually("both working", || {
        health("slack") == "working" && health("source_file") == "working"
    });
    assert_contains(
        dependency(&served, "source_file")["last_error"]["message"]
            .as_str()
            .unwrap(),
        "orders.csv",
    );

    world.sandbox.write("catalog.json", "[{");
    eventually("the catalog failing", || health("catalog") == "failing");
    assert!(dependency(&served, "catalog")["last_success"].is_string());
    assert_contains(
        &served.get("/metrics", &[]).body,
        "dataforge_dependency_up{dependency=\"catalog\"} 0",
    );

    drop(served);
    assert_eq!(
        dependency(&Served::start(&world, &[]), "slack")["health"],
        "working",
        "it outlives a restart"
    );
    let _elsewhere = Services::start(&mut world.sandbox);
    assert_eq!(
        dependency(&Served::start(&world, &[]), "slack")["health"],
        "untried"
    );
}

#[test]
fn github_and_the_llm_follow_their_traffic_and_webhooks_need_no_token() {
    let mut shop = Shop::new();
    let _mocks = shop.connect();
    let refusing = block_on(MockServer::start());
    let sandbox = &mut shop.world.sandbox;
    sandbox
        .env("LLM_PROVIDER", "ollama")
        .env("OLLAMA_BASE_URL", refusing.uri())
        .env("OLLAMA_MODEL", "small");
    let served = Served::start(&shop.world, &[]).after_a_pass();
    eventually("GitHub working", || {
        dependency(&served, "github")["health"] == "working"
    });
    assert_eq!(dependency(&served, "llm")["health"], "untried");
    drop(served);

    shop.world.sandbox.env("GITHUB_TOKEN", "expired");
    shop.world.modified(&shop.orders, 30);
    let served = Served::start(&shop.world, &[]).after_a_pass();
    eventually("both failing", || {
        ["github", "llm"]
            .iter()
            .all(|id| dependency(&served, id)["health"] == "failing")
    });
    drop(served);

    shop.world
        .sandbox
        .env("DATAFORGE_TOKEN", "a-token-for-these-tests");
    let service = shop.serve();
    shop.commit(&[("notes.txt", "")]);
    assert_eq!(service.deliver("push", shop.last_push()), 202);
}
