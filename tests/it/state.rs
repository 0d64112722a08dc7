//! The state, in SQLite and in PostgreSQL.

use sqlx::{AnyConnection, AssertSqlSafe, Connection};

use crate::support::{
    assert_contains,
    background::{Background, eventually},
    block_on,
    services::Services,
    world::{COLUMNS, World},
};

pub fn execute(url: &str, sql: &str) {
    sqlx::any::install_default_drivers();
    block_on(async {
        sqlx::raw_sql(AssertSqlSafe(sql))
            .execute(&mut AnyConnection::connect(url).await.unwrap())
            .await
            .unwrap()
    });
}

pub fn number(url: &str, sql: &str) -> i64 {
    sqlx::any::install_default_drivers();
    block_on(async {
        sqlx::query_scalar(AssertSqlSafe(sql))
            .fetch_one(&mut AnyConnection::connect(url).await.unwrap())
            .await
            .unwrap()
    })
}

/// Keeps the world's state in a new PostgreSQL database, and returns its URL.
pub fn in_new_database(world: &mut World) -> String {
    let server = std::env::var("DATAFORGE_TEST_POSTGRES").unwrap();
    let database = format!("state_{}", rand::random::<u32>());
    execute(&server, &format!("CREATE DATABASE {database}"));
    let url = format!("{}/{database}", server.rsplit_once('/').unwrap().0);
    world.sandbox.env("DATAFORGE_STATE", &url);
    url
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
        Background::start(world.command(&[
            "watch",
            "--format",
            "json",
            "--listen",
            "127.0.0.1:0",
            "--interval",
            "1",
        ]))
    };
    let first = watch();
    eventually("the first's pass", || !first.stdout().is_empty());
    let second = watch();
    eventually("the second waiting", || {
        second.stderr().contains("has the watch lock")
    });
    drop(first);
    services.seen().is_down = false;
    eventually("the second's pass, and the message", || {
        !second.stdout().is_empty() && !services.seen().messages.is_empty()
    });
    assert_eq!(second.stop(), Some(0));
    assert_eq!(world.scan().actions(), [0, 0, 0]);
    assert_eq!(
        world.run(&["incidents", "--format", "json"]).json()["incidents"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(services.seen().messages.len(), 1);

    execute(
        url,
        "INSERT INTO _sqlx_migrations SELECT 999, description, installed_on, success, checksum, 0 FROM _sqlx_migrations LIMIT 1",
    );
    assert_contains(
        &world.run(&["scan"]).exits(2).stderr,
        "a newer dataforge wrote it",
    );
}

#[test]
#[ignore = "waits out a Retry-After"]
fn in_sqlite() {
    let world = World::on_files();
    let url = format!(
        "sqlite:{}",
        world.sandbox.path(".dataforge/state/state.db").display()
    );
    exercise(world, &url);
}

#[test]
#[ignore = "needs the PostgreSQL that DATAFORGE_TEST_POSTGRES names"]
fn in_postgresql() {
    let mut world = World::on_files();
    let url = in_new_database(&mut world);
    exercise(world, &url);
}

#[test]
#[ignore = "needs the PostgreSQL that DATAFORGE_TEST_POSTGRES names"]
fn postgresql_is_refused_if_the_given_ca_did_not_sign_its_certificate() {
    let mut world = World::on_files();
    let url = in_new_database(&mut world);
    let ca = std::env::var("DATAFORGE_TEST_WRONG_CA").unwrap();
    let audit = |world: &World, options: &str| {
        world.run(&["audit", "--state", &format!("{url}?{options}")])
    };
    audit(&world, "sslmode=require").exits(0);
    let refused = audit(&world, &format!("sslmode=require&sslrootcert={ca}")).exits(2);
    assert!(refused.stderr.contains("certificate"), "{refused:?}");
    world
        .sandbox
        .env("PGSSLROOTCERT", ca)
        .env("PGSSLMODE", "require");
    audit(&world, "").exits(2);
}

/// `url` is where the world keeps its state.
fn exercise_retention(mut world: World, url: &str) {
    world.sandbox.env("DATAFORGE_RETENTION_DAYS", 2);
    world.config("[[dataset]]\nmatch = '*'\nfreshness = 'static'\nsource = 'rows.csv'");
    world
        .sandbox
        .write("rows.csv", format!("amount\n{}", "1\n2\n".repeat(50)));
    let [kept, left, shared] = ["kept", "left", "shared"].map(|name| world.table(name));
    world.model("churn", &[&kept]);
    let (retired, other) = (
        world.model("retired", &[&left]),
        world.model("other", &[&shared]),
    );
    world.scan();
    let records = |urn: &str| {
        number(
            url,
            &format!("SELECT count(*) FROM records WHERE id LIKE '{urn}%'"),
        )
    };
    let raised = || number(url, "SELECT count(*) FROM audit WHERE body LIKE '%Raised%'");
    world.columns(&kept, &COLUMNS[1..]);
    world.scan();
    let before = [&kept, &left, &shared].map(|urn| records(urn));
    assert!(before[1] >= 4 && raised() == 1, "{before:?}");
    execute(
        url,
        "INSERT INTO jobs SELECT 'files', 'later', 'a', 'a', 0, '{}', 0, 0, ''",
    );

    world.catalog.delete(&retired);
    world.config("[watch]\nmatch = '*churn*'\n[[dataset]]\nmatch = '*'\nfreshness = 'static'\nsource = 'rows.csv'");
    // One long stop is not many days of looking.
    for hours in [96, 24, 24] {
        assert_eq!(records(&left), before[1]);
        world.wait(hours);
        world.scan();
        world.scan_with(&["--model", &other]);
    }
    assert_eq!(
        [&kept, &left, &shared].map(|urn| records(urn)),
        [before[0], 0, before[2]]
    );
    assert_eq!(
        (
            raised(),
            number(url, "SELECT count(*) FROM jobs WHERE kind = 'later'")
        ),
        (0, 1)
    );
    let report = world.scan();
    assert_eq!(report.actions(), [0, 0, 0]);
    assert!(
        report.finding(&kept, "schema")["incident"].is_string(),
        "its old baseline still stands"
    );
}

#[test]
fn retention_in_sqlite() {
    let world = World::on_files();
    let url = format!(
        "sqlite:{}",
        world.sandbox.path(".dataforge/state/state.db").display()
    );
    exercise_retention(world, &url);
}

#[test]
#[ignore = "needs the PostgreSQL that DATAFORGE_TEST_POSTGRES names"]
fn retention_in_postgresql() {
    let mut world = World::on_files();
    let url = in_new_database(&mut world);
    exercise_retention(world, &url);
}
