//! What a comparison of rows looked like, kept small: for the console.

use std::{collections::BTreeMap, sync::Arc};

use dataforge_adapters::{Profile, TimeRange};
use dataforge_domain::time::{DAY, Day};
use jiff::SignedDuration;

use super::moves::Judgement;
use crate::{
    drift::{ColumnComparison, Comparison},
    histogram::Histogram,
    plugin::{ColumnDay, ColumnHistogram, ColumnState, Context, DriftDay, DriftMap, Histograms},
};

const COLUMNS_MAPPED: usize = 64;
const DAYS_MAPPED: i32 = 90;
const COLUMNS_DRAWN: usize = 24;
const BARS: usize = 20;

/// Each of `sides` is a reference and the current data. A column is drawn from the first pair whose
/// reference has it.
pub fn keep_histograms(context: &Context, comparison: &Comparison, sides: &[[&Profile; 2]]) {
    let columns = comparison.worst_first().into_iter().filter_map(|column| {
        let has_column = |[reference, _]: &&[&Profile; 2]| reference.column(&column.name).is_some();
        let sides = sides.iter().find(has_column).or(sides.last())?;
        let histogram = Histogram::of(sides.map(|side| side.column(&column.name)), BARS)?;
        Some(ColumnHistogram {
            name: column.name.clone(),
            drifted: column.drifted,
            psi: column.psi,
            null_rates: [column.reference.null_share(), column.current.null_share()],
            is_axis: histogram.axis.is_some(),
            may_show_values: context.subject.config.shows_values_of(&column.name),
            bars: histogram.bars.into_iter().chain(histogram.rest).collect(),
        })
    });
    let histograms = Histograms {
        at: context.now,
        columns: columns.take(COLUMNS_DRAWN).collect(),
    };
    context.save(context.home(), histograms);
}

/// Adds a window to the map of drift. A day of several windows shows each column's worst.
pub fn keep_day(
    context: &Context,
    map: Option<Arc<DriftMap>>,
    judgement: &Judgement,
    window: TimeRange,
) {
    let date = Day::of(window.end - SignedDuration::from_secs(1)).date();
    let cell = |column: &ColumnComparison| {
        let has_moved = judgement.moved.iter().any(|own| own.name == column.name);
        let day = ColumnDay {
            psi: column.psi.map(|psi| (psi * 1e3).round() as f32 / 1e3),
            null_rate: (column.current.null_share() * 1e4).round() as f32 / 1e4,
            state: match (column.drifted, has_moved) {
                (true, _) => ColumnState::Failing,
                (false, true) => ColumnState::Moved,
                (false, false) => ColumnState::Steady,
            },
        };
        (column.name.clone(), day)
    };
    let judged = judgement
        .faults
        .worst_first()
        .into_iter()
        .filter(|own| own.judged());
    let mut columns: BTreeMap<_, _> = judged.take(COLUMNS_MAPPED).map(cell).collect();
    let mut days = map.map(Arc::unwrap_or_clone).unwrap_or_default().days;
    let is_part_of_day = window.end.duration_since(window.start) < DAY;
    let same_day = days.iter().filter(|day| day.date == date && is_part_of_day);
    for (name, earlier) in same_day.flat_map(|day| &day.columns) {
        if let Some(own) = columns
            .get_mut(name)
            .filter(|own| own.state < earlier.state)
        {
            *own = *earlier;
        }
    }
    days.retain(|day| (1..DAYS_MAPPED).contains(&(Day::on(date) - Day::on(day.date))));
    days.push(DriftDay { date, columns });
    context.save(context.home(), DriftMap { days });
}
