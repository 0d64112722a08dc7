//! Counts the codes in Parquet's hybrid of run-length and bit-packed encoding, without storing
//! them.

use std::ops::Range;

use crate::simd::vectorised;

pub(super) type Corrupt = &'static str;
pub(super) const SHORT: Corrupt = "a page ends early";
const UNKNOWN_CODE: Corrupt = "a code is out of range";

/// Adds the first `values` codes of `data`, each `width` bits wide, to `counts`.
pub(super) fn count(
    data: &[u8],
    width: u8,
    values: usize,
    counts: &mut [u32],
) -> Result<(), Corrupt> {
    macro_rules! widths {
        ($($width:literal)*) => {
            match width {
                $($width => vectorised(#[inline(always)] || runs(data, $width, values, counts)),)*
                0..=32 => runs(data, width.into(), values, counts),
                _ => Err("codes are wider than 32 bits"),
            }
        };
    }
    // A constant width turns every shift into a constant.
    widths!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17)
}

#[inline(always)]
fn runs(mut data: &[u8], width: usize, mut left: usize, counts: &mut [u32]) -> Result<(), Corrupt> {
    while left > 0 {
        let header = varint(&mut data)?;
        let (length, bytes);
        if header & 1 == 0 {
            (length, bytes) = ((header >> 1).min(left), width.div_ceil(8));
            let code = data
                .get(..bytes)
                .ok_or(SHORT)?
                .iter()
                .rev()
                .fold(0, |code, &byte| code << 8 | usize::from(byte));
            *counts.get_mut(code).ok_or(UNKNOWN_CODE)? += length as u32;
        } else {
            length = ((header >> 1) * 8).min(left);
            bytes = (length * width).div_ceil(8);
            if data.len() < bytes {
                return Err(SHORT);
            }
            packed(data, width, length, counts)?;
        }
        data = &data[bytes..];
        left -= length;
    }
    Ok(())
}

/// `data` holds at least `length` codes, and may go on past them.
#[inline(always)]
fn packed(
    mut data: &[u8],
    width: usize,
    mut length: usize,
    counts: &mut [u32],
) -> Result<(), Corrupt> {
    if width == 1 && counts.len() > 1 {
        return bits(data, length, counts);
    }
    let code = |bytes: &[u8], bit: usize| {
        let word = bytes[bit / 8..]
            .first_chunk()
            .map_or(0, |&word| u64::from_le_bytes(word));
        (word >> (bit % 8) & ((1 << width) - 1)) as usize
    };
    // Eight codes fill `width` bytes, and the last is loaded with up to eight bytes after it.
    while length >= 8
        && let Some(group) = data.get(..width + 8)
    {
        for i in 0..8 {
            *counts.get_mut(code(group, i * width)).ok_or(UNKNOWN_CODE)? += 1;
        }
        data = &data[width..];
        length -= 8;
    }
    while length > 0 {
        let mut group = [0; 40];
        let bytes = width.min(data.len());
        group[..bytes].copy_from_slice(&data[..bytes]);
        for i in 0..length.min(8) {
            *counts
                .get_mut(code(&group, i * width))
                .ok_or(UNKNOWN_CODE)? += 1;
        }
        data = &data[bytes..];
        length = length.saturating_sub(8);
    }
    Ok(())
}

/// Adds the zeros and ones among the first `length` bits to the first two `counts`.
#[inline(always)]
pub(super) fn bits(data: &[u8], length: usize, counts: &mut [u32]) -> Result<(), Corrupt> {
    let (words, bytes) = data.get(..length / 8).ok_or(SHORT)?.as_chunks();
    let mut ones: u32 = words
        .iter()
        .map(|&word| u64::from_le_bytes(word).count_ones())
        .sum();
    ones += bytes.iter().map(|byte| byte.count_ones()).sum::<u32>();
    if !length.is_multiple_of(8) {
        ones += (data.get(length / 8).ok_or(SHORT)? << (8 - length % 8)).count_ones();
    }
    counts[0] += length as u32 - ones;
    counts[1] += ones;
    Ok(())
}

#[inline(always)]
fn varint(data: &mut &[u8]) -> Result<usize, Corrupt> {
    let mut value = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = *data.split_off_first().ok_or(SHORT)?;
        value |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err("a run is too long")
}

/// Looks codes up by their index. It only moves forwards.
pub(super) struct Codes<'a> {
    /// What follows the current run.
    rest: &'a [u8],
    width: usize,
    run: Run<'a>,
    /// The index of the current run's first code, and of the next run's.
    start: usize,
    end: usize,
}

#[derive(Clone, Copy)]
enum Run<'a> {
    Repeated(usize),
    /// From the run's first byte to the end of the page.
    Packed(&'a [u8]),
}

impl<'a> Codes<'a> {
    /// `width` is at most 32.
    pub fn new(data: &'a [u8], width: u8) -> Self {
        Self {
            rest: data,
            width: width.into(),
            run: Run::Repeated(0),
            start: 0,
            end: 0,
        }
    }

    #[inline(always)]
    fn next_run(&mut self) -> Result<(), Corrupt> {
        let header = varint(&mut self.rest)?;
        self.start = self.end;
        let bytes = if header & 1 == 0 {
            let code = self.rest.get(..self.width.div_ceil(8)).ok_or(SHORT)?;
            self.run = Run::Repeated(bits_at(code, 0, self.width));
            self.end += header >> 1;
            code.len()
        } else {
            self.run = Run::Packed(self.rest);
            self.end += (header >> 1) * 8;
            (header >> 1) * self.width
        };
        self.rest = self.rest.get(bytes..).unwrap_or_default();
        Ok(())
    }

    #[inline(always)]
    pub fn get(&mut self, index: usize) -> Result<usize, Corrupt> {
        while index >= self.end {
            self.next_run()?;
        }
        Ok(match self.run {
            Run::Repeated(code) => code,
            Run::Packed(data) => bits_at(data, (index - self.start) * self.width, self.width),
        })
    }

    /// How many of the codes at `indexes` equal `wanted`.
    #[inline(always)]
    pub fn count(&mut self, wanted: usize, mut indexes: Range<usize>) -> Result<usize, Corrupt> {
        let mut found = 0;
        while !indexes.is_empty() {
            let first = self.get(indexes.start)?;
            let in_run = self.end.min(indexes.end) - indexes.start;
            let (length, equal) = match self.run {
                Run::Repeated(code) => (in_run, if code == wanted { in_run } else { 0 }),
                Run::Packed(data) if self.width == 1 && wanted == 1 => {
                    let length = in_run.min(56);
                    let bits = bits_at(data, indexes.start - self.start, length);
                    (length, bits.count_ones() as usize)
                }
                Run::Packed(_) => (1, usize::from(first == wanted)),
            };
            found += equal;
            indexes.start += length;
        }
        Ok(found)
    }
}

/// Up to 56 bits of `data`, which reads as zeros past its end.
#[inline(always)]
pub(super) fn bits_at(data: &[u8], first: usize, length: usize) -> usize {
    let bytes = data.get(first / 8..).unwrap_or_default();
    let word = match bytes.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes
            .iter()
            .rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    (word >> (first % 8) & ((1 << length) - 1)) as usize
}
