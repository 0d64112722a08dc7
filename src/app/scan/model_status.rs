//! A model's status, from the checks of everything upstream of it. Green means looked.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::assess::Assessment;
use crate::{
    domain::{Reach, Urn, Via, text},
    monitor::{CheckKey, CheckName, ResolveReason, Severity, Status, UnknownKind},
};

#[derive(Debug, Serialize)]
pub struct ModelReport {
    pub urn: Urn,
    /// As DataHub shows it.
    pub name: String,
    pub status: Status,
    pub checks: Tally,
    pub inputs: Vec<Urn>,
    /// A check upstream that keeps it from being ok, if it is unknown for that.
    #[serde(skip)]
    pub unread: Option<CheckKey>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Tally {
    pub ran: usize,
    pub total: usize,
}

#[derive(Debug, Serialize)]
pub struct UnknownReport {
    pub check: CheckName,
    pub entity: Urn,
    pub reason: String,
    pub remedy: String,
}

/// What the checks of one asset add to each model that reaches it.
#[derive(Clone, Copy, Default)]
struct AssetStatus<'a> {
    tally: Tally,
    is_failing: bool,
    is_moving: bool,
    /// A check that should have run and did not.
    unread: Option<&'a CheckKey>,
}

/// Each model, and what is wrong with the lineage of some as a whole.
pub fn models(assessment: &Assessment) -> (Vec<ModelReport>, Vec<UnknownReport>) {
    let assets = asset_statuses(assessment);
    let cut_off = assessment.models_cut_off_from_incidents();
    let lineage = &assessment.scope.lineage;
    let mut gaps = Vec::new();
    let reports = assessment.scope.models.iter().map(|(urn, reach)| {
        let mut sum = AssetStatus::default();
        for asset in reach
            .assets
            .keys()
            .chain([urn])
            .filter_map(|entity| assets.get(entity))
        {
            sum.tally.ran += asset.tally.ran;
            sum.tally.total += asset.tally.total;
            sum.is_failing |= asset.is_failing;
            sum.is_moving |= asset.is_moving;
            sum.unread = sum.unread.or(asset.unread);
        }
        let gap = lineage_gap(assessment, urn, reach, &sum, &cut_off);
        // A model without inputs can still be judged by its own serving log.
        let is_in_doubt = gap.is_some()
            && !(reach.assets.is_empty() && reach.unreadable.is_empty() && !cut_off.contains(urn));
        let status = if sum.is_failing {
            Status::Failing
        } else if is_in_doubt || !sum.is_moving || sum.unread.is_some() {
            Status::Unknown
        } else {
            Status::Ok
        };
        gaps.extend(gap.map(|(reason, remedy)| UnknownReport {
            check: CheckName::lineage(),
            entity: urn.clone(),
            reason,
            remedy: remedy.to_owned(),
        }));
        let inputs = reach
            .assets
            .keys()
            .flat_map(|asset| lineage.asset(asset).members);
        ModelReport {
            urn: urn.clone(),
            name: lineage.name(urn).into_owned(),
            status,
            checks: sum.tally,
            inputs: inputs.cloned().collect(),
            unread: sum.unread.cloned(),
        }
    });
    (reports.collect(), gaps)
}

fn asset_statuses(assessment: &Assessment) -> HashMap<&Urn, AssetStatus<'_>> {
    let mut assets: HashMap<_, AssetStatus> = HashMap::new();
    for (key, outcome) in &assessment.results.outcomes {
        let urn = assessment.scope.lineage.asset(&key.entity).urn();
        let asset = assets.entry(urn).or_default();
        asset.tally.total += usize::from(!outcome.is_clear(ResolveReason::Exempt));
        asset.tally.ran += usize::from(outcome.has_run());
        asset.is_moving = assessment.results.moving.contains(urn);
        asset.is_failing |= assessment
            .alerts
            .get(key)
            .is_some_and(|alert| alert.finding.severity > Severity::Info);
        let is_unread =
            |kind: UnknownKind| kind.leaves_doubt() || assessment.index().open(key).is_some();
        asset.unread = asset
            .unread
            .or(outcome.unknown_kind().is_some_and(is_unread).then_some(key));
    }
    assets
}

/// A reason and a remedy.
fn lineage_gap(
    assessment: &Assessment,
    model: &Urn,
    reach: &Reach,
    sum: &AssetStatus,
    cut_off: &HashSet<&Urn>,
) -> Option<(String, &'static str)> {
    let lineage = &assessment.scope.lineage;
    let configured = lineage
        .asset(model)
        .upstreams()
        .filter(|edge| edge.via == Via::Config)
        .map(|edge| &edge.to);
    let mut absent = configured.filter(|input| {
        lineage
            .snapshots
            .get(*input)
            .is_some_and(|snapshot| !snapshot.exists)
            && !assessment.results.moving.contains(*input)
    });
    Some(if let Some(first) = reach.unreadable.first() {
        let names = text::list(reach.unreadable.iter().map(Urn::name), 2);
        let reason = format!(
            "its lineage is incomplete: {names} could not be read: {}",
            lineage.unreadable[first]
        );
        (reason, "run `dataforge health`; the next pass tries again")
    } else if let Some(input) = absent.next() {
        (
            format!("its `inputs` name {input}, which the catalog does not have"),
            "correct the URN's platform, name and environment",
        )
    } else if cut_off.contains(model) {
        let reason = "an open incident names it, but its lineage does not lead there now";
        (
            reason.to_owned(),
            "wait for its lineage to be ingested again, or resolve the incident",
        )
    } else if reach.assets.is_empty() {
        let remedy = "log its datasets in the training run, link its features, or list `inputs` in a [[model]] rule";
        (
            "no known inputs: the catalog links it to no dataset".to_owned(),
            remedy,
        )
    } else if sum.tally.ran == 0 && sum.tally.total > 0 {
        (
            "none of its inputs could be checked".to_owned(),
            "close the gaps that are listed for its inputs",
        )
    } else if !sum.is_moving {
        let reason = "only snapshots, training data or static tables of it were checked, and those do not show how it is doing";
        (
            reason.to_owned(),
            "list the live tables that it reads as `inputs` in a [[model]] rule, or give it a `source`",
        )
    } else {
        return None;
    })
}

impl Assessment {
    /// The models that an open incident names although this pass found no path to it, and has no
    /// grounds to think that the path is gone for good.
    pub(super) fn models_cut_off_from_incidents(&self) -> HashSet<&Urn> {
        let scope = &self.scope;
        let mut cut_off = HashSet::new();
        for (key, open) in self
            .index()
            .all_open()
            .filter(|(key, _)| !self.known_incidents.contains(key))
        {
            let Some(block) = open
                .block
                .as_ref()
                .filter(|block| block.severity > Severity::Info)
            else {
                continue;
            };
            let subjects: Vec<_> = open
                .subjects(key)
                .map(|entity| scope.lineage.asset(entity).urn())
                .collect();
            cut_off.extend(block.affected_models.iter().filter(|model| {
                let reaches = |reach: &Reach| {
                    subjects
                        .iter()
                        .any(|entity| entity == model || reach.assets.contains_key(*entity))
                };
                scope
                    .models
                    .get(*model)
                    .is_some_and(|reach| !reaches(reach))
            }));
        }
        cut_off
    }
}
