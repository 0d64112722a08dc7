//! dbt's YAML. It documents columns and does not define them, so an entry that goes drops nothing.

use serde_json::Value;

use super::{Project, jinja};
use crate::fact::{Fact, Origin, Place, Reading, Says, Table};

const BUILT: [&str; 3] = ["models", "seeds", "snapshots"];
/// One docs block may be filled into any number of descriptions.
const MOST_QUOTED_MB: usize = 128;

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

/// Each document of a file.
pub fn parse(text: &str) -> Result<Vec<Value>, String> {
    // Real projects use a few anchors hundreds of times. Their expansion has a limit of its own.
    let budget = serde_saphyr::budget! { enforce_alias_anchor_ratio: false };
    let options = serde_saphyr::options! {
        // Otherwise a column named `no` or `on` would be a boolean.
        strict_booleans: true,
        // As in dbt.
        duplicate_keys: serde_saphyr::options::DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        budget: budget,
    };
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| error.to_string())
}

/// The models, seeds and snapshots of a document, by name.
pub fn built(document: &Value) -> impl Iterator<Item = (String, &Value)> {
    BUILT.iter().flat_map(|key| entries(document, key))
}

/// dbt reads YAML 1.1, which has more words for these.
pub fn boolean(value: &Value) -> Option<bool> {
    value
        .as_bool()
        .or_else(|| match &*value.as_str()?.to_lowercase() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        })
}

fn entries<'a>(node: &'a Value, key: &str) -> impl Iterator<Item = (String, &'a Value)> + use<'a> {
    let named = |entry: &'a Value| match &entry["name"] {
        Value::String(name) => Some((name.clone(), entry)),
        Value::Number(name) => Some((name.to_string(), entry)),
        _ => None,
    };
    node[key].as_array().into_iter().flatten().filter_map(named)
}

/// Text that needs no rendering.
fn plain(value: &Value) -> Option<&str> {
    value
        .as_str()
        .map(str::trim)
        .filter(|text| !text.is_empty() && !text.contains("{{"))
}

/// One value or a list, each a string or a mapping that names something.
fn names(value: &Value) -> impl Iterator<Item = String> {
    let items = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    let name = |item: &Value| {
        [item, &item["owner"], &item["email"], &item["name"]]
            .into_iter()
            .find_map(plain)
            .map(str::to_owned)
    };
    items.iter().filter_map(name)
}

impl Project {
    pub(super) fn learn_names(&mut self, document: &Value) {
        for (name, model) in built(document) {
            self.aliases
                .extend(plain(&model["config"]["alias"]).map(|alias| (name, alias.to_owned())));
        }
        for (source_name, source) in entries(document, "sources") {
            // A templated schema is left to be found in the catalog.
            let schema = if source["schema"].is_null() {
                Some(&*source_name)
            } else {
                plain(&source["schema"])
            };
            let database = schema.and(plain(&source["database"]));
            for (name, table) in entries(source, "tables") {
                let parts = [
                    database,
                    schema,
                    plain(&table["identifier"]).or(Some(&name)),
                ];
                let parts = parts.into_iter().flatten().map(str::to_owned).collect();
                self.sources.insert(
                    (source_name.clone(), name),
                    Table {
                        parts,
                        origin: Origin::DbtSource,
                    },
                );
            }
        }
    }

    pub(super) fn read_properties(&self, place: &Place, document: &Value, reading: &mut Reading) {
        let built = built(document).map(|(name, node)| (self.model(&name), node));
        let sources = entries(document, "sources").flat_map(|(source, node)| {
            entries(node, "tables")
                .map(move |(name, node)| (self.source(source.clone(), name), node))
        });
        for (table, node) in built.chain(sources) {
            self.read_node(place, &table, None, node, reading);
            for (column, node) in entries(node, "columns") {
                self.read_node(place, &table, Some(&column), node, reading);
            }
        }
    }

    fn read_node(
        &self,
        place: &Place,
        table: &Table,
        column: Option<&str>,
        node: &Value,
        reading: &mut Reading,
    ) {
        if reading.is_overfull() {
            return;
        }
        let mut claims = Vec::new();
        if let Some(written) = node["description"].as_str() {
            let mut reason =
                "its description needs a docs block that was not found, or other Jinja; it is left alone".to_owned();
            let quote = |name: &str| {
                let block = self.docs.get(name)?;
                self.quoted.update(|bytes| bytes + block.len());
                if self.quoted.get() > MOST_QUOTED_MB << 20 {
                    reason = format!(
                        "docs blocks fill more than {MOST_QUOTED_MB} MB of descriptions; it is left alone"
                    );
                    return None;
                }
                Some(&**block)
            };
            match jinja::resolve(written, quote) {
                Some(text) => claims.push(Says::Description(text)),
                None => {
                    let subject = column
                        .map_or_else(|| table.to_string(), |column| format!("{table}.{column}"));
                    reading.doubt(place, &format!("{subject}: {written}"), reason);
                }
            }
        }
        for settings in [node, &node["config"]] {
            let is_personal = |tag: &str| tag.eq_ignore_ascii_case("pii");
            claims.extend(names(&settings["tags"]).map(|tag| {
                if is_personal(&tag) {
                    Says::Personal(true)
                } else {
                    Says::Tag(tag)
                }
            }));
            for meta in [&settings["meta"], &settings["meta"]["datahub"]] {
                let all = |keys: &'static [&str]| keys.iter().flat_map(|key| names(&meta[key]));
                claims.extend(
                    all(&["term", "terms", "glossary_term", "glossary_terms"]).map(Says::Term),
                );
                claims.extend(
                    all(&["owner", "owners"])
                        .filter(|_| column.is_none())
                        .map(Says::Owner),
                );
                claims.extend(
                    ["pii", "contains_pii"]
                        .iter()
                        .filter_map(|key| boolean(&meta[key]))
                        .map(Says::Personal),
                );
                if column.is_none() && boolean(&meta["deprecated"]) == Some(true) {
                    claims.push(Says::Deprecated("Deprecated in dbt.".to_owned()));
                }
            }
        }
        let date = plain(&node["deprecation_date"]).filter(|_| column.is_none());
        claims.extend(
            date.map(|date| {
                Says::Deprecated(format!("Deprecated in dbt, to be removed on {date}."))
            }),
        );
        claims
            .into_iter()
            .for_each(|says| reading.state(place, table, Fact::claim(column, says)));
    }
}
