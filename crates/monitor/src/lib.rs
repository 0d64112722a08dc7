//! Judges the data behind models, and plans the incidents about it. It does no I/O and reads no
//! clock: the time is an argument.
//!
//! A [`plugin::Check`] turns what was observed of one subject into an [`Outcome`]. [`alert`] relates
//! the findings to each other and to models, and [`incident`] steps each check's incident.

pub mod alert;
pub mod checks;
pub mod drift;
mod evidence;
pub mod grounding;
pub mod histogram;
mod history;
pub mod impact;
pub mod incident;
mod key;
mod median;
pub mod observed;
mod outcome;
pub mod plugin;

pub use self::{
    evidence::{Describe, Description, Evidence, FaultKind},
    history::{History, StatusChange},
    key::{CheckKey, CheckName},
    outcome::{
        Finding, NextLoad, Outcome, Outcomes, ResolveReason, Severity, Status, UnknownKind,
        UnknownReason,
    },
};
