//! Finds a fault that sits in one segment of the rows.
//!
//! Each column is counted within the segments of each key. A segment is expected to stay as it was,
//! or to move as the other rows did. One fault shows in many overlapping segments and in the
//! columns that it splits, so only the simplest account of it is kept.

use rayon::prelude::*;

use super::describe;
use super::keys::{FEWEST_ROWS, Key};
use super::moves::{Set, SetKind, Tables};
use super::study::Study;
use super::suspects::{self, Suspect};
use crate::drift::evidence::Gate;
use crate::drift::{ColumnComparison, Comparison, Diagnosis, Reason, Rule, psi};

/// The other rows count as unchanged while they move less than this share of the segment's move.
const QUIET_ELSEWHERE: f64 = 0.4;
/// A move of the other rows under this, as Cohen's h, needs no telling of its own.
const UNMOVED: f64 = 0.3;
/// With more segments of one key failing, the fault is the whole column's.
const MOST_FAILING: usize = 3;
/// The pairs of a key and a column whose windows are counted, and the rivals weighed for a column.
const MOST_TESTED: usize = 64;
const MOST_RIVALS: usize = 8;
/// A deviance under this, for a move that was chosen beforehand, is chance.
const NOISE: f64 = 6.0;

/// One key's suspects in one column, strongest first.
type Group<'k> = Vec<Suspect<'k>>;

/// What a key's segments can show.
#[derive(Clone, Copy, PartialEq)]
enum Trust {
    Full,
    /// Its mix has changed, as when a new version rolls out. Only signs of breakage count.
    ForBreakage,
}

struct Search<'a> {
    study: &'a Study<'a>,
    comparison: &'a Comparison,
    /// For one column in one segment.
    gate: Gate,
}

pub fn search(study: &Study, keys: &[Key], comparison: &mut Comparison) {
    let sizes = keys
        .iter()
        .flat_map(|key| key.segments().map(|at| key.shares(at)[1] * key.rows[1]));
    let segments = sizes.filter(|&rows| rows >= FEWEST_ROWS.into()).count();
    let search = Search {
        study,
        comparison,
        gate: study.gate.among(segments * study.columns.len()),
    };
    let found = search.simplest(&search.groups(keys));
    let told: Vec<_> = found.iter().map(|faults| search.reasons(faults)).collect();
    for (faults, reasons) in found.iter().zip(told) {
        comparison.columns[study.columns[faults[0].column].verdict].set_reasons(reasons);
    }
}

