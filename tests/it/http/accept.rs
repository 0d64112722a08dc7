//! An acceptance applies to the fault that was shown, and to nothing else.

use serde_json::{Value, json};

use crate::{
    catalog::rows::{Load, SHIFTED, UNTIMED, USUAL, write},
    support::{
        assert_contains,
        client::{Answer, Served},
        world::{COLUMNS, World},
    },
};

/// A table whose `amount` has drifted and whose `id` is gone, and the drift as the API shows it.
fn shown() -> (World, Served, Value) {
    let mut world = World::on_files();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.config(UNTIMED);
    write(&world, "orders.csv", USUAL);
    world.scan();
    world.wait(1);
    write(&world, "orders.csv", SHIFTED);
    world.columns(&orders, &COLUMNS[1..]);
    let served = Served::start(&world, &[]).after_a_pass();
    let mut list = served
        .get("/api/v1/incidents?check=distribution", &[])
        .json();
    (world, served, list["incidents"][0].take())
}

fn accept(served: &Served, fault: &Value) -> Answer {
    let path = format!("/api/v1/incidents/{}/accept", fault["id"].as_str().unwrap());
    let body = json!({"version": fault["version"]}).to_string();
    served.post(&path, &[("content-type", "application/json")], &body)
}

#[test]
fn accepting_drift_leaves_a_removed_column_failing() {
    let (world, served, drift) = shown();
    accept(&served, &drift).is(200);
    let open = world.open_incidents();
    assert_eq!(
        (open.len(), &open[0].info["type"]),
        (1, &json!("DATA_SCHEMA"))
    );
}

#[test]
fn data_that_has_changed_since_it_was_shown_is_not_accepted() {
    let (world, served, drift) = shown();
    for amount in [None, Some(5000.0)] {
        write(&world, "orders.csv", Load { amount, ..USUAL });
        assert_contains(
            &accept(&served, &drift).is(409).body,
            "has changed since it was shown",
        );
        assert_eq!(world.open_incidents().len(), 2);
    }
}
