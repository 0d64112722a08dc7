//! Catches columns whose values or nulls have moved away from a pinned baseline.
//!
//! [`drift`](super::drift) says which columns moved. This says which baseline may be trusted, what
//! a person has accepted, and what the verdicts mean for an incident.

mod baseline;
mod evidence;
mod summaries;

use std::collections::BTreeMap;

use dataforge_adapters::TimeRange;
use dataforge_domain::{
    Urn,
    schema::same_name,
    text::{count, list},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::{
    baseline::Baseline,
    evidence::{Basis, Drifted, Evidence, Identity, Origin},
    summaries::{Pinned, Runs},
};
use super::{
    Finding, Gap, Outcome, Severity,
    drift::{ColumnComparison, Comparison, Reason, Rule, Share, Wording},
    incident::Tracked,
};

/// Columns, each with the time from which its data has been as it is now.
pub type Onsets = BTreeMap<String, Timestamp>;

/// What is left of a comparison once its profiles are gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdicts {
    pub window: Option<TimeRange>,
    /// When the profile that was judged was taken, if it is one of DataHub's.
    pub at: Option<Timestamp>,
    pub psi_threshold: f64,
    /// Worst first.
    pub drifted: Vec<Drifted>,
    pub steady: Vec<String>,
    /// The columns that could not be judged, and why.
    pub skipped: BTreeMap<String, String>,
    pub why_unknown: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub baseline: Option<Identity>,
    /// The [`Setup::cut`] that the baseline was recorded with.
    cut: Option<String>,
    /// The latest incident whose acceptance is already part of the baseline.
    accepted_incident: Option<Urn>,
    /// The columns that drifted when they were last judged.
    drifting: BTreeMap<String, (Drifted, Timestamp)>,
    /// The last verdicts, with a digest of all that they depend on.
    pub last: Option<(String, Verdicts)>,
}

/// The settings that a baseline depends on.
#[derive(Clone, Debug)]
pub struct Setup {
    pub basis: Basis,
    /// A digest of the `reference` setting.
    pub reference: Option<String>,
    /// What decides which rows are measured together: the time column, or the extent of a profile.
    pub cut: Option<String>,
}

/// The latest incident of the check, in any state.
#[derive(Clone, Copy)]
pub struct Latest<'a>(pub Option<&'a Tracked>);

impl<'a> Latest<'a> {
    fn open(self) -> Option<&'a Tracked> {
        self.0
            .filter(|tracked| tracked.incident.active && !tracked.was_cleared())
    }

    fn evidence(self) -> Option<(&'a Evidence, Timestamp)> {
        let record = self.0?.record.as_ref()?;
        if let super::Evidence::Distribution(it) = &record.evidence {
            Some((it, record.since))
        } else {
            None
        }
    }

    /// The columns of an open incident, and when it began.
    pub fn open_columns(self) -> impl Iterator<Item = (&'a Drifted, Timestamp)> {
        let open = self.open().and_then(|_| self.evidence());
        open.into_iter().flat_map(|(evidence, since)| {
            evidence.columns.iter().map(move |column| (column, since))
        })
    }
}

impl Verdicts {
    pub fn new(comparison: &Comparison, window: Option<TimeRange>, shown: &[String]) -> Self {
        let wording = |name: &str| {
            if is_among(name, shown) {
                Wording::Full
            } else {
                Wording::Private
            }
        };
        let others = || comparison.columns.iter().filter(|column| !column.drifted);
        Self {
            window,
            at: None,
            psi_threshold: comparison.rule.psi_threshold,
            drifted: comparison
                .drifted()
                .map(|column| Drifted::new(column, wording(&column.name)))
                .collect(),
            steady: others()
                .filter(|column| column.judged())
                .map(|column| column.name.clone())
                .collect(),
            skipped: others()
                .filter_map(|it| Some((it.name.clone(), it.skipped.as_ref()?.to_string())))
                .collect(),
            why_unknown: comparison.why_unknown(),
        }
    }

    /// Since when the data is known to have been as it was judged.
    fn start(&self, now: Timestamp) -> Timestamp {
        self.window
            .map(|window| window.start)
            .or(self.at)
            .unwrap_or(now)
    }

    fn has_judged(&self, name: &str) -> bool {
        is_among(name, &self.steady)
            || self
                .drifted
                .iter()
                .any(|column| same_name(&column.name, name))
    }
}

pub fn is_among(name: &str, names: &[String]) -> bool {
    names.iter().any(|listed| same_name(listed, name))
}

