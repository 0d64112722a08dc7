//! Bad settings and unusable servers exit 2 with the cause and the fix, and never show a secret.

use serde_json::json;
use wiremock::{
    Mock, MockServer, ResponseTemplate,
    matchers::{any, path},
};

use crate::support::{Sandbox, assert_contains, block_on, world::World};

const SECRET: &str = "hunter2-secret";

#[track_caller]
fn refused(sandbox: &Sandbox, arguments: &[&str], message: &str) {
    let run = sandbox.run(arguments).exits(2);
    assert_contains(&run.stderr, message);
    assert!(!format!("{run:?}").contains(SECRET), "{run:?}");
}

fn answering(response: ResponseTemplate) -> MockServer {
    block_on(async {
        let server = MockServer::start().await;
        Mock::given(any())
            .respond_with(response)
            .mount(&server)
            .await;
        server
    })
}

fn offline() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("empty.json", "[]");
    sandbox
}

#[test]
fn a_mistake_in_the_config_is_named() {
    for (config, message) in [
        (
            "[[dataset]]\nfreshnes = '6h'",
            "[[dataset]] number 1: unknown key `freshnes`; the nearest valid one is `freshness`",
        ),
        ("[[datasets]]", "the nearest valid one is `dataset`"),
        (
            "freshness_sla_hour = 3",
            "the nearest valid one is `freshness_sla_hours`",
        ),
        ("[dataset]\nfreshness = '6h'", "double brackets"),
        ("[[dataset]]\nfreshness = 'soon'", "not a duration"),
        (
            "[[dataset]]\nfreshness = { cron = '0 6 * *' }",
            "five-field",
        ),
        (
            "[[dataset]]\nfreshness = { cron = '0 6 * * *', zone = 'Mars/Base' }",
            "not a time zone",
        ),
        ("[[model]]\ninputs = ['orders']", "not a DataHub URN"),
        (
            "[notify]\nwebhook_url = 'http://127.0.0.1:9/'",
            "DATAFORGE_WEBHOOK_SECRET",
        ),
        ("llm_provider = 'openai'", "OPENAI_API_KEY"),
        (&format!("\ndatahub_gms_token = {SECRET}"), "line 2"),
    ] {
        let sandbox = offline();
        sandbox.write("dataforge.toml", config);
        refused(&sandbox, &["scan", "--catalog", "empty.json"], message);
    }
}

#[test]
fn a_mistake_in_the_environment_is_named() {
    for (dotenv, message) in [
        ("FRESHNESS_SLA_HOURS=-1", "FRESHNESS_SLA_HOURS"),
        (
            "DISTRIBUTION_PSI_THRESHOLD=NaN",
            "DISTRIBUTION_PSI_THRESHOLD",
        ),
        ("FRESHNES_SLA_HOURS=1", "did you mean FRESHNESS_SLA_HOURS"),
        ("AGENT_DRY_RUN=maybe", "true or false"),
        (
            &format!("AGENT_DRY_RUN=true\rDATAHUB_GMS_TOKEN={SECRET}"),
            "carriage return",
        ),
        (&format!("DATAHUB_GMS_URL=user:{SECRET}@host"), "http://"),
        (&format!("A=1\nDATAHUB_GMS_TOKEN='{SECRET}"), "line 2"),
    ] {
        let sandbox = offline();
        sandbox.write(".env", dotenv);
        refused(&sandbox, &["scan", "--catalog", "empty.json"], message);
    }
}

#[test]
fn the_environment_wins_over_dotenv_and_that_over_the_config() {
    let mut world = World::on_files();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.modified(&orders, 20);
    let sla = |world: &World| {
        world
            .scan_with(&["--dry-run"])
            .finding(&orders, "freshness")["evidence"]["expected"]
            .clone()
    };
    world.config("\u{feff}freshness_sla_hours = 5\r\n");
    assert_eq!(sla(&world), "SLA 5 h");
    world.sandbox.write(
        ".env",
        "\u{feff}# comment\r\nexport FRESHNESS_SLA_HOURS=\"6\"\r\n",
    );
    assert_eq!(sla(&world), "SLA 6 h");
    world.sandbox.env("FRESHNESS_SLA_HOURS", 7);
    assert_eq!(sla(&world), "SLA 7 h");
}

