//! All that dataforge would say in an incident, and whether the incident says it already.

use std::collections::BTreeSet;

use dataforge_domain::{Incident, Kind, Lineage, Urn, text};

use super::{
    block::{EvidenceBlock, FORMAT, Written},
    index::TrackedIncident,
};
use crate::{CheckKey, Description, Evidence, alert::Alert, plugin::Registry};

const MODELS_LISTED: usize = 100;
const SYMPTOMS_LISTED: usize = 20;
const LINKS_LISTED: usize = 10;
const COSTS_LISTED: usize = 5;
const MODELS_NAMED: usize = 40;
const DIGEST_LENGTH: usize = 6;

#[derive(Clone, Debug)]
pub struct Draft {
    pub block: EvidenceBlock,
    pub(super) evidence: Evidence,
    /// The rule text, until a language model rephrases its summary and next step.
    pub description: Description,
    /// What the incident is about, besides models.
    pub(super) entities: Vec<Urn>,
    /// The affected models that may be attached to it.
    pub(super) attached_models: BTreeSet<Urn>,
    pub(super) owners: Vec<Urn>,
}

/// Tells our text from a person's, however an editor has reflowed it.
pub(super) fn digest(text: &str) -> String {
    text::digest(
        &text.split_whitespace().collect::<Vec<_>>().join(" "),
        DIGEST_LENGTH,
    )
}

pub(super) fn assignees_digest(assignees: &[Urn]) -> Option<String> {
    let sorted: BTreeSet<_> = assignees.iter().map(Urn::as_str).collect();
    Some(digest(&Vec::from_iter(sorted).join(" ")))
}

