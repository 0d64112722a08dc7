//! How well a model does: measured where there are labels, and estimated where there are none.
//!
//! [`Tally`] counts labelled rows. [`Learned`] is what a labelled reference teaches, and
//! [`Learned::estimate`] applies it to rows without labels. [`judge`] weighs the two.
//!
//! A score computed from broken input says little about its label. So an estimate first works out
//! what each row really was (`diagnose`), then what its label is likely to be (`estimate`), and
//! judges the logged score against that. `model` holds the parts that `learn` fits.

mod boost;
mod change;
mod diagnose;
mod error;
mod estimate;
mod expected;
mod learn;
mod measure;
mod metric;
mod model;
mod roles;
mod stats;
mod target;
mod verdict;
mod version;

pub use change::{Basis, MetricChange};
pub use diagnose::{Fault, Known};
pub use error::Unusable;
pub use estimate::{Cause, Context, Doubt, Estimate, Interval};
pub use measure::{
    Counter, Counts, Days, KeyRange, LabelIndex, LabelIndexBuilder, Measured, SampleJoin, Segment,
    Skew, Step, Tally,
};
pub use metric::{Metric, Metrics, Status};
pub use model::{FORMAT, Learned, LeftOut};
pub use roles::Roles;
pub use target::{Target, Task, label_value};
pub use verdict::{FEWEST_LABELS, MOSTLY_LABELLED, Verdict, judge, judge_estimate, judge_measured};
pub use version::Version;
