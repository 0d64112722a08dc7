//! Measures a dataset's distribution from the profiles that DataHub holds.

use std::sync::Arc;

use dataforge_domain::{
    Extent, Summary,
    time::{Day, instant},
};
use jiff::Timestamp;

use super::{
    evidence::{Basis, Drifted},
    gauge::{Gauge, not_yet, uncovered},
    history::{Failure, History},
    moves::{self, CREEP_PERIODS, Judgement},
    summaries::{A_WEEK_OF_RUNS, Against, ProfileReference},
    tracker::Setup,
    verdicts::{Onsets, Verdicts},
};
use crate::{
    median::median,
    observed::{BASELINE_RUNS, ProfileRuns, Profiled},
    plugin::{Context, Halt, RESTORE_STATE},
};

pub struct Profiles<'a> {
    context: &'a Context<'a>,
    profiled: &'a Profiled,
    extent: Extent,
    /// The columns that were failing, and since when.
    suspects: Vec<(Drifted, Timestamp)>,
    history: &'a mut History,
}

impl<'a> Profiles<'a> {
    /// `None` when there are no profiles, or they measure no column.
    pub fn new(
        context: &'a Context<'a>,
        suspects: Vec<(Drifted, Timestamp)>,
        history: &'a mut History,
    ) -> Result<Option<Self>, Halt> {
        let Some(
            profiled @ Profiled {
                extent: Some(extent),
                ..
            },
        ) = context.profiles()?
        else {
            return Ok(None);
        };
        if context.now.duration_since(profiled.judged_at()) > Profiled::OUTDATED {
            let reason = format!(
                "its newest profile of its columns is from {}",
                instant(profiled.judged_at())
            );
            return Err(uncovered(
                reason,
                "profile it again, or give it a `source` in a [[dataset]] rule",
            ));
        }
        Ok(Some(Self {
            context,
            profiled,
            extent: *extent,
            suspects,
            history,
        }))
    }

    fn runs(&self) -> Result<Arc<ProfileRuns>, Halt> {
        Ok(self.context.load(self.context.home())?.unwrap_or_default())
    }

    fn baseline(&self) -> Result<Arc<ProfileReference>, Halt> {
        let baseline = self.context.load::<ProfileReference>(self.context.home())?;
        baseline
            .filter(|baseline| baseline.extent == self.extent)
            .ok_or_else(|| {
                let reason = format!(
                    "its profiles are now of {}, unlike its baseline's",
                    self.extent.words()
                );
                uncovered(reason, "run `dataforge accept` once they span a week")
            })
    }

    /// Judges the last of `runs`, and notes which columns failed in it. Also says whether the
    /// baseline's record has changed.
    fn judge(&mut self, baseline: &mut ProfileReference, runs: &[&Summary]) -> (Judgement, bool) {
        let subject = self.context.subject;
        let rule = &subject.defaults.drift_rule;
        let config = &subject.config;
        let (newest, earlier) = runs.split_last().expect("there is a run to judge");
        let at = newest.at;
        let history = baseline.recent(earlier, self.history);
        let mut recent = history.compare(runs, rule, config, Against::Known);
        let pinned = baseline.compare(runs, rule, config, Against::Baseline);
        // The baseline knows the usual loads of a growing table, and a bad one is always a fault.
        let bad_loads = pinned
            .drifted()
            .filter(|own| own.current.rows < newest.measured_rows());
        let bad_loads: Vec<_> = bad_loads.map(|column| &column.name).collect();
        (recent.columns).retain(|column| column.drifted || !bad_loads.contains(&&column.name));
        let recent_null_rate = |name: &str| {
            let last = earlier.iter().rev().take(CREEP_PERIODS);
            median(last.filter_map(|run| run.columns.get(name)?.null_rate)).unwrap_or(0.0)
        };
        let mut judgement = Judgement::new(recent, pinned, subject, recent_null_rate);
        let failed = moves::failures(&judgement.faults, subject, |_| false);
        let failed = self.history.with_unjudged(failed, &judgement.faults);
        self.history.note(at, None, failed);
        for column in self.history.take_in_steps(at, config) {
            judgement.take_as_moved(&column);
        }
        (
            judgement,
            baseline.keep_before_faults(&history, runs, self.history, at),
        )
    }

