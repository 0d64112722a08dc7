//! Which rows a sample holds: Vitter's algorithm R, with a hash of each row's position in place of
//! a random number. The choice then depends on nothing but the seed and the number of rows.

use std::ops::Range;

use crate::simd::vectorised;

/// Calls `enter` with each of `positions` that enters a sample of `limit` rows, and the slot that
/// it takes from an earlier row.
#[inline(always)]
pub(crate) fn for_each_entry(
    positions: Range<u64>,
    limit: usize,
    seed: u64,
    mut enter: impl FnMut(u64, usize),
) {
    let limit = limit as u64;
    let seed = mix(seed);
    for position in positions.start..positions.end.min(limit) {
        enter(position, position as usize);
    }
    let hash = |position: u64| mix(position ^ seed);
    // Few of the later rows enter, so 64 at a time are first held against a bound on their hashes.
    for first in (positions.start.max(limit)..positions.end).step_by(64) {
        let bound = (u64::MAX / (first + 1))
            .saturating_add(1)
            .saturating_mul(limit);
        let mut likely = vectorised(
            #[inline(always)]
            || (0..64).fold(0, |bits, i| bits | u64::from(hash(first + i) <= bound) << i),
        );
        while likely != 0 {
            let position = first + u64::from(likely.trailing_zeros());
            likely &= likely - 1;
            let slot = ((u128::from(hash(position)) * u128::from(position + 1)) >> 64) as u64;
            if slot < limit && position < positions.end {
                enter(position, slot as usize);
            }
        }
    }
}

/// The positions of the sampled rows among `rows`, ascending.
pub(crate) fn draw(rows: u64, limit: usize, seed: u64) -> Vec<u64> {
    let mut slots = vec![0; rows.min(limit as u64) as usize];
    for_each_entry(0..rows, limit, seed, |position, slot| {
        slots[slot] = position
    });
    slots.sort_unstable();
    slots
}

/// The finaliser of SplitMix64.
#[inline(always)]
fn mix(number: u64) -> u64 {
    let number = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let number = (number ^ number >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let number = (number ^ number >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    number ^ number >> 31
}
