//! Proxies, certificates, redirects and throttling, which every client meets.

use std::io::Read;

use serde_json::json;
use wiremock::{MockServer, Request, ResponseTemplate};

use super::{probe, serve};
use crate::support::{Sandbox, assert_contains, block_on, world::World};

fn requests(server: &MockServer) -> Vec<Request> {
    block_on(server.received_requests()).unwrap()
}

#[test]
fn a_proxy_carries_all_but_loopback() {
    let (proxy, local) = (
        serve(ResponseTemplate::new(401)),
        serve(ResponseTemplate::new(401)),
    );
    let mut sandbox = Sandbox::new();
    sandbox
        .env("http_proxy", proxy.uri())
        .env("ALL_PROXY", proxy.uri().replace("http", "socks"));
    // Nothing needs the CA certificates that this machine seems to lack.
    sandbox
        .env("SSL_CERT_FILE", "missing.pem")
        .env("SSL_CERT_DIR", "missing");
    for url in ["http://gms.invalid".to_owned(), local.uri()] {
        assert_contains(
            &sandbox
                .env("DATAHUB_GMS_URL", url)
                .run(&["scan"])
                .exits(2)
                .stderr,
            "needs a token",
        );
    }
    let hosts: Vec<_> = requests(&proxy)
        .iter()
        .map(|request| request.headers["host"].clone())
        .collect();
    assert_eq!(hosts, ["gms.invalid"]);
    assert_eq!(requests(&local).len(), 1);
}

#[test]
fn no_redirect_takes_a_secret_to_another_server() {
    let elsewhere = serve(ResponseTemplate::new(200));
    let server = serve(ResponseTemplate::new(307).insert_header("location", elsewhere.uri()));
    let mut sandbox = Sandbox::new();
    point_everything_at(&mut sandbox, &server.uri());
    let health = sandbox.run(&["health", "--format", "json"]);
    for name in [
        "catalog",
        "LLM openai",
        "LLM anthropic",
        "Slack",
        "GitHub acme/warehouse",
        "source",
    ] {
        assert_contains(&probe(&health, name), "307");
    }
    assert!(requests(&elsewhere).is_empty() && !format!("{health:?}").contains("hunter2"));
}

pub fn point_everything_at(sandbox: &mut Sandbox, url: &str) {
    for name in [
        "DATAHUB_GMS",
        "OPENAI_BASE",
        "ANTHROPIC_BASE",
        "SLACK_API",
        "GITHUB_API",
    ] {
        sandbox.env(&format!("{name}_URL"), url);
    }
    let keys = [
        "DATAHUB_GMS_TOKEN",
        "OPENAI_API_KEY",
        "ANTHROPIC_API_KEY",
        "SLACK_BOT_TOKEN",
        "TRINO_PASSWORD",
    ];
    for name in keys
        .into_iter()
        .chain(["GITHUB_TOKEN", "GITHUB_WEBHOOK_SECRET"])
    {
        sandbox.env(name, "hunter2");
    }
    sandbox
        .env("LLM_PROVIDER", "openai,anthropic")
        .env("OPENAI_MODEL", "small")
        .env("ANTHROPIC_MODEL", "small");
    let trino = url.replace("http", "trino");
    let rules = format!(
        "[[repo]]\nname = 'acme/warehouse'\nplatform = 'postgres'\n[[dataset]]\nmatch = '*'\nsource = '{trino}?table=a.b.t'"
    );
    sandbox.write("dataforge.toml", rules);
}

#[test]
fn a_language_model_is_tried_three_times_and_a_long_wait_is_not_sat_out() {
    let said = json!({"error": {"message": "Not now"}});
    let overloaded = ResponseTemplate::new(529).set_body_json(&said);
    let throttled = ResponseTemplate::new(429)
        .insert_header("retry-after", "60")
        .set_body_json(&said);
    for (provider, reply, tries) in [("anthropic", overloaded, 3), ("openai", throttled, 1)] {
        let (server, mut world, prefix) =
            (serve(reply), World::on_files(), provider.to_uppercase());
        world
            .sandbox
            .env("LLM_PROVIDER", provider)
            .env("OPENAI_ORG_ID", "org-1");
        world
            .sandbox
            .env(&format!("{prefix}_BASE_URL"), server.uri())
            .env(&format!("{prefix}_MODEL"), "small");
        assert_contains(
            &probe(
                &world.run(&["health", "--format", "json"]),
                &format!("LLM {provider}"),
            ),
            "Not now",
        );
        let requests = requests(&server);
        assert_eq!(requests.len(), tries);
        assert_eq!(
            requests[0].headers.contains_key("openai-organization"),
            provider == "openai"
        );
    }
}

#[test]
fn edgar_is_asked_nothing_more_once_it_blocks() {
    for status in [403, 429] {
        let server = serve(ResponseTemplate::new(status));
        let fetch = [
            "critmin",
            "fetch",
            "filings",
            "1",
            "2",
            "--user-agent",
            "a@example.com",
            "--edgar-url",
        ];
        assert_contains(
            &Sandbox::new()
                .run(&[&fetch[..], &[&server.uri()]].concat())
                .exits(2)
                .stderr,
            "ten minutes",
        );
        assert_eq!(requests(&server).len(), 1);
    }
}

#[test]
fn postgres_is_greeted_with_only_what_pgbouncer_allows() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!(
        "postgres://ana@{}/shop?table=t&sslmode=disable",
        listener.local_addr().unwrap()
    );
    let greeting = std::thread::spawn(move || {
        let (mut client, mut length) = (listener.accept().unwrap().0, [0; 4]);
        client.read_exact(&mut length).unwrap();
        let mut greeting = vec![0; u32::from_be_bytes(length) as usize - 4];
        client.read_exact(&mut greeting).unwrap();
        String::from_utf8(greeting.split_off(4)).unwrap()
    });
    Sandbox::new().run(&["drift", &url, &url]).exits(2);
    let greeting = greeting.join().unwrap();
    let names: Vec<_> = greeting
        .trim_end_matches('\0')
        .split('\0')
        .step_by(2)
        .collect();
    assert_eq!(
        names,
        [
            "user",
            "database",
            "DateStyle",
            "client_encoding",
            "TimeZone",
            "application_name"
        ]
    );
}

#[test]
fn an_aws_profile_gives_its_region_to_keys_from_the_environment() {
    let (server, mut sandbox) = (serve(ResponseTemplate::new(403)), Sandbox::new());
    crate::sources::mocks::use_store(&mut sandbox, &server.uri());
    sandbox.write(
        ".aws/config",
        "[default]\nregion = eu-west-3\naws_session_token = another",
    );
    sandbox.run(&["drift", "s3://lake/t/", "b.csv"]).exits(2);
    let headers = &requests(&server)[0].headers;
    assert_contains(headers["authorization"].to_str().unwrap(), "/eu-west-3/");
    assert!(!headers.contains_key("x-amz-security-token"));
}
