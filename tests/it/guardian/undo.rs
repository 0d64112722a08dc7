//! People's edits survive approve, reject and undo, and what is said of each is true.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::Bytes,
    http::{Method, StatusCode, Uri},
};
use serde_json::{Value, json};

use super::{Shop, each, find};
use crate::support::{
    assert_contains,
    hub::{Listening, listen},
    world::{World, stamp},
};

const ANN: &str = "urn:li:corpuser:ann";

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Up,
    Down,
    /// The next write is applied, and nothing is answered from then on.
    DownAfterWrite,
    RefusesWrites,
}

/// A shop on a server whose link can be broken.
struct Remote {
    shop: Shop,
    link: Arc<Mutex<Link>>,
    _relay: Listening,
}

impl Remote {
    fn new() -> Self {
        let mut world = World::on_hub();
        let link = Arc::new(Mutex::new(Link::Up));
        let shared = link.clone();
        let hub = world.server().url.clone();
        let client = reqwest::Client::new();
        let relay = listen(Router::new().fallback(
            move |method: Method, uri: Uri, body: Bytes| async move {
                let is_write = method == Method::POST && uri.path().ends_with("/entity/dataset");
                let state = *shared.lock().unwrap();
                match state {
                    Link::Down => return (StatusCode::SERVICE_UNAVAILABLE, Bytes::new()),
                    Link::RefusesWrites if is_write => {
                        return (StatusCode::FORBIDDEN, Bytes::new());
                    }
                    _ => {}
                }
                let reply = client
                    .request(method, format!("{hub}{uri}"))
                    .body(body)
                    .send()
                    .await
                    .unwrap();
                if is_write && state == Link::DownAfterWrite {
                    *shared.lock().unwrap() = Link::Down;
                    return (StatusCode::SERVICE_UNAVAILABLE, Bytes::new());
                }
                (reply.status(), reply.bytes().await.unwrap())
            },
        ));
        world
            .sandbox
            .env("DATAHUB_GMS_URL", &relay.url)
            .env("DATAHUB_TIMEOUT_SECONDS", "0.5");
        Self {
            shop: Shop::on(world),
            link,
            _relay: relay,
        }
    }

    fn set(&self, link: Link) {
        *self.link.lock().unwrap() = link;
    }

    /// A held proposal to replace a person's "Mine" with "Key".
    fn description(&mut self) -> Value {
        self.shop
            .annotate(json!([{"fieldPath": "id", "description": "Mine"}]));
        self.shop
            .commit(&[("1.sql", "COMMENT ON COLUMN orders.id IS 'Key';")]);
        find(&self.shop.propose(), "id", "description").clone()
    }

    fn text(&self) -> Value {
        self.shop.edited("id")["description"].clone()
    }

    /// Approves what the dbt properties of `orders` call for.
    fn approve(&self, properties: &str, kind: &str) -> Value {
        let yaml = format!("models:\n- {{name: orders, {properties}}}\n");
        self.shop.commit(&[("models/a.yml", &yaml)]);
        let proposal = find(&self.shop.propose(), "", kind).clone();
        self.shop.decide("approve", &proposal).exits(0);
        proposal
    }

    fn aspect(&self, name: &str) -> Value {
        self.shop.world.catalog.aspect(&self.shop.orders, name)
    }

    /// A person edits an aspect of `orders`.
    fn edit(&mut self, name: &str, change: impl FnOnce(&mut Value)) -> Value {
        let mut aspect = self.aspect(name);
        change(&mut aspect);
        self.shop.world.put(&self.shop.orders, name, aspect.clone());
        aspect
    }

    fn summaries(&self, kind: &str) -> String {
        each(&json!(self.shop.trail(kind)), "summary").join("\n")
    }
}

#[test]
fn undoing_a_deprecation_keeps_what_a_person_added_to_it() {
    let mut remote = Remote::new();
    let earlier = json!({"deprecated": false, "note": "Kept for audits", "actor": ANN});
    remote.edit("deprecation", |aspect| *aspect = earlier.clone());
    let proposal = remote.approve("meta: {deprecated: true}", "deprecation");
    let ours = remote.aspect("deprecation");
    let theirs = remote.edit("deprecation", |aspect| {
        aspect["decommissionTime"] = json!(7)
    });
    assert_contains(
        &remote.shop.decide("undo", &proposal).exits(3).stderr,
        "was not undone",
    );
    assert_eq!(remote.aspect("deprecation"), theirs);
    assert_contains(
        &remote.summaries("decision"),
        "not undone (someone has changed",
    );

    remote.edit("deprecation", |aspect| *aspect = ours);
    remote.shop.decide("undo", &proposal).exits(0);
    assert_eq!(remote.aspect("deprecation"), earlier);
}

#[test]
fn undoing_an_owner_keeps_their_other_roles() {
    let mut remote = Remote::new();
    let proposal = remote.approve("meta: {owner: ann}", "owner");
    let ours = remote.aspect("ownership")["owners"][0].clone();
    let steward = json!({"owner": ANN, "type": "DATA_STEWARD"});
    remote.edit("ownership", |aspect| aspect["owners"] = json!([steward]));
    remote.shop.decide("undo", &proposal).exits(3);
    remote.edit("ownership", |aspect| {
        aspect["owners"] = json!([steward, ours])
    });
    remote.shop.decide("undo", &proposal).exits(0);
    assert_eq!(remote.aspect("ownership")["owners"], json!([steward]));
}

