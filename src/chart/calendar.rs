//! A horizontal axis of days, on which a day without a figure leaves a gap.

use jiff::{Timestamp, civil::Date};

use super::{Tick, Tip, line, rectangle};
use crate::domain::time::{DAY, Day};

const TICKS: i32 = 4;

#[derive(Clone, Copy)]
pub struct Calendar {
    first: Day,
    days: i32,
}

impl Calendar {
    /// From the first of `dates` to the last, but no more than the last `longest` days.
    pub fn spanning(dates: impl IntoIterator<Item = Date>, longest: i32) -> Option<Self> {
        let days: Vec<_> = dates.into_iter().map(Day::on).collect();
        let last = *days.iter().max()?;
        let days = (last - *days.iter().min()? + 1).min(longest);
        Some(Self {
            first: last + (1 - days),
            days,
        })
    }

    pub fn holds(self, date: Date) -> bool {
        (0..self.days).contains(&(Day::on(date) - self.first))
    }

    /// How wide a day is.
    pub fn width(self) -> f64 {
        100.0 / f64::from(self.days)
    }

    pub fn left(self, date: Date) -> f64 {
        f64::from(Day::on(date) - self.first) * self.width()
    }

    pub fn middle(self, date: Date) -> f64 {
        self.left(date) + self.width() / 2.0
    }

    /// `None` for a time that is off the axis.
    pub fn x(self, time: Timestamp) -> Option<f64> {
        let days = time
            .duration_since(self.first.start())
            .div_duration_f64(DAY);
        Some(days * self.width()).filter(|x| (0.0..=100.0).contains(x))
    }

    /// Evenly spaced, back from the last day.
    pub fn ticks(self) -> Vec<Tick> {
        let step = ((self.days - 1) as usize).div_ceil(TICKS as usize).max(1);
        let dates = (0..self.days)
            .rev()
            .step_by(step)
            .map(|day| (self.first + day).date());
        let tick = |date: Date| Tick {
            at: self.middle(date),
            label: date.strftime("%b %-d").to_string(),
        };
        dates.map(tick).collect()
    }

    pub fn tip(self, date: Date, text: &str) -> Tip {
        Tip {
            left: self.left(date),
            width: self.width(),
            text: format!("{date}: {text}"),
        }
    }

    /// A line through each day's `y`, which breaks where a day is missing. Days come in order.
    pub fn line(self, days: &[(Date, f64)]) -> String {
        (days.chunk_by(|(before, _), (after, _)| Day::on(*after) - Day::on(*before) == 1))
            .map(|run| line(run.iter().map(|(date, y)| (self.middle(*date), *y))))
            .collect()
    }

    /// A block for each day, between a top and a bottom. `fill` is the share of the day that it takes.
    pub fn blocks(self, days: impl IntoIterator<Item = (Date, f64, f64)>, fill: f64) -> String {
        let width = self.width() * fill;
        let inset = self.width() * (1.0 - fill) / 2.0;
        (days.into_iter())
            .map(|(date, top, bottom)| rectangle(self.left(date) + inset, width, top, bottom))
            .collect()
    }
}
