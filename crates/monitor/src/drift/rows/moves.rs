//! How one column's codes moved within each segment, beyond what the other rows did.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, Axis, s};

use super::coding::{Book, FIRST, FIRST_LABEL, NULL};
use crate::drift::Share;

/// A move of fewer of a segment's rows than this is not looked at.
const LEAST_MOVED: f64 = 0.1;
/// A share of fewer rows than this says nothing.
pub const FEWEST_ROWS: f64 = 10.0;
/// The buckets that a number must pass for its move to be a far one.
const FAR: usize = 2;

/// Sets of one kind swing alike, and those of different kinds do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetKind {
    Nulls,
    /// Values that the reference does not hold in any segment.
    Foreign,
    /// One code.
    Single,
    /// All numbers on one side of a cut.
    Tail,
    /// The same, against a wider tail of the reference.
    FarTail,
}

pub const KINDS: usize = 5;

/// A run of codes whose share of a segment is followed.
#[derive(Clone, Debug)]
pub struct Set {
    pub kind: SetKind,
    pub codes: Range<usize>,
    /// The codes whose share of the reference it is held against.
    against: Range<usize>,
    /// Whether a fall counts as well as a rise.
    may_fall: bool,
}

/// A set's share of a segment.
#[derive(Clone, Copy, Debug)]
pub struct Move {
    pub was: Share,
    /// The same, moved towards `now` as far as the other rows moved.
    pub expected: Share,
    pub now: Share,
}

/// Two tables of segments by codes, as running sums along the codes.
pub struct Tables {
    before: Array2<f64>,
    after: Array2<f64>,
    /// What each segment's current rows would hold if it were as it was.
    expected: Array2<f64>,
    /// `expected` and `after`, over all segments.
    totals: [Array1<f64>; 2],
}

impl Set {
    pub fn all(book: &Book) -> Vec<Self> {
        let set = |kind, codes: Range<usize>, may_fall| Self {
            kind,
            against: codes.clone(),
            codes,
            may_fall,
        };
        let first = usize::from(FIRST);
        let end = book.size();
        let mut sets = vec![set(SetKind::Nulls, NULL.into()..first, true)];
        let single = |code: usize| set(SetKind::Single, code..code + 1, true);
        match book {
            Book::Presence => {}
            Book::Labels { known, .. } => {
                let new = usize::from(FIRST_LABEL) + known;
                sets.push(set(SetKind::Foreign, new..end, false));
                sets.extend((first..new).map(single));
            }
            Book::Numbers(_) => {
                sets.push(set(SetKind::Foreign, first..first + 1, false));
                sets.push(set(SetKind::Foreign, end - 1..end, false));
                sets.extend((first + 1..end - 1).map(single));
                for cut in first + 2..end - 1 {
                    sets.push(set(SetKind::Tail, first..cut, true));
                    sets.push(Self {
                        against: first..(cut + FAR).min(end),
                        ..set(SetKind::FarTail, first..cut, false)
                    });
                    sets.push(Self {
                        against: (cut - FAR).max(first)..end,
                        ..set(SetKind::FarTail, cut..end, false)
                    });
                }
            }
        }
        sets
    }

    /// Nulls are a share of all rows, and other sets of the non-null ones.
    fn share(&self, codes: &Range<usize>, sums: &ArrayView1<f64>) -> Share {
        let first = if self.kind == SetKind::Nulls {
            NULL
        } else {
            FIRST
        };
        Share {
            hits: sums[codes.end] - sums[codes.start],
            rows: sums[sums.len() - 1] - sums[usize::from(first)],
        }
    }
}

impl Move {
    /// Cohen's h.
    pub fn size(&self) -> f64 {
        self.expected.distance(self.now)
    }

    /// The size, less what `deviations` of sampling noise could add to it.
    pub fn size_beyond_noise(&self, deviations: f64) -> f64 {
        self.size() - deviations * (self.expected.rows.recip() + self.now.rows.recip()).sqrt()
    }

    pub fn rose(&self) -> bool {
        self.now.rate() > self.was.rate()
    }
}

fn running(counts: &Array2<f64>) -> Array2<f64> {
    let mut sums = Array2::zeros((counts.nrows(), counts.ncols() + 1));
    sums.slice_mut(s![.., 1..]).assign(counts);
    sums.accumulate_axis_inplace(Axis(1), |before, sum| *sum += before);
    sums
}

