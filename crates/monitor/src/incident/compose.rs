//! Writes into an incident, round whatever people have changed in it, and within DataHub's limits.

use std::collections::BTreeSet;

use dataforge_domain::{Incident, Kind, Stage, Urn, text};
use jiff::Timestamp;
use serde_json::json;

use super::{
    block::{self, EvidenceBlock, ParsedBlock},
    draft::{Draft, digest},
    prose,
    watcher::WatcherMark,
};
use crate::{CheckKey, Description, Evidence, ResolveReason};

/// DataHub's search index refuses over 32,766 bytes.
const LONGEST_DESCRIPTION: usize = 32_766;
/// Kept free for the notes that are added to a block later, when its prose is not written again.
const ROOM_FOR_NOTES: usize = 800;
const LONGEST_PRETTY: usize = 16_000;
/// Of the evidence and the fault together, so that the rest has room too.
const LONGEST_EVIDENCE: usize = 24_000;
/// Keeps one write far below DataHub's size limits.
const ENTITIES_ATTACHED: usize = 2000;

/// A change to one incident.
#[derive(Clone, Debug)]
pub struct IncidentWrite {
    pub urn: Urn,
    /// It creates the incident, from `draft`.
    pub is_new: bool,
    /// Whether the incident was open when it was read. If that has changed since, a person has
    /// acted, and nothing is written.
    pub was_open: bool,
    /// All that it should say. Without one, its text stays.
    pub draft: Option<Box<Draft>>,
    pub repaired_at: Option<Timestamp>,
    /// An audience to note as told.
    pub announced: Option<String>,
    /// The mark of a watcher that resolves a scan's incident.
    pub taken_by: Option<WatcherMark>,
    /// The cause that it is folded into.
    pub caused_by: Option<CheckKey>,
    /// Why its fault is over, and the note to close it with.
    pub resolution: Option<(ResolveReason, String)>,
}

impl IncidentWrite {
    pub(super) fn to(incident: &Incident) -> Self {
        Self {
            is_new: false,
            was_open: incident.active,
            ..Self::creating(incident.urn.clone())
        }
    }

    pub(super) fn creating(urn: Urn) -> Self {
        Self {
            urn,
            is_new: true,
            was_open: false,
            draft: None,
            repaired_at: None,
            announced: None,
            taken_by: None,
            caused_by: None,
            resolution: None,
        }
    }

    /// The incident that it creates.
    pub fn created(&self, now: Timestamp) -> Option<Incident> {
        let draft = self.draft.as_ref().filter(|_| self.is_new)?;
        let blank = Incident {
            urn: self.urn.clone(),
            kind: draft.evidence.incident_type,
            title: draft.description.title.clone(),
            description: String::new(),
            priority: Some(draft.block.written.priority),
            active: true,
            stage: Some(Stage::Triage),
            message: None,
            assignees: draft.owners.clone(),
            entities: Vec::new(),
            started: draft.block.since.min(now),
            created: now,
            status_changed: now,
        };
        Some(self.applied_to(&blank, None, now))
    }

    /// `copy` is the state's copy of the incident's block, in case a person has removed it.
    pub fn applied_to(
        &self,
        incident: &Incident,
        copy: Option<&EvidenceBlock>,
        now: Timestamp,
    ) -> Incident {
        let known = ParsedBlock::read(&incident.description)
            .found()
            .or_else(|| copy.cloned());
        let ours = known
            .as_ref()
            .map_or(String::new(), |known| known.written.paragraphs.clone());
        let mut incident = incident.clone();
        let block = match &self.draft {
            Some(draft) => Some(update_fields(&mut incident, draft, known.as_ref())),
            None => known,
        };
        if let Some(mut block) = block {
            block.repaired_at = self.repaired_at.or(block.repaired_at);
            block.caused_by = self.caused_by.clone().or(block.caused_by);
            block.resolution = self
                .resolution
                .as_ref()
                .map(|(reason, _)| *reason)
                .or(block.resolution);
            block.watcher = self.taken_by.clone().or(block.watcher);
            if let Some(mark) = &mut block.watcher {
                mark.announced.extend(
                    self.announced
                        .clone()
                        .filter(|audience| !mark.announced.contains(audience)),
                );
            }
            let content = Content {
                block,
                evidence: self.draft.as_ref().map(|draft| draft.evidence.clone()),
                description: self.draft.as_ref().map(|draft| draft.description.clone()),
            };
            incident.description = content.fitted_into(&incident.description, &ours);
        }
        if let Some((reason, note)) = self.resolution.as_ref().filter(|_| incident.active) {
            // A stage that a person chose stays.
            incident.stage = Some(match (reason, incident.stage) {
                (ResolveReason::Accepted, _) => Stage::NoActionRequired,
                (_, Some(stage)) if stage != Stage::Triage => stage,
                (ResolveReason::Healthy, _) => Stage::Fixed,
                _ => Stage::NoActionRequired,
            });
            incident.active = false;
            incident.message = Some(format!("Resolved by dataforge: {}.", text::one_line(note)));
            incident.status_changed = now;
        }
        incident
    }
}

