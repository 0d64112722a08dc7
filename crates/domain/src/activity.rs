//! What the catalog has heard happen to a dataset.

use jiff::Timestamp;

#[derive(Clone, Debug, Default)]
pub struct Activity {
    /// Newest first.
    pub operations: Vec<Operation>,
    /// When the newest `datasetProfile` was taken.
    pub last_profiled: Option<Timestamp>,
}

/// Times are as the catalog holds them: a producer may have used the wrong unit.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub kind: OperationKind,
    pub happened_millis: i64,
    pub reported_millis: i64,
    pub rows: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperationKind {
    Insert,
    /// Any other change to the rows.
    Write,
    /// Changes the table but brings no data.
    Upkeep,
}

/// Words in the custom operation types, Delta Lake's above all, that leave the rows as they were.
const UPKEEP_WORDS: [&str; 10] = [
    "ALTER",
    "DROP",
    "COLUMN",
    "COMMENT",
    "CONSTRAINT",
    "GRANT",
    "OPTIMIZE",
    "PROTOCOL",
    "TBLPROPERTIES",
    "VACUUM",
];

impl OperationKind {
    /// Classifies DataHub's `operationType` and `customOperationType`.
    pub fn of(name: &str, custom: Option<&str>) -> Self {
        let custom = custom.unwrap_or_default().to_uppercase();
        match name {
            "INSERT" => Self::Insert,
            "ALTER" | "DROP" => Self::Upkeep,
            "CUSTOM" if UPKEEP_WORDS.iter().any(|word| custom.contains(word)) => Self::Upkeep,
            _ => Self::Write,
        }
    }
}
