//! Gives documents their verdicts.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::Path,
};

use anyhow::{Result, ensure};
use futures::StreamExt;

use super::{
    DocReport, Document, Home, Options, Report, Target, described, files, load, naming,
    observe::{observe, rules},
    tell::tell,
};
use crate::{
    app::{App, notify::outbox},
    concurrent::map_concurrent,
    docs::{self, Judgement, Present, Verdict, binding},
    domain::{Change, Overlay, Urn, text},
};

/// The Timeline API takes one request a dataset.
const DATASETS_DATED: usize = 50;
const DATED_AT_ONCE: usize = 8;

/// Whether `check_catalog` also lists the descriptions that nobody has verified.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Descriptions {
    Verified,
    All,
}

/// Gives each target its verdict. Writes nothing.
pub async fn check(app: &App, targets: &[Target], options: &Options) -> Result<Report> {
    let tree = load(app, targets, options).await?;
    let docs = reports(app, &tree.documents, options).await?;
    Ok(Report {
        docs,
        unbound: tree.unbound,
        warnings: tree.warnings,
        not_understood: options.not_understood.clone(),
        errors: Vec::new(),
    })
}

/// Like `check`, but a tree with nothing to judge must not pass for a fresh one.
pub async fn check_tree(app: &App, paths: &[Target], options: &Options) -> Result<Report> {
    let report = check(app, paths, options).await?;
    ensure!(
        !report.docs.is_empty(),
        "nothing was checked: {} found, and none is bound to an entity; add `{}: URN` front \
         matter{}",
        text::count(report.unbound, "Markdown file"),
        binding::KEY,
        if options.discover {
            ""
        } else {
            ", or use --discover"
        },
    );
    Ok(report)
}

/// Checks descriptions, by default every verified one, tells owners, and writes each new verdict to
/// its entity.
pub async fn check_catalog(
    app: &App,
    urns: &[Urn],
    descriptions: Descriptions,
    options: &Options,
) -> Result<Report> {
    let mut documents = match urns {
        [] => described::verified(app).await?,
        _ => described::load(app, urns).await?,
    };
    if urns.is_empty() && (documents.is_empty() || descriptions == Descriptions::All) {
        documents.extend(described::unverified(app).await?);
        documents.sort_by(|a, b| a.name.cmp(&b.name));
        documents.dedup_by(|a, b| a.name == b.name);
        ensure!(
            !documents.is_empty(),
            "nothing was checked: no entity in the catalog has a description"
        );
    }
    let (mut report, _) = publish(app, &documents, options).await?;
    report.warnings.extend(outbox::flush(app).await?);
    Ok(report)
}

/// Judges, tells owners what is news, and writes the verdicts. Names the documents that were news,
/// too.
pub(super) async fn publish(
    app: &App,
    documents: &[Document],
    options: &Options,
) -> Result<(Report, BTreeSet<String>)> {
    let (judged, present) = judge_all(app, documents, options).await?;
    let docs: Vec<_> = judged.into_iter().map(|(report, _)| report).collect();
    let Some(present) = present else {
        return Ok((
            Report {
                docs,
                ..Report::default()
            },
            BTreeSet::new(),
        ));
    };
    let news = tell(app, documents, &docs, &present.lineage).await?;
    let errors = described::stamp(app, documents, &docs).await?;
    Ok((
        Report {
            docs,
            errors,
            ..Report::default()
        },
        news,
    ))
}

/// Judges a text that has no record of its own by the records of the entities that it is about.
/// Returns the text with the certain edits made, too.
pub async fn check_text(
    app: &App,
    text: &str,
    entities: &[Urn],
    options: &Options,
) -> Result<(DocReport, String)> {
    let mut document = Document {
        text: text.to_owned(),
        ..Document::new("text".to_owned(), Home::Nowhere)
    };
    match (
        entities,
        binding::declared(text).map_err(anyhow::Error::msg)?,
    ) {
        ([], Some(declared)) => document.scope.entities = declared,
        ([], None) => {
            naming::bind(app, vec![&mut document], naming::in_catalog(app).await?).await?
        }
        _ => document.scope.entities = entities.to_vec(),
    }
    let entities = described::load(app, &document.scope.entities).await?;
    document.problem = entities.iter().find_map(|entity| entity.problem.clone());
    document.records = entities
        .into_iter()
        .flat_map(|entity| entity.records)
        .collect();
    if let [only] = &document.records[..]
        && only.fingerprint.scope.entities == document.scope.entities
    {
        document.scope = only.fingerprint.scope.clone();
    }
    let (report, judgement) = judge_one(app, &document, options).await?;
    Ok((report, judgement.repair.apply(text)))
}

/// Every verified document: the catalog's, and those in the lock file that governs `folder`. Writes
/// nothing.
pub async fn overview(app: &App, folder: &Path, options: &Options) -> Result<Report> {
    let docs = reports(app, &recorded(app, folder).await?, options).await?;
    Ok(Report {
        docs,
        ..Report::default()
    })
}

