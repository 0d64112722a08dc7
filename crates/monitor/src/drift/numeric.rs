//! The checks on a column of numbers.

use dataforge_adapters::{Bucket, Grid, History, Numeric};
use ndarray::Array1;

use super::column_tests::{ColumnTests, HEAVY, Measured};
use super::mix::{Mix, rank_scores};
use super::psi::{Deciles, ordered_counts};
use super::{Reason, Share, shape};

/// A value with this share of the rows hides what the others do, so they are also ranked alone.
const DOMINANT: f64 = 0.3;

pub struct Numbers<'a> {
    pub reference: &'a Numeric,
    pub current: &'a Numeric,
    pub tests: &'a ColumnTests<'a>,
}

/// The share of values up to one of the coarse grid's buckets.
struct Cut {
    bucket: usize,
    share: Measured,
}

/// One end of the reference's range.
struct End {
    upper: bool,
    /// How many rows of the outermost hundredth weigh as one: extremes that came in bursts before
    /// will again.
    clump: f64,
}

impl End {
    fn new(reference: &Numeric, cuts: &[Cut], upper: bool) -> Self {
        let beyond = |cut: &Cut| {
            if upper {
                1.0 - cut.share.was
            } else {
                cut.share.was
            }
        };
        let mut filled = cuts.iter().filter(|cut| beyond(cut) > 0.0);
        let outermost = if upper {
            filled.next_back()
        } else {
            filled.next()
        };
        let excess = outermost
            .and_then(|cut| Some((cut.share.swing?.clump() - 1.0) * (0.01 / beyond(cut)).min(1.0)));
        // Values that pile up at an end, as counts do at zero, cannot pass it by chance.
        let last = if upper { reference.max } else { reference.min };
        let is_limit = reference.equal(last) as f64 >= HEAVY * reference.total() as f64
            && last + reference.grid.origin == 0.0;
        Self {
            upper,
            clump: 1.0 + excess.filter(|_| !is_limit).unwrap_or(0.0),
        }
    }
}

