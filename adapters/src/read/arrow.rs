//! Reads cells from Arrow arrays of any type. The fields of a struct become columns.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, RecordBatch, make_array};
use arrow_schema::{ArrowError, DataType, Schema, TimeUnit};

use super::convert::{doubles, texts, ticks, unpacked};
use super::text::{Decimal, TimeNumbers, read_plain, read_strings, time_of, time_of_number};
use super::{
    Batch, Cells, DateOrder, Field, Header, Kind, Misfit, NO_TIME, Reading, Take, dates_of_text,
    relative,
};
use crate::error::Fault;
use crate::limits::{TooLarge, check_columns, check_nesting};

pub(super) struct ArrowBatch {
    pub header: Arc<Header>,
    /// One for each field of the header; `None` where the column was not read.
    pub columns: Vec<Option<ArrayRef>>,
    pub rows: usize,
}

/// The schema's columns with their types, in the order of [`flatten`].
pub(super) fn leaves(schema: &Schema) -> Result<Vec<(String, &DataType)>, TooLarge> {
    let mut found = Vec::new();
    let mut open = vec![(String::new(), schema.fields().iter())];
    while let Some((parent, fields)) = open.last_mut() {
        let Some(field) = fields.next() else {
            open.pop();
            continue;
        };
        let name = format!("{parent}{}", field.name());
        if let DataType::Struct(children) = field.data_type() {
            check_nesting(open.len(), name.len())?;
            open.push((name + ".", children.iter()));
        } else {
            found.push((name, field.data_type()));
            check_columns(found.len())?;
        }
    }
    Ok(found)
}

pub(super) fn header_of(schema: &Schema) -> Result<Arc<Header>, TooLarge> {
    let field = |(name, leaf): (String, &DataType)| Field {
        declared: Some(type_name(leaf)),
        skipped: kind_of(leaf).err(),
        ..Field::new(&name)
    };
    Ok(Header::new(
        leaves(schema)?.into_iter().map(field).collect(),
    ))
}

/// The batch's columns, each null wherever a struct around it is.
pub(super) fn flatten(batch: &RecordBatch) -> Result<Vec<ArrayRef>, ArrowError> {
    fn push(array: &ArrayRef, out: &mut Vec<ArrayRef>) -> Result<(), ArrowError> {
        let Some(parent) = array.as_struct_opt() else {
            out.push(array.clone());
            return Ok(());
        };
        parent
            .columns()
            .iter()
            .try_for_each(|child| match parent.nulls() {
                Some(nulls)
                    if !matches!(
                        child.data_type(),
                        DataType::Null | DataType::Union(..) | DataType::RunEndEncoded(..)
                    ) =>
                {
                    let valid = child
                        .nulls()
                        .map_or(nulls.inner().clone(), |own| own.inner() & nulls.inner());
                    push(
                        &make_array(
                            child
                                .to_data()
                                .into_builder()
                                .nulls(Some(valid.into()))
                                .build()?,
                        ),
                        out,
                    )
                }
                _ => push(child, out),
            })
    }
    let mut columns = Vec::new();
    batch
        .columns()
        .iter()
        .try_for_each(|column| push(column, &mut columns))?;
    Ok(columns)
}

/// The kind of a type's values, or why they cannot be counted. Text may yet turn out to be times.
pub(super) fn kind_of(data_type: &DataType) -> Result<Kind, &'static str> {
    use DataType::*;
    match data_type {
        Null => Ok(Kind::Empty),
        Boolean => Ok(Kind::Boolean),
        Duration(_) => Ok(Kind::Number),
        number if number.is_numeric() => Ok(Kind::Number),
        Timestamp(..) | Date32 | Date64 | Time32(_) | Time64(_) => Ok(Kind::Time),
        Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => {
            Ok(Kind::Text)
        }
        Dictionary(_, values) => kind_of(values),
        RunEndEncoded(_, values) => kind_of(values.data_type()),
        Interval(_) => Err("it holds calendar intervals"),
        Union(..) | Struct(_) => Err("it holds values of several types"),
        _ => Ok(Kind::Nested),
    }
}

pub(crate) fn type_name(data_type: &DataType) -> String {
    use DataType::*;
    match data_type {
        Utf8 | LargeUtf8 | Utf8View => "string".into(),
        FixedSizeBinary(16) => "uuid".into(),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "binary".into(),
        Timestamp(..) => "timestamp".into(),
        Date32 | Date64 => "date".into(),
        Time32(_) | Time64(_) => "time".into(),
        Map(..) => "map".into(),
        List(_) | LargeList(_) | FixedSizeList(..) | ListView(_) | LargeListView(_) => {
            "list".into()
        }
        Dictionary(_, values) => type_name(values),
        RunEndEncoded(_, values) => type_name(values.data_type()),
        other => other.to_string().to_lowercase(),
    }
}

