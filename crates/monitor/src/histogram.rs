//! Both sides of a column on one set of bars, for drawing. The rule never sees these bars.

use dataforge_adapters::{Categorical, Category, Column, Grid, Numeric, Values};
use dataforge_domain::text::one_line;
use serde::{Deserialize, Serialize};

use crate::drift::words::{contrast, number};

/// Past this many distinct values, a numeric column is drawn on an axis.
const MOST_LISTED: usize = 12;

pub struct Histogram {
    pub bars: Vec<Bar>,
    /// Present when the bars are ranges of numbers. The first and last bar are then what lies off it.
    pub axis: Option<Axis>,
    /// The categories without a bar. Together they can dwarf the others.
    pub rest: Option<Bar>,
}

/// Shares are of each side's non-null values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bar {
    pub label: String,
    pub reference: f64,
    pub current: f64,
}

/// Maps values, relative to `origin`, onto 0..1.
pub struct Axis {
    low: f64,
    high: f64,
    origin: f64,
    /// When set, the axis is linear within this distance of zero and logarithmic beyond.
    knee: Option<f64>,
}

impl Histogram {
    /// About `bars` bars, or `None` when neither side has anything to draw.
    pub fn of(sides: [Option<&Column>; 2], bars: usize) -> Option<Self> {
        let values = sides.map(|side| side.map(|column| &column.values));
        let numbers = values.map(|side| match side {
            Some(Values::Numeric(numbers)) if numbers.finite() > 0 => Some(numbers),
            _ => None,
        });
        let labels = values.map(|side| match side {
            Some(Values::Categorical(labels)) if labels.total() > 0 => Some(labels),
            _ => None,
        });
        match (numbers, labels) {
            ([None, None], [None, None]) => None,
            ([None, None], _) | (_, [Some(_), _]) => {
                Some(Self::of_labels(labels, bars.min(MOST_LISTED)))
            }
            _ => Self::of_few_numbers(numbers).or_else(|| Self::of_numbers(numbers, bars)),
        }
    }

    pub fn tallest(&self) -> f64 {
        // Among many rare categories, a full-height bar would make noise look like change.
        let least = if self.rest.is_some() {
            0.05
        } else {
            f64::MIN_POSITIVE
        };
        self.bars
            .iter()
            .map(|bar| bar.reference.max(bar.current))
            .fold(least, f64::max)
    }

    fn of_labels(sides: [Option<&Categorical>; 2], most: usize) -> Self {
        let share = |side: Option<&Categorical>, key| {
            side.map_or(0.0, |side| {
                side.count(key).unwrap_or(0) as f64 / side.total() as f64
            })
        };
        let mut named: Vec<_> = sides
            .iter()
            .flatten()
            .flat_map(|side| side.top.iter().take(100))
            .collect();
        named.sort_by_key(|category| category.key);
        named.dedup_by_key(|category| category.key);
        let bar = |category: &&Category| Bar {
            label: one_line(&category.label),
            reference: share(sides[0], category.key),
            current: share(sides[1], category.key),
        };
        let mut bars: Vec<Bar> = named.iter().map(bar).collect();
        // A category that moved earns its place over a larger one that did not.
        let interest =
            |bar: &Bar| bar.reference.max(bar.current) + (bar.reference - bar.current).abs();
        bars.sort_by(|a, b| interest(b).total_cmp(&interest(a)));
        bars.truncate(if bars.len() > most { most - 1 } else { most });
        bars.sort_by(|a, b| {
            b.reference
                .total_cmp(&a.reference)
                .then(b.current.total_cmp(&a.current))
        });
        let rest = |side: Option<_>, of: fn(&Bar) -> f64| {
            side.map_or(0.0, |_| 1.0 - bars.iter().map(of).sum::<f64>())
        };
        let (reference, current) = (
            rest(sides[0], |bar| bar.reference),
            rest(sides[1], |bar| bar.current),
        );
        let rest = (reference.max(current) > 1e-9).then(|| Bar {
            label: "(all others)".into(),
            reference,
            current,
        });
        Self {
            bars,
            axis: None,
            rest,
        }
    }

    fn of_few_numbers(sides: [Option<&Numeric>; 2]) -> Option<Self> {
        let present = || sides.iter().flatten();
        let held = present()
            .flat_map(|side| side.points())
            .filter(|&(_, count)| count > 0);
        let values = Grid::from_edges(held.map(|(value, _)| value)).edges;
        let all_listed =
            |side: &&Numeric| side.points().map(|(_, count)| count).sum::<u64>() == side.total();
        let origin = present().next()?.grid.origin;
        let bar = |&value: &f64| {
            let [reference, current] = sides.map(|side| {
                side.map_or(0.0, |side| side.equal(value) as f64 / side.total() as f64)
            });
            Bar {
                label: number(value + origin, 12),
                reference,
                current,
            }
        };
        (values.len() <= MOST_LISTED && present().all(all_listed)).then(|| Self {
            bars: values.iter().map(bar).collect(),
            axis: None,
            rest: None,
        })
    }

    fn of_numbers(sides: [Option<&Numeric>; 2], bars: usize) -> Option<Self> {
        let (axis, bars) = Axis::fit(
            &sides.iter().flatten().copied().collect::<Vec<_>>(),
            bars - 2,
        )?;
        let [reference, current] =
            sides.map(|side| side.map_or(vec![0.0; bars + 2], |side| axis.shares(side, bars)));
        let label = |bar: usize| {
            let edge = |bar: usize| axis.value(bar as f64 / bars as f64) + axis.origin;
            let (from, to) = contrast(edge(bar.saturating_sub(1)), edge(bar));
            match bar {
                0 => format!("below {to}"),
                _ if bar > bars => format!("above {from}"),
                _ => format!("{from} to {to}"),
            }
        };
        let bars = (0..bars + 2).map(|bar| Bar {
            label: label(bar),
            reference: reference[bar],
            current: current[bar],
        });
        Some(Self {
            bars: bars.collect(),
            axis: Some(axis),
            rest: None,
        })
    }
}