impl Numbers<'_> {
    /// What moved, the most telling first.
    pub fn reasons(&self) -> Vec<Reason> {
        let grid = self.coarse_grid();
        let sides = [self.reference, self.current].map(|side| ordered_counts(side, &grid));
        let cuts = self.cuts(&sides);
        let ends = [false, true].map(|upper| End::new(self.reference, &cuts, upper));
        let (point, range) = (self.moved_point(), self.out_of_range(&ends));
        let novel = if point.is_none() && range.is_none() {
            self.new_values()
        } else {
            None
        };
        // A sentinel is out of range too, and is told once.
        let range = range.filter(|range| match (range, &point) {
            (Reason::OutOfRange { share, .. }, Some(Reason::ValueShare { was: 0.0, now, .. })) => {
                (share - now).abs() > 0.005
            }
            _ => true,
        });
        let specific: Vec<Reason> = [self.infinite(), point, range, novel]
            .into_iter()
            .flatten()
            .collect();

        let floor = Measured::floor(cuts.iter().map(|cut| &cut.share));
        let gate = self
            .tests
            .gate
            .above(floor)
            .among(cuts.len().min(History::QUANTILES.len()));
        let cut_moved = cuts.iter().any(|cut| cut.share.moved(gate));
        let mix = self.tests.mix(&sides, |bucket| grid.bucket(inside(bucket)));
        let tail = if cut_moved || self.left_its_range(&grid, &mix) || self.ranks_moved(mix, floor)
        {
            let telling = cuts
                .iter()
                .filter(|cut| !cut_moved || cut.share.moved(gate));
            telling
                .max_by(|a, b| a.share.size().total_cmp(&b.share.size()))
                .map(|cut| self.tail(&grid, cut))
        } else {
            ends.iter().find_map(|end| self.beyond(end))
        };
        match tail {
            Some(tail) => shape::explain(self.reference, self.current, specific, tail),
            None => specific,
        }
    }

    /// Whether the deciles differ by more than chance and their usual swing.
    pub fn deciles_differ(&self) -> bool {
        let deciles = Deciles::new(self.reference);
        let sides = [self.reference, self.current].map(|side| deciles.counts(side));
        let mix = self.tests.mix(&sides, |bucket| deciles.of(inside(bucket)));
        mix.differs(self.tests.gate)
    }

    /// The edges of the reference's history, so that each cut has a past.
    fn coarse_grid(&self) -> Grid {
        let Some(history) = &self.tests.history else {
            return History::grid(self.reference, self.reference);
        };
        Grid::from_edges(history.buckets.iter().filter_map(|bucket| match bucket {
            Bucket::Equal(edge) => Some(*edge),
            _ => None,
        }))
    }

    /// After each edge, and before it too where that is another share of the reference.
    fn cuts(&self, [before, after]: &[Vec<f64>; 2]) -> Vec<Cut> {
        let (m, n) = (self.reference.total() as f64, self.current.total() as f64);
        let up_to = |counts: &[f64], bucket: usize, rows| Share {
            hits: counts[..=bucket].iter().sum(),
            rows,
        };
        let distinct = |&bucket: &usize| bucket % 2 == 1 || before[bucket + 1] >= HEAVY * m;
        let cut = |bucket| {
            let (was, now) = (up_to(before, bucket, m), up_to(after, bucket, n));
            Cut {
                bucket,
                share: self
                    .tests
                    .measure(was, now, |history| Some(history.lowest(bucket + 1))),
            }
        };
        (0..before.len() - 1).filter(distinct).map(cut).collect()
    }

    fn tail(&self, grid: &Grid, cut: &Cut) -> Reason {
        let (Measured { was, now, .. }, at_edge) = (cut.share, cut.bucket % 2 == 1);
        let edge = grid.edges[cut.bucket / 2] + self.reference.grid.origin;
        // A cut after an edge parts off what is above it; one before an edge, what is below it.
        if at_edge && (was > 0.5 || self.reference.equal(grid.edges[cut.bucket / 2]) > 1) {
            Reason::Tail {
                upper: true,
                edge,
                was: 1.0 - was,
                now: 1.0 - now,
            }
        } else {
            Reason::Tail {
                upper: false,
                edge,
                was,
                now,
            }
        }
    }

    fn ranks_moved(&self, mix: Mix, floor: f64) -> bool {
        let moved = |mix: &Mix, gate| {
            let scores = rank_scores((&mix.expected + &mix.current).view());
            scores.iter().any(|scores| mix.score_moved(scores, gate))
        };
        let gate = self.tests.gate.above(floor);
        let least = DOMINANT * mix.expected.sum();
        let dominant = mix.expected.iter().position(|&rows| rows >= least);
        moved(&mix, gate) || dominant.is_some_and(|group| moved(&mix.without(group), gate.among(2)))
    }

    /// Whether the median has gone where ranks can no longer follow it, by more than it usually
    /// strays. A window of a slow column, such as the weather, is too few observations for any
    /// other test.
    fn left_its_range(&self, grid: &Grid, mix: &Mix) -> bool {
        let now = self.current.quantile(0.5);
        let [low, high] = [0.01, 0.99].map(|share| self.reference.quantile(share));
        if mix.windows.is_empty() || low == high || (low..=high).contains(&now) {
            return false;
        }
        let median = |counts: &Array1<f64>| median_on(grid, counts);
        let errors: Array1<f64> = (mix.windows.iter())
            .filter_map(|window| Some((median(&window.seen)? - median(&window.forecast)?).powi(2)))
            .collect();
        // Errors that were always small do not show that a jump is impossible.
        let least = ((high - low) / 8.0).powi(2);
        let usual = self.tests.gate.reach() * errors.mean().unwrap_or(0.0).max(least);
        median(&mix.expected).is_some_and(|expected| (now - expected).powi(2) > usual)
    }

    fn point(&self, value: f64) -> Measured {
        let [was, now] =
            [self.reference, self.current].map(|side| Share::new(side.equal(value), side.total()));
        self.tests
            .measure(was, now, |history| history.of(Bucket::Equal(value)))
    }

    fn moved_point(&self) -> Option<Reason> {
        // Only a value with as many rows in all could have put that many on one side.
        let rivals = |value: f64| {
            let least = self.reference.equal(value).max(self.current.equal(value));
            self.current
                .points()
                .filter(|&(edge, count)| count + self.reference.equal(edge) >= least)
                .count()
        };
        let heavy = self
            .reference
            .heavy(HEAVY)
            .chain(self.current.heavy(HEAVY))
            .map(|(value, _)| value);
        let points: Vec<_> = (Grid::from_edges(heavy).edges.into_iter())
            .map(|value| (value, self.point(value)))
            .collect();
        let floor = Measured::floor(points.iter().map(|(_, share)| share));
        let moved = points
            .into_iter()
            .filter(|(value, share)| self.tests.level_moved(share, floor, || rivals(*value)));
        let (is_limit, value, share) = moved
            .map(|(value, share)| (self.is_limit(value, &share), value, share))
            .max_by(|a, b| a.0.cmp(&b.0).then(a.2.size().total_cmp(&b.2.size())))?;
        Some(Reason::ValueShare {
            value: value + self.reference.grid.origin,
            was: share.was,
            now: share.now,
            is_limit,
        })
    }

    /// Whether a value at one end has gained the rows that used to lie beyond it.
    fn is_limit(&self, value: f64, share: &Measured) -> bool {
        let beyond = if value == self.current.max {
            self.reference.total() - self.reference.at_most(value)
        } else if value == self.current.min {
            self.reference.below(value)
        } else {
            return false;
        };
        let cut_off = Share::new(beyond, self.reference.total()).rate();
        let gained = share.now - share.was;
        gained > 0.0 && share.now < 0.9 && cut_off > gained / 3.0
    }

    fn none_to(&self, rows: u64) -> Measured {
        self.tests.measure(
            Share::new(0, self.reference.total()),
            Share::new(rows, self.current.total()),
            |_| None,
        )
    }

    fn out_of_range(&self, [low, high]: &[End; 2]) -> Option<Reason> {
        let (min, max, origin) = (
            self.reference.min,
            self.reference.max,
            self.reference.grid.origin,
        );
        let (below, above) = self.current.outside(self.reference);
        // A burst does not reach farther out than the whole range is wide.
        let near = self.current.min >= min - (max - min) && self.current.max <= max + (max - min);
        let clump = match (near, below > above) {
            (false, _) => 1.0,
            (true, true) => low.clump,
            (true, false) => high.clump,
        };
        let share = self.none_to(below + above);
        (self.reference.finite() > 0 && share.moved(self.tests.gate.in_clumps_of(clump))).then_some(
            Reason::OutOfRange {
                share: share.now,
                min: min + origin,
                max: max + origin,
            },
        )
    }

    /// Values past the reference's last one, however little: a long tail puts the fences far away.
    fn beyond(&self, end: &End) -> Option<Reason> {
        let (upper, current) = (end.upper, self.current);
        let edge = if upper {
            self.reference.max
        } else {
            self.reference.min
        };
        let rows = if upper {
            current.total() - current.positive_infinite - current.at_most(edge)
        } else {
            current.below(edge) - current.negative_infinite
        };
        let share = self.none_to(rows);
        // Records fall in bursts more than the rest of a tail does.
        let gate = self
            .tests
            .gate
            .among(4)
            .in_clumps_of(1.0 + 3.0 * (end.clump - 1.0));
        (share.now >= HEAVY && share.moved(gate)).then_some(Reason::Tail {
            upper,
            edge: edge + self.reference.grid.origin,
            was: 0.0,
            now: share.now,
        })
    }

    /// Values between those of a discrete column. Only a reference that has stopped meeting new
    /// values can tell, and the share that it holds once says so: the Good-Turing estimate.
    fn new_values(&self) -> Option<Reason> {
        let repeated: u64 = self
            .reference
            .points()
            .map(|(_, count)| count)
            .filter(|&count| count > 1)
            .sum();
        let once = Share::new(self.reference.finite() - repeated, self.reference.total());
        if once.rate() > 0.005 || self.tests.gate.clump > 2.0 {
            return None;
        }
        let known = self
            .current
            .points()
            .filter(|&(value, _)| self.reference.equal(value) > 0);
        let unseen = self.current.finite() - known.map(|(_, count)| count).sum::<u64>();
        let share = self
            .tests
            .measure(once, Share::new(unseen, self.current.total()), |_| None);
        (share.now > 2.0 * HEAVY && share.moved(self.tests.gate.among(2))).then_some(
            Reason::NewValues {
                was: share.was,
                now: share.now,
            },
        )
    }

    fn infinite(&self) -> Option<Reason> {
        let [was, now] = [self.reference, self.current]
            .map(|side| Share::new(side.total() - side.finite(), side.total()));
        let share = self.tests.measure(was, now, |_| None);
        share.moved(self.tests.gate).then_some(Reason::Infinite {
            was: share.was,
            now: share.now,
        })
    }
}

/// The median of counts on a grid, taking values to be spread evenly between edges.
fn median_on(grid: &Grid, counts: &Array1<f64>) -> Option<f64> {
    let mut left = counts.sum() / 2.0;
    let bucket = counts.iter().position(|&count| {
        left -= count;
        left < 0.0
    })?;
    let from = grid.edges.get(bucket.saturating_sub(1) / 2)?;
    let to = grid.edges.get(bucket / 2).unwrap_or(from);
    Some(to + (to - from) * left / counts[bucket])
}

/// A value that falls in a bucket of a numeric history.
fn inside(bucket: Bucket) -> f64 {
    match bucket {
        Bucket::Below(edge) => edge.next_down(),
        Bucket::Equal(edge) => edge,
        _ => f64::INFINITY,
    }
}
