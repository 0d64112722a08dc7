//! Changes one description, tag, term, owner, deprecation or lineage edge, and leaves the rest of
//! its aspect as it is.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    annotations::FIELDS,
    json::{items, object_or_empty, text},
};
use crate::domain::{Facet, Urn, schema::column_name};

const TECHNICAL_OWNER: &str = "urn:li:ownershipType:__system__technical_owner";
/// Keys of a set's item that only say who added it, or how.
const PROVENANCE: &[&str] = &["auditStamp", "created", "actor", "source"];
/// The keys of a deprecation that dataforge sets.
const DEPRECATION_KEYS: &[&str] = &["deprecated", "note", "actor"];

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
                .is_some_and(|path| column_name(path) == name)
        })
    }

    /// The object that has the description, or the set's list.
    fn holder<'v>(&self, aspect: &'v Value) -> &'v Value {
        let holder = match (self.path, self.entry_in(aspect)) {
            (None, _) => aspect,
            (_, Some(position)) => &aspect[FIELDS][position],
            (_, None) => &Value::Null,
        };
        self.part().map_or(holder, |part| &holder[part])
    }

    /// The items of the set that name the member. An owner has one for each role.
    fn members<'v>(&self, aspect: &'v Value) -> impl Iterator<Item = &'v Value> {
        let (list, key) = self.list();
        items(&self.holder(aspect)[list])
            .iter()
            .filter(move |item| item[key] == self.member)
    }

    pub fn get(&self, aspect: &Value) -> Option<String> {
        let holder = self.holder(aspect);
        match self.facet {
            Facet::Description => text(&holder["description"]).map(str::to_owned),
            Facet::Deprecation => (holder["deprecated"] == true)
                .then(|| text(&holder["note"]).unwrap_or_default().to_owned()),
            _ => self.members(aspect).next().map(|_| self.member.to_owned()),
        }
    }

    /// All that a write would remove or overwrite, where that is more than `get` tells.
    pub fn displaced(&self, aspect: &Value) -> Option<Value> {
        match self.facet {
            Facet::Description => None,
            Facet::Deprecation => aspect.is_object().then(|| aspect.clone()),
            _ => Some(self.members(aspect).cloned().collect()).filter(|all| !items(all).is_empty()),
        }
    }

    /// Whether an item of the set is as `set` writes it for `author`, with nothing added since.
    fn is_ours(&self, item: &Value, author: &Urn) -> bool {
        let is_as_written = |(key, value): (&String, &Value)| match (&**key, self.facet) {
            ("type", Facet::Owner) => {
                value == "TECHNICAL_OWNER" || item["typeUrn"] == TECHNICAL_OWNER
            }
            ("typeUrn", Facet::Owner) => value == TECHNICAL_OWNER,
            ("type", Facet::Lineage) => value == "TRANSFORMED",
            ("auditStamp", Facet::Lineage) => value["actor"] == author.as_str(),
            _ => key == self.list().1 || PROVENANCE.contains(&&**key),
        };
        item.as_object()
            .is_some_and(|item| item.iter().all(is_as_written))
    }

    /// Whether the member is there only as dataforge writes it, so that removing it loses nothing
    /// else.
    pub fn holds_only_ours(&self, aspect: &Value, author: &Urn) -> bool {
        self.facet.is_text() || self.members(aspect).all(|item| self.is_ours(item, author))
    }

    pub fn set(
        &self,
        aspect: Option<Value>,
        value: Option<&str>,
        author: &Urn,
        now: Timestamp,
    ) -> Value {
        let stamp = stamp(author, now);
        self.edit(aspect, |holder| self.set_in(holder, value, stamp))
    }

    /// Takes back a write whose value the aspect still holds. `earlier` and `displaced` are what
    /// `get` and `displaced` gave before it. `None` if that would lose what someone has added
    /// since.
    pub fn restore(
        &self,
        aspect: Value,
        earlier: Option<&str>,
        displaced: Option<&Value>,
        author: &Urn,
        now: Timestamp,
    ) -> Option<Value> {
        let mut kept = items(&self.holder(&aspect)[self.list().0]).to_vec();
        match (self.facet, earlier, displaced) {
            (Facet::Description, ..) | (_, Some(_), None) => {
                return Some(self.set(Some(aspect), earlier, author, now));
            }
            (Facet::Deprecation, ..) => {
                let extras = |value: &Value| {
                    let mut keys = value.as_object().cloned().unwrap_or_default();
                    keys.retain(|key, _| !DEPRECATION_KEYS.contains(&&**key));
                    keys
                };
                let is_untouched = extras(&aspect) == displaced.map(extras).unwrap_or_default();
                let restored = displaced
                    .cloned()
                    .unwrap_or_else(|| self.set(None, None, author, now));
                return is_untouched.then_some(restored);
            }
            (_, Some(_), Some(removed)) => kept.extend_from_slice(items(removed)),
            (_, None, _) => {
                let key = self.list().1;
                let ours = kept
                    .iter()
                    .position(|item| item[key] == self.member && self.is_ours(item, author))?;
                kept.remove(ours);
            }
        }
        Some(self.edit(Some(aspect), |holder| {
            self.set_list(holder, kept, stamp(author, now))
        }))
    }

    /// Gives `change` the holder, which is made if it is missing and dropped if it is left empty.
    fn edit(&self, aspect: Option<Value>, change: impl FnOnce(&mut Value)) -> Value {
        let mut aspect = object_or_empty(aspect);

        let Some(path) = self.path else {
            change(&mut aspect);
            return aspect;
        };
        let mut entries = items(&aspect[FIELDS]).to_vec();
        let position = self.entry_in(&aspect).unwrap_or_else(|| {
            entries.push(json!({"fieldPath": path}));
            entries.len() - 1
        });
        let entry = &mut entries[position];
        match self.part() {
            None => change(entry),
            Some(part) => {
                if !entry[part].is_object() {
                    entry[part] = json!({});
                }
                change(&mut entry[part]);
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
        match (self.facet, value) {
            (Facet::Description, Some(text)) => holder["description"] = text.into(),
            (Facet::Description, None) => remove(holder, "description"),
            (Facet::Deprecation, _) => {
                holder["deprecated"] = value.is_some().into();
                holder["note"] = value.unwrap_or_default().into();
                holder["actor"] = stamp["actor"].clone();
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
                self.set_list(holder, members, stamp);
            }
        }
    }

    fn set_list(&self, holder: &mut Value, members: Vec<Value>, stamp: Value) {
        holder[self.list().0] = members.into();
        if self.facet == Facet::Term {
            holder["auditStamp"] = stamp;
        }
    }

    /// The tool of DataHub's MCP server that makes this change, with its arguments, if one does.
    pub fn mcp_call(&self, entity: &Urn, value: Option<&str>) -> Option<(&'static str, Value)> {
        let paths = self.path.map(|path| [path]);
        let labels =
            |key: &str| json!({key: [self.member], "entity_urns": [entity], "column_paths": paths});
        Some(match (self.facet, value) {
            (Facet::Description, Some(text)) => (
                "update_description",
                json!({
                    "entity_urn": entity, "operation": "replace", "description": text,
                    "column_path": self.path,
                }),
            ),
            (Facet::Tag, Some(_)) => ("add_tags", labels("tag_urns")),
            (Facet::Tag, None) => ("remove_tags", labels("tag_urns")),
            (Facet::Term, Some(_)) => ("add_terms", labels("term_urns")),
            (Facet::Term, None) => ("remove_terms", labels("term_urns")),
            (Facet::Owner, Some(urn)) => (
                "add_owners",
                json!({
                    "owner_urns": [urn], "entity_urns": [entity],
                    "ownership_type": "__system__technical_owner",
                }),
            ),
            (Facet::Owner, None) => (
                "remove_owners",
                json!({"owner_urns": [self.member], "entity_urns": [entity]}),
            ),
            // It removes a description by leaving an empty one, which hides the ingested text.
            _ => return None,
        })
    }
}

fn stamp(author: &Urn, now: Timestamp) -> Value {
    json!({"time": now.as_millisecond(), "actor": author})
}

fn remove(holder: &mut Value, key: &str) {
    if let Some(object) = holder.as_object_mut() {
        object.remove(key);
    }
}
