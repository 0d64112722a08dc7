//! Why a source could not be read.

use std::cell::Cell;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::privacy::masked_path;

/// Every message stands alone: it names the file or source, and the cause. None holds a value
/// from the data; see [`Error::detail`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot read {name}: {cause}")]
    Unreadable {
        name: String,
        cause: String,
        detail: Option<Detail>,
    },
    #[error("{name} has no data files; expected Parquet, CSV, TSV, JSON or Arrow IPC")]
    NoFiles { name: String },
    #[error(
        "{name} has files of {format} table, which also hold deleted and replaced rows; name the \
         folder of one whole Delta or Iceberg table, or read it through Trino with a trino:// source"
    )]
    TableFormat { name: String, format: &'static str },
    #[error("{name} has no time column `{column}`; {}", describe_columns(columns))]
    NoTimeColumn {
        name: String,
        column: String,
        columns: Vec<String>,
    },
    #[error("{name} has no column `{column}`; {}", describe_columns(columns))]
    NoColumn {
        name: String,
        column: String,
        columns: Vec<String>,
    },
    #[error(
        "cannot read {name}: `{value}` in the time column could be day first or month first, \
         and the other dates do not settle it; write dates as YYYY-MM-DD"
    )]
    AmbiguousDate { name: String, value: String },
    #[error("cannot use the source {name}: {cause}")]
    Invalid { name: String, cause: String },
}

fn describe_columns(columns: &[String]) -> String {
    match columns {
        [] => "it is empty".to_owned(),
        _ => format!("its columns are {}", columns.join(", ")),
    }
}

/// Text that may hold values from the data. `Debug` leaves it out.
pub struct Detail(pub(crate) String);

impl fmt::Debug for Detail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("…")
    }
}

/// A cause with an [`Error::detail`].
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Detailed {
    pub cause: String,
    pub detail: Detail,
}

/// A cause that does not know its file's name yet.
pub(crate) type Fault = Box<dyn std::error::Error + Send + Sync>;

/// A date that needs the order of day and month to be known.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` could be day first or month first")]
pub(crate) struct UnorderedDate(pub String);

impl Error {
    pub fn unreadable(name: impl ToString, cause: impl ToString) -> Self {
        Self::Unreadable {
            name: name.to_string(),
            cause: cause.to_string(),
            detail: None,
        }
    }

    pub(crate) fn invalid(name: impl ToString, cause: impl ToString) -> Self {
        Self::Invalid {
            name: name.to_string(),
            cause: cause.to_string(),
        }
    }

    /// As [`Self::unreadable`], for a file that was found in a folder, whose path may hold values.
    pub(crate) fn unreadable_file(path: &str, cause: impl ToString) -> Self {
        let name = masked_path(path);
        Self::Unreadable {
            detail: (name != path).then(|| Detail(format!("the file is {path}"))),
            name,
            cause: cause.to_string(),
        }
    }

    /// What else is known, such as the end of a command's stderr. It may hold values from the data,
    /// so it is for the terminal alone.
    pub fn detail(&self) -> Option<&str> {
        match self {
            Self::Unreadable { detail, .. } => detail.as_ref().map(|detail| detail.0.as_str()),
            _ => None,
        }
    }

    /// `fault` itself if it is an `Error`, else its text as the cause.
    pub(crate) fn from_fault(name: impl ToString, fault: Fault) -> Self {
        match fault.downcast() {
            Ok(error) => *error,
            Err(fault) => Self::Unreadable {
                name: name.to_string(),
                cause: fault.to_string(),
                detail: fault.downcast::<Detailed>().ok().map(|fault| fault.detail),
            },
        }
    }
}

thread_local! {
    static DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `decode` on a file and names the file in its failure. The Parquet and Arrow decoders panic
/// on some corrupt input, so a panic is such a failure too, and is not printed.
pub(crate) fn decoding<T>(
    name: &str,
    decode: impl FnOnce() -> Result<T, Fault>,
) -> Result<T, Error> {
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !DECODING.get() {
                print(info);
            }
        }));
    });
    let outer = DECODING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    DECODING.set(outer);
    match outcome {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(fault)) => Err(match fault.downcast::<UnorderedDate>() {
            Ok(date) => Error::AmbiguousDate {
                name: masked_path(name),
                value: date.0,
            },
            Err(fault) => Error::unreadable_file(name, fault),
        }),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let detail = text
                .or(panic.downcast_ref::<&str>().copied())
                .unwrap_or("the decoder gave up");
            Err(Error::unreadable_file(
                name,
                format!("the file is corrupt ({detail})"),
            ))
        }
    }
}
