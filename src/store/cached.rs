//! Keeps records parsed until any process changes one, for the pages that show all of a kind.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::Mutex;

use super::{
    Store,
    batch::{Record, Revision},
};

impl Store {
    /// A number that changes whenever a record of this kind does. `None` until one has been saved.
    pub async fn revision<R: Record>(&self) -> Result<Option<u64>> {
        const { assert!(R::IS_CACHED) };
        Ok(self.get(R::KIND).await?.map(|Revision(number)| number))
    }
}

/// The value, and the revision that it was read at.
#[derive(Default)]
pub struct Cached<T>(Mutex<Option<(Option<u64>, Arc<T>)>>);

impl<T> Cached<T> {
    /// `revision` is read before the records, so a change in between costs a second reading and is
    /// not missed.
    pub async fn at(
        &self,
        revision: Option<u64>,
        read: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        let mut cached = self.0.lock().await;
        match &*cached {
            Some((known, value)) if *known == revision => Ok(value.clone()),
            _ => Ok(cached.insert((revision, Arc::new(read.await?))).1.clone()),
        }
    }
}
