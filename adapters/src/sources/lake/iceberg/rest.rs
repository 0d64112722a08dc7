//! Asks an Iceberg REST catalog for a table's metadata, and for the keys to its files.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Client, RequestBuilder, StatusCode, header::CONTENT_TYPE};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::manifests;
use super::metadata::Metadata;
use crate::environment::variable;
use crate::error::Fault;
use crate::fingerprint::fingerprint;
use crate::reader::{Kind, Location, Origin, Reader, TableReader};
use crate::retry::{self, NoReply, Policy};
use crate::sources::cloud::{self, S3Keys};
use crate::sources::lake::storage::Storage;
use crate::sources::lake::{Address, Head, LogReader, TableLog};
use crate::sql::names::TableName;
use crate::sql::options::{Options, may_carry_credentials, path_parts, web_origin};
use crate::sql::outages::{self, Unreachable};
use crate::timeout::PATIENCE;
use crate::{Error, Request, Table};

pub(crate) const REST: Kind = Kind {
    name: "Iceberg catalog",
    schemes: &["iceberg"],
    parse,
};

const SHAPE: &str = "write it as iceberg://HOST:PORT/PATH?table=NAMESPACE.NAME";
const POLICY: Policy = Policy::new(PATIENCE);

fn parse(location: Location) -> Result<Arc<dyn Reader>, String> {
    let (url, mut options) = Options::of_server("iceberg", location.rest)?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("it takes no user or password; set ICEBERG_TOKEN or ICEBERG_CREDENTIAL".into());
    }
    let table = TableName::new(&mut options)?;
    let mut base = web_origin(&url, &mut options)?.ok_or(SHAPE)?;
    base.set_path(url.path().trim_end_matches('/'));
    let within = options
        .take("within")
        .map(|folder| Address::parse(&folder, location.base));
    let catalog = Catalog {
        base,
        timeout: options.timeout()?,
        warehouse: options.take("warehouse"),
        scope: options.take("scope"),
        within: within
            .map(|folder| folder.ok_or("`within` is no folder"))
            .transpose()?,
    };
    options.finish()?;
    CatalogTable::reader(catalog, table)
}

#[derive(Clone)]
struct Catalog {
    /// What `/v1` is appended to.
    base: Url,
    timeout: Duration,
    warehouse: Option<String>,
    /// The OAuth scope to ask for.
    scope: Option<String>,
    /// Where a table's files may lie besides its own folder.
    within: Option<Address>,
}

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    defaults: HashMap<String, Value>,
    #[serde(default)]
    overrides: HashMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Loaded {
    metadata: Metadata,
    config: Option<HashMap<String, String>>,
    storage_credentials: Option<Vec<StorageCredential>>,
}

#[derive(Deserialize)]
struct StorageCredential {
    prefix: String,
    config: HashMap<String, String>,
}

impl Catalog {
    fn url<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push("v1").extend(segments);
        }
        url
    }

    /// `ICEBERG_TOKEN`, or a token in exchange for `ICEBERG_CREDENTIAL`.
    async fn token(&self, client: &Client) -> Result<Option<String>, Fault> {
        if !may_carry_credentials(&self.base) {
            return Ok(None);
        }
        let token = variable("ICEBERG_TOKEN");
        let Some(credential) = variable("ICEBERG_CREDENTIAL").filter(|_| token.is_none()) else {
            return Ok(token);
        };
        let (id, secret) = credential
            .split_once(':')
            .ok_or("ICEBERG_CREDENTIAL is not ID:SECRET")?;
        let url = match variable("ICEBERG_OAUTH2_SERVER_URI") {
            Some(text) => Url::parse(&text).ok().filter(may_carry_credentials),
            None => Some(self.url(["oauth", "tokens"])),
        };
        let url = url.ok_or("ICEBERG_OAUTH2_SERVER_URI is no https:// URL")?;
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .append_pair("client_id", id)
            .append_pair("client_secret", secret)
            .append_pair("scope", self.scope.as_deref().unwrap_or("catalog"))
            .finish();
        let request = || {
            let request = client.post(url.clone()).body(form.clone());
            request.header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        };
        let answer: Value = answer(request, "check ICEBERG_CREDENTIAL and `scope`").await?;
        let token = answer["access_token"]
            .as_str()
            .ok_or("the catalog gave no token")?;
        Ok(Some(token.to_owned()))
    }

    async fn load(&self, table: &[String]) -> Result<Loaded, Fault> {
        let (name, namespace) = table.split_last().ok_or(SHAPE)?;
        let client = retry::client()?;
        let token = self.token(&client).await?;
        let get = |url: &Url| match &token {
            Some(token) => client.get(url.clone()).bearer_auth(token),
            None => client.get(url.clone()),
        };
        let mut url = self.url(["config"]);
        if let Some(warehouse) = &self.warehouse {
            url.query_pairs_mut().append_pair("warehouse", warehouse);
        }
        let config: Config = answer(|| get(&url), "check the URL's path and `warehouse`").await?;
        // Of the settings only the prefix is taken, so that the token goes to no other server.
        let prefix = config
            .overrides
            .get("prefix")
            .or(config.defaults.get("prefix"));
        let prefix = path_parts(prefix.and_then(Value::as_str).unwrap_or_default());
        let namespace = namespace.join("\u{1f}");
        let path =
            prefix
                .iter()
                .map(String::as_str)
                .chain(["namespaces", &namespace, "tables", name]);
        let url = self.url(path);
        let request = || get(&url).header("X-Iceberg-Access-Delegation", "vended-credentials");
        answer(request, "it has no such table").await
    }
}

