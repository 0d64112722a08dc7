//! One column on its way from a name to its counts.

use ndarray::Array2;

use super::counter::Counter;
use super::labels::Candidates;
use super::locator::Locator;
use super::preview::Preview;
use super::tally::Tally;
use crate::read::{Field, Kind, Reading};
use crate::{Bucket, Column, Grid, History, Numeric, Periods, Values};

/// The most that may lie between two edges of a baseline: this bounds the error of KS.
const BASELINE_BUCKET_SHARE: f64 = 0.0018;
/// The same for a side counted against a baseline: this bounds a point mass that could hide.
const OWN_BUCKET_SHARE: f64 = 0.01;
/// Values sampled from all over a column when its first rows misled.
const EVEN_SAMPLE: u64 = 32_768;
/// First rows that give eight values for each edge of a baseline, and meet each level worth a name.
const FIRST_ROWS: u64 = 16_384;
/// First rows enough to find what a side adds to a baseline that already has most of it.
const FEWER_FIRST_ROWS: u64 = 4096;
/// The share of a column's cells that must be numbers, or times, for the rest to count as missing.
const WITHOUT_STRAYS: f64 = 0.95;

pub(super) struct ColumnState<'a> {
    pub field: Field,
    pub reading: Reading<'a>,
    pub baseline: Option<&'a Values>,
    /// `None` samples the first rows; otherwise one row in every so many.
    pub stride: Option<u64>,
    pub history: Option<History>,
    is_time: bool,
    /// What most of the sampled text looked like.
    resembles: Kind,
    /// The non-null rows when read as text, once the column has been tried as what it resembles.
    text_rows: Option<u64>,
    /// The counts and the number of non-null rows.
    counted: Option<(Values, u64)>,
}

impl<'a> ColumnState<'a> {
    pub fn new(field: &Field, baseline: Option<&'a Values>, is_time: bool) -> Self {
        let reading = match baseline {
            Some(Values::Empty) => Reading {
                was_empty: true,
                ..Reading::default()
            },
            Some(Values::Numeric(numeric)) => Reading {
                expected: Kind::Number,
                origin: numeric.grid.origin,
                ..Reading::default()
            },
            Some(Values::Categorical(labels)) => {
                let flags = labels
                    .top
                    .iter()
                    .all(|c| c.label == "true" || c.label == "false")
                    && labels.other == 0;
                let expected = if flags { Kind::Boolean } else { Kind::Text };
                Reading {
                    expected,
                    labels: Some(labels),
                    ..Reading::default()
                }
            }
            Some(Values::Temporal) => Reading {
                expected: Kind::Time,
                ..Reading::default()
            },
            _ => Reading::default(),
        };
        let counted = (is_time || field.skipped.is_some_and(|reason| reason != Field::PARENT))
            .then_some((Values::Empty, 0));
        Self {
            field: field.clone(),
            reading,
            baseline,
            stride: None,
            history: None,
            is_time,
            resembles: Kind::Text,
            text_rows: None,
            counted,
        }
    }

    pub fn leave_out(&mut self) {
        self.counted = Some((Values::Empty, 0));
    }

    pub fn is_counted(&self) -> bool {
        self.counted.is_some()
    }

    /// Whether counting found values in it. The time column is not counted so.
    pub fn has_cells(&self) -> bool {
        !self.is_time && matches!(self.counted, Some((_, 1..)))
    }

    /// The counts, while the column still lacks a history.
    pub fn values(&self) -> Option<&Values> {
        self.counted
            .as_ref()
            .filter(|_| self.history.is_none())
            .map(|(values, _)| values)
    }

    /// Starts over, as a kind that also fits `found`.
    pub fn widen(&mut self, found: Kind) {
        self.reading.kind = self.reading.kind.widen(found);
        self.reading.skips_strays = false;
        self.stride = None;
    }

    /// How many rows to sample while there is no stride.
    pub fn first_rows(&self) -> u64 {
        match (self.reading.kind, self.baseline) {
            (Kind::Number, Some(Values::Numeric(_))) => FEWER_FIRST_ROWS,
            (Kind::Text, Some(Values::Categorical(labels))) if labels.levels.is_complete() => {
                FEWER_FIRST_ROWS
            }
            (Kind::Boolean | Kind::Time, _) => FEWER_FIRST_ROWS,
            _ => FIRST_ROWS,
        }
    }

