//! Names in place of URNs, and DataHub's display names in what is shown.

use serde_json::json;

use crate::support::{assert_contains, client::Served, world::World};

const GROUP: &str = "urn:li:mlModelGroup:(urn:li:dataPlatform:mlflow,4411,PROD)";

/// A version of the model "Churn risk", on one table.
fn version(world: &mut World, id: &str, table: &str) -> String {
    let feature = world.feature(id, "amount", &[table]);
    let properties = json!({"name": "Churn risk", "groups": [GROUP], "mlFeatures": [feature]});
    world.model_with(id, properties)
}

fn estate() -> (World, String, String) {
    let mut world = World::on_files();
    let orders = world.table("shop.orders");
    world.put(GROUP, "mlModelGroupProperties", json!({"name": "churn"}));
    let model = version(&mut world, "4411_1", &orders);
    (world, orders, model)
}

fn scanned(world: &World, name: &str) -> Vec<String> {
    let report = world.scan_with(&["--model", name]);
    let models = report.json["models"].as_array().unwrap().iter();
    models
        .map(|model| model["urn"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_model_is_found_by_any_of_its_names_before_and_after_a_pass() {
    let (world, orders, model) = estate();
    for _ in 0..2 {
        for name in ["4411_1", " churn RISK ", "churn", GROUP, &model] {
            assert_eq!(scanned(&world, name), [&*model], "{name}");
        }
        for name in ["shop.orders", "ORDERS"] {
            let explained = world
                .run(&["explain", name, "--format", "json"])
                .exits(0)
                .json();
            assert_eq!(explained["entity"], orders);
        }
        world.scan();
    }
}

#[test]
fn a_group_means_the_versions_in_use_now() {
    let (mut world, orders, first) = estate();
    world.scan();
    let second = version(&mut world, "4411_2", &orders);
    assert_eq!(scanned(&world, "churn"), [&*first, &second]);

    let refused = world.run(&["explain", "churn"]).exits(2);
    for candidate in [&first, &second] {
        assert_contains(&refused.stderr, &format!("\n- {candidate} (Churn risk)"));
    }
    assert_contains(&world.run(&["scan"]).stdout, "Churn risk (4411_2)");
    assert_eq!(scanned(&world, "Churn risk (4411_2)"), [&*second]);

    let archived = json!({"tags": [{"tag": "urn:li:tag:mlflow_archived"}]});
    world.put(&first, "globalTags", archived);
    assert_eq!(scanned(&world, "churn"), [&*second]);
    assert_eq!(scanned(&world, "Churn risk"), [&*second]);
}

#[test]
fn an_ambiguous_name_changes_nothing_and_siblings_are_not_ambiguous() {
    let (mut world, orders, _) = estate();
    let other = world.table("sales.orders");
    world.model("forecast", &[&other]);
    let twin = world.urn("dataset", "dbt", "shop.orders");
    world.put(
        &twin,
        "siblings",
        json!({"siblings": [orders], "primary": true}),
    );
    world.put(
        &orders,
        "siblings",
        json!({"siblings": [twin], "primary": false}),
    );
    world.scan();

    let refused = world.run(&["silence", "orders", "--for", "1h"]).exits(2);
    assert_contains(
        &refused.stderr,
        &format!("any of these 2; give a fuller name or the URN:\n- {other}\n- {orders}"),
    );
    assert_contains(&world.run(&["silence"]).stdout, "Nothing is silenced");
    let silence = world.run(&["silence", "shop.orders", "--for", "1h", "--format", "json"]);
    assert_eq!(silence.exits(0).json()["entity"], orders);
}

#[test]
fn only_what_is_near_is_suggested() {
    let (world, ..) = estate();
    let error = |arguments: &[&str]| world.run(arguments).exits(2).stderr;
    assert_contains(
        &error(&["accept", "shop.ordres"]),
        "did you mean `shop.orders`?",
    );
    assert!(error(&["accept", "invoices"]).ends_with("no model or dataset is named `invoices`\n"));
    world.config("[[dataset]]\nowner = 'ann'");
    assert_contains(
        &error(&["scan"]),
        "unknown key `owner`; the valid ones are match, ",
    );
    world.config("colour = 'red'");
    assert_contains(&error(&["scan"]), "`dataforge schema` lists the valid ones");
}

#[test]
fn display_names_and_figures_reach_the_incident_the_terminal_and_the_console() {
    let (mut world, orders, model) = estate();
    world.owners(&model, &["urn:li:corpuser:u1", "urn:li:corpGroup:g1"]);
    world.put(
        "urn:li:corpuser:u1",
        "corpUserInfo",
        json!({"active": true, "fullName": "On <Call>"}),
    );
    world.put(
        "urn:li:corpGroup:g1",
        "corpGroupInfo",
        json!({"displayName": "ML Platform"}),
    );
    world.modified(&orders, 30);
    world.scan();
    assert_contains(
        world.only_incident().description(),
        "- `Churn risk`, directly",
    );

    let explained = world.run(&["explain", "churn"]).exits(0).stdout;
    assert!(explained.starts_with("Churn risk (mlflow)"), "{explained}");
    let summary = world
        .only_incident()
        .description()
        .lines()
        .next()
        .unwrap()
        .replace("**", "");
    assert_contains(&explained, &summary);
    for (name, count) in [("churn", 1), ("orders", 1)] {
        let listed = world
            .run(&["incidents", name, "--format", "json"])
            .exits(0)
            .json();
        assert_eq!(listed["incidents"].as_array().unwrap().len(), count);
    }

    let served = Served::start(&world, &[]).after_a_pass();
    let page = served.get("/models", &[]).is(200).body;
    for name in ["Churn risk", "On &#60;Call&#62;", "ML Platform"] {
        assert_contains(&page, name);
    }
}

#[test]
fn a_description_is_verified_by_its_entitys_name() {
    let (mut world, orders, _) = estate();
    world.put(
        &orders,
        "editableDatasetProperties",
        json!({"description": "One `amount` a row."}),
    );
    world.run(&["docs", "verify-doc", "orders"]).exits(0);
    let status = world.run(&["docs", "status", "shop.orders", "--format", "json"]);
    assert_eq!(status.exits(0).json()["docs"][0]["doc"], orders);
}

#[test]
fn a_new_owner_is_named_at_once_and_a_renamed_one_within_a_day() {
    let (mut world, _, model) = estate();
    world.scan();
    let owner = "urn:li:corpGroup:renamed";
    world.owners(&model, &[owner]);
    let mut shown_after = |hours, name: &str| {
        world.wait(hours);
        world.put(owner, "corpGroupInfo", json!({"displayName": name}));
        let served = Served::start(&world, &[]).after_a_pass();
        served.get("/models", &[]).is(200).body
    };
    assert_contains(&shown_after(1, "ML Platform"), "ML Platform");
    assert_contains(&shown_after(23, "AI Platform"), "AI Platform");
}
