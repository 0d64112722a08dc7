//! Catches a column that is removed, renamed or retyped, and a deleted dataset, under a model that
//! still reads it.
//!
//! The diff is against the accepted schema and not the previous one, so a dropped column stays
//! failing until it returns or a person accepts the change.

mod baseline;
mod evidence;

use std::collections::BTreeMap;

use dataforge_domain::{Change, Snapshot, Urn, text::count, time::DAY};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::baseline::{Baseline, gist};
pub use self::evidence::Evidence;
use crate::{
    Describe, Finding, Outcome, ResolveReason, Severity, UnknownKind, UnknownReason,
    observed::CommitSightings,
    plugin::{About, BaselineChange, Check, Context, Halt, ReportedFault, Subject},
};

pub struct SchemaCheck;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// One for each sibling that is judged.
    baselines: BTreeMap<Urn, Baseline>,
    /// The fault that the last pass found, and when it was first seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<(Vec<String>, Timestamp)>,
    /// The sibling that the last fault was about.
    #[serde(skip_serializing_if = "Option::is_none")]
    suspect: Option<Urn>,
}

type Member<'a> = (&'a Urn, &'a Snapshot);

impl Check for SchemaCheck {
    type State = State;
    type Evidence = Evidence;
    const ABOUT: About = About {
        watches_data: false,
        ..About::DEFAULT
    };

    fn evaluate(
        context: &Context,
        state: &mut State,
        unresolved: Option<&ReportedFault<Evidence>>,
    ) -> Result<Option<Outcome>, Halt> {
        let subject = context.subject;
        let members = state.members_to_judge(subject)?;
        if subject.is_logged_snapshot() {
            return Ok(Some(Outcome::exempt(
                "it is a snapshot that a training run logged",
            )));
        }
        let reported = unresolved.and_then(|fault| fault.evidence.as_ref());
        let mut faults = Vec::new();
        let mut others = Vec::new();
        let table = members[0].0;
        for member in members {
            state.follow_table(table, member);
            match state.compare(subject, member, unresolved) {
                Ok(evidence) => faults.push(evidence),
                Err(outcome) => others.push(outcome),
            }
        }
        // Siblings are one table, so the worst of their faults stands for all. Between equals it
        // is the one that was reported, and then the table's own.
        let worst = faults.into_iter().rev().max_by_key(|evidence| {
            let is_reported = reported.is_some_and(|reported| reported.dataset == evidence.dataset);
            (severity(evidence), is_reported)
        });
        let Some(mut evidence) = worst else {
            let passed = others
                .iter()
                .position(|outcome| outcome.unknown_kind().is_none());
            let blocked = others
                .iter()
                .position(|outcome| outcome.unknown_kind() == Some(UnknownKind::Unmet));
            if passed.is_some() {
                state.fault = None;
                state.suspect = None;
            }
            return Ok(others.into_iter().nth(blocked.or(passed).unwrap_or(0)));
        };

        let fault = evidence.fault();
        let first_reports = unresolved
            .zip(reported)
            .map(|(unresolved, reported)| (reported.fault(), unresolved.since));
        let sightings = state.fault.take().into_iter().chain(first_reports);
        let since = sightings
            .filter(|(known, _)| *known == fault)
            .map(|(_, since)| since)
            .min();
        let since = since.unwrap_or(context.now);
        // Other states learn what was accepted from the incident, so that must be up to date first.
        let is_reported = reported.is_none_or(|reported| {
            reported.omitted.is_some() || reported.changes == evidence.changes
        });
        if severity(&evidence) == Severity::Info && context.now >= since + DAY && is_reported {
            state.accept(&evidence);
            let note = "a change that breaks nothing is accepted after a day";
            return Ok(Some(Outcome::Clear(
                ResolveReason::Accepted,
                note.to_owned(),
            )));
        }
        state.fault = Some((fault, since));
        state.suspect = Some(evidence.dataset.clone());
        if let Some(commits) = context.load::<CommitSightings>(evidence.dataset.as_str())? {
            name_commit(&mut evidence, &commits, since);
        }
        Ok(Some(
            Finding::new(severity(&evidence), evidence, since).into(),
        ))
    }

    fn rebase(
        context: &Context,
        state: &mut State,
        change: BaselineChange<Evidence>,
    ) -> Result<Option<String>, Halt> {
        let members = state.members_to_judge(context.subject)?;
        match change {
            BaselineChange::Accept(fault) => fault
                .evidence
                .iter()
                .for_each(|evidence| state.accept(evidence)),
            BaselineChange::Restore(fault) => {
                if let Some(evidence) = &fault.evidence {
                    state.restore(context.subject, &members, evidence);
                    // When it began decides which other faults it explains.
                    state.fault.get_or_insert((evidence.fault(), fault.since));
                }
            }
            BaselineChange::AcceptPresent(unresolved) => {
                return Ok(state.accept_present(&members, unresolved.is_some()));
            }
            BaselineChange::Rewind(_) | BaselineChange::AcceptColumns(..) => {}
        }
        Ok(None)
    }

