use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    process::Stdio,
};

use serde_json::json;

use super::{capped, capped_command};
use crate::{
    guardian::service::sign,
    services::{point_everything_at, probe},
    support::{Run, Sandbox, assert_contains, client::Served},
};

/// Answers every request with a body that never ends.
fn endless_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().map_while(Result::ok) {
            let mut sent = client
                .read(&mut [0; 1 << 16])
                .and_then(|_| client.write_all(b"HTTP/1.1 200 OK\r\n\r\n"));
            while sent.is_ok() {
                sent = client.write_all(&[b' '; 1 << 16]);
            }
        }
    });
    url
}

#[test]
fn an_endless_reply_is_cut_off_by_every_client() {
    let (mut sandbox, url) = (Sandbox::new(), endless_server());
    point_everything_at(&mut sandbox, &url);
    let health = capped(&sandbox, &["health", "--format", "json"]);
    let limits = [
        ("catalog", 64),
        ("GitHub acme/warehouse", 64),
        ("source", 64),
        ("Slack", 8),
        ("LLM openai", 8),
    ];
    for (name, megabytes) in limits {
        assert_contains(
            &probe(&health, name),
            &format!("larger than the limit of {megabytes} MB"),
        );
    }
    let fetch = capped(
        &sandbox,
        &[
            "critmin",
            "fetch",
            "f",
            "1",
            "--user-agent",
            "a@example.com",
            "--edgar-url",
            &url,
        ],
    );
    assert_contains(&fetch.exits(2).stderr, "larger than the limit of 200 MB");
}

fn watch(sandbox: &mut Sandbox) -> Served {
    sandbox.write("catalog.json", "[]");
    sandbox
        .env("GITHUB_WEBHOOK_SECRET", "test-signing-secret")
        .env("SLACK_SIGNING_SECRET", "test-signing-secret");
    Served::by(capped_command(
        sandbox,
        &[&Served::WATCH[..], &["--catalog", "catalog.json"]].concat(),
    ))
}

/// Sends the body in chunks, so that its size is not known beforehand. Returns the whole response.
fn post(served: &Served, path: &str, headers: &str, chunk: &[u8], chunks: usize) -> String {
    let (mut stream, mut response) = (
        TcpStream::connect(served.url.trim_start_matches("http://")).unwrap(),
        Vec::new(),
    );
    let start =
        format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{headers}");
    write!(stream, "{start}Transfer-Encoding: chunked\r\n\r\n").unwrap();
    let framed = [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat();
    // The server hangs up on a body that is too large.
    let _ = (0..chunks)
        .try_for_each(|_| stream.write_all(&framed))
        .and_then(|()| stream.write_all(b"0\r\n\r\n"));
    let _ = stream.read_to_end(&mut response);
    String::from_utf8(response).unwrap()
}

#[test]
fn many_oversized_webhooks_at_once_and_an_oversized_mcp_request_are_refused() {
    let mut sandbox = Sandbox::new();
    let served = watch(&mut sandbox);
    let megabyte = vec![b' '; 1 << 20];
    std::thread::scope(|scope| {
        for _ in 0..24 {
            scope.spawn(|| {
                assert_contains(
                    &post(&served, "/webhooks/github", "", &megabyte, 26),
                    "larger than 25 MB",
                )
            });
        }
    });
    assert_contains(
        &post(&served, "/webhooks/slack", "", &megabyte, 2),
        "larger than 1 MB",
    );
    let headers =
        "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n";
    assert_contains(
        &post(&served, "/mcp", headers, &megabyte, 5),
        "HTTP/1.1 413",
    );
}

#[test]
fn a_full_queue_refuses_deliveries() {
    let mut sandbox = Sandbox::new();
    let served = watch(&mut sandbox);
    let body =
        json!({"action": "opened", "pull_request": {"number": 1}, "repository": {"full_name": "a/b"}}).to_string();
    let headers = format!(
        "X-GitHub-Event: pull_request\r\nX-Hub-Signature-256: sha256={}\r\n",
        sign(&body)
    );
    let deliver = || post(&served, "/webhooks/github", &headers, body.as_bytes(), 1);
    assert_contains(&deliver(), "HTTP/1.1 202");
    let waiting = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000) INSERT INTO jobs \
        SELECT 'files', 'guardian', i, 'waiting', i, '{\"task\": \"sync\"}', 1, 9e12, '' FROM n";
    rusqlite::Connection::open(sandbox.path(".dataforge/state/state.db"))
        .unwrap()
        .execute_batch(waiting)
        .unwrap();
    let refused = deliver();
    assert_contains(&refused, "HTTP/1.1 503");
    assert_contains(&refused, "limit of 10000");
}

#[test]
fn an_oversized_mcp_message_is_refused_and_the_session_goes_on() {
    let sandbox = Sandbox::new();
    sandbox.write("catalog.json", "[]");
    let client = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}});
    let call = |id: u8, megabytes: usize| {
        let params = format!(
            r#"{{"name": "check_doc_text", "arguments": {{"text": "{}"}}}}"#,
            "x".repeat(megabytes << 20)
        );
        format!(r#"{{"jsonrpc": "2.0", "id": {id}, "method": "tools/call", "params": {params}}}"#)
    };
    let hello =
        json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": client}).to_string();
    let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string();
    sandbox.write(
        "input",
        [hello, ready, call(1, 17), call(2, 3), String::new()].join("\n"),
    );
    let mut server = capped_command(&sandbox, &["mcp", "--catalog", "catalog.json"]);
    let input = Stdio::from(std::fs::File::open(sandbox.path("input")).unwrap());
    let run = Run::from(server.stdin(input).output().unwrap()).exits(0);
    assert_contains(&run.stdout, r#""id":1,"error":{"code":-32600"#);
    assert_contains(&run.stdout, "larger than the limit of 2 MB");
}
