//! The pinned profile that a source's rows are compared with.
//!
//! Each column belongs to one layer. Accepting a change moves only the changed columns to a new
//! layer, so the others keep the long history that shows how much they usually swing.

use std::{borrow::Cow, sync::Arc};

use dataforge_adapters::{Column, Profile, Values};
use dataforge_domain::{
    schema::same_name,
    time::{DAY, WEEK},
};
use serde::{Deserialize, Serialize};

use super::verdicts::{is_ignored, keep_only_gross_changes};
use crate::{
    drift::{self, Comparison, rows::StoredRows},
    plugin::{SideRecord, Subject},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    /// The first is as it was recorded, less the columns that have been accepted since.
    layers: Vec<Arc<Profile>>,
    /// It is a model's training data, and still holds what the serving log never had.
    #[serde(default)]
    pub is_unmatched: bool,
    /// A sample of its rows as codes, for a source that is compared whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<StoredRows>,
}

impl SideRecord for Baseline {
    const KIND: &'static str = "data_baseline";
}

impl Baseline {
    pub fn new(profile: Arc<Profile>) -> Self {
        Self {
            layers: vec![profile],
            is_unmatched: false,
            rows: None,
        }
    }

    /// Every column in one profile, to count and draw against. Its periods are not theirs.
    pub fn columns(&self) -> Arc<Profile> {
        match &*self.layers {
            [only] => only.clone(),
            layers => Arc::new(Profile::new(
                0,
                layers
                    .iter()
                    .flat_map(|layer| layer.columns.clone())
                    .collect(),
            )),
        }
    }

    /// The columns that were accepted on less than a week of rows, with the first row's time.
    pub fn young_columns(&self) -> impl Iterator<Item = (&str, jiff::Timestamp)> {
        let young = self.layers.iter().skip(1).filter(|layer| is_young(layer));
        young.flat_map(|layer| {
            layer
                .columns
                .iter()
                .filter_map(|column| Some((&*column.name, layer.periods.as_ref()?.oldest)))
        })
    }

    pub fn remove(&mut self, is_dropped: impl Fn(&str) -> bool) {
        for layer in &mut self.layers {
            Arc::make_mut(layer)
                .columns
                .retain(|column| !is_dropped(&column.name));
        }
        let mut is_first = true;
        self.layers
            .retain(|layer| std::mem::take(&mut is_first) || !layer.columns.is_empty());
    }

    /// Takes the named columns from `present`. One that it lacks leaves the baseline, and a new
    /// one joins it only with a value.
    pub fn adopt(&mut self, mut present: Profile, names: &[&str]) {
        let is_named = |name: &str| names.iter().any(|named| same_name(named, name));
        let is_known = |name: &str| self.layers.iter().any(|layer| layer.column(name).is_some());
        present.columns.retain(|column| {
            is_named(&column.name) && (column.values != Values::Empty || is_known(&column.name))
        });
        self.remove(is_named);
        self.layers
            .extend((!present.columns.is_empty()).then(|| Arc::new(present)));
    }

    /// `current` must have been counted against [`Self::columns`].
    pub fn compare(&self, current: &Profile, subject: &Subject) -> Comparison {
        let rule = &subject.defaults.drift_rule;
        let config = &subject.config;
        let own_threshold = |name: &str| config.column(name).psi_threshold;
        let by_name: Vec<_> = self.layers.iter().map(|layer| layer.by_name()).collect();
        let layer_of = |name: &str| {
            by_name
                .iter()
                .position(|column| column(name).is_some())
                .unwrap_or(0)
        };
        let mut columns = Vec::new();
        for (index, layer) in self.layers.iter().enumerate() {
            let own_clock = layer.periods.as_ref().map(|periods| &*periods.column);
            let is_judged = |column: &Column| {
                !is_ignored(subject, &column.name) && own_clock != Some(&column.name)
            };
            let before = only(layer, is_judged);
            let after = only(current, |column| {
                is_judged(column) && layer_of(&column.name) == index
            });
            let mut found = drift::compare_with(&before, &after, rule, &own_threshold).columns;
            if index > 0 && is_young(layer) {
                found
                    .iter_mut()
                    .for_each(|column| keep_only_gross_changes(column, rule));
            }
            columns.append(&mut found);
        }
        Comparison::new(*rule, columns)
    }
}

fn is_young(layer: &Profile) -> bool {
    layer
        .periods
        .as_ref()
        .is_some_and(|periods| periods.newest.duration_since(periods.oldest) < WEEK - DAY)
}

fn only(profile: &Profile, keep: impl Fn(&Column) -> bool) -> Cow<'_, Profile> {
    if profile.columns.iter().all(&keep) {
        return Cow::Borrowed(profile);
    }
    let columns = profile
        .columns
        .iter()
        .filter(|column| keep(column))
        .cloned()
        .collect();
    Cow::Owned(Profile {
        periods: profile.periods.clone(),
        columns,
        left_out: profile.left_out.clone(),
        ..*profile
    })
}
