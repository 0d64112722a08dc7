//! `/api/v1`: JSON over the same use cases as the command line.

mod problem;

pub use self::problem::Problem;
