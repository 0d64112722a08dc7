//! Writes a case into an incident, round whatever people have changed in it.

use std::collections::BTreeSet;

use dataforge_domain::{Incident, Kind, Stage, Urn, text};
use jiff::Timestamp;

use super::{
    prose,
    record::{self, Block, FORMAT, LINKS_LISTED, MODELS_LISTED, Record, SYMPTOMS_LISTED, Written},
};
use crate::{Case, CheckKey, Clearance, Evidence, Story};

/// Keeps one write far below DataHub's size limits.
const ENTITIES_ATTACHED: usize = 2000;
const DIGEST_LENGTH: usize = 6;

/// All that dataforge would say in an incident.
#[derive(Clone, Debug)]
pub struct Draft {
    pub record: Record,
    /// The rule text, until a language model rephrases its summary and next step.
    pub story: Story,
    /// Every affected model, where the record lists only the first.
    pub models: Vec<Urn>,
    pub entities: Vec<Urn>,
    pub owners: Vec<Urn>,
}

fn digest(text: &str) -> String {
    text::digest(
        &text.split_whitespace().collect::<Vec<_>>().join(" "),
        DIGEST_LENGTH,
    )
}

impl Draft {
    /// `kept` are models that stay on the incident although this pass did not see them reach it.
    pub fn new<'a>(
        key: &CheckKey,
        case: &'a Case,
        kept: impl IntoIterator<Item = &'a Urn>,
    ) -> Self {
        let models: Vec<_> = case
            .models()
            .chain(kept)
            .cloned()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        let finding = &case.finding;
        let story = finding.evidence.story(&key.entity);
        let mut links = case.links.clone();
        links.sort_by_key(|link| std::cmp::Reverse(link.known_by));
        links.truncate(LINKS_LISTED);
        let features = case.features.iter().take(SYMPTOMS_LISTED);
        let record = Record {
            version: FORMAT,
            fingerprint: key.fingerprint(),
            key: key.clone(),
            severity: finding.severity,
            since: finding.since,
            fault: finding.evidence.testimony().fault(),
            evidence: finding.evidence.clone(),
            features: features
                .map(|(column, fed)| {
                    (
                        column.clone(),
                        fed.iter().take(LINKS_LISTED).cloned().collect(),
                    )
                })
                .collect(),
            affected_models: models.iter().take(MODELS_LISTED).cloned().collect(),
            affected_model_count: models.len(),
            links,
            symptoms: case
                .symptoms
                .iter()
                .take(SYMPTOMS_LISTED)
                .cloned()
                .collect(),
            symptom_count: case.symptoms.len(),
            caused_by: case.caused_by.clone(),
            recurrences: 0,
            resolution: None,
            written: Written {
                priority: finding.severity.priority(),
                title: digest(&story.title),
                paragraphs: String::new(),
            },
        };
        Self {
            record: record.cut_to_fit(),
            story,
            models,
            entities: case.entities.clone(),
            owners: case.owners.clone(),
        }
    }

    /// A pass that saw part of the catalog can add to an incident, but not take from it.
    pub(super) fn keep_what_was_not_seen(&mut self, known: &Record, incident: &Incident) {
        let record = &mut self.record;
        record.affected_model_count = record.affected_model_count.max(known.affected_model_count);
        if record.fault == known.fault {
            record.severity = record.severity.max(known.severity);
            record.written.priority = record.severity.priority();
            record.features.extend(known.features.clone());
        }
        if record.symptom_count <= known.symptom_count {
            (record.symptoms, record.symptom_count) = (known.symptoms.clone(), known.symptom_count);
        }
        record.caused_by = record.caused_by.take().or(known.caused_by.clone());
        if record.links.len() < known.links.len() {
            record.links.clone_from(&known.links);
        }
        self.entities.extend(
            incident
                .entities
                .iter()
                .filter(|entity| entity.kind() != Kind::Model)
                .cloned(),
        );
    }

    /// An age that merely grew is not news.
    pub(super) fn is_news(&self, known: &Record) -> bool {
        fn gist(it: &Record) -> impl PartialEq {
            let symptoms: Vec<_> = it.symptoms.iter().map(|symptom| &symptom.key).collect();
            let reach = (
                &it.affected_models,
                it.affected_model_count,
                symptoms,
                it.symptom_count,
            );
            // A baseline is rebuilt from these changes, so each of them counts.
            let changes = if let Evidence::Schema(evidence) = &it.evidence {
                Some(evidence)
            } else {
                None
            };
            (
                it.severity,
                &it.fault,
                &it.written.title,
                it.resolution,
                &it.caused_by,
                reach,
                changes,
            )
        }
        // One that was written whole, and did fit, is not rewritten only to be cut.
        let known = known.clone().cut_to_fit();
        gist(&self.record) != gist(&known)
    }

    pub fn into_incident(self, urn: Urn, attach_models: bool, now: Timestamp) -> Incident {
        let blank = Incident {
            urn,
            kind: self.record.evidence.incident_type(),
            title: self.story.title.clone(),
            description: String::new(),
            priority: Some(self.record.written.priority),
            active: true,
            stage: Some(Stage::Triage),
            message: None,
            assignees: self.owners.clone(),
            entities: Vec::new(),
            started: self.record.since.min(now),
            created: now,
            status_changed: now,
        };
        self.write_into(&blank, None, attach_models)
    }

    /// `known` is the incident's record, which says which of its words and settings are still ours.
    pub fn write_into(
        &self,
        incident: &Incident,
        known: Option<&Record>,
        attach_models: bool,
    ) -> Incident {
        let (mut incident, mut record) = (incident.clone(), self.record.clone());
        let written = known.map(|known| &known.written);
        if written.is_some_and(|written| written.title == digest(&incident.title)) {
            incident.title.clone_from(&self.story.title);
        }
        match written {
            Some(written) if incident.priority == Some(written.priority) => {
                incident.priority = Some(record.written.priority)
            }
            // Keeping the old mark keeps the person's priority for good.
            Some(written) => record.written.priority = written.priority,
            None => {}
        }
        let paragraphs = prose::paragraphs(&self.record, &self.story);
        record.written.paragraphs = paragraphs
            .iter()
            .map(|paragraph| digest(paragraph))
            .collect::<Vec<_>>()
            .join(" ");
        let ours = written.map_or("", |written| &written.paragraphs);
        incident.description = with_record(&incident.description, &record, |prose| {
            replace_ours(prose, ours, &paragraphs)
        });

        let theirs = incident
            .entities
            .iter()
            .filter(|entity| entity.kind() != Kind::Model);
        let models = self.models.iter().filter(|_| attach_models);
        let mut seen = BTreeSet::new();
        incident.entities = theirs
            .chain(&self.entities)
            .chain(models)
            .filter(|urn| seen.insert(*urn))
            .take(ENTITIES_ATTACHED)
            .cloned()
            .collect();
        incident
    }
}

