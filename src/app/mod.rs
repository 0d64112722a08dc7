//! The use cases, which every entry point shares.

pub mod drift;
