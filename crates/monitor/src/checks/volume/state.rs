//! The days that have failed, been made up for or been accepted.

use std::collections::{BTreeMap, BTreeSet};

use dataforge_domain::time::Day;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{evidence::Spell, series::Basis, usual::FEWEST_ROWS};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// Each failing day, with the first day of its spell.
    pub(super) failing: BTreeMap<Day, Day>,
    /// Spells that a later day made up for, and that day.
    pub(super) balanced: BTreeSet<Day>,
    pub(super) accepted: Vec<Spell>,
    /// The recent days that had unusual rows and are no fault: holidays, and slight dips of one day.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) quiet: Vec<Spell>,
    /// The faults of whole rows that were accepted, and that last.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) accepted_parts: BTreeSet<String>,
    /// What its rows were last counted by.
    pub basis: Option<Basis>,
    /// What the last pass that could look found.
    pub(super) standing: Vec<Spell>,
    /// How many rows the source last held, and since when it has held none.
    held: Option<(u64, Option<Day>)>,
}

impl State {
    pub fn is_failing(&self, day: Day) -> bool {
        self.failing.contains_key(&day)
    }

    pub(super) fn leaves_out(&self, day: Day) -> bool {
        self.is_failing(day) || self.balanced.contains(&day)
    }

    /// A source that has lost every row has lost its history with them.
    pub fn note_rows(&mut self, rows: u64, now: Timestamp) {
        self.held = match self.held {
            _ if rows as f64 >= FEWEST_ROWS => Some((rows, None)),
            Some((before, since)) if rows == 0 => Some((before, since.or(Some(Day::of(now))))),
            _ => None,
        };
    }

    pub(super) fn emptied(&self) -> Option<Spell> {
        let (before, since) = self.held?;
        Some(Spell {
            first: since?.date(),
            last: since?.date(),
            rows: 0,
            expected: before as i64,
        })
    }

    pub(super) fn accept_spells(&mut self, mut spells: Vec<Spell>) {
        if self
            .emptied()
            .is_some_and(|emptied| spells.contains(&emptied))
        {
            self.held = None;
        }
        self.failing
            .retain(|_, first| spells.iter().all(|spell| spell.first != first.date()));
        self.standing.clear();
        self.accepted.append(&mut spells);
    }
}
