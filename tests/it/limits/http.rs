use std::{
    io::{Read, Write},
    net::TcpStream,
};

use super::capped_command;
use crate::support::{Sandbox, assert_contains, client::Served};

const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");

fn served(token: &str) -> (Served, Sandbox) {
    let mut sandbox = Sandbox::new();
    sandbox.write("empty.json", "[]");
    sandbox.env("DATAFORGE_TOKEN", token);
    (
        Served::by(capped_command(
            &sandbox,
            &[&Served::WATCH[..], &["--catalog", "empty.json"]].concat(),
        )),
        sandbox,
    )
}

fn connect(served: &Served) -> TcpStream {
    TcpStream::connect(served.url.trim_start_matches("http://")).unwrap()
}

/// The server may hang up before all is sent, which an HTTP client would report in place of the answer.
fn status_line(served: &Served, request: &str) -> String {
    let (mut stream, mut line) = (connect(served), [0; 12]);
    drop(stream.write_all(request.as_bytes()));
    stream.read_exact(&mut line).unwrap();
    String::from_utf8_lossy(&line).into_owned()
}

#[test]
fn a_request_that_is_too_large_or_too_deep_is_refused() {
    let (served, _sandbox) = served("");
    let long_head = format!(
        "GET / HTTP/1.1\r\nhost: localhost\r\nx: {}\r\n\r\n",
        "x".repeat(200_000)
    );
    assert_eq!(status_line(&served, &long_head), "HTTP/1.1 431");
    for path in [
        "/api/v1/proposals/decisions",
        "/proposals",
        "/on-call",
        "/sign-in",
    ] {
        let head = format!(
            "POST {path} HTTP/1.1\r\nhost: localhost\r\n{}: {}\r\n",
            FORM.0, FORM.1
        );
        let request = format!(
            "{head}content-length: 9000000000\r\n\r\n{}",
            "x".repeat(2_200_000)
        );
        assert_eq!(status_line(&served, &request), "HTTP/1.1 413", "{path}");
    }
    served
        .post(
            "/api/v1/proposals/decisions",
            &[],
            &format!(r#"{{"ids": {}"#, "[".repeat(500_000)),
        )
        .is(400);
    served.get("/healthz", &[]).is(200);
}

#[test]
fn callers_past_the_limit_wait_their_turn() {
    let (served, _sandbox) = served("");
    let mut crowd: Vec<_> = (0..520).map(|_| connect(&served)).collect();
    let (mut last, mut answer) = (crowd.pop().unwrap(), String::new());
    last.write_all(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n")
        .unwrap();
    last.set_read_timeout(Some(std::time::Duration::from_millis(300)))
        .unwrap();
    assert!(last.read(&mut [0]).is_err());
    crowd.drain(..10);
    last.set_read_timeout(None).unwrap();
    last.read_to_string(&mut answer).unwrap();
    assert_contains(&answer, "200 OK");
}

#[test]
fn guessing_a_short_token_is_cut_off_but_an_outdated_client_locks_no_one_out() {
    let (served, _sandbox) = served("short");
    let bearing = |token: &str| {
        served.get(
            "/api/v1/models",
            &[("authorization", &format!("Bearer {token}"))],
        )
    };
    (0..30).for_each(|_| drop(bearing("outdated").is(401)));
    bearing("short").is(200);
    let signed = served.post("/sign-in", &[FORM], "token=short").is(303);
    (0..19).for_each(|guess| {
        drop(
            served
                .post("/sign-in", &[FORM], &format!("token={guess}"))
                .is(401),
        )
    });
    assert_eq!(bearing("short").is(429).header("retry-after"), "60");
    served.post("/sign-in", &[FORM], "token=short").is(429);
    served
        .get("/api/v1/models", &[("cookie", signed.header("set-cookie"))])
        .is(200);
}

#[test]
fn no_one_can_lock_others_out_of_a_long_token() {
    let token = "0123456789abcdef".repeat(2);
    let (served, _sandbox) = served(&token);
    let bearing = |token: &str| {
        served.get(
            "/api/v1/models",
            &[("authorization", &format!("Bearer {token}"))],
        )
    };
    (0..30).for_each(|guess| drop(bearing(&guess.to_string()).is(401)));
    bearing(&token).is(200);
}
