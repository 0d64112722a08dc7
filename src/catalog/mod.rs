//! A thin aspect-level interface to a catalog: DataHub over HTTP, or DataHub metadata files.
//!
//! An implementation answers one batch at a time. Batching, decoding and the walk are written
//! once, above it. Wire shapes do not leave this module.

mod annotations;
pub mod assertions;
mod batch;
mod datahub;
pub mod descriptions;
mod display_names;
mod files;
pub mod incidents;
mod json;
mod past;
mod profiles;
pub mod properties;
mod snapshots;
mod spot;
mod walk;

use std::collections::HashMap;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};

use self::assertions::{Assertion, AssertionResult};
pub use self::{
    annotations::annotations,
    batch::{activity, aspects, in_batches, incidents_on, profiles},
    datahub::{DataHub, Mcp, Topic},
    display_names::display_names,
    files::{Files, Loader},
    past::Past,
    snapshots::{job_outputs, snapshots},
    spot::Spot,
    walk::Walk,
};
use crate::domain::{Activity, Incident, Kind, Summary, Urn};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An answer for each URN asked about, or why there is none. An error means unknown, never absent.
pub type Answers<T> = HashMap<Urn, Result<T, String>>;

/// An entity's aspects by name.
pub type Aspects = HashMap<String, Aspect>;

#[derive(Clone, Debug)]
pub struct Aspect {
    pub value: Box<RawValue>,
    /// Grows when the value changes.
    pub version: String,
    /// When it was last written, changed or not.
    pub observed: Option<Timestamp>,
}

pub struct Replacement<'a> {
    pub urn: &'a Urn,
    pub value: Value,
    pub version: Option<&'a str>,
}

#[derive(Clone, Debug)]
pub struct Server {
    /// As the server reports it; `None` for files.
    pub version: Option<String>,
    /// The time that it dated its answer.
    pub clock: Option<Timestamp>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing more can be done with this catalog now. The message gives the cause and the fix.
    #[error("{0}")]
    Unusable(String),
    #[error("DataHub denied access: {0}")]
    Forbidden(String),
    #[error("it changed in DataHub since it was read")]
    Conflict,
    #[error("DataHub refused the request: {0}")]
    Rejected(String),
    /// A write that fails this way may still have been applied.
    #[error("DataHub failed: {0}")]
    Failed(String),
}

#[async_trait]
pub trait Catalog: Send + Sync {
    async fn server(&self) -> Result<Server>;

    /// The user whom writes are attributed to.
    async fn actor(&self) -> Result<Urn>;

    /// Every live entity of a kind, old model versions included. May lag behind writes.
    async fn list(&self, kind: Kind) -> Result<Vec<Urn>>;

    /// Every entity that has a structured property, and perhaps some that do not. May lag.
    async fn with_property(&self, name: &str) -> Result<Vec<Urn>>;

    /// When each column of a dataset last changed, as far back as the catalog remembers.
    async fn column_history(&self, dataset: &Urn) -> Result<HashMap<String, Timestamp>>;

    /// Current aspects of entities of one type. An entity with none of them is left out.
    async fn aspects(&self, urns: &[Urn], names: &[&str]) -> Result<HashMap<Urn, Aspects>>;

    /// The jobs and runs that write each dataset or model, and the jobs of each pipeline. May lag.
    async fn producers(&self, urns: &[Urn]) -> Result<Answers<Vec<Urn>>>;

    /// Up to `operations` of each dataset's newest operations, and when it was last profiled. May lag.
    async fn activity(&self, datasets: &[Urn], operations: usize) -> Result<Answers<Activity>>;

    /// At least `limit` of each dataset's newest profiles, if it has so many, and none later than `until`. May lag.
    async fn profiles(
        &self,
        datasets: &[Urn],
        limit: usize,
        until: Option<Timestamp>,
    ) -> Result<Answers<Vec<Summary>>>;

    /// Every active incident, and perhaps some that are not. May lag.
    async fn active_incidents(&self) -> Result<Vec<Urn>>;

    /// The newest incidents on each dataset, in any state. May lag.
    async fn incidents_on(&self, datasets: &[Urn]) -> Result<Answers<Vec<Urn>>>;

    /// Replaces an aspect if it is still at `version`, or absent when that is `None`.
    async fn write(
        &self,
        urn: &Urn,
        aspect: &str,
        value: &Value,
        version: Option<&str>,
    ) -> Result<()>;

    /// `write` on entities of one type. After an error, any of them may have been written.
    async fn write_all(&self, aspect: &str, writes: &[Replacement<'_>]) -> Result<()> {
        for write in writes {
            self.write(write.urn, aspect, &write.value, write.version)
                .await?;
        }
        Ok(())
    }

    /// Raises an incident under a URN of the server's choosing, which takes fewer privileges than
    /// `write`. Calling it twice makes two.
    async fn raise_incident(&self, _: &Incident) -> Result<Urn> {
        server_only("raiseIncident")
    }

    /// Replaces an incident unconditionally, under the same privileges as `raise_incident`.
    async fn update_incident(&self, _: &Incident) -> Result<()> {
        server_only("updateIncident")
    }

    /// Defines a tag, unless it exists. Only a server needs a tag defined before its use.
    async fn define_tag(&self, _tag: &Urn, _description: &str) -> Result<()> {
        Ok(())
    }

    /// Adds or removes one tag and keeps the entity's others.
    async fn set_tag(&self, entity: &Urn, tag: &Urn, present: bool) -> Result<()>;

    /// Creates or replaces a custom assertion.
    async fn define_assertion(&self, _: &Assertion) -> Result<()> {
        server_only("assertions")
    }

    /// Adds a result to an assertion's history. It fails until the index shows the assertion.
    async fn report_assertion(&self, _: &Urn, _: &AssertionResult) -> Result<()> {
        server_only("assertions")
    }
}

fn server_only<T>(feature: &str) -> Result<T> {
    Err(Error::Rejected(format!(
        "only a DataHub server has {feature}"
    )))
}

impl Aspect {
    pub fn decode<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.value.get())
    }
}

impl Server {
    /// Whether an incident may list a model among its entities, which takes DataHub 1.7. If the
    /// version is unknown the write is tried, and repeated without the models if it is refused.
    pub fn takes_incidents_on_models(&self) -> bool {
        self.release()
            .is_none_or(|release| release >= (1, 7) || release.0 == 0)
    }

    /// Major and minor version, where the server reports them.
    pub fn release(&self) -> Option<(u32, u32)> {
        let mut numbers = self
            .version
            .as_deref()?
            .trim_start_matches('v')
            .split('.')
            .map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    }
}

/// The aspect that every existing entity of this URN's type has.
pub fn key_aspect(urn: &Urn) -> String {
    match urn.kind() {
        Kind::User => "corpUserKey".to_owned(),
        _ => format!("{}Key", urn.entity_type()),
    }
}
