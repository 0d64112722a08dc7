//! Talks to Trino: a statement is posted, and its pages are followed to the end.

use std::fmt;
use std::time::Duration;

use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::environment::variable;
use crate::error::{Detail, Detailed, Fault};
use crate::reader::Kind;
use crate::retry::{self, NoReply, Policy};
use crate::sql::database::{Database, Server};
use crate::sql::names::{quoted, quoted_name};
use crate::sql::options::{
    Options, decoded, may_carry_credentials, password_from, path_parts, user_of, web_origin,
};
use crate::sql::outages::Unreachable;
use crate::sql::pushdown::{Dialect, EachRow, Row, Session, SqlColumn, Type, dialects};
use crate::timeout::PATIENCE;

pub(super) const KIND: Kind = Kind {
    name: "Trino",
    schemes: &["trino"],
    parse: |location| {
        let (url, options) = Options::of_server("trino", location.rest)?;
        Database::parse(options, |options| Trino::new(&url, options))
    },
};

/// The statements only read, and a page may be asked for again.
const POLICY: Policy = Policy::new(PATIENCE);

#[derive(Clone)]
struct Trino {
    origin: Url,
    user: Option<String>,
    password: Option<String>,
    password_variable: Option<String>,
    /// The catalog and schema of a table whose name leaves them out.
    defaults: Vec<String>,
}

impl Trino {
    pub fn new(url: &Url, options: &mut Options) -> Result<Self, String> {
        let shape = || "write it as trino://USER@HOST:PORT/CATALOG/SCHEMA?table=NAME".to_owned();
        let origin = web_origin(url, options)?.ok_or_else(shape)?;
        let defaults = path_parts(url.path());
        if defaults.len() > 2 {
            return Err(shape());
        }

        Ok(Self {
            origin,
            user: user_of(url),
            password: url.password().map(decoded),
            password_variable: options.take("password_env"),
            defaults,
        })
    }
}

impl Server for Trino {
    type Session = TrinoSession;

    /// Catalog, schema and table.
    fn qualified(&self, parts: Vec<String>) -> Result<Vec<String>, String> {
        let front = self.defaults.get(..3 - parts.len()).ok_or_else(|| {
            format!(
                "{:?} needs a catalog and a schema; add them to it, or to the URL as /CATALOG/SCHEMA",
                parts.join(".")
            )
        })?;
        Ok([front, &parts].concat())
    }

    async fn open(&self, _: Duration) -> Result<TrinoSession, Fault> {
        let own = password_from(self.password_variable.as_deref())?.or(self.password.clone());
        let given = own.map(Credential::Password);
        let shared = || {
            variable("TRINO_TOKEN")
                .map(Credential::Token)
                .or(variable("TRINO_PASSWORD").map(Credential::Password))
        };
        let is_secure = may_carry_credentials(&self.origin);
        if given.is_some() && !is_secure {
            return Err("a password is not sent without TLS; add ssl=true to the URL".into());
        }
        Ok(TrinoSession {
            client: retry::client()?,
            origin: self.origin.clone(),
            user: self.user.clone().or_else(|| variable("TRINO_USER")),
            credential: given.or_else(shared).filter(|_| is_secure),
            unfinished: None,
        })
    }
}

impl fmt::Display for Trino {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "trino://{}", self.origin.authority())
    }
}

enum Credential {
    Password(String),
    Token(String),
}

struct TrinoSession {
    client: Client,
    origin: Url,
    user: Option<String>,
    credential: Option<Credential>,
    /// The next page of a statement that is still running.
    unfinished: Option<Url>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    stats: Stats,
    next_uri: Option<Url>,
    columns: Option<Vec<ResultColumn>>,
    data: Option<Vec<Vec<Value>>>,
    error: Option<Failure>,
}

