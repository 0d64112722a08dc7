//! A dataset's columns, and the one diff between two sets of them.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::Urn;

/// Changes to datasets that the catalog may not show yet, such as those of an open pull request.
pub type Overlay = HashMap<Urn, Vec<Change>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Schema {
    pub columns: Vec<Column>,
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

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum Change {
    Removed {
        column: String,
        #[serde(rename = "type")]
        data_type: String,
    },
    Renamed {
        column: String,
        to: String,
        #[serde(rename = "type")]
        data_type: String,
        /// False when only type and position suggest it, so that it may be a drop and an add.
        certain: bool,
    },
    Retyped {
        column: String,
        from: String,
        to: String,
    },
    Added {
        column: String,
        #[serde(rename = "type")]
        data_type: String,
    },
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
        for field in fields {
            match *positions.entry(field.name.clone()).or_insert(columns.len()) {
                seen if seen < columns.len() => {
                    let known = &mut columns[seen].data_type;
                    let mut members: Vec<_> =
                        known.split(" | ").chain([&*field.data_type]).collect();
                    members.sort_unstable();
                    members.dedup();
                    *known = members.join(" | ");
                }
                _ => columns.push(field),
            }
        }
        columns.shrink_to_fit();
        Self { columns }
    }

    /// An exact match, else the only one that differs in case.
    pub fn find(&self, name: &str) -> Lookup<'_> {
        if let Some(exact) = self.columns.iter().find(|column| column.name == name) {
            return Lookup::Found(exact);
        }
        let mut folded = self
            .columns
            .iter()
            .filter(|column| same_name(&column.name, name));
        match (folded.next(), folded.next()) {
            (Some(only), None) => Lookup::Found(only),
            (Some(_), Some(_)) => Lookup::Ambiguous,
            (None, _) => Lookup::Missing,
        }
    }

    /// Makes `change` part of this schema. Doing so twice changes nothing more.
    pub fn apply(&mut self, change: &Change) {
        match change {
            Change::Removed { column, .. } => self.columns.retain(|known| known.name != *column),
            Change::Added { column, data_type }
            | Change::Retyped {
                column,
                to: data_type,
                ..
            } => {
                self.put(column, data_type);
            }
            Change::Renamed {
                column,
                to,
                data_type,
                ..
            } => {
                let is_taken = self.columns.iter().any(|known| known.name == *to);
                match self.columns.iter_mut().find(|known| known.name == *column) {
                    Some(old) if !is_taken => (old.name, old.path) = (to.clone(), None),
                    _ => self.columns.retain(|known| known.name != *column),
                }
                self.put(to, data_type);
            }
        }
    }

    fn put(&mut self, name: &str, data_type: &str) {
        match self.columns.iter_mut().find(|known| known.name == name) {
            Some(known) => data_type.clone_into(&mut known.data_type),
            None => self.columns.push(Column::new(name, data_type)),
        }
    }
}

impl Change {
    /// The column as readers of the earlier schema know it.
    pub fn column(&self) -> &str {
        let (Self::Removed { column, .. }
        | Self::Renamed { column, .. }
        | Self::Retyped { column, .. }
        | Self::Added { column, .. }) = self;
        column
    }

    /// Whether something that read the earlier schema may now fail.
    pub fn is_breaking(&self) -> bool {
        !matches!(self, Self::Added { .. })
    }

    /// The change that undoes this one.
    pub fn inverse(&self) -> Self {
        match self.clone() {
            Self::Removed { column, data_type } => Self::Added { column, data_type },
            Self::Added { column, data_type } => Self::Removed { column, data_type },
            Self::Retyped { column, from, to } => Self::Retyped {
                column,
                from: to,
                to: from,
            },
            Self::Renamed {
                column,
                to,
                data_type,
                certain,
            } => Self::Renamed {
                column: to,
                to: column,
                data_type,
                certain,
            },
        }
    }

