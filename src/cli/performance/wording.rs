//! The words and tables that the terminal and HTML reports share.

use crate::app::performance::{Report, Side};
use crate::cli::output::row_count;
use crate::domain::text::{code, list};
use crate::domain::words::{count, number, percent};
use crate::performance::{Basis, Cause, LeftOut, Measured, Metric, Skew, Task};

/// Past this, AUC may differ from its exact value in the digits that people compare.
const NOTABLE_BOUND: f64 = 1e-6;

pub struct Table {
    pub title: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// How many of the first columns hold words. The others hold figures.
    pub word_columns: usize,
}

/// "The model has lost about 0.12 of AUC (0.90 to 0.78), mostly through `dep_delay`".
pub fn headline(report: &Report) -> String {
    format!("The model {}", report.verdict.summary)
}

/// "4,000 rows, 35% labelled".
pub fn extent(side: &Side) -> String {
    let overall = &side.counts.overall;
    let rows = row_count(overall.rows);
    match overall.labelled {
        0 => format!("{rows}, none labelled"),
        _ => format!("{rows}, {} labelled", percent(overall.labelled_share())),
    }
}

pub fn figure(metric: Metric, value: Option<&f64>) -> String {
    value.map_or("-".into(), |value| metric.spell(*value))
}

fn capitalised(word: &str) -> String {
    word[..1].to_uppercase() + &word[1..]
}

/// The metrics, the causes, and then the breakdowns. None is empty.
pub fn tables(report: &Report) -> Vec<Table> {
    let tables = [
        metrics(report),
        causes(report),
        periods(report),
        segments(report),
    ];
    tables
        .into_iter()
        .filter(|table| !table.rows.is_empty())
        .collect()
}

fn metrics(report: &Report) -> Table {
    let current = &report.current.counts.overall;
    let estimate = report.estimate.as_ref().ok();
    let columns = [
        ("Metric", true),
        ("Reference", true),
        ("Measured", current.labelled > 0),
        ("Adjusted", current.adjusted.is_some()),
        ("Estimated", estimate.is_some()),
        ("95% interval", estimate.is_some()),
    ];
    let shown = |cells: [String; 6]| {
        let cells = cells.into_iter().zip(columns);
        cells
            .filter_map(|(cell, (_, is_shown))| is_shown.then_some(cell))
            .collect()
    };
    let row = |(&metric, reference): (&Metric, &f64)| {
        let interval = estimate.and_then(|estimate| estimate.metrics.get(&metric));
        let ends = interval.map(|interval| [interval.low, interval.high]);
        let ends = ends.map(|ends| ends.map(|end| figure(metric, Some(&end))).join(" to "));
        shown([
            capitalised(metric.title()),
            figure(metric, Some(reference)),
            figure(metric, current.metrics.get(&metric)),
            figure(metric, current.fairest().get(&metric)),
            figure(metric, interval.map(|interval| &interval.estimated)),
            ends.unwrap_or_else(|| "-".into()),
        ])
    };
    Table {
        title: "Metrics".into(),
        header: shown(columns.map(|(title, _)| title.into())),
        rows: report
            .reference
            .counts
            .overall
            .metrics
            .iter()
            .map(row)
            .collect(),
        word_columns: 1,
    }
}

fn causes(report: &Report) -> Table {
    let metric = report.task.headline();
    let row = |cause: &Cause| {
        let cost = match metric.has_units() {
            true => format!("+{} MAE", percent_rise(cause.cost)),
            false => format!("{:.3} of AUC", cause.cost),
        };
        let kind = if cause.is_broken { "broken" } else { "shifted" };
        vec![cause.column.clone(), kind.into(), cause.describe(), cost]
    };
    let causes = report.estimate.iter().flat_map(|estimate| &estimate.causes);
    Table {
        title: "Causes".into(),
        header: ["Cause", "Kind", "It", "Estimated cost"]
            .map(String::from)
            .into(),
        rows: causes.map(row).collect(),
        word_columns: 3,
    }
}

fn percent_rise(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// The metrics that a breakdown shows.
fn brief(task: Task) -> &'static [Metric] {
    match task {
        Task::Regression => &[Metric::Mae, Metric::Rmse],
        Task::Binary | Task::Multiclass => &[Metric::RocAuc, Metric::Accuracy, Metric::F1],
    }
}

fn breakdown_header(task: Task, names: &[&str]) -> Vec<String> {
    let titles = brief(task).iter().map(|metric| metric.title());
    let titles = names
        .iter()
        .copied()
        .chain(["Rows", "Labelled"])
        .chain(titles);
    titles.map(capitalised).collect()
}

fn breakdown_cells(task: Task, measured: &Measured) -> impl Iterator<Item = String> {
    let counts = [count(measured.rows), percent(measured.labelled_share())];
    let value = |&metric: &Metric| figure(metric, measured.fairest().get(&metric));
    counts.into_iter().chain(brief(task).iter().map(value))
}

