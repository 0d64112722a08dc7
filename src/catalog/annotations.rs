//! Where DataHub keeps descriptions, tags, terms, owners, deprecation and lineage edges, and how one
//! such value is changed while the rest of its aspect stays as it is.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Answers, Aspects, Catalog, Result, aspects};
use crate::domain::{Annotations, Facet, Notes, Urn, schema::column_name};

const FIELDS: &str = "editableSchemaFieldInfo";
const READ: &[&str] = &[
    "schemaMetadata",
    "editableSchemaMetadata",
    "datasetProperties",
    "editableDatasetProperties",
    "globalTags",
    "glossaryTerms",
];

pub async fn annotations(catalog: &dyn Catalog, datasets: &[Urn]) -> Result<Answers<Annotations>> {
    let answers = aspects(catalog, datasets, READ).await?.into_iter();
    Ok(answers
        .map(|(urn, answer)| (urn, answer.map(|aspects| decode(&aspects))))
        .collect())
}

fn decode(aspects: &Aspects) -> Annotations {
    let value = |name: &str| -> Value {
        aspects
            .get(name)
            .and_then(|aspect| aspect.decode().ok())
            .unwrap_or_default()
    };
    let by_column = |fields: &Value| -> Vec<_> {
        let entry = |field: &Value| {
            Some((
                Some(column_name(field["fieldPath"].as_str()?)),
                notes(field),
            ))
        };
        items(fields).iter().filter_map(entry).collect()
    };
    let own = json!({
        "description": value("editableDatasetProperties")["description"],
        "globalTags": value("globalTags"),
        "glossaryTerms": value("glossaryTerms"),
    });
    let ingested = by_column(&value("schemaMetadata")["fields"])
        .into_iter()
        .chain([(None, notes(&value("datasetProperties")))]);
    let edited = by_column(&value("editableSchemaMetadata")[FIELDS])
        .into_iter()
        .chain([(None, notes(&own))]);
    Annotations {
        ingested: ingested.collect(),
        edited: edited.collect(),
    }
}

