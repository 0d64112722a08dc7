//! Finds the files of `_delta_log` that make up the newest version.

use std::collections::BTreeMap;

use crate::error::Fault;
use crate::sources::lake::storage::{Entry, Storage};

pub(super) const LOG: &str = "_delta_log";

pub(super) struct Segment {
    /// The parts of the newest complete checkpoint.
    pub checkpoint: Vec<Entry>,
    pub checkpoint_version: Option<u64>,
    /// Every commit after it, in order.
    pub commits: Vec<Entry>,
}

pub(super) fn commit_name(version: u64) -> String {
    format!("{version:020}.json")
}

impl Segment {
    /// `None` if there is no log.
    pub fn find(storage: &Storage) -> Result<Option<Self>, Fault> {
        // The hint saves listing a long log, but may be missing, half written or out of date.
        if let Some(version) = hinted_checkpoint(storage) {
            let recent = storage.list(LOG, &format!("{version:020}"))?;
            if let Ok(Some(segment)) = Self::among(recent) {
                return Ok(Some(segment));
            }
        }
        Self::among(storage.list(LOG, "")?)
    }

    fn among(entries: Vec<Entry>) -> Result<Option<Self>, Fault> {
        let mut commits = BTreeMap::new();
        // By version and number of parts.
        let mut checkpoints: BTreeMap<(u64, usize), Vec<Entry>> = BTreeMap::new();
        for entry in entries {
            let words: Vec<_> = entry.name.split('.').collect();
            let Some(version) = words[0].parse().ok().filter(|_| words[0].len() == 20) else {
                continue;
            };
            match words[1..] {
                ["json"] => _ = commits.insert(version, entry),
                _ if entry.size == 0 => {}
                ["checkpoint", "parquet"] | ["checkpoint", _, "parquet" | "json"] => {
                    checkpoints.insert((version, 0), vec![entry]);
                }
                ["checkpoint", _, parts, "parquet"] if let Ok(parts) = parts.parse() => {
                    checkpoints.entry((version, parts)).or_default().push(entry);
                }
                _ => {}
            }
        }
        let mut newest_first = checkpoints.into_iter().rev();
        let complete = newest_first.find(|((_, parts), files)| files.len() == (*parts).max(1));
        let (checkpoint_version, checkpoint) = match complete {
            Some(((version, _), files)) => (Some(version), files),
            None if commits.is_empty() => return Ok(None),
            None => (None, Vec::new()),
        };
        let first = checkpoint_version.map_or(0, |version: u64| version.saturating_add(1));
        let commits = commits.split_off(&first);
        let mut versions = commits.keys().zip(first..=u64::MAX);
        if let Some((_, missing)) = versions.find(|(found, expected)| *found != expected) {
            return Err(format!("its Delta log lacks the commit {missing}").into());
        }
        Ok(Some(Self {
            checkpoint,
            checkpoint_version,
            commits: commits.into_values().collect(),
        }))
    }

    /// Changes with every commit, and if the table is replaced.
    pub fn stamp(&self) -> String {
        let last = self.commits.last().or(self.checkpoint.last());
        last.map(|last| format!("{} {} {:?}", last.name, last.size, last.modified))
            .unwrap_or_default()
    }
}

fn hinted_checkpoint(storage: &Storage) -> Option<u64> {
    let file = storage
        .locate(&format!("{LOG}/_last_checkpoint"), None)
        .ok()?;
    let hint = storage.read(&file, |bytes| {
        Ok(serde_json::from_slice::<serde_json::Value>(bytes)?)
    });
    hint.ok()?["version"].as_u64()
}
