//! The console while DataHub is down.

use super::{relay::Stall, watched};
use crate::{
    http::console::submit,
    support::{assert_contains, background::eventually, client::Served},
};

#[test]
fn a_watch_that_starts_in_an_outage_shows_nothing_as_ok_and_takes_a_silence() {
    let (mut world, relay, orders) = watched();
    world.sandbox.env("DATAHUB_TIMEOUT_SECONDS", 1);
    world.scan();
    relay.wire().disruption.stall = Some(("", Stall::Silent));
    let served = Served::start(&world, &["--interval", "0.5"]);
    let status = || served.get("/api/v1/status", &[]).json();
    eventually("the failed pass", || status()["models"]["unknown"] == 1);
    assert_contains(&served.get("/models", &[]).body, "but the last pass failed");
    eventually("the dependency failing", || {
        status()["dependencies"][0]["health"] == "failing"
    });

    let silence = [
        ("action", "silence"),
        ("subject", &*orders),
        ("length", "2h"),
        ("reason", "an outage"),
    ];
    let done = submit(&served, "/on-call", &silence).is(303);
    let page = served.get(done.header("location"), &[]).body;
    assert_contains(&page, "Silenced.");
    assert_contains(&page, "until 2026-03-02 14:00 UTC: an outage");
    submit(
        &served,
        "/on-call",
        &[("action", "lift"), ("subject", &orders)],
    )
    .is(303);
    assert!(
        !served
            .get(done.header("location"), &[])
            .body
            .contains("Silenced.")
    );

    relay.wire().disruption.stall = None;
    eventually("the recovery", || status()["models"]["ok"] == 1);
}

#[test]
fn a_watch_that_has_never_reached_its_catalog_exits() {
    let (mut world, relay, _) = watched();
    world.sandbox.env("DATAHUB_TIMEOUT_SECONDS", 1);
    world.lose_state();
    relay.wire().disruption.stall = Some(("", Stall::Silent));
    world.run(&Served::WATCH).exits(2);
}
