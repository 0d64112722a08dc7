//! Each provider's client, with its standard credentials, and its errors without them.

use std::collections::HashMap;
use std::error::Error as _;
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fs};

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{ClientConfigKey, Error, ObjectStore, RetryConfig, RetryError};

use crate::environment::variable;
use crate::retry::{SERVER_ERROR_TRIES, root_cause};
use crate::timeout::PATIENCE;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Provider {
    S3,
    Gcs,
    Azure,
}

/// Short-lived keys that a catalog hands out for one table, and where they are good.
pub(crate) struct S3Keys {
    pub access_key: String,
    pub secret_key: String,
    pub token: Option<String>,
    pub region: Option<String>,
    pub endpoint: Option<String>,
}

impl S3Keys {
    fn builder(&self) -> AmazonS3Builder {
        use AmazonS3ConfigKey::*;
        let endpoint = self
            .endpoint
            .clone()
            .or_else(|| variable("AWS_ENDPOINT_URL"));
        let builder = AmazonS3Builder::new()
            .with_access_key_id(&self.access_key)
            .with_secret_access_key(&self.secret_key)
            .with_allow_http(is_plain_http(endpoint.clone()));
        let region = self.region.clone().or_else(|| variable("AWS_REGION"));
        let settings = [
            (Token, self.token.clone()),
            (Region, region),
            (Endpoint, endpoint),
        ];
        settings
            .into_iter()
            .fold(builder, |builder, (key, value)| match value {
                Some(value) => builder.with_config(key, value),
                None => builder,
            })
    }
}

impl Provider {
    /// Sends nothing yet.
    pub fn connect(
        self,
        bucket: &str,
        keys: Option<&S3Keys>,
    ) -> Result<Arc<dyn ObjectStore>, Error> {
        let retry = RetryConfig {
            max_retries: SERVER_ERROR_TRIES as usize,
            retry_timeout: PATIENCE,
            ..RetryConfig::default()
        };
        Ok(match self {
            Self::S3 => {
                let builder = keys.map_or_else(s3, |keys| Ok(keys.builder()))?;
                Arc::new(builder.with_url(bucket).with_retry(retry).build()?)
            }
            Self::Gcs => Arc::new(
                GoogleCloudStorageBuilder::from_env()
                    .with_url(bucket)
                    .with_retry(retry)
                    .build()?,
            ),
            Self::Azure => {
                let mut builder = MicrosoftAzureBuilder::from_env();
                if is_plain_http(builder.get_config_value(&AzureConfigKey::Endpoint)) {
                    builder = builder.with_allow_http(true);
                }
                Arc::new(builder.with_url(bucket).with_retry(retry).build()?)
            }
        })
    }
}

/// The clients refuse plain HTTP by default, but an `http://` endpoint is a request for it.
fn is_plain_http(endpoint: Option<String>) -> bool {
    endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"))
}

/// The client knows the environment, web identity, and container and instance roles, but not
/// `~/.aws`.
fn s3() -> Result<AmazonS3Builder, Error> {
    use AmazonS3ConfigKey::*;
    let mut builder = AmazonS3Builder::from_env();
    let name = variable("AWS_PROFILE");
    let profile = profile(name.as_deref().unwrap_or("default"));
    // As in the AWS CLI, a profile's region holds with credentials from anywhere.
    let mut keys = vec![("region", Region)];
    let is_set = |key| {
        builder
            .get_config_value(&key)
            .is_some_and(|value| value != "false")
    };
    if ![AccessKeyId, WebIdentityTokenFile, SkipSignature]
        .into_iter()
        .any(is_set)
    {
        if let Some(name) = name.filter(|_| !profile.contains_key("aws_access_key_id")) {
            let cause = format!(
                "the AWS profile `{name}` holds no keys; for SSO or a role, set the variables that \
                 `aws configure export-credentials --format env` prints"
            );
            return Err(Error::Generic {
                store: "S3",
                source: cause.into(),
            });
        }
        keys.extend([
            ("aws_access_key_id", AccessKeyId),
            ("aws_secret_access_key", SecretAccessKey),
            ("aws_session_token", Token),
            ("endpoint_url", Endpoint),
        ]);
    }
    for (name, key) in keys {
        if let Some(value) = profile
            .get(name)
            .filter(|_| builder.get_config_value(&key).is_none())
        {
            builder = builder.with_config(key, value);
        }
    }
    if is_plain_http(
        builder
            .get_config_value(&S3Endpoint)
            .or(builder.get_config_value(&Endpoint)),
    ) {
        builder = builder.with_config(Client(ClientConfigKey::AllowHttp), "true");
    }
    Ok(builder)
}

fn profile(name: &str) -> HashMap<String, String> {
    let files = [
        ("AWS_CONFIG_FILE", ".aws/config"),
        ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
    ];
    let paths = files.into_iter().filter_map(|(set, usual)| {
        variable(set)
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(usual)))
    });
    paths
        .filter_map(|path| fs::read_to_string(path).ok())
        .flat_map(|text| section(&text, name))
        .collect()
}

fn section(text: &str, name: &str) -> Vec<(String, String)> {
    let is_title = |line: &str| {
        let title = line
            .strip_prefix('[')
            .and_then(|line| line.split(']').next());
        title.is_some_and(|title| title.strip_prefix("profile ").unwrap_or(title).trim() == name)
    };
    let lines = text
        .lines()
        .map(str::trim)
        .skip_while(|line| !is_title(line))
        .skip(1);
    let pairs = lines
        .take_while(|line| !line.starts_with('['))
        .filter_map(|line| line.split_once('='));
    pairs
        .map(|(key, value)| (key.trim().to_lowercase(), value.trim().to_owned()))
        .collect()
}

/// The client's own text holds the request's URL and the whole reply, and both may hold
/// credentials.
pub(super) fn reason(error: &Error) -> String {
    let request = std::iter::successors(error.source(), |&cause| cause.source())
        .find_map(|cause| cause.downcast_ref::<RetryError>());
    let Some((request, status)) = request.and_then(|request| Some((request, request.status()?)))
    else {
        return root_cause(error).to_string();
    };
    let code = request
        .body()
        .and_then(|body| Some(body.split_once("<Code>")?.1.split_once("</Code>")?.0));
    let code = code
        .filter(|code| code.len() < 64)
        .map(|code| format!(" ({code})"))
        .unwrap_or_default();
    match status.as_u16() {
        412 => "it changed while it was being read".into(),
        401 | 403 => format!(
            "the store answered {status}{code}; check the credentials, which need to list and read"
        ),
        _ => format!("the store answered {status}{code}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_is_its_own_section_only() {
        let text = "[default]\r\nregion=a\r\n\r\n[profile ml]\r\n Region = b \r\naws_session_token = x==\r\n[ml2]\r\nregion=c";
        let pair = |key: &str, value: &str| (key.to_owned(), value.to_owned());
        assert_eq!(
            section(text, "ml"),
            [pair("region", "b"), pair("aws_session_token", "x==")]
        );
        assert_eq!(section(text, "default"), [pair("region", "a")]);
        assert_eq!(section(text, "other"), []);
    }
}