/// Microseconds in one unit of a date or timestamp, as a fraction.
pub(crate) fn micros_per_unit(data_type: &DataType) -> Option<(i64, i64)> {
    match data_type {
        DataType::Date32 => Some((86_400_000_000, 1)),
        DataType::Timestamp(TimeUnit::Second, _) => Some((1_000_000, 1)),
        DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Date64 => Some((1000, 1)),
        DataType::Timestamp(TimeUnit::Microsecond, _) => Some((1, 1)),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => Some((1, 1000)),
        _ => None,
    }
}

pub(crate) fn to_micros(value: i64, (times, per): (i64, i64)) -> i64 {
    if per == 1 {
        value.saturating_mul(times).max(NO_TIME + 1)
    } else {
        value.div_euclid(per)
    }
}

impl From<ArrowError> for Misfit {
    fn from(error: ArrowError) -> Self {
        Self::Fault(error.into())
    }
}

impl Batch for ArrowBatch {
    fn header(&self) -> &Arc<Header> {
        &self.header
    }

    fn rows(&self) -> usize {
        self.rows
    }

    fn read(
        &self,
        column: usize,
        reading: &Reading,
        rows: &[u32],
        take: Take,
    ) -> Result<(), Misfit> {
        let Some(array) = &self.columns[column] else {
            return Ok(());
        };
        let array = unpacked(array)?;
        let present: Vec<u32>;
        let rows = match array.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => {
                present = rows
                    .iter()
                    .copied()
                    .filter(|&row| nulls.is_valid(row as usize))
                    .collect();
                &present
            }
            None => rows,
        };
        let Ok(kind) = kind_of(array.data_type()) else {
            return Ok(());
        };
        let is_other_kind = kind != reading.expected && kind != Kind::Nested;
        match (kind, reading.kind) {
            _ if rows.is_empty() => {}
            (_, Kind::Nested) => take(Cells::Present(rows.len()), rows),
            (Kind::Nested, _) => return Err(Misfit::Found(kind)),
            (Kind::Number, Kind::Time) if reading.time_numbers != TimeNumbers::None => {
                let numbers = numbers(&array, rows, 0.0)?;
                if !numbers
                    .iter()
                    .all(|&x| x.is_nan() || reading.time_numbers.includes(x))
                {
                    return Err(Misfit::Found(kind));
                }
                let present = without_nan(&array, rows)?;
                take(Cells::Present(present.len()), &present);
            }
            // A duration under a day is written as a time of day is.
            (Kind::Number, Kind::Empty | Kind::Time)
                if reading.is_loose
                    && reading.expected == Kind::Time
                    && matches!(array.data_type(), DataType::Duration(_)) =>
            {
                match reading.kind {
                    Kind::Time => take(Cells::Present(rows.len()), rows),
                    _ => return Err(Misfit::Found(Kind::Time)),
                }
            }
            (_, other) if reading.is_loose && is_other_kind && other != Kind::Text => {
                let text = texts(&array)?;
                let text = text.as_string_view();
                let cell = |row| {
                    if text.is_valid(row) {
                        text.value(row).as_bytes()
                    } else {
                        b""
                    }
                };
                return read_plain(
                    rows,
                    cell,
                    || None,
                    |_| false,
                    Decimal::Point,
                    reading,
                    take,
                );
            }
            (Kind::Text, _) => return strings(&array, reading, rows, take),
            (Kind::Number, Kind::Number) => take(
                Cells::Numbers(&numbers(&array, rows, reading.origin)?),
                rows,
            ),
            (Kind::Time, Kind::Time) => take(Cells::Present(rows.len()), rows),
            (Kind::Boolean, Kind::Boolean) => {
                let flags = array.as_boolean();
                let label = |&row: &u32| {
                    if flags.value(row as usize) {
                        &b"true"[..]
                    } else {
                        b"false"
                    }
                };
                take(
                    Cells::Labels(&rows.iter().map(label).collect::<Vec<_>>()),
                    rows,
                );
            }
            (_, Kind::Text) => {
                return strings(&texts(&array)?, reading, &without_nan(&array, rows)?, take);
            }
            // NaN is missing, so it fits a column of any kind.
            (Kind::Number, _) if numbers(&array, rows, 0.0)?.iter().all(|x| x.is_nan()) => {}
            _ => return Err(Misfit::Found(kind)),
        }
        Ok(())
    }

    fn dates(&self, column: usize, rows: &[u32]) -> Vec<i64> {
        let typed = || {
            let array = unpacked(self.columns[column].as_ref()?).ok()?;
            let unit = micros_per_unit(array.data_type())?;
            let raw = ticks(&array);
            Some(
                rows.iter()
                    .map(|&row| to_micros(raw.value(row as usize), unit))
                    .collect(),
            )
        };
        typed().unwrap_or_else(|| dates_of_text(self, column, rows))
    }

    fn times(&self, column: usize, order: DateOrder) -> Result<Vec<i64>, Fault> {
        let Some(array) = &self.columns[column] else {
            return Err("the time column holds lists".into());
        };
        let array = unpacked(array)?;
        if let Some(unit) = micros_per_unit(array.data_type()) {
            return Ok(ticks(&array)
                .iter()
                .map(|value| value.map_or(NO_TIME, |value| to_micros(value, unit)))
                .collect());
        }
        match kind_of(array.data_type()) {
            Ok(Kind::Empty) => Ok(vec![NO_TIME; self.rows]),
            Ok(Kind::Number) => doubles(&array)?
                .iter()
                .map(|x| time_of_number(x.unwrap_or(f64::NAN)))
                .collect(),
            Ok(Kind::Text) => {
                let raw = texts(&array)?;
                raw.as_string_view()
                    .iter()
                    .map(|text| time_of(text.unwrap_or_default().as_bytes(), order))
                    .collect()
            }
            _ => Err(format!(
                "the time column is of type {}, which has no date",
                type_name(array.data_type())
            )
            .into()),
        }
    }
}

