//! A state that is damaged, rolled back or out of room.

use std::{fs, path::PathBuf, process::Command};

use reqwest::Method;
use rusqlite::Connection;
use serde_json::json;

use super::{relay::Relay, watch, watched};
use crate::support::{
    Run,
    background::eventually,
    world::{COLUMNS, World},
};

const PAGE: usize = 4096;

fn database(world: &World) -> PathBuf {
    world.sandbox.path(".dataforge/state/state.db")
}

/// A dropped column with its incident, and the state's bytes.
fn broken() -> (World, Relay, Vec<u8>) {
    let (mut world, relay, orders) = watched();
    world.columns(&orders, &COLUMNS[1..]);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    relay.wire().writes.clear();
    let bytes = fs::read(database(&world)).unwrap();
    (world, relay, bytes)
}

fn put_back(world: &World, bytes: &[u8]) {
    world.lose_state();
    world.sandbox.write(".dataforge/state/state.db", bytes);
}

#[test]
fn a_damaged_file_is_refused_with_the_remedy_or_does_no_harm() {
    let (world, relay, whole) = broken();
    let with_garbage = |page: usize| {
        let mut bytes = whole.clone();
        bytes[page * PAGE..][..PAGE].fill(0xa5);
        bytes
    };
    let cuts =
        [0, 50, PAGE, whole.len() / 2, whole.len() - 1].map(|length| whole[..length].to_vec());
    let mut refusals = 0;
    for bytes in cuts
        .into_iter()
        .chain((0..whole.len() / PAGE).map(with_garbage))
    {
        put_back(&world, &bytes);
        let run = world.run(&["scan"]);
        let is_refused = run.code == 2 && run.stderr.contains("from a backup");
        assert!(is_refused || run.code == 1, "{run:?}");
        refusals += usize::from(is_refused);
    }
    assert!(refusals > 5);
    world.lose_state();
    assert_eq!(world.scan().code, 1);
    let wire = relay.wire();
    assert_eq!((wire.writes.len(), wire.webhooks.len()), (0, 1));
}

#[test]
fn a_damaged_row_is_named_and_the_given_statement_mends_it() {
    let (world, relay, whole) = broken();
    let execute = |sql: &str| {
        Connection::open(database(&world))
            .unwrap()
            .execute(sql, [])
            .unwrap()
    };
    let kinds = [
        "check:schema",
        "entity",
        "incident",
        "incident_notice",
        "index",
    ];
    let records = kinds
        .map(|kind| format!("UPDATE records SET body = substr(body, 1, 20) WHERE kind = '{kind}'"));
    let job = "INSERT INTO jobs VALUES ('server', 'notification', 'it''s', 'a', 0, '{', 0, 0, '')"
        .to_owned();
    for damage in records.iter().chain([&job]) {
        put_back(&world, &whole);
        assert_eq!(execute(damage), 1, "{damage}");
        let run = world.run(&["scan"]).exits(2);
        assert_eq!(execute(run.stderr.split('`').nth(1).unwrap()), 1, "{run:?}");
        assert_eq!(world.scan().code, 1);
    }
    let wire = relay.wire();
    assert_eq!((wire.writes.len(), wire.webhooks.len()), (0, 1));
}

#[test]
fn losing_the_write_ahead_log_brings_back_no_accepted_change_and_duplicates_nothing() {
    let (mut world, _relay, orders) = watched();
    world.columns(&orders, &COLUMNS[1..]);
    world.modified(&orders, 30);
    let watch = watch(&world, "1h");
    eventually("a pass", || !watch.stdout().is_empty());
    world.run(&["accept", &orders]).exits(0);
    drop(watch);
    let log = database(&world).with_extension("db-wal");
    assert!(fs::metadata(&log).unwrap().len() > 0);
    fs::remove_file(log).unwrap();
    let report = world.scan_writes_nothing();
    assert!(report.passed(&orders, "schema") && !report.passed(&orders, "freshness"));
}

