//! What a file says about a table, before the catalog has been consulted.

use std::fmt;

use dataforge_domain::{Change, Column, schema::Effect, text};
use serde::{Deserialize, Serialize};

/// The limit on facts and doubts together, in one version of a range's files.
pub const MOST_FINDINGS: usize = 500_000;

/// Why a statement, or a part of it, is not understood.
pub type Unclear = &'static str;

/// A table as the code names it: `orders`, `public.orders` or `shop.public.orders`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Table {
    /// Never empty. A dbt model with a database of its own and no schema has an empty middle part.
    pub parts: Vec<String>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Origin {
    Sql,
    DbtModel,
    DbtSource,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    pub line: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fact {
    Defined {
        shape: Shape,
        /// It takes the place of any table of that name.
        replaces: bool,
    },
    Dropped,
    Moved(Table),
    /// The types of existing columns are empty: only the catalog knows them.
    Altered(Change),
    /// How an edited definition differs from its earlier text.
    Reshaped(Vec<Change>),
    Claimed(Claim),
    /// Why the table may have changed. It matters only if the catalog has the table.
    Suspected(String),
}

/// The columns of a definition. In a query's, `description` holds a digest of the expression, so
/// that the diff knows a column under a new alias.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub columns: Vec<Column>,
    /// Each part, such as `*`, that gives columns which the text does not name.
    pub unknown: Vec<String>,
}

impl Shape {
    /// Starts the type of a column that a template, or a calculation on casts, decides.
    pub const DERIVED: &str = "__derived_";
    /// Starts the unknown part that stands for all of a template's logic.
    pub const LOGIC: &str = "Jinja's conditions, loops or variables";

    pub fn unknown(part: impl Into<String>) -> Self {
        Self {
            columns: Vec::new(),
            unknown: vec![part.into()],
        }
    }

    /// Whether its named columns can be compared with `other`'s: none may have moved into an
    /// unknown part.
    pub fn is_comparable_with(&self, other: &Self) -> bool {
        let is_column_source = |part: &&String| !part.starts_with(Self::LOGIC);
        self.unknown
            .iter()
            .filter(is_column_source)
            .eq(other.unknown.iter().filter(is_column_source))
    }
}

/// Metadata that the code gives a table or one of its columns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    pub column: Option<String>,
    pub says: Says,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Says {
    Description(String),
    Tag(String),
    /// Whether it holds personal data.
    Personal(bool),
    Term(String),
    Owner(String),
    Deprecated(String),
    Reads(Table),
    NoLongerReads(Table),
}

/// Something with the place in the code that it comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cited<T> {
    pub value: T,
    pub place: Place,
    /// It stands in procedural code, which may skip it.
    pub is_conditional: bool,
}

/// Something ambiguous or not understood.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Doubt {
    #[serde(flatten)]
    pub place: Place,
    pub text: String,
    pub reason: String,
    /// False where it can hide only a description or an addition.
    #[serde(skip)]
    pub may_break: bool,
}

/// All that one version of the files says.
#[derive(Debug, Default)]
pub struct Extracted {
    pub facts: Vec<Cited<(Table, Fact)>>,
    /// Each with a digest of its whole text, of which a doubt shows only the start.
    pub doubts: Vec<(Doubt, String)>,
    /// The paths that scripts run, as they write them.
    pub includes: Vec<(Place, String)>,
    pub statements: Tally,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Tally {
    pub read: usize,
    pub understood: usize,
}

impl Tally {
    pub fn count(&mut self, is_understood: bool) {
        self.read += 1;
        self.understood += usize::from(is_understood);
    }
}

impl Table {
    pub fn of_sql(parts: Vec<String>) -> Self {
        Self {
            parts,
            origin: Origin::Sql,
        }
    }

    /// Another table of the same schema.
    pub fn renamed(&self, name: String) -> Self {
        let mut table = self.clone();
        table.parts.pop();
        table.parts.push(name);
        table
    }

