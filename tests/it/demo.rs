use serde_json::{Value, json};

use crate::support::{Sandbox, assert_contains};

#[test]
fn the_demo_breaks_and_recovers_and_touches_nothing_of_the_users() {
    let mut sandbox = Sandbox::new();
    sandbox.write("dataforge.toml", "not even TOML");
    sandbox
        .env("AGENT_DRY_RUN", "true")
        .env("DATAHUB_GMS_URL", "not a URL");
    let acts = sandbox.run(&["demo", "--format", "json"]).exits(0).json()["acts"].take();
    let open = |act: usize| -> Vec<Value> {
        let mut types: Vec<_> = acts[act]["incidents"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["type"].clone())
            .collect();
        types.sort_by_key(Value::to_string);
        types
    };
    assert_eq!(
        (&acts[1]["scan"]["findings"], &acts[1]["scan"]["unknown"]),
        (&json!([]), &json!([]))
    );
    assert_eq!(open(2), ["DATA_SCHEMA", "FIELD", "FIELD", "FRESHNESS"]);
    assert_eq!(acts[3]["scan"]["writes"], json!([]));
    assert_eq!(
        (open(4).len(), &acts[4]["scan"]["actions"]["resolved"]),
        (0, &json!(4))
    );
    let description = &acts[5]["repair"]["docs"][0];
    assert_eq!(
        (open(5), &description["verdict"]),
        (vec![json!("DATA_SCHEMA")], &json!("stale"))
    );
    assert_eq!(
        description["changes"][0]["entity"],
        acts[5]["incidents"][0]["entity"]
    );
    assert!(!sandbox.path(".dataforge").exists());
    let flights = [6, 7, 8, 9].map(|act| open(act).len());
    assert_eq!(flights, [0, 1, 1, 0]);
    let text = sandbox.run(&["demo"]).exits(0).stdout;
    for words in [
        "passenger_count",
        "`flight_delay` has lost about",
        "PSI",
        "That is measured",
    ] {
        assert_contains(&text, words);
    }
}

#[test]
fn an_export_overwrites_only_an_earlier_export() {
    let sandbox = Sandbox::new();
    let scan = [
        "scan",
        "--config",
        "story/dataforge.toml",
        "--catalog",
        "story/catalog.json",
    ];
    sandbox.run(&["demo", "--export", "story"]).exits(0);
    sandbox.run(&scan).exits(0);
    sandbox
        .run(&["demo", "--export", "story", "--faults"])
        .exits(0);
    assert_contains(&sandbox.run(&scan).exits(1).stdout, "4 raised");
    assert_contains(
        &sandbox.run(&["demo", "--export", "."]).exits(2).stderr,
        "holds other files",
    );
}
