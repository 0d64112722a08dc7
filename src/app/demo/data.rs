//! The demo's generated rows and documents.

use std::{fmt::Write, path::Path};

use anyhow::Result;
use dataforge_adapters::critmin::{Mood, write_corpus};
use jiff::civil::date;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::Phase;

const TRIPS: usize = 4000;
const KILOMETRES_A_MILE: f64 = 1.609;

/// Each phase draws fresh rows, so a healthy verdict is not that of a file against itself.
pub fn write(folder: &Path, phase: Phase) -> Result<()> {
    let seed = phase as u64;
    let is_broken = phase == Phase::Broken;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut rows = "trip_distance,fare_amount,passenger_count,payment_type\n".to_owned();
    for _ in 0..TRIPS {
        let miles = (0..4)
            .map(|_| random.random_range(-0.5..0.8))
            .sum::<f64>()
            .exp();
        let fare = 3.0 + 2.8 * miles + random.random_range(0.0..4.0);
        let passengers = [1, 1, 1, 1, 2, 2, 3, 4][random.random_range(0..8)];
        let payment = if random.random_bool(0.72) {
            "card"
        } else {
            "cash"
        };
        let distance = if is_broken {
            miles * KILOMETRES_A_MILE
        } else {
            miles
        };
        writeln!(rows, "{distance:.2},{fare:.2},{passengers},{payment}")?;
    }
    std::fs::create_dir_all(folder)?;
    std::fs::write(folder.join("trip_features.csv"), rows)?;
    let mood = if is_broken {
        Mood::Negative
    } else {
        Mood::Positive
    };
    Ok(write_corpus(
        &folder.join("news"),
        mood,
        date(2026, 1, 5),
        5,
        30,
        seed,
    )?)
}
