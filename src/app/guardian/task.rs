//! The guardian's jobs, as the queue stores them.

use serde::{Deserialize, Serialize};

use super::review::Decision;
use crate::{github::webhook::Event, store::Job};

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "task", rename_all = "snake_case")]
pub enum Task {
    Delivery {
        id: String,
        repo: String,
        event: Event,
    },
    /// Looks for pushes that were missed, since GitHub does not retry a delivery that failed.
    CatchUp {
        repo: String,
    },
    Decide {
        proposal: String,
        decision: Decision,
        actor: String,
    },
    Sync,
}

impl Job for Task {
    const KIND: &'static str = "guardian";

    fn stream(&self) -> String {
        match self {
            Self::Delivery {
                repo,
                event: Event::PullRequest { number },
                ..
            } => format!("{repo}#{number}"),
            Self::Delivery { repo, .. } | Self::CatchUp { repo } => repo.clone(),
            Self::Decide { .. } => "decisions".to_owned(),
            Self::Sync => "sync".to_owned(),
        }
    }
}