impl Draft {
    /// `unseen` are models that stay on the incident although this pass did not see them reach it.
    pub(super) fn new<'a>(
        key: &CheckKey,
        alert: &'a Alert,
        unseen: impl IntoIterator<Item = &'a Urn>,
    ) -> Self {
        let models: BTreeSet<_> = alert.models().chain(unseen).collect();
        let finding = &alert.finding;
        let description = finding.evidence.description(&key.entity);
        let mut links: Vec<_> = alert.links.iter().collect();
        links.sort_by_key(|link| std::cmp::Reverse(link.known_by));
        let features = alert
            .features
            .iter()
            .take(SYMPTOMS_LISTED)
            .map(|(column, fed)| {
                (
                    column.clone(),
                    fed.iter().take(LINKS_LISTED).cloned().collect(),
                )
            });
        let block = EvidenceBlock {
            version: FORMAT,
            fingerprint: key.fingerprint(),
            key: key.clone(),
            severity: finding.severity,
            since: finding.since,
            fault: finding.evidence.fault(),
            evidence: finding.evidence.json(),
            features: features.collect(),
            affected_models: models
                .iter()
                .copied()
                .take(MODELS_LISTED)
                .cloned()
                .collect(),
            affected_model_count: models.len(),
            model_names: Default::default(),
            links: links.into_iter().take(LINKS_LISTED).cloned().collect(),
            symptoms: alert
                .symptoms
                .iter()
                .take(SYMPTOMS_LISTED)
                .cloned()
                .collect(),
            symptom_count: alert.symptoms.len(),
            costs: alert.costs.iter().take(COSTS_LISTED).cloned().collect(),
            caused_by: alert.caused_by.clone(),
            recurrences: 0,
            repaired_at: None,
            resolution: None,
            reopened: false,
            watcher: None,
            written: Written {
                priority: finding.severity.priority(),
                title: digest(&description.title),
                paragraphs: String::new(),
                assignees: assignees_digest(&alert.owners),
            },
        };
        Self {
            block,
            evidence: finding.evidence.clone(),
            description,
            entities: alert.entities.clone(),
            attached_models: models.into_iter().cloned().collect(),
            owners: alert.owners.clone(),
        }
    }

    /// What an incident says already, to be written again with a note.
    pub(super) fn of_incident(tracked: &TrackedIncident, registry: &Registry) -> Option<Self> {
        let block = tracked.block.clone()?;
        let evidence = block.typed_evidence(registry)?;
        let models = tracked
            .incident
            .entities
            .iter()
            .filter(|entity| entity.kind() == Kind::Model);
        Some(Self {
            description: evidence.description(&block.key.entity),
            block,
            evidence,
            entities: Vec::new(),
            attached_models: models.cloned().collect(),
            owners: tracked.incident.assignees.clone(),
        })
    }

    /// A model that this pass has not read keeps the name that the incident gives it.
    pub(super) fn name_models(&mut self, lineage: &Lineage, known: Option<&EvidenceBlock>) {
        let block = &mut self.block;
        let linked = block.links.iter().map(|link| &link.model);
        let named = linked.chain(block.affected_models.iter().take(MODELS_NAMED));
        let names = named.filter_map(|model| {
            let name = match known.filter(|_| !lineage.snapshots.contains_key(model)) {
                Some(known) => known.model_name(model),
                None => lineage.name(model).into_owned(),
            };
            (name != model.name()).then(|| (model.clone(), name))
        });
        block.model_names = names.collect();
    }

    /// DataHub lets a person edit an incident only if they may edit those of every entity on it. So
    /// a model is attached only if that locks none of the failing dataset's owners out.
    pub(super) fn attach_only_shared_models(&mut self, lineage: &Lineage, takes_models: bool) {
        self.attached_models.retain(|model| {
            let is_shared = || {
                let model_owners = lineage.asset(model).owners();
                self.owners.iter().all(|owner| model_owners.contains(owner))
            };
            takes_models && (!lineage.snapshots.contains_key(model) || is_shared())
        });
    }

    /// A pass that saw only part of what lies below a fault can add to its incident, but not take
    /// from it.
    pub(super) fn keep_what_was_not_seen(&mut self, known: &EvidenceBlock, incident: &Incident) {
        let block = &mut self.block;
        if block.affected_model_count < known.affected_model_count {
            block.affected_model_count = known.affected_model_count;
            block.affected_models.clone_from(&known.affected_models);
        }
        if block.fault == known.fault {
            block.severity = block.severity.max(known.severity);
            block.written.priority = block.severity.priority();
            block.features.extend(known.features.clone());
        }
        if block.symptom_count <= known.symptom_count {
            block.symptoms.clone_from(&known.symptoms);
            block.symptom_count = known.symptom_count;
        }
        if block.costs.len() < known.costs.len() {
            block.costs.clone_from(&known.costs);
        }
        block.caused_by = block.caused_by.take().or(known.caused_by.clone());
        if block.links.len() < known.links.len() {
            block.links.clone_from(&known.links);
        }
        let datasets = incident
            .entities
            .iter()
            .filter(|entity| entity.kind() != Kind::Model);
        self.entities.extend(datasets.cloned());
    }

    pub(super) fn has_fault_of(&self, known: &EvidenceBlock) -> bool {
        match known.is_cut() {
            true => {
                known.covers(&self.block.fault) && self.block.written.title == known.written.title
            }
            false => self.block.fault == known.fault,
        }
    }

    /// An age that merely grew is not news. The incident's lists may have been cut to fit.
    pub(super) fn is_news(&self, known: &EvidenceBlock, incident: &Incident) -> bool {
        fn gist(block: &EvidenceBlock) -> impl PartialEq {
            let counts = (block.affected_model_count, block.symptom_count);
            let progress = (block.repaired_at, block.resolution);
            (
                block.severity,
                &block.written.title,
                &block.caused_by,
                counts,
                progress,
            )
        }
        let block = &self.block;
        let mut symptoms = block.symptoms.iter().zip(&known.symptoms);
        let is_stray =
            |entity: &Urn| entity.kind() == Kind::Model && !self.attached_models.contains(entity);
        let mut marks = block.watcher.iter().zip(&known.watcher);
        gist(block) != gist(known)
            || marks.any(|(own, theirs)| {
                (&own.id, &own.rule, own.on_call) != (&theirs.id, &theirs.rule, theirs.on_call)
            })
            || !self.has_fault_of(known)
            || (self.evidence.is_kept_exact && !known.is_cut() && block.evidence != known.evidence)
            || !block.costs.starts_with(&known.costs)
            || !block.affected_models.starts_with(&known.affected_models)
            || symptoms.any(|(found, listed)| found.key != listed.key)
            || incident.entities.iter().skip(1).any(is_stray)
            || (self.may_reassign(known, incident)
                && block.written.assignees != known.written.assignees)
    }

    /// Assignees follow the owners until a person changes them.
    pub(super) fn may_reassign(&self, known: &EvidenceBlock, incident: &Incident) -> bool {
        known.written.assignees == assignees_digest(&incident.assignees)
    }
}
