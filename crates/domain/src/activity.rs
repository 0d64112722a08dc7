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
    /// Brings no new data, as a read, a compaction, a deletion or a change of the definition.
    Upkeep,
}

/// Words in a custom operation type that bring data, whatever else it says.
const WRITE_WORDS: &str =
    "APPEND COPY CREATE INSERT LOAD MERGE OVERWRITE REPLACE UPDATE UPSERT WRITE";
/// Words in the custom operation types, Delta Lake's above all, that bring none.
const UPKEEP_WORDS: &str = "ANALYZE CLUSTER COMPACT COMPACTION DELETE DESCRIBE EXPIRE EXPORT FSCK \
    GRANT OPTIMIZE QUERY READ REORG REVOKE REWRITE SELECT SHOW TRUNCATE UNLOAD VACUUM";
/// Words that make it a change of the definition, even after `CREATE`, `REPLACE` or `UPDATE`.
const DEFINITION_WORDS: &str = "ALTER COLUMN COLUMNS COMMENT CONSTRAINT DROP INDEX METADATA \
    PROTOCOL STATISTICS TBLPROPERTIES";

impl OperationKind {
    /// Classifies DataHub's `operationType` and `customOperationType`.
    pub fn of(name: &str, custom: Option<&str>) -> Self {
        let custom = custom.unwrap_or_default().to_uppercase();
        let says = |listed: &str| {
            let mut words = custom.split(|c: char| !c.is_alphabetic());
            words.any(|word| listed.split(' ').any(|known| known == word))
        };
        match name {
            "INSERT" => Self::Insert,
            "ALTER" | "DELETE" | "DROP" => Self::Upkeep,
            "CUSTOM" if says(DEFINITION_WORDS) => Self::Upkeep,
            "CUSTOM" if says(UPKEEP_WORDS) && !says(WRITE_WORDS) => Self::Upkeep,
            _ => Self::Write,
        }
    }
}

impl Operation {
    /// A job that runs and loads no row leaves the table as stale as it was.
    pub fn brings_data(&self) -> bool {
        self.kind != OperationKind::Upkeep && self.rows != Some(0)
    }
}
