//! Corrections that follow from columns being added, renamed and dropped.

use std::collections::BTreeSet;

use dataforge_domain::{Change, Column, Facet, Urn, schema::same_name};

use super::{Intent, REMOVAL, STATED, TableCorrections, folded};
use crate::{
    bind::{Bound, What},
    catalog_view::Entry,
    fact::{Cited, Says, Table},
    net_changes::Fate,
    personal::{self, Sign},
    proposal::Discrepancy,
    score::Factors,
};

const PROBABLE_RENAME: Factors = Factors::new(0.4, 0.6, 0.4, 1.0);
const PLAINLY_PERSONAL: Factors = Factors::new(0.85, 0.65, 0.3, 1.0);
const POSSIBLY_PERSONAL: Factors = Factors::new(0.4, 0.5, 0.3, 1.0);
const DRAFTED: Factors = Factors::new(0.7, 0.4, 0.2, 1.0);

impl<'a> TableCorrections<'a> {
    pub(super) fn follow_columns(&mut self, changes: &[&Bound]) {
        let edit = self.edit;
        for pair in &edit.former_names {
            self.carry_column(pair.with(()), &pair.value.0, &pair.value.1, true);
        }
        for bound in changes {
            let at = Cited {
                value: (),
                place: bound.place.clone(),
                is_conditional: bound.is_conditional,
            };
            match (&bound.what, &edit.fate.value) {
                (
                    What::Column(Change::Renamed {
                        column,
                        to,
                        certain,
                        ..
                    }),
                    _,
                ) => self.carry_column(at, column, to, *certain),
                (What::Column(Change::Removed { column, .. }), _) => {
                    self.clear_orphan(at, column, "The code drops the column")
                }
                (What::Column(Change::Added { column, data_type }), _) => self
                    .new_columns
                    .push(at.with(Column::new(column, data_type))),
                (_, Fate::Created(shape) | Fate::Replaced(shape))
                    if self.judge.is_audit || bound.what == What::TableCreated =>
                {
                    self.new_columns
                        .extend(shape.columns.iter().map(|column| at.with(column.clone())));
                }
                _ => {}
            }
        }
        if self.judge.is_audit {
            self.audit_columns();
        }
        for column in self
            .new_columns
            .clone()
            .iter()
            .filter(|column| !self.is_classified(&column.value.name))
            .collect::<Vec<_>>()
        {
            let (factors, because) = match personal::sign(&column.value) {
                Some(Sign::Plain(word)) => (
                    PLAINLY_PERSONAL,
                    format!("The column's name ({word}) marks personal data"),
                ),
                Some(Sign::Possible(word)) => (
                    POSSIBLY_PERSONAL,
                    format!("The column's name ({word}) may mark personal data"),
                ),
                None => continue,
            };
            self.add(
                &Intent {
                    column: Some(&column.value.name),
                    at: column.with(()),
                    factors,
                    because,
                },
                Facet::Tag,
                self.judge.pii_tag,
            );
        }
    }

    /// With no commit to say what changed, every column in the catalog is looked at.
    fn audit_columns(&mut self) {
        let view = &self.judge.view;
        let at = self.edit.fate.with(());
        let mut orphans = BTreeSet::new();
        for (urn, snapshot) in view.lineage.asset(self.dataset).snapshots() {
            let Some(schema) = &snapshot.schema else {
                continue;
            };
            self.new_columns
                .extend(schema.columns.iter().map(|column| at.with(column.clone())));
            orphans.extend(
                view.annotations
                    .get(urn)
                    .into_iter()
                    .flat_map(|notes| notes.edited.keys().flatten()),
            );
        }
        let mut seen = BTreeSet::new();
        self.new_columns
            .retain(|column| seen.insert(column.value.name.to_lowercase()));
        for name in orphans
            .into_iter()
            .filter(|name| !seen.contains(&name.to_lowercase()))
        {
            self.clear_orphan(
                at.clone(),
                name,
                "Neither the code nor the ingested schema has the column",
            );
        }
    }

    fn carry_column(&mut self, at: Cited<()>, old: &str, new: &str, is_certain: bool) {
        let (factors, verb) = if is_certain {
            (STATED, "is")
        } else {
            (PROBABLE_RENAME, "is probably")
        };
        let because = format!("The column {verb} {old} renamed, whose notes would be lost");
        self.carry(
            &self.entries(Some(old)),
            &Intent {
                column: Some(new),
                at,
                factors,
                because,
            },
        );
    }

