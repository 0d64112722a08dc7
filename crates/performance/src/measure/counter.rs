//! Counts the batches of a streamed log into tallies: overall, by period and by segment.

use dataforge_adapters::{BatchColumn, ReadAs, RowBatch};
use dataforge_domain::time::Day;
use jiff::Timestamp;

use super::label_index::LabelIndex;
use super::period::Step;
use super::{breakdown::Breakdown, measured::Measured, tally::Tally};
use crate::{Roles, Target, Unusable, Version};

/// The most values in a segment column, and the most periods.
const MOST_SLICES: usize = 1_000;

pub struct Counter<'a> {
    roles: &'a Roles,
    target: &'a Target,
    version: Option<&'a Version>,
    overall: Tally,
    periods: Option<(Step, Breakdown<i64>)>,
    segments: Vec<(String, Breakdown<Vec<u8>>)>,
    /// For each prediction column, the rows whose score is no probability.
    refused: Vec<u64>,
    unknown_classes: u64,
}

#[derive(Default)]
pub struct Counts {
    pub overall: Measured,
    /// By the start of each period.
    pub periods: Vec<(Timestamp, Measured)>,
    /// By column, and then by value.
    pub segments: Vec<Segment>,
}

/// A log's rows by day, without those whose score is no probability or whose class is unknown.
#[derive(Clone, Debug)]
pub struct Days {
    pub overall: Tally,
    /// Oldest first. Empty without a time column.
    pub days: Vec<(Day, Tally)>,
    /// Of all the days together. A column with too many values is left out.
    pub segments: Vec<Segment>,
    /// The rows that have a class that the model lacks.
    pub unknown_classes: u64,
    /// Whether there are labels to join, and none has the key of a row.
    pub has_unmatched_labels: bool,
}

#[derive(Clone, Debug)]
pub struct Segment {
    pub column: String,
    /// A raw value. It is empty for null.
    pub value: String,
    pub measured: Measured,
}

impl Counts {
    /// The rows of this side that have the same value as a segment of the other.
    pub fn segment_like(&self, other: &Segment) -> Option<&Measured> {
        let mut segments = self.segments.iter();
        let same =
            segments.find(|segment| segment.value == other.value && segment.column == other.column);
        Some(&same?.measured)
    }
}

impl<'a> Counter<'a> {
    /// Periods are counted only with both a `step` and a time column.
    pub fn new(
        roles: &'a Roles,
        target: &'a Target,
        step: Option<Step>,
        segments: &[String],
    ) -> Self {
        let step = step.filter(|_| roles.time.is_some());
        let segment = |column: &String| (column.clone(), Breakdown::new(target, MOST_SLICES));
        Self {
            roles,
            target,
            version: None,
            overall: Tally::new(target),
            periods: step.map(|step| (step, Breakdown::new(target, MOST_SLICES))),
            segments: segments.iter().map(segment).collect(),
            refused: vec![0; roles.predictions.len()],
            unknown_classes: 0,
        }
    }

    /// Counts only the rows of this version.
    pub fn of_version(self, version: Option<&'a Version>) -> Self {
        Self { version, ..self }
    }

    /// The columns to stream: the label or the `key` that joins it, the predictions, the segments,
    /// the time and the version.
    pub fn columns(&self, key: Option<&str>) -> Vec<(String, ReadAs)> {
        let mut columns = vec![match key {
            Some(key) => (key.to_owned(), ReadAs::Key),
            None => (self.roles.label.clone(), self.target.read_label_as()),
        }];
        columns.extend(
            self.roles
                .predictions
                .iter()
                .map(|name| (name.clone(), ReadAs::Number)),
        );
        columns.extend(
            self.segments
                .iter()
                .map(|(name, _)| (name.clone(), ReadAs::Key)),
        );
        let time = self.roles.time.clone().filter(|_| self.periods.is_some());
        columns.extend(time.map(|name| (name, ReadAs::Time)));
        columns.extend((self.version).map(|version| (version.column.clone(), ReadAs::Label)));
        columns
    }

