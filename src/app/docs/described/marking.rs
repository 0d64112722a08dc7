//! Writes descriptions' records and verdicts where this catalog can hold them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{ACTOR, AGAINST, Marks, REASON, RECORD, STALE_TAG, VERDICT, VERIFIED_AT, Verified};
use crate::{
    app::{
        App,
        docs::{DocReport, Document, Home},
        write::{self, Edit, Tag},
    },
    catalog::properties::{self, Definition},
    docs::{Record, Verdict, lock},
    domain::{Urn, text},
    store::Batch,
};

const TAG: Tag = Tag {
    urn: STALE_TAG,
    meaning: "What this description was verified against has changed. dataforge adds and removes this tag.",
    actor: ACTOR,
    reasons: ["removed the stale tag", "tagged its description as stale"],
};
/// A value may have 32,766 bytes, and a character four.
const CHARACTERS_A_VALUE: usize = 8000;
/// Kafka takes 5 MiB, and a change carries the aspect twice.
const LARGEST_RECORD: usize = 1 << 20;

const fn shown(name: &'static str, title: &'static str, description: &'static str) -> Definition {
    Definition {
        name,
        title,
        description,
        is_list: false,
        is_hidden: false,
    }
}

const DEFINITIONS: [Definition; 5] = [
    shown(
        VERDICT,
        "Documentation",
        "fresh, or stale once something that the description depends on has changed.",
    ),
    shown(
        REASON,
        "Documentation stale because",
        "What has changed since the description was verified.",
    ),
    shown(
        VERIFIED_AT,
        "Documentation verified at",
        "When the description was last verified, in UTC.",
    ),
    Definition {
        is_list: true,
        ..shown(
            AGAINST,
            "Documentation verified against",
            "The entities that it depends on.",
        )
    },
    Definition {
        is_list: true,
        is_hidden: true,
        ..shown(RECORD, "Documentation record", "Their state at that time.")
    },
];

/// New values for some of an entity's properties.
struct Update<'a> {
    entity: &'a Urn,
    reason: String,
    /// With it, they are written only while that verification is the latest.
    verified_at: Option<&'a Vec<String>>,
    values: Vec<(&'static str, Vec<String>)>,
}

/// Saves verifications. If some cannot be written, the rest still are.
pub async fn record(app: &App, verified: &[(&Urn, &Marks, &Record)]) -> Result<()> {
    if verified.is_empty() {
        return Ok(());
    }
    let mut updates = Vec::new();
    let mut kept = Vec::new();
    let is_kept_here = avoids_properties(app).await?;
    let mut failures = BTreeMap::new();
    for &(entity, _, record) in verified {
        let text = lock::encode(&[(String::new(), record.clone())].into());
        if !is_kept_here && text.len() > LARGEST_RECORD {
            failures.insert(
                entity.clone(),
                "its record would pass 1 MB; name what it depends on with --against".to_owned(),
            );
        } else if !is_kept_here {
            let reason = "verified its description".to_owned();
            let values = record_values(record, &text);
            updates.push(Update {
                entity,
                reason,
                verified_at: None,
                values,
            });
        }
        kept.push(Verified {
            record: is_kept_here.then_some(text),
        });
    }
    failures.extend(set(app, &updates).await?);
    let mut batch = Batch::default();
    let mut tags = Vec::new();
    for ((entity, marks, _), kept) in verified
        .iter()
        .zip(&kept)
        .filter(|(mark, _)| !failures.contains_key(mark.0))
    {
        batch.put(entity, kept);
        tags.extend(marks.is_tagged.then(|| ((*entity).clone(), false)));
    }
    app.store.save(batch).await?;
    let failures = failures
        .iter()
        .map(|(entity, why)| format!("cannot verify {}: {why}", entity.name()));
    let errors: Vec<_> = failures
        .chain(write::set_tags(app, &TAG, &tags).await?)
        .collect();
    ensure!(errors.is_empty(), text::list(errors, 3));
    Ok(())
}

