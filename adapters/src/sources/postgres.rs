//! Talks to PostgreSQL. All statements share one read-only snapshot, and the server ends each at
//! the deadline.

use std::fmt;
use std::time::Duration;

use futures::TryStreamExt;
use serde_json::Value;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgSslMode};
use sqlx::{AssertSqlSafe, Connection, Executor, Row as _};
use tokio::time::{Instant, timeout};
use url::Url;

use crate::environment::variable;
use crate::error::{Detail, Detailed, Fault};
use crate::reader::Kind;
use crate::sql::database::{Database, Server};
use crate::sql::names::{quoted, quoted_name};
use crate::sql::options::{Options, password_from};
use crate::sql::outages::Unreachable;
use crate::sql::pushdown::{Dialect, EachRow, Row, Session, SqlColumn, Type, dialects};
use crate::timeout::PATIENCE;

pub(super) const KIND: Kind = Kind {
    name: "PostgreSQL",
    schemes: &["postgres", "postgresql"],
    parse: |location| {
        let (url, options) = Options::of_server("postgres", location.rest)?;
        Database::parse(options, |options| Postgres::new(url, options))
    },
};

const CONNECTION_OPTIONS: [&str; 10] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "port",
    "dbname",
    "user",
    "password",
    "options",
];
/// `SET LOCAL` leaves nothing behind on a pooled connection. Compiling these wide statements costs
/// more than it saves, and a fixed seed and scan order give unchanged rows an unchanged sample.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL TimeZone = 'UTC'; \
    SET LOCAL extra_float_digits = 3; SET LOCAL work_mem = '64MB'; SET LOCAL synchronize_seqscans = off; \
    SELECT setseed(0), (SELECT set_config(name, 'off', true) FROM pg_settings WHERE name = 'jit')";
const COLUMNS: &str = "SELECT attname::text, format_type(atttypid, NULL), coalesce(base.typname, own.typname)::text, \
    own.typcategory::text, has_column_privilege(attrelid, attnum, 'SELECT') \
    FROM pg_attribute JOIN pg_type own ON own.oid = atttypid LEFT JOIN pg_type base ON base.oid = own.typbasetype \
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
/// The storage and the write counters of a table and its partitions. It is null where those say
/// nothing of the rows: on a replica, for a view or a foreign table, and under row security. The
/// counters lag by some seconds, so the size is there too.
const VERSION: &str = "WITH RECURSIVE parts(oid) AS (SELECT to_regclass($1)::oid \
    UNION SELECT inhrelid FROM pg_inherits JOIN parts ON inhparent = parts.oid) \
    SELECT CASE WHEN bool_and(relkind IN ('r', 'm', 'p') AND NOT relrowsecurity AND relam < 16384) \
    AND NOT pg_is_in_recovery() AND current_setting('track_counts')::bool \
    THEN string_agg(concat_ws(' ', oid, relfilenode, pg_relation_size(oid), pg_stat_get_tuples_inserted(oid), \
    pg_stat_get_tuples_updated(oid), pg_stat_get_tuples_deleted(oid)), ',' ORDER BY oid) END \
    FROM parts JOIN pg_class USING (oid)";

/// Gives a statement that cancels whatever this transaction is running. The transaction's start
/// keeps it from touching a later user of a pooled connection.
const CANCELLATION: &str = "SELECT format('SELECT pg_cancel_backend(pid) FROM pg_stat_activity \
    WHERE pid = %s AND xact_start = %L', pg_backend_pid(), now())";

#[derive(Clone)]
struct Postgres {
    url: Url,
    password_variable: Option<String>,
}

impl Postgres {
    pub fn new(mut url: Url, options: &mut Options) -> Result<Self, String> {
        for name in CONNECTION_OPTIONS {
            if let Some(value) = options.take(name) {
                url.query_pairs_mut().append_pair(name, &value);
            }
        }
        url.as_str()
            .parse::<PgConnectOptions>()
            .map_err(|error| error.to_string())?;
        Ok(Self {
            url,
            password_variable: options.take("password_env"),
        })
    }