/// No file may grow past `kilobytes`, and trying to is an error as on a full disk.
fn scan_within(world: &World, kilobytes: u32) -> Run {
    let (plain, mut shell) = (world.command(&["scan"]), Command::new("sh"));
    shell.arg("-c").arg(format!(
        "trap '' XFSZ; ulimit -f {}; exec \"$0\" \"$@\"",
        kilobytes * 2
    ));
    shell
        .arg(plain.get_program())
        .args(plain.get_args())
        .current_dir(world.sandbox.path(""))
        .env_clear();
    shell
        .envs(
            plain
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        )
        .output()
        .unwrap()
        .into()
}

#[test]
fn a_disk_that_fills_at_any_point_of_a_pass_costs_no_incident_and_no_message() {
    let (mut world, relay, orders) = watched();
    let mut failures = 0;
    for (round, kilobytes) in [0, 36, 48, 64, 80, 100].into_iter().enumerate() {
        world.modified(&orders, if round % 2 == 0 { 30 } else { 0 });
        let run = scan_within(&world, kilobytes);
        assert!(run.code < 2 || run.stderr.contains("make room"), "{run:?}");
        failures += usize::from(run.code == 2);
        world.scan();
        assert_eq!(
            (world.incidents().len(), world.open_incidents().len()),
            (round / 2 + 1, 1 - round % 2)
        );
        let mut deliveries = relay.wire().webhooks.clone();
        deliveries.dedup_by_key(|hook| hook["delivery"].clone());
        assert_eq!(deliveries.len(), round + 1, "with {kilobytes} KB");
        world.wait(7);
    }
    assert!(failures >= 3);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_under_its_output_is_a_failure_and_no_panic() {
    let (world, _relay, _) = watched();
    let full = || fs::File::options().write(true).open("/dev/full").unwrap();
    assert_eq!(
        world
            .command(&["scan"])
            .stdout(full())
            .stderr(full())
            .status()
            .unwrap()
            .code(),
        Some(2)
    );
}

fn profile(world: &mut World, table: &str, hours_ago: i64, rows: u64) {
    let profile = json!({"timestampMillis": world.ago(hours_ago), "rowCount": rows});
    world
        .catalog
        .ingest(table, "datasetProfile", profile, json!({}));
}

/// A table that each load replaces, with an incident about its last load.
fn with_short_load() -> (World, Relay, String) {
    let (mut world, relay, orders) = watched();
    for day in (1..28).rev() {
        profile(&mut world, &orders, day * 24, 1_000_000);
    }
    profile(&mut world, &orders, 0, 300_000);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    (world, relay, orders)
}

#[test]
fn accept_marks_an_incident_that_a_person_has_just_resolved_and_the_mark_outlasts_the_state() {
    let (mut world, _relay, orders) = with_short_load();
    world.resolve_by_hand(&world.only_incident(), "NO_ACTION_REQUIRED");
    world.run(&["accept", &orders]).exits(0);
    let incident = world.only_incident();
    assert_eq!(incident.evidence()["resolution"], "accepted");
    world.lose_state();
    assert!(world.scan_writes_nothing().passed(&orders, "volume"));

    world.edit(&incident, |info| info["status"]["state"] = "ACTIVE".into());
    world.server().control(Method::POST, "flush", None);
    world.scan_writes_nothing();
}

#[test]
fn a_new_state_sees_that_a_short_load_which_a_person_resolved_is_over() {
    let (mut world, _relay, orders) = with_short_load();
    world.resolve_by_hand(&world.only_incident(), "FIXED");
    world.wait(24);
    world.modified(&orders, 1);
    profile(&mut world, &orders, 0, 1_000_000);
    world.lose_state();
    assert!(world.scan_writes_nothing().passed(&orders, "volume"));
    let resolved = world.only_incident();
    world.run(&["accept", &orders]).exits(0);
    assert_eq!(world.only_incident(), resolved);
}

#[test]
fn a_table_that_a_new_state_first_sees_deleted_must_come_back_with_its_columns() {
    let (mut world, _relay, orders) = watched();
    world.lose_state();
    world.set_removed(&orders, true);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    world.set_removed(&orders, false);
    world.columns(&orders, &COLUMNS[1..]);
    assert_eq!(world.scan().actions(), [0, 1, 0]);
    assert_eq!(world.only_incident().fault(), ["removed:id".into()].into());
}