/// A baseline of under a week does not show the usual swing, so only a gross change counts.
fn temper(column: &mut ColumnComparison, rule: &Rule) {
    const GROSS_SHARE: f64 = 0.5;
    let is_gross = |reason: &Reason| match *reason {
        Reason::Missing | Reason::Retyped { .. } | Reason::WentNull { .. } => true,
        Reason::Nulls { was, now } => {
            Share::from_rate(was, 1.0).distance(Share::from_rate(now, 1.0)) >= GROSS_SHARE
        }
        Reason::Shifted { deviations, .. } if column.psi.is_none() => deviations.abs() >= 1.0,
        _ => column.psi.is_some_and(|psi| psi > 2.0 * rule.psi_threshold),
    };
    column.reasons = column
        .reasons
        .iter()
        .filter(|reason| is_gross(reason))
        .cloned()
        .collect();
    column.drifted = !column.reasons.is_empty();
}

impl Memory {
    /// Whether a baseline must be recorded. An error where it would come from data that an open
    /// incident says is broken.
    pub fn needs_baseline(&mut self, setup: &Setup, latest: Latest) -> Result<bool, Gap> {
        let known = self.baseline.as_ref();
        if setup.reference.is_some() && known.is_none_or(|known| known.reference != setup.reference)
        {
            return Ok(true);
        }
        let is_outdated = known.is_some_and(|known| match known.origin {
            Origin::FirstSeen => latest.open().is_none(),
            Origin::Reference => setup.reference.is_some(),
            Origin::Accepted => false,
        }) && self.is_cut_otherwise(setup);
        let Some(open) = latest.open() else {
            return Ok(known.is_none() || is_outdated);
        };
        let raised_against = latest.evidence().map(|(evidence, _)| &evidence.baseline);
        let can_judge = known.is_some_and(|known| match (known.origin, raised_against) {
            (Origin::Reference, _) => true,
            (Origin::Accepted, other) => other.is_none_or(|other| other.basis == known.basis),
            (Origin::FirstSeen, Some(other)) => other == known,
            (Origin::FirstSeen, None) => known.recorded < open.incident.created,
        });
        if can_judge {
            return Ok(is_outdated);
        }
        // It was recorded while the index hid the incident, so it holds the fault.
        if known.is_some_and(|known| {
            known.origin == Origin::FirstSeen && known.recorded >= open.incident.created
        }) {
            *self = Self::default();
        }
        Err(Gap::new(
            "the baseline that its open incident was raised against is lost",
            "give it a `reference` that holds good data, or run `dataforge accept` once the data is right",
        ))
    }

    pub fn is_cut_otherwise(&self, setup: &Setup) -> bool {
        self.cut != setup.cut
    }

    pub fn note_recorded(&mut self, setup: &Setup, now: Timestamp) {
        let origin = if setup.reference.is_some() {
            Origin::Reference
        } else {
            Origin::FirstSeen
        };
        let baseline = Identity {
            basis: setup.basis,
            origin,
            recorded: now,
            reference: setup.reference.clone(),
        };
        let accepted_incident = self.accepted_incident.take();
        *self = Self {
            baseline: Some(baseline),
            cut: setup.cut.clone(),
            accepted_incident,
            ..Self::default()
        };
    }

    pub fn note_accepted(&mut self, columns: &Onsets, now: Timestamp) {
        if let Some(baseline) = &mut self.baseline {
            (baseline.origin, baseline.recorded) = (Origin::Accepted, now);
        }
        self.drifting.retain(|name, _| !columns.contains_key(name));
        self.last = None;
    }

    /// The incident can no longer move the baseline.
    pub fn note_applied(&mut self, incident: &Tracked) {
        self.accepted_incident = Some(incident.incident.urn.clone());
    }

