//! What a check is about, and the settings that apply to it.

use dataforge_domain::{Asset, Kind, Sla, Urn, schema::same_name, time::DAY};
use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::model_config::ModelConfig;
use crate::{Severity, drift};

/// A model, or a dataset with its siblings.
pub struct Subject<'a> {
    pub asset: Asset<'a>,
    /// The siblings that lineage names as an input of something else.
    pub read_members: Vec<&'a Urn>,
    /// Data still flows from it to a model. False when models reach it only as training data.
    pub flows: bool,
    /// The pass left models out, and data may flow from it to one of those.
    pub is_partly_known: bool,
    pub config: CheckConfig,
    /// Where its rows are, if a rule says so.
    pub source: Option<SourceNames>,
    pub defaults: Defaults,
    pub rules: &'a dyn RuleLookup,
}

/// The keys of a `[[dataset]]` or `[[model]]` rule that checks read.
#[derive(Clone, Debug, Default)]
pub struct CheckConfig {
    pub freshness: Option<Sla>,
    pub time_column: Option<String>,
    pub window: Option<SignedDuration>,
    pub ignore_columns: Option<Vec<String>>,
    /// Columns whose categories and values may be named outside the terminal.
    pub show_values: Option<Vec<String>>,
    pub model: ModelConfig,
    /// Columns that are always searched for segments, whose values may be named too.
    pub segments: Option<Vec<String>>,
    /// For each key of a column, the first entry that sets it wins.
    pub columns: Vec<(String, ColumnConfig)>,
}

/// How one column's distribution is judged.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ColumnConfig {
    /// The most that a finding about it may be. With "info" it opens no incident.
    pub max_severity: Option<Severity>,
    /// In place of `DISTRIBUTION_PSI_THRESHOLD`.
    pub psi_threshold: Option<f64>,
    /// Slow movement away from the first baseline, or from `reference`, is a fault too.
    pub pinned: Option<bool>,
}

/// The settings that hold for every subject.
#[derive(Clone, Copy, Debug)]
pub struct Defaults {
    pub freshness_sla: SignedDuration,
    pub drift_rule: drift::Rule,
}

/// Each as it is shown, without credentials.
#[derive(Clone, Debug, Default)]
pub struct SourceNames {
    pub source: String,
    pub reference: Option<String>,
}

/// The config of assets other than the subject.
pub trait RuleLookup: Sync {
    fn config(&self, asset: Asset) -> CheckConfig;

    /// Whether the rule that gives `asset` its `freshness` also matches `other`.
    fn freshness_rule_matches(&self, asset: Asset, other: Asset) -> bool;
}

impl CheckConfig {
    /// Each key from this rule, else from a later one.
    pub fn or(self, later: &Self) -> Self {
        let later = later.clone();
        Self {
            freshness: self.freshness.or(later.freshness),
            time_column: self.time_column.or(later.time_column),
            window: self.window.or(later.window),
            ignore_columns: self.ignore_columns.or(later.ignore_columns),
            show_values: self.show_values.or(later.show_values),
            model: self.model.or(later.model),
            segments: self.segments.or(later.segments),
            columns: [self.columns, later.columns].concat(),
        }
    }

    pub fn window_length(&self) -> SignedDuration {
        self.window.unwrap_or(DAY)
    }

    pub fn is_static(&self) -> bool {
        matches!(self.freshness, Some(Sla::Static))
    }

    /// Whether a column's distribution is not judged.
    pub fn ignores(&self, column: &str) -> bool {
        let mut ignored = self.ignore_columns.iter().flatten();
        ignored.any(|name| same_name(name, column)) || self.model.names(column)
    }

    pub fn shows_values_of(&self, column: &str) -> bool {
        let mut shown = self.show_values.iter().chain(&self.segments).flatten();
        shown.any(|name| same_name(name, column))
    }

    /// How a column's values are worded in anything that leaves the machine.
    pub fn wording_of(&self, column: &str) -> drift::Wording {
        match self.shows_values_of(column) {
            true => drift::Wording::Full,
            false => drift::Wording::Private,
        }
    }

    pub fn segments(&self) -> &[String] {
        self.segments.as_deref().unwrap_or_default()
    }

    pub fn column(&self, column: &str) -> ColumnConfig {
        let own = self
            .columns
            .iter()
            .filter(|(name, _)| same_name(name, column));
        own.fold(ColumnConfig::default(), |first, (_, later)| ColumnConfig {
            max_severity: first.max_severity.or(later.max_severity),
            psi_threshold: first.psi_threshold.or(later.psi_threshold),
            pinned: first.pinned.or(later.pinned),
        })
    }
}

impl<'a> Subject<'a> {
    pub fn urn(&self) -> &'a Urn {
        self.asset.urn()
    }

    /// The time column, if there is a source to find it in.
    pub fn time_column(&self) -> Option<&str> {
        self.source.as_ref().and(self.config.time_column.as_deref())
    }

    /// Whether it is a model without a log that has a time column. Its freshness and volume cannot
    /// be judged then.
    pub fn is_untimed_model(&self) -> bool {
        self.urn().kind() == Kind::Model && self.time_column().is_none()
    }

    /// For a model with a log: a name shared by the models that log the same predictions to it.
    pub fn log_name(&self) -> Option<String> {
        let names = self
            .source
            .as_ref()
            .filter(|_| self.urn().kind() == Kind::Model)?;
        Some(format!(
            "{} {:?}",
            names.source, self.config.model.prediction
        ))
    }

    /// The source and its time column, for a [`Check::rule`](super::Check::rule). Empty without both.
    pub fn timed_source(&self) -> String {
        let both = self.source.as_ref().zip(self.time_column());
        both.map(|(names, column)| format!("{} {column}", names.source))
            .unwrap_or_default()
    }

    /// Whether it is MLflow's record of a dataset that a run logged. Unrelated runs share such a
    /// record and overwrite it, so its changes say nothing about any table.
    pub fn is_logged_snapshot(&self) -> bool {
        self.urn().is_on("mlflow")
    }
}
