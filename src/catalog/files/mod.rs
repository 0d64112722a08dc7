//! A catalog read from DataHub metadata files. The files are never changed: writes go to the state.

mod avro;
mod load;
mod patch;
mod records;
mod spool;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::PathBuf,
};

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::to_raw_value};
use tokio::sync::Mutex;

use self::load::Contents;
pub use self::load::Loader;
use super::{
    Answers, Aspect, Aspects, Catalog, Error, Result, Server, incidents, json::items, key_aspect,
    profiles::Profile,
};
use crate::{
    domain::{Activity, Incident, Kind, Operation, OperationKind, Summary, Urn, time},
    store::{Record, Store},
};

pub struct Files {
    contents: Contents,
    /// The jobs and runs that name each entity as an output, which a server would index.
    producers: HashMap<Urn, Vec<Urn>>,
    incidents: BTreeSet<Urn>,
    store: Store,
    writing: Mutex<()>,
}

/// What has been written to one entity.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Written {
    aspects: BTreeMap<String, (u64, Value)>,
    /// Kept apart from `globalTags`, so that the file's own tags go on showing through.
    tags: BTreeMap<Urn, bool>,
}

impl Record for Written {
    const KIND: &'static str = "catalog_write";
}

impl Files {
    pub async fn open(paths: &[PathBuf], store: Store, now: Timestamp) -> anyhow::Result<Self> {
        let contents = load::load(paths, now)?;
        let incidents = contents
            .urns()
            .filter(|urn| urn.kind() == Kind::Incident)
            .cloned()
            .collect();
        let mut files = Self {
            contents,
            producers: HashMap::new(),
            incidents,
            store,
            writing: Mutex::default(),
        };
        for (job, output) in super::job_outputs(&files, files.contents.urns()).await? {
            files.producers.entry(output).or_default().push(job);
        }
        Ok(files)
    }

    async fn edit(&self, urn: &Urn, change: impl FnOnce(&mut Written) -> Result<()>) -> Result<()> {
        let _turn = self.writing.lock().await;
        let mut written = self
            .store
            .get(urn.as_str())
            .await
            .map_err(unusable)?
            .unwrap_or_default();
        change(&mut written)?;
        self.store
            .put(urn.as_str(), &written)
            .await
            .map_err(unusable)
    }

    fn aspects_of(&self, urn: &Urn, names: &[&str], written: Option<&Written>) -> Result<Aspects> {
        let aspect = |version: u64, value: &Value| {
            Some(Aspect {
                value: to_raw_value(value).ok()?,
                version: version.to_string(),
                observed: None,
            })
        };
        let exists = self.contents.has_entity(urn)
            || written.is_some_and(|written| !written.aspects.is_empty());
        let mut aspects = Aspects::new();
        for &name in names.iter().filter(|_| exists) {
            let found = match written.and_then(|written| written.aspects.get(name)) {
                Some((version, value)) => aspect(*version, value),
                None => self.contents.aspect(urn, name).map_err(unusable)?,
            };
            let found = match written
                .filter(|written| name == "globalTags" && !written.tags.is_empty())
            {
                Some(written) => {
                    let version = found.as_ref().and_then(|found| found.version.parse().ok());
                    aspect(version.unwrap_or(0), &with_tags(found, written))
                }
                None => found.or_else(|| aspect(0, &json!({})).filter(|_| name == key_aspect(urn))),
            };
            aspects.extend(found.map(|found| (name.to_owned(), found)));
        }
        Ok(aspects)
    }

    async fn all_incidents(&self) -> Result<Vec<Incident>> {
        let written = self.store.all::<Written>().await.map_err(unusable)?;
        let urns = written
            .keys()
            .map(|urn| Urn::new(&**urn))
            .filter(|urn| urn.kind() == Kind::Incident);
        let urns: BTreeSet<_> = urns.chain(self.incidents.iter().cloned()).collect();
        let mut all = Vec::new();
        for urn in urns {
            let aspects = self.aspects_of(&urn, &[incidents::ASPECT], written.get(urn.as_str()))?;
            all.extend(
                aspects
                    .get(incidents::ASPECT)
                    .and_then(|aspect| incidents::decode(&urn, aspect).ok()),
            );
        }
        Ok(all)
    }
}

