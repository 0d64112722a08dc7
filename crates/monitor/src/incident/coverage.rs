//! What a pass has seen of the lineage, and so what it may take off an incident.

use std::collections::BTreeSet;

use dataforge_domain::{Lineage, Urn};

use super::block::EvidenceBlock;
use crate::{
    Outcome, Outcomes,
    alert::{Alert, Symptom},
};

/// How much of the catalog a pass has seen.
#[derive(Clone, Default)]
pub struct Coverage {
    /// No selector or `--model` left any model out, and no check is still to come.
    pub is_whole: bool,
    /// Models whose lineage could not all be read.
    pub partly_read: BTreeSet<Urn>,
    /// Models whose lineage is in part remembered, since it has just vanished.
    pub flickering: BTreeSet<Urn>,
}

impl Coverage {
    /// Whether this pass can tell that a model no longer depends on something.
    pub(super) fn settles(&self, model: &Urn) -> bool {
        self.is_whole && !self.partly_read.contains(model)
    }

    /// Whether this pass has read all that lies between an incident and its models.
    pub(super) fn settles_all_of(&self, block: &EvidenceBlock) -> bool {
        let lists_all = block.affected_models.len() == block.affected_model_count;
        (self.is_whole && self.partly_read.is_empty())
            || (lists_all
                && block
                    .affected_models
                    .iter()
                    .all(|model| self.settles(model)))
    }
}

/// Whether every model and symptom that an incident names is still found below its entity, and
/// each symptom was checked. Then no flicker of lineage explains what the alert lacks.
pub(super) fn sees_all_of(
    known: &EvidenceBlock,
    alert: &Alert,
    lineage: &Lineage,
    outcomes: &Outcomes,
) -> bool {
    let asset = lineage.asset(&known.key.entity).urn();
    let is_seen = |Symptom { key, .. }: &Symptom| {
        outcomes.get(key).is_some_and(Outcome::has_run)
            && lineage.reach(&key.entity).assets.contains_key(asset)
    };
    let models: BTreeSet<_> = alert.models().collect();
    known.affected_models.len() == known.affected_model_count
        && known.symptoms.len() == known.symptom_count
        && known
            .affected_models
            .iter()
            .all(|model| models.contains(model))
        && known.symptoms.iter().all(is_seen)
}

/// Whether a model's lineage ends at a deleted table. That, and not a flicker, then explains why
/// the model no longer reaches what lies above.
pub(super) fn ends_at_deleted_table(lineage: &Lineage, model: &Urn) -> bool {
    let is_deleted = |urn| {
        let mut tables = lineage.asset(urn).tables();
        tables.any(|(_, snapshot)| snapshot.removed)
    };
    lineage.reach(model).assets.keys().any(is_deleted)
}
