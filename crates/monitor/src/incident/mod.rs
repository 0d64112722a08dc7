//! Keeps exactly one incident for each failing entity and check, and never undoes a person's edit.

mod compose;
mod ledger;
mod prose;
mod reconcile;
mod record;

pub use self::{
    compose::{Draft, cleared, record_of, resolved},
    ledger::{Entry, Ledger, Memo, Tracked, episode_urn},
    reconcile::{Action, Coverage, Plan, Situation, reconcile},
    record::{Block, Record},
};
