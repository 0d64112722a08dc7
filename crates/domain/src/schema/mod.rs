//! A dataset's columns, and the one diff between two sets of them.

mod apply;
mod change;
mod columns;
mod diff;
#[cfg(test)]
mod tests;

pub use self::{
    change::{Change, Overlay},
    columns::{Column, Columns, Lookup, Schema, column_name, same_name},
    diff::diff,
};
pub use crate::types::{Effect, Platform};
