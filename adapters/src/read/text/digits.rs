//! Parses plain decimals eight digits at a time, with no branch on how many there are.

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
/// A sign, eight digits, a mark and three words of decimals.
const WINDOW: usize = 34;
const MOST_DECIMALS: usize = 24;
const POWERS_OF_FIVE: [u64; MOST_DECIMALS + 1] = {
    let mut powers = [1; MOST_DECIMALS + 1];
    let mut i = 1;
    while i < powers.len() {
        powers[i] = 5 * powers[i - 1];
        i += 1;
    }
    powers
};

/// The correctly rounded value of the first `length` bytes of `text`, if they are a number such as
/// `-12.5`. `None` leaves the cell to the general parser: so do exponents, leading zeros, long
/// numbers and the last bytes of `text`.
#[inline(always)]
pub(super) fn plain_decimal(text: &[u8], length: usize, mark: Option<u8>) -> Option<f64> {
    let window: &[u8; WINDOW] = text.first_chunk()?;
    let word = |at: usize| {
        window[at..]
            .first_chunk()
            .map_or(0, |&word| u64::from_le_bytes(word))
            ^ ZEROS
    };
    let sign = usize::from(window[0] == b'-');
    let signed = |value: f64| Some(f64::from_bits(value.to_bits() | (sign as u64) << 63));
    let length = length.checked_sub(sign)?;
    let whole = (not_digits(word(sign)).trailing_zeros() as usize / 8).min(length);
    if (whole == 0) | ((window[sign] == b'0') & (whole > 1)) {
        return None;
    }
    let integer = value(first(word(sign), whole));
    if whole == length {
        return signed(integer as i64 as f64);
    }
    let (start, decimals) = (sign + whole + 1, length - whole - 1);
    if Some(window[start - 1]) != mark || decimals > MOST_DECIMALS {
        return None;
    }
    if decimals <= 4 {
        let (fraction, scale) = (first(word(start), decimals), power_of_ten(decimals));
        // Both operands are exact, so the division rounds correctly.
        let quotient = (integer * scale + value(fraction)) as i64 as f64 / scale as i64 as f64;
        return signed(quotient).filter(|_| not_digits(fraction) == 0);
    }
    let mut digits = integer;
    for done in [0, 8, 16] {
        let count = decimals.saturating_sub(done).min(8);
        let part = first(word(start + done), count);
        if not_digits(part) != 0 {
            return None;
        }
        digits = digits
            .checked_mul(power_of_ten(count))?
            .checked_add(value(part))?;
    }
    signed(scaled_down(digits, decimals))
}

#[inline(always)]
fn power_of_ten(exponent: usize) -> u64 {
    POWERS_OF_FIVE[exponent] << exponent
}

/// The top bit of the first byte that is over 9, and perhaps of later ones.
#[inline(always)]
fn not_digits(word: u64) -> u64 {
    (word.wrapping_add(0x7676_7676_7676_7676) | word) & 0x8080_8080_8080_8080
}

/// The first `count` digits, after leading zeros.
#[inline(always)]
fn first(word: u64, count: usize) -> u64 {
    word.unbounded_shl(64 - 8 * count as u32)
}

/// Joins eight digits into pairs, the pairs into fours, and the fours into one number.
#[inline(always)]
fn value(digits: u64) -> u64 {
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// `digits / 10^decimals`. The integer quotient has over 60 bits and its last records any
/// remainder, so converting it is the only rounding.
#[inline(always)]
fn scaled_down(digits: u64, decimals: usize) -> f64 {
    let divisor = POWERS_OF_FIVE[decimals];
    let (up, down) = (digits.leading_zeros().min(63), divisor.leading_zeros());
    let (dividend, divisor) = (u128::from(digits << up) << 62, u128::from(divisor << down));
    let quotient = dividend / divisor;
    let inexact = quotient * divisor != dividend;
    let exponent = 1023 + u64::from(down) - u64::from(up) - 62 - decimals as u64;
    (quotient as i64 | i64::from(inexact)) as f64 * f64::from_bits(exponent << 52)
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::plain_decimal;

    fn parse(cell: &str) -> Option<f64> {
        plain_decimal(
            format!("{cell}{}", "7".repeat(40)).as_bytes(),
            cell.len(),
            Some(b'.'),
        )
    }

    #[test]
    fn agrees_with_the_standard_library_to_the_bit() {
        let mut rng = SmallRng::seed_from_u64(1);
        let mut parsed = 0;
        for _ in 0..100_000 {
            let number = rng.random_range(-1.0..1.0) * 10f64.powi(rng.random_range(-7..9));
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
        assert!(parsed > 160_000, "{parsed}");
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
            "123456789",
        ] {
            assert_eq!(parse(cell), None, "{cell}");
        }
    }
}
