//! Gathers rows segment by segment from a stream of all of them, for segments that are too small to
//! show in a uniform sample.

use std::collections::BTreeMap;

use dataforge_adapters::{
    BatchColumn, Category, Column, Profile, ReadAs, RowBatch, Sample, SampleColumn, SampleValues,
    Values, label_key,
};
use foldhash::HashMap;

use super::keys::MOST_NAMED_SEGMENTS;
use super::side::{Rows, labels_of, mix, number_key};

/// A segment of which a sample holds fewer rows than this is too thin in it.
const THIN: u64 = 200;
/// The cells held of all segments together, and the rows of any one.
const MOST_CELLS: usize = 4 << 20;
const MOST_ROWS: usize = 2048;
const FEWEST_KEPT: usize = 40;
/// Stands for a null label. No label's key is as large.
const NO_LABEL: u64 = u64::MAX;

/// Keeps every row of a small segment, and an even draw of a large one's.
pub struct Strata<'a> {
    profile: &'a Profile,
    /// The key first.
    columns: Vec<(&'a Column, ReadAs)>,
    rows_each: usize,
    /// By the key's hash, or its bits for a number.
    segments: HashMap<u64, Stratum>,
    /// The text of each segment's label, which a profile lacks for the smallest.
    labels: HashMap<u64, String>,
}

#[derive(Default)]
struct Stratum {
    rows: u64,
    /// The rows with the lowest hashes, and how often each occurs, so their order does not matter.
    kept: BTreeMap<u64, (Vec<u64>, usize)>,
}

impl<'a> Strata<'a> {
    /// Whether `sample` has too few rows of some segment of `key`.
    pub fn is_thin(profile: &Profile, sample: &Rows, key: &str) -> bool {
        let sampled = sample.len() as u64;
        let is_thin = |rows: u64| rows.saturating_mul(sampled) < THIN.saturating_mul(profile.rows);
        let sizes = profile.column(key).map(sizes).unwrap_or_default();
        sampled < profile.rows && sizes.iter().any(|&(_, rows)| is_thin(rows))
    }

    /// For the rows that `profile` counted. `None` unless `key` holds labels or numbers.
    pub fn new(profile: &'a Profile, key: &str) -> Option<Self> {
        let key = profile.column(key)?;
        let time = profile.periods.as_ref().map(|periods| &periods.column);
        let read_as = |column: &'a Column| match column.values {
            _ if time == Some(&column.name) => Some((column, ReadAs::Time)),
            Values::Numeric(_) => Some((column, ReadAs::Number)),
            Values::Categorical(_) => Some((column, ReadAs::Label)),
            _ => None,
        };
        let others = profile
            .columns
            .iter()
            .filter(|column| column.name != key.name);
        let columns: Vec<_> = [read_as(key)?]
            .into_iter()
            .chain(others.filter_map(read_as))
            .collect();
        let sizes = sizes(key);
        let rows_each = MOST_CELLS / (columns.len() * sizes.len()).max(1);
        let rows_each = rows_each.clamp(FEWEST_KEPT, MOST_ROWS);
        let most = MOST_CELLS / (columns.len() * rows_each);
        Some(Self {
            profile,
            columns,
            rows_each,
            labels: HashMap::default(),
            segments: sizes
                .iter()
                .take(most)
                .map(|&(key, _)| (key, Stratum::default()))
                .collect(),
        })
    }

    /// What to ask of the stream.
    pub fn columns(&self) -> Vec<(String, ReadAs)> {
        let named = |&(column, read_as): &(&Column, ReadAs)| (column.name.clone(), read_as);
        self.columns.iter().map(named).collect()
    }

    pub fn add(&mut self, batch: &RowBatch) {
        let mut cells = Vec::new();
        let flags: Vec<bool> = self
            .columns
            .iter()
            .map(|(column, _)| is_boolean(column))
            .collect();
        for row in 0..batch.rows {
            let cell = |at: usize| {
                pack(
                    &batch.columns[at],
                    row,
                    origin(self.columns[at].0),
                    flags[at],
                )
            };
            let Some(stratum) = self.segments.get_mut(&cell(0)) else {
                continue;
            };
            stratum.rows += 1;
            if let (1, Some(text)) = (stratum.rows, label(&batch.columns[0], row, flags[0])) {
                self.labels.insert(cell(0), Category::new(text, 0).label);
            }
            cells.clear();
            cells.extend((0..self.columns.len()).map(cell));
            let hash = cells.iter().fold(0, |hash, &cell| mix(hash, cell));
            let is_full = stratum.kept.len() >= self.rows_each;
            if is_full
                && stratum
                    .kept
                    .last_key_value()
                    .is_some_and(|(&last, _)| hash > last)
            {
                continue;
            }
            stratum
                .kept
                .entry(hash)
                .or_insert_with(|| (cells.clone(), 0))
                .1 += 1;
            if stratum.kept.len() > self.rows_each {
                stratum.kept.pop_last();
            }
        }
    }

    pub fn finish(self) -> Rows {
        let segments: BTreeMap<_, _> = self.segments.iter().collect();
        let mut rows: Vec<&Vec<u64>> = Vec::new();
        for stratum in segments.values() {
            // Equal rows are kept once with their count, and must share the room.
            let held: usize = stratum.kept.values().map(|(_, copies)| copies).sum();
            let room = held.min(self.rows_each);
            let copies = stratum
                .kept
                .values()
                .flat_map(|(row, copies)| std::iter::repeat_n(row, *copies));
            let is_drawn = |at: usize| at * room / held != (at + 1) * room / held;
            rows.extend(
                copies
                    .enumerate()
                    .filter(|(at, _)| is_drawn(*at))
                    .map(|(_, row)| row),
            );
        }
        let column = |(at, &(column, read_as)): (usize, &(&Column, ReadAs))| {
            let cells = rows.iter().map(|row| row[at]);
            let values = match read_as {
                ReadAs::Time => SampleValues::Times(cells.map(|cell| cell as i64).collect()),
                ReadAs::Number => SampleValues::Numbers {
                    values: cells.map(f64::from_bits).collect(),
                    origin: origin(column),
                },
                ReadAs::Label | ReadAs::Key => {
                    let keys: Vec<_> = cells.map(|key| (key != NO_LABEL).then_some(key)).collect();
                    let unnamed = HashMap::default();
                    let texts = if at == 0 { &self.labels } else { &unnamed };
                    SampleValues::Labels(labels_of(&keys, texts))
                }
            };
            SampleColumn {
                name: column.name.clone(),
                values,
            }
        };
        let sample = Sample {
            rows: rows.len(),
            drawn_from: self.profile.rows,
            columns: self.columns.iter().enumerate().map(column).collect(),
        };
        let sizes = segments.iter().map(|(&&key, stratum)| (key, stratum.rows));
        Rows {
            strata: Some(sizes.collect()),
            ..Rows::new(sample, self.profile.periods.as_ref())
        }
        .named_from(self.profile)
    }
}

