//! Looks through the catalog for what a model's lineage leaves out: the live tables behind a training
//! snapshot, the data that its jobs score, and its prediction log.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
};

use anyhow::Result;
use serde::Serialize;

use super::columns;
use crate::{
    app::{App, scan::ScanScope},
    catalog::{self, Catalog},
    domain::{Asset, Column, Kind, Snapshot, Urn},
};

/// Tables are compared by their columns, so each has to be read.
const MOST_DATASETS: usize = 50_000;
const DATASETS_AT_ONCE: usize = 2000;
const MOST_INPUTS: usize = 5;
const FEWEST_SHARED_COLUMNS: usize = 3;
/// Words in the name of a table that holds predictions.
const LOG_WORDS: [&str; 8] = [
    "prediction",
    "predictions",
    "scores",
    "scored",
    "scoring",
    "serving",
    "inference",
    "inferences",
];

#[derive(Debug, Serialize)]
pub struct Suggestion {
    pub model: Urn,
    /// How many columns it was trained on.
    pub columns: usize,
    /// The likeliest first.
    pub inputs: Vec<Input>,
    pub log: Option<Log>,
}

#[derive(Debug, Serialize)]
pub struct Input {
    pub urn: Urn,
    /// How many of the model's columns it has.
    pub overlap: usize,
    /// A job that scores with the model reads it.
    pub is_scored: bool,
}

#[derive(Debug, Serialize)]
pub struct Log {
    pub urn: Urn,
    pub overlap: usize,
    /// A job that scores with the model writes it.
    pub is_written: bool,
    pub location: Option<Box<str>>,
    pub prediction: String,
    pub time_column: Option<String>,
    pub label: Option<String>,
    pub version_column: Option<String>,
}

/// The search for one model.
struct Search<'a> {
    model: &'a Urn,
    /// Those of its training data, or else its features, in lower case.
    columns: BTreeSet<String>,
    /// The datasets that it is known to depend on.
    known: BTreeSet<&'a Urn>,
    /// Its lineage ends at the data that it was trained on.
    lacks_inputs: bool,
    lacks_log: bool,
    /// What the jobs that score with it read and write.
    scored: BTreeSet<Urn>,
    written: BTreeSet<Urn>,
    inputs: Vec<Input>,
    /// Its columns that no input has so far. The label is among them.
    unmatched: BTreeSet<String>,
    log: Option<(Log, Vec<String>)>,
}

pub(super) async fn suggestions(
    app: &App,
    catalog: &dyn Catalog,
    scope: &ScanScope,
) -> Result<Vec<Suggestion>> {
    let lineage = &scope.lineage;
    let jobs_of = |model: &Urn| {
        lineage
            .snapshots
            .get(model)
            .into_iter()
            .flat_map(|snapshot| &snapshot.used_by)
    };
    let jobs = BTreeSet::from_iter(scope.models.keys().flat_map(jobs_of).cloned());
    let jobs = catalog::snapshots(catalog, &Vec::from_iter(jobs)).await?;
    let mut searches = Vec::new();
    for (model, reach) in &scope.models {
        let asset = lineage.asset(model);
        let rule = app.settings.rules.of(asset);
        let jobs = jobs_of(model).filter_map(|job| jobs.get(job)?.as_ref().ok());
        let scored = jobs
            .clone()
            .flat_map(|job| &job.upstreams)
            .map(|edge| edge.to.clone());
        let columns = trained_columns(asset);
        let is_end = |dataset: &Asset| dataset.parents().is_empty();
        searches.push(Search {
            model,
            unmatched: columns.clone(),
            columns,
            known: reach
                .assets
                .keys()
                .flat_map(|urn| lineage.asset(urn).members)
                .collect(),
            lacks_inputs: !reach.assets.values().any(|flows| *flows)
                && asset.training_data().iter().any(is_end),
            lacks_log: rule.source.is_none(),
            scored: scored
                .filter(|urn| urn.kind() == Kind::Dataset && rule.inputs.is_none())
                .collect(),
            written: jobs.flat_map(|job| &job.outputs).cloned().collect(),
            inputs: Vec::new(),
            log: None,
        });
    }
    let mut datasets = BTreeSet::new();
    if searches.iter().any(Search::compares_columns) {
        let all = catalog.list(Kind::Dataset).await?;
        if all.len() > MOST_DATASETS {
            tracing::warn!(
                "only the first {MOST_DATASETS} of {} datasets are searched",
                all.len()
            );
        }
        datasets.extend(all.into_iter().take(MOST_DATASETS));
    }
    let of_jobs = searches
        .iter()
        .flat_map(|search| search.scored.iter().chain(&search.written));
    datasets.extend(of_jobs.filter(|urn| urn.kind() == Kind::Dataset).cloned());
    search_all(catalog, &Vec::from_iter(datasets), &mut searches).await?;
    Ok(searches.into_iter().filter_map(Search::finish).collect())
}

