//! Documents that are catalog descriptions. Their records and verdicts are structured properties,
//! except on DataHub 1.7, where those can hide an asset from search: there the state keeps the
//! record, and a tag marks a stale description.

mod marking;

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use self::marking::stamp_of;
pub(super) use self::marking::{record, stamp};
use super::{DocReport, Document, Home};
use crate::{
    app::App,
    catalog::{
        descriptions::{self, Described},
        properties,
    },
    docs::{Record, lock},
    domain::Urn,
    store,
};

const VERDICT: &str = "dataforge.doc.verdict";
const REASON: &str = "dataforge.doc.reason";
const VERIFIED_AT: &str = "dataforge.doc.verifiedAt";
const AGAINST: &str = "dataforge.doc.verifiedAgainst";
const RECORD: &str = "dataforge.doc.record";
const STALE_TAG: &str = "urn:li:tag:dataforge-stale-doc";
pub(super) const ACTOR: &str = "docs";

/// What the entity says now about its description.
#[derive(Clone, Debug, Default)]
pub struct Marks {
    verdict: Vec<String>,
    reason: Vec<String>,
    verified_at: Vec<String>,
    is_tagged: bool,
    /// The record that counts is the one in the properties, not the one in the state.
    holds_record: bool,
    pub is_damaged: bool,
    pub edited: Option<String>,
}

impl Marks {
    /// Whether the entity shows this stale verdict already.
    pub fn already_show(&self, report: &DocReport) -> bool {
        self.is_tagged || stamp_of(report).1 == self.reason
    }
}

/// Kept for every description verified from here, since the search index may not list it yet.
#[derive(Serialize, Deserialize)]
struct Verified {
    /// The record itself, where the entity cannot hold it.
    record: Option<String>,
}

impl store::Record for Verified {
    const KIND: &'static str = "verified_description";
}

pub(super) async fn load(app: &App, urns: &[Urn]) -> Result<Vec<Document>> {
    let found = read(app, urns).await?.into_iter();
    let document = |(urn, document): (&Urn, Option<Document>)| {
        let problem = match descriptions::KINDS.contains(&urn.kind()) {
            true => format!("the catalog has no {urn}"),
            false => {
                "only datasets, jobs, pipelines, dashboards, charts and ML models can be verified"
                    .to_owned()
            }
        };
        document.unwrap_or_else(|| Document {
            problem: Some(problem),
            ..blank(urn)
        })
    };
    Ok(urns.iter().zip(found).map(document).collect())
}

/// Every description that has a record.
pub(super) async fn verified(app: &App) -> Result<Vec<Document>> {
    verified_among(app, &verified_urns(app).await?).await
}

/// The entities whose description has a record, and perhaps a few whose record is gone.
pub(super) async fn verified_urns(app: &App) -> Result<Vec<Urn>> {
    let catalog = app.catalog().await?;
    let mut urns: BTreeSet<_> = app
        .store
        .all::<Verified>()
        .await?
        .into_keys()
        .map(Urn::new)
        .collect();
    // A search for a property that was never defined is an error.
    if properties::is_defined(&*catalog, RECORD).await? {
        urns.extend(catalog.with_property(VERIFIED_AT).await?);
    }
    Ok(Vec::from_iter(urns))
}

pub(super) async fn verified_among(app: &App, urns: &[Urn]) -> Result<Vec<Document>> {
    let found = read(app, urns).await?.into_iter().flatten();
    Ok(found
        .filter(|document| {
            !document.records.is_empty()
                || document.problem.is_some()
                || document.has_damaged_record()
        })
        .collect())
}

pub(super) async fn unverified(app: &App) -> Result<Vec<Document>> {
    let catalog = app.catalog().await?;
    let urns = futures::future::try_join_all(descriptions::KINDS.map(|kind| catalog.list(kind)))
        .await?
        .concat();
    let found = read(app, &urns).await?.into_iter().flatten();
    Ok(found
        .filter(|document| {
            document.problem.is_some() || (document.records.is_empty() && !document.text.is_empty())
        })
        .collect())
}

fn blank(urn: &Urn) -> Document {
    let mut document = Document::new(
        urn.to_string(),
        Home::Catalog(urn.clone(), Marks::default()),
    );
    document.scope.entities.push(urn.clone());
    document
}

/// In the order of `urns`; `None` for an entity that does not exist.
async fn read(app: &App, urns: &[Urn]) -> Result<Vec<Option<Document>>> {
    let kept = app
        .store
        .get_many::<Verified>(&urns.iter().map(Urn::as_str).collect::<Vec<_>>())
        .await?;
    let answers = descriptions::read(&*app.catalog().await?, urns)
        .await
        .map_err(|error| error.to_string());
    let document = |urn: &Urn| {
        let answer = answers
            .as_ref()
            .and_then(|answers| answers[urn].as_ref())
            .map_err(String::clone);
        let kept = kept
            .get(urn.as_str())
            .and_then(|stored| stored.record.as_deref());
        let opened = answer.and_then(|found| {
            found
                .as_ref()
                .map(|described| open(urn, described, kept))
                .transpose()
        });
        opened.unwrap_or_else(|problem| {
            Some(Document {
                problem: Some(problem),
                ..blank(urn)
            })
        })
    };
    Ok(urns.iter().map(document).collect())
}

fn open(urn: &Urn, described: &Described, kept: Option<&str>) -> Result<Document, String> {
    let values = |name: &str| described.properties.get(name).cloned().unwrap_or_default();
    let mut pieces = values(RECORD);
    pieces.sort();
    let joined: String = pieces
        .iter()
        .filter_map(|piece| piece.split_once('|')?.1.strip_suffix('|'))
        .collect();
    let decode = |text: &str| -> Result<Option<Record>, String> {
        let records =
            lock::decode(text).map_err(|why| format!("its record cannot be used: {why}"))?;
        Ok(records
            .into_values()
            .find(|record| record.fingerprint.scope.entities == [urn.clone()]))
    };
    let held = decode(&joined);
    let kept = decode(kept.unwrap_or_default())?;
    // Anyone can edit a property, and verifying again must be able to mend that.
    let is_damaged = held.is_err() && lock::newer_format(&joined).is_none();
    let held = if is_damaged { None } else { held? };
    let holds_record =
        held.as_ref().map(|record| record.verified) > kept.as_ref().map(|record| record.verified);
    let marks = Marks {
        verdict: values(VERDICT),
        reason: values(REASON),
        verified_at: values(VERIFIED_AT),
        is_tagged: described.tags.iter().any(|tag| tag.as_str() == STALE_TAG),
        holds_record,
        is_damaged,
        edited: described.edited.clone(),
    };
    let mut document = Document {
        home: Home::Catalog(urn.clone(), marks),
        text: described.text().to_owned(),
        ..blank(urn)
    };
    if let Some(record) = if holds_record { held } else { kept } {
        document.scope = record.fingerprint.scope.clone();
        document.records.push(record);
    }
    Ok(document)
}
