//! What a comparison of rows looked like, kept small: for the console, and for `accept`.

use dataforge_adapters::{Profile, Values};
use dataforge_domain::text;

use crate::{
    drift::Comparison,
    histogram::Histogram,
    plugin::{ColumnHistogram, Context, Histograms},
};

const COLUMNS_DRAWN: usize = 24;
const BARS: usize = 20;

/// `sides` are the reference and the current data.
pub fn histograms(context: &Context, comparison: &Comparison, sides: [&Profile; 2]) -> Histograms {
    let columns = comparison.worst_first().into_iter().filter_map(|column| {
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
    Histograms {
        at: context.now,
        columns: columns.take(COLUMNS_DRAWN).collect(),
    }
}

/// A digest of what the drifted columns hold, coarse enough to outlast a few more rows.
pub fn signature(comparison: &Comparison, current: &Profile) -> String {
    let by_name = current.by_name();
    let mut parts = Vec::new();
    for column in comparison.drifted() {
        let values = match by_name(&column.name).map(|column| &column.values) {
            Some(Values::Numeric(numbers)) => format!(
                "{:.0e} {:.0e}",
                numbers.quantile(0.1),
                numbers.quantile(0.9)
            ),
            Some(Values::Categorical(labels)) => {
                let common = labels
                    .top
                    .iter()
                    .filter(|label| label.count * 5 > labels.total());
                format!("{:?}", common.map(|label| label.key).min())
            }
            _ => String::new(),
        };
        parts.push(format!(
            "{} {:.1} {values}",
            column.name,
            column.current.null_share()
        ));
    }
    parts.sort();
    text::digest(&parts.join("\n"), 16)
}
