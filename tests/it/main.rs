//! The integration tests, in one binary to keep builds short. They drive the real `dataforge`.

mod catalog;
mod critmin;
mod docs;
mod drift;
mod files;
mod sources;
mod support;
