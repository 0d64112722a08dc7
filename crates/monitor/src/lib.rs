//! Judges the data behind models. No I/O, no async and no clock: the time is an argument.

pub mod arrivals;
pub mod case;
pub mod distribution;
pub mod drift;
pub mod freshness;
pub mod grounding;
pub mod histogram;
mod history;
pub mod impact;
pub mod incident;
mod median;
mod outcome;
mod root_cause;
pub mod schema;
mod silent_platform;
pub mod volume;

pub use self::{
    case::{Case, Cases, Symptom},
    history::{History, Turn},
    outcome::{
        Check, CheckKey, Clearance, Evidence, Finding, Gap, Nature, Outcome, Severity, Status,
        Story, Testimony,
    },
};

pub type Outcomes = std::collections::BTreeMap<CheckKey, Outcome>;
