//! A running `watch`, and the signed requests that GitHub and Slack would send it.

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::Sha256;

use super::{CONFIG, MIGRATED, MIGRATION, PII, Shop, find, github::GitHub};
use crate::support::{
    assert_contains,
    background::{Background, eventually},
    block_on,
    services::Services,
};

const SECRET: &str = "test-signing-secret";
pub const APPROVER: &str = "U0APPROVER";

pub struct Service {
    pub url: String,
    _watch: Background,
}

pub fn sign(text: &str) -> String {
    hex::encode(
        Hmac::<Sha256>::new_from_slice(SECRET.as_bytes())
            .unwrap()
            .chain_update(text)
            .finalize()
            .into_bytes(),
    )
}

impl Shop {
    pub fn connect(&mut self) -> (GitHub, Services) {
        self.world.config(&format!(
            "{CONFIG}[guardian]\napprovers = [\"{APPROVER}\"]\n[notify]\nslack_channel = \"#data\"\n"
        ));
        self.world
            .sandbox
            .env("GITHUB_WEBHOOK_SECRET", SECRET)
            .env("SLACK_SIGNING_SECRET", SECRET);
        (
            GitHub::start(&mut self.world.sandbox),
            Services::start(&mut self.world.sandbox),
        )
    }

    /// It is killed when the result is dropped.
    pub fn serve(&self) -> Service {
        let watch = Background::start(self.world.command(&[
            "watch",
            "--listen",
            "127.0.0.1:0",
            "--interval",
            "1s",
        ]));
        eventually("the first pass", || {
            !watch.stdout().is_empty() && watch.stderr().contains("listening on ")
        });
        let url = watch
            .stderr()
            .split("listening on ")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .to_owned();
        Service { url, _watch: watch }
    }

    /// The delivery that the last commit would cause.
    pub fn last_push(&self) -> Value {
        json!({
            "ref": format!("refs/heads/{}", self.git(&["branch", "--show-current"])),
            "before": self.git(&["rev-parse", "HEAD~1"]), "after": self.git(&["rev-parse", "HEAD"]),
            "repository": {"full_name": "acme/warehouse", "default_branch": "main"},
        })
    }

    pub fn wait_for_events(&self, part: &str, count: usize) {
        let matching = || {
            self.trail("event")
                .iter()
                .filter(|it| it["summary"].as_str().unwrap().contains(part))
                .count()
        };
        eventually(part, || matching() >= count);
    }
}

impl Service {
    pub fn post(&self, route: &str, headers: &[(&str, &str)], body: String) -> u16 {
        let request = reqwest::Client::new()
            .post(format!("{}/webhooks/{route}", self.url))
            .body(body);
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        block_on(async { request.send().await })
            .unwrap()
            .status()
            .as_u16()
    }

    pub fn deliver(&self, kind: &str, body: impl ToString) -> u16 {
        let (body, id) = (body.to_string(), rand::random::<u64>().to_string());
        let signature = format!("sha256={}", sign(&body));
        self.post(
            "github",
            &[
                ("x-github-event", kind),
                ("x-github-delivery", &id),
                ("x-hub-signature-256", &signature),
            ],
            body,
        )
    }

    pub fn click(&self, user: &str, button: &Value, sent: Timestamp) -> u16 {
        let payload =
            json!({"type": "block_actions", "user": {"id": user}, "actions": [button]}).to_string();
        let body = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("payload", &payload)
            .finish();
        let sent = sent.as_second().to_string();
        let signature = format!("v0={}", sign(&format!("v0:{sent}:{body}")));
        self.post(
            "slack",
            &[
                ("x-slack-request-timestamp", &sent),
                ("x-slack-signature", &signature),
            ],
            body,
        )
    }
}

/// The Approve and Reject buttons of the first card.
pub fn buttons(slack: &Services) -> Value {
    eventually("a card", || !slack.seen().messages.is_empty());
    slack.seen().messages[0].1[0]["blocks"]
        .as_array()
        .unwrap()
        .last()
        .unwrap()["elements"]
        .clone()
}

/// One push puts a score in each band. It runs on files and on the stand-in.
pub fn push_approve_and_undo(mut shop: Shop) {
    let (_github, slack) = shop.connect();
    let kept =
        json!({"fieldPath": "email_hash", "globalTags": {"tags": [{"tag": "urn:li:tag:hashed"}]}});
    shop.annotate(json!([{"fieldPath": "amount", "description": "Order total"}, kept]));
    shop.ingest(&[MIGRATED, &["zip"]].concat());
    let service = shop.serve();
    shop.commit(&[(
        "db/V1__orders.sql",
        &format!("{MIGRATION} ALTER TABLE orders ADD zip text;"),
    )]);
    assert_eq!(service.deliver("push", shop.last_push()), 202);
    shop.wait_for_events("push of", 1);

    assert_eq!(shop.edited("revenue")["description"], "Order total");
    assert_eq!(shop.edited("country")["description"], "Where it ships to");
    assert_eq!(
        (shop.edited("email_hash"), shop.edited("zip")),
        (kept.clone(), Value::Null)
    );
    let proposals = shop.proposals();
    for (column, kind, state, band) in [
        ("country", "description", "applied", 0.85..1.01),
        ("email_hash", "tag", "held", 0.70..0.85),
        ("zip", "tag", "held", 0.0..0.70),
    ] {
        let proposal = find(&proposals, column, kind);
        assert!(
            proposal["state"] == state && band.contains(&proposal["score"].as_f64().unwrap()),
            "{proposal:#}"
        );
    }

    assert_eq!(
        service.click(APPROVER, &buttons(&slack)[0], Timestamp::now()),
        200
    );
    eventually("the card to be edited", || {
        slack.seen().messages[0].1.len() == 2
    });
    assert_eq!(
        shop.edited("email_hash")["globalTags"]["tags"],
        json!([{"tag": "urn:li:tag:hashed"}, {"tag": PII}])
    );
    assert_contains(
        &slack.seen().messages[0].1[1].to_string(),
        "applied, decided by slack:U0APPROVER",
    );

    shop.decide("undo", find(&proposals, "email_hash", "tag"))
        .exits(0);
    assert_eq!(shop.edited("email_hash"), kept);
    assert_eq!(shop.edited("revenue")["description"], "Order total");
    assert_eq!(
        slack.seen().messages.len(),
        1,
        "a score under 0.70 gets no card"
    );
    assert_eq!(shop.trail("write").len(), 4);
}
