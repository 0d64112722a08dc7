//! A model's performance on two sources, measured or estimated. It needs no catalog and keeps no
//! state.

mod count;
mod input;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use dataforge_adapters::{Request, Sample, SampleValues, Sampling, Source};

pub use self::count::Side;
pub(super) use self::{
    count::{Counting, join_sample},
    input::Input,
};
use crate::domain::text::code;
use crate::performance::{self, Estimate, Learned, LeftOut, Roles, Step, Target, Task, Verdict};

pub struct Options {
    pub roles: Roles,
    /// The class of each prediction column, if the user named them.
    pub classes: Vec<String>,
    pub is_regression: bool,
    /// Where the labels are kept apart from the log, and the column that joins the two.
    pub labels: Option<(Source, String)>,
    pub segments: Vec<String>,
}

pub struct Report {
    pub task: Task,
    pub verdict: Verdict,
    pub reference: Side,
    pub current: Side,
    /// Or else, why there are too few rows for one.
    pub estimate: Result<Estimate, String>,
    pub left_out: Vec<(String, LeftOut)>,
    pub features: usize,
    /// The length of each side's periods.
    pub step: Option<Step>,
    /// Each source that has files which were not read, and what is to be said of them.
    pub files_left_out: Vec<(String, String)>,
}

pub async fn run(reference: &Source, current: &Source, options: Options) -> Result<Report> {
    let roles = &options.roles;
    let mut files_left_out = Vec::new();
    let label_source = options.labels.as_ref().map(|(source, _)| source);
    for source in [reference, current].into_iter().chain(label_source) {
        let notes = source.files_left_out().await.into_iter();
        files_left_out.extend(notes.map(|note| (source.to_string(), note)));
    }
    let reference = Input::open(reference)?;
    let current = Input::open(current)?;
    let labels = match &options.labels {
        Some((source, key)) => Some((Input::open(source)?, key.as_str())),
        None => None,
    };
    let labels = labels.as_ref().map(|(input, key)| (input, *key));
    let request = Request {
        time_column: roles.time.clone(),
        ..Request::default()
    };

    let mut before = reference.rows(&request, &Sampling::default()).await?;
    ensure!(before.rows > 0, "cannot use {reference}: it has no rows");
    let reference_labels = labels.filter(|_| !has_values(&before, &roles.label));
    if let Some(labels) = reference_labels {
        count::join_sample(
            &mut before,
            &reference,
            labels,
            roles,
            options.is_regression,
        )
        .await?;
        let has_any = roles.labels(&before)?.iter().any(|label| !label.is_nan());
        ensure!(has_any, unmatched(&reference, labels));
    }
    let target = Target::of(&before, roles, &options.classes, options.is_regression)
        .map_err(|cause| reference.unusable(cause))?;
    let columns = before.columns.iter().map(|column| column.name.clone());
    let sampling = Sampling {
        columns: Some(columns.collect()),
        ..Sampling::default()
    };
    let before = Arc::new(before);
    let learning = {
        let arguments = (before.clone(), roles.clone(), target.clone());
        tokio::task::spawn_blocking(move || Learned::new(&arguments.0, &arguments.1, &arguments.2))
    };

    let now = current.rows(&request, &sampling).await?;
    ensure!(now.rows > 0, "cannot use {current}: it has no rows");
    (roles.checked_scores(&now, &target)).map_err(|cause| current.unusable(cause))?;
    let has_labels = labels.is_some() || has_values(&now, &roles.label);
    let times = roles.time.as_ref().filter(|_| has_labels);
    let counting = Counting {
        roles,
        target: &target,
        step: times.and_then(|column| Step::fitting([&before, &now], column)),
        segments: if has_labels { &options.segments } else { &[] },
        range: None,
        version: None,
    };
    let reference_side = counting.count(&reference, reference_labels).await?;
    if let Some(labels) = reference_labels {
        ensure!(
            !reference_side.has_unmatched_labels,
            unmatched(&reference, labels)
        );
    }
    let current_side = match has_labels {
        true => counting.count(&current, labels).await?,
        false => Side::unlabelled(&current, now.drawn_from),
    };

    let mut learned =
        (learning.await.context("learning stopped")?).map_err(|cause| reference.unusable(cause));
    if let Ok(learned) = &mut learned {
        learned.reference = reference_side.counts.overall.metrics.clone();
    }
    let estimate = match &learned {
        Ok(learned) => {
            tokio::task::block_in_place(|| learned.estimate(&now, performance::Context::default()))
                .map_err(|cause| current.unusable(cause).to_string())
        }
        Err(error) => Err(error.to_string()),
    };
    let verdict = performance::judge(
        target.task,
        &reference_side.counts.overall,
        &current_side.counts.overall,
        estimate.as_ref().ok(),
    );
    if let (None, Err(cause)) = (verdict.basis, &estimate) {
        return Err(anyhow!("{cause}"));
    }
    Ok(Report {
        task: target.task,
        verdict,
        step: counting.step,
        files_left_out,
        reference: reference_side,
        current: current_side,
        estimate,
        features: learned.iter().flat_map(Learned::features).count(),
        left_out: learned.map(|learned| learned.left_out).unwrap_or_default(),
    })
}

fn unmatched(reference: &Input, (labels, key): (&Input, &str)) -> String {
    format!(
        "cannot use {reference}: none of its rows has a label in {labels}; do both spell {} alike?",
        code(key)
    )
}

pub(super) fn has_values(sample: &Sample, column: &str) -> bool {
    let column = sample.column(column);
    column.is_some_and(|column| !matches!(column.values, SampleValues::Empty))
}
