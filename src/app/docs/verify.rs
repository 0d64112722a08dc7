//! Records that documents are true of the catalog as it is now.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, anyhow, bail, ensure};

use super::{
    ConcurrentChange, DocReport, Document, Home, Options, Report, Target, described, files, load,
    lockfile, naming,
    observe::{observe, rules},
};
use crate::{
    app::App,
    docs::{self, Judgement, Present, Record, Rules, Verdict},
    domain::{Snapshot, Urn, text},
};

#[derive(Clone, Debug, Default)]
pub struct Verification {
    /// In place of one hop up. `None` keeps each document's earlier choice.
    pub against: Option<Vec<Urn>>,
    /// The fingerprint that was reviewed. Any other means that the catalog has moved on.
    pub expected: Option<String>,
}

/// Fails with [`ConcurrentChange`], and records nothing, if a document or what it depends on changes
/// meanwhile.
pub async fn verify(
    app: &App,
    targets: &[Target],
    verification: &Verification,
    options: &Options,
) -> Result<Report> {
    let tree = load(app, targets, options).await?;
    let mut documents = tree.documents;
    let mut warnings = options.warnings.clone();
    let is_folder = targets
        .iter()
        .any(|target| matches!(target, Target::Path(path) if path.is_dir()));
    for document in &mut documents {
        if let Some(against) = &verification.against {
            document.scope.against.clone_from(against);
        }
        if let Some(why) = document.refusal(options).filter(|_| !app.settings.dry_run) {
            bail!("cannot verify {}: {why}", document.name);
        }
        if let Some(problem) = &document.problem {
            bail!("cannot verify {}: {problem}", document.name);
        }
        if document.scope.is_empty() {
            let why = format!(
                "cannot verify {}: {}, or use --against",
                document.name,
                naming::why_unbound(document)
            );
            ensure!(is_folder, why);
            warnings.push(why);
        }
    }
    documents.retain(|document| !document.scope.is_empty());
    ensure!(
        !documents.is_empty(),
        "nothing was verified: no Markdown file there is bound to an entity"
    );

    let rules = rules(app, options).await?;
    let first = observe(app, &documents, &options.overlay).await?;
    for document in &mut documents {
        let record = new_record(app, &first, document, verification)?;
        let before = docs::judge(
            &first,
            &document.scope,
            &document.records,
            &document.text,
            &rules,
        );
        let leftovers = before.repair.edits.iter().filter(|edit| edit.certain);
        warnings.extend(
            leftovers
                .map(|edit| format!("{} still names {}", document.name, text::code(&edit.from))),
        );
        // A lock file that nothing has changed for stays out of the next commit, unless the wait
        // for ingestion restarts.
        let is_same = document
            .records
            .first()
            .is_some_and(|old| old.fingerprint.is_same(&record.fingerprint));
        if record.fingerprint.is_ahead() || !(is_same && matches!(document.home, Home::File(_))) {
            document.records = vec![record];
        }
    }
    drop(first);
    let docs = confirm(app, &documents, options, &rules).await?;
    save(app, &documents).await?;
    crate::app::read_model::update_docs(app, &docs).await?;
    Ok(Report {
        docs,
        unbound: tree.unbound,
        warnings,
        ..Report::default()
    })
}

fn new_record(
    app: &App,
    present: &Present,
    document: &Document,
    verification: &Verification,
) -> Result<Record> {
    let name = &document.name;
    let fingerprint = present
        .fingerprint(&document.scope)
        .map_err(|why| anyhow!("cannot verify {name}: {why}"))?;
    if let Some(missing) = document.scope.named().find(|urn| {
        !present
            .lineage
            .snapshots
            .get(urn)
            .is_some_and(Snapshot::is_live)
    }) {
        bail!("cannot verify {name}: the catalog has no {missing}");
    }
    if verification
        .expected
        .as_ref()
        .is_some_and(|expected| *expected != fingerprint.digest())
    {
        bail!(ConcurrentChange(format!(
            "{name} was not verified, since what it depends on has changed since it was reviewed"
        )));
    }
    Ok(Record {
        verified: app.now(),
        fingerprint,
    })
}

/// Reads everything a second time: a walk takes several requests, and may have met half of a
/// change.
async fn confirm(
    app: &App,
    documents: &[Document],
    options: &Options,
    rules: &Rules,
) -> Result<Vec<DocReport>> {
    let present = observe(app, documents, &options.overlay).await?;
    let urns = documents.iter().filter_map(|document| {
        if let Home::Catalog(urn, _) = &document.home {
            Some(urn.clone())
        } else {
            None
        }
    });
    let mut descriptions = described::load(app, &urns.collect::<Vec<_>>())
        .await?
        .into_iter();
    let mut reports = Vec::new();
    for document in documents {
        let name = &document.name;
        let judgement = docs::judge(
            &present,
            &document.scope,
            &document.records,
            &document.text,
            rules,
        );
        match &judgement {
            Judgement {
                verdict: Verdict::Unknown,
                reason: Some(why),
                ..
            } => bail!("cannot verify {name}: {why}"),
            Judgement {
                reason: Some(why), ..
            } => {
                bail!(ConcurrentChange(format!(
                    "nothing was recorded, since the catalog changed during verification ({why})"
                )));
            }
            _ => {}
        }
        let text = match &document.home {
            Home::File(place) => files::read(&place.path)?,
            _ => match descriptions.next() {
                Some(Document {
                    problem: Some(why), ..
                }) => bail!("cannot verify {name}: {why}"),
                again => again.map(|reread| reread.text).unwrap_or_default(),
            },
        };
        ensure!(
            text == document.text,
            ConcurrentChange(format!(
                "nothing was recorded, since {name} changed during verification"
            ))
        );
        reports.push(DocReport::new(document, &judgement, Some(&present)));
    }
    Ok(reports)
}

async fn save(app: &App, documents: &[Document]) -> Result<()> {
    let mut by_lock: BTreeMap<&Path, Vec<_>> = BTreeMap::new();
    let mut descriptions = Vec::new();
    for document in documents {
        let record = &document.records[0];
        match &document.home {
            Home::File(place) => by_lock
                .entry(&place.root)
                .or_default()
                .push((place.key.clone(), record.clone())),
            Home::Catalog(urn, marks) => descriptions.push((urn, marks, record)),
            Home::Nowhere => {}
        }
    }
    described::record(app, &descriptions).await?;
    for (root, verified) in by_lock.into_iter().filter(|_| !app.settings.dry_run) {
        lockfile::update(root, |records| {
            records.retain(|key, _| root.join(key).exists());
            records.extend(verified);
        })?;
    }
    Ok(())
}
