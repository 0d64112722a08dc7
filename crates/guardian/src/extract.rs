//! Gives each file to the reader of its kind.

use std::collections::HashSet;

use crate::{
    alembic, dbt,
    fact::{Extracted, Place},
    files::{self, File, Format, running_order},
    liquibase,
    sql::{self, Dialect},
    unread,
};

/// Whether a file that is not SQL has to be given to [`extract`], since it may change a table.
pub fn may_change_tables(file: &File) -> bool {
    alembic::is_revision(file) || liquibase::is_changelog(file) || unread::is_suspect(file)
}

/// Reads migrations in the order in which they run, and then the dbt projects.
pub fn extract(files: &[&File], projects: &dbt::Projects, dialect: Dialect) -> Extracted {
    let mut files = files.to_vec();
    files.sort_by(|a, b| running_order(&a.path, &b.path));
    let mut extracted = Extracted::default();
    let mut revisions = Vec::new();
    for &file in &files {
        if extracted.is_overfull() {
            break;
        } else if projects.owns(file) {
            if projects.may_have_hooks(file) {
                unread::list_statements(file, &mut extracted);
            }
        } else if file.is(Format::Sql) {
            sql::read(
                &Place::line(&file.path, 1),
                &file.text,
                dialect,
                &mut extracted,
            );
        } else if liquibase::is_changelog(file) {
            liquibase::read(file, dialect, &mut extracted);
        } else if alembic::is_revision(file) {
            revisions.push(file);
        } else {
            unread::list(file, &mut extracted);
        }
    }
    alembic::read(&revisions, dialect, &mut extracted);
    projects.read(dialect, &mut extracted);
    list_unread_includes(&files, &mut extracted);
    extracted
}

/// A file that another includes is read by itself if the range changes it. Otherwise it may now run
/// for the first time, unseen.
fn list_unread_includes(files: &[&File], extracted: &mut Extracted) {
    let paths = files.iter().map(|file| &*file.path);
    let with_folders = paths.flat_map(|path| {
        path.match_indices('/')
            .map(|(at, _)| &path[..at])
            .chain([path])
    });
    let endings: HashSet<_> = with_folders
        .flat_map(|path| {
            path.match_indices('/')
                .map(|(at, _)| &path[at + 1..])
                .chain([path])
        })
        .collect();
    for (place, path) in std::mem::take(&mut extracted.includes) {
        let relative = path.rsplit([':', '}']).next().unwrap_or_default();
        let relative = relative
            .rsplit("./")
            .next()
            .unwrap_or_default()
            .trim_matches('/');
        if !endings.contains(relative) || files::name(relative).is_empty() {
            let reason = "it runs a file that these commits do not change, which is not read";
            extracted.doubt(&place, &path, reason);
        }
    }
}
