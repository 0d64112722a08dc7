//! Fetches the files that a range changed, at both its ends, and those that give them their meaning.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, ensure};
use futures::try_join;

use crate::{
    config::Repo,
    github::{Range, Repository, Tree},
    guardian::{
        fact::{Doubt, Place},
        files::{self, File, Format},
        unfollowed,
    },
    text_file,
};

const FILE_LIMIT_MB: u64 = 8;
const TOTAL_LIMIT_MB: u64 = 512;
const MOST_FILES: usize = 100_000;
pub const NARROW: &str = "narrow them with `paths` in [[repo]]";

#[derive(Default)]
pub struct Loaded {
    pub before: Vec<File>,
    pub after: Vec<File>,
    pub doubts: Vec<Doubt>,
    /// Changed SQL files and migrations that stand where nothing is read.
    pub skipped: Vec<String>,
    files: usize,
    bytes: u64,
}

pub async fn load(repo: &Repo, repository: &dyn Repository, range: &Range) -> Result<Loaded> {
    let base = async {
        match &range.base {
            Some(base) => repository.tree(base).await,
            None => Ok(Tree::new()),
        }
    };
    let (old, new) = try_join!(base, repository.tree(&range.head))?;
    let is_read = |path: &str| {
        repo.paths
            .as_ref()
            .map_or_else(|| !files::is_aside(path), |globs| globs.is_match(path))
    };
    let exists = |path: &str| old.contains_key(path) || new.contains_key(path);
    let is_sql = |path: &str| Format::of(path) == Some(Format::Sql);
    let mut paths: BTreeSet<&str> = old.keys().chain(new.keys()).map(String::as_str).collect();
    let is_foreign = |path: &&str| {
        new.get(*path)
            .is_some_and(|blob| old.get(*path) != Some(blob))
            && files::is_foreign_migration(path)
            && !files::is_rollback(path, exists)
    };
    let (foreign, foreign_aside): (Vec<&str>, Vec<&str>) = paths
        .iter()
        .copied()
        .filter(is_foreign)
        .partition(|path| is_read(path));
    let is_dbts =
        |path: &str| files::is_built_without_sql(path) && declared_root(path, &old).is_some();
    paths.retain(|path| match Format::of(path) {
        Some(Format::Sql) => !files::is_rollback(path, exists),
        other => other.is_some() || is_dbts(path),
    });
    let (changed, unchanged): (Vec<&str>, Vec<&str>) = paths
        .iter()
        .partition(|path| old.get(**path) != new.get(**path));
    let (changed, mut skipped): (Vec<&str>, Vec<&str>) =
        changed.iter().partition(|path| is_read(path));
    skipped.retain(|path| is_sql(path));
    skipped.extend(foreign_aside);

    let mut loaded = Loaded {
        skipped: skipped.into_iter().map(str::to_owned).collect(),
        ..Loaded::default()
    };
    loaded.fetch(repository, [&old, &new], &changed).await?;
    let unread = |path| {
        Doubt::new(
            &Place::file(path),
            "the whole file",
            "only migrations in plain SQL are read",
        )
    };
    loaded.doubts.extend(foreign.into_iter().map(unread));
    if range.base.is_some() {
        loaded
            .doubts
            .extend(unfollowed(&loaded.before, &loaded.after));
    }

    let mut needs = BTreeSet::new();
    for file in loaded.before.iter().chain(&loaded.after) {
        let root = project_root(&file.path, &new);
        // Properties name sources and aliases, and use docs blocks.
        let uses_properties = file.is_dbt_model() || file.has_docs_blocks();
        let uses_docs =
            file.has_docs_blocks() || (file.is_dbt_properties() && file.text.contains("doc("));
        needs.extend(uses_properties.then(|| (root.clone(), true)));
        needs.extend(uses_docs.then_some((root, false)));
    }
    let is_needed = |path: &&str| {
        let wanted = |is_yaml| {
            Some(if is_yaml {
                Format::Yaml
            } else {
                Format::Markdown
            })
        };
        is_read(path)
            && needs.iter().any(|(root, is_yaml)| {
                path.starts_with(root) && Format::of(path) == wanted(*is_yaml)
            })
    };
    let context: Vec<_> = unchanged.into_iter().filter(is_needed).collect();
    loaded.fetch(repository, [&old, &new], &context).await?;
    Ok(loaded)
}

/// The folder of the nearest `dbt_project.yml`.
fn declared_root<'a>(path: &'a str, tree: &Tree) -> Option<&'a str> {
    let mut folders = path
        .rmatch_indices('/')
        .map(|(at, _)| &path[..=at])
        .chain([""]);
    folders.find(|folder| tree.contains_key(&format!("{folder}dbt_project.yml")))
}

/// With none, the folder that holds `models/`, else the top.
fn project_root(path: &str, tree: &Tree) -> String {
    declared_root(path, tree)
        .or_else(|| Some(&path[..=path.find("/models/")?]))
        .unwrap_or_default()
        .to_owned()
}

impl Loaded {
    /// A file that cannot be read on one side is left out of both, or it would seem new or deleted.
    async fn fetch(
        &mut self,
        repository: &dyn Repository,
        trees: [&Tree; 2],
        paths: &[&str],
    ) -> Result<()> {
        let blobs = paths
            .iter()
            .flat_map(|path| trees.map(|tree| tree.get(*path)))
            .flatten();
        let blobs: Vec<_> = blobs.filter(|it| it.size <= FILE_LIMIT_MB << 20).collect();
        self.files += paths.len();
        self.bytes += blobs.iter().map(|it| it.size).sum::<u64>();
        ensure!(
            self.files <= MOST_FILES,
            "there are more than {MOST_FILES} files to read; {NARROW}"
        );
        ensure!(
            self.bytes <= TOTAL_LIMIT_MB << 20,
            "the files to read are larger than {TOTAL_LIMIT_MB} MB; {NARROW}"
        );
        let ids = Vec::from_iter(
            blobs
                .iter()
                .map(|it| it.id.clone())
                .collect::<BTreeSet<_>>(),
        );
        let contents: HashMap<_, _> = ids.iter().zip(repository.blobs(&ids).await?).collect();
        for &path in paths {
            let read = |tree: &Tree| {
                let Some(blob) = tree.get(path) else {
                    return Ok(None);
                };
                let bytes = contents
                    .get(&blob.id)
                    .ok_or(format!("it is larger than the limit of {FILE_LIMIT_MB} MB"))?;
                let text =
                    text_file::decode(bytes).ok_or("it is not UTF-8 text; save it as UTF-8")?;
                Ok::<_, String>(Some(File::new(path, &text)))
            };
            match trees.map(read) {
                [Ok(before), Ok(after)] => {
                    self.before.extend(before);
                    self.after.extend(after);
                }
                [Err(reason), _] | [_, Err(reason)] => {
                    self.doubts
                        .push(Doubt::new(&Place::file(path), "the whole file", reason))
                }
            }
        }
        Ok(())
    }
}
