//! Finds the loads that a writer has not finished, from the markers and work folders that Spark,
//! Hive and their kin leave, and from files that have no footer yet. Half a partition holds only
//! some regions or hours, and would be drift.

use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};

/// A load that has written nothing for this long has ended, however it went.
const LONGEST_PAUSE: Duration = Duration::from_hours(6);
/// How far a file's time may lag behind its marker's, as after a copy.
const MARKER_SLACK: Duration = Duration::from_secs(60);
/// A file that has lacked its footer for this long is damaged. It is also how long the load that an
/// open file belongs to is taken to have run.
pub(crate) const LONGEST_OPEN: Duration = Duration::from_hours(1);

/// What the entries of each folder say, by the folder's path below the source's.
#[derive(Default)]
pub(crate) struct Loads {
    folders: HashMap<String, Folder>,
    /// The files that were written within [`LONGEST_PAUSE`].
    recent: HashMap<String, SystemTime>,
    /// The files that have no footer yet.
    open: HashSet<String>,
}

#[derive(Default)]
struct Folder {
    /// When `_SUCCESS` was written.
    finished: Option<SystemTime>,
    /// It holds a recent work folder or a file in progress.
    is_busy: bool,
    has_files: bool,
    has_recent_files: bool,
    /// The last write to one of its open files.
    open_at: Option<SystemTime>,
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

fn is_work_folder(name: &str) -> bool {
    [
        "_temporary",
        ".spark-staging",
        ".hive-staging",
        "_tmp.",
        "_started_",
        "__magic",
    ]
    .iter()
    .any(|start| name.starts_with(start))
}

fn is_in_progress(name: &str) -> bool {
    name.contains(".inprogress") || name.ends_with("._COPYING_") || name.ends_with(".tmp")
}

impl Loads {
    /// Notes a file or a hidden folder. `is_visible` says whether it may be data.
    pub fn note(&mut self, path: &str, modified: SystemTime, is_visible: bool) {
        let is_recent = modified.elapsed().map_or(true, |age| age < LONGEST_PAUSE);
        let mut start: usize = 0;
        for name in path.split('/') {
            let folder = &path[..start.saturating_sub(1)];
            start += name.len() + 1;
            // A stream's folder always has a file in progress, so that tells of partitions only.
            let is_busy = is_work_folder(name) || (is_in_progress(name) && folder.contains('='));
            if is_busy {
                self.folder(folder).is_busy |= is_recent;
                return;
            }
            if name == "_SUCCESS" || name.starts_with("_committed_") {
                let finished = &mut self.folder(folder).finished;
                *finished = (*finished).max(Some(modified));
                return;
            }
        }
        if is_visible {
            let folder = self.folder(parent(path));
            folder.has_files = true;
            folder.has_recent_files |= is_recent;
            if is_recent {
                self.recent.insert(path.to_owned(), modified);
            }
        }
    }

    /// Notes that a file has no footer yet.
    pub fn note_open(&mut self, path: &str, modified: SystemTime) {
        self.open.insert(path.to_owned());
        let open_at = &mut self.folder(parent(path)).open_at;
        *open_at = (*open_at).max(Some(modified));
    }

    pub fn is_open(&self, path: &str) -> bool {
        self.open.contains(path)
    }

    /// The open files, and the files of the same load: those that their folder got in the last
    /// hour. A folder that also got files in the hour before is a log, whose closed files are whole.
    fn in_open_loads(&self) -> HashSet<&str> {
        let lag = |path: &str, written: SystemTime| {
            let open_at = self.folders.get(parent(path))?.open_at?;
            Some(open_at.duration_since(written).unwrap_or_default())
        };
        let lags = || {
            let files = self.recent.iter();
            files.filter_map(|(path, &written)| Some((path.as_str(), lag(path, written)?)))
        };
        let logs: HashSet<_> = lags()
            .filter(|(_, lag)| (LONGEST_OPEN..2 * LONGEST_OPEN).contains(lag))
            .map(|(path, _)| parent(path))
            .collect();
        lags()
            .filter(|&(path, lag)| {
                self.is_open(path) || (lag < LONGEST_OPEN && !logs.contains(parent(path)))
            })
            .map(|(path, _)| path)
            .collect()
    }

    fn folder(&mut self, path: &str) -> &mut Folder {
        self.folders.entry(path.to_owned()).or_default()
    }

    /// Tells whether the file at a path belongs to an unfinished load.
    pub fn unfinished(&self) -> impl Fn(&str) -> bool {
        // Where most folders get a marker, one without it is not done.
        let marked = self
            .folders
            .iter()
            .filter(|(path, folder)| !path.is_empty() && folder.finished.is_some());
        let marked = marked.count();
        let is_unmarked = |(path, folder): &(&String, &Folder)| {
            folder.has_files && !self.above(path).any(|folder| folder.finished.is_some())
        };
        let expects_markers = marked >= self.folders.iter().filter(is_unmarked).count().max(2);
        let in_open_loads = self.in_open_loads();
        move |path| {
            let above = || self.above(parent(path));
            let finished = above().filter_map(|folder| folder.finished).max();
            let is_busy = above().any(|folder| folder.is_busy);
            // Under a later marker, a file without a footer is damaged.
            if in_open_loads.contains(path) && finished < self.recent.get(path).copied() {
                return true;
            }
            match finished {
                Some(finished) => {
                    let written = self.recent.get(path);
                    is_busy && written.is_some_and(|&written| written > finished + MARKER_SLACK)
                }
                None => {
                    let is_recent = above().next().is_some_and(|folder| folder.has_recent_files);
                    is_recent && (is_busy || expects_markers)
                }
            }
        }
    }

    /// The folder at `path`, and those above it, that have had an entry noted.
    fn above<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Folder> {
        let paths =
            std::iter::successors(Some(path), |path| (!path.is_empty()).then(|| parent(path)));
        paths.filter_map(|path| self.folders.get(path))
    }
}