    /// An incident resolved as needing no action that has not been applied yet, with the columns to
    /// accept: only the changes that the person saw, and not any made since.
    pub fn pending<'a>(
        &self,
        latest: Latest<'a>,
        verdicts: &Verdicts,
    ) -> Option<(&'a Tracked, Onsets)> {
        let is_pending = |it: &&Tracked| {
            it.is_accepted() && self.accepted_incident.as_ref() != Some(&it.incident.urn)
        };
        let (tracked, known) = (latest.0.filter(is_pending)?, self.baseline.as_ref()?);
        let Some((seen, since)) = latest
            .evidence()
            .filter(|(seen, _)| seen.baseline.reference == known.reference)
        else {
            return Some((tracked, Onsets::new()));
        };
        let was_seen =
            |column: &&Drifted| match seen.columns.iter().find(|it| it.name == column.name) {
                // Against a rebuilt baseline, an old acceptance must not cover a new and larger change.
                Some(it) => {
                    it.change == column.change && (seen.baseline == *known || column.resembles(it))
                }
                None => seen.column_count > seen.columns.len(),
            };
        let onset = |column: &Drifted| (column.name.clone(), self.onset(column).unwrap_or(since));
        let columns: Onsets = verdicts
            .drifted
            .iter()
            .filter(was_seen)
            .map(onset)
            .collect();
        (!columns.is_empty() || verdicts.why_unknown.is_none()).then_some((tracked, columns))
    }

    /// What `accept` takes from the present data: every column that is not known to be steady, and
    /// those of an open incident.
    pub fn unsettled(&self, latest: Latest, verdicts: &Verdicts, now: Timestamp) -> Onsets {
        let start = verdicts.start(now);
        let mut columns: Onsets = verdicts
            .drifted
            .iter()
            .map(|column| (column.name.clone(), start))
            .collect();
        let was_lost = latest
            .evidence()
            .is_some_and(|(seen, _)| Some(&seen.baseline) != self.baseline.as_ref());
        let open = latest
            .open_columns()
            .filter(|(column, _)| was_lost || !is_among(&column.name, &verdicts.steady));
        columns.extend(open.map(|(column, since)| (column.name.clone(), since)));
        columns.extend(
            verdicts
                .drifted
                .iter()
                .filter_map(|it| Some((it.name.clone(), self.onset(it)?))),
        );
        let unjudged = self
            .drifting
            .iter()
            .filter(|(name, _)| !verdicts.has_judged(name));
        columns.extend(unjudged.map(|(name, (_, since))| (name.clone(), *since)));
        columns
    }

    fn onset(&self, column: &Drifted) -> Option<Timestamp> {
        self.drifting
            .get(&column.name)
            .filter(|(known, _)| known.change == column.change)
            .map(|(_, since)| *since)
    }

    /// `is_ignored` names the columns that the config leaves out.
    pub fn judge(
        &mut self,
        verdicts: &Verdicts,
        latest: Latest,
        is_ignored: impl Fn(&str) -> bool,
        now: Timestamp,
    ) -> Outcome {
        // A reopened incident still says `accepted`, which must not be replayed when it is closed again.
        if let Some(reopened) = latest.0.filter(|it| it.incident.active && it.was_cleared()) {
            self.note_applied(reopened);
        }
        let Some(baseline) = self.baseline.clone() else {
            return Outcome::baseline_recorded();
        };
        let start = verdicts.start(now);
        let told = latest
            .open_columns()
            .map(|(column, since)| (column.name.clone(), (column.clone(), since)));
        let known: BTreeMap<_, _> = told.chain(std::mem::take(&mut self.drifting)).collect();
        for column in &verdicts.drifted {
            let since = known
                .get(&column.name)
                .filter(|(known, _)| known.change == column.change);
            self.drifting.insert(
                column.name.clone(),
                (column.clone(), since.map_or(start, |(_, since)| *since)),
            );
        }
        // A column that drifted and cannot be judged now has not been seen to recover.
        let unjudged: Vec<_> = known
            .into_values()
            .filter(|(it, _)| !verdicts.has_judged(&it.name) && !is_ignored(&it.name))
            .collect();
        self.drifting
            .extend(unjudged.iter().map(|it| (it.0.name.clone(), it.clone())));
        let more_rows = "if its rows are few, give it a longer `window`";
        match (&*verdicts.drifted, &verdicts.why_unknown, unjudged.first()) {
            ([], Some(why), _) => {
                Outcome::unknown(format!("no column could be judged: {why}"), more_rows)
            }
            ([], None, Some((first, _))) => Outcome::unknown(
                format!(
                    "{} had drifted and cannot be judged now: {}",
                    list(unjudged.iter().map(|(column, _)| &column.name), 3),
                    verdicts
                        .skipped
                        .get(&first.name)
                        .map_or("it is gone", String::as_str)
                ),
                format!("{more_rows}; if the change is intended, run `dataforge accept`"),
            ),
            ([], None, None) => Outcome::healthy(format!(
                "{} in line with {}",
                count(verdicts.steady.len(), "column"),
                baseline.words()
            )),
            (drifted, ..) => {
                // An incident that was accepted and is failing again may be accepted again.
                self.accepted_incident
                    .take_if(|_| latest.0.is_some_and(|tracked| tracked.incident.active));
                let columns: Vec<_> = drifted
                    .iter()
                    .cloned()
                    .chain(unjudged.into_iter().map(|(it, _)| it))
                    .collect();
                let is_critical = columns
                    .iter()
                    .any(|column| column.is_critical(verdicts.psi_threshold));
                let since = self
                    .drifting
                    .values()
                    .map(|(_, since)| *since)
                    .min()
                    .unwrap_or(start);
                let evidence =
                    Evidence::new(baseline, verdicts.window, verdicts.psi_threshold, columns);
                let severity = if is_critical {
                    Severity::Critical
                } else {
                    Severity::Warn
                };
                Outcome::Failing(Finding::new(
                    severity,
                    super::Evidence::Distribution(evidence),
                    since,
                ))
            }
        }
    }
}