#[derive(Deserialize)]
struct Stats {
    state: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Failure {
    message: String,
    #[serde(default)]
    error_name: String,
}

impl Failure {
    /// Only failures that cannot quote a value or a partition's path are told in Trino's words.
    fn into_fault(self) -> Fault {
        const ABOUT_THE_QUERY: [&str; 7] = [
            "NOT_FOUND",
            "DENIED",
            "EXCEEDED",
            "SYNTAX",
            "MISMATCH",
            "QUERY_",
            "NOT_SUPPORTED",
        ];
        let name = &self.error_name;
        let message: String = self.message.chars().take(500).collect();
        let is_about_query = ABOUT_THE_QUERY.iter().any(|word| name.contains(word));
        if name.is_empty() || (is_about_query && !name.starts_with("HIVE_")) {
            return message.into();
        }
        Box::new(Detailed {
            cause: format!("the query failed with {name:.60}; dataforge's log has Trino's words"),
            detail: Detail(message),
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResultColumn {
    name: String,
    type_signature: Value,
}

impl TrinoSession {
    fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let request = self.client.request(method, url);
        let request = request
            .header("X-Trino-Source", "dataforge")
            .header("X-Trino-Time-Zone", "UTC");
        let user = self.user.as_deref().unwrap_or("dataforge");
        match &self.credential {
            // A token says who its bearer is; naming another user would be impersonation.
            Some(Credential::Token(token)) if self.user.is_none() => {
                return request.bearer_auth(token);
            }
            Some(Credential::Token(token)) => request.bearer_auth(token),
            Some(Credential::Password(password)) => request.basic_auth(user, Some(password)),
            None => request,
        }
        .header("X-Trino-User", user)
    }

    async fn page(&self, request: impl Fn() -> RequestBuilder) -> Result<Page, Fault> {
        let reply =
            POLICY
                .send(request)
                .await
                .map_err(|failure| match (&self.unfinished, &failure) {
                    (Some(_), _) | (_, NoReply::TooLarge(_)) => Fault::from(failure),
                    (None, _) => Unreachable(failure.to_string()).into(),
                })?;
        match reply.status {
            StatusCode::OK => {
                serde_json::from_slice(&reply.body).map_err(|_| "the answer is not Trino's".into())
            }
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                let advice = "check the user, and TRINO_PASSWORD or TRINO_TOKEN, which need TLS";
                Err(format!("it answered {status}; {advice}").into())
            }
            status => Err(format!("it answered {status}").into()),
        }
    }

    async fn run(&mut self, sql: String, each: EachRow<'_>) -> Result<Vec<ResultColumn>, Fault> {
        let statement = self.origin.join("/v1/statement")?;
        let mut page = self
            .page(|| {
                self.request(Method::POST, statement.clone())
                    .body(sql.clone())
            })
            .await?;
        let mut columns = None;
        loop {
            // Only the path is followed, so that credentials go nowhere but to the configured
            // server.
            self.unfinished = page.next_uri.map(|next| {
                let mut url = self.origin.clone();
                url.set_path(next.path());
                url.set_query(next.query());
                url
            });
            if let Some(failure) = page.error {
                return Err(failure.into_fault());
            }
            columns = columns.or(page.columns);
            page.data
                .into_iter()
                .flatten()
                .try_for_each(|row| each(Row(row)))?;
            page = match &self.unfinished {
                Some(next) => {
                    self.page(|| self.request(Method::GET, next.clone()))
                        .await?
                }
                None if page.stats.state == "FAILED" => return Err("the query failed".into()),
                None => return Ok(columns.unwrap_or_default()),
            };
        }
    }
}

impl Session for TrinoSession {
    fn dialect(&self) -> &'static Dialect {
        &dialects::TRINO
    }

    async fn describe(&mut self, table: &[String]) -> Result<(String, Vec<SqlColumn>), Fault> {
        let name = quoted_name(table);
        let mut columns = Vec::new();
        for column in self
            .run(format!("SELECT * FROM {name} LIMIT 0"), &mut |_| Ok(()))
            .await?
        {
            flatten(
                column.name.clone(),
                quoted(&column.name),
                &column.type_signature,
                &mut columns,
            );
        }
        Ok((name, columns))
    }

    async fn query(&mut self, sql: String, each: EachRow<'_>) -> Result<(), Fault> {
        self.run(sql, each).await.map(drop)
    }

    async fn close(self) {}
}

/// Cancels a statement that is dropped while it runs. If this is lost, Trino ends it once nobody
/// asks for its pages.
impl Drop for TrinoSession {
    fn drop(&mut self) {
        if let (Some(next), Ok(runtime)) = (
            self.unfinished.take(),
            tokio::runtime::Handle::try_current(),
        ) {
            runtime.spawn(self.request(Method::DELETE, next).timeout(PATIENCE).send());
        }
    }
}

/// The fields of a row become columns, as those of a struct in a file do.
fn flatten(name: String, value: String, signature: &Value, columns: &mut Vec<SqlColumn>) {
    let declared = signature["rawType"].as_str().unwrap_or("unknown");
    let kind = match declared {
        "row" => {
            for (i, field) in signature["arguments"]
                .as_array()
                .into_iter()
                .flatten()
                .enumerate()
            {
                let number = i + 1;
                let field = &field["value"];
                let child = field["fieldName"]["name"]
                    .as_str()
                    .map_or(number.to_string(), str::to_owned);
                flatten(
                    format!("{name}.{child}"),
                    format!("{value}[{number}]"),
                    &field["typeSignature"],
                    columns,
                );
            }
            return;
        }
        "tinyint" | "smallint" | "integer" | "bigint" | "real" | "double" | "decimal" => {
            Type::Number
        }
        "date" | "timestamp" | "timestamp with time zone" => Type::Instant,
        "time" | "time with time zone" => Type::Clock,
        "varchar" | "char" => Type::Text,
        "boolean" | "uuid" | "ipaddress" => Type::Label,
        "array" | "map" | "json" => Type::Nested,
        _ => Type::OTHER,
    };
    columns.push(SqlColumn {
        name,
        declared: declared.to_owned(),
        value,
        kind,
    });
}
