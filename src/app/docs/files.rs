//! Documents that are files: finds them, reads them, and pairs each with its record in the lock.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use super::{Document, Home, lockfile, naming};
use crate::{
    app::App,
    catalog::descriptions,
    docs::{binding, lock::Records},
    domain::text,
    text_file,
};

const LIMIT_MB: u64 = 16;
/// Limits on one tree of documents, which is held in memory.
const MOST_FILES: usize = 100_000;
const TREE_LIMIT_MB: u64 = 1024;

#[derive(Clone, Debug)]
pub struct Place {
    pub path: PathBuf,
    /// The folder of its lock file, and its name there.
    pub root: PathBuf,
    pub key: String,
}

#[derive(Default)]
pub(super) struct Tree {
    pub documents: Vec<Document>,
    pub unbound: usize,
    pub warnings: Vec<String>,
}

pub fn is_markdown(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    ["md", "markdown", "mdx", "mdc"]
        .iter()
        .any(|known| ending.eq_ignore_ascii_case(known))
}

pub(super) async fn load(app: &App, paths: &[&Path], discover: bool) -> Result<Tree> {
    let mut tree = Tree::default();
    let mut locks = Locks::new()?;
    let mut found = BTreeMap::new();
    for given in paths {
        let path = given
            .canonicalize()
            .with_context(|| format!("cannot read {}", given.display()))?;
        if !path.is_dir() {
            found.insert(
                path.clone(),
                (locks.place(&path, path.parent().unwrap_or(&path))?, true),
            );
            continue;
        }
        // A file that was verified by name is checked even if it is ignored, or not Markdown.
        let root = locks.root(&path, &path)?;
        let recorded = locks.paths(&root).filter(|file| file.starts_with(&path));
        let (kept, lost): (Vec<_>, Vec<_>) = recorded.partition(|file| file.is_file());
        tree.warnings.extend(lost.iter().map(|file| {
            format!(
                "{} is in {} but no longer exists; the next verification drops it",
                locks.shown(file),
                lockfile::NAME
            )
        }));
        for file in markdown_under(&path)?
            .into_iter()
            .chain(kept)
            .collect::<BTreeSet<_>>()
        {
            let place = locks.place(&file, &path)?;
            found.entry(file).or_insert((place, false));
        }
    }
    let mut known: BTreeSet<_> = locks
        .records
        .values()
        .flat_map(Records::values)
        .flat_map(|record| record.fingerprint.scope.named())
        .cloned()
        .collect();
    let mut read: Vec<_> = found
        .into_values()
        .map(|(place, is_given)| (locks.open(place), is_given))
        .collect();
    known.extend(
        read.iter()
            .flat_map(|((document, _), _)| document.scope.entities.clone()),
    );
    let by_prose = read.iter_mut().filter(|((_, is_settled), _)| !is_settled);
    let mut by_prose: Vec<_> = by_prose.map(|((document, _), _)| document).collect();
    if !by_prose.is_empty() {
        let known = if discover {
            naming::in_catalog(app).await?
        } else {
            known
        };
        naming::bind(
            app,
            by_prose
                .iter_mut()
                .map(|document| &mut **document)
                .collect(),
            known,
        )
        .await?;
        if !discover {
            naming::drop_guesses(app, by_prose).await?;
        }
    }
    for ((document, _), is_given) in read {
        if is_given || document.is_bound() {
            tree.documents.push(document)
        } else {
            tree.unbound += 1
        }
    }
    Ok(tree)
}

/// The files that have a record in the lock that governs `folder`.
pub(super) fn recorded(folder: &Path) -> Result<Vec<Document>> {
    let folder = Path::new(".").join(folder);
    let folder = folder
        .canonicalize()
        .with_context(|| format!("cannot read {}", folder.display()))?;
    let mut locks = Locks::new()?;
    let root = locks.root(&folder, &folder)?;
    let files: Vec<_> = locks.paths(&root).filter(|file| file.is_file()).collect();
    let places = files
        .iter()
        .map(|file| locks.place(file, &root))
        .collect::<Result<Vec<_>>>()?;
    Ok(places
        .into_iter()
        .map(|place| locks.open(place).0)
        .filter(Document::is_bound)
        .collect())
}

