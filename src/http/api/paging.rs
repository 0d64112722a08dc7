//! Every list is a page, with the path of the next one.

use axum::{Json, http::Uri};
use serde::Serialize;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::{Problem, ROOT};
use crate::app::read_model::{Page, Paging};

const DEFAULT_LIMIT: usize = 100;
pub const LARGEST_LIMIT: usize = 1000;

pub fn paging(limit: Option<usize>, offset: Option<usize>) -> Result<Paging, Problem> {
    match limit.unwrap_or(DEFAULT_LIMIT) {
        limit @ 1..=LARGEST_LIMIT => Ok(Paging {
            offset: offset.unwrap_or(0),
            limit,
        }),
        _ => Err(Problem::bad_request(format!(
            "limit must be from 1 to {LARGEST_LIMIT}"
        ))),
    }
}

/// The items go under `name`, as on the command line.
pub fn reply(
    name: &str,
    Page {
        items,
        total,
        offset,
    }: Page<impl Serialize>,
    asked: &Uri,
) -> Json<Value> {
    let end = offset.saturating_add(items.len());
    let next = (end < total).then(|| with_parameter(asked, "offset", &end.to_string()));
    Json(json!({name: items, "total": total, "next": next}))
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
