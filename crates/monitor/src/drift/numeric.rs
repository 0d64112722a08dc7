//! The checks on a column of numbers.

use dataforge_adapters::{Bucket, Grid, History, Numeric};
use ndarray::{Array1, ArrayView1};

use super::evidence::{LARGE_ENOUGH, Swing};
use super::psi::{Deciles, ordered_counts};
use super::trial::{HEAVY, Measured, Trial};
use super::{Reason, Share, score, shape};

pub struct Numbers<'a> {
    pub reference: &'a Numeric,
    pub current: &'a Numeric,
    pub trial: &'a Trial<'a>,
}

/// The share of values up to one of the coarse grid's buckets.
struct Cut {
    bucket: usize,
    share: Measured,
}

/// One end of the reference's range.
struct End {
    upper: bool,
    /// The excess swing of the outermost hundredth: extremes that came in bursts before will again.
    bursts: f64,
}

impl End {
    fn new(cuts: &[Cut], upper: bool) -> Self {
        let mut tails = cuts.iter().map(|cut| {
            (
                if upper {
                    1.0 - cut.share.was
                } else {
                    cut.share.was
                },
                cut.share.swing,
            )
        });
        let outermost = if upper {
            tails.rfind(|tail| tail.0 > 0.0)
        } else {
            tails.find(|tail| tail.0 > 0.0)
        };
        let bursts =
            outermost.and_then(|(share, swing)| Some(swing?.excess * (0.01 / share).min(1.0)));
        Self {
            upper,
            bursts: bursts.unwrap_or(0.0),
        }
    }
}

impl Numbers<'_> {
    /// What moved, the most telling first.
    pub fn reasons(&self) -> Vec<Reason> {
        let grid = self.coarse_grid();
        let sides = [self.reference, self.current].map(|side| ordered_counts(side, &grid));
        let cuts = self.cuts(&sides);
        let ends = [false, true].map(|upper| End::new(&cuts, upper));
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
            .trial
            .gate
            .above(floor)
            .among(cuts.len().min(History::QUANTILES.len()));
        let cut_moved = cuts.iter().any(|cut| cut.share.moved(gate));
        let tail = if cut_moved || self.ranks_moved(&grid, &sides, floor) {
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
        let history = self.trial.history.as_ref();
        let splits = history
            .map(|history| history.splits(deciles.buckets(), |bucket| deciles.of(inside(bucket))));
        self.trial.differs(
            &deciles.counts(self.reference),
            &deciles.counts(self.current),
            &splits.unwrap_or_default(),
        )
    }

    /// The edges of the reference's history, so that each cut has a past.
    fn coarse_grid(&self) -> Grid {
        let Some(history) = &self.trial.history else {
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
                    .trial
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

    fn ranks_moved(&self, grid: &Grid, [before, after]: &[Vec<f64>; 2], floor: f64) -> bool {
        let history = self.trial.history.as_ref();
        let splits = history
            .map(|history| history.splits(grid.buckets(), |bucket| grid.bucket(inside(bucket))));
        let before = Array1::from(self.trial.slack.excuse_all(before, after));
        let after = ArrayView1::from(after);
        score::rank_scores((&before + &after).view())
            .iter()
            .any(|scores| {
                let contrast = score::contrast(scores, before.view(), after);
                let windows = splits.iter().flatten().map(|[rest, window]| {
                    score::quick_contrast(scores, rest.view(), window.view())
                });
                // The same shift gives a mean rank a larger effect than it gives any one share.
                contrast.effect() >= 1.25 * LARGE_ENOUGH
                    && self
                        .trial
                        .gate
                        .above(floor)
                        .passes(&contrast, Swing::of(windows, &contrast))
            })
    }

    fn point(&self, value: f64) -> Measured {
        let [was, now] =
            [self.reference, self.current].map(|side| Share::new(side.equal(value), side.total()));
        self.trial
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
        let points = Grid::from_edges(heavy)
            .edges
            .into_iter()
            .map(|value| (value, self.point(value)));
        let moved = points.filter(|(value, share)| {
            self.trial
                .level_moved(share, self.trial.clumping, || rivals(*value))
        });
        let (value, share) = moved.max_by(|a, b| a.1.size().total_cmp(&b.1.size()))?;
        Some(Reason::ValueShare {
            value: value + self.reference.grid.origin,
            was: share.was,
            now: share.now,
        })
    }

    fn none_to(&self, rows: u64) -> Measured {
        self.trial.measure(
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
        let bursts = if near {
            if below > above {
                low.bursts
            } else {
                high.bursts
            }
        } else {
            0.0
        };
        let share = self.none_to(below + above);
        (self.reference.finite() > 0 && share.moved(self.trial.gate.above(bursts))).then_some(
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
        let gate = self.trial.gate.among(4).above(3.0 * end.bursts);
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
        if once.rate() > 0.005 || self.trial.clumping > 1.0 {
            return None;
        }
        let known = self
            .current
            .points()
            .filter(|&(value, _)| self.reference.equal(value) > 0);
        let unseen = self.current.finite() - known.map(|(_, count)| count).sum::<u64>();
        let share = self
            .trial
            .measure(once, Share::new(unseen, self.current.total()), |_| None);
        (share.now > 2.0 * HEAVY
            && share.moved(self.trial.gate.among(2).above(self.trial.clumping)))
        .then_some(Reason::NewValues {
            was: share.was,
            now: share.now,
        })
    }

    fn infinite(&self) -> Option<Reason> {
        let [was, now] = [self.reference, self.current]
            .map(|side| Share::new(side.total() - side.finite(), side.total()));
        let share = self.trial.measure(was, now, |_| None);
        share.moved(self.trial.gate).then_some(Reason::Infinite {
            was: share.was,
            now: share.now,
        })
    }
}

/// A value that falls in a bucket of a numeric history.
fn inside(bucket: Bucket) -> f64 {
    match bucket {
        Bucket::Below(edge) => edge.next_down(),
        Bucket::Equal(edge) => edge,
        _ => f64::INFINITY,
    }
}
