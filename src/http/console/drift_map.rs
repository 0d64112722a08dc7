//! A map of drift by column and day, and the page with one column's history.

use std::{collections::BTreeMap, sync::Arc};

use askama::Template;
use axum::extract::{Query, State};
use jiff::civil::Date;

use super::{
    charts::{self, DAYS_DRAWN, Drawings},
    frame::{Answer, Asked, ErrorPage, Frame, href, render},
};
use crate::{
    app::{App, read_model},
    chart::{self, Calendar, Chart, Scale, Strip},
    domain::{Urn, text, words::percent},
    monitor::plugin::{self, ColumnDay, ColumnState, DriftMap},
};

const COLUMNS_MAPPED: usize = 100;
/// Each with its class and its name.
const STATES: [(ColumnState, &str, &str); 3] = [
    (ColumnState::Steady, "band steady", "Steady"),
    (ColumnState::Moved, "band moved", "Moved"),
    (ColumnState::Failing, "band loss", "Failing"),
];

type Days = Vec<(Date, ColumnDay)>;

#[derive(Template)]
#[template(path = "console/column.html")]
struct ColumnPage {
    frame: Frame,
    entity: Urn,
    column: String,
    charts: Vec<Chart>,
}

/// The recent days of each column, and the axis that they lie on.
fn by_column<'a>(drawings: &'a Drawings) -> Option<(Calendar, BTreeMap<&'a str, Days>)> {
    let map: &DriftMap = drawings.all.iter().find_map(|(_, chart)| match chart {
        plugin::Chart::DriftMap(map) => Some(map),
        _ => None,
    })?;
    let calendar = Calendar::spanning(map.days.iter().map(|day| day.date), DAYS_DRAWN)?;
    let mut columns: BTreeMap<_, Days> = BTreeMap::new();
    for day in map.days.iter().filter(|day| calendar.holds(day.date)) {
        for (name, column) in &day.columns {
            columns
                .entry(&**name)
                .or_default()
                .push((day.date, *column));
        }
    }
    Some((calendar, columns))
}

fn dates_in(days: &Days, state: ColumnState) -> impl Iterator<Item = Date> {
    (days.iter().filter(move |(_, day)| day.state == state)).map(|(date, _)| *date)
}

/// The columns that failed last come first, then those that moved.
pub fn map(drawings: &Drawings) -> Option<Chart> {
    let (calendar, columns) = by_column(drawings)?;
    let mut columns: Vec<_> = columns.into_iter().collect();
    columns.sort_by_cached_key(|(_, days)| {
        let last =
            [ColumnState::Failing, ColumnState::Moved].map(|state| dates_in(days, state).last());
        std::cmp::Reverse(last)
    });
    let strip = |(name, days): &(&str, Days)| {
        let counts = STATES.map(|(state, _, word)| {
            format!(
                "{word}: {}",
                text::count(dates_in(days, state).count(), "day")
            )
        });
        let blocks =
            |state| calendar.blocks(dates_in(days, state).map(|date| (date, 0.0, 100.0)), 0.86);
        Strip {
            label: (*name).to_owned(),
            href: href(
                "/column",
                &[("urn", drawings.node.urn.as_str()), ("show", name)],
            ),
            text: counts.join(". "),
            paths: STATES
                .map(|(state, class, _)| (class, blocks(state)))
                .into(),
        }
    };
    let cut = (columns.len() > COLUMNS_MAPPED)
        .then(|| format!("The worst {COLUMNS_MAPPED} of {}. ", columns.len()));
    (!columns.is_empty()).then(|| Chart {
        title: "Drift by column and day".to_owned(),
        note: format!("{}A blank day was not judged.", cut.unwrap_or_default()),
        legend: STATES.map(|(_, class, word)| (class, word)).into(),
        x_ticks: calendar.ticks(),
        strips: columns.iter().take(COLUMNS_MAPPED).map(strip).collect(),
        ..Chart::default()
    })
}

/// One figure of a column by day, with the failing days shaded.
fn figure_by_day(
    title: &str,
    calendar: Calendar,
    days: &Days,
    figure: fn(&ColumnDay) -> Option<f32>,
    is_share: bool,
) -> Option<Chart> {
    let values: Vec<_> = (days.iter())
        .filter_map(|(date, day)| Some((*date, f64::from(figure(day)?))))
        .collect();
    let all = values.iter().map(|(_, value)| *value).chain([0.0]);
    let scale = if is_share {
        Scale::of_shares(all)
    } else {
        Scale::new(all)
    };
    let places: Vec<_> = values
        .iter()
        .map(|(date, value)| (*date, scale.y(*value)))
        .collect();
    let failing = dates_in(days, ColumnState::Failing).map(|date| (date, 0.0, 100.0));
    let tip = |(date, value): &(Date, f64)| {
        calendar.tip(
            *date,
            &if is_share {
                percent(*value)
            } else {
                format!("{value:.3}")
            },
        )
    };
    (!values.is_empty()).then(|| Chart {
        title: title.to_owned(),
        legend: vec![("alarm", "Failing")],
        paths: vec![
            ("band alarm", calendar.blocks(failing, 1.0)),
            ("line now", calendar.line(&places)),
            (
                "line now dots",
                chart::dots(places.iter().map(|(date, y)| (calendar.middle(*date), *y))),
            ),
        ],
        x_ticks: calendar.ticks(),
        y_ticks: scale.ticks(),
        tips: values.iter().map(tip).collect(),
        ..Chart::default()
    })
}

pub async fn column(State(app): State<Arc<App>>, Query(asked): Query<Asked>) -> Answer {
    let missing = || {
        let why = "No check has judged a column of that name there in the last 90 days.";
        ErrorPage::missing("That column has no history", why)
    };
    let entity = Urn::new(asked.urn.trim());
    let node = read_model::asset(&app, &entity)
        .await?
        .ok_or_else(missing)?;
    let drawings = Drawings::load(&app, &node).await?;
    let (calendar, columns) = by_column(&drawings).ok_or_else(missing)?;
    let days = columns.get(&*asked.show).ok_or_else(missing)?;
    let latest = drawings.all.iter().find_map(|(check, chart)| match chart {
        plugin::Chart::Histogram(column) if column.name == asked.show => {
            Some(charts::distribution(&app, column, drawings.fails(check)))
        }
        _ => None,
    });
    let charts = [
        figure_by_day("PSI by day", calendar, days, |day| day.psi, false),
        figure_by_day(
            "Share null by day",
            calendar,
            days,
            |day| Some(day.null_rate),
            true,
        ),
        latest,
    ];
    render(&ColumnPage {
        frame: Frame::new(&app, "", &asked.show, &asked).await?,
        charts: charts.into_iter().flatten().collect(),
        column: asked.show,
        entity,
    })
}
