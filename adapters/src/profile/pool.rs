//! Adds up one column's counts in many periods, each on a grid of its own, into a baseline with a
//! history.

use foldhash::HashMap;
use ndarray::Array2;

use super::{Bucket, Categorical, Category, Column, Grid, History, Levels, Numeric, Values};

/// A pool with more distinct edges than this keeps its repeated values and some quantiles.
const MOST_EDGES: usize = 1024;
const QUANTILES: usize = 512;

impl Column {
    /// The column over all periods, oldest first. `None` in `periods` leaves a gap in its history.
    ///
    /// It has the kind that it has in the newest period with a value. Periods of another kind are
    /// gaps too, and so are those before its first value, when it may not have existed.
    pub fn pool(periods: &[Option<&Self>]) -> Option<Self> {
        let has_values = |column: &&Self| column.values != Values::Empty;
        let newest = periods.iter().copied().flatten().rfind(has_values)?;
        let fits = |column: &&Self| match (&column.values, &newest.values) {
            (Values::Numeric(own), Values::Numeric(like)) => own.grid.origin == like.grid.origin,
            (own, like) => own.kind() == like.kind(),
        };
        let first = (periods.iter()).position(|column| column.as_ref().is_some_and(fits))?;
        let parts: Vec<(usize, &Self)> = (first..periods.len())
            .filter_map(|period| Some((period, periods[period]?)))
            .filter(|(_, column)| fits(column) || !has_values(column))
            .collect();
        let (values, mut history) = match &newest.values {
            Values::Numeric(_) => pool_numbers(&parts, periods.len()),
            Values::Categorical(_) => pool_labels(&parts, periods.len()),
            other => (
                other.clone(),
                empty_history(vec![Bucket::Null, Bucket::Other], periods.len()),
            ),
        };
        let other = history.buckets.len() - 1;
        for &(period, column) in &parts {
            let mut counts = history.counts.row_mut(period);
            counts[0] = column.nulls;
            let uncounted = column.rows.saturating_sub(counts.sum());
            counts[other] += uncounted;
        }
        Some(Self {
            name: newest.name.clone(),
            source_type: newest.source_type.clone(),
            rows: parts.iter().map(|(_, column)| column.rows).sum(),
            nulls: parts.iter().map(|(_, column)| column.nulls).sum(),
            history: (!matches!(values, Values::Skipped { .. })).then_some(history),
            values,
        })
    }
}

fn empty_history(buckets: Vec<Bucket>, periods: usize) -> History {
    History {
        counts: Array2::zeros((periods, buckets.len())),
        peaks: vec![0; periods],
        buckets,
    }
}

fn pool_numbers(parts: &[(usize, &Column)], periods: usize) -> (Values, History) {
    let parts: Vec<(usize, &Numeric)> = (parts.iter())
        .filter_map(|(period, column)| match &column.values {
            Values::Numeric(numbers) => Some((*period, numbers)),
            _ => None,
        })
        .collect();
    let sides = || parts.iter().map(|(_, numbers)| *numbers);
    let grid = pooled_grid(&sides().collect::<Vec<_>>());
    let mut counts = vec![0.0; grid.buckets()];
    sides().for_each(|numbers| numbers.spread_on(&grid, &mut counts));
    let pool = Numeric {
        counts: whole_numbers(&counts),
        negative_infinite: sides().map(|numbers| numbers.negative_infinite).sum(),
        positive_infinite: sides().map(|numbers| numbers.positive_infinite).sum(),
        min: grid.edges.first().copied().unwrap_or(0.0),
        max: grid.edges.last().copied().unwrap_or(0.0),
        grid,
    };

    let coarse = History::grid(&pool, &pool);
    let heavy: Vec<f64> = pool.heavy(History::HEAVY).map(|point| point.0).collect();
    let mut history = empty_history(History::buckets_of(&coarse), periods);
    for &(period, numbers) in &parts {
        let mut counts = vec![0.0; coarse.buckets()];
        counts[0] = numbers.negative_infinite as f64;
        numbers.spread_on(&coarse, &mut counts);
        for (bucket, count) in whole_numbers(&counts).into_iter().enumerate() {
            history.counts[(period, bucket + 1)] = count;
        }
        let uncommon = numbers.points().filter(|point| !heavy.contains(&point.0));
        history.peaks[period] = uncommon.map(|(_, rows)| rows).max().unwrap_or(0);
    }
    (Values::Numeric(pool), history)
}

fn pooled_grid(parts: &[&Numeric]) -> Grid {
    let points = parts.iter().flat_map(|numbers| numbers.points());
    let mut points: Vec<(f64, u64)> = points.filter(|(_, rows)| *rows > 0).collect();
    points.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let runs: Vec<_> = points.chunk_by(|a, b| a.0 == b.0).collect();
    let stride = match runs.len() {
        ..=MOST_EDGES => 1,
        edges => edges.div_ceil(QUANTILES),
    };
    let total: u64 = parts.iter().map(|numbers| numbers.finite()).sum();
    let is_kept = |(at, run): &(usize, &&[(f64, u64)])| {
        let rows: u64 = run.iter().map(|(_, rows)| rows).sum();
        at % stride == 0 || at + 1 == runs.len() || rows * MOST_EDGES as u64 > total
    };
    let kept = runs.iter().enumerate().filter(is_kept);
    Grid {
        origin: parts.first().map_or(0.0, |numbers| numbers.grid.origin),
        edges: kept.map(|(_, run)| run[0].0).collect(),
    }
}

