//! Makes the certain edits to one document.

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::json;

use super::{
    ConcurrentChange, DocReport, Document, Home, Options, Target, Verification, check::judge_one,
    described, files, load, verify,
};
use crate::{
    app::{
        App,
        write::{Edit, Edited, edit_aspect},
    },
    catalog::descriptions,
    docs::{Judgement, Verdict},
    domain::{Change, text},
    store::{AuditEntry, AuditKind},
};

const LONGEST_AUDITED_DIFF: usize = 100_000;

#[derive(Debug, Serialize)]
pub struct Applied {
    /// The document as it stands afterwards.
    pub docs: [DocReport; 1],
    /// A unified diff, empty when no edit is certain.
    pub diff: String,
    pub written: bool,
    /// Whether the edits answer every change, so that writing them also verifies the document.
    pub complete: bool,
    /// Why the edits may not be written.
    pub refused: Option<String>,
    pub warnings: Vec<String>,
}

/// The verdict, the text, and the text with the certain edits made. Writes nothing.
pub async fn suggest(
    app: &App,
    target: &Target,
    options: &Options,
) -> Result<(DocReport, String, String)> {
    let (document, report, judgement) = plan(app, target, options).await?;
    let edited = judgement.repair.apply(&document.text);
    Ok((report, document.text, edited))
}

pub async fn apply_edits(
    app: &App,
    target: &Target,
    options: &Options,
    write: bool,
) -> Result<Applied> {
    let (document, mut report, judgement) = plan(app, target, options).await?;
    let edited = judgement.repair.apply(&document.text);
    let mut diff = similar::TextDiff::configure();
    let diff = diff
        .timeout(std::time::Duration::from_secs(2))
        .diff_lines(&document.text, &edited);
    let diff = diff
        .unified_diff()
        .header(&document.name, &document.name)
        .to_string();
    let refused = document.refusal(options);
    let write = write && refused.is_none() && !app.settings.dry_run;
    let complete = judgement.is_repairable;
    let written = write && edited != document.text;
    if written {
        save(app, &document, &edited, &diff).await?;
    }
    if write && complete {
        let verification = Verification {
            against: None,
            expected: judgement.fingerprint,
        };
        let verified = verify(app, std::slice::from_ref(target), &verification, options).await;
        report = if written {
            verified.context("the edits were written")?
        } else {
            verified?
        }
        .docs
        .remove(0);
    } else if written {
        report = judge_one(
            app,
            &Document {
                text: edited,
                ..document
            },
            options,
        )
        .await?
        .0;
    }
    Ok(Applied {
        docs: [report],
        diff,
        written,
        complete,
        refused,
        warnings: options.warnings.clone(),
    })
}

async fn plan(
    app: &App,
    target: &Target,
    options: &Options,
) -> Result<(Document, DocReport, Judgement)> {
    if let Target::Path(path) = target {
        ensure!(
            !path.is_dir(),
            "{} is a folder; give one file",
            path.display()
        );
    }
    let document = load(app, std::slice::from_ref(target), options)
        .await?
        .documents
        .remove(0);
    let (report, judgement) = judge_one(app, &document, options).await?;
    for rename in options
        .renames
        .iter()
        .filter(|_| judgement.verdict == Verdict::Stale)
    {
        let mut changes = judgement
            .changes
            .iter()
            .filter_map(|change| change.column_change());
        ensure!(
            changes.any(|change| matches!(change, Change::Renamed { column, to, .. } if rename.is(column, to))),
            "no table that {} depends on has lost {} and gained {} since it was verified",
            document.name,
            text::code(&rename.from),
            text::code(&rename.to),
        );
    }
    Ok((document, report, judgement))
}

async fn save(app: &App, document: &Document, edited: &str, diff: &str) -> Result<()> {
    let moved = || {
        ConcurrentChange(format!(
            "{} was not edited, since someone else has just changed it",
            document.name
        ))
    };
    match &document.home {
        Home::File(place) => {
            ensure!(files::read(&place.path)? == document.text, moved());
            files::rewrite(&place.path, edited)?;
            let summary = format!("renamed columns in {}", document.name);
            let entry =
                AuditEntry::new(app.now(), AuditKind::Write, described::ACTOR, None, summary);
            let detail = json!({"diff": text::shorten(diff, LONGEST_AUDITED_DIFF)});
            app.store
                .audit(&[entry.with(detail)])
                .await
                .context("the edits were written")
        }
        Home::Catalog(entity, marks)
            if let Some((_, aspect)) = descriptions::aspects_of(entity.kind()) =>
        {
            let edit = Edit {
                entity,
                aspect,
                actor: described::ACTOR,
                reason: "renamed columns in its description",
                values: Some([Some(&document.text), Some(edited)]),
            };
            let change = |aspect: Option<serde_json::Value>| {
                let current = aspect.as_ref().and_then(descriptions::text_of);
                let is_expected = current == marks.edited.as_deref() || current == Some(edited);
                if is_expected {
                    Ok(descriptions::with_text(aspect, edited))
                } else {
                    Err(())
                }
            };
            ensure!(
                edit_aspect(app, edit, change).await? != Edited::Declined(()),
                moved()
            );
            Ok(())
        }
        _ => bail!("{} cannot be edited", document.name),
    }
}