/// The key and the rows of each segment, largest first.
fn sizes(key: &Column) -> Vec<(u64, u64)> {
    let mut sizes: BTreeMap<u64, u64> = BTreeMap::new();
    match &key.values {
        Values::Numeric(numbers) => {
            sizes.extend(
                numbers
                    .points()
                    .map(|(value, rows)| (number_key(value), rows)),
            );
        }
        Values::Categorical(labels) => {
            sizes.extend(labels.levels.counts.iter().copied());
            sizes.extend(
                labels
                    .top
                    .iter()
                    .map(|category| (category.key, category.count)),
            );
        }
        _ => {}
    }
    let mut sizes: Vec<_> = sizes.into_iter().filter(|&(_, rows)| rows > 0).collect();
    sizes.sort_by_key(|&(_, rows)| std::cmp::Reverse(rows));
    sizes.truncate(MOST_NAMED_SEGMENTS);
    sizes
}

fn origin(column: &Column) -> f64 {
    match &column.values {
        Values::Numeric(numbers) => numbers.grid.origin,
        _ => 0.0,
    }
}

fn is_boolean(column: &Column) -> bool {
    let is_flag = |category: &Category| ["true", "false"].contains(&category.label.as_str());
    match &column.values {
        Values::Categorical(labels) => labels.other == 0 && labels.top.iter().all(is_flag),
        _ => false,
    }
}

/// A label as the profile has it. A stream spells a boolean as its source does.
fn label(cells: &BatchColumn, row: usize, is_boolean: bool) -> Option<&[u8]> {
    Some(match cells.text(row)? {
        [b't' | b'T' | b'1', ..] if is_boolean => b"true",
        _ if is_boolean => b"false",
        text => text,
    })
}

/// A cell in one word: a number's bits, a label's key or a time.
fn pack(cells: &BatchColumn, row: usize, origin: f64, is_boolean: bool) -> u64 {
    match cells {
        BatchColumn::Numbers(numbers) => number_key(numbers[row] - origin),
        BatchColumn::Texts(_) => label(cells, row, is_boolean).map_or(NO_LABEL, label_key),
        BatchColumn::Times(times) => times[row] as u64,
    }
}
