//! dataforge watches the data behind every ML model in DataHub.
//!
//! Imports run one way: entry points, then `app`, then the judges and the edges, then `domain`.

pub mod app;
pub mod catalog;
pub mod cli;
pub mod config;
pub mod docs;
pub mod domain;
pub mod github;
pub mod guardian;
pub mod http;
pub mod llm;
pub mod mcp;
pub mod monitor;
pub mod notify;
pub mod store;
pub mod text_file;
pub mod together;

pub use dataforge_adapters::retry;
