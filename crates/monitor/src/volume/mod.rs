//! Catches a job that runs on time and loads nothing, far too little, or everything twice.
//!
//! Each recent day is judged against the dataset's own history, which failing days stay out of. So
//! an empty day is found although later days loaded, and a lasting collapse never becomes usual.

mod evidence;
mod review;
mod series;
mod usual;

use std::collections::{BTreeMap, BTreeSet};

use dataforge_domain::{Urn, time::Day};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::usual::FEWEST_ROWS;
pub use self::{
    evidence::{Evidence, Spell},
    series::{Basis, Period, Series, Shape, Totals},
};
use super::{Finding, Gap, Outcome, Severity, incident::Tracked};

/// A failing day is reported until this many newer ones have been measured.
const DAYS_JUDGED: i32 = 14;
/// From the first figure to the first that can be judged. Fourteen days give thirteen whole ones.
const DAYS_NEEDED: i32 = 13;
const FEWEST_PERIODS: usize = 6;
/// Figures from the catalog say nothing of the present once three of their usual gaps have passed,
/// taken as no fewer and no more days than this.
const OUTDATED_DAYS: [i32; 2] = [7, 35];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// Each failing day, with the first day of its spell.
    failing: BTreeMap<Day, Day>,
    /// Spells that a later day made up for, and that day.
    balanced: BTreeSet<Day>,
    accepted: Vec<Spell>,
    accepted_incident: Option<Urn>,
    /// What the last pass that could look found.
    standing: Vec<Spell>,
    /// How many rows the source last held, and since when it has held none.
    held: Option<(u64, Option<Day>)>,
}

impl Series {
    pub fn is_long_enough(&self) -> bool {
        let ends = self.periods.first().zip(self.periods.last());
        self.periods.len() > FEWEST_PERIODS
            && ends.is_some_and(|(first, last)| last.day - first.day >= DAYS_NEEDED)
    }

    pub fn is_outdated(&self, now: Timestamp) -> bool {
        let Some((first, last)) = self.periods.first().zip(self.periods.last()) else {
            return false;
        };
        let gap = (last.day - first.day) / (self.periods.len() as i32 - 1).max(1);
        self.basis != Basis::Timeline
            && Day::of(now) - last.day > (3 * gap).clamp(OUTDATED_DAYS[0], OUTDATED_DAYS[1])
    }
}

fn evidence_of(tracked: &Tracked) -> Option<&Evidence> {
    if let super::Evidence::Volume(it) = &tracked.record.as_ref()?.evidence {
        Some(it)
    } else {
        None
    }
}

/// `latest` is the check's latest incident, in any state.
pub fn judge(
    series: &Series,
    memory: &mut Memory,
    latest: Option<&Tracked>,
    now: Timestamp,
) -> Outcome {
    let told = latest
        .filter(|tracked| tracked.incident.active)
        .and_then(evidence_of);
    if let Some(told) = told.filter(|told| told.basis < series.basis) {
        return Outcome::unknown(
            format!(
                "its open incident goes by {}, which can no longer be had",
                told.basis.words()
            ),
            "restore them, or run `dataforge accept`",
        );
    }
    let find =
        |memory: &mut Memory| match memory.emptied().filter(|_| series.basis == Basis::Timeline) {
            Some(spell) => Ok((Shape::Size, vec![spell])),
            None => memory
                .find_spells(series, told, now)
                .map(|spells| (series.shape, spells)),
        };
    let mut found = find(memory);
    let pending = latest.filter(|it| {
        it.is_accepted() && memory.accepted_incident.as_ref() != Some(&it.incident.urn)
    });
    if let (Some(tracked), Ok((_, spells))) = (pending, &found) {
        let seen = tracked
            .record
            .as_ref()
            .map_or(&[][..], |record| &record.fault);
        memory.accept_spells(
            spells
                .iter()
                .filter(|spell| seen.contains(&spell.part()))
                .cloned()
                .collect(),
        );
        memory.accepted_incident = Some(tracked.incident.urn.clone());
        found = find(memory);
    }
    let (shape, spells) = match found {
        Ok(found) => found,
        Err(unknown) => return Outcome::Unknown(unknown),
    };
    memory.standing.clone_from(&spells);
    let Some(newest) = spells.last() else {
        return Outcome::healthy(format!(
            "its recent row counts are as usual, going by {}",
            series.basis.words()
        ));
    };
    let since = Day::on(newest.first).start().min(now);
    let severity = if spells.iter().any(|spell| spell.rows <= 0) {
        Severity::Critical
    } else {
        Severity::Warn
    };
    let evidence = super::Evidence::Volume(Evidence {
        basis: series.basis,
        shape,
        spells,
    });
    Outcome::Failing(Finding::new(severity, evidence, since))
}

impl Memory {
    pub fn is_failing(&self, day: Day) -> bool {
        self.failing.contains_key(&day)
    }

    fn leaves_out(&self, day: Day) -> bool {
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

    fn emptied(&self) -> Option<Spell> {
        let (before, since) = self.held?;
        Some(Spell {
            first: since?.date(),
            last: since?.date(),
            rows: 0,
            expected: before as i64,
        })
    }

    /// Accepts what the last pass found, else what the open incident says. Returns those spells.
    pub fn accept(&mut self, open: Option<&Tracked>) -> Vec<Spell> {
        let told = open
            .and_then(evidence_of)
            .filter(|_| self.standing.is_empty());
        let spells = told.map_or(&self.standing, |told| &told.spells).clone();
        self.accept_spells(spells.clone());
        spells
    }

    fn accept_spells(&mut self, mut spells: Vec<Spell>) {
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

    fn find_spells(
        &mut self,
        series: &Series,
        told: Option<&Evidence>,
        now: Timestamp,
    ) -> Result<Vec<Spell>, Gap> {
        let basis = series.basis.words();
        let Some(newest) = series
            .periods
            .last()
            .map(|period| period.day)
            .filter(|_| series.is_long_enough())
        else {
            return Err(Gap::for_now(
                format!("it needs 14 days of history, going by {basis}"),
                "wait for more",
            ));
        };
        if series.is_outdated(now) {
            let reason = format!("{basis} end on {}", newest.date());
            return Err(Gap::new(
                reason,
                "profile it again, or give it a `source` and a `time_column`",
            ));
        }
        let (oldest, recent) = (series.periods[0].day, newest + (1 - DAYS_JUDGED));
        // A lost state no longer knows which older days failed, but the incident knows where to start.
        let spells = told.into_iter().flat_map(|told| &told.spells);
        let start = spells
            .map(|spell| Day::on(spell.first))
            .fold(recent, Day::min);
        let remembered = self.failing.split_off(&start);
        self.failing.retain(|day, _| *day >= oldest);
        self.balanced.retain(|day| *day >= oldest);
        self.accepted.retain(|spell| Day::on(spell.last) >= oldest);

        let (mut spells, last) = review::from(start, series, self, remembered);
        let Some(is_failing) = last else {
            let reason = format!("it usually has under {FEWEST_ROWS} rows a day, too few to judge");
            return Err(Gap::new(
                reason,
                "none: chance alone could make such a day empty",
            ));
        };
        // The next load of a table that is replaced whole repairs it.
        let kept = if series.shape == Shape::Size {
            usize::from(is_failing)
        } else {
            spells.len()
        };
        spells.drain(..spells.len() - kept);
        spells.retain(|spell| Day::on(spell.last) >= recent);
        Ok(spells)
    }
}
