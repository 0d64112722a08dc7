//! What changed between two schemas.

use std::collections::HashMap;

use super::{
    change::Change,
    columns::{Column, Schema},
};
use crate::types::Platform;

/// What changed from `before` to `after`. Order, descriptions, letter case and the spelling of a
/// type are not changes.
pub fn diff(platform: Platform, before: &Schema, after: &Schema) -> Vec<Change> {
    if before == after {
        return Vec::new();
    }
    let mut pairs = Pairs::new(before, after);
    let any_types = |_: &Column, _: &Column| true;
    let same_type =
        |old: &Column, new: &Column| platform.retype(&old.data_type, &new.data_type).is_none();
    pairs.join_by(|_, column| Some(&column.name), any_types);
    pairs.join_by(|_, column| Some(column.name.to_lowercase()), any_types);
    let kept = pairs.partners.clone();
    // A description identifies a column only if no other column, kept ones included, shares it.
    let shared = shared_descriptions(before, after);
    pairs.join_by(
        |_, column| {
            column
                .description
                .as_deref()
                .filter(|text| !shared.contains_key(text))
        },
        same_type,
    );
    let certain = pairs.partners.clone();
    pairs.join_by(|position, _| Some(position), same_type);

    let mut changes = Vec::new();
    for (position, old) in before.columns.iter().enumerate() {
        let column = old.name.clone();
        let data_type = old.data_type.clone();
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
            Some(new) => {
                let effect = platform.retype(&data_type, &new.data_type);
                changes.extend(effect.map(|effect| Change::Retyped {
                    column,
                    from: data_type,
                    to: new.data_type.clone(),
                    effect,
                }));
            }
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

    /// Pairs the columns still single whose key occurs once on each side, if the two `fit`.
    fn join_by<K: Eq + std::hash::Hash>(
        &mut self,
        key: impl Fn(usize, &'a Column) -> Option<K>,
        fit: impl Fn(&Column, &Column) -> bool,
    ) {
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
            if let ([old], [new]) = (&old[..], &new[..])
                && fit(&self.before.columns[*old], &self.after.columns[*new])
            {
                self.partners[*old] = Some(*new);
                self.taken[*new] = true;
            }
        }
    }
}
