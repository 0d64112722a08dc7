//! Streams every row of a log into tallies: overall, by period and by segment.

use anyhow::{Context, Result};
use dataforge_adapters::{BatchColumn, ReadAs, Request, RowBatch, Sample};
use jiff::Timestamp;

use super::{input::Input, period::Step};
use crate::domain::text::code;
use crate::performance::{
    Breakdown, KeyRange, LabelIndex, LabelIndexBuilder, Measured, Roles, SampleJoin, Tally, Target,
    Unusable, label_value,
};

/// The most values in a segment column, and the most periods.
const MOST_SLICES: usize = 1_000;
/// More labels than this are joined in several passes, which keeps them within 200 MB.
const MOST_LABELS: usize = 10_500_000;

/// A source of labels, and the column that joins it to the log.
type Labels<'a> = (&'a Input, &'a str);

#[derive(Default)]
pub struct Counts {
    pub overall: Measured,
    /// By the start of each period.
    pub periods: Vec<(Timestamp, Measured)>,
    pub segments: Vec<Segment>,
    /// Whether the joined labels give some key more than once.
    pub has_repeated_labels: bool,
    /// The rows whose key an earlier labelled row had.
    pub repeated_rows: u64,
}

pub struct Segment {
    pub column: String,
    /// Empty for null.
    pub value: String,
    pub measured: Measured,
}

impl Counts {
    /// The rows of this side that have the same value as a segment of the other.
    pub fn segment_like(&self, other: &Segment) -> Option<&Measured> {
        let is_same =
            |segment: &&Segment| segment.value == other.value && segment.column == other.column;
        Some(&self.segments.iter().find(is_same)?.measured)
    }

    pub(super) fn unlabelled(rows: u64) -> Self {
        let mut counts = Self::default();
        counts.overall.rows = rows;
        counts
    }
}

/// What to count.
pub(super) struct Counting<'a> {
    pub roles: &'a Roles,
    pub target: &'a Target,
    pub step: Option<Step>,
    pub segments: &'a [String],
}

struct Tallies {
    overall: Tally,
    periods: Breakdown<i64>,
    segments: Vec<Breakdown<Vec<u8>>>,
    /// For each prediction column, the rows whose score is no probability.
    refused: Vec<u64>,
    unknown_classes: u64,
}

