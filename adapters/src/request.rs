//! What a caller can ask of a source.

use std::sync::Arc;

use crate::{FileTimes, Profile, TimeRange};

/// Which rows to read, and how.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Adds [`Profile::periods`] and each column's history.
    pub time_column: Option<String>,
    /// Reads only the rows whose time lies in it. Needs `time_column`.
    pub range: Option<TimeRange>,
    /// The baseline on whose grids to count. Without one the grids come from the data; only such a
    /// profile is fine enough to serve as a baseline itself.
    pub against: Option<Arc<Profile>>,
    /// From an earlier [`Survey`](crate::Survey). It saves reading, and changes no result.
    pub files: Option<Arc<FileTimes>>,
}

/// How to draw a [`Sample`](crate::Sample).
#[derive(Clone, Debug)]
pub struct Sampling {
    /// The most rows. A sample of over 64 columns has proportionally fewer, down to 1,024.
    pub limit: usize,
    pub seed: u64,
    /// `None` is every column. The time column is always sampled, and a name that the source
    /// lacks is left out.
    pub columns: Option<Vec<String>>,
    /// The profile gets no [`History`](crate::History), which saves a pass over the rows.
    pub replaces_history: bool,
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            limit: 65_536,
            seed: 0,
            columns: None,
            replaces_history: false,
        }
    }
}

impl Sampling {
    /// The most rows in a sample of this many columns.
    pub(crate) fn rows(&self, columns: usize) -> usize {
        const WIDEST_IN_FULL: usize = 64;
        const FEWEST_ROWS: usize = 1024;
        let limit = self.limit.min(u32::MAX as usize);
        let affordable = limit.saturating_mul(WIDEST_IN_FULL) / columns.max(1);
        affordable.max(FEWEST_ROWS).min(limit)
    }

    pub(crate) fn includes(&self, column: &str) -> bool {
        let is_same = |name: &String| name.trim().to_lowercase() == column.to_lowercase();
        let named = self.columns.as_ref();
        named.is_none_or(|names| names.iter().any(is_same))
    }
}

/// How [`Source::stream`](crate::Source::stream) reads a column, whatever its type in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadAs {
    /// Booleans are 0 and 1. Text that is no number is an error.
    Number,
    /// Text, as the source spells it.
    Label,
    /// Text to join on: `7`, `7.0` and `"7"` are all `7`.
    Key,
    /// Any spelling that a time column may have.
    Time,
}