    fn connect_options(&self) -> Result<PgConnectOptions, Fault> {
        // PgBouncer refuses `extra_float_digits` at the start of a connection.
        let mut options = checking_certificates(self.url.clone())
            .as_str()
            .parse::<PgConnectOptions>()?
            .application_name("dataforge")
            .extra_float_digits(None);
        if let Some(password) = password_from(self.password_variable.as_deref())? {
            options = options.password(&password);
        }
        Ok(options)
    }

    fn option(&self, name: &str) -> Option<String> {
        self.url
            .query_pairs()
            .find(|(given, _)| given == name)
            .map(|(_, value)| value.into_owned())
    }
}

/// A PostgreSQL URL that checks the server's certificate whenever `psql` would. Given a CA, `psql`
/// checks it under `sslmode=require` too, and sqlx does not.
pub fn checking_certificates(mut url: Url) -> Url {
    let names_ca = |name: &str| ["sslrootcert", "ssl-root-cert", "ssl-ca"].contains(&name);
    let has_ca =
        url.query_pairs().any(|(name, _)| names_ca(&name)) || variable("PGSSLROOTCERT").is_some();
    let options = url.as_str().parse::<PgConnectOptions>();
    if has_ca && options.is_ok_and(|options| matches!(options.get_ssl_mode(), PgSslMode::Require)) {
        url.query_pairs_mut().append_pair("sslmode", "verify-ca");
    }
    url
}

impl Server for Postgres {
    type Session = PostgresSession;

    async fn open(&self, allowed: Duration) -> Result<PostgresSession, Fault> {
        let deadline = Instant::now() + allowed;
        let options = self.connect_options()?;
        let mut connection = connect(&options).await?;
        connection.execute(BEGIN).await.map_err(reason)?;
        let cancellation = connection.fetch_one(CANCELLATION).await.map_err(reason)?;
        Ok(PostgresSession {
            connection,
            deadline,
            canceller: Canceller {
                options,
                statement: cancellation.try_get(0)?,
                is_running: false,
            },
        })
    }
}

async fn connect(options: &PgConnectOptions) -> Result<PgConnection, Fault> {
    let connected = timeout(PATIENCE, PgConnection::connect_with(options)).await;
    connected
        .map_err(|_| Unreachable("it did not answer in time".into()))?
        .map_err(reason)
}

impl fmt::Display for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = self
            .option("host")
            .or(self.url.host_str().map(str::to_owned))
            .unwrap_or_default();
        let port = self
            .option("port")
            .or(self.url.port().map(|port| port.to_string()));
        let database = self
            .option("dbname")
            .unwrap_or_else(|| self.url.path().trim_matches('/').to_owned());
        write!(
            f,
            "postgres://{host}{}/{database}",
            port.map(|port| format!(":{port}")).unwrap_or_default()
        )
    }
}

struct PostgresSession {
    connection: PgConnection,
    deadline: Instant,
    canceller: Canceller,
}

/// Cancels a statement that is dropped while it runs: the server does not notice a closed
/// connection until it has something to send.
struct Canceller {
    options: PgConnectOptions,
    statement: String,
    is_running: bool,
}

impl Drop for Canceller {
    fn drop(&mut self) {
        if self.is_running
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let options = self.options.clone();
            let statement = AssertSqlSafe(self.statement.clone());
            // If this fails, the statement still ends at its deadline.
            runtime.spawn(async move {
                let mut connection = connect(&options).await?;
                timeout(PATIENCE, connection.execute(statement)).await??;
                Ok::<_, Fault>(connection.close().await?)
            });
        }
    }
}

impl PostgresSession {
    async fn limit_next_statement(&mut self) -> Result<(), Fault> {
        // A little late, so that the caller's own timer gives the reason.
        let left = self
            .deadline
            .saturating_duration_since(Instant::now())
            .as_millis()
            + 100;
        self.connection
            .execute(AssertSqlSafe(format!(
                "SET LOCAL statement_timeout = {left}"
            )))
            .await
            .map_err(reason)?;
        Ok(())
    }
}

impl Session for PostgresSession {
    const HAS_VERSIONS: bool = true;

