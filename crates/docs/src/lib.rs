//! The judge of documents: what each was verified against, what has changed since, and which edits
//! follow. No I/O, no async, no clock.

pub mod binding;
mod difference;
mod feeds;
mod fingerprint;
mod front_matter;
mod hop;
mod layout;
pub mod lock;
mod mentions;
mod renames;
mod repair;
mod state;
mod verdict;

pub use self::{
    difference::{Difference, KINDS, Relation, What},
    fingerprint::{Fingerprint, Present, Record, Scope},
    renames::{Rename, Renames},
    repair::{Edit, Repair},
    verdict::{Judgement, Rules, Verdict, judge},
};
