//! What DataHub's own pages, and an agent with only its GraphQL, can read.

use serde_json::{Value, json};

use super::documented_query;
use crate::support::{assert_contains, world::World};

const VERSIONS: [&str; 4] = ["1.3", "1.6", "1.7.0", "1.7"];

/// Asks once the indexes have caught up.
fn ask(world: &World, query: &str, variables: Value) -> Value {
    world.calm();
    world.server().graphql(query, variables)
}

#[test]
#[ignore = "needs DATAFORGE_TEST_DOUBLE"]
fn the_documented_query_finds_a_models_incidents_on_every_version() {
    let query = documented_query();
    for version in VERSIONS {
        let mut world = World::on_double(&["--version", version]);
        let [raw, orders, configured, unrelated] =
            ["raw", "orders", "configured", "unrelated"].map(|name| world.table(name));
        world.upstreams(&orders, &[&raw]);
        let model = world.model("churn", &[&orders]);
        world.model("forecast", &[&unrelated]);
        world.config(&format!(
            "[[model]]\nmatch = 'churn'\ninputs = ['{configured}']"
        ));
        for table in [&raw, &configured, &unrelated] {
            world.modified(table, 30);
        }
        world.scan();

        let answer = ask(&world, query, json!({"model": model}));
        let datasets = |part: &str| -> Vec<Value> {
            let hits = answer[part]["searchResults"].as_array().unwrap().iter();
            let names_model =
                |hit: &&Value| hit["entity"]["incidents"].to_string().contains(&model);
            hits.filter(names_model)
                .map(|hit| hit["entity"]["urn"].clone())
                .collect()
        };
        assert_eq!(datasets("upstream"), [&*raw], "{version}");
        assert_eq!(datasets("anywhere"), [&*configured, &raw], "{version}");
    }
}

#[test]
#[ignore = "needs DATAFORGE_TEST_DOUBLE"]
fn the_quality_tab_shows_each_check_through_lag_and_refusals() {
    let query = "query($urn: String!) { dataset(urn: $urn) { health { type status } assertions { assertions { urn
        runEvents { runEvents { result { type nativeResults { key value } } } } } } } }";
    for version in VERSIONS {
        let mut world = World::on_double(&["--version", version, "--index-lag", "0.3"]);
        let orders = world.table("orders");
        world.model("churn", &[&orders]);
        world.calm();
        world.scan();
        world.modified(&orders, 30);
        world.scan();
        world.sandbox.env("DATAHUB_ASSERTIONS", true);
        world.inject(json!({"kind": 403, "count": 100, "writes_only": true}));
        assert_contains(
            &world.scan().json["warnings"].to_string(),
            "grant EDIT_ENTITY_ASSERTIONS",
        );
        world.calm();
        assert_eq!(world.scan().json["warnings"], json!([]), "{version}");

        let dataset = ask(&world, query, json!({"urn": orders}))["dataset"].take();
        let health = dataset["health"].as_array().unwrap();
        assert!(health.contains(&json!({"type": "ASSERTIONS", "status": "FAIL"})));
        let assertions = dataset["assertions"]["assertions"].as_array().unwrap();
        assert_eq!(assertions.len(), 2, "{version}");
        let incident = world.only_incident();
        let linked =
            (assertions.iter()).find(|it| it["urn"] == incident.info["source"]["sourceUrn"]);
        let events = linked.unwrap()["runEvents"]["runEvents"]
            .as_array()
            .unwrap();
        assert_eq!(
            (events.len(), &events[0]["result"]["type"]),
            (1, &json!("FAILURE"))
        );
        assert_contains(&events[0].to_string(), &incident.urn);

        world.wait(1);
        world.scan();
        assert_eq!(world.writes_sent(), [Value::Null; 0], "{version}");
    }
}
