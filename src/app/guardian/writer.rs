//! Changes one value in the catalog, if it is still what it was.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    app::{
        App,
        write::{Edit, Edited, edit_aspect},
    },
    catalog::{Mcp, Spot},
    config::WriteVia,
    domain::{Facet, Urn},
    store::{AuditEntry, AuditKind},
};

const TAG_MEANING: &str = "Created by dataforge for an approved proposal.";

pub struct CatalogWriter<'a> {
    app: &'a App,
    mcp: Option<Mcp>,
}

type Swap<'a> = (Option<&'a str>, Option<&'a str>);

impl<'a> CatalogWriter<'a> {
    pub fn new(app: &'a App) -> Result<Self> {
        let settings = &app.settings;
        let wants_mcp =
            settings.guardian.write_via == WriteVia::Mcp && settings.catalog_files.is_empty();
        let mcp = Mcp::new(&settings.datahub).filter(|_| wants_mcp);
        ensure!(
            mcp.is_some() || !wants_mcp,
            "[guardian] write_via is \"mcp\", so set MCP_SERVER_URL"
        );
        Ok(Self {
            app,
            mcp: mcp.filter(|_| !settings.dry_run),
        })
    }

    pub async fn swap(
        &self,
        entity: &Urn,
        spot: Spot<'_>,
        (from, to): Swap<'_>,
        actor: &str,
        reason: &str,
    ) -> Result<Edited<()>> {
        let (app, catalog) = (self.app, self.app.catalog().await?);
        if let (Facet::Tag, Some(tag), false) = (spot.facet, to, app.settings.dry_run) {
            catalog.define_tag(&Urn::new(tag), TAG_MEANING).await?;
        }
        let went_by_mcp = self.through_mcp(entity, spot, (from, to)).await?;
        // After the MCP server's write this reads it back, and in its place it is the fallback.
        let author = catalog.actor().await?;
        let change = |aspect: Option<Value>| match aspect
            .as_ref()
            .and_then(|aspect| spot.get(aspect))
            .as_deref()
        {
            held if held == to => aspect.ok_or(Edited::Unchanged),
            held if held == from => Ok(spot.set(aspect, to, &author, app.now())),
            _ => Err(Edited::Declined(())),
        };
        match edit_aspect(
            app,
            Edit {
                entity,
                aspect: spot.aspect(),
                actor,
                reason,
            },
            change,
        )
        .await?
        {
            Edited::Unchanged if went_by_mcp => {
                let entry =
                    AuditEntry::new(app.now(), AuditKind::Write, actor, Some(entity), reason);
                app.store
                    .audit(&[entry.with(json!({"aspect": spot.aspect(), "via": "mcp"}))])
                    .await?;
                Ok(Edited::Written)
            }
            Edited::Unchanged => Ok(Edited::Unchanged),
            Edited::Written => Ok(Edited::Written),
            Edited::Declined(outcome) => Ok(outcome),
        }
    }

    /// Whether a tool was called. The tools take no precondition, so the value is read just before.
    async fn through_mcp(
        &self,
        entity: &Urn,
        spot: Spot<'_>,
        (from, to): Swap<'_>,
    ) -> Result<bool> {
        let Some((mcp, (tool, arguments))) = self.mcp.as_ref().zip(spot.mcp_call(entity, to))
        else {
            return Ok(false);
        };
        let mut found = self
            .app
            .catalog()
            .await?
            .aspects(std::slice::from_ref(entity), &[spot.aspect()])
            .await?;
        let aspect = found
            .remove(entity)
            .and_then(|mut aspects| aspects.remove(spot.aspect()));
        let aspect: Value = aspect
            .map(|aspect| aspect.decode())
            .transpose()?
            .unwrap_or_default();
        if spot.get(&aspect).as_deref() != from {
            return Ok(false);
        }
        if let Err(error) = mcp.call(tool, arguments).await {
            tracing::warn!("writing over REST, since {error:#}");
        }
        Ok(true)
    }
}
