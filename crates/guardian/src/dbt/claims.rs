//! What dbt's YAML says of tables and columns. It documents columns and does not define them, so an
//! entry that goes drops nothing.

use std::{
    cell::Cell,
    collections::{HashMap, HashSet},
};

use dataforge_domain::text;
use serde_json::Value;

use super::{
    jinja,
    layout::Role,
    project::Project,
    properties::{built, entries, plain},
};
use crate::{
    fact::{Doubt, Extracted, Fact, Place, Says, Table},
    files::is_under,
    yaml::{self, boolean},
};

/// One docs block may be filled into any number of descriptions.
const MOST_QUOTED_MB: usize = 128;

const NEEDS_JINJA: &str =
    "its description needs a docs block that was not found, or other Jinja; it is left alone";

struct Docs {
    blocks: HashMap<String, String>,
    /// How many bytes of those have been filled into descriptions.
    quoted: Cell<usize>,
}

pub fn read(project: &Project, extracted: &mut Extracted) {
    let blocks = project
        .files_of(Role::Docs)
        .flat_map(|file| jinja::docs_blocks(&file.text));
    let docs = Docs {
        blocks: blocks.collect(),
        quoted: Cell::new(0),
    };
    for (file, parsed) in &project.documents {
        let place = Place::file(&file.path);
        match parsed {
            Ok(documents) => {
                for document in documents {
                    docs.read_document(project, &place, document, extracted);
                }
            }
            Err(error) => {
                let doubt = Doubt {
                    // Another tool's YAML may have a key called `models` too.
                    may_break: project.settings.is_some() || is_under(&file.path, &["models"]),
                    ..Doubt::new(&place, error, "it cannot be read as YAML")
                };
                // The same error may stand in two versions that differ after it.
                extracted.doubts.push((doubt, text::digest(&file.text, 16)));
            }
        }
    }
}

/// One value or a list, each a string or a mapping that names something.
fn names(value: &Value) -> impl Iterator<Item = String> {
    let name = |item: &Value| {
        [item, &item["owner"], &item["email"], &item["name"]]
            .into_iter()
            .find_map(plain)
            .map(str::to_owned)
    };
    yaml::one_or_many(value).iter().filter_map(name)
}

/// The model's columns that a version of it has, and then the version's own.
fn columns<'a>(model: &'a Value, version: &'a Value) -> impl Iterator<Item = (String, &'a Value)> {
    let listed = |key: &str| -> HashSet<_> {
        let rules = yaml::one_or_many(&version["columns"]).iter();
        rules
            .flat_map(|rule| yaml::one_or_many(&rule[key]))
            .filter_map(Value::as_str)
            .collect()
    };
    let included = listed("include");
    let excluded = listed("exclude");
    let takes_all = included.is_empty() || included.contains("all") || included.contains("*");
    entries(model, "columns")
        .filter(move |(name, _)| {
            (takes_all || included.contains(&**name)) && !excluded.contains(&**name)
        })
        .chain(entries(version, "columns"))
}

impl Docs {
    fn read_document(
        &self,
        project: &Project,
        place: &Place,
        document: &Value,
        extracted: &mut Extracted,
    ) {
        let mut read = |table: Table, model: &Value, version: &Value| {
            self.read_node(place, &table, None, model, extracted);
            self.read_node(place, &table, None, version, extracted);
            for (column, node) in columns(model, version) {
                self.read_node(place, &table, Some(&column), node, extracted);
            }
        };
        for (name, model) in built(document) {
            let versions = yaml::one_or_many(&model["versions"]);
            if versions.is_empty() {
                read(project.model(&name, None), model, &Value::Null);
            }
            for version in versions {
                read(
                    project.model(&name, yaml::scalar(&version["v"]).as_deref()),
                    model,
                    version,
                );
            }
        }
        for (source, node) in entries(document, "sources") {
            for (name, table) in entries(node, "tables") {
                read(project.source(&source, &name), table, &Value::Null);
            }
        }
    }

    fn read_node(
        &self,
        place: &Place,
        table: &Table,
        column: Option<&str>,
        node: &Value,
        extracted: &mut Extracted,
    ) {
        if extracted.is_overfull() {
            return;
        }
        let mut claims = Vec::new();
        if let Some(written) = node["description"].as_str() {
            let mut reason = NEEDS_JINJA.to_owned();
            let quote = |name: &str| {
                let block = self.blocks.get(name)?;
                self.quoted.update(|bytes| bytes + block.len());
                if self.quoted.get() > MOST_QUOTED_MB << 20 {
                    reason = format!(
                        "docs blocks fill more than {MOST_QUOTED_MB} MB of descriptions; \
                         it is left alone"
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
                    let subject = format!("{subject}: {written}");
                    let doubt = Doubt::new(place, &subject, reason).harmless();
                    extracted.doubts.push((doubt, text::digest(&subject, 16)));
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
            .for_each(|says| extracted.state(place, table, Fact::claim(column, says)));
    }
}
