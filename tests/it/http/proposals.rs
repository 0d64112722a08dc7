use serde_json::{Value, json};

use super::openapi::Described;
use crate::{
    guardian::{Shop, each, find},
    support::client::Served,
};

/// Three held proposals, each to replace a person's description.
fn with_proposals() -> Shop {
    let mut shop = Shop::new();
    let columns = ["id", "amount", "country"];
    shop.annotate(
        columns
            .map(|name| json!({"fieldPath": name, "description": "Mine"}))
            .into_iter()
            .collect(),
    );
    shop.commit(&[(
        "1.sql",
        &columns
            .map(|name| format!("COMMENT ON COLUMN orders.{name} IS 'New';"))
            .concat(),
    )]);
    shop.propose();
    shop
}

fn id_for<'a>(listed: &'a Value, column: &str) -> &'a str {
    find(listed, column, "description")["id"].as_str().unwrap()
}

#[test]
fn decisions_reach_the_catalog_one_or_many_at_a_time() {
    let shop = with_proposals();
    let served = Served::start(&shop.world, &[]).after_a_pass();
    let api = Described::new(&served);
    let held = api.get("/proposals", "/api/v1/proposals?state=held");
    assert_eq!(held["proposals"], shop.proposals()["proposals"]);
    let [id, amount, country] = ["id", "amount", "country"].map(|column| id_for(&held, column));
    let texts =
        || ["id", "amount", "country"].map(|column| shop.edited(column)["description"].clone());
    let one = |id: &str, verb: &str, status| {
        api.post(
            "/proposals/{id}/{decision}",
            &format!("/api/v1/proposals/{id}/{verb}"),
            &json!({"actor": "ops"}),
            status,
        )
    };
    let approve = |ids: &[&str]| json!({"decision": "approve", "ids": ids});

    served
        .post(
            &format!("/api/v1/proposals/{id}/approve"),
            &[("sec-fetch-site", "cross-site")],
            "",
        )
        .is(403);
    served
        .post(
            "/api/v1/proposals/decisions",
            &[],
            &approve(&[id, "unknown"]).to_string(),
        )
        .is(404);
    assert_eq!(texts(), ["Mine"; 3]);

    one(country, "reject", 200);
    let batch = api.post(
        "/proposals/decisions",
        "/api/v1/proposals/decisions",
        &approve(&[id, amount, country]),
        409,
    );
    assert_eq!(
        each(&batch["proposals"], "state"),
        ["applied", "applied", "rejected"]
    );
    assert_eq!(texts(), ["New", "New", "Mine"]);
    one(id, "approve", 200);
    assert_eq!(shop.trail("write").len(), 2);

    one(amount, "undo", 200);
    assert_eq!(texts(), ["New", "Mine", "Mine"]);
    let undone = api.get("/proposals/{id}", &format!("/api/v1/proposals/{amount}"));
    assert_eq!(
        [&undone["state"], &undone["decided_by"]],
        ["undone", "api:ops"]
    );
    assert_eq!(
        api.get("/audit", "/api/v1/audit?limit=1")["entries"][0]["actor"],
        "api:ops"
    );
}

#[test]
fn retention_drops_an_expired_proposal_but_no_refusal_and_no_standing_edit() {
    let mut shop = with_proposals();
    let held = shop.proposals();
    shop.decide("reject", find(&held, "country", "description"))
        .exits(0);
    shop.decide("approve", find(&held, "id", "description"))
        .exits(0);
    shop.world.wait(60 * 24);
    shop.run(&["proposals", "sync"]).exits(0);
    shop.world.scan();
    assert_eq!(
        find(&shop.proposals(), "amount", "description")["state"],
        "expired"
    );
    // History ages by at most eight days a sweep.
    for _ in 0..20 {
        shop.world.wait(8 * 24);
        shop.world.scan();
    }
    let left = shop.proposals();
    assert_eq!(each(&left["proposals"], "state"), ["rejected", "applied"]);
}

#[test]
fn the_console_shows_what_a_partly_refused_decision_did_and_the_value_in_its_way() {
    let mut shop = with_proposals();
    let listed = shop.proposals();
    let entries = [("id", "Theirs"), ("amount", "Mine")];
    shop.annotate(
        entries
            .map(|(name, text)| json!({"fieldPath": name, "description": text}))
            .into_iter()
            .collect(),
    );
    let served = Served::start(&shop.world, &[]).after_a_pass();
    let form = [
        ("batch", "approve"),
        ("id", id_for(&listed, "id")),
        ("id", id_for(&listed, "amount")),
    ];
    let page = super::console::submit(&served, "/proposals", &form)
        .is(422)
        .body;
    for part in [
        "1 of 2 proposals applied",
        "shop.public.orders.id",
        "Now in DataHub</small>Theirs",
    ] {
        crate::support::assert_contains(&page, part);
    }
    assert_eq!(shop.edited("amount")["description"], "New");
}
