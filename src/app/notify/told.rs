//! What people have been told of the incidents that are still open.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    domain::{Kind, Urn},
    notify::{Destination, Message},
    store::{Record, Store},
};

pub const STORM_PREFIX: &str = "dataforge-storm-";

/// What has been said of one incident, and to whom. By the incident's URN.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Told {
    pub message: Option<Message>,
    pub destinations: Vec<Destination>,
}

/// Many incidents that one destination was told of in one message. By that message's subject.
#[derive(Serialize, Deserialize)]
pub struct Storm {
    pub to: Destination,
    /// By URN.
    pub incidents: BTreeMap<String, StormIncident>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StormIncident {
    pub incident: String,
    pub entity: serde_json::Value,
    pub check: serde_json::Value,
    pub title: String,
    pub severity: String,
    pub link: Option<String>,
    pub open: bool,
}

impl Record for Told {
    const KIND: &'static str = "incident_notice";
}

impl Record for Storm {
    const KIND: &'static str = "incident_storm";
}

/// Whether a message's subject is an incident, or a storm, that a pass has since found to be over.
pub async fn is_over(store: &Store, subject: &str) -> Result<bool> {
    Ok(if subject.starts_with(STORM_PREFIX) {
        store.get::<Storm>(subject).await?.is_none()
    } else {
        Urn::new(subject).kind() == Kind::Incident && store.get::<Told>(subject).await?.is_none()
    })
}
