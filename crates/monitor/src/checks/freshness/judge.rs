//! Holds a dataset's last write against what is expected of it.

use std::sync::Arc;

use dataforge_domain::{
    Sla, connector,
    time::{self, CLOCK_SKEW, HOUR},
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    evidence::Evidence,
    expectation::{Expectation, grace},
    signal::{self, CatalogEntry, LastWrite, Signal},
};
use crate::{
    Finding, NextLoad, Outcome, Severity, Status, UnknownKind, observed::Cadence, plugin::Heard,
};

const DORMANT_AFTER: SignedDuration = SignedDuration::from_hours(30 * 24);
const CRAWLS_KEPT: usize = 9;
/// A crawl reports a table's schema first and its operations last, up to this much later.
const CRAWL_LENGTH: SignedDuration = HOUR;
/// When passes are further apart than the first, new rows are taken to have come the second before.
const RARE_PASSES: SignedDuration = SignedDuration::from_hours(3);
const BEFORE_A_RARE_PASS: SignedDuration = SignedDuration::from_mins(15);
const GIVE_AN_SLA: &str =
    "give it one with `freshness` in a [[dataset]] rule, or mark it \"static\"";

pub struct Inputs<'a> {
    pub entries: Vec<CatalogEntry<'a>>,
    pub platform: String,
    /// The time of its newest row, where a source and a time column are configured.
    pub newest_row: Option<Timestamp>,
    /// The last write in the log of its Delta or Iceberg table.
    pub logged_write: Option<Timestamp>,
    pub sla: Option<&'a Sla>,
    /// Learned from its history, where there is enough.
    pub cadence: Option<&'a Cadence>,
    pub default_sla: SignedDuration,
    /// False when models reach it only as training data.
    pub flows: bool,
    /// For a view, whether its upstreams are known.
    pub view_has_upstreams: Option<bool>,
    /// For a view with an SLA of its own, the tables that hold its rows: empty if the catalog cannot time them all.
    pub view_tables: Option<Vec<Vec<CatalogEntry<'a>>>>,
    /// The evidence of its unresolved stall.
    pub open: Option<&'a Evidence>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// Whether it had been still for over 30 days at first sight.
    dormant: Option<bool>,
    first_seen: Option<Timestamp>,
    /// The catalog's best signal, and the last write by it.
    best: Option<(Signal, Timestamp)>,
    crawls: Vec<Timestamp>,
    /// The newest row's time, and when that was seen to move forward.
    newest_row: Option<(Timestamp, Option<Timestamp>)>,
    /// When its rows were last looked at, to within an hour.
    #[serde(skip_serializing_if = "Option::is_none")]
    rows_read: Option<Timestamp>,
    /// The last pass that could look found it fresh.
    was_healthy: bool,
}

pub struct Judgement {
    pub outcome: Outcome,
    pub heard: Option<Heard>,
    /// Times that cannot be right.
    pub set_aside: Vec<String>,
}

pub fn judge(inputs: &Inputs, state: &mut State, now: Timestamp) -> Judgement {
    let mut set_aside = Vec::new();
    let mut silent_from = None;
    let from_catalog = signal::best(&inputs.entries, now, &mut set_aside);
    let crawled = inputs
        .entries
        .iter()
        .filter_map(|entry| entry.snapshot.crawled)
        .max();
    let heard = from_catalog
        .as_ref()
        .map(|reading| reading.observed)
        .or(crawled);
    let outcome = match (
        inputs.sla,
        inputs.newest_row,
        inputs.view_has_upstreams,
        from_catalog,
    ) {
        (Some(Sla::Static), ..) => Outcome::exempt("it is marked static"),
        (_, Some(newest), ..) => {
            judge_reading(inputs, state.read_rows(newest, now), state, now, &mut None)
        }
        _ if let Some(written) = inputs.logged_write => {
            let reading = LastWrite::read_now(Signal::TableLog, written, now);
            judge_reading(inputs, reading, state, now, &mut None)
        }
        (_, _, Some(true), _) if let Some(tables) = &inputs.view_tables => {
            match signal::of_view(tables, now) {
                Some(reading) => judge_reading(inputs, reading, state, now, &mut None),
                None => Outcome::unknown(
                    "it is a view, and not every table under it is timed by the catalog",
                    "report those tables' operations, or give the view a `source` and a `time_column`",
                ),
            }
        }
        (_, _, Some(true), _) => Outcome::exempt("it is a view, judged by its upstreams"),
        (_, _, Some(false), _) => Outcome::unknown(
            "it is a view with no known upstreams, and its own time is that of its definition",
            "turn on view lineage in its ingestion",
        ),
        (.., Some(reading)) => judge_reading(inputs, reading, state, now, &mut silent_from),
        (.., None) if !set_aside.is_empty() => Outcome::unknown(
            set_aside.join("; "),
            "fix the time where it is reported to DataHub",
        ),
        (.., None) => Outcome::unknown(
            "no freshness signal: DataHub has no operation and no lastModified time for it",
            connector::remedy(
                connector::for_operations(&inputs.platform),
                "report operations from its pipeline, or give it a `source` and a `time_column` in a \
                 [[dataset]] rule",
            ),
        ),
    };
    if outcome.status() != Status::Unknown {
        state.was_healthy = outcome.status() == Status::Ok;
    }
    Judgement {
        outcome,
        heard: heard.map(|at| Heard { at, silent_from }),
        set_aside,
    }
}

