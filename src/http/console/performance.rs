//! The top of a model's page: its performance over time, its scores, and what each feature costs it.

use std::collections::BTreeMap;

use askama::Template;
use jiff::civil::Date;

use super::charts::{DAYS_DRAWN, Drawings};
use crate::{
    app::read_model::{CheckState, RootCause},
    chart::{self, Calendar, Chart, Mark, Row, Scale},
    domain::{
        text,
        time::{self, Day},
        words::{count, number, percent},
    },
    monitor::{
        Status,
        plugin::{self, DayMetric, ModelMetrics, ScoreWindow},
    },
};

const MARKS_DRAWN: usize = 30;
const ROWS_LISTED: usize = 8;
const LONGEST_VERSION: usize = 16;

#[derive(Template)]
#[template(path = "console/performance.html")]
pub struct Performance {
    /// Of the version that served last: a heading, a figure and what it rests on.
    tiles: Vec<[String; 3]>,
    summary: Option<String>,
    doubt: Option<String>,
    over_time: Option<Chart>,
    details: Vec<Chart>,
}

impl Performance {
    /// `incidents` are those that reach the model, open or not, each with the address of its page.
    pub fn of(
        drawings: &Drawings,
        incidents: &[(&RootCause, String)],
        is_stale: bool,
    ) -> Option<Self> {
        let mut versions = Vec::new();
        let mut details = Vec::new();
        let mut state = None;
        for (check, chart) in &drawings.all {
            match chart {
                plugin::Chart::Performance(metrics) => {
                    versions.push(&**metrics);
                    state = drawings
                        .node
                        .checks
                        .iter()
                        .find(|state| state.check == *check);
                }
                plugin::Chart::Scores(windows) => {
                    details.extend(scores(windows, drawings.fails(check)))
                }
                _ => {}
            }
        }
        versions.sort_by_key(|version| version.served());
        let latest = versions.last().copied();
        details.extend(latest.and_then(feature_costs));
        details.extend(latest.and_then(worst_segments));
        (latest.is_some() || !details.is_empty()).then(|| Self {
            tiles: latest.map(tiles).unwrap_or_default(),
            summary: latest.map(|latest| summary(latest, state, is_stale).replace('`', "")),
            doubt: latest.and_then(|latest| {
                Some(latest.estimated.as_ref()?.doubt.as_ref()?.replace('`', ""))
            }),
            over_time: over_time(&versions, incidents),
            details,
        })
    }
}

/// The stored verdict is of the last pass that could judge, which need not be the last pass.
fn summary(metrics: &ModelMetrics, state: Option<&CheckState>, is_stale: bool) -> String {
    match state {
        None => "Its performance is no longer watched.".to_owned(),
        Some(_) if is_stale => {
            "It has missed its passes, so this is only how things were.".to_owned()
        }
        Some(state) if state.status == Status::Unknown => format!("Unknown: {}.", state.note),
        Some(_) => format!("It {}.", metrics.summary),
    }
}

fn tiles(metrics: &ModelMetrics) -> Vec<[String; 3]> {
    let metric = metrics.headline;
    let tile = |kind: &str, value: f64, remark| {
        [
            format!("{kind} {}", metric.title()),
            metric.spell(value),
            remark,
        ]
    };
    let until = |window: Option<dataforge_adapters::TimeRange>| {
        window.map_or(String::new(), |window| {
            format!(", to {}", time::instant(window.end))
        })
    };
    let version = metrics
        .version
        .as_ref()
        .map(|name| format!("version {name}"));
    let reference = (metrics.reference.get(&metric))
        .map(|value| tile("Reference", *value, version.unwrap_or_default()));
    let measured = metrics.measured.as_ref().and_then(|span| {
        let remark = format!("{} labels{}", count(span.labelled), until(span.window));
        Some(tile("Measured", *span.metrics.get(&metric)?, remark))
    });
    let estimated = metrics.estimated.as_ref().and_then(|span| {
        let interval = span.metrics.get(&metric)?;
        let [low, high] = [interval.low, interval.high].map(|end| metric.spell(end));
        Some(tile(
            "Estimated",
            interval.estimated,
            format!("{low} to {high}{}", until(span.window)),
        ))
    });
    [reference, measured, estimated]
        .into_iter()
        .flatten()
        .collect()
}

