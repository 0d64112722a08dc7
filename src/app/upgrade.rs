//! Brings the records of a state from release 0.1.0 into today's shape, once.
//!
//! That release kept the checks' states in three records that they shared. Each check now has its own.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{incident_store::StoredCheck, notify::announce};
use crate::store::{Batch, Record, Store};

const FORMAT: u32 = 2;
const ID: &str = "records";
const OLD_KINDS: [&str; 3] = ["entity", "data", "schema_baseline"];
const ENTITIES_AT_ONCE: usize = 1000;

#[derive(Serialize, Deserialize)]
struct Format(u32);

impl Record for Format {
    const KIND: &'static str = "format";
}

/// Each entity is converted in one transaction, so a run that is cut short is finished by the next.
pub async fn run(store: &Store) -> Result<()> {
    match store.get(ID).await? {
        Some(Format(FORMAT)) => return Ok(()),
        Some(Format(newer)) => anyhow::bail!(
            "a newer dataforge wrote the state's records (format {newer}), so upgrade"
        ),
        None => {}
    }
    let _alone = store.lock("upgrade").await?;
    let incidents = store.all::<StoredCheck>().await?.into_values();
    let episodes: HashMap<_, _> = incidents
        .map(|stored| {
            (
                (stored.key.entity.to_string(), stored.key.check.to_string()),
                stored.incident.episode,
            )
        })
        .collect();
    let mut ids = BTreeSet::new();
    for kind in OLD_KINDS {
        ids.extend(store.ids(kind).await?);
    }
    for part in Vec::from_iter(ids.iter().map(String::as_str)).chunks(ENTITIES_AT_ONCE) {
        let mut found = Vec::new();
        for kind in OLD_KINDS {
            found.push(store.get_of_kind::<Value>(kind, part).await?);
        }
        let mut batch = Batch::default();
        for id in part {
            let records = std::array::from_fn(|kind| found[kind].remove(*id).unwrap_or_default());
            let episode = |check: &str| {
                episodes
                    .get(&((*id).to_owned(), check.to_owned()))
                    .copied()
                    .unwrap_or(0)
            };
            convert(id, records, episode, &mut batch);
        }
        store.save(batch).await?;
    }
    let mut batch = Batch::default();
    announce::drop_stored_secrets(store, &mut batch).await?;
    batch.put(ID, &Format(FORMAT));
    store.save(batch).await
}

fn convert(
    id: &str,
    [mut entity, mut data, mut schema]: [Value; 3],
    episode: impl Fn(&str) -> u32,
    batch: &mut Batch,
) {
    let take = |record: &mut Value, field: &str| {
        record
            .as_object_mut()
            .and_then(|fields| fields.remove(field))
    };
    let mut put = |check: &str, state: Value, accepted: Option<Value>| {
        let bookmark = json!({"episode": episode(check).saturating_sub(1), "accepted": accepted});
        let record = json!({"state": state, "bookmark": bookmark});
        batch.put_json(format!("check:{check}"), id, Some(record.to_string()));
    };

    if let Some(mut freshness) =
        take(&mut entity, "freshness").filter(|state| state["first_seen"].is_string())
    {
        let turns = entity["checks"]["freshness"]["turns"]
            .as_array()
            .into_iter()
            .flatten();
        let last_known = turns
            .map(|turn| &turn["status"])
            .rfind(|status| *status != "unknown");
        freshness["was_healthy"] = json!(last_known.is_some_and(|status| status == "ok"));
        put("freshness", freshness, None);
    }
    if schema.is_object() {
        let accepted = take(&mut schema, "accepted_incident");
        put(
            "schema",
            json!({"baselines": {id: schema}, "fault": entity["checks"]["schema"]["fault"]}),
            accepted,
        );
    }
    let mut distribution = json!({});
    let mut accepted = None;
    for basis in ["by_profiles", "by_rows"] {
        if let Some(mut tracker) = take(&mut data, basis) {
            accepted = take(&mut tracker, "accepted_incident")
                .filter(Value::is_string)
                .or(accepted);
            distribution[basis] = tracker;
        }
    }
    if let Some(weeks) = data
        .get_mut("counted")
        .and_then(|counted| take(counted, "weeks"))
    {
        distribution["weeks"] = weeks;
    }
    if distribution != json!({}) {
        put("distribution", distribution, accepted);
    }
    let basis = take(&mut data, "volume_basis");
    if let Some(mut volume) = take(&mut data, "volume").or(basis.as_ref().map(|_| json!({}))) {
        let accepted = take(&mut volume, "accepted_incident");
        volume["basis"] = basis.unwrap_or_default();
        put("volume", volume, accepted);
    }
    for (kind, record) in OLD_KINDS.into_iter().zip([entity, data, Value::Null]) {
        batch.put_json(kind, id, record.is_object().then(|| record.to_string()));
    }
}