    async fn version(&mut self, table: &str) -> Result<Option<String>, Fault> {
        let query = sqlx::query_scalar(VERSION).persistent(false).bind(table);
        query.fetch_one(&mut self.connection).await.map_err(reason)
    }

    fn dialect(&self) -> &'static Dialect {
        &dialects::POSTGRES
    }

    async fn describe(&mut self, table: &[String]) -> Result<(String, Vec<SqlColumn>), Fault> {
        self.limit_next_statement().await?;
        // A name that was created without quotes is kept in lower case.
        for name in [quoted_name(table), quoted_name(table).to_lowercase()] {
            // A named statement would outlive this session on a pooled connection, and clash with
            // the next.
            let found = sqlx::query_as(COLUMNS)
                .persistent(false)
                .bind(&name)
                .fetch_all(&mut self.connection)
                .await
                .map_err(reason)?;
            let columns: Vec<_> = found.into_iter().map(column).collect();
            if !columns.is_empty() {
                return Ok((name, columns));
            }
        }
        Err("there is no such table or view".into())
    }

    async fn query(&mut self, sql: String, each: EachRow<'_>) -> Result<(), Fault> {
        self.limit_next_statement().await?;
        self.canceller.is_running = true;
        let mut rows = self.connection.fetch(AssertSqlSafe(sql));
        while let Some(row) = rows.try_next().await.map_err(reason)? {
            // A statement without parameters answers in text.
            let cells = (0..row.len()).map(|i| {
                row.try_get_unchecked::<Option<String>, _>(i)
                    .map(Value::from)
            });
            each(Row(cells.collect::<Result<_, _>>()?))?;
        }
        self.canceller.is_running = false;
        Ok(())
    }

    async fn close(mut self) {
        // The counts are in, so errors do not matter. This only keeps the server's log clean.
        let _ = self.connection.execute("ROLLBACK").await;
        let _ = self.connection.close().await;
    }
}

fn column(
    (name, declared, base, category, readable): (String, String, String, String, bool),
) -> SqlColumn {
    let plain = quoted(&name);
    let (kind, value) = match (category.as_str(), base.as_str()) {
        _ if !readable => (Type::Skipped("this role may not read it"), plain),
        (_, "int2" | "int4" | "int8" | "float4" | "float8" | "numeric") => (Type::Number, plain),
        (_, "money") => (Type::Number, format!("CAST({plain} AS numeric)")),
        ("T", _) => (Type::Number, format!("date_part('epoch', {plain})")),
        (_, "time" | "timetz") => (Type::Clock, plain),
        ("D", _) => (Type::Instant, plain),
        ("S", _) => (Type::Text, plain),
        ("B" | "E" | "I", _) | (_, "uuid") => (Type::Label, plain),
        ("A", _) | (_, "json" | "jsonb") => (Type::Nested, plain),
        _ => (Type::OTHER, plain),
    };
    SqlColumn {
        name,
        // In a profile, `text` stands for labels of a file that declares no types.
        declared: if declared == "text" {
            "string".into()
        } else {
            declared
        },
        value,
        kind,
    }
}

fn reason(error: sqlx::Error) -> Fault {
    match error {
        sqlx::Error::Database(refusal) => match refusal.code() {
            // A value that cannot be converted is quoted, and a function may raise anything.
            Some(code)
                if ["22", "38", "P0"]
                    .iter()
                    .any(|class| code.starts_with(class)) =>
            {
                Box::new(Detailed {
                    cause: format!(
                        "the server refused a value (SQLSTATE {code}); dataforge's log has its words"
                    ),
                    detail: Detail(refusal.message().to_owned()),
                })
            }
            _ => refusal.message().into(),
        },
        sqlx::Error::Io(error) => error.into(),
        other => other.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ca_makes_require_check_the_certificate() {
        let (url, mut options) =
            Options::of_server("postgres", "db/shop?sslmode=require&sslrootcert=ca.pem").unwrap();
        let options = Postgres::new(url, &mut options)
            .unwrap()
            .connect_options()
            .unwrap();
        assert!(matches!(options.get_ssl_mode(), PgSslMode::VerifyCa));
    }
}
