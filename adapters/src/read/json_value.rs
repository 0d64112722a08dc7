//! One cell of an Arrow array as JSON, for the few rows that are looked at one by one.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, downcast_dictionary_array, downcast_integer_array};
use arrow_schema::DataType;
use jiff::Timestamp;
use serde_json::Value;

use super::arrow::{micros_per_unit, to_micros};
use crate::error::Fault;

/// Dates and timestamps become RFC 3339 text, and bytes a list of numbers. Decimals, infinities and
/// NaN, which JSON's numbers cannot hold, become text. A struct leaves out its nulls.
pub(crate) fn json_value(array: &dyn Array, row: usize) -> Result<Value, Fault> {
    use DataType::*;
    if array.is_null(row) {
        return Ok(Value::Null);
    }
    let float = |x: f64| match x.is_finite() {
        true => Value::from(x),
        false => x.to_string().into(),
    };
    if let Some(unit) = micros_per_unit(array.data_type()) {
        let data = array.to_data();
        let ticks = match array.data_type() {
            Date32 => data.buffer::<i32>(0)[row].into(),
            _ => data.buffer::<i64>(0)[row],
        };
        return Ok(time_text(to_micros(ticks, unit)).into());
    }
    Ok(downcast_integer_array!(
        array => array.value(row).into(),
        Null => Value::Null,
        Boolean => array.as_boolean().value(row).into(),
        Float32 => float(array.as_primitive::<Float32Type>().value(row).into()),
        Float64 => float(array.as_primitive::<Float64Type>().value(row)),
        Decimal32(..) => array.as_primitive::<Decimal32Type>().value_as_string(row).into(),
        Decimal64(..) => array.as_primitive::<Decimal64Type>().value_as_string(row).into(),
        Decimal128(..) => array.as_primitive::<Decimal128Type>().value_as_string(row).into(),
        Decimal256(..) => array.as_primitive::<Decimal256Type>().value_as_string(row).into(),
        Utf8 => array.as_string::<i32>().value(row).into(),
        LargeUtf8 => array.as_string::<i64>().value(row).into(),
        Utf8View => array.as_string_view().value(row).into(),
        Binary => array.as_binary::<i32>().value(row).into(),
        LargeBinary => array.as_binary::<i64>().value(row).into(),
        BinaryView => array.as_binary_view().value(row).into(),
        FixedSizeBinary(_) => array.as_fixed_size_binary().value(row).into(),
        List(_) => list(&array.as_list::<i32>().value(row))?,
        LargeList(_) => list(&array.as_list::<i64>().value(row))?,
        Map(..) => {
            let entries = array.as_map().value(row);
            let entry = |at| {
                let key = json_value(entries.column(0), at)?;
                let key = key.as_str().unwrap_or_default().to_owned();
                Ok((key, json_value(entries.column(1), at)?))
            };
            (0..entries.len()).map(entry).collect::<Result<_, Fault>>()?
        }
        Struct(fields) => {
            let mut object = serde_json::Map::new();
            for (field, column) in fields.iter().zip(array.as_struct().columns()) {
                let value = json_value(column, row)?;
                if !value.is_null() {
                    object.insert(field.name().clone(), value);
                }
            }
            object.into()
        }
        _ => downcast_dictionary_array!(
            array => json_value(array.values(), array.key(row).unwrap_or_default())?,
            other => return Err(format!("a value of type {other} is not supported here").into()),
        ),
    ))
}

fn list(items: &dyn Array) -> Result<Value, Fault> {
    (0..items.len()).map(|at| json_value(items, at)).collect()
}

/// Microseconds since 1970 as RFC 3339, or as their digits if they are beyond the year 9999.
pub(crate) fn time_text(micros: i64) -> String {
    Timestamp::from_microsecond(micros).map_or_else(|_| micros.to_string(), |time| time.to_string())
}
