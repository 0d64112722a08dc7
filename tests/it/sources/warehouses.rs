//! Warehouses through ADBC. `.ci/warehouses` installs the drivers, and runs the ignored tests where
//! there is no network but loopback.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use dataforge_adapters::Request;

use super::{
    rows,
    services::{assert_times_are_read, kinds},
    source,
};
use crate::support::{Sandbox, assert_contains, block_on, world::World};

fn setting(name: &str) -> String {
    std::env::var(format!("DATAFORGE_TEST_{name}")).expect("run this through .ci/warehouses")
}

/// Holds the tables of [`rows`], and those that its script adds.
struct Warehouse {
    sandbox: Sandbox,
    server: Child,
    /// Lacks only the table.
    url: String,
}

impl Warehouse {
    fn start(kind: &str, url: impl FnOnce(&Sandbox, &str) -> String) -> Self {
        let sandbox = rows::sandbox();
        let mut server = Command::new(setting("PYTHON"))
            .args([
                concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/local_warehouse.py"),
                kind,
            ])
            .arg(sandbox.path(""))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let port = BufReader::new(server.stdout.as_mut().unwrap())
            .lines()
            .next();
        let url = url(&sandbox, &port.expect("it starts").unwrap());
        Self {
            sandbox,
            server,
            url,
        }
    }

    fn duckdb() -> Self {
        Self::start("duckdb", |sandbox, _| {
            format!(
                "duckdb://{}?driver={}",
                sandbox.path("shop.duckdb").display(),
                setting("DUCKDB")
            )
        })
    }

    fn table(&self, name: &str) -> String {
        format!("{}&table={name}", self.url)
    }

    fn assert_agrees_with_parquet(&self, types: &str) {
        let [reference, current] = ["reference", "current"].map(|name| self.table(name));
        block_on(assert_times_are_read(&self.table("times")));
        let timed = Request {
            time_column: Some("tz".into()),
            ..Request::default()
        };
        let found = block_on(source(&self.table("types")).profile(&timed)).unwrap();
        assert_eq!(
            kinds(&found),
            format!("a \"b\" `c` '{{1}}:numeric tz:temporal {types}")
        );
        block_on(rows::assert_same_counts(
            &self.sandbox,
            &source(&reference),
            &source(&current),
        ));
        rows::assert_same_verdicts_of(&self.sandbox, &[[&reference, &current]]);
    }

    fn refusal(&self, url: &str) -> String {
        self.sandbox.run(&["drift", "current", url]).exits(2).stderr
    }
}

impl Drop for Warehouse {
    fn drop(&mut self) {
        // Waiting closes its input first, which ends it.
        self.server.wait().unwrap();
    }
}

const WITH_STRUCT: &str = "list:nested bytes:skipped s.n:numeric s.place.city:categorical";

#[test]
#[ignore = "needs DuckDB"]
fn duckdb_gives_the_verdicts_of_parquet() {
    Warehouse::duckdb().assert_agrees_with_parquet(WITH_STRUCT);
}

#[test]
#[ignore = "needs the Snowflake driver and fakesnow"]
fn snowflake_gives_the_verdicts_of_parquet() {
    let mut warehouse = Warehouse::start("snowflake", |_, port| {
        let server = ["host=127.0.0.1", "protocol=http", &format!("port={port}")];
        let server = server.map(|option| format!("option.adbc.snowflake.sql.uri.{option}"));
        format!(
            "snowflake://watcher@local/shop/public?password_env=HOME&{}",
            server.join("&")
        )
    });
    for name in ["VIRTUAL_ENV", "SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] {
        warehouse.sandbox.env(name, std::env::var(name).unwrap());
    }
    warehouse.assert_agrees_with_parquet("list:nested bytes:skipped s:nested");
    assert_contains(
        &warehouse.refusal(&warehouse.table("missing")),
        "does not exist",
    );
}