    fn has_baseline(state: &State) -> bool {
        !state.baselines.is_empty()
    }
}

fn severity(evidence: &Evidence) -> Severity {
    let breaks = evidence.deleted || evidence.changes.iter().any(Change::is_breaking);
    if breaks {
        Severity::Critical
    } else {
        Severity::Info
    }
}

fn name_commit(evidence: &mut Evidence, commits: &CommitSightings, since: Timestamp) {
    if let Some((commit, is_merged)) = commits.behind(&evidence.changes, evidence.deleted, since) {
        evidence.commit = Some(commit.clone());
        evidence.unmerged = !is_merged;
    }
    let renames = commits.renames();
    for change in &mut evidence.changes {
        if let Change::Renamed {
            column,
            to,
            certain,
            ..
        } = change
        {
            *certain |= renames.contains(&(column.to_lowercase(), to.to_lowercase()));
        }
    }
}

impl State {
    /// The table itself first, then each sibling that is read or has been judged before. A deleted
    /// sibling that nothing reads is no fault while the table lives on under another name.
    fn members_to_judge<'a>(
        &self,
        subject: &Subject<'a>,
    ) -> Result<Vec<Member<'a>>, UnknownReason> {
        let asset = subject.asset;
        if let Some(reason) = asset.unreadable() {
            return Err(UnknownReason::unreadable(reason));
        }
        let is_known = |urn: &Urn| self.baselines.contains_key(urn);
        let speaks = |(urn, snapshot): &Member| {
            snapshot.schema.is_some() || snapshot.removed || is_known(urn)
        };
        let is_whole = |(_, snapshot): &Member| !snapshot.is_gone() && snapshot.schema.is_some();
        let table = (asset.tables().find(is_whole))
            .or_else(|| asset.snapshots().find(speaks))
            .or_else(|| asset.snapshots().next())
            .ok_or_else(|| UnknownReason::unreadable("the walk did not reach it"))?;
        let others = asset.snapshots().filter(|member @ (urn, snapshot)| {
            let may_be_read = subject.is_partly_known && self.suspect.as_ref() == Some(urn);
            let matters = subject.read_members.contains(urn)
                || may_be_read
                || (is_known(urn) && !snapshot.is_gone());
            *urn != table.0 && matters && speaks(member)
        });
        Ok([table].into_iter().chain(others).collect())
    }

    /// What has been accepted of the table holds for its sibling too, whose own baseline may have
    /// been recorded while both were broken.
    fn follow_table(&mut self, table: &Urn, (sibling, snapshot): Member) {
        let Some(accepted) = self.baselines.get(table).filter(|_| sibling != table) else {
            return;
        };
        if accepted.deletion_accepted && snapshot.is_gone() {
            self.baselines
                .entry(sibling.clone())
                .or_default()
                .deletion_accepted = true;
            return;
        }
        // The table's baseline may be younger than a fault that the sibling was found with.
        let own = self
            .baselines
            .get(sibling)
            .filter(|_| self.suspect.as_ref() != Some(sibling));
        let changes = own
            .zip(snapshot.schema.as_ref())
            .map(|(own, current)| own.changes_towards(accepted, table, current));
        if let Some(changes) = changes.filter(|changes| !changes.is_empty())
            && let Some(own) = self.baselines.get_mut(sibling)
        {
            own.schema.apply(changes);
        }
    }

    /// The evidence of one sibling's fault, else its outcome.
    fn compare(
        &mut self,
        subject: &Subject,
        (dataset, snapshot): Member,
        unresolved: Option<&ReportedFault<Evidence>>,
    ) -> Result<Evidence, Outcome> {
        let reported = unresolved.and_then(|fault| fault.evidence.as_ref());
        let reported = reported.filter(|evidence| evidence.dataset == *dataset);
        let was_deleted = reported.is_some_and(|evidence| evidence.deleted);
        let baseline = self.baselines.get_mut(dataset);
        if !snapshot.is_live() || (snapshot.is_gone() && baseline.is_some()) {
            let is_still_read = subject.flows || (was_deleted && subject.is_partly_known);
            return match baseline {
                Some(baseline) if baseline.deletion_accepted => Err(Outcome::Clear(
                    ResolveReason::Accepted,
                    "its deletion was accepted".to_owned(),
                )),
                None if !snapshot.exists => Err(Outcome::unknown(
                    "lineage names it, but it has never been ingested",
                    "ingest it, or correct the URN in the lineage",
                )),
                _ if !is_still_read => {
                    Err(Outcome::exempt("it is deleted, and was only training data"))
                }
                _ => {
                    let changes = snapshot.schema.as_ref().map(|schema| {
                        // If it comes back, it is held against the columns that it had.
                        let baseline = self.baselines.entry(dataset.clone()).or_default();
                        if !baseline.has_columns() {
                            baseline.schema.clone_from(schema);
                        }
                        let found = baseline.changes_to(dataset, schema);
                        let told = reported.map(|reported| &reported.earlier_changes);
                        told.filter(|told| baseline.is_told_by(dataset, told, &found, schema))
                            .map_or(found, Vec::clone)
                    });
                    Ok(Evidence {
                        earlier_changes: changes.unwrap_or_default(),
                        ..Evidence::new(dataset, Vec::new())
                    })
                }
            };
        }
        let Some(current) = &snapshot.schema else {
            return Err(if was_deleted {
                Outcome::healthy("the dataset is back")
            } else {
                Outcome::unknown(
                    "DataHub has no schema for it",
                    "ingest its schema (`schemaMetadata`)",
                )
            });
        };
        let Some(baseline) = baseline.filter(|baseline| baseline.has_columns()) else {
            let is_lost = |fault: &ReportedFault<Evidence>| match &fault.evidence {
                Some(evidence) => evidence.omitted.is_some() && evidence.dataset == *dataset,
                None => self.baselines.is_empty(),
            };
            if unresolved.is_some_and(is_lost) {
                let reason = "its accepted schema is lost, and the evidence block of its open incident is gone or cut short";
                let remedy = "run `dataforge accept` once the schema is right";
                return Err(UnknownKind::Unmet.because(reason, remedy).into());
            }
            self.baselines
                .insert(dataset.clone(), Baseline::of(snapshot));
            return Err(Outcome::baseline_recorded());
        };
        baseline.deletion_accepted = false;
        let changes = baseline.changes_to(dataset, current);
        if changes.is_empty() {
            let columns = count(current.columns.len(), "column");
            return Err(Outcome::healthy(format!(
                "its {columns} match the accepted schema"
            )));
        }
        let first_telling = reported
            .filter(|reported| baseline.is_told_by(dataset, &reported.changes, &changes, current));
        Ok(first_telling
            .cloned()
            .unwrap_or_else(|| Evidence::new(dataset, changes)))
    }

    /// Only the changes in the evidence are accepted, and not any made since.
    fn accept(&mut self, evidence: &Evidence) {
        if evidence.deleted {
            self.baselines.entry(evidence.dataset.clone()).or_default();
        }
        for (dataset, baseline) in &mut self.baselines {
            if *dataset != evidence.dataset {
                baseline.expected.extend(evidence.changes.iter().map(gist));
                baseline.deletion_accepted |= evidence.deleted;
            } else {
                if baseline.has_columns() {
                    baseline.schema.apply(&evidence.changes);
                }
                baseline.deletion_accepted = evidence.deleted;
            }
        }
    }

    fn restore(&mut self, subject: &Subject, members: &[Member], evidence: &Evidence) {
        let Some((dataset, snapshot)) = subject
            .asset
            .snapshots()
            .find(|(urn, _)| **urn == evidence.dataset)
        else {
            return;
        };
        self.suspect = Some(dataset.clone());
        let has_baseline = self
            .baselines
            .get(dataset)
            .is_some_and(Baseline::has_columns);
        // Half of the changes would rebuild a schema that never was.
        if evidence.omitted.is_some() && !has_baseline {
            return;
        }
        let baseline = self.baselines.entry(dataset.clone()).or_default();
        if !has_baseline {
            *baseline = Baseline::of(snapshot);
        }
        baseline.deletion_accepted = false;
        let changes = evidence.changes.iter().chain(&evidence.earlier_changes);
        if baseline.has_columns() {
            baseline.schema.apply(changes.clone().map(Change::inverse));
        }
        for (sibling, snapshot) in members.iter().filter(|(urn, _)| *urn != dataset) {
            let baseline = self.baselines.entry((*sibling).clone()).or_default();
            if !baseline.has_columns() {
                baseline.schema = snapshot.schema.clone().unwrap_or_default();
            }
            baseline.unaccept(changes.clone());
        }
    }

    fn accept_present(&mut self, members: &[Member], is_failing: bool) -> Option<String> {
        let mut described = Vec::new();
        let mut accepted = Vec::new();
        for (dataset, snapshot) in members {
            let earlier = self.baselines.get_mut(*dataset);
            let was_there = snapshot.removed || earlier.is_some() || is_failing;
            if let Some((earlier, current)) = earlier.zip(snapshot.schema.as_ref()) {
                let changes = earlier.changes_to(dataset, current);
                accepted.extend(changes.iter().map(|change| (*dataset, gist(change))));
            }
            described.push(match &snapshot.schema {
                _ if snapshot.is_gone() && was_there => "that it is deleted".to_owned(),
                Some(current) => format!(
                    "its {} as they are now",
                    count(current.columns.len(), "column")
                ),
                None => continue,
            });
            self.baselines
                .insert((*dataset).clone(), Baseline::of(snapshot));
        }
        for (dataset, baseline) in &mut self.baselines {
            let (own, others): (Vec<_>, Vec<_>) = accepted
                .iter()
                .partition(|(changed, _)| *changed == dataset);
            baseline
                .expected
                .extend(others.into_iter().map(|(_, gist)| gist.clone()));
            for (_, gist) in own {
                baseline.expected.remove(gist);
            }
        }
        described.into_iter().next()
    }
}
