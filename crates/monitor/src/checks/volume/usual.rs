//! How many rows to expect on a day, from the sound periods around it.

use dataforge_domain::time::Day;

use super::series::Period;
use crate::median::median;

/// With fewer rows than this, even none may be chance.
pub const FEWEST_ROWS: f64 = 20.0;
const COLLAPSED: f64 = 0.5;
/// Below two, so that a repeated load is caught on a slow day too.
const DOUBLED: f64 = 1.75;
const DEVIATIONS: f64 = 4.0;
const WEEKS_FOR_A_PATTERN: usize = 3;
const LEVEL_PERIODS: usize = 14;

pub struct Usual<'a> {
    pub rows: f64,
    /// Until the weekday pattern is known, the least and the most that the day might usually have.
    range: [f64; 2],
    /// The standard deviation of the logarithm of a day's rows.
    spread: f64,
    day: Day,
    history: &'a [Period],
    /// The median of each weekday, counted back from `day`.
    typical: [f64; 7],
}

fn weekday(day: Day, period: &Period) -> usize {
    (day - period.day).rem_euclid(7) as usize
}

impl<'a> Usual<'a> {
    /// `history` ascends.
    pub fn new(history: &'a [Period], day: Day) -> Option<Self> {
        let on = |at: usize| {
            history
                .iter()
                .filter(move |period| weekday(day, period) == at)
                .map(|period| period.rows)
        };
        let recent = || history.iter().rev().take(LEVEL_PERIODS);
        let overall = median(recent().map(|period| period.rows))?;
        let typical: [f64; 7] = std::array::from_fn(|at| median(on(at)).unwrap_or(overall));
        let bounds = |rows: Vec<f64>| {
            [f64::min, f64::max].map(|pick| rows.iter().copied().fold(overall, pick))
        };
        let (rows, range) = match on(0).count() {
            0 => (
                overall,
                bounds(recent().map(|period| period.rows).collect()),
            ),
            1..WEEKS_FOR_A_PATTERN => (typical[0], bounds(on(0).collect())),
            _ => {
                let levels = recent().map(|period| period.rows / typical[weekday(day, period)]);
                let rows =
                    typical[0] * median(levels.filter(|level| level.is_finite())).unwrap_or(1.0);
                (rows, [rows; 2])
            }
        };
        let week_before = |period: &Period| {
            history
                .binary_search_by_key(&(period.day + -7), |earlier| earlier.day)
                .ok()
        };
        let weekly = history
            .iter()
            .filter_map(|period| Some(period.rows / history[week_before(period)?].rows));
        let change = |ratio: f64| Some(ratio.ln().abs()).filter(|change| change.is_finite());
        let successive = || {
            median(
                history
                    .windows(2)
                    .filter_map(|pair| change(pair[1].rows / pair[0].rows)),
            )
        };
        // The median gap between two normal values is 0.954 deviations.
        let spread = median(weekly.filter_map(change))
            .or_else(successive)
            .unwrap_or(0.0)
            / 0.954;
        Some(Self {
            rows,
            range,
            spread,
            day,
            history,
            typical,
        })
    }

    pub fn quietest_weekday(&self) -> f64 {
        self.typical.into_iter().fold(f64::INFINITY, f64::min)
    }

    pub fn can_judge(&self) -> bool {
        self.range[0] >= FEWEST_ROWS
    }

    /// Whether `rows` is in line with `level` times the usual.
    pub fn admits(&self, rows: f64, level: f64) -> bool {
        let ([least, most], swing) = (
            self.range.map(|rows| rows * level),
            (DEVIATIONS * self.spread).exp(),
        );
        let low = (least * COLLAPSED.min(swing.recip())).min(least - DEVIATIONS * least.sqrt());
        let high = (most * DOUBLED.max(swing)).max(most + DEVIATIONS * most.sqrt());
        (low..=high).contains(&rows)
    }

    /// Whether days as extreme are a habit of this table: one in ten, or a peak on this day of the month.
    pub fn has_seen(&self, rows: f64) -> bool {
        let level = rows / self.rows;
        let is_as_extreme = |period: &&Period| {
            let own = period.rows / self.typical[weekday(self.day, period)];
            if level < 1.0 {
                own <= (level * 1.5).min(COLLAPSED)
            } else {
                own >= (level / 1.25).max(DOUBLED)
            }
        };
        let alike: Vec<_> = self.history.iter().filter(is_as_extreme).collect();
        let is_same_date = |period: &&Period| {
            [0, 1]
                .into_iter()
                .any(|on| (period.day + on).date().day() == (self.day + on).date().day())
        };
        alike.len() >= (self.history.len() / 10).max(2)
            || level > 1.0 && alike.iter().any(is_same_date)
    }
}