fn without_nan(array: &ArrayRef, rows: &[u32]) -> Result<Vec<u32>, ArrowError> {
    if !array.data_type().is_floating() {
        return Ok(rows.to_vec());
    }
    let cells = rows.iter().zip(numbers(array, rows, 0.0)?);
    Ok(cells
        .filter(|(_, x)| !x.is_nan())
        .map(|(&row, _)| row)
        .collect())
}

/// A UUID as text formats and databases spell it.
pub(crate) fn hyphenated(bytes: &[u8]) -> [u8; 36] {
    let mut text = [b'-'; 36];
    let places = (0..36).filter(|place| ![8, 13, 18, 23].contains(place));
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    for (place, digit) in places.zip(digits) {
        text[place] = b"0123456789abcdef"[usize::from(digit)];
    }
    text
}

fn strings(array: &ArrayRef, reading: &Reading, rows: &[u32], take: Take) -> Result<(), Misfit> {
    macro_rules! read {
        ($array:expr) => {{
            let array = $array;
            read_strings(rows, |row| array.value(row).as_ref(), reading, take)
        }};
    }
    match array.data_type() {
        DataType::Utf8 => read!(array.as_string::<i32>()),
        DataType::LargeUtf8 => read!(array.as_string::<i64>()),
        DataType::Utf8View => read!(array.as_string_view()),
        DataType::Binary => read!(array.as_binary::<i32>()),
        DataType::LargeBinary => read!(array.as_binary::<i64>()),
        DataType::BinaryView => read!(array.as_binary_view()),
        DataType::FixedSizeBinary(16) if !reading.has_raw_uuids => {
            let uuids = array.as_fixed_size_binary();
            let texts: Vec<_> = (0..uuids.len())
                .map(|row| hyphenated(uuids.value(row)))
                .collect();
            read_strings(rows, |row| &texts[row][..], reading, take)
        }
        _ => read!(array.as_fixed_size_binary()),
    }
}

fn numbers(array: &ArrayRef, rows: &[u32], origin: f64) -> Result<Vec<f64>, ArrowError> {
    fn pick<T: ArrowPrimitiveType>(
        array: &dyn Array,
        rows: &[u32],
        convert: impl Fn(T::Native) -> f64,
    ) -> Vec<f64> {
        let values = array.as_primitive::<T>().values();
        rows.iter()
            .map(|&row| convert(values[row as usize]))
            .collect()
    }
    Ok(match array.data_type() {
        DataType::Int64 if origin != 0.0 => {
            pick::<Int64Type>(array, rows, |x| relative(x.into(), origin))
        }
        DataType::UInt64 if origin != 0.0 => {
            pick::<UInt64Type>(array, rows, |x| relative(x.into(), origin))
        }
        DataType::Decimal128(_, 0) => pick::<Decimal128Type>(array, rows, |x| relative(x, origin)),
        DataType::Duration(unit) => {
            let per_second = match unit {
                TimeUnit::Second => 1.0,
                TimeUnit::Millisecond => 1e3,
                TimeUnit::Microsecond => 1e6,
                TimeUnit::Nanosecond => 1e9,
            };
            pick::<Int64Type>(&ticks(array), rows, |x| x as f64 / per_second - origin)
        }
        _ => pick::<Float64Type>(&doubles(array)?, rows, |x| x - origin),
    })
}