fn with_tags(aspect: Option<Aspect>, written: &Written) -> Value {
    let value: Value = aspect
        .and_then(|aspect| aspect.decode().ok())
        .unwrap_or_default();
    let is_overridden = |item: &&Value| {
        item["tag"]
            .as_str()
            .is_some_and(|tag| written.tags.contains_key(&Urn::new(tag)))
    };
    let kept = items(&value["tags"])
        .iter()
        .filter(|item| !is_overridden(item))
        .cloned();
    let added = written
        .tags
        .iter()
        .filter(|(_, present)| **present)
        .map(|(tag, _)| json!({"tag": tag}));
    json!({"tags": kept.chain(added).collect::<Vec<_>>()})
}

fn unusable(error: anyhow::Error) -> Error {
    Error::Unusable(format!("{error:#}"))
}

/// A point of the `operation` or `datasetProfile` series.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Point {
    timestamp_millis: i64,
    last_updated_timestamp: Option<i64>,
    operation_type: Option<String>,
    custom_operation_type: Option<String>,
    num_affected_rows: Option<i64>,
}

fn activity_of(contents: &Contents, urn: &Urn, limit: usize) -> Result<Activity, String> {
    let points = |name| contents.points::<Point>(urn, name);
    let operation = |point: Point| Operation {
        kind: OperationKind::of(
            point.operation_type.as_deref().unwrap_or_default(),
            point.custom_operation_type.as_deref(),
        ),
        happened_millis: point
            .last_updated_timestamp
            .unwrap_or(point.timestamp_millis),
        reported_millis: point.timestamp_millis,
        rows: point
            .num_affected_rows
            .and_then(|rows| rows.try_into().ok()),
    };
    let mut operations: Vec<_> = points("operation")?.into_iter().map(operation).collect();
    operations.sort_by_key(|operation| std::cmp::Reverse(operation.happened_millis));
    operations.truncate(limit);
    let last_profiled = points("datasetProfile")?
        .iter()
        .map(|point| point.timestamp_millis)
        .max()
        .and_then(time::from_millis);
    Ok(Activity {
        operations,
        last_profiled,
    })
}

fn profiles_of(
    contents: &Contents,
    urn: &Urn,
    limit: usize,
    until: Option<Timestamp>,
) -> Result<Vec<Summary>, String> {
    let profiles = contents.points::<Profile>(urn, "datasetProfile")?;
    let mut summaries: Vec<_> = profiles
        .into_iter()
        .rev()
        .filter_map(Profile::into_summary)
        .collect();
    summaries.retain(|summary| until.is_none_or(|until| summary.at <= until));
    summaries.sort_by_key(|summary| std::cmp::Reverse(summary.at));
    summaries.truncate(limit);
    Ok(summaries)
}

#[async_trait]
impl Catalog for Files {
    async fn server(&self) -> Result<Server> {
        Ok(Server {
            version: None,
            clock: None,
        })
    }

    async fn actor(&self) -> Result<Urn> {
        Ok(Urn::qualify("corpuser", "dataforge"))
    }

    async fn list(&self, kind: Kind) -> Result<Vec<Urn>> {
        let mut urns = Vec::new();
        for urn in self.contents.urns().filter(|urn| urn.kind() == kind) {
            let status = self.contents.aspect(urn, "status").map_err(unusable)?;
            let status = status.and_then(|status| status.decode::<Value>().ok());
            urns.extend(
                status
                    .is_none_or(|status| status["removed"] != true)
                    .then(|| urn.clone()),
            );
        }
        urns.sort();
        Ok(urns)
    }