/// Shows each dataset to the searches that it shares a column or a job with.
async fn search_all(
    catalog: &dyn Catalog,
    datasets: &[Urn],
    searches: &mut [Search<'_>],
) -> Result<()> {
    let mut by_column: HashMap<String, Vec<usize>> = HashMap::new();
    let mut by_job: HashMap<Urn, Vec<usize>> = HashMap::new();
    for (at, search) in searches.iter().enumerate() {
        for column in &search.columns {
            by_column.entry(column.clone()).or_default().push(at);
        }
        for dataset in search.scored.iter().chain(&search.written) {
            by_job.entry(dataset.clone()).or_default().push(at);
        }
    }
    for datasets in datasets.chunks(DATASETS_AT_ONCE) {
        let snapshots = catalog::snapshots(catalog, datasets).await?;
        for urn in datasets {
            let Some(Ok(snapshot)) = snapshots.get(urn) else {
                continue;
            };
            if snapshot.removed || snapshot.deprecated || is_on(urn, &["mlflow"]) {
                continue;
            }
            let mut overlaps: HashMap<usize, usize> = HashMap::new();
            overlaps.extend(by_job.get(urn).into_iter().flatten().map(|&at| (at, 0)));
            for column in columns_of(snapshot) {
                for &at in by_column
                    .get(&column.name.to_lowercase())
                    .into_iter()
                    .flatten()
                {
                    *overlaps.entry(at).or_default() += 1;
                }
            }
            for (at, overlap) in overlaps {
                searches[at].consider(urn, snapshot, overlap);
            }
        }
    }
    Ok(())
}

pub(super) fn columns_of(snapshot: &Snapshot) -> Vec<&Column> {
    snapshot
        .schema
        .iter()
        .flat_map(|schema| schema.columns.iter())
        .collect()
}

fn is_on(dataset: &Urn, platforms: &[&str]) -> bool {
    dataset
        .platform()
        .is_some_and(|platform| platforms.contains(&&*platform.name()))
}

fn trained_columns(model: Asset) -> BTreeSet<String> {
    let tables = model.training_data().into_iter().flat_map(Asset::snapshots);
    let columns = tables.flat_map(|(_, snapshot)| columns_of(snapshot));
    let columns: BTreeSet<_> = columns.map(|column| column.name.to_lowercase()).collect();
    if !columns.is_empty() {
        return columns;
    }
    let features = model
        .upstreams()
        .filter(|edge| edge.to.kind() == Kind::Feature);
    features
        .filter_map(|edge| Some(edge.to.parts().last()?.to_lowercase()))
        .collect()
}

impl Search<'_> {
    fn compares_columns(&self) -> bool {
        (self.lacks_inputs || self.lacks_log) && self.columns.len() >= FEWEST_SHARED_COLUMNS
    }

    fn consider(&mut self, urn: &Urn, snapshot: &Snapshot, overlap: usize) {
        // Over half of them.
        let has_columns = overlap >= FEWEST_SHARED_COLUMNS && 2 * overlap > self.columns.len();
        let is_scored = self.scored.contains(urn);
        let is_written = self.written.contains(urn);
        if self.known.contains(urn) || !(has_columns || is_scored || is_written) {
            return;
        }
        let all = columns_of(snapshot);
        let (shared, own): (Vec<&Column>, Vec<&Column>) = all
            .iter()
            .partition(|column| self.columns.contains(&column.name.to_lowercase()));
        let version = columns::version(&own);
        let is_named_log = columns::words(&urn.name())
            .iter()
            .any(|word| LOG_WORDS.contains(&&**word));
        let prediction = columns::prediction(&own, is_written || is_named_log || version.is_some());
        if let Some(prediction) = prediction.filter(|_| !is_scored) {
            let rank = |log: &Log| (log.is_written, log.overlap, !is_on(&log.urn, &["dbt"]));
            let name = |column: &Column| column.name.clone();
            let log = Log {
                urn: urn.clone(),
                overlap,
                is_written,
                location: snapshot.location.clone(),
                prediction: name(prediction),
                time_column: columns::time(&all).map(name),
                label: columns::label(&all).map(name),
                version_column: version.map(name),
            };
            if self
                .log
                .as_ref()
                .is_none_or(|(best, _)| rank(&log) > rank(best))
            {
                self.log = Some((log, shared.into_iter().map(name).collect()));
            }
            return;
        }
        // Files with just the columns of the training data are a copy of it, and will never be fresh.
        let is_copy = own.is_empty()
            && overlap == self.columns.len()
            && is_on(urn, &["file", "s3", "gcs", "abs"]);
        if is_scored || (has_columns && !is_copy && !is_written) {
            for column in shared {
                self.unmatched.remove(&column.name.to_lowercase());
            }
            if is_scored || self.lacks_inputs {
                self.inputs.push(Input {
                    urn: urn.clone(),
                    overlap,
                    is_scored,
                });
            }
        }
    }

    fn finish(self) -> Option<Suggestion> {
        let mut inputs = self.inputs;
        let tables = inputs.iter().filter(|input| !is_on(&input.urn, &["dbt"]));
        let tables: BTreeSet<_> = tables
            .map(|input| input.urn.name().to_lowercase())
            .collect();
        inputs.retain(|input| {
            !is_on(&input.urn, &["dbt"]) || !tables.contains(&input.urn.name().to_lowercase())
        });
        inputs.sort_by_key(|input| Reverse((input.is_scored, input.overlap)));
        inputs.truncate(MOST_INPUTS);
        // The one training column that the log has and no feature table does is the label.
        let log = self
            .log
            .filter(|_| self.lacks_log)
            .map(|(log, mut shared)| {
                shared.retain(|name| self.unmatched.contains(&name.to_lowercase()));
                let only = <[String; 1]>::try_from(shared).ok().map(|[only]| only);
                Log {
                    label: log.label.clone().or(only),
                    ..log
                }
            });
        (!inputs.is_empty() || log.is_some()).then(|| Suggestion {
            model: self.model.clone(),
            columns: self.columns.len(),
            inputs,
            log,
        })
    }
}

impl Suggestion {
    /// Why a table with this many of the model's columns was picked. `by_job` is what a job that scores
    /// with the model does to it, if that is the reason.
    fn reason(&self, overlap: usize, by_job: Option<&str>) -> String {
        match by_job {
            Some(verb) => format!("a job that scores with the model {verb} it"),
            None => format!("it has {overlap} of the model's {} columns", self.columns),
        }
    }

    pub fn reason_for_input(&self, input: &Input) -> String {
        self.reason(input.overlap, input.is_scored.then_some("reads"))
    }

    pub fn reason_for_log(&self, log: &Log) -> String {
        self.reason(log.overlap, log.is_written.then_some("writes"))
    }
}
