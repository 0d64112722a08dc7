//! Finds the broken columns, and what their values really were.
//!
//! A broken column spoils the hints of the others. So the plainest fault is repaired first, and the
//! rest are then examined again.

mod column;
mod crosstab;
mod evidence;
mod explanation;
mod fault;
mod labels;
mod lattice;
mod losses;
mod numbers;
mod observed;
mod repair;
mod scope;
mod signs;
mod swap;

use rayon::prelude::*;

use self::column::{ColumnCheck, Finding};
pub use self::fault::{Fault, Known};
pub use self::{observed::Observed, repair::Repair, scope::Scope};
use crate::boost::Codes;
use crate::model::Parts;
use crate::stats::best_by;

/// Within this many nats of even odds, a column could be either broken or sound.
pub const DOUBT: f64 = 4.0;
/// Faults whose signs are this strong are all repaired at once.
const PLAIN_ENOUGH: f64 = 25.0;
/// Past this many faults, the rest are repaired at once too, which bounds the time.
const MOST_IN_TURN: usize = 8;
/// How many columns that do not fit each other are tried as the culprit.
const MOST_ACCUSED: usize = 3;
/// Two repairs do about as well if the fit that they gain differs by less than this share, and the
/// shift that they leave by less than this many nats.
const TIED_GAIN: f64 = 0.15;
const TIED_SHIFT: f64 = 25.0;

pub struct Diagnosis {
    /// The columns that the rows lack. Guesses at them have been put in the observed codes.
    pub missing: Vec<usize>,
    /// Faults, and then suspicions: those whose evidence is below zero.
    pub repairs: Vec<Repair>,
}

struct Examiner<'a> {
    parts: &'a Parts,
    observed: &'a Observed,
    known: &'a [Option<Known>],
    draws: usize,
    /// The observed codes, with one draw of each repair so far.
    codes: Codes,
    /// For each column, the share of `codes` that is guesswork.
    guessed: Vec<f64>,
    repairs: Vec<Repair>,
}

/// `known` has an entry for each feature. Each repair gets `draws` versions of its column.
pub fn diagnose(
    parts: &Parts,
    observed: &mut Observed,
    known: &[Option<Known>],
    draws: usize,
) -> Diagnosis {
    let columns = 0..parts.features.len();
    let missing: Vec<usize> = columns
        .filter(|&column| observed.values[column].is_none())
        .collect();
    let mut guessed = vec![0.0; parts.features.len()];
    for &column in &missing {
        let guess = Repair::of_missing(
            column,
            &parts.features[column],
            &parts.hints[column],
            observed,
        );
        observed
            .codes
            .set_column(column, guess.draws[0].iter().copied());
        guessed[column] = 1.0;
    }
    let mut examiner = Examiner {
        parts,
        observed,
        known,
        draws,
        codes: observed.codes.clone(),
        guessed,
        repairs: Vec::new(),
    };
    while let Some(swap) = swap::find(&parts.features, observed, |column| examiner.is_open(column))
    {
        for repair in Repair::of_swap(&swap, &parts.features, observed, draws) {
            examiner.apply(repair);
        }
    }
    let suspicions = examiner.repair_faults();
    examiner.look_again();
    examiner.repairs.extend(suspicions);
    Diagnosis {
        missing,
        repairs: examiner.repairs,
    }
}

