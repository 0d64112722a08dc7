//! A source that can be read more than once, even if it is a pipe.

use std::{fmt, fs::File, sync::Mutex, sync::PoisonError};

use dataforge_adapters::{Error, ReadAs, Request, RowBatch, Sample, Sampling, Source, Table};
use tokio::task::block_in_place;

use crate::performance::Unusable;

pub struct Input {
    source: Source,
    /// All that a pipe gave, kept in the temporary folder.
    copy: Option<Table>,
}

impl Input {
    pub fn open(source: &Source) -> Result<Self, Error> {
        let copy = || {
            let path = source.to_string();
            let pipe = File::open(&path).map_err(|error| Error::unreadable(&path, error))?;
            block_in_place(|| Table::from_bytes(&path, pipe))
        };
        Ok(Self {
            source: source.clone(),
            copy: (!source.can_be_read_again()).then(copy).transpose()?,
        })
    }

    /// An error that names this source.
    pub fn unusable(&self, cause: Unusable) -> anyhow::Error {
        let advice = match cause {
            Unusable::NotProbabilities { .. } | Unusable::ClassCount { columns: 1, .. } => {
                ". For a regression, give --regression"
            }
            _ => "",
        };
        anyhow::anyhow!("cannot use {self}: {cause}{advice}")
    }

    pub async fn rows(&self, request: &Request, sampling: &Sampling) -> Result<Sample, Error> {
        match &self.copy {
            Some(table) => block_in_place(|| table.rows(request, sampling)),
            None => self.source.rows(request, sampling).await,
        }
    }

    pub async fn stream(
        &self,
        request: &Request,
        columns: &[(String, ReadAs)],
        each: impl FnMut(RowBatch) + Send,
    ) -> Result<(), Error> {
        let Some(table) = &self.copy else {
            return self.source.stream(request, columns, each).await;
        };
        let each = Mutex::new(each);
        let in_turn = |batch| each.lock().unwrap_or_else(PoisonError::into_inner)(batch);
        block_in_place(|| table.stream(request, columns, &in_turn))
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}
