//! Stands in for `driver` in a build without the feature `warehouses`.

use super::connection::{Event, Failure};

pub(super) enum Driver {}

pub(super) enum Connection {}

impl Driver {
    pub fn load(_: &str) -> Result<Self, String> {
        Err("this build of dataforge lacks the feature `warehouses`; build it with --features warehouses".into())
    }

    pub fn connect(
        self,
        _: Vec<(String, String)>,
        _: Vec<(&'static str, i64)>,
    ) -> Result<Connection, String> {
        match self {}
    }
}

impl Connection {
    pub fn run(&mut self, _: &str, _: impl Fn(Event) -> bool) -> Result<(), Failure> {
        match *self {}
    }
}
