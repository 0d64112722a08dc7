//! What a range would break: its changes, followed downstream through the catalog's lineage.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::{Context, Result};
use serde::Serialize;

use super::Analysis;
use crate::{
    app::{
        App,
        docs::{self, DocReport},
        scan,
    },
    docs::Verdict,
    domain::{Kind, Lineage, Urn},
    github::Range,
    guardian::{
        bind::Bound,
        fact::{Doubt, Place, Tally},
    },
    monitor::impact::{Downstream, Proof},
};

#[derive(Debug, Serialize)]
pub struct Impact {
    pub repository: String,
    /// False while anything was not understood or could not be read, so that more may break.
    pub complete: bool,
    #[serde(flatten)]
    pub range: Range,
    pub changes: Vec<Bound>,
    pub columns: Vec<Hit>,
    pub features: Vec<Hit>,
    pub models: Vec<Hit>,
    pub owners: Vec<Owner>,
    pub docs: Vec<DocReport>,
    /// What may hide a break.
    pub not_understood: Vec<Doubt>,
    /// What was not understood either, but can hide only a description or an addition.
    pub notes: Vec<Doubt>,
    /// Entities that could not be read.
    pub unreadable: BTreeMap<Urn, String>,
    pub skipped: Vec<String>,
    pub statements: Tally,
}

/// Something downstream that would break.
#[derive(Debug, Serialize)]
pub struct Hit {
    pub urn: Urn,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    pub known_by: Proof,
    /// For a model, the datasets between the change and it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub through: Vec<Urn>,
    /// The changed tables and columns, by name.
    pub because_of: BTreeSet<String>,
}

#[derive(Debug, Serialize)]
pub struct Owner {
    pub urn: Urn,
    /// URNs, and the paths of docs.
    pub owns: BTreeSet<String>,
}

type Hits = BTreeMap<(Urn, Option<String>), Hit>;

impl Impact {
    pub fn breaks_anything(&self) -> bool {
        [&self.columns, &self.features, &self.models]
            .iter()
            .any(|hits| !hits.is_empty())
            || !self.docs.is_empty()
    }
}

/// Files count among the docs only with a `folder`, in which their lock is found.
pub async fn impact(app: &App, analysis: &Analysis, folder: Option<&Path>) -> Result<Impact> {
    let overlay = analysis.overlay();
    let touched = if overlay.is_empty() {
        Vec::new()
    } else {
        docs::affected_by(app, folder, &overlay).await?
    };
    let (unjudged, docs): (Vec<_>, Vec<_>) = touched
        .into_iter()
        .partition(|doc| doc.verdict == Verdict::Unknown);
    let unjudged = unjudged.into_iter().map(|doc| {
        Doubt::new(
            &Place::file(&doc.doc),
            "the document",
            doc.reason.unwrap_or_default(),
        )
    });
    let changes = [&analysis.changes[..], &analysis.replaced].concat();
    let breaking: Vec<_> = changes
        .iter()
        .filter(|change| change.what.is_breaking())
        .collect();
    let mut hits = Hits::new();
    let mut owners = Vec::new();
    let mut unreadable = BTreeMap::new();
    if !breaking.is_empty() {
        // Only the far end of an edge stores it, so finding every reader takes reading every
        // dataset.
        let catalog = app.catalog().await?;
        let datasets = catalog
            .list(Kind::Dataset)
            .await
            .context("cannot list the datasets")?;
        let scope = scan::survey(app, &*catalog, &datasets).await?;
        let lineage = &scope.lineage;
        let readers: BTreeSet<_> = datasets
            .iter()
            .map(|urn| lineage.asset(urn).urn())
            .chain(scope.models.keys())
            .collect();
        let downstream = Downstream::new(lineage, readers);
        breaking
            .iter()
            .for_each(|change| follow(change, lineage, &downstream, &mut hits));
        owners.extend(hits.keys().flat_map(|(urn, _)| {
            lineage
                .asset(urn)
                .owners()
                .into_iter()
                .map(|owner| (owner, urn.to_string()))
        }));
        unreadable.extend(lineage.unreadable.clone());
    }
    owners.extend(docs.iter().flat_map(|doc| {
        doc.owners
            .iter()
            .map(|owner| (owner.clone(), doc.doc.clone()))
    }));
    let mut owned: BTreeMap<Urn, BTreeSet<String>> = BTreeMap::new();
    for (owner, thing) in owners {
        owned.entry(owner).or_default().insert(thing);
    }
    let mut by_kind: BTreeMap<Kind, Vec<Hit>> = BTreeMap::new();
    hits.into_values()
        .for_each(|hit| by_kind.entry(hit.urn.kind()).or_default().push(hit));
    let mut take = |kind| {
        let mut hits = by_kind.remove(&kind).unwrap_or_default();
        hits.sort_by_key(|hit| std::cmp::Reverse(hit.known_by));
        hits
    };
    let doubts = analysis.not_understood.iter().cloned().chain(unjudged);
    let (not_understood, notes): (Vec<_>, Vec<_>) = doubts.partition(|doubt| doubt.may_break);
    Ok(Impact {
        complete: not_understood.is_empty() && unreadable.is_empty(),
        repository: analysis.repo.name.clone(),
        range: analysis.range.clone(),
        changes,
        columns: take(Kind::Dataset),
        features: take(Kind::Feature),
        models: take(Kind::Model),
        owners: owned
            .into_iter()
            .map(|(urn, owns)| Owner { urn, owns })
            .collect(),
        docs,
        not_understood,
        notes,
        unreadable,
        skipped: analysis.skipped.clone(),
        statements: analysis.statements,
    })
}