/// `if_refused` is the advice for a 4xx status that is not about credentials.
async fn answer<T: DeserializeOwned>(
    request: impl Fn() -> RequestBuilder,
    if_refused: &str,
) -> Result<T, Fault> {
    let reply = POLICY
        .send(request)
        .await
        .map_err(|failure| match failure {
            NoReply::TooLarge(_) => Fault::from(failure),
            _ => Unreachable(failure.to_string()).into(),
        })?;
    let advice = match reply.status {
        StatusCode::OK => {
            let parsed = serde_json::from_slice(&reply.body);
            return parsed.map_err(|_| "the answer is not an Iceberg catalog's".into());
        }
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            "check ICEBERG_TOKEN or ICEBERG_CREDENTIAL, which need TLS"
        }
        status if status.is_client_error() => if_refused,
        _ => "see its log",
    };
    Err(format!("the catalog answered {}; {advice}", reply.status).into())
}

impl Loaded {
    /// An endpoint is taken only with keys, so that the environment's own go nowhere else.
    fn keys(&self) -> Option<S3Keys> {
        let credentials = self.storage_credentials.iter().flatten();
        let fitting = credentials.filter(|credential| {
            self.metadata
                .location
                .starts_with(credential.prefix.trim_end_matches('/'))
        });
        let closest = fitting.max_by_key(|credential| credential.prefix.len());
        let setting = |key: &str| {
            let mut configs = closest
                .map(|credential| &credential.config)
                .into_iter()
                .chain(&self.config);
            configs.find_map(|config| config.get(key).cloned())
        };
        Some(S3Keys {
            access_key: setting("s3.access-key-id")?,
            secret_key: setting("s3.secret-access-key")?,
            token: setting("s3.session-token"),
            region: setting("s3.region").or_else(|| setting("client.region")),
            endpoint: setting("s3.endpoint"),
        })
    }
}

struct CatalogTable {
    catalog: Catalog,
    table: TableName,
    log_reader: LogReader,
}

impl CatalogTable {
    fn reader(catalog: Catalog, table: TableName) -> Result<Arc<dyn Reader>, String> {
        if let [name] = &table.parts[..] {
            return Err(format!("{name:?} needs a namespace, as in NAMESPACE.NAME"));
        }
        Ok(Arc::new(Self {
            log_reader: LogReader::new(format!("{catalog}{table}"), Some(catalog.timeout)),
            catalog,
            table,
        }))
    }

    async fn head(&self) -> Result<Head, Error> {
        let catalog = &self.catalog;
        let loading = outages::remembering(catalog.to_string(), catalog.load(&self.table.parts));
        let loaded = loading
            .await
            .map_err(|fault| Error::from_fault(self, fault))?;
        let root = Address::parse(&loaded.metadata.location, Path::new(""));
        let root = root.ok_or("its files are neither on disk nor in S3, GCS or Azure".to_owned());
        let keys = loaded.keys();
        let open =
            |root| Storage::open(root, catalog.within.clone(), catalog.timeout, keys.as_ref());
        let metadata = loaded.metadata;
        let state = (
            &metadata.table_uuid,
            metadata.current_snapshot_id,
            metadata.last_updated_ms,
        );
        Ok(Head {
            storage: root
                .and_then(open)
                .map_err(|cause| Error::unreadable(self, cause))?,
            version: fingerprint([metadata.location.clone(), format!("{state:?}")]),
            load: Box::new(move |storage| manifests::snapshot(storage, &metadata)),
        })
    }
}

#[async_trait]
impl Origin for CatalogTable {
    fn timeout(&self) -> Option<Duration> {
        self.log_reader.timeout
    }

    async fn version(&self) -> Option<String> {
        Some(self.head().await.ok()?.version)
    }

    async fn log(&self) -> Result<Option<TableLog>, Error> {
        self.log_reader.log(self.head().await?).await.map(Some)
    }

    fn lacks_table(&self) -> bool {
        self.table.is_missing()
    }

    fn for_dataset(&self, name: &str) -> Result<Option<Arc<dyn Reader>>, String> {
        let with_table = |table| Self::reader(self.catalog.clone(), table);
        self.table.for_dataset(name)?.map(with_table).transpose()
    }
}

#[async_trait]
impl TableReader for CatalogTable {
    async fn table(&self, request: &Request, _: Option<&[String]>) -> Result<Table, Error> {
        self.log_reader.table(self.head().await?, request).await
    }

    fn threads(&self) -> usize {
        cloud::threads()
    }
}

impl fmt::Display for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.base.path().trim_end_matches('/');
        write!(f, "iceberg://{}{path}", self.base.authority())
    }
}

impl fmt::Display for CatalogTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.log_reader.name)
    }
}