    /// The change in words, with each name passed through `quote`.
    pub fn describe(&self, quote: impl Fn(&str) -> String) -> String {
        let what = match self {
            Self::Removed { .. } => "removed".to_owned(),
            Self::Added { .. } => "added".to_owned(),
            Self::Retyped { from, to, .. } => {
                format!("retyped from {} to {}", quote(from), quote(to))
            }
            Self::Renamed {
                to, certain: true, ..
            } => format!("renamed to {}", quote(to)),
            Self::Renamed { to, .. } => format!("removed, probably renamed to {}", quote(to)),
        };
        format!("column {} {what}", quote(self.column()))
    }
}

pub fn same_name(a: &str, b: &str) -> bool {
    a.chars()
        .flat_map(char::to_lowercase)
        .eq(b.chars().flat_map(char::to_lowercase))
}

/// Connectors vary in the case and spacing of one type from release to release.
fn same_type(a: &str, b: &str) -> bool {
    let letters = |text: &str| text.to_lowercase().replace(char::is_whitespace, "");
    a == b || letters(a) == letters(b)
}

/// What changed from `before` to `after`. Order, descriptions and letter case are not changes.
pub fn diff(before: &Schema, after: &Schema) -> Vec<Change> {
    if before == after {
        return Vec::new();
    }
    let mut pairs = Pairs::new(before, after);
    pairs.join_by(|_, column| Some(column.name.clone()));
    pairs.join_by(|_, column| Some(column.name.to_lowercase()));
    let kept = pairs.partners.clone();
    // A description identifies a column only if no other column, kept ones included, shares it.
    let shared = shared_descriptions(before, after);
    pairs.join_by(|_, column| {
        let text = column
            .description
            .as_deref()
            .filter(|text| !shared.contains_key(text))?;
        Some((text.to_owned(), column.data_type.clone()))
    });
    let certain = pairs.partners.clone();
    pairs.join_by(|position, column| Some((position, column.data_type.clone())));

    let mut changes = Vec::new();
    for (position, old) in before.columns.iter().enumerate() {
        let (column, data_type) = (old.name.clone(), old.data_type.clone());
        match pairs.partners[position].map(|partner| &after.columns[partner]) {
            None => changes.push(Change::Removed { column, data_type }),
            Some(new) if kept[position].is_none() => {
                let certain = certain[position].is_some();
                changes.push(Change::Renamed {
                    column,
                    to: new.name.clone(),
                    data_type,
                    certain,
                });
            }
            Some(new) if same_type(&data_type, &new.data_type) => {}
            Some(new) => changes.push(Change::Retyped {
                column,
                from: data_type,
                to: new.data_type.clone(),
            }),
        }
    }
    let added = after
        .columns
        .iter()
        .zip(&pairs.taken)
        .filter(|(_, taken)| !**taken);
    changes.extend(added.map(|(new, _)| Change::Added {
        column: new.name.clone(),
        data_type: new.data_type.clone(),
    }));
    changes
}

fn shared_descriptions<'a>(before: &'a Schema, after: &'a Schema) -> HashMap<&'a str, [u32; 2]> {
    let mut uses: HashMap<&str, [u32; 2]> = HashMap::new();
    for (side, schema) in [before, after].into_iter().enumerate() {
        for text in schema
            .columns
            .iter()
            .filter_map(|column| column.description.as_deref())
        {
            uses.entry(text).or_default()[side] += 1;
        }
    }
    uses.retain(|_, uses| uses.iter().any(|uses| *uses > 1));
    uses
}

/// Which column of the later schema each column of the earlier one became.
struct Pairs<'a> {
    before: &'a Schema,
    after: &'a Schema,
    partners: Vec<Option<usize>>,
    taken: Vec<bool>,
}

impl<'a> Pairs<'a> {
    fn new(before: &'a Schema, after: &'a Schema) -> Self {
        Self {
            before,
            after,
            partners: vec![None; before.columns.len()],
            taken: vec![false; after.columns.len()],
        }
    }

