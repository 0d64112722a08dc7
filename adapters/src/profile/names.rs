//! Finds a column by its exact name, else by the only name that differs from it in case alone.

use foldhash::HashMap;

use crate::Error;

fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}

pub(crate) fn find_name<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
    name: &str,
) -> Option<usize> {
    names
        .clone()
        .position(|candidate| candidate == name)
        .or_else(|| {
            let mut alike = names
                .enumerate()
                .filter(|(_, candidate)| folded(candidate).eq(folded(name)));
            alike
                .next()
                .filter(|_| alike.next().is_none())
                .map(|(i, _)| i)
        })
}

/// An index of names, for looking up as many as a wide table has.
pub(super) struct Names<'a>(HashMap<String, Vec<(usize, &'a str)>>);

impl<'a> Names<'a> {
    pub fn new(names: impl Iterator<Item = &'a str>) -> Self {
        let mut alike: HashMap<String, Vec<_>> = HashMap::default();
        names.enumerate().for_each(|(i, name)| {
            alike
                .entry(folded(name).collect())
                .or_default()
                .push((i, name))
        });
        Self(alike)
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        let alike = self.0.get(&folded(name).collect::<String>())?;
        Some(alike[find_name(alike.iter().map(|(_, name)| *name), name)?].0)
    }
}

/// The position of a column that a request names, or an error that lists the columns of `source`.
pub(crate) fn require_column<'a>(
    source: &str,
    names: impl Iterator<Item = &'a str> + Clone,
    column: &str,
) -> Result<usize, Error> {
    find_name(names.clone(), column.trim()).ok_or_else(|| Error::NoColumn {
        name: source.to_owned(),
        column: column.to_owned(),
        columns: names.take(50).map(str::to_owned).collect(),
    })
}

/// [`require_column`] for the time column, whose absence has an error of its own.
pub(crate) fn require_time_column<'a>(
    source: &str,
    names: impl Iterator<Item = &'a str> + Clone,
    column: &str,
) -> Result<usize, Error> {
    require_column(source, names, column).map_err(|error| match error {
        Error::NoColumn {
            name,
            column,
            columns,
        } => Error::NoTimeColumn {
            name,
            column,
            columns,
        },
        other => other,
    })
}

/// Whether a column of this name is a row index that pandas or R saved.
pub(crate) fn is_row_index(name: &str) -> bool {
    name.starts_with("__index_level_") || name == "Unnamed: 0" || name.starts_with("(column ")
}

/// The name of a column that has none, as Spark gives it.
pub(crate) fn positional_name(position: usize) -> String {
    format!("_c{position}")
}
