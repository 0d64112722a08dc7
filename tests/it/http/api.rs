use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::openapi::Described;
use crate::support::{assert_contains, background::eventually, client::Served, world::World};

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// Follows `next` to the end.
fn every(api: &Described, name: &str, query: &str) -> Vec<Value> {
    let (mut items, mut next) = (Vec::new(), json!(format!("/api/v1/{name}?{query}")));
    while let Some(path) = next.as_str() {
        let page = api.get(&format!("/{name}"), path);
        items.extend(
            page[if name == "audit" { "entries" } else { name }]
                .as_array()
                .unwrap()
                .clone(),
        );
        next = page["next"].clone();
    }
    items
}

#[test]
fn lists_are_paged_filtered_and_agree_with_the_catalog() {
    let mut world = World::on_files();
    let tables = ["a", "b", "c", "d"].map(|name| world.table(name));
    let models: Vec<_> = tables
        .iter()
        .zip(1..)
        .map(|(it, n)| world.model(&format!("team/m{n}"), &[it]))
        .collect();
    world.model_with("blind", json!({}));
    tables[..3]
        .iter()
        .for_each(|table| world.modified(table, 30));
    let served = Served::start(&world, &[]).after_a_pass();
    let api = Described::new(&served);

    let statuses: Vec<_> = every(&api, "models", "limit=2")
        .iter()
        .map(|model| model["status"].clone())
        .collect();
    assert_eq!(statuses, ["failing", "failing", "failing", "unknown", "ok"]);
    assert_eq!(every(&api, "models", "status=failing&limit=1").len(), 3);
    assert_eq!(every(&api, "models", "q=TEAM%2Fm4")[0]["urn"], models[3]);
    assert_eq!(
        api.get("/models", &format!("/api/v1/models?offset={}", usize::MAX))["total"],
        5
    );

    let mut listed: Vec<_> = every(&api, "incidents", "limit=2")
        .iter()
        .map(|it| it["incident"].to_string())
        .collect();
    listed.sort();
    assert_eq!(
        listed,
        world
            .open_incidents()
            .iter()
            .map(|it| json!(it.urn).to_string())
            .collect::<Vec<_>>()
    );
    let hurting = every(
        &api,
        "incidents",
        &format!("check=freshness&model={}", encoded(&models[0])),
    );
    assert_eq!(
        (hurting.len(), &hurting[0]["entity"]),
        (1, &json!(tables[0]))
    );
    let by_urn = format!(
        "/api/v1/incidents/{}",
        hurting[0]["incident"].as_str().unwrap()
    );
    assert_eq!(api.get("/incidents/{id}", &by_urn), hurting[0]);
    for urn in [encoded(&models[0]), models[0].clone()] {
        assert_eq!(
            api.get("/models/{urn}", &format!("/api/v1/models/{urn}"))["incidents"],
            json!(hurting)
        );
    }

    let trail = every(&api, "audit", "limit=1");
    assert_eq!(trail, every(&api, "audit", ""));
    let count = |words: &str| {
        trail
            .iter()
            .filter(|entry| entry["summary"].to_string().contains(words))
            .count()
    };
    assert_eq!(
        [count("Raised an incident"), count("tagged it as at risk")],
        [3, 3]
    );
    assert_eq!(
        every(&api, "audit", &format!("entity={}", encoded(&tables[1]))).len(),
        1
    );

    let metrics = served.get("/metrics", &[]).is(200).body;
    assert!(metrics.lines().all(|line| {
        line.trim_start_matches("# HELP ")
            .trim_start_matches("# TYPE ")
            .starts_with("dataforge_")
    }));
    for line in [
        &format!(
            "dataforge_last_good_pass_timestamp_seconds {}",
            world.now.as_second()
        ),
        "dataforge_models{status=\"failing\"} 3",
        r#"dataforge_model_status{model="team/m1",platform="mlflow",env="PROD",status="failing"} 1"#,
        "dataforge_models_omitted 0",
        "dataforge_open_incidents 3",
        "dataforge_passes_total{result=\"ok\"} 1",
        "dataforge_passes_overdue 0",
        "dataforge_leader 1",
    ] {
        assert_contains(&metrics, &format!("\n{line}\n"));
    }
    let rules = include_str!("../../../deploy/alerts.yml");
    for name in rules
        .split(|c: char| !c.is_ascii_lowercase() && c != '_')
        .filter(|it| it.starts_with("dataforge_"))
    {
        assert_contains(&metrics, &format!("# TYPE {name} "));
    }
}

#[test]
fn a_stale_document_is_listed() {
    let mut world = World::on_files();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.put(
        &orders,
        "editableDatasetProperties",
        json!({"description": "One `amount` for each order."}),
    );
    world.run(&["docs", "verify-doc", &orders]).exits(0);
    world.columns(&orders, &[("id", "BIGINT")]);
    let served = Served::start(&world, &[]);
    let api = Described::new(&served);
    eventually("the stale document", || {
        every(&api, "docs", "verdict=stale").len() == 1
    });
    assert_eq!(every(&api, "docs", "verdict=fresh"), [json!(null); 0]);
}

