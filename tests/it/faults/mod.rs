//! What docs/faults.md promises: dataforge is broken on purpose, and must stay right or say that it cannot.

mod clock;
mod console;
mod process;
mod relay;
mod simulation;
mod state;

use self::relay::Relay;
use crate::support::{background::Background, world::World};

/// One table under one model on a server, scanned once while healthy.
fn watched() -> (World, Relay, String) {
    let mut world = World::on_hub();
    let (relay, orders) = (Relay::before(&mut world), world.table("orders"));
    world.model("churn", &[&orders]);
    assert_eq!(world.scan().code, 0);
    (world, relay, orders)
}

fn watch(world: &World, interval: &str) -> Background {
    Background::start(world.command(&[
        "watch",
        "--format",
        "json",
        "--listen",
        "127.0.0.1:0",
        "--interval",
        interval,
    ]))
}