impl Examiner<'_> {
    /// Whether a column may still be found broken.
    fn is_open(&self, column: usize) -> bool {
        self.observed.values[column].is_some()
            && self.known[column] != Some(Known::Sound)
            && self.repairs.iter().all(|repair| repair.column != column)
    }

    fn apply(&mut self, repair: Repair) {
        self.codes
            .set_column(repair.column, repair.draws[0].iter().copied());
        self.guessed[repair.column] = repair.guessed;
        self.repairs.push(repair);
    }

    /// How far each column has moved from the reference, in nats a row.
    fn shifts(&self, codes: &Codes) -> Vec<f64> {
        let features = self.parts.features.iter().enumerate();
        features
            .map(|(column, feature)| feature.shift(codes.column(column)))
            .collect()
    }

    fn examine(&self, index: usize, shifts: &[f64]) -> Finding<'_> {
        let hint = &self.parts.hints[index];
        let relied_on = |amounts: &[f64]| -> f64 {
            let shares = hint.reliance.iter().zip(amounts);
            shares
                .map(|(&share, amount)| f64::from(share) * amount.min(1.0))
                .sum()
        };
        let others = (0..shifts.len()).filter(|&other| other != index);
        let steady = others.filter(|&other| !self.parts.features[other].is_volatile);
        let furthest = steady
            .map(|other| shifts[other].min(1.0))
            .fold(0.0, f64::max);
        let column = ColumnCheck {
            index,
            feature: &self.parts.features[index],
            hint,
            values: self.observed.values[index].as_deref().unwrap_or_default(),
            hints: hint.of(&self.codes),
            codes: &self.codes,
            spellings: &self.observed.spellings,
            span: self.observed.span,
            shift: relied_on(shifts).midpoint(furthest),
            guessed: relied_on(&self.guessed),
            is_known_broken: self.known[index] == Some(Known::Broken),
        };
        column.examine()
    }

    /// Repairs every fault, and returns the suspicions that are left.
    fn repair_faults(&mut self) -> Vec<Repair> {
        loop {
            let shifts = self.shifts(&self.codes);
            let open = (0..shifts.len())
                .into_par_iter()
                .filter(|&column| self.is_open(column));
            let mut findings: Vec<(usize, Finding)> = open
                .map(|column| (column, self.examine(column, &shifts)))
                .filter(|(_, finding)| finding.evidence > -DOUBT)
                .collect();
            findings.sort_by(|a, b| b.1.evidence.total_cmp(&a.1.evidence));
            let repair = |(column, finding): &(usize, Finding)| {
                Repair::of_finding(*column, finding, self.observed, self.draws)
            };
            let faults = || {
                findings
                    .iter()
                    .filter(|(_, finding)| finding.evidence > 0.0)
            };
            let plainest =
                best_by(faults(), |found| found.1.signs).map_or(0.0, |found| found.1.signs);
            let chosen: Vec<Repair> = if self.repairs.len() >= MOST_IN_TURN {
                faults().map(repair).collect()
            } else if plainest > 0.0 {
                let plain = faults().filter(|found| found.1.signs >= plainest.min(PLAIN_ENOUGH));
                plain.map(repair).collect()
            } else {
                Vec::from_iter(self.culprit(faults().take(MOST_ACCUSED).map(repair).collect()))
            };
            if chosen.is_empty() {
                return findings.iter().map(repair).collect();
            }
            chosen.into_iter().for_each(|repair| self.apply(repair));
        }
    }

    /// Of columns that do not fit each other, the one whose repair makes all fit best. Between two
    /// that do about as well, the one that matters more is blamed, and the other is its rival.
    fn culprit(&self, mut accused: Vec<Repair>) -> Option<Repair> {
        if accused.len() < 2 {
            return accused.pop();
        }
        let unrepaired = self.fit(&self.codes);
        let weigh = |repair: Repair| {
            let mut codes = self.codes.clone();
            codes.set_column(repair.column, repair.draws[0].iter().copied());
            let shift: f64 = self.shifts(&codes).iter().sum();
            (
                self.fit(&codes) - unrepaired,
                shift * codes.rows() as f64,
                repair,
            )
        };
        let mut weighed: Vec<(f64, f64, Repair)> = accused.into_iter().map(weigh).collect();
        let most = weighed
            .iter()
            .map(|&(gain, ..)| gain)
            .fold(f64::MIN, f64::max);
        weighed.retain(|&(gain, ..)| gain >= most - TIED_GAIN * most.abs());
        let least = weighed
            .iter()
            .map(|&(_, shift, _)| shift)
            .fold(f64::MAX, f64::min);
        weighed.retain(|&(_, shift, _)| shift <= least + TIED_SHIFT);
        let mut tied: Vec<Repair> = weighed.into_iter().map(|(.., repair)| repair).collect();
        let importance = |repair: &Repair| self.parts.features[repair.column].importance;
        tied.sort_by(|a, b| importance(a).total_cmp(&importance(b)));
        let mut culprit = tied.pop()?;
        culprit.rival = tied.pop().map(Box::new);
        Some(culprit)
    }

    /// How well every column fits its hints, in nats.
    fn fit(&self, codes: &Codes) -> f64 {
        let columns = self
            .parts
            .features
            .iter()
            .zip(&self.parts.hints)
            .enumerate();
        let fits = columns.flat_map(|(column, (feature, hint))| {
            hint.fits(
                feature,
                hint.of(codes).into_iter().zip(codes.column(column)),
            )
        });
        fits.sum()
    }

    /// Examines each repaired column once more, now that its hints rest on repaired values.
    fn look_again(&mut self) {
        if self.repairs.len() < 2 {
            return;
        }
        let columns: Vec<usize> = (self.repairs.iter().rev())
            .filter(|repair| repair.fault != Fault::Swapped)
            .map(|repair| repair.column)
            .collect();
        for column in columns {
            let finding = self.examine(column, &self.shifts(&self.codes));
            let mut repair = Repair::of_finding(column, &finding, self.observed, self.draws);
            if repair.evidence > 0.0 || repair.has_signs {
                let mut earlier = self
                    .repairs
                    .extract_if(.., |earlier| earlier.column == column);
                repair.rival = earlier.next().and_then(|earlier| earlier.rival);
                drop(earlier);
                self.codes
                    .set_column(column, self.observed.codes.column(column));
                self.guessed[column] = 0.0;
            }
            if repair.evidence > 0.0 {
                self.apply(repair);
            }
        }
    }
}
