//! Tests that need the stand-in for DataHub that `DATAFORGE_TEST_DOUBLE` starts, to inject faults
//! or to load the public metadata files in `DATAFORGE_TEST_DATA`. `.ci/run` runs them.

mod agents;
mod docs;
mod faults;
mod guardian;
mod live;
mod versions;

use reqwest::Method;
use serde_json::Value;

use crate::support::world::World;

/// The GraphQL query that `docs/incidents.md` gives its readers.
fn documented_query() -> &'static str {
    let page = include_str!("../../../docs/incidents.md");
    let (_, rest) = page.split_once("```graphql").unwrap();
    rest.split_once("```").unwrap().0
}

impl World {
    fn inject(&self, fault: Value) {
        self.server().control(Method::POST, "faults", Some(fault));
    }

    /// Ends every fault, lets the indexes catch up, and clears the counts of requests and writes.
    fn calm(&self) {
        self.server().control(Method::POST, "flush", None);
        self.server().control(Method::POST, "reset", None);
    }

    /// Every write that the server was sent since `calm`, whatever came of it.
    fn writes_sent(&self) -> Vec<Value> {
        self.server()
            .control(Method::GET, "writes", None)
            .as_array()
            .unwrap()
            .clone()
    }
}
