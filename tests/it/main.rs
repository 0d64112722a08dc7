//! The integration tests, in one binary to keep builds short. They drive the real `dataforge`.

mod board;
mod catalog;
mod critmin;
mod demo;
mod docs;
mod double;
mod drift;
mod faults;
mod files;
mod guardian;
mod http;
mod imports;
mod limits;
mod llm;
mod manual;
mod mcp;
mod metadata_files;
mod replicas;
mod same_rows;
mod services;
mod settings;
mod sources;
mod state;
mod stored;
mod support;
mod watch;
