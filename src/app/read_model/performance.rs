//! Each model's metrics over time, as the performance check last left them.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use jiff::{Timestamp, civil::Date};
use schemars::JsonSchema;
use serde::Serialize;

use super::cache::ReadModel;
use crate::{
    app::{App, check_state::CheckRecord},
    domain::{Urn, time::TimeText},
    monitor::{
        Status,
        observed::Observed,
        plugin::{Chart, DayMetric, ModelMetrics},
    },
    performance::{Interval, Metrics},
};

const CHECK: &str = "performance";
const NOT_CONFIGURED: &str = "its performance is not watched; give its `source`, `prediction` and `label` in a [[model]] rule";

#[derive(Debug, Serialize, JsonSchema)]
pub struct ModelPerformance {
    pub urn: Urn,
    pub name: String,
    /// Of its performance check alone, with the reason in `note`.
    pub status: Status,
    pub note: String,
    /// It has missed its passes, so the figures say only how things were.
    pub is_stale: bool,
    /// The one that served last comes first.
    pub versions: Vec<VersionPerformance>,
}

/// One version of a model.
#[derive(Debug, Serialize, JsonSchema)]
pub struct VersionPerformance {
    /// Its value in the `version_column`.
    pub version: Option<String>,
    /// The latest verdict, which completes a sentence that starts with the model's name.
    pub summary: String,
    /// The metric that decides, and that `days` follows: `roc_auc` or `mae`.
    pub metric: String,
    /// Each metric on the rows that it is compared with.
    pub reference: BTreeMap<String, f64>,
    /// On the newest rows that have enough labels.
    pub measured: Option<Measured>,
    /// Without labels, on the newest window. It cannot see a change in what labels mean.
    pub estimated: Option<Estimated>,
    /// Oldest first.
    pub days: Vec<DayPerformance>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Measured {
    /// Where its rows end. A log without times has none.
    #[schemars(with = "Option<TimeText>")]
    pub until: Option<Timestamp>,
    pub labelled: u64,
    pub labelled_share: f64,
    pub metrics: BTreeMap<String, f64>,
    /// The worst values of the columns that `segments` names, worst first.
    pub segments: Vec<MeasuredSegment>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct MeasuredSegment {
    pub column: String,
    /// Empty for null.
    pub value: String,
    pub labelled: u64,
    pub metrics: BTreeMap<String, f64>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Estimated {
    #[schemars(with = "Option<TimeText>")]
    pub until: Option<Timestamp>,
    pub metrics: BTreeMap<String, Estimate>,
    /// The features that account for a loss, worst first.
    pub causes: Vec<FeatureCost>,
    /// Why it cannot be trusted.
    pub doubt: Option<String>,
}

/// An estimate, and a 95% interval for what the labels will show.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct FeatureCost {
    pub column: String,
    /// Its part in the loss: points of AUC, or a share of the reference's MAE.
    pub cost: f64,
    /// False if its values are true, and only the mix of rows has moved.
    pub is_broken: bool,
    pub description: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct DayPerformance {
    #[schemars(with = "String", extend("format" = "date"))]
    pub date: Date,
    pub rows: u64,
    pub labelled: u64,
    pub measured: Option<f64>,
    pub estimated: Option<Estimate>,
    pub is_failing: bool,
}

/// The versions of each model that has any, the one that served last first.
pub async fn model_metrics(app: &App, models: &[&Urn]) -> Result<HashMap<Urn, Vec<ModelMetrics>>> {
    let check = app
        .checks
        .get(CHECK)
        .context("there is no performance check")?;
    let ids: Vec<_> = models.iter().map(|model| model.as_str()).collect();
    let records = (app.store.get_of_kind::<CheckRecord>(check.state_kind, &ids)).await?;
    let versions = |record: CheckRecord| {
        let charts = check.charts(record.state.as_deref(), &Observed::default(), app.now());
        let mut versions: Vec<_> = (charts.into_iter())
            .filter_map(|chart| match chart {
                Chart::Performance(metrics) => Some(*metrics),
                _ => None,
            })
            .collect();
        versions.sort_by_key(|version| std::cmp::Reverse(version.served()));
        versions
    };
    Ok((records.into_iter())
        .map(|(urn, record)| (Urn::new(urn), versions(record)))
        .collect())
}

/// With the last `days` days of each version. `None` for a model that no pass has watched.
pub async fn performance(app: &App, model: &Urn, days: usize) -> Result<Option<ModelPerformance>> {
    let read_model = ReadModel::read(app).await?;
    let Some(stored) = (read_model.models.items.iter()).find(|stored| stored.urn == *model) else {
        return Ok(None);
    };
    let node = super::asset(app, model).await?;
    let mut checks = node.into_iter().flat_map(|node| node.checks);
    let check = checks.find(|state| state.check.as_str() == CHECK);
    let is_stale = read_model.is_stale(stored);
    let (status, note) = match &check {
        Some(check) if is_stale && check.status == Status::Ok => {
            (Status::Unknown, "it has missed its passes".to_owned())
        }
        Some(check) => (check.status, check.note.clone()),
        None => (Status::Unknown, NOT_CONFIGURED.to_owned()),
    };
    let versions = model_metrics(app, &[model]).await?.into_values().flatten();
    Ok(Some(ModelPerformance {
        urn: model.clone(),
        name: stored.name.clone(),
        status,
        note,
        is_stale,
        versions: (versions.map(|metrics| VersionPerformance::new(metrics, days))).collect(),
    }))
}

impl VersionPerformance {
    fn new(stored: ModelMetrics, days: usize) -> Self {
        let by_name = |metrics: Metrics| {
            (metrics
                .into_iter()
                .map(|(metric, value)| (metric.name(), value)))
            .collect()
        };
        let shown = &stored.days[stored.days.len().saturating_sub(days)..];
        Self {
            days: shown.iter().map(DayPerformance::from).collect(),
            version: stored.version,
            summary: stored.summary,
            metric: stored.headline.name(),
            reference: by_name(stored.reference),
            measured: stored.measured.map(|span| Measured {
                until: span.window.map(|window| window.end),
                labelled: span.labelled,
                labelled_share: span.labelled_share,
                metrics: by_name(span.metrics),
                segments: (span.segments.into_iter())
                    .map(|segment| MeasuredSegment {
                        column: segment.column,
                        value: segment.value,
                        labelled: segment.labelled,
                        metrics: by_name(segment.metrics),
                    })
                    .collect(),
            }),
            estimated: stored.estimated.map(|span| Estimated {
                until: span.window.map(|window| window.end),
                metrics: (span.metrics.into_iter())
                    .map(|(metric, interval)| (metric.name(), interval.into()))
                    .collect(),
                causes: (span.causes.into_iter())
                    .map(|cause| FeatureCost {
                        description: cause.describe(),
                        column: cause.column,
                        cost: cause.cost,
                        is_broken: cause.is_broken,
                    })
                    .collect(),
                doubt: span.doubt,
            }),
        }
    }
}

impl From<Interval> for Estimate {
    fn from(interval: Interval) -> Self {
        Self {
            value: interval.estimated,
            low: interval.low,
            high: interval.high,
        }
    }
}

impl From<&DayMetric> for DayPerformance {
    fn from(day: &DayMetric) -> Self {
        Self {
            date: day.date,
            rows: day.rows,
            labelled: day.labelled,
            measured: day.measured,
            estimated: day.estimated.map(Estimate::from),
            is_failing: day.is_failing,
        }
    }
}
