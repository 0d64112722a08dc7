//! Whether the two sides cover the same hours of the day and kinds of day. Where they do not, the
//! uncovered rows could have held anything, and the rule allows for the worst.

use dataforge_adapters::{Periods, Profile, TimeRange};
use jiff::Timestamp;

use super::calendar::{DAY, HOUR, Slot};
use super::{Share, Skip};

/// With more of the rows unmatched than this, finding nothing no longer shows health.
const MOST_UNMATCHED: f64 = 0.3;
/// The rows that chance leaves between the ends of a complete window and its first and last row.
const ROWS_AT_THE_ENDS: f64 = 4.0;

/// How far a share can move merely because the sides cover different times.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Slack {
    /// The share of rows that have no counterpart on the other side.
    pub unmatched: f64,
    /// The most by which any time weighs more in the current data than in the reference.
    most_weight: f64,
    /// Set when so much is unmatched that only a gross change can be found.
    pub blind: Option<Skip>,
}

impl Slack {
    const NONE: Self = Self {
        unmatched: 0.0,
        most_weight: 1.0,
        blind: None,
    };

    pub fn new(reference: &Periods, current: &Periods) -> Self {
        let rows = |side: &Periods| side.rows.iter().sum::<u64>() as f64;
        let mut hours = if knows_each_hour(reference, current) {
            Self::NONE
        } else {
            Self::of_hours(reference, current)
        };
        hours.unmatched =
            (hours.unmatched - ROWS_AT_THE_ENDS / rows(reference).min(rows(current))).max(0.0);
        let days = Self::of_days(reference, current);
        let skip = if hours.unmatched >= days.unmatched {
            Skip::PartOfDay
        } else {
            Skip::OtherDays
        };
        let unmatched = 1.0 - (1.0 - hours.unmatched) * (1.0 - days.unmatched);
        let most_weight = hours.most_weight * days.most_weight;
        Self {
            unmatched,
            most_weight,
            blind: (unmatched > MOST_UNMATCHED).then_some(skip),
        }
    }

    /// Compares the mixes of hours that the sides would have if rows came at their usual rates.
    fn of_hours(reference: &Periods, current: &Periods) -> Self {
        let (before, after) = (passes(reference), passes(current));
        let rate = |hour: usize| {
            (reference.hours[hour] + current.hours[hour]) as f64
                / (before[hour] + after[hour]).max(1.0)
        };
        let mix = |passes: [f64; 24]| {
            let rows: [f64; 24] = std::array::from_fn(|hour| passes[hour] * rate(hour));
            let total = rows.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            rows.map(|rows| rows / total)
        };
        let pairs = mix(before)
            .into_iter()
            .zip(mix(after))
            .filter(|(was, now)| now > was);
        let (unmatched, most_weight) = pairs.fold((0.0, 1.0), |(sum, most), (was, now)| {
            (sum + now - was, f64::max(most, now / was))
        });
        Self {
            unmatched,
            most_weight,
            blind: None,
        }
    }

    /// A reference with both weekdays and weekends shows their difference as swing. One that lacks
    /// a kind of day says nothing about it.
    fn of_days(reference: &Periods, current: &Periods) -> Self {
        let unmatched = match weekend_share(reference).zip(weekend_share(current)) {
            Some((0.0, now)) => now,
            Some((1.0, now)) => 1.0 - now,
            _ => 0.0,
        };
        Self {
            unmatched,
            most_weight: if unmatched > 0.0 { f64::INFINITY } else { 1.0 },
            blind: None,
        }
    }

    /// The reference's share, moved towards the current one as far as the coverage could explain.
    pub fn excuse(&self, reference: Share, current: Share) -> Share {
        if self.unmatched == 0.0 {
            return reference;
        }
        let gain = |share: f64| match self.most_weight {
            f64::INFINITY => self.unmatched,
            weight => self.unmatched.min(share * (weight - 1.0)),
        };
        let was = reference.rate();
        Share::from_rate(
            current.rate().clamp(was - gain(1.0 - was), was + gain(was)),
            reference.rows,
        )
    }

    /// The same for a whole distribution.
    pub fn excuse_all(&self, reference: &[f64], current: &[f64]) -> Vec<f64> {
        let scale = reference.iter().sum::<f64>() / current.iter().sum::<f64>().max(1.0);
        let gaps = || {
            reference
                .iter()
                .zip(current)
                .map(|(was, now)| now * scale - was)
        };
        let moved = gaps().map(f64::abs).sum::<f64>() / 2.0;
        let excused = if moved > 0.0 {
            (self.unmatched * reference.iter().sum::<f64>() / moved).min(1.0)
        } else {
            0.0
        };
        reference
            .iter()
            .zip(gaps())
            .map(|(was, gap)| was + excused * gap)
            .collect()
    }
}