impl Counting<'_> {
    pub async fn count(&self, log: &Input, labels: Option<Labels<'_>>) -> Result<Counts> {
        // A batch's columns: the label or its key, the predictions, the segments, and the time.
        let label = match labels {
            Some((_, key)) => (key.to_owned(), ReadAs::Key),
            None => (self.roles.label.clone(), self.target.read_label_as()),
        };
        let predictions = self
            .roles
            .predictions
            .iter()
            .map(|name| (name.clone(), ReadAs::Number));
        let segments = self.segments.iter().map(|name| (name.clone(), ReadAs::Key));
        let time = self.roles.time.clone().filter(|_| self.step.is_some());
        let columns: Vec<_> = ([label].into_iter().chain(predictions).chain(segments))
            .chain(time.clone().map(|name| (name, ReadAs::Time)))
            .collect();
        let request = Request {
            time_column: time,
            ..Request::default()
        };

        let mut counts = Counts::default();
        let mut tallies = Tallies {
            overall: Tally::new(self.target),
            periods: Breakdown::new(self.target, MOST_SLICES),
            segments: (self.segments.iter())
                .map(|_| Breakdown::new(self.target, MOST_SLICES))
                .collect(),
            refused: vec![0; self.roles.predictions.len()],
            unknown_classes: 0,
        };
        let mut next_range = Some(KeyRange::ALL);
        while let Some(range) = next_range.take() {
            let mut index = match labels {
                Some(labels) => Some(self.index(labels, range).await?),
                None => None,
            };
            let add = |batch: RowBatch| {
                let first = &batch.columns[0];
                let labels = match &mut index {
                    Some(index) => index.labels((0..batch.rows).map(|row| first.text(row))),
                    None => (0..batch.rows)
                        .map(|row| Some(label_in(first, row)))
                        .collect(),
                };
                self.add(&mut tallies, &batch.columns[1..], labels);
            };
            log.stream(&request, &columns, add).await?;
            if let Some(index) = index {
                counts.has_repeated_labels |= index.has_repeats;
                counts.repeated_rows += index.reused;
                next_range = index.range.rest();
            }
        }
        self.finish(tallies, counts, log)
    }

    async fn index(&self, (labels, key): Labels<'_>, range: KeyRange) -> Result<LabelIndex> {
        let columns = [
            (key.to_owned(), ReadAs::Key),
            (self.roles.label.clone(), self.target.read_label_as()),
        ];
        let mut builder = LabelIndexBuilder::new(range, MOST_LABELS);
        let add = |batch: RowBatch| {
            for row in 0..batch.rows {
                if let Some(key) = batch.columns[0].text(row) {
                    builder.add(key, label_in(&batch.columns[1], row));
                }
            }
        };
        labels.stream(&Request::default(), &columns, add).await?;
        (builder.finish()).with_context(|| format!("cannot join {labels} on {}", code(key)))
    }

    /// A row without an entry in `labels` is counted in another pass.
    fn add(&self, tallies: &mut Tallies, columns: &[BatchColumn], labels: Vec<Option<f64>>) {
        let (predictions, columns) = columns.split_at(self.roles.predictions.len());
        let (segments, time) = columns.split_at(self.segments.len());
        let predictions: Vec<&[f64]> = predictions.iter().map(BatchColumn::numbers).collect();
        let mut scores = vec![0.0; predictions.len()];
        for (row, label) in labels.into_iter().enumerate() {
            let Some(label) = label else { continue };
            for ((score, column), refused) in
                (scores.iter_mut().zip(&predictions)).zip(&mut tallies.refused)
            {
                *score = column[row];
                *refused += u64::from(self.target.refuses(*score));
            }
            let Some(outcome) = self.target.outcome(label) else {
                tallies.unknown_classes += 1;
                continue;
            };
            tallies.overall.add(&scores, outcome);
            for (breakdown, column) in tallies.segments.iter_mut().zip(segments) {
                breakdown.add(column.text(row).unwrap_or_default(), &scores, outcome);
            }
            if let Some(start) = self.step.and_then(|step| step.start(time[0].times()[row])) {
                tallies.periods.add(&start, &scores, outcome);
            }
        }
    }

    fn finish(&self, tallies: Tallies, mut counts: Counts, log: &Input) -> Result<Counts> {
        let mut refused = self.roles.predictions.iter().zip(tallies.refused);
        if let Some((column, rows)) = refused.find(|&(_, rows)| rows > 0) {
            let column = column.clone();
            return Err(log.unusable(Unusable::NotProbabilities { column, rows }));
        }
        if let rows @ 1.. = tallies.unknown_classes {
            let label = self.roles.label.clone();
            return Err(log.unusable(Unusable::UnknownClass { label, rows }));
        }
        counts.overall = tallies.overall.measure();
        let periods = tallies.periods.measure().into_iter().flatten();
        counts.periods = periods
            .filter_map(|(start, measured)| {
                Some((Timestamp::from_microsecond(start).ok()?, measured))
            })
            .collect();
        for (column, breakdown) in self.segments.iter().zip(tallies.segments) {
            let slices = breakdown.measure().with_context(|| {
                let column = code(column);
                format!("cannot use {log}: the segment {column} has over {MOST_SLICES} values")
            })?;
            counts
                .segments
                .extend(slices.into_iter().map(|(value, measured)| Segment {
                    column: column.clone(),
                    value: String::from_utf8_lossy(&value).into_owned(),
                    measured,
                }));
        }
        Ok(counts)
    }
}

fn label_in(column: &BatchColumn, row: usize) -> f64 {
    match column {
        BatchColumn::Numbers(numbers) => numbers[row],
        _ => column.text(row).map_or(f64::NAN, label_value),
    }
}

/// Gives the sampled rows of `log` their labels, as the column `label`.
pub(super) async fn join_sample(
    sample: &mut Sample,
    log: &Input,
    (labels, key): Labels<'_>,
    label: &str,
) -> Result<()> {
    let mut join = SampleJoin::new(sample, key).map_err(|cause| log.unusable(cause))?;
    let columns = [
        (key.to_owned(), ReadAs::Key),
        (label.to_owned(), ReadAs::Label),
    ];
    let add = |batch: RowBatch| {
        for row in 0..batch.rows {
            if let [Some(key), Some(label)] = [0, 1].map(|column| batch.columns[column].text(row)) {
                join.add(key, label);
            }
        }
    };
    labels.stream(&Request::default(), &columns, add).await?;
    join.finish(sample, label);
    Ok(())
}
