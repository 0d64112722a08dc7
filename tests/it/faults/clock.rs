//! A clock that jumps.

use jiff::{SignedDuration, Timestamp};
use rusqlite::Connection;

use super::{watch, watched};
use crate::support::{
    assert_contains,
    background::eventually,
    world::{COLUMNS, World},
};

fn state(world: &World) -> Connection {
    Connection::open(world.sandbox.path(".dataforge/state/state.db")).unwrap()
}

#[test]
fn nothing_is_judged_while_the_clock_disagrees_with_datahubs() {
    let (world, relay, orders) = watched();
    for hours in [-2, 24 * 365] {
        relay.wire().disruption.clock = Some(Timestamp::now() + SignedDuration::from_hours(hours));
        for command in [
            &["scan"][..],
            &["accept", &orders],
            &["silence", &orders, "--for", "1h", "--reason", "a"],
        ] {
            assert_contains(
                &world.sandbox.run(command).exits(2).stderr,
                "this machine's clock says",
            );
        }
    }
    assert_eq!(relay.wire().writes, [""; 0]);
    relay.wire().disruption.clock = Some(Timestamp::now() + SignedDuration::from_mins(30));
    world.sandbox.run(&["scan", "--fail-on", "never"]).exits(0);
}

#[test]
fn a_clock_that_goes_back_resolves_nothing() {
    let (mut world, _relay, orders) = watched();
    world.modified(&orders, 72);
    world.scan();
    for hours in [-60, -24 * 365] {
        world.wait(hours);
        let report = world.scan_writes_nothing();
        assert_eq!(report.json["models"][0]["status"], "unknown");
        world.wait(-hours);
    }
    assert_eq!(world.scan_writes_nothing().code, 1);
}

#[test]
fn what_was_stamped_under_a_clock_that_ran_ahead_hides_nothing_afterwards() {
    let (mut world, _relay, orders) = watched();
    let (start, events) = (world.now, world.table("events"));
    world.model("fraud", &[&events]);
    world.wait(24 * 365);
    world.scan();
    world
        .run(&["silence", &events, "--for", "1h", "--reason", "migration"])
        .exits(0);

    world.now = start + SignedDuration::from_hours(1);
    [&orders, &events]
        .into_iter()
        .for_each(|table| world.modified(table, 0));
    assert_eq!(world.scan().code, 0);
    assert_eq!(world.open_incidents(), []);
    world.wait(30);
    world.modified(&orders, 0);
    world.modified(&events, 30);
    world.columns(&events, &COLUMNS[1..]);
    assert_eq!(world.scan().actions(), [2, 0, 0]);
}

#[test]
fn a_jump_ahead_wipes_no_history() {
    let (mut world, _relay, orders) = watched();
    world.sandbox.env("DATAFORGE_RETENTION_DAYS", 30);
    world.columns(&orders, &COLUMNS[1..]);
    world.scan();
    let sql = "SELECT count(*) FROM audit WHERE body LIKE '%Raised%removed%'";
    for (days, kept) in [(60, 1), (-60, 1), (8, 1), (8, 1), (8, 1), (8, 0)] {
        world.wait(24 * days);
        world.scan();
        assert_eq!(
            state(&world).query_row(sql, [], |row| row.get(0)),
            Ok(kept),
            "after {days} days"
        );
    }
}

#[test]
fn messages_that_were_queued_under_a_wrong_clock_go_out_in_order() {
    let (mut world, relay, orders) = watched();
    relay.wire().disruption.stall = Some(("/hook", super::relay::Stall::Silent));
    for age in [30, 0] {
        world.modified(&orders, age);
        let watch = watch(&world, "1h");
        eventually("a pass", || !watch.stdout().is_empty());
        drop(watch);
        // The watch may or may not have queued its upkeep of proposals by now.
        let ahead = "UPDATE jobs SET position = position + 1e13, retry_at = position / 1000 + 1e10 \
                     WHERE kind = 'notification'";
        if age > 0 {
            assert_eq!(state(&world).execute(ahead, []), Ok(1));
        }
    }
    relay.wire().disruption.stall = None;
    let _watch = watch(&world, "1h");
    // A request from a watch that was killed may still arrive, as a repeat.
    let events = || {
        let mut hooks = relay.wire().webhooks.clone();
        hooks.dedup_by_key(|hook| hook["delivery"].clone());
        Vec::from_iter(hooks.iter().map(|hook| hook["event"].clone()))
    };
    eventually("both messages", || events().len() == 2);
    assert_eq!(events(), ["raised", "resolved"]);
}
