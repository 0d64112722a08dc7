//! A process that is killed, and a server that lags or hangs.

use std::{collections::BTreeMap, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use reqwest::Method;

use super::{relay::Stall, watch, watched};
use crate::support::{
    assert_contains,
    background::{Background, eventually},
    world::COLUMNS,
};

#[test]
fn queued_messages_outlive_any_number_of_kills_and_keep_their_order() {
    let (mut world, relay, _) = watched();
    let tables: Vec<_> = (0..8)
        .map(|number| world.table(&format!("t{number}")))
        .collect();
    world.model(
        "wide",
        &tables.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    relay.wire().disruption.stall = Some(("/hook", Stall::Silent));
    for age in [30, 0] {
        tables.iter().for_each(|table| world.modified(table, age));
        let watch = watch(&world, "1h");
        eventually("a pass", || !watch.stdout().is_empty());
    }
    relay.wire().disruption.stall = None;
    let mut random = StdRng::seed_from_u64(1);
    for round in 0..8 {
        let requests = relay.wire().requests;
        let process = if round % 2 == 0 {
            watch(&world, "1h")
        } else {
            Background::start(world.command(&["scan"]))
        };
        eventually("a request", || relay.wire().requests > requests);
        std::thread::sleep(Duration::from_millis(random.random_range(0..40)));
        drop(process);
    }
    world.scan_writes_nothing();
    let (mut deliveries, mut events) =
        (relay.wire().webhooks.clone(), BTreeMap::<_, Vec<_>>::new());
    deliveries.dedup_by_key(|hook| hook["delivery"].clone());
    deliveries.iter().for_each(|hook| {
        events
            .entry(hook["subject"].as_str())
            .or_default()
            .push(&hook["event"])
    });
    assert_eq!(
        events.into_values().collect::<Vec<_>>(),
        [["raised", "resolved"]; 8]
    );
}

#[test]
fn an_index_that_still_lists_an_earlier_incident_does_not_bring_its_acceptance_back() {
    let (mut world, _relay, orders) = watched();
    world.columns(&orders, &COLUMNS[1..]);
    world.scan();
    world.server().control(Method::POST, "flush", None);
    world.resolve_by_hand(&world.only_incident(), "NO_ACTION_REQUIRED");
    world.columns(&orders, COLUMNS);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    world.run(&["accept", &orders]).exits(0);
    assert!(world.scan_writes_nothing().passed(&orders, "schema"));
}

#[test]
fn a_server_that_hangs_or_drips_fails_the_pass_and_the_next_one_carries_on() {
    let (mut world, relay, orders) = watched();
    world.sandbox.env("DATAHUB_TIMEOUT_SECONDS", 1);
    world.columns(&orders, &COLUMNS[1..]);
    for stall in [
        ("/config", Stall::Silent),
        ("batchGet", Stall::Drip),
        ("If-Version-Match", Stall::Drip),
    ] {
        relay.wire().disruption.stall = Some(stall);
        let run = world.run(&["scan"]).exits(2);
        assert_contains(&run.stderr, "did not answer in time");
    }
    relay.wire().disruption.stall = None;
    world.sandbox.env("DATAHUB_TIMEOUT_SECONDS", 30);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    assert_eq!(relay.wire().webhooks.len(), 1);
}

#[test]
#[ignore = "waits out the time that a pass gets to finish"]
fn a_watch_outlasts_a_hung_server_and_can_be_stopped_meanwhile() {
    let (mut world, relay, orders) = watched();
    world.sandbox.env("DATAHUB_TIMEOUT_SECONDS", 10);
    let watch = watch(&world, "0.2");
    eventually("a pass", || !watch.stdout().is_empty());
    relay.wire().disruption.stall = Some(("DatasetActivity", Stall::Silent));
    eventually("a failed pass", || {
        watch.stderr().contains("did not answer in time")
    });
    world.modified(&orders, 30);
    relay.wire().disruption.stall = None;
    eventually("the incident", || world.incidents().len() == 1);
    relay.wire().disruption.stall = Some(("", Stall::Drip));
    let requests = relay.wire().requests;
    eventually("a hung request", || relay.wire().requests > requests);
    assert_eq!(watch.stop(), Some(0));
}

#[test]
fn a_kill_after_a_lost_state_does_not_hide_the_return_of_a_fault_that_a_person_resolved() {
    let (mut world, relay, orders) = watched();
    let payments = world.table("payments");
    world.model("fraud", &[&payments]);
    world.columns(&orders, &COLUMNS[1..]);
    world.scan();
    world.resolve_by_hand(&world.only_incident(), "FIXED");
    world.columns(&orders, COLUMNS);
    world.lose_state();

    // The pass has saved its baselines by the time that it writes this incident.
    world.modified(&payments, 30);
    relay.wire().writes.clear();
    relay.wire().disruption.stall = Some(("If-Version-Match", Stall::Silent));
    let scan = Background::start(world.command(&["scan"]));
    eventually("a write", || !relay.wire().writes.is_empty());
    drop(scan);
    relay.wire().disruption.stall = None;
    assert_eq!(world.scan().actions(), [1, 0, 0]);

    world.wait(1);
    world.columns(&orders, &COLUMNS[1..]);
    assert!(world.scan().finding(&orders, "schema")["incident"].is_string());
}

#[test]
fn the_watcher_resolves_a_repair_that_a_scan_raised_before_the_index_shows_it() {
    let (mut world, _relay, orders) = watched();
    world.columns(&orders, &COLUMNS[1..]);
    world.scan();
    world.resolve_by_hand(&world.only_incident(), "FIXED");
    world.columns(&orders, &[COLUMNS[1], COLUMNS[2], ("note", "VARCHAR")]);
    let laptop = world.laptop("");
    world.scan_in(&laptop, &[]);
    world.scan_writes_nothing();
    world.columns(&orders, COLUMNS);
    assert_eq!(world.scan_in(&laptop, &[]).actions(), [0, 0, 0]);
    world.wait(24);
    world.modified(&orders, 0);
    assert_eq!(world.scan_in(&laptop, &[]).actions(), [1, 0, 0]);
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn a_scan_that_once_had_an_incident_there_leaves_the_tag_of_one_that_is_not_indexed_yet() {
    let (mut world, _relay, orders) = watched();
    let model = world.urn("mlModel", "mlflow", "churn");
    let laptop = world.laptop("[[dataset]]\nfreshness = '48h'");
    world.scan_in(&laptop, &[]);
    world.columns(&orders, &COLUMNS[1..]);
    world.scan_in(&laptop, &[]);
    world.resolve_by_hand(&world.only_incident(), "FIXED");
    world.wait(1);
    world.modified(&orders, 30);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    world.scan_in(&laptop, &[]);
    assert!(world.is_tagged(&model));
}

#[test]
fn a_scan_waits_a_pass_with_a_fault_below_an_incident_that_it_cannot_read() {
    let (mut world, relay, orders) = watched();
    let mart = world.table("mart");
    world.upstreams(&mart, &[&orders]);
    world.model("fraud", &[&mart]);
    world.modified(&orders, 30);
    world.modified(&mart, 30);
    world.server().control(Method::POST, "flush", None);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    world.server().control(Method::POST, "flush", None);
    relay.wire().disruption.unreadable = vec![world.only_incident().urn];
    world.modified(&orders, 0);
    let mut laptop = world.laptop("");
    laptop.env("DATAHUB_GMS_URL", relay.url());
    for raised in [0, 1] {
        let run = world.run_in(&laptop, &["scan", "--format", "json"]);
        assert_eq!(run.json()["actions"]["raised"], raised);
        world.wait(1);
    }
}
