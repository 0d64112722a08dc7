//! Finds rows that are exact copies of others, as when a load runs twice or a join fans out.

use dataforge_adapters::{Labels, SampleValues};

use super::side::{Rows, UNTIMED, mix, number_key};
use super::study::Study;
use crate::drift::share::Past;
use crate::drift::{RepeatedRows, Share};

/// Where more of the reference's rows are alike than this, equal rows are no sign of copying.
const MOST_USUAL: f64 = 0.1;
/// The share of copies must be this many times the usual one.
const LEAST_RISE: f64 = 3.0;

pub fn search(study: &Study) -> Option<RepeatedRows> {
    let [reference, current] = study.sides;
    let now = total(&count(current));
    if now.hits == 0.0 {
        return None;
    }
    let periods = reference
        .repeats
        .clone()
        .unwrap_or_else(|| count(reference));
    let was = total(&periods);
    // Rows that are alike by coincidence grow with the rows that they can coincide with.
    let windows = study.gate.length.unwrap_or(1.0);
    let growth = current.sample.drawn_from as f64 / (reference.sample.drawn_from as f64 / windows);
    let usual = Share {
        hits: was.hits,
        rows: was.rows / growth.max(1.0),
    };
    let windows = study
        .windows
        .iter()
        .filter_map(|window| periods.get(window.clone()));
    let swing = Past::steady(was, windows.map(total)).swing();
    let has_risen = usual.rate() < MOST_USUAL && now.rate() > LEAST_RISE * usual.rate();
    (has_risen && usual.moved_to(now, swing, study.gate)).then_some(RepeatedRows {
        was: was.rate(),
        now: now.rate(),
    })
}

pub fn total(parts: &[Share]) -> Share {
    Share {
        hits: parts.iter().map(|part| part.hits).sum(),
        rows: parts.iter().map(|part| part.rows).sum(),
    }
}

/// The share of copies in each period, and then among the rows without a time. A copy is seen only
/// when its original was sampled too, so each row counts as that chance of a row.
pub fn count(side: &Rows) -> Vec<Share> {
    let period =
        |row: usize| usize::from(*side.period_of.get(row).unwrap_or(&UNTIMED)).min(side.periods);
    let sampled = side.len() as f64 / side.sample.drawn_from.max(1) as f64;
    let mut shares = vec![Share::default(); side.periods + 1];
    let mut rows: Vec<(u64, u32)> = hashes(side).into_iter().zip(0..).collect();
    rows.sort_unstable_by_key(|&(hash, _)| hash);
    for alike in rows.chunk_by(|a, b| a.0 == b.0) {
        let share = &mut shares[period(alike[0].1 as usize)];
        share.rows += sampled * alike.len() as f64;
        // The original of a row with many copies is nearly always sampled.
        share.hits +=
            (alike.len() - 1).min(1) as f64 + sampled * alike.len().saturating_sub(2) as f64;
    }
    shares
}

fn hashes(side: &Rows) -> Vec<u64> {
    let mut hashes = vec![0; side.len()];
    for column in &side.sample.columns {
        let rows = hashes.iter_mut();
        match &column.values {
            SampleValues::Numbers { values, .. } => {
                rows.zip(values)
                    .for_each(|(hash, &value)| *hash = mix(*hash, number_key(value)));
            }
            SampleValues::Labels(Labels { codes, .. }) => {
                rows.zip(codes)
                    .for_each(|(hash, &code)| *hash = mix(*hash, code.into()));
            }
            SampleValues::Times(times) => {
                rows.zip(times)
                    .for_each(|(hash, &time)| *hash = mix(*hash, time as u64));
            }
            SampleValues::Empty => {}
        }
    }
    hashes
}
