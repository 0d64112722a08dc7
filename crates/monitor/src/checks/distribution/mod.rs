//! Catches columns whose values or nulls have moved away from a pinned baseline.
//!
//! [`drift`](crate::drift) says which columns moved. This check keeps the baseline, and moves it when
//! a person accepts a change.

mod baseline;
mod evidence;
mod gauge;
mod picture;
mod profiles;
mod rows;
mod summaries;
mod tracker;
mod verdicts;

use dataforge_domain::{
    Kind, text,
    time::{Day, WEEK, instant},
};
use serde::{Deserialize, Serialize};

use self::{
    baseline::Baseline,
    evidence::{Basis, Evidence},
    gauge::{Gauge, uncovered},
    profiles::Profiles,
    rows::{Rows, Week},
    summaries::Pinned,
    tracker::{Tracker, Unresolved, reported_columns},
    verdicts::{Onsets, Verdicts},
};
use crate::{
    Outcome, Status,
    plugin::{
        About, BaselineChange, Check, Context, Halt, Histograms, Need, ReportedFault, SideRecord,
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
}

impl Check for Distribution {
    type State = State;
    type Evidence = Evidence;
    const ABOUT: About = About {
        subjects: &[Kind::Dataset, Kind::Model],
        settings: &[About::SOURCE],
        records: &[Baseline::KIND, Pinned::KIND, Week::KIND, Histograms::KIND],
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
            BaselineChange::AcceptPresent(unresolved) => unresolved.as_ref(),
            BaselineChange::Accept(_) | BaselineChange::Rewind(_) => None,
        };
        let Some(mut measurement) = Measurement::new(context, state, unresolved)? else {
            return Ok(None);
        };
        match &change {
            BaselineChange::Accept(fault) => measurement.accept(fault).map(|()| None),
            BaselineChange::Rewind(day) => measurement.rewind(*day).map(Some),
            _ => measurement.accept_present(unresolved).map(Some),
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
        serde_json::json!(settings).to_string()
    }
}

/// No freshness check watches a serving log, and its last window must not look healthy for ever.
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

/// The steps of checking and of accepting, the same for rows and for profiles.
struct Measurement<'a> {
    context: &'a Context<'a>,
    gauge: Box<dyn Gauge + 'a>,
    tracker: &'a mut Tracker,
}

impl<'a> Measurement<'a> {
    /// `None` when there is nothing to measure it with.
    fn new(
        context: &'a Context<'a>,
        state: &'a mut State,
        unresolved: Unresolved,
    ) -> Result<Option<Self>, Halt> {
        // The rules that match an unreadable entity are not known.
        if context.subject.asset.unreadable().is_some() {
            return Ok(None);
        }
        let Some(names) = &context.subject.source else {
            let tracker = &mut state.by_profiles;
            return Ok(Profiles::new(context)?.map(|gauge| Self {
                context,
                gauge: Box::new(gauge),
                tracker,
            }));
        };
        let suspects = reported_columns(unresolved)
            .map(|(column, _)| column.name.clone())
            .collect();
        let has_windows = state.by_rows.has_windows();
        let gauge = Rows::new(context, names, has_windows, suspects, &mut state.weeks)?;
        Ok(Some(Self {
            context,
            gauge: Box::new(gauge),
            tracker: &mut state.by_rows,
        }))
    }

    fn check(mut self, unresolved: Unresolved) -> Result<Outcome, Halt> {
        let setup = self.gauge.setup();
        let is_new = self.tracker.needs_baseline(&setup, unresolved)?;
        if is_new {
            self.record()?;
        }
        let verdicts = self.verdicts()?;
        if is_new && setup.reference.is_none() && setup.basis == Basis::Rows {
            return Ok(Outcome::baseline_recorded());
        }
        let is_ignored = |column: &str| self.gauge.ignores(column);
        Ok(self
            .tracker
            .judge(&verdicts, unresolved, is_ignored, self.context.now))
    }

    fn accept(&mut self, fault: &ReportedFault<Evidence>) -> Result<(), Halt> {
        let setup = self.gauge.setup();
        if self.tracker.needs_baseline(&setup, None)? {
            // A baseline that will be taken from all the present rows holds the change already.
            if setup.reference.is_none() && setup.cut.is_none() {
                return Ok(());
            }
            self.record()?;
        }
        let verdicts = self.verdicts()?;
        let columns = self.tracker.accepted_columns(fault, &verdicts);
        if columns.is_empty() {
            ensure_judged(&verdicts)?;
        }
        self.adopt(&columns)
    }

    fn accept_present(&mut self, unresolved: Unresolved) -> Result<String, Halt> {
        let setup = self.gauge.setup();
        if self
            .tracker
            .needs_baseline(&setup, unresolved)
            .unwrap_or(true)
            || self.tracker.is_cut_otherwise(&setup)
        {
            self.record()?;
        }
        let verdicts = self.verdicts()?;
        ensure_judged(&verdicts)?;
        let mut columns = self
            .tracker
            .unsettled(unresolved, &verdicts, self.context.now);
        self.gauge.widen(&mut columns, &verdicts)?;
        self.adopt(&columns)?;
        let names = text::list(columns.keys().map(|name| text::one_line(name)), 6);
        Ok(match columns.len() {
            0 => "no column has changed, so its baseline stays".to_owned(),
            _ => format!("the present values of {names}"),
        })
    }

    fn rewind(&mut self, day: Day) -> Result<String, Halt> {
        let baseline = self.gauge.rewind(day)?;
        self.tracker
            .note_recorded(&self.gauge.setup(), self.context.now);
        self.tracker.note_accepted(&Onsets::new(), self.context.now);
        Ok(baseline)
    }

    fn record(&mut self) -> Result<(), Halt> {
        self.gauge.record()?;
        self.tracker
            .note_recorded(&self.gauge.setup(), self.context.now);
        Ok(())
    }

    fn adopt(&mut self, columns: &Onsets) -> Result<(), Halt> {
        if !columns.is_empty() {
            self.gauge.adopt(columns)?;
            self.tracker.note_accepted(columns, self.context.now);
        }
        Ok(())
    }

    /// The last verdicts, if nothing that they depend on has changed.
    fn verdicts(&mut self) -> Result<Verdicts, Halt> {
        let subject = self.context.subject;
        let stamp = self.gauge.stamp().map(|data| {
            // Another release may judge the same data differently.
            let settings = (
                Distribution::rule(subject),
                &subject.config.show_values,
                env!("CARGO_PKG_VERSION"),
            );
            text::digest(&format!("{data} {settings:?}"), 24)
        });
        if let Some((_, verdicts)) = self
            .tracker
            .last
            .as_ref()
            .filter(|(known, _)| Some(known) == stamp.as_ref())
        {
            return Ok(verdicts.clone());
        }
        let verdicts = self.gauge.compare()?;
        self.tracker.last = stamp.map(|stamp| (stamp, verdicts.clone()));
        Ok(verdicts)
    }
}

fn ensure_judged(verdicts: &Verdicts) -> Result<(), Halt> {
    match &verdicts.why_unknown {
        Some(why) => Err(uncovered(
            format!("no column could be judged: {why}"),
            "accept it once it has enough rows",
        )),
        None => Ok(()),
    }
}