    async fn with_property(&self, _: &str) -> Result<Vec<Urn>> {
        let written = self.store.all::<Written>().await.map_err(unusable)?;
        let written = written
            .iter()
            .filter(|(_, written)| written.aspects.contains_key(super::properties::ASPECT));
        let loaded = self
            .contents
            .urns()
            .filter(|urn| self.contents.has_aspect(urn, super::properties::ASPECT));
        Ok(written
            .map(|(urn, _)| Urn::new(&**urn))
            .chain(loaded.cloned())
            .collect())
    }

    async fn column_history(&self, _: &Urn) -> Result<HashMap<String, Timestamp>> {
        Ok(HashMap::new())
    }

    async fn aspects(&self, urns: &[Urn], names: &[&str]) -> Result<HashMap<Urn, Aspects>> {
        let ids: Vec<_> = urns.iter().map(Urn::as_str).collect();
        let written = self
            .store
            .get_many::<Written>(&ids)
            .await
            .map_err(unusable)?;
        let mut entities = HashMap::new();
        for urn in urns {
            let aspects = self.aspects_of(urn, names, written.get(urn.as_str()))?;
            entities.extend((!aspects.is_empty()).then(|| (urn.clone(), aspects)));
        }
        Ok(entities)
    }

    async fn producers(&self, urns: &[Urn]) -> Result<Answers<Vec<Urn>>> {
        Ok(urns
            .iter()
            .map(|urn| {
                (
                    urn.clone(),
                    Ok(self.producers.get(urn).cloned().unwrap_or_default()),
                )
            })
            .collect())
    }

    async fn activity(&self, datasets: &[Urn], operations: usize) -> Result<Answers<Activity>> {
        let activity = |urn| activity_of(&self.contents, urn, operations);
        Ok(datasets
            .iter()
            .map(|urn| (urn.clone(), activity(urn)))
            .collect())
    }

    async fn profiles(
        &self,
        datasets: &[Urn],
        limit: usize,
        until: Option<Timestamp>,
    ) -> Result<Answers<Vec<Summary>>> {
        Ok(datasets
            .iter()
            .map(|urn| (urn.clone(), profiles_of(&self.contents, urn, limit, until)))
            .collect())
    }

    async fn active_incidents(&self) -> Result<Vec<Urn>> {
        Ok(self
            .all_incidents()
            .await?
            .into_iter()
            .filter(|incident| incident.active)
            .map(|incident| incident.urn)
            .collect())
    }

    async fn incidents_on(&self, datasets: &[Urn]) -> Result<Answers<Vec<Urn>>> {
        let mut found: Answers<Vec<Urn>> = datasets
            .iter()
            .map(|dataset| (dataset.clone(), Ok(Vec::new())))
            .collect();
        for incident in self.all_incidents().await? {
            for entity in &incident.entities {
                if let Some(Ok(urns)) = found.get_mut(entity) {
                    urns.push(incident.urn.clone());
                }
            }
        }
        Ok(found)
    }

    async fn write(
        &self,
        urn: &Urn,
        aspect: &str,
        value: &Value,
        version: Option<&str>,
    ) -> Result<()> {
        self.edit(urn, |written| {
            let current = self
                .aspects_of(urn, &[aspect], Some(written))?
                .remove(aspect);
            if current.as_ref().map(|current| &*current.version) != version {
                return Err(Error::Conflict);
            }
            let next = written
                .aspects
                .get(aspect)
                .map_or(1, |(version, _)| version + 1);
            written
                .aspects
                .insert(aspect.to_owned(), (next, value.clone()));
            if aspect == "globalTags" {
                written.tags.clear();
            }
            Ok(())
        })
        .await
    }

    async fn set_tag(&self, entity: &Urn, tag: &Urn, present: bool) -> Result<()> {
        self.edit(entity, |written| {
            written.tags.insert(tag.clone(), present);
            Ok(())
        })
        .await
    }
}
