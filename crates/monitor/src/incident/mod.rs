//! Keeps exactly one incident for each failing entity and check, and never undoes a person's edit.
//!
//! [`lifecycle`] is the state machine. [`plan`] works out its inputs for one check in one pass, and
//! turns its effect into a write.

mod acceptance;
mod block;
mod compose;
mod coverage;
mod draft;
mod index;
pub mod lifecycle;
mod outranked;
mod plan;
mod prose;
mod same_fault;
mod watcher;

pub use self::{
    acceptance::{Bookmark, Briefing},
    block::{EvidenceBlock, ParsedBlock},
    compose::IncidentWrite,
    coverage::Coverage,
    draft::Draft,
    index::{CheckIncidents, IncidentIndex, StoredIncident, TrackedIncident, episode_urn},
    plan::{Plan, Situation, plan, plan_acceptance},
    watcher::{Authority, Watcher},
};