fn follow<'a>(
    change: &'a Bound,
    lineage: &'a Lineage,
    downstream: &Downstream<'a>,
    hits: &mut Hits,
) {
    let asset = lineage.asset(&change.dataset);
    let (cause, columns): (_, BTreeSet<&str>) = match change.what.column() {
        Some(column) => (
            format!("{}.{column}", change.dataset.name()),
            [column].into(),
        ),
        None => {
            let schemas = asset
                .snapshots()
                .filter_map(|(_, snapshot)| snapshot.schema.as_ref());
            (
                change.dataset.name().into(),
                schemas
                    .flat_map(|schema| &schema.columns)
                    .map(|column| &*column.name)
                    .collect(),
            )
        }
    };
    let mut note = |urn: &Urn, column: Option<&String>, known_by, through| {
        // A column that the catalog does not have breaks only what is known to name it.
        if change.is_in_catalog || !matches!(known_by, Proof::Table | Proof::Config) {
            let first = || Hit {
                urn: urn.clone(),
                column: column.cloned(),
                known_by,
                through,
                because_of: BTreeSet::new(),
            };
            let hit = hits
                .entry((urn.clone(), column.cloned()))
                .or_insert_with(first);
            hit.known_by = hit.known_by.max(known_by);
            hit.because_of.insert(cause.clone());
        }
    };
    let traces: Vec<_> = columns
        .iter()
        .map(|column| downstream.trace(&change.dataset, column))
        .collect();
    for trace in &traces {
        trace
            .proofs
            .iter()
            .for_each(|((urn, column), proof)| note(urn, Some(column), *proof, Vec::new()));
        trace
            .features
            .iter()
            .for_each(|feature| note(feature, None, Proof::NameMatch, Vec::new()));
    }
    let is_whole_table = change.what.column().is_none();
    for link in downstream.links(&change.dataset, if is_whole_table { &[] } else { &traces }) {
        if let Some(proof) = link.known_by {
            note(&link.model, None, proof, link.through);
        }
    }
    // A reader is listed by its columns where any is known, and column lineage clears the rest.
    let named: BTreeSet<_> = traces
        .iter()
        .flat_map(|trace| trace.proofs.keys())
        .map(|(urn, _)| *urn)
        .collect();
    let is_uncleared = |reader: &Urn| {
        !named.contains(reader) && traces.iter().any(|trace| trace.tables.contains(reader))
    };
    for reader in downstream
        .readers_of(asset.urn())
        .filter(|reader| is_whole_table || is_uncleared(reader))
    {
        note(reader, None, Proof::Table, Vec::new());
    }
}
