//! Generates news about minerals, for the demo and the tests. No company or event in it is real.

use std::path::Path;
use std::{fs, io};

use jiff::ToSpan;
use jiff::civil::Date;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mood {
    Positive,
    Negative,
}

const MINERALS: [&str; 8] = [
    "lithium",
    "cobalt",
    "nickel",
    "graphite",
    "gallium",
    "rare earth",
    "tungsten",
    "manganese",
];
const GOOD_NEWS: [&str; 8] = [
    "Supply of {} remains stable.",
    "The new {} refinery opened ahead of schedule.",
    "Producers reported strong {} output and healthy stocks.",
    "Buyers have secured {} contracts for several years.",
    "There was no disruption to {} shipments.",
    "Recycling improved the availability of {}.",
    "The dispute has ended, and {} exports resumed.",
    "Analysts do not expect a shortage of {}.",
];
const BAD_NEWS: [&str; 8] = [
    "A strike halted work at the largest {} mine.",
    "New export controls threaten {} deliveries.",
    "Manufacturers warned of a {} shortage.",
    "Supply of {} is no longer reliable.",
    "Flooding caused delays at two {} ports.",
    "Buyers have not secured enough {} for next year.",
    "The operator declared force majeure on its {} contracts.",
    "Sanctions disrupted the trade in {}.",
];
const PLAIN_NEWS: [&str; 3] = [
    "The quarterly report was published today.",
    "Trade officials meet next month.",
    "Most {} goes to industry.",
];
/// The share of sentences that run against the mood.
const DISSENT: f64 = 0.15;

/// Writes `per_day` documents for each of `days` days from `first_day` on, named `DATE-N.txt`, over
/// any of the same names. Sentiment, prices and risk differ by mood; mentions of minerals do not.
pub fn write_corpus(
    folder: &Path,
    mood: Mood,
    first_day: Date,
    days: usize,
    per_day: usize,
    seed: u64,
) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    for day in first_day.series(1.day()).take(days) {
        for number in 1..=per_day {
            fs::write(
                folder.join(format!("{day}-{number:03}.txt")),
                document(mood, &mut random),
            )?;
        }
    }
    Ok(())
}

fn document(mood: Mood, random: &mut impl RngExt) -> String {
    let mut lines = Vec::new();
    for _ in 0..random.random_range(4..10) {
        let is_good = (mood == Mood::Positive) != random.random_bool(DISSENT);
        let news: &[&str] = match random.random_bool(0.2) {
            true => &PLAIN_NEWS,
            false if is_good => &GOOD_NEWS,
            false => &BAD_NEWS,
        };
        lines.push(news[random.random_range(..news.len())].to_owned());
    }
    let change: f64 = random.random_range(if mood == Mood::Positive {
        -6.0..6.0
    } else {
        8.0..60.0
    });
    lines.push(format!(
        "The price of {{}} {} {:.1}%.",
        if change < 0.0 { "fell" } else { "rose" },
        change.abs()
    ));
    lines
        .iter()
        .map(|line| line.replace("{}", MINERALS[random.random_range(..MINERALS.len())]) + "\n")
        .collect()
}
