//! Turns each warehouse's URL into its driver's options.

use std::sync::Arc;
use std::time::Duration;

use url::Url;

use super::Warehouse;
use super::connection::{Setting, Settings};
use super::fetched::Fetched;
use super::vendors::vendor;
use crate::environment::variable;
use crate::reader::{Kind, Location, Reader};
use crate::sql::database::Database;
use crate::sql::names::TableName;
use crate::sql::options::{Options, decoded, path_parts, user_of};

pub(crate) const SNOWFLAKE: Kind = Kind {
    name: "Snowflake",
    schemes: &["snowflake"],
    parse: snowflake,
};
pub(crate) const BIGQUERY: Kind = Kind {
    name: "BigQuery",
    schemes: &["bigquery"],
    parse: bigquery,
};
pub(crate) const DATABRICKS: Kind = Kind {
    name: "Databricks",
    schemes: &["databricks"],
    parse: databricks,
};
pub(crate) const DUCKDB: Kind = Kind {
    name: "DuckDB",
    schemes: &["duckdb"],
    parse: duckdb,
};
pub(crate) const ADBC: Kind = Kind {
    name: "ADBC",
    schemes: &["adbc"],
    parse: any_driver,
};

/// Adds the driver's own options for a timeout.
pub(super) type SetTimeout = fn(&mut Settings, Duration);

/// Adds what every URL may have: the driver, and any of its options. Those come last, and so win.
fn with_driver_options(
    mut settings: Settings,
    options: &mut Options,
    location: &Location,
) -> Result<Settings, String> {
    if let Some(driver) = options.take("driver") {
        settings.driver = match driver.contains(['/', '\\', '.']) {
            true => absolute(location, &driver)?,
            false => driver,
        };
    }
    let texts = options
        .take_all("option.KEY")
        .into_iter()
        .map(|(key, text)| (key, Setting::Text(text)));
    let secrets = options.take_all("option_env.KEY").into_iter();
    for (key, setting) in texts.chain(secrets.map(|(key, name)| (key, Setting::Variable(name)))) {
        settings.options.retain(|(known, _)| *known != key);
        settings.options.push((key, setting));
    }
    Ok(settings)
}

fn absolute(location: &Location, path: &str) -> Result<String, String> {
    let path = std::path::absolute(location.base.join(path)).map_err(|error| error.to_string())?;
    Ok(path.to_string_lossy().into_owned())
}

/// A warehouse at `scheme://HOST/PATH`. `describe` sets its driver's options and returns the
/// leading parts of a table's name, or `None` if the URL is not written as `shape`.
fn remote(
    location: &Location,
    shape: &str,
    set_timeout: SetTimeout,
    describe: impl FnOnce(&Url, &mut Options, &mut Settings) -> Option<Vec<String>>,
) -> Result<Arc<dyn Reader>, String> {
    let scheme = location.scheme;
    let (url, options) = Options::of_server(scheme, location.rest)?;
    if url.password().is_some() {
        return Err("it takes no password; keep that in the environment".into());
    }
    Database::parse(options, |options| {
        let mut settings = Settings::new(scheme);
        let defaults =
            describe(&url, options, &mut settings).filter(|defaults| defaults.len() <= 2);
        let host = url.authority().rsplit('@').next().unwrap_or_default();
        Ok(Warehouse {
            vendor: vendor(scheme)?,
            name: format!("{scheme}://{host}{}", url.path().trim_end_matches('/')),
            defaults: defaults.ok_or_else(|| format!("write it as {shape}"))?,
            settings: with_driver_options(settings, options, location)?,
            set_timeout,
            is_remote: true,
        })
    })
}

fn snowflake(location: Location) -> Result<Arc<dyn Reader>, String> {
    const SHAPE: &str = "snowflake://USER@ACCOUNT/DATABASE/SCHEMA?warehouse=NAME&table=NAME";
    let key = |name: &str| format!("adbc.snowflake.sql.{name}");
    let secret = |name: &str| Setting::Variable(name.to_owned());
    remote(
        &location,
        SHAPE,
        |_, _| {},
        |url, options, settings| {
            settings.set(
                &key("account"),
                url.host_str().filter(|_| url.port().is_none())?,
            );

            settings.add(
                "username",
                user_of(url).map_or_else(|| secret("SNOWFLAKE_USER"), Setting::Text),
            );
            for name in ["warehouse", "role"] {
                if let Some(value) = options.take(name) {
                    settings.set(&key(name), value);
                }
            }
            settings.set(&key("client_option.app_name"), "dataforge");
            settings.set(&key("client_option.disable_telemetry"), "true");
            settings.set(&key("client_option.login_timeout"), "10s");
            if let Some(name) = options.take("password_env") {
                settings.add("password", secret(&name));
            } else if variable("SNOWFLAKE_PRIVATE_KEY_FILE").is_some() {
                settings.set(&key("auth_type"), "auth_jwt");
                let private_key = key("client_option.jwt_private_key_pkcs8");
                settings.add(
                    &format!("{private_key}_value"),
                    Setting::FileIn("SNOWFLAKE_PRIVATE_KEY_FILE"),
                );
                if variable("SNOWFLAKE_PRIVATE_KEY_PASSWORD").is_some() {
                    settings.add(
                        &format!("{private_key}_password"),
                        secret("SNOWFLAKE_PRIVATE_KEY_PASSWORD"),
                    );
                }
            } else if variable("SNOWFLAKE_PASSWORD").is_some() {
                settings.add("password", secret("SNOWFLAKE_PASSWORD"));
            }
            let defaults = path_parts(url.path());
            for (name, part) in ["db", "schema"].into_iter().zip(&defaults) {
                settings.set(&key(name), part);
            }
            Some(defaults)
        },
    )
}