fn periods(report: &Report) -> Table {
    let unit = report.step.map_or("period", |step| step.name());
    let periods = &report.current.counts.periods;
    let rows = periods.iter().filter_map(|(start, measured)| {
        let period = report.step.filter(|_| periods.len() > 1)?.spell(*start);
        Some(
            [period]
                .into_iter()
                .chain(breakdown_cells(report.task, measured))
                .collect(),
        )
    });
    Table {
        title: format!("Measured, by {unit}"),
        header: breakdown_header(report.task, &[unit]),
        rows: rows.collect(),
        word_columns: 1,
    }
}

fn segments(report: &Report) -> Table {
    let metric = report.task.headline();
    let rows = report.current.counts.segments.iter().map(|segment| {
        let value = if segment.value.is_empty() {
            "(null)"
        } else {
            &segment.value
        };
        let before = report.reference.counts.segment_like(segment);
        let before = before.and_then(|measured| measured.metrics.get(&metric));
        ([segment.column.clone(), value.to_owned()].into_iter())
            .chain(breakdown_cells(report.task, &segment.measured))
            .chain([figure(metric, before)])
            .collect()
    });
    let mut header = breakdown_header(report.task, &["Segment", "Value"]);
    header.push(format!("Reference {}", metric.title()));
    Table {
        title: "Measured, by segment".into(),
        header,
        rows: rows.collect(),
        word_columns: 2,
    }
}

/// What a reader must know to weigh the figures.
pub fn notes(report: &Report) -> Vec<String> {
    let mut notes = vec![match report.verdict.basis {
        Some(Basis::Measured) => {
            let labelled = count(report.current.counts.overall.labelled);
            format!("The verdict is measured, on {labelled} labelled rows.")
        }
        Some(Basis::Estimated) | None => "The verdict is estimated, without labels. An estimate \
            cannot see a change in what the labels mean; measure once they arrive."
            .into(),
    }];
    notes.extend(label_notes(report));
    notes.extend(estimate_notes(report));
    let left_out = report.files_left_out.iter();
    notes.extend(left_out.map(|(source, note)| format!("{source}: {note}")));
    notes
}

fn label_notes(report: &Report) -> Vec<String> {
    let current = &report.current;
    let overall = &current.counts.overall;
    let has_one_class =
        overall.labelled > 0 && !overall.metrics.contains_key(&report.task.headline());
    let skew = match overall.skew {
        _ if has_one_class => {
            Some("The labels so far are all of one class, so AUC cannot be measured.")
        }
        Some(Skew::Class) if overall.adjusted.is_some() => Some(
            "Some classes' labels have arrived first. The adjusted figures weight each class up to \
             its share of all the rows, and are used by period and segment too.",
        ),
        Some(Skew::Class) => Some("Some class has no labels yet, so the measured figures mislead."),
        Some(Skew::Score) => Some(
            "The labelled rows are scored unlike the others, so the measured figures may not hold \
             for those.",
        ),
        None => None,
    };
    let repeated_labels = "The labels repeat some keys, each time with the same label.";
    let unmatched_labels = "No label has the key of a current row. If some should, the two \
        sources spell their keys differently.";
    let bound = overall
        .auc_bound
        .max(report.reference.counts.overall.auc_bound);
    let notes = [
        skew.map(String::from),
        current
            .has_unmatched_labels
            .then(|| unmatched_labels.into()),
        current.has_repeated_labels.then(|| repeated_labels.into()),
        (current.repeated_rows > 0).then(|| {
            let rows = count(current.repeated_rows);
            format!("{rows} rows of the log repeat a key. Each is counted, with that key's label.")
        }),
        (overall.unscored > 0).then(|| {
            format!(
                "{} rows have no prediction, and are left out.",
                count(overall.unscored)
            )
        }),
        (bound > NOTABLE_BOUND).then(|| {
            format!(
                "Measured AUC is within {} of its exact value.",
                number(bound, 2)
            )
        }),
    ];
    notes.into_iter().flatten().collect()
}

fn estimate_notes(report: &Report) -> Vec<String> {
    let estimate = match &report.estimate {
        Ok(estimate) => estimate,
        Err(cause) => return vec![format!("There is no estimate: {cause}.")],
    };
    let mut notes = Vec::new();
    if report.features == 0 {
        notes.push(
            "The reference has no features, so the estimate cannot see a fault in one.".into(),
        );
    }
    if !estimate.missing.is_empty() {
        let names = list(estimate.missing.iter().map(|name| code(name)), 8);
        notes.push(format!(
            "The current rows lack {names}, where a fault would go unseen."
        ));
    }
    if !report.left_out.is_empty() {
        let columns = report.left_out.iter().map(|(name, why)| {
            let why = match why {
                LeftOut::Id => "an id",
                LeftOut::Time => "it counts time",
                LeftOut::Leak => "it gives the label away",
            };
            format!("{} ({why})", code(name))
        });
        notes.push(format!("Not taken for features: {}.", list(columns, 8)));
    }
    notes
}
