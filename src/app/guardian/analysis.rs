//! Reads a range of commits and ties what it changes to the catalog's datasets.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result, anyhow, bail};

use super::load::{NARROW, load};
use crate::{
    app::App,
    catalog::{self, Catalog},
    config::Repo,
    domain::{Change, Kind, Lineage, Overlay, Snapshot, Urn},
    github::{Range, Repository},
    guardian::{
        self,
        bind::{Bound, What, bind, bind_reused},
        fact::{Doubt, Says, Table, Tally},
        names::{Directory, Namespace, Resolution},
        net_changes::{Edit, Fate},
    },
};

/// How many files' last commits are looked up, at a request each. Changes in further files are
/// attributed to the range's last commit.
const FILES_ATTRIBUTED: usize = 50;

pub struct Analysis {
    pub repo: Repo,
    pub range: Range,
    pub edits: Vec<Edit>,
    /// Every table that the edits name, the inputs of dbt models included.
    pub tables: BTreeMap<Table, Resolution>,
    /// Those tables and their siblings, and nothing further.
    pub lineage: Lineage,
    pub changes: Vec<Bound>,
    /// Apart from `changes`, since they break readers and yet leave the catalog as it is.
    pub replaced: Vec<Bound>,
    pub not_understood: Vec<Doubt>,
    pub skipped: Vec<String>,
    pub statements: Tally,
}

pub async fn analyse(
    app: &App,
    repo: &Repo,
    repository: &dyn Repository,
    range: Range,
) -> Result<Analysis> {
    let loaded = load(repo, repository, &range).await?;
    let dialect = repo.dialect;
    let namespace = repo.namespace.clone();
    let parse = move || guardian::parse(&loaded.before, &loaded.after, dialect, &namespace);
    let parsed = tokio::task::spawn_blocking(parse)
        .await
        .context("cannot parse the changed files")?;
    let parsed = parsed.map_err(|excess| anyhow!("{excess}; {NARROW}"))?;

    let inputs = parsed
        .edits
        .iter()
        .flat_map(|edit| &edit.claims)
        .filter_map(|claim| match &claim.value.says {
            Says::Reads(input) | Says::NoLongerReads(input) => Some(input),
            _ => None,
        });
    let named = parsed
        .edits
        .iter()
        .map(|edit| &edit.table)
        .chain(inputs)
        .cloned()
        .collect();
    let (tables, lineage) = resolve(&*app.catalog().await?, &repo.namespace, named).await?;
    let mut analysis = Analysis {
        repo: repo.clone(),
        range,
        edits: parsed.edits,
        tables,
        lineage,
        changes: Vec::new(),
        replaced: Vec::new(),
        not_understood: [loaded.doubts, parsed.doubts].concat(),
        skipped: loaded.skipped,
        statements: parsed.statements,
    };
    analysis.bind();
    if analysis.range.base.is_some() {
        analysis.attribute(repository).await?;
    }
    Ok(analysis)
}

impl Analysis {
    /// The dataset of an edit: for a new table, the one that ingestion will make.
    pub fn dataset_of(&self, edit: &Edit) -> Option<Urn> {
        match (&self.tables[&edit.table], &edit.fate.value) {
            (Resolution::Missing, Fate::Created(_) | Fate::Replaced(_)) => self
                .repo
                .namespace
                .candidates(&edit.table)
                .into_iter()
                .next(),
            (resolution, _) => resolution.urn().cloned(),
        }
    }

    /// The changes as each sibling would show them once ingested. A table that goes loses every
    /// column.
    pub fn overlay(&self) -> Overlay {
        let mut overlay = Overlay::new();
        for bound in &self.changes {
            for (urn, snapshot) in self.lineage.asset(&bound.dataset).snapshots() {
                let columns = snapshot.schema.iter().flat_map(|schema| &schema.columns);
                let removals = columns.map(|column| Change::Removed {
                    column: column.name.clone(),
                    data_type: column.data_type.clone(),
                });
                match &bound.what {
                    What::TableCreated | What::ColumnReplaced { .. } => {}
                    What::Column(change) => {
                        overlay.entry(urn.clone()).or_default().push(change.clone())
                    }
                    What::TableDropped | What::TableRenamed { .. } => {
                        overlay.entry(urn.clone()).or_default().extend(removals)
                    }
                }
            }
        }
        overlay
    }