impl Numeric {
    /// Adds the finite values to the `counts` of any grid. Those between two of its own edges are
    /// taken to be spread evenly.
    fn spread_on(&self, grid: &Grid, counts: &mut [f64]) {
        let edges = &grid.edges;
        let mut next = 0;
        let mut previous = self.min;
        for (&edge, pair) in self.grid.edges.iter().zip(self.counts.chunks_exact(2)) {
            let mut left = pair[0] as f64;
            let mut from = previous;
            while let Some(&cut) = edges.get(next).filter(|&&cut| cut < edge) {
                if cut > from {
                    let part = left * ((cut - from) / (edge - from)).clamp(0.0, 1.0);
                    let part = if part.is_finite() { part } else { 0.0 };
                    counts[2 * next] += part;
                    left -= part;
                    from = cut;
                }
                next += 1;
            }
            counts[2 * next] += left;
            counts[2 * next + usize::from(edges.get(next) == Some(&edge))] += pair[1] as f64;
            previous = edge;
        }
        counts[2 * next] += self.counts.last().copied().unwrap_or(0) as f64;
    }
}

/// Rounds each so that no error builds up in their running sum.
fn whole_numbers(counts: &[f64]) -> Vec<u64> {
    let mut sum = 0.0;
    let mut given = 0;
    let round = |count: &f64| {
        sum += count;
        let whole = ((sum + 0.5) as u64).saturating_sub(given);
        given += whole;
        whole
    };
    counts.iter().map(round).collect()
}

/// What the periods know of one level.
#[derive(Default)]
struct Tally<'a> {
    rows: u64,
    periods: usize,
    label: Option<&'a str>,
}

fn pool_labels(parts: &[(usize, &Column)], periods: usize) -> (Values, History) {
    let parts: Vec<(usize, &Categorical)> = (parts.iter())
        .filter_map(|(period, column)| match &column.values {
            Values::Categorical(labels) => Some((*period, labels)),
            _ => None,
        })
        .collect();
    let sides = || parts.iter().map(|(_, labels)| *labels);
    let mut tallies: HashMap<u64, Tally> = HashMap::default();
    for labels in sides() {
        for (key, rows) in labels.known_levels() {
            let tally = tallies.entry(key).or_default();
            tally.rows += rows;
            tally.periods += 1;
        }
        let named = labels.top.iter();
        for level in named.filter(|level| level.label != Category::WITHHELD) {
            tallies.entry(level.key).or_default().label = Some(&level.label);
        }
    }
    let limit = sides().map(|labels| labels.levels.limit).min();
    let counts = tallies.iter().map(|(&key, tally)| (key, tally.rows));
    let levels = Levels::new(limit.unwrap_or(Levels::ALL), counts);
    let total = sides().map(Categorical::total).sum();
    let least = Categorical::least_named(total, &levels);
    let known = tallies.iter().filter(|(_, tally)| tally.rows >= least);
    let known = known.map(|(&key, tally)| Category {
        key,
        label: tally.label.unwrap_or(Category::WITHHELD).to_owned(),
        count: tally.rows,
    });
    let pool = Categorical::assemble(known.collect(), total, levels, None);

    let keys = History::categories(&pool, &pool);
    let own = keys.iter().map(|&key| Bucket::Category(key));
    let buckets = [Bucket::Null].into_iter().chain(own);
    let buckets = buckets.chain([Bucket::Unseen, Bucket::Other]);
    let mut history = empty_history(buckets.collect(), periods);
    let positions: HashMap<u64, usize> = keys.iter().copied().zip(1..).collect();
    for &(period, labels) in &parts {
        let mut rest = labels.total();
        let mut in_slice = 0;
        let mut only_here = 0;
        for (key, rows) in labels.known_levels() {
            let tally = &tallies[&key];
            if (tally.rows as f64) < History::HEAVY * total as f64 {
                history.peaks[period] = history.peaks[period].max(rows);
            }
            if let Some(&bucket) = positions.get(&key) {
                history.counts[(period, bucket)] = rows;
                rest -= rows;
            } else if key < pool.levels.limit {
                in_slice += rows;
                only_here += if tally.periods == 1 { rows } else { 0 };
            }
        }
        history.counts[(period, keys.len() + 1)] = rest * only_here / in_slice.max(1);
    }
    (Values::Categorical(pool), history)
}

impl Categorical {
    /// The key and count of each level in the slice, and of each named one outside it.
    fn known_levels(&self) -> impl Iterator<Item = (u64, u64)> {
        let named = self.top.iter().map(|level| (level.key, level.count));
        let outside = named.filter(|&(key, rows)| key >= self.levels.limit && rows > 0);
        self.levels.counts.iter().copied().chain(outside)
    }
}