fn notes(holder: &Value) -> Notes {
    let urns = |list: &Value, key: &str| {
        items(list)
            .iter()
            .filter_map(|item| item[key].as_str())
            .map(Urn::new)
            .collect()
    };
    Notes {
        description: text(&holder["description"]),
        tags: urns(&holder["globalTags"]["tags"], "tag"),
        terms: urns(&holder["glossaryTerms"]["terms"], "urn"),
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> Option<String> {
    value
        .as_str()
        .filter(|text| !text.trim().is_empty())
        .map(str::to_owned)
}

/// One value of a dataset: a text, or the presence of one URN in a set.
#[derive(Clone, Copy, Debug)]
pub struct Spot<'a> {
    pub facet: Facet,
    /// The column's path as the catalog stores it.
    pub path: Option<&'a str>,
    /// The URN, for a set.
    pub member: &'a str,
}

impl Spot<'_> {
    pub fn aspect(&self) -> &'static str {
        match self.facet {
            _ if self.path.is_some() => "editableSchemaMetadata",
            Facet::Description => "editableDatasetProperties",
            Facet::Tag => "globalTags",
            Facet::Term => "glossaryTerms",
            Facet::Owner => "ownership",
            Facet::Deprecation => "deprecation",
            Facet::Lineage => "upstreamLineage",
        }
    }

    /// A set's list, and the key of the URN in each item.
    fn list(&self) -> (&'static str, &'static str) {
        match self.facet {
            Facet::Tag => ("tags", "tag"),
            Facet::Term => ("terms", "urn"),
            Facet::Owner => ("owners", "owner"),
            _ => ("upstreams", "dataset"),
        }
    }

    /// What a column's entry calls the part that a dataset has as an aspect.
    fn part(&self) -> Option<&'static str> {
        self.path.filter(|_| !self.facet.is_text()).map(|_| {
            Self {
                path: None,
                ..*self
            }
            .aspect()
        })
    }

    /// DataHub shows an entry under any spelling of the column's path.
    fn entry_in(&self, aspect: &Value) -> Option<usize> {
        let name = column_name(self.path?);
        items(&aspect[FIELDS]).iter().rposition(|entry| {
            entry["fieldPath"]
                .as_str()
                .is_some_and(|it| column_name(it) == name)
        })
    }

    pub fn get(&self, aspect: &Value) -> Option<String> {
        let holder = if self.path.is_some() {
            &aspect[FIELDS][self.entry_in(aspect)?]
        } else {
            aspect
        };
        let (holder, (list, key)) = (
            self.part().map_or(holder, |part| &holder[part]),
            self.list(),
        );
        match self.facet {
            Facet::Description => text(&holder["description"]),
            Facet::Deprecation => {
                (holder["deprecated"] == true).then(|| text(&holder["note"]).unwrap_or_default())
            }
            _ => items(&holder[list])
                .iter()
                .any(|item| item[key] == self.member)
                .then(|| self.member.to_owned()),
        }
    }

    pub fn set(
        &self,
        aspect: Option<Value>,
        value: Option<&str>,
        actor: &Urn,
        now: Timestamp,
    ) -> Value {
        let mut aspect = aspect.filter(Value::is_object).unwrap_or_else(|| json!({}));
        let stamp = json!({"time": now.as_millisecond(), "actor": actor});
        let Some(path) = self.path else {
            self.set_in(&mut aspect, value, stamp);
            return aspect;
        };
        let mut entries = items(&aspect[FIELDS]).to_vec();
        let position = self.entry_in(&aspect).unwrap_or_else(|| {
            entries.push(json!({"fieldPath": path}));
            entries.len() - 1
        });
        let entry = &mut entries[position];
        match self.part() {
            None => self.set_in(entry, value, stamp),
            Some(part) => {
                self.set_in(&mut entry[part], value, stamp);
                if items(&entry[part][self.list().0]).is_empty() {
                    remove(entry, part);
                }
            }
        }
        if entry.as_object().is_some_and(|entry| entry.len() == 1) {
            entries.remove(position);
        }
        aspect[FIELDS] = entries.into();
        aspect
    }

    fn set_in(&self, holder: &mut Value, value: Option<&str>, stamp: Value) {
        if !holder.is_object() {
            *holder = json!({});
        }
        match (self.facet, value) {
            (Facet::Description, Some(text)) => holder["description"] = text.into(),
            (Facet::Description, None) => remove(holder, "description"),
            (Facet::Deprecation, _) => {
                *holder = json!({"deprecated": value.is_some(), "note": value.unwrap_or_default(), "actor": stamp["actor"]});
            }
            _ => {
                let (list, key) = self.list();
                let mut members = items(&holder[list]).to_vec();
                members.retain(|item| item[key] != self.member);
                members.extend(value.map(|urn| match self.facet {
                    Facet::Owner => json!({key: urn, "type": "TECHNICAL_OWNER"}),
                    Facet::Lineage => json!({key: urn, "type": "TRANSFORMED", "auditStamp": stamp}),
                    _ => json!({key: urn}),
                }));
                holder[list] = members.into();
                if self.facet == Facet::Term {
                    holder["auditStamp"] = stamp;
                }
            }
        }
    }

    /// The tool of DataHub's MCP server that makes this change, with its arguments, if one does.
    pub fn mcp_call(&self, entity: &Urn, value: Option<&str>) -> Option<(&'static str, Value)> {
        let labels = |key: &str| json!({key: [self.member], "entity_urns": [entity], "column_paths": self.path.map(|it| [it])});
        Some(match (self.facet, value) {
            (Facet::Description, Some(text)) => (
                "update_description",
                json!({"entity_urn": entity, "operation": "replace", "description": text, "column_path": self.path}),
            ),
            (Facet::Tag, Some(_)) => ("add_tags", labels("tag_urns")),
            (Facet::Tag, None) => ("remove_tags", labels("tag_urns")),
            (Facet::Term, Some(_)) => ("add_terms", labels("term_urns")),
            (Facet::Term, None) => ("remove_terms", labels("term_urns")),
            (Facet::Owner, Some(urn)) => (
                "add_owners",
                json!({"owner_urns": [urn], "entity_urns": [entity], "ownership_type": "__system__technical_owner"}),
            ),
            (Facet::Owner, None) => (
                "remove_owners",
                json!({"owner_urns": [self.member], "entity_urns": [entity]}),
            ),
            // Its way of removing a description leaves an empty one, which would still hide the ingested text.
            _ => return None,
        })
    }
}

fn remove(holder: &mut Value, key: &str) {
    if let Some(object) = holder.as_object_mut() {
        object.remove(key);
    }
}
