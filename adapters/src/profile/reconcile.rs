//! Makes two profiles comparable where one comes from a format that says less than the other's.
//!
//! CSV cannot tell the region `NA` from a null, or `t` from true. A difference that one side could
//! not have shown is taken out of both, so that the same rows agree in any two formats.

use std::borrow::Cow;
use std::cmp::Reverse;

use foldhash::HashSet;
use ndarray::Axis;

use super::names::is_row_index;
use super::{Bucket, Categorical, Category, Column, History, Profile, Values, label_key};

/// The cells that are null in any column of a CSV file.
pub(crate) const NULL_MARKERS: [&str; 15] = [
    "", "NA", "N/A", "n/a", "NULL", "null", "Null", "NaN", "nan", "NaT", "None", "\\N", "#N/A",
    "<NA>", "(null)",
];

impl Profile {
    /// This reference and the `current` profile that was counted against it, as they are to be
    /// compared. Both are unchanged unless one was read from text.
    pub fn reconcile<'a>(&'a self, current: &'a Self) -> [Cow<'a, Self>; 2] {
        let mut sides = [Cow::Borrowed(self), Cow::Borrowed(current)];
        drop_unmatched_columns(&mut sides);
        let [mine, theirs] = [&sides[0], &sides[1]].map(|side| side.names());
        let pair = |column: &Column| Some([mine.find(&column.name)?, theirs.find(&column.name)?]);
        let pairs: Vec<[usize; 2]> = sides[0].columns.iter().filter_map(pair).collect();
        restore_null_rows(&mut sides, &pairs);
        for positions in pairs {
            let mut pair = Pair {
                columns: [0, 1].map(|i| Cow::Borrowed(&sides[i].columns[positions[i]])),
                is_csv: [0, 1]
                    .map(|i| !sides[i].omits_nulls && sides[i].columns[positions[i]].is_inferred()),
            };
            pair.reconcile();
            let changed = pair.columns.map(|column| match column {
                Cow::Owned(column) => Some(column),
                Cow::Borrowed(_) => None,
            });
            for ((side, position), column) in sides.iter_mut().zip(positions).zip(changed) {
                if let Some(column) = column {
                    side.to_mut().columns[position] = column;
                }
            }
        }
        sides
    }
}

/// Takes out the reference's columns that only seem to be missing. One is the row index that pandas
/// or R saved. The others are `parent.child` columns on one side and whole on the other: a JSON
/// object that proved to be a map, or a struct that CSV holds as text.
fn drop_unmatched_columns([reference, current]: &mut [Cow<Profile>; 2]) {
    let is_whole = |column: &Column| match &column.values {
        Values::Categorical(labels) => {
            let mut named = labels.top.iter().filter(|level| level.is_named());
            column.is_inferred() && named.all(|level| level.label.starts_with('{'))
        }
        _ => column.source_type == "map",
    };
    let parents = |name: &'_ str| -> Vec<String> {
        name.match_indices('.')
            .map(|(at, _)| name[..at].to_owned())
            .collect()
    };
    let split: HashSet<String> = current
        .columns
        .iter()
        .flat_map(|column| parents(&column.name))
        .collect();
    let in_current = current.by_name();
    let is_lost = |column: &Column| {
        let is_part = || {
            parents(&column.name)
                .iter()
                .any(|parent| in_current(parent).is_some_and(is_whole))
        };
        in_current(&column.name).is_none()
            && (is_row_index(&column.name)
                || is_part()
                || (split.contains(&column.name) && is_whole(column)))
    };
    if reference.columns.iter().any(is_lost) {
        reference.to_mut().columns.retain(|column| !is_lost(column));
    }
}

