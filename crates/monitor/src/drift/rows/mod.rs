//! Finds what no column's own distribution shows, from a sample of whole rows on each side: a fault
//! in one segment, a segment that stopped arriving, a column that no longer agrees with the others,
//! and repeated rows.
//!
//! Every search works on bucket codes ([`coding`]) and passes the same three gates as a whole
//! column. Together they take one share of the comparison's false alarm rate.

mod attributes;
mod coding;
mod describe;
mod keys;
mod links;
mod moves;
mod relations;
mod repeats;
mod segments;
mod side;
mod stopped;
mod stored;
mod strata;
mod study;
mod suspects;

pub use side::{Rows, spread};
pub use stored::StoredRows;
pub use strata::Strata;

use super::{Comparison, Method};
use study::Study;

/// Adds what the rows show to a comparison of the same two sides' profiles. The columns in
/// `segments` are always searched for segments, and other likely ones are too.
pub fn inspect(comparison: &mut Comparison, reference: &Rows, current: &Rows, segments: &[String]) {
    if comparison.rule.method != Method::Default {
        return;
    }
    let mut study = Study::new(comparison, reference, current);
    attributes::excuse(&study, comparison);
    let keys = keys::likely(&study, comparison, segments);
    // Each search leaves out what those before it have explained.
    stopped::search(&mut study, &keys, comparison);
    relations::search(&study, &keys, comparison);
    segments::search(&study, &keys, comparison);
    comparison.repeated_rows = repeats::search(&study);
    comparison.update_status();
}

/// Searches the segments of one column again, in rows that [`Strata`] gathered for it. Call it
/// after [`inspect`], whose findings stand.
pub fn inspect_strata(comparison: &mut Comparison, reference: &Rows, current: &Rows, key: &str) {
    if comparison.rule.method != Method::Default {
        return;
    }
    let mut study = Study::new(comparison, reference, current);
    let keys = keys::named(&study, comparison, &[key.to_owned()]);
    stopped::search(&mut study, &keys, comparison);
    segments::search(&study, &keys, comparison);
    comparison.update_status();
}
