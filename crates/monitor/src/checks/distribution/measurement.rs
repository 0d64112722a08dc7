//! The steps of checking and of accepting, which are the same for rows and for profiles.

use dataforge_domain::{text, time::Day};
use jiff::Timestamp;

use super::{
    Distribution, State,
    evidence::{Basis, Evidence, Origin},
    gauge::{Gauge, uncovered},
    profiles::Profiles,
    rows::Source,
    tracker::{Tracker, Unresolved, reported_columns},
    verdicts::{Onsets, Verdicts, is_among},
};
use crate::{
    Outcome,
    plugin::{Check, Context, Halt, ReportedFault},
};

/// One subject's data, with the tracker of the baseline that it is held against.
pub struct Measurement<'a> {
    context: &'a Context<'a>,
    gauge: Box<dyn Gauge + 'a>,
    tracker: &'a mut Tracker,
}

impl<'a> Measurement<'a> {
    /// `None` when there is nothing to measure it with.
    pub fn new(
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
            let suspects = tracker.failing().cloned().collect();
            let gauge = Profiles::new(context, suspects, &mut state.profile_history)?;
            return Ok(gauge.map(|gauge| Self {
                context,
                gauge: Box::new(gauge),
                tracker,
            }));
        };
        let reported = reported_columns(unresolved).map(|(column, since)| (column.clone(), since));
        let mut suspects: Vec<_> = state.by_rows.failing().cloned().collect();
        if suspects.is_empty() {
            suspects.extend(reported);
        }
        let source = Source::new(
            context,
            names,
            suspects,
            &mut state.weeks,
            &mut state.history,
        );
        Ok(Some(Self {
            context,
            gauge: source.into_gauge(state.by_rows.has_windows())?,
            tracker: &mut state.by_rows,
        }))
    }

    pub fn check(mut self, unresolved: Unresolved) -> Result<Outcome, Halt> {
        let setup = self.gauge.setup();
        let is_new = match self.tracker.needs_baseline(&setup, unresolved) {
            Ok(is_new) => is_new,
            Err(_) if self.rebuild(unresolved)? => false,
            Err(lost) => return Err(lost.into()),
        };
        if is_new {
            self.record()?;
        }
        let verdicts = self.verdicts()?;
        // A source that is compared whole has only been held against itself.
        let has_fault = verdicts.is_rolling && !verdicts.drifted.is_empty();
        if is_new && !has_fault && setup.reference.is_none() && setup.basis == Basis::Rows {
            return Ok(Outcome::baseline_recorded());
        }
        Ok(self.tracker.judge(&verdicts, unresolved, self.context))
    }

    /// Counts a lost baseline again from the rows before the fault, if the source still has them.
    fn rebuild(&mut self, unresolved: Unresolved) -> Result<bool, Halt> {
        let setup = self.gauge.setup();
        let Some((fault, evidence)) =
            unresolved.and_then(|own| Some((own, own.evidence.as_ref()?)))
        else {
            return Ok(false);
        };
        let lost = &evidence.baseline;
        let is_of_same_rows = lost.origin == Origin::FirstSeen
            && lost.basis == setup.basis
            && evidence.window.is_some();
        if !is_of_same_rows || !self.gauge.record_before(fault.since)? {
            return Ok(false);
        }
        self.tracker.note_rebuilt(&setup, lost.clone());
        Ok(true)
    }

    pub fn accept(&mut self, fault: &ReportedFault<Evidence>) -> Result<(), Halt> {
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

    /// Of the columns in `only`, or of all if it is empty.
    pub fn accept_present(
        &mut self,
        unresolved: Unresolved,
        only: &[String],
    ) -> Result<String, Halt> {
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
        let start = verdicts.start(self.context.now);
        for moved in &verdicts.moved {
            let since = moved.stepped_at.unwrap_or(Timestamp::MIN).min(start);
            columns.entry(moved.name.clone()).or_insert(since);
        }
        self.gauge.add_refreshed_columns(&mut columns, &verdicts)?;
        if let Some(name) = only.iter().find(|name| !verdicts.has_column(name)) {
            return Err(uncovered(
                format!(
                    "it has no column {} whose distribution is judged",
                    text::code(name)
                ),
                "check the name",
            ));
        }
        columns.retain(|name, _| only.is_empty() || is_among(name, only));
        self.adopt(&columns)?;
        let names = text::list(columns.keys().map(|name| text::one_line(name)), 6);
        Ok(match columns.len() {
            0 => "no column has changed, so its baseline stays".to_owned(),
            _ => format!("the present values of {names}"),
        })
    }

    pub fn rewind(&mut self, day: Day) -> Result<String, Halt> {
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
        if let Some((stamp, verdicts)) = &self.tracker.last
            && self.stamp(verdicts).as_ref() == Some(stamp)
        {
            return Ok(verdicts.clone());
        }
        let verdicts = self.gauge.compare()?;
        self.tracker.last = self.stamp(&verdicts).map(|stamp| (stamp, verdicts.clone()));
        Ok(verdicts)
    }

    /// A digest of all that these verdicts depend on.
    fn stamp(&self, verdicts: &Verdicts) -> Option<String> {
        let subject = self.context.subject;
        let data = self.gauge.stamp(!verdicts.drifted.is_empty())?;
        // Another release may judge the same data differently.
        let settings = (
            Distribution::rule(subject),
            &subject.config.show_values,
            env!("CARGO_PKG_VERSION"),
        );
        Some(text::digest(&format!("{data} {settings:?}"), 24))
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