/// Brings each entity's verdict into line, and returns what went wrong. `unknown` changes nothing.
pub async fn stamp(
    app: &App,
    documents: &[Document],
    reports: &[DocReport],
) -> Result<Vec<String>> {
    let judged = documents
        .iter()
        .zip(reports)
        .filter(|(_, report)| matches!(report.verdict, Verdict::Fresh | Verdict::Stale));
    let work = judged.filter_map(|(document, report)| match &document.home {
        Home::Catalog(entity, marks) => Some((entity, marks, report)),
        _ => None,
    });
    let work: Vec<_> = work.collect();
    if work.is_empty() {
        return Ok(Vec::new());
    }
    let mut updates = Vec::new();
    let mut tags = Vec::new();
    let avoids_properties = avoids_properties(app).await?;
    for (entity, marks, report) in work {
        let uses_tag = avoids_properties || !marks.holds_record;
        let (verdict, why) = stamp_of(report);
        if !uses_tag && (&verdict, &why) != (&marks.verdict, &marks.reason) {
            let reason = format!("its description is {}", report.verdict);
            let values = vec![(VERDICT, verdict), (REASON, why)];
            updates.push(Update {
                entity,
                reason,
                verified_at: Some(&marks.verified_at),
                values,
            });
        }
        let wants_tag = uses_tag && report.verdict == Verdict::Stale;
        tags.extend((marks.is_tagged != wants_tag).then(|| (entity.clone(), wants_tag)));
    }
    let refusal = |(entity, why): (Urn, String)| {
        format!("cannot mark the verdict on {}: {why}", entity.name())
    };
    let refusals = set(app, &updates)
        .await
        .map(|failures| failures.into_iter().map(refusal).collect());
    let errors = [refusals, write::set_tags(app, &TAG, &tags).await];
    Ok(errors
        .into_iter()
        .flat_map(|errors| errors.unwrap_or_else(|error| vec![format!("{error:#}")]))
        .collect())
}

async fn avoids_properties(app: &App) -> Result<bool> {
    Ok(app.catalog().await?.server().await?.release() == Some((1, 7)))
}

/// Returns the entities that could not be written, and why.
async fn set(app: &App, updates: &[Update<'_>]) -> Result<Vec<(Urn, String)>> {
    if !updates.is_empty() && !app.settings.dry_run {
        let defined = properties::define(&*app.catalog().await?, &DEFINITIONS).await;
        defined.context(
            "cannot define the dataforge.doc properties; verify once as a user who may create them",
        )?;
    }
    let mut edits = Vec::new();
    for Update {
        entity,
        reason,
        verified_at,
        values,
    } in updates
    {
        let change = move |aspect: Option<Value>| {
            let current = aspect
                .as_ref()
                .and_then(|aspect| properties::values(aspect).remove(VERIFIED_AT))
                .unwrap_or_default();
            if verified_at.is_some_and(|at| *at != current) {
                Err(())
            } else {
                Ok(properties::with_values(aspect, values))
            }
        };
        edits.push((
            Edit {
                entity,
                aspect: properties::ASPECT,
                actor: ACTOR,
                reason,
                values: None,
            },
            change,
        ));
    }
    Ok(write::edit_aspects(app, edits).await)
}

/// The properties that hold a verification. The record is cut into numbered pieces. A value that
/// starts with a URN must hold nothing else, or DataHub cannot show the asset's page.
fn record_values(record: &Record, text: &str) -> Vec<(&'static str, Vec<String>)> {
    let characters: Vec<_> = text.chars().collect();
    let piece =
        |(number, piece): (usize, &[char])| format!("{number:03}|{}|", String::from_iter(piece));
    vec![
        (VERDICT, vec![Verdict::Fresh.to_string()]),
        (REASON, Vec::new()),
        (VERIFIED_AT, vec![record.verified.to_string()]),
        (
            AGAINST,
            record.fingerprint.covered().map(Urn::to_string).collect(),
        ),
        (
            RECORD,
            characters
                .chunks(CHARACTERS_A_VALUE)
                .enumerate()
                .map(piece)
                .collect(),
        ),
    ]
}

pub(super) fn stamp_of(report: &DocReport) -> (Vec<String>, Vec<String>) {
    let reason = report
        .reason
        .iter()
        .map(|reason| format!("Changed: {}", text::shorten(reason, 500)));
    (vec![report.verdict.to_string()], reason.collect())
}
