//! The integration tests, in one binary to keep builds short. They drive the real `dataforge`.

mod critmin;
mod catalog;
mod drift;
mod files;
mod sources;
mod support;
