//! Every list is a page, with the path of the next one.

use axum::http::Uri;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::form_urlencoded;

use super::ROOT;
use crate::app::read_model::{Page, Paging};

const DEFAULT_LIMIT: usize = 100;
pub const LARGEST_LIMIT: usize = 1000;

/// How many a page holds; 100 by default.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "usize")]
#[schemars(with = "usize", extend("minimum" = 1, "maximum" = LARGEST_LIMIT))]
pub struct Limit(pub usize);

/// What a page says beside its items.
#[derive(Serialize, JsonSchema)]
pub struct More {
    /// How many match, on all pages together.
    total: usize,
    /// The path of the next page.
    next: Option<String>,
}

impl TryFrom<usize> for Limit {
    type Error = String;

    fn try_from(limit: usize) -> Result<Self, String> {
        match limit {
            1..=LARGEST_LIMIT => Ok(Self(limit)),
            _ => Err(format!("limit must be from 1 to {LARGEST_LIMIT}")),
        }
    }
}

impl Default for Limit {
    fn default() -> Self {
        Self(DEFAULT_LIMIT)
    }
}

impl Limit {
    pub fn after(self, offset: usize) -> Paging {
        Paging {
            offset,
            limit: self.0,
        }
    }
}

impl More {
    pub fn of<T>(page: &Page<T>, asked: &Uri) -> Self {
        let end = page.offset.saturating_add(page.items.len());
        Self {
            total: page.total,
            next: (end < page.total).then(|| with_parameter(asked, "offset", &end.to_string())),
        }
    }
}

/// The same request, with one parameter set. A nested route sees its path without the root.
pub fn with_parameter(asked: &Uri, name: &str, value: &str) -> String {
    let others = form_urlencoded::parse(asked.query().unwrap_or_default().as_bytes())
        .filter(|(key, _)| key != name);
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(others)
        .append_pair(name, value)
        .finish();
    format!("{ROOT}{}?{query}", asked.path())
}
