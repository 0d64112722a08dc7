//! The audit trail: every event, decision, model call and write, with its reason.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::AssertSqlSafe;

use super::{
    Store,
    errors::{Doing, decode_row},
};
use crate::domain::Urn;

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct AuditEntry {
    /// Later entries have greater ids.
    pub id: String,
    #[schemars(with = "crate::domain::time::TimeText")]
    pub at: Timestamp,
    pub kind: AuditKind,
    /// The person or the part of dataforge that acted.
    pub actor: String,
    pub entity: Option<Urn>,
    pub summary: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub detail: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AuditKind {
    Event,
    Decision,
    ModelCall,
    Write,
}

impl AuditEntry {
    pub fn new(
        at: Timestamp,
        kind: AuditKind,
        actor: &str,
        entity: Option<&Urn>,
        summary: impl Into<String>,
    ) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        // The real clock orders entries of one simulated instant; chance keeps replicas apart.
        let order = (
            Timestamp::now().as_microsecond(),
            MADE.fetch_add(1, Ordering::Relaxed) % 0x1000,
        );
        let id = format!(
            "{:012x}{:013x}{:03x}{:04x}",
            at.as_millisecond(),
            order.0,
            order.1,
            rand::random::<u16>()
        );
        Self {
            id,
            at,
            kind,
            actor: actor.to_owned(),
            entity: entity.cloned(),
            summary: summary.into(),
            detail: Value::Null,
        }
    }

    pub fn with(self, detail: Value) -> Self {
        Self { detail, ..self }
    }
}

impl Store {
    /// A dry run leaves no trail.
    pub async fn audit(&self, entries: &[AuditEntry]) -> Result<()> {
        if entries.is_empty() || self.unsaved.is_some() {
            return Ok(());
        }
        let save = async {
            let mut transaction = self.pool.begin().await?;
            for entry in entries {
                let entity = entry.entity.as_ref().map_or("", Urn::as_str);
                let body = json!(entry).to_string();
                let insert = sqlx::query(
                    "INSERT INTO audit (scope, id, entity, body) VALUES ($1, $2, $3, $4)",
                );
                insert
                    .bind(self.scope.name())
                    .bind(&entry.id)
                    .bind(entity)
                    .bind(body)
                    .execute(&mut *transaction)
                    .await?;
            }
            transaction.commit().await
        };
        save.await.doing("save the audit trail")
    }

    pub async fn drop_audit_before(&self, cutoff: Timestamp) -> Result<()> {
        if self.unsaved.is_some() {
            return Ok(());
        }
        let first_kept = format!("{:012x}", cutoff.as_millisecond().max(0));
        let delete =
            sqlx::query("DELETE FROM audit WHERE scope = $1 AND id < $2").bind(self.scope.name());
        delete
            .bind(first_kept)
            .execute(&self.pool)
            .await
            .map(drop)
            .doing("trim the audit trail")
    }

    /// Every entity that has an entry.
    pub async fn audited_entities(&self) -> Result<Vec<Urn>> {
        let query = sqlx::query_scalar(
            "SELECT DISTINCT entity FROM audit WHERE scope = $1 AND entity <> ''",
        );
        let urns: Vec<String> = query
            .bind(self.scope.name())
            .fetch_all(&self.pool)
            .await
            .doing("read the audit trail")?;
        Ok(urns.into_iter().map(Urn::new).collect())
    }

    /// Newest first, starting below the id `before`.
    pub async fn audit_trail(
        &self,
        entity: Option<&Urn>,
        before: Option<&str>,
        limit: u32,
    ) -> Result<Vec<AuditEntry>> {
        let about = if entity.is_some() {
            "AND entity = $4"
        } else {
            ""
        };
        let sql = format!(
            "SELECT id, body FROM audit WHERE scope = $1 AND id < $2 {about} ORDER BY id DESC \
             LIMIT $3"
        );
        let query = sqlx::query(AssertSqlSafe(sql))
            .bind(self.scope.name())
            .bind(before.unwrap_or("g"))
            .bind(i64::from(limit));
        let query = entity
            .into_iter()
            .fold(query, |query, entity| query.bind(entity.as_str()));
        let rows = query
            .fetch_all(&self.pool)
            .await
            .doing("read the audit trail")?;
        rows.iter()
            .map(|row| Ok(decode_row("audit", "", row)?.1))
            .collect()
    }
}
