//! Goes through the recent periods in order, each judged by the sound ones before it.

use std::collections::BTreeMap;

use dataforge_domain::time::Day;
use jiff::Timestamp;

use super::{
    evidence::{Evidence, Spell},
    holidays,
    series::{DAYS_JUDGED, DAYS_NEEDED, FEWEST_PERIODS, Period, Series, Shape},
    state::State,
    usual::{FEWEST_ROWS, Usual},
};
use crate::{UnknownKind, UnknownReason};

const HISTORY_PERIODS: usize = 56;
/// A single day with this share of its usual rows, or more, is a slight dip.
const SLIGHT_DIP: f64 = 1.0 / 3.0;
/// A later day makes up for a spell when it leaves no more than this share of the difference.
const MADE_UP: f64 = 0.35;

/// The spells that are failing. `told` is the evidence of an unresolved fault.
pub fn find_spells(
    state: &mut State,
    series: &Series,
    told: Option<&Evidence>,
    now: Timestamp,
) -> Result<Vec<Spell>, UnknownReason> {
    let basis = series.basis.words();
    let Some(newest) = series
        .periods
        .last()
        .map(|period| period.day)
        .filter(|_| series.is_long_enough())
    else {
        return Err(UnknownKind::NotYet.because(
            format!("it needs 14 days of history, going by {basis}"),
            "wait for more",
        ));
    };
    if series.is_outdated(now) {
        let reason = format!("{basis} end on {}", newest.date());
        return Err(UnknownKind::Uncovered.because(
            reason,
            "profile it again, or give it a `source` and a `time_column`",
        ));
    }
    let oldest = series.periods[0].day;
    let recent = newest + (1 - DAYS_JUDGED);
    // A lost state no longer knows which older days failed, but the incident knows where to start.
    let spells = told.into_iter().flat_map(|told| &told.spells);
    let start = spells
        .map(|spell| Day::on(spell.first))
        .fold(recent, Day::min);
    let remembered = state.failing.split_off(&start);
    state.failing.retain(|day, _| *day >= oldest);
    state.balanced.retain(|day| *day >= oldest);
    state.accepted.retain(|spell| Day::on(spell.last) >= oldest);

    state.quiet.clear();
    let (mut spells, last) = review(start, series, state, remembered);
    let Some(is_failing) = last else {
        let reason = format!("it usually has under {FEWEST_ROWS} rows a day, too few to judge");
        return Err(UnknownKind::Uncovered
            .because(reason, "none: chance alone could make such a day empty"));
    };
    // The next load of a table that is replaced whole repairs it.
    let kept = if series.shape == Shape::Size {
        usize::from(is_failing)
    } else {
        spells.len()
    };
    spells.drain(..spells.len() - kept);
    spells.retain(|spell| Day::on(spell.last) >= recent);
    Ok(spells)
}

/// The spells from `start` on, and whether the last period that could be judged failed.
fn review(
    start: Day,
    series: &Series,
    state: &mut State,
    remembered: BTreeMap<Day, Day>,
) -> (Vec<Spell>, Option<bool>) {
    let (earlier, recent) = series
        .periods
        .split_at(series.periods.partition_point(|period| period.day < start));
    let history = earlier
        .iter()
        .filter(|period| period.rows >= 0.0 && !state.leaves_out(period.day))
        .copied()
        .collect();
    let mut review = Review {
        series,
        state,
        remembered,
        history,
        spells: Vec::new(),
        last: None,
        accepted_level: None,
    };
    recent.iter().for_each(|period| review.take(*period));
    (
        review.spells.into_iter().map(|(spell, _)| spell).collect(),
        review.last,
    )
}

struct Review<'a> {
    series: &'a Series,
    state: &'a mut State,
    /// What earlier passes found of these periods.
    remembered: BTreeMap<Day, Day>,
    history: Vec<Period>,
    /// Each with the rows that it has had beyond the usual.
    spells: Vec<(Spell, f64)>,
    /// Whether the last period that could be judged failed.
    last: Option<bool>,
    /// While the periods go on like an accepted spell: its index, and its multiple of the usual.
    accepted_level: Option<(usize, f64)>,
}

