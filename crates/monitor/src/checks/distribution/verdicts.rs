//! What is kept of a comparison once its profiles are gone.

use std::collections::BTreeMap;

use dataforge_adapters::{Profile, TimeRange, Values};
use dataforge_domain::{schema::same_name, text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{evidence::Drifted, moves::Judgement};
use crate::{
    Severity,
    drift::{ColumnComparison, Comparison, Diagnosis, Reason, Rule, Share},
    plugin::{CheckConfig, Subject},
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
    /// The steady columns that have moved away from the baseline, or whose change may be no more
    /// than `info`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub moved: Vec<Drifted>,
    /// Whether columns were held against their recent history.
    #[serde(default)]
    pub is_rolling: bool,
    /// The columns that could not be judged, and why.
    pub skipped: BTreeMap<String, String>,
    pub why_unknown: Option<String>,
    /// A digest of roughly what the drifted columns hold.
    #[serde(default)]
    pub signature: String,
}

impl Verdicts {
    pub fn new(comparison: &Comparison, window: Option<TimeRange>, config: &CheckConfig) -> Self {
        let is_fault = |column: &&ColumnComparison| {
            column.drifted && config.column(&column.name).max_severity != Some(Severity::Info)
        };
        let others = || comparison.columns.iter().filter(|column| !is_fault(column));
        Self {
            window,
            at: None,
            psi_threshold: comparison.rule.psi_threshold,
            drifted: comparison
                .drifted()
                .filter(is_fault)
                .map(|column| Drifted::new(column, config))
                .collect(),
            moved: (others().filter(|column| column.drifted))
                .map(|column| Drifted::new(column, config))
                .collect(),
            is_rolling: false,
            steady: others()
                .filter(|column| column.judged())
                .map(|column| column.name.clone())
                .collect(),
            skipped: others()
                .filter_map(|column| {
                    Some((column.name.clone(), column.skipped.as_ref()?.to_string()))
                })
                .collect(),
            why_unknown: comparison.why_unknown(),
            signature: String::new(),
        }
    }

    /// `step_of` gives the time of a column's mild step that lasted, if it took one.
    pub fn of_judgement(
        judgement: &Judgement,
        window: Option<TimeRange>,
        config: &CheckConfig,
        step_of: impl Fn(&str) -> Option<Timestamp>,
    ) -> Self {
        let mut verdicts = Self::new(&judgement.faults, window, config);
        let mut moved: Vec<_> = judgement.moved.iter().collect();
        moved.sort_by(|a, b| b.psi.unwrap_or(0.0).total_cmp(&a.psi.unwrap_or(0.0)));
        verdicts
            .moved
            .extend(moved.into_iter().map(|column| Drifted {
                stepped_at: step_of(&column.name),
                diagnosis: Some(Diagnosis::Shift),
                ..Drifted::new(column, config)
            }));
        verdicts.is_rolling = true;
        verdicts
    }

    /// Since when the data is known to have been as it was judged.
    pub fn start(&self, now: Timestamp) -> Timestamp {
        self.window
            .map(|window| window.start)
            .or(self.at)
            .unwrap_or(now)
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.has_judged(name) || self.skipped.keys().any(|own| same_name(own, name))
    }

    pub fn has_judged(&self, name: &str) -> bool {
        is_among(name, &self.steady)
            || self
                .drifted
                .iter()
                .any(|column| same_name(&column.name, name))
    }
}

/// A window has no row without a time, so the time column cannot be compared.
pub fn is_ignored(subject: &Subject, column: &str) -> bool {
    let is_clock = |name| same_name(name, column);
    subject.config.ignores(column) || subject.time_column().is_some_and(is_clock)
}

pub fn is_among(name: &str, names: &[String]) -> bool {
    names.iter().any(|listed| same_name(listed, name))
}

/// A baseline of under a week does not show the usual swing, so only a gross change counts.
pub fn keep_only_gross_changes(column: &mut ColumnComparison, rule: &Rule) {
    const GROSS_SHARE: f64 = 0.5;
    let is_gross = |reason: &Reason| match *reason {
        Reason::Missing | Reason::Retyped { .. } | Reason::WentNull { .. } => true,
        Reason::Nulls { was, now } => {
            Share::from_rate(was, 1.0).distance(Share::from_rate(now, 1.0)) >= GROSS_SHARE
        }
        Reason::Shifted { deviations, .. } if column.psi.is_none() => deviations.abs() >= 1.0,
        _ => column
            .psi
            .is_some_and(|psi| psi > 2.0 * column.psi_threshold(rule)),
    };
    let gross = column.reasons.iter().filter(|reason| is_gross(reason));
    column.set_reasons(gross.cloned().collect());
}

/// A digest of what the drifted columns hold, coarse enough to outlast a few more rows.
pub fn signature(comparison: &Comparison, current: &Profile) -> String {
    let by_name = current.by_name();
    let mut parts = Vec::new();
    for column in comparison.drifted() {
        let values = match by_name(&column.name).map(|column| &column.values) {
            Some(Values::Numeric(numbers)) => format!(
                "{:.0e} {:.0e}",
                numbers.quantile(0.1),
                numbers.quantile(0.9)
            ),
            Some(Values::Categorical(labels)) => {
                let common = labels
                    .top
                    .iter()
                    .filter(|label| label.count * 5 > labels.total());
                format!("{:?}", common.map(|label| label.key).min())
            }
            _ => String::new(),
        };
        parts.push(format!(
            "{} {:.1} {values}",
            column.name,
            column.current.null_share()
        ));
    }
    parts.sort();
    text::digest(&parts.join("\n"), 16)
}
