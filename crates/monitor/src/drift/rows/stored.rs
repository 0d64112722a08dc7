//! A window's rows in the form that is kept: bucket codes, and no values.
//!
//! Each window is coded on its own quantiles and label hashes, which are stored with it. So no
//! coding is shared that could go stale: pooling reads each code as the middle of its bucket, and
//! the pool is coded afresh for every comparison.

use std::collections::BTreeMap;

use dataforge_adapters::{Labels, Level, NO_TIME, Sample, SampleColumn, SampleValues, UNDATED};
use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::coding::{FIRST, NULL, cuts, number_codes, sorted};
use super::repeats;
use super::side::{Rows, spread};
use crate::drift::Share;

/// The cells that are kept of one window among many, and of a baseline, at about a byte each.
const WINDOW_CELLS: usize = 24_000;
const BASELINE_CELLS: usize = 200_000;
const MOST_COLUMNS: usize = 64;
/// The quantiles and the label hashes of all columns together, and of any one.
const ALL_QUANTILES: usize = 640;
const MOST_QUANTILES: usize = 40;
const ALL_LABELS: usize = 1500;
const MOST_LABELS: usize = 250;
/// A bucket has this many rows or more, so that its middle is no one row's value.
const FEWEST_IN_A_BUCKET: usize = 5;
/// A code is written as the character this far from zero, which is `0`.
const ZERO: u32 = 0x30;
/// Stands for every label that a window has no hash of. No label's key is as large.
const UNKNOWN: u64 = u64::MAX;

