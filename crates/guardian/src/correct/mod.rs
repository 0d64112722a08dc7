//! Compares what the code says with what the catalog holds, and words a correction for each
//! difference.

mod claims;
mod columns;

use std::collections::{BTreeMap, HashMap, HashSet};

use dataforge_domain::{Column, Facet, Urn, text};

pub use self::claims::people_and_terms;
use super::{
    bind::Bound,
    catalog_view::{CatalogView, Entry, same_text},
    fact::{Cited, Says, Table},
    net_changes::{Edit, Fate},
    proposal::{Correction, Discrepancy},
    score::{self, Factors},
};

/// Someone wrote it in the code, or in the catalog under a column's old name.
const STATED: Factors = Factors::new(1.0, 0.95, 0.1, 1.0);
const DEPRECATION: Factors = Factors::new(1.0, 0.9, 0.7, 1.0);
const REMOVAL: Factors = Factors::new(0.9, 0.8, 0.6, 0.9);

pub struct Judge<'a> {
    pub view: CatalogView<'a>,
    /// The dataset of each table that the code names, ingested or expected.
    pub datasets: &'a BTreeMap<Table, Urn>,
    /// Those of [`people_and_terms`] that the catalog has.
    pub existing: &'a HashSet<Urn>,
    /// The descriptions that earlier proposals took from the code, each with its dataset.
    pub written: &'a HashSet<(&'a Urn, &'a str)>,
    pub pii_tag: &'a Urn,
    /// The whole checkout is read, so the code is not known to be newer than the catalog.
    pub is_audit: bool,
}

/// The corrections for one table.
pub struct TableCorrections<'a> {
    judge: &'a Judge<'a>,
    edit: &'a Edit,
    pub dataset: &'a Urn,
    /// How sure it is that the table is this dataset.
    certainty: f64,
    pub corrections: Vec<Correction>,
    /// Positions in `corrections`, and what the code claims, by column in lower case.
    by_column: HashMap<Option<String>, Vec<usize>>,
    claims: HashMap<Option<String>, Vec<&'a Says>>,
    /// The columns that the range brings in.
    pub new_columns: Vec<Cited<Column>>,
}

/// Where and why a correction is wanted, before it is compared with what the catalog holds.
struct Intent<'a> {
    column: Option<&'a str>,
    at: Cited<()>,
    factors: Factors,
    because: String,
}

fn folded(column: Option<&str>) -> Option<String> {
    column.map(str::to_lowercase)
}

impl<'a> Judge<'a> {
    /// The corrections for one table. `None` if its dataset is not known.
    pub fn case(
        &'a self,
        edit: &'a Edit,
        changes: &[&Bound],
        certainty: f64,
    ) -> Option<TableCorrections<'a>> {
        let dataset = self.datasets.get(&edit.table)?;

        let mut case = TableCorrections {
            judge: self,
            edit,
            dataset,
            certainty,
            corrections: Vec::new(),
            by_column: HashMap::new(),
            claims: HashMap::new(),
            new_columns: Vec::new(),
        };
        for claim in &edit.claims {
            case.claims
                .entry(folded(claim.value.column.as_deref()))
                .or_default()
                .push(&claim.value.says);
        }
        match &edit.fate.value {
            Fate::Dropped => case.retire("it is dropped", "Dropped in the code.".to_owned()),
            Fate::Renamed(to) => {
                case.retire("it is renamed", format!("Renamed to {to} in the code."));
                case.carry_table(to);
            }
            _ => {
                edit.claims
                    .iter()
                    .for_each(|claim| case.follow_claim(claim));
                case.follow_columns(changes);
            }
        }
        Some(case)
    }

    /// Whether a person, and not an earlier proposal, wrote the entry's edited description.
    fn is_by_person(&self, entry: Entry) -> bool {
        entry
            .edited
            .description
            .as_deref()
            .is_some_and(|text| !self.written.contains(&(entry.entity, text)))
    }
}

