//! The integration tests, in one binary to keep builds short. They drive the real `dataforge`.

mod catalog;
mod critmin;
mod demo;
mod docs;
mod double;
mod drift;
mod files;
mod llm;
mod metadata_files;
mod settings;
mod mcp;
mod sources;
mod state;
mod support;
mod watch;
