//! What a check can see, and how it asks for more.
//!
//! A check does no I/O. When it asks for something that has not been read yet, it gets
//! [`Halt::Read`] and passes that on with `?`. The pass then reads it, and runs the check again
//! from its stored state.

use std::{
    any::Any,
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock},
};

use dataforge_adapters::{Profile, Sample, TableLog, TimeRange};
use dataforge_domain::{Activity, Urn, time::Day};
use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    model_read::{ModelAnswer, ModelRead},
    packed,
    subject::Subject,
};
use crate::{
    CheckName, Finding, UnknownKind, UnknownReason,
    observed::{Arrivals, CommitSightings, Observed, ProfileRuns, Profiled},
};

/// The remedy for a side record that is missing or damaged.
pub(crate) const RESTORE_STATE: &str = "restore the state, or start from an empty one";

/// Why a check stopped short of an outcome.
pub enum Halt {
    Read(Read),
    Unknown(UnknownReason),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Read {
    /// The source's version and, with a time column, when its rows happened.
    Survey,
    Counts(Counts),
    /// The counts, and a sample of up to so many of the same rows.
    Sampled(Counts, usize),
    Rows(RowQuery),
    /// DataHub's profiles up to the end of a day.
    PastProfiles(Day),
    Model(Box<ModelRead>),
    /// Side records of one kind, by id.
    Records(&'static str, Vec<String>),
    /// No read: the check waits for an earlier check of the subject to finish.
    Turn,
}

/// The counts of some rows, and a sample of them.
pub struct Sampled {
    pub profile: Arc<Profile>,
    pub sample: Sample,
}

/// A kind, and an id within it.
type RecordId = (&'static str, String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Source,
    Reference,
}

/// A request for a profile of each column.
#[derive(Clone, Debug, PartialEq)]
pub struct Counts {
    pub side: Side,
    /// Whether to count by period too, where there is a time column.
    pub is_timed: bool,
    pub range: Option<TimeRange>,
    /// The baseline on whose buckets to count.
    pub against: Option<Arc<Profile>>,
}

/// A request for a bounded, seeded sample of whole rows.
#[derive(Clone, Debug, PartialEq)]
pub struct RowQuery {
    pub side: Side,
    pub range: Option<TimeRange>,
    /// All of them if `None`.
    pub columns: Option<Vec<String>>,
}

/// Something large that a check keeps beside its state, and loads only when it needs it. Every
/// later release must read its JSON.
pub trait SideRecord: Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: &'static str;
    /// Whether it is stored compressed, for a large one that many subjects have.
    const IS_PACKED: bool = false;

    fn to_stored(&self) -> String {
        let json = serde_json::to_string(self).expect("records have only string keys");
        if Self::IS_PACKED {
            packed::pack(&json)
        } else {
            json
        }
    }

    fn from_stored(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(&packed::unpack(json).map_err(serde_json::Error::io)?)
    }
}

/// [`SideRecord`] without its type.
trait AnyRecord: Any + Send + Sync {
    fn to_json(&self) -> String;
}

impl<R: SideRecord> AnyRecord for R {
    fn to_json(&self) -> String {
        self.to_stored()
    }
}

/// Each request, with what it gave or why it failed.
type Answers<Request, T> = Vec<(Request, Result<Arc<T>, String>)>;

/// All that a pass has read of one subject.
#[derive(Default)]
pub struct Observations {
    /// The URN under which the subject's records are kept: its own, or a sibling's.
    pub home: String,
    /// What is kept from pass to pass.
    pub kept: Observed,
    pub activity: Arc<HashMap<Urn, Result<Activity, String>>>,
    /// Why its history of writes does not reach its last write.
    pub writes_unread: Option<UnknownReason>,
    /// Why its profiles are not up to date.
    pub profiles_unread: Option<UnknownReason>,
    pub past_profiles: Option<ProfileRuns>,
    /// The source's version, if it has one, once the source has been surveyed.
    pub survey: Option<Result<Option<String>, String>>,
    /// What the survey found in the log of a Delta or Iceberg table without a time column.
    pub table_log: Option<TableLog>,
    /// The last of [`Observed::counted`]'s totals is the source's present row count.
    pub is_counted: bool,
    pub model: Answers<ModelRead, ModelAnswer>,
    pub counts: Answers<Counts, Profile>,
    pub sampled: Answers<(Counts, usize), Sampled>,
    pub rows: Answers<RowQuery, Sample>,
    /// The subject's checks that wait for a read.
    pub waiting: Vec<CheckName>,
    /// From an earlier pass of this process. A record whose JSON is the same is not parsed again.
    pub parsed_before: ParsedRecords,
    records: HashMap<RecordId, Option<Arc<LoadedRecord>>>,
}

#[derive(Clone, Default)]
pub struct ParsedRecords(HashMap<RecordId, Arc<LoadedRecord>>);

struct LoadedRecord {
    json: String,
    /// A check may run several times in a pass, and a baseline is slow to parse.
    parsed: OnceLock<Result<Arc<dyn AnyRecord>, String>>,
}

/// What a check has to say besides its outcome.
#[derive(Default)]
pub struct Output {
    pub warnings: Vec<String>,
    /// Findings that are shown, but fail nothing and open no incident.
    pub notes: Vec<Finding>,
    pub heard: Option<Heard>,
    pub is_idle: bool,
    pub is_unhurt: bool,
    /// `None` deletes.
    records: BTreeMap<RecordId, Option<Arc<dyn AnyRecord>>>,
}

/// When the catalog last heard of a dataset, and from when hearing no more is a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Heard {
    pub at: Timestamp,
    pub silent_from: Option<Timestamp>,
}

