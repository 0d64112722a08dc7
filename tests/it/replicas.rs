//! Several `watch` processes on one PostgreSQL.

use reqwest::Method;
use serde_json::json;

use crate::{
    state::{execute, in_new_database, number},
    support::{
        background::eventually,
        client::Served,
        services::Services,
        world::{COLUMNS, World},
    },
};

const FAULTS: usize = 4;

fn leads(replica: &Served) -> bool {
    replica
        .get("/metrics", &[])
        .body
        .contains("\ndataforge_leader 1\n")
}

fn standing_by(world: &World) -> Served {
    let replica = Served::start(world, &["--interval", "1"]);
    eventually("it standing by", || {
        replica.process.stderr().contains("has the watch lock")
    });
    replica
}

#[test]
#[ignore = "needs PostgreSQL and the stand-in"]
fn a_leader_killed_in_mid_pass_leaves_one_incident_and_one_message_a_fault_and_loses_no_job() {
    let mut world = World::on_double(&[]);
    let (url, services) = (
        in_new_database(&mut world),
        Services::start(&mut world.sandbox),
    );
    world
        .sandbox
        .env("DATAFORGE_WEBHOOK_URL", format!("{}/hook", services.url))
        .env("DATAFORGE_WEBHOOK_SECRET", "s");
    world.config("[notify]\nslack_channel = '#ml'");
    let tables: Vec<_> = (0..FAULTS)
        .map(|n| world.table(&format!("table{n}")))
        .collect();
    tables
        .iter()
        .enumerate()
        .for_each(|(n, table)| drop(world.model(&format!("model{n}"), &[table])));
    world.scan();
    let queued = || {
        number(
            &url,
            "SELECT count(*) FROM jobs WHERE kind = 'notification'",
        )
    };
    let told = || {
        let seen = services.seen();
        (seen.messages.len(), seen.webhooks.len())
    };

    // The first dies with two of its incidents written, and the others on their way.
    tables
        .iter()
        .for_each(|table| world.columns(table, &COLUMNS[1..]));
    let hang = json!({"kind": "hang", "writes_only": true, "skip": 2, "count": 1000});
    world.server().control(Method::POST, "faults", Some(hang));
    let first = Served::start(&world, &["--interval", "1"]);
    eventually("two incidents", || world.incidents().len() == 2);
    let second = standing_by(&world);
    assert!(leads(&first) && !leads(&second) && first.process.stdout().is_empty());
    assert_eq!((world.incidents().len(), told()), (2, (0, 0)));
    world.server().control(Method::DELETE, "faults", None);
    drop(first);
    eventually("the second finishing the pass", || {
        second.process.stdout().len() >= 2 && queued() == 0
    });
    assert_eq!(
        (world.incidents().len(), told()),
        (FAULTS, (FAULTS, FAULTS))
    );

    // The second dies with messages queued.
    let third = standing_by(&world);
    assert_eq!(
        third.get("/api/v1/incidents", &[]).json()["total"],
        FAULTS,
        "a standby serves the leader's results"
    );
    let events_work = "dataforge_dependency_up{dependency=\"events\"} 1";
    eventually("the leader's traffic on the standby", || {
        third.get("/metrics", &[]).body.contains(events_work)
    });
    services.seen().is_down = true;
    tables.iter().for_each(|table| world.modified(table, 30));
    eventually("the messages queued", || queued() >= 2 * FAULTS as i64);
    drop(second);
    services.seen().is_down = false;
    eventually("the third delivering them", || {
        third.process.stdout().len() >= 2 && queued() == 0
    });
    assert_eq!(
        (world.incidents().len(), told()),
        (2 * FAULTS, (2 * FAULTS, 2 * FAULTS))
    );
    assert_eq!(third.process.stop(), Some(0));
}

#[test]
#[ignore = "needs the PostgreSQL that DATAFORGE_TEST_POSTGRES names"]
fn a_leader_that_loses_its_session_stops_leading() {
    let mut world = World::on_files();
    let url = in_new_database(&mut world);
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.modified(&orders, 30);
    let first = Served::start(&world, &["--interval", "1"]).after_a_pass();
    let replicas = [first, standing_by(&world)];

    // As a restart of the server would.
    execute(
        &url,
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()",
    );
    eventually("the first noticing", || {
        replicas[0]
            .process
            .stderr()
            .contains("lost the state's watch lock")
    });
    eventually("a new leader", || replicas.iter().any(leads));
    let (leader, other) = if leads(&replicas[0]) {
        (&replicas[0], &replicas[1])
    } else {
        (&replicas[1], &replicas[0])
    };
    let passes = [leader, other].map(|replica| replica.process.stdout().len());
    eventually("its passes", || {
        leader.process.stdout().len() >= passes[0] + 3
    });
    assert_eq!(
        (leads(other), other.process.stdout().len()),
        (false, passes[1])
    );
    assert_eq!(other.get("/api/v1/status", &[]).json()["open_incidents"], 1);
}
