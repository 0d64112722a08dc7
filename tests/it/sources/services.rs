//! Real PostgreSQL, S3 and Trino. `.ci/sources` starts them and runs these.

use std::time::Duration;

use dataforge_adapters::{Profile, Request, SampleValues, Sampling, Source, Values};
use jiff::Timestamp;
use object_store::{ObjectStoreExt, aws::AmazonS3Builder};
use rusqlite::types::Value as Cell;
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

use super::{mocks::use_store, range, rows, source};
use crate::{
    catalog::rows::midnight,
    support::{Sandbox, assert_contains, block_on, world::World},
};

fn service(name: &str) -> String {
    std::env::var(format!("DATAFORGE_TEST_{name}")).expect("run this through .ci/sources")
}

async fn postgres(sql: impl Into<String>) -> PgConnection {
    let mut connection = PgConnection::connect(&service("POSTGRES")).await.unwrap();
    connection.execute(AssertSqlSafe(sql.into())).await.unwrap();
    connection
}

fn in_postgres(table: &str) -> String {
    format!("{}?table={table}", service("POSTGRES"))
}

async fn trino(sql: impl Into<String>) -> Vec<Value> {
    let client = dataforge::retry::client().unwrap();
    let (mut request, mut rows) = (
        client
            .post(service("TRINO") + "/v1/statement")
            .body(sql.into()),
        Vec::new(),
    );
    loop {
        let page: Value = request
            .header("X-Trino-User", "test")
            .send()
            .await
            .unwrap()
            .json()
            .await
            .unwrap();
        assert!(page["error"].is_null(), "{}", page["error"]["message"]);
        rows.extend(page["data"].as_array().into_iter().flatten().cloned());
        let Some(next) = page["nextUri"].as_str() else {
            return rows;
        };
        request = client.get(next);
    }
}

/// Waits until both nodes have joined.
async fn trino_schema(name: &str) {
    let joined = async {
        while trino("SELECT 1 FROM system.runtime.nodes WHERE state = 'active'")
            .await
            .len()
            < 2
        {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), joined)
        .await
        .unwrap();
    trino(format!("CREATE SCHEMA hive.{name}")).await;
}

fn in_trino(table: &str) -> String {
    format!(
        "{}/hive?table={table}",
        service("TRINO").replace("http", "trino")
    )
}

async fn profile(url: &str) -> Profile {
    source(url).profile(&Request::default()).await.unwrap()
}

async fn failure(source: Source) -> String {
    source
        .profile(&Request::default())
        .await
        .unwrap_err()
        .to_string()
}

