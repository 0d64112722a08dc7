//! The evidence that a model's scores have gone wrong, and the words for it.

use dataforge_adapters::TimeRange;
use dataforge_domain::{
    IncidentType, Urn,
    text::code,
    words::{number, percent},
};
use serde::{Deserialize, Serialize};

use super::summary::CONSTANT;
use crate::{
    Describe, Description, FaultKind, Severity,
    checks::serving::{from_to, model_name},
    evidence::accept_command,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// Given where the catalog's model stands for several versions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<TimeRange>,
    /// Of several prediction columns, the one that has changed worst.
    pub column: String,
    pub change: Change,
    pub figures: Figures,
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Null,
    Stuck,
    Rescaled,
    Shifted,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Figures {
    /// Of the rows that are null, or that have the commonest score.
    Shares { now: f64, usual: Option<f64> },
    /// The 1st, 50th and 99th percentiles.
    Quantiles { now: [f64; 3], usual: [f64; 3] },
}

impl Evidence {
    pub(super) fn severity(&self) -> Severity {
        match self.figures {
            Figures::Shares { now, .. } if now >= 0.5 => Severity::Critical,
            _ => Severity::Warn,
        }
    }

    /// Whether it shows only against earlier windows. Scores that are all null or all alike show
    /// without any.
    pub(super) fn needs_history(&self) -> bool {
        match self.figures {
            Figures::Shares { now, .. } => now < CONSTANT,
            Figures::Quantiles { .. } => true,
        }
    }

    fn detail(&self) -> String {
        let column = code(&self.column);
        match self.figures {
            Figures::Shares { now, usual } => {
                let what = if self.change == Change::Null {
                    "is null"
                } else {
                    "has one value"
                };
                let usual = usual.map(|usual| format!(", where {} is usual", percent(usual)));
                let now = percent(now);
                let usual = usual.unwrap_or_default();
                format!("{column} {what} in {now} of the rows{usual}")
            }
            Figures::Quantiles { now, usual } => {
                let spell = |quantiles: [f64; 3]| {
                    let [low, middle, high] = quantiles.map(|value| number(value, 2));
                    format!("from {low} to {high}, with a median of {middle}")
                };
                format!("{column} runs {}; usually {}", spell(now), spell(usual))
            }
        }
    }
}

impl Describe for Evidence {
    const KIND: &'static str = "prediction";
    const INCIDENT_TYPE: IncidentType = IncidentType::Field;

    fn fault(&self) -> Vec<String> {
        let part = match self.change {
            Change::Null => "null",
            Change::Stuck => "stuck",
            // Which of the two it looks like may change from day to day.
            Change::Rescaled | Change::Shifted => "moved",
        };
        vec![format!(
            "{part}:{}",
            self.version.as_deref().unwrap_or_default()
        )]
    }

    fn fault_kind(&self) -> FaultKind {
        FaultKind::ScoresChanged {
            is_shift: self.change == Change::Shifted,
            are_null: self.change == Change::Null,
        }
    }

    fn description(&self, entity: &Urn) -> Description {
        let name = |quote| model_name(entity, self.version.as_deref(), quote);
        let (what, suspects) = match self.change {
            Change::Null => ("have gone null", "errors or timeouts in the serving code"),
            Change::Stuck => (
                "are stuck at one value",
                "a fallback score, or features that are all defaults",
            ),
            Change::Rescaled => (
                "are on another scale",
                "a change in how scores are calibrated or logged",
            ),
            Change::Shifted => (
                "have shifted",
                "a change in its features, or a new model behind the same name",
            ),
        };
        let accept = accept_command(entity);
        Description {
            title: format!("{}: its predictions {what}", name(str::to_owned)),
            summary: format!(
                "The predictions of {}{} {what}, going by its log. Whatever acts on them may be \
                 deciding wrongly, with no error.",
                name(code),
                from_to(self.window)
            ),
            details: vec![self.detail()],
            next_step: format!(
                "Look for {suspects}. Repair it, and this incident closes itself; or, if the \
                 change is meant, run {accept}."
            ),
        }
    }
}
