//! The Timeline API, used only for dates: it calls any drop plus add a rename.

use std::collections::HashMap;

use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;

use super::http::Http;
use crate::{
    catalog::Result,
    domain::{Urn, schema::column_name, time},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Transaction {
    timestamp: i64,
    #[serde(default)]
    change_events: Vec<Value>,
}

pub async fn column_history(http: &Http, dataset: &Urn) -> Result<HashMap<String, Timestamp>> {
    let path = format!(
        "/openapi/v2/timeline/v1/{}",
        utf8_percent_encode(dataset.as_str(), NON_ALPHANUMERIC)
    );
    let mut transactions: Vec<Transaction> = http
        .get(
            &path,
            &[("categories", "TECHNICAL_SCHEMA"), ("startTime", "0")],
        )
        .await?;
    transactions.sort_by_key(|transaction| transaction.timestamp);
    // The oldest version that is kept appears as the addition of all its columns.
    let changes = transactions.iter().skip(1).flat_map(|transaction| {
        transaction.change_events.iter().filter_map(|event| {
            let column = column_name(event["parameters"]["fieldPath"].as_str()?);
            Some((column, time::from_millis(transaction.timestamp)?))
        })
    });
    Ok(changes.collect())
}