pub fn kinds(profile: &Profile) -> String {
    profile
        .columns
        .iter()
        .map(|column| format!("{}:{}", column.name, column.values.kind()))
        .collect::<Vec<_>>()
        .join(" ")
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_gives_the_verdicts_of_parquet() {
    for (name, rows) in rows::sides() {
        let mut connection =
            postgres(format!("CREATE TABLE {name} ({})", rows::definition())).await;
        let line = |row: &[Cell; 16]| {
            let cells = row.iter().enumerate().map(|(i, cell)| match cell {
                Cell::Integer(time) if i == 0 => Timestamp::from_second(*time).unwrap().to_string(),
                Cell::Integer(number) => number.to_string(),
                Cell::Real(number) => format!("{number:e}"),
                Cell::Text(text) => text.replace('\\', "\\\\"),
                _ => "\\N".into(),
            });
            cells.collect::<Vec<_>>().join("\t") + "\n"
        };
        let mut copy = connection
            .copy_in_raw(&format!("COPY {name} FROM STDIN"))
            .await
            .unwrap();
        copy.send(rows.0.iter().map(line).collect::<String>().into_bytes())
            .await
            .unwrap();
        copy.finish().await.unwrap();
    }
    let (sandbox, [reference, current]) = (
        rows::sandbox(),
        ["reference", "public.current"].map(in_postgres),
    );
    rows::assert_same_verdicts(&sandbox, &reference, &current);
    rows::assert_same_counts(&sandbox, &source(&reference), &source(&current)).await;
    assert!(
        profile(&reference).await == profile(&reference).await,
        "unchanged rows give the same profile"
    );
}

#[tokio::test]
#[ignore = "needs Trino"]
async fn trino_gives_the_verdicts_of_parquet_from_two_nodes() {
    let sandbox = rows::sandbox();
    trino_schema("shop").await;
    for name in ["reference", "current"] {
        let place = format!(
            "format = 'PARQUET', external_location = 'file://{}'",
            sandbox.path(name).display()
        );
        let columns = rows::definition().replace("timestamp", "timestamp(6)");
        trino(format!(
            "CREATE TABLE hive.shop.{name} ({columns}) WITH ({place})"
        ))
        .await;
    }
    let [reference, current] = ["shop.reference", "shop.current"].map(in_trino);
    rows::assert_same_verdicts(&sandbox, &reference, &current);
    let sql = "SELECT DISTINCT node_id FROM system.runtime.tasks JOIN system.runtime.queries USING (query_id) \
               WHERE source = 'dataforge' AND physical_input_bytes > 0";
    rows::assert_same_counts(&sandbox, &source(&reference), &source(&current)).await;
    source(&reference)
        .profile(&Request::default())
        .await
        .unwrap();
    assert_eq!(trino(sql).await.len(), 2, "both nodes read rows");
}

#[tokio::test]
#[ignore = "needs an S3 server"]
async fn s3_gives_the_verdicts_of_parquet_and_refuses_table_formats() {
    let store = AmazonS3Builder::new()
        .with_endpoint(service("S3"))
        .with_allow_http(true)
        .with_bucket_name("lake");
    let store = store
        .with_access_key_id("test-key")
        .with_secret_access_key("s3-test-secret")
        .build()
        .unwrap();
    let put =
        async |name: &str, bytes: Vec<u8>| _ = store.put(&name.into(), bytes.into()).await.unwrap();
    let mut sandbox = rows::sandbox();
    use_store(&mut sandbox, &service("S3"));
    for side in ["reference", "current"] {
        for file in std::fs::read_dir(sandbox.path(side))
            .unwrap()
            .map(Result::unwrap)
        {
            put(
                &format!("shop/{side}/{}", file.file_name().display()),
                std::fs::read(file.path()).unwrap(),
            )
            .await;
        }
    }
    for name in [
        "shop/current/_SUCCESS",
        "shop/current/_temporary/0/a.parquet",
        "shop/current_old/a.parquet",
    ] {
        put(name, b"not data".into()).await;
    }
    rows::assert_same_verdicts(
        &sandbox,
        "s3://lake/shop/reference/",
        "s3://lake/shop/current",
    );

    let tables = [
        "delta/_delta_log/0.json",
        "delta/day=1/a.csv",
        "ice/metadata/v1.metadata.json",
        "ice/data/a.csv",
    ];
    for name in tables {
        put(name, b"a\n1\n".into()).await;
    }
    let error = |sandbox: &Sandbox, url| sandbox.run(&["drift", url, url]).exits(2).stderr;
    for url in [
        "s3://lake/delta/day=1/",
        "s3://lake/delta/*/*.csv",
        "s3://lake/ice/data",
    ] {
        assert_contains(&error(&sandbox, url), "read it through Trino");
    }
    let one_file = "s3://lake/shop/current/part-1.parquet";
    sandbox
        .run(&["drift", one_file, "current/part-1.parquet"])
        .exits(0);
    assert_contains(&error(&sandbox, "s3://lake/nothing/"), "has no data files");
    sandbox.env("AWS_SECRET_ACCESS_KEY", "wrong");
    assert_contains(&error(&sandbox, one_file), "403 Forbidden");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_types_and_odd_names_are_counted() {
    postgres(
        r#"CREATE TYPE size AS ENUM ('s'); CREATE DOMAIN age AS integer; CREATE SCHEMA "Odd";
           CREATE TABLE "Odd"."it's ""x""; --" AS SELECT 1.5::numeric AS "a ""b"" '%", 'NaN'::numeric AS nan, 2::money AS m,
             3::age AS d, interval '1 min' AS i, 's'::size AS e, gen_random_uuid() AS u, 'x'::char(3) AS c, now() AS tz,
             'infinity'::date AS day, localtime AS clock, ARRAY[1] AS list, '{}'::json AS j, point(1, 2) AS p,
             1.7976931348623157e308::float8 AS top, 5e-324::float8 AS tiny"#,
    )
    .await;
    let table = source(&service("POSTGRES"))
        .for_dataset(r#"postgres.Odd.it's "x"; --"#)
        .unwrap();
    let found = table
        .profile(&Request {
            time_column: Some("day".into()),
            ..Request::default()
        })
        .await
        .unwrap();
    assert_eq!(
        kinds(&found),
        "a \"b\" '%:numeric nan:empty m:numeric d:numeric i:numeric e:categorical u:categorical c:categorical \
         tz:temporal day:temporal clock:temporal list:nested j:nested p:skipped top:numeric tiny:numeric"
    );
    for name in [r#"pg_class" WHERE true --"#, "(SELECT 1) t"] {
        assert_contains(
            &failure(source(&service("POSTGRES")).for_dataset(name).unwrap()).await,
            "no such table",
        );
    }
    assert_contains(
        &failure(source(&in_postgres("other.pg_catalog.pg_class"))).await,
        "cross-database",
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_is_read_only_and_bounded_and_keeps_its_password() {
    let mut connection = postgres(
        "CREATE SEQUENCE counter; CREATE VIEW writes AS SELECT nextval('counter');
         CREATE VIEW slow AS SELECT 1 AS a FROM pg_sleep(600);
         CREATE TABLE people AS SELECT 1 AS age, 'x'::text AS name;
         CREATE ROLE watcher LOGIN PASSWORD 'hunter2/@'; GRANT SELECT (age) ON people TO watcher",
    )
    .await;
    assert_contains(
        &failure(source(&in_postgres("writes"))).await,
        "read-only transaction",
    );
    assert_contains(
        &failure(source(&in_postgres("slow&timeout=2s"))).await,
        "did not finish in 2s",
    );
    let sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    let ended = async {
        while connection.fetch_optional(sleeping).await.unwrap().is_some() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), ended)
        .await
        .expect("the server ends the statement");

    let url = format!(
        "postgres://watcher@{}",
        in_postgres("people").split_once('@').unwrap().1
    );
    let run = |variable, password, url: &str| {
        Sandbox::new()
            .env(variable, password)
            .run(&["drift", url, url])
            .exits(2)
    };
    for run in [
        run("PGPASSWORD", "hunter2/@", &url),
        run("OWN", "hunter2/@", &format!("{url}&password_env=OWN")),
    ] {
        assert_contains(&run.stdout, "this role may not read it");
    }
    let refused = run("PGPASSWORD", "hunter2", &url).stderr;
    assert!(
        refused.contains("password authentication failed") && !refused.contains("hunter2"),
        "{refused}"
    );
}

/// The same two times and a null, in each spelling.
const TIMES: &str = "SELECT * FROM (VALUES \
    (TIMESTAMP '2026-03-01 23:30:00.000000', DATE '2026-03-01', '2026-03-02T01:30:00+02:00', '2026-03-01 23:30:00', \
     '2026-03-01', '20260301', 20260301, 1772407800, 1772407800000), \
    (TIMESTAMP '2026-03-02 00:00:00.000000', DATE '2026-03-02', '2026-03-02T00:00:00Z', '2026-03-02 00:00:00.000', \
     '2026-03-02', '20260302', 20260302, 1772409600, 1772409600000), \
    (NULL, NULL, '', NULL, NULL, '', 0, 0, NULL)) AS t (stamp, day, zoned, plain, ds, digits, number, seconds, millis)";

pub async fn assert_times_are_read(url: &str) {
    for column in [
        "stamp", "day", "zoned", "plain", "ds", "digits", "number", "seconds", "millis",
    ] {
        let timeline = source(url).timeline(column).await.unwrap();
        assert_eq!(
            (timeline.newest, timeline.nulls),
            ("2026-03-02T00:00:00Z".parse().ok(), 1),
            "{column}"
        );
        let range = Some(range("2026-03-01T00:00:00Z", "2026-03-02T00:00:00Z"));
        let found = source(url)
            .profile(&Request {
                time_column: Some(column.into()),
                range,
                against: None,
                files: None,
            })
            .await
            .unwrap();
        assert_eq!(
            (found.rows, found.periods.unwrap().newest),
            (1, timeline.oldest.unwrap()),
            "{column}"
        );
    }
}

fn wide(columns: usize) -> String {
    (0..columns)
        .map(|i| format!("sqrt(i + {i}e0) AS c{i}"))
        .collect::<Vec<_>>()
        .join(", ")
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_reads_each_spelling_of_time_and_wide_tables() {
    postgres(format!(
        "CREATE TABLE times AS {TIMES}; CREATE TABLE unclear AS SELECT '03/04/2026'::text AS day;
         CREATE VIEW wide AS SELECT {} FROM generate_series(1, 50) AS i",
        wide(900)
    ))
    .await;
    assert_times_are_read(&in_postgres("TIMES")).await;
    assert_contains(
        &source(&in_postgres("unclear"))
            .timeline("day")
            .await
            .unwrap_err()
            .to_string(),
        "convert it in a view",
    );
    let found = profile(&in_postgres("wide")).await;
    assert_eq!(
        found
            .columns
            .iter()
            .filter(|c| matches!(&c.values, Values::Numeric(n) if n.total() == 50))
            .count(),
        900
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn many_levels_are_counted_as_in_a_file() {
    let mut connection = postgres(
        "CREATE TABLE levels AS SELECT 'u' || CASE WHEN i % 4 = 0 THEN i % 40 ELSE i % 40000 END AS repeated,
           'r' || CASE WHEN i % 10 = 0 THEN 0 ELSE i END AS mostly_unique FROM generate_series(1, 200000) AS i",
    )
    .await;
    let parts = connection
        .copy_out_raw("COPY levels TO STDOUT (FORMAT csv, HEADER)")
        .await
        .unwrap();
    let sandbox = Sandbox::new();
    sandbox.write(
        "levels.csv",
        futures::TryStreamExt::try_collect::<Vec<_>>(parts)
            .await
            .unwrap()
            .concat(),
    );
    let (found, file) = (
        profile(&in_postgres("levels")).await,
        profile(sandbox.path("levels.csv").to_str().unwrap()).await,
    );
    assert!(found.columns[0].values == file.columns[0].values);
    let [Values::Categorical(found), Values::Categorical(file)] =
        [&found, &file].map(|side| &side.columns[1].values)
    else {
        panic!("{found:?}");
    };
    assert_eq!(
        (&found.top, found.other, found.levels.counts.len()),
        (&file.top, 180_000, 0)
    );
}

#[tokio::test]
#[ignore = "needs Trino"]
async fn trino_reads_its_types_each_spelling_of_time_and_wide_tables() {
    trino_schema("odd").await;
    trino(format!("CREATE VIEW hive.odd.times AS {TIMES}")).await;
    assert_times_are_read(&in_trino("odd.times")).await;

    trino(
        r#"CREATE VIEW hive.odd.types AS SELECT DECIMAL '1.50' AS "a ""b""", REAL '1.5' AS r, uuid() AS u, now() AS tz,
           CAST(ROW(1, ROW('x')) AS ROW(n integer, place ROW(city varchar))) AS s, ARRAY[1] AS list, X'00' AS bytes"#,
    )
    .await;
    let request = Request {
        time_column: Some("tz".into()),
        ..Request::default()
    };
    assert_eq!(
        kinds(
            &source(&in_trino("odd.types"))
                .profile(&request)
                .await
                .unwrap()
        ),
        "a \"b\":numeric r:numeric u:categorical tz:temporal s.n:numeric s.place.city:categorical list:nested bytes:skipped"
    );
    assert_contains(
        &failure(source(&in_trino("odd.missing"))).await,
        "does not exist",
    );

    // Its edges are more than one statement may hold.
    trino(format!(
        "CREATE TABLE hive.odd.wide AS SELECT {} FROM UNNEST(sequence(1, 3000)) AS t (i)",
        wide(30)
    ))
    .await;
    let found = profile(&in_trino("odd.wide")).await;
    assert_eq!(
        found
            .columns
            .iter()
            .filter(|c| matches!(&c.values, Values::Numeric(n) if n.total() == 3000))
            .count(),
        30
    );
}

#[tokio::test]
#[ignore = "needs Trino"]
async fn trino_samples_equal_rows_one_by_one() {
    trino_schema("repeats").await;
    trino("CREATE TABLE hive.repeats.t AS SELECT n % 4 = 0 AS flag FROM UNNEST(sequence(1, 10000)) AS u (n)").await;
    let sampling = Sampling {
        limit: 1000,
        ..Sampling::default()
    };
    let table = source(&in_trino("repeats.t"));
    let sample = table.rows(&Request::default(), &sampling).await.unwrap();
    let SampleValues::Labels(flags) = &sample.columns[0].values else {
        panic!("{sample:?}")
    };
    assert_eq!(sample.rows, 1000);
    assert!((200..300).contains(&flags.codes.iter().sum::<u32>()));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_cancels_a_reading_that_is_dropped() {
    let mut connection = postgres("CREATE VIEW dropped AS SELECT 1 AS x FROM pg_sleep(200)").await;
    let mut running = async |wanted: i64| {
        let sql = "SELECT count(*) FROM pg_stat_activity \
                   WHERE application_name = 'dataforge' AND state = 'active' AND query LIKE '%dropped%' \
                   AND wait_event = 'PgSleep'";
        for _ in 0..200 {
            if sqlx::query_scalar::<_, i64>(sql)
                .fetch_one(&mut connection)
                .await
                .unwrap()
                == wanted
            {
                return;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        panic!("the number of statements did not reach {wanted}");
    };
    let url = in_postgres("dropped");
    tokio::select! {
        _ = profile(&url) => panic!("the view sleeps"),
        () = running(1) => {}
    }
    running(0).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Trino"]
async fn a_table_agrees_with_its_export_and_its_errors_quote_no_value() {
    let columns = "CAST(100 + n % 7 AS varchar) AS store, n % 3 = 0 AS paid, n % 2 = 0 AS member, \
        20260101 + n % 9 AS day, CASE WHEN n % 4 > 0 THEN ARRAY[1] END AS tags, \
        CASE WHEN n > 1 THEN '2026-01-05 secret' ELSE '2026-01-05' END AS at";
    postgres(format!(
        "CREATE TABLE exported AS SELECT {columns} FROM generate_series(1, 600) AS n"
    ))
    .await;
    trino_schema("exported").await;
    trino(format!(
        "CREATE TABLE hive.exported.t AS SELECT {columns} FROM UNNEST(sequence(1, 600)) AS u (n)"
    ))
    .await;
    let row = |n: usize| {
        let paid = if n.is_multiple_of(3) { "t" } else { "f" };
        let tags = if n.is_multiple_of(4) { "" } else { "{1}" };
        format!(
            "{},{paid},{},{},{tags},2026-01-05 secret\n",
            100 + n % 7,
            1 - n % 2,
            20_260_101 + n % 9
        )
    };
    let rows: String = (1..=600).map(row).collect();
    let sandbox = Sandbox::new();
    sandbox.write(
        "named.csv",
        format!("store,paid,member,day,tags,at\n{rows}"),
    );
    sandbox.write("unnamed.csv", rows);
    for table in [in_postgres("exported"), in_trino("exported.t")] {
        for file in ["named.csv", "unnamed.csv"] {
            sandbox.run(&["drift", file, &table]).exits(0);
            sandbox.run(&["drift", &table, file]).exits(0);
        }
        let error = source(&table).timeline("at").await.unwrap_err();
        assert!(!error.to_string().contains("secret"), "{error}");
    }
}

/// Days of orders in a table, the newest ending `days_ago` days before the world's present.
fn orders_of(world: &World, days: i64, days_ago: i64, factor: u32) -> String {
    let start = midnight(world, days_ago + days).as_second();
    format!(
        "SELECT to_timestamp({start} + n * 144) AS at, {factor} * (n * 7919 % 1009) AS amount \
         FROM generate_series(0, {days} * 600 - 1) AS n"
    )
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_idle_pass_scans_no_table_and_changes_are_still_noticed() {
    let mut world = World::on_files();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    let run = |sql: String| block_on(async { postgres(sql).await.close().await.unwrap() });
    run(format!(
        "CREATE TABLE daily AS {}",
        orders_of(&world, 30, 0, 1)
    ));
    let source = in_postgres("daily");
    world.config(&format!(
        "[[dataset]]\nsource = '{source}'\ntime_column = 'at'"
    ));
    // A backend reports its counts as it ends, a moment after its client has gone.
    let scans = || {
        std::thread::sleep(Duration::from_millis(500));
        block_on(async {
            let sql = "SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'daily'";
            let count = sqlx::query_scalar::<_, i64>(sql);
            count
                .fetch_one(&mut postgres("SELECT 1").await)
                .await
                .unwrap()
        })
    };
    scans();
    world.scan();
    let before = scans();
    assert!(before > 0 && world.scan().passed(&orders, "distribution"));
    assert_eq!(scans(), before);

    world.wait(24);
    run(format!(
        "INSERT INTO daily {}",
        orders_of(&world, 1, 0, 100)
    ));
    assert_eq!(
        world.scan().finding(&orders, "distribution")["severity"],
        "critical"
    );
    run(
        "UPDATE daily SET amount = amount / 100 WHERE at::date = (SELECT max(at)::date FROM daily)"
            .to_owned(),
    );
    run("DELETE FROM daily WHERE at::date = (SELECT max(at)::date - 5 FROM daily)".to_owned());
    scans();
    let report = world.scan();
    assert!(report.passed(&orders, "distribution"));
    report.finding(&orders, "volume");
    run(format!("INSERT INTO daily {}", orders_of(&world, 1, 5, 1)));
    scans();
    assert!(world.scan().passed(&orders, "volume"));
}
