//! Keeps documents honest: checks, verifies and repairs files and catalog descriptions.

mod apply;
mod check;
mod described;
mod files;
mod live;
mod lockfile;
mod naming;
mod observe;
mod report;
mod tell;
mod verify;

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result};

pub use self::{
    apply::{Applied, apply_edits, suggest},
    check::{Descriptions, affected_by, check, check_catalog, check_text, check_tree, overview},
    files::is_markdown,
    live::Live,
    observe::remember_renames,
    report::{DocReport, Report},
    verify::{Verification, verify},
};
use super::App;
use crate::{
    docs::{Record, Rename, Scope, binding::Ambiguity},
    domain::{Overlay, Urn},
    guardian::fact::Doubt,
};

/// A catalog description, or a file or folder.
#[derive(Clone, Debug)]
pub enum Target {
    Entity(Urn),
    Path(PathBuf),
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Taken as if the catalog showed it already.
    pub overlay: Overlay,
    /// Why the overlay may not reach the catalog, when its commits are not merged.
    pub unmerged: Option<String>,
    /// What the overlay may lack.
    pub warnings: Vec<String>,
    /// What in the commits may change a table in a way that the overlay does not show.
    pub not_understood: Vec<Doubt>,
    /// Renames that a person has confirmed.
    pub renames: Vec<Rename>,
    /// Kinds of change that make nothing stale.
    pub ignore: Vec<String>,
    /// Match prose against every name in the catalog, and not only those that other files are bound
    /// to.
    pub discover: bool,
    /// Ask the catalog when each change happened.
    pub dated: bool,
}

/// Something changed while it was being worked on.
#[derive(Debug, thiserror::Error)]
#[error("{0}; look at it again, then repeat the command")]
pub struct ConcurrentChange(String);

/// A text, what it is about, and what it was verified against.
#[derive(Clone, Debug)]
struct Document {
    name: String,
    home: Home,
    text: String,
    scope: Scope,
    /// Its own record; for a text that is only passed in, those of its entities.
    records: Vec<Record>,
    ambiguous: Vec<Ambiguity>,
    /// Why it cannot be judged.
    problem: Option<String>,
}

#[derive(Clone, Debug)]
enum Home {
    Catalog(Urn, described::Marks),
    File(files::Place),
    Nowhere,
}

impl Target {
    /// Takes a path that leads to no file for an entity's name, unless it is plainly a file's.
    pub async fn resolve(app: &App, mut targets: Vec<Self>) -> Result<Vec<Self>> {
        let name = |target: &Self| match target {
            Self::Path(path) if !path.exists() && !is_markdown(path) => {
                path.to_str().map(str::to_owned)
            }
            _ => None,
        };
        let (named, names): (Vec<_>, Vec<_>) = (targets.iter_mut())
            .filter_map(|target| name(target).map(|name| (target, name)))
            .unzip();
        let urns = super::names::described(app, &names)
            .await
            .with_context(|| {
                format!(
                    "there is no file or folder {}",
                    crate::domain::text::list(&names, 3)
                )
            })?;
        for (target, urn) in named.into_iter().zip(urns) {
            *target = Self::Entity(urn);
        }
        Ok(targets)
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().starts_with("urn:") {
            text.parse().map(Self::Entity)
        } else {
            Ok(Self::Path(text.into()))
        }
    }
}

impl Document {
    fn new(name: String, home: Home) -> Self {
        let (text, scope, records, ambiguous) = Default::default();
        Self {
            name,
            home,
            text,
            scope,
            records,
            ambiguous,
            problem: None,
        }
    }

    fn covered(&self) -> impl Iterator<Item = &Urn> {
        self.records
            .iter()
            .flat_map(|record| record.fingerprint.covered())
    }

    /// Why it may not be edited or verified with unmerged commits. Only a catalog description is
    /// refused: a file stays on its branch until the merge.
    fn refusal(&self, options: &Options) -> Option<String> {
        options
            .unmerged
            .clone()
            .filter(|_| matches!(self.home, Home::Catalog(..)))
    }

    fn has_damaged_record(&self) -> bool {
        self.records.is_empty() && matches!(&self.home, Home::Catalog(_, marks) if marks.is_damaged)
    }

    /// Whether there is anything to say about it.
    fn is_bound(&self) -> bool {
        !self.scope.is_empty() || !self.ambiguous.is_empty() || self.problem.is_some()
    }
}

/// A folder stands for the bound documents in it.
async fn load(app: &App, targets: &[Target], options: &Options) -> Result<files::Tree> {
    let (mut urns, mut paths): (Vec<Urn>, Vec<&Path>) = Default::default();
    for target in targets {
        match target {
            Target::Entity(urn) => urns.push(urn.clone()),
            Target::Path(path) => paths.push(path),
        }
    }
    let mut tree = files::load(app, &paths, options.discover).await?;
    tree.warnings.extend_from_slice(&options.warnings);
    tree.documents.extend(described::load(app, &urns).await?);
    Ok(tree)
}
