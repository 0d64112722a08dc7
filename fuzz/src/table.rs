//! Profiles bytes held in memory, and checks what holds of every profile.

use std::sync::Arc;
use std::{io, panic, process};

use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int32Array, RecordBatch, StringArray};
use dataforge_adapters::{Error, Object, Profile, Ranges, Request, Table, Values};

struct InMemory(Arc<Vec<u8>>);

impl Object for InMemory {
    fn name(&self) -> &str {
        "input"
    }

    fn open(&self) -> io::Result<Arc<dyn Ranges>> {
        Ok(self.0.clone())
    }
}

/// Counts on this thread alone. The readers turn a panic into an error, which is right for one in a
/// library's decoder, but one in their own code is a finding.
pub fn prepare() {
    rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .use_current_thread()
        .build_global()
        .unwrap();
    // The first read installs the readers' hook, which this one must come before.
    profile(b"a\n1\n", &Request::default()).unwrap();
    let readers = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if info
            .location()
            .is_some_and(|place| place.file().starts_with("adapters"))
        {
            eprintln!("{info}");
            process::abort();
        }
        readers(info);
    }));
}

/// The file lies in a partition, if `path` has one.
pub fn table(path: &str, bytes: &[u8]) -> Table {
    Table::new(
        "input",
        [(
            path.to_owned(),
            Arc::new(InMemory(Arc::new(bytes.to_vec()))) as _,
        )],
    )
    .unwrap()
}

pub fn profile(bytes: &[u8], request: &Request) -> Result<Profile, Error> {
    table("", bytes).profile(request).inspect(check)
}

/// Every row is counted once in every column.
fn check(profile: &Profile) {
    for column in &profile.columns {
        let present = match &column.values {
            Values::Numeric(numeric) => numeric.total(),
            Values::Categorical(labels) => labels.total(),
            Values::Empty => 0,
            Values::Temporal | Values::Nested | Values::Skipped { .. } => continue,
        };
        assert_eq!(
            present + column.nulls,
            profile.rows,
            "in column {:?}",
            column.name
        );
    }
}

pub fn timed(column: &str) -> Request {
    Request {
        time_column: Some(column.to_owned()),
        ..Request::default()
    }
}

/// A few rows of the common types, with nulls and repeats.
pub fn batch() -> RecordBatch {
    let rows = || (0..40).map(|i| (i % 7 > 0).then_some(i));
    let columns: [(&str, ArrayRef); 4] = [
        (
            "i",
            Arc::new(rows().map(|i| Some(i? % 11)).collect::<Int32Array>()),
        ),
        (
            "x",
            Arc::new(
                rows()
                    .map(|i| Some(f64::from(i? / 9)))
                    .collect::<Float64Array>(),
            ),
        ),
        (
            "s",
            Arc::new(
                rows()
                    .map(|i| Some(["a", "bb", ""][i? as usize % 3]))
                    .collect::<StringArray>(),
            ),
        ),
        (
            "b",
            Arc::new(rows().map(|i| Some(i? % 3 == 0)).collect::<BooleanArray>()),
        ),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}
