use serde_json::json;

use super::documented_query;
use crate::support::{Sandbox, world::World};

#[test]
#[ignore = "needs the stand-in"]
fn the_documented_query_returns_the_incident_and_models_are_attached_where_allowed() {
    let query = documented_query();
    for (version, is_attached) in [
        ("1.3", false),
        ("1.6", false),
        ("1.7.0", true),
        ("1.7", true),
    ] {
        let mut world = World::on_double(&["--version", version]);
        let orders = world.table("orders");
        let model = world.model("churn", &[&orders]);
        world.modified(&orders, 30);
        world.scan();
        let data = world.server().graphql(query, json!({"model": model}));
        let incident = world.only_incident();
        assert_eq!(
            data["upstream"]["searchResults"][0]["entity"]["incidents"]["incidents"][0]["description"],
            incident.description()
        );
        assert_eq!(
            data["mlModel"]["tags"]["tags"][0]["tag"]["urn"],
            crate::support::world::AT_RISK
        );
        assert_eq!(
            incident.info["entities"],
            if is_attached {
                json!([orders, model])
            } else {
                json!([orders])
            },
            "{version}"
        );
        assert!(
            world
                .writes_sent()
                .iter()
                .all(|write| write["outcome"] != "refused" && write["warnings"] == json!([]))
        );
    }
}

#[test]
#[ignore = "needs the stand-in"]
fn the_public_files_scan_the_same_offline_as_loaded_into_a_server() {
    let folder = std::env::var("DATAFORGE_TEST_DATA").unwrap();
    let names = [
        "bootstrap_mce",
        "mlflow_mcps_golden",
        "feast_repository_mces_golden",
        "showcase-ecommerce/01-definitions",
        "showcase-ecommerce/02-data",
    ];
    let files = names.map(|name| format!("{folder}/{name}.json"));
    let mut world =
        World::on_double(&[&["--load"], &files.each_ref().map(String::as_str)[..]].concat());
    world.now = jiff::Timestamp::now();
    let online = world.scan().json;
    let arguments: Vec<_> = files
        .iter()
        .flat_map(|file| ["--catalog", file])
        .chain(["scan", "--format", "json"])
        .collect();
    // MLflow's model is archived, and nothing under the other can be checked.
    let offline = Sandbox::new().run(&arguments).exits(2).json();
    assert_eq!(online["models"].as_array().unwrap().len(), 1);
    assert_eq!(
        (&online["models"], &online["unknown"]),
        (&offline["models"], &offline["unknown"])
    );
}
