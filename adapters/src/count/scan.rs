//! What every pass does with a batch first: match its columns to jobs, and keep the rows in range.

use std::ops::Range;
use std::sync::Arc;

use crate::error::Fault;
use crate::profile::require_time_column;
use crate::read::{
    Batch, DataFile, DateOrder, Field, Header, Layout, NO_TIME, Reading, Style, Want,
};
use crate::{Error, Table, TimeRange};

/// The rows of a table that are to be counted.
pub(super) struct Scan<'a> {
    pub table: &'a Table,
    pub time_column: Option<&'a str>,
    range: Option<Range<i64>>,
    pub order: DateOrder,
    style: &'a Style,
}

impl<'a> Scan<'a> {
    pub fn new(
        table: &'a Table,
        time_column: Option<&'a str>,
        range: Option<TimeRange>,
        order: DateOrder,
        style: &'a Style,
    ) -> Self {
        let range = range.map(|range| range.start.as_microsecond()..range.end.as_microsecond());
        Self {
            table,
            time_column,
            range,
            order,
            style,
        }
    }

    /// The time column among `fields`, if the scan has one.
    pub fn time_field<'f>(&self, fields: &'f [Field]) -> Result<Option<&'f Field>, Error> {
        let names = fields.iter().map(|field| field.name.as_str());
        let position = |column| require_time_column(&self.table.name, names, column);
        Ok(self
            .time_column
            .map(position)
            .transpose()?
            .map(|i| &fields[i]))
    }

    pub fn has_range(&self) -> bool {
        self.range.is_some()
    }

    pub fn changed(&self) -> Error {
        Error::unreadable(&self.table.name, "it changed while it was being read")
    }

    /// Jobs are numbered in the order of `columns`, which gives each one's key.
    pub fn want(
        &self,
        columns: impl Iterator<Item = (&'a str, Reading<'a>)>,
        layout: Layout,
    ) -> Want<'a> {
        let needs_times = layout != Layout::WholeRows || self.range.is_some();
        Want {
            columns: columns
                .enumerate()
                .map(|(job, (key, reading))| (key, (job, reading)))
                .collect(),
            time_column: self.time_column.filter(|_| needs_times),
            range: self.range.clone(),
            layout,
            style: self.style,
            is_sampled: false,
        }
    }

    /// The files that may hold rows in range. The first is always among them, for its columns.
    pub fn files(&self) -> impl Iterator<Item = &'a DataFile> {
        let files = self.table.files.iter().enumerate();
        files
            .filter(|&(i, file)| i == 0 || !self.excludes(file))
            .map(|(_, file)| file)
    }

    /// Whether the file's folder names put all its rows outside the range.
    fn excludes(&self, file: &DataFile) -> bool {
        let partition = file.partition.repeated(1);
        let column = self
            .time_column
            .and_then(|name| partition.header().find(name));
        let time = column.and_then(|column| partition.times(column, self.order).ok());
        time.zip(self.range.as_ref())
            .is_some_and(|(time, range)| !range.contains(&time[0]))
    }
}

/// Where a file's columns, and then its partition's, go.
#[derive(Default)]
pub(super) struct Routes {
    headers: [Arc<Header>; 2],
    /// Which of the two batches, the column in it, and the job.
    pub jobs: Vec<(usize, usize, usize)>,
    time: Option<(usize, usize)>,
}

impl Routes {
    /// Returns whether the columns differ from those of the last batch.
    pub fn update(&mut self, batches: [&dyn Batch; 2], want: &Want) -> bool {
        let headers = batches.map(|batch| batch.header());
        if headers
            .iter()
            .zip(&self.headers)
            .all(|(new, old)| Arc::ptr_eq(new, old))
        {
            return false;
        }
        let same = headers
            .iter()
            .zip(&self.headers)
            .all(|(new, old)| new.fields == old.fields);
        self.headers = headers.map(Arc::clone);
        if same {
            return false;
        }
        self.jobs.clear();
        for (part, header) in headers.iter().enumerate() {
            for (column, field) in header
                .fields
                .iter()
                .enumerate()
                .filter(|(_, field)| field.skipped.is_none())
            {
                let also_in_file =
                    part == 1 && headers[0].fields.iter().any(|own| own.key == field.key);
                if let Some(&(job, _)) = want
                    .columns
                    .get(field.key.as_str())
                    .filter(|_| !also_in_file)
                {
                    self.jobs.push((part, column, job));
                }
            }
        }
        self.time = want
            .time_column
            .and_then(|name| (0..2).find_map(|part| Some((part, headers[part].find(name)?))));
        true
    }

    /// Each row's time, or nothing if the pass has no time column.
    pub fn times(
        &self,
        batches: [&dyn Batch; 2],
        scan: &Scan,
        want: &Want,
    ) -> Result<Vec<i64>, Fault> {
        match self.time {
            _ if want.time_column.is_none() || batches[0].rows() == 0 => Ok(Vec::new()),
            Some((part, column)) => batches[part].times(column, scan.order),
            None => Ok(vec![NO_TIME; batches[0].rows()]),
        }
    }
}

/// The rows of a batch that are in range.
pub(super) fn kept_rows(rows: usize, times: &[i64], want: &Want) -> Vec<u32> {
    match &want.range {
        Some(range) => (0..)
            .zip(times)
            .filter(|(_, time)| range.contains(time))
            .map(|(row, _)| row)
            .collect(),
        None => (0..rows as u32).collect(),
    }
}