#[test]
#[ignore = "needs Spark"]
fn the_sql_for_databricks_gives_the_verdicts_of_parquet_on_spark() {
    let mut warehouse = Warehouse::start("spark", |_, port| {
        format!("adbc://spark?dialect=databricks&option.uri=sc://127.0.0.1:{port}")
    });
    warehouse
        .sandbox
        .env("VIRTUAL_ENV", std::env::var("VIRTUAL_ENV").unwrap());
    warehouse.assert_agrees_with_parquet(WITH_STRUCT);
    let files = format!("parquet.{}", warehouse.sandbox.path("current").display());
    warehouse.refusal(&warehouse.table(&files));
}

#[test]
#[ignore = "needs DuckDB"]
fn any_driver_has_its_rows_fetched() {
    let warehouse = Warehouse::start("duckdb", |sandbox, _| {
        let file = sandbox.path("shop.duckdb");
        let driver = setting("DUCKDB");
        format!(
            "adbc://other?driver={driver}&option.path={}&option.access_mode=READ_ONLY",
            file.display()
        )
    });
    let [reference, current] = ["reference", "current"].map(|name| warehouse.table(name));
    rows::assert_same_verdicts(&warehouse.sandbox, &reference, &current);
}

#[test]
#[ignore = "needs DuckDB"]
fn a_query_is_bounded_shown_on_request_and_reads_no_file() {
    let warehouse = Warehouse::duckdb();
    assert_contains(
        &warehouse.refusal(&warehouse.table("slow&timeout=1s")),
        "did not finish in 1s",
    );
    let error =
        block_on(source(&warehouse.table("broken")).profile(&Request::default())).unwrap_err();
    assert!(
        !error.to_string().contains("Could not convert")
            && error.detail().unwrap().contains("Could not convert")
    );
    warehouse.sandbox.write("secrets.csv", "x\n1\n");
    assert_contains(
        &warehouse.refusal(&warehouse.table("secrets.csv")),
        "does not exist",
    );

    let mut world = World::on_files();
    let current = world.table("current");
    world.model("churn", &[&current]);
    world.config(&format!(
        "[[dataset]]\nsource = '{}'",
        warehouse.table("current")
    ));
    assert!(!world.run(&["scan", "--dry-run"]).stderr.contains("SELECT"));
    assert_contains(
        &world.run(&["scan", "--dry-run", "--show-sql"]).stderr,
        "FROM \"current\" WHERE",
    );
    assert_contains(&world.run(&["health"]).stdout, "13500 rows");
}

#[test]
#[ignore = "needs DuckDB"]
fn a_query_is_cancelled_when_its_reading_is_dropped() {
    let warehouse = Warehouse::duckdb();
    let slow = source(&warehouse.table("slow&timeout=1s"));
    block_on(slow.profile(&Request::default())).unwrap_err();
    // The file stays locked for as long as the query runs.
    let write = format!(
        "import duckdb; duckdb.connect({:?})",
        warehouse.sandbox.path("shop.duckdb")
    );
    let is_free = |_| {
        Command::new(setting("PYTHON"))
            .args(["-c", &write])
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!((0..30).any(is_free));
}

#[test]
fn a_missing_driver_or_secret_says_what_to_do_and_no_password_is_shown() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "x\n1\n");
    let advice = "dbc install nonesuch";
    for (url, cause) in [
        ("duckdb://a.duckdb?table=t&driver=nonesuch", advice),
        (
            "adbc://nonesuch?table=t&option.uri=db://me:hunter2@localhost",
            advice,
        ),
        (
            "adbc://nonesuch?table=t&dialect=cobol",
            "is one of snowflake, bigquery",
        ),
        (
            "databricks://localhost/sql/1.0/warehouses/1?table=t&driver=nonesuch",
            "DATABRICKS_TOKEN is not set",
        ),
        (
            "snowflake://me:hunter2@account/db?table=t&driver=nonesuch",
            "takes no password",
        ),
        (
            "bigquery://project/data?table=t&max_bytes_billed=much&driver=nonesuch",
            "in digits",
        ),
    ] {
        let message = sandbox.run(&["drift", "a.csv", url]).exits(2).stderr;
        assert!(
            message.contains(cause) && !message.contains("hunter2"),
            "{message}"
        );
    }
}
