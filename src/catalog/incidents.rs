//! Reads and writes incidents exactly once: under our own URN and conditionally, where that is allowed.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answers, Aspect, Catalog, Error, Result, aspects};
use crate::domain::{Incident, IncidentType, Kind, Priority, Stage, Urn, time};

pub const ASPECT: &str = "incidentInfo";
const PRIORITIES: [Priority; 4] = [
    Priority::Critical,
    Priority::High,
    Priority::Medium,
    Priority::Low,
];
const TRIES_ON_CONFLICT: usize = 4;

/// `None` for a URN that holds no incident.
pub async fn read(catalog: &dyn Catalog, urns: &[Urn]) -> Result<Answers<Option<Incident>>> {
    let answers = aspects(catalog, urns, &[ASPECT])
        .await?
        .into_iter()
        .map(|(urn, answer)| {
            let incident = answer.and_then(|found| {
                found
                    .get(ASPECT)
                    .map(|aspect| decode(&urn, aspect).map_err(|error| error.to_string()))
                    .transpose()
            });
            (urn, incident)
        });
    Ok(answers.collect())
}

/// Creates the incident under its own URN, unless one is there. Returns what is there afterwards.
pub async fn create(catalog: &dyn Catalog, incident: &Incident) -> Result<Incident> {
    let actor = catalog.actor().await?;
    let write = async |incident: Incident| {
        catalog
            .write(
                &incident.urn,
                ASPECT,
                &encode(&incident, None, &actor),
                None,
            )
            .await
            .map(|()| incident)
    };
    let mut result = write(incident.clone()).await;
    if result.as_ref().is_err_and(refuses_models) {
        result = write(without_models(incident)).await;
    }
    match result {
        // A write whose reply was lost meets itself when it is retried.
        Err(error @ (Error::Conflict | Error::Failed(_))) => {
            match current(catalog, &incident.urn).await? {
                Some((found, _)) => Ok(found),
                None => Err(error),
            }
        }
        result => result,
    }
}

/// The fallback for a token that may edit an asset's incidents but not incident entities.
pub async fn raise(catalog: &dyn Catalog, incident: &Incident) -> Result<Incident> {
    let raise = async |incident: Incident| {
        catalog
            .raise_incident(&incident)
            .await
            .map(|urn| Incident { urn, ..incident })
    };
    match raise(incident.clone()).await {
        Err(error) if may_be_about_models(&error, incident) => {
            raise(without_models(incident)).await
        }
        result => result,
    }
}

/// Applies `change` to the incident as it is now, and again if someone edits it meanwhile.
/// Returns the incident as it is afterwards, and whether it was written.
pub async fn edit(
    catalog: &dyn Catalog,
    urn: &Urn,
    change: &(dyn Fn(&Incident) -> Option<Incident> + Sync),
) -> Result<(Incident, bool)> {
    let actor = catalog.actor().await?;
    let mut with_models = true;
    let mut sent: Option<Incident> = None;
    for _ in 0..TRIES_ON_CONFLICT {
        let (before, stored) = current(catalog, urn)
            .await?
            .ok_or_else(|| Error::Rejected(format!("{urn} no longer exists")))?;
        let after = change(&before).map(|after| {
            if with_models {
                after
            } else {
                without_models(&after)
            }
        });
        let Some(after) = after.filter(|after| *after != before) else {
            // A write whose reply was lost comes back as a conflict with itself.
            let was_written = sent.is_some_and(|sent| sent.description == before.description);
            return Ok((before, was_written));
        };
        let value = encode(
            &after,
            Some((&before, stored.decode().unwrap_or_default())),
            &actor,
        );
        let result = match catalog
            .write(urn, ASPECT, &value, Some(&stored.version))
            .await
        {
            Err(Error::Forbidden(_)) => catalog.update_incident(&after).await,
            result => result,
        };
        match result {
            Ok(()) => return Ok((after, true)),
            Err(Error::Conflict) => sent = Some(after),
            Err(error) if may_be_about_models(&error, &after) => with_models = false,
            Err(error) => return Err(error),
        }
    }
    Err(Error::Conflict)
}

