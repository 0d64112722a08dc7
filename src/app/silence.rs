//! Silences: for a time, and for a stated reason, a fault gets no new incident and no message.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{
    App, WrongClock, check_state::Histories, incident_store::StoredCheck, incidents,
    lineage_memory::LineageMemory,
};
use crate::{
    catalog,
    domain::{Kind, Lineage, Urn, time},
    monitor::{CheckKey, alert::Alert},
    store::{AuditEntry, AuditKind, Batch, Record},
};

const CLOCK_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Silence {
    /// A dataset, a model or a platform.
    pub entity: Urn,
    /// Keeps one that was made under a clock that ran ahead from lasting until then.
    #[serde(default)]
    #[schemars(with = "Option<crate::domain::time::TimeText>")]
    pub since: Option<Timestamp>,
    #[schemars(with = "crate::domain::time::TimeText")]
    pub until: Timestamp,
    pub reason: String,
}

impl Record for Silence {
    const KIND: &'static str = "silence";
}

/// The silences in force.
pub struct Silences {
    by_entity: HashMap<String, Silence>,
    /// In a narrowed pass, the entities that also feed a model which it left out and is not silenced.
    pub(super) shared_with_unseen_models: HashSet<Urn>,
}

impl Silences {
    pub async fn load(app: &App) -> Result<Self> {
        let mut all = app.store.all::<Silence>().await?;
        let now = app.now();
        all.retain(|_, silence| {
            silence.until > now && silence.since <= Some(now + time::CLOCK_SKEW)
        });
        Ok(Self {
            by_entity: all,
            shared_with_unseen_models: HashSet::new(),
        })
    }

    pub fn has(&self, entity: &Urn) -> bool {
        self.by_entity.contains_key(entity.as_str())
    }

    pub fn has_any_model(&self) -> bool {
        self.by_entity
            .values()
            .any(|silence| silence.entity.kind() == Kind::Model)
    }

    pub fn sorted(self) -> Vec<Silence> {
        let mut silences: Vec<_> = self.by_entity.into_values().collect();
        silences.sort_by(|a, b| (a.until, &a.entity).cmp(&(b.until, &b.entity)));
        silences
    }

    /// Why a fault is silenced: its entity is, or its platform, or every model that it hurts.
    pub fn covering(&self, lineage: &Lineage, key: &CheckKey, alert: &Alert) -> Option<String> {
        let of = |urn: &Urn| self.by_entity.get(urn.as_str());
        let direct = lineage
            .asset(&key.entity)
            .members
            .iter()
            .find_map(of)
            .or_else(|| of(&key.entity.platform()?));
        let by_models = || {
            let silences = alert.models().map(of).collect::<Option<Vec<_>>>()?;
            let first_to_end = silences.into_iter().min_by_key(|silence| silence.until);
            first_to_end.filter(|_| {
                !alert
                    .entities
                    .iter()
                    .any(|entity| self.shared_with_unseen_models.contains(entity))
            })
        };
        direct.or_else(by_models).map(|silence| {
            format!(
                "silenced until {}: {}",
                time::instant(silence.until),
                silence.reason
            )
        })
    }
}

/// `urn` may also be one of our incidents, which stands for its entity.
pub async fn silence(
    app: &App,
    urn: &Urn,
    length: SignedDuration,
    reason: &str,
) -> Result<Silence> {
    let entity = match known_subject(app, urn).await? {
        Some(entity) => {
            // An outage is when a silence is most wanted, so only a wrong clock refuses it.
            let compared = async { app.server(&*app.catalog().await?).await };
            if let Ok(Err(error)) = timeout(CLOCK_PATIENCE, compared).await
                && error.is::<WrongClock>()
            {
                return Err(error);
            }
            entity
        }
        None => subject_in_catalog(app, urn).await?,
    };
    let silence = Silence {
        entity,
        since: Some(app.now()),
        until: app.now() + length,
        reason: reason.to_owned(),
    };
    let mut batch = Batch::default();
    for (id, _) in app
        .store
        .all::<Silence>()
        .await?
        .iter()
        .filter(|(_, old)| old.until <= app.now())
    {
        batch.delete::<Silence>(id);
    }
    batch.put(&silence.entity, &silence);
    app.store.save(batch).await?;
    Ok(silence)
}

pub async fn lift(app: &App, urn: &Urn) -> Result<Silence> {
    let entity = match known_subject(app, urn).await? {
        None if urn.kind() == Kind::Incident => subject_in_catalog(app, urn).await?,
        known => known.unwrap_or(urn.clone()),
    };
    let Some(silence) = Silences::load(app).await?.by_entity.remove(entity.as_str()) else {
        bail!("{entity} is not silenced")
    };
    let mut batch = Batch::default();
    batch.delete::<Silence>(&entity);
    app.store.save(batch).await?;
    Ok(silence)
}

/// [`silence`], with a note in the audit trail of who asked.
pub async fn silence_as(
    app: &App,
    actor: &str,
    urn: &Urn,
    length: SignedDuration,
    reason: &str,
) -> Result<Silence> {
    let made = silence(app, urn, length, reason).await?;
    let summary = format!("Silenced until {}: {reason}", time::instant(made.until));
    note(app, actor, &made, summary).await?;
    Ok(made)
}

/// [`lift`], with a note in the audit trail of who asked.
pub async fn lift_as(app: &App, actor: &str, urn: &Urn) -> Result<Silence> {
    let lifted = lift(app, urn).await?;
    note(app, actor, &lifted, "Lifted its silence".to_owned()).await?;
    Ok(lifted)
}

async fn note(app: &App, actor: &str, silence: &Silence, summary: String) -> Result<()> {
    let entity = Some(&silence.entity);
    let entry = AuditEntry::new(app.now(), AuditKind::Decision, actor, entity, summary);
    app.store.audit(&[entry]).await
}

/// The entity that `urn` stands for, if the state can tell without the catalog.
async fn known_subject(app: &App, urn: &Urn) -> Result<Option<Urn>> {
    Ok(match urn.kind() {
        Kind::Platform => Some(urn.clone()),
        Kind::Incident => {
            let mut checks = app.store.all::<StoredCheck>().await?.into_values();
            let own = checks.find(|check| check.incident.incident.as_ref() == Some(urn));
            own.map(|check| check.key.entity)
        }
        _ => {
            let is_known = app.store.get::<Histories>(urn.as_str()).await?.is_some()
                || LineageMemory::load(&app.store)
                    .await?
                    .entities()
                    .any(|entity| entity == urn);
            (is_known && matches!(urn.kind(), Kind::Dataset | Kind::Model)).then(|| urn.clone())
        }
    })
}

async fn subject_in_catalog(app: &App, urn: &Urn) -> Result<Urn> {
    let catalog = app.catalog().await?;
    app.server(&*catalog).await?;
    let entity = incidents::subject_of(app, &*catalog, urn).await?.0;
    match entity.kind() {
        Kind::Platform => {}
        // A mistyped URN would silence nothing, and say that it had.
        Kind::Dataset | Kind::Model => {
            let mut snapshots =
                catalog::snapshots(&*catalog, std::slice::from_ref(&entity)).await?;
            let is_absent =
                matches!(snapshots.remove(&entity), Some(Ok(snapshot)) if !snapshot.exists);
            ensure!(!is_absent, "the catalog has no {entity}");
        }
        _ => bail!("only a dataset, a model, a platform or an incident can be silenced"),
    }
    Ok(entity)
}
