//! What an estimate says. No part of it holds a value from the data.

use std::collections::BTreeMap;

use dataforge_domain::{text::code, words::percent};
use serde::{Deserialize, Serialize};

use crate::{Fault, Metric, Status};

#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    pub status: Status,
    /// Why it cannot be trusted, if its status is unknown.
    pub doubt: Option<Doubt>,
    /// How many rows it rests on.
    pub rows: usize,
    pub metrics: BTreeMap<Metric, Interval>,
    /// Worst first.
    pub causes: Vec<Cause>,
    /// The headline metric's [`loss`](Metric::loss), and the part of it that faults explain.
    pub loss: f64,
    pub fault_cost: f64,
    /// The measured loss that a sound period like this one may show, going by the reference.
    pub usual_swing: f64,
    /// Features that the rows lack.
    pub missing: Vec<String>,
}

/// An estimate, and a 95% interval for what the labels will show.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub estimated: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub column: String,
    /// False if its values are true, and only the mix of rows has moved.
    pub is_broken: bool,
    pub fault: Option<Fault>,
    /// Its part in the headline metric's [`loss`](Metric::loss).
    pub cost: f64,
    /// The share of the rows that a fault changed.
    pub changed_share: Option<f64>,
    /// If a fault is confined to the rows with one value of another column, that column.
    pub segment_column: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    BrokenOrMoved(String),
    EitherBroken([String; 2]),
    Missing(String),
    OutOfRange(String),
    ScoredWithoutFault(String),
    OtherModel,
    UnexplainedScores,
    Unscored,
}

impl Cause {
    /// Completes a sentence that starts with the column's name.
    pub fn describe(&self) -> String {
        let Some(fault) = &self.fault else {
            return "has shifted, and its values look true".into();
        };
        let mut words = fault.describe().to_owned();
        if let Some(share) = self.changed_share {
            words += &format!(", which changes {} of the rows", percent(share));
        }
        if let Some(column) = &self.segment_column {
            words += &format!(", all with one value of {}", code(column));
        }
        words
    }
}

impl Doubt {
    /// A clause that says why an estimate cannot be trusted.
    pub fn describe(&self) -> String {
        match self {
            Self::BrokenOrMoved(column) => format!(
                "{} may be broken or may really have moved, and the verdict depends on which",
                code(column)
            ),
            Self::EitherBroken([first, second]) => format!(
                "{} and {} no longer go together, and the verdict depends on which is broken",
                code(first),
                code(second)
            ),
            Self::Missing(column) => {
                format!("the rows lack {}, which the scores depend on", code(column))
            }
            Self::OutOfRange(column) => {
                format!("{} is mostly outside the reference's range", code(column))
            }
            Self::ScoredWithoutFault(column) => format!(
                "{} is null in the rows, but the scores vary as if the model had its values",
                code(column)
            ),
            Self::OtherModel => {
                "the scores do not follow the features as they did, and may be another model's"
                    .into()
            }
            Self::UnexplainedScores => {
                "the scores have moved, and the logged features explain too little of them".into()
            }
            Self::Unscored => "many rows have no prediction".into(),
        }
    }
}
