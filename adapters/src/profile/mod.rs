//! What a source holds, as counts: plain data that is bounded in size and stored as JSON. Nothing
//! here reads a source or judges one.

mod categorical;
mod grid;
mod history;
mod names;
mod numeric;
mod pool;
mod reconcile;
mod stored;
mod thin;
mod timeline;

pub use categorical::{Categorical, Category, Levels, Novelty, label_key};
pub use grid::Grid;
pub(crate) use grid::{from_ordered, ordered};
pub use history::{Bucket, History, Periods};
use names::Names;
pub(crate) use names::{
    find_name, is_row_index, positional_name, require_column, require_time_column,
};
pub use numeric::Numeric;
pub(crate) use reconcile::NULL_MARKERS;
pub use timeline::{TimeRange, Timeline};

use serde::{Deserialize, Serialize};

/// The version of the stored form. It also pins [`label_key`].
pub const FORMAT: u32 = 1;

/// The counts of every column of one source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Profile {
    #[serde(deserialize_with = "stored::known_format")]
    pub format: u32,
    pub rows: u64,
    pub columns: Vec<Column>,
    /// The rows of every [`History`]. Present when a time column was given and holds a time.
    pub periods: Option<Periods>,
    /// The source may leave out a column that is null, as JSON does, so a rare one can be absent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub omits_nulls: bool,
    #[serde(default, skip_serializing_if = "LeftOut::has_no_rows")]
    pub left_out: LeftOut,
}

/// What a source holds but its profile does not count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    /// Lines of CSV without any value: a spreadsheet's padding, or rows that are null throughout.
    pub empty_rows: u64,
    /// Files and lines that were left out, in words. Paths may hold values, so these are for the
    /// terminal and local reports, and are not stored.
    #[serde(skip)]
    pub notes: Vec<String>,
}

impl LeftOut {
    fn has_no_rows(&self) -> bool {
        self.empty_rows == 0
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// As the source spells it. The fields of a struct are `parent.child`.
    pub name: String,
    /// The source's name for the type, or one that says it was inferred. To compare two columns,
    /// use [`Column::values`].
    pub source_type: String,
    pub rows: u64,
    /// Missing values, NaN included.
    pub nulls: u64,
    pub values: Values,
    /// Counts for each of [`Profile::periods`]. Empty and skipped columns have none.
    pub history: Option<History>,
}

/// A column's kind, with the counts of its non-null values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Values {
    Numeric(Numeric),
    /// Text and booleans.
    Categorical(Categorical),
    /// Dates and times. They are expected to move, so only nulls are counted.
    Temporal,
    /// Lists and maps, of which only nulls are counted.
    Nested,
    /// No value at all, whatever type the source declares. It fits a column of any kind.
    Empty,
    /// Not counted, not even its nulls.
    Skipped {
        reason: String,
    },
}

impl Column {
    pub(crate) const INFERRED_NUMBER: &str = "number";
    pub(crate) const INFERRED_BOOLEAN: &str = "true or false";
    pub(crate) const INFERRED_TIME: &str = "date or time";
    pub(crate) const INFERRED_TEXT: &str = "text";

    /// Whether its kind was inferred from text, as in CSV and JSON, rather than declared.
    pub(crate) fn is_inferred(&self) -> bool {
        [
            Self::INFERRED_NUMBER,
            Self::INFERRED_BOOLEAN,
            Self::INFERRED_TIME,
            Self::INFERRED_TEXT,
        ]
        .contains(&self.source_type.as_str())
    }
}

impl Values {
    /// The kind in a word.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Numeric(_) => "numeric",
            Self::Categorical(_) => "categorical",
            Self::Temporal => "temporal",
            Self::Nested => "nested",
            Self::Empty => "empty",
            Self::Skipped { .. } => "skipped",
        }
    }
}

impl Profile {
    /// A profile without periods, from columns counted elsewhere.
    pub fn new(rows: u64, columns: Vec<Column>) -> Self {
        Self {
            format: FORMAT,
            rows,
            columns,
            periods: None,
            omits_nulls: false,
            left_out: LeftOut::default(),
        }
    }

    /// The column of that exact name, else the only one that differs from it in case alone.
    pub fn column(&self, name: &str) -> Option<&Column> {
        Some(&self.columns[find_name(self.columns.iter().map(|c| c.name.as_str()), name)?])
    }

    /// [`Profile::column`], for looking up many.
    pub fn by_name<'a>(&'a self) -> impl Fn(&str) -> Option<&'a Column> {
        let names = self.names();
        move |name| Some(&self.columns[names.find(name)?])
    }

    /// The names of the columns that were numbered for want of a header.
    pub(crate) fn positional_names(&self) -> impl Iterator<Item = &str> {
        let names = self
            .columns
            .iter()
            .map(|column| column.name.as_str())
            .enumerate();
        names
            .take_while(|&(i, name)| name == positional_name(i))
            .map(|(_, name)| name)
    }

    fn names(&self) -> Names<'_> {
        Names::new(self.columns.iter().map(|column| column.name.as_str()))
    }

    /// Every column of either side with its partner: this side's in order, then the other's own.
    pub fn pair<'a>(&'a self, other: &'a Self) -> Vec<(Option<&'a Column>, Option<&'a Column>)> {
        let mut taken = vec![false; other.columns.len()];
        let mut pairs = Vec::new();
        let (mine, theirs) = (self.names(), other.names());
        for (own, column) in self.columns.iter().enumerate() {
            let partner = theirs
                .find(&column.name)
                .filter(|&i| mine.find(&other.columns[i].name) == Some(own));
            if let Some(i) = partner {
                taken[i] = true;
            }
            pairs.push((Some(column), partner.map(|i| &other.columns[i])));
        }
        let unpaired = other.columns.iter().zip(taken).filter(|(_, taken)| !taken);
        pairs.extend(unpaired.map(|(column, _)| (None, Some(column))));
        pairs
    }
}
