//! Shares a loss out among the columns that are broken, and those that have shifted.

use super::report::Cause;
use super::scenario::Scenario;
use crate::Learned;
use crate::diagnose::{Fault, Repair, Scope};
use crate::stats::{best_by, normalise};

/// A column has shifted once it is this far from the reference, in nats a row.
const SHIFTED: f64 = 0.02;
const FAR_SHIFTED: f64 = 0.3;
const MOST_SHIFTED: usize = 3;
/// A fault or shift that costs less than this share of the alarm's limit is harmless.
const HARMLESS: f64 = 0.15;
/// A harmless fault is named only if it is plain, and changes this share of the rows.
const NOTICEABLE: f64 = 0.08;
/// The evidence, in nats, that makes a fault plain without signs.
const PROVEN: f64 = 100.0;

/// How far a column has moved, in nats a row, and the loss that this alone would bring.
pub struct Shift {
    pub distance: f64,
    cost: f64,
}

pub fn shifts(learned: &Learned, scenario: &Scenario) -> Vec<Shift> {
    let features = learned.parts.features.iter().enumerate();
    features
        .map(|(column, feature)| {
            let mut now = feature.count_groups(scenario.codes.column(column));
            let before = feature.by_group(&feature.shares());
            normalise(&mut now);
            let groups = now.iter().zip(&before).zip(&feature.difficulty);
            let costs = groups.map(|((now, before), &cost)| (now - before) * f64::from(cost));
            Shift {
                distance: feature.shift(scenario.codes.column(column)),
                cost: costs.sum(),
            }
        })
        .collect()
}

pub fn sound(column: &str, cost: f64) -> Cause {
    Cause {
        column: column.to_owned(),
        is_broken: false,
        fault: None,
        cost,
        changed_share: None,
        segment_column: None,
    }
}

pub fn broken(column: &str, fault: Fault, cost: f64) -> Cause {
    Cause {
        is_broken: true,
        fault: Some(fault),
        ..sound(column, cost)
    }
}

pub fn of_faults(
    learned: &Learned,
    scenario: &Scenario,
    repairs: &[&Repair],
    fault_cost: f64,
) -> Vec<Cause> {
    let name = |column: usize| &learned.parts.features[column].name;
    let harmless = HARMLESS * learned.target.task.headline().limit();
    let mut causes = Vec::new();
    for (repair, blame) in repairs.iter().zip(&scenario.blame) {
        let cost = blame * fault_cost.max(0.0);
        let is_plain = repair.has_signs || repair.evidence > PROVEN;
        if cost > harmless || is_plain && repair.changed > NOTICEABLE {
            causes.push(Cause {
                changed_share: Some(repair.changed),
                segment_column: match repair.scope {
                    Some(Scope::Segment { column, .. }) => Some(name(column).clone()),
                    Some(Scope::Since(_) | Scope::Before(_)) | None => None,
                },
                ..broken(name(repair.column), repair.fault.clone(), cost)
            });
        }
    }
    if let Some((column, _)) = scenario.foreign {
        let cost = scenario.blame[repairs.len()] * fault_cost.max(0.0);
        let column = &learned.roles.predictions[column];
        causes.push(broken(column, Fault::ForeignScores, cost));
    }
    causes
}

/// Shifted columns move together, so their costs are scaled to add up to no more than the whole.
/// A column's own cost is only right for a small shift, so after a large one they add up to it all.
pub fn of_shifts(
    learned: &Learned,
    shifts: &[Shift],
    shift_cost: f64,
    named: &[Cause],
) -> Vec<Cause> {
    let limit = learned.target.task.headline().limit();
    let mut shifted: Vec<_> = (learned.features().zip(shifts))
        .filter(|(name, shift)| {
            shift.distance > SHIFTED && named.iter().all(|cause| cause.column != *name)
        })
        .collect();
    let furthest = best_by(shifted.iter().copied(), |(_, shift)| shift.distance);
    shifted.retain(|(_, shift)| shift.cost.min(shift_cost) > HARMLESS * limit);
    if let Some((name, _)) = furthest.filter(|_| shifted.is_empty() && shift_cost >= limit) {
        return vec![sound(name, shift_cost)];
    }
    shifted.sort_by(|a, b| b.1.cost.total_cmp(&a.1.cost));
    shifted.truncate(MOST_SHIFTED);
    let scale = shift_cost / shifted.iter().map(|(_, shift)| shift.cost).sum::<f64>();
    let is_large = shifted
        .first()
        .is_some_and(|(_, shift)| shift.distance > FAR_SHIFTED);
    let scale = if is_large { scale } else { scale.min(1.0) };
    shifted
        .iter()
        .map(|(name, shift)| sound(name, scale * shift.cost))
        .collect()
}
