//! What is kept of a reference: bins, trees, counts and label keys, and none of its rows.

pub mod bins;
pub mod curve;
pub mod feature;
pub mod head;
pub mod hint;
pub mod swing;

use serde::{Deserialize, Deserializer, Serialize, de::Error as _};

use self::{feature::Feature, head::Head, hint::Hint, swing::Swing};
use crate::{Metrics, Roles, Target};

/// The version of a stored [`Learned`]. One of another version is refused: learn it again.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Learned {
    #[serde(deserialize_with = "known_format")]
    pub(crate) format: u32,
    pub roles: Roles,
    pub target: Target,
    /// The metrics of the sample that was learned from. Estimates are anchored to them, so where
    /// the whole reference has been measured, put its metrics here.
    pub reference: Metrics,
    /// The columns that could have misled it, and why.
    pub left_out: Vec<(String, LeftOut)>,
    pub(crate) parts: Parts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LeftOut {
    /// It names its row.
    Id,
    /// It counts time.
    Time,
    /// It gives the label away, and the model does not use it.
    Leak,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parts {
    pub features: Vec<Feature>,
    /// One for each feature.
    pub hints: Vec<Hint>,
    /// One for each prediction column.
    pub heads: Vec<Head>,
    /// What the estimator made of the reference's own rows, without their labels.
    pub expected: Metrics,
    /// The standard deviation of each of those, from the luck of the labels.
    pub luck: Metrics,
    /// The standard deviation of a row's part in the headline metric's loss.
    pub row_spread: f64,
    pub swing: Option<Swing>,
}

fn known_format<'de, D: Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    match u32::deserialize(input)? {
        FORMAT => Ok(FORMAT),
        other => Err(D::Error::custom(format!(
            "the learned reference has format {other}, and this release reads format {FORMAT}"
        ))),
    }
}

impl Learned {
    /// The columns that an estimate reads, besides the predictions and the time.
    pub fn features(&self) -> impl Iterator<Item = &str> {
        let features = self.parts.features.iter();
        features.map(|feature| feature.name.as_str())
    }
}
