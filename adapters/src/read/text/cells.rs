//! What a cell of text means: missing, a number, a flag, a time or a label.

use std::borrow::Cow;

use super::duration::duration;
use super::missing::{is_missing, is_null_marker, shape};
use super::number::{Decimal, NotANumber, parse_number};
use super::time::{TimeNumbers, is_clock, is_time};
use crate::error::Fault;
use crate::label_key;
use crate::read::{Cells, Kind, Misfit, Reading, Take};

/// Postcodes and account numbers are labels, though they are all digits.
#[inline(always)]
fn has_leading_zero(cell: &[u8]) -> bool {
    matches!(cell, [b'0', b'0'..=b'9', ..])
}

#[inline(always)]
fn flag(cell: &[u8], expected: Kind) -> Option<&'static [u8]> {
    let spelled = |word: &[u8], others: [&[u8]; 5]| {
        word.eq_ignore_ascii_case(cell)
            || (expected == Kind::Boolean
                && others.iter().any(|other| other.eq_ignore_ascii_case(cell)))
    };
    match cell {
        b"true" => Some(b"true"),
        b"false" => Some(b"false"),
        _ if spelled(b"true", [b"1", b"1.0", b"t", b"yes", b"y"]) => Some(b"true"),
        _ if spelled(b"false", [b"0", b"0.0", b"f", b"no", b"n"]) => Some(b"false"),
        _ => None,
    }
}

/// `09:00` may be the label of a shift, but a time of day with seconds is a time.
fn is_temporal(cell: &[u8], reading: &Reading) -> bool {
    let has_seconds = || memchr::memchr_iter(b':', cell).count() == 2;
    let is_number = || {
        reading.time_numbers != TimeNumbers::None
            && lexical_core::parse(cell).is_ok_and(|number| reading.time_numbers.includes(number))
    };
    is_time(cell)
        || (is_clock(cell) && (reading.expected == Kind::Time || has_seconds()))
        || is_number()
}

/// The narrowest kind of an untyped cell that is not missing.
fn kind_of(cell: &[u8], decimal: Decimal, reading: &Reading) -> Kind {
    let expected = reading.expected;
    if expected == Kind::Text {
        Kind::Text
    } else if expected == Kind::Number && unusual_number(cell, reading).is_some() {
        Kind::Number
    } else if flag(cell, expected).is_some() {
        Kind::Boolean
    } else if parse_number(cell, decimal, 0.0) != Err(NotANumber::Text)
        && (expected == Kind::Number || !has_leading_zero(cell))
    {
        Kind::Number
    } else if is_temporal(cell, reading) {
        Kind::Time
    } else if cell.contains(&b':') || cell.contains(&b'T') {
        duration(cell).map_or(Kind::Text, |_| Kind::Number)
    } else {
        Kind::Text
    }
}

/// A duration in seconds, or a boolean where the baseline has 0 and 1.
fn unusual_number(cell: &[u8], reading: &Reading) -> Option<f64> {
    let flag = flag(cell, Kind::Boolean).filter(|_| reading.is_binary);
    let number = flag
        .map(|flag| f64::from(flag == b"true"))
        .or_else(|| duration(cell));
    number.map(|number| number - reading.origin)
}

pub(crate) fn looks_like(label: &[u8]) -> Kind {
    kind_of(label, Decimal::Unknown, &Reading::default())
}

/// A cell of `column`, which is wanted as numbers. A boolean is 0 or 1, and NaN is missing.
pub(crate) fn number_of(cell: &[u8], column: &str) -> Result<f64, Fault> {
    let cell = cell.trim_ascii();
    match (
        parse_number(cell, Decimal::Point, 0.0),
        flag(cell, Kind::Boolean),
    ) {
        (Ok(number), _) => Ok(number),
        (_, Some(flag)) => Ok(f64::from(flag == b"true")),
        _ if is_missing(cell) => Ok(f64::NAN),
        _ => Err(format!(
            "text shaped like `{}` in `{column}` is not a number",
            shape(cell)
        )
        .into()),
    }
}

/// The number that a class label such as `t`, `Y` or `1,0` stands for, or NaN for one that means
/// missing among numbers, such as `-`.
pub fn class_number(label: &[u8]) -> Option<f64> {
    number_of(&as_key(label), "").ok()
}

/// A whole number without its decimals, which pandas gives to ids among nulls. Other text is kept.
pub(crate) fn as_key(cell: &[u8]) -> Cow<'_, [u8]> {
    // After a comma, more zeros than one could be thousands.
    if let Some(whole) = cell.strip_suffix(b",0")
        && !whole.is_empty()
        && whole.iter().all(u8::is_ascii_digit)
    {
        return Cow::Borrowed(whole);
    }
    let Some(point) = cell.iter().position(|&byte| byte == b'.') else {
        return Cow::Borrowed(cell);
    };
    match lexical_core::parse::<f64>(cell) {
        Ok(_) if cell[point + 1..].iter().all(|&byte| byte == b'0') => {
            Cow::Borrowed(&cell[..point])
        }
        Ok(number) if number.fract() == 0.0 && number.abs() < 9e15 => {
            Cow::Owned(number.to_string().into_bytes())
        }
        _ => Cow::Borrowed(cell),
    }
}

/// A misfit that is sure to widen the column.
fn misfit(found: Kind, reading: &Reading) -> Misfit {
    Misfit::Found(if found == reading.kind {
        Kind::Text
    } else {
        found
    })
}

