//! A change as `propose` reports it.

use serde::Serialize;

use crate::guardian::bind::{Bound, What};

#[derive(Debug, Serialize)]
pub struct Classified {
    #[serde(flatten)]
    pub change: Bound,
    /// `table` or `column`.
    pub entity: &'static str,
    /// `breaking` or `additive`.
    pub impact: &'static str,
    /// A language model's own view, which decides nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_says: Option<String>,
}

pub fn classify(change: &Bound) -> Classified {
    let entity = if matches!(change.what, What::Column(_)) {
        "column"
    } else {
        "table"
    };
    let impact = if change.what.is_breaking() {
        "breaking"
    } else {
        "additive"
    };
    Classified {
        change: change.clone(),
        entity,
        impact,
        model_says: None,
    }
}