/// Sets `silent_from` if the dataset has an expectation to meet.
fn judge_reading(
    inputs: &Inputs,
    mut reading: LastWrite,
    state: &mut State,
    now: Timestamp,
    silent_from: &mut Option<Timestamp>,
) -> Outcome {
    let first_sight = now.duration_since(reading.last_write) > DORMANT_AFTER;
    // A first sight under a clock that ran ahead does not count.
    if state.first_seen.is_none_or(|seen| seen > now + CLOCK_SKEW) {
        state.dormant.take_if(|_| state.first_seen.is_some());
        state.first_seen = Some(now);
    }
    let is_dormant = *state.dormant.get_or_insert(first_sight) && inputs.open.is_none();
    if let Some(gap) = state.lost_signal(&reading, inputs.open, now) {
        return gap;
    }
    if inputs.view_has_upstreams.is_some() && reading.signal < Signal::TableLog {
        reading.signal = Signal::Upstream;
    }
    state.note_crawls(&reading.crawls);
    // An open incident shows that the default applied, whichever models this pass walked from.
    let is_only_training = !inputs.flows && inputs.open.is_none();
    let cadence = inputs
        .cadence
        .filter(|cadence| cadence.shows_it_is_loaded() || !(is_only_training || is_dormant));
    let expectation = match inputs.sla {
        Some(Sla::Within(sla)) => Expectation::Within(*sla),
        Some(Sla::Scheduled(timetable)) => Expectation::Scheduled(timetable.clone()),
        None if let Some(cadence) = cadence => Expectation::Learned(cadence.clone()),
        None if inputs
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
        _ => Expectation::Within(inputs.default_sla),
    };
    against(expectation, inputs, &reading, state, now, silent_from)
}

fn against(
    expectation: Expectation,
    inputs: &Inputs,
    reading: &LastWrite,
    state: &State,
    now: Timestamp,
    silent_from: &mut Option<Timestamp>,
) -> Outcome {
    let LastWrite {
        signal,
        last_write,
        observed,
        ..
    } = *reading;
    let loaded = state.arrival(reading, &expectation).unwrap_or(last_write);
    let due = expectation.due_after(loaded);
    let is_late = observed > due;
    let unheard_from = expectation.silent_after(observed, reading.is_crawled());
    *silent_from = Some(unheard_from);
    let is_unheard = now > unheard_from;
    let rare_crawl = state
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
            None if inputs.open.is_some_and(|open| open.postdates(reading, now)) => {
                Outcome::unknown(
                    "it has had no new data since its incident, which is dated later than the present time",
                    "check this machine's clock",
                )
            }
            None if reading.is_upper_bound => Outcome::unknown(
                "its lastModified time is that of an operation that brought no data, and no write is on record",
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
    if state.was_healthy && change_is_timely && may_yet_come && !silent {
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
    let next_load = NextLoad {
        due_after: Arc::new(move |time| expectation.due_after(time)),
        observed: if silent { now } else { observed },
    };
    Finding {
        next_load: Some(next_load),
        ..Finding::new(severity, evidence, due)
    }
    .into()
}

impl State {
    /// Whether the last pass that could look went by the table's log.
    pub(super) fn went_by_log(&self) -> bool {
        matches!(self.best, Some((Signal::TableLog, _)))
    }

    /// Whether it has been written since a stall, by the same signal, and within the time allowed then.
    pub(super) fn has_recovered_from(&self, stall: &Evidence, now: Timestamp) -> bool {
        let last_write = match stall.signal {
            Signal::NewestRow => self.newest_row.map(|(newest, _)| newest),
            signal => self
                .best
                .filter(|(best, _)| *best == signal)
                .map(|(_, time)| time),
        };
        let allowed = stall.due.duration_since(stall.last_write);
        last_write
            .is_some_and(|time| time > stall.last_write && now.duration_since(time) <= allowed)
    }

    fn read_rows(&mut self, newest: Timestamp, now: Timestamp) -> LastWrite {
        // Rows that a daily scan finds came some time before it. Dating them at the scan would let
        // the next day's load be missing for a whole day more.
        let unwatched = self.rows_read.map(|read| now.duration_since(read).abs());
        let came_by = match unwatched > Some(RARE_PASSES) {
            true => newest.max(now - BEFORE_A_RARE_PASS),
            false => now,
        };
        if unwatched.is_none_or(|time| time >= HOUR) {
            self.rows_read = Some(now);
        }
        let arrived = self.newest_row.and_then(|(known, arrived)| {
            if newest > known {
                Some(came_by)
            } else {
                arrived.filter(|_| newest == known)
            }
        });
        self.newest_row = Some((newest, arrived));
        LastWrite::read_now(Signal::NewestRow, newest, now)
    }

    /// A nightly batch brings rows that are already hours old. If they came in time, the wait for
    /// the next batch starts when they came.
    fn arrival(&self, reading: &LastWrite, expectation: &Expectation) -> Option<Timestamp> {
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
        reading: &LastWrite,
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
            return Some(Outcome::Unknown(UnknownKind::Outage.because(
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
