//! The checks on a column of labels.

use std::collections::HashSet;

use dataforge_adapters::{Bucket, Categorical, Category};
use ndarray::Array1;

use super::backtest::Backtest;
use super::column_tests::{ColumnTests, HEAVY, Measured};
use super::evidence::Outcome;
use super::mix::Mix;
use super::psi::{paired, with_rest};
use super::share::Past;
use super::{Reason, Share};

/// The commonest categories that are scored by their own rarity; the others share one score.
const MOST_SCORED: usize = 50;

pub struct Labels<'a> {
    pub reference: &'a Categorical,
    pub current: &'a Categorical,
    pub tests: &'a ColumnTests<'a>,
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
                let past = |history: &Backtest| history.of(Bucket::Category(category.key));
                (
                    category,
                    was.max(now),
                    self.tests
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
            .filter(|(_, count, share)| self.tests.level_moved(share, floor, || rivals(*count)))
            .collect();
        moved.sort_by(|a, b| b.2.size().total_cmp(&a.2.size()));

        let novel = self.new_categories();
        // A new category is told once, and the mere echo of a change in the other of two is not
        // told.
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
            let rare = self.rare_categories(floor);
            rare.or_else(|| self.less_likely(&shares, floor))
                .into_iter()
                .collect()
        } else {
            reasons
        }
    }

    /// Whether the common categories differ by more than chance and their usual swing.
    pub fn mix_differs(&self) -> bool {
        let (keys, sides) = self.common();
        self.mix(&keys, &sides).differs(self.tests.gate)
    }

    /// Whether the rows have moved to categories that are rarer than theirs used to be, as when a
    /// look-up table is misaligned. It is told as the category that moved most.
    fn less_likely(&self, shares: &[(&Category, u64, Measured)], floor: f64) -> Option<Reason> {
        let rows = self.reference.total();
        let known = self
            .reference
            .top
            .iter()
            .filter(|category| self.is_followed(category.key));
        let known: Vec<&Category> = known
            .take(MOST_SCORED)
            .filter(|category| category.count >= 10)
            .collect();
        if known.len() < 3 {
            return None;
        }
        let now = |category: &Category| self.current.count(category.key).unwrap_or(0);
        let counts = known.iter().map(|category| (category.count, now(category)));
        let sides = with_rest(counts, rows, self.current.total());
        let others = self.reference.distinct().saturating_sub(known.len() as u64);
        let mut sizes = Array1::from(sides[0].clone());
        sizes[known.len()] /= others.max(1) as f64;
        let surprise = sizes.mapv(|size| (rows as f64 / size.max(1.0)).ln() / (rows as f64).ln());
        let keys: Vec<u64> = known.iter().map(|category| category.key).collect();
        let mix = self.mix(&keys, &sides);
        let moved = mix.score_moved(&surprise, self.tests.gate.above(floor));
        let (category, _, share) =
            (shares.iter().filter(|_| moved)).max_by(|a, b| a.2.size().total_cmp(&b.2.size()))?;
        Some(Reason::CategoryShare {
            label: category.label.clone(),
            was: share.was,
            now: share.now,
        })
    }

    fn is_followed(&self, key: u64) -> bool {
        let history = self.tests.history.as_ref();
        history.is_none_or(|history| history.position(Bucket::Category(key)).is_some())
    }

    /// The categories of which the smaller side should hold a few rows, and each side's counts of
    /// them and of the rest. Both sides choose together, so that the choice favours neither.
    fn common(&self) -> (Vec<u64>, [Vec<f64>; 2]) {
        let (m, n) = (self.reference.total(), self.current.total());
        let least = (m + n) as f64 * (3.0 / m.min(n) as f64).max(0.01);
        let common: Vec<_> = paired(self.reference, self.current)
            .filter(|&(category, was, now)| {
                (was + now) as f64 >= least && self.is_followed(category.key)
            })
            .collect();
        let keys = common.iter().map(|(category, ..)| category.key).collect();
        (
            keys,
            with_rest(common.iter().map(|&(_, was, now)| (was, now)), m, n),
        )
    }

    fn mix(&self, keys: &[u64], sides: &[Vec<f64>; 2]) -> Mix {
        self.tests.mix(sides, |bucket| {
            let own = keys.iter().position(|&key| bucket == Bucket::Category(key));
            own.unwrap_or(keys.len())
        })
    }

    /// The long tail taken together, which no single category of it would show.
    fn rare_categories(&self, floor: f64) -> Option<Reason> {
        let (keys, sides) = self.common();
        let rest = |counts: &Array1<f64>| Share {
            hits: counts[keys.len()],
            rows: counts.sum(),
        };
        let [was, now] = sides.clone().map(|counts| rest(&counts.into()));
        let share = self.tests.measure(was, now, |_| {
            let mix = self.mix(&keys, &sides);
            let outcome = |window: &Outcome<Array1<f64>>| Outcome {
                forecast: rest(&window.forecast),
                seen: rest(&window.seen),
                is_alike: window.is_alike,
            };
            Some(Past {
                total: was,
                forecast: rest(&mix.expected),
                windows: mix.windows.iter().map(outcome).collect(),
            })
        });
        share
            .moved(self.tests.gate.among(2).above(floor))
            .then_some(Reason::RareCategories {
                was: share.was,
                now: share.now,
            })
    }

    /// Levels that the reference holds once, or in one period only, say how many new ones to
    /// expect.
    fn new_categories(&self) -> Option<Reason> {
        let novelty = self.current.novelty(self.reference);
        let past = self
            .tests
            .history
            .as_ref()
            .and_then(|history| history.of(Bucket::Unseen))
            .map(Past::held_steady);
        let usual = past
            .as_ref()
            .map_or(0.0, |past| past.total.rate())
            .max(novelty.singleton_share);
        let sliced = |rate, side: &Categorical| {
            Share::from_rate(rate, side.total() as f64 * novelty.coverage)
        };
        let forecast = sliced(usual, self.reference);
        let now = sliced(novelty.unseen_share, self.current);
        let past = past.map(|past| Past { forecast, ..past });
        let share = self.tests.measure(forecast, now, |_| past);
        // Levels come and go, so later data has somewhat more new ones than the reference
        // foretells.
        let odds = |share: f64| share / (1.0 - share);
        let is_respelled = share.now > usual && self.is_respelled();
        if !is_respelled && (odds(share.now) <= 2.0 * odds(usual) || !share.moved(self.tests.gate))
        {
            return None;
        }
        let unseen =
            paired(self.reference, self.current).find(|&(_, was, now)| was == 0 && now > 0);
        Some(Reason::NewCategories {
            commonest: unseen.map(|(category, ..)| category.label.clone()),
            was: usual,
            now: share.now,
            is_respelled,
        })
    }

    /// Whether many rows hold a known label in a new case, or with new spaces or punctuation.
    /// Clumps and seasons bring other labels, never these, so only chance is allowed for.
    fn is_respelled(&self) -> bool {
        let letters = |category: &Category| -> String {
            let kept = category
                .label
                .chars()
                .filter(|c| c.is_alphanumeric() || "+-.<>".contains(*c));
            kept.flat_map(char::to_lowercase).collect()
        };
        // The commonest spelling comes first, and the rest show how often spellings vary anyway.
        let mut known = HashSet::new();
        let held = self
            .reference
            .top
            .iter()
            .filter(|category| category.count > 0 && category.label != Category::WITHHELD);
        let variants = held.filter(|category| !known.insert(letters(category)));
        let was = Share::new(
            variants.map(|category| category.count).sum(),
            self.reference.total(),
        );
        let respelled = paired(self.reference, self.current)
            .filter(|(category, was, _)| *was == 0 && known.contains(&letters(category)));
        let now = Share::new(respelled.map(|(_, _, now)| now).sum(), self.current.total());
        let share = self.tests.measure(was, now, |_| None);
        share.now > share.was && share.moved(self.tests.gate.in_clumps_of(1.0))
    }
}