    /// Pairs the columns still single whose key occurs once on each side.
    fn join_by<K: Eq + std::hash::Hash>(&mut self, key: impl Fn(usize, &Column) -> Option<K>) {
        let mut groups: HashMap<K, [Vec<usize>; 2]> = HashMap::new();
        for (side, schema) in [self.before, self.after].into_iter().enumerate() {
            for (position, column) in schema.columns.iter().enumerate() {
                let is_single = if side == 0 {
                    self.partners[position].is_none()
                } else {
                    !self.taken[position]
                };
                if is_single && let Some(key) = key(position, column) {
                    groups.entry(key).or_default()[side].push(position);
                }
            }
        }
        for [old, new] in groups.into_values() {
            if let ([old], [new]) = (&old[..], &new[..]) {
                self.partners[*old] = Some(*new);
                self.taken[*new] = true;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn schema(columns: &[(&str, &str, &str)]) -> Schema {
        Schema::new(columns.iter().map(|(name, data_type, text)| Column {
            description: (!text.is_empty()).then(|| (*text).to_owned()),
            ..Column::new(name, data_type)
        }))
    }

    fn words(before: &Schema, after: &Schema) -> Vec<String> {
        diff(before, after)
            .iter()
            .map(|change| change.describe(str::to_owned))
            .collect()
    }

    #[test]
    fn a_rename_is_certain_only_with_a_unique_description() {
        let before = schema(&[
            ("total", "int", "Order total"),
            ("vendor", "int", ""),
            ("a", "text", "Misc"),
            ("b", "text", "Misc"),
        ]);
        let after = schema(&[
            ("b", "text", "Misc"),
            ("region", "int", ""),
            ("amount", "int", "Order total"),
            ("c", "text", "Misc"),
        ]);
        assert_eq!(
            words(&before, &after),
            [
                "column total renamed to amount",
                "column vendor removed, probably renamed to region",
                "column a removed",
                "column c added"
            ]
        );
    }

    #[test]
    fn case_and_spacing_are_not_changes() {
        let before = schema(&[("order_id", "decimal(18, 2)", "")]);
        assert_eq!(
            diff(&before, &schema(&[("ORDER_ID", "DECIMAL(18,2)", "")])),
            []
        );
    }

    #[test]
    fn lookup_prefers_the_exact_name_and_never_guesses() {
        let both = schema(&[
            ("Id", "int", ""),
            ("ID", "text", ""),
            ("ORDER_ID", "int", ""),
        ]);
        assert_eq!(both.find("ID"), Lookup::Found(&both.columns[1]));
        assert_eq!(both.find("order_id"), Lookup::Found(&both.columns[2]));
        assert_eq!(both.find("id"), Lookup::Ambiguous);
    }

    #[test]
    fn v2_paths_reduce_to_names() {
        assert_eq!(
            column_name("[version=2.0].[type=a.B].[type=array].items.[type=long].qty"),
            "items.qty"
        );
        assert_eq!(
            column_name("[version=2.0].[key=True].[type=K].[type=long].id"),
            "[key].id"
        );
    }

    fn any_schema() -> impl Strategy<Value = Schema> {
        let columns = proptest::collection::btree_map("[a-f]", "int|text", 0..6);
        columns.prop_map(|columns| {
            Schema::new(columns.iter().map(|(name, kind)| Column::new(name, kind)))
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_diff_leads_from_either_schema_to_the_other(before in any_schema(), after in any_schema()) {
            let (mut forward, mut back) = (before.clone(), after.clone());
            for change in diff(&before, &after) {
                forward.apply(&change);
                back.apply(&change.inverse());
            }
            prop_assert_eq!(diff(&forward, &after), []);
            prop_assert_eq!(diff(&back, &before), []);
        }
    }
}
