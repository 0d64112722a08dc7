//! Runs the registered checks, and does the reading that they ask for.

mod catalog_history;
mod evaluator;
mod model_log;
mod replay_cache;
mod results;
mod single;
mod sources;
mod subject_run;
mod survey;

pub use self::replay_cache::ReplayCache;
pub use self::{
    evaluator::Evaluator,
    results::{CheckResults, Warning},
    single::SingleSubject,
    sources::SlowReads,
    subject_run::{Target, Task},
};
