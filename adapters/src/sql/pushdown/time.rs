//! The time column: its rows by the hour, and a condition that lets a database skip the rest.

use jiff::{SignedDuration, Timestamp};

use super::dialect::{Dialect, fill};
use super::session::{Row, Scan, Session, SqlColumn, Type};
use crate::error::Fault;
use crate::profile::require_time_column;
use crate::read::{NO_TIME, time_of_number};
use crate::{Request, TimeRange, Timeline};

const YEAR_ONE: f64 = -62_135_596_800.0;
/// More than any time zone is ahead or behind.
const MARGIN: SignedDuration = SignedDuration::from_hours(48);

pub(super) struct TimeColumn {
    pub name: String,
    /// An expression for seconds since 1970, as a double.
    pub seconds: String,
    value: String,
    spelling: Spelling,
    dialect: &'static Dialect,
}

/// Hive tables in particular keep their dates as text or numbers.
#[derive(Clone, Copy)]
enum Spelling {
    Instant,
    Date,
    /// `2024-01-05`, perhaps with a time.
    IsoText,
    /// `20240105`.
    Digits {
        is_text: bool,
    },
    SinceEpoch {
        per_second: f64,
    },
}

impl TimeColumn {
    pub async fn named<S: Session>(scan: &mut Scan<S>, name: &str) -> Result<Self, Fault> {
        let names = scan.columns.iter().map(|column| column.name.as_str());
        let column = scan.columns[require_time_column(&scan.name, names, name)?].clone();
        Self::new(scan, &column).await
    }

    /// Narrows `scan` to the request's range, and has it read the time column as seconds.
    pub async fn apply<S: Session>(
        scan: &mut Scan<S>,
        request: &Request,
    ) -> Result<Option<Self>, Fault> {
        let Some(name) = &request.time_column else {
            return Ok(None);
        };
        let time = Self::named(scan, name).await?;
        if let Some(range) = request.range {
            scan.filter = time.within(range);
        }
        if let Some(column) = scan
            .columns
            .iter_mut()
            .find(|column| column.name == time.name)
        {
            column.kind = Type::Seconds;
            column.value = time.seconds.clone();
        }
        Ok(Some(time))
    }

    pub async fn new<S: Session>(scan: &mut Scan<S>, column: &SqlColumn) -> Result<Self, Fault> {
        let dialect = scan.dialect;
        let value = &column.value;
        let text = format!("nullif({}, '')", dialect.text(value));
        let number = format!("nullif({value}, 0)");
        let example = |x: &str| {
            format!(
                "SELECT {x} FROM {} WHERE {x} IS NOT NULL LIMIT 1",
                scan.table
            )
        };
        let spelling = match column.kind {
            Type::Instant if column.declared == "date" => Some(Spelling::Date),
            Type::Instant => Some(Spelling::Instant),
            Type::Seconds => Some(Spelling::SinceEpoch { per_second: 1.0 }),
            Type::Text => Spelling::of_text(scan.first_row(example(&text)).await?),
            Type::Number => {
                Spelling::of_number(scan.first_row(example(&dialect.as_double(&number))).await?)
            }
            Type::Skipped(reason) => {
                return Err(format!("the time column is of no use: {reason}").into());
            }
            Type::Label | Type::Clock | Type::Nested => None,
        };
        let spelling = spelling.ok_or_else(|| {
            format!(
                "the time column `{}` holds neither timestamps, nor dates such as 2024-01-05 or 20240105, \
                 nor numbers since 1970; convert it in a view",
                column.name
            )
        })?;
        let seconds = match spelling {
            Spelling::Instant | Spelling::Date => dialect.seconds(value),
            Spelling::IsoText => dialect.seconds(&dialect.iso_instant(&text)),
            Spelling::Digits { is_text } => {
                let x = if is_text {
                    text
                } else {
                    dialect.text(&dialect.as_integer(&number))
                };
                let date = format!(
                    "substr({x}, 1, 4) || '-' || substr({x}, 5, 2) || '-' || substr({x}, 7, 2)"
                );
                dialect.seconds(&format!("CAST({date} AS date)"))
            }
            Spelling::SinceEpoch { per_second } => {
                format!(
                    "({} / {})",
                    dialect.as_double(&number),
                    dialect.double(per_second)
                )
            }
        };
        Ok(Self {
            name: column.name.clone(),
            seconds,
            value: value.clone(),
            spelling,
            dialect,
        })
    }

