//! Gathers a table's sample from the passes that count it.

use foldhash::HashMap;
use rayon::prelude::*;

use super::column::ColumnState;
use super::draw::{Draw, Order, Turns};
use super::pass::{self, Job, Outcome, Totals};
use super::queue::Part;
use super::scan::Scan;
use crate::read::Field;
use crate::rows::{Packed, reservoir};
use crate::{
    Category, Column, Error, Labels, Periods, Sample, SampleColumn, SampleValues, Sampling, Values,
};

/// Without a [`Sampling`] it only runs the passes.
pub(super) struct Sampler<'a> {
    sampling: Option<&'a Sampling>,
    limit: usize,
    /// Once a pass has counted them: the position of each part's first row, and all the rows.
    starts: Option<(HashMap<Part, u64>, u64)>,
    /// The positions of the sampled rows, once they have been needed.
    sampled: Option<Vec<u64>>,
    /// By [`Field::key`].
    cells: HashMap<String, Vec<Packed>>,
    times: Option<Vec<Packed>>,
}

impl<'a> Sampler<'a> {
    pub fn new(sampling: Option<&'a Sampling>) -> Self {
        Self {
            sampling,
            limit: 0,
            starts: None,
            sampled: None,
            cells: HashMap::default(),
            times: None,
        }
    }

    fn wants(&self, field: &Field) -> bool {
        let is_named = |sampling: &Sampling| sampling.includes(&field.name);
        field.skipped.is_none() && self.sampling.is_some_and(is_named)
    }

    /// Sizes the sample for these columns. If that changes its size, it starts over.
    pub fn fit(&mut self, fields: &[Field]) {
        let width = fields.iter().filter(|field| self.wants(field)).count();
        let limit = self.sampling.map_or(0, |sampling| sampling.rows(width));
        if limit != self.limit {
            *self = Self {
                limit,
                starts: self.starts.take(),
                ..Self::new(self.sampling)
            };
        }
    }

    /// Counts the rows of each part ahead of the columns, where footers make that cheap.
    pub fn count_parts(&mut self, scan: &Scan) -> Result<(), Error> {
        if self.sampling.is_some() && scan.table.files[0].is_columnar() {
            self.pass_without_sample(scan, &[])?;
        }
        Ok(())
    }

    pub fn pass_without_sample(
        &mut self,
        scan: &Scan,
        jobs: &[Job],
    ) -> Result<(Totals, Vec<Outcome>), Error> {
        let (totals, outcomes) = pass::count(scan, jobs, None, None)?;
        self.note_parts(scan, &totals)?;
        Ok((totals, outcomes))
    }

    /// Runs a pass, and samples its columns if the positions of their rows can be known.
    pub fn pass(
        &mut self,
        scan: &Scan,
        jobs: &[Job],
        periods: Option<&Periods>,
    ) -> Result<(Totals, Vec<Outcome>), Error> {
        let takes_times = scan.time_column.is_some() && self.times.is_none();
        let wanted: Vec<bool> = jobs
            .iter()
            .map(|job| self.wants(job.field) && job.has_values())
            .collect();
        let order = self.order(scan);
        let draw = order.map(|order| Draw::new(order, wanted.into_iter().chain([takes_times])));
        let (totals, outcomes) = pass::count(scan, jobs, periods, draw.as_ref())?;
        if let Some(mut columns) = draw.map(Draw::finish) {
            for (job, cells) in jobs.iter().zip(&mut columns) {
                self.cells
                    .extend(cells.map(|cells| (job.field.key.clone(), cells)));
            }
            self.times = columns.next().flatten().or(self.times.take());
        }
        self.note_parts(scan, &totals)?;
        Ok((totals, outcomes))
    }

    fn order(&mut self, scan: &Scan) -> Option<Order<'_>> {
        let seed = self.sampling?.seed;
        match (&self.starts, &scan.table.files[..]) {
            (Some((starts, rows)), _) => {
                let draw = || reservoir::draw(*rows, self.limit, seed);
                let sampled = self.sampled.get_or_insert_with(draw);
                Some(Order::Known { starts, sampled })
            }
            (None, [only]) if !only.is_columnar() => {
                Some(Order::InTurn(Turns::new(self.limit, seed)))
            }
            (None, _) => None,
        }
    }

    /// Fails if the rows are not those of the earlier passes.
    fn note_parts(&mut self, scan: &Scan, totals: &Totals) -> Result<(), Error> {
        let (_, rows) = self.starts.get_or_insert_with(|| {
            let mut rows = 0;
            let start = |(&part, count): (&Part, &u64)| {
                rows += count;
                (part, rows - count)
            };
            (totals.parts.iter().map(start).collect(), totals.rows)
        });
        match *rows == totals.rows {
            true => Ok(()),
            false => Err(scan.changed()),
        }
    }

    /// Reads the sampled rows of the columns that no pass could sample while it counted.
    pub fn complete(&mut self, scan: &Scan, columns: &[ColumnState]) -> Result<(), Error> {
        let is_lacking = |column: &&ColumnState| {
            self.wants(&column.field)
                && column.has_cells()
                && !self.cells.contains_key(&column.field.key)
        };
        let jobs: Vec<_> = columns
            .iter()
            .filter(is_lacking)
            .map(Job::sample_only)
            .collect();
        let lacks_times = self.sampling.and(scan.time_column).is_some() && self.times.is_none();
        if lacks_times || !jobs.is_empty() {
            self.pass(scan, &jobs, None)?;
        }
        Ok(())
    }

    /// `columns` are the finished ones with their fields, and `time` is the time column's field.
    pub fn finish(mut self, columns: &[(&Field, Column)], time: Option<&Field>) -> Sample {
        if self.sampling.is_none() {
            return Sample::default();
        }
        let drawn_from = self.starts.as_ref().map_or(0, |&(_, rows)| rows);
        let mut sampled = Vec::new();
        for (field, column) in columns {
            if time.is_some_and(|time| time.key == field.key) {
                sampled.push((column, self.times.take()));
            } else if self.wants(field) {
                sampled.push((column, self.cells.remove(&field.key)));
            }
        }
        let sampled = sampled.into_par_iter();
        Sample {
            rows: drawn_from.min(self.limit as u64) as usize,
            drawn_from,
            columns: sampled
                .filter_map(|(column, cells)| unpack(column, cells))
                .collect(),
        }
    }
}

fn unpack(column: &Column, cells: Option<Vec<Packed>>) -> Option<SampleColumn> {
    let values = match &column.values {
        Values::Numeric(numeric) => SampleValues::numbers(cells?, numeric.grid.origin),
        Values::Categorical(counts) => {
            let named = counts
                .top
                .iter()
                .filter(|level| level.label != Category::WITHHELD)
                .map(|level| (level.key, &level.label));
            let named: HashMap<u64, &String> = named.collect();
            SampleValues::Labels(Labels::new(&cells?, |key| {
                named.get(&key).copied().cloned()
            }))
        }
        Values::Temporal => SampleValues::times(cells?),
        Values::Empty => SampleValues::Empty,
        Values::Nested | Values::Skipped { .. } => return None,
    };
    Some(SampleColumn {
        name: column.name.clone(),
        values,
    })
}
