//! Parses plain decimals such as `-12.5`, many cells at a time.
//!
//! Each cell's last bytes are copied into up to three words of eight. The rest is arithmetic on
//! those words with no branch, which the compiler turns into vector code.

use super::tokens::Span;
use crate::simd::vectorised;

const RUN: usize = 64;
const MOST_WORDS: usize = 3;
/// A one in each byte.
const ONES: u64 = u64::from_le_bytes([1; 8]);
const ZEROS: u64 = ONES * b'0' as u64;

/// The correctly rounded value of each row's `cell` in `text`. NaN leaves a cell to the general
/// parser: one with an exponent, a leading zero or over 19 digits, or at the very ends of `text`.
#[inline(always)]
pub(super) fn plain_decimals(
    text: &[u8],
    rows: &[u32],
    cell: impl Fn(usize) -> Span,
    mark: Option<u8>,
) -> Vec<f64> {
    // A digit is never taken for the mark.
    let mark = mark.unwrap_or(b'0');
    let mut numbers = Vec::with_capacity(rows.len().next_multiple_of(RUN));
    let mut spans = [Span::default(); RUN];
    for rows in rows.chunks(RUN) {
        let spans = &mut spans[..rows.len()];
        let mut longest = 0;
        for (span, &row) in spans.iter_mut().zip(rows) {
            *span = cell(row as usize);
            longest = longest.max(span.end - span.start);
        }
        let parsed = match longest {
            0..=8 => parse_run::<1>(text, spans, mark),
            9..=16 => parse_run::<2>(text, spans, mark),
            _ => parse_run::<MOST_WORDS>(text, spans, mark),
        };
        numbers.extend_from_slice(&parsed);
    }
    numbers.truncate(rows.len());
    numbers
}

fn parse_run<const WORDS: usize>(text: &[u8], spans: &[Span], mark: u8) -> [f64; RUN] {
    let mut lengths = [0; RUN];
    let mut heads = [0; RUN];
    let mut tails = [[0; RUN]; WORDS];
    for (i, span) in spans.iter().enumerate().take(RUN) {
        let (start, end) = (span.start as usize, span.end as usize);
        let head = text.get(start..start + 4).and_then(<[u8]>::first_chunk);
        let tail = text.get(end.wrapping_sub(8 * WORDS)..end);
        let (Some(&head), Some(tail)) = (head, tail) else {
            continue;
        };
        lengths[i] = (end - start) as u64;
        heads[i] = u32::from_le_bytes(head).into();
        for (words, &word) in tails.iter_mut().zip(tail.as_chunks().0) {
            words[i] = u64::from_le_bytes(word);
        }
    }
    let mut numbers = [0.0; RUN];
    vectorised(
        #[inline(always)]
        || {
            for (i, number) in numbers.iter_mut().enumerate() {
                let mut tail = [0; WORDS];
                for (word, words) in tail.iter_mut().zip(&tails) {
                    *word = words[i];
                }
                *number = parse(heads[i], tail, lengths[i], mark);
            }
        },
    );
    numbers
}

/// A cell of `length` bytes, from its first bytes and its last.
#[inline(always)]
fn parse<const WORDS: usize>(head: u64, mut words: [u64; WORDS], length: u64, mark: u8) -> f64 {
    let sign = u64::from(head & 0xff == u64::from(b'-'));
    let length = length as i64 - sign as i64;
    let head = (head >> (8 * sign)) ^ ZEROS;
    let has_leading_zero = (head & 0xff == 0) & (head >> 8 & 0xff < 10) & (length > 1);
    let mut is_plain = (head & 0xff < 10) & !has_leading_zero;
    is_plain &= (length > 0) & (length <= 8 * WORDS as i64);

    // Each digit becomes its value, and what comes before the first becomes zeros.
    for (i, word) in words.iter_mut().enumerate() {
        let before = (8 * (WORDS - i) as i64 - length).clamp(0, 8) as u64;
        *word = (*word ^ ZEROS) & (u64::MAX << (4 * before) << (4 * before));
    }
    // The digits before the mark move up by a byte, which covers it. `moved` has their bytes.
    let mut has_mark = false;
    let mut unmoved = 0;
    for i in (0..WORDS).rev() {
        let word = words[i];
        let other = not_digits(word);
        let marks = ONES * u64::from(mark ^ b'0');
        is_plain &= (word ^ marks) & (other << 8).wrapping_sub(other) == 0;
        is_plain &= (other & other.wrapping_sub(1) == 0) & !(has_mark & (other != 0));
        let up_to_mark = (other << 8).wrapping_sub(u64::from(other != 0));
        let moved = if has_mark { u64::MAX } else { up_to_mark };
        let carried = if i > 0 { words[i - 1] >> 56 } else { 0 };
        words[i] = word & !moved | (word << 8 | carried) & moved;
        unmoved += !moved & ONES;
        has_mark |= other != 0;
    }
    let decimals = if has_mark {
        unmoved.wrapping_mul(ONES) >> 56
    } else {
        0
    };

    let mut digits = 0u64;
    for word in words {
        digits = digits.wrapping_mul(100_000_000).wrapping_add(value(word));
    }
    let magnitude = if WORDS < MOST_WORDS {
        // With a mark there are at most 15 digits, so both operands are exact.
        digits as i64 as f64 / power_of_ten(decimals)
    } else {
        is_plain &= value(words[0]) < 900;
        quotient(digits, power_of_ten(decimals))
    };
    let number = f64::from_bits(magnitude.to_bits() | sign << 63);
    if is_plain { number } else { f64::NAN }
}

