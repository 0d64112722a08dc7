//! Copies a SQLite table's rows into Arrow batches.
//!
//! SQLite lets any cell hold any type. Each column is copied as the narrowest kind that has fitted
//! so far, and a copy during which a column had to widen is made again.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::{
    BooleanBuilder, Float64Builder, Int64Builder, StringBuilder, TimestampMicrosecondBuilder,
};
use arrow_array::{ArrayRef, RecordBatch};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Rows};

use crate::background::check_wanted;
use crate::error::Fault;
use crate::profile::{find_name, require_time_column};
use crate::read::{DateOrder, NO_TIME, time_of, time_of_number};
use crate::sql::names::quoted;
use crate::{Error, Request, Table, Values};

const CELLS_PER_BATCH: usize = 128 << 10;
const MOST_TEXT_PER_BATCH: usize = 16 << 20;

/// The columns to copy: those that are `wanted` and the time column. If one of them is missing,
/// all, so that the error can list them.
fn select_list(names: &[String], wanted: Option<&[String]>, request: &Request) -> Option<String> {
    let position = |name: &String| find_name(names.iter().map(String::as_str), name.trim());
    let wanted = wanted?.iter().chain(&request.time_column);
    let positions: BTreeSet<usize> = wanted.map(position).collect::<Option<_>>()?;
    let list: Vec<_> = positions.iter().map(|&i| quoted(&names[i])).collect();
    (!list.is_empty()).then(|| list.join(", "))
}

/// `name` is the source's, for messages.
pub(super) fn copy(
    connection: &Connection,
    table: &str,
    name: &str,
    request: &Request,
    columns: Option<&[String]>,
) -> Result<Table, Fault> {
    let table = quoted(table);
    let mut statement = connection.prepare(&format!("SELECT * FROM {table}"))?;
    let mut names: Vec<String> = statement.column_names().map(str::to_owned).collect();
    if let Some(list) = select_list(&names, columns, request) {
        statement = connection.prepare(&format!("SELECT {list} FROM {table}"))?;
        names = statement.column_names().map(str::to_owned).collect();
    }
    let position = |column| require_time_column(name, names.iter().map(String::as_str), column);
    let time = request.time_column.as_deref().map(position).transpose()?;
    let range = request
        .range
        .map(|range| range.start.as_microsecond()..range.end.as_microsecond());
    let declared = statement.columns().enumerate().map(|(i, column)| {
        let is_time = time == Some(i);
        let baseline = request
            .against
            .as_ref()
            .and_then(|profile| profile.column(column.name()));
        let cells = ColumnBuilder::first(
            column.decl_type().unwrap_or_default(),
            is_time,
            baseline.map(|column| &column.values),
        );
        (column.name().to_owned(), cells)
    });
    let mut copier = Copier {
        columns: declared.collect(),
        window: time.zip(range),
        widened: false,
    };
    // The first rows settle nearly every column, so that the whole table is seldom read twice.
    copier.batch(&mut statement.query([])?)?;
    loop {
        copier.widened = false;
        let mut rows = statement.query([])?;
        let schema = copier.finish()?.schema();
        let batches = std::iter::from_fn(|| {
            loop {
                match copier.batch(&mut rows) {
                    Ok(batch) if batch.num_rows() == 0 => return None,
                    Ok(_) if copier.widened => {}
                    batch => return Some(batch.map_err(|fault| Error::unreadable(name, fault))),
                }
            }
        });
        let copied = Table::from_batches(name, &schema, batches)?;
        if !copier.widened {
            return Ok(copied);
        }
    }
}

struct Copier {
    columns: Vec<(String, ColumnBuilder)>,
    /// The time column and the microseconds that are wanted.
    window: Option<(usize, Range<i64>)>,
    widened: bool,
}

impl Copier {
    /// The next batch, which is empty at the end of the rows. A column that widens loses its
    /// earlier cells, so once `widened` is set, batches are only good for their types.
    fn batch(&mut self, rows: &mut Rows) -> Result<RecordBatch, Fault> {
        check_wanted()?;
        let mut count = 0;
        let mut text = 0;
        while count * self.columns.len() < CELLS_PER_BATCH
            && text < MOST_TEXT_PER_BATCH
            && let Some(row) = rows.next()?
        {
            // A time that is unclear here is left for counting to settle or report.
            if let Some((column, range)) = &self.window
                && microseconds(row.get_ref(*column)?).is_some_and(|time| !range.contains(&time))
            {
                continue;
            }
            for (i, (_, cells)) in self.columns.iter_mut().enumerate() {
                let cell = row.get_ref(i)?;
                if let ValueRef::Text(bytes) = cell {
                    text += bytes.len();
                }
                while !cells.push(cell) {
                    *cells = cells.wider(cell);
                    (0..count).for_each(|_| _ = cells.push(ValueRef::Null));
                    self.widened = true;
                }
            }
            count += 1;
        }
        self.finish()
    }

