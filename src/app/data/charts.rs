//! What the data checks last saw, kept small for drawing.

use anyhow::Result;
use dataforge_adapters::Profile;
use jiff::{Timestamp, civil::Date};
use serde::{Deserialize, Serialize};

use super::{DataMemory, Subject};
use crate::{
    domain::Urn,
    monitor::{
        distribution::is_among,
        drift::Comparison,
        histogram::{Bar, Histogram},
        volume::{Basis, Shape},
    },
    store::{Record, Store},
};

const COLUMNS_DRAWN: usize = 24;
const BARS: usize = 20;

#[derive(Debug, Default, Serialize)]
pub struct Charts {
    /// Of the last comparison of its rows.
    pub histograms: Option<Histograms>,
    pub volume: Option<VolumeChart>,
    /// When it was written, oldest first.
    pub writes: Vec<Timestamp>,
}

#[derive(Debug, Serialize)]
pub struct VolumeChart {
    pub basis: Basis,
    pub shape: Shape,
    /// Oldest first.
    pub days: Vec<VolumeDay>,
}

#[derive(Debug, Serialize)]
pub struct VolumeDay {
    pub date: Date,
    pub rows: i64,
    pub failing: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Histograms {
    pub at: Timestamp,
    /// Worst first.
    pub columns: Vec<ColumnChart>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ColumnChart {
    pub name: String,
    pub drifted: bool,
    pub psi: Option<f64>,
    /// Of the reference, then of the current data.
    pub null_rates: [f64; 2],
    /// The bars are ranges of numbers, in order.
    pub is_axis: bool,
    /// The bars' labels are raw values. Unless this is set, they must not leave the machine.
    pub may_show_values: bool,
    pub bars: Vec<Bar>,
}

impl Record for Histograms {
    const KIND: &'static str = "histograms";
}

impl Histograms {
    pub(super) fn new(
        subject: &Subject,
        comparison: &Comparison,
        reference: &Profile,
        current: &Profile,
    ) -> Self {
        let columns = comparison.worst_first().into_iter().filter_map(|column| {
            let histogram = Histogram::of(
                [reference, current].map(|side| side.column(&column.name)),
                BARS,
            )?;
            Some(ColumnChart {
                name: column.name.clone(),
                drifted: column.drifted,
                psi: column.psi,
                null_rates: [column.reference.null_share(), column.current.null_share()],
                is_axis: histogram.axis.is_some(),
                may_show_values: is_among(&column.name, subject.shown()),
                bars: histogram.bars.into_iter().chain(histogram.rest).collect(),
            })
        });
        Self {
            at: subject.now,
            columns: columns.take(COLUMNS_DRAWN).collect(),
        }
    }
}

/// `members` is a model, or a dataset with its siblings.
pub async fn charts(store: &Store, members: &[Urn], now: Timestamp) -> Result<Charts> {
    let ids: Vec<_> = members.iter().map(Urn::as_str).collect();
    let memories = store.get_many::<DataMemory>(&ids).await?;
    let writes = memories
        .values()
        .map(|memory| Vec::from_iter(memory.writes.times()))
        .max_by_key(Vec::len);
    let volume = memories.into_values().find_map(|memory| {
        let series = memory.series(memory.volume_basis?, now)?;
        let days = series.periods.iter().map(|it| VolumeDay {
            date: it.day.date(),
            rows: it.rows as i64,
            failing: memory.volume.is_failing(it.day),
        });
        Some(VolumeChart {
            basis: series.basis,
            shape: series.shape,
            days: days.collect(),
        })
    });
    Ok(Charts {
        histograms: store.get_many(&ids).await?.into_values().next(),
        volume,
        writes: writes.unwrap_or_default(),
    })
}