#[test]
fn undoing_a_removal_puts_the_same_edge_back() {
    let mut remote = Remote::new();
    let raw = remote
        .shop
        .world
        .urn("dataset", "postgres", "shop.raw.events");
    remote.shop.ingest_into(&raw, &["id"]);
    let edge = json!({"dataset": raw, "type": "VIEW", "auditStamp": stamp(), "properties": {"source": "UI"}});
    remote.edit("upstreamLineage", |aspect| {
        *aspect = json!({"upstreams": [edge]})
    });
    let shop = &remote.shop;
    shop.commit(&[(
        "models/orders.sql",
        "select id from {{ source('raw', 'events') }}",
    )]);
    shop.commit(&[("models/orders.sql", "select id from t")]);
    let proposal = find(&shop.propose(), "", "lineage").clone();
    shop.decide("approve", &proposal).exits(0);
    assert_eq!(remote.aspect("upstreamLineage")["upstreams"], json!([]));
    shop.decide("undo", &proposal).exits(0);
    assert_eq!(remote.aspect("upstreamLineage")["upstreams"], json!([edge]));
}

#[test]
fn rejecting_takes_back_a_write_that_was_never_confirmed() {
    for link_at_rejection in [Link::Up, Link::Down] {
        let mut remote = Remote::new();
        let proposal = remote.description();
        remote.set(Link::DownAfterWrite);
        assert_contains(
            &remote.shop.decide("approve", &proposal).exits(2).stderr,
            "it may have been written",
        );
        assert_eq!(remote.text(), "Key");
        remote.set(link_at_rejection);
        let rejected = remote.shop.decide("reject", &proposal);
        if link_at_rejection == Link::Down {
            assert_contains(&rejected.stderr, "the catalog may still hold its value");
            remote.set(Link::Up);
            remote.shop.run(&["proposals", "sync"]).exits(0);
        }
        assert_eq!(remote.text(), "Mine");
        assert_eq!(
            remote.shop.proposals()["proposals"][0]["note"],
            "it had been written, and was taken back"
        );
        let writes = remote.summaries("write");
        assert!(
            writes.starts_with("unconfirmed: ") && writes.contains(" undone: "),
            "{writes}"
        );
    }
}

#[test]
fn rejecting_after_a_refused_write_leaves_the_same_text_from_a_person() {
    let mut remote = Remote::new();
    let proposal = remote.description();
    remote.set(Link::RefusesWrites);
    remote.shop.decide("approve", &proposal).exits(2);
    remote.set(Link::Up);
    remote
        .shop
        .annotate(json!([{"fieldPath": "id", "description": "Key"}]));
    remote.shop.decide("reject", &proposal).exits(0);
    assert_eq!(remote.text(), "Key");
    assert_eq!(remote.summaries("write"), "");
}

#[test]
fn an_approval_in_an_outage_says_that_it_will_be_written() {
    let mut remote = Remote::new();
    let proposal = remote.description();
    remote.set(Link::Down);
    let approved = remote.shop.decide("approve", &proposal).exits(2);
    assert_contains(
        &approved.stderr,
        "is approved; it will be written when DataHub is back",
    );
    assert_eq!(approved.json()["proposals"][0]["state"], "waiting");
    remote.set(Link::Up);
    remote.shop.run(&["proposals", "sync"]).exits(0);
    assert_eq!(remote.text(), "Key");
}

#[test]
fn an_undo_that_was_not_confirmed_is_finished_later() {
    let mut remote = Remote::new();
    let proposal = remote.description();
    remote.shop.decide("approve", &proposal).exits(0);
    remote.set(Link::Down);
    assert_contains(
        &remote.shop.decide("undo", &proposal).exits(2).stderr,
        "was not undone",
    );
    remote.set(Link::DownAfterWrite);
    assert_contains(
        &remote.shop.decide("undo", &proposal).exits(2).stderr,
        "is undone, but",
    );
    remote.set(Link::Up);
    let synced = remote.shop.run(&["proposals", "sync"]).exits(0).json();
    assert_contains(
        synced["proposals"][0]["note"].as_str().unwrap(),
        "does not hold it",
    );
    assert_eq!(remote.text(), "Mine");
}

#[test]
fn the_audit_trail_has_each_value_before_and_after() {
    let mut remote = Remote::new();
    let proposal = remote.description();
    let shop = &mut remote.shop;
    let id = proposal["id"].as_str().unwrap();
    shop.run(&["proposals", "approve", id, "--reason", "Agreed"])
        .exits(0);
    shop.decide("undo", &proposal).exits(0);
    let values = |entry: &Value| json!([entry["detail"]["before"], entry["detail"]["after"]]);
    let writes: Vec<_> = shop.trail("write").iter().map(values).collect();
    assert_eq!(writes, [json!(["Mine", "Key"]), json!(["Key", "Mine"])]);
    assert_eq!(
        values(shop.trail("decision").last().unwrap()),
        json!(["Key", "Mine"])
    );
    assert_contains(&remote.summaries("decision"), "approved (Agreed)");
}

#[test]
fn a_repaired_description_leaves_both_texts_in_the_audit_trail() {
    let mut shop = Shop::new();
    let orders = shop.orders.clone();
    shop.world.put(
        &orders,
        "datasetProperties",
        json!({"description": "Sum `amount`."}),
    );
    shop.run(&["docs", "verify-doc", &orders]).exits(0);
    shop.ingest(&["id", "revenue", "country"]);
    shop.run(&[
        "docs",
        "apply-edits",
        &orders,
        "--rename",
        "amount=revenue",
        "--yes",
    ])
    .exits(0);
    let trail = shop.trail("write");
    let repair = trail
        .iter()
        .find(|entry| entry["detail"]["before"] == "Sum `amount`.");
    assert_eq!(repair.unwrap()["detail"]["after"], "Sum `revenue`.");
}
