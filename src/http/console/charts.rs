//! Draws an asset's distributions, age and volume.

use anyhow::Result;
use jiff::Timestamp;

use crate::{
    app::{App, check_state, read_model::Node},
    chart::{self, Calendar, Chart, Scale, Tick},
    domain::{
        Urn, text,
        time::{self, HOUR},
        words::{count, percent},
    },
    monitor::{
        CheckName, Status,
        histogram::Bar,
        plugin::{self, ColumnHistogram, DayRows},
    },
};

/// How many columns are drawn of an asset on another's page. Its own page draws all that were kept.
const COLUMNS_IN_BRIEF: usize = 4;
pub const DAYS_DRAWN: i32 = 90;

pub struct Panel {
    pub entity: Urn,
    pub charts: Vec<Chart>,
}

/// What an asset's checks have to draw.
pub struct Drawings<'a> {
    pub node: &'a Node,
    pub all: Vec<(CheckName, plugin::Chart)>,
}

impl<'a> Drawings<'a> {
    pub async fn load(app: &App, node: &'a Node) -> Result<Self> {
        let all = check_state::charts(app, &node.members()).await?;
        Ok(Self { node, all })
    }

    pub fn fails(&self, check: &CheckName) -> bool {
        (self.node.checks.iter())
            .any(|state| state.check == *check && state.status == Status::Failing)
    }

    /// Its distributions, age and volume, the failing ones first.
    pub fn panel(&self, app: &App, in_full: bool) -> Option<Panel> {
        let mut room = if in_full {
            usize::MAX
        } else {
            COLUMNS_IN_BRIEF
        };
        let mut charts = Vec::new();
        for (check, chart) in &self.all {
            let fails = self.fails(check);
            charts.extend(match chart {
                plugin::Chart::Writes(writes) => age(writes, app.now(), fails),
                plugin::Chart::RowsByDay(days) => volume(days, fails),
                plugin::Chart::Histogram(column) if room > 0 => {
                    room -= 1;
                    Some(distribution(app, column, fails))
                }
                _ => None,
            });
        }
        charts.sort_by_key(|chart| !chart.is_failing);
        Panel::new(&self.node.urn, charts)
    }
}

impl Panel {
    pub fn new(entity: &Urn, charts: Vec<Chart>) -> Option<Self> {
        (!charts.is_empty()).then(|| Self {
            entity: entity.clone(),
            charts,
        })
    }
}

pub fn distribution(app: &App, column: &ColumnHistogram, check_fails: bool) -> Chart {
    // Without a token, only this machine is served.
    let may_name = app.settings.token.is_none() || column.may_show_values || column.is_axis;
    let bar = |(index, bar): (usize, &Bar)| match may_name {
        true => bar.clone(),
        false => Bar {
            label: format!("value {}", index + 1),
            ..*bar
        },
    };
    let bars: Vec<_> = column.bars.iter().enumerate().map(bar).collect();
    let tallest =
        (bars.iter().map(|bar| bar.reference.max(bar.current))).fold(f64::MIN_POSITIVE, f64::max);
    let drawn = match (&bars[..], column.is_axis) {
        ([first, .., last], true) => {
            let ends = [(0.0, first), (100.0, last)].map(|(at, bar)| Tick {
                at,
                label: bar.label.clone(),
            });
            Chart::overlay(&bars, tallest, ends.into())
        }
        _ => Chart::pairs(&bars, None, tallest),
    };
    let [before, after] = column.null_rates.map(percent);
    let nulls = (before != after).then(|| format!("nulls {before} → {after}"));
    let psi = column.psi.map(|psi| format!("PSI {psi:.2}"));
    Chart {
        title: column.name.clone(),
        note: psi.into_iter().chain(nulls).collect::<Vec<_>>().join(" · "),
        is_failing: column.drifted && check_fails,
        ..drawn
    }
}

/// A saw that climbs between writes, and drops at each.
fn age(writes: &[Timestamp], now: Timestamp, is_failing: bool) -> Option<Chart> {
    let first = *writes.first().filter(|first| **first < now)?;
    let last = *writes.last()?;
    let end = now.max(last);
    let pauses: Vec<_> = writes
        .iter()
        .zip(writes[1..].iter().chain([&end]))
        .collect();
    let hours =
        |(from, to): &(&Timestamp, &Timestamp)| to.duration_since(**from).div_duration_f64(HOUR);
    let scale = Scale::new(pauses.iter().map(hours).chain([0.0]));
    let x = |at: &Timestamp| {
        100.0 * (at.duration_since(first)).div_duration_f64(end.duration_since(first))
    };
    let tooth = |pause @ (from, to): &(&Timestamp, &Timestamp)| {
        chart::line([
            (x(from), 100.0),
            (x(to), scale.y(hours(pause))),
            (x(to), 100.0),
        ])
    };
    let (present, earlier) = pauses.split_last()?;
    let ends = [
        (0.0, first.strftime("%b %-d").to_string()),
        (100.0, "now".to_owned()),
    ];
    Some(Chart {
        title: "Age of the data, in hours".to_owned(),
        note: format!(
            "last written {} ago",
            time::duration(now.duration_since(last))
        ),
        is_failing,
        paths: vec![
            ("area was", earlier.iter().map(tooth).collect()),
            ("area now", tooth(present)),
        ],
        x_ticks: ends.map(|(at, label)| Tick { at, label }).into(),
        y_ticks: scale.ticks(),
        ..Chart::default()
    })
}

fn volume(days: &[DayRows], is_failing: bool) -> Option<Chart> {
    let calendar = Calendar::spanning(days.iter().map(|day| day.date), DAYS_DRAWN)?;
    let days: Vec<_> = days.iter().filter(|day| calendar.holds(day.date)).collect();
    let scale = Scale::new(days.iter().map(|day| day.rows as f64).chain([0.0]));
    let bars = |failing: bool| {
        let days = days.iter().filter(|day| day.is_failing == failing);
        // A day without rows keeps a sliver, since it may be the very fault.
        let top = |day: &DayRows| scale.y(day.rows as f64).min(99.0);
        calendar.blocks(days.map(|day| (day.date, top(day), scale.y(0.0))), 0.76)
    };
    let tip =
        |day: &&DayRows| calendar.tip(day.date, &format!("{} rows", count(day.rows.max(0) as u64)));
    (days.len() > 1).then(|| Chart {
        title: "Rows by day".to_owned(),
        note: text::count(days.len(), "day"),
        is_failing,
        paths: vec![("band was", bars(false)), ("band loss", bars(true))],
        x_ticks: calendar.ticks(),
        y_ticks: scale.ticks(),
        tips: days.iter().map(tip).collect(),
        ..Chart::default()
    })
}
