//! What the check asks of its data, whether that is a source's rows or DataHub's profiles.

use dataforge_domain::time::Day;
use jiff::Timestamp;

use super::{
    tracker::Setup,
    verdicts::{Onsets, Verdicts},
};
use crate::{UnknownKind, plugin::Halt};

/// Keeps one entity's baseline, and measures its present data against that.
pub trait Gauge {
    fn setup(&self) -> Setup;

    /// Changes whenever the data does; `None` if only reading can tell. Data that `is_failing` is
    /// watched more closely, for its repair.
    fn stamp(&self, is_failing: bool) -> Option<String>;

    /// Records a baseline from the reference, else from the data itself.
    fn record(&mut self) -> Result<(), Halt>;

    /// Records a baseline from the data before `end`, and says whether that could be done.
    fn record_before(&mut self, _end: Timestamp) -> Result<bool, Halt> {
        Ok(false)
    }

    fn compare(&mut self) -> Result<Verdicts, Halt>;

    /// Adds what `accept` also refreshes, besides the columns that have changed.
    fn add_refreshed_columns(
        &mut self,
        columns: &mut Onsets,
        verdicts: &Verdicts,
    ) -> Result<(), Halt>;

    /// Moves the baseline of these columns, one at least, to their data since each one's onset.
    fn adopt(&mut self, columns: &Onsets) -> Result<(), Halt>;

    /// Makes the week up to `day` the baseline, and says what that is.
    fn rewind(&mut self, day: Day) -> Result<String, Halt>;
}

pub fn uncovered(reason: impl Into<String>, remedy: impl Into<String>) -> Halt {
    UnknownKind::Uncovered.because(reason, remedy).into()
}

pub fn not_yet(reason: impl Into<String>, remedy: impl Into<String>) -> Halt {
    UnknownKind::NotYet.because(reason, remedy).into()
}