async fn current(catalog: &dyn Catalog, urn: &Urn) -> Result<Option<(Incident, Aspect)>> {
    let mut found = catalog
        .aspects(std::slice::from_ref(urn), &[ASPECT])
        .await?;
    let aspect = found
        .remove(urn)
        .and_then(|mut aspects| aspects.remove(ASPECT));
    aspect
        .map(|aspect| Ok((decode(urn, &aspect)?, aspect)))
        .transpose()
}

fn refuses_models(error: &Error) -> bool {
    error.to_string().contains("is not a valid destination")
}

/// Whether a refusal may be due to the incident's models. GraphQL wants the privilege on every
/// entity, and the stock Editor role has none on models.
fn may_be_about_models(error: &Error, incident: &Incident) -> bool {
    incident
        .entities
        .iter()
        .any(|entity| entity.kind() == Kind::Model)
        && (refuses_models(error) || matches!(error, Error::Forbidden(_)))
}

fn without_models(incident: &Incident) -> Incident {
    let entities = incident
        .entities
        .iter()
        .filter(|entity| entity.kind() != Kind::Model)
        .cloned()
        .collect();
    Incident {
        entities,
        ..incident.clone()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Info {
    #[serde(rename = "type")]
    kind: IncidentType,
    title: Option<String>,
    description: Option<String>,
    priority: Option<i64>,
    status: Status,
    assignees: Option<Vec<Assignee>>,
    entities: Vec<Urn>,
    started_at: Option<i64>,
    created: Stamp,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    state: String,
    /// A stage that this release does not know reads as none.
    #[serde(default)]
    stage: Value,
    message: Option<String>,
    last_updated: Stamp,
}

#[derive(Deserialize)]
struct Assignee {
    actor: Urn,
}

#[derive(Deserialize)]
struct Stamp {
    time: i64,
}

pub(super) fn decode(urn: &Urn, aspect: &Aspect) -> Result<Incident> {
    let info: Info = aspect
        .decode()
        .map_err(|error| Error::Rejected(format!("{urn} is malformed: {error}")))?;
    let at = |millis| time::from_millis(millis).unwrap_or_default();
    Ok(Incident {
        urn: urn.clone(),
        kind: info.kind,
        title: info.title.unwrap_or_default(),
        description: info.description.unwrap_or_default(),
        priority: info
            .priority
            .and_then(|number| PRIORITIES.get(usize::try_from(number).ok()?).copied()),
        active: info.status.state != "RESOLVED",
        stage: Stage::deserialize(info.status.stage).ok(),
        message: info.status.message,
        assignees: info
            .assignees
            .into_iter()
            .flatten()
            .map(|assignee| assignee.actor)
            .collect(),
        entities: info.entities,
        started: at(info.started_at.unwrap_or(info.created.time)),
        created: at(info.created.time),
        status_changed: at(info.status.last_updated.time),
    })
}

/// With `stored`, only what differs from it is touched, so that fields unknown here survive.
fn encode(incident: &Incident, stored: Option<(&Incident, Value)>, actor: &Urn) -> Value {
    let stamp = |time: Timestamp| json!({"time": time.as_millisecond(), "actor": actor});
    let (before, value) = stored.unzip();
    let mut value = value.unwrap_or_else(|| {
        json!({
            "type": incident.kind,

            "source": {"type": "MANUAL"},
            "startedAt": incident.started.as_millisecond(),
            "created": stamp(incident.created),
        })
    });
    value["title"] = json!(incident.title);
    value["description"] = json!(incident.description);
    value["entities"] = json!(incident.entities);
    if before.is_none_or(|before| before.assignees != incident.assignees) {
        let assignee =
            |actor| json!({"actor": actor, "assignedAt": stamp(incident.status_changed)});
        value["assignees"] = incident.assignees.iter().map(assignee).collect();
    }
    if let Some(priority) = incident.priority {
        value["priority"] = json!(priority as u8);
    }
    if before.is_none_or(|before| before.active != incident.active) {
        value["status"] = status(incident);
        value["status"]["lastUpdated"] = stamp(incident.status_changed);
    }
    value
}

/// The same shape serves the aspect and GraphQL. The aspect refuses nulls.
pub(super) fn status(incident: &Incident) -> Value {
    let mut status = json!({"state": if incident.active { "ACTIVE" } else { "RESOLVED" }});
    if let Some(stage) = incident.stage {
        status["stage"] = json!(stage);
    }
    if let Some(message) = &incident.message {
        status["message"] = json!(message);
    }
    status
}