    fn finish(&mut self) -> Result<RecordBatch, Fault> {
        let columns = self
            .columns
            .iter_mut()
            .map(|(name, cells)| (name.as_str(), cells.finish(), true));
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }
}

/// SQLite's own date functions take text, Unix time and Julian days.
fn microseconds(cell: ValueRef) -> Option<i64> {
    const JULIAN_1970: f64 = 2_440_587.5;
    match cell {
        ValueRef::Null => Some(NO_TIME),
        ValueRef::Text(text) => time_of(text, DateOrder::Unknown).ok(),
        ValueRef::Integer(number) => time_of_number(number as f64).ok(),
        ValueRef::Real(day @ 2e6..3e6) => {
            Some(((day - JULIAN_1970) * 86_400e3).round() as i64 * 1000)
        }
        ValueRef::Real(number) => time_of_number(number).ok(),
        ValueRef::Blob(_) => None,
    }
}

enum ColumnBuilder {
    Flags(BooleanBuilder),
    Times(TimestampMicrosecondBuilder),
    Integers(Int64Builder),
    Reals(Float64Builder),
    Text(StringBuilder),
}

impl ColumnBuilder {
    /// SQLite has neither booleans nor times; the declared type or the baseline says what was
    /// meant.
    fn first(declared: &str, is_time: bool, baseline: Option<&Values>) -> Self {
        let declares = |word| declared.to_uppercase().contains(word);
        let were_flags =
            matches!(baseline, Some(Values::Categorical(labels)) if labels.are_booleans());
        if is_time || declares("DATE") || declares("TIME") || baseline == Some(&Values::Temporal) {
            Self::Times(TimestampMicrosecondBuilder::new())
        } else if declares("BOOL") || were_flags {
            Self::Flags(BooleanBuilder::new())
        } else if declares("CHAR") || declares("TEXT") {
            Self::Text(StringBuilder::new())
        } else {
            Self::Integers(Int64Builder::new())
        }
    }

    fn wider(&self, cell: ValueRef) -> Self {
        match (self, cell) {
            (Self::Flags(_) | Self::Times(_), _) => Self::Integers(Int64Builder::new()),
            (Self::Integers(_), ValueRef::Real(_)) => Self::Reals(Float64Builder::new()),
            _ => Self::Text(StringBuilder::new()),
        }
    }

    /// Returns whether the cell fits. An import from CSV leaves empty text where a number is
    /// missing.
    fn push(&mut self, cell: ValueRef) -> bool {
        use ValueRef::*;
        match (self, cell) {
            (Self::Flags(flags), Null | Text(b"")) => flags.append_null(),
            (Self::Flags(flags), Integer(flag @ (0 | 1))) => flags.append_value(flag == 1),
            (Self::Times(times), cell) => match microseconds(cell) {
                Some(time) => times.append_option(Some(time).filter(|&time| time != NO_TIME)),
                None => return false,
            },
            (Self::Integers(numbers), Null | Text(b"")) => numbers.append_null(),
            (Self::Integers(numbers), Integer(number)) => numbers.append_value(number),
            (Self::Reals(numbers), Null | Text(b"")) => numbers.append_null(),
            (Self::Reals(numbers), Integer(number)) => numbers.append_value(number as f64),
            (Self::Reals(numbers), Real(number)) => numbers.append_value(number),
            (Self::Text(labels), Null) => labels.append_null(),
            (Self::Text(labels), Text(text)) => labels.append_value(String::from_utf8_lossy(text)),
            (Self::Text(labels), Integer(number)) => labels.append_value(number.to_string()),
            (Self::Text(labels), Real(number)) => labels.append_value(number.to_string()),
            (Self::Text(labels), Blob(bytes)) => {
                labels.append_value(format!("{:012x}", crate::label_key(bytes)))
            }
            _ => return false,
        }
        true
    }

    fn finish(&mut self) -> ArrayRef {
        match self {
            Self::Flags(flags) => Arc::new(flags.finish()),
            Self::Times(times) => Arc::new(times.finish()),
            Self::Integers(numbers) => Arc::new(numbers.finish()),
            Self::Reals(numbers) => Arc::new(numbers.finish()),
            Self::Text(labels) => Arc::new(labels.finish()),
        }
    }
}
