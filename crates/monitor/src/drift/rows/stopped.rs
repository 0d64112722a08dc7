//! Finds a segment that no longer arrives, and clears the columns whose mix changed only for that.

use ndarray::{Array1, Axis};

use super::coding::{FIRST, MASKED};
use super::keys::Key;
use super::study::{Coded, Study, cross};
use crate::drift::evidence::Contrast;
use crate::drift::{Comparison, Diagnosis, Kind, Reason};

/// A smaller segment is followed only in a column that was named: small ones come and go.
const LEAST_SHARE: f64 = 0.01;
/// With more segments of one key gone, it is the key that changed.
const MOST_STOPPED: usize = 3;
/// A change is explained when this share of its deviance, or less, is left.
const LEFT_UNEXPLAINED: f64 = 0.3;
/// The deviance by which other columns must show that a segment's rows are still there.
const CLEARLY_THERE: f64 = 10.0;

pub fn search(study: &mut Study, keys: &[Key], comparison: &mut Comparison) {
    let tests = keys.iter().map(|key| key.segments().len()).sum();
    let alpha = study.gate.among(tests).alpha;
    let mut gone: Vec<(&Key, usize)> = Vec::new();
    for key in keys {
        let verdict = &comparison.columns[study.columns[key.column].verdict];
        let is_gone = |&segment: &usize| {
            let [was, now] = key.shares(segment);
            let is_told = verdict
                .reasons
                .iter()
                .any(|reason| is_loss_of(reason, key, segment));
            now == 0.0
                && (key.is_named || was >= LEAST_SHARE)
                && (is_told || chance_of_none(study, key, segment) < alpha)
        };
        let own: Vec<usize> = key.segments().filter(is_gone).collect();
        let is_loss = |reason: &Reason| own.iter().any(|&segment| is_loss_of(reason, key, segment));
        // Numbers that moved leave some values behind, and no rows.
        let has_moved =
            verdict.kind == Kind::Numeric && !key.is_named && !verdict.reasons.iter().all(is_loss);
        if own.len() <= MOST_STOPPED && !has_moved && !verdict.reasons.iter().any(is_relabelling) {
            gone.extend(own.into_iter().map(|segment| (key, segment)));
        }
    }
    gone.sort_by(|a, b| b.0.shares(b.1)[0].total_cmp(&a.0.shares(a.1)[0]));

    let mut is_removed = vec![false; study.sides[0].len()];
    let mut stopped = Vec::new();
    for (key, segment) in gone {
        let inside = || {
            key.codes[0]
                .iter()
                .map(|&code| usize::from(code) == segment)
        };
        let told = inside()
            .zip(&is_removed)
            .filter(|&(inside, &removed)| inside && removed);
        if told.count() * 2 > inside().filter(|&inside| inside).count()
            || is_still_there(study, comparison, key, segment)
        {
            continue;
        }
        is_removed
            .iter_mut()
            .zip(inside())
            .for_each(|(removed, inside)| *removed |= inside);
        stopped.push((key, segment));
    }
    if stopped.is_empty() {
        return;
    }
    for column in &mut study.columns {
        let before = misfit(column);
        for (code, _) in column.codes[0]
            .iter_mut()
            .zip(&is_removed)
            .filter(|(_, gone)| **gone)
        {
            *code = MASKED;
        }
        let verdict = &mut comparison.columns[column.verdict];
        if verdict.diagnosis().is_some_and(is_echo) && misfit(column) <= LEFT_UNEXPLAINED * before {
            verdict.set_reasons(Vec::new());
        }
    }
    for (key, segment) in stopped {
        let verdict = &mut comparison.columns[study.columns[key.column].verdict];
        let stopped = Reason::Stopped {
            segment: key.describe(&verdict.name, segment, 0),
        };
        let mut reasons = std::mem::take(&mut verdict.reasons);
        reasons.retain(|reason| !is_loss_of(reason, key, segment));
        reasons.push(stopped);
        verdict.set_reasons(reasons);
    }
}

/// Whether a column may look like this merely because some rows are missing.
fn is_echo(diagnosis: Diagnosis) -> bool {
    matches!(diagnosis, Diagnosis::Shift | Diagnosis::LostLabels)
}

/// Whether a reason says that this segment's label is gone.
fn is_loss_of(reason: &Reason, key: &Key, segment: usize) -> bool {
    let own = key.describe("", segment, 0).value;
    match reason {
        Reason::CategoryShare {
            label, now: 0.0, ..
        } => own.as_ref() == Some(label),
        Reason::ValueShare {
            value, now: 0.0, ..
        } => own.is_some_and(|own| own.parse() == Ok(*value)),
        Reason::Stopped { segment } => segment.value == own,
        _ => false,
    }
}

/// Whether a reason shows where the rows of a missing label went.
fn is_relabelling(reason: &Reason) -> bool {
    match *reason {
        Reason::CategoryShare { now, .. } | Reason::ValueShare { now, .. } => now >= 0.98,
        Reason::Tail { .. } | Reason::Psi { .. } | Reason::Stopped { .. } => false,
        _ => true,
    }
}

