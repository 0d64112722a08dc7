//! Tells a column that broke from one that moved.
//!
//! A column is held against two things: its recent healthy history, and the pinned baseline. A
//! change from the first is a fault. A change from the second alone came slowly, and is only noted.

use dataforge_adapters::{Column, Numeric, Profile, Values};

use super::{
    history::{Failure, Failures},
    pool::Pool,
};
use crate::{
    Severity,
    drift::{self, ColumnComparison, Comparison, Counts, Diagnosis, Reason},
    plugin::Subject,
};

/// A shift is mild up to about one standard deviation, which is this KS distance or this PSI.
const MILD_KS: f64 = 0.4;
const MILD_PSI: f64 = 1.0;
/// Nulls have crept up if they were already high over this many periods.
pub const CREEP_PERIODS: usize = 7;

pub struct Judgement {
    /// A verdict on every column.
    pub faults: Comparison,
    /// The steady columns that differ from the baseline, as measured against that.
    pub moved: Vec<ColumnComparison>,
}

impl Judgement {
    /// A column without enough history is judged by the baseline alone. `recent_null_rate` is a
    /// column's in the last [`CREEP_PERIODS`].
    pub fn new(
        recent: Comparison,
        pinned: Comparison,
        subject: &Subject,
        recent_null_rate: impl Fn(&str) -> f64,
    ) -> Self {
        let has_crept = |column: &ColumnComparison| {
            column.reasons.iter().any(|reason| match *reason {
                Reason::Nulls { was, now } => {
                    now > was && recent_null_rate(&column.name) > was.midpoint(now)
                }
                _ => false,
            })
        };
        let mut columns = recent.columns;
        let positions: foldhash::HashMap<String, usize> = (columns.iter())
            .map(|column| column.name.to_lowercase())
            .zip(0..)
            .collect();
        let mut moved = Vec::new();
        for from_baseline in pinned.columns {
            let Some(&at) = positions.get(&from_baseline.name.to_lowercase()) else {
                columns.push(from_baseline);
                continue;
            };
            if columns[at].drifted || !from_baseline.drifted {
                continue;
            }
            let is_pinned = subject.config.column(&from_baseline.name).pinned == Some(true);
            if is_pinned || has_crept(&from_baseline) {
                columns[at] = from_baseline;
            } else if !from_baseline.reasons.iter().any(is_rise_in_nulls) {
                moved.push(from_baseline);
            }
        }
        Self {
            faults: Comparison::new(recent.rule, columns),
            moved,
        }
    }

    /// Reports the rows and nulls of the `whole` window, of which a sample was judged.
    pub fn count_exactly(&mut self, whole: &Profile) {
        let column_of = whole.by_name();
        for column in &mut self.faults.columns {
            column.current = column_of(&column.name).map_or(column.current, Counts::from);
        }
    }

    /// For a mild step that has lasted. `name` is in lower case.
    pub fn take_as_moved(&mut self, name: &str) {
        let mut columns = std::mem::take(&mut self.faults.columns);
        for column in columns
            .iter_mut()
            .filter(|own| own.name.to_lowercase() == name)
        {
            self.moved.push(column.clone());
            column.set_reasons(Vec::new());
        }
        self.faults = Comparison::new(self.faults.rule, columns);
    }
}

fn is_rise_in_nulls(reason: &Reason) -> bool {
    matches!(*reason, Reason::Nulls { was, now } if now > was)
}

/// How each failing column failed. One that may be no more than `info` never fails.
pub fn failures(
    comparison: &Comparison,
    subject: &Subject,
    wanders: impl Fn(&str) -> bool,
) -> Failures {
    let may_fail = |name: &str| subject.config.column(name).max_severity != Some(Severity::Info);
    (comparison.drifted().filter(|column| may_fail(&column.name)))
        .map(|column| {
            (
                column.name.to_lowercase(),
                failure(column, wanders(&column.name)),
            )
        })
        .collect()
}

pub fn failure(column: &ColumnComparison, wanders: bool) -> Failure {
    let is_small = match (column.ks_statistic, column.psi, &*column.reasons) {
        (_, None, [Reason::Shifted { deviations, .. }]) => deviations.abs() <= 1.0,
        (Some(distance), ..) => distance <= MILD_KS,
        (None, psi, _) => psi.is_some_and(|psi| psi <= MILD_PSI),
    };
    match column.diagnosis() {
        Some(diagnosis) if diagnosis.is_breakage() => Failure::Breakage,
        _ if is_small || wanders => Failure::MildShift,
        _ => Failure::LargeShift,
    }
}

/// Whether a change from the baseline is one that no season brings about.
pub fn looks_broken(column: &ColumnComparison, pool: &Pool) -> bool {
    match column.diagnosis() {
        None | Some(Diagnosis::Shift) => false,
        Some(Diagnosis::MissingColumn | Diagnosis::TypeChange | Diagnosis::Nulls) => true,
        Some(_) => !pool.wanders(&column.name),
    }
}

/// Fails a column of numbers that passed, if it is far more like its `broken` periods than like its
/// history.
pub fn hold_if_still_broken(
    verdict: &mut ColumnComparison,
    broken: &[Option<&Column>],
    pool: &Pool,
    current: &Profile,
) {
    let Some(broken) = Column::pool(broken) else {
        return;
    };
    let sides = [
        pool.profile.column(&verdict.name),
        current.column(&verdict.name),
    ];
    let [Some(healthy), Some(now)] = sides.map(numbers) else {
        return;
    };
    let Some(broken) = numbers(Some(&broken)) else {
        return;
    };
    let [from_healthy, from_broken] = [healthy, broken].map(|side| distance(side, now));
    if verdict.judged() && verdict.ks_statistic > Some(MILD_KS) && from_healthy > 2.0 * from_broken
    {
        verdict.set_reasons(drift::explain_move(healthy, now));
    }
}

fn numbers(column: Option<&Column>) -> Option<&Numeric> {
    match &column?.values {
        Values::Numeric(numbers) => Some(numbers),
        _ => None,
    }
}

/// How far apart the quantiles of two sides lie.
fn distance(a: &Numeric, b: &Numeric) -> f64 {
    let gap = |rank: f64| (a.quantile(rank) - b.quantile(rank)).abs();
    [0.1, 0.3, 0.5, 0.7, 0.9].into_iter().map(gap).sum()
}
