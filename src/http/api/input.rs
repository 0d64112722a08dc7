//! Reads a request's parts into their types, and refuses a bad one with JSON that names the cause.

use std::sync::Arc;

use axum::{
    body::Bytes,
    extract::{FromRequest, FromRequestParts, Path, Query, Request, State},
    http::request::Parts,
};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

use super::Problem;
use crate::{
    app::{App, names},
    domain::{Kind, Urn, text},
};

const LONGEST_REMARK: usize = 1000;

pub type Shared = State<Arc<App>>;

/// The query. Its type refuses an unknown parameter, since a mistyped filter would pass for an answer.
pub struct Parameters<T>(pub T);

/// The parameters in the path.
pub struct Segments<T>(pub T);

/// A JSON body, whatever its content type. None at all counts as `{}`.
pub struct Body<T>(pub T);

#[derive(Deserialize, JsonSchema)]
pub struct Id {
    pub id: String,
}

/// A caller's own words, for the audit trail.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", description = "", extend("maxLength" = LONGEST_REMARK))]
pub struct Remark(pub String);

impl TryFrom<String> for Remark {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.chars().count() > LONGEST_REMARK {
            return Err(format!(
                "reason and actor take at most {LONGEST_REMARK} characters"
            ));
        }
        Ok(Self(text))
    }
}

/// The name is only the caller's word, so the trail says how it came.
pub fn actor(name: Option<Remark>) -> String {
    name.map_or("api".to_owned(), |Remark(name)| {
        format!("api:{}", text::one_line(&name))
    })
}

/// What a name or a URN means among what the last pass watched.
pub async fn entity(app: &App, name: &str, kinds: &[Kind]) -> Result<Urn, Problem> {
    Ok(names::watched(app).await?.one(name, kinds)?)
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Parameters<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Ok(Self(Query::try_from_uri(&parts.uri)?.0))
    }
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Segments<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        Ok(Self(Path::from_request_parts(parts, state).await?.0))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let bytes = Bytes::from_request(request, state).await?;
        // serde would also read an array into a struct, by position.
        let body = match bytes.trim_ascii_start() {
            [] => Ok(&b"{}"[..]),
            object @ [b'{', ..] => Ok(object),
            _ => Err("it is no object".to_owned()),
        };
        body.and_then(|body| serde_json::from_slice(body).map_err(|error| error.to_string()))
            .map(Self)
            .map_err(|cause| {
                Problem::bad_request(format!("the body is not the JSON expected: {cause}"))
            })
    }
}
