//! The catalog suite. It runs on metadata files, or on the server that `DATAFORGE_TEST_GMS_URL`
//! names. That server must be a throwaway: the suite scans all its models and deletes its incidents.

mod cadence;
mod connectors;
mod coverage;
mod distribution;
mod freshness;
mod init;
mod lifecycle;
mod notify;
mod on_call;
mod people;
mod profiles;
mod replay;
mod rolling;
mod root_cause;
pub mod rows;
mod schema;
mod segments;
mod siblings;
mod storms;
mod two_states;
mod volume;
mod walk;

use crate::support::world::World;

/// One table under one model, scanned once while healthy.
fn watched() -> (World, String, String) {
    let mut world = World::new();
    let orders = world.table("orders");
    let model = world.model("churn", &[&orders]);
    assert_eq!(world.scan().code, 0);
    (world, orders, model)
}