/// Every version on one axis of days, the one that served last on top.
fn over_time(versions: &[&ModelMetrics], incidents: &[(&RootCause, String)]) -> Option<Chart> {
    let metric = versions.last()?.headline;
    let versions: Vec<_> = (versions.iter().filter(|version| version.headline == metric)).collect();
    let has_figure = |day: &&DayMetric| day.measured.is_some() || day.estimated.is_some();
    let days = || versions.iter().flat_map(|version| &version.days);
    days().find(has_figure)?;
    let calendar = Calendar::spanning(days().map(|day| day.date), DAYS_DRAWN)?;
    let is_drawn = |day: &&DayMetric| calendar.holds(day.date);
    let figures = days().filter(is_drawn).flat_map(|day| {
        let ends = day
            .estimated
            .iter()
            .flat_map(|interval| [interval.low, interval.high]);
        ends.chain(day.measured)
    });
    let references =
        (versions.iter()).filter_map(|version| version.reference.get(&metric).copied());
    let scale = Scale::new(figures.chain(references));

    let failing = days().filter(is_drawn).filter(|day| day.is_failing);
    let mut paths = vec![(
        "band alarm",
        calendar.blocks(failing.map(|day| (day.date, 0.0, 100.0)), 1.0),
    )];
    let mut marks = Vec::new();
    let mut tips: BTreeMap<Date, Vec<String>> = BTreeMap::new();
    for version in &versions {
        let days: Vec<_> = version.days.iter().filter(is_drawn).collect();
        paths.extend(version_paths(version, &days, calendar, &scale));
        for day in days.iter().copied().filter(has_figure) {
            tips.entry(day.date)
                .or_default()
                .push(day_in_words(version, day));
        }
        if let (Some(name), Some(first)) = (&version.version, days.first()) {
            marks.push(Mark {
                at: calendar.left(first.date),
                class: "was",
                label: text::shorten(name, LONGEST_VERSION),
                text: format!("Version {name}"),
                href: None,
            });
        }
    }
    let incidents = incidents.iter().filter_map(|(cause, href)| {
        // One that began after the newest judged day stands at the edge.
        let is_later = days().all(|day| Day::on(day.date).end() < cause.since);
        Some(Mark {
            at: calendar.x(cause.since).or(is_later.then_some(100.0))?,
            class: "loss",
            label: String::new(),
            text: format!("{}: {}", time::instant(cause.since), cause.title),
            href: Some(href.clone()),
        })
    });
    marks.extend(incidents.take(MARKS_DRAWN));
    Some(Chart {
        title: format!("{} by day", metric.title()),
        legend: vec![
            ("now", "Measured"),
            ("spread", "Estimated, with its 95% interval"),
            ("was", "Reference"),
            ("loss", "An incident began"),
        ],
        paths,
        x_ticks: calendar.ticks(),
        y_ticks: scale.ticks(),
        tips: (tips
            .iter()
            .map(|(date, lines)| calendar.tip(*date, &lines.join("; "))))
        .collect(),
        marks,
        ..Chart::default()
    })
}