/// Sets the fields that are still ours, as `known` shows them, and returns the new block.
fn update_fields(
    incident: &mut Incident,
    draft: &Draft,
    known: Option<&EvidenceBlock>,
) -> EvidenceBlock {
    let mut block = draft.block.clone();
    if let Some(known) = known {
        if known.written.title == digest(&incident.title) {
            incident.title.clone_from(&draft.description.title);
        }
        // Keeping the old mark keeps a person's choice for good.
        if incident.priority == Some(known.written.priority) {
            incident.priority = Some(block.written.priority);
        } else {
            block.written.priority = known.written.priority;
        }
        if draft.may_reassign(known, incident) {
            incident.assignees.clone_from(&draft.owners);
        } else {
            block.written.assignees.clone_from(&known.written.assignees);
        }
    }
    let theirs = incident
        .entities
        .iter()
        .filter(|entity| entity.kind() != Kind::Model);
    let mut seen = BTreeSet::new();
    let entities = theirs
        .chain(&draft.entities)
        .chain(&draft.attached_models)
        .filter(|urn| seen.insert(*urn));
    incident.entities = entities.take(ENTITIES_ATTACHED).cloned().collect();
    block
}

/// Our part of a description.
struct Content {
    block: EvidenceBlock,
    evidence: Option<Evidence>,
    /// `None` leaves the prose as it is.
    description: Option<Description>,
}

impl Content {
    /// `ours` holds the digests of our paragraphs in `existing`. A person's text is never cut.
    fn fitted_into(mut self, existing: &str, ours: &str) -> String {
        let evidence_length =
            |block: &EvidenceBlock| json!([block.evidence, block.fault]).to_string().len();
        while evidence_length(&self.block) > LONGEST_EVIDENCE && self.halve_evidence() {}
        loop {
            let description = self.render(existing, ours);
            let room = if self.description.is_some() {
                ROOM_FOR_NOTES
            } else {
                0
            };
            if description.len() + room <= LONGEST_DESCRIPTION || !self.shrink() {
                return description;
            }
        }
    }

    fn render(&mut self, existing: &str, ours: &str) -> String {
        let place =
            block::locate(existing).map_or(existing.len()..existing.len(), |(range, _)| range);
        let mut before = existing[..place.start].to_owned();
        if let Some(description) = &self.description {
            let paragraphs = prose::paragraphs(&self.block, description);
            let digests: Vec<_> = paragraphs
                .iter()
                .map(|paragraph| digest(paragraph))
                .collect();
            self.block.written.paragraphs = digests.join(" ");
            before = replace_ours(&before, ours, &paragraphs);
        }
        let after = &existing[place.end..];
        let mut block = self.block.to_markdown(true);
        if block.len() > LONGEST_PRETTY
            || before.len() + block.len() + after.len() + ROOM_FOR_NOTES > LONGEST_DESCRIPTION
        {
            block = self.block.to_markdown(false);
        }
        let parts = [before.trim(), &block, after.trim()];
        parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    /// Leaves out more, starting with what is missed least. Counts stay whole. Returns false when
    /// nothing is left to cut.
    fn shrink(&mut self) -> bool {
        fn halve<T>(list: &mut Vec<T>, fewest: usize) -> bool {
            let is_cut = list.len() > fewest;
            list.truncate((list.len() / 2).max(fewest));
            is_cut
        }
        let block = &mut self.block;
        let details = self
            .description
            .as_mut()
            .map(|description| &mut description.details);
        !std::mem::take(&mut block.model_names).is_empty()
            || halve(&mut block.links, 1)
            || !std::mem::take(&mut block.features).is_empty()
            || halve(&mut block.symptoms, 3)
            || halve(&mut block.affected_models, 10)
            || halve(&mut block.links, 0)
            || details.is_some_and(|details| halve(details, 0))
            || halve(&mut block.symptoms, 0)
            || halve(&mut block.costs, 0)
            || halve(&mut block.affected_models, 0)
            || self.halve_evidence()
            || self.drop_prose()
    }

    fn drop_prose(&mut self) -> bool {
        let prose = self.description.as_mut().map(std::mem::take);
        prose.is_some_and(|prose| prose != Description::default())
    }

    fn halve_evidence(&mut self) -> bool {
        let block = &mut self.block;
        let before = block.fault.len();
        self.evidence = self.evidence.as_ref().and_then(Evidence::halved);
        let cut = match &self.evidence {
            Some(half) => half.json(),
            None => json!({"kind": block.evidence["kind"], "omitted": 1}),
        };
        block.fault.truncate(before / 2);
        std::mem::replace(&mut block.evidence, cut) != block.evidence || before > 0
    }
}

/// Puts `new` where the first of our untouched paragraphs stands, and drops the others. Prose that
/// a person has rewritten throughout is left as it is.
fn replace_ours(prose: &str, digests: &str, new: &[String]) -> String {
    let mut new = Some(new.join("\n\n"));
    if prose.trim().is_empty() {
        return new.unwrap_or_default();
    }
    let is_ours = |paragraph: &str| digests.split(' ').any(|known| known == digest(paragraph));
    let prose = prose.replace("\r\n", "\n");
    let kept = prose.split("\n\n").filter_map(|paragraph| {
        if is_ours(paragraph) {
            new.take()
        } else {
            Some(paragraph.to_owned())
        }
    });
    kept.collect::<Vec<_>>().join("\n\n")
}
