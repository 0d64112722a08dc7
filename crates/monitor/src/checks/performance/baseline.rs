//! Finds what a version is judged against: its `reference`, or else its own labelled history.
//! Either is learned once, and kept in the state.

use std::sync::Arc;

use dataforge_adapters::TimeRange;
use dataforge_domain::{text, time::DAY};
use dataforge_performance::{Doubt, Estimate, FORMAT, Fault, Unusable, Version};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    UnknownKind,
    checks::serving::{ServingLog, unusable},
    median::median,
    plugin::{Halt, LabelledDay, ModelRows, Reference, Side, SideRecord},
};

/// How far back a log is searched for labels.
pub const DAYS_SEARCHED: i32 = 999;
/// The least history that serves as a reference.
const FEWEST_DAYS: usize = 5;
const FEWEST_LABELS: f64 = 200.0;
/// It reaches back this many days, and further if it must for this many labels.
const FULL_DAYS: usize = 56;
const FULL_LABELS: f64 = 5000.0;
/// A shorter history is learned again whenever it could be twice as long.
const GROWN_DAYS: usize = 28;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    /// A digest of what the stored reference was learned from, and the id of its record.
    kept: Option<(String, String)>,
    /// The same digest of a `reference` that has no scores or no labels, or another version's.
    unsuited: Option<String>,
    /// When a short history could be twice as long.
    regrow_at: Option<Timestamp>,
    /// When the loss that a person accepted began. The rows since then are the reference.
    pub accepted_from: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredReference(Arc<Reference>);

impl SideRecord for StoredReference {
    const KIND: &'static str = "performance_reference";
    const IS_PACKED: bool = true;
}

/// What a baseline is sought for.
pub struct Search<'a> {
    pub log: &'a ServingLog<'a>,
    pub version: Option<&'a Version>,
    /// A fingerprint of the `reference`, if there is one.
    pub reference: Option<&'a str>,
    /// When its standing fault began. No later row can be part of a reference.
    pub failing_since: Option<Timestamp>,
    pub has_ever_failed: bool,
}

impl Baseline {
    /// The id of its [`StoredReference`].
    pub fn record(&self) -> Option<&str> {
        self.kept.as_ref().map(|(_, id)| id.as_str())
    }

    /// The inner error says why there is none yet.
    pub fn reference(&mut self, search: &Search) -> Result<Result<Arc<Reference>, String>, Halt> {
        let given = search.reference.filter(|_| self.accepted_from.is_none());
        if let Some(origin) = given.map(|fingerprint| search.digest(fingerprint))
            && self.unsuited.as_ref() != Some(&origin)
        {
            if let Some(kept) = self.load(search, &origin)? {
                return Ok(Ok(kept));
            }
            match search.given()? {
                Some(reference) => return Ok(Ok(self.keep(search, origin, reference))),
                None => self.unsuited = Some(origin),
            }
        }

        let origin = search.digest(&format!("{:?}", self.accepted_from));
        let kept = self.load(search, &origin)?;
        let now = search.log.context.now;
        let can_grow = !search.has_ever_failed && self.regrow_at.is_some_and(|at| at <= now);
        if let Some(kept) = kept.clone().filter(|_| !can_grow) {
            return Ok(Ok(kept));
        }
        Ok(match search.own_history(self.accepted_from)? {
            Ok((reference, days)) => {
                self.regrow_at = (days < GROWN_DAYS).then(|| now + DAY * days as i32);
                Ok(self.keep(search, origin, reference))
            }
            Err(why) => kept.ok_or(why),
        })
    }

    fn load(&self, search: &Search, origin: &str) -> Result<Option<Arc<Reference>>, Halt> {
        let Some((_, id)) = self.kept.as_ref().filter(|(kept, _)| kept == origin) else {
            return Ok(None);
        };
        let stored = search.log.context.load::<StoredReference>(id)?;
        Ok(stored.map(|stored| stored.0.clone()))
    }

    fn keep(
        &mut self,
        search: &Search,
        origin: String,
        reference: Arc<Reference>,
    ) -> Arc<Reference> {
        let context = search.log.context;
        let version = search.version.map_or("", |version| &version.name);
        let id = format!("{} {}", context.home(), text::digest(version, 12));
        context.save(&id, StoredReference(reference.clone()));
        self.kept = Some((origin, id));
        reference
    }
}