    /// Compares the bare column with constants, which is what indexes and partitions can serve.
    pub fn within(&self, TimeRange { start, end }: TimeRange) -> String {
        let literal = |time: Timestamp| match self.spelling {
            Spelling::Instant => {
                let text = time.strftime("%Y-%m-%d %H:%M:%S%.6f").to_string();
                fill(self.dialect.timestamp, &[&text])
            }
            // A date stands for its midnight, so each end moves up to the next of those.
            Spelling::Date => {
                let day = SignedDuration::from_hours(24) - SignedDuration::from_nanos(1);
                time.checked_add(day)
                    .unwrap_or(time)
                    .strftime("DATE '%Y-%m-%d'")
                    .to_string()
            }
            Spelling::IsoText => time.strftime("'%Y-%m-%d'").to_string(),
            Spelling::Digits { is_text: true } => time.strftime("'%Y%m%d'").to_string(),
            Spelling::Digits { is_text: false } => time.strftime("%Y%m%d").to_string(),
            Spelling::SinceEpoch { per_second } => {
                ((time.as_second() as f64 * per_second) as i64).to_string()
            }
        };
        let between = |x: &str, low: String, high: String| format!("{x} >= {low} AND {x} < {high}");
        if let Spelling::Instant | Spelling::Date = self.spelling {
            return between(&self.value, literal(start), literal(end));
        }
        let before = start.checked_sub(MARGIN).unwrap_or(start);
        let after = end.checked_add(MARGIN).unwrap_or(end);
        let seconds = |time: Timestamp| self.dialect.double(time.as_duration().as_secs_f64());
        let roughly = between(&self.value, literal(before), literal(after));
        format!(
            "{roughly} AND {}",
            between(&self.seconds, seconds(start), seconds(end))
        )
    }

    pub async fn timeline<S: Session>(&self, scan: &mut Scan<S>) -> Result<Timeline, Fault> {
        let rows = scan.rows(&[format!("{} AS s", self.seconds)], "true");
        let sql =
            format!("SELECT floor(s / 3600), count(*), min(s), max(s) FROM {rows} GROUP BY 1");
        let mut hours = Vec::new();
        let mut span: Option<(Timestamp, Timestamp)> = None;
        let mut nulls = 0;
        let mut add = |row: Row| {
            match row.number(2).map(instant).zip(row.number(3).map(instant)) {
                Some((first, last)) => {
                    hours.push((first, row.count(1)?));
                    span = Some(span.map_or((first, last), |(oldest, newest)| {
                        (oldest.min(first), newest.max(last))
                    }));
                }
                None => nulls += row.count(1)?,
            }
            Ok(())
        };
        scan.query(sql, &mut add).await?;
        Ok(Timeline::from_hours(hours, span, nulls))
    }
}

/// Each judges by one of the column's values. A column that has none may be read in any way.
impl Spelling {
    fn of_text(example: Row) -> Option<Self> {
        let shape = example
            .text(0)
            .map(|text| text.replace(|c: char| c.is_ascii_digit(), "9"));
        match shape.as_deref() {
            Some("99999999") => Some(Self::Digits { is_text: true }),
            shape => shape
                .is_none_or(|shape| shape.starts_with("9999-99-99"))
                .then_some(Self::IsoText),
        }
    }

    fn of_number(example: Row) -> Option<Self> {
        let number = example.number(0).unwrap_or(1e9);
        let seconds = time_of_number(number).ok().filter(|_| number.is_finite())? as f64 / 1e6;
        let per_second = 10f64.powi((number / seconds).log10().round() as i32);
        Some(if number < 1e8 {
            Self::Digits { is_text: false }
        } else {
            Self::SinceEpoch { per_second }
        })
    }
}

/// "Never" and "always" are written as infinities, or as the last day of 9999.
fn instant(seconds: f64) -> Timestamp {
    let seconds = seconds.clamp(YEAR_ONE, Timestamp::MAX.as_second() as f64);
    Timestamp::from_microsecond((seconds * 1e6).round() as i64).unwrap_or(Timestamp::MAX)
}

/// Microseconds since 1970, or [`NO_TIME`].
pub(super) fn microseconds(seconds: Option<f64>) -> i64 {
    seconds.map_or(NO_TIME, |seconds| instant(seconds).as_microsecond())
}
