//! The columns that Hive keeps in folder names: `day=2024-01-05/region=eu/part-0.parquet`.

use std::sync::Arc;

use percent_encoding::percent_decode_str;

use super::text::{Decimal, looks_like, read_plain, time_of};
use super::{Batch, DateOrder, Field, Header, Kind, Misfit, Reading, Take};
use crate::error::Fault;
use crate::privacy::is_identifier;

/// Why a column such as `month` is not counted.
pub(super) const CALENDAR: &str = "it is a calendar partition, which moves with time";

#[derive(Clone)]
pub(crate) struct Partition {
    header: Arc<Header>,
    values: Vec<Vec<u8>>,
}

impl Partition {
    pub fn new(path: &str) -> Self {
        let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders);
        let column = |(key, value): (&str, &str)| {
            let mut field = Field::new(&percent_decode_str(key).decode_utf8_lossy());
            if is_calendar(key, value) {
                field.skipped = Some(CALENDAR);
            }
            let value = if value == "__HIVE_DEFAULT_PARTITION__" {
                ""
            } else {
                value
            };
            (field, percent_decode_str(value).collect())
        };
        let (fields, values) = folders
            .split('/')
            .filter_map(|folder| folder.split_once('='))
            .filter(|(key, _)| !is_identifier(key))
            .map(column)
            .unzip();
        Self {
            header: Header::new(fields),
            values,
        }
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn repeated(&self, rows: usize) -> impl Batch + '_ {
        Repeated {
            partition: self,
            rows,
        }
    }
}

pub(super) fn is_calendar(key: &str, value: &str) -> bool {
    const KEYS: [&str; 9] = [
        "year", "month", "week", "day", "hour", "date", "dt", "ds", "hr",
    ];
    value.bytes().all(|byte| byte.is_ascii_digit())
        && KEYS.iter().any(|known| known.eq_ignore_ascii_case(key))
}

/// Whether a folder is a partition by time. Such a folder gives a column even when the user names
/// it, so that `t/dt=2024-02-01` has the same columns as `t/dt=2024-01-*`.
pub(crate) fn is_dated(folder: &str) -> bool {
    let is_time = |value| looks_like(&percent_decode_str(value).collect::<Vec<_>>()) == Kind::Time;
    folder
        .split_once('=')
        .is_some_and(|(key, value)| is_calendar(key, value) || is_time(value))
}

struct Repeated<'a> {
    partition: &'a Partition,
    rows: usize,
}

impl Batch for Repeated<'_> {
    fn header(&self) -> &Arc<Header> {
        &self.partition.header
    }

    fn rows(&self) -> usize {
        self.rows
    }

    fn read(
        &self,
        column: usize,
        reading: &Reading,
        rows: &[u32],
        take: Take,
    ) -> Result<(), Misfit> {
        let value = self.partition.values[column].as_slice();
        read_plain(
            rows,
            |_| value,
            || None,
            |_| false,
            Decimal::Point,
            reading,
            take,
        )
    }

    fn times(&self, column: usize, order: DateOrder) -> Result<Vec<i64>, Fault> {
        Ok(vec![
            time_of(&self.partition.values[column], order)?;
            self.rows
        ])
    }
}
