//! How a table's text files are written, where a file's start cannot show it.
//!
//! A reader that meets a sign of another style notes a [`Lesson`] and fails. The table is then read
//! again in the style that was learnt, so every row is read in the same way.

use std::sync::Mutex;

use foldhash::HashSet;

use crate::sync::lock;

/// How a quote inside a cell is written.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Quoting {
    /// `""`, as RFC 4180 says.
    #[default]
    Doubled,
    /// `\"`, as Spark and R's `write.table` have it.
    Backslash,
    /// As it is: no cell is quoted, as in Hive's and PostgreSQL's text formats.
    Literal,
}

pub(crate) enum Lesson {
    Quoting(Quoting),
    /// The keys of the JSON objects of this name are data.
    Map(String),
    /// A file has no header line.
    NoHeader,
}

#[derive(Default)]
pub(crate) struct Style {
    pub quoting: Quoting,
    /// The JSON objects that are maps, by their names in lower case.
    pub maps: HashSet<String>,
    /// Once a file without a header has been met: its columns' names, or none to number them.
    pub names: Option<Vec<String>>,
    lessons: Mutex<Vec<Lesson>>,
}

impl Style {
    pub fn note(&self, lesson: Lesson) {
        lock(&self.lessons).push(lesson);
    }

    pub fn take_lessons(&mut self) -> Vec<Lesson> {
        std::mem::take(&mut lock(&self.lessons))
    }
}
