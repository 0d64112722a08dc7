//! CritMin's features for each document of a folder.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::background::{self, ALL_CORES};
use crate::critmin::Documents;
use crate::reader::{Kind, Location, Origin, Reader, TableReader};
use crate::timeout::split_timeout;
use crate::{Error, Request, Table};

pub(super) const KIND: Kind = Kind {
    name: "File",
    schemes: &["critmin"],
    parse,
};

fn parse(location: Location) -> Result<Arc<dyn Reader>, String> {
    let (folder, timeout) = split_timeout(location.rest)?;
    let documents = Documents::new(folder, location.base);
    let documents = documents.map_err(|_| "write it as critmin://FOLDER")?;
    Ok(Arc::new(Corpus { documents, timeout }))
}

struct Corpus {
    documents: Documents,
    timeout: Option<Duration>,
}

#[async_trait]
impl Origin for Corpus {
    fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    async fn version(&self) -> Option<String> {
        let documents = self.documents.clone();
        let version = background::run(self.to_string(), 1, move || documents.version());
        version.await.ok()?
    }
}

#[async_trait]
impl TableReader for Corpus {
    async fn table(&self, _: &Request, _: Option<&[String]>) -> Result<Table, Error> {
        let documents = self.documents.clone();
        background::run(self.to_string(), ALL_CORES, move || documents.table()).await
    }
}

impl fmt::Display for Corpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.documents.fmt(f)
    }
}
