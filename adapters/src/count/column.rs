//! One column on its way from a name to its counts.

use ndarray::Array2;

use super::counter::Counter;
use super::labels::Candidates;
use super::locator::Locator;
use super::preview::Preview;
use super::tally::Tally;
use crate::read::name_hints::{names_times, names_versions};
use crate::read::{Field, Kind, Reading, TimeNumbers};
use crate::{Bucket, Category, Column, Grid, History, Numeric, Periods, Values};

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
    pub is_json: bool,
    /// While its numbers are being tried as times: how it was read before.
    before_times: Option<Reading<'a>>,
    has_tried_times: bool,
    /// The share of its text that must be numbers, or times, for the rest to count as missing.
    least_share: f64,
    /// What most of the sampled text looked like.
    resembles: Kind,
    /// The non-null rows when read as text, once the column has been tried as what it resembles.
    text_rows: Option<u64>,
    /// The counts and the number of non-null rows.
    counted: Option<(Values, u64)>,
}

impl<'a> ColumnState<'a> {
    pub fn new(field: &Field, baseline: Option<&'a Column>, is_time: bool) -> Self {
        let reading = baseline.map(reading_against).unwrap_or_default();
        let baseline = baseline.map(|column| &column.values);
        let counted = (is_time || field.skipped.is_some_and(|reason| reason != Field::PARENT))
            .then_some((Values::Empty, 0));
        Self {
            field: field.clone(),
            reading,
            baseline,
            stride: None,
            history: None,
            is_time,
            is_json: false,
            before_times: None,
            has_tried_times: false,
            least_share: WITHOUT_STRAYS,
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
        !self.is_time && self.reading.kind != Kind::Nested && matches!(self.counted, Some((_, 1..)))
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
        let is_untyped = self.field.declared.is_none();
        self.reading.kind = match (self.reading.kind, found) {
            (_, Kind::Number) if self.holds_versions() => Kind::Text,
            // Durations under a day are written as times of day are.
            (Kind::Time, Kind::Number) if is_untyped && !self.reading.skips_strays => Kind::Number,
            (kind, _) => kind.widen(found),
        };
        self.reading.skips_strays = false;
        self.stride = None;
    }

    fn holds_versions(&self) -> bool {
        self.field.declared.is_none()
            && self.reading.expected == Kind::Empty
            && names_versions(&self.field.name)
    }

    /// Dates that are kept as numbers move forward as other dates do, which is no drift.
    fn time_numbers(&self, preview: &Preview) -> TimeNumbers {
        /// From the year 2000 to 2039.
        const MILLISECONDS: std::ops::Range<f64> = 9.4e11..2.2e12;
        let is_untyped = self.field.declared.is_none() || self.reading.is_loose;
        // pandas writes times to JSON so.
        let is_json_time = || {
            preview.has_only(|number| MILLISECONDS.contains(&number))
                && (names_times(&self.field.name)
                    || preview.has_only(|number| number % 1000.0 == 0.0))
        };
        match self.reading.expected {
            _ if self.has_tried_times => TimeNumbers::None,
            Kind::Empty | Kind::Time if preview.has_date_keys() => TimeNumbers::DateKeys,
            Kind::Empty if self.is_json && is_json_time() => TimeNumbers::SinceEpoch,
            Kind::Time
                if is_untyped && preview.has_only(|x| TimeNumbers::SinceEpoch.includes(x)) =>
            {
                TimeNumbers::SinceEpoch
            }
            _ => TimeNumbers::None,
        }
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
        let time_numbers = self.time_numbers(&preview);
        if time_numbers != TimeNumbers::None {
            self.before_times = Some(self.reading);
            self.has_tried_times = true;
            self.reading.kind = Kind::Time;
            self.reading.time_numbers = time_numbers;
        }
        match (self.reading.kind, self.baseline) {
            (Kind::Empty | Kind::Time | Kind::Nested, _) => Counter::Presence,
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
        let tally = match (tally, self.before_times.take()) {
            (Ok(tally), _) => tally,
            (Err(_), Some(before)) => return self.reading = before,
            (Err(found), None) => return self.widen(found),
        };
        let (values, present, fine) = match counter {
            Counter::Presence if self.reading.kind == Kind::Nested => {
                (Values::Nested, tally.counts[0], true)
            }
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
            self.least_share = self.least_share(&values);
            self.reading = Reading {
                kind: self.resembles,
                skips_strays: true,
                ..self.reading
            };
            self.text_rows = Some(present);
            self.stride = None;
        } else if self.reading.skips_strays
            && (present as f64) < self.least_share * self.text_rows.unwrap_or(0) as f64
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
        let is_untyped = self.field.declared.is_none() || self.reading.is_loose;
        let possible = self.resembles == Kind::Time
            || (self.resembles == Kind::Number && is_untyped && !self.holds_versions());
        possible
            && self.reading.kind == Kind::Text
            && self.text_rows.is_none()
            && self.reading.expected != Kind::Text
    }

    /// More words are allowed where the baseline had numbers too, so that 4.9% against 5.1% is no
    /// change of type; and where they are a few markers among too many numbers to be labels.
    fn least_share(&self, as_text: &Values) -> f64 {
        const MOST_MARKERS: usize = 3;
        const MOST_LEVELS: u64 = 100;
        let markers = match as_text {
            _ if self.reading.expected == self.resembles => return 0.5,
            Values::Categorical(labels) if labels.distinct() > MOST_LEVELS => {
                let is_word =
                    |level: &&Category| !level.label.contains(|c: char| c.is_ascii_digit());
                let words = labels
                    .top
                    .iter()
                    .filter(|level| level.is_named())
                    .filter(is_word);
                let rows: u64 = words.take(MOST_MARKERS).map(|level| level.count).sum();
                rows as f64 / labels.total() as f64
            }
            _ => 0.0,
        };
        (WITHOUT_STRAYS - markers).max(0.5)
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
            Kind::Number => Column::INFERRED_NUMBER,
            Kind::Boolean => Column::INFERRED_BOOLEAN,
            Kind::Time => Column::INFERRED_TIME,
            Kind::Text => Column::INFERRED_TEXT,
            Kind::Nested => "list",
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

/// How to read a column so that its cells mean what the baseline's did.
fn reading_against(baseline: &Column) -> Reading<'_> {
    let mut reading = Reading {
        is_loose: baseline.is_inferred(),
        has_raw_uuids: baseline.source_type == "binary",
        ..Reading::default()
    };
    match &baseline.values {
        Values::Numeric(numeric) => {
            reading.expected = Kind::Number;
            reading.origin = numeric.grid.origin;
            reading.is_binary = numeric.is_binary();
        }
        Values::Categorical(labels) => {
            reading.labels = Some(labels);
            reading.expected = if labels.are_booleans() {
                Kind::Boolean
            } else {
                Kind::Text
            };
            // Numbers in place of words are a change of type in any format.
            reading.is_loose &= labels.are_booleans() || labels.may_be_digits();
        }
        Values::Temporal => reading.expected = Kind::Time,
        Values::Empty | Values::Nested | Values::Skipped { .. } => {
            reading.was_empty = baseline.values == Values::Empty;
            reading.is_loose = false;
        }
    }
    reading
}
