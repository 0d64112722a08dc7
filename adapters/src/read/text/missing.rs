//! The ways to write a missing value, and how a message shows a cell without its value.

use crate::profile::NULL_MARKERS;

/// Missing in any column.
#[inline(always)]
pub(super) fn is_null_marker(cell: &[u8]) -> bool {
    // Few labels are this short and start so, which spares them the search.
    cell.is_empty()
        || matches!(cell, [b'N' | b'n' | b'\\' | b'#' | b'<' | b'(', ..])
            && cell.len() <= 6
            && NULL_MARKERS.iter().any(|marker| marker.as_bytes() == cell)
}

/// Missing in a column of numbers, flags or times. Among labels, some of these are labels.
pub(super) fn is_missing(cell: &[u8]) -> bool {
    const WORDS: [&[u8]; 9] = [
        b"na", b"n/a", b"n.a.", b"nan", b"-nan", b"null", b"none", b"nil", b"missing",
    ];
    const SIGNS: [&str; 10] = [
        "-", "--", "–", "—", "?", ".", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!",
    ];
    is_null_marker(cell)
        || WORDS.iter().any(|word| word.eq_ignore_ascii_case(cell))
        || SIGNS.iter().any(|sign| sign.as_bytes() == cell)
}

/// A cell with `9` for each digit and `a` for each letter. Messages go on to reports and prompts,
/// where raw values must not.
pub(super) fn shape(cell: &[u8]) -> String {
    let mask = |c: char| match c {
        _ if c.is_numeric() => '9',
        _ if c.is_ascii_punctuation() || c == ' ' => c,
        _ => 'a',
    };
    String::from_utf8_lossy(&cell[..cell.len().min(40)])
        .chars()
        .map(mask)
        .collect()
}
