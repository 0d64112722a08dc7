//! SQLite files.

use dataforge_adapters::{Request, Source, Values};
use rusqlite::{Connection, params_from_iter};

use super::{range, rows, source};
use crate::support::{Sandbox, assert_contains};

fn database(sandbox: &Sandbox, sql: &str) -> Connection {
    let connection = Connection::open(sandbox.path("shop.db")).unwrap();
    connection.execute_batch(sql).unwrap();
    connection
}

fn table(sandbox: &Sandbox, options: &str) -> Source {
    source(&format!(
        "sqlite://{}?{options}",
        sandbox.path("shop.db").display()
    ))
}

#[tokio::test]
async fn the_same_rows_give_the_verdicts_of_parquet() {
    let sandbox = rows::sandbox();
    let connection = database(&sandbox, "BEGIN");
    for (name, rows) in rows::sides() {
        connection
            .execute_batch(&format!("CREATE TABLE \"{name}\" ({})", rows::definition()))
            .unwrap();
        let sql = format!(
            "INSERT INTO \"{name}\" VALUES (datetime(?, 'unixepoch'){})",
            ", ?".repeat(15)
        );
        let mut insert = connection.prepare(&sql).unwrap();
        rows.0
            .iter()
            .for_each(|row| _ = insert.execute(params_from_iter(row)).unwrap());
    }
    connection.execute_batch("COMMIT").unwrap();
    let before = std::fs::read(sandbox.path("shop.db")).unwrap();
    rows::assert_same_verdicts(
        &sandbox,
        "sqlite://shop.db?table=reference",
        "sqlite://shop.db?table=current",
    );
    rows::assert_same_counts(
        &sandbox,
        &table(&sandbox, "table=reference"),
        &table(&sandbox, "table=current"),
    )
    .await;
    assert!(before == std::fs::read(sandbox.path("shop.db")).unwrap());
}

#[tokio::test]
async fn a_column_takes_the_kind_that_fits_its_last_row_too() {
    let sandbox = Sandbox::new();
    database(
        &sandbox,
        "CREATE TABLE t (price, code INTEGER, gaps INTEGER);
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 60000)
         INSERT INTO t SELECT i % 5, i % 2, iif(i % 2, '', 7) FROM n;
         INSERT INTO t VALUES (9.5, 'other', 7)",
    );
    let profile = table(&sandbox, "table=t")
        .profile(&Request::default())
        .await
        .unwrap();
    let [price, code, gaps] = &profile.columns[..] else {
        panic!("{profile:?}")
    };
    assert!(matches!(&price.values, Values::Numeric(n) if n.max == 9.5 && n.total() == 60_001));
    assert!(
        matches!(&code.values, Values::Categorical(c) if c.top.len() == 3 && c.total() == 60_001)
    );
    assert_eq!((gaps.values.kind(), gaps.nulls), ("numeric", 30_000));
}

#[tokio::test]
async fn every_way_that_sqlite_keeps_a_time_is_read() {
    let sandbox = Sandbox::new();
    database(
        &sandbox,
        "CREATE TABLE times (iso TEXT); INSERT INTO times VALUES ('2026-03-01 10:30:00'), ('2026-03-13 00:00:00'), (NULL);
         CREATE VIEW t AS SELECT iso, unixepoch(iso) AS unix, julianday(iso) AS julian,
                                 strftime('%d/%m/%Y %H:%M', iso) AS european FROM times",
    );
    for column in ["iso", "unix", "julian", "european"] {
        let timeline = table(&sandbox, "table=t").timeline(column).await.unwrap();
        assert_eq!(
            (timeline.oldest, timeline.nulls),
            ("2026-03-01T10:30:00Z".parse().ok(), 1),
            "{column}"
        );
        let range = Some(range("2026-03-01T00:00:00Z", "2026-03-13T00:00:00Z"));
        let request = Request {
            time_column: Some(column.into()),
            range,
            against: None,
            files: None,
        };
        assert_eq!(
            table(&sandbox, "table=t")
                .profile(&request)
                .await
                .unwrap()
                .rows,
            1,
            "{column}"
        );
    }
}

#[tokio::test]
async fn a_dataset_names_a_table_and_nothing_else() {
    let sandbox = Sandbox::new();
    database(
        &sandbox,
        r#"CREATE TABLE Trips (a); CREATE TABLE "it's ""odd""; --" (b); INSERT INTO Trips VALUES (1)"#,
    );
    let first_column = async |name: &str| {
        let profile = table(&sandbox, "")
            .for_dataset(name)?
            .profile(&Request::default())
            .await?;
        Ok::<_, dataforge_adapters::Error>(profile.columns[0].name.clone())
    };
    assert_eq!(first_column("taxi.main.trips").await.unwrap(), "a");
    assert_eq!(first_column(r#"it's "odd"; --"#).await.unwrap(), "b");
    for name in [
        r#"Trips" WHERE 1 --"#,
        "x?table=Trips",
        "(SELECT 1)",
        "sqlite_schema",
    ] {
        assert_contains(
            &first_column(name).await.unwrap_err().to_string(),
            "no such table",
        );
    }
    assert_contains(
        &first_column("a\0b").await.unwrap_err().to_string(),
        "not the name of a table",
    );
    assert_eq!(
        table(&sandbox, "table=Trips")
            .for_dataset("other")
            .unwrap()
            .to_string(),
        table(&sandbox, "table=Trips").to_string()
    );
}

#[tokio::test]
async fn the_version_moves_with_each_commit_and_not_with_a_read() {
    let sandbox = Sandbox::new();
    let writer = database(
        &sandbox,
        "PRAGMA journal_mode = WAL; CREATE TABLE t (a); CREATE VIEW v AS SELECT * FROM t",
    );
    let source = table(&sandbox, "table=t");
    let first = source.version().await.unwrap();
    source.profile(&Request::default()).await.unwrap();
    assert_eq!(source.version().await.unwrap(), first);
    writer.execute_batch("INSERT INTO t VALUES (1)").unwrap();
    assert_ne!(source.version().await.unwrap(), first);
    assert_eq!(table(&sandbox, "table=v").version().await, None);
}

#[test]
fn what_cannot_be_read_is_named_with_its_cause() {
    let sandbox = Sandbox::new();
    let endless =
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n";
    database(
        &sandbox,
        &format!("CREATE TABLE t (a); CREATE VIEW endless AS {endless}"),
    );
    sandbox.write(
        "notes.db",
        "These are notes, and long enough to have a header.".repeat(9),
    );
    let cases = [
        ("sqlite://missing.db?table=t", "No such file"),
        ("sqlite://notes.db?table=t", "not a database"),
        ("sqlite://shop.db", "add ?table=NAME"),
        ("sqlite://shop.db?tabel=t", "no option `tabel`"),
        (
            "sqlite://shop.db?table=endless&timeout=300ms",
            "did not finish in 300ms",
        ),
    ];
    for (url, cause) in cases {
        assert_contains(&sandbox.run(&["drift", url, url]).exits(2).stderr, cause);
    }
    assert!(!sandbox.path("missing.db").exists());
    let url = "sqlite://shop.db?table=t";
    let run = sandbox
        .run(&["drift", url, url, "--time-column", "at"])
        .exits(2);
    assert_contains(
        &run.stderr,
        "sqlite://shop.db?table=t has no time column `at`; its columns are a",
    );
}
