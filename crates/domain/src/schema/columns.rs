//! A dataset's columns, and finding one by its name.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Deref,
    sync::OnceLock,
};

use serde::{Deserialize, Serialize};

use crate::types::UNION_SEPARATOR;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Schema {
    pub columns: Columns,
}

/// A list of columns that can be searched by name. It reads as a slice.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Columns {
    list: Vec<Column>,
    /// Positions in `list`, sorted by lower-case name. Built by the first search.
    #[serde(skip)]
    by_name: OnceLock<Vec<usize>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    /// The field path without its type annotations: `items.qty`.
    pub name: String,
    /// The platform's own type, else DataHub's.
    #[serde(rename = "type")]
    pub data_type: String,
    /// The path as the catalog stores it, where that differs from `name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// The result of looking a column up by a name that may differ in case.
#[derive(Debug, PartialEq, Eq)]
pub enum Lookup<'a> {
    Found(&'a Column),
    Ambiguous,
    Missing,
}

impl Column {
    pub fn new(name: &str, data_type: &str) -> Self {
        Self {
            name: name.to_owned(),
            data_type: data_type.to_owned(),
            ..Self::default()
        }
    }

    /// The path that a write to the catalog must use.
    pub fn stored_path(&self) -> &str {
        self.path.as_deref().unwrap_or(&self.name)
    }
}

/// Reduces a v2 field path to its v1 form. The key of a Kafka message keeps its marker, since the
/// value may have a field of the same name.
pub fn column_name(path: &str) -> String {
    if !path.starts_with("[version=") {
        return path.to_owned();
    }
    let mut name = String::new();
    let mut depth = 0;
    for c in path.chars() {
        match c {
            '[' => depth += 1,
            ']' => depth -= 1,
            '.' if name.is_empty() || name.ends_with('.') => {}
            _ if depth == 0 => name.push(c),
            _ => {}
        }
    }
    let key = if path.contains("[key=True]") {
        "[key]."
    } else {
        ""
    };
    format!("{key}{}", name.trim_end_matches('.'))
}

impl Schema {
    /// Builds a schema with one column a name: the members of a union reduce to the same one.
    pub fn new(fields: impl IntoIterator<Item = Column>) -> Self {
        let mut columns: Vec<Column> = Vec::new();
        let mut positions = HashMap::new();
        let mut unions: HashMap<usize, BTreeSet<String>> = HashMap::new();
        for field in fields {
            let position = *positions.entry(field.name.clone()).or_insert(columns.len());
            match columns.get(position) {
                Some(first) => {
                    let members = unions.entry(position).or_insert_with(|| {
                        first
                            .data_type
                            .split(UNION_SEPARATOR)
                            .map(str::to_owned)
                            .collect()
                    });
                    members.insert(field.data_type);
                }
                None => columns.push(field),
            }
        }
        for (position, members) in unions {
            columns[position].data_type = Vec::from_iter(members).join(UNION_SEPARATOR);
        }
        Self {
            columns: columns.into_iter().collect(),
        }
    }

    /// An exact match, else the only one that differs in case.
    pub fn find(&self, name: &str) -> Lookup<'_> {
        let Columns { list, by_name } = &self.columns;
        let by_name = by_name.get_or_init(|| {
            let mut positions = Vec::from_iter(0..list.len());
            positions.sort_by_cached_key(|at| lower_case(&list[*at].name).collect::<String>());
            positions
        });
        let first = by_name.partition_point(|at| lower_case(&list[*at].name).lt(lower_case(name)));
        let mut alike = by_name[first..]
            .iter()
            .map(|at| &list[*at])
            .take_while(|column| same_name(&column.name, name));
        if let Some(exact) = alike.clone().find(|column| column.name == name) {
            return Lookup::Found(exact);
        }
        match (alike.next(), alike.next()) {
            (Some(only), None) => Lookup::Found(only),
            (Some(_), Some(_)) => Lookup::Ambiguous,
            (None, _) => Lookup::Missing,
        }
    }

    /// Whether any column has this name, in any case.
    pub fn has(&self, name: &str) -> bool {
        self.find(name) != Lookup::Missing
    }
}

impl Deref for Columns {
    type Target = [Column];

    fn deref(&self) -> &[Column] {
        &self.list
    }
}

impl PartialEq for Columns {
    fn eq(&self, other: &Self) -> bool {
        self.list == other.list
    }
}

impl Eq for Columns {}

impl FromIterator<Column> for Columns {
    fn from_iter<I: IntoIterator<Item = Column>>(columns: I) -> Self {
        let mut list = Vec::from_iter(columns);
        list.shrink_to_fit();
        Self {
            list,
            by_name: OnceLock::new(),
        }
    }
}

impl<'a> IntoIterator for &'a Columns {
    type Item = &'a Column;
    type IntoIter = std::slice::Iter<'a, Column>;

    fn into_iter(self) -> Self::IntoIter {
        self.list.iter()
    }
}

pub fn same_name(a: &str, b: &str) -> bool {
    lower_case(a).eq(lower_case(b))
}

fn lower_case(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}
