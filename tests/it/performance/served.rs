//! A model's metrics over time, through the API, `/metrics`, MCP and the console.

use serde_json::json;

use super::log::{Deployment, IN_HOURS, LABELS, LOG, REFERENCE, SOUND, TABLE};
use crate::{
    http::openapi::Described,
    mcp,
    support::{assert_contains, client::Served},
};

#[test]
fn every_interface_gives_the_figures_of_the_finding() {
    let mut flights = Deployment::new(21, &[TABLE, LOG, LABELS, REFERENCE]);
    flights.world.scan();
    flights.next(SOUND);
    flights.world.scan();
    flights.next(IN_HOURS);
    let report = flights.world.scan();
    let estimate = &report.finding(&flights.model, "performance")["evidence"]["estimate"];

    let served = Served::start(&flights.world, &[]).after_a_pass();
    let answer = Described::new(&served).get(
        "/performance",
        "/api/v1/performance?model=flight_delay&days=5",
    );
    let version = &answer["versions"][0];
    assert_eq!(
        (&answer["status"], &version["metric"]),
        (&json!("failing"), &json!("roc_auc"))
    );
    assert_eq!(version["estimated"]["causes"][0]["column"], "delay");
    let days = version["days"].as_array().unwrap();
    let low = days[4]["estimated"]["low"].as_f64().unwrap();
    assert!(
        (low - estimate["low"].as_f64().unwrap()).abs() < 1e-3,
        "{low} {estimate}"
    );
    assert!(days[0]["measured"].as_f64() > Some(0.85) && days[4]["measured"].is_null());

    let series = r#"dataforge_model_performance{model="flight_delay",platform="mlflow",env="PROD",version="",metric="roc_auc""#;
    let low = &version["estimated"]["metrics"]["roc_auc"]["low"];
    assert_contains(
        &served.get("/metrics", &[]).body,
        &format!("\n{series},basis=\"estimated_low\"}} {low}\n"),
    );

    let asked = mcp::data(
        &flights.world,
        "model_performance",
        json!({"urn": "flight_delay", "days": 5}),
    );
    assert_eq!(asked["versions"], answer["versions"]);
    let listed = mcp::data(&flights.world, "list_models", json!({}));
    assert_contains(
        &listed["models"][0]["causes"][0]["costs"].to_string(),
        "has lost about",
    );
}

/// The address of the first link that starts with `start`.
fn link(page: &str, start: &str) -> String {
    let rest = page
        .split_once(&format!("href=\"{start}"))
        .unwrap_or_else(|| panic!("no {start}: {page}"))
        .1;
    format!("{start}{}", rest.split('"').next().unwrap()).replace("&#38;", "&")
}

#[test]
fn the_console_shows_a_fault_over_time_and_keeps_its_page_after_it_ends() {
    let mut flights = Deployment::new(21, &[TABLE, LOG, LABELS, REFERENCE]);
    flights.world.scan();
    for day in [SOUND, IN_HOURS] {
        flights.next(day);
        flights.world.scan();
    }
    let hurt = Served::start(&flights.world, &[]).after_a_pass();
    let model = link(&hurt.get("/models", &[]).body, "/model?");
    let page = hurt.get(&model, &[]).is(200).body;
    for part in [
        "It has lost about 0.",
        "AUC by day",
        "Predictions by day",
        "Estimated cost of each feature",
    ] {
        assert_contains(&page, part);
    }
    let open = link(&page, "/incidents/");
    drop(hurt);

    flights.next(SOUND);
    flights.world.scan();
    let served = Served::start(&flights.world, &[]).after_a_pass();
    let get = |path: &str| served.get(path, &[]).is(200).body;
    let listed = link(&get("/incidents/resolved"), "/incidents/urn");
    assert_contains(&get(&model), &listed);
    for path in [&open, &listed] {
        for part in [
            "lasted 60 h",
            "distribution recovered",
            "Resolved an incident",
            "When it began",
            "has lost",
        ] {
            assert_contains(&get(path), part);
        }
    }

    let dataset = get(&link(&get(&model), "/dataset?"));
    let worst = link(&dataset, "/column?");
    assert!(worst.ends_with("show=delay"), "{worst}");
    assert_contains(&dataset, "Failing: 1 day");
    assert_contains(&get(&worst), "PSI by day");
    served.get(&format!("{worst}x"), &[]).is(404);
}
