//! The result of a check. Its serialised form is what `docs … --format json` prints.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::Document;
use crate::{
    docs::{Difference, Edit, Judgement, Present, Verdict, binding::Ambiguity},
    domain::Urn,
    guardian::fact::Doubt,
};

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub docs: Vec<DocReport>,
    /// How many Markdown files name no entity, and so were not judged.
    pub unbound: usize,
    pub warnings: Vec<String>,
    /// What in the commits may make a document stale, unseen. Each is among the warnings too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_understood: Vec<Doubt>,
    /// Verdicts that could not be written to the catalog.
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct DocReport {
    /// A path or a URN.
    pub doc: String,
    pub verdict: Verdict,
    pub reason: Option<String>,
    pub changes: Vec<Difference>,
    pub edits: Vec<Edit>,
    pub entities: Vec<Urn>,
    /// The owners of those entities.
    pub owners: Vec<Urn>,
    pub verified_at: Option<Timestamp>,
    /// The entities that its record covers.
    pub verified_against: Vec<Urn>,
    /// A digest of their present state, to verify exactly what was reviewed.
    pub fingerprint: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ambiguous: Vec<Ambiguity>,
    /// Entities that do not yet show the commits that it was verified with.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub awaiting_ingestion: BTreeSet<Urn>,
}

impl DocReport {
    pub(super) fn new(
        document: &Document,
        judgement: &Judgement,
        present: Option<&Present>,
    ) -> Self {
        let owners = present.iter().flat_map(|present| {
            document
                .scope
                .named()
                .flat_map(|urn| present.lineage.asset(urn).owners())
        });
        let owners = owners.collect::<BTreeSet<_>>().into_iter().collect();
        Self {
            doc: document.name.clone(),
            verdict: judgement.verdict,
            reason: judgement.reason.clone(),
            changes: judgement.changes.clone(),
            edits: judgement.repair.edits.clone(),
            entities: document.scope.named().cloned().collect(),
            owners,
            verified_at: document.records.iter().map(|record| record.verified).min(),
            verified_against: document.covered().cloned().collect(),
            fingerprint: judgement.fingerprint.clone(),
            ambiguous: document.ambiguous.clone(),
            awaiting_ingestion: judgement.awaiting_ingestion.clone(),
        }
    }
}

impl Report {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.docs
            .iter()
            .filter(|doc| doc.verdict == verdict)
            .count()
    }
}
