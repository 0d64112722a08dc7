//! The columns that Hive keeps in folder names: `day=2024-01-05/region=eu/part-0.parquet`.

use std::sync::Arc;

use percent_encoding::percent_decode_str;

use super::text::{Decimal, read_plain, time_of};
use super::{Batch, DateOrder, Field, Header, Misfit, Reading, Take};
use crate::error::Fault;

pub(crate) struct Partition {
    header: Arc<Header>,
    values: Vec<Vec<u8>>,
}

impl Partition {
    pub fn new(path: &str) -> Self {
        let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders);
        let column = |(key, value): (&str, &str)| {
            let mut field = Field::new(&percent_decode_str(key).decode_utf8_lossy());
            let numbered = value.bytes().all(|byte| byte.is_ascii_digit());
            let calendar = ["year", "month", "week", "day", "hour", "date", "dt", "ds", "hr"];
            if numbered && calendar.contains(&field.name.to_lowercase().as_str()) {
                field.skipped = Some("it is a calendar partition, which moves with time");
            }
            let value = if value == "__HIVE_DEFAULT_PARTITION__" { "" } else { value };
            (field, percent_decode_str(value).collect())
        };
        let (fields, values) = folders.split('/').filter_map(|folder| folder.split_once('=')).map(column).unzip();
        Self { header: Header::new(fields), values }
    }

    pub fn repeated(&self, rows: usize) -> impl Batch + '_ {
        Repeated { partition: self, rows }
    }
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

    fn read(&self, column: usize, reading: &Reading, rows: &[u32], take: Take) -> Result<(), Misfit> {
        let value = self.partition.values[column].as_slice();
        read_plain(rows, |_| value, Decimal::Point, reading, take)
    }

    fn times(&self, column: usize, order: DateOrder) -> Result<Vec<i64>, Fault> {
        Ok(vec![time_of(&self.partition.values[column], order)?; self.rows])
    }
}
