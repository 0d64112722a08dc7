//! The checks. Each is one folder, and one line in [`standard`].

pub mod distribution;
pub mod freshness;
pub mod schema;
pub mod volume;

use crate::plugin::Registry;

pub fn standard() -> Registry {
    Registry::default()
        .with::<freshness::Freshness>()
        .with::<schema::SchemaCheck>()
        .with::<distribution::Distribution>()
        .with::<volume::Volume>()
}
