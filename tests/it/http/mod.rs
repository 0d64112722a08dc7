//! `watch` as a service.

mod accept;
mod access;
mod api;
pub mod console;
mod dependencies;
mod logs;
pub mod openapi;
mod proposals;

use crate::support::world::World;

/// One model, whose table is late.
fn stale_world() -> World {
    let mut world = World::on_files();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.modified(&orders, 30);
    world
}
