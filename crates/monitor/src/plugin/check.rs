//! The trait that every check implements.

use dataforge_domain::{Asset, Kind, time::Day};
use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    chart::Chart,
    context::{Context, Halt},
    subject::Subject,
};
use crate::{Describe, Outcome, observed::Observed};

pub trait Check: 'static {
    /// What it keeps of one subject between passes. Every later release must read its JSON.
    type State: Default + Clone + PartialEq + Serialize + DeserializeOwned;
    /// Its [`Describe::KIND`] is the check's name.
    type Evidence: Describe;
    const ABOUT: About;

    /// What to read from the catalog first, in one batch for all subjects. The subject's aspects
    /// are always at hand, and it asks the [`Context`] for a source's rows as it goes.
    fn needs<'a>(_subject: &Subject<'a>) -> Vec<Need<'a>> {
        Vec::new()
    }

    /// Judges the subject. `None` means that there is nothing to go on, and the check is left out.
    ///
    /// `unresolved` is the fault that was last reported, perhaps by another process or from a state
    /// that has since been lost.
    fn evaluate(
        context: &Context,
        state: &mut Self::State,
        unresolved: Option<&ReportedFault<Self::Evidence>>,
    ) -> Result<Option<Outcome>, Halt>;

    /// Moves the baseline. For a change that a person asked for just now, it says what the baseline
    /// has become, or `None` if there was nothing to move.
    fn rebase(
        _context: &Context,
        _state: &mut Self::State,
        _change: BaselineChange<Self::Evidence>,
    ) -> Result<Option<String>, Halt> {
        Ok(None)
    }

    /// Whether the state holds a baseline. Before a first one is kept, the pass makes sure that no
    /// fault was reported against an earlier one.
    fn has_baseline(_state: &Self::State) -> bool {
        true
    }

    /// The settings that decide its verdict, as text that stays the same from release to release.
    /// A process with another rule does not resolve what this one reported.
    fn rule(_subject: &Subject) -> String {
        String::new()
    }

    /// Whether a subject that passes also meets the expectation that it `failed` under another rule.
    fn has_recovered_from(_state: &Self::State, _failed: &Self::Evidence, _now: Timestamp) -> bool {
        false
    }

    /// What the console draws for it.
    fn charts(_state: &Self::State, _observed: &Observed, _now: Timestamp) -> Vec<Chart> {
        Vec::new()
    }
}

/// What the rest of the product knows of a check.
pub struct About {
    /// Datasets, models or both.
    pub subjects: &'static [Kind],
    /// Why there is no baseline to accept, and what to do instead. `None` if there is one.
    pub no_baseline: Option<&'static str>,
    /// Whether each column's baseline can be accepted by itself.
    pub has_columns: bool,
    /// Whether it looks at loads or rows. One that does not proves nothing of a training snapshot.
    pub watches_data: bool,
    /// For `init`: the reason and the remedy when it has nothing to go on. Of a check that can use a
    /// source, `init` adds that profiles would do, where the platform has them.
    pub unwatched: (&'static str, &'static str),
    /// For `init`: the lines of a rule that would let it run.
    pub settings: &'static [&'static str],
    /// The kinds of [`SideRecord`](super::SideRecord) that it keeps.
    pub records: &'static [&'static str],
}

impl About {
    pub const DEFAULT: Self = Self {
        subjects: &[Kind::Dataset],
        no_baseline: None,
        has_columns: false,
        watches_data: true,
        unwatched: (
            "its data cannot be seen",
            "give it a `source` in a [[dataset]] rule",
        ),
        settings: &[],
        records: &[],
    };
    /// Among `settings`, these stand for lines that `init` works out from the catalog.
    pub const SOURCE: &str = "source";
    pub const TIME_COLUMN: &str = "time_column";
}

#[derive(Clone, Copy)]
pub enum Need<'a> {
    /// The newest operations of an asset, for [`Context::activity`].
    Operations(Asset<'a>),
    /// The subject's history of writes, in [`Observed::writes`].
    Writes,
    /// The profiles that DataHub holds of the subject, for [`Context::profiles`].
    Profiles,
}

/// A fault of this check, as it was reported.
#[derive(Clone, Debug, PartialEq)]
pub struct ReportedFault<E> {
    /// `None` if a person has removed it.
    pub evidence: Option<E>,
    /// When the fault began.
    pub since: Timestamp,
    pub reported_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub enum BaselineChange<E> {
    /// A person accepted this fault. Whatever has changed since they saw it is not accepted.
    Accept(ReportedFault<E>),
    /// This fault stands, so the baseline must be from before it. That takes back an acceptance,
    /// and rebuilds a baseline that was lost.
    Restore(ReportedFault<E>),
    /// A person accepts the subject as it is now. The unresolved fault comes with it, if any.
    AcceptPresent(Option<ReportedFault<E>>),
    /// The same for some columns alone. Only a check whose [`About::has_columns`] is set gets it.
    AcceptColumns(Vec<String>, Option<ReportedFault<E>>),
    /// A person makes the week up to this day the baseline.
    Rewind(Day),
}

impl<E> ReportedFault<E> {
    pub(super) fn read_as<T>(&self, read: impl Fn(&E) -> Option<T>) -> ReportedFault<T> {
        ReportedFault {
            evidence: self.evidence.as_ref().and_then(read),
            since: self.since,
            reported_at: self.reported_at,
        }
    }
}

impl<E> BaselineChange<E> {
    pub(super) fn read_as<T>(&self, read: impl Fn(&E) -> Option<T>) -> BaselineChange<T> {
        match self {
            Self::Accept(fault) => BaselineChange::Accept(fault.read_as(read)),
            Self::Restore(fault) => BaselineChange::Restore(fault.read_as(read)),
            Self::AcceptPresent(fault) => {
                BaselineChange::AcceptPresent(fault.as_ref().map(|fault| fault.read_as(read)))
            }
            Self::AcceptColumns(names, fault) => BaselineChange::AcceptColumns(
                names.clone(),
                fault.as_ref().map(|fault| fault.read_as(read)),
            ),
            Self::Rewind(day) => BaselineChange::Rewind(*day),
        }
    }
}
