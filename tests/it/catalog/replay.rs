//! `replay` runs the present config over the past, and writes nothing.

use serde_json::{Value, json};

use super::rows::{Load, SHIFTED, USUAL, next_day, timed};
use crate::support::{assert_contains, world::World};

fn replay(world: &World, since: &str) -> Value {
    let run = world.run(&["replay", "--since", since, "--format", "json"]);
    serde_json::from_str(&run.exits(0).stdout).unwrap()
}

#[test]
fn it_gives_the_incidents_that_daily_scans_gave_and_leaves_no_trace() {
    let (mut world, orders) = timed(21, |_| USUAL);
    // The scans and the replay see the same rows only if no row of the day itself has come.
    world.now = super::rows::midnight(&world, 0);
    world.wait(7);
    world.scan();
    let mut scanned: Vec<Value> = Vec::new();
    for day in 1..=12 {
        let load = match day {
            3..6 => SHIFTED,
            11.. => Load {
                amount: None,
                ..USUAL
            },
            _ => USUAL,
        };
        next_day(&mut world, &orders, load);
        let report = world.scan();
        match report.actions() {
            [1, 0, 0] => {
                let finding = &report.findings()[0];
                scanned.push(json!({
                    "check": "distribution", "entity": orders, "severity": finding["severity"],
                    "title": finding["title"], "opened": world.now, "closed": null,
                }));
            }
            [0, 0, 1] => scanned.last_mut().unwrap()["closed"] = json!(world.now),
            other => assert_eq!(other, [0, 0, 0]),
        }
    }
    assert_eq!(scanned.len(), 2);
    let before = world.incidents();
    assert_eq!(replay(&world, "12d")["incidents"], json!(scanned));
    assert_eq!(world.incidents(), before);
    world.scan_writes_nothing();

    world.lose_state();
    let text = world.run(&["replay", "--since", "12d"]).exits(0).stdout;
    assert_contains(&text, "would have opened 2 incidents");
    assert_contains(&text, "still open");
}

#[test]
fn it_finds_a_stall_in_the_operations_that_datahub_holds() {
    let mut world = World::new();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    for days_ago in (0..30).filter(|days_ago| !(8..12).contains(days_ago)) {
        world.operation(&orders, "INSERT", days_ago * 24 + 1, days_ago * 24);
    }
    let incidents = replay(&world, "20d")["incidents"].take();
    assert_eq!(incidents.as_array().unwrap().len(), 1, "{incidents}");
    assert_eq!(incidents[0]["check"], "freshness");
    let closed = world.now - jiff::SignedDuration::from_hours(7 * 24);
    assert_eq!(incidents[0]["closed"], json!(closed));
    assert_eq!(world.incidents(), []);
}

#[test]
fn it_refuses_too_many_passes_and_says_when_it_could_check_nothing() {
    let world = World::on_files();
    let run = world.run(&["replay", "--since", "900d", "--every", "1h"]);
    assert_contains(&run.exits(2).stderr, "the limit is 10000");
    let run = world.run(&["replay", "--since", "3d"]);
    assert_contains(&run.exits(2).stderr, "nothing was checked");
}
