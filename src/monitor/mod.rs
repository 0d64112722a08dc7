//! Judges the data behind models. No I/O, no async and no clock: the time is an argument.

pub mod drift;
