//! Says which baseline may be trusted, since when each column has drifted, and what that comes to.

use std::collections::BTreeMap;

use dataforge_domain::text::{count, list};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    evidence::{BaselineId, Basis, Drifted, Evidence, Origin, Verdict},
    verdicts::{Onsets, Verdicts, is_among, is_ignored},
};
use crate::{
    Finding, Outcome, ResolveReason, Severity, UnknownKind, UnknownReason,
    plugin::{Context, ReportedFault},
};

pub type Unresolved<'a> = Option<&'a ReportedFault<Evidence>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tracker {
    pub baseline: Option<BaselineId>,
    /// The [`Setup::cut`] that the baseline was recorded with.
    cut: Option<String>,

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

/// The columns of an unresolved fault, and when it began.
pub fn reported_columns(unresolved: Unresolved<'_>) -> impl Iterator<Item = (&Drifted, Timestamp)> {
    unresolved.into_iter().flat_map(|fault| {
        let columns = fault.evidence.iter().flat_map(|evidence| &evidence.columns);
        columns.map(|column| (column, fault.since))
    })
}

impl Tracker {
    /// Whether a baseline must be recorded. An error where it would come from data that an open
    /// incident says is broken.
    pub fn needs_baseline(
        &mut self,
        setup: &Setup,
        unresolved: Unresolved,
    ) -> Result<bool, UnknownReason> {
        let known = self.baseline.as_ref();
        if setup.reference.is_some() && known.is_none_or(|known| known.reference != setup.reference)
        {
            return Ok(true);
        }
        let is_outdated = known.is_some_and(|known| match known.origin {
            Origin::FirstSeen => unresolved.is_none(),
            Origin::Reference => setup.reference.is_some(),
            Origin::Accepted => false,
        }) && self.is_cut_otherwise(setup);
        let Some(open) = unresolved else {
            return Ok(known.is_none() || is_outdated);
        };
        let raised_against = open.evidence.as_ref().map(|evidence| &evidence.baseline);
        let can_judge = known.is_some_and(|known| match (known.origin, raised_against) {
            (Origin::Reference, _) => true,
            (Origin::Accepted, other) => other.is_none_or(|other| other.basis == known.basis),
            (Origin::FirstSeen, Some(other)) => other == known,
            (Origin::FirstSeen, None) => known.recorded < open.reported_at,
        });
        if can_judge {
            return Ok(is_outdated);
        }
        // A baseline that was recorded before DataHub's index showed the incident holds the fault.
        if known.is_some_and(|known| {
            known.origin == Origin::FirstSeen && known.recorded >= open.reported_at
        }) {
            *self = Self::default();
        }
        Err(UnknownKind::Unmet.because(
            "the baseline that its open incident was raised against is lost",
            "give it a `reference` that holds good data, or run `dataforge accept` once the data \
             is right",
        ))
    }

    pub fn has_windows(&self) -> bool {
        self.cut.is_some()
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
        let baseline = BaselineId {
            basis: setup.basis,
            origin,
            recorded: now,
            reference: setup.reference.clone(),
        };

        *self = Self {
            baseline: Some(baseline),
            cut: setup.cut.clone(),

            ..Self::default()
        };
    }

    /// The baseline that a fault was reported against has been counted again.
    pub fn note_rebuilt(&mut self, setup: &Setup, baseline: BaselineId) {
        *self = Self {
            baseline: Some(baseline),
            cut: setup.cut.clone(),
            ..Self::default()
        };
    }

    /// The columns that were failing when they were last judged, and since when.
    pub fn failing(&self) -> impl Iterator<Item = &(Drifted, Timestamp)> {
        self.drifting.values()
    }

    pub fn note_accepted(&mut self, columns: &Onsets, now: Timestamp) {
        if let Some(baseline) = &mut self.baseline {
            (baseline.origin, baseline.recorded) = (Origin::Accepted, now);
        }
        self.drifting.retain(|name, _| !columns.contains_key(name));
        self.last = None;
    }

    /// The columns of an accepted fault that still differ as they did when the person saw them.
    pub fn accepted_columns(
        &self,
        accepted: &ReportedFault<Evidence>,
        verdicts: &Verdicts,
    ) -> Onsets {
        let since = accepted.since;
        let both = accepted.evidence.as_ref().zip(self.baseline.as_ref());
        let Some((seen, known)) =
            both.filter(|(seen, known)| seen.baseline.reference == known.reference)
        else {
            return Onsets::new();
        };
        let was_seen =
            |column: &&Drifted| match seen.columns.iter().find(|known| known.name == column.name) {
                // Against a rebuilt baseline, an old acceptance must not cover a larger change.
                Some(shown) => {
                    shown.change == column.change
                        && (seen.baseline == *known || column.resembles(shown))
                }
                None => seen.column_count > seen.columns.len(),
            };
        let onset = |column: &Drifted| (column.name.clone(), self.onset(column).unwrap_or(since));
        verdicts
            .drifted
            .iter()
            .filter(was_seen)
            .map(onset)
            .collect()
    }

    /// What `accept` takes from the present data: every column that is not known to be steady, and
    /// those of an open incident.
    pub fn unsettled(&self, unresolved: Unresolved, verdicts: &Verdicts, now: Timestamp) -> Onsets {
        let start = verdicts.start(now);
        let mut columns: Onsets = verdicts
            .drifted
            .iter()
            .map(|column| (column.name.clone(), start))
            .collect();
        let was_lost = unresolved
            .and_then(|fault| fault.evidence.as_ref())
            .is_some_and(|seen| Some(&seen.baseline) != self.baseline.as_ref());
        let open = reported_columns(unresolved)
            .filter(|(column, _)| was_lost || !is_among(&column.name, &verdicts.steady));
        columns.extend(open.map(|(column, since)| (column.name.clone(), since)));
        columns.extend(
            verdicts
                .drifted
                .iter()
                .filter_map(|known| Some((known.name.clone(), self.onset(known)?))),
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

    pub fn judge(
        &mut self,
        verdicts: &Verdicts,
        unresolved: Unresolved,
        context: &Context,
    ) -> Outcome {
        let Some(baseline) = self.baseline.clone() else {
            return Outcome::baseline_recorded();
        };
        let subject = context.subject;
        let start = verdicts.start(context.now);
        if !verdicts.moved.is_empty() {
            let moved = verdicts.moved.clone();
            let evidence = Evidence::new(baseline.clone(), Verdict::Moved, verdicts, moved);
            context.note(Finding::new(Severity::Info, evidence, start));
        }
        let told = reported_columns(unresolved)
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
            .filter(|(known, _)| {
                !verdicts.has_judged(&known.name) && !is_ignored(subject, &known.name)
            })
            .collect();
        self.drifting.extend(
            unjudged
                .iter()
                .map(|known| (known.0.name.clone(), known.clone())),
        );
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
            ([], None, None) => steady(verdicts, unresolved, &baseline),
            (drifted, ..) => {
                let columns: Vec<_> = drifted
                    .iter()
                    .cloned()
                    .chain(unjudged.into_iter().map(|(known, _)| known))
                    .collect();
                let severities = (columns.iter())
                    .map(|column| column.severity(verdicts.psi_threshold, &subject.config));
                let severity = severities.fold(Severity::Warn, Severity::max);
                let since = self
                    .drifting
                    .values()
                    .map(|(_, since)| *since)
                    .min()
                    .unwrap_or(start);
                let verdict = match verdicts.is_rolling {
                    true => Verdict::Broke,
                    false => Verdict::OffBaseline,
                };
                let evidence = Evidence::new(baseline, verdict, verdicts, columns);
                let signature = verdicts.signature.clone();
                Finding {
                    signature,
                    ..Finding::new(severity, evidence, since)
                }
                .into()
            }
        }
    }
}

/// An incident whose columns have only moved on is closed, but not as repaired.
fn steady(verdicts: &Verdicts, unresolved: Unresolved, baseline: &BaselineId) -> Outcome {
    let has_moved_on = |(reported, since): &(&Drifted, Timestamp)| {
        // Stored evidence without a diagnosis may be of slow movement, which is no fault.
        let is_same_move = |moved: &Drifted| {
            reported.diagnosis.is_none() || moved.stepped_at.is_some_and(|at| at >= *since)
        };
        (verdicts.moved.iter()).any(|moved| moved.name == reported.name && is_same_move(moved))
    };
    let moved = reported_columns(unresolved).filter(has_moved_on);
    let moved: Vec<_> = moved.map(|(column, _)| &column.name).collect();
    if !moved.is_empty() {
        let note = format!(
            "the change in {} has lasted with no sign of breakage, so it is the new normal",
            list(moved, 3)
        );
        return Outcome::Clear(ResolveReason::Moved, note);
    }
    let against = match verdicts.is_rolling {
        true => "its recent history".to_owned(),
        false => baseline.words(),
    };
    let columns = count(verdicts.steady.len(), "column");
    Outcome::healthy(format!("{columns} in line with {against}"))
}