    pub fn name(&self) -> &str {
        self.parts.last().map_or("", String::as_str)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.parts.join(".").replace("..", "."))
    }
}

impl Place {
    pub fn line(file: &str, line: u64) -> Self {
        Self {
            line: Some(line),
            ..Self::file(file)
        }
    }

    pub fn file(file: &str) -> Self {
        Self {
            file: file.to_owned(),
            line: None,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

impl Fact {
    /// A table with its comment and those of its columns.
    pub fn defined(mut shape: Shape, replaces: bool, comment: Option<String>) -> Vec<Self> {
        let mut comments = Vec::from_iter(comment.map(|text| Self::described(None, &text)));
        for column in &mut shape.columns {
            let comment = column.description.take();
            comments.extend(comment.map(|text| Self::described(Some(&column.name), &text)));
        }
        [Self::Defined { shape, replaces }]
            .into_iter()
            .chain(comments)
            .collect()
    }

    /// A column with its comment.
    pub fn added(column: Column) -> Vec<Self> {
        let comment = column
            .description
            .map(|text| Self::described(Some(&column.name), &text));
        let added = Self::Altered(Change::Added {
            column: column.name,
            data_type: column.data_type,
        });
        [added].into_iter().chain(comment).collect()
    }

    pub fn removed(column: String) -> Self {
        Self::Altered(Change::Removed {
            column,
            data_type: String::new(),
        })
    }

    pub fn renamed(column: String, to: String) -> Self {
        Self::Altered(Change::Renamed {
            column,
            to,
            data_type: String::new(),
            certain: true,
        })
    }

    /// `from` is empty where the code does not say. The effect is worked out later, from the
    /// catalog.
    pub fn retyped(column: String, from: String, to: String) -> Self {
        Self::Altered(Change::Retyped {
            column,
            from,
            to,
            effect: Effect::Breaking,
        })
    }

    pub fn described(column: Option<&str>, text: &str) -> Self {
        Self::claim(column, Says::Description(text.trim().to_owned()))
    }

    pub fn claim(column: Option<&str>, says: Says) -> Self {
        Self::Claimed(Claim {
            column: column.map(str::to_owned),
            says,
        })
    }
}

impl<T> Cited<T> {
    pub fn new(value: T, place: &Place) -> Self {
        Self {
            value,
            place: place.clone(),
            is_conditional: false,
        }
    }

    pub fn with<U>(&self, value: U) -> Cited<U> {
        Cited {
            value,
            place: self.place.clone(),
            is_conditional: self.is_conditional,
        }
    }
}

impl Doubt {
    pub fn new(place: &Place, text: &str, reason: impl Into<String>) -> Self {
        Self {
            place: place.clone(),
            text: text::reported(text, None, 160),
            reason: reason.into(),
            may_break: true,
        }
    }

    pub fn of_file(path: &str, reason: impl Into<String>) -> Self {
        Self::new(&Place::file(path), "the whole file", reason)
    }

    pub fn harmless(self) -> Self {
        Self {
            may_break: false,
            ..self
        }
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::one_line(&format!(
            "{}: {}: {}",
            self.place, self.text, self.reason
        )))
    }
}

impl Extracted {
    /// Whether it holds more than [`MOST_FINDINGS`]. Nothing more is read then.
    pub fn is_overfull(&self) -> bool {
        self.facts.len() + self.doubts.len() + self.includes.len() > MOST_FINDINGS
    }

    pub fn state(&mut self, place: &Place, table: &Table, fact: Fact) {
        self.facts.push(Cited::new((table.clone(), fact), place));
    }

    pub fn doubt(&mut self, place: &Place, text: &str, reason: impl Into<String>) {
        self.doubts
            .push((Doubt::new(place, text, reason), text::digest(text, 16)));
    }

    /// Lists a whole file, unless the other version of the files has one with the same `content`.
    pub fn doubt_file(&mut self, path: &str, content: &str, reason: impl Into<String>) {
        self.doubts
            .push((Doubt::of_file(path, reason), text::digest(content, 16)));
    }
}
