//! Catches a dataset that has stopped getting new data, while its models go on scoring.
//!
//! DataHub knows only what it last saw, so age is taken at that observation: a table loaded at
//! 06:00 and crawled each midnight is never late.

mod cadence;
mod evidence;
mod expectation;
mod signal;
mod writes;

use dataforge_domain::{
    Sla,
    time::{self, HOUR},
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::{
    cadence::Cadence,
    evidence::Evidence,
    signal::{Entries, SKEW, Signal},
    writes::{Page, Writes},
};
use self::{
    expectation::{Expectation, grace},
    signal::Reading,
};
use super::{Clearance, Finding, Gap, Outcome, Severity};

const DORMANT_AFTER: SignedDuration = SignedDuration::from_hours(30 * 24);
const CRAWLS_KEPT: usize = 9;
/// A crawl reports a table's schema first and its operations last, up to this much later.
const CRAWL_LENGTH: SignedDuration = HOUR;
const GIVE_AN_SLA: &str =
    "give it one with `freshness` in a [[dataset]] rule, or mark it \"static\"";

pub struct Subject<'a> {
    pub entries: Entries<'a>,
    /// The time of its newest row, where a source and a time column are configured.
    pub newest_row: Option<Result<Timestamp, &'a str>>,
    pub sla: Option<&'a Sla>,
    /// Learned from its history, where there is enough.
    pub cadence: Option<&'a Cadence>,
    pub default_sla: SignedDuration,
    /// False when models reach it only as training data.
    pub flows: bool,
    /// For a view, whether its upstreams are known.
    pub view_has_upstreams: Option<bool>,
    /// For a view with an SLA of its own, the tables that hold its rows: empty if the catalog cannot time them all.
    pub view_tables: Option<Vec<Entries<'a>>>,
    /// The evidence of its open incident.
    pub open: Option<&'a Evidence>,
    pub was_healthy: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// Whether it had been still for over 30 days at first sight.
    dormant: Option<bool>,
    first_seen: Option<Timestamp>,
    /// The catalog's best signal, and the last write by it.
    best: Option<(Signal, Timestamp)>,
    crawls: Vec<Timestamp>,
    /// The newest row's time, and when that was seen to move forward.
    newest_row: Option<(Timestamp, Option<Timestamp>)>,
}

/// When the catalog last heard of a dataset, and from when hearing no more is a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Heard {
    pub at: Timestamp,
    pub silent_from: Option<Timestamp>,
}

pub struct Verdict {
    pub outcome: Outcome,
    pub heard: Option<Heard>,
    /// Times that cannot be right.
    pub set_aside: Vec<String>,
}

pub fn judge(subject: &Subject, memory: &mut Memory, now: Timestamp) -> Verdict {
    let (mut set_aside, mut silent_from) = (Vec::new(), None);
    let from_catalog = signal::best(&subject.entries, now, &mut set_aside);
    let crawled = subject
        .entries
        .iter()
        .filter_map(|(_, snapshot)| snapshot.crawled)
        .max();
    let heard = from_catalog
        .as_ref()
        .map(|reading| reading.observed)
        .or(crawled);
    let outcome = match (
        subject.sla,
        subject.newest_row,
        subject.view_has_upstreams,
        from_catalog,
    ) {
        (Some(Sla::Static), ..) => {
            Outcome::Clear(Clearance::Exempt, "it is marked static".to_owned())
        }
        (_, Some(Ok(newest)), ..) => judge_reading(
            subject,
            memory.read_rows(newest, now),
            memory,
            now,
            &mut None,
        ),
        (_, Some(Err(reason)), ..) => Outcome::Unknown(Gap::outage(
            format!("its rows could not be read: {reason}"),
            "check its `source` and `time_column`",
        )),
        (_, _, Some(true), _) if let Some(tables) = &subject.view_tables => {
            match signal::of_view(tables, now) {
                Some(reading) => judge_reading(subject, reading, memory, now, &mut None),
                None => Outcome::unknown(
                    "it is a view, and not every table under it is timed by the catalog",
                    "report those tables' operations, or give the view a `source` and a `time_column`",
                ),
            }
        }
        (_, _, Some(true), _) => Outcome::Clear(
            Clearance::Exempt,
            "it is a view, judged by its upstreams".to_owned(),
        ),
        (_, _, Some(false), _) => Outcome::unknown(
            "it is a view with no known upstreams, and its own time is that of its definition",
            "turn on view lineage in its ingestion",
        ),
        (.., Some(reading)) => judge_reading(subject, reading, memory, now, &mut silent_from),
        (.., None) if !set_aside.is_empty() => Outcome::unknown(
            set_aside.join("; "),
            "fix the time where it is reported to DataHub",
        ),
        (.., None) => Outcome::unknown(
            "no freshness signal: DataHub has no operation and no lastModified time for it",
            "ingest operations (`include_operational_stats: true`), report them from the pipeline, \
             or give it a `source` and a `time_column` in a [[dataset]] rule",
        ),
    };
    Verdict {
        outcome,
        heard: heard.map(|at| Heard { at, silent_from }),
        set_aside,
    }
}

