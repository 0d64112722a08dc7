//! The message about one incident.

use serde_json::json;

use crate::{
    app::App,
    domain::{Incident, text},
    monitor::{Description, incident::EvidenceBlock},
    notify::{Event, List, Message},
};

const ITEMS_LISTED: usize = 10;

/// Built from the incident's evidence block, so that it changes only when the incident does.
pub fn incident_message(app: &App, incident: &Incident, block: &EvidenceBlock) -> Message {
    let description = match block.typed_evidence(&app.checks) {
        Some(evidence) => evidence.description(&block.key.entity),
        None => Description {
            title: incident.title.clone(),
            next_step: "Open it in DataHub.".to_owned(),
            ..Description::default()
        },
    };
    let datahub = &app.settings.datahub;
    let models = block
        .affected_models
        .iter()
        .take(ITEMS_LISTED)
        .map(|model| (block.model_name(model), datahub.link(model)));
    let symptoms = block
        .symptoms
        .iter()
        .take(ITEMS_LISTED)
        .map(|symptom| (symptom.title.clone(), None));
    let details = description
        .details
        .iter()
        .take(ITEMS_LISTED)
        .map(|detail| (detail.clone(), None));
    let list = |heading: &str, items: Vec<_>, count| List {
        heading: heading.to_owned(),
        items,
        count,
    };
    let page = incident
        .entities
        .first()
        .and_then(|entity| datahub.link(entity));
    Message {
        subject: incident.urn.to_string(),
        event: Event::Raised,
        severity: block.severity.to_string(),
        title: text::one_line(&description.title),
        paragraphs: [description.summary]
            .into_iter()
            .chain(block.costs.iter().cloned())
            .chain([format!("Next step: {}", description.next_step)])
            .collect(),
        lists: vec![
            list("Details", details.collect(), description.details.len()),
            list(
                "Affected models",
                models.collect(),
                block.affected_model_count,
            ),
            list("Also explains", symptoms.collect(), block.symptom_count),
        ],
        link: page.map(|page| format!("{page}/Incidents")),
        data: json!({
            "incident": incident.urn,
            "entity": block.key.entity,
            "check": block.key.check,
            "evidence": block.evidence,
            "affected_models": block.affected_models,
            "affected_model_count": block.affected_model_count,
        }),
        slack_blocks: None,
    }
}
