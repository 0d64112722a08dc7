//! A table behind a driver whose SQL is not known: its rows are fetched, and counted here.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::connection::{Connection, Settings};
use crate::error::Fault;
use crate::reader::{Origin, Reader, TableReader};
use crate::sql::names::{TableName, quoted_name};
use crate::{Error, Request, Table, background};

#[derive(Clone)]
pub(super) struct Fetched {
    /// Its URL without credentials or options.
    pub name: String,
    pub settings: Settings,
    pub table: TableName,
    pub timeout: Duration,
}

impl Fetched {
    async fn fetch(&self) -> Result<Table, Fault> {
        let mut connection = Connection::open(&self.name, self.settings.clone(), false).await?;
        let rows = format!("SELECT * FROM {}", quoted_name(&self.table.parts));
        // Without rows first, since that failure can be told in the driver's words.
        connection.ask(format!("{rows} WHERE 1 = 0")).await?;
        tracing::info!(target: crate::SQL_LOG, "{self}: {rows}");
        let mut answer = connection.query(rows)?;
        let schema = answer
            .next()
            .await?
            .ok_or("the driver gave no answer")?
            .schema();
        let (sender, mut receiver) = mpsc::channel(1);
        let name = self.to_string();
        let keep = background::run(self.to_string(), 1, move || {
            let batches = std::iter::from_fn(|| receiver.blocking_recv().map(Ok));
            Table::from_batches(&name, &schema, batches)
        });
        let pass_on = async move {
            while let Some(batch) = answer.next().await? {
                if sender.send(batch).await.is_err() {
                    break;
                }
            }
            Ok::<_, Fault>(())
        };
        let (table, fetched) = tokio::join!(keep, pass_on);
        fetched?;
        Ok(table?)
    }
}

impl Origin for Fetched {
    fn timeout(&self) -> Option<Duration> {
        Some(self.timeout)
    }

    fn lacks_table(&self) -> bool {
        self.table.is_missing()
    }

    fn for_dataset(&self, name: &str) -> Result<Option<Arc<dyn Reader>>, String> {
        let with_table = |table| {
            Arc::new(Self {
                table,
                ..self.clone()
            }) as _
        };
        Ok(self.table.for_dataset(name)?.map(with_table))
    }
}

#[async_trait]
impl TableReader for Fetched {
    async fn table(&self, _: &Request, _: Option<&[String]>) -> Result<Table, Error> {
        self.fetch()
            .await
            .map_err(|fault| Error::from_fault(self, fault))
    }
}

impl fmt::Display for Fetched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, self.table)
    }
}