impl Review<'_> {
    fn take(&mut self, period: Period) {
        if self.state.balanced.contains(&period.day) {
            return;
        }
        let is_plain = self.spells.is_empty()
            && self.state.accepted.is_empty()
            && self.is_like_last_week(period);
        if is_plain {
            return self.pass(period);
        }
        // A day with too short a past is judged with the days after it, and only for being empty.
        let is_early = period.day - self.series.periods[0].day < DAYS_NEEDED
            || self.history.len() < FEWEST_PERIODS;
        let later = self
            .series
            .periods
            .iter()
            .filter(|later| is_early && later.day > period.day);
        let known = &self.history[self.history.len().saturating_sub(HISTORY_PERIODS)..];
        let history: Vec<_> = known
            .iter()
            .chain(later.take(DAYS_JUDGED as usize))
            .copied()
            .collect();
        let Some(usual) = Usual::new(&history, period.day) else {
            return;
        };
        if self.is_accepted(period, &usual) || self.makes_up(period, &usual) {
            return;
        }
        if period.is_truncation && !is_early {
            self.fail(period, &usual);
        } else if period.rows < 0.0 {
            // Old rows were cleared out, which hides how many came.
        } else if !usual.can_judge() {
            self.history.push(period);
        } else if period.rows > 0.0 && (is_early || usual.admits(period.rows, 1.0))
            || usual.has_seen(period.rows)
            || self.is_like_last_week(period)
        {
            self.excuse_slight_dip();
            self.pass(period);
        } else if self.is_holiday(period, &usual) {
            self.state.quiet.push(spell_of(period, &usual));
            self.last = Some(false);
        } else {
            self.fail(period, &usual);
        }
    }

    /// A collapse that began earlier is not ended by a holiday.
    fn is_holiday(&self, period: Period, usual: &Usual) -> bool {
        let last_holiday = self.state.quiet.last().map(|spell| Day::on(spell.last));
        self.series.shape != Shape::Size
            && self.last != Some(true)
            && holidays::explains(period, usual, last_holiday)
    }

    /// Bad weather or a local event takes a day below half, and the next is as usual. No backfill
    /// will come for it.
    fn excuse_slight_dip(&mut self) {
        let is_slight = |(spell, _): &mut (Spell, f64)| {
            spell.first == spell.last
                && spell.is_short()
                && spell.rows as f64 >= SLIGHT_DIP * spell.expected as f64
        };
        if self.series.shape == Shape::Dated
            && let Some((spell, _)) = self.spells.pop_if(is_slight)
        {
            self.state.failing.remove(&Day::on(spell.first));
            self.state.quiet.push(spell);
        }
    }

    fn is_like_last_week(&self, period: Period) -> bool {
        let before = self
            .history
            .iter()
            .rev()
            .take(7)
            .find(|before| period.day - before.day == 7);
        before.is_some_and(|before| {
            before.rows >= FEWEST_ROWS && (0.8..1.25).contains(&(period.rows / before.rows))
        })
    }

    /// An accepted spell lasts for as long as the periods after it keep to its level. One empty
    /// day is no new level.
    fn is_accepted(&mut self, period: Period, usual: &Usual) -> bool {
        let (date, accepted) = (period.day.date(), &mut self.state.accepted);
        let covers = |spell: &Spell| {
            let has_shrunk_since =
                date == spell.last && spell.rows > 0 && period.rows < spell.rows as f64 / 2.0;
            (spell.first..=spell.last).contains(&date) && !has_shrunk_since
        };
        let goes_on = |&(_, level): &(usize, f64)| {
            usual.admits(period.rows, level)
                && (period.rows > 0.0 || level == 0.0)
                && !usual.admits(period.rows, 1.0)
        };
        if let Some(at) = accepted.iter().rposition(covers) {
            let is_level = period.rows > 0.0
                || period.rows == 0.0 && period.day - Day::on(accepted[at].first) >= 2;
            if usual.can_judge() {
                self.accepted_level = is_level.then_some((at, period.rows / usual.rows));
            }
        } else if !usual.can_judge() {
            return false;
        } else if let Some((at, _)) = self.accepted_level.filter(goes_on) {
            (accepted[at].last, accepted[at].rows) = (date, period.rows as i64);
        } else {
            self.accepted_level = None;
            return false;
        }
        self.pass(period);
        true
    }

    fn makes_up(&mut self, period: Period, usual: &Usual) -> bool {
        let cancels = |(_, excess): &mut (Spell, f64)| {
            self.series.shape == Shape::Added
                && (*excess + period.rows - usual.rows).abs() <= MADE_UP * excess.abs()
        };
        let Some((spell, _)) = self.spells.pop_if(cancels) else {
            return false;
        };
        let days = self
            .state
            .failing
            .split_off(&Day::on(spell.first))
            .into_keys();
        self.state.balanced.extend(days.chain([period.day]));
        self.last = Some(false);
        true
    }

    fn pass(&mut self, period: Period) {
        self.history.extend((period.rows >= 0.0).then_some(period));
        self.last = Some(false);
    }

    fn fail(&mut self, period: Period, usual: &Usual) {
        let began = self
            .remembered
            .get(&period.day)
            .filter(|_| self.last.is_none())
            .unwrap_or(&period.day);
        let mut spell = Spell {
            first: began.date(),
            ..spell_of(period, usual)
        };
        let mut excess = period.rows - usual.rows;
        let goes_on = |(last, _): &mut (Spell, f64)| {
            self.last == Some(true) && last.is_short() == spell.is_short()
        };
        if let Some((earlier, so_far)) = self.spells.pop_if(goes_on) {
            (spell.first, excess) = (earlier.first, excess + so_far);
        }
        self.state.failing.insert(period.day, Day::on(spell.first));
        self.spells.push((spell, excess));
        self.last = Some(true);
    }
}

fn spell_of(period: Period, usual: &Usual) -> Spell {
    Spell {
        first: period.day.date(),
        last: period.day.date(),
        rows: period.rows as i64,
        expected: usual.rows.round() as i64,
    }
}
