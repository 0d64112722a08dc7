//! Metrics measured on labelled rows.

mod breakdown;
mod classes;
mod counter;
mod errors;
mod label_index;
mod measured;
mod period;
mod ranking;
mod sample_join;
mod skew;
mod tally;

pub use self::counter::{Counter, Counts, Days, Segment};
pub use self::label_index::{KeyRange, LabelIndex, LabelIndexBuilder};
pub use self::sample_join::SampleJoin;
pub use self::{measured::Measured, period::Step, skew::Skew, tally::Tally};
