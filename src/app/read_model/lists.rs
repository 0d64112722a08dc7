//! The overview, and filtered pages of models and incidents.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    cache::ReadModel,
    records::{Coverage, Failure, ModelSummary, RootCause},
    search::Search,
};
use crate::{
    app::{App, names},
    domain::Urn,
    monitor::{CheckName, Severity, Status},
};

#[derive(Clone, Copy, Debug)]
pub struct Paging {
    pub offset: usize,
    pub limit: usize,
}

#[derive(Debug, Serialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// How many match, on every page together.
    pub total: usize,
    pub offset: usize,
}

#[derive(Clone, Debug, Default)]
pub struct ModelQuery {
    /// An owner, or words that must all be in its name, platform, reason or owners.
    pub search: String,
    pub status: Option<Status>,
    /// The id of a root cause that reaches it.
    pub fault: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct IncidentQuery {
    /// An owner, or words that must all be in its title, entity or owners.
    pub search: String,
    pub check: Option<CheckName>,
    pub severity: Option<Severity>,
    pub model: Option<Urn>,
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Overview {
    #[schemars(with = "crate::domain::time::TimeText")]
    pub now: Timestamp,
    /// Rechecks of a few models do not count. `None` until a pass has succeeded.
    #[schemars(with = "Option<crate::domain::time::TimeText>")]
    pub last_good_pass: Option<Timestamp>,
    /// Passes have been missed, or none has succeeded.
    pub is_stale: bool,
    pub failure: Option<Failure>,
    /// The last pass's failed writes and general warnings.
    pub problems: Vec<String>,
    pub models: Counts,
    /// Root causes, with or without an incident.
    pub faults: usize,
    pub open_incidents: usize,
    pub coverage: Coverage,
}

#[derive(Clone, Copy, Debug, Default, Serialize, schemars::JsonSchema)]
pub struct Counts {
    pub total: usize,
    pub failing: usize,
    pub unknown: usize,
    pub ok: usize,
}

impl Overview {
    /// Passes have been missed or the last one failed, so no check may be shown as ok.
    pub fn is_out_of_date(&self) -> bool {
        self.is_stale || self.failure.is_some()
    }
}

impl Paging {
    pub fn of<T, U>(self, matches: impl IntoIterator<Item = T>, show: impl Fn(T) -> U) -> Page<U> {
        let mut page = Page {
            items: Vec::new(),
            total: 0,
            offset: self.offset,
        };
        for item in matches {
            if page.total >= self.offset && page.items.len() < self.limit {
                page.items.push(show(item));
            }
            page.total += 1;
        }
        page
    }
}

pub async fn overview(app: &App) -> Result<Overview> {
    let view = ReadModel::read(app).await?;
    let mut models = Counts {
        total: view.models.items.len(),
        ..Counts::default()
    };
    for model in &view.models.items {
        *match view.status(model) {
            Status::Failing => &mut models.failing,
            Status::Unknown => &mut models.unknown,
            Status::Ok => &mut models.ok,
        } += 1;
    }
    let ReadModel {
        head,
        faults,
        now,
        stale_before,
        ..
    } = view;
    let last_good_pass = head.last_sweep.or(head.last_pass);
    Ok(Overview {
        now,
        last_good_pass,
        is_stale: last_good_pass.is_none_or(|at| at < stale_before),
        failure: head.failure,
        problems: head.problems,
        models,
        faults: faults.items.len(),
        open_incidents: faults
            .items
            .iter()
            .filter(|fault| fault.incident.is_some())
            .count(),
        coverage: head.coverage,
    })
}

/// Whether a pass over every model has run, and none has been missed since.
pub async fn is_whole_and_recent(app: &App) -> Result<bool> {
    let read_model = ReadModel::read(app).await?;
    Ok(read_model.head.last_whole_pass >= Some(read_model.stale_before))
}

/// Failing first, then unknown, then ok; by name within each.
pub async fn models(app: &App, filter: &ModelQuery, paging: Paging) -> Result<Page<ModelSummary>> {
    let view = ReadModel::read(app).await?;
    let owners = view.models.items.iter().flat_map(|model| &model.owners);
    let search = Search::new(&filter.search, owners, names::watched(app).await?);
    let matches = view.models.items.iter().filter(|model| {
        let texts = [&model.name, model.reason.as_deref().unwrap_or_default()];
        filter
            .status
            .is_none_or(|status| view.status(model) == status)
            && filter
                .fault
                .as_ref()
                .is_none_or(|fault| model.faults.contains(fault))
            && search.finds(&model.urn, &texts, &model.owners)
    });
    Ok(paging.of(matches, |model| view.present(model)))
}

/// Root causes, worst first.
pub async fn incidents(
    app: &App,
    filter: &IncidentQuery,
    paging: Paging,
) -> Result<Page<RootCause>> {
    let view = ReadModel::read(app).await?;
    let owners = view.faults.items.iter().flat_map(|fault| &fault.owners);
    let search = Search::new(&filter.search, owners, names::watched(app).await?);
    let matches = view.faults.items.iter().filter(|fault| {
        filter
            .check
            .as_ref()
            .is_none_or(|check| fault.key.check == *check)
            && filter
                .severity
                .is_none_or(|severity| fault.severity == severity)
            && filter
                .model
                .as_ref()
                .is_none_or(|model| fault.affected_models.contains(model))
            && search.finds(&fault.key.entity, &[&fault.title], &fault.owners)
    });
    Ok(paging.of(matches, RootCause::clone))
}

/// `id` is a root cause's own, or its incident's URN.
pub async fn incident(app: &App, id: &str) -> Result<Option<RootCause>> {
    Ok(ReadModel::read(app)
        .await?
        .faults
        .items
        .iter()
        .find(|fault| fault.has_id(id))
        .cloned())
}

/// The root causes that have these ids.
pub async fn faults_by_id<'a>(
    app: &App,
    ids: impl IntoIterator<Item = &'a String>,
) -> Result<HashMap<String, RootCause>> {
    let ids: HashSet<_> = ids.into_iter().collect();
    let read_model = ReadModel::read(app).await?;
    let found = (read_model.faults.items.iter()).filter(|fault| ids.contains(&fault.id));
    Ok(found
        .map(|fault| (fault.id.clone(), fault.clone()))
        .collect())
}
