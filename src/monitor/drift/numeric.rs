//! The checks on a column of numbers.

use dataforge_adapters::{Bucket, Grid, History, Numeric};
use ndarray::{Array1, ArrayView1};

use super::evidence::{LARGE_ENOUGH, Swing};
use super::psi::{Deciles, ordered_counts};
use super::trial::{Measured, Trial};
use super::{Reason, Share, score, shape};

/// A value with this share of either side is followed by itself.
const HEAVY: f64 = 0.02;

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

impl Numbers<'_> {
    /// What moved, the most telling first.
    pub fn reasons(&self) -> Vec<Reason> {
        let grid = self.coarse_grid();
        let sides = [self.reference, self.current].map(|side| ordered_counts(side, &grid));
        let (cuts, points) = (self.cuts(&sides), self.points());
        let clumping = self.clumping(&grid);
        let point = self.moved_point(&points, clumping);
        let range = self.out_of_range(&cuts);
        let novel = if point.is_none() && range.is_none() { self.new_values(clumping) } else { None };
        let specific: Vec<Reason> = [self.infinite(), point, range, novel].into_iter().flatten().collect();

        let floor = Measured::typical_swing(cuts.iter().map(|cut| &cut.share));
        let tests = cuts.len().min(History::QUANTILES.len());
        let cut_moved = cuts.iter().any(|cut| self.trial.strength(&cut.share, tests, floor) > 1.0);
        if !cut_moved && !self.ranks_moved(&grid, &sides, floor) {
            return specific;
        }
        let widest = cuts.iter().max_by(|a, b| a.share.contrast.deviance.total_cmp(&b.share.contrast.deviance));
        let tail = widest.map(|cut| self.tail(&grid, cut));
        shape::explain(self.reference, self.current, specific, tail)
    }

    /// Whether the deciles differ by more than chance and their usual swing.
    pub fn deciles_differ(&self) -> bool {
        let deciles = Deciles::new(self.reference);
        let history = self.trial.history.as_ref();
        let splits = history.map(|history| history.splits(deciles.buckets(), |bucket| deciles.of(inside(bucket))));
        self.trial.differs(&deciles.counts(self.reference), &deciles.counts(self.current), &splits.unwrap_or_default())
    }

    /// The edges of the reference's history, so that each cut has a past.
    fn coarse_grid(&self) -> Grid {
        let Some(history) = &self.trial.history else { return History::grid(self.reference, self.reference) };
        Grid::from_edges(history.buckets.iter().filter_map(|bucket| match bucket {
            Bucket::Equal(edge) => Some(*edge),
            _ => None,
        }))
    }

    /// After each edge, and before it too where that is another share of the reference.
    fn cuts(&self, [before, after]: &[Vec<f64>; 2]) -> Vec<Cut> {
        let (m, n) = (self.reference.total() as f64, self.current.total() as f64);
        let up_to = |counts: &[f64], bucket: usize, rows| Share { hits: counts[..=bucket].iter().sum(), rows };
        let distinct = |&bucket: &usize| bucket % 2 == 1 || before[bucket + 1] >= HEAVY * m;
        let cut = |bucket| {
            let (was, now) = (up_to(before, bucket, m), up_to(after, bucket, n));
            Cut { bucket, share: self.trial.measure(was, now, |history| Some(history.lowest(bucket + 1))) }
        };
        (0..before.len() - 1).filter(distinct).map(cut).collect()
    }

    fn tail(&self, grid: &Grid, cut: &Cut) -> Reason {
        let (Measured { was, now, .. }, at_edge) = (cut.share, cut.bucket % 2 == 1);
        let edge = grid.edges[cut.bucket / 2] + self.reference.grid.origin;
        // A cut after an edge parts off what is above it; one before an edge, what is below it.
        if at_edge && (was > 0.5 || self.reference.equal(grid.edges[cut.bucket / 2]) > 1) {
            Reason::Tail { upper: true, edge, was: 1.0 - was, now: 1.0 - now }
        } else {
            Reason::Tail { upper: false, edge, was, now }
        }
    }

    fn ranks_moved(&self, grid: &Grid, [before, after]: &[Vec<f64>; 2], floor: f64) -> bool {
        let history = self.trial.history.as_ref();
        let splits = history.map(|history| history.splits(grid.buckets(), |bucket| grid.bucket(inside(bucket))));
        let before = Array1::from(self.trial.slack.excuse_all(before, after));
        let after = ArrayView1::from(after);
        score::rank_scores((&before + &after).view()).iter().any(|scores| {
            let contrast = score::contrast(scores, before.view(), after);
            let windows =
                splits.iter().flatten().map(|[rest, window]| score::quick_contrast(scores, rest.view(), window.view()));
            let swing = Swing::of(windows, &contrast).at_least(floor);
            contrast.effect() >= LARGE_ENOUGH * 1.25 && contrast.strength(self.trial.alpha, swing) > 1.0
        })
    }

    fn points(&self) -> Vec<(f64, Measured)> {
        let heavy = self.reference.heavy(HEAVY).chain(self.current.heavy(HEAVY)).map(|(value, _)| value);
        Grid::from_edges(heavy).edges.into_iter().map(|value| (value, self.point(value))).collect()
    }

    /// The swing of the typical single value: how much equal values come in clumps.
    fn clumping(&self, grid: &Grid) -> f64 {
        let shares: Vec<_> = grid.edges.iter().map(|&edge| self.point(edge)).collect();
        Measured::typical_swing(&shares)
    }

    fn point(&self, value: f64) -> Measured {
        let [was, now] = [self.reference, self.current].map(|side| Share::new(side.equal(value), side.total()));
        self.trial.measure(was, now, |history| history.of(Bucket::Equal(value)))
    }

    fn moved_point(&self, points: &[(f64, Measured)], clumping: f64) -> Option<Reason> {
        // Only a value with as many rows in all could have put that many on one side.
        let rivals = |value: f64| {
            let least = self.reference.equal(value).max(self.current.equal(value));
            self.current.points().filter(|&(edge, count)| count + self.reference.equal(edge) >= least).count()
        };
        let large = points.iter().filter(|(_, share)| self.trial.level_moved(share, 1, clumping));
        let moved = large.filter(|(value, share)| self.trial.level_moved(share, rivals(*value), clumping));
        let (value, share) = moved.max_by(|a, b| a.1.size.total_cmp(&b.1.size))?;
        Some(Reason::ValueShare { value: value + self.reference.grid.origin, was: share.was, now: share.now })
    }

    fn out_of_range(&self, cuts: &[Cut]) -> Option<Reason> {
        let (below, above) = self.current.outside(self.reference);
        let now = Share::new(below + above, self.current.total());
        let share = self.trial.measure(Share::new(0, self.reference.total()), now, |_| None);
        // Extremes that came in bursts before will again.
        let end = if below > above {
            cuts.iter().find(|cut| cut.share.was > 0.0)
        } else {
            cuts.iter().rfind(|cut| cut.share.was < 1.0)
        };
        let bursts = Measured::typical_swing(end.map(|cut| &cut.share)) * 0.0;
        let origin = self.reference.grid.origin;
        (self.reference.finite() > 0 && self.trial.strength(&share, 1, bursts) > 1.0).then_some(Reason::OutOfRange {
            share: share.now,
            min: self.reference.min + origin,
            max: self.reference.max + origin,
        })
    }

    /// When the reference lists all its values, those it holds once (or in one clump) say how many
    /// new ones to expect: the Good-Turing estimate.
    fn new_values(&self, clumping: f64) -> Option<Reason> {
        let listed: u64 = self.reference.points().map(|(_, count)| count).sum();
        let clump = 1.0 + 2.0 * clumping;
        let once: u64 = self.reference.points().map(|(_, count)| count).filter(|&count| count as f64 <= clump).sum();
        let once = Share::new(once + self.reference.finite() - listed, self.reference.total());
        if once.rate() > 0.2 || clumping > 3.0 {
            return None;
        }
        let known = self.current.points().filter(|&(value, _)| self.reference.equal(value) > 0);
        let unseen = self.current.finite() - known.map(|(_, count)| count).sum::<u64>();
        let share = self.trial.measure(once, Share::new(unseen, self.current.total()), |_| None);
        (share.now > 2.0 * share.was + 0.1 && self.trial.strength(&share, 2, clumping) > 1.0)
            .then_some(Reason::NewValues { was: share.was, now: share.now })
    }

    fn infinite(&self) -> Option<Reason> {
        let [was, now] =
            [self.reference, self.current].map(|side| Share::new(side.total() - side.finite(), side.total()));
        let share = self.trial.measure(was, now, |_| None);
        (self.trial.strength(&share, 1, 0.0) > 1.0).then_some(Reason::Infinite { was: share.was, now: share.now })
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
