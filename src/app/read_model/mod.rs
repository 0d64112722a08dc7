//! The read model: what the last passes found, kept in the state for the console and the API.
//!
//! Reading it never calls the catalog and never waits for a pass, so any replica can serve it.
//! A model is never shown as ok once a pass has failed, or it has missed its passes.

mod cache;
mod docs;
mod history;
mod lists;
mod model;
mod past;
mod performance;
mod recheck;
mod records;
mod root_causes;
mod save;
mod search;

pub use self::{
    cache::Cache,
    docs::{DocSummary, Docs, docs},
    history::{Event, history, history_of, history_of_fault},
    lists::{
        Counts, IncidentQuery, ModelQuery, Overview, Page, Paging, faults_by_id, incident,
        incidents, is_whole_and_recent, models, overview,
    },
    model::{ModelDetail, asset, model, models_reaching},
    past::{PastIncident, PastIncidents, past_incidents},
    performance::{ModelPerformance, model_metrics, performance},
    recheck::recheck,
    records::{
        CheckCoverage, CheckState, CommonGap, Coverage, Failure, ModelSummary, Node, RootCause,
    },
};
pub(super) use self::{
    docs::{note_docs_failure, save_docs, update_docs},
    save::{node, note_failure, save},
};
