//! Sources other than local files. `services` needs the servers that `.ci/sources` starts.

mod command;
mod lakes;
mod leaks;
pub mod mocks;
mod rows;
mod samples;
mod scan;
mod services;
mod settings;
mod sqlite;
mod warehouses;

use std::path::Path;

use dataforge_adapters::{Source, TimeRange};

fn source(text: &str) -> Source {
    Source::parse(text, Path::new("")).unwrap()
}

fn range(start: &str, end: &str) -> TimeRange {
    TimeRange {
        start: start.parse().unwrap(),
        end: end.parse().unwrap(),
    }
}