/// The incident with a note on why it is closed. A stage that a person chose stays.
pub fn resolved(
    incident: &Incident,
    known: Option<&Record>,
    clearance: Clearance,
    note: &str,
    now: Timestamp,
) -> Incident {
    let stage = match (clearance, incident.stage) {
        (Clearance::Accepted, _) => Stage::NoActionRequired,
        (_, Some(stage)) if stage != Stage::Triage => stage,
        (Clearance::Healthy, _) => Stage::Fixed,
        _ => Stage::NoActionRequired,
    };
    let message = Some(format!("Resolved by dataforge: {}.", text::one_line(note)));
    Incident {
        active: false,
        stage: Some(stage),
        message,
        status_changed: now,
        ..cleared(incident, known, clearance)
    }
}

/// The incident with the end of its fault in its evidence block, and nothing else changed.
pub fn cleared(incident: &Incident, known: Option<&Record>, clearance: Clearance) -> Incident {
    let Some(known) = known else {
        return incident.clone();
    };
    let record = Record {
        resolution: Some(clearance),
        ..known.clone()
    };
    Incident {
        description: with_record(&incident.description, &record, str::to_owned),
        ..incident.clone()
    }
}

/// The incident's own record, else the copy that the state keeps.
pub fn record_of(incident: &Incident, copy: Option<&Record>) -> Option<Record> {
    match Block::read(&incident.description) {
        Block::Found(record) => Some(*record),
        _ => copy.cloned(),
    }
}

fn with_record(
    description: &str,
    record: &Record,
    edit_prose: impl FnOnce(&str) -> String,
) -> String {
    let block = record::locate(description)
        .map_or(description.len()..description.len(), |(range, _)| range);
    let parts = [
        &*edit_prose(&description[..block.start]),
        &record.to_block(),
        &description[block.end..],
    ]
    .map(|part| part.trim().to_owned());
    parts
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n\n")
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
