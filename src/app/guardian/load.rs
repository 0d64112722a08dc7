//! Fetches the files that a range changed, at both its ends, and those that give them their
//! meaning.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, ensure};
use futures::try_join;

use crate::{
    config::Repo,
    github::{Blob, Range, Repository, Tree},
    guardian::{
        Changed, Layouts,
        fact::Doubt,
        files::{self, File, Format},
        may_change_tables, paths,
    },
    text_file,
};

const FILE_LIMIT_MB: u64 = 8;
const TOTAL_LIMIT_MB: u64 = 512;
const MOST_FILES: usize = 100_000;
/// Larger code is generated, or is data.
const SEARCHED_LIMIT_MB: u64 = 1;
const SEARCHED_AT_ONCE: usize = 64;
pub const NARROW: &str = "narrow them with `paths` in [[repo]]";

#[derive(Default)]
pub struct Loaded {
    pub before: Vec<File>,
    pub after: Vec<File>,
    pub doubts: Vec<Doubt>,
    /// Changed SQL files and migrations that stand where nothing is read.
    pub skipped: Vec<String>,
}

struct Loader<'a> {
    repository: &'a dyn Repository,
    /// The earlier and the later one.
    trees: [&'a Tree; 2],
    layouts: Layouts,
    loaded: Loaded,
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
    let exists = |path: &str| old.contains_key(path) || new.contains_key(path);
    let all: BTreeSet<&str> = old.keys().chain(new.keys()).map(String::as_str).collect();
    let (changed, mut unchanged): (Vec<&str>, Vec<&str>) = all
        .iter()
        .partition(|path| old.get(**path) != new.get(**path));
    let mut loader = Loader {
        repository,
        trees: [&old, &new],
        layouts: Layouts::default(),
        loaded: Loaded::default(),
        files: 0,
        bytes: 0,
    };

    // A dbt project's file says which of its other files are models, so it comes first.
    let above_changes = changed.iter().flat_map(|path| Layouts::project_files(path));
    let project_files: BTreeSet<_> = above_changes
        .filter_map(|path| all.get(&*path).copied())
        .filter(|path| repo.paths.is_some() || !paths::is_aside(path))
        .collect();
    loader
        .fetch(&Vec::from_iter(project_files.iter().copied()))
        .await?;
    loader.layouts = Layouts::of(loader.loaded.before.iter().chain(&loader.loaded.after));
    let is_read = |layouts: &Layouts, path: &str| match &repo.paths {
        Some(globs) => globs.is_match(path),
        None => layouts.builds_from(path) || !paths::is_aside(path),
    };

    let mut wanted = Vec::new();
    let mut code = Vec::new();
    for path in changed
        .into_iter()
        .filter(|path| !project_files.contains(path))
    {
        let is_dbts = loader.layouts.builds_from(path);
        if !is_dbts && paths::is_rollback(path, exists) {
        } else if !is_read(&loader.layouts, path) {
            loader
                .loaded
                .skipped
                .extend(defines_tables(path).then(|| path.to_owned()));
        } else if is_dbts
            || defines_tables(path)
            || Format::of(path).is_some()
            || (range.base.is_some() && paths::may_declare_tables(path))
        {
            wanted.push(path);
        } else if paths::is_code(path) && (range.base.is_some() || may_be_revision(path)) {
            code.push(path);
        }
    }
    wanted.extend(loader.search(&code).await?);
    loader.fetch(&wanted).await?;

    let versions = [(&loader.loaded.before, true), (&loader.loaded.after, false)];
    let changed: Vec<_> = versions
        .into_iter()
        .flat_map(|(files, existed)| files.iter().map(move |file| Changed { file, existed }))
        .filter(|changed| old.get(&changed.file.path) != new.get(&changed.file.path))
        .collect();
    unchanged.retain(|path| is_read(&loader.layouts, path) && !project_files.contains(path));
    let context = loader.layouts.context(&changed, &unchanged);
    loader.fetch(&context).await?;
    Ok(loader.loaded)
}

fn defines_tables(path: &str) -> bool {
    Format::of(path) == Some(Format::Sql) || paths::is_migration(path) || paths::is_sql_like(path)
}

