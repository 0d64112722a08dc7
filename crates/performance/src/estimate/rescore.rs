//! Works out the scores that the rows would have had without their faults.
//!
//! The surrogate gives most of such a score. The rest is what the model knows and the surrogate
//! does not, and that is still in the logged score, blurred by the fault. It is taken back as far
//! as it is not blurred, so a fault that leaves the scores alone costs nothing.

use std::collections::BTreeMap;

use rand::RngExt;

use crate::boost::Codes;
use crate::diagnose::{Fault, Observed, Repair};
use crate::model::head::Head;
use crate::stats::{Random, between_groups, correlation, mean, random, ratio, solve, variance};

/// Rows with a rarer mix of faults than this are taken together.
const FEWEST_ALIKE: usize = 40;
/// A score this many standard deviations from the surrogate's comes from an absurd input.
const WILD: f64 = 8.0;

/// One prediction column's scores, on its head's scale.
pub struct Rescored {
    /// A version for each draw of the repairs.
    pub draws: Vec<Vec<f64>>,
    /// How far each repair moves the scores, and last, how far foreign scores were moved.
    pub blame: Vec<f64>,
    pub foreign: Option<Foreign>,
    /// A column whose nulls the model seems not to have been given.
    pub unaffected_by: Option<usize>,
}

/// Scores that do not follow their rows' features.
#[derive(Clone, Copy, PartialEq)]
pub enum Foreign {
    /// They still follow them loosely, as another model's would.
    Related,
    Unrelated,
}

pub struct Rescorer<'a> {
    pub observed: &'a Observed,
    pub repairs: &'a [&'a Repair],
    /// The codes in each draw of the repairs.
    pub versions: &'a [Codes],
    /// Rows whose score the surrogate cannot check.
    pub is_uncheckable: &'a [bool],
    pub is_regression: bool,
}

/// The surrogate's scores.
struct Mimicked {
    observed: Vec<f64>,
    versions: Vec<Vec<f64>>,
}

impl Rescorer<'_> {
    pub fn rescore(&self, head: &Head, scores: &[f64]) -> Rescored {
        let logged = head.scale.apply(scores);
        let faults: Vec<u64> = (0..logged.len()).map(|row| self.faults_in(row)).collect();
        let touched: Vec<u32> = (0..logged.len() as u32)
            .filter(|&row| faults[row as usize] != 0)
            .collect();
        let observed = head.surrogate.forest.predict(&self.observed.codes);
        let mimic = |codes: &Codes| {
            let mut scores = observed.clone();
            let repaired = head.surrogate.forest.predict(&codes.of_rows(&touched));
            (touched.iter().zip(repaired)).for_each(|(&row, score)| scores[row as usize] = score);
            scores
        };
        let mimicked = Mimicked {
            versions: self.versions.iter().map(mimic).collect(),
            observed,
        };
        let checked: Vec<usize> = (0..logged.len())
            .filter(|&row| faults[row] == 0 && !self.is_uncheckable[row])
            .collect();
        let foreign = foreign(head, &logged, &mimicked.observed, &checked);
        let mut rescored = Rescored {
            draws: vec![logged.clone(); self.versions.len()],
            blame: self.blame(head, &logged, &mimicked, &faults, foreign.is_some()),
            foreign,
            unaffected_by: None,
        };
        let mut random = random(1);
        for (mix, rows) in alike(&faults) {
            if mix != 0 || foreign.is_some() {
                self.rescore_alike(
                    head,
                    &logged,
                    &mimicked,
                    (mix, &rows),
                    &mut rescored,
                    &mut random,
                );
            }
        }
        let moved = checked
            .iter()
            .map(|&row| (rescored.draws[0][row] - logged[row]).powi(2));
        rescored.blame.push(mean(moved));
        rescored
    }

    /// A bit for each repair that changes this row in some draw.
    fn faults_in(&self, row: usize) -> u64 {
        let changes = |repair: &Repair| {
            let logged = self.observed.codes.row(row)[repair.column];
            repair.is_false[row] || repair.draws.iter().any(|draw| draw[row] != logged)
        };
        let bits = self.repairs.iter().enumerate();
        bits.map(|(bit, repair)| u64::from(changes(repair)) << bit)
            .sum()
    }

    /// Rescores rows that have the same mix of faults.
    fn rescore_alike(
        &self,
        head: &Head,
        logged: &[f64],
        mimicked: &Mimicked,
        (mix, rows): (u64, &[usize]),
        rescored: &mut Rescored,
        random: &mut Random,
    ) {
        let versions = |row: usize| mimicked.versions.iter().map(move |scores| scores[row]);
        let predictors: Vec<[f64; 3]> = (rows.iter())
            .map(|&row| [1.0, mimicked.observed[row], mean(versions(row))])
            .collect();
        let bounded = |&row: &usize| {
            mimicked.observed[row] + (logged[row] - mimicked.observed[row]).clamp(-WILD, WILD)
        };
        let scores: Vec<f64> = rows.iter().map(bounded).collect();
        let residuals = residuals(&predictors, &scores);
        let usual = mean(predictors.iter().map(|row| head.surrogate.error_at(row[2])));
        let blurred = variance(&residuals);
        let first = self.repairs.get(mix.trailing_zeros() as usize);
        if let Some(repair) =
            first.filter(|repair| mix.is_power_of_two() && repair.fault == Fault::Nulls)
        {
            // A model that was given nulls cannot vary with the values that they stand for.
            let hidden = mean(
                rows.iter()
                    .map(|&row| variance(&versions(row).collect::<Vec<_>>())),
            );
            if hidden > 2.0 * usual + 0.1 && (0.7..2.0).contains(&(blurred / (hidden + usual))) {
                rescored.unaffected_by = Some(repair.column);
                return;
            }
        }
        let kept = if blurred > usual {
            usual / blurred
        } else {
            1.0
        };
        // Where scores vary less than usual, some of what the model knows is gone from them.
        let gone = 1.0 - ratio(kept * kept * blurred, usual);
        for (&row, residual) in rows.iter().zip(residuals) {
            let is_false = mix == 0 || self.repairs.iter().any(|repair| repair.is_false[row]);
            for (draw, codes) in self.versions.iter().enumerate() {
                if is_false || codes.row(row) != self.observed.codes.row(row) {
                    let score = mimicked.versions[draw][row];
                    let noise = (gone.max(0.0) * head.surrogate.error_at(score)).sqrt();
                    rescored.draws[draw][row] = score + kept * residual + noise * normal(random);
                }
            }
        }
    }

    /// For each repair: how far undoing it moves the surrogate, plus what the surrogate misses of
    /// the logged scores that goes with the column's value.
    fn blame(
        &self,
        head: &Head,
        logged: &[f64],
        mimicked: &Mimicked,
        faults: &[u64],
        is_foreign: bool,
    ) -> Vec<f64> {
        let missed: Vec<f64> = (logged.iter().zip(&mimicked.observed))
            .map(|(logged, mimicked)| (logged - mimicked).clamp(-WILD, WILD))
            .collect();
        let blame = |(bit, repair): (usize, &&Repair)| {
            if self.repairs.len() == 1 && !is_foreign {
                return 1.0;
            }
            let mut codes = self.versions[0].clone();
            codes.set_column(repair.column, self.observed.codes.column(repair.column));
            let undone = head.surrogate.forest.predict(&codes);
            let moves: Vec<f64> = (undone.iter().zip(&mimicked.versions[0]))
                .map(|(undone, repaired)| undone - repaired)
                .collect();
            // Moving every score alike changes no ranking.
            let common = if self.is_regression {
                mean(moves.iter().copied())
            } else {
                0.0
            };
            let moved = variance(&moves) + common * common;
            // The surrogate misses nothing on values that it knows.
            if is_foreign || !repair.has_signs {
                return moved;
            }
            let by_value = codes
                .column(repair.column)
                .map(usize::from)
                .zip(missed.iter().copied());
            let [spared, touched] = [0, 1].map(|is_touched| {
                let rows = (0..missed.len()).filter(|&row| faults[row] >> bit & 1 == is_touched);
                rows.map(|row| missed[row].powi(2)).collect::<Vec<_>>()
            });
            let mut in_its_rows = 0.0;
            if spared.len() >= FEWEST_ALIKE {
                let share = touched.len() as f64 / missed.len() as f64;
                in_its_rows = share * (mean(touched) - mean(spared));
            }
            let wild =
                (0..missed.len()).filter(|&row| repair.is_false[row] && missed[row].abs() == WILD);
            let wild: f64 = wild
                .map(|row| WILD * (logged[row] - mimicked.observed[row]).abs())
                .sum();
            moved
                + between_groups(by_value)
                    .max(in_its_rows)
                    .max(wild / missed.len() as f64)
        };
        self.repairs.iter().enumerate().map(blame).collect()
    }
}

