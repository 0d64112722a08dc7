//! What is kept of a subject from pass to pass, whichever checks read it.

mod arrivals;
mod cadence;
mod commits;
mod profiles;
mod totals;
mod writes;

use serde::{Deserialize, Serialize};

pub use self::{
    arrivals::Arrivals,
    cadence::Cadence,
    commits::{Commit, CommitSightings},
    profiles::{BASELINE_RUNS, FEWEST_RUNS, ProfileRuns, Profiled, spans_a_week},
    totals::Totals,
    writes::{OperationPage, Writes},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    pub writes: Writes,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profiled: Option<Profiled>,
    /// With a digest of the source's version and settings, if it has a version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arrivals: Option<(Option<String>, Arrivals)>,
    #[serde(skip_serializing_if = "Counted::is_empty")]
    pub counted: Counted,
}

/// The row counts of a source without a time column.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counted {
    pub totals: Totals,
    /// The version of the source that was last counted.
    pub version: Option<String>,
}

impl Observed {
    pub fn arrivals(&self) -> Option<&Arrivals> {
        self.arrivals.as_ref().map(|(_, arrivals)| arrivals)
    }
}

impl Counted {
    fn is_empty(&self) -> bool {
        self.totals.last().is_none()
    }
}