    /// Takes the first week of `runs` as healthy, except where a known fault had begun by then.
    fn begin_history(&mut self, runs: &[&Summary], baseline: &ProfileReference) {
        let subject = self.context.subject;
        for run in runs.iter().take(A_WEEK_OF_RUNS.min(runs.len() - 1)) {
            self.history.note(run.at, None, Default::default());
        }
        let pinned = baseline.compare(
            runs,
            &subject.defaults.drift_rule,
            &subject.config,
            Against::Known,
        );
        for column in pinned.drifted() {
            let failure = moves::failure(column, false);
            let suspect = self
                .suspects
                .iter()
                .find(|(own, _)| own.name == column.name);
            if let Some((_, since)) = suspect.filter(|_| failure != Failure::MildShift) {
                self.history.fail_since(&column.name, *since, failure);
            }
        }
    }
}

impl Gauge for Profiles<'_> {
    fn setup(&self) -> Setup {
        Setup {
            basis: Basis::Profiles,
            reference: None,
            cut: Some(self.extent.words().to_owned()),
        }
    }

    fn stamp(&self, _: bool) -> Option<String> {
        Some(self.profiled.newest.to_string())
    }

    fn record(&mut self) -> Result<(), Halt> {
        let pinned = match self.profiled.has_history {
            true => ProfileReference::of_history(&*self.runs()?),
            false => None,
        };
        let pinned = pinned.ok_or_else(|| match self.profiled.judged {
            Some((_, 0)) => uncovered(
                "its profiles count no rows",
                "profile it with row counts, or give it a `source`",
            ),
            _ => not_yet(
                "a baseline needs a week of profiles before the newest",
                "wait for more, or give it a `source`",
            ),
        })?;
        self.context.save(self.context.home(), pinned);
        *self.history = History::default();
        Ok(())
    }

    fn compare(&mut self) -> Result<Verdicts, Halt> {
        let mut baseline = Arc::unwrap_or_clone(self.baseline()?);
        let runs = self.runs()?;
        let runs = runs.alike();
        let at = self.profiled.judged_at();
        if runs.last().is_none_or(|newest| newest.at != at) {
            let reason = "its recent profiles are not in the state";
            return Err(uncovered(reason, RESTORE_STATE));
        }
        // A later profile of a day replaces an earlier one.
        let is_kept =
            |start| start < runs[0].at || start < at && runs.iter().any(|run| run.at == start);
        self.history.periods.retain(|period| is_kept(period.start));
        if self.history.is_unused() {
            self.begin_history(&runs, &baseline);
        }
        let judged = self.history.periods.last().map(|period| period.start);
        let first = runs.partition_point(|run| {
            Some(run.at) <= judged || Some(run.at) < self.history.not_before
        });
        let mut has_changed = false;
        for last in first..runs.len() - 1 {
            has_changed |= self.judge(&mut baseline, &runs[..=last]).1;
        }
        let (judgement, is_changed) = self.judge(&mut baseline, &runs);
        if has_changed || is_changed {
            self.context.save(self.context.home(), baseline);
        }
        self.history.trim(runs.len().max(BASELINE_RUNS));
        let config = &self.context.subject.config;
        Ok(Verdicts {
            at: Some(at),
            signature: at.to_string(),
            ..Verdicts::of_judgement(&judgement, None, config, |name| self.history.step_of(name))
        })
    }

    /// The columns that the baseline lacks.
    fn add_refreshed_columns(
        &mut self,
        columns: &mut Onsets,
        verdicts: &Verdicts,
    ) -> Result<(), Halt> {
        let baseline = self.baseline()?;
        let new = verdicts.skipped.keys().filter(|name| !baseline.has(name));
        columns.extend(new.map(|name| (name.clone(), Timestamp::MIN)));
        Ok(())
    }

    fn adopt(&mut self, columns: &Onsets) -> Result<(), Halt> {
        let mut baseline = Arc::unwrap_or_clone(self.baseline()?);
        baseline.adopt(&*self.runs()?, columns);
        for (name, since) in columns {
            self.history.restart(name, *since);
        }
        self.context.save(self.context.home(), baseline);
        Ok(())
    }

    fn rewind(&mut self, day: Day) -> Result<String, Halt> {
        let pinned = ProfileReference::of(&self.context.past_profiles(day)?.alike());
        let pinned = pinned
            .filter(|pinned| pinned.extent == self.extent)
            .ok_or_else(|| {
                uncovered(
                    format!("DataHub has no week of like profiles up to {}", day.date()),
                    "choose another date",
                )
            })?;
        self.context.save(self.context.home(), pinned);
        *self.history = History::default();
        self.history.not_before = Some(self.profiled.judged_at());
        Ok(format!("DataHub's profiles up to {}", day.date()))
    }
}
