//! Dates and times as people and programs write them. A time without a zone is in UTC.

use jiff::civil::Date;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::Offset;

use super::missing::{is_missing, shape};
use super::zones::Zone;
use crate::UNDATED;
use crate::error::{Fault, UnorderedDate};
use crate::read::{DateOrder, NO_TIME};

const MICROS: i64 = 1_000_000;
const UNCLEAR_ZONE: &str = "a zone in the time column is unknown here, or has several meanings as \
    CST and IST do; write an offset, or a name such as America/Chicago";
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

/// Whether a trimmed cell is a date or a month, with or without a time of day.
pub(crate) fn is_time(cell: &[u8]) -> bool {
    parse(cell).is_some_and(|readings| readings != [None, None])
}

/// Whether a trimmed cell is a time of day alone.
pub(super) fn is_clock(cell: &[u8]) -> bool {
    let mut text = Text(cell);
    text.clock().is_some() && text.0.is_empty()
}

/// A cell of the time column, in microseconds since 1970.
pub(crate) fn time_of(cell: &[u8], order: DateOrder) -> Result<i64, Fault> {
    let cell = cell.trim_ascii();
    // A date is no secret, but what follows it may be.
    let date = || {
        let first_word = cell.split(|&byte| byte == b' ').next().unwrap_or_default();
        String::from_utf8_lossy(&first_word[..first_word.len().min(10)]).into_owned()
    };
    let parsed = parse_with_zone(cell);
    if let Some((_, Zone::Unclear)) = parsed {
        return Err(UNCLEAR_ZONE.into());
    }
    let time = match (parsed.map(|(times, _)| times), order) {
        (Some([day_first, _]), DateOrder::DayFirst) => day_first,
        (Some([_, month_first]), DateOrder::MonthFirst) => month_first,
        (Some([a, b]), DateOrder::Unknown) if a == b => a,
        (Some(_), DateOrder::Unknown) => return Err(UnorderedDate(date()).into()),
        (None, _) if is_missing(cell) => Some(NO_TIME),
        (None, _) => {
            let text = |_| {
                format!(
                    "text shaped like `{}` in the time column is not a date",
                    shape(cell)
                )
            };
            return time_of_number(lexical_core::parse(cell).map_err(text)?);
        }
    };
    time.ok_or_else(|| {
        format!(
            "`{}` in the time column is not a date, or not in the order of the others",
            date()
        )
        .into()
    })
}

/// A cell of any other column of times, where a date that is unclear is no error.
pub(crate) fn date_of(cell: &[u8]) -> i64 {
    match parse(cell.trim_ascii()) {
        Some([Some(a), Some(b)]) if a == b => a,
        Some([Some(only), None] | [None, Some(only)]) => only,
        _ => {
            let number = lexical_core::parse(cell.trim_ascii()).ok();
            let time = number.and_then(|number| time_of_number(number).ok());
            time.filter(|&time| time != NO_TIME).unwrap_or(UNDATED)
        }
    }
}

/// A date as `20240105`, or a count since 1970 in whichever unit puts it between 1973 and 5138.
pub(crate) fn time_of_number(number: f64) -> Result<i64, Fault> {
    let date = |digits: i64| {
        days(digits / 10_000, digits / 100 % 100, digits % 100).map(|days| days * 86_400 * MICROS)
    };
    let time = match number {
        _ if number.is_nan() || number == 0.0 => Some(NO_TIME),
        19_000_101.0..22_000_101.0 => date(number as i64),
        1e8..1e11 => Some((number * 1e6).round() as i64),
        1e11..1e14 => Some((number * 1e3).round() as i64),
        1e14..1e17 => Some(number as i64),
        1e17..1e19 => Some((number / 1e3).round() as i64),
        _ => None,
    };
    time.ok_or_else(|| {
        let cause = match number {
            25_569.0..73_051.0 => {
                "may be a spreadsheet's count of days; format the column as dates before saving it"
            }
            _ => "is neither a date such as 20240105 nor a time since 1970",
        };
        format!(
            "a number shaped like `{}` in the time column {cause}",
            shape(number.to_string().as_bytes())
        )
        .into()
    })
}

/// Which numbers count as times, in a column that is not the time column.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum TimeNumbers {
    #[default]
    None,
    /// `20240105`, as warehouses key their dates.
    DateKeys,
    /// Any that the time column may hold.
    SinceEpoch,
}

impl TimeNumbers {
    pub fn is_date_key(number: f64) -> bool {
        let digits = number as i64;
        (19_000_101.0..22_000_101.0).contains(&number)
            && number.fract() == 0.0
            && days(digits / 10_000, digits / 100 % 100, digits % 100).is_some()
    }

