//! What the passes of a replay share, since they follow each other at once and the sources stand
//! still meanwhile.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use dataforge_adapters::Survey;
use tokio::sync::OnceCell;

use crate::monitor::plugin::ParsedRecords;

/// The subjects whose parsed records are held, at some megabytes each.
const MOST_PARSED: usize = 32;

/// A source's version and survey, read once.
pub type Frozen = Arc<OnceCell<(Option<String>, Survey)>>;

/// By subject.
#[derive(Default)]
pub struct ReplayCache {
    surveys: Mutex<HashMap<String, Frozen>>,
    records: Mutex<HashMap<String, ParsedRecords>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no panic holds the lock")
}

impl ReplayCache {
    pub fn survey(&self, subject: &str) -> Frozen {
        locked(&self.surveys)
            .entry(subject.to_owned())
            .or_default()
            .clone()
    }

    pub fn records(&self, subject: &str) -> ParsedRecords {
        locked(&self.records)
            .get(subject)
            .cloned()
            .unwrap_or_default()
    }

    pub fn keep_records(&self, subject: &str, parsed: ParsedRecords) {
        let mut records = locked(&self.records);
        if records.len() < MOST_PARSED || records.contains_key(subject) {
            records.insert(subject.to_owned(), parsed);
        }
    }
}