fn bigquery(location: Location) -> Result<Arc<dyn Reader>, String> {
    const SHAPE: &str =
        "bigquery://PROJECT/DATASET?table=NAME, with any max_bytes_billed in digits";
    let set_timeout: SetTimeout = |settings, timeout| {
        let option = (
            "adbc.bigquery.sql.query.job_timeout",
            timeout.as_millis() as i64,
        );
        settings.statement_options.push(option);
    };
    remote(&location, SHAPE, set_timeout, |url, options, settings| {
        let project = url.host_str()?;
        settings.set("adbc.bigquery.sql.project_id", project);
        if let Some(bytes) = options.take("max_bytes_billed") {
            let option = (
                "adbc.bigquery.sql.query.max_bytes_billed",
                bytes.parse().ok()?,
            );
            settings.statement_options.push(option);
        }
        Some([vec![project.to_owned()], path_parts(url.path())].concat())
    })
}

fn databricks(location: Location) -> Result<Arc<dyn Reader>, String> {
    const SHAPE: &str = "databricks://HOST/sql/1.0/warehouses/ID?table=CATALOG.SCHEMA.NAME";
    let set_timeout: SetTimeout = |settings, timeout| {
        settings.set(
            "databricks.query.timeout",
            format!("{}s", timeout.as_secs()),
        )
    };
    remote(&location, SHAPE, set_timeout, |url, options, settings| {
        let secret = |name: &str| Setting::Variable(name.to_owned());
        settings.set("databricks.server_hostname", url.host_str()?);
        settings.set("databricks.port", url.port().unwrap_or(443));
        settings.set(
            "databricks.http_path",
            Some(url.path()).filter(|path| path.len() > 1)?,
        );
        match options.take("password_env") {
            None if variable("DATABRICKS_CLIENT_ID").is_some() => {
                settings.add("databricks.oauth.client_id", secret("DATABRICKS_CLIENT_ID"));
                settings.add(
                    "databricks.oauth.client_secret",
                    secret("DATABRICKS_CLIENT_SECRET"),
                );
            }
            name => settings.add(
                "databricks.access_token",
                secret(name.as_deref().unwrap_or("DATABRICKS_TOKEN")),
            ),
        }
        Some(Vec::new())
    })
}

fn duckdb(location: Location) -> Result<Arc<dyn Reader>, String> {
    let (path, options) = Options::split(location.rest);
    if path.is_empty() {
        return Err("write it as duckdb://FILE?table=NAME".into());
    }
    Database::parse(options, |options| {
        let mut settings = Settings::new("duckdb");
        settings.set("path", absolute(&location, &decoded(path))?);
        settings.set("access_mode", "READ_ONLY");
        settings.set("autoinstall_known_extensions", "false");
        Ok(Warehouse {
            vendor: vendor("duckdb")?,
            name: format!("duckdb://{path}"),
            settings: with_driver_options(settings, options, &location)?,
            set_timeout: |_, _| {},
            defaults: Vec::new(),
            is_remote: false,
        })
    })
}

fn any_driver(location: Location) -> Result<Arc<dyn Reader>, String> {
    let (driver, mut options) = Options::split(location.rest);
    let is_name = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    if driver.is_empty() || !driver.chars().all(is_name) {
        return Err("write it as adbc://DRIVER?option_env.uri=VARIABLE&table=NAME".into());
    }
    let settings = with_driver_options(Settings::new(driver), &mut options, &location)?;
    let name = format!("adbc://{driver}");
    let Some(dialect) = options.take("dialect") else {
        let fetched = Fetched {
            name,
            settings,
            table: TableName::new(&mut options)?,
            timeout: options.timeout()?,
        };
        return options.finish().map(|()| Arc::new(fetched) as _);
    };
    Database::parse(options, |_| {
        Ok(Warehouse {
            vendor: vendor(&dialect)?,
            name,
            settings,
            set_timeout: |_, _| {},
            defaults: Vec::new(),
            is_remote: false,
        })
    })
}
