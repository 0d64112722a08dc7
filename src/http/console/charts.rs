//! Draws an asset's distributions, age and volume. Each plot is 100 units square, and is stretched to fit.

use anyhow::Result;
use askama::Template;
use jiff::Timestamp;

use crate::{
    app::{App, check_state, read_model::Node},
    domain::{Urn, text, time},
    monitor::{
        Status,
        drift::words::{count, percent},
        plugin::{self, ColumnHistogram, DayRows},
    },
};

/// Beside other assets. An asset's own page draws every column that was kept.
const COLUMNS_IN_BRIEF: usize = 4;
const BARS_LABELLED: usize = 6;

pub struct Panel {
    pub entity: Urn,
    pub charts: Vec<Chart>,
}

#[derive(Default, Template)]
#[template(path = "console/chart.html")]
pub struct Chart {
    title: String,
    note: String,
    is_failing: bool,
    has_sides: bool,
    /// The value at the top of the plot.
    top: String,
    /// Each with its class.
    paths: Vec<(&'static str, String)>,
    /// Spread evenly across the plot, and shown on hovering.
    tips: Vec<String>,
    labels: Vec<String>,
    /// There is a label for each bar, and not only for the two ends.
    labels_each: bool,
}

impl Panel {
    pub async fn of(app: &App, node: &Node, in_full: bool) -> Result<Option<Self>> {
        // Without a token, only this machine is served.
        let is_local = app.settings.token.is_none();
        let mut room = if in_full {
            usize::MAX
        } else {
            COLUMNS_IN_BRIEF
        };
        let mut charts = Vec::new();
        for (check, chart) in check_state::charts(app, &node.members()).await? {
            let fails = node
                .checks
                .iter()
                .any(|state| state.check == check && state.status == Status::Failing);
            charts.extend(match chart {
                plugin::Chart::Writes(writes) => Chart::age(&writes, app.now(), fails),
                plugin::Chart::RowsByDay(days) => Chart::volume(&days, fails),
                plugin::Chart::Performance(_) => None,
                plugin::Chart::DriftMap(_) => None,
                plugin::Chart::Histogram(_) if room == 0 => None,
                plugin::Chart::Histogram(column) => {
                    room -= 1;
                    Some(Chart::distribution(&column, is_local, fails))
                }
            });
        }
        charts.sort_by_key(|chart| !chart.is_failing);
        Ok((!charts.is_empty()).then(|| Self {
            entity: node.urn.clone(),
            charts,
        }))
    }
}

impl Chart {
    fn distribution(column: &ColumnHistogram, is_local: bool, check_fails: bool) -> Self {
        let (bars, may_name) = (
            &column.bars,
            is_local || column.may_show_values || column.is_axis,
        );
        let label = |at: usize| {
            if may_name {
                bars[at].label.clone()
            } else {
                format!("value {}", at + 1)
            }
        };
        let top = bars
            .iter()
            .map(|bar| bar.reference.max(bar.current))
            .fold(f64::MIN_POSITIVE, f64::max);
        let was = columns(
            bars.iter().map(|bar| bar.reference / top).collect(),
            0.1,
            0.38,
        );
        let now = columns(
            bars.iter().map(|bar| bar.current / top).collect(),
            0.52,
            0.38,
        );
        let tip = |at| {
            format!(
                "{}: {} → {}",
                label(at),
                percent(bars[at].reference),
                percent(bars[at].current)
            )
        };
        let [before, after] = column.null_rates.map(percent);
        let nulls = (before != after).then(|| format!("nulls {before} → {after}"));
        let notes: Vec<_> = column
            .psi
            .map(|psi| format!("PSI {psi:.2}"))
            .into_iter()
            .chain(nulls)
            .collect();
        let labels_each = bars.len() <= BARS_LABELLED;
        Self {
            title: column.name.clone(),
            note: notes.join(" · "),
            is_failing: column.drifted && check_fails,
            has_sides: true,
            top: percent(top),
            paths: vec![("was", was), ("now", now)],
            tips: (0..bars.len()).map(tip).collect(),
            labels: (0..bars.len())
                .filter(|&at| labels_each || at == 0 || at + 1 == bars.len())
                .map(label)
                .collect(),
            labels_each,
        }
    }

    /// A saw that climbs between writes, and drops at each.
    fn age(writes: &[Timestamp], now: Timestamp, is_failing: bool) -> Option<Self> {
        let (first, last) = (
            *writes.first().filter(|first| **first < now)?,
            *writes.last()?,
        );
        let ends: Vec<_> = writes[1..].iter().copied().chain([now.max(last)]).collect();
        let pauses = || {
            writes
                .iter()
                .zip(&ends)
                .map(|(from, to)| (*from, *to, to.duration_since(*from)))
        };
        let (longest, span) = (
            pauses().map(|pause| pause.2).max()?,
            now.max(last).duration_since(first),
        );
        let x = |at: Timestamp| 100.0 * at.duration_since(first).as_secs_f64() / span.as_secs_f64();
        let mut teeth: Vec<_> = pauses()
            .map(|(from, to, age)| {
                let y = 100.0 - 100.0 * age.as_secs_f64() / longest.as_secs_f64();
                format!("M{:.2} 100L{:.2} {y:.1}V100Z", x(from), x(to))
            })
            .collect();
        let present = teeth.pop()?;
        Some(Self {
            title: "Age of the data".to_owned(),
            note: format!(
                "last written {} ago",
                time::duration(now.duration_since(last))
            ),
            is_failing,
            top: time::duration(longest),
            paths: vec![("saw was", teeth.concat()), ("saw now", present)],
            labels: vec![first.strftime("%b %-d").to_string(), "now".to_owned()],
            ..Self::default()
        })
    }

    fn volume(days: &[DayRows], is_failing: bool) -> Option<Self> {
        let [first, .., last] = days else {
            return None;
        };
        let top = days.iter().map(|day| day.rows).max()?.max(1);
        let heights = |failing| {
            days.iter()
                .map(|day| {
                    if day.is_failing == failing {
                        day.rows as f64 / top as f64
                    } else {
                        0.0
                    }
                })
                .collect()
        };
        Some(Self {
            title: "Rows by day".to_owned(),
            note: text::count(days.len(), "day"),
            is_failing,
            top: count(top as u64),
            paths: vec![
                ("was", columns(heights(false), 0.12, 0.76)),
                ("now", columns(heights(true), 0.12, 0.76)),
            ],
            tips: days
                .iter()
                .map(|day| format!("{}: {} rows", day.date, day.rows))
                .collect(),
            labels: [first, last]
                .map(|day| day.date.strftime("%b %-d").to_string())
                .into(),
            ..Self::default()
        })
    }
}

/// Bars of heights from 0 to 1. `inset` and `width` are shares of the room that each has.
fn columns(heights: Vec<f64>, inset: f64, width: f64) -> String {
    let room = 100.0 / heights.len() as f64;
    let bar = |(at, height): (usize, &f64)| {
        format!(
            "M{:.2} 100v-{:.1}h{:.2}V100Z",
            (at as f64 + inset) * room,
            (100.0 * height).max(0.8),
            width * room
        )
    };
    heights
        .iter()
        .enumerate()
        .filter(|(_, height)| **height > 0.0)
        .map(bar)
        .collect()
}
