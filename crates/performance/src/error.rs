//! Why some rows cannot be measured or learned from. No message holds a value from the data.

use dataforge_domain::{text::code, words::count};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unusable {
    #[error("it has no column {}", code(.0))]
    NoColumn(String),
    #[error("{} is null in every row", code(.0))]
    AllNull(String),
    #[error("{} must hold numbers", code(.0))]
    NotNumbers(String),
    #[error("{} holds times, so it cannot be the label", code(.0))]
    TimesAsLabel(String),
    #[error("{} holds times; join on a column of numbers or text", code(.0))]
    TimesAsKey(String),
    #[error("{} holds times; a version must be a number or text", code(.0))]
    TimesAsVersion(String),
    #[error(
        "{} is outside 0 to 1 in {} rows; a classifier's scores must be probabilities",
        code(.column),
        count(*.rows)
    )]
    NotProbabilities { column: String, rows: u64 },
    #[error("{} holds only one class, and at least two are needed", code(.0))]
    OneClass(String),
    #[error(
        "{} holds {} classes, which does not fit {columns} prediction column(s); \
         give one column for each class",
        code(.label),
        count(*.classes as u64)
    )]
    ClassCount {
        label: String,
        classes: usize,
        columns: usize,
    },
    #[error("{0} classes are more than the limit of {limit}", limit = crate::target::MOST_CLASSES)]
    TooManyClasses(usize),
    #[error("{} holds none of the class that was named number {place}", code(.label))]
    NoSuchClass { label: String, place: usize },
    #[error(
        "{} holds a class that the reference lacks in {} rows",
        code(.label),
        count(*.rows)
    )]
    UnknownClass { label: String, rows: u64 },
    #[error("too few rows: {found} {what}, and at least {needed} are needed")]
    TooFewRows {
        found: usize,
        needed: usize,
        what: &'static str,
    },
    #[error("its reference has too few labelled rows to learn from")]
    SmallReference,
    #[error("some keys are repeated with different labels ({} times)", count(*.0))]
    RepeatedKeys(u64),
    #[error("the segment {} has over {limit} values", code(.column))]
    TooManySegments { column: String, limit: usize },
    #[error("the two sets of counts are of different kinds of model")]
    OtherTask,
}

impl Unusable {
    /// `what` says which rows were counted, such as "have a prediction".
    pub(crate) fn unless_enough(
        found: usize,
        needed: usize,
        what: &'static str,
    ) -> Result<(), Self> {
        if found < needed {
            return Err(Self::TooFewRows {
                found,
                needed,
                what,
            });
        }
        Ok(())
    }
}
