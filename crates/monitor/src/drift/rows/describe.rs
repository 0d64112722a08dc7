//! Tells what happened within a segment, in the terms that are used for a whole column.

use dataforge_adapters::{Grid, Numeric, SampleValues};

use super::coding::{Book, FIRST, FIRST_LABEL};
use super::moves::SetKind;
use super::study::{Study, cross};
use super::suspects::Suspect;
use crate::drift::{Comparison, Reason, Share, shape};

pub fn reason(study: &Study, comparison: &Comparison, fault: &Suspect) -> Reason {
    let was = fault.moved.was.rate();
    let now = fault.moved.now.rate();
    let reasons = match (&study.columns[fault.column].book, fault.set.kind) {
        (_, SetKind::Nulls) | (Book::Presence, _) => vec![Reason::Nulls { was, now }],
        (Book::Labels { .. }, _) => vec![of_labels(study, fault)],
        (Book::Numbers(bounds), _) => of_numbers(study, fault, bounds),
    };
    let key = &comparison.columns[study.columns[fault.key.column].verdict].name;
    Reason::InSegment {
        segment: fault.key.describe(key, fault.segment, 1),
        reasons,
    }
}

fn of_labels(study: &Study, fault: &Suspect) -> Reason {
    let column = &study.columns[fault.column];
    let was = fault.moved.was.rate();
    let now = fault.moved.now.rate();
    let label = |code: usize| match &column.book {
        Book::Labels { levels, .. } => levels
            .get(code.checked_sub(FIRST_LABEL.into())?)?
            .label
            .clone(),
        _ => None,
    };
    if fault.set.kind == SetKind::Foreign {
        let counts = cross(fault.key.side(1), column.side(1));
        let rows = |code: &usize| counts[(fault.segment, *code)] as u64;
        return Reason::NewCategories {
            commonest: fault.set.codes.clone().max_by_key(rows).and_then(label),
            was,
            now,
            is_respelled: false,
        };
    }
    match label(fault.set.codes.start) {
        Some(label) => Reason::CategoryShare { label, was, now },
        None => Reason::RareCategories { was, now },
    }
}

fn of_numbers(study: &Study, fault: &Suspect, bounds: &[f64]) -> Vec<Reason> {
    let [before, after] = [0, 1].map(|side| values_inside(study, fault, side));
    let grid = Grid {
        origin: match study.columns[fault.column].values[0] {
            SampleValues::Numbers { origin, .. } => *origin,
            _ => 0.0,
        },
        ..Grid::from_edges(before.iter().chain(&after).copied())
    };
    let [before, after] = [before, after].map(|values| Numeric::of_values(&values, grid.clone()));
    let share = |side: &Numeric, rows: u64| Share::new(rows, side.total()).rate();

    // A value that most of the moved rows now hold.
    let gained = (fault.moved.now.rate() - fault.moved.was.rate()).abs();
    let pile = after
        .points()
        .max_by_key(|&(_, rows)| rows)
        .and_then(|(value, rows)| {
            let was = share(&before, before.equal(value));
            let now = share(&after, rows);
            (now - was >= 0.7 * gained).then_some(Reason::ValueShare {
                value: value + grid.origin,
                was,
                now,
                is_limit: false,
            })
        });
    let foreign = (fault.set.kind == SetKind::Foreign).then(|| {
        let now = fault.moved.now.rate();
        let infinite = share(&after, after.total() - after.finite());
        if infinite >= now / 2.0 {
            let was = share(&before, before.total() - before.finite());
            return Reason::Infinite { was, now: infinite };
        }
        let inside = after.at_most(before.max) - after.below(before.min);
        if 1.0 - share(&after, inside) < now / 2.0 {
            let was = fault.moved.was.rate();
            return Reason::NewValues { was, now };
        }
        Reason::OutOfRange {
            share: now.min(1.0 - share(&after, inside)),
            min: before.min + grid.origin,
            max: before.max + grid.origin,
        }
    });
    // The cut at which the two sides differ most.
    let below = |edge: f64| [&before, &after].map(|side| share(side, side.at_most(edge)));
    let gap = |edge: &f64| (below(*edge)[0] - below(*edge)[1]).abs();
    let edge = bounds
        .iter()
        .copied()
        .max_by(|a, b| gap(a).total_cmp(&gap(b)));
    let [was, now] = below(edge.unwrap_or(0.0));
    let upper = now < was;
    let tail = Reason::Tail {
        upper,
        edge: edge.unwrap_or(0.0) + grid.origin,
        was: if upper { 1.0 - was } else { was },
        now: if upper { 1.0 - now } else { now },
    };
    shape::explain(
        &before,
        &after,
        pile.or(foreign).into_iter().collect(),
        tail,
    )
}

/// One side's non-null values in the segment.
fn values_inside(study: &Study, fault: &Suspect, side: usize) -> Vec<f64> {
    let column = &study.columns[fault.column];
    let SampleValues::Numbers { values, .. } = column.values[side] else {
        return Vec::new();
    };
    let rows = values
        .iter()
        .zip(&column.codes[side])
        .zip(&fault.key.codes[side]);
    rows.filter(|&((_, &code), &segment)| code >= FIRST && usize::from(segment) == fault.segment)
        .map(|((&value, _), _)| value)
        .collect()
}
