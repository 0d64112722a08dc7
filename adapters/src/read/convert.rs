//! The few conversions of Arrow arrays that counting needs.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, Float64Array, Int64Array, PrimitiveArray, StringViewArray, UInt64Array,
    downcast_integer_array, downcast_run_array, downcast_temporal_array,
};
use arrow_schema::{ArrowError, DataType, TimeUnit};
use arrow_select::take::take;

fn unsupported(data_type: &DataType) -> ArrowError {
    ArrowError::CastError(format!(
        "a column of type {data_type} cannot be read in this way"
    ))
}

/// Plain values in place of dictionary codes or runs.
pub(super) fn unpacked(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        return take(dictionary.values(), dictionary.keys(), None);
    }
    let runs = array.as_ref();
    downcast_run_array!(
        runs => {
            let rows: Vec<u32> = (0..runs.len() as u32).collect();
            let positions = runs.get_physical_indices(&rows)?.into_iter().map(|at| at as u64);
            take(runs.values(), &UInt64Array::from_iter_values(positions), None)
        },
        _ => Ok(array.clone()),
    )
}

/// The integers behind dates, timestamps or durations.
pub(super) fn ticks(array: &ArrayRef) -> Int64Array {
    if let Some(days) = array.as_primitive_opt::<Date32Type>() {
        return days.unary(i64::from);
    }
    let data = array.to_data();
    let values = data.buffers()[0].slice_with_length(8 * data.offset(), 8 * data.len());
    Int64Array::new(values.into(), array.nulls().cloned())
}

pub(super) fn doubles(array: &ArrayRef) -> Result<Float64Array, ArrowError> {
    let array = array.as_ref();
    Ok(downcast_integer_array!(
        array => array.unary(|x| x as f64),
        DataType::Float64 => array.as_primitive().clone(),
        DataType::Float16 => array.as_primitive::<Float16Type>().unary(|x| x.to_f64()),
        DataType::Float32 => array.as_primitive::<Float32Type>().unary(f64::from),
        DataType::Decimal32(..) => decimals::<Decimal32Type>(array, |x| Some(x.into())),
        DataType::Decimal64(..) => decimals::<Decimal64Type>(array, Some),
        DataType::Decimal128(..) => decimals::<Decimal128Type>(array, |x| x.try_into().ok()),
        DataType::Decimal256(..) => decimals::<Decimal256Type>(array, |x| x.to_i128()?.try_into().ok()),
        other => return Err(unsupported(other)),
    ))
}

/// The nearest doubles. A division gives those while both its terms are exact.
fn decimals<T: DecimalType>(
    array: &dyn Array,
    small: impl Fn(T::Native) -> Option<i64>,
) -> Float64Array
where
    T::Native: std::fmt::Display,
{
    let array: &PrimitiveArray<T> = array.as_primitive();
    let scale = i32::from(array.scale());
    let divisor = (0..=22).contains(&scale).then(|| 10f64.powi(scale));
    array.unary(
        |x| match small(x).filter(|x| x.unsigned_abs() < 1 << 53).zip(divisor) {
            Some((digits, divisor)) => digits as f64 / divisor,
            None => format!("{x}e{}", -scale).parse().unwrap_or(f64::NAN),
        },
    )
}

/// Each cell as text. Stored baselines hold hashes of these spellings, so they must not change. A
/// timestamp is given in UTC without a zone, and bytes that are not UTF-8 become null.
pub(super) fn texts(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    use DataType::*;
    fn each(array: &dyn Array, text: impl Fn(usize) -> Option<String>) -> StringViewArray {
        (0..array.len())
            .map(|row| array.is_valid(row).then(|| text(row))?)
            .collect()
    }
    fn debug(value: Option<impl std::fmt::Debug>) -> Option<String> {
        value.map(|value| format!("{value:?}"))
    }
    fn float(x: impl ryu::Float) -> Option<String> {
        Some(ryu::Buffer::new().format(x).to_owned())
    }
    let utf8 = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).ok();
    if array.data_type() == &Utf8View {
        return Ok(array.clone());
    }
    let a = array.as_ref();
    Ok(Arc::new(downcast_integer_array!(
        a => each(a, |row| Some(a.value(row).to_string())),
        Null => StringViewArray::new_null(a.len()),
        Utf8 => a.as_string::<i32>().into(),
        LargeUtf8 => a.as_string::<i64>().into(),
        Binary => each(a, |row| utf8(a.as_binary::<i32>().value(row))),
        LargeBinary => each(a, |row| utf8(a.as_binary::<i64>().value(row))),
        BinaryView => each(a, |row| utf8(a.as_binary_view().value(row))),
        Boolean => each(a, |row| Some(a.as_boolean().value(row).to_string())),
        Float16 => each(a, |row| Some(a.as_primitive::<Float16Type>().value(row).to_string())),
        Float32 => each(a, |row| float(a.as_primitive::<Float32Type>().value(row))),
        Float64 => each(a, |row| float(a.as_primitive::<Float64Type>().value(row))),
        Decimal32(..) => each(a, |row| Some(a.as_primitive::<Decimal32Type>().value_as_string(row))),
        Decimal64(..) => each(a, |row| Some(a.as_primitive::<Decimal64Type>().value_as_string(row))),
        Decimal128(..) => each(a, |row| Some(a.as_primitive::<Decimal128Type>().value_as_string(row))),
        Decimal256(..) => each(a, |row| Some(a.as_primitive::<Decimal256Type>().value_as_string(row))),
        Duration(unit) => {
            use arrow_array::temporal_conversions::*;
            let ticks = ticks(array);
            let length = |ticks| match unit {
                TimeUnit::Second => try_duration_s_to_duration(ticks),
                TimeUnit::Millisecond => try_duration_ms_to_duration(ticks),
                TimeUnit::Microsecond => Some(duration_us_to_duration(ticks)),
                TimeUnit::Nanosecond => Some(duration_ns_to_duration(ticks)),
            };
            each(a, |row| length(ticks.value(row)).map(|length| length.to_string()))
        }
        data_type => downcast_temporal_array!(
            a => each(a, |row| match data_type {
                Date32 => debug(a.value_as_date(row)),
                Time32(_) | Time64(_) => debug(a.value_as_time(row)),
                _ => debug(a.value_as_datetime(row)),
            }),
            other => return Err(unsupported(other)),
        ),
    )))
}