impl Axis {
    /// An axis over the bulk of every side, and how many bars suit it.
    fn fit(sides: &[&Numeric], most: usize) -> Option<(Self, usize)> {
        let width = |side: &Numeric| side.quantile(0.9) - side.quantile(0.1);
        let bulk = sides.iter().map(|side| {
            let reach = if width(side) > 0.0 {
                1.5 * width(side)
            } else {
                f64::INFINITY
            };
            (
                side.quantile(0.002).max(side.quantile(0.1) - reach),
                side.quantile(0.998).min(side.quantile(0.9) + reach),
            )
        });
        let (low, high) = bulk.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let origin = sides.first()?.grid.origin;
        let narrowest = sides
            .iter()
            .map(|side| width(side))
            .filter(|&width| width > 0.0)
            .fold(f64::INFINITY, f64::min);
        let knee = (high - low > 15.0 * narrowest && low < 15.0 * narrowest && origin == 0.0)
            .then_some(narrowest / 4.0);
        // Few rows make a comb of many bars.
        let rows = sides.iter().map(|side| side.finite()).min()? as f64;
        let most = most.min((rows.sqrt() * 1.5) as usize + 8);
        let whole = |side: &&Numeric| {
            side.points()
                .all(|(value, count)| count == 0 || value.fract() == 0.0)
        };
        if knee.is_none() && sides.iter().all(whole) {
            // Each bar takes as many whole numbers as the next.
            let each = ((high - low + 1.0) / most as f64).ceil();
            let bars = ((high - low + 1.0) / each).ceil().clamp(1.0, most as f64);
            return Some((
                Self {
                    low: low - 0.5,
                    high: low - 0.5 + bars * each,
                    origin,
                    knee,
                },
                bars as usize,
            ));
        }
        let margin = if high > low {
            (high - low) * 1e-9
        } else {
            low.abs().max(1.0) / 2.0
        };
        Some((
            Self {
                low: low - margin,
                high: high + margin,
                origin,
                knee,
            },
            most,
        ))
    }

    pub fn is_logarithmic(&self) -> bool {
        self.knee.is_some()
    }

    fn bend(&self, value: f64) -> f64 {
        self.knee.map_or(value, |knee| (value / knee).asinh())
    }

    fn position(&self, value: f64) -> f64 {
        (self.bend(value) - self.bend(self.low)) / (self.bend(self.high) - self.bend(self.low))
    }

    fn value(&self, position: f64) -> f64 {
        let bent = self.bend(self.low) + position * (self.bend(self.high) - self.bend(self.low));
        self.knee.map_or(bent, |knee| bent.sinh() * knee)
    }

    /// The share of a side below the axis, in each bar, and above it. Values between two edges of
    /// the profile are taken to be spread evenly.
    fn shares(&self, side: &Numeric, bars: usize) -> Vec<f64> {
        let mut counts = vec![0.0; bars + 2];
        let place = |value: f64| {
            (self.position(value.clamp(side.min, side.max)) * bars as f64 + 1.0)
                .clamp(0.5, bars as f64 + 1.5)
        };
        let edges = &side.grid.edges;
        for (bucket, &count) in side
            .counts
            .iter()
            .enumerate()
            .filter(|(_, count)| **count > 0)
        {
            let from = place(
                bucket
                    .checked_sub(1)
                    .map_or(side.min, |below| edges[below / 2]),
            );
            let to = place(edges.get(bucket / 2).copied().unwrap_or(side.max));
            for (bar, sum) in counts
                .iter_mut()
                .enumerate()
                .take(to as usize + 1)
                .skip(from as usize)
            {
                let covered = if to > from {
                    (to.min(bar as f64 + 1.0) - from.max(bar as f64)) / (to - from)
                } else {
                    1.0
                };
                *sum += count as f64 * covered;
            }
        }
        counts[0] += side.negative_infinite as f64;
        counts[bars + 1] += side.positive_infinite as f64;
        counts
            .into_iter()
            .map(|count| count / side.total() as f64)
            .collect()
    }

    /// Round values on the axis, with their positions.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        let values: Vec<f64> = if let Some(knee) = self.knee {
            let decades = (0..40).map(|i| 10f64.powi(knee.log10().ceil() as i32 + i));
            decades
                .flat_map(|decade| [decade, -decade])
                .chain([0.0])
                .collect()
        } else {
            let step = round_step((self.high - self.low) / 6.0);
            (0..8)
                .map(|i| ((self.low / step).ceil() + f64::from(i)) * step)
                .collect()
        };
        let mut ticks: Vec<(f64, String)> = Vec::new();
        for value in Grid::from_edges(values).edges {
            let (position, label) = (self.position(value), number(value + self.origin, 14));
            let room = 0.03 + 0.015 * label.len() as f64;
            if (0.0..=1.0).contains(&position)
                && ticks.last().is_none_or(|last| position - last.0 > room)
            {
                ticks.push((position, label));
            }
        }
        ticks
    }
}

/// The least of 1, 2 or 5 times a power of ten that is at least `least`.
pub fn round_step(least: f64) -> f64 {
    let decade = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|digit| digit * decade)
        .find(|&step| step >= least)
        .unwrap_or(10.0 * decade)
}
