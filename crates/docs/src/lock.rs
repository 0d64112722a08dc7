//! The stored form of records, in `dataforge.lock` and in the catalog alike: a version line, then
//! one JSON line for each document and each entity state, so that branches merge line by line.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use dataforge_domain::Urn;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Fingerprint, Record, Scope, state::State};

const VERSION: u64 = 1;

/// By document.
pub type Records = BTreeMap<String, Record>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line<S> {
    DataforgeLock(u64),
    Doc(String, Entry),
    State(String, S),
}

/// States are named by id, since many documents share each.
#[derive(Serialize, Deserialize)]
struct Entry {
    verified: Timestamp,
    entities: Vec<Urn>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    against: Vec<Urn>,
    states: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    feeds: BTreeMap<String, BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    behind: Vec<String>,
}

pub fn encode(records: &Records) -> String {
    let mut lines = vec![Line::DataforgeLock(VERSION)];
    let mut used = BTreeMap::new();
    for (
        doc,
        Record {
            verified,
            fingerprint,
        },
    ) in records
    {
        let Fingerprint {
            scope,
            states,
            feeds,
            behind,
        } = fingerprint;
        used.extend(
            states
                .values()
                .chain(behind.values())
                .map(|state| ((&state.urn, state.id()), &**state)),
        );
        let ids = |states: &BTreeMap<Urn, Arc<State>>| {
            states.values().map(|state| state.id().to_owned()).collect()
        };
        let entry = Entry {
            verified: *verified,
            entities: scope.entities.clone(),
            against: scope.against.clone(),
            states: ids(states),
            feeds: feeds
                .iter()
                .filter_map(|(urn, columns)| {
                    Some((states.get(urn)?.id().to_owned(), columns.clone()))
                })
                .collect(),
            behind: ids(behind),
        };
        lines.push(Line::Doc(doc.clone(), entry));
    }
    lines.extend(
        used.into_iter()
            .map(|((_, id), state)| Line::State(id.to_owned(), state)),
    );
    lines
        .iter()
        .map(|line| serde_json::to_string(line).expect("its keys are strings") + "\n")
        .collect()
}

/// The format, if a later release wrote it, so that it must not be replaced. Nothing else in it is
/// relied on.
pub fn newer_format(text: &str) -> Option<u64> {
    let version =
        |line| serde_json::from_str::<serde_json::Value>(line).ok()?["dataforge_lock"].as_u64();
    text.lines()
        .filter(|line| line.contains("\"dataforge_lock\""))
        .filter_map(version)
        .find(|version| *version > VERSION)
}

pub fn decode(text: &str) -> Result<Records, String> {
    if let Some(version) = newer_format(text) {
        return Err(format!(
            "a newer dataforge wrote it (format {version}; this one reads {VERSION}), so upgrade"
        ));
    }
    let mut entries = Vec::new();
    let mut states = HashMap::new();
    let mut has_version = false;
    for (number, line) in (1..)
        .zip(text.lines())
        .filter(|(_, line)| !line.trim().is_empty())
    {
        match serde_json::from_str::<Line<State>>(line) {
            Ok(Line::DataforgeLock(version)) => has_version |= version == VERSION,
            Ok(Line::Doc(doc, entry)) => entries.push((doc, entry)),
            Ok(Line::State(id, state)) => {
                drop(states.insert(id.clone(), Arc::new(state.with_id(id))))
            }
            Err(_) if line.starts_with("<<<<<<<") => {
                return Err(format!(
                    "line {number} starts a merge conflict; keep the lines of both sides"
                ));
            }
            Err(error) => return Err(format!("line {number} is damaged: {error}")),
        }
    }
    if !has_version && !text.trim().is_empty() {
        return Err("it has no version line".to_owned());
    }
    // A merge may leave two lines for one document, and the later verification stands.
    entries.sort_by_key(|(_, entry)| entry.verified);
    let mut records = Records::new();
    for (doc, entry) in entries {
        let state = |id: &String| {
            states
                .get(id)
                .ok_or_else(|| format!("the state {id} of {doc} is missing"))
        };
        let by_urn = |ids: &[String]| -> Result<BTreeMap<_, _>, String> {
            ids.iter()
                .map(|id| state(id).map(|state| (state.urn.clone(), state.clone())))
                .collect()
        };
        let feeds = entry
            .feeds
            .into_iter()
            .map(|(id, columns)| Ok((state(&id)?.urn.clone(), columns)));
        let fingerprint = Fingerprint {
            scope: Scope {
                entities: entry.entities,
                against: entry.against,
            },
            states: by_urn(&entry.states)?,
            feeds: feeds.collect::<Result<_, String>>()?,
            behind: by_urn(&entry.behind)?,
        };
        // With no state to compare, it would be fresh for ever.
        if let Some(urn) = fingerprint
            .scope
            .named()
            .find(|urn| !fingerprint.states.contains_key(urn))
        {
            return Err(format!("{doc} has no state for {urn}"));
        }
        records.insert(
            doc,
            Record {
                verified: entry.verified,
                fingerprint,
            },
        );
    }
    Ok(records)
}
