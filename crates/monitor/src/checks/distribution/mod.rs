//! Catches columns whose values or nulls have changed.
//!
//! [`drift`](crate::drift) says which columns differ between two sets of rows. This check chooses
//! what to hold the data against: its recent healthy history where there is one ([`rolling`]), and
//! else a pinned baseline, which moves when a person accepts a change.

mod baseline;
mod charts;
mod evidence;
mod gauge;
mod history;
mod measurement;
mod moves;
mod periods;
mod pool;
mod profiles;
mod rolling;
mod row_faults;
mod rows;
mod summaries;
mod summary_column;
mod tracker;
mod verdicts;

use dataforge_domain::{
    Kind,
    time::{Day, WEEK, instant},
};
use serde::{Deserialize, Serialize};

pub use self::row_faults::{RowFaults, StoppedSegment};
use self::{
    baseline::Baseline,
    evidence::Evidence,
    history::History,
    measurement::Measurement,
    periods::StoredPeriod,
    rows::WeeklySnapshot,
    summaries::ProfileReference,
    tracker::{Tracker, Unresolved},
};
use crate::{
    Outcome, Status,
    plugin::{
        About, BaselineChange, Check, Context, DriftMap, Halt, Histograms, Need, SideRecord,
        Subject,
    },
};

pub struct Distribution;

/// Each basis keeps its own baseline, so that a pass without the config moves none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    by_rows: Tracker,
    by_profiles: Tracker,
    /// The day of each weekly snapshot of its rows, oldest first.
    weeks: Vec<Day>,
    #[serde(skip_serializing_if = "History::is_unused")]
    history: History,
    /// The same for its profiles, each of which is a period.
    #[serde(skip_serializing_if = "History::is_unused")]
    profile_history: History,
}

impl Check for Distribution {
    type State = State;
    type Evidence = Evidence;
    const ABOUT: About = About {
        subjects: &[Kind::Dataset, Kind::Model],
        settings: &[About::SOURCE],
        has_columns: true,
        records: &[
            Baseline::KIND,
            ProfileReference::KIND,
            WeeklySnapshot::KIND,
            Histograms::KIND,
            DriftMap::KIND,
            StoredPeriod::KIND,
            RowFaults::KIND,
        ],
        ..About::DEFAULT
    };

    fn needs<'a>(subject: &Subject<'a>) -> Vec<Need<'a>> {
        Vec::from_iter(subject.source.is_none().then_some(Need::Profiles))
    }

    fn evaluate(
        context: &Context,
        state: &mut State,
        unresolved: Unresolved,
    ) -> Result<Option<Outcome>, Halt> {
        let checked = Measurement::new(context, state, unresolved).and_then(|measurement| {
            measurement
                .map(|measurement| measurement.check(unresolved))
                .transpose()
        });
        let outcome = match checked {
            Ok(Some(outcome)) if outcome.status() == Status::Ok => {
                stopped_log(context).unwrap_or(outcome)
            }
            Ok(Some(outcome)) => outcome,
            Err(Halt::Unknown(reason)) => reason.into(),
            nothing_yet => return nothing_yet,
        };
        Ok(Some(if context.subject.source.is_some() {
            outcome.required()
        } else {
            outcome
        }))
    }

    fn rebase(
        context: &Context,
        state: &mut State,
        change: BaselineChange<Evidence>,
    ) -> Result<Option<String>, Halt> {
        let unresolved = match &change {
            BaselineChange::Restore(_) => return Ok(None),
            BaselineChange::AcceptPresent(unresolved)
            | BaselineChange::AcceptColumns(_, unresolved) => unresolved.as_ref(),
            BaselineChange::Accept(_) | BaselineChange::Rewind(_) => None,
        };
        let Some(mut measurement) = Measurement::new(context, state, unresolved)? else {
            return Ok(None);
        };
        match &change {
            BaselineChange::Accept(fault) => measurement.accept(fault).map(|()| None),
            BaselineChange::Rewind(day) => measurement.rewind(*day).map(Some),
            BaselineChange::AcceptColumns(names, _) => {
                measurement.accept_present(unresolved, names).map(Some)
            }
            _ => measurement.accept_present(unresolved, &[]).map(Some),
        }
    }

    fn has_baseline(state: &State) -> bool {
        state.by_rows.baseline.is_some() || state.by_profiles.baseline.is_some()
    }

    fn rule(subject: &Subject) -> String {
        let config = &subject.config;
        let names = subject
            .source
            .as_ref()
            .map(|names| (&names.source, &names.reference));
        let window = config.window.map(|window| window.as_secs());
        let settings = (
            names,
            subject.time_column(),
            window,
            &config.ignore_columns,
            subject.defaults.drift_rule,
        );
        let mut rule = serde_json::json!(settings).to_string();
        if !config.columns.is_empty() || config.segments.is_some() {
            rule += &serde_json::json!((&config.columns, &config.segments)).to_string();
        }
        rule
    }
}

/// Unknown for a serving log that has stopped, whose last window would else stay healthy for ever.
fn stopped_log(context: &Context) -> Option<Outcome> {
    let subject = context.subject;
    let newest = context.arrivals().ok()??.newest?;
    let has_stopped =
        context.now.duration_since(newest) > WEEK.max(subject.config.window.unwrap_or(WEEK));
    (has_stopped && subject.urn().kind() == Kind::Model).then(|| {
        let reason = format!("its serving log ends at {}", instant(newest));
        Outcome::unknown(reason, "check that the model still logs to its `source`")
    })
}
