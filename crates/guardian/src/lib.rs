//! Judges commits: what they change, and how the catalog should follow. No I/O, no async and no clock.

pub mod bind;
pub mod correct;
mod dbt;
mod delta;
pub mod fact;
pub mod files;
pub mod names;
pub mod net;
mod personal;
pub mod proposal;
pub mod score;
pub mod shelf;
mod sql;
#[cfg(test)]
mod tests;

pub use self::{dbt::unfollowed, sql::Dialect};
use self::{
    fact::{Doubt, MOST_FINDINGS, Tally},
    files::File,
    names::Namespace,
    net::Edit,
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
    let read = |files| {
        let reading = Some(files::read(files, dialect)).filter(|reading| !reading.is_overfull());
        reading.ok_or_else(|| {
            format!("the files hold more than {MOST_FINDINGS} changes and descriptions")
        })
    };
    let after = read(after)?;
    let statements = after.statements;
    let (facts, doubts) = delta::delta(read(before)?, after);
    Ok(Parsed {
        edits: net::net(facts, namespace),
        doubts,
        statements,
    })
}