/// Every later release must read this: give a new field a default, and never rename one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredRows {
    rows: usize,
    drawn_from: u64,
    /// The share of rows that are copies of others.
    repeats: Share,
    columns: Vec<StoredColumn>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct StoredColumn {
    name: String,
    /// A character for each row: `1` for null, and from `2` a position in the book.
    codes: String,
    book: StoredBook,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredBook {
    /// The median of each bucket, relative to `origin`.
    Numbers {
        middles: Vec<f64>,
        origin: f64,
    },
    /// The hashes of the commonest labels. One more code stands for all others.
    Labels(Vec<u64>),
    Times,
}

impl StoredRows {
    /// Of a table with over 64 columns, those in `segments` and then the first are kept.
    pub fn new(window: &Rows, segments: &[String]) -> Self {
        Self::of_cells(window, segments, WINDOW_CELLS)
    }

    /// For rows that are the whole reference, and so need more room.
    pub fn of_baseline(rows: &Rows, segments: &[String]) -> Self {
        Self::of_cells(rows, segments, BASELINE_CELLS)
    }

    fn of_cells(window: &Rows, segments: &[String], cells: usize) -> Self {
        let is_named = |column: &SampleColumn| {
            segments
                .iter()
                .any(|name| name.trim().to_lowercase() == column.name.to_lowercase())
        };
        let mut columns: Vec<&SampleColumn> = window.sample.columns.iter().collect();
        if columns.len() > MOST_COLUMNS {
            columns.sort_by_key(|column| !is_named(column));
            columns.truncate(MOST_COLUMNS);
        }
        let rows: Vec<usize> = spread(window.len(), cells / columns.len().max(1)).collect();
        let holds_labels =
            |column: &&&SampleColumn| matches!(column.values, SampleValues::Labels(_));
        let of_labels = columns.iter().filter(holds_labels).count();
        let most_labels = (ALL_LABELS / of_labels.max(1)).min(MOST_LABELS);
        let quantiles = (ALL_QUANTILES / (columns.len() - of_labels).max(1))
            .min(MOST_QUANTILES)
            .min(rows.len() / FEWEST_IN_A_BUCKET);
        let stored = |column: &&SampleColumn| {
            let (book, codes) = match &column.values {
                SampleValues::Numbers { values, origin } => {
                    let values: Vec<f64> = rows.iter().map(|&row| values[row]).collect();
                    code_numbers(&values, *origin, quantiles.max(1))?
                }
                SampleValues::Labels(labels) => code_labels(labels, &rows, most_labels),
                SampleValues::Times(times) => {
                    let code = |&row: &usize| if times[row] == NO_TIME { NULL } else { FIRST };
                    (StoredBook::Times, rows.iter().map(code).collect())
                }
                SampleValues::Empty => return None,
            };
            let character = |code: u8| char::from_u32(ZERO + u32::from(code));
            Some(StoredColumn {
                name: column.name.clone(),
                codes: codes.into_iter().filter_map(character).collect(),
                book,
            })
        };
        Self {
            rows: rows.len(),
            drawn_from: window.sample.drawn_from,
            repeats: repeats::total(&repeats::count(window)),
            columns: columns.iter().filter_map(stored).collect(),
        }
    }

    /// Drops a column that failed in this window, so that it never enters a pool.
    pub fn mask(&mut self, column: &str) {
        self.columns
            .retain(|own| own.name.to_lowercase() != column.to_lowercase());
    }

    /// Forgets that rows were repeated, so that it never becomes usual.
    pub fn mask_repeats(&mut self) {
        self.repeats = Share::default();
    }

    /// The reference that some windows make, oldest first, each as long as the current data. A
    /// column has the kind that it has in the newest window that holds it, and is masked in the
    /// windows that lack it or hold another kind.
    pub fn pool<'a>(windows: impl IntoIterator<Item = &'a Self>) -> Rows {
        let windows: Vec<&Self> = windows
            .into_iter()
            .filter(|window| window.is_sound())
            .collect();
        let mut newest: BTreeMap<&str, &StoredBook> = BTreeMap::new();
        for column in windows.iter().flat_map(|window| &window.columns) {
            newest.insert(&column.name, &column.book);
        }
        let period_of = windows
            .iter()
            .zip(0..)
            .flat_map(|(window, at)| vec![at; window.rows]);
        let mut pool = Rows {
            period_of: period_of.collect(),
            periods: windows.len(),
            repeats: Some(windows.iter().map(|window| window.repeats).collect()),
            ..Rows::default()
        };
        let pooled = |(name, book): (&'a str, &StoredBook)| {
            let parts: Vec<Part> = windows
                .iter()
                .map(|window| window.part(name, book))
                .collect();
            let values = match *book {
                StoredBook::Numbers { origin, .. } => pool_numbers(&parts, origin),
                StoredBook::Labels(_) => SampleValues::Labels(pool_labels(&parts)),
                StoredBook::Times => {
                    let cells = parts.iter().flat_map(Part::positions);
                    SampleValues::Times(cells.map(|at| at.map_or(NO_TIME, |_| UNDATED)).collect())
                }
            };
            let mask: Vec<bool> = parts.iter().map(|part| part.column.is_none()).collect();
            (name, values, mask)
        };
        let mut columns = Vec::new();
        for (name, values, mask) in newest.into_par_iter().map(pooled).collect::<Vec<_>>() {
            if let SampleValues::Labels(labels) = &values
                && labels.levels.iter().any(|level| level.key == UNKNOWN)
            {
                pool.coarse.push(name.to_owned());
            }
            pool.masks.insert(name.to_owned(), mask);
            columns.push(SampleColumn {
                name: name.to_owned(),
                values,
            });
        }
        pool.sample = Sample {
            rows: pool.period_of.len(),
            drawn_from: windows.iter().map(|window| window.drawn_from).sum(),
            columns,
        };
        pool
    }

    fn is_sound(&self) -> bool {
        let is_whole = |column: &StoredColumn| column.codes.chars().count() == self.rows;
        self.rows <= BASELINE_CELLS && self.columns.iter().all(is_whole)
    }

    fn part(&self, name: &str, like: &StoredBook) -> Part<'_> {
        let is_alike = |book| std::mem::discriminant(book) == std::mem::discriminant(like);
        Part {
            rows: self.rows,
            column: self
                .columns
                .iter()
                .find(|own| own.name == name && is_alike(&own.book)),
        }
    }
}