/// The chance that a segment has no rows, when its share swings as in the reference's windows.
fn chance_of_none(study: &Study, key: &Key, segment: usize) -> f64 {
    let expected = key.shares(segment)[0] * key.rows[1];
    let in_segment = |&code: &u16| match code {
        _ if code == u16::from(MASKED) => MASKED,
        _ => FIRST - u8::from(usize::from(code) != segment),
    };
    let codes: Vec<u8> = key.codes[0].iter().map(in_segment).collect();
    let codes = (&codes[..], usize::from(FIRST) + 1);
    let windows: Vec<[f64; 2]> = (study.cross_by_window(codes, codes))
        .map(|counts| [counts[(FIRST.into(), FIRST.into())], counts.sum()])
        .collect();
    let sum = |of: &dyn Fn(f64, f64) -> f64| -> f64 {
        windows.iter().map(|&[hits, rows]| of(hits, rows)).sum()
    };
    let share = sum(&|hits, _| hits) / sum(&|_, rows| rows).max(1.0);
    if windows
        .iter()
        .any(|&[hits, rows]| hits == 0.0 && share * rows >= 5.0)
    {
        return 1.0;
    }
    let excess = sum(&|hits, rows| (hits - share * rows).powi(2) - share * rows);
    let swing = excess / sum(&|_, rows| (share * rows).powi(2)).max(1.0) * study.gate.doubt();
    // Any real share wanders by a tenth. The count is then negative binomial.
    let swing = swing.max(0.01);
    (1.0 + swing * expected).powf(-swing.recip())
}

/// Whether the rows are there under another label: one label gained them, or the other columns look
/// more like the whole reference than like the reference without them.
fn is_still_there(study: &Study, comparison: &Comparison, key: &Key, segment: usize) -> bool {
    let lost = key.shares(segment)[0];
    // Had the only segment stopped, there would be no rows.
    if lost >= 1.0 {
        return true;
    }
    let gains = key.segments().map(|other| {
        let [was, now] = key.shares(other);
        now - was / (1.0 - lost)
    });
    let noise = 3.0 * (0.25 / key.rows[1]).sqrt();
    // Its label may have become a null, as `""` and `NA` do in text.
    let outside = |side: usize| {
        1.0 - key
            .segments()
            .map(|other| key.shares(other)[side])
            .sum::<f64>()
    };
    let if_stopped = outside(0) / (1.0 - lost);
    let is_null_now = outside(1) - if_stopped > ((outside(0) + lost - if_stopped) / 2.0).max(noise);
    if is_null_now || gains.fold(0.0, f64::max) > (lost / 2.0).max(noise) {
        return true;
    }
    let is_sound = |column: &Coded| {
        let diagnosis = comparison.columns[column.verdict].diagnosis();
        diagnosis.is_none_or(is_echo)
    };
    let others = study.columns.iter().enumerate();
    let others = others.filter(|(at, column)| *at != key.column && is_sound(column));
    let evidence = others.map(|(_, column)| {
        let [before, after] = [0, 1].map(|side| cross(key.side(side), column.side(side)));
        let now = after.sum_axis(Axis(0));
        let whole = before.sum_axis(Axis(0));
        let rest = &whole - &before.row(segment);
        // How much more of the segment's own values there are than the other rows explain, in
        // shares of what the segment would bring. Capping each code keeps a fault from deciding.
        let shares = |counts: &Array1<f64>| counts / counts.sum().max(1.0);
        let [whole, rest, now] = [&whole, &rest, &now].map(shares);
        let codes = whole
            .iter()
            .zip(&rest)
            .zip(&now)
            .filter(|((whole, rest), _)| whole > rest);
        let vote = |((&whole, &rest), &now): ((&f64, &f64), &f64)| {
            let weight = (whole - rest).powi(2) / whole * after.sum();
            weight * (2.0 * (now - rest) / (whole - rest) - 1.0).clamp(-1.0, 1.0)
        };
        codes.map(vote).sum::<f64>()
    });
    // Gathered by segment, the rows say nothing of the whole mix.
    study.sides[1].strata.is_none() && evidence.sum::<f64>() > CLEARLY_THERE
}

/// How far a column's current codes are from the reference's, beyond chance.
fn misfit(column: &Coded) -> f64 {
    let [before, after] = [0, 1].map(|side| {
        let mut counts = Array1::zeros(column.book.size());
        column.codes[side]
            .iter()
            .for_each(|&code| counts[usize::from(code)] += 1.0);
        counts[usize::from(MASKED)] = 0.0;
        counts
    });
    deviance(&before, &after)
}

fn deviance(before: &Array1<f64>, after: &Array1<f64>) -> f64 {
    let contrast = Contrast::of_counts(&before.to_vec(), &after.to_vec());
    contrast.deviance - contrast.freedom
}
