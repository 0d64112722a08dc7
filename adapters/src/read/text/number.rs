//! Numbers as people and spreadsheets write them.

use std::borrow::Cow;

use super::digits::plain_decimals;
use super::tokens::Span;
use crate::read::relative;

/// The decimal mark of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decimal {
    Point,
    Comma,
    /// Nothing has shown it, but the file is of a kind in which `1.234` is not a thousand.
    LikelyPoint,
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum NotANumber {
    Text,
    /// Such as `1,234`, while the decimal mark is unknown.
    Ambiguous,
}

/// The number in a trimmed cell, less `origin`.
pub(super) fn parse_number(cell: &[u8], decimal: Decimal, origin: f64) -> Result<f64, NotANumber> {
    let as_in_code = matches!(decimal, Decimal::Point | Decimal::LikelyPoint)
        || cell.iter().all(u8::is_ascii_digit);
    match lexical_core::parse(cell) {
        Ok(number) if as_in_code && origin == 0.0 => Ok(number),
        _ => spelled(cell, decimal, origin),
    }
}

/// The number in the `cell` of each of `rows` in `block`, or NaN where it cannot be read quickly.
#[inline(always)]
pub(super) fn quick_numbers(
    block: &[u8],
    rows: &[u32],
    cell: impl Fn(usize) -> Span,
    decimal: Decimal,
) -> Vec<f64> {
    let mark = match decimal {
        Decimal::Point | Decimal::LikelyPoint => Some(b'.'),
        Decimal::Comma => Some(b','),
        Decimal::Unknown => None,
    };
    plain_decimals(block, rows, cell, mark)
}

fn spelled(cell: &[u8], decimal: Decimal, origin: f64) -> Result<f64, NotANumber> {
    let text = std::str::from_utf8(cell).map_err(|_| NotANumber::Text)?;
    let text = if text.is_ascii() {
        Cow::Borrowed(text)
    } else {
        text.chars().map(narrow).collect()
    };
    let with = |mark| with_mark(&text, mark, origin);
    let number = match decimal {
        Decimal::Point => with('.'),
        Decimal::Comma => with(','),
        Decimal::LikelyPoint | Decimal::Unknown => match (with('.'), with(',')) {
            (Some(point), Some(comma)) if point != comma && !point.is_nan() => {
                if decimal == Decimal::Unknown || text.contains(',') {
                    return Err(NotANumber::Ambiguous);
                }
                Some(point)
            }
            (point, comma) => point.or(comma),
        },
    };
    number.ok_or(NotANumber::Text)
}

/// The ASCII twin of a full-width character, which Chinese and Japanese keyboards type.
fn narrow(c: char) -> char {
    if ('！'..='～').contains(&c) {
        char::from((c as u32 - '！' as u32) as u8 + b'!')
    } else {
        c
    }
}

fn with_mark(text: &str, mark: char, origin: f64) -> Option<f64> {
    let is_unit = |c: char| c.is_whitespace() || matches!(c, '$' | '€' | '£' | '¥' | '￥' | '₹');
    let text = text.trim_matches(is_unit);
    let bracketed = text
        .strip_prefix('(')
        .and_then(|text| text.strip_suffix(')'));
    let negated = bracketed
        .or(text.strip_prefix(['-', '−']))
        .or(text.strip_suffix('-'));
    let text = negated
        .or(text.strip_prefix('+'))
        .unwrap_or(text)
        .trim_matches(is_unit);
    let percent = text.strip_suffix('%');
    let text = percent.unwrap_or(text).trim_end();

    let (whole, rest) = text.split_at(text.find([mark, 'e', 'E']).unwrap_or(text.len()));
    let is_separator = |c: char| matches!(c, '.' | ',' | '\'' | '’' | ' ' | '\u{a0}' | '\u{202f}');
    let mut plain = String::with_capacity(text.len() + 4);
    plain.extend(negated.map(|_| '-'));
    match whole.chars().find(|&c| is_separator(c)) {
        Some(separator) if is_grouped(whole, separator) => plain.extend(whole.split(separator)),
        None if !whole.starts_with(['+', '-']) => plain.push_str(whole),
        _ => return None,
    }
    plain.extend(rest.chars().map(|c| if c == mark { '.' } else { c }));
    plain.extend(percent.map(|_| "e-2"));
    match plain.parse::<i128>() {
        Ok(integer) => Some(relative(integer, origin)),
        Err(_) => plain.parse::<f64>().ok().map(|number| number - origin),
    }
}

/// Digits in threes, or in twos before the last three as in India.
fn is_grouped(whole: &str, separator: char) -> bool {
    let Some((first, rest)) = whole.split_once(separator) else {
        return false;
    };
    let (middle, last) = rest.rsplit_once(separator).unwrap_or(("000", rest));
    let all_of = |size| middle.split(separator).all(|group| group.len() == size);
    whole.chars().all(|c| c.is_ascii_digit() || c == separator)
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && last.len() == 3
        && (all_of(3) || (separator == ',' && all_of(2)))
}