/// Lines without any value count as rows of nulls if the other side has such rows too.
fn restore_null_rows(sides: &mut [Cow<Profile>; 2], pairs: &[[usize; 2]]) {
    for (own, other) in [(0, 1), (1, 0)] {
        let empty = sides[own].left_out.empty_rows;
        let distance = |added: u64| -> f64 {
            let share = |column: &Column, added: u64| {
                (column.nulls + added) as f64 / (column.rows + added).max(1) as f64
            };
            let gap = |pair: &[usize; 2]| {
                let [own, other] = [own, other].map(|i: usize| &sides[i].columns[pair[i]]);
                (share(own, added) - share(other, 0)).abs()
            };
            pairs.iter().map(gap).sum::<f64>()
        };
        if empty > 0 && sides[other].left_out.empty_rows == 0 && distance(empty) < distance(0) {
            let side = sides[own].to_mut();
            side.rows += empty;
            for column in &mut side.columns {
                column.rows += empty;
                column.nulls += empty;
            }
        }
    }
}

/// One column of the reference and of the current data.
struct Pair<'a> {
    columns: [Cow<'a, Column>; 2],
    is_csv: [bool; 2],
}

impl Pair<'_> {
    fn reconcile(&mut self) {
        for (csv, other) in [(0, 1), (1, 0)] {
            if self.is_csv[csv] {
                self.match_nested(csv, other);
                self.match_spelling(csv, other);
                self.match_nulls(csv, other);
            }
        }
        if self.columns.iter().any(|column| column.is_inferred()) {
            self.match_binary();
            self.match_booleans();
        }
    }

    fn labels(&self, side: usize) -> Option<&Categorical> {
        match &self.columns[side].values {
            Values::Categorical(labels) => Some(labels),
            _ => None,
        }
    }

    /// The labels that a side holds and has kept whole.
    fn named(&self, side: usize) -> impl Iterator<Item = &str> {
        let top = self.labels(side).into_iter().flat_map(|labels| &labels.top);
        top.filter(|level| level.count > 0 && level.is_named())
            .map(|level| level.label.as_str())
    }

    fn holds(&self, side: usize, label: &str) -> bool {
        let count = self
            .labels(side)
            .and_then(|labels| labels.count(label_key(label.as_bytes())));
        count.is_some_and(|count| count > 0)
    }

    /// On both sides. `None` makes the label a null.
    fn respell(&mut self, from: &str, to: Option<&str>) {
        for column in &mut self.columns {
            column.to_mut().respell(label_key(from.as_bytes()), to);
        }
    }

    /// Each writer has its own way to spell bytes as text, so only their nulls can be compared.
    fn match_binary(&mut self) {
        let is_binary = |side: usize| {
            let is_bytes =
                |level: &Category| level.label.contains(['\0', char::REPLACEMENT_CHARACTER]);
            self.columns[side].source_type == "binary"
                && self
                    .labels(side)
                    .is_some_and(|labels| labels.top.iter().any(is_bytes))
        };
        if (0..2).any(is_binary) && (0..2).all(|side| self.labels(side).is_some()) {
            self.columns
                .iter_mut()
                .for_each(|column| column.to_mut().values = Values::Nested);
        }
    }

    /// CSV holds a list as its text.
    fn match_nested(&mut self, csv: usize, other: usize) {
        let is_list = |label: &str| label.starts_with(['[', '{']);
        if self.columns[other].values == Values::Nested
            && self.labels(csv).is_some()
            && self.named(csv).all(is_list)
        {
            self.columns[csv].to_mut().values = Values::Nested;
        }
    }

    /// A CSV cell loses the spaces around it, and keeps the backslashes of PostgreSQL's text
    /// format.
    fn match_spelling(&mut self, csv: usize, other: usize) {
        if self.labels(csv).is_none() {
            return;
        }
        let padded = self
            .named(other)
            .filter(|label| label.trim_ascii() != *label);
        let trimmed = padded.map(|label| (label.to_owned(), label.trim_ascii().to_owned()));
        let escaped = self
            .named(csv)
            .filter(|label| label.contains('\\') && !self.holds(other, label));
        let unescaped = escaped.map(|label| (label.to_owned(), unescape(label)));
        let unescaped = unescaped.filter(|(_, plain)| self.holds(other, plain));
        for (from, to) in trimmed.chain(unescaped).collect::<Vec<_>>() {
            self.respell(&from, Some(&to));
        }
    }

    /// A CSV column tells a marker from a null only if it holds both.
    fn match_nulls(&mut self, csv: usize, other: usize) {
        let [has_nulls, other_has_nulls] = [csv, other].map(|side| self.columns[side].nulls > 0);
        let is_blurred = |marker: &&str| match self.holds(csv, marker) {
            true => !marker.is_empty() && !has_nulls && other_has_nulls,
            false => has_nulls && self.labels(csv).is_some() && self.holds(other, marker),
        };
        for marker in NULL_MARKERS
            .into_iter()
            .filter(is_blurred)
            .collect::<Vec<_>>()
        {
            self.respell(marker, None);
        }
    }

    /// Against `true` and `false`, other spellings of them are the same labels.
    fn match_booleans(&mut self) {
        let boolean = |label: &str| match label.to_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "1" => Some("true"),
            "false" | "f" | "no" | "n" | "0" => Some("false"),
            _ => None,
        };
        let is_plain = |side| {
            self.named(side)
                .all(|label| label == "true" || label == "false")
        };
        for (plain, other) in [(0, 1), (1, 0)] {
            let respelling = |label: &str| Some((label.to_owned(), boolean(label)?));
            if self.named(plain).next().is_some()
                && is_plain(plain)
                && !is_plain(other)
                && let Some(respellings) = self
                    .named(other)
                    .map(respelling)
                    .collect::<Option<Vec<_>>>()
            {
                return respellings
                    .iter()
                    .for_each(|(from, to)| self.respell(from, Some(to)));
            }
        }
    }
}

