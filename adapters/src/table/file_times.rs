//! Remembers when each file's rows happened, so that a file is opened only when it is new or holds
//! rows of the range that is asked for.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Table;
use crate::fingerprint::fingerprint;
use crate::read::DataFile;
use crate::{Error, Request, TimeRange, Timeline};

const HOUR: i64 = 3600;
/// A table with more files, or more hours in all its files, is not remembered.
const MOST_FILES: usize = 50_000;
const MOST_HOURS: usize = 300_000;

/// By a fingerprint of each file and of the time column. It is stored, and can be made again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileTimes(BTreeMap<String, Times>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Times {
    /// The oldest and the newest time.
    span: Option<(Timestamp, Timestamp)>,
    /// Hours since 1970, and the rows of each.
    hours: Vec<(i64, u64)>,
    nulls: u64,
}

/// When a source's rows happened.
#[derive(Clone, Debug)]
pub struct Survey {
    pub timeline: Timeline,
    /// Set when the timeline holds only the rows from this time on.
    pub since: Option<Timestamp>,
    /// To pass in later requests. `None` unless the source is many files.
    pub files: Option<Arc<FileTimes>>,
}

impl From<Timeline> for Survey {
    fn from(timeline: Timeline) -> Self {
        Self {
            timeline,
            since: None,
            files: None,
        }
    }
}

impl Table {
    /// Reads the time column of the files that `known` lacks.
    pub(crate) fn survey(&self, column: &str, known: Option<&FileTimes>) -> Result<Survey, Error> {
        // Some files make sense only beside the others: they lack a header, or their dates are
        // ambiguous. The table is then read whole, which also words any error for the whole.
        match self.file_times(column, known) {
            Some(files) => Ok(Survey {
                timeline: files.timeline(),
                since: None,
                files: Some(Arc::new(files)),
            }),
            None => Ok(self.timeline(column)?.into()),
        }
    }

    fn file_times(&self, column: &str, known: Option<&FileTimes>) -> Option<FileTimes> {
        if !(2..=MOST_FILES).contains(&self.files.len()) {
            return None;
        }
        let entry = |file: &DataFile| {
            let id = file_id(file, column)?;
            let times = match known.and_then(|known| known.0.get(&id)) {
                Some(times) => times.clone(),
                None => Times::new(&self.with_only(file).timeline(column).ok()?)?,
            };
            Some((id, times))
        };
        let files: BTreeMap<_, _> = self.files.par_iter().map(entry).collect::<Option<_>>()?;
        let hours: usize = files.values().map(|times| times.hours.len()).sum();
        (files.len() == self.files.len() && hours <= MOST_HOURS).then_some(FileTimes(files))
    }

    fn with_only(&self, file: &DataFile) -> Self {
        Self {
            name: self.name.clone(),
            files: vec![file.unopened()],
            notes: Vec::new(),
        }
    }

    /// Leaves out the files that are known to hold no row in the request's range. The first stays,
    /// for its columns.
    pub(crate) fn narrow(&mut self, request: &Request) {
        let (Some(known), Some(range), Some(column)) =
            (&request.files, request.range, &request.time_column)
        else {
            return;
        };
        let mut is_first = true;
        self.files.retain(|file| {
            let times = file_id(file, column).and_then(|id| known.0.get(&id));
            std::mem::take(&mut is_first) || times.is_none_or(|times| times.touches(range))
        });
    }
}

fn file_id(file: &DataFile, column: &str) -> Option<String> {
    Some(fingerprint([
        file.name().to_owned(),
        file.version()?,
        column.to_owned(),
    ]))
}

impl Times {
    /// `None` when the timeline is coarser than hours.
    fn new(timeline: &Timeline) -> Option<Self> {
        let hour = |&(start, rows): &(Timestamp, u64)| (start.as_second().div_euclid(HOUR), rows);
        (timeline.step.as_secs() == HOUR).then(|| Self {
            span: timeline.oldest.zip(timeline.newest),
            hours: timeline.counts.iter().map(hour).collect(),
            nulls: timeline.nulls,
        })
    }

    fn touches(&self, range: TimeRange) -> bool {
        self.span
            .is_some_and(|(oldest, newest)| oldest < range.end && newest >= range.start)
    }
}

impl FileTimes {
    fn timeline(&self) -> Timeline {
        let files = || self.0.values();
        let start = |&(hour, rows): &(i64, u64)| {
            let start = Timestamp::from_second(hour.saturating_mul(HOUR));
            (start.unwrap_or(Timestamp::MIN), rows)
        };
        let spans = files().filter_map(|times| times.span);
        Timeline::from_hours(
            files().flat_map(|times| times.hours.iter().map(start)),
            spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))),
            files().map(|times| times.nulls).sum(),
        )
    }
}
