//! Keeps the state bounded. Once a day a pass drops old history, and what is known of entities
//! that no model has reached for long.
//!
//! It never drops a queued job, nor anything that keeps an incident, a message or a refused
//! proposal from coming twice.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{App, check_state, scan::Assessment};
use crate::{
    domain::{Urn, text, time::DAY},
    guardian::proposal::{Proposal, State},
    store::{AuditEntry, AuditKind, Batch, Record},
};

/// History ages by no more than this in one sweep, so that a clock that jumps ahead cannot wipe it.
const LONGEST_STEP: SignedDuration = SignedDuration::from_hours(8 * 24);
const ID: &str = "state";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Upkeep {
    swept_at: Option<Timestamp>,
    /// The time that the last sweep took as the present.
    aged_to: Option<Timestamp>,
    /// How many daily sweeps in a row have missed each entity. Sweeps are counted, not days, so
    /// neither a long stop nor a wrong clock costs a baseline.
    unreached: BTreeMap<String, u32>,
}

impl Record for Upkeep {
    const KIND: &'static str = "retention";
}

/// The caller holds the pass lock.
pub async fn after_pass(app: &App, assessment: &Assessment) -> Result<()> {
    let is_narrowed = assessment.scope.is_narrowed;
    let before: Upkeep = app.store.get(ID).await?.unwrap_or_default();
    let mut upkeep = before.clone();
    let mut batch = Batch::default();
    let in_use = in_use(assessment);
    // Any pass vouches for what it reaches: another config may share this state.
    upkeep.unreached.retain(|urn, _| !in_use.contains(&**urn));
    // `--now` must not age the history.
    let now = app.now().min(Timestamp::now());
    let mut entities = 0;
    let mut proposals = 0;
    if upkeep
        .swept_at
        .is_none_or(|at| now.duration_since(at).abs() >= DAY)
    {
        let aged_to = upkeep
            .aged_to
            .or(upkeep.swept_at)
            .map_or(now, |last| now.min(last + LONGEST_STEP));
        let scope = &assessment.scope;
        let cutoff = aged_to - DAY * app.settings.retention_days.cast_signed();
        let saw_everything =
            !is_narrowed && !scope.models.is_empty() && scope.coverage.partly_read.is_empty();
        if saw_everything {
            entities = forget_unreached(app, &in_use, &mut upkeep.unreached, &mut batch).await?;
        }
        proposals = drop_proposals(app, cutoff).await?;
        app.store.drop_audit_before(cutoff).await?;
        // A recheck must not take the day's turn from the scheduled pass.
        if !is_narrowed {
            (upkeep.swept_at, upkeep.aged_to) = (Some(now), Some(aged_to));
        }
    }
    if upkeep != before {
        batch.put(ID, &upkeep);
    }
    app.store.save(batch).await?;
    if entities + proposals > 0 {
        let assets = text::count(entities, "unreached asset");
        let proposals = text::count(proposals, "closed proposal");
        let summary = format!("forgot {assets} and {proposals}, past the retention limit");
        app.store
            .audit(&[AuditEntry::new(
                app.now(),
                AuditKind::Event,
                "retention",
                None,
                summary,
            )])
            .await?;
    }
    Ok(())
}

/// What the pass reached, and whatever has an incident that is not over.
fn in_use(assessment: &Assessment) -> HashSet<&str> {
    let scope = &assessment.scope;
    let troubled = assessment
        .index()
        .checks
        .iter()
        .filter(|(_, incidents)| incidents.open().is_some() || incidents.unreadable.is_some());
    scope
        .models
        .keys()
        .chain(scope.datasets())
        .chain(troubled.map(|(key, _)| &key.entity))
        .map(Urn::as_str)
        .collect()
}

async fn forget_unreached(
    app: &App,
    in_use: &HashSet<&str>,
    unreached: &mut BTreeMap<String, u32>,
    batch: &mut Batch,
) -> Result<usize> {
    let earlier = std::mem::take(unreached);
    let limit = app.settings.retention_days;
    let mut forgotten = HashSet::new();
    for kind in check_state::kinds(&app.checks) {
        for id in app.store.ids(kind).await? {
            // A side record's id may go on after the URN, which ends in a bracket.
            let urn = id.rfind(')').map_or(&*id, |end| &id[..=end]);
            match earlier.get(urn).copied().unwrap_or(0) {
                _ if in_use.contains(urn) => {}
                sweeps if sweeps < limit => drop(unreached.insert(urn.to_owned(), sweeps + 1)),
                _ => {
                    forgotten.insert(urn.to_owned());
                    batch.put_json(kind, &id, None);
                }
            }
        }
    }
    Ok(forgotten.len())
}

/// What a person refused or overwrote stays, or it would be proposed again; so does an edit that
/// has yet to be withdrawn.
async fn drop_proposals(app: &App, cutoff: Timestamp) -> Result<usize> {
    let Some(_alone) = app.store.try_lock("proposals").await? else {
        return Ok(0);
    };
    let mut spent = app.store.all::<Proposal>().await?;
    spent.retain(|_, proposal| {
        proposal.changed_at < cutoff
            && matches!(proposal.state, State::Applied | State::Expired)
            && !proposal.hides_ingestion()
    });
    let mut batch = Batch::default();
    spent.keys().for_each(|id| batch.delete::<Proposal>(id));
    app.store.save(batch).await.map(|()| spent.len())
}
