//! Metrics measured on labelled rows.

mod breakdown;
mod classes;
mod counter;
mod errors;
mod join;
mod measured;
mod period;
mod ranking;
mod skew;
mod tally;

pub use self::breakdown::Breakdown;
pub use self::counter::{Counter, Counts, Days, Segment};
pub use self::join::{KeyRange, LabelIndex, LabelIndexBuilder, SampleJoin};
pub use self::{measured::Measured, period::Step, skew::Skew, tally::Tally};