#[test]
fn a_rule_that_matches_nothing_is_reported() {
    let mut world = World::on_files();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.config(
        "[[dataset]]\nmatch = 'orders'\n[[dataset]]\nplatform = 'snowflak'\nfreshness = '1h'",
    );
    assert_eq!(
        world.scan().json["warnings"],
        json!([{"entity": null, "message": "[[dataset]] number 2 matches no watched dataset"}])
    );
}

#[test]
fn the_example_environment_file_is_valid_and_changes_nothing() {
    let sandbox = offline();
    sandbox.write(".env", include_str!("../../.env.example"));
    assert_eq!(
        sandbox
            .run(&["scan", "--catalog", "empty.json", "--format", "json"])
            .exits(2)
            .json()["dry_run"],
        false
    );
}

#[test]
fn a_server_that_cannot_be_used_gives_the_cause_and_the_fix() {
    let old = json!({"versions": {"acryldata/datahub": {"version": "v0.15.0"}}});
    for (response, message) in [
        (
            ResponseTemplate::new(401).set_body_string("<html>"),
            "refused the token",
        ),
        (
            ResponseTemplate::new(200).set_body_string("<html>"),
            "set DATAHUB_GMS_URL to the GMS itself",
        ),
        (
            ResponseTemplate::new(302).insert_header("Location", "/login"),
            "set DATAHUB_GMS_URL to the GMS itself",
        ),
        (ResponseTemplate::new(503), "stayed unavailable"),
        (
            ResponseTemplate::new(400)
                .set_body_json(json!({"error": format!("bad header {SECRET}")})),
            "bad header [token]",
        ),
        (
            ResponseTemplate::new(200).set_body_json(old),
            "needs 1.0 or later",
        ),
        (
            ResponseTemplate::new(200).set_delay(std::time::Duration::from_secs(600)),
            "did not answer in time",
        ),
    ] {
        let (server, mut sandbox) = (answering(response), Sandbox::new());
        sandbox
            .env("DATAHUB_GMS_URL", server.uri())
            .env("DATAHUB_GMS_TOKEN", SECRET)
            .env("DATAHUB_TIMEOUT_SECONDS", 3);
        refused(&sandbox, &["scan"], message);
    }
    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let mut sandbox = Sandbox::new();
    sandbox
        .env("DATAHUB_GMS_URL", format!("http://user:{SECRET}@{closed}"))
        .env("DATAHUB_TIMEOUT_SECONDS", 0.3);
    for command in [
        &["scan"][..],
        &["health"],
        &["incidents"],
        &["watch", "--listen", "127.0.0.1:0"],
    ] {
        refused(&sandbox, command, "cannot reach DataHub");
    }
}

#[test]
fn the_clis_token_goes_under_its_base_path_and_to_no_other_server() {
    let server = block_on(MockServer::start());
    block_on(
        Mock::given(path("/gms/config"))
            .respond_with(ResponseTemplate::new(401))
            .mount(&server),
    );
    let mut sandbox = Sandbox::new();
    sandbox.write(
        ".datahubenv",
        format!("gms:\n  server: {}/gms/\n  token: {SECRET}\n", server.uri()),
    );
    refused(&sandbox, &["scan"], "refused the token");
    sandbox.env("DATAHUB_GMS_URL", format!("{}/gms", server.uri()));
    refused(&sandbox, &["scan"], "needs a token");
    let tokens: Vec<_> = block_on(server.received_requests())
        .unwrap()
        .iter()
        .map(|it| it.headers.contains_key("authorization"))
        .collect();
    assert_eq!(tokens, [true, false]);
}

#[test]
fn a_damaged_state_is_named_and_left_alone() {
    let sandbox = offline();
    sandbox.write(".dataforge/state/state.db", [7; 5000]);
    refused(
        &sandbox,
        &["scan", "--catalog", "empty.json"],
        "the state is damaged",
    );
    assert_eq!(
        std::fs::read(sandbox.path(".dataforge/state/state.db")).unwrap(),
        [7; 5000]
    );
}