fn markdown_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut walk = ignore::WalkBuilder::new(folder);
    // Agents' instructions live in hidden folders, and one person's global ignores must not change
    // a verdict.
    walk.hidden(false)
        .git_global(false)
        .filter_entry(|entry| entry.file_name() != ".git");
    // Otherwise a `.gitignore` above the repository would count.
    walk.require_git(folder.ancestors().any(|above| above.join(".git").exists()));
    let mut files = Vec::new();
    let mut bytes = 0;
    let excess = |what: String| {
        format!(
            "{} holds more than {what}; name its folders, or list some in .ignore",
            folder.display()
        )
    };
    for entry in walk.build() {
        let entry = entry.with_context(|| format!("cannot list {}", folder.display()))?;
        if entry.file_type().is_some_and(|kind| kind.is_file()) && is_markdown(entry.path()) {
            bytes += entry
                .metadata()
                .map_or(0, |file| file.len().min(LIMIT_MB << 20));
            files.push(entry.into_path());
            ensure!(
                files.len() <= MOST_FILES,
                excess(format!("{MOST_FILES} Markdown files"))
            );
            ensure!(
                bytes <= TREE_LIMIT_MB << 20,
                excess(format!("{TREE_LIMIT_MB} MB of Markdown"))
            );
        }
    }
    Ok(files)
}

pub(super) fn read(path: &Path) -> Result<String> {
    text_file::read(path, LIMIT_MB)
}

/// Keeps the file's encoding and byte order mark.
pub(super) fn rewrite(path: &Path, text: &str) -> Result<()> {
    let mut bytes =
        std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mark = Encoding::for_bom(&bytes);
    bytes.truncate(mark.map_or(0, |(_, length)| length));
    match mark {
        Some((encoding, _)) if encoding == UTF_16LE => {
            bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes))
        }
        Some((encoding, _)) if encoding == UTF_16BE => {
            bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes))
        }
        _ => bytes.extend(text.as_bytes()),
    }
    lockfile::replace(path, &bytes)
}

/// The lock files met so far, each read once.
struct Locks {
    here: PathBuf,
    roots: HashMap<PathBuf, PathBuf>,
    records: HashMap<PathBuf, Records>,
}

impl Locks {
    fn new() -> Result<Self> {
        Ok(Self {
            here: Path::new(".").canonicalize()?,
            roots: HashMap::new(),
            records: HashMap::new(),
        })
    }

    /// Outside any repository, a first lock goes in the working folder, or else in the one that was
    /// `given`.
    fn root(&mut self, folder: &Path, given: &Path) -> Result<PathBuf> {
        let fallback = if folder.starts_with(&self.here) {
            &self.here
        } else {
            given
        };
        let find = || lockfile::root_of(folder).unwrap_or_else(|| fallback.to_owned());
        let root = self
            .roots
            .entry(folder.to_owned())
            .or_insert_with(find)
            .clone();
        if !self.records.contains_key(&root) {
            self.records.insert(root.clone(), lockfile::read(&root)?);
        }
        Ok(root)
    }

    fn place(&mut self, path: &Path, given: &Path) -> Result<Place> {
        let root = self.root(path.parent().unwrap_or(path), given)?;
        let parts: Vec<_> = path
            .strip_prefix(&root)?
            .iter()
            .map(|part| part.to_string_lossy())
            .collect();
        Ok(Place {
            path: path.to_owned(),
            key: parts.join("/"),
            root,
        })
    }

    /// A lock comes with a checkout, so it may not name a file outside its own folder.
    fn paths(&self, root: &Path) -> impl Iterator<Item = PathBuf> {
        let keys = self.records[root].keys().filter(|key| {
            key.split(['/', '\\'])
                .all(|part| !matches!(part, "" | ".."))
        });
        keys.map(move |key| root.join(key))
            .filter(|path| path.canonicalize().ok().is_none_or(|real| real == *path))
    }

    fn shown(&self, path: &Path) -> String {
        path.strip_prefix(&self.here)
            .unwrap_or(path)
            .display()
            .to_string()
    }

    /// The document, and whether its prose has no say in what it is about.
    fn open(&self, place: Place) -> (Document, bool) {
        let record = self.records[&place.root].get(&place.key).cloned();
        let text = read(&place.path).map_err(|error| format!("{error:#}"));
        let mut document = Document::new(self.shown(&place.path), Home::File(place));
        document.scope = record
            .as_ref()
            .map(|record| record.fingerprint.scope.clone())
            .unwrap_or_default();
        document.records.extend(record);
        let declared = text.and_then(|text| {
            document.text = text;
            binding::declared(&document.text)
        });
        let is_settled = !matches!(declared, Ok(None)) || !document.scope.against.is_empty();
        match declared {
            Ok(Some(ref urns))
                if let Some(odd) = urns
                    .iter()
                    .find(|urn| !descriptions::KINDS.contains(&urn.kind())) =>
            {
                document.problem = Some(format!(
                    "a document cannot be bound to a {}",
                    text::code(odd.entity_type())
                ));
            }
            Ok(Some(urns)) => document.scope.entities = urns,
            Ok(None) => {}
            Err(problem) => document.problem = Some(problem),
        }
        (document, is_settled)
    }
}
