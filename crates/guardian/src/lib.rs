//! Judges commits: what they change, and how the catalog should follow. No I/O, no async and no
//! clock.
//!
//! Each version of the files gives facts (`extract`). The facts that are new (`delta`) are summed
//! up for each table (`net_changes`), and then laid over the catalog (`bind`).

mod alembic;
pub mod bind;
pub mod catalog_view;
pub mod correct;
mod dbt;
mod delta;
mod extract;
pub mod fact;
pub mod files;
mod liquibase;
pub mod names;
pub mod net_changes;
pub mod paths;
mod personal;
pub mod proposal;
pub mod score;
mod shapes;
mod sql;
#[cfg(test)]
mod tests;
mod unread;
mod yaml;

use std::collections::HashSet;

pub use self::{
    dbt::{Changed, Layouts},
    extract::may_change_tables,
    sql::Dialect,
};
use self::{
    fact::{Doubt, MOST_FINDINGS, Tally},
    files::File,
    names::Namespace,
    net_changes::Edit,
};

/// What the code changed between two versions of some files.
#[derive(Debug, Default)]
pub struct Parsed {
    pub edits: Vec<Edit>,
    pub doubts: Vec<Doubt>,
    /// Of the later version.
    pub statements: Tally,
}

pub fn parse(
    before: &[File],
    after: &[File],
    dialect: Dialect,
    namespace: &Namespace,
) -> Result<Parsed, String> {
    let migrated = folders_with_new_migrations(before, after);
    let read = |files| {
        let projects = dbt::Projects::of(files, namespace);
        // The migration that was made from a declared schema says how it changed.
        let is_explained = |file: &&File| {
            migrated.contains(files::parent(&file.path)) && unread::is_declaration(file)
        };
        let files: Vec<_> = files.iter().filter(|file| !is_explained(file)).collect();
        let extracted = extract::extract(&files, &projects, dialect);
        match extracted.is_overfull() {
            true => Err(format!(
                "the files hold more than {MOST_FINDINGS} changes and descriptions"
            )),
            false => Ok((projects, extracted)),
        }
    };
    let (new_projects, new) = read(after)?;
    let (old_projects, old) = read(before)?;
    let statements = new.statements;
    let (facts, mut doubts) = delta::delta(old, new);
    doubts.extend(unread::lost_declarations(before, after, &migrated));
    doubts.extend(dbt::unfollowed(&old_projects, &new_projects, dialect));
    Ok(Parsed {
        edits: net_changes::net_changes(facts, namespace),
        doubts,
        statements,
    })
}

/// Every folder above a migration that is new, each with its final slash.
fn folders_with_new_migrations<'a>(before: &[File], after: &'a [File]) -> HashSet<&'a str> {
    let old: HashSet<_> = before.iter().map(|file| &file.path).collect();
    let paths = after.iter().map(|file| &file.path);
    paths
        .filter(|path| !old.contains(path) && paths::is_migration(path))
        .flat_map(|path| files::ancestors(path))
        .collect()
}