    pub fn includes(self, number: f64) -> bool {
        /// The keys of a date dimension's rows for "unknown" and "never".
        const PLACEHOLDERS: [f64; 3] = [-1.0, 0.0, 99_991_231.0];
        match self {
            Self::None => false,
            Self::DateKeys => Self::is_date_key(number) || PLACEHOLDERS.contains(&number),
            Self::SinceEpoch => (1e8..1e19).contains(&number),
        }
    }
}

/// Adds the line to a fault, unless it is one that the caller retries.
pub(super) fn on_line(fault: Fault, line: impl std::fmt::Display) -> Fault {
    if fault.is::<UnorderedDate>() {
        fault
    } else {
        format!("on {line}, {fault}").into()
    }
}

/// The time if the day comes first and if the month does; the same where the spelling settles it.
fn parse(cell: &[u8]) -> Option<[Option<i64>; 2]> {
    parse_with_zone(cell).map(|(times, _)| times)
}

#[inline(always)]
fn parse_with_zone(cell: &[u8]) -> Option<([Option<i64>; 2], Zone)> {
    if let Some(time) = iso_8601(cell) {
        return Some(([Some(time); 2], Zone::Fixed(0)));
    }
    let mut text = Text(cell);
    let dates = text.date()?;
    let mut clock = 0;
    let mut zone = Zone::Fixed(0);
    if !text.0.is_empty() {
        text.skip(b"Tt ,_").then_some(())?;
        text.0 = text.0.strip_prefix(b"at ").unwrap_or(text.0);
        clock = text.clock().or_else(|| text.compact_clock())?;
        zone = Zone::Fixed(text.zone()?);
        if !text.0.is_empty() {
            zone = Zone::named(text.0)?;
        }
    }
    let times = dates.map(|days| zone.instant(days? * 86_400 * MICROS + clock));
    Some((times, zone))
}

/// jiff reads the standard spelling fastest. [`Text`] is for all the others.
#[inline(always)]
fn iso_8601(cell: &[u8]) -> Option<i64> {
    static PARSER: DateTimeParser = DateTimeParser::new();
    let [_, _, _, _, b'-', _, _, b'-', _, .., b'0'..=b'9' | b'Z'] = cell else {
        return None;
    };
    let pieces = PARSER.parse_pieces(cell).ok()?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
    Some(offset.to_timestamp(local).ok()?.as_microsecond())
}

fn days(year: i64, month: i64, day: i64) -> Option<i64> {
    Date::new(
        year.try_into().ok()?,
        month.try_into().ok()?,
        day.try_into().ok()?,
    )
    .ok()?;
    // Years start in March here, which puts the leap day last.
    let (year, month) = if month > 2 {
        (year, month - 3)
    } else {
        (year - 1, month + 9)
    };
    Some(
        365 * year + year.div_euclid(4) - year.div_euclid(100)
            + year.div_euclid(400)
            + (153 * month + 2) / 5
            + day
            - 719_469,
    )
}

/// What is left of a cell.
struct Text<'a>(&'a [u8]);