/// Reads cells that have no type of their own, as in CSV. `cell` gives a row's text, and
/// `is_label` whether an empty cell is an empty label rather than null. `quick` may give the numbers
/// of all the rows faster than their text does, with NaN for any that it leaves.
#[inline(always)]
pub(crate) fn read_plain<'a>(
    rows: &[u32],
    cell: impl Fn(usize) -> &'a [u8],
    quick: impl FnOnce() -> Option<Vec<f64>>,
    is_label: impl Fn(usize) -> bool,
    decimal: Decimal,
    reading: &Reading,
    take: Take,
) -> Result<(), Misfit> {
    let cells = rows
        .iter()
        .map(|&row| (row, cell(row as usize).trim_ascii()));
    let unfit = |cell: &[u8]| {
        let is_label = reading.expected == Kind::Text
            && reading.kind == Kind::Empty
            && !is_null(cell, reading);
        let is_code = has_leading_zero(cell) && cell.iter().all(u8::is_ascii_digit);
        if (is_missing(cell) && !is_label) || (reading.skips_strays && !is_code) {
            Ok(())
        } else {
            Err(misfit(kind_of(cell, decimal, reading), reading))
        }
    };
    let mut present = Vec::with_capacity(rows.len());
    match reading.kind {
        Kind::Empty => return cells.map(|(_, cell)| cell).try_for_each(unfit),
        Kind::Number => {
            // Numbers far from zero keep their precision only if the origin is taken off first.
            let quick = (reading.origin == 0.0).then(quick).flatten();
            let mut numbers = quick.unwrap_or_else(|| vec![f64::NAN; rows.len()]);
            if numbers
                .iter()
                .fold(true, |all, number| all & !number.is_nan())
            {
                take(Cells::Numbers(&numbers), rows);
                return Ok(());
            }
            let spelled = |cell: &[u8]| match parse_number(cell, decimal, reading.origin) {
                Ok(number) if reading.expected == Kind::Number || !has_leading_zero(cell) => {
                    Ok(Some(number))
                }
                Err(NotANumber::Ambiguous) => Err(ambiguous(cell)),
                _ => match unusual_number(cell, reading) {
                    Some(number) => Ok(Some(number)),
                    None => unfit(cell).map(|()| None),
                },
            };
            for (i, &row) in rows.iter().enumerate() {
                let number = match numbers[i] {
                    number if !number.is_nan() => Some(number),
                    _ => match cell(row as usize).trim_ascii() {
                        cell if is_null_marker(cell) => None,
                        cell => spelled(cell)?,
                    },
                };
                if let Some(number) = number {
                    numbers[present.len()] = number;
                    present.push(row);
                }
            }
            numbers.truncate(present.len());
            take(Cells::Numbers(&numbers), &present);
        }
        Kind::Time => {
            for (row, cell) in cells {
                if is_temporal(cell, reading) {
                    present.push(row)
                } else {
                    unfit(cell)?
                }
            }
            take(Cells::Present(present.len()), &present);
        }
        Kind::Nested => {
            present.extend(
                cells
                    .filter(|(_, cell)| !is_missing(cell))
                    .map(|(row, _)| row),
            );
            take(Cells::Present(present.len()), &present);
        }
        Kind::Boolean | Kind::Text => {
            let mut labels = Vec::with_capacity(rows.len());
            for (row, cell) in cells {
                let label = if reading.kind == Kind::Text {
                    Some(cell).filter(|cell| !is_null(cell, reading) || is_label(row as usize))
                } else {
                    flag(cell, reading.expected)
                };
                match label {
                    Some(label) => {
                        labels.push(label);
                        present.push(row);
                    }
                    None if reading.kind == Kind::Boolean => unfit(cell)?,
                    None => {}
                }
            }
            take(Cells::Labels(&labels), &present);
        }
    }
    Ok(())
}

/// `NA` is Namibia if the baseline, from a format with real nulls, has it as a label.
#[inline(always)]
fn is_null(cell: &[u8], reading: &Reading) -> bool {
    let is_label = || {
        reading
            .labels
            .and_then(|labels| labels.count(label_key(cell)))
            .is_some_and(|count| count > 0)
    };
    (is_null_marker(cell) && (cell.is_empty() || !is_label()))
        || (reading.was_empty && is_missing(cell))
}

#[cold]
fn ambiguous(cell: &[u8]) -> Misfit {
    let cause = format!(
        "a number shaped like `{}` is ambiguous: its mark could be a decimal mark or a thousands separator, and the first \
         rows do not show which; save the file with commas between cells, decimal points and no thousands separators",
        shape(cell)
    );
    Misfit::Fault(cause.into())
}

/// Reads cells that their format declares to be text. They stay text, unless all are times.
#[inline(always)]
pub(crate) fn read_strings<'a>(
    rows: &[u32],
    cell: impl Fn(usize) -> &'a [u8],
    reading: &Reading,
    take: Take,
) -> Result<(), Misfit> {
    if reading.kind == Kind::Text {
        take(
            Cells::Labels(
                &rows
                    .iter()
                    .map(|&row| cell(row as usize))
                    .collect::<Vec<_>>(),
            ),
            rows,
        );
        return Ok(());
    }
    let mut present = Vec::new();
    for &row in rows {
        let cell = cell(row as usize).trim_ascii();
        match (
            reading.kind,
            reading.expected != Kind::Text && is_temporal(cell, reading),
        ) {
            (Kind::Time, true) => present.push(row),
            (_, true) => return Err(Misfit::Found(Kind::Time)),
            _ if reading.skips_strays => {}
            // An empty string is how a missing date or number is often written.
            _ if cell.is_empty() && reading.expected != Kind::Text => {}
            _ => return Err(Misfit::Found(Kind::Text)),
        }
    }
    if !present.is_empty() {
        take(Cells::Present(present.len()), &present);
    }
    Ok(())
}