    /// With an `index`, counts the rows whose key is in its range.
    pub fn add(&mut self, batch: &RowBatch, index: Option<&mut LabelIndex>) {
        let first = &batch.columns[0];
        let labels = match index {
            Some(index) => index.labels((0..batch.rows).map(|row| first.text(row))),
            None => (0..batch.rows)
                .map(|row| Some(self.target.label_in(first, row)))
                .collect(),
        };
        let (predictions, columns) = batch.columns[1..].split_at(self.roles.predictions.len());
        let (segments, time) = columns.split_at(self.segments.len());
        let predictions: Vec<&[f64]> = predictions.iter().map(BatchColumn::numbers).collect();
        let mut scores = vec![0.0; predictions.len()];
        for (row, label) in labels.into_iter().enumerate() {
            let Some(label) = label else { continue };
            let last = &batch.columns[batch.columns.len() - 1];
            if (self.version).is_some_and(|version| !version.owns(last.text(row))) {
                continue;
            }
            for (column, score) in scores.iter_mut().enumerate() {
                *score = predictions[column][row];
                if self.target.refuses(*score) {
                    self.refused[column] += 1;
                    *score = f64::NAN;
                }
            }
            let Some(outcome) = self.target.outcome(label) else {
                self.unknown_classes += 1;
                continue;
            };
            self.overall.add(&scores, outcome);
            for ((_, breakdown), column) in self.segments.iter_mut().zip(segments) {
                breakdown.add(column.text(row).unwrap_or_default(), &scores, outcome);
            }
            if let Some((step, breakdown)) = &mut self.periods
                && let Some(start) = step.start(time[0].times()[row])
            {
                breakdown.add(&start, &scores, outcome);
            }
        }
    }

    /// For a counter by [`Step::Day`]. One bad day leaves the others usable.
    pub fn finish_days(self) -> Days {
        let days = self.periods.map(|(_, breakdown)| breakdown.into_tallies());
        let dated =
            |(start, tally)| Some((Day::of(Timestamp::from_microsecond(start).ok()?), tally));
        Days {
            overall: self.overall,
            days: days.into_iter().flatten().filter_map(dated).collect(),
            segments: self
                .segments
                .iter()
                .filter_map(segments_of)
                .flatten()
                .collect(),
            unknown_classes: self.unknown_classes,
            has_unmatched_labels: false,
        }
    }

    pub fn finish(self) -> Result<Counts, Unusable> {
        let mut refused = self.roles.predictions.iter().zip(self.refused);
        if let Some((column, rows)) = refused.find(|&(_, rows)| rows > 0) {
            let column = column.clone();
            return Err(Unusable::NotProbabilities { column, rows });
        }
        if let rows @ 1.. = self.unknown_classes {
            let label = self.roles.label.clone();
            return Err(Unusable::UnknownClass { label, rows });
        }
        let periods = self.periods.and_then(|(_, breakdown)| breakdown.measure());
        let dated = |(start, measured)| Some((Timestamp::from_microsecond(start).ok()?, measured));
        let mut counts = Counts {
            overall: self.overall.measure(),
            periods: periods.into_iter().flatten().filter_map(dated).collect(),
            segments: Vec::new(),
        };
        for breakdown in &self.segments {
            let too_many = || Unusable::TooManySegments {
                column: breakdown.0.clone(),
                limit: MOST_SLICES,
            };
            counts
                .segments
                .extend(segments_of(breakdown).ok_or_else(too_many)?);
        }
        Ok(counts)
    }
}

/// `None` if the column has too many values.
fn segments_of((column, breakdown): &(String, Breakdown<Vec<u8>>)) -> Option<Vec<Segment>> {
    let segment = |(value, measured): (Vec<u8>, _)| Segment {
        column: column.clone(),
        value: String::from_utf8_lossy(&value).into_owned(),
        measured,
    };
    Some(breakdown.measure()?.into_iter().map(segment).collect())
}