/// Sets `silent_from` if the dataset has an expectation to meet.
fn judge_reading(
    subject: &Subject,
    mut reading: Reading,
    memory: &mut Memory,
    now: Timestamp,
    silent_from: &mut Option<Timestamp>,
) -> Outcome {
    let first_sight = now.duration_since(reading.last_write) > DORMANT_AFTER;
    // A first sight under a clock that ran ahead does not count.
    if memory.first_seen.is_none_or(|seen| seen > now + SKEW) {
        memory.dormant.take_if(|_| memory.first_seen.is_some());
        memory.first_seen = Some(now);
    }
    let is_dormant = *memory.dormant.get_or_insert(first_sight) && subject.open.is_none();
    if let Some(gap) = memory.lost_signal(&reading, subject.open, now) {
        return gap;
    }
    if subject.view_has_upstreams.is_some() && subject.newest_row.is_none() {
        reading.signal = Signal::Upstream;
    }
    memory.note_crawls(&reading.crawls);
    // An open incident shows that the default applied, whichever models this pass walked from.
    let is_only_training = !subject.flows && subject.open.is_none();
    let cadence = subject
        .cadence
        .filter(|it| it.shows_it_is_loaded() || !(is_only_training || is_dormant));
    let expectation = match subject.sla {
        Some(Sla::Within(sla)) => Expectation::Within(*sla),
        Some(Sla::Scheduled(timetable)) => Expectation::Scheduled(timetable),
        None if let Some(cadence) = cadence => Expectation::Learned(cadence),
        None if subject
            .open
            .is_some_and(|open| open.learned && open.last_write == reading.last_write) =>
        {
            return Outcome::not_yet(
                "it has had no new data since its incident, and the cadence behind that is being learned again",
                GIVE_AN_SLA,
            );
        }
        _ if is_only_training => {
            return Outcome::unknown(
                "it is reached only as training data, so the default SLA does not apply",
                GIVE_AN_SLA,
            );
        }
        _ if is_dormant => {
            return Outcome::unknown(
                "it had been still for over 30 days when first seen, so the default SLA does not apply",
                GIVE_AN_SLA,
            );
        }
        _ => Expectation::Within(subject.default_sla),
    };
    against(&expectation, subject, &reading, memory, now, silent_from)
}

fn against(
    expectation: &Expectation,
    subject: &Subject,
    reading: &Reading,
    memory: &Memory,
    now: Timestamp,
    silent_from: &mut Option<Timestamp>,
) -> Outcome {
    let Reading {
        signal,
        last_write,
        observed,
        ..
    } = *reading;
    let loaded = memory.arrival(reading, expectation).unwrap_or(last_write);
    let due = expectation.due_after(loaded);
    let is_late = observed > due;
    let unheard_from = expectation.silent_after(observed, reading.is_crawled());
    *silent_from = Some(unheard_from);
    let is_unheard = now > unheard_from;
    let rare_crawl = memory
        .crawl_period()
        .filter(|period| now <= observed + *period + grace(*period));
    let silent = is_unheard && rare_crawl.is_none();

    if !is_late && !silent {
        return match rare_crawl.filter(|_| is_unheard) {
            Some(period) => Outcome::unknown(
                format!(
                    "it is crawled only about every {}, too rarely to check {}",
                    time::duration(period),
                    expectation.words()
                ),
                "crawl it more often, report operations from its pipeline, or loosen `freshness`",
            ),
            None if subject
                .open
                .is_some_and(|open| open.postdates(reading, now)) =>
            {
                Outcome::unknown(
                    "it has had no new data since its incident, which is dated later than the present time",
                    "check this machine's clock",
                )
            }
            None if reading.is_upper_bound => Outcome::unknown(
                "its lastModified time is that of an ALTER, and no write is on record",
                "report operations from its pipeline",
            ),
            None => Outcome::healthy(format!(
                "last written {}, going by {} ({})",
                time::instant(last_write),
                signal.words(),
                expectation.words()
            )),
        };
    }
    let change_is_timely = reading
        .unreported_change
        .is_some_and(|change| observed <= expectation.due_after(change));
    // Operations may come later in this crawl, or in a crawl of their own.
    let report_due = reading
        .found_by_crawl
        .map(|reported| expectation.silent_after(reported, true));
    let may_yet_come = now < observed + CRAWL_LENGTH || Some(now) < report_due;
    if subject.was_healthy && change_is_timely && may_yet_come && !silent {
        return Outcome::not_yet(
            "a crawl has seen it change but has not yet reported its operations",
            "wait for the crawl to end",
        );
    }
    let is_critical = observed > expectation.critical_after(loaded)
        || (silent && now > expectation.critical_after(observed));
    let age_seconds = if silent { now } else { observed }
        .duration_since(last_write)
        .as_secs();
    let learned = matches!(expectation, Expectation::Learned(_));
    let evidence = Evidence {
        signal,
        last_write,
        observed,
        age_seconds,
        expected: expectation.words(),
        learned,
        due,
        silent,
    };
    let severity = if is_critical {
        Severity::Critical
    } else {
        Severity::Warn
    };
    let next_due = match expectation.has_rhythm() {
        true => Some(expectation.due_after(now)),
        // Nothing recent shows it late, and the run or crawl that revived its source may be on its way here.
        false => (observed + CRAWL_LENGTH / 4 < now).then_some(now + CRAWL_LENGTH),
    };
    Outcome::Failing(Finding {
        next_due,
        ..Finding::new(severity, super::Evidence::Freshness(evidence), due)
    })
}

