//! Incident wording by language models: against mocks, and against a real llama.cpp server.

use std::time::Duration;

use serde_json::{Value, json};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::path};

use crate::support::{Run, assert_contains, block_on, world::World};

const GOOD: &str =
    r#"{"summary": "Nothing has reached `orders` for 30 h.", "next_step": "Rerun its load."}"#;
const RULE_TEXT: &str = "`orders` has had no new data since";

fn stale_world(providers: &str, url: &str) -> World {
    let mut world = World::on_files();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.modified(&orders, 30);
    world
        .sandbox
        .env("LLM_PROVIDER", providers)
        .env("OPENAI_API_KEY", "sk-secret")
        .env("ANTHROPIC_API_KEY", "sk-secret");
    for provider in ["OPENAI", "ANTHROPIC", "OLLAMA"] {
        world
            .sandbox
            .env(&format!("{provider}_BASE_URL"), url)
            .env(&format!("{provider}_MODEL"), "small");
    }
    world
}

fn openai(message: Value, finish: &str) -> ResponseTemplate {
    ResponseTemplate::new(200)
        .set_body_json(json!({"choices": [{"message": message, "finish_reason": finish}]}))
}

fn anthropic(text: &str, stop: &str) -> ResponseTemplate {
    ResponseTemplate::new(200)
        .set_body_json(json!({"content": [{"type": "text", "text": text}], "stop_reason": stop}))
}

fn serve(chat: ResponseTemplate, messages: ResponseTemplate) -> MockServer {
    block_on(async {
        let server = MockServer::start().await;
        Mock::given(path("/v1/chat/completions"))
            .respond_with(chat)
            .mount(&server)
            .await;
        Mock::given(path("/v1/messages"))
            .respond_with(messages)
            .mount(&server)
            .await;
        server
    })
}

#[test]
fn each_provider_words_an_incident_once() {
    for provider in ["openai", "anthropic", "ollama"] {
        let server = serve(
            openai(json!({"content": GOOD}), "stop"),
            anthropic(GOOD, "end_turn"),
        );
        let world = stale_world(provider, &server.uri());
        world.scan();
        world.scan_writes_nothing();
        assert!(
            world
                .only_incident()
                .description()
                .starts_with("Nothing has reached `orders` for 30 h.")
        );
        assert_contains(
            world.only_incident().description(),
            "**Next step:** Rerun its load.",
        );
        let requests = block_on(server.received_requests()).unwrap();
        assert_eq!(requests.len(), 1);
        assert_eq!(
            format!("{:?}", requests[0].headers).contains("sk-secret"),
            provider != "ollama"
        );
        let body: Value = requests[0].body_json().unwrap();
        let limits = ["max_completion_tokens", "max_tokens"].map(|name| body.get(name).is_some());
        assert_eq!(limits, [provider == "openai", provider != "openai"]);
        assert!(
            provider == "anthropic" || body["response_format"]["json_schema"]["strict"] == true
        );
    }
}

#[test]
fn any_failure_falls_to_the_next_provider_and_then_to_the_rule_text() {
    let invented = GOOD.replace("30 h", "72 h");
    for failure in [
        openai(json!({"content": invented}), "stop"),
        openai(
            json!({"content": GOOD.replace("orders", "payments")}),
            "stop",
        ),
        openai(json!({"content": null, "refusal": "No."}), "stop"),
        openai(json!({"content": GOOD}), "length"),
        openai(json!({"content": "Sure!"}), "stop"),
        openai(json!({"content": GOOD}), "stop").set_delay(Duration::from_secs(600)),
        ResponseTemplate::new(401)
            .set_body_json(json!({"error": {"message": "Incorrect API key: sk-secret"}})),
    ] {
        let server = serve(failure, anthropic(GOOD, "refusal"));
        let mut world = stale_world("openai, anthropic", &server.uri());
        world.sandbox.env("LLM_DEADLINE_SECONDS", 4);
        let run = world.run(&["scan"]).exits(1);
        assert_contains(&run.stderr, "anthropic's draft");
        assert!(!run.stderr.contains("sk-secret"));
        assert_contains(world.only_incident().description(), RULE_TEXT);
    }
    let server = serve(
        openai(json!({"content": invented}), "stop"),
        anthropic(GOOD, "end_turn"),
    );
    let world = stale_world("openai,anthropic", &server.uri());
    world.scan();
    assert_contains(world.only_incident().description(), "Rerun its load.");
}

/// The tiny model invents facts, so either text may win. What counts is a real exchange, after
/// which the description is the model's only if the model was faithful.
#[test]
#[ignore = "needs the llama.cpp server that DATAFORGE_TEST_LLM_URL names"]
fn both_clients_talk_to_a_real_server() {
    for provider in ["openai", "anthropic", "ollama"] {
        let mut world = stale_world(provider, &std::env::var("DATAFORGE_TEST_LLM_URL").unwrap());
        world.sandbox.env("LLM_DEADLINE_SECONDS", 300);
        let Run { stderr, .. } = world.run(&["scan"]).exits(1);
        println!("{stderr}");
        assert_contains(&stderr, "tokens=Some((");
        assert!(!stderr.contains("tokens=Some((0"), "{stderr}");
        let incident = world.only_incident();
        assert!(
            stderr.contains("worded the incident") || incident.description().contains(RULE_TEXT)
        );
    }
}

#[test]
fn a_model_gets_room_to_reason_and_one_with_a_small_limit_gets_less() {
    const THINKING: u64 = 2500;
    for (provider, limit, requests) in [
        ("openai", 128_000, 1),
        ("anthropic", 4096, 3),
        ("ollama", 8192, 2),
    ] {
        let answer = move |request: &wiremock::Request| {
            let body: Value = request.body_json().unwrap();
            let cap = body["max_tokens"]
                .as_u64()
                .or(body["max_completion_tokens"].as_u64());
            match (cap.unwrap(), provider) {
                (cap, _) if cap > limit => ResponseTemplate::new(400)
                    .set_body_json(json!({"error": {"message": "max_tokens is too large"}})),
                (..THINKING, "anthropic") => anthropic("", "max_tokens"),
                (..THINKING, _) => openai(json!({"content": ""}), "length"),
                (_, "anthropic") => anthropic(GOOD, "end_turn"),
                (_, "ollama") => openai(
                    json!({"content": format!("<think>{{}}</think>\n{GOOD}")}),
                    "stop",
                ),
                _ => openai(json!({"content": GOOD}), "stop"),
            }
        };
        let server = block_on(MockServer::start());
        block_on(
            Mock::given(wiremock::matchers::any())
                .respond_with(answer)
                .mount(&server),
        );
        let world = stale_world(provider, &server.uri());
        world.scan();
        assert_contains(world.only_incident().description(), "Nothing has reached");
        assert_eq!(
            block_on(server.received_requests()).unwrap().len(),
            requests
        );
    }
}