pub struct Context<'a> {
    pub subject: &'a Subject<'a>,
    pub now: Timestamp,
    seen: &'a Observations,
    pub(super) output: RefCell<Output>,
}

impl SideRecord for ProfileRuns {
    const KIND: &'static str = "profile_runs";
    const IS_PACKED: bool = true;
}

impl SideRecord for CommitSightings {
    const KIND: &'static str = "commits";
}

impl From<UnknownReason> for Halt {
    fn from(reason: UnknownReason) -> Self {
        Self::Unknown(reason)
    }
}

impl Observations {
    pub fn new(home: &Urn, kept: Observed) -> Self {
        Self {
            home: home.to_string(),
            kept,
            ..Self::default()
        }
    }

    pub fn add_record(&mut self, id: RecordId, json: Option<String>) {
        let loaded = json.map(|json| match self.parsed_before.0.get(&id) {
            Some(known) if known.json == json => known.clone(),
            _ => Arc::new(LoadedRecord {
                json,
                parsed: OnceLock::new(),
            }),
        });
        self.records.insert(id, loaded);
    }

    pub fn parsed(&self) -> ParsedRecords {
        let records = self.records.iter();
        let loaded = records.filter_map(|(id, record)| Some((id.clone(), record.clone()?)));
        ParsedRecords(loaded.collect())
    }

    /// Lets later runs of any check see the side records that one run saved.
    pub fn add_records(&mut self, output: &Output) {
        for (id, record) in &output.records {
            let loaded = record.clone().map(|record| {
                Arc::new(LoadedRecord {
                    json: String::new(),
                    parsed: Ok(record).into(),
                })
            });
            self.records.insert(id.clone(), loaded);
        }
    }
}

impl Output {
    /// The side records to save, as JSON, or to delete.
    pub fn records(&self) -> impl Iterator<Item = (&RecordId, Option<String>)> {
        let records = self.records.iter();
        records.map(|(id, record)| (id, record.as_ref().map(|record| record.to_json())))
    }
}

impl<'a> Context<'a> {
    pub fn new(subject: &'a Subject<'a>, seen: &'a Observations, now: Timestamp) -> Self {
        Self {
            subject,
            now,
            seen,
            output: RefCell::default(),
        }
    }