impl Memory {
    fn read_rows(&mut self, newest: Timestamp, now: Timestamp) -> Reading {
        let arrived = self.newest_row.and_then(|(known, arrived)| {
            if newest > known {
                Some(now)
            } else {
                arrived.filter(|_| newest == known)
            }
        });
        self.newest_row = Some((newest, arrived));
        let last_write = newest.min(now);
        Reading {
            signal: Signal::NewestRow,
            last_write,
            observed: now,
            crawls: Vec::new(),
            found_by_crawl: None,
            unreported_change: None,
            is_upper_bound: false,
        }
    }

    /// A nightly batch brings rows that are already hours old. If they came in time, the wait for
    /// the next batch starts when they came.
    fn arrival(&self, reading: &Reading, expectation: &Expectation) -> Option<Timestamp> {
        let (_, arrived) = self
            .newest_row
            .filter(|_| reading.signal == Signal::NewestRow)?;
        let in_time = if expectation.has_rhythm() {
            expectation.critical_after(reading.last_write)
        } else {
            expectation.due_after(reading.last_write)
        };
        arrived.filter(|arrived| *arrived <= in_time)
    }

    /// A missing privilege or a lagging index shows as no operations. `lastModified` moves on DDL
    /// too, so it must not stand in for them until they have been gone for good.
    fn lost_signal(
        &mut self,
        reading: &Reading,
        open: Option<&Evidence>,
        now: Timestamp,
    ) -> Option<Outcome> {
        let remembered = self
            .best
            .into_iter()
            .chain(open.map(|evidence| (evidence.signal, evidence.last_write)));
        let had_operations = |(signal, written): (Signal, Timestamp)| {
            signal == Signal::Operation && now < written + DORMANT_AFTER
        };
        if reading.signal == Signal::LastModified && remembered.into_iter().any(had_operations) {
            return Some(Outcome::Unknown(Gap::outage(
                "DataHub showed operations for it before, and shows none now",
                "grant VIEW_DATASET_OPERATIONS, or wait for DataHub's index to catch up",
            )));
        }
        if reading.signal != Signal::NewestRow {
            self.best = Some((reading.signal, reading.last_write));
        }
        None
    }

    /// Times close together belong to one crawl.
    fn note_crawls(&mut self, seen: &[Timestamp]) {
        self.crawls.extend(seen);
        self.crawls.sort_unstable();
        self.crawls
            .dedup_by(|later, earlier| *later < *earlier + CRAWL_LENGTH / 2);
        self.crawls
            .drain(..self.crawls.len().saturating_sub(CRAWLS_KEPT));
    }

    /// The lower median, since a gap may span crawls that no pass saw.
    fn crawl_period(&self) -> Option<SignedDuration> {
        let mut gaps: Vec<_> = self
            .crawls
            .windows(2)
            .map(|pair| pair[1].duration_since(pair[0]))
            .collect();
        gaps.sort_unstable();
        gaps.get(gaps.len().checked_sub(1)? / 2).copied()
    }
}
