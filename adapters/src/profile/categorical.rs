//! The counts of a column of labels, in bounded space however many levels it has.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::privacy::has_email;

/// Longer labels are cut for display. They are still told apart by their whole text.
const LABEL_BYTES: usize = 120;
const KEY_BITS: u32 = 48;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Categorical {
    /// Exact counts, largest first: every level if there are at most 1,000, else those with 0.1% of
    /// the rows. A side counted against a baseline also lists all the baseline's, even at zero.
    pub top: Vec<Category>,
    /// Non-null rows in none of `top`.
    pub other: u64,
    pub levels: Levels,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Category {
    /// The [`label_key`] of the whole label.
    pub key: u64,
    /// Cut to 120 bytes, or [`Category::WITHHELD`].
    pub label: String,
    pub count: u64,
}

/// Exact counts of every level whose key is below `limit`: all levels up to 8,192, and past that a
/// random slice which is the same in every profile, so that two can be compared on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Levels {
    pub limit: u64,
    /// Key and count, ascending by key.
    pub counts: Vec<(u64, u64)>,
}

/// How much of a side is new to its baseline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Novelty {
    /// The share of this side's non-null rows whose level the baseline lacks.
    pub unseen_share: f64,
    /// The share of the baseline's non-null rows whose level occurs once: the unseen share to
    /// expect.
    pub singleton_share: f64,
    /// The fraction of levels that the shares rest on: 1 when they are exact. Scale row counts by
    /// it in a test of significance.
    pub coverage: f64,
}

impl Category {
    /// In place of a label that may identify a person.
    pub const WITHHELD: &str = "(withheld)";

    /// Whether `label` is the whole label.
    pub(crate) fn is_named(&self) -> bool {
        label_key(self.label.as_bytes()) == self.key
    }

    pub fn new(label: &[u8], count: u64) -> Self {
        Self {
            key: label_key(label),
            label: Self::shown(label),
            count,
        }
    }

    pub(crate) fn shown(label: &[u8]) -> String {
        let text = String::from_utf8_lossy(&label[..label.len().min(LABEL_BYTES + 4)]);
        if label.len() <= LABEL_BYTES {
            return text.into_owned();
        }
        format!("{}…", &text[..text.floor_char_boundary(LABEL_BYTES)])
    }
}

impl Levels {
    pub const MOST: usize = 8192;
    /// The limit that admits every key.
    pub const ALL: u64 = 1 << KEY_BITS;

    /// From distinct keys, among which is every key below `limit`.
    pub fn new(limit: u64, counts: impl IntoIterator<Item = (u64, u64)>) -> Self {
        let mut counts: Vec<_> = counts
            .into_iter()
            .filter(|&(key, count)| key < limit && count > 0)
            .collect();
        counts.sort_unstable();
        let limit = counts.get(Self::MOST).map_or(limit, |&(key, _)| key);
        counts.truncate(Self::MOST);
        counts.shrink_to_fit();
        Self { limit, counts }
    }

    pub fn is_complete(&self) -> bool {
        self.limit == Self::ALL
    }

    pub fn count(&self, key: u64) -> Option<u64> {
        let found = || self.counts.binary_search_by_key(&key, |level| level.0);
        (key < self.limit).then(|| found().map_or(0, |i| self.counts[i].1))
    }
}

impl Categorical {
    /// Every level is named when there are no more than this; otherwise those that hold at least
    /// one row in this many.
    pub const NAMED: usize = 1000;

    /// Keeps those of the distinct, exactly counted `known` levels that deserve a name.
    pub(crate) fn assemble(
        known: Vec<Category>,
        total: u64,
        levels: Levels,
        baseline: Option<&Self>,
    ) -> Self {
        let least = Self::least_named(total, &levels);
        let mut pinned: HashMap<u64, &Category> = baseline
            .iter()
            .flat_map(|b| &b.top)
            .filter(|c| c.count > 0)
            .map(|c| (c.key, c))
            .collect();
        let mut top = known;
        top.retain(|c| pinned.remove(&c.key).is_some() || c.count >= least);
        top.extend(pinned.into_values().map(|c| Category {
            count: 0,
            ..c.clone()
        }));
        top.sort_unstable_by_key(|c| (Reverse(c.count), c.key));
        top.shrink_to_fit();
        let other = total - top.iter().map(|c| c.count).sum::<u64>();
        let mut labels = Self { top, other, levels };
        labels.withhold_identifying_labels();
        labels
    }

    /// Hides the labels that may identify one person or thing: rare ones in a column whose levels
    /// mostly occur once or twice, and e-mail addresses among many levels. Checks need only keys.
    pub(super) fn withhold_identifying_labels(&mut self) {
        const FEWEST_LEVELS: usize = 15;
        const COMMON: u64 = 10;
        let levels = &self.levels.counts;
        let rare = levels.iter().filter(|(_, count)| *count <= 2).count();
        let is_nearly_unique = rare >= FEWEST_LEVELS && 2 * rare >= levels.len();
        let has_many = levels.len() >= FEWEST_LEVELS || !self.levels.is_complete();
        for level in &mut self.top {
            let is_rare = is_nearly_unique && (1..COMMON).contains(&level.count);
            if is_rare || (has_many && has_email(&level.label)) {
                level.label = Category::WITHHELD.to_owned();
            }
        }
    }