    pub(super) fn carry_table(&mut self, to: &Table) {
        let old = self.dataset;
        let judge = self.judge;
        let Some(new) = judge.datasets.get(to) else {
            return;
        };
        let members = judge.view.lineage.asset(old).members.iter();
        let noted: BTreeSet<_> = members
            .filter_map(|urn| judge.view.annotations.get(urn))
            .flat_map(|notes| notes.edited.keys())
            .collect();
        self.dataset = new;
        for column in noted.into_iter().map(Option::as_deref) {
            let because = format!(
                "The table is {} renamed, whose notes would be lost",
                old.name()
            );
            self.carry(
                &judge.view.entries(old, column),
                &Intent {
                    column,
                    at: self.edit.fate.with(()),
                    factors: STATED,
                    because,
                },
            );
        }
        self.dataset = old;
    }

    /// A description that the new name has, or that the code gives it, stays.
    fn carry(&mut self, from: &[Entry<'a>], intent: &Intent) {
        let edited = from
            .iter()
            .find_map(|entry| entry.edited.description.as_deref());
        let is_described = self
            .entries(intent.column)
            .iter()
            .any(|entry| entry.edited.description.is_some())
            || (edited.is_none()
                && self
                    .entries(intent.column)
                    .iter()
                    .any(|entry| entry.shown().is_some()))
            || self
                .claims_about(intent.column)
                .any(|says| matches!(says, Says::Description(_)));
        if let Some(text) = edited
            .or_else(|| from.iter().find_map(|entry| entry.shown()))
            .filter(|_| !is_described)
        {
            let is_by_person = from.iter().any(|entry| self.judge.is_by_person(*entry));
            self.describe(intent, text)
                .into_iter()
                .for_each(|carried| carried.is_persons_text = is_by_person);
        }
        for (kind, member) in from.iter().flat_map(|entry| entry.labels()) {
            self.add(intent, kind, member);
        }
    }

    fn clear_orphan(&mut self, at: Cited<()>, column: &str, because: &str) {
        for entry in self.entries(Some(column)) {
            let mut noted = self
                .judge
                .view
                .annotations
                .get(entry.entity)
                .into_iter()
                .flat_map(|notes| notes.edited.keys().flatten());
            let column = noted
                .find(|name| same_name(name, column))
                .map_or(column, String::as_str);
            let intent = Intent {
                column: Some(column),
                at: at.clone(),
                factors: REMOVAL,
                because: because.to_owned(),
            };
            let description = entry
                .edited
                .description
                .as_deref()
                .map(|text| (Facet::Description, text));
            for (kind, value) in description.into_iter().chain(
                entry
                    .edited
                    .labels()
                    .map(|(kind, urn)| (kind, urn.as_str())),
            ) {
                self.remove(&intent, entry.entity, kind, Discrepancy::Orphaned, value);
            }
        }
    }

    fn claims_about(&self, column: Option<&str>) -> impl Iterator<Item = &Says> {
        self.claims
            .get(&folded(column))
            .into_iter()
            .flatten()
            .copied()
    }

    fn will_set(&self, column: &str, kind: Facet, member: Option<&Urn>) -> bool {
        self.corrections_of(Some(column)).any(|known| {
            known.kind == kind && member.is_none_or(|urn| known.member() == urn.as_str())
        })
    }

    /// The code, the catalog or a rule has said whether it is personal data.
    pub fn is_classified(&self, column: &str) -> bool {
        let tag = self.judge.pii_tag;
        self.claims_about(Some(column))
            .any(|says| matches!(says, Says::Personal(_)))
            || self
                .judge
                .view
                .has(self.dataset, Some(column), Facet::Tag, tag)
            || self.will_set(column, Facet::Tag, Some(tag))
    }

    pub fn is_described(&self, column: &str) -> bool {
        self.will_set(column, Facet::Description, None)
            || self
                .entries(Some(column))
                .iter()
                .any(|entry| entry.shown().is_some())
    }

    /// Every draft for a column has this id, so that a second run makes no second one.
    pub fn draft_id(&self, column: &str) -> String {
        self.id(Some(column), Facet::Description, "\ndraft")
    }

    pub fn take_draft(&mut self, column: &Cited<Column>, text: &str) {
        let id = self.draft_id(&column.value.name);
        let because = "A language model drafted this for a new column".to_owned();
        if let Some(draft) = self.describe(
            &Intent {
                column: Some(&column.value.name),
                at: column.with(()),
                factors: DRAFTED,
                because,
            },
            text,
        ) {
            (draft.id, draft.is_delicate) = (id, true);
        }
    }

    pub fn take_detection(&mut self, column: &Cited<Column>, reason: &str) {
        let because = format!(
            "A language model takes it for personal data: {}",
            reason.trim_end_matches('.')
        );
        let intent = Intent {
            column: Some(&column.value.name),
            at: column.with(()),
            factors: POSSIBLY_PERSONAL,
            because,
        };
        self.add(&intent, Facet::Tag, self.judge.pii_tag);
    }
}
