//! Writes a proposal's value to the catalog or takes it back, unless someone has changed it.

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{
    app::{
        App,
        write::{Edit, Edited, Unconfirmed, edit_aspect},
    },
    catalog::{Mcp, Spot},
    config::WriteVia,
    domain::{Facet, Urn},
};

const TAG_MEANING: &str = "Created by dataforge for an approved proposal.";

pub struct CatalogWriter<'a> {
    app: &'a App,
    mcp: Option<Mcp>,
}

/// A change of one value, on the condition that it is still `from`.
#[derive(Clone, Copy)]
pub struct Swap<'a> {
    pub entity: &'a Urn,
    pub spot: Spot<'a>,
    pub from: Option<&'a str>,
    pub to: Option<&'a str>,
    pub direction: Direction<'a>,
    pub actor: &'a str,
    pub reason: &'a str,
}

#[derive(Clone, Copy)]
pub enum Direction<'a> {
    Forward,
    /// It takes a write back, which had displaced this.
    Back(Option<&'a Value>),
}

impl Swap<'_> {
    pub fn edit(&self) -> Edit<'_> {
        Edit {
            entity: self.entity,
            aspect: self.spot.aspect(),
            actor: self.actor,
            reason: self.reason,
            values: Some([self.from, self.to]),
        }
    }
}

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

    /// The aspect as it is now; null if there is none.
    pub async fn read(&self, entity: &Urn, spot: Spot<'_>) -> Result<Value> {
        let catalog = self.app.catalog().await?;
        let found = catalog
            .aspects(std::slice::from_ref(entity), &[spot.aspect()])
            .await?;
        let aspect = found
            .get(entity)
            .and_then(|aspects| aspects.get(spot.aspect()));
        Ok(aspect
            .map(|aspect| aspect.decode())
            .transpose()?
            .unwrap_or_default())
    }

    pub async fn swap(&self, swap: Swap<'_>) -> Result<Edited<()>> {
        let Swap { spot, from, to, .. } = swap;
        let app = self.app;
        let catalog = app.catalog().await?;
        if let (Facet::Tag, Some(tag), false) = (spot.facet, to, app.settings.dry_run) {
            catalog.define_tag(&Urn::new(tag), TAG_MEANING).await?;
        }
        let author = catalog.actor().await?;
        let went_by_mcp = self.through_mcp(swap, &author).await?;
        // An owner who has gained another role is still there once ours is taken back.
        let first_target = std::sync::OnceLock::new();
        // After the MCP server's write this reads it back, and in its place it is the fallback.
        let change = |aspect: Option<Value>| {
            let current = aspect.clone().unwrap_or_default();
            let held = spot.get(&current);
            if held.as_deref() == to || first_target.get() == Some(&spot.displaced(&current)) {
                return aspect.ok_or(Edited::Unchanged);
            }
            let changed = match swap.direction {
                _ if held.as_deref() != from => None,
                Direction::Forward => Some(spot.set(aspect, to, &author, app.now())),
                Direction::Back(displaced) => {
                    spot.restore(current, to, displaced, &author, app.now())
                }
            };
            let changed = changed.ok_or(Edited::Declined(()))?;
            if spot.facet == Facet::Owner {
                first_target.get_or_init(|| spot.displaced(&changed));
            }
            Ok(changed)
        };
        match edit_aspect(app, swap.edit(), change).await {
            Ok(Edited::Unchanged | Edited::Declined(Edited::Unchanged)) if went_by_mcp => {
                let mut entry = swap.edit().audit_entry(app);
                entry.detail["via"] = "mcp".into();
                app.store.audit(&[entry]).await?;
                Ok(Edited::Written)
            }
            Ok(Edited::Unchanged) => Ok(Edited::Unchanged),
            Ok(Edited::Written) => Ok(Edited::Written),
            Ok(Edited::Declined(outcome)) => Ok(outcome),
            Err(error) if went_by_mcp && !error.is::<Unconfirmed>() => {
                Err(error.context(Unconfirmed))
            }
            Err(error) => Err(error),
        }
    }

    /// Whether a tool was called. The tools take no precondition, so the value is read just before.
    async fn through_mcp(&self, swap: Swap<'_>, author: &Urn) -> Result<bool> {
        let call = swap.spot.mcp_call(swap.entity, swap.to);
        let Some((mcp, (tool, arguments))) = self.mcp.as_ref().zip(call) else {
            return Ok(false);
        };
        let aspect = self.read(swap.entity, swap.spot).await?;
        // The tools remove every role of an owner, and cannot put back what an item had in it.
        let is_exact = match swap.direction {
            Direction::Forward => true,
            Direction::Back(displaced) => {
                displaced.is_none() && swap.spot.holds_only_ours(&aspect, author)
            }
        };
        if !is_exact || swap.spot.get(&aspect).as_deref() != swap.from {
            return Ok(false);
        }
        if let Err(error) = mcp.call(tool, arguments).await {
            tracing::warn!("writing over REST, since {error:#}");
        }
        Ok(true)
    }
}
