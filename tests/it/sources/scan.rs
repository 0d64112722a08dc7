//! Sources in rules, through a whole pass.

use rusqlite::Connection;

use crate::support::{assert_contains, world::World};

const CHECK: &str = "distribution";

#[cfg(unix)]
#[test]
fn a_command_sees_none_of_our_secrets_and_its_failure_is_unknown() {
    let mut world = World::on_files();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.sandbox.write(
        ".env",
        "OPENAI_API_KEY=hunter2\nPGPASSWORD=hunter2\nSTORE_TOKEN=its-own-token\n",
    );
    world
        .sandbox
        .write("export.sh", "env > seen; echo amount; seq 500");
    world.config("[[dataset]]\nsource = { command = ['sh', 'export.sh'], timeout = '1m', env = ['STORE_*'] }");
    assert_eq!(world.scan().gap(&orders, CHECK), "baseline recorded");
    assert!(world.scan().passed(&orders, CHECK));
    let seen = std::fs::read_to_string(world.sandbox.path("seen")).unwrap();
    assert!(
        seen.contains("STORE_TOKEN=its-own-token") && !seen.contains("hunter2"),
        "{seen}"
    );

    world.sandbox.write(
        "export.sh",
        "echo amount; seq 900 999; echo \"$STORE_TOKEN has expired\" >&2; exit 1",
    );
    assert_contains(
        world.scan().gap(&orders, CHECK),
        "`sh export.sh`: it failed (exit status: 1)",
    );
    assert_contains(&world.run(&["scan"]).stderr, "*** has expired");
}

#[test]
fn one_connection_reads_each_dataset_and_a_missing_table_stops_no_other() {
    let mut world = World::on_files();
    let [orders, fares, gone] = ["orders", "fares", "gone"].map(|name| world.table(name));
    world.model("churn", &[&orders, &fares, &gone]);
    world.config("[[dataset]]\nplatform = 'snowflake'\nsource = 'sqlite://shop.db'");
    let database = Connection::open(world.sandbox.path("shop.db")).unwrap();
    let numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500) SELECT i * i % 97 AS amount FROM n";
    database
        .execute_batch(&format!(
            "CREATE TABLE orders AS {numbers}; CREATE TABLE fares AS {numbers}"
        ))
        .unwrap();
    world.scan();
    database
        .execute_batch("UPDATE orders SET amount = amount * 100")
        .unwrap();
    let scan = world.scan();
    assert!(scan.passed(&fares, CHECK));
    assert_contains(scan.gap(&gone, CHECK), "no such table");
    assert_eq!(world.only_incident().evidence()["entity"], *orders);
}
