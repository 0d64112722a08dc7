//! What a fingerprint holds about one entity. Its JSON is stored, and pinned by a test.

use std::{collections::BTreeSet, sync::OnceLock};

use dataforge_domain::{Column, Kind, Schema, Snapshot, Urn, text};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct State {
    pub urn: Urn,
    /// Deleted, or never ingested.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gone: bool,
    /// Name, type, and a digest of the description, which is enough to recognise a rename.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<(String, String, String)>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub owners: BTreeSet<Urn>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deprecated: bool,
    /// A digest of the view's or query's text, whatever its spacing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub upstreams: BTreeSet<Urn>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub outputs: BTreeSet<Urn>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub siblings: BTreeSet<Urn>,
    /// A run that the upstreams were learnt from. Never compared: it only shows when the index
    /// lags.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Urn>,
    #[serde(skip)]
    id: OnceLock<String>,
}

impl State {
    pub fn of(urn: &Urn, snapshot: &Snapshot) -> Self {
        let gone = !snapshot.is_live();
        let nothing = Snapshot::default();
        let snapshot = if gone { &nothing } else { snapshot };
        let column = |column: &Column| {
            let description = column
                .description
                .as_deref()
                .map(|words| text::digest(words, 10));
            (
                column.name.clone(),
                column.data_type.clone(),
                description.unwrap_or_default(),
            )
        };
        let logic = snapshot
            .view
            .as_ref()
            .map(|view| view.logic.split_whitespace().collect::<Vec<_>>().join(" "));
        Self {
            urn: urn.clone(),
            gone,
            columns: snapshot
                .schema
                .iter()
                .flat_map(|schema| &schema.columns)
                .map(column)
                .collect(),
            owners: snapshot.owners.iter().cloned().collect(),
            deprecated: snapshot.deprecated,
            definition: logic
                .filter(|logic| !logic.is_empty())
                .map(|logic| text::digest(&logic, 16)),
            upstreams: snapshot
                .upstreams
                .iter()
                .map(|edge| edge.to.clone())
                .collect(),
            outputs: snapshot.outputs.iter().cloned().collect(),
            siblings: snapshot.siblings.iter().cloned().collect(),
            run: snapshot
                .related
                .iter()
                .find(|related| related.kind() == Kind::Run)
                .cloned(),
            id: OnceLock::new(),
        }
    }

    /// A digest of everything here.
    pub fn id(&self) -> &str {
        self.id
            .get_or_init(|| text::digest(&serde_json::to_string(self).expect("it has no maps"), 16))
    }

    /// Takes the id that it was stored under.
    pub fn with_id(self, id: String) -> Self {
        Self {
            id: id.into(),
            ..self
        }
    }

    pub fn schema(&self) -> Schema {
        let column = |(name, data_type, description): &(String, String, String)| Column {
            description: Some(description.clone()).filter(|digest| !digest.is_empty()),
            ..Column::new(name, data_type)
        };
        Schema {
            columns: self.columns.iter().map(column).collect(),
        }
    }

    /// The jobs and runs that may have been found through the index.
    pub fn producers(&self) -> impl Iterator<Item = &Urn> {
        self.upstreams
            .iter()
            .chain(&self.run)
            .filter(|urn| matches!(urn.kind(), Kind::Job | Kind::Run))
    }
}
