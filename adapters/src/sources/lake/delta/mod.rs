//! Delta Lake: a checkpoint and the commits after it, replayed.

mod actions;
mod schema;
mod segment;

use std::io;

use foldhash::HashMap;
use jiff::Timestamp;
use rayon::prelude::*;

use self::actions::{Action, Add, FileKey, Metadata, Protocol};
use self::schema::Columns;
use self::segment::{LOG, Segment, commit_name};
use super::Head;
use super::snapshot::{LiveFile, Snapshot, check_files};
use super::storage::{File, Storage};
use crate::error::Fault;
use crate::fingerprint::fingerprint;
use crate::read::records;
use crate::sql::options::decoded;

/// Commits that are fetched side by side.
const COMMITS_AT_ONCE: usize = 32;
/// How many commits before the checkpoint are searched for the last write.
const MOST_OLDER_COMMITS: usize = 100;

/// `None` if the folder has no Delta log.
pub(super) fn head(storage: &Storage) -> Result<Option<Head>, Fault> {
    let Some(segment) = Segment::find(storage)? else {
        return Ok(None);
    };
    Ok(Some(Head {
        version: fingerprint([storage.root().to_string(), segment.stamp()]),
        storage: storage.clone(),
        load: Box::new(move |storage| replay(storage, &segment)),
    }))
}

#[derive(Default)]
struct State {
    protocol: Option<Protocol>,
    metadata: Option<Metadata>,
    files: HashMap<FileKey, Add>,
    sidecars: Vec<actions::Sidecar>,
}

impl State {
    fn apply(&mut self, action: Action) -> Result<(), Fault> {
        self.protocol = action.protocol.or(self.protocol.take());
        self.metadata = action.meta_data.or(self.metadata.take());
        self.sidecars.extend(action.sidecar);
        if let Some(add) = action.add {
            self.files.insert(add.key(), add);
        }
        Ok(check_files(self.files.len())?)
    }

    /// A checkpoint's removals are of files that it does not add, so they are not read.
    fn read_checkpoint(&mut self, storage: &Storage, file: &File) -> Result<(), Fault> {
        if file.address.path.ends_with(".json") {
            let actions = storage.read(file, Action::parse_lines)?;
            return actions
                .into_iter()
                .try_for_each(|action| self.apply(action));
        }
        storage.decode(file, |file| {
            records(file, Action::is_needed, |row| {
                self.apply(Action::from_row(row)?)
            })
        })
    }
}

fn log_file(storage: &Storage, name: &str, size: Option<u64>) -> Result<File, Fault> {
    storage.locate(&format!("{LOG}/{name}"), size)
}

fn replay(storage: &Storage, segment: &Segment) -> Result<Snapshot, Fault> {
    let mut state = State::default();
    for part in &segment.checkpoint {
        state.read_checkpoint(storage, &log_file(storage, &part.name, Some(part.size))?)?;
    }
    for sidecar in std::mem::take(&mut state.sidecars) {
        let path = decoded(&sidecar.path);
        let name = format!("_sidecars/{}", path.rsplit('/').next().unwrap_or_default());
        state.read_checkpoint(storage, &log_file(storage, &name, sidecar.size_in_bytes)?)?;
    }
    let mut last_write = None;
    for commits in segment.commits.chunks(COMMITS_AT_ONCE) {
        let read = commits.par_iter().map(|commit| {
            let file = log_file(storage, &commit.name, Some(commit.size))?;
            storage.read(&file, Action::parse_lines)
        });
        for (commit, actions) in commits.iter().zip(read.collect::<Result<Vec<_>, _>>()?) {
            if actions::adds_rows(&actions) {
                last_write = actions::time(&actions).or(commit.modified.try_into().ok());
            }
            for remove in actions.iter().filter_map(|action| action.remove.as_ref()) {
                state.files.remove(&remove.key());
            }
            actions
                .into_iter()
                .try_for_each(|action| state.apply(action))?;
        }
    }
    state.protocol.ok_or("its log names no protocol")?.check()?;
    let columns = Columns::new(&state.metadata.ok_or("its log has no schema")?)?;
    let mut adds: Vec<_> = state.files.into_values().collect();
    adds.sort_by(|a, b| (a.modification_time, &a.path).cmp(&(b.modification_time, &b.path)));
    if last_write.is_none()
        && let Some(version) = segment.checkpoint_version
    {
        let newest_file = adds.last().and_then(|add| add.modification_time);
        let newest_file = newest_file.and_then(|time| Timestamp::from_millisecond(time).ok());
        last_write = older_write(storage, version, newest_file)?;
    }
    let live = |add: Add| {
        Ok(LiveFile {
            file: storage.locate(&decoded(&add.path), add.size)?,
            rows: add.stats.rows,
            partition: columns.partition(&add.partition_values),
            spans: columns.spans(&add.stats),
            deletion_vector: add
                .deletion_vector
                .map(|vector| vector.locate(storage))
                .transpose()?,
            delete_files: Vec::new(),
        })
    };
    Ok(Snapshot {
        files: adds.into_iter().map(live).collect::<Result<_, Fault>>()?,
        columns: columns.all.into(),
        delete_files: Vec::new(),
        last_write,
    })
}

/// The last write up to the commit `version`. If that has been cleaned up, it was no later than the
/// oldest commit that is left, nor than the newest live file.
fn older_write(
    storage: &Storage,
    version: u64,
    newest_file: Option<Timestamp>,
) -> Result<Option<Timestamp>, Fault> {
    let mut latest_possible = newest_file;
    for version in (0..=version).rev().take(MOST_OLDER_COMMITS) {
        let mut file = log_file(storage, &commit_name(version), None)?;
        match storage.object(&file).and_then(|object| object.open()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => break,
            opened => file.size = Some(opened?.size()),
        }
        let actions = storage.read(&file, Action::parse_lines)?;
        let time = actions::time(&actions);
        if actions::adds_rows(&actions) {
            return Ok(time.or(latest_possible));
        }
        latest_possible = latest_possible.into_iter().chain(time).min();
    }
    Ok(latest_possible)
}