/// One window's share of a pooled column.
struct Part<'a> {
    rows: usize,
    column: Option<&'a StoredColumn>,
}

impl Part<'_> {
    /// Each row's position in the book. `None` for a null, and throughout a masked window.
    fn positions(&self) -> impl Iterator<Item = Option<usize>> {
        let codes = self.column.map_or("", |column| &column.codes).chars();
        let position = |code: char| (code as usize).checked_sub(ZERO as usize + usize::from(FIRST));
        codes
            .map(position)
            .chain(std::iter::repeat(None))
            .take(self.rows)
    }
}

fn code_numbers(values: &[f64], origin: f64, quantiles: usize) -> Option<(StoredBook, Vec<u8>)> {
    let sorted = sorted(values);
    let cuts = cuts(&sorted, quantiles);
    let bucket = |value: &f64| cuts.partition_point(|cut| cut < value);
    let buckets = sorted.chunk_by(|a, b| bucket(a) == bucket(b));
    let middles: Vec<f64> = buckets.map(|bucket| bucket[bucket.len() / 2]).collect();
    (!middles.is_empty()).then(|| {
        (
            StoredBook::Numbers { middles, origin },
            number_codes(values, &cuts),
        )
    })
}

fn code_labels(labels: &Labels, rows: &[usize], most: usize) -> (StoredBook, Vec<u8>) {
    let kept = Labels {
        codes: rows.iter().map(|&row| labels.codes[row]).collect(),
        levels: labels.levels.clone(),
    };
    let counts = kept.level_rows();
    let mut levels: Vec<usize> = (0..counts.len())
        .filter(|&level| counts[level] > 0)
        .collect();
    // The hashes of ids and free text would say who each row is, and help no comparison.
    if levels.len() > most.min(rows.len() / 2) {
        levels.retain(|&level| counts[level] as usize >= FEWEST_IN_A_BUCKET);
        levels.truncate(most);
    }
    let mut code_of = vec![FIRST + levels.len() as u8; counts.len()];
    levels
        .iter()
        .zip(FIRST..)
        .for_each(|(&level, code)| code_of[level] = code);
    let code = |&level: &u32| code_of.get(level as usize).copied().unwrap_or(NULL);
    let keys = levels.iter().map(|&level| labels.levels[level].key);
    (
        StoredBook::Labels(keys.collect()),
        kept.codes.iter().map(code).collect(),
    )
}

fn pool_numbers(parts: &[Part], origin: f64) -> SampleValues {
    let mut values = Vec::new();
    for part in parts {
        let middle = |at: Option<usize>| match &part.column?.book {
            StoredBook::Numbers {
                middles,
                origin: own,
            } => Some(middles.get(at?)? + (own - origin)),
            _ => None,
        };
        values.extend(part.positions().map(|at| middle(at).unwrap_or(f64::NAN)));
    }
    SampleValues::Numbers { values, origin }
}

fn pool_labels(parts: &[Part]) -> Labels {
    let mut pool = Labels {
        codes: Vec::new(),
        levels: Vec::new(),
    };
    let mut code_of: HashMap<u64, u32> = HashMap::default();
    for part in parts {
        let known = match part.column.map(|column| &column.book) {
            Some(StoredBook::Labels(known)) => &known[..],
            _ => &[],
        };
        let mut code = |&key: &u64| {
            *code_of.entry(key).or_insert_with(|| {
                pool.levels.push(Level { key, label: None });
                pool.levels.len() as u32 - 1
            })
        };
        let codes: Vec<u32> = known.iter().chain([&UNKNOWN]).map(&mut code).collect();
        let cell = |at: Option<usize>| at.map_or(Labels::NULL, |at| codes[at.min(known.len())]);
        pool.codes.extend(part.positions().map(cell));
    }
    pool.ranked(pool.codes.clone())
}
