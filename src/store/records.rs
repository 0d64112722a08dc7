//! Typed JSON records, by kind and id.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use futures::TryStreamExt;
use serde::de::DeserializeOwned;
use sqlx::AssertSqlSafe;

use super::{
    Scope, Store,
    batch::{Batch, Record},
    errors::{Doing, Parse, parse_row},
};

const ROWS_A_STATEMENT: usize = 200;

impl Scope {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Files => "files",
        }
    }
}

impl Store {
    pub async fn get<R: Record>(&self, id: &str) -> Result<Option<R>> {
        Ok(self.get_many(&[id]).await?.remove(id))
    }

    pub async fn get_many<R: Record>(&self, ids: &[&str]) -> Result<HashMap<String, R>> {
        self.get_of_kind(R::KIND, ids).await
    }

    /// For records whose type only a check knows.
    pub async fn get_json(&self, kind: &str, ids: &[&str]) -> Result<HashMap<String, String>> {
        self.get_with(kind, ids, |json| Ok(json.to_owned())).await
    }

    pub async fn get_of_kind<R: DeserializeOwned>(
        &self,
        kind: &str,
        ids: &[&str],
    ) -> Result<HashMap<String, R>> {
        self.get_with(kind, ids, |json| serde_json::from_str(json))
            .await
    }

    async fn get_with<R>(
        &self,
        kind: &str,
        ids: &[&str],
        parse: Parse<R>,
    ) -> Result<HashMap<String, R>> {
        let mut found = HashMap::new();
        for chunk in ids.chunks(ROWS_A_STATEMENT) {
            self.select(
                kind,
                &format!(" AND id IN ({})", placeholders(3, chunk.len())),
                chunk,
                parse,
                &mut found,
            )
            .await?;
        }
        let wanted: HashSet<_> = ids.iter().copied().collect();
        self.overlay_unsaved(kind, |id| wanted.contains(id), parse, found)
    }

    pub async fn all<R: Record>(&self) -> Result<HashMap<String, R>> {
        let mut found = HashMap::new();
        let parse: Parse<R> = |json| serde_json::from_str(json);
        self.select(R::KIND, "", &[], parse, &mut found).await?;
        self.overlay_unsaved(R::KIND, |_| true, parse, found)
    }

    /// Of what is saved, without reading the records themselves.
    pub async fn ids(&self, kind: &str) -> Result<Vec<String>> {
        let query = sqlx::query_scalar("SELECT id FROM records WHERE scope = $1 AND kind = $2");
        query
            .bind(self.scope.name())
            .bind(kind)
            .fetch_all(&self.pool)
            .await
            .doing("read the state")
    }

    pub async fn put<R: Record>(&self, id: &str, record: &R) -> Result<()> {
        let mut batch = Batch::default();
        batch.put(id, record);
        self.save(batch).await
    }

    pub async fn save(&self, mut batch: Batch) -> Result<()> {
        match &self.unsaved {
            Some(unsaved) => unsaved
                .lock()
                .expect("no panic holds the lock")
                .records
                .append(&mut batch.records),
            None if batch.records.is_empty() && batch.jobs.is_empty() => {}
            None => self.write(batch).await.doing("save the state")?,
        }
        Ok(())
    }

    async fn write(&self, batch: Batch) -> sqlx::Result<()> {
        let jobs = self.assign_positions(batch.jobs).await?;
        let mut transaction = self.pool.begin().await?;
        let (puts, deletes): (Vec<_>, Vec<_>) = batch
            .records
            .into_iter()
            .partition(|(_, body)| body.is_some());
        for chunk in puts.chunks(ROWS_A_STATEMENT) {
            let rows: Vec<_> = (0..chunk.len())
                .map(|row| format!("($1, {})", placeholders(2 + 3 * row, 3)))
                .collect();
            let sql = format!(
                "INSERT INTO records (scope, kind, id, body) VALUES {} \
                 ON CONFLICT (scope, kind, id) DO UPDATE SET body = excluded.body",
                rows.join(", ")
            );
            let mut query = sqlx::query(AssertSqlSafe(sql)).bind(self.scope.name());
            for ((kind, id), body) in chunk {
                query = query.bind(&**kind).bind(id.as_str()).bind(body.as_deref());
            }
            query
                .persistent(chunk.len() == 1)
                .execute(&mut *transaction)
                .await?;
        }
        for ((kind, id), _) in deletes {
            let query =
                sqlx::query("DELETE FROM records WHERE scope = $1 AND kind = $2 AND id = $3");
            query
                .bind(self.scope.name())
                .bind(&*kind)
                .bind(id)
                .execute(&mut *transaction)
                .await?;
        }
        for (position, job) in jobs {
            self.insert_job(&mut transaction, position, job).await?;
        }
        transaction.commit().await
    }

    async fn select<R>(
        &self,
        kind: &str,
        condition: &str,
        ids: &[&str],
        parse: Parse<R>,
        found: &mut HashMap<String, R>,
    ) -> Result<()> {
        let sql = format!("SELECT id, body FROM records WHERE scope = $1 AND kind = $2{condition}");
        let mut query = sqlx::query(AssertSqlSafe(sql))
            .bind(self.scope.name())
            .bind(kind);
        for id in ids {
            query = query.bind(*id);
        }
        let mut rows = query.fetch(&self.pool);
        while let Some(row) = rows.try_next().await.doing("read the state")? {
            let (id, record) = parse_row("records", kind, &row, parse)?;
            found.insert(id, record);
        }
        Ok(())
    }

    fn overlay_unsaved<R>(
        &self,
        kind: &str,
        wanted: impl Fn(&str) -> bool,
        parse: Parse<R>,
        mut found: HashMap<String, R>,
    ) -> Result<HashMap<String, R>> {
        let Some(unsaved) = &self.unsaved else {
            return Ok(found);
        };
        let unsaved = unsaved.lock().expect("no panic holds the lock");
        for ((_, id), body) in unsaved
            .records
            .iter()
            .filter(|((own, id), _)| own == kind && wanted(id))
        {
            match body {
                Some(body) => found.insert(id.clone(), parse(body)?),
                None => found.remove(id),
            };
        }
        Ok(found)
    }
}

fn placeholders(first: usize, count: usize) -> String {
    (first..first + count)
        .map(|number| format!("${number}"))
        .collect::<Vec<_>>()
        .join(", ")
}
