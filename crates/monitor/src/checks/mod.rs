//! The checks. Each is one folder, and one line in [`standard`].

pub mod distribution;
pub mod freshness;
pub mod performance;
pub mod prediction;
pub mod schema;
mod serving;
pub mod skew;
pub mod volume;

use crate::plugin::Registry;

pub fn standard() -> Registry {
    Registry::default()
        .with::<freshness::Freshness>()
        .with::<schema::SchemaCheck>()
        .with::<distribution::Distribution>()
        .with::<volume::Volume>()
        .with::<skew::Skew>()
        .with::<performance::Performance>()
        .with::<prediction::Prediction>()
}
