//! What can be stored, and changes that are saved together.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// A stored type. Every later release must read its JSON, so new fields need defaults.
pub trait Record: Serialize + DeserializeOwned + Send {
    const KIND: &'static str;
    /// Whether changes are noted for a [`Cached`](super::Cached).
    const IS_CACHED: bool = false;
}

/// Changes that are saved together or not at all.
#[derive(Debug, Default)]
pub struct Batch {
    /// `None` deletes.
    pub(super) records: BTreeMap<(Cow<'static, str>, String), Option<String>>,
    pub(super) jobs: Vec<NewJob>,
}

/// Saved under a kind's name with every change to its records, if the kind [`Record::IS_CACHED`].
#[derive(Serialize, Deserialize)]
pub(super) struct Revision(pub u64);

impl Record for Revision {
    const KIND: &'static str = "revision";
}

#[derive(Debug)]
pub(super) struct NewJob {
    pub kind: &'static str,
    pub id: String,
    pub stream: String,
    pub body: String,
}

impl Batch {
    pub fn put<R: Record>(&mut self, id: impl ToString, record: &R) {
        let body = serde_json::to_string(record).expect("records have only string keys");
        self.put_json(R::KIND, &id.to_string(), Some(body));
        self.note_change::<R>();
    }

    /// For a record whose type only a check knows. `None` deletes it.
    pub fn put_json(
        &mut self,
        kind: impl Into<Cow<'static, str>>,
        id: &str,
        mut body: Option<String>,
    ) {
        body.iter_mut().for_each(String::shrink_to_fit);
        self.records.insert((kind.into(), id.to_owned()), body);
    }

    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        self.records.values().flatten().map(String::len).sum()
    }

    fn note_change<R: Record>(&mut self) {
        if R::IS_CACHED {
            self.put(R::KIND, &Revision(rand::random()));
        }
    }

    pub fn append(&mut self, later: Self) {
        self.records.extend(later.records);
        self.jobs.extend(later.jobs);
    }

    pub fn delete<R: Record>(&mut self, id: impl ToString) {
        self.put_json(R::KIND, &id.to_string(), None);
        self.note_change::<R>();
    }
}