/// The rows by their mix of faults.
fn alike(faults: &[u64]) -> BTreeMap<u64, Vec<usize>> {
    let mut groups: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
    for (row, &mix) in faults.iter().enumerate() {
        groups.entry(mix).or_default().push(row);
    }
    let few = groups.extract_if(1.., |_, rows| rows.len() < FEWEST_ALIKE);
    let few: Vec<usize> = few.flat_map(|(_, rows)| rows).collect();
    groups.entry(u64::MAX).or_default().extend(few);
    groups
}

/// Whether the scores of `rows` are much further from the surrogate's than they were.
fn foreign(head: &Head, logged: &[f64], mimicked: &[f64], rows: &[usize]) -> Option<Foreign> {
    let [logged, mimicked] =
        [logged, mimicked].map(|scores| rows.iter().map(|&row| scores[row]).collect::<Vec<_>>());
    let usual = mean(mimicked.iter().map(|&score| head.surrogate.error_at(score)));
    // A few scores in a long tail can be far off, and are no sign.
    let pairs = logged.iter().zip(&mimicked);
    let error = mean(pairs.map(|(logged, mimicked)| (logged - mimicked).powi(2).min(4.0)));
    let is_constant = variance(&logged) < 1e-12 && variance(&mimicked) > 0.1;
    if rows.len() < 50 || error < 2.5 * usual + 0.12 && !is_constant {
        return None;
    }
    Some(match correlation(&logged, &mimicked) > 0.6 {
        true => Foreign::Related,
        false => Foreign::Unrelated,
    })
}

/// What least squares leaves of `targets`.
fn residuals(predictors: &[[f64; 3]], targets: &[f64]) -> Vec<f64> {
    let mut products = vec![vec![0.0; 3]; 3];
    let mut sums = vec![0.0; 3];
    for (row, target) in predictors.iter().zip(targets) {
        for first in 0..3 {
            sums[first] += row[first] * target;
            (0..3).for_each(|second| products[first][second] += row[first] * row[second]);
        }
    }
    (0..3).for_each(|index| products[index][index] += 1e-3);
    let weights = solve(products, sums);
    let residual = |(row, target): (&[f64; 3], &f64)| {
        target - (0..3).map(|index| weights[index] * row[index]).sum::<f64>()
    };
    predictors.iter().zip(targets).map(residual).collect()
}

/// Close to a standard normal draw.
fn normal(random: &mut Random) -> f64 {
    2.0 * ((0..3).map(|_| random.random::<f64>()).sum::<f64>() - 1.5)
}
