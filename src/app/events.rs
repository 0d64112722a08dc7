//! Follows DataHub's change events. An event only names an entity to look at early: polling
//! remains the source of truth, and is all that runs where the API is refused.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::broadcast::{self, error::RecvError},
    time::sleep,
};

use super::{
    App,
    dependencies::{self, Dependency},
};
use crate::{
    catalog::{self, DataHub, Topic},
    domain::Urn,
    store::Record,
};

const IDLE_WAIT_SECONDS: u32 = 5;
/// Changes come in bursts, and one look at a whole burst can tell its cause from its symptoms.
const BURST_WAIT_SECONDS: u32 = 1;
const BURST_LIMIT: usize = 1000;
const AFTER_FAILURE: Duration = Duration::from_secs(5);
const AFTER_REFUSAL: Duration = Duration::from_secs(600);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Position {
    topic: Topic,
    offset: Option<String>,
}

impl Record for Position {
    const KIND: &'static str = "event_position";
}

const POSITION_ID: &str = "catalog";

/// The changes that [`follow`] hears of, from the moment of subscribing.
pub struct Changes(broadcast::Receiver<Arc<BTreeSet<Urn>>>);

impl Changes {
    pub fn subscribe(app: &App) -> Self {
        Self(app.changes.subscribe())
    }

    /// Everything that has changed since the last call, once anything has. Safe to cancel.
    pub async fn next(&mut self) -> BTreeSet<Urn> {
        loop {
            match self.0.recv().await {
                Ok(first) => {
                    let rest = std::iter::from_fn(|| self.0.try_recv().ok());
                    return std::iter::once(first)
                        .chain(rest)
                        .flat_map(Arc::unwrap_or_clone)
                        .collect();
                }
                // What was missed is left to the next pass.
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => std::future::pending().await,
            }
        }
    }
}

/// Runs for as long as it is polled. Metadata files have no events.
pub async fn follow(app: &App) -> Infallible {
    if !app.settings.catalog_files.is_empty() || !app.settings.datahub.follows_events {
        return std::future::pending().await;
    }
    let mut has_complained = false;
    loop {
        let Err(error) = listen(app, &mut has_complained).await;
        dependencies::note(app, Dependency::Events, &Err::<(), _>(&error));
        if !std::mem::replace(&mut has_complained, true) {
            tracing::info!(
                "DataHub's event API is not available, so changes are found by polling alone: {error:#}"
            );
        }
        if matches!(error.downcast_ref(), Some(catalog::Error::Unusable(_))) {
            wait_for_catalog(app).await;
        }
        let is_refusal = matches!(
            error.downcast_ref(),
            Some(catalog::Error::Forbidden(_) | catalog::Error::Rejected(_))
        );
        sleep(if is_refusal {
            AFTER_REFUSAL
        } else {
            AFTER_FAILURE
        })
        .await;
    }
}

/// The long poll is the first to feel an outage, minutes before the next pass.
async fn wait_for_catalog(app: &App) {
    loop {
        let answer = async { anyhow::Ok(app.catalog().await?.server().await?) }.await;
        dependencies::note(app, Dependency::Catalog, &answer);
        if answer.is_ok() {
            return;
        }
        sleep(AFTER_FAILURE).await;
    }
}

async fn listen(app: &App, has_complained: &mut bool) -> Result<Infallible> {
    // A client of its own, so that a long poll takes no turn from a pass.
    let datahub = DataHub::new(&app.settings.datahub)?;
    let mut saved = app.store.get::<Position>(POSITION_ID).await?;
    let fresh = [Topic::ChangeLog, Topic::Platform].map(|topic| Position {
        topic,
        offset: None,
    });
    // A stored offset may have expired, and a topic may be refused.
    let mut starts: Vec<_> = saved.clone().into_iter().chain(fresh).rev().collect();
    let mut position = starts.pop().expect("there are starts");
    let mut is_burst = false;
    loop {
        let poll = |offset, limit, wait| datahub.events(position.topic, offset, limit, wait);
        let offset = position.offset.as_deref();
        let result = match is_burst {
            true => poll(offset, BURST_LIMIT, BURST_WAIT_SECONDS).await,
            // The poll returns early only on reaching its limit. Its event is read again with the burst.
            false => {
                poll(
                    offset,
                    1,
                    if offset.is_some() {
                        IDLE_WAIT_SECONDS
                    } else {
                        BURST_WAIT_SECONDS
                    },
                )
                .await
            }
        };
        let events = match (result, starts.pop()) {
            (Ok(events), _) => events,
            (Err(error @ catalog::Error::Unusable(_)), _) | (Err(error), None) => {
                return Err(error.into());
            }
            (Err(_), Some(next)) => {
                position = next;
                continue;
            }
        };
        dependencies::note(app, Dependency::Events, &anyhow::Ok(()));
        (*has_complained, starts) = (false, Vec::new());
        let was_burst = std::mem::replace(&mut is_burst, events.count > 0);
        if is_burst && !was_burst && position.offset.is_some() {
            continue;
        }
        if !events.changed.is_empty() {
            let _ = app.changes.send(Arc::new(events.changed));
        }
        position.offset = events.offset.or(position.offset);
        if saved.as_ref() != Some(&position) {
            app.store.put(POSITION_ID, &position).await?;
            saved = Some(position.clone());
        }
    }
}