impl Search<'_> {
    fn digest(&self, rows: &str) -> String {
        let subject = self.log.context.subject;
        let settings = (&subject.config.model, subject.time_column(), FORMAT, rows);
        text::digest(&serde_json::json!(settings).to_string(), 24)
    }

    fn rows(&self, range: Option<TimeRange>) -> ModelRows {
        ModelRows::new(range, self.version)
    }

    /// `None` if the `reference` says nothing of this version's performance.
    fn given(&self) -> Result<Option<Arc<Reference>>, Halt> {
        let context = self.log.context;
        let reference = match context.learn(Side::Reference, self.rows(None))? {
            Ok(reference) => reference,
            Err(Unusable::NoColumn(_) | Unusable::AllNull(_)) => return Ok(None),
            Err(cause) => {
                let reason = format!("its `reference` cannot be used: {cause}");
                let remedy = "give it scored and labelled rows that the model was not trained on, \
                              and check `prediction`, `classes` and `regression`";
                return Err(UnknownKind::Unmet.because(reason, remedy).into());
            }
        };
        // One rule may give every version the reference of the first.
        if self.version.is_some() && !reference.is_of_version {
            let estimate = context.estimate(self.rows(self.log.window), &reference, None)?;
            if estimate.is_ok_and(|estimate| is_of_another_model(&estimate)) {
                return Ok(None);
            }
        }
        Ok(Some(reference))
    }

    /// With how many days it holds.
    fn own_history(
        &self,
        accepted_from: Option<Timestamp>,
    ) -> Result<Result<(Arc<Reference>, usize), String>, Halt> {
        let context = self.log.context;
        let Some(window) = self.log.window else {
            let reason = "it has no `reference` with predictions and labels, and no `time_column` \
                          to find its own history by";
            return Err(UnknownKind::Unmet
                .because(reason, "give it one of them")
                .into());
        };
        let end = self
            .failing_since
            .map_or(window.start, |since| since.min(window.start));
        // The accepted change may have come part-way through its first window.
        let start = accepted_from.map_or(end - DAY * DAYS_SEARCHED, |from| from + self.log.length);
        let days = match start < end {
            true => context.labelled_days(self.rows(Some(TimeRange { start, end })))?,
            false => Ok(Vec::new()),
        };
        let too_short = || {
            format!(
                "its own history serves as the reference once {} days of it have labels, with \
                 {FEWEST_LABELS} in all",
                FEWEST_DAYS + 1
            )
        };
        let Some((range, days)) = history(days.map_err(unusable)?) else {
            return Ok(Err(too_short()));
        };
        let range = TimeRange {
            start: range.start.max(start),
            ..range
        };
        match context.learn(Side::Source, self.rows(Some(range)))? {
            Ok(reference) => Ok(Ok((reference, days))),
            Err(Unusable::OneClass(_)) => Ok(Err("only one class has labels so far".to_owned())),
            Err(cause) => Err(unusable(cause)),
        }
    }
}

fn is_of_another_model(estimate: &Estimate) -> bool {
    let mut faults = estimate.causes.iter().map(|cause| &cause.fault);
    matches!(
        estimate.doubt,
        Some(Doubt::OtherModel | Doubt::UnexplainedScores)
    ) || faults.any(|fault| *fault == Some(Fault::ForeignScores))
}

/// The days to learn from, and how many they are. Those whose labels are still coming are left out,
/// as is the newest quarter of the rest, up to a week: a fault may already have begun there.
fn history(mut days: Vec<LabelledDay>) -> Option<(TimeRange, usize)> {
    let share = |day: &LabelledDay| day.labelled / day.rows;
    let settled = median(days[..days.len().div_ceil(2)].iter().map(share))?;
    let last = days.iter().rposition(|day| share(day) >= 0.8 * settled)?;
    days.truncate(last + 1);
    days.truncate(days.len() - (days.len() / 4).clamp(1, 7));
    let mut taken = 0;
    let mut labels = 0.0;
    for day in days.iter().rev() {
        if taken >= FULL_DAYS && labels >= FULL_LABELS {
            break;
        }
        taken += 1;
        labels += day.labelled;
    }
    (taken >= FEWEST_DAYS && labels >= FEWEST_LABELS).then(|| {
        let range = TimeRange {
            start: days[days.len() - taken].day.start(),
            end: days[days.len() - 1].day.end(),
        };
        (range, taken)
    })
}
