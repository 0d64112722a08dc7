//! Deliveries from GitHub and Slack to a running `watch`.

use std::io::{Read, Write};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    MIGRATED, MIGRATION, Shop, find,
    service::{APPROVER, buttons, push_approve_and_undo},
};
use crate::support::{assert_contains, background::eventually};

fn pull_event(action: &str) -> Value {
    json!({"action": action, "pull_request": {"number": 7}, "repository": {"full_name": "Acme/Warehouse"}})
}

#[test]
fn a_push_reaches_each_route_and_a_slack_approval_can_be_undone() {
    push_approve_and_undo(Shop::new());
}

#[test]
fn a_pull_request_gets_one_comment_edited_on_the_next_push() {
    let mut shop = Shop::new();
    let (github, _slack) = shop.connect();
    github.state().truncates = true;
    let service = shop.serve();
    shop.git(&["switch", "--create", "change"]);
    shop.commit(&[(
        "db/1.sql",
        "ALTER TABLE orders DROP COLUMN amount; COMMENT ON TABLE orders IS 'Unmerged';",
    )]);
    assert_eq!(service.deliver("push", shop.last_push()), 202);
    assert_eq!(service.deliver("pull_request", pull_event("opened")), 202);
    shop.wait_for_events("pull request", 1);
    assert_contains(
        &github.state().comments[0][0],
        "- `churn` depends on `shop.public.orders.amount`",
    );

    shop.commit(&[("db/1.sql", "ALTER TABLE orders ADD COLUMN note text;")]);
    let form = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("payload", &pull_event("synchronize").to_string())
        .finish();
    assert_eq!(
        [
            service.deliver("pull_request", &form),
            service.deliver("pull_request", &form)
        ],
        [202; 2]
    );
    shop.wait_for_events("pull request", 3);
    let comments = github.state().comments.clone();
    assert_eq!((comments.len(), comments[0].len()), (1, 2));
    assert_contains(&comments[0][1], "breaks nothing");
    assert_eq!(shop.proposals()["proposals"], json!([]));
}

#[test]
fn a_comment_on_a_later_page_of_a_renamed_repository_is_edited_through_a_rate_limit() {
    let mut shop = Shop::new();
    let (github, _slack) = shop.connect();
    github.state().comments = vec![vec!["Looks good".to_owned()]; 120];
    github
        .state()
        .comments
        .push(vec!["<!-- dataforge:impact -->".to_owned()]);
    github.state().was_renamed = true;
    github.state().limits_next_edit = true;
    let service = shop.serve();
    shop.git(&["switch", "--create", "change"]);
    shop.commit(&[("db/1.sql", "ALTER TABLE orders DROP COLUMN amount;")]);
    service.deliver("pull_request", pull_event("opened"));
    shop.wait_for_events("pull request", 1);
    let comments = github.state().comments.split_off(120);
    assert_eq!(comments.iter().map(Vec::len).collect::<Vec<_>>(), [2]);
}

#[test]
fn a_missed_push_is_caught_up_and_a_late_one_repeats_nothing() {
    let mut shop = Shop::new();
    let _mocks = shop.connect();
    let service = shop.serve();
    shop.commit(&[("db/1.sql", "COMMENT ON COLUMN orders.id IS 'First';")]);
    let first = shop.last_push();
    service.deliver("push", &first);
    shop.wait_for_events("push of", 1);
    drop(service);

    shop.commit(&[("db/2.sql", "COMMENT ON COLUMN orders.id IS 'Second';")]);
    let service = shop.serve();
    shop.wait_for_events("caught up", 1);
    eventually("the missed comment", || {
        shop.edited("id")["description"] == "Second"
    });
    service.deliver("push", &first);
    shop.wait_for_events("push of", 2);
    assert_eq!(shop.edited("id")["description"], "Second");
    assert_eq!(shop.trail("write").len(), 2);
}

#[test]
fn an_answered_delivery_outlives_a_kill() {
    let mut shop = Shop::new();
    let (github, _slack) = shop.connect();
    shop.git(&["switch", "--create", "change"]);
    shop.commit(&[("db/1.sql", "ALTER TABLE orders DROP COLUMN amount;")]);
    let service = shop.serve();
    // While this is held GitHub answers nothing, so the work cannot have been done.
    let stalled = github.state();
    assert_eq!(service.deliver("pull_request", pull_event("opened")), 202);
    drop((service, stalled));
    let _service = shop.serve();
    shop.wait_for_events("pull request", 1);
    assert_eq!(github.state().comments.len(), 1);
}

#[test]
fn unsigned_replayed_and_oversized_requests_are_refused() {
    let mut shop = Shop::new();
    let (_github, slack) = shop.connect();
    shop.ingest(MIGRATED);
    shop.commit(&[("db/1.sql", MIGRATION)]);
    shop.propose();
    let (service, push) = (shop.serve(), shop.last_push().to_string());
    assert_eq!(
        service.post("github", &[("x-github-event", "push")], push.clone()),
        401
    );
    assert_eq!(
        service.post(
            "github",
            &[
                ("x-github-event", "push"),
                ("x-hub-signature-256", "sha256=00")
            ],
            push
        ),
        401
    );
    assert_eq!(
        [service.deliver("push", "{"), service.deliver("ping", "{}")],
        [400, 200]
    );
    assert_eq!(service.post("slack", &[], "payload={}".to_owned()), 401);
    for (route, length) in [("github", 26 << 20), ("slack", 2 << 20)] {
        let mut stream =
            std::net::TcpStream::connect(service.url.trim_start_matches("http://")).unwrap();
        write!(
            stream,
            "POST /webhooks/{route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
        )
        .unwrap();
        let mut answer = [0; 12];
        stream.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"HTTP/1.1 413");
    }

    let (buttons, now) = (buttons(&slack), Timestamp::now());
    assert_eq!(
        service.click(APPROVER, &buttons[0], now - SignedDuration::from_mins(6)),
        401
    );
    assert_eq!(service.click("U0STRANGER", &buttons[0], now), 403);
    assert_eq!(
        [
            service.click(APPROVER, &buttons[1], now),
            service.click(APPROVER, &buttons[1], now)
        ],
        [200, 401]
    );
    eventually("the rejection", || {
        find(&shop.proposals(), "email_hash", "tag")["state"] == "rejected"
    });
    assert_eq!(shop.edited("email_hash"), Value::Null);
}

#[test]
fn health_tries_the_github_token() {
    let mut shop = Shop::new();
    let _mocks = shop.connect();
    let status = |shop: &Shop| {
        let checks = shop.run(&["health"]).json()["checks"].take();
        checks
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == "GitHub acme/warehouse")
            .unwrap()["status"]
            .clone()
    };
    assert_eq!(status(&shop), "ok");
    shop.world.sandbox.env("GITHUB_TOKEN", "another");
    assert_eq!(status(&shop), "failing");
}