impl Tables {
    pub fn new(before: &Array2<f64>, after: &Array2<f64>) -> Self {
        let last = before.ncols();
        let mut before = running(before);
        let after = running(after);
        let whole = before.sum_axis(Axis(0));
        let mut expected = before.clone();
        for (segment, mut expected) in expected.rows_mut().into_iter().enumerate() {
            if expected[last] < FEWEST_ROWS {
                expected.assign(&whole);
                before.row_mut(segment).fill(0.0);
            }
            expected *= after[(segment, last)] / expected[last].max(1.0);
        }
        Self {
            totals: [&expected, &after].map(|sums| sums.sum_axis(Axis(0))),
            before,
            after,
            expected,
        }
    }

    /// A segment's rows on each side.
    pub fn rows(&self, segment: usize) -> [f64; 2] {
        [&self.before, &self.after].map(|sums| sums[(segment, sums.ncols() - 1)])
    }

    /// The sets that moved notably within a segment, and may have by `deviations` of the noise.
    pub fn moves<'a>(
        &'a self,
        segment: usize,
        sets: &'a [Set],
        deviations: f64,
    ) -> impl Iterator<Item = (&'a Set, Move)> {
        let before = self.before.row(segment);
        let after = self.after.row(segment);
        let is_filled = self.rows(segment).iter().all(|&rows| rows >= FEWEST_ROWS);
        let sets = if is_filled { sets } else { &[] };
        sets.iter().filter_map(move |set| {
            let was = set.share(&set.against, &before);
            let now = set.share(&set.codes, &after);
            if was.rows.min(now.rows) < FEWEST_ROWS {
                return None;
            }
            let [from, to] = [was, now].map(|share| share.hits / share.rows);
            let gained = if set.may_fall {
                (to - from).abs()
            } else {
                to - from
            };
            // A quarter of the way along, the variance is small enough to overstate the evidence.
            let quarters = [(3.0 * from + to) / 4.0, (from + 3.0 * to) / 4.0];
            let variance =
                (quarters[0] * (1.0 - quarters[0])).min(quarters[1] * (1.0 - quarters[1]));
            let is_notable = gained >= LEAST_MOVED
                && gained * gained * now.rows >= deviations * deviations * variance;
            is_notable.then(|| (set, self.measure(segment, set, was)))
        })
    }

    /// A set's share of a segment now, against `was`.
    pub fn measure(&self, segment: usize, set: &Set, was: Share) -> Move {
        let now = self.now(segment, set);
        let elsewhere = self.elsewhere(segment, set);
        let angle = |share: Share| 2.0 * share.rate().sqrt().asin();
        let followed = angle(was) + elsewhere;
        let excused = angle(now).clamp(angle(was).min(followed), angle(was).max(followed));
        Move {
            was,
            expected: Share::from_rate((excused / 2.0).sin().powi(2), was.rows),
            now,
        }
    }

    /// A set's share of a segment in the reference.
    pub fn was(&self, segment: usize, set: &Set) -> Share {
        set.share(&set.against, &self.before.row(segment))
    }

    pub fn now(&self, segment: usize, set: &Set) -> Share {
        set.share(&set.codes, &self.after.row(segment))
    }

    /// How a set's share of the rows outside a segment differs from what their own segments
    /// foretell, as a signed Cohen's h.
    pub fn elsewhere(&self, segment: usize, set: &Set) -> f64 {
        let [expected, now] = self.outside(segment, set);
        if expected.rows.min(now.rows) < FEWEST_ROWS {
            return 0.0;
        }
        expected
            .distance(now)
            .copysign(now.rate() - expected.rate())
    }

    /// Whether the codes that a segment lost are mostly gone from the other rows too. The fault is
    /// then of those values, such as a renamed label, and this segment merely held most of them.
    pub fn is_loss_general(&self, segment: usize, sets: &[Set]) -> bool {
        let is_lost = |set: &&Set| {
            let [was, now] = [self.was(segment, set), self.now(segment, set)].map(Share::rate);
            set.codes.len() == 1
                && set.kind != SetKind::Tail
                && now < was / 2.0
                && was - now >= LEAST_MOVED
        };
        let lost = sets
            .iter()
            .filter(is_lost)
            .map(|set| self.outside(segment, set));
        let [expected, now] = lost.fold([0.0; 2], |sums, [expected, now]| {
            [sums[0] + expected.hits, sums[1] + now.hits]
        });
        expected >= FEWEST_ROWS / 2.0 && now < expected / 4.0
    }

    /// A set's share of the rows outside a segment: as foretold, and now.
    fn outside(&self, segment: usize, set: &Set) -> [Share; 2] {
        let sides = [
            (&self.totals[0], &self.expected),
            (&self.totals[1], &self.after),
        ];
        sides.map(|(total, sums)| {
            let total = set.share(&set.codes, &total.view());
            let inside = set.share(&set.codes, &sums.row(segment));
            Share {
                hits: total.hits - inside.hits,
                rows: total.rows - inside.rows,
            }
        })
    }
}
