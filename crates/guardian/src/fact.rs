//! What a file says about a table, before the catalog has been consulted.

use std::fmt;

use dataforge_domain::{Change, Column, text};
use serde::{Deserialize, Serialize};

/// Of facts and doubts, in one version of a range's files.
pub const MOST_FINDINGS: usize = 500_000;

/// A table as the code names it: `orders`, `public.orders` or `shop.public.orders`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Table {
    /// Never empty.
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
}

/// The columns of a definition. In a query's, `description` holds a digest of the expression, so that the
/// diff knows a column under a new alias.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub columns: Vec<Column>,
    /// Each part, such as `*`, that gives columns which the text does not name.
    pub unknown: Vec<String>,
}

impl Shape {
    /// Starts the unknown part that stands for all of a template's logic.
    pub const LOGIC: &str = "Jinja's conditions, loops or variables";

    /// Whether its named columns can be compared with `other`'s: none may have moved into an unknown part.
    pub fn hides_as(&self, other: &Self) -> bool {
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
    pub it: T,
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
}

#[derive(Debug, Default)]
pub struct Reading {
    pub facts: Vec<Cited<(Table, Fact)>>,
    /// Each with a digest of its whole text, of which a doubt shows only the start.
    pub doubts: Vec<(Doubt, String)>,
    pub statements: Tally,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Tally {
    pub read: usize,
    pub understood: usize,
}

impl Table {
    pub fn name(&self) -> &str {
        self.parts.last().map_or("", String::as_str)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.parts.join("."))
    }
}

impl Place {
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
    pub fn claim(column: Option<&str>, says: Says) -> Self {
        Self::Claimed(Claim {
            column: column.map(str::to_owned),
            says,
        })
    }
}

impl Shape {
    pub fn unknown(part: impl Into<String>) -> Self {
        Self {
            columns: Vec::new(),
            unknown: vec![part.into()],
        }
    }
}

impl<T> Cited<T> {
    pub fn with<U>(&self, it: U) -> Cited<U> {
        Cited {
            it,
            place: self.place.clone(),
            is_conditional: self.is_conditional,
        }
    }
}

impl Doubt {
    pub fn new(place: &Place, text: &str, reason: impl Into<String>) -> Self {
        Self {
            place: place.clone(),
            text: text::shorten(&text::one_line(text), 160),
            reason: reason.into(),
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

impl Reading {
    /// Nothing more is read once it is.
    pub fn is_overfull(&self) -> bool {
        self.facts.len() + self.doubts.len() > MOST_FINDINGS
    }

    pub fn state(&mut self, place: &Place, table: &Table, fact: Fact) {
        self.facts.push(Cited {
            it: (table.clone(), fact),
            place: place.clone(),
            is_conditional: false,
        });
    }

    pub fn doubt(&mut self, place: &Place, text: &str, reason: impl Into<String>) {
        self.doubts
            .push((Doubt::new(place, text, reason), text::digest(text, 16)));
    }
}