fn version_paths(
    version: &ModelMetrics,
    days: &[&DayMetric],
    calendar: Calendar,
    scale: &Scale,
) -> [(&'static str, String); 5] {
    let series = |value: fn(&DayMetric) -> Option<f64>| -> Vec<_> {
        (days
            .iter()
            .filter_map(|day| Some((day.date, scale.y(value(day)?)))))
        .collect()
    };
    let measured = series(|day| day.measured);
    let estimated = series(|day| Some(day.estimated?.estimated));
    let intervals = days.iter().filter_map(|day| {
        let interval = day.estimated?;
        Some((day.date, scale.y(interval.high), scale.y(interval.low)))
    });
    let level = version
        .reference
        .get(&version.headline)
        .map(|value| scale.y(*value));
    let ends = (days
        .first()
        .map(|first| calendar.left(first.date))
        .into_iter())
    .chain(
        days.last()
            .map(|last| calendar.left(last.date) + calendar.width()),
    );
    [
        ("band spread", calendar.blocks(intervals, 1.0)),
        (
            "line was",
            chart::line(ends.filter_map(|x| Some((x, level?)))),
        ),
        ("line now dashed", calendar.line(&estimated)),
        ("line now", calendar.line(&measured)),
        (
            "line now dots",
            chart::dots(
                measured
                    .iter()
                    .map(|(date, y)| (calendar.middle(*date), *y)),
            ),
        ),
    ]
}

fn day_in_words(version: &ModelMetrics, day: &DayMetric) -> String {
    let spell = |value| version.headline.spell(value);
    let name = version
        .version
        .as_ref()
        .map(|name| format!("version {name}"));
    let measured = (day.measured).map(|value| {
        format!(
            "measured {} on {} labels",
            spell(value),
            count(day.labelled)
        )
    });
    let estimated = day.estimated.map(|interval| {
        let [value, low, high] = [interval.estimated, interval.low, interval.high].map(spell);
        format!("estimated {value} ({low} to {high})")
    });
    [name, measured, estimated]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(", ")
}

/// Each day is drawn by its last window.
fn scores(windows: &[ScoreWindow], is_failing: bool) -> Option<Chart> {
    let mut days: BTreeMap<_, _> = (windows.iter())
        .map(|window| (Day::of(window.start).date(), window))
        .collect();
    let calendar = Calendar::spanning(days.keys().copied(), DAYS_DRAWN)?;
    days.retain(|date, _| calendar.holds(*date));
    let scale = Scale::new(
        days.values()
            .flat_map(|window| window.percentiles.map(f64::from)),
    );
    let y = |window: &ScoreWindow, index: usize| scale.y(window.percentiles[index].into());
    let band = |low, high| {
        calendar.blocks(
            days.iter()
                .map(|(date, window)| (*date, y(window, high), y(window, low))),
            1.0,
        )
    };
    let failing = days.iter().filter(|(_, window)| window.is_failing);
    let medians: Vec<_> = days
        .iter()
        .map(|(date, window)| (*date, y(window, 2)))
        .collect();
    let tip = |(date, window): (&Date, &&ScoreWindow)| {
        let [low, _, median, _, high] = window.percentiles.map(|value| number(value.into(), 3));
        calendar.tip(*date, &format!("median {median}; 90% from {low} to {high}"))
    };
    Some(Chart {
        title: "Predictions by day".to_owned(),
        is_failing,
        legend: vec![("now", "Median"), ("spread", "Middle 50% and 90%")],
        paths: vec![
            (
                "band alarm",
                calendar.blocks(failing.map(|(date, _)| (*date, 0.0, 100.0)), 1.0),
            ),
            ("band spread", band(0, 4)),
            ("band spread", band(1, 3)),
            ("line now", calendar.line(&medians)),
        ],
        x_ticks: calendar.ticks(),
        y_ticks: scale.ticks(),
        tips: days.iter().map(tip).collect(),
        ..Chart::default()
    })
}

fn feature_costs(metrics: &ModelMetrics) -> Option<Chart> {
    let causes = &metrics.estimated.as_ref()?.causes;
    let largest = (causes.iter().map(|cause| cause.cost)).reduce(f64::max)?;
    let metric = metrics.headline;
    let rows = causes.iter().take(ROWS_LISTED).map(|cause| Row {
        label: cause.column.clone(),
        bars: vec![(
            if cause.is_broken { "loss" } else { "moved" },
            (cause.cost / largest.max(f64::MIN_POSITIVE) * 100.0).max(0.0),
        )],
        figures: match metric.has_units() {
            true => percent(cause.cost),
            false => metric.spell(cause.cost),
        },
    });
    Some(Chart {
        title: format!("Estimated cost of each feature, in {}", metric.title()),
        legend: vec![("loss", "Broken"), ("moved", "Shifted")],
        rows: rows.collect(),
        ..Chart::default()
    })
}

/// Their values may be shown, since only the columns that `segments` names have any.
fn worst_segments(metrics: &ModelMetrics) -> Option<Chart> {
    let metric = metrics.headline;
    let segments: Vec<_> = (metrics.measured.as_ref()?.segments.iter())
        .filter_map(|segment| Some((segment, *segment.metrics.get(&metric)?)))
        .take(ROWS_LISTED)
        .collect();
    let largest = segments.iter().map(|(_, value)| *value).reduce(f64::max)?;
    let full = if metric.has_units() {
        largest.max(f64::MIN_POSITIVE)
    } else {
        1.0
    };
    let rows = segments.into_iter().map(|(segment, value)| Row {
        label: match &*segment.value {
            "" => format!("{} is null", segment.column),
            value => format!("{} = {value}", segment.column),
        },
        bars: vec![("now", value / full * 100.0)],
        figures: format!(
            "{} on {} labels",
            metric.spell(value),
            count(segment.labelled)
        ),
    });
    Some(Chart {
        title: format!("Worst segments, by measured {}", metric.title()),
        rows: rows.collect(),
        ..Chart::default()
    })
}