impl<'a> TableCorrections<'a> {
    fn entries(&self, column: Option<&str>) -> Vec<Entry<'a>> {
        self.judge.view.entries(self.dataset, column)
    }

    fn retire(&mut self, because: &str, note: String) {
        let intent = Intent {
            column: None,
            at: self.edit.fate.with(()),
            factors: DEPRECATION,
            because: format!("In the code {because}"),
        };
        self.deprecate(&intent, note);
    }

    fn deprecate(&mut self, intent: &Intent, note: String) {
        let mut snapshots = self.judge.view.lineage.asset(self.dataset).snapshots();
        if !snapshots.any(|(_, snapshot)| snapshot.deprecated) {
            self.push(
                intent,
                None,
                Facet::Deprecation,
                Discrepancy::Stale,
                Some(note),
                "the catalog shows it as in use",
            );
        }
    }

    fn describe(&mut self, intent: &Intent, text: &str) -> Option<&mut Correction> {
        let entries = self.entries(intent.column);
        let differs = |entry: &&Entry| entry.shown().is_none_or(|shown| !same_text(shown, text));
        // An edit hides the ingested text of every sibling, so that is the one to change.
        let present = entries
            .iter()
            .filter(|entry| intent.column.is_none() || entry.column.is_some());
        let entry = match present
            .clone()
            .find(|entry| entry.edited.description.is_some())
        {
            Some(edited) => Some(*Some(edited).filter(differs)?),
            None if !present.clone().all(|entry| differs(&entry)) => return None,
            None => entries.first().copied(),
        };
        let is_by_person = entry.is_some_and(|entry| self.judge.is_by_person(entry));
        let (fault, risk, state) = match entry.and_then(Entry::shown) {
            None => (
                Discrepancy::Missing,
                0.0,
                "the catalog has no description there",
            ),
            Some(_) if is_by_person => (
                Discrepancy::Contradictory,
                0.7,
                "the catalog has other text, which a person wrote",
            ),
            Some(_) if self.judge.is_audit => (
                Discrepancy::Contradictory,
                0.7,
                "the catalog has other text, which may be newer",
            ),
            Some(_) => (
                Discrepancy::Stale,
                0.3,
                "the catalog still has an earlier text",
            ),
        };
        let correction = self.push(
            intent,
            entry,
            Facet::Description,
            fault,
            Some(text.to_owned()),
            state,
        )?;
        correction.before = entry.and_then(Entry::shown).map(str::to_owned);
        correction.replaces = entry.and_then(|entry| entry.edited.description.clone());
        correction.factors.risk = correction.factors.risk.max(risk);
        correction.is_delicate = fault == Discrepancy::Contradictory;
        Some(correction)
    }

    fn add(&mut self, intent: &Intent, kind: Facet, member: &Urn) -> Option<&mut Correction> {
        if self
            .judge
            .view
            .has(self.dataset, intent.column, kind, member)
        {
            return None;
        }
        let entry = self.entries(intent.column).first().copied();
        self.push(
            intent,
            entry,
            kind,
            Discrepancy::Missing,
            Some(member.to_string()),
            &format!("the catalog lacks this {}", kind.name()),
        )
    }

    fn remove(
        &mut self,
        intent: &Intent,
        entity: &Urn,
        kind: Facet,
        fault: Discrepancy,
        value: &str,
    ) {
        let state = format!("the catalog keeps this {}", kind.name());
        let id = self.id(intent.column, kind, &format!("-{entity} {value}"));
        self.keep(Correction {
            entity: entity.clone(),
            before: Some(value.to_owned()),
            replaces: Some(value.to_owned()),
            ..self.correction(id, intent, kind, fault, &state)
        });
    }

    fn keep(&mut self, correction: Correction) {
        self.by_column
            .entry(folded(correction.column.as_deref()))
            .or_default()
            .push(self.corrections.len());
        self.corrections.push(correction);
    }

    fn corrections_of(&self, column: Option<&str>) -> impl Iterator<Item = &Correction> {
        self.by_column
            .get(&folded(column))
            .into_iter()
            .flatten()
            .map(|at| &self.corrections[*at])
    }

    /// The first correction to set a value wins.
    fn push(
        &mut self,
        intent: &Intent,
        entry: Option<Entry>,
        kind: Facet,
        fault: Discrepancy,
        after: Option<String>,
        state: &str,
    ) -> Option<&mut Correction> {
        let id = self.id(intent.column, kind, after.as_deref().unwrap_or_default());
        let mut correction = Correction {
            after,
            ..self.correction(id, intent, kind, fault, state)
        };
        if let Some(entry) = entry {
            correction.entity = entry.entity.clone();
            correction.column = entry
                .column
                .map(|column| column.name.clone())
                .or(correction.column);
        }
        let is_rival = |known: &Correction| known.after.is_some() && known.rivals(&correction);
        if self
            .corrections_of(intent.column)
            .any(|known| known.id == correction.id || is_rival(known))
        {
            return None;
        }
        self.keep(correction);
        self.corrections.last_mut()
    }

    /// The same whichever sibling has the column, and however that spells it.
    fn id(&self, column: Option<&str>, kind: Facet, value: &str) -> String {
        let asset = self.judge.view.lineage.asset(self.dataset).urn();
        text::digest(
            &format!(
                "{asset}\n{}\n{}\n{value}",
                column.unwrap_or_default().to_lowercase(),
                kind.name()
            ),
            10,
        )
    }

    fn correction(
        &self,
        id: String,
        intent: &Intent,
        kind: Facet,
        fault: Discrepancy,
        state: &str,
    ) -> Correction {
        let mut reasoning = format!("{} ({}), and {state}.", intent.because, intent.at.place);
        let mut clarity = intent.factors.clarity * self.certainty;
        if self.certainty < 1.0 {
            reasoning += " The dataset was found by its name alone.";
        }
        if intent.at.is_conditional {
            clarity /= 2.0;
            reasoning += " The statement stands in a block that may skip it.";
        }
        Correction {
            id,
            entity: self.dataset.clone(),
            column: intent.column.map(str::to_owned),
            kind,
            fault,
            before: None,
            after: None,
            replaces: None,
            reasoning,
            factors: Factors {
                clarity: score::rounded(clarity),
                ..intent.factors
            },
            source: intent.at.place.to_string(),
            is_delicate: false,
            is_persons_text: false,
        }
    }
}