fn unescape(label: &str) -> String {
    let parts = label.split("\\\\");
    let parts = parts.map(|part| {
        part.replace("\\t", "\t")
            .replace("\\n", "\n")
            .replace("\\r", "\r")
    });
    parts.collect::<Vec<_>>().join("\\")
}

impl Column {
    /// Counts the rows of the label with key `from` as `to`, or as nulls.
    fn respell(&mut self, from: u64, to: Option<&str>) {
        let Values::Categorical(labels) = &mut self.values else {
            return;
        };
        let is_listed = labels.top.iter().any(|level| level.key == from);
        let moved = labels.remove(from);
        match to {
            Some(label) if moved > 0 || is_listed => {
                let before = labels.remove(label_key(label.as_bytes()));
                labels.insert(Category::new(label.as_bytes(), before + moved));
            }
            Some(_) => {}
            None => self.nulls += moved,
        }
        if let Some(history) = &mut self.history {
            let to = to.map_or(Bucket::Null, |label| {
                Bucket::Category(label_key(label.as_bytes()))
            });
            history.join(Bucket::Category(from), to);
        }
    }
}

impl Categorical {
    /// Returns the level's count.
    fn remove(&mut self, key: u64) -> u64 {
        let count = self.count(key).unwrap_or(0);
        if self.top.extract_if(.., |level| level.key == key).count() == 0 {
            self.other = self.other.saturating_sub(count);
        }
        self.levels.counts.retain(|level| level.0 != key);
        count
    }

    fn insert(&mut self, level: Category) {
        if level.count > 0 && level.key < self.levels.limit {
            let at = self
                .levels
                .counts
                .partition_point(|other| other.0 < level.key);
            self.levels.counts.insert(at, (level.key, level.count));
        }
        let rank = |level: &Category| (Reverse(level.count), level.key);
        let at = self.top.partition_point(|other| rank(other) < rank(&level));
        self.top.insert(at, level);
    }
}

impl History {
    /// Counts the bucket `from`, if there is one, as `to`.
    fn join(&mut self, from: Bucket, to: Bucket) {
        let position = |wanted| self.buckets.iter().position(|&bucket| bucket == wanted);
        match (position(from), position(to)) {
            (Some(from), Some(to)) if from != to => {
                let moved = self.counts.column(from).to_owned();
                self.counts
                    .column_mut(to)
                    .zip_mut_with(&moved, |count, more| *count += more);
                let kept: Vec<usize> = (0..self.buckets.len()).filter(|&i| i != from).collect();
                self.counts = self
                    .counts
                    .select(Axis(1), &kept)
                    .as_standard_layout()
                    .into_owned();
                self.buckets.remove(from);
            }
            (Some(from), None) => self.buckets[from] = to,
            _ => {}
        }
    }
}
