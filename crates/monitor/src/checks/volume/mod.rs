//! Catches a job that runs on time and loads nothing, far too little, or everything twice.
//!
//! Each recent day is judged against the dataset's own history, which failing days stay out of. So
//! an empty day is found although later days loaded, and a lasting collapse never becomes usual.

mod evidence;
mod holidays;
mod review;
mod series;
mod state;
mod usual;
mod whole_rows;

use dataforge_domain::{Kind, Sla, text, time::Day};
use jiff::Timestamp;

use self::{
    evidence::{Evidence, Spell},
    series::{Basis, Series, Shape},
    state::State,
    whole_rows::RowFault,
};
use crate::{
    Describe, Finding, Outcome, ResolveReason, Severity, UnknownReason,
    observed::Observed,
    plugin::{
        About, BaselineChange, Chart, Check, Context, DayRows, Halt, Need, ReportedFault, Subject,
    },
};

pub struct Volume;

impl Check for Volume {
    type State = State;
    type Evidence = Evidence;
    const ABOUT: About = About {
        subjects: &[Kind::Dataset, Kind::Model],
        settings: &[About::SOURCE, About::TIME_COLUMN],
        ..About::DEFAULT
    };

    fn needs<'a>(subject: &Subject<'a>) -> Vec<Need<'a>> {
        match subject.time_column() {
            Some(_) => Vec::new(),
            None if subject.is_untimed_model() => Vec::new(),
            None => vec![Need::Writes, Need::Profiles],
        }
    }

    fn evaluate(
        context: &Context,
        state: &mut State,
        unresolved: Option<&ReportedFault<Evidence>>,
    ) -> Result<Option<Outcome>, Halt> {
        let subject = context.subject;
        if subject.config.is_static() {
            let is_counted = subject.source.is_some() || has_counts(context, state);
            return Ok(is_counted.then(|| Outcome::exempt("it is marked static")));
        }
        let Some(series) = best_series(context, state)? else {
            return Ok(None);
        };
        let told = unresolved.and_then(|fault| fault.evidence.as_ref());
        if let Some(told) = told.filter(|told| told.basis < series.basis) {
            return Ok(Some(Outcome::unknown(
                format!(
                    "its open incident goes by {}, which can no longer be had",
                    told.basis.words()
                ),
                "restore them, or run `dataforge accept`",
            )));
        }
        let (mut row_faults, kept_since) =
            whole_rows::present(context)?.unwrap_or((Vec::new(), Timestamp::MAX));
        let parts: Vec<_> = row_faults.iter().map(RowFault::part).collect();
        state.accepted_parts.retain(|part| parts.contains(part));
        row_faults.retain(|fault| !state.accepted_parts.contains(&fault.part()));
        let mut evidence = match failing_days(&series, state, told, context.now) {
            Err(reason) if row_faults.is_empty() => return Err(reason.into()),
            Err(_) => Evidence::new(series.basis, series.shape, Vec::new()),
            Ok(evidence) => evidence,
        };
        evidence.row_faults = row_faults;
        if let Some(first) = state.quiet.first() {
            let mut quiet = Evidence::new(series.basis, series.shape, state.quiet.clone());
            quiet.is_quiet = true;
            context.note(Finding::new(
                Severity::Info,
                quiet,
                Day::on(first.first).start(),
            ));
        }
        let (since, signature) = match (evidence.spells.last(), evidence.row_faults.first()) {
            (Some(newest), _) => (
                Day::on(newest.first).start().min(context.now),
                format!("{} {:.0e}", newest.last, newest.rows),
            ),
            (None, Some(fault)) => (fault.since(), String::new()),
            (None, None) => {
                return Ok(Some(as_usual(
                    &series,
                    state,
                    unresolved,
                    kept_since,
                    context.now,
                )));
            }
        };
        let is_empty = evidence.spells.iter().any(|spell| spell.rows <= 0);
        let severity = if is_empty {
            Severity::Critical
        } else {
            Severity::Warn
        };
        Ok(Some(
            Finding {
                signature,
                ..Finding::new(severity, evidence, since)
            }
            .into(),
        ))
    }

    fn rebase(
        context: &Context,
        state: &mut State,
        change: BaselineChange<Evidence>,
    ) -> Result<Option<String>, Halt> {
        match change {
            BaselineChange::Accept(ReportedFault {
                evidence: Some(seen),
                ..
            }) => {
                state
                    .accepted_parts
                    .extend(seen.row_faults.iter().map(RowFault::part));
                let Some(series) = best_series(context, state)?.filter(|_| !seen.spells.is_empty())
                else {
                    return Ok(None);
                };
                let mut spells = failing_days(&series, state, None, context.now)?.spells;
                let seen = seen.fault();
                spells.retain(|spell| seen.contains(&spell.part()));
                state.accept_spells(spells);
                Ok(None)
            }
            BaselineChange::AcceptPresent(unresolved) => {
                let is_open = unresolved.is_some();
                let (row_faults, _) = whole_rows::present(context)?.unzip();
                state
                    .accepted_parts
                    .extend(row_faults.iter().flatten().map(RowFault::part));
                // With no counts at all, the acceptance is read from the incident once they are back.
                let is_counted = has_counts(context, state);
                let told = unresolved.and_then(|fault| fault.evidence.filter(|_| is_counted));
                let spells = match told {
                    Some(told) if state.standing.is_empty() => told.spells,
                    _ => state.standing.clone(),
                };
                let days = text::list(spells.iter().map(|spell| spell.first.to_string()), 4);
                state.accept_spells(spells);
                Ok(match days.is_empty() {
                    true => is_open.then(|| "its row counts".to_owned()),
                    false => Some(format!("the row counts from {days}")),
                })
            }
            _ => Ok(None),
        }
    }

    fn has_baseline(state: &State) -> bool {
        state.basis.is_some()
    }

    fn rule(subject: &Subject) -> String {
        let source = subject.source.as_ref().map_or("", |names| &names.source);
        let is_static = subject.config.is_static();
        format!(
            "{source} {} {is_static} {:?}",
            subject.timed_source(),
            days_off(subject)
        )
    }

    fn charts(state: &State, observed: &Observed, now: Timestamp) -> Vec<Chart> {
        let series = state
            .basis
            .and_then(|basis| series_by(basis, observed, state, now));
        let days = series
            .iter()
            .flat_map(|series| &series.periods)
            .map(|period| DayRows {
                date: period.day.date(),
                rows: period.rows as i64,
                is_failing: state.is_failing(period.day),
            });
        vec![Chart::RowsByDay(days.collect())]
    }
}

