//! The checks on a column of labels.

use dataforge_adapters::{Bucket, Categorical, Category};
use ndarray::Array1;

use super::psi::{paired, with_rest};
use super::trial::{HEAVY, Measured, Trial};
use super::windows::{Past, Windowed};
use super::{Reason, Share};

pub struct Labels<'a> {
    pub reference: &'a Categorical,
    pub current: &'a Categorical,
    pub trial: &'a Trial<'a>,
}

impl Labels<'_> {
    /// What moved, the most telling first.
    pub fn reasons(&self) -> Vec<Reason> {
        let (m, n) = (self.reference.total(), self.current.total());
        let heavy = |count: u64, total: u64| count >= 2 && count as f64 >= HEAVY * total as f64;
        let counts: Vec<_> = paired(self.reference, self.current).collect();
        let shares: Vec<(&Category, u64, Measured)> = (counts.iter())
            .filter(|&&(_, was, now)| heavy(was, m) || heavy(now, n))
            .map(|&(category, was, now)| {
                let past = |history: &Windowed| history.of(Bucket::Category(category.key));
                (
                    category,
                    was.max(now),
                    self.trial
                        .measure(Share::new(was, m), Share::new(now, n), past),
                )
            })
            .collect();
        let floor = Measured::floor(shares.iter().map(|(_, _, share)| share));
        // Only a category with as many rows in all could have put that many on one side.
        let rivals = |least: u64| {
            counts
                .iter()
                .filter(|(_, was, now)| was + now >= least)
                .count()
        };
        let mut moved: Vec<_> = shares
            .iter()
            .filter(|(_, count, share)| self.trial.level_moved(share, floor, || rivals(*count)))
            .collect();
        moved.sort_by(|a, b| b.2.size().total_cmp(&a.2.size()));

        let novel = self.new_categories();
        // A new category is told once, and the mere echo of a change in the other of two is not told.
        let told = moved
            .iter()
            .filter(|(_, _, share)| novel.is_none() || share.was > 0.0);
        let most = if counts.len() <= 2 || novel.is_some() {
            1
        } else {
            2
        };
        let shifts = told
            .take(most)
            .map(|(category, _, share)| Reason::CategoryShare {
                label: category.label.clone(),
                was: share.was,
                now: share.now,
            });
        let reasons: Vec<Reason> = novel.iter().cloned().chain(shifts).collect();
        if reasons.is_empty() {
            self.rare_categories(floor).into_iter().collect()
        } else {
            reasons
        }
    }

    /// Whether the common categories differ by more than chance and their usual swing.
    pub fn mix_differs(&self) -> bool {
        let (keys, [before, after]) = self.common();
        self.trial.differs(&before, &after, &self.splits(&keys))
    }

    /// The categories of which the smaller side should hold a few rows, and each side's counts of
    /// them and of the rest. Both sides choose together, so that the choice favours neither.
    fn common(&self) -> (Vec<u64>, [Vec<f64>; 2]) {
        let (m, n) = (self.reference.total(), self.current.total());
        let least = (m + n) as f64 * (3.0 / m.min(n) as f64).max(0.01);
        let followed = |key| {
            self.trial
                .history
                .as_ref()
                .is_none_or(|history| history.position(Bucket::Category(key)).is_some())
        };
        let common: Vec<_> = paired(self.reference, self.current)
            .filter(|&(category, was, now)| (was + now) as f64 >= least && followed(category.key))
            .collect();
        let keys = common.iter().map(|(category, ..)| category.key).collect();
        (
            keys,
            with_rest(common.iter().map(|&(_, was, now)| (was, now)), m, n),
        )
    }

    fn splits(&self, keys: &[u64]) -> Vec<[Array1<f64>; 2]> {
        let group = |bucket| {
            keys.iter()
                .position(|&key| bucket == Bucket::Category(key))
                .unwrap_or(keys.len())
        };
        self.trial
            .history
            .as_ref()
            .map(|history| history.splits(keys.len() + 1, group))
            .unwrap_or_default()
    }

    /// The long tail taken together, which no single category of it would show.
    fn rare_categories(&self, floor: f64) -> Option<Reason> {
        let (keys, sides) = self.common();
        let rest = |counts: &[f64]| Share {
            hits: counts[keys.len()],
            rows: counts.iter().sum(),
        };
        let share = self.trial.measure(rest(&sides[0]), rest(&sides[1]), |_| {
            let splits = self.splits(&keys);
            let [others, window] = splits.first()?;
            let windows = splits
                .iter()
                .filter_map(|[_, window]| window.as_slice().map(rest))
                .collect();
            Some(Past {
                total: rest((others + window).as_slice()?),
                windows,
            })
        });
        share
            .moved(self.trial.gate.among(2).above(floor))
            .then_some(Reason::RareCategories {
                was: share.was,
                now: share.now,
            })
    }

    /// Levels that the reference holds once, or in one period only, say how many new ones to expect.
    fn new_categories(&self) -> Option<Reason> {
        let novelty = self.current.novelty(self.reference);
        let past = self
            .trial
            .history
            .as_ref()
            .and_then(|history| history.of(Bucket::Unseen));
        let usual = past
            .as_ref()
            .map_or(0.0, |past| past.total.rate())
            .max(novelty.singleton_share);
        let sliced = |rate, side: &Categorical| {
            Share::from_rate(rate, side.total() as f64 * novelty.coverage)
        };
        let share = self.trial.measure(
            sliced(usual, self.reference),
            sliced(novelty.unseen_share, self.current),
            |_| past,
        );
        // Levels come and go, so later data has somewhat more new ones than the reference foretells.
        let odds = |share: f64| share / (1.0 - share);
        if odds(share.now) <= 2.0 * odds(usual) || !share.moved(self.trial.gate) {
            return None;
        }
        let unseen =
            paired(self.reference, self.current).find(|&(_, was, now)| was == 0 && now > 0);
        Some(Reason::NewCategories {
            commonest: unseen.map(|(category, ..)| category.label.clone()),
            was: usual,
            now: share.now,
        })
    }
}
