//! What an earlier release stored opens whole. The fixtures are never regenerated.

use std::path::Path;

use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use crate::support::{Sandbox, assert_contains, block_on};

#[test]
fn a_state_and_its_incidents_from_0_1_0_carry_on() {
    let (sandbox, folder) = (Sandbox::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/0.1.0"));
    let read = |name| std::fs::read_to_string(folder.join(name)).unwrap();
    for name in ["catalog.json", "orders.csv", "dataforge.toml"] {
        sandbox.write(name, read(name));
    }
    sandbox.write(".dataforge/state/state.db", "");
    let url = format!("sqlite:{}", sandbox.path(".dataforge/state/state.db").display());
    let restore = sqlx::raw_sql(AssertSqlSafe(read("state.sql")));
    block_on(async { restore.execute(&mut SqliteConnection::connect(&url).await.unwrap()).await.unwrap() });
    let run = |command| {
        sandbox.run(&[command, "--catalog", "catalog.json", "--now", "2026-03-02T13:00:00Z", "--format", "json"])
    };

    assert_contains(&run("audit").stdout, "Raised an incident");
    let incidents = run("incidents").exits(0).json()["incidents"].take();
    let kinds: Vec<&Value> = incidents.as_array().unwrap().iter().map(|it| &it["evidence"]["kind"]).collect();
    assert_eq!(kinds, ["schema", "distribution", "freshness"]);
    let report = run("scan").exits(1).json();
    assert_eq!(report["actions"], json!({"raised": 0, "updated": 0, "resolved": 0}));
    assert_eq!(report["findings"].as_array().unwrap().len(), 4);
    assert_contains(&report.to_string(), "backfill");
    assert!(!report["unknown"].to_string().contains("baseline"), "{report}");
}
