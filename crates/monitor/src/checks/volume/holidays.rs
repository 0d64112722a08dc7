//! Tells a day that was quiet or busy because people were off from a load that went wrong.

use dataforge_domain::time::Day;
use jiff::civil::{Date, Weekday, date};

use super::{
    series::Period,
    usual::{FEWEST_ROWS, Usual},
};

/// Even a holiday brings this share of the usual rows, where anything is open.
const LEAST_ON_A_HOLIDAY: f64 = 0.15;
/// A holiday may also bring this many times the usual rows, as Black Friday does to a shop.
const MOST_ON_A_HOLIDAY: f64 = 4.0;
/// A day is like a weekend if its rows are within this factor of the quietest weekday's.
const LIKE_A_WEEKEND: f64 = 1.5;

/// Whether a day with too few or too many rows looks like a holiday. `last_holiday` is the one before it.
pub fn explains(period: Period, usual: &Usual, last_holiday: Option<Day>) -> bool {
    let weekend = usual.quietest_weekday();
    let date = period.day.date();
    if period.rows >= usual.rows {
        return is_widely_kept(date) && period.rows <= MOST_ON_A_HOLIDAY * usual.rows;
    }
    if is_widely_kept(date) {
        let may_be_closed = weekend < LEAST_ON_A_HOLIDAY * usual.rows
            || matches!((date.month(), date.day()), (12, 25) | (1, 1));
        return may_be_closed || period.rows >= LEAST_ON_A_HOLIDAY * usual.rows;
    }
    // Every country has holidays of its own. They come singly, and look like its weekends.
    let is_alone = last_holiday.is_none_or(|last| period.day - last > 2);
    let ratio = period.rows / weekend;
    is_alone && weekend >= FEWEST_ROWS && (1.0 / LIKE_A_WEEKEND..=LIKE_A_WEEKEND).contains(&ratio)
}

/// The turn of the year, Easter and 1 May, and the main holidays of the United States.
fn is_widely_kept(day: Date) -> bool {
    let after_easter = Day::on(day) - Day::on(easter(day.year()));
    (-2..=1).contains(&after_easter)
        || matches!(
            (day.month(), day.day(), day.weekday()),
            (12, 24..=26 | 31, _)
                | (1, 1..=2, _)
                | (5, 1, _)
                | (7, 4, _)
                | (5, 25.., Weekday::Monday)
                | (9, ..=7, Weekday::Monday)
                | (11, 22..=28, Weekday::Thursday)
                | (11, 23..=29, Weekday::Friday)
        )
}

/// Easter Sunday in the Gregorian calendar, by Gauss's formula as Lichtenberg completed it.
fn easter(year: i16) -> Date {
    let (number, century) = (i32::from(year).max(0), i32::from(year).max(0) / 100);
    let skipped_leap_days = (3 * century + 3) / 4;
    let in_lunar_cycle = number % 19;
    let moon = (19 * in_lunar_cycle + 15 + skipped_leap_days - (8 * century + 13) / 25) % 30;
    // Days of March, which run on into April.
    let full_moon = 21 + moon - (moon + in_lunar_cycle / 11) / 29;
    let first_sunday = 7 - (number + number / 4 + 2 - skipped_leap_days).rem_euclid(7);
    let sunday = full_moon + 7 - (full_moon - first_sunday) % 7;
    (Day::on(date(year, 3, 1)) + (sunday - 1)).date()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn easter_falls_on_its_known_dates() {
        let known = [
            date(2008, 3, 23),
            date(2013, 3, 31),
            date(2027, 3, 28),
            date(2038, 4, 25),
        ];
        assert_eq!(known.map(|day| easter(day.year())), known);
    }
}
