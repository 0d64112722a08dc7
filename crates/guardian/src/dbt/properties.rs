//! The structure of dbt's YAML.

use serde_json::Value;

use crate::{
    fact::{Origin, Table},
    yaml,
};

const BUILT: [&str; 3] = ["models", "seeds", "snapshots"];

/// Other tools' files are often templates that do not parse, so this goes by the outermost keys.
pub fn may_hold_properties(text: &str) -> bool {
    let is_content =
        |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with(['#', '%']);
    let mut lines = text
        .lines()
        .filter(is_content)
        .filter(|line| !line.starts_with("---"))
        .peekable();
    let first = lines.peek().copied().unwrap_or_default();
    let indent = &first[..first.len() - first.trim_start().len()];
    let is_known = |key: &str| key == "sources" || BUILT.contains(&key);
    match first.trim_start().starts_with('{') && !first.contains("{{") {
        true => text.split(|c: char| !c.is_alphanumeric()).any(is_known),
        false => lines
            .filter_map(|line| line.strip_prefix(indent)?.split_once(':'))
            .any(|(key, _)| is_known(key.trim_end().trim_matches(['"', '\'']))),
    }
}

/// The models, seeds and snapshots of a document, by name.
pub fn built(document: &Value) -> impl Iterator<Item = (String, &Value)> {
    BUILT.iter().flat_map(|key| entries(document, key))
}

/// The items of the list at `key`, by name.
pub fn entries<'a>(
    node: &'a Value,
    key: &str,
) -> impl Iterator<Item = (String, &'a Value)> + use<'a> {
    let named = |entry: &'a Value| Some((yaml::scalar(&entry["name"])?, entry));
    node[key].as_array().into_iter().flatten().filter_map(named)
}

/// Text that needs no rendering.
pub fn plain(value: &Value) -> Option<&str> {
    value
        .as_str()
        .map(str::trim)
        .filter(|text| !text.is_empty() && !text.contains("{{"))
}

/// The table of each source in a document, by the two names that `source()` takes.
pub fn sources(document: &Value) -> Vec<((String, String), Table)> {
    let mut tables = Vec::new();
    for (source_name, source) in entries(document, "sources") {
        // A templated schema is left to be found in the catalog.
        let schema = match &source["schema"] {
            Value::Null => Some(&*source_name),
            schema => plain(schema),
        };
        let database = schema.and(plain(&source["database"]));
        for (name, table) in entries(source, "tables") {
            let parts = [
                database,
                schema,
                plain(&table["identifier"]).or(Some(&name)),
            ];
            let parts = parts.into_iter().flatten().map(str::to_owned).collect();
            tables.push((
                (source_name.clone(), name),
                Table {
                    parts,
                    origin: Origin::DbtSource,
                },
            ));
        }
    }
    tables
}
