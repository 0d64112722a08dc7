//! Reads and writes our incidents in the catalog, each exactly once.
//!
//! An incident is created under a numbered URN, so a retry meets itself. A token that may not do
//! that falls back on `raiseIncident`, which picks a random URN. Only this module knows which.

mod read;
mod write;

pub use self::{
    read::{IncidentStore, StoredCheck},
    write::{Applied, Verb, Write},
};
