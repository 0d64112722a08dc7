//! Vector instructions chosen at run time, so that one binary suits every processor.

/// Runs `work` compiled for the widest vectors that this processor has. Mark the closure, and what
/// it calls, `#[inline(always)]`: only inlined code gets the wider instructions.
#[inline(always)]
pub(crate) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,fma,popcnt")]
        fn avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        #[target_feature(enable = "avx2,bmi1,bmi2,fma,popcnt,avx512f,avx512bw,avx512dq,avx512vl")]
        fn avx512<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        use std::is_x86_feature_detected as has;
        if has!("avx2") && has!("bmi1") && has!("bmi2") && has!("fma") && has!("popcnt") {
            if has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") {
                // SAFETY: the processor has every feature that the function enables.
                return unsafe { avx512(work) };
            }
            // SAFETY: as above.
            return unsafe { avx2(work) };
        }
    }
    work()
}

/// Starts loading `bytes[at]` into the cache, without waiting for it.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn prefetch(bytes: &[u8], at: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults, whatever its address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(bytes.as_ptr().wrapping_add(at).cast());
    }
}

/// One bit for each of the 64 bytes that equals any of `needles`.
#[inline(always)]
pub(crate) fn matching<const N: usize>(bytes: &[u8; 64], needles: [u8; N]) -> u64 {
    let mut mask = 0;
    for (i, lane) in bytes.as_chunks::<16>().0.iter().enumerate() {
        mask |= u64::from(matching_lane(lane, needles)) << (16 * i);
    }
    mask
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn matching_lane<const N: usize>(lane: &[u8; 16], needles: [u8; N]) -> u16 {
    use std::arch::x86_64::*;
    // SAFETY: every x86-64 processor has SSE2, and the unaligned load reads the array's 16 bytes.
    unsafe {
        let lane = _mm_loadu_si128(lane.as_ptr().cast());
        let mut hits = _mm_setzero_si128();
        for needle in needles {
            hits = _mm_or_si128(hits, _mm_cmpeq_epi8(lane, _mm_set1_epi8(needle as i8)));
        }
        _mm_movemask_epi8(hits) as u16
    }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub(crate) fn matching_lane<const N: usize>(lane: &[u8; 16], needles: [u8; N]) -> u16 {
    lane.iter().rev().fold(0, |mask, byte| {
        mask << 1 | u16::from(needles.contains(byte))
    })
}