    /// The id under which the subject's side records are kept. A check may add a space and a
    /// suffix that holds no space.
    pub fn home(&self) -> &'a str {
        &self.seen.home
    }

    pub fn observed(&self) -> &'a Observed {
        &self.seen.kept
    }

    /// `None` for a dataset that is not live, or that no [`Need`](super::Need) named.
    pub fn activity(&self, dataset: &Urn) -> Result<Option<&'a Activity>, UnknownReason> {
        let answer = self.seen.activity.get(dataset).map(Result::as_ref);
        answer
            .transpose()
            .map_err(|reason| UnknownReason::unreadable(reason))
    }

    /// The subject's last write, where newer operations of other kinds hide it.
    pub fn hidden_write(&self) -> Result<Option<Timestamp>, UnknownReason> {
        let unread = self.seen.writes_unread.clone();
        unread.map_or(Ok(self.observed().writes.last_write()), Err)
    }

    /// `None` if DataHub has none.
    pub fn profiles(&self) -> Result<Option<&'a Profiled>, UnknownReason> {
        let unread = self.seen.profiles_unread.clone();
        unread.map_or(Ok(self.observed().profiled.as_ref()), Err)
    }

    pub fn past_profiles(&self, until: Day) -> Result<&'a ProfileRuns, Halt> {
        let read = self.seen.past_profiles.as_ref();
        read.ok_or(Halt::Read(Read::PastProfiles(until)))
    }

    /// A fingerprint of the source's content, if one can be had without reading it.
    pub fn source_version(&self) -> Result<Option<&'a str>, Halt> {
        match &self.seen.survey {
            None => Err(Halt::Read(Read::Survey)),
            Some(Ok(version)) => Ok(version.as_deref()),
            Some(Err(reason)) => Err(unreadable_source(reason)),
        }
    }

    /// What the source's log says, if it is a Delta or Iceberg table without a time column.
    pub fn table_log(&self) -> Result<Option<TableLog>, Halt> {
        if self.subject.source.is_some() {
            self.source_version()?;
        }
        Ok(self.seen.table_log)
    }

    /// When the source's rows happened. `None` without a source and a time column.
    pub fn arrivals(&self) -> Result<Option<&'a Arrivals>, Halt> {
        if self.subject.time_column().is_none() {
            return Ok(None);
        }
        self.source_version()?;
        Ok(self.observed().arrivals())
    }

    /// Makes sure that the last of [`Observed::counted`]'s totals is the present row count.
    pub fn count_all_rows(&self) -> Result<(), Halt> {
        self.source_version()?;
        if !self.seen.is_counted {
            let counts = self.seen.counts.iter().map(|(_, read)| read.as_ref().err());
            let sampled = self
                .seen
                .sampled
                .iter()
                .map(|(_, read)| read.as_ref().err());
            let failed = counts.chain(sampled).flatten().next();
            failed.map_or(Ok(()), |reason| Err(unreadable_source(reason)))?;
            self.counts(Counts {
                side: Side::Source,
                is_timed: false,
                range: None,
                against: None,
            })?;
        }
        Ok(())
    }

    pub fn counts(&self, request: Counts) -> Result<Arc<Profile>, Halt> {
        answer(&self.seen.counts, request, Read::Counts)
    }

    /// The counts, and a sample of up to `rows` rows, from one reading.
    pub fn sampled(&self, request: Counts, rows: usize) -> Result<Arc<Sampled>, Halt> {
        let read = |(request, rows)| Read::Sampled(request, rows);
        answer(&self.seen.sampled, (request, rows), read)
    }

    /// Waits for a check that comes earlier in the registry, so that its side records can be loaded.
    pub fn after(&self, check: &str) -> Result<(), Halt> {
        match self.seen.waiting.iter().any(|name| name.as_str() == check) {
            true => Err(Halt::Read(Read::Turn)),
            false => Ok(()),
        }
    }

    pub fn rows(&self, query: RowQuery) -> Result<Arc<Sample>, Halt> {
        answer(&self.seen.rows, query, Read::Rows)
    }

    pub(super) fn model_read(&self, read: ModelRead) -> Result<Arc<ModelAnswer>, Halt> {
        answer(&self.seen.model, read, |read| Read::Model(Box::new(read)))
    }

    /// A side record, as this check last saved it.
    pub fn load<R: SideRecord>(&self, id: &str) -> Result<Option<Arc<R>>, Halt> {
        let id = (R::KIND, id.to_owned());
        let record = match (
            self.output.borrow().records.get(&id),
            self.seen.records.get(&id),
        ) {
            (Some(saved), _) => saved.clone(),
            (None, Some(loaded)) => loaded
                .as_deref()
                .map(LoadedRecord::parse::<R>)
                .transpose()?,
            (None, None) => return Err(Halt::Read(Read::Records(id.0, vec![id.1]))),
        };
        Ok(record.and_then(|record| (record as Arc<dyn Any + Send + Sync>).downcast().ok()))
    }

    /// Many side records, in one read.
    pub fn load_all<R: SideRecord>(&self, ids: &[String]) -> Result<Vec<Option<Arc<R>>>, Halt> {
        let is_unread = |id: &&String| !self.seen.records.contains_key(&(R::KIND, (*id).clone()));
        let unread: Vec<_> = ids.iter().filter(is_unread).cloned().collect();
        if !unread.is_empty() {
            return Err(Halt::Read(Read::Records(R::KIND, unread)));
        }
        ids.iter().map(|id| self.load(id)).collect()
    }

    /// Returns the record as [`Self::load`] now gives it.
    pub fn save<R: SideRecord>(&self, id: &str, record: R) -> Arc<R> {
        let record = Arc::new(record);
        let records = &mut self.output.borrow_mut().records;
        records.insert((R::KIND, id.to_owned()), Some(record.clone()));
        record
    }

    pub fn delete<R: SideRecord>(&self, id: &str) {
        self.output
            .borrow_mut()
            .records
            .insert((R::KIND, id.to_owned()), None);
    }

    /// Adds a line to the pass's warnings.
    pub fn warn(&self, message: String) {
        self.output.borrow_mut().warnings.push(message);
    }

    /// The model is a version that has stopped serving, so no fault in its log is its own.
    pub fn note_idle(&self) {
        self.output.borrow_mut().is_idle = true;
    }

    /// The model's performance holds up on its newest rows, so drift in them costs it nothing.
    pub fn note_unhurt(&self) {
        self.output.borrow_mut().is_unhurt = true;
    }

    /// Adds an `info` finding beside the check's outcome.
    pub fn note(&self, finding: Finding) {
        self.output.borrow_mut().notes.push(finding);
    }

    /// Lets the pass tell when a whole platform has gone silent.
    pub fn note_heard(&self, heard: Heard) {
        self.output.borrow_mut().heard = Some(heard);
    }
}

impl LoadedRecord {
    fn parse<R: SideRecord>(&self) -> Result<Arc<dyn AnyRecord>, UnknownReason> {
        let parsed = self
            .parsed
            .get_or_init(|| match R::from_stored(&self.json) {
                Ok(record) => Ok(Arc::new(record)),
                Err(error) => Err(format!("its {} in the state is damaged: {error}", R::KIND)),
            });
        parsed
            .clone()
            .map_err(|reason| UnknownKind::Outage.because(reason, RESTORE_STATE))
    }
}

fn answer<Q: PartialEq, T>(
    answers: &[(Q, Result<Arc<T>, String>)],
    request: Q,
    read: fn(Q) -> Read,
) -> Result<Arc<T>, Halt> {
    match answers.iter().find(|(asked, _)| *asked == request) {
        Some((_, answer)) => answer.clone().map_err(|reason| unreadable_source(&reason)),
        None => Err(Halt::Read(read(request))),
    }
}

fn unreadable_source(reason: &str) -> Halt {
    let remedy = "check its `source`, `reference` and `time_column`; the next pass tries again";
    UnknownKind::Outage.because(reason, remedy).into()
}
