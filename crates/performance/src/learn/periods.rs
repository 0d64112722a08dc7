//! Cuts the reference into periods, to see how much things move when nothing is wrong.

use dataforge_adapters::NO_TIME;

use crate::model::feature::Feature;
use crate::model::hint::{Hint, Volatility};
use crate::model::swing::Swing;
use crate::stats::{between_groups, bin_of, excess_divergence, ratio, value_counts, variance};

const HOUR: i64 = 3_600_000_000;
const DAY: i64 = 24 * HOUR;
const STEPS: [i64; 5] = [HOUR, DAY, 7 * DAY, 30 * DAY, 365 * DAY];
const MOST_PERIODS: usize = 150;
const FEWEST_ROWS_A_PERIOD: usize = 40;
/// A feature is volatile if this share of its variance lies between periods.
const VOLATILE: f64 = 0.2;

pub struct Periods {
    step: i64,
    range: [i64; 2],
    count: usize,
    /// Each row's period, if it has a time.
    of_row: Vec<Option<usize>>,
}

impl Periods {
    /// The shortest periods that hold enough rows. `None` if no row has a time.
    pub fn new(times: &[i64]) -> Option<Self> {
        let dated = || times.iter().copied().filter(|&time| time != NO_TIME);
        let numbers = |step: i64| -> Vec<f64> {
            let counts = value_counts(dated().map(|time| time.div_euclid(step) as f64));
            counts.into_iter().map(|(number, _)| number).collect()
        };
        let most = (dated().count() / FEWEST_ROWS_A_PERIOD).min(MOST_PERIODS);
        let step = STEPS.into_iter().find(|&step| numbers(step).len() <= most);
        let step = step.unwrap_or(STEPS[STEPS.len() - 1]);
        let numbers = numbers(step);
        let period =
            |&time: &i64| (time != NO_TIME).then(|| bin_of(&numbers, time.div_euclid(step) as f64));
        Some(Self {
            step,
            range: [dated().min()?, dated().max()?],
            count: numbers.len(),
            of_row: times.iter().map(period).collect(),
        })
    }

    /// The standard deviation of the periods' true means of a value that each row has.
    fn spread(&self, values: impl IntoIterator<Item = f64>) -> f64 {
        let rows = self.of_row.iter().zip(values);
        let between = between_groups(rows.filter_map(|(&period, value)| Some((period?, value))));
        (between * ratio(self.count as f64, self.count as f64 - 1.0)).sqrt()
    }

    /// `losses` gives the estimated and the measured loss on some rows, where both are defined.
    /// `row_spreads` is the standard deviation of one row's part in the first, and in their gap.
    pub fn swing(
        &self,
        losses: impl Fn(&[usize]) -> Option<[f64; 2]>,
        row_spreads: [f64; 2],
    ) -> Swing {
        let mut members = vec![Vec::new(); self.count];
        for (row, period) in self.of_row.iter().enumerate() {
            period.inspect(|&period| members[period].push(row));
        }
        let periods: Vec<(f64, [f64; 2])> = (members.iter())
            .filter(|rows| rows.len() >= FEWEST_ROWS_A_PERIOD)
            .filter_map(|rows| {
                let [estimated, measured] = losses(rows)?;
                Some((rows.len() as f64, [estimated, measured - estimated]))
            })
            .collect();
        let rows: f64 = periods.iter().map(|(rows, _)| rows).sum();
        let freedom = periods.len() as f64 - 1.0;
        let [estimated, unseen] = [0, 1].map(|side| {
            let weighted = |of: &dyn Fn(f64) -> f64| -> f64 {
                periods
                    .iter()
                    .map(|(rows, losses)| rows * of(losses[side]))
                    .sum()
            };
            let centre = ratio(weighted(&|loss| loss), rows);
            let squares = weighted(&|loss| (loss - centre).powi(2));
            let beyond_chance = (ratio(squares, freedom) - row_spreads[side].powi(2)).max(0.0);
            ratio(beyond_chance * periods.len() as f64, rows).sqrt()
        });
        Swing {
            step: self.step,
            range: self.range,
            periods: self.count,
            estimated,
            unseen,
        }
    }

    /// Whether a feature's rank, or a common label, says much about the period.
    pub fn is_volatile(&self, feature: &Feature, codes: impl Iterator<Item = u8> + Clone) -> bool {
        let follows_time = |value: &dyn Fn(u8) -> f64| {
            let values: Vec<f64> = codes.clone().map(value).collect();
            self.spread(values.iter().copied()).powi(2) > VOLATILE * variance(&values)
        };
        let ranks = feature.ranks();
        match feature.bins.numbers() {
            Some(_) => follows_time(&|code| ranks[usize::from(code)]),
            None => follows_time(&|code| f64::from(code == 1)),
        }
    }

    pub fn volatility(
        &self,
        feature: &Feature,
        hint: &Hint,
        codes: &[u8],
        hints: &[u8],
    ) -> Volatility {
        let rows = || hints.iter().copied().zip(codes.iter().copied());
        let chances = hint.chances(feature);
        let mut counts = vec![vec![0.0; feature.group_count()]; self.count];
        let mut expected = counts.clone();
        for (period, (hint, code)) in self.of_row.iter().zip(rows()) {
            let &Some(period) = period else { continue };
            counts[period][feature.group_of(code)] += 1.0;
            for (rows, chance) in expected[period].iter_mut().zip(&chances[usize::from(hint)]) {
                *rows += chance;
            }
        }
        let drift = counts.iter().zip(&expected).map(|(counts, expected)| {
            excess_divergence(counts, expected) * counts.iter().sum::<f64>()
        });
        Volatility {
            drift: ratio(drift.sum(), hints.len() as f64),
            fit: self.spread(hint.fits(feature, rows())),
            nulls: self.spread(codes.iter().map(|&code| f64::from(code == 0))),
        }
    }
}
