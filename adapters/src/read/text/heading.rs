//! Tells whether the first row of a delimited file holds names or values, from the rows below it.
//! Spark, Hive and PostgreSQL write no header unless asked, and values taken for names would be
//! shown wherever names are.

use foldhash::HashSet;

use super::missing::is_missing;
use super::number::{Decimal, parse_number};
use super::time::is_time;
use crate::privacy::is_identifier;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Heading {
    Names,
    Values,
    /// Nothing shows which. It is taken for names unless the table's other files have none.
    Doubtful,
}

/// What one cell of the first row says.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sign {
    /// A word above numbers, times or booleans.
    SurelyName,
    /// A year or a date above other numbers, or a word that is none of its column's few labels.
    Name,
    Value,
    None,
}

/// Whether a cell is a finite number or a time.
pub(super) fn is_value(cell: &[u8]) -> bool {
    number(cell).is_some() || is_time(cell)
}

fn number(cell: &[u8]) -> Option<f64> {
    let number = parse_number(cell, Decimal::Point, 0.0)
        .or_else(|_| parse_number(cell, Decimal::Comma, 0.0));
    number.ok().filter(|number| number.is_finite())
}

fn is_flag(cell: &[u8]) -> bool {
    cell.eq_ignore_ascii_case(b"true") || cell.eq_ignore_ascii_case(b"false")
}

fn is_period(cell: &[u8]) -> bool {
    let is_year =
        cell.len() == 4 && number(cell).is_some_and(|year| (1900.0..2100.0).contains(&year));
    is_year || is_time(cell)
}

pub(super) fn heading(first: &[&[u8]], rows: &[&[&[u8]]], is_export: bool) -> Heading {
    // Files joined with `cat` repeat their header.
    let is_copy = |row: &&[&[u8]]| *row == first;
    let keeps_copies = rows.iter().copied().filter(is_copy).count() > rows.len() / 20 + 2;
    let rows: Vec<_> = rows
        .iter()
        .copied()
        .filter(|row| keeps_copies || !is_copy(row))
        .collect();
    let mut signs = Vec::new();
    for (column, cell) in first.iter().enumerate() {
        let below = rows.iter().filter_map(|row| row.get(column).copied());
        let sign = sign(
            cell,
            &below.filter(|cell| !is_missing(cell)).collect::<Vec<_>>(),
        );
        if sign == Sign::SurelyName {
            return Heading::Names;
        }
        signs.push(sign);
    }
    let count = |wanted| signs.iter().filter(|&&sign| sign == wanted).count();
    let is_plain_name = |cell: &&[u8]| {
        cell.iter()
            .all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    match (count(Sign::Name), count(Sign::Value)) {
        _ if is_series(first) && !rows.first().is_some_and(|row| is_series(row)) => Heading::Names,
        (0, 0) if is_export && !first.iter().all(is_plain_name) => Heading::Values,
        (0, 0) => Heading::Doubtful,
        (names, values) if names > values => Heading::Names,
        _ => Heading::Values,
    }
}

/// `below` has the column's other cells that are not missing.
fn sign(cell: &[u8], below: &[&[u8]]) -> Sign {
    let most_are = |test: &dyn Fn(&[u8]) -> bool| {
        !below.is_empty() && 10 * below.iter().filter(|cell| test(cell)).count() >= 8 * below.len()
    };
    let is_typed = |cell: &[u8]| is_value(cell) || is_flag(cell);
    let is_personal = |cell: &[u8]| is_identifier(&String::from_utf8_lossy(cell));
    let letters =
        |cell: &[u8]| Vec::from_iter(cell.iter().copied().filter(|byte| !byte.is_ascii_digit()));
    let has_few_labels = || below.len() >= 4 * HashSet::from_iter(below).len().max(1);
    match cell {
        b"\\N" => Sign::Value,
        _ if is_missing(cell) => Sign::None,
        _ if is_period(cell) && !below.is_empty() && !below.iter().any(|cell| is_period(cell)) => {
            Sign::Name
        }
        _ if is_typed(cell) || below.iter().filter(|&&other| other == cell).count() > 1 => {
            Sign::Value
        }
        _ if most_are(&is_typed) && !below.contains(&cell) => Sign::SurelyName,
        _ if is_personal(cell) => Sign::Value,
        _ if most_are(&is_personal) => Sign::SurelyName,
        // Such as `user17` above `user4`.
        _ if cell.iter().any(u8::is_ascii_digit)
            && most_are(&|other| letters(other) == letters(cell)) =>
        {
            Sign::Value
        }
        _ if has_few_labels() && !below.contains(&cell) => Sign::Name,
        _ => Sign::None,
    }
}

/// Whether a row's numbers rise in even steps, as the names 0, 1, 2 or 400, 405, 410, 415 do.
fn is_series(row: &[&[u8]]) -> bool {
    let numbers: Vec<f64> = row.iter().filter_map(|cell| number(cell)).collect();
    let filled = row.iter().filter(|cell| !cell.is_empty()).count();
    let is_numbered =
        numbers.len() == filled && numbers.iter().zip(0..).all(|(&x, i)| x == f64::from(i));
    let is_even = |run: &[f64]| run[0] < run[1] && (run[2] - 2.0 * run[1] + run[0]).abs() < 1e-9;
    let counts_up = numbers.len() >= 3 && numbers[0] <= 1.0 && numbers[1] - numbers[0] == 1.0;
    is_numbered || ((counts_up || numbers.len() >= 4) && numbers.windows(3).all(is_even))
}
