//! Keeps records parsed until any process changes one, for the pages that show all of a kind.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::{Record, Store};

/// For changes that note no revision, as by an earlier release on the same state.
const LONGEST_KEPT: Duration = Duration::from_secs(60);

/// Saved under a kind's name with every change to its records, if the kind [`Record::IS_CACHED`].
#[derive(Serialize, Deserialize)]
pub(super) struct Revision(pub u64);

impl Record for Revision {
    const KIND: &'static str = "revision";
}

impl Store {
    /// `None` until such a record has been saved with one.
    pub async fn revision<R: Record>(&self) -> Result<Option<u64>> {
        const { assert!(R::IS_CACHED) };
        Ok(self.get(R::KIND).await?.map(|Revision(number)| number))
    }
}

#[derive(Default)]
pub struct Cached<T>(Mutex<Reading<T>>);

#[derive(Default)]
struct Reading<T> {
    /// The revision that was read, and when.
    stamp: Option<(u64, Instant)>,
    value: Arc<T>,
}

impl<T> Cached<T> {
    /// `revision` is read before the records, so a change in between costs a second reading and is not missed.
    pub async fn at(
        &self,
        revision: Option<u64>,
        read: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        let mut cached = self.0.lock().await;
        if !cached
            .stamp
            .is_some_and(|(known, at)| revision == Some(known) && at.elapsed() < LONGEST_KEPT)
        {
            *cached = Reading {
                stamp: revision.zip(Some(Instant::now())),
                value: Arc::new(read.await?),
            };
        }
        Ok(cached.value.clone())
    }
}
