//! Binds documents by the entity names in their prose.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Document;
use crate::{
    app::App,
    catalog::{self, descriptions},
    docs::binding::{self, Names},
    domain::{Kind, Lineage, Urn, text},
};

/// Every entity that prose may name. Dashboards and charts are left out: their URNs hold ids, not
/// names.
pub(super) async fn in_catalog(app: &App) -> Result<BTreeSet<Urn>> {
    let catalog = app.catalog().await?;
    let lists = [Kind::Dataset, Kind::Model, Kind::Job, Kind::Flow].map(|kind| catalog.list(kind));
    Ok(futures::future::try_join_all(lists)
        .await?
        .into_iter()
        .flatten()
        .collect())
}

/// Adds what each document names, of `known`, to its entities.
pub(super) async fn bind(
    app: &App,
    documents: Vec<&mut Document>,
    known: BTreeSet<Urn>,
) -> Result<()> {
    let names = Names::new(known);
    let found: Vec<_> = documents
        .iter()
        .map(|document| names.find(&document.text))
        .collect();
    // Siblings come in twos and threes, so a longer list is ambiguous without asking.
    let rivals = found
        .iter()
        .flat_map(|found| found.names.values())
        .filter(|urns| matches!(urns.len(), 2 | 3));
    let rivals: Vec<_> = rivals
        .copied()
        .flatten()
        .cloned()
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    let snapshots = catalog::snapshots(&*app.catalog().await?, &rivals).await?;
    let snapshots = snapshots
        .into_iter()
        .filter_map(|(urn, snapshot)| Some((urn, snapshot.ok()?)));
    let lineage = Lineage::new(snapshots.collect(), Default::default());
    let one_asset = |urns: &[Urn]| {
        let asset = lineage.asset(&urns[0]);
        urns.iter()
            .all(|urn| asset.members.contains(urn))
            .then(|| asset.urn().clone())
    };
    for (document, mut named) in documents.into_iter().zip(found) {
        named
            .urns
            .retain(|urn| descriptions::KINDS.contains(&urn.kind()));
        named.urns.extend(document.scope.entities.drain(..));
        (document.scope.entities, document.ambiguous) = named.resolve(one_asset);
    }
    Ok(())
}

/// Drops new bindings by a name that is ambiguous in the whole catalog. Such a name can seem unique
/// when only the entities in the lock are known.
pub(super) async fn drop_guesses(app: &App, mut documents: Vec<&mut Document>) -> Result<()> {
    let recorded = |document: &Document| {
        document
            .records
            .first()
            .map(|record| record.fingerprint.scope.entities.clone())
    };
    documents.retain(|document| {
        recorded(document).is_some_and(|known| {
            document
                .scope
                .entities
                .iter()
                .any(|urn| !known.contains(urn))
        })
    });
    if documents.is_empty() {
        return Ok(());
    }
    let mut discovered: Vec<_> = documents
        .iter()
        .map(|document| (**document).clone())
        .collect();
    for document in &mut discovered {
        document.scope.entities = recorded(document).unwrap_or_default();
    }
    bind(app, discovered.iter_mut().collect(), in_catalog(app).await?).await?;
    for (document, discovered) in documents
        .into_iter()
        .zip(discovered)
        .filter(|(_, document)| !document.ambiguous.is_empty())
    {
        document
            .scope
            .entities
            .retain(|urn| discovered.scope.entities.contains(urn));
        document.ambiguous = discovered.ambiguous;
    }
    Ok(())
}

pub(super) fn why_unbound(document: &Document) -> String {
    let why = match &document.ambiguous[..] {
        [] => "it names no known entity (--discover knows every name in the catalog)".to_owned(),
        names => format!(
            "{} is ambiguous",
            text::list(names.iter().map(|ambiguity| text::code(&ambiguity.name)), 5)
        ),
    };
    format!("{why}; give the URN in `{}` front matter", binding::KEY)
}