/// Whether the reference is a history of hours that has seen nearly all of the current data's hours
/// of the day on two days at least. Each hour is then forecast from its like.
fn knows_each_hour(reference: &Periods, current: &Periods) -> bool {
    let mut days_seen = [0; 24];
    for start in &reference.starts {
        days_seen[usize::from(Slot::at(start.as_second()).hour)] += 1;
    }
    let rows_by_hour = current.hours.iter().zip(days_seen);
    let unknown: u64 = rows_by_hour
        .filter(|(_, days)| *days < 2)
        .map(|(rows, _)| rows)
        .sum();
    reference.step.as_secs() < DAY && unknown * 50 <= current.hours.iter().sum()
}

/// How often each hour of the day comes round between a side's first and last row.
fn passes(side: &Periods) -> [f64; 24] {
    let (first, last) = (
        side.oldest.as_second().div_euclid(HOUR),
        side.newest.as_second().div_euclid(HOUR),
    );
    std::array::from_fn(|hour| {
        ((last - hour as i64).div_euclid(24) - (first - 1 - hour as i64).div_euclid(24)) as f64
    })
}

fn weekend_share(side: &Periods) -> Option<f64> {
    let is_weekend = |start: &Timestamp| Slot::at(start.as_second()).is_weekend();
    let weekend: u64 = side
        .starts
        .iter()
        .zip(&side.rows)
        .filter(|(start, _)| is_weekend(start))
        .map(|(_, n)| n)
        .sum();
    (side.step.as_secs() <= DAY).then(|| Share::new(weekend, side.rows.iter().sum()).rate())
}

/// The whole days to keep of current data that starts or stops part-way through one. `None` when
/// there is nothing to gain by cutting it, or not one whole day to keep.
pub fn complete_window(reference: &Profile, current: &Profile) -> Option<TimeRange> {
    const WORTH_CUTTING: f64 = 0.02;
    let (all_rows, reference, current) = (
        current.rows as f64,
        reference.periods.as_ref()?,
        current.periods.as_ref()?,
    );
    let rows = current.rows.iter().sum::<u64>() as f64;
    // A cut also drops the rows without a time, and many of those are a finding.
    if rows < 0.99 * all_rows
        || knows_each_hour(reference, current)
        || Slack::of_hours(reference, current).unmatched < WORTH_CUTTING + ROWS_AT_THE_ENDS / rows
    {
        return None;
    }
    let first = current.oldest.as_second().div_euclid(HOUR);
    let after_last = current.newest.as_second().div_euclid(HOUR) + 1;
    let busy = |hour: i64| reference.hours[hour.rem_euclid(24) as usize] > 0;
    // Hours in which no rows ever come belong to the data on either end.
    let start = (first - 23..first)
        .rev()
        .find(|&hour| busy(hour))
        .map_or(first, |hour| hour + 1);
    let end = (after_last..after_last + 23)
        .find(|&hour| busy(hour))
        .unwrap_or(after_last);
    let days = (end - start) / 24;
    // Keep calendar days where that loses none; else count from the start, as it is the newest day
    // that is still being written.
    let midnight = (start + 23).div_euclid(24) * 24;
    let start = if midnight + days * 24 <= end {
        midnight
    } else {
        start
    };
    let at = |hour: i64| Timestamp::from_second(hour * HOUR).ok();
    (days > 0).then_some(TimeRange {
        start: at(start)?,
        end: at(start + days * 24)?,
    })
}

/// The reference's last week, when the current data is too small a part of a day to be held against
/// whole days and follows soon after. Counted by itself, that week is a history of hours.
pub fn last_week(reference: &Profile, current: &Profile) -> Option<TimeRange> {
    const LONGEST_GAP: i64 = 3 * DAY;
    let reference = reference.periods.as_ref()?;
    let current = current.periods.as_ref()?;
    let end = (reference.newest.as_second().div_euclid(HOUR) + 1) * HOUR;
    let is_wanted = reference.step.as_secs() > HOUR
        && (-HOUR..=LONGEST_GAP).contains(&(current.oldest.as_second() - end))
        && Slack::new(reference, current).blind == Some(Skip::PartOfDay);
    is_wanted.then_some(TimeRange {
        start: Timestamp::from_second(end - 7 * DAY).ok()?,
        end: Timestamp::from_second(end).ok()?,
    })
}