    pub(crate) fn are_booleans(&self) -> bool {
        let is_boolean = |level: &Category| level.label == "true" || level.label == "false";
        self.other == 0 && self.top.iter().all(is_boolean)
    }

    /// Whether its labels could be numbers or times that were kept as text.
    pub(crate) fn may_be_digits(&self) -> bool {
        let mut named = self.top.iter().filter(|level| level.is_named());
        named
            .next()
            .is_none_or(|level| level.label.starts_with(|c: char| c.is_ascii_digit()))
    }

    /// The smallest count that earns a place in `top`.
    pub(crate) fn least_named(total: u64, levels: &Levels) -> u64 {
        let few = levels.is_complete() && levels.counts.len() <= Self::NAMED;
        if few {
            1
        } else {
            total.div_ceil(Self::NAMED as u64).max(1)
        }
    }

    /// Non-null rows.
    pub fn total(&self) -> u64 {
        self.other + self.top.iter().map(|c| c.count).sum::<u64>()
    }

    /// The exact count of a level. `None` means that it holds under 0.1% of the rows, perhaps none.
    pub fn count(&self, key: u64) -> Option<u64> {
        self.levels
            .count(key)
            .or_else(|| self.top.iter().find(|c| c.key == key).map(|c| c.count))
    }

    /// The number of levels: exact up to 8,192, else within a few percent.
    pub fn distinct(&self) -> u64 {
        let coverage = self.levels.limit.max(1) as f64 / Levels::ALL as f64;
        let named = self.top.iter().filter(|c| c.count > 0).count() as u64;
        ((self.levels.counts.len() as f64 / coverage) as u64)
            .min(self.total())
            .max(named)
    }

    /// The share of non-null rows whose level occurs once.
    pub fn singleton_share(&self) -> f64 {
        self.share_where(self.levels.limit, self, |_, count| count == 1)
    }

    pub fn novelty(&self, baseline: &Self) -> Novelty {
        let limit = self.levels.limit.min(baseline.levels.limit);
        let named: HashSet<u64> = baseline
            .top
            .iter()
            .filter(|c| c.count > 0)
            .map(|c| c.key)
            .collect();
        let unseen = |key, _| !named.contains(&key) && baseline.levels.count(key) == Some(0);
        Novelty {
            unseen_share: self.share_where(limit, baseline, unseen),
            singleton_share: baseline.singleton_share(),
            coverage: limit as f64 / Levels::ALL as f64,
        }
    }

    /// Levels that are large here or named in `baseline` are tested one by one, since one of them
    /// would swamp a slice. The slice below `limit` speaks for the rest.
    fn share_where(&self, limit: u64, baseline: &Self, test: impl Fn(u64, u64) -> bool) -> f64 {
        let total = self.total();
        let named: HashSet<u64> = baseline.top.iter().map(|c| c.key).collect();
        let large = self
            .top
            .iter()
            .filter(|c| named.contains(&c.key) || (c.count > 1 && c.count * 100 >= total));
        let large: HashMap<u64, u64> = large.map(|c| (c.key, c.count)).collect();
        let sums = |levels: &mut dyn Iterator<Item = (u64, u64)>| {
            levels.fold((0, 0), |(all, hits), (key, n)| {
                (all + n, hits + if test(key, n) { n } else { 0 })
            })
        };
        let (large_rows, large_hits) = sums(&mut large.iter().map(|(&key, &count)| (key, count)));
        let slice = self.levels.counts.iter().copied();
        let (slice_rows, slice_hits) =
            sums(&mut slice.filter(|(key, _)| *key < limit && !large.contains_key(key)));
        let rest = (total - large_rows) as f64 * slice_hits as f64 / slice_rows.max(1) as f64;
        (large_hits as f64 + rest) / total.max(1) as f64
    }
}

/// The 48-bit hash that identifies a label. Stored profiles hold these, so it must never change.
#[inline]
pub fn label_key(label: &[u8]) -> u64 {
    // Digits of pi.
    const SALT: [u64; 3] = [
        0x243f_6a88_85a3_08d3,
        0x1319_8a2e_0370_7345,
        0xa409_3822_299f_31d1,
    ];
    let fold = |a: u64, b: u64| {
        let product = u128::from(a) * u128::from(b);
        product as u64 ^ (product >> 64) as u64
    };
    let mut state = SALT[0];
    let mut rest = label;
    while let Some((&block, after)) = rest
        .split_first_chunk::<16>()
        .filter(|(_, after)| !after.is_empty())
    {
        let block = u128::from_le_bytes(block);
        state = fold(block as u64 ^ SALT[1], (block >> 64) as u64 ^ state);
        rest = after;
    }
    let (head, tail) = if let (Some(&head), Some(&tail)) = (rest.first_chunk(), rest.last_chunk()) {
        (u64::from_le_bytes(head), u64::from_le_bytes(tail))
    } else if let (Some(&head), Some(&tail)) = (rest.first_chunk(), rest.last_chunk()) {
        (
            u32::from_le_bytes(head).into(),
            u32::from_le_bytes(tail).into(),
        )
    } else {
        (
            rest.iter()
                .fold(0, |word, &byte| word << 8 | u64::from(byte)),
            0,
        )
    };
    fold(
        fold(head ^ SALT[1], tail ^ state) ^ label.len() as u64,
        SALT[2],
    ) >> (64 - KEY_BITS)
}
