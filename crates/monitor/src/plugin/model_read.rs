//! What a check can ask of a model's log, labels and reference. These reads join labels or fit
//! trees, so the pass does them away from its other work.

use std::sync::Arc;

use dataforge_adapters::TimeRange;
use dataforge_domain::time::Day;
use dataforge_performance::{Days, Estimate, Learned, Measured, Target, Unusable, Version};
use serde::{Deserialize, Serialize};

use super::context::{Context, Halt, Side};

#[derive(Clone, Debug, PartialEq)]
pub enum ModelRead {
    Fingerprints,
    LabelledDays(ModelRows),
    Learn(Side, ModelRows),
    /// With the columns to measure each value of.
    Measure(ModelRows, Target, Vec<String>),
    /// With a feature to take for broken, if any.
    Estimate(ModelRows, Arc<Reference>, Option<String>),
}

/// One for each kind of [`ModelRead`].
pub enum ModelAnswer {
    Fingerprints(Fingerprints),
    LabelledDays(Result<Vec<LabelledDay>, Unusable>),
    Learned(Result<Arc<Reference>, Unusable>),
    /// `None` where the log has no labels at all.
    Measured(Option<Arc<Days>>),
    Estimated(Result<Arc<Estimate>, Unusable>),
}

/// Some of a log's rows. `None` leaves none out.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelRows {
    pub range: Option<TimeRange>,
    pub version: Option<Version>,
}

#[derive(Clone, Debug)]
pub struct Fingerprints {
    /// Changes when the `reference` does, where that can be seen. `None` without that setting.
    pub reference: Option<String>,
    /// Changes when a source of labels does. `None` if only reading can tell.
    pub labels: Option<String>,
}

/// A day with labels. The counts are scaled up from a sample.
#[derive(Clone, Copy, Debug)]
pub struct LabelledDay {
    pub day: Day,
    pub rows: f64,
    pub labelled: f64,
}

/// What labelled rows have shown of a model. It holds none of them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reference {
    /// A digest of the rest.
    pub id: String,
    pub target: Target,
    pub measured: Measured,
    /// `None` if the rows were too few for estimates.
    pub learned: Option<Learned>,
    /// Its rows were picked by their version.
    pub is_of_version: bool,
}

impl ModelRows {
    pub fn new(range: Option<TimeRange>, version: Option<&Version>) -> Self {
        let version = version.cloned();
        Self { range, version }
    }
}

impl PartialEq for Reference {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// Takes the answer to a read, which is always of that read's kind.
macro_rules! ask {
    ($context:ident, $read:expr, $kind:ident) => {
        match &*$context.model_read($read)? {
            ModelAnswer::$kind(answer) => Ok(answer.clone()),
            _ => unreachable!("each read has its own kind of answer"),
        }
    };
}

impl Context<'_> {
    pub fn fingerprints(&self) -> Result<Fingerprints, Halt> {
        ask!(self, ModelRead::Fingerprints, Fingerprints)
    }

    /// Oldest first.
    pub fn labelled_days(
        &self,
        rows: ModelRows,
    ) -> Result<Result<Vec<LabelledDay>, Unusable>, Halt> {
        ask!(self, ModelRead::LabelledDays(rows), LabelledDays)
    }

    pub fn learn(
        &self,
        side: Side,
        rows: ModelRows,
    ) -> Result<Result<Arc<Reference>, Unusable>, Halt> {
        ask!(self, ModelRead::Learn(side, rows), Learned)
    }

    pub fn measure(
        &self,
        rows: ModelRows,
        target: &Target,
        segments: &[String],
    ) -> Result<Option<Arc<Days>>, Halt> {
        ask!(
            self,
            ModelRead::Measure(rows, target.clone(), segments.to_vec()),
            Measured
        )
    }

    pub fn estimate(
        &self,
        rows: ModelRows,
        reference: &Arc<Reference>,
        broken: Option<&String>,
    ) -> Result<Result<Arc<Estimate>, Unusable>, Halt> {
        ask!(
            self,
            ModelRead::Estimate(rows, reference.clone(), broken.cloned()),
            Estimated
        )
    }
}
