//! Renames that are known for a fact, which the schemas alone cannot show.

use std::{
    collections::{HashMap, HashSet},
    str::FromStr,
};

use dataforge_domain::{
    Change, Overlay, Schema, Urn,
    schema::{self, Lookup, Platform, same_name},
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rename {
    pub from: String,
    pub to: String,
}

#[derive(Clone, Debug, Default)]
pub struct Renames {
    /// A person's word, which holds for any covered table.
    pub confirmed: Vec<Rename>,
    /// RENAME statements seen in commits, oldest first.
    pub committed: HashMap<Urn, Vec<Rename>>,
}

impl FromStr for Rename {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text
            .split_once('=')
            .map(|(from, to)| (from.trim(), to.trim()))
        {
            Some((from, to)) if !from.is_empty() && !to.is_empty() => Ok(Self {
                from: from.into(),
                to: to.into(),
            }),
            _ => Err(format!(
                "{text:?} is not a rename such as order_total=revenue_amount"
            )),
        }
    }
}

impl Rename {
    pub fn is(&self, from: &str, to: &str) -> bool {
        same_name(&self.from, from) && same_name(&self.to, to)
    }
}

impl Renames {
    /// Takes in the overlay's certain renames, and forgets those of the columns that it drops
    /// instead.
    pub fn learn(&mut self, overlay: &Overlay) {
        for (urn, changes) in overlay {
            for change in changes {
                if let Change::Renamed {
                    column,
                    to,
                    certain: true,
                    ..
                } = change
                {
                    let known = self.committed.entry(urn.clone()).or_default();
                    let rename = Rename {
                        from: column.clone(),
                        to: to.clone(),
                    };
                    known.retain(|earlier| *earlier != rename);
                    known.push(rename);
                } else if let Change::Removed { column, .. } | Change::Renamed { column, .. } =
                    change
                    && let Some(known) = self.committed.get_mut(urn)
                {
                    known.retain(|earlier| !same_name(&earlier.from, column));
                }
            }
        }
    }

    /// The one schema diff, after the known renames that these two schemas bear out.
    pub(super) fn diff(&self, urn: &Urn, mut before: Schema, after: &Schema) -> Vec<Change> {
        let committed = self.committed.get(urn).into_iter().flatten().rev();
        let mut new_names = HashMap::new();
        for rename in self.confirmed.iter().chain(committed) {
            new_names
                .entry(rename.from.to_lowercase())
                .or_insert(&rename.to);
        }
        let mut changes = Vec::new();
        let mut taken = HashSet::new();
        for old in before.columns.iter().filter(|_| !new_names.is_empty()) {
            let mut name = &old.name;
            let mut seen = HashSet::new();
            // A column may have been renamed more than once.
            while !after.has(name)
                && seen.insert(name)
                && let Some(next) = new_names.get(&name.to_lowercase())
            {
                name = next;
            }
            if let Lookup::Found(new) = after.find(name)
                && !before.has(name)
                && taken.insert(&new.name)
            {
                changes.push(Change::Renamed {
                    column: old.name.clone(),
                    to: new.name.clone(),
                    data_type: old.data_type.clone(),
                    certain: true,
                });
            }
        }
        before.apply(&changes);
        changes.extend(schema::diff(Platform::of(urn), &before, after));
        changes
    }
}
