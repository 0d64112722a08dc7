//! Finds the rules that match an entity without trying each, since a generated config may have one for every table.

use std::{collections::BTreeSet, ops::Deref};

use aho_corasick::AhoCorasick;
use anyhow::Result;

use super::{Glob, Rule, Selector};
use crate::domain::{Asset, Snapshot, Urn};

#[derive(Clone, Debug, Default)]
pub struct RuleList {
    rules: Vec<(Selector, Rule)>,
    /// Finds the fixed text of the patterns of the rules at `indexed`.
    index: Option<AhoCorasick>,
    indexed: Vec<usize>,
    unindexed: BTreeSet<usize>,
}

impl Deref for RuleList {
    type Target = [(Selector, Rule)];

    fn deref(&self) -> &Self::Target {
        &self.rules
    }
}

impl RuleList {
    pub(super) fn new(rules: Vec<(Selector, Rule)>) -> Result<Self> {
        let fixed_text = |position: &usize| {
            rules[*position]
                .0
                .pattern
                .as_ref()
                .map_or("", Glob::fixed_text)
        };
        let (unindexed, indexed): (Vec<_>, Vec<_>) =
            (0..rules.len()).partition(|position| fixed_text(position).is_empty());
        let index = AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .build(indexed.iter().map(fixed_text))?;
        Ok(Self {
            rules,
            index: Some(index),
            indexed,
            unindexed: unindexed.into_iter().collect(),
        })
    }

    /// The rules that match no asset, counted from 1.
    pub fn idle<'a>(
        &self,
        assets: impl IntoIterator<Item = Asset<'a>>,
    ) -> impl Iterator<Item = usize> {
        let mut idle: BTreeSet<_> = (0..self.rules.len()).collect();
        for asset in assets {
            for position in self.candidates(asset.members) {
                if idle.contains(&position) && self.rules[position].0.matches(asset) {
                    idle.remove(&position);
                }
            }
        }
        idle.into_iter().map(|position| position + 1)
    }

    pub(super) fn of_asset(&self, asset: Asset) -> impl Iterator<Item = &(Selector, Rule)> {
        self.matching(asset.members, move |selector| selector.matches(asset))
    }

    pub(super) fn of_entity<'a>(
        &'a self,
        urn: &Urn,
        snapshot: &Snapshot,
    ) -> impl Iterator<Item = &'a (Selector, Rule)> {
        self.matching(std::slice::from_ref(urn), |selector| {
            selector.matches_entity(urn, Some(snapshot))
        })
    }

    fn matching<'a>(
        &'a self,
        urns: &[Urn],
        matches: impl Fn(&Selector) -> bool,
    ) -> impl Iterator<Item = &'a (Selector, Rule)> {
        let candidates = self
            .candidates(urns)
            .into_iter()
            .map(|position| &self.rules[position]);
        candidates.filter(move |(selector, _)| matches(selector))
    }

    fn candidates(&self, urns: &[Urn]) -> BTreeSet<usize> {
        let mut found = self.unindexed.clone();
        if let Some(index) = self.index.as_ref().filter(|_| !self.indexed.is_empty()) {
            for text in urns
                .iter()
                .flat_map(|urn| [urn.as_str().into(), urn.name()])
            {
                found.extend(
                    index
                        .find_overlapping_iter(&*text)
                        .map(|hit| self.indexed[hit.pattern().as_usize()]),
                );
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_index_hides_no_rule_that_matches(
            patterns in prop::collection::vec(r"(a|B|/|\*|\*\*/|\?|\[ab]|\{a,/}|\\a|,){0,4}", 1..12),
            name in "(a|A|b|/|%2C){1,3}",
        ) {
            let selector = |pattern: &String| Selector { pattern: pattern.parse().ok(), ..Selector::default() };
            let rules = RuleList::new(patterns.iter().map(|pattern| (selector(pattern), Rule::default())).collect()).unwrap();
            let urn = Urn::new(format!("urn:li:dataset:(urn:li:dataPlatform:s3,{name},PROD)"));
            let candidates = rules.candidates(std::slice::from_ref(&urn));
            for (position, (selector, _)) in rules.rules.iter().enumerate() {
                prop_assert!(candidates.contains(&position) || !selector.matches_entity(&urn, None), "{position}");
            }
        }
    }
}