#[test]
fn bad_requests_get_json_that_names_the_cause() {
    let world = super::stale_world();
    let served = Served::start(&world, &[]).after_a_pass();
    for (path, status, cause) in [
        ("models?limit=1001", 400, "from 1 to 1000"),
        ("models?limit=0", 400, "from 1 to 1000"),
        ("models?offset=-1", 400, "offset"),
        ("models?status=red", 400, "`failing`"),
        ("models?stauts=ok", 400, "stauts"),
        ("models/churm", 404, "did you mean `churn`"),
        ("models/urn:li:mlModel:churn", 400, "not a DataHub URN"),
        (
            "models/urn:li:mlModel:(urn:li:dataPlatform:mlflow,gone,PROD)",
            404,
            "gone",
        ),
        ("incidents/none", 404, "none"),
        ("audit?before=%00", 400, "before"),
        ("proposals/none", 404, "none"),
        ("proposals/none/approve", 405, "method"),
        ("nothing", 404, "openapi.json"),
    ] {
        assert_contains(
            served
                .get(&format!("/api/v1/{path}"), &[])
                .is(status)
                .json()["error"]
                .as_str()
                .unwrap(),
            cause,
        );
    }
    for (path, body, status, cause) in [
        ("none/approve", "", 404, "none"),
        ("none/bless", "", 400, "`approve`"),
        ("decisions", "{", 400, "JSON"),
        (
            "decisions",
            r#"{"decision": "reject", "ids": []}"#,
            400,
            "ids",
        ),
    ] {
        let answer = served
            .post(&format!("/api/v1/proposals/{path}"), &[], body)
            .is(status);
        assert_contains(answer.json()["error"].as_str().unwrap(), cause);
    }
}

#[test]
fn on_call_work_is_done_by_name_and_shows_in_the_history() {
    let mut world = World::on_files();
    let orders = world.table("shop.orders");
    world.model("churn", &[&orders]);
    world.scan();
    world.columns(&orders, &[("id", "BIGINT")]);
    let served = Served::start(&world, &[]).after_a_pass();
    let api = Described::new(&served);
    let silence = |body, status| api.post("/silences", "/api/v1/silences", &body, status);

    silence(
        json!({"entity": "orders", "for": "soon", "reason": "migration"}),
        400,
    );
    silence(json!({"entity": "orders", "for": "2h", "reason": " "}), 400);
    silence(
        json!({"entity": orders.replace("shop", "typo"), "for": "2h", "reason": "x"}),
        404,
    );
    let made = silence(
        json!({"entity": "orders", "for": "2h", "reason": "migration", "actor": "bot"}),
        200,
    );
    assert_eq!(made["entity"], orders);
    assert_eq!(
        api.get("/silences", "/api/v1/silences")["silences"],
        json!([made])
    );
    assert_contains(&world.run(&["silence"]).stdout, "migration");
    for status in [200, 404] {
        served.delete("/api/v1/silences?entity=orders").is(status);
    }

    let fault = &api.get("/incidents", "/api/v1/incidents?model=churn")["incidents"][0];
    let path = format!("/api/v1/incidents/{}/accept", fault["id"].as_str().unwrap());
    api.post(
        "/incidents/{id}/accept",
        &path,
        &json!({"version": "other"}),
        409,
    );
    api.post(
        "/incidents/{id}/accept",
        &path,
        &json!({"version": fault["version"]}),
        200,
    );
    assert!(!world.only_incident().is_open());

    let history = api
        .get("/history", "/api/v1/history?entity=churn")
        .to_string();
    for part in [
        "schema failed",
        "api:bot",
        "Lifted its silence",
        "Accepted its schema",
    ] {
        assert_contains(&history, part);
    }
}

#[test]
fn series_for_models_are_bounded_and_a_failing_model_keeps_its_own() {
    let mut world = World::on_files();
    let orders = world.table("orders");
    world.model(r#"z "quoted" \"#, &[&orders]);
    world.modified(&orders, 30);
    for number in 0..1005 {
        world.model_with(&format!("m{number}"), json!({}));
    }
    let served = Served::start(&world, &[]).after_a_pass();
    let metrics = served.get("/metrics", &[]).is(200).body;
    assert_eq!(metrics.matches("\ndataforge_model_status{").count(), 1000);
    assert_contains(&metrics, "\ndataforge_models_omitted 6\n");
    assert_contains(
        &metrics,
        r#"{model="z \"quoted\" \\",platform="mlflow",env="PROD",status="failing"} 1"#,
    );
}