impl Search<'_> {
    fn verdict(&self, column: usize) -> &ColumnComparison {
        &self.comparison.columns[self.study.columns[column].verdict]
    }

    /// The segments of a key that drifted are not what they were. `None` when they say nothing.
    fn trust(&self, key: &Key) -> Option<Trust> {
        let verdict = self.verdict(key.column);
        let is_growth = |reason: &Reason| match *reason {
            Reason::NewCategories { is_respelled, .. } => !is_respelled,
            Reason::CategoryShare { now, .. } | Reason::ValueShare { now, .. } => {
                0.0 < now && now < 0.9
            }
            _ => false,
        };
        match verdict.diagnosis() {
            None | Some(Diagnosis::StoppedSegment) => Some(Trust::Full),
            Some(Diagnosis::Shift) if key.is_named => Some(Trust::Full),
            Some(_) => verdict
                .reasons
                .iter()
                .all(is_growth)
                .then_some(Trust::ForBreakage),
        }
    }

    /// The strongest first.
    fn groups<'k>(&self, keys: &'k [Key]) -> Vec<Group<'k>> {
        let keys: Vec<_> = keys
            .iter()
            .filter_map(|key| Some((key, self.trust(key)?)))
            .collect();
        let is_located = |column: usize| {
            let mut reasons = self.verdict(column).reasons.iter();
            reasons.any(|reason| matches!(reason, Reason::InSegment { .. }))
        };
        let open = (0..self.study.columns.len()).filter(|&column| !is_located(column));
        let pairs = open.flat_map(|column| keys.iter().map(move |&key| (key, column)));
        let group = |((key, trust), column): ((&'k Key, Trust), usize)| {
            let mut group = suspects::find(self.study, key, column, self.gate);
            group.retain(|suspect| trust == Trust::Full || suspect.is_breakage());
            group
        };
        let pairs: Vec<_> = pairs
            .filter(|((key, _), column)| key.column != *column)
            .collect();
        let mut groups: Vec<Group> = pairs
            .into_par_iter()
            .map(group)
            .filter(|group| !group.is_empty())
            .collect();
        groups.sort_by(|a, b| b[0].deviance.total_cmp(&a[0].deviance));
        groups.truncate(MOST_TESTED);
        groups
    }

    fn failing<'s, 'k>(&self, group: &'s Group<'k>) -> Vec<&'s Suspect<'k>> {
        let mut failing = suspects::unusual(
            self.study,
            group,
            self.verdict(group[0].column).drifted,
            self.gate,
        );
        // Someone who raises the threshold wants to hear of no lesser change in the mix of values.
        let threshold = self
            .verdict(group[0].column)
            .psi_threshold(&self.comparison.rule);
        if threshold > Rule::DEFAULT_PSI_THRESHOLD && !failing.is_empty() {
            let counts = suspects::counts(self.study, group[0].key, group[0].column);
            failing.retain(|suspect| {
                let [before, after] = counts
                    .each_ref()
                    .map(|side| side.row(suspect.segment).to_vec());
                suspect.is_breakage() || psi::index(&before, &after) > threshold
            });
        }
        failing
    }

    /// For each column with a fault, the segments of one key that hold it.
    fn simplest<'k>(&self, groups: &[Group<'k>]) -> Vec<Vec<Suspect<'k>>> {
        let mut found: Vec<Vec<Suspect>> = Vec::new();
        let mut tried = Vec::new();
        for group in groups {
            let Suspect { key, column, .. } = group[0];
            let is_blamed = |column: usize| found.iter().any(|faults| faults[0].column == column);
            if tried.contains(&column) || is_blamed(key.column) {
                continue;
            }
            let Some(&first) = self.failing(group).first() else {
                continue;
            };
            tried.push(column);
            let own: Vec<&Group> = (groups.iter())
                .filter(|other| other[0].column == column && !is_blamed(other[0].key.column))
                .collect();
            let rivals = own
                .iter()
                .flat_map(|group| one_a_segment(group.iter()).into_iter().take(2));
            let best = rivals
                .take(MOST_RIVALS)
                .fold(first, |best, rival| self.better(best, rival));
            let group = own
                .iter()
                .find(|group| group[0].key.column == best.key.column);
            let failing = group.map_or(Vec::new(), |group| self.failing(group));
            let faults = one_a_segment([best].into_iter().chain(failing));
            if self.is_confined(&faults) {
                found.push(faults.into_iter().cloned().collect());
            }
        }
        found
    }

    /// Of two overlapping segments, the one that still moves outside the other while the other does
    /// not; else the stronger.
    fn better<'s, 'k>(&self, best: &'s Suspect<'k>, rival: &'s Suspect<'k>) -> &'s Suspect<'k> {
        let stays = |one: &Suspect, other| one.deviance_outside(self.study, other) > NOISE;
        match (stays(best, rival), stays(rival, best)) {
            (false, true) => rival,
            (false, false) if rival.deviance > best.deviance => rival,
            _ => best,
        }
    }

    /// The tables of these segments of one key, without the rows of all but the first.
    fn tables(&self, faults: &[&Suspect]) -> Tables {
        let [mut before, mut after] = suspects::counts(self.study, faults[0].key, faults[0].column);
        for fault in &faults[1..] {
            before.row_mut(fault.segment).fill(0.0);
            after.row_mut(fault.segment).fill(0.0);
        }
        Tables::new(&before, &after)
    }

    /// Whether the column is unchanged outside these segments of one key.
    fn is_confined(&self, faults: &[&Suspect]) -> bool {
        let first = faults[0];
        let verdict = self.verdict(first.column);
        let share: f64 = faults
            .iter()
            .map(|fault| fault.key.shares(fault.segment)[1])
            .sum();
        let most = if faults.len() == 1 && first.is_breakage() {
            0.9
        } else {
            0.5
        };
        // Misplaced values disturb every large segment, and far more rows than a small one holds.
        let is_wider = match verdict.reasons[..] {
            [Reason::Unrelated { lost, .. }] => {
                lost > 3.0 * share || !first.is_breakage() && share > 0.2
            }
            _ => false,
        };
        if faults.len() > MOST_FAILING || share > most || is_wider {
            return false;
        }
        let tables = self.tables(faults);
        let limit = QUIET_ELSEWHERE * first.moved.was.distance(first.moved.now);
        // Without time there is no swing to excuse a move in the other rows.
        let limit = if self.study.windows.is_empty() {
            limit.min(UNMOVED)
        } else {
            limit
        };
        let is_quiet = |set: &Set| tables.elsewhere(first.segment, set).abs() < limit;
        // A column that drifted as a whole may have moved elsewhere in some other way.
        let sets = &self.study.columns[first.column].sets;
        is_quiet(&first.set)
            && !(verdict.drifted && tables.is_loss_general(first.segment, sets))
            && (!verdict.drifted || first.set.kind == SetKind::Nulls || sets.iter().all(is_quiet))
    }

    /// The faults, and then what was seen of the whole column that they do not explain.
    fn reasons(&self, faults: &[Suspect]) -> Vec<Reason> {
        let verdict = self.verdict(faults[0].column);
        let tables = self.tables(&faults.iter().collect::<Vec<_>>());
        let is_unmoved = |set: &Set| tables.elsewhere(faults[0].segment, set).abs() < UNMOVED;
        let is_told = |kind: SetKind| {
            let sets = self.study.columns[faults[0].column].sets.iter();
            let is_same =
                |fault: &Suspect| (fault.set.kind == SetKind::Nulls) == (kind == SetKind::Nulls);
            faults.iter().any(is_same) && sets.filter(|set| set.kind == kind).all(is_unmoved)
        };
        let is_untold = |reason: &&Reason| match reason {
            Reason::Unrelated { .. } => false,
            Reason::Stopped { .. } => true,
            Reason::Nulls { .. } => !is_told(SetKind::Nulls),
            _ => !is_told(SetKind::Foreign),
        };
        let told = faults
            .iter()
            .map(|fault| describe::reason(self.study, self.comparison, fault));
        told.chain(verdict.reasons.iter().filter(is_untold).cloned())
            .collect()
    }
}

/// The first of each segment's suspects.
fn one_a_segment<'s, 'k>(suspects: impl Iterator<Item = &'s Suspect<'k>>) -> Vec<&'s Suspect<'k>> {
    let mut kept: Vec<&Suspect> = Vec::new();
    for suspect in suspects {
        if kept.iter().all(|other| other.segment != suspect.segment) {
            kept.push(suspect);
        }
    }
    kept
}
