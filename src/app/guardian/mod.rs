//! Guards the catalog from commits: their impact before a merge, and corrections after it.

mod admit;
mod advance;
mod advice;
mod analysis;
pub mod card;
mod classified;
pub mod comment;
pub mod commits;
pub mod impact;
pub mod intake;
mod load;
pub mod propose;
mod queue;
pub mod review;
mod task;
pub mod work;
mod writer;

use std::path::Path;

use anyhow::Result;

pub use self::analysis::{Analysis, analyse};
use super::App;
use crate::{
    config::Repo,
    github::{Checkout, Range},
};

/// Who acts when no person does.
const ACTOR: &str = "guardian";

/// A local checkout with its settings.
pub struct Local {
    pub checkout: Checkout,
    pub repo: Repo,
}

impl Local {
    pub async fn open(app: &App, folder: &Path, repo: Option<&str>) -> Result<Self> {
        let checkout = Checkout::open(folder).await?;
        let repo = app
            .settings
            .guardian
            .repo_for(repo, &checkout.remotes().await?)?;
        Ok(Self { checkout, repo })
    }

    /// `range` is `BASE..HEAD`. Without one, every file at `HEAD` is read.
    pub async fn analyse(&self, app: &App, range: Option<&str>) -> Result<Analysis> {
        let range = match range {
            Some(range) => self.checkout.range(range).await?,
            None => Range {
                base: None,
                head: self.checkout.commit("HEAD").await?,
            },
        };
        analyse(app, &self.repo, &self.checkout, range).await
    }

    /// Why the catalog may not follow `commit`, if it is not on the default branch.
    pub async fn why_unmerged(&self, commit: &str) -> Option<String> {
        let branch = match &self.repo.branch {
            Some(branch) => branch.clone(),
            None => self.checkout.default_branch().await,
        };
        let is_merged = self.checkout.is_on(commit, &branch).await;
        (!is_merged).then(|| {
            format!(
                "{commit:.10} is not on the default branch, {branch}, and the catalog follows \
                 only what is merged"
            )
        })
    }
}
