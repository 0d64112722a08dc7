//! The state, in SQLite and in PostgreSQL.

use sqlx::{AnyConnection, AssertSqlSafe, Connection};

use crate::support::{
    assert_contains,
    background::{Background, eventually},
    block_on,
    services::Services,
    world::{COLUMNS, World},
};

fn execute(url: &str, sql: &str) {
    sqlx::any::install_default_drivers();
    block_on(async {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut AnyConnection::connect(url).await.unwrap()).await.unwrap()
    });
}

/// Uses every table and lock: records, the outbox, the audit trail, and two watches of which one is killed.
fn exercise(mut world: World, url: &str) {
    let services = Services::start(&mut world.sandbox);
    world.config("[notify]\nslack_channel = '#ml'");
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.scan();
    world.columns(&orders, &COLUMNS[1..]);
    services.seen().is_down = true;
    let watch = || {
        Background::start(world.command(&["watch", "--format", "json", "--listen", "127.0.0.1:0", "--interval", "1"]))
    };
    let first = watch();
    eventually("the first's pass", || !first.stdout().is_empty());
    let second = watch();
    eventually("the second waiting", || second.stderr().contains("has the watch lock"));
    drop(first);
    services.seen().is_down = false;
    eventually("the second's pass, and the message", || {
        !second.stdout().is_empty() && !services.seen().messages.is_empty()
    });
    assert_eq!(second.stop(), Some(0));
    assert_eq!(world.scan().actions(), [0, 0, 0]);
    assert_eq!(world.run(&["incidents", "--format", "json"]).json()["incidents"].as_array().unwrap().len(), 1);
    assert_eq!(services.seen().messages.len(), 1);

    execute(
        url,
        "INSERT INTO _sqlx_migrations SELECT 999, description, installed_on, success, checksum, 0 FROM _sqlx_migrations LIMIT 1",
    );
    assert_contains(&world.run(&["scan"]).exits(2).stderr, "a newer dataforge wrote it");
}

#[test]
#[ignore = "waits out a Retry-After"]
fn in_sqlite() {
    let world = World::on_files();
    let url = format!("sqlite:{}", world.sandbox.path(".dataforge/state/state.db").display());
    exercise(world, &url);
}

#[test]
#[ignore = "needs the PostgreSQL that DATAFORGE_TEST_POSTGRES names"]
fn in_postgresql() {
    let server = std::env::var("DATAFORGE_TEST_POSTGRES").unwrap();
    let database = format!("state_{}", rand::random::<u32>());
    execute(&server, &format!("CREATE DATABASE {database}"));
    let url = format!("{}/{database}", server.rsplit_once('/').unwrap().0);
    let mut world = World::on_files();
    world.sandbox.env("DATAFORGE_STATE", &url);
    exercise(world, &url);
}