/// A one in each byte that is over 9.
#[inline(always)]
fn not_digits(word: u64) -> u64 {
    (((word & (0x7f * ONES)) + 0x76 * ONES) | word) >> 7 & ONES
}

/// Joins eight digits into pairs, the pairs into fours, and the fours into one number.
#[inline(always)]
fn value(digits: u64) -> u64 {
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// Exact up to 10^22, which is as far as three words reach.
#[inline(always)]
fn power_of_ten(exponent: u64) -> f64 {
    let factor = |bit: u64, power: f64| if exponent & bit == 0 { 1.0 } else { power };
    factor(1, 1e1) * factor(2, 1e2) * factor(4, 1e4) * factor(8, 1e8) * factor(16, 1e16)
}

/// For more digits than a float holds: a first quotient is corrected by its exact remainder. NaN
/// if the result lies too near the middle of two floats to be rounded surely.
#[inline(always)]
fn quotient(digits: u64, divisor: f64) -> f64 {
    const MARGIN: f64 = 1e-12;
    let (high, low) = (
        (digits & !0x7ff) as i64 as f64,
        (digits & 0x7ff) as i64 as f64,
    );
    let dividend = high + low;
    let lost = low - (dividend - high);
    let first = dividend / divisor;
    let correction = (first.mul_add(-divisor, dividend) + lost) / divisor;
    let less = first + correction * (1.0 - MARGIN);
    let more = first + correction * (1.0 + MARGIN);
    if less == more { less } else { f64::NAN }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::{Span, plain_decimals};

    /// Alone, and beside a long cell, which makes its run use every word.
    fn parse(cell: &str) -> Option<f64> {
        let text = format!("{0}{cell}{0}", "7".repeat(40));
        let span = |row| Span {
            start: 40,
            end: 40 + [cell.len() as u32, 30][row],
        };
        let [alone, beside] = [&[0][..], &[0, 1]]
            .map(|rows| plain_decimals(text.as_bytes(), rows, span, Some(b'.'))[0]);
        assert!(
            alone.to_bits() == beside.to_bits() || beside.is_nan(),
            "{cell}"
        );
        Some(alone).filter(|number| !number.is_nan())
    }

    #[test]
    fn agrees_with_the_standard_library_to_the_bit() {
        let mut rng = SmallRng::seed_from_u64(1);
        let mut parsed = 0;
        for _ in 0..30_000 {
            let number = rng.random_range(-1.0..1.0) * 10f64.powi(rng.random_range(-7..12));
            for cell in [
                number.to_string(),
                format!("{number:.*}", rng.random_range(0..26)),
            ] {
                if let Some(found) = parse(&cell) {
                    assert_eq!(
                        found.to_bits(),
                        cell.parse::<f64>().unwrap().to_bits(),
                        "{cell}"
                    );
                    parsed += 1;
                }
            }
        }
        assert!(parsed > 48_000, "{parsed}");
    }

    #[test]
    fn leaves_anything_else_to_the_general_parser() {
        for cell in [
            "",
            "-",
            ".5",
            "007",
            "1e5",
            "1.5e10",
            "1.2.3",
            "1.00000x",
            "1,5",
            "12 ",
            "1é",
            "--1",
            "1-",
            "1.234567.89",
            "12345678901234567890",
            // Halfway between two floats.
            "9007199254740993.0",
        ] {
            assert_eq!(parse(cell), None, "{cell}");
        }
    }
}
