//! Decides whether a source's columns have drifted, from two profiles. No I/O, no clock.
//!
//! A change is a finding when it passes three gates ([`evidence`]): it is not chance, it is large
//! enough to matter, and it is not the swing that the reference shows from one window to the next.
//! With periods, the current data is held against a [`forecast`], and the swing is that forecast's
//! errors in a [`backtest`].

mod backtest;
mod calendar;
mod categorical;
mod column;
mod column_tests;
mod comparison;
mod counter;
mod coverage;
mod diagnosis;
mod evidence;
mod forecast;
mod ks;
mod mix;
mod nulls;
mod numeric;
mod psi;
mod reason;
pub mod rows;
mod shape;
mod share;
mod textbook;

pub use dataforge_domain::words;

pub use comparison::{ColumnComparison, Comparison, Counts, Kind, RepeatedRows, Skip, Status};
pub use coverage::{complete_window, last_week};
pub use diagnosis::Diagnosis;
pub use ks::ks_p_value;
pub use psi::index as psi_index;
pub use reason::{Reason, Segment, Wording};
pub use shape::explain_move;
pub use share::{Share, ShareTest};

use std::str::FromStr;

use dataforge_adapters::Profile;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// With fewer rows than this on a side, only the grossest change could be told from chance.
pub const FEWEST_ROWS: u64 = 20;

/// How columns are judged.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub method: Method,
    /// A PSI above this that is neither chance nor the usual swing is a finding.
    pub psi_threshold: f64,
}

impl Rule {
    pub const DEFAULT_PSI_THRESHOLD: f64 = 0.2;
}

impl Default for Rule {
    fn default() -> Self {
        Self {
            method: Method::Default,
            psi_threshold: Self::DEFAULT_PSI_THRESHOLD,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Not chance, large enough, and not the usual swing.
    #[default]
    Default,
    /// PSI above the threshold, or a KS p-value below 0.05.
    Textbook,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no drift rule named `{0}`; use `default` or `textbook`")]
pub struct UnknownMethod(String);

impl FromStr for Method {
    type Err = UnknownMethod;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_ascii_lowercase().as_str() {
            "default" => Ok(Self::Default),
            "textbook" => Ok(Self::Textbook),
            _ => Err(UnknownMethod(name.to_owned())),
        }
    }
}

/// Judges every column of either side. `current` must have been counted against `reference`.
pub fn compare(reference: &Profile, current: &Profile, rule: &Rule) -> Comparison {
    compare_with(reference, current, rule, &|_| None)
}

/// The same, where `own_threshold` gives some columns a PSI threshold of their own.
pub fn compare_with(
    reference: &Profile,
    current: &Profile,
    rule: &Rule,
    own_threshold: &(dyn Fn(&str) -> Option<f64> + Sync),
) -> Comparison {
    let [reference, current] = &reference.reconcile(current);
    let judge = column::Judge::new(reference, current, rule);
    let pairs = reference.pair(current).into_par_iter();
    Comparison::new(
        *rule,
        pairs
            .filter_map(|(before, after)| judge.pair(before, after, own_threshold))
            .collect(),
    )
}
