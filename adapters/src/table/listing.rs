//! Which files of a folder hold a table's rows, on a disk or in an object store.

use foldhash::HashSet;

use super::file_names::{Content, content_of, is_json, replaced_by};
use super::loads::Loads;
use crate::Error;
use crate::privacy::masked_path;
use crate::read::is_dated;

/// A file's `relative` path, behind the partitions by time that its whole `name` has above that.
pub(crate) fn with_dated_folders(name: &str, relative: &str) -> String {
    let named = name
        .split('/')
        .rev()
        .skip(relative.split('/').count())
        .filter(|folder| is_dated(folder));
    named.fold(relative.to_owned(), |path, folder| {
        format!("{folder}/{path}")
    })
}

/// Fails if `path`, below a table's folder, belongs to a format whose log says which files count.
pub(crate) fn refuse_table_format(name: &str, path: &str) -> Result<(), Error> {
    let inside = |folder| path.split('/').rev().skip(1).any(|part| part == folder);
    let format = if inside("_delta_log") {
        "a Delta"
    } else if inside(".hoodie") {
        "a Hudi"
    } else if inside("metadata") && path.trim_end_matches(".gz").ends_with(".metadata.json") {
        "an Iceberg"
    } else {
        return Ok(());
    };
    Err(Error::TableFormat {
        name: name.to_owned(),
        format,
    })
}

/// The files that are read, and what is to be said of the others.
pub(crate) struct Listing<T> {
    pub files: Vec<T>,
    pub notes: Vec<String>,
}

impl<T> Listing<T> {
    /// Chooses among the visible `files` of the source called `name`. `path` gives a file's path
    /// below the source's folder.
    pub fn new(
        name: &str,
        mut files: Vec<T>,
        path: impl Fn(&T) -> &str,
        loads: &Loads,
    ) -> Result<Self, Error> {
        let has_any = |test: fn(&str) -> bool| files.iter().any(|file| test(path(file)));
        let has_plain_data = has_any(|path| content_of(path) == Content::Rows);
        let has_json = has_any(|path| content_of(path) == Content::Rows && is_json(path));
        let mut others = Vec::new();
        files.retain(|file| {
            let is_data = match content_of(path(file)) {
                Content::Rows => true,
                Content::PerhapsRows => !has_plain_data || (has_json && is_json(path(file))),
                Content::Manifest => !has_plain_data,
                Content::Other => false,
                Content::Documentation => return false,
            };
            if !is_data {
                others.push(path(file).to_owned());
            }
            is_data
        });
        let is_unfinished = loads.unfinished();
        let replacements = replacements(files.iter().map(&path));
        let unfinished = files.extract_if(.., |file| {
            is_unfinished(path(file)) || replacements.contains(path(file))
        });
        let unfinished: Vec<_> = unfinished.map(|file| path(&file).to_owned()).collect();
        if files.is_empty() && !unfinished.is_empty() {
            let cause = match unfinished.iter().find(|path| loads.is_open(path)) {
                Some(open) => format!(
                    "it is still being written, or was cut short: {} has no footer",
                    masked_path(open)
                ),
                None => "it is still being written".to_owned(),
            };
            return Err(Error::unreadable(name, cause));
        }
        let notes = [
            note(&others, "not named like the data files"),
            note(&unfinished, "in a load that is still being written"),
        ];
        Ok(Self {
            files,
            notes: notes.into_iter().flatten().collect(),
        })
    }
}

/// Those of `paths` that will take the place of another when they are finished.
fn replacements<'a>(paths: impl Iterator<Item = &'a str>) -> HashSet<String> {
    let paths: HashSet<_> = paths.collect();
    (paths.iter())
        .filter(|path| replaced_by(path).is_some_and(|old| paths.contains(old.as_str())))
        .map(ToString::to_string)
        .collect()
}

fn note(paths: &[String], reason: &str) -> Option<String> {
    let named = paths
        .iter()
        .take(3)
        .map(String::as_str)
        .collect::<Vec<_>>()
        .join(", ");
    match paths.len() {
        0 => None,
        1 => Some(format!("left out 1 file {reason}: {named}")),
        count @ 2..=3 => Some(format!("left out {count} files {reason}: {named}")),
        count => Some(format!("left out {count} files {reason}, such as {named}")),
    }
}
