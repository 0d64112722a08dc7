//! What is kept of a comparison once its profiles are gone.

use std::collections::BTreeMap;

use dataforge_adapters::TimeRange;
use dataforge_domain::schema::same_name;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::evidence::Drifted;
use crate::{
    drift::{ColumnComparison, Comparison, Reason, Rule, Share, Wording},
    plugin::CheckConfig,
};

/// Columns, each with the time from which its data has been as it is now.
pub type Onsets = BTreeMap<String, Timestamp>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdicts {
    pub window: Option<TimeRange>,
    /// When the profile that was judged was taken, if it is one of DataHub's.
    pub at: Option<Timestamp>,
    pub psi_threshold: f64,
    /// Worst first.
    pub drifted: Vec<Drifted>,
    pub steady: Vec<String>,
    /// The columns that could not be judged, and why.
    pub skipped: BTreeMap<String, String>,
    pub why_unknown: Option<String>,
    /// A digest of roughly what the drifted columns hold.
    #[serde(default)]
    pub signature: String,
}

impl Verdicts {
    pub fn new(comparison: &Comparison, window: Option<TimeRange>, config: &CheckConfig) -> Self {
        let wording = |name: &str| {
            if config.shows_values_of(name) {
                Wording::Full
            } else {
                Wording::Private
            }
        };
        let others = || comparison.columns.iter().filter(|column| !column.drifted);
        Self {
            window,
            at: None,
            psi_threshold: comparison.rule.psi_threshold,
            drifted: comparison
                .drifted()
                .map(|column| Drifted::new(column, wording(&column.name)))
                .collect(),
            steady: others()
                .filter(|column| column.judged())
                .map(|column| column.name.clone())
                .collect(),
            skipped: others()
                .filter_map(|it| Some((it.name.clone(), it.skipped.as_ref()?.to_string())))
                .collect(),
            why_unknown: comparison.why_unknown(),
            signature: String::new(),
        }
    }

    /// Since when the data is known to have been as it was judged.
    pub fn start(&self, now: Timestamp) -> Timestamp {
        self.window
            .map(|window| window.start)
            .or(self.at)
            .unwrap_or(now)
    }

    pub fn has_judged(&self, name: &str) -> bool {
        is_among(name, &self.steady)
            || self
                .drifted
                .iter()
                .any(|column| same_name(&column.name, name))
    }
}

pub fn is_among(name: &str, names: &[String]) -> bool {
    names.iter().any(|listed| same_name(listed, name))
}

/// A baseline of under a week does not show the usual swing, so only a gross change counts.
pub fn temper(column: &mut ColumnComparison, rule: &Rule) {
    const GROSS_SHARE: f64 = 0.5;
    let is_gross = |reason: &Reason| match *reason {
        Reason::Missing | Reason::Retyped { .. } | Reason::WentNull { .. } => true,
        Reason::Nulls { was, now } => {
            Share::from_rate(was, 1.0).distance(Share::from_rate(now, 1.0)) >= GROSS_SHARE
        }
        Reason::Shifted { deviations, .. } if column.psi.is_none() => deviations.abs() >= 1.0,
        _ => column.psi.is_some_and(|psi| psi > 2.0 * rule.psi_threshold),
    };
    column.reasons = column
        .reasons
        .iter()
        .filter(|reason| is_gross(reason))
        .cloned()
        .collect();
    column.drifted = !column.reasons.is_empty();
}
