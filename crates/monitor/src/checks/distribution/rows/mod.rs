//! Measures a subject's distribution by reading its source: in [`windows`] of time where it has a
//! time column, and else [`whole`]. This file holds what the two share.

mod snapshots;
mod whole;
mod windows;

use std::sync::Arc;

use dataforge_adapters::Profile;
use dataforge_domain::{Kind, schema::same_name, text, time::Day};
use jiff::{SignedDuration, Timestamp};

pub use self::snapshots::WeeklySnapshot;
use self::{snapshots::Snapshots, whole::Whole, windows::Windows};
use super::{
    baseline::Baseline,
    evidence::{Basis, Drifted},
    gauge::{Gauge, uncovered},
    history::History,
    periods::StoredPeriod,
    tracker::Setup,
};
use crate::{
    UnknownKind,
    drift::FEWEST_ROWS,
    plugin::{Context, Counts, Halt, RESTORE_STATE, Sampled, Side, SourceNames},
};

/// A source that has had no new row for this long is a snapshot.
const STILL_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
/// The rows sampled of a reference, and of a source that is compared whole.
const WHOLE_ROWS: usize = 8192;

/// A subject's source, with what the check keeps of it.
pub struct Source<'a> {
    context: &'a Context<'a>,
    names: &'a SourceNames,
    /// The columns of its unresolved fault, and since when each has failed.
    suspects: Vec<(Drifted, Timestamp)>,
    history: &'a mut History,
    snapshots: Snapshots<'a>,
    /// The rows that this pass has made its first baseline of.
    first_seen: Option<Arc<Sampled>>,
}

impl<'a> Source<'a> {
    pub fn new(
        context: &'a Context<'a>,
        names: &'a SourceNames,
        suspects: Vec<(Drifted, Timestamp)>,
        snapshot_days: &'a mut Vec<Day>,
        history: &'a mut History,
    ) -> Self {
        Self {
            context,
            names,
            suspects,
            history,
            snapshots: Snapshots::new(context, snapshot_days),
            first_seen: None,
        }
    }

    /// Chooses how to measure it. `has_windows` says that its baseline was recorded for windows.
    pub fn into_gauge(self, has_windows: bool) -> Result<Box<dyn Gauge + 'a>, Halt> {
        let context = self.context;
        let subject = context.subject;
        let version = context.source_version()?;
        let still_for = STILL_FOR.max(subject.config.window_length() * 2);
        // The last day of a snapshot is no news, so a snapshot is compared whole.
        let arrivals = context.arrivals()?.filter(|arrivals| {
            let is_old = |newest| context.now.duration_since(newest) > still_for;
            let was_always_still = !has_windows && arrivals.newest.is_some_and(is_old);
            subject.urn().kind() == Kind::Model || !(subject.config.is_static() || was_always_still)
        });
        Ok(match arrivals {
            Some(arrivals) => Box::new(Windows::new(self, arrivals)?),
            None => Box::new(Whole::new(self, version)),
        })
    }

    fn setup(&self, time_column: Option<&str>) -> Setup {
        let reference = self.names.reference.as_ref();
        Setup {
            basis: Basis::Rows,
            reference: reference.map(|name| text::digest(name, 12)),
            cut: time_column.map(str::to_owned),
        }
    }

    /// `None` without a `reference`.
    fn read_reference(&self) -> Result<Option<Arc<Sampled>>, Halt> {
        if self.names.reference.is_none() {
            return Ok(None);
        }
        let request = Counts {
            side: Side::Reference,
            is_timed: true,
            range: None,
            against: None,
        };
        self.context.sampled(request, WHOLE_ROWS).map(Some)
    }

    fn baseline(&self) -> Result<Arc<Baseline>, Halt> {
        let lost =
            || UnknownKind::Outage.because("its baseline is not in the state", RESTORE_STATE);
        Ok(self.context.load(self.context.home())?.ok_or_else(lost)?)
    }

    fn save(&self, baseline: Baseline) {
        self.context.save(self.context.home(), baseline);
    }

    /// Saves a baseline that was just read from the source or its reference.
    fn save_first(&mut self, mut baseline: Baseline) {
        baseline.is_unmatched =
            self.names.reference.is_some() && self.context.subject.urn().kind() == Kind::Model;
        self.start_over(baseline, None);
    }

    /// Replaces the baseline and drops the history, which is counted again from `not_before` on.
    fn start_over(&mut self, baseline: Baseline, not_before: Option<Timestamp>) {
        self.save(baseline);
        StoredPeriod::delete_all(self.context, self.history.forget_from(Timestamp::MIN));
        *self.history = History::default();
        self.history.not_before = not_before;
    }

    /// Drops the columns of a model's training data that were never served, such as its label.
    fn matched_to(&self, mut baseline: Arc<Baseline>, current: &Profile) -> Arc<Baseline> {
        if baseline.is_unmatched && current.rows > 0 {
            let is_suspect = |name: &str| {
                self.suspects
                    .iter()
                    .any(|(own, _)| same_name(&own.name, name))
            };
            let matched = Arc::make_mut(&mut baseline);
            matched.remove(|name| current.column(name).is_none() && !is_suspect(name));
            matched.is_unmatched = false;
            self.save(matched.clone());
        }
        baseline
    }
}

fn ensure_enough_rows(read: &Sampled) -> Result<(), Halt> {
    match read.profile.rows {
        FEWEST_ROWS.. => Ok(()),
        rows => Err(uncovered(
            format!("too few rows for a baseline: {rows}, and {FEWEST_ROWS} are needed"),
            "wait for more rows, or give it a `reference` that has them",
        )),
    }
}
