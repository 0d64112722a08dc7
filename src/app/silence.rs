//! Silences: for a time, and for a stated reason, a fault gets no new incident and no message.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{App, incidents};
use crate::{
    catalog,
    domain::{Kind, Lineage, Urn, time},
    monitor::{Case, CheckKey, freshness::SKEW},
    store::{Batch, Record},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Silence {
    /// A dataset, a model or a platform.
    pub entity: Urn,
    /// Keeps one that was made under a clock that ran ahead from lasting until then.
    #[serde(default)]
    pub since: Option<Timestamp>,
    pub until: Timestamp,
    pub reason: String,
}

impl Record for Silence {
    const KIND: &'static str = "silence";
}

/// The silences in force.
pub struct Silences(HashMap<String, Silence>);

impl Silences {
    pub async fn load(app: &App) -> Result<Self> {
        let (mut all, now) = (app.store.all::<Silence>().await?, app.now());
        all.retain(|_, silence| silence.until > now && silence.since <= Some(now + SKEW));
        Ok(Self(all))
    }

    pub fn sorted(self) -> Vec<Silence> {
        let mut silences: Vec<_> = self.0.into_values().collect();
        silences.sort_by(|a, b| (a.until, &a.entity).cmp(&(b.until, &b.entity)));
        silences
    }

    /// Why a case is silenced: its entity is, or its platform, or every model that it hurts.
    pub fn covering(&self, lineage: &Lineage, key: &CheckKey, case: &Case) -> Option<String> {
        let of = |urn: &Urn| self.0.get(urn.as_str());
        let direct = lineage
            .asset(&key.entity)
            .members
            .iter()
            .find_map(of)
            .or_else(|| of(&key.entity.platform()?));
        let by_models = || {
            case.models()
                .map(of)
                .collect::<Option<Vec<_>>>()?
                .into_iter()
                .min_by_key(|silence| silence.until)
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
    let catalog = app.catalog().await?;
    app.server(&*catalog).await?;
    let entity = incidents::subject_of(&*catalog, urn).await?.0;
    match entity.kind() {
        Kind::Platform => {}
        // A mistyped URN would silence nothing, and say that it had.
        Kind::Dataset | Kind::Model => {
            let snapshot = catalog::snapshots(&*catalog, std::slice::from_ref(&entity))
                .await?
                .remove(&entity);
            let is_known = app
                .store
                .get::<super::memory::EntityMemory>(entity.as_str())
                .await?
                .is_some();
            ensure!(
                is_known || !matches!(snapshot, Some(Ok(snapshot)) if !snapshot.exists),
                "the catalog has no {entity}"
            );
        }
        _ => bail!("only a dataset, a model, a platform or an incident can be silenced"),
    }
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
    let entity = incidents::subject_of(&*app.catalog().await?, urn).await?.0;
    let Some(silence) = Silences::load(app).await?.0.remove(entity.as_str()) else {
        bail!("{entity} is not silenced")
    };
    let mut batch = Batch::default();
    batch.delete::<Silence>(&entity);
    app.store.save(batch).await?;
    Ok(silence)
}
