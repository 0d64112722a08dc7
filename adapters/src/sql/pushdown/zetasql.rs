//! Runs the SQL for BigQuery on ZetaSQL, and holds its counts against those of the same rows as CSV.
//! `.ci/warehouses` installs that and runs this.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use super::{Dialect, EachRow, Row, Scan, Session, SqlColumn, Type, dialects};
use crate::error::Fault;
use crate::{Request, Sampling, Table, TimeRange, Values};

const ROWS: &str = "(SELECT TIMESTAMP_SECONDS(1767571200 + 3600 * i) AS stamp, \
    DATETIME(TIMESTAMP_SECONDS(1767571200 + 3600 * i)) AS civil, \
    DATE(TIMESTAMP_SECONDS(1767571200 + 3600 * i)) AS day, 20260105 + DIV(i, 24) AS digits, \
    NULLIF(MOD(i * i, 23), 4) / 4 AS x, 1152921504606846976 + MOD(i, 5) AS huge, \
    CONCAT('s', CAST(MOD(i, 7) AS STRING)) AS shop FROM UNNEST(GENERATE_ARRAY(0, 199)) AS i)";

fn as_csv() -> Table {
    let line = |i: i64| {
        let stamp = jiff::Timestamp::from_second(1_767_571_200 + 3600 * i).unwrap();
        let x = Some(i * i % 23)
            .filter(|&x| x != 4)
            .map_or(String::new(), |x| (x as f64 / 4.0).to_string());
        let day = stamp.strftime("%F");
        format!(
            "{stamp},{stamp},{day},{},{x},{},s{}\n",
            20_260_105 + i / 24,
            (1 << 60) + i % 5,
            i % 7
        )
    };
    let text =
        "stamp,civil,day,digits,x,huge,shop\n".to_owned() + &(0..200).map(line).collect::<String>();
    Table::from_bytes("rows.csv", text.as_bytes()).unwrap()
}

impl Session for &mut Child {
    fn dialect(&self) -> &'static Dialect {
        &dialects::BIGQUERY
    }

    async fn describe(&mut self, _: &[String]) -> Result<(String, Vec<SqlColumn>), Fault> {
        let columns = [
            ("stamp", "timestamp", Type::Instant),
            ("civil", "timestamp", Type::Instant),
            ("day", "date", Type::Instant),
            ("digits", "int64", Type::Number),
            ("x", "float64", Type::Number),
            ("huge", "int64", Type::Number),
            ("shop", "string", Type::Text),
        ];
        let columns = columns.map(|(name, declared, kind)| SqlColumn {
            name: name.into(),
            declared: declared.into(),
            value: self.dialect().quoted(name),
            kind,
        });
        Ok((ROWS.into(), columns.into()))
    }

    async fn query(&mut self, sql: String, each: EachRow<'_>) -> Result<(), Fault> {
        writeln!(self.stdin.as_mut().unwrap(), "{}", serde_json::json!(sql))?;
        let answer = BufReader::new(self.stdout.as_mut().unwrap()).lines().next();
        let rows: Vec<_> = serde_json::from_str(&answer.ok_or(sql)??)?;
        rows.into_iter().map(Row).try_for_each(each)
    }

    async fn close(self) {}
}

#[tokio::test]
#[ignore = "needs ZetaSQL"]
async fn the_sql_for_bigquery_counts_as_a_file_does() {
    let python = std::env::var("DATAFORGE_TEST_PYTHON").expect("run this through .ci/warehouses");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/zetasql_session.py");
    let mut engine = Command::new(python)
        .arg(script)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let file = as_csv();
    let baseline = Arc::new(file.profile(&Request::default()).unwrap());
    let [start, end] =
        ["2026-01-06T06:00:00Z", "2026-01-12T00:00:00Z"].map(|time| time.parse().unwrap());
    for (column, against) in [
        ("stamp", None),
        ("civil", Some(&baseline)),
        ("day", None),
        ("digits", Some(&baseline)),
    ] {
        let request = Request {
            time_column: Some(column.into()),
            range: Some(TimeRange { start, end }),
            against: against.cloned(),
            files: None,
        };
        let sampling = Sampling {
            limit: 20,
            ..Sampling::default()
        };
        let scan = Scan::start(&mut engine, "test".into(), &[]).await.unwrap();
        let (found, sample) = super::counts(scan, &request, Some(&sampling))
            .await
            .unwrap();
        let expected = file.profile(&request).unwrap();
        assert_eq!(
            (found.rows, &found.periods, sample.rows),
            (expected.rows, &expected.periods, 20)
        );
        for (found, expected) in found.columns.iter().zip(&expected.columns) {
            assert_eq!(
                (found.nulls, found.values.kind()),
                (expected.nulls, expected.values.kind())
            );
            if ["x", "shop"].contains(&&*found.name) {
                let history =
                    |column: &crate::Column| column.history.clone().map(|history| history.counts);
                assert_eq!(
                    history(found),
                    history(expected),
                    "{} by {column}",
                    found.name
                );
            }
            if let (Values::Numeric(found), Values::Numeric(expected)) =
                (&found.values, &expected.values)
            {
                let held = |counts: &[u64]| {
                    Vec::from_iter(counts.iter().copied().filter(|&count| count > 0))
                };
                assert_eq!(held(&found.counts), held(&expected.counts), "by {column}");
            }
        }
    }
    engine.wait().unwrap();
}
