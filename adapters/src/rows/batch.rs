//! A few thousand rows of the columns that a stream names.

use crate::ReadAs;

#[derive(Clone, Debug)]
pub struct RowBatch {
    /// Sorts the batches of one stream into the source's order.
    pub place: (usize, usize, usize),
    pub rows: usize,
    /// In the order that they were asked for.
    pub columns: Vec<BatchColumn>,
}

#[derive(Clone, Debug)]
pub enum BatchColumn {
    /// For [`ReadAs::Number`]. NaN is null.
    Numbers(Vec<f64>),
    /// For [`ReadAs::Label`] and [`ReadAs::Key`].
    Texts(Texts),
    /// For [`ReadAs::Time`]: microseconds since 1970, or [`NO_TIME`](crate::NO_TIME).
    Times(Vec<i64>),
}

/// Each row's whole text, end to end in one buffer.
#[derive(Clone, Debug, Default)]
pub struct Texts {
    bytes: Vec<u8>,
    /// Where each row's text ends, and whether it has any.
    ends: Vec<(usize, bool)>,
}

impl RowBatch {
    pub(crate) fn empty(place: (usize, usize, usize), columns: &[(String, ReadAs)]) -> Self {
        let column = |(_, read_as): &(String, ReadAs)| match read_as {
            ReadAs::Number => BatchColumn::Numbers(Vec::new()),
            ReadAs::Label | ReadAs::Key => BatchColumn::Texts(Texts::default()),
            ReadAs::Time => BatchColumn::Times(Vec::new()),
        };
        Self {
            place,
            rows: 0,
            columns: columns.iter().map(column).collect(),
        }
    }
}

impl BatchColumn {
    /// Empty unless the column was read as numbers.
    pub fn numbers(&self) -> &[f64] {
        match self {
            Self::Numbers(numbers) => numbers,
            Self::Texts(_) | Self::Times(_) => &[],
        }
    }

    /// Empty unless the column was read as times.
    pub fn times(&self) -> &[i64] {
        match self {
            Self::Times(times) => times,
            Self::Numbers(_) | Self::Texts(_) => &[],
        }
    }

    /// `None` for a null, and unless the column was read as labels or keys.
    pub fn text(&self, row: usize) -> Option<&[u8]> {
        match self {
            Self::Texts(texts) => texts.get(row),
            Self::Numbers(_) | Self::Times(_) => None,
        }
    }
}

impl Texts {
    /// `None` for a null.
    pub fn get(&self, row: usize) -> Option<&[u8]> {
        let &(end, is_present) = self.ends.get(row)?;
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before].0);
        is_present.then(|| &self.bytes[start..end])
    }

    pub(crate) fn push(&mut self, text: Option<&[u8]>) {
        self.bytes.extend_from_slice(text.unwrap_or_default());
        self.ends.push((self.bytes.len(), text.is_some()));
    }

    /// Adds nulls until it has `rows` rows.
    pub(crate) fn pad(&mut self, rows: usize) {
        self.ends.resize(rows, (self.bytes.len(), false));
    }
}