/// The verified documents that `overlay` would make stale, each with only the changes that come
/// from it, and those that it touches but that cannot be judged. Files are those of the lock that
/// governs `folder`.
pub async fn affected_by(
    app: &App,
    folder: Option<&Path>,
    overlay: &Overlay,
) -> Result<Vec<DocReport>> {
    let mut documents = match folder {
        Some(folder) => recorded(app, folder).await?,
        None => described::verified(app).await?,
    };
    documents.retain(|document| {
        document.records.is_empty() || document.covered().any(|urn| overlay.contains_key(urn))
    });
    let mut docs = reports(
        app,
        &documents,
        &Options {
            overlay: overlay.clone(),
            ..Options::default()
        },
    )
    .await?;
    let overlaid: HashSet<_> = overlay
        .iter()
        .flat_map(|(urn, changes)| {
            changes
                .iter()
                .map(move |change| (urn, change.column().to_lowercase()))
        })
        .collect();
    let is_overlaid = |entity: &Urn, change: &Change| {
        overlaid.contains(&(entity, change.column().to_lowercase()))
    };
    docs.retain_mut(|doc| {
        doc.changes.retain(|found| {
            found
                .column_change()
                .is_some_and(|change| is_overlaid(&found.entity, change))
        });
        doc.reason = doc
            .changes
            .first()
            .map(|change| change.reason.clone())
            .or(doc.reason.take());
        doc.verdict == Verdict::Unknown || !doc.changes.is_empty()
    });
    Ok(docs)
}

pub(super) async fn recorded(app: &App, folder: &Path) -> Result<Vec<Document>> {
    let mut documents = described::verified(app).await?;
    documents.extend(files::recorded(folder)?);
    Ok(documents)
}

pub(super) async fn reports(
    app: &App,
    documents: &[Document],
    options: &Options,
) -> Result<Vec<DocReport>> {
    Ok(judge_all(app, documents, options)
        .await?
        .0
        .into_iter()
        .map(|(report, _)| report)
        .collect())
}

pub(super) async fn judge_one(
    app: &App,
    document: &Document,
    options: &Options,
) -> Result<(DocReport, Judgement)> {
    Ok(judge_all(app, std::slice::from_ref(document), options)
        .await?
        .0
        .remove(0))
}

async fn judge_all(
    app: &App,
    documents: &[Document],
    options: &Options,
) -> Result<(Vec<(DocReport, Judgement)>, Option<Present>)> {
    let rules = rules(app, options).await?;
    let present = observe(app, documents, &options.overlay)
        .await
        .map_err(|error| format!("{error:#}"));
    let judge = |document: &Document| {
        let judgement = match (&document.problem, &present) {
            (Some(reason), _) | (None, Err(reason)) => Judgement::of(Verdict::Unknown, reason),
            _ if document.has_damaged_record() => Judgement::of(
                Verdict::Unverified,
                "its record is damaged; verify it again",
            ),
            _ if document.scope.is_empty() => {
                Judgement::of(Verdict::Unverified, naming::why_unbound(document))
            }
            (None, Ok(present)) => docs::judge(
                present,
                &document.scope,
                &document.records,
                &document.text,
                &rules,
            ),
        };
        (
            DocReport::new(document, &judgement, present.as_ref().ok()),
            judgement,
        )
    };
    let mut judged: Vec<_> = documents.iter().map(judge).collect();
    if options.dated {
        add_change_dates(
            app,
            judged.iter_mut().map(|(report, _)| report).collect(),
            &options.overlay,
        )
        .await;
    }
    Ok((judged, present.ok()))
}

/// Fills in when each column changed, from DataHub's Timeline API. If that fails, the dates are
/// left out.
async fn add_change_dates(app: &App, reports: Vec<&mut DocReport>, overlay: &Overlay) {
    let Ok(catalog) = app.catalog().await else {
        return;
    };
    let changes = reports
        .iter()
        .flat_map(|report| &report.changes)
        .filter(|change| change.column_change().is_some());
    let datasets: BTreeSet<_> = changes
        .map(|change| change.entity.clone())
        .filter(|urn| !overlay.contains_key(urn))
        .collect();
    let catalog = &*catalog;
    let ask = |urn: Urn| async move {
        (
            urn.clone(),
            catalog.column_history(&urn).await.unwrap_or_default(),
        )
    };
    let histories: HashMap<_, _> = map_concurrent(
        datasets.into_iter().take(DATASETS_DATED),
        DATED_AT_ONCE,
        ask,
    )
    .collect()
    .await;
    for change in reports.into_iter().flat_map(|report| &mut report.changes) {
        change.at = change
            .column_change()
            .and_then(|found| histories.get(&change.entity)?.get(found.column()).copied());
    }
}
