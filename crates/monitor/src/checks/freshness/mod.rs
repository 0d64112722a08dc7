//! Catches a dataset that has stopped getting new data, while its models go on scoring.
//!
//! DataHub knows only what it last saw, so age is taken at that observation: a table loaded at
//! 06:00 and crawled each midnight is never late.

mod evidence;
mod expectation;
mod judge;
mod signal;
mod views;

use dataforge_domain::{Asset, Kind, Sla, connector, time::CLOCK_SKEW};
use jiff::Timestamp;

pub use self::{
    evidence::Evidence,
    judge::{Inputs, State, judge},
    signal::CatalogEntry,
};
use self::{
    expectation::Expectation,
    signal::Signal,
    views::{is_view, tables_under},
};
use crate::{
    Outcome, UnknownKind, UnknownReason,
    observed::{Cadence, Observed},
    plugin::{About, Chart, Check, Context, Halt, Need, ReportedFault, Subject},
};

pub struct Freshness;

impl Check for Freshness {
    type State = State;
    type Evidence = Evidence;
    const ABOUT: About = About {
        subjects: &[Kind::Dataset, Kind::Model],
        no_baseline: Some("set `freshness` in its rule, or use `dataforge silence`"),
        settings: &[About::SOURCE, About::TIME_COLUMN],
        ..About::DEFAULT
    };

    fn needs<'a>(subject: &Subject<'a>) -> Vec<Need<'a>> {
        if subject.urn().kind() == Kind::Model {
            return Vec::new();
        }
        let tables = tables_under(subject).into_iter().flatten();
        tables
            .chain([subject.asset])
            .map(Need::Operations)
            .chain([Need::Writes])
            .collect()
    }

    fn evaluate(
        context: &Context,
        state: &mut State,
        unresolved: Option<&ReportedFault<Evidence>>,
    ) -> Result<Option<Outcome>, Halt> {
        let subject = context.subject;
        let config = &subject.config;
        let is_configured = config.freshness.is_some() || subject.time_column().is_some();
        if subject.is_untimed_model() {
            let remedy = "give its log a `source` and a `time_column`";
            let gap = Outcome::unknown("nothing dates its predictions", remedy).required();
            return Ok((is_configured && !config.is_static()).then_some(gap));
        }
        let is_log = subject.urn().kind() == Kind::Model;
        let mut entries = catalog_entries(context, subject.asset)?;
        if subject.is_logged_snapshot() && !is_configured {
            return Ok(Some(Outcome::exempt(
                "it is a snapshot that a training run logged",
            )));
        }
        if !is_log && !subject.asset.has_live_table() {
            let remedy = "ingest it, or correct the lineage that names it";
            return Ok(Some(Outcome::unknown(
                "it is deleted or was never ingested",
                remedy,
            )));
        }
        let of_writes = context.observed().writes.cadence();
        let (newest_row, cadence) = if config.is_static() {
            (None, None)
        } else if let Some(arrivals) = context.arrivals().map_err(about_rows)? {
            let remedy = "check its `source` and `time_column`";
            let untimed =
                || UnknownKind::Unmet.because("no row has a time up to the present", remedy);
            (
                Some(arrivals.newest.ok_or_else(untimed)?),
                Cadence::of_rows(arrivals, of_writes),
            )
        } else {
            let hidden_write = context.hidden_write()?;
            let has_no_write = |entry: &CatalogEntry| {
                !entry
                    .activity
                    .operations
                    .iter()
                    .any(|operation| operation.brings_data())
            };
            if entries.iter().all(has_no_write) {
                entries
                    .iter_mut()
                    .for_each(|entry| entry.hidden_write = hidden_write);
            }
            (None, of_writes)
        };
        let logged_write = match newest_row.is_none() && !config.is_static() {
            true => logged_write(context, state, unresolved)?,
            false => None,
        };
        let view_tables = tables_under(subject).map(|tables| {
            tables
                .into_iter()
                .map(|table| catalog_entries(context, table))
                .collect()
        });
        let inputs = Inputs {
            entries,
            platform: connector::platform(subject.asset),
            newest_row,
            logged_write,
            sla: config.freshness.as_ref(),
            cadence: cadence.as_ref(),
            default_sla: subject.defaults.freshness_sla,
            flows: subject.flows,
            view_has_upstreams: is_view(subject.asset).then(|| !subject.asset.parents().is_empty()),
            view_tables: view_tables.transpose()?,
            open: unresolved.and_then(|fault| fault.evidence.as_ref()),
        };
        let judgement = judge(&inputs, state, context.now);
        judgement
            .set_aside
            .into_iter()
            .for_each(|message| context.warn(message));
        if let Some(heard) = judgement.heard {
            context.note_heard(heard);
        }
        Ok(Some(if is_configured {
            judgement.outcome.required()
        } else {
            judgement.outcome
        }))
    }

    fn rule(subject: &Subject) -> String {
        let expectation = match &subject.config.freshness {
            None => format!("by default {}", subject.defaults.freshness_sla),
            Some(Sla::Static) => "static".to_owned(),
            Some(Sla::Within(sla)) => sla.to_string(),
            Some(Sla::Scheduled(timetable)) => {
                let words = Expectation::Scheduled(timetable.clone()).words();
                format!("{words} {} {:?}", timetable.grace, timetable.skip)
            }
        };
        format!("{expectation} {}", subject.timed_source())
    }

    fn has_recovered_from(state: &State, failed: &Evidence, now: Timestamp) -> bool {
        state.has_recovered_from(failed, now)
    }

    fn charts(_: &State, observed: &Observed, _: Timestamp) -> Vec<Chart> {
        vec![Chart::Writes(observed.writes.times().collect())]
    }
}

/// While a table's log cannot be read, the catalog's weaker signals must not stand in for it.
fn logged_write(
    context: &Context,
    state: &State,
    unresolved: Option<&ReportedFault<Evidence>>,
) -> Result<Option<Timestamp>, Halt> {
    let open = unresolved.and_then(|fault| fault.evidence.as_ref());
    let went_by_log =
        state.went_by_log() || open.is_some_and(|open| open.signal == Signal::TableLog);
    match context.table_log() {
        Ok(Some(log)) => Ok(log
            .last_write
            .filter(|time| *time <= context.now + CLOCK_SKEW)),
        // Counting fails with the reason, unless the source is no such table any more.
        Ok(None) if went_by_log && context.subject.source.is_some() => {
            context.count_all_rows().map(|()| None).map_err(about_rows)
        }
        Err(Halt::Unknown(_)) if !went_by_log => Ok(None),
        other => other.map(|_| None).map_err(about_rows),
    }
}

/// One for each live sibling.
fn catalog_entries<'a>(
    context: &Context<'a>,
    asset: Asset<'a>,
) -> Result<Vec<CatalogEntry<'a>>, UnknownReason> {
    if let Some(reason) = asset.unreadable() {
        return Err(UnknownReason::unreadable(reason));
    }
    let mut entries = Vec::new();
    for (urn, snapshot) in asset.snapshots() {
        entries.extend(context.activity(urn)?.map(|activity| CatalogEntry {
            activity,
            snapshot,
            hidden_write: None,
            is_read: context.subject.read_members.contains(&urn),
        }));
    }
    Ok(entries)
}

fn about_rows(mut halt: Halt) -> Halt {
    if let Halt::Unknown(unknown) = &mut halt {
        unknown.reason.insert_str(0, "its rows could not be read: ");
    }
    halt
}