impl Text<'_> {
    /// Skips any of `bytes`, and returns whether there were some.
    fn skip(&mut self, bytes: &[u8]) -> bool {
        let length = self
            .0
            .iter()
            .take_while(|byte| bytes.contains(byte))
            .count();
        self.0 = &self.0[length..];
        length > 0
    }

    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let byte = *self.0.first().filter(|byte| bytes.contains(byte))?;
        self.0 = &self.0[1..];
        Some(byte)
    }

    /// A run of up to 14 digits, and its length.
    fn digits(&mut self) -> Option<(i64, usize)> {
        let (mut value, mut length) = (0, 0);
        while let Some(digit) = self
            .0
            .get(length)
            .filter(|byte| byte.is_ascii_digit() && length < 14)
        {
            (value, length) = (value * 10 + i64::from(digit - b'0'), length + 1);
        }
        self.0 = &self.0[length..];
        (length > 0).then_some((value, length))
    }

    fn up_to(&mut self, most: i64) -> Option<i64> {
        self.digits()
            .filter(|&(value, length)| length <= 2 && value <= most)
            .map(|(value, _)| value)
    }

    fn year(&mut self) -> Option<i64> {
        match self.digits()? {
            (year, 4) => Some(year),
            (year, 2) => Some(year + if year < 69 { 2000 } else { 1900 }),
            _ => None,
        }
    }

    /// Takes the next word if it is one of `words`, or three or more letters of one.
    fn word(&mut self, words: &[&str]) -> Option<usize> {
        let (word, rest) = self.0.split_at(
            self.0
                .iter()
                .take_while(|byte| byte.is_ascii_alphabetic())
                .count(),
        );
        let starts = |full: &&str| {
            word.len() >= full.len().min(3)
                && full
                    .as_bytes()
                    .get(..word.len())
                    .is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        let found = words.iter().position(starts).filter(|_| !word.is_empty())?;
        self.0 = rest;
        Some(found)
    }

    fn month_name(&mut self) -> Option<i64> {
        let month = self.word(&MONTHS)?;
        self.skip(b" -/.,");
        Some(month as i64 + 1)
    }

    /// Days since 1970, day first and month first.
    fn date(&mut self) -> Option<[Option<i64>; 2]> {
        let settled = |year, month, day| Some([Some(days(year, month, day)?); 2]);
        if self.0.first()?.is_ascii_alphabetic() {
            if self.word(&WEEKDAYS).is_some() {
                self.skip(b" ,.");
            }
            if let Some(month) = self.month_name() {
                let day = self.up_to(31)?;
                self.word(&["st", "nd", "rd", "th"]);
                self.skip(b" -/,");
                return settled(self.year()?, month, day);
            }
        }
        let (first, length) = self.digits()?;
        if length == 8 && self.0.starts_with(b"T") {
            return settled(first / 10_000, first / 100 % 100, first % 100);
        }
        if length == 4 {
            let separator = self.one_of(b"-/.")?;
            if let Some(month) = self.month_name() {
                return settled(first, month, self.up_to(31)?);
            }
            let (month, digits) = self.digits().filter(|&(_, digits)| digits <= 2)?;
            if self.0.is_empty()
                && separator == b'-'
                && digits == 2
                && (1900..2200).contains(&first)
            {
                return settled(first, month, 1);
            }
            self.one_of(&[separator])?;
            return settled(first, month, self.up_to(31)?);
        }
        self.word(&["st", "nd", "rd", "th"]);
        let separator = self.one_of(b"-/. ").filter(|_| length <= 2)?;
        self.skip(b" ");
        if let Some(month) = self.month_name() {
            return settled(self.year()?, month, first);
        }
        let (second, second_length) = self
            .digits()
            .filter(|&(_, digits)| digits <= 2 && separator != b' ')?;
        self.one_of(&[separator])?;
        // `1.2.10` is a version.
        let short_year = self
            .0
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count()
            == 2;
        let year = self
            .year()
            .filter(|_| !short_year || separator == b'/' || length + second_length == 4)?;
        if separator == b'.' {
            return settled(year, second, first);
        }
        Some([days(year, second, first), days(year, first, second)])
    }

    /// Microseconds since midnight.
    fn clock(&mut self) -> Option<i64> {
        let mut rest = Text(self.0);
        let mut hour = rest.up_to(24)?;
        rest.one_of(b":")?;
        let minute = rest.up_to(59)?;
        let mut micros = 0;
        if rest.one_of(b":").is_some() {
            micros = rest.up_to(60)? * MICROS + rest.fraction()?;
        }
        self.0 = rest.0;
        if !rest.0.is_empty() {
            rest.skip(" \u{202f}".as_bytes());
            if let Some(half) = rest
                .word(&["am", "pm"])
                .filter(|_| (1..=12).contains(&hour))
            {
                hour = hour % 12 + 12 * half as i64;
                self.0 = rest.0;
            }
        }
        Some((hour * 60 + minute) * 60 * MICROS + micros)
    }

    fn compact_clock(&mut self) -> Option<i64> {
        let (digits, length) = self
            .digits()
            .filter(|(_, length)| [2, 4, 6].contains(length))?;
        let digits = digits * 10i64.pow(6 - length as u32);
        let (hour, minute, second) = (digits / 10_000, digits / 100 % 100, digits % 100);
        (hour < 24 && minute < 60 && second <= 60)
            .then_some(((hour * 60 + minute) * 60 + second) * MICROS + self.fraction()?)
    }

    fn fraction(&mut self) -> Option<i64> {
        if self.one_of(b".,").is_none() {
            return Some(0);
        }
        let (digits, length) = self.digits()?;
        Some(if length <= 6 {
            digits * 10i64.pow(6 - length as u32)
        } else {
            digits / 10i64.pow(length as u32 - 6)
        })
    }

    /// Microseconds ahead of UTC.
    fn zone(&mut self) -> Option<i64> {
        if self.0.is_empty() {
            return Some(0);
        }
        self.skip(b" ");
        let is_utc = self.word(&["z", "utc", "gmt"]).is_some();
        if is_utc && self.0.starts_with(b"[") {
            self.0 = &[];
        }
        let Some(sign) = self.one_of(b"+-") else {
            return Some(0);
        };
        let minutes = match self.digits()? {
            (digits, 4) => digits / 100 * 60 + digits % 100,
            (hours, 1 | 2) if self.one_of(b":").is_some() => hours * 60 + self.up_to(59)?,
            (hours, 1 | 2) => hours * 60,
            _ => return None,
        };
        // A zone's name after the offset, as Java and Go print it, adds nothing.
        if self.0.starts_with(b"[") || self.0.starts_with(b" ") {
            self.0 = &[];
        }
        Some(minutes * 60 * MICROS * if sign == b'-' { -1 } else { 1 })
    }
}
