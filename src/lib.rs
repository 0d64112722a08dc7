//! dataforge watches the data behind every ML model in DataHub.
//!
//! Imports run one way: entry points, then `app`, then the edges. The judges (`monitor`,
//! `performance`, `docs` and `guardian`) and the vocabulary (`domain`) are crates under `crates/`,
//! and do no I/O.

pub mod app;
pub mod catalog;
mod chart;
pub mod cli;
mod concurrent;
pub mod config;
mod github;
pub mod http;
mod llm;
mod mcp;
mod notify;
mod signature;
mod spelling;
pub mod store;
mod text_file;

pub use dataforge_adapters::retry;
pub use dataforge_docs as docs;
pub use dataforge_domain as domain;
pub use dataforge_guardian as guardian;
pub use dataforge_monitor as monitor;
pub use dataforge_performance as performance;
