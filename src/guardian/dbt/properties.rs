//! dbt's YAML. It documents columns and does not define them, so an entry that goes drops nothing.

use serde_json::Value;

use super::{Project, jinja};
use crate::guardian::{
    fact::{Fact, Origin, Place, Reading, Says, Table},
    files::File,
};

const BUILT: [&str; 3] = ["models", "seeds", "snapshots"];

pub fn may_hold_properties(text: &str) -> bool {
    let key =
        |line: &str| line.split_once(':').map(|(key, _)| key.trim_matches(['"', '\'', '{']).trim_end().to_owned());
    text.lines().filter_map(key).any(|key| key == "sources" || BUILT.contains(&&*key))
}

pub fn parse(file: &File, reading: &mut Reading) -> Option<Value> {
    // Real projects use a few anchors hundreds of times. Their expansion has a limit of its own.
    let budget = serde_saphyr::budget! { enforce_alias_anchor_ratio: false };
    // Otherwise a column named `no` or `on` would be a boolean.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false, budget: budget };
    let parsed = serde_saphyr::from_str_with_options(&file.text, options);
    parsed.map_err(|error| reading.doubt(&Place::file(&file.path), &error.to_string(), "it is not valid YAML")).ok()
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
    value.as_str().map(str::trim).filter(|text| !text.is_empty() && !text.contains("{{"))
}

/// One value or a list, each a string or a mapping that names something.
fn names(value: &Value) -> impl Iterator<Item = String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let name = |item: &Value| {
        [item, &item["owner"], &item["email"], &item["name"]].into_iter().find_map(plain).map(str::to_owned)
    };
    items.iter().filter_map(name)
}

impl Project {
    pub(super) fn learn_names(&mut self, document: &Value) {
        for (name, model) in BUILT.iter().flat_map(|key| entries(document, key)) {
            self.aliases.extend(plain(&model["config"]["alias"]).map(|alias| (name, alias.to_owned())));
        }
        for (source_name, source) in entries(document, "sources") {
            // A templated schema is left to be found in the catalog.
            let schema = if source["schema"].is_null() { Some(&*source_name) } else { plain(&source["schema"]) };
            let database = schema.and(plain(&source["database"]));
            for (name, table) in entries(source, "tables") {
                let parts = [database, schema, plain(&table["identifier"]).or(Some(&name))];
                let parts = parts.into_iter().flatten().map(str::to_owned).collect();
                self.sources.insert((source_name.clone(), name), Table { parts, origin: Origin::DbtSource });
            }
        }
    }

    pub(super) fn read_properties(&self, place: &Place, document: &Value, reading: &mut Reading) {
        let built = BUILT.iter().flat_map(|key| entries(document, key)).map(|(name, node)| (self.model(&name), node));
        let sources = entries(document, "sources").flat_map(|(source, node)| {
            entries(node, "tables").map(move |(name, node)| (self.source(source.clone(), name), node))
        });
        for (table, node) in built.chain(sources) {
            self.read_node(place, &table, None, node, reading);
            for (column, node) in entries(node, "columns") {
                self.read_node(place, &table, Some(&column), node, reading);
            }
        }
    }

    fn read_node(&self, place: &Place, table: &Table, column: Option<&str>, node: &Value, reading: &mut Reading) {
        let mut claims = Vec::new();
        if let Some(written) = node["description"].as_str() {
            match jinja::resolve(written, |name| self.docs.get(name).map(String::as_str)) {
                Some(text) => claims.push(Says::Description(text)),
                None => {
                    let subject = column.map_or_else(|| table.to_string(), |column| format!("{table}.{column}"));
                    let reason =
                        "its description needs a docs block that was not found, or other Jinja; it is left alone";
                    reading.doubt(place, &format!("{subject}: {written}"), reason);
                }
            }
        }
        for settings in [node, &node["config"]] {
            let is_personal = |tag: &str| tag.eq_ignore_ascii_case("pii");
            claims.extend(
                names(&settings["tags"])
                    .map(|tag| if is_personal(&tag) { Says::Personal(true) } else { Says::Tag(tag) }),
            );
            for meta in [&settings["meta"], &settings["meta"]["datahub"]] {
                let all = |keys: &'static [&str]| keys.iter().flat_map(|key| names(&meta[key]));
                claims.extend(all(&["term", "terms", "glossary_term", "glossary_terms"]).map(Says::Term));
                claims.extend(all(&["owner", "owners"]).filter(|_| column.is_none()).map(Says::Owner));
                claims.extend(["pii", "contains_pii"].iter().filter_map(|key| meta[key].as_bool()).map(Says::Personal));
                if column.is_none() && meta["deprecated"] == true {
                    claims.push(Says::Deprecated("Deprecated in dbt.".to_owned()));
                }
            }
        }
        let date = plain(&node["deprecation_date"]).filter(|_| column.is_none());
        claims.extend(date.map(|date| Says::Deprecated(format!("Deprecated in dbt, to be removed on {date}."))));
        claims.into_iter().for_each(|says| reading.state(place, table, Fact::claim(column, says)));
    }
}