/// An audit does not search all of a repository's code, but only where Alembic and Liquibase keep
/// theirs.
fn may_be_revision(path: &str) -> bool {
    files::is_under(path, &["versions"]) || paths::is_history(path)
}

/// A changelog or revision is known by its text, wherever it stands, and a baseline can be large.
fn searched_limit_mb(path: &str) -> u64 {
    let has_their_format = ["xml", "py"].contains(&&*files::extension(path));
    match has_their_format || path.to_lowercase().contains("changelog") {
        true => FILE_LIMIT_MB,
        false => SEARCHED_LIMIT_MB,
    }
}

impl Loader<'_> {
    /// Those of `paths` whose latest text may change a table. No other text is kept.
    async fn search<'p>(&mut self, paths: &[&'p str]) -> Result<Vec<&'p str>> {
        let [_, new] = self.trees;
        let blobs = paths
            .iter()
            .filter_map(|path| Some((*path, new.get(*path)?)));
        let blobs: Vec<_> = blobs
            .filter(|(path, blob)| blob.size <= searched_limit_mb(path) << 20)
            .collect();
        self.count(blobs.len(), blobs.iter().map(|(_, blob)| *blob))?;
        let mut found = Vec::new();
        for batch in blobs.chunks(SEARCHED_AT_ONCE) {
            let ids: Vec<_> = batch.iter().map(|(_, blob)| blob.id.clone()).collect();
            for ((path, _), bytes) in batch.iter().zip(self.repository.blobs(&ids).await?) {
                let text =
                    text_file::decode(&bytes).unwrap_or_else(|| String::from_utf8_lossy(&bytes));
                found.extend(may_change_tables(&File::new(path, &text)).then_some(*path));
            }
        }
        Ok(found)
    }

    fn count<'b>(&mut self, files: usize, blobs: impl Iterator<Item = &'b Blob>) -> Result<()> {
        self.files += files;
        self.bytes += blobs.map(|blob| blob.size).sum::<u64>();
        ensure!(
            self.files <= MOST_FILES,
            "there are more than {MOST_FILES} files to read; {NARROW}"
        );
        ensure!(
            self.bytes <= TOTAL_LIMIT_MB << 20,
            "the files to read are larger than {TOTAL_LIMIT_MB} MB; {NARROW}"
        );
        Ok(())
    }

    /// A file that cannot be read on one side is left out of both, or it would seem new or deleted.
    async fn fetch(&mut self, paths: &[&str]) -> Result<()> {
        let trees = self.trees;
        let blobs = paths
            .iter()
            .flat_map(|path| trees.map(|tree| tree.get(*path)))
            .flatten();
        let blobs: Vec<_> = blobs
            .filter(|blob| blob.size <= FILE_LIMIT_MB << 20)
            .collect();
        self.count(paths.len(), blobs.iter().copied())?;
        let ids = Vec::from_iter(BTreeSet::from_iter(
            blobs.iter().map(|blob| blob.id.clone()),
        ));
        if paths.is_empty() {
            return Ok(());
        }
        let contents: HashMap<_, _> = ids.iter().zip(self.repository.blobs(&ids).await?).collect();
        for &path in paths {
            let versions = trees.map(|tree| tree.get(path));
            let read = |blob: &Blob| {
                let too_large = || format!("it is larger than the limit of {FILE_LIMIT_MB} MB");
                let bytes = contents.get(&blob.id).ok_or_else(too_large)?;
                let text =
                    text_file::decode(bytes).ok_or("it is not UTF-8 text; save it as UTF-8")?;
                Ok::<_, String>(File::new(path, &text))
            };
            match versions.map(|blob| blob.map(read).transpose()) {
                [Ok(before), Ok(after)] => {
                    self.loaded.before.extend(before);
                    self.loaded.after.extend(after);
                }
                [Err(reason), _] | [_, Err(reason)] if versions[0] != versions[1] => {
                    // Most YAML and Markdown have nothing to do with tables.
                    let is_prose_or_settings = Format::of(path).is_some() && !defines_tables(path);
                    self.loaded.doubts.push(Doubt {
                        may_break: !is_prose_or_settings || self.layouts.builds_from(path),
                        ..Doubt::of_file(path, reason)
                    });
                }
                _ => {}
            }
        }
        Ok(())
    }
}
