//! The names of tables. A table's name may come from the catalog, so it reaches SQL
//! as quoted identifiers alone.

use std::fmt;

use super::options::Options;
use super::pushdown::dialects::POSTGRES;

/// The table that a URL names, or leaves to a dataset's name.
#[derive(Clone)]
pub(crate) struct TableName {
    /// Empty if the URL names no table, until a dataset's name gives one.
    pub parts: Vec<String>,
    /// What a dataset's name has in front of its table's.
    pub prefix: String,
}

impl TableName {
    /// From the options `table` and `prefix`.
    pub fn new(options: &mut Options) -> Result<Self, String> {
        let parts = options.take("table").map(|name| split(&name)).transpose()?;
        Ok(Self {
            parts: parts.unwrap_or_default(),
            prefix: options.take("prefix").unwrap_or_default(),
        })
    }

    pub fn is_missing(&self) -> bool {
        self.parts.is_empty()
    }

    /// The table of the dataset called `name`, unless the URL has named one.
    pub fn for_dataset(&self, name: &str) -> Result<Option<Self>, String> {
        if !self.is_missing() {
            return Ok(None);
        }
        let rest = name.strip_prefix(&self.prefix);
        let rest = rest.ok_or_else(|| format!("{name:?} does not start with its `prefix`"))?;
        Ok(Some(Self {
            parts: split(rest)?,
            prefix: self.prefix.clone(),
        }))
    }
}

/// As the end of a URL.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_missing() {
            true => Ok(()),
            false => write!(f, "?table={}", self.parts.join(".")),
        }
    }
}

fn split(name: &str) -> Result<Vec<String>, String> {
    let parts: Vec<String> = name.split('.').map(str::to_owned).collect();
    if name.len() > 1000 || name.contains(char::is_control) || parts.iter().any(String::is_empty) {
        let start: String = name.chars().take(100).collect();
        return Err(format!("{start:?} is not the name of a table"));
    }
    Ok(parts)
}

/// In double quotes, as standard SQL has it.
pub(crate) fn quoted(identifier: &str) -> String {
    POSTGRES.quoted(identifier)
}

pub(crate) fn quoted_name(parts: &[String]) -> String {
    POSTGRES.quoted_name(parts)
}
