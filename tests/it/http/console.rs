use url::form_urlencoded::Serializer;

use super::stale_world;
use crate::support::{
    assert_contains,
    background::eventually,
    client::{Answer, Served},
    world::World,
};

const SECTIONS: [&str; 8] = [
    "/",
    "/models",
    "/incidents",
    "/incidents/resolved",
    "/docs",
    "/proposals",
    "/audit",
    "/dependencies",
];

fn encoded(fields: &[(&str, &str)]) -> String {
    Serializer::new(String::new()).extend_pairs(fields).finish()
}

pub fn submit(served: &Served, path: &str, fields: &[(&str, &str)]) -> Answer {
    served.post(
        path,
        &[("content-type", "application/x-www-form-urlencoded")],
        &encoded(fields),
    )
}

#[test]
fn names_from_the_catalog_stay_text_on_every_page() {
    let mut world = World::on_files();
    let table = world.table("<em>\"orders\"</em>");
    let model = world.model("<em>churn</em>", &[&table]);
    world.owners(&model, &["urn:li:corpGroup:<em>team</em>"]);
    world.modified(&table, 30);
    let served = Served::start(&world, &[]).after_a_pass();
    let incident = served.get("/api/v1/incidents", &[]).json()["incidents"][0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let showing_the_table = [
        format!("/model?{}", encoded(&[("urn", &model)])),
        format!("/dataset?{}", encoded(&[("urn", &table)])),
        format!("/incidents/{incident}"),
        format!("/models?{}", encoded(&[("q", "<em>")])),
        "/".to_owned(),
        "/incidents".to_owned(),
        "/audit".to_owned(),
    ];
    for path in showing_the_table {
        let page = served.get(&path, &[]).is(200);
        assert_contains(page.header("content-security-policy"), "default-src 'none'");
        assert!(
            page.body.contains("orders")
                && !page.body.contains("<em>")
                && !page.body.contains("\"orders\""),
            "{path}"
        );
    }
}

#[test]
fn an_empty_catalog_is_not_called_healthy() {
    let mut world = World::on_files();
    world.table("orders");
    let served = Served::start(&world, &[]).after_a_pass();
    for path in SECTIONS {
        served
            .get(&format!("{path}?page=4294967295&show=odd"), &[])
            .is(200);
    }
    assert_contains(
        &served.get("/", &[]).body,
        "verdict unknown\">No model is being watched",
    );
    for path in [
        "/model?urn=odd",
        "/dataset",
        "/incidents/0000",
        "/no/such/page",
    ] {
        assert_contains(&served.get(path, &[]).is(404).body, "<h1>");
    }
}

#[test]
fn pages_outlast_the_catalog_and_say_that_the_pass_failed() {
    let world = stale_world();
    let served = Served::start(&world, &["--interval", "0.1"]).after_a_pass();
    world.sandbox.write("catalog.json", "[{");
    eventually("the failure", || {
        served.get("/", &[]).is(200).body.contains("A pass failed")
    });
    assert_contains(&served.get("/", &[]).body, "1 of 1 model at risk");
}

#[test]
fn accepting_resolves_the_incident_and_a_bad_form_changes_nothing() {
    let mut world = World::on_files();
    let orders = world.table("orders");
    let model = world.model("churn", &[&orders]);
    world.columns(&orders, &[("id", "int"), ("total", "int")]);
    world.scan();
    world.columns(&orders, &[("id", "int")]);
    let served = Served::start(&world, &[]).after_a_pass();
    let silence = [
        ("action", "silence"),
        ("subject", &orders),
        ("length", "soon"),
        ("reason", "a backfill"),
    ];
    assert_contains(
        &submit(&served, "/on-call", &silence).is(422).body,
        "is not a duration",
    );
    assert_contains(
        &submit(&served, "/proposals", &[("batch", "approve")])
            .is(422)
            .body,
        "tick at least one",
    );
    assert!(world.only_incident().is_open());

    let page = served
        .get(&format!("/model?{}", encoded(&[("urn", &model)])), &[])
        .body;
    let field = |name: &str| {
        page.split(&format!("name=\"{name}\" value=\""))
            .nth(1)
            .unwrap()
            .split('"')
            .next()
            .unwrap()
            .to_owned()
    };
    let done = submit(
        &served,
        "/on-call",
        &[
            ("action", "accept"),
            ("subject", &orders),
            ("check", &field("check")),
            ("version", &field("version")),
            ("back", &model),
        ],
    )
    .is(303);
    assert!(!world.only_incident().is_open());
    eventually("the model ok", || {
        served
            .get(done.header("location"), &[])
            .body
            .contains("model · ok")
    });
}

#[test]
fn the_command_on_the_docs_page_turns_the_document_fresh_at_once() {
    let mut shop = crate::docs::Shop::new();
    shop.guide("Sums `order_total` by `vendor_id`.\n");
    shop.orders_have("revenue_amount", "supplier_id");
    let served = Served::start(&shop.world, &[]);
    let page = || served.get("/docs", &[]).body;
    eventually("the stale document", || {
        page().contains("class=\"command\"")
    });
    let shown = page()
        .split("class=\"command\">")
        .nth(1)
        .unwrap()
        .replace("&#39;", "");
    let command: Vec<_> = shown
        .split('<')
        .next()
        .unwrap()
        .split(' ')
        .skip(1)
        .collect();
    shop.world.run(&command).exits(0);
    assert_contains(&page(), "pill ok\">fresh");
}

#[test]
fn owners_are_found_by_id_or_display_name_and_the_audit_by_a_tables_name() {
    let mut world = World::on_files();
    let orders = world.table("shop.orders");
    world.modified(&orders, 30);
    for (model, owner) in [
        ("churn", "corpGroup:ml"),
        ("fraud", "corpuser:ann"),
        ("annual", "corpuser:joanna"),
    ] {
        let model = world.model(model, &[&orders]);
        world.owners(&model, &[&format!("urn:li:{owner}")]);
    }
    let ann = serde_json::json!({"active": true, "displayName": "Ann Lee"});
    world.put("urn:li:corpuser:ann", "corpUserInfo", ann);
    let served = Served::start(&world, &[]).after_a_pass();
    let queries = [
        ("ml", "churn"),
        ("ann", "fraud"),
        ("ann lee", "fraud"),
        ("Lee", "fraud"),
        ("annu mlflow", "annual"),
    ];
    for (query, model) in queries {
        let found = served
            .get(&format!("/api/v1/models?{}", encoded(&[("q", query)])), &[])
            .json();
        assert_eq!(
            (found["total"].as_u64(), found["models"][0]["name"].as_str()),
            (Some(1), Some(model)),
            "{query}"
        );
    }
    assert_contains(
        &served.get("/audit?urn=orders", &[]).body,
        "Raised an incident",
    );
    assert_contains(&served.get("/audit?urn=ordres", &[]).body, "did you mean");
}