    pub fn counter(&mut self, preview: Preview) -> Counter {
        self.resembles = preview.resembles();
        match (self.reading.kind, self.baseline) {
            (Kind::Empty | Kind::Time, _) => Counter::Presence,
            (Kind::Text | Kind::Boolean, _) => {
                Counter::Labels(Candidates::new(preview.labels, self.reading.labels))
            }
            (Kind::Number, Some(Values::Numeric(baseline))) => {
                Counter::Numbers(Locator::new(Grid::against(baseline, preview.numbers)))
            }
            (Kind::Number, _) => {
                let mut grid = Grid {
                    origin: self.reading.origin,
                    ..Grid::from_sample(preview.numbers)
                };
                if grid.origin == 0.0 {
                    grid = grid.centred();
                    self.reading.origin = grid.origin;
                }
                Counter::Numbers(Locator::new(grid))
            }
        }
    }

    /// Keeps a pass's counts if they are fine enough; otherwise the column is sampled again.
    pub fn record(&mut self, counter: Counter, tally: Result<Tally, Kind>) {
        let tally = match tally {
            Ok(tally) => tally,
            Err(found) => return self.widen(found),
        };
        let (values, present, fine) = match counter {
            Counter::Presence | Counter::Periods(_) => (Values::Temporal, tally.counts[0], true),
            Counter::Labels(candidates) => {
                let (labels, fine) = candidates.finish(tally, self.reading.labels);
                let present = labels.total();
                (Values::Categorical(labels), present, fine)
            }
            Counter::Numbers(locator) => {
                let mut numeric = locator.finish(tally);
                let fine = self.is_fine(&numeric);
                if let Some(Values::Numeric(baseline)) = self.baseline {
                    numeric.snap_to(baseline);
                }
                let present = numeric.total();
                (Values::Numeric(numeric), present, fine)
            }
        };
        if self.may_have_strays() {
            self.reading = Reading {
                kind: self.resembles,
                skips_strays: true,
                ..self.reading
            };
            (self.text_rows, self.stride) = (Some(present), None);
        } else if self.reading.skips_strays
            && (present as f64) < WITHOUT_STRAYS * self.text_rows.unwrap_or(0) as f64
        {
            self.widen(Kind::Text);
        } else if fine || self.stride.is_some() {
            self.counted = Some((if present == 0 { Values::Empty } else { values }, present));
        } else {
            self.stride = Some((present / EVEN_SAMPLE).max(1));
        }
    }

    /// One `error` among a million amounts must not turn them into labels, in which no shift shows.
    fn may_have_strays(&self) -> bool {
        let possible = self.resembles == Kind::Time
            || (self.resembles == Kind::Number && self.field.declared.is_none());
        possible && self.text_rows.is_none() && self.reading.expected != Kind::Text
    }

    fn is_fine(&self, numeric: &Numeric) -> bool {
        let compared = matches!(self.baseline, Some(Values::Numeric(_)));
        let share = if compared {
            OWN_BUCKET_SHARE
        } else {
            BASELINE_BUCKET_SHARE
        };
        let most = (share * numeric.total() as f64).max(1.0) as u64;
        numeric
            .counts
            .iter()
            .step_by(2)
            .all(|&between| between <= most)
    }

    /// The time column is read by every pass, so it needs none of its own.
    pub fn is_the_time_column(&mut self, present: u64, periods: Option<&Periods>) {
        self.reading.kind = Kind::Time;
        self.counted = Some((
            if present == 0 {
                Values::Empty
            } else {
                Values::Temporal
            },
            present,
        ));
        self.history = periods.map(|periods| History {
            buckets: vec![Bucket::Null, Bucket::Other],
            counts: Array2::from_shape_fn((periods.rows.len(), 2), |(i, bucket)| {
                periods.rows[i] * bucket as u64
            }),
            peaks: Vec::new(),
        });
    }

    /// `field` describes the column as all the files have it.
    pub fn finish(self, field: &Field, rows: u64) -> Option<Column> {
        let (values, present) = self.counted?;
        let values = match field.skipped {
            Some(Field::PARENT) if present == 0 => return None,
            None | Some(Field::PARENT) => values,
            Some(_) if values == Values::Temporal => values,
            Some(reason) => Values::Skipped {
                reason: reason.to_owned(),
            },
        };
        let skipped = matches!(values, Values::Skipped { .. });
        let inferred = match self.reading.kind {
            _ if skipped => "unknown",
            Kind::Empty => "empty",
            Kind::Number => "number",
            Kind::Boolean => "boolean",
            Kind::Time => "time",
            Kind::Text => "text",
        };
        Some(Column {
            name: field.name.clone(),
            source_type: field
                .declared
                .clone()
                .unwrap_or_else(|| inferred.to_owned()),
            rows,
            nulls: if skipped {
                0
            } else {
                rows.saturating_sub(present)
            },
            values,
            history: self.history.filter(|_| !skipped),
        })
    }
}