/// The outcome when nothing fails. Faults of whole rows have been looked for since `kept_since`.
fn as_usual(
    series: &Series,
    state: &State,
    unresolved: Option<&ReportedFault<Evidence>>,
    kept_since: Timestamp,
    now: Timestamp,
) -> Outcome {
    let told = unresolved.and_then(|fault| fault.evidence.as_ref());
    let stop = told.and_then(|told| told.row_faults.iter().find(|fault| fault.is_stop()));
    let mut spells = told.into_iter().flat_map(|told| &told.spells);
    match stop {
        _ if spells.any(|spell| state.quiet.iter().any(|quiet| quiet.first == spell.first)) => {
            Outcome::Clear(
                ResolveReason::Moved,
                "it was one quiet day, and the next was as usual".to_owned(),
            )
        }
        Some(stop) if stop.is_retired(now) => Outcome::Clear(
            ResolveReason::Moved,
            "the segment has had no rows for 14 days, so it is taken to be retired".to_owned(),
        ),
        Some(_) if unresolved.is_some_and(|fault| fault.reported_at < kept_since) => {
            Outcome::unknown(
                "this state does not know which segment its open incident is about",
                "run `dataforge accept` once the segment is back",
            )
        }
        _ => Outcome::healthy(format!(
            "its recent row counts are as usual, going by {}",
            series.basis.words()
        )),
    }
}

fn days_off(subject: &Subject) -> Vec<jiff::civil::Date> {
    match &subject.config.freshness {
        Some(Sla::Scheduled(timetable)) => timetable.skip.to_vec(),
        _ => Vec::new(),
    }
}

fn failing_days(
    series: &Series,
    state: &mut State,
    told: Option<&Evidence>,
    now: Timestamp,
) -> Result<Evidence, UnknownReason> {
    state.basis = Some(series.basis);
    let (shape, spells): (_, Vec<Spell>) =
        match state.emptied().filter(|_| series.basis == Basis::Timeline) {
            Some(spell) => (Shape::Size, vec![spell]),
            None => (series.shape, review::find_spells(state, series, told, now)?),
        };
    state.standing.clone_from(&spells);
    Ok(Evidence::new(series.basis, shape, spells))
}

/// Whether anything counts its rows, even if that cannot be read now.
fn has_counts(context: &Context, state: &mut State) -> bool {
    !matches!(best_series(context, state), Ok(None))
}

/// The first basis that has enough history, else the first. One that cannot be read now is not
/// passed over, or an outage would change what is judged. `None` when nothing counts its rows.
fn best_series(context: &Context, state: &mut State) -> Result<Option<Series>, Halt> {
    let Context { subject, now, .. } = *context;
    // The rules that match an unreadable entity are not known.
    if subject.asset.unreadable().is_some() || subject.is_untimed_model() {
        return Ok(None);
    }
    let mut best = None;
    if let Some(arrivals) = context.arrivals()? {
        arrivals.rows.inspect(|rows| state.note_rows(*rows, now));
        best = series_by(Basis::Timeline, context.observed(), state, now);
    } else {
        context.profiles()?;
        let is_usable = |series: &Series| series.is_long_enough() && !series.is_outdated(now);
        for basis in [Basis::Profiles, Basis::Operations, Basis::Total] {
            if best.as_ref().is_some_and(is_usable)
                || (basis == Basis::Total && subject.source.is_none())
            {
                break;
            }
            if basis == Basis::Total {
                context.count_all_rows()?;
            }
            let series = series_by(basis, context.observed(), state, now);
            if best.is_none() || series.as_ref().is_some_and(is_usable) {
                best = series;
            }
        }
    }
    let days_off = days_off(subject);
    if let Some(series) = &mut best {
        series
            .periods
            .retain(|period| !days_off.contains(&period.day.date()));
    }
    Ok(best)
}

/// `None` when nothing is known on that basis.
fn series_by(basis: Basis, observed: &Observed, state: &State, now: Timestamp) -> Option<Series> {
    let writes = &observed.writes;
    let totals = match basis {
        Basis::Timeline => return Some(Series::of_arrivals(observed.arrivals()?, now)),
        Basis::Operations => {
            return writes
                .counts_rows()
                .then(|| Series::of_inserts(writes.inserted()));
        }
        Basis::Profiles => &observed.profiled.as_ref()?.totals,
        Basis::Total => &observed.counted.totals,
    };
    totals.last()?;
    Some(Series::of_totals(basis, totals, |day| {
        state.leaves_out(day)
    }))
}