    fn bind(&mut self) {
        let mut changes = Vec::new();
        let mut replaced = Vec::new();
        let mut doubts = Vec::new();
        for edit in &self.edits {
            let resolution = &self.tables[&edit.table];
            let is_idle = edit.fate.value == Fate::Altered
                && edit.changes.is_empty()
                && edit.reused.is_empty()
                && edit.claims.is_empty();
            // Without a platform in the settings, a new table's URN cannot be foretold.
            let is_new = *resolution == Resolution::Missing
                && matches!(edit.fate.value, Fate::Created(_) | Fate::Replaced(_));
            match (resolution.urn(), self.dataset_of(edit)) {
                (Some(urn), _) => {
                    changes.extend(bind(edit, self.lineage.asset(urn), &mut doubts));
                    replaced.extend(bind_reused(edit, self.lineage.asset(urn), &mut doubts));
                }
                (None, Some(expected)) => {
                    changes.push(Bound::new(&expected, edit.fate.with(What::TableCreated)))
                }
                (None, None)
                    if is_idle || (edit.is_transient && *resolution == Resolution::Missing) => {}
                (None, None) => doubts.push(Doubt {
                    may_break: edit.may_break() && !is_new,
                    ..Doubt::new(
                        &edit.fate.place,
                        &edit.table.to_string(),
                        resolution.why_unresolved(),
                    )
                }),
            }
        }
        self.changes = changes;
        self.replaced = replaced;
        self.not_understood.extend(doubts);
        self.not_understood
            .sort_by(|a, b| a.place.file.cmp(&b.place.file));
    }

    async fn attribute(&mut self, repository: &dyn Repository) -> Result<()> {
        let mut commits: HashMap<String, Option<String>> = HashMap::new();
        for change in self.changes.iter_mut().chain(&mut self.replaced) {
            if !commits.contains_key(&change.place.file) && commits.len() < FILES_ATTRIBUTED {
                commits.insert(
                    change.place.file.clone(),
                    repository
                        .last_commit(&self.range.head, &change.place.file)
                        .await?,
                );
            }
            change.commit = commits
                .get(&change.place.file)
                .cloned()
                .flatten()
                .or(Some(self.range.head.clone()));
        }
        Ok(())
    }
}

async fn resolve(
    catalog: &dyn Catalog,
    namespace: &Namespace,
    tables: BTreeSet<Table>,
) -> Result<(BTreeMap<Table, Resolution>, Lineage)> {
    let mut snapshots = HashMap::new();
    read(
        catalog,
        tables
            .iter()
            .flat_map(|table| namespace.candidates(table))
            .collect(),
        &mut snapshots,
    )
    .await?;
    let is_spelled = |table: &Table| {
        namespace
            .candidates(table)
            .iter()
            .any(|urn| snapshots[urn].is_live())
    };
    let unplaced: Vec<_> = tables.iter().filter(|table| !is_spelled(table)).collect();
    let directory = match unplaced.is_empty() {
        true => Directory::default(),
        false => Directory::new(
            catalog
                .list(Kind::Dataset)
                .await
                .context("cannot list the datasets")?,
        ),
    };
    read(
        catalog,
        unplaced
            .iter()
            .flat_map(|table| namespace.lookalikes(table, &directory))
            .collect(),
        &mut snapshots,
    )
    .await?;
    read(
        catalog,
        snapshots
            .values()
            .flat_map(|snapshot| snapshot.siblings.clone())
            .collect(),
        &mut snapshots,
    )
    .await?;
    let lineage = Lineage::new(snapshots, HashMap::new());
    let resolved = tables.into_iter().map(|table| {
        (
            table.clone(),
            namespace.resolve(&table, &directory, &lineage),
        )
    });
    Ok((resolved.collect(), lineage))
}

/// A table that cannot be read must not pass for one that does not exist.
async fn read(
    catalog: &dyn Catalog,
    mut urns: BTreeSet<Urn>,
    snapshots: &mut HashMap<Urn, Snapshot>,
) -> Result<()> {
    urns.retain(|urn| !snapshots.contains_key(urn));
    for (urn, answer) in catalog::snapshots(catalog, &Vec::from_iter(urns)).await? {
        match answer {
            Ok(snapshot) => snapshots.insert(urn, snapshot),
            Err(reason) => bail!("cannot read {urn}: {reason}"),
        };
    }
    Ok(())
}
