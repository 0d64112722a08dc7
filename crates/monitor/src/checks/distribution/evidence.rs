//! The evidence that columns have drifted, and the words for it. It goes into incidents, messages
//! and prompts, so it names a label or a value only for a column that the config opts in.

use dataforge_adapters::TimeRange;
use dataforge_domain::{
    IncidentType, Kind, Urn,
    text::{code, list, shorten},
    time::{Day, instant},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::verdicts::Verdicts;
use crate::{
    Describe, Description, FaultKind, Severity,
    checks::serving::from_to,
    drift::{ColumnComparison, Diagnosis, Segment, words},
    evidence::accept_command,
    plugin::CheckConfig,
};

const HARM: &str = "Models may be scoring on data unlike what they learned from, with no error.";
const COLUMNS_MEASURED: usize = 10;
const COLUMNS_NAMED: usize = 60;
const LONGEST_REASON: usize = 240;
/// A rise in the share of nulls that is critical.
const MANY_NULLS: f64 = 0.2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub baseline: BaselineId,
    /// The times of the rows that were judged, given a time column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<TimeRange>,
    pub psi_threshold: f64,
    /// Worst first. Only the first few have measurements.
    pub columns: Vec<Drifted>,
    pub column_count: usize,
    /// How many columns did not fit in the incident, if their names were too long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted: Option<usize>,
    #[serde(default, skip_serializing_if = "Verdict::is_off_baseline")]
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The columns differ from the pinned baseline, which is all that they were held against.
    #[default]
    OffBaseline,
    /// They differ from their recent healthy history.
    Broke,
    /// They differ from the baseline, but that is no fault.
    Moved,
}

impl Verdict {
    fn is_off_baseline(&self) -> bool {
        *self == Self::OffBaseline
    }
}

/// Tells one baseline from another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BaselineId {
    pub basis: Basis,
    pub origin: Origin,
    pub recorded: Timestamp,
    /// A digest of the `reference` setting that it was recorded under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Rows,
    /// DataHub's `datasetProfile` history.
    Profiles,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    FirstSeen,
    Reference,
    Accepted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drifted {
    pub name: String,
    pub change: Change,
    /// What it looks like.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
    /// Where the fault sits, likeliest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub segments: Vec<Segment>,
    /// When it took a mild step that has lasted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stepped_at: Option<Timestamp>,
    #[serde(flatten)]
    pub measures: Option<Measures>,
}

/// Coarse, so that it stays put while a fault lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Missing,
    Type,
    AllNull,
    Nulls,
    Values,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measures {
    pub reason: String,
    pub psi: Option<f64>,
    pub ks_statistic: Option<f64>,
    pub ks_p_value: Option<f64>,
    pub reference: Sample,
    pub current: Sample,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub rows: u64,
    pub null_rate: f64,
}

impl Drifted {
    pub(super) fn new(column: &ColumnComparison, config: &CheckConfig) -> Self {
        let wording = |name: &str| config.wording_of(name);
        let segment = |segment: &Segment| segment.shown(wording(&segment.column));
        let change = match () {
            () if column.is_missing() => Change::Missing,
            () if column.changed_type() => Change::Type,
            () if column.went_null() => Change::AllNull,
            () if column.reasons.iter().any(|reason| reason.code() == "null") => Change::Nulls,
            () => Change::Values,
        };
        let rounded = |value: f64| format!("{value:.3e}").parse().unwrap_or(value);
        let [reference, current] = [column.reference, column.current].map(|side| Sample {
            rows: side.rows,
            null_rate: rounded(side.null_share()),
        });
        let measures = Measures {
            reason: shorten(&column.clauses_with(wording).join("; "), LONGEST_REASON),
            psi: column.psi.map(rounded),
            ks_statistic: column.ks_statistic.map(rounded),
            ks_p_value: column.ks_p_value.map(rounded),
            reference,
            current,
        };
        Self {
            name: column.name.clone(),
            change,
            diagnosis: column.diagnosis(),
            segments: column.segments().map(segment).collect(),
            stepped_at: None,
            measures: Some(measures),
        }
    }

    pub(super) fn is_breakage(&self) -> bool {
        self.diagnosis.is_some_and(Diagnosis::is_breakage)
    }

    /// Critical takes a sign of breakage, in much of the column.
    pub(super) fn severity(&self, psi_threshold: f64, config: &CheckConfig) -> Severity {
        let own = config.column(&self.name);
        let is_large = |measures: &Measures| {
            let threshold = 2.0 * own.psi_threshold.unwrap_or(psi_threshold);
            let is_whole = self.segments.is_empty() && self.diagnosis != Some(Diagnosis::Nulls);
            is_whole && measures.psi.is_none_or(|psi| psi > threshold)
                || measures.current.null_rate - measures.reference.null_rate >= MANY_NULLS
        };
        let is_total = matches!(
            self.change,
            Change::Missing | Change::Type | Change::AllNull
        );
        let is_critical =
            is_total || self.is_breakage() && self.measures.as_ref().is_some_and(is_large);
        let severity = if is_critical {
            Severity::Critical
        } else {
            Severity::Warn
        };
        severity.min(own.max_severity.unwrap_or(severity))
    }

    /// Whether it is no more than about twice as far from its baseline as `seen` was.
    pub(super) fn resembles(&self, seen: &Self) -> bool {
        let sides = self.measures.as_ref().zip(seen.measures.as_ref());
        sides.is_none_or(|(now, seen)| {
            now.psi.unwrap_or(0.0) <= 2.0 * seen.psi.unwrap_or(0.0) + 0.1
                && now.current.null_rate <= 2.0 * seen.current.null_rate + 0.01
        })
    }

    fn has_gained_nulls(&self) -> bool {
        let has_lost =
            |measures: &Measures| measures.current.null_rate < measures.reference.null_rate;
        matches!(self.change, Change::AllNull | Change::Nulls)
            && !self.measures.as_ref().is_some_and(has_lost)
    }

    fn detail(&self, verdict: Verdict) -> Option<String> {
        let Measures {
            reason,
            psi,
            ks_statistic,
            reference,
            current,
            ..
        } = self.measures.as_ref()?;
        let figure = |name, value: &Option<f64>| {
            value.map(|value| format!("{name} {}, ", words::number(value, 2)))
        };
        let figures: String = [figure("PSI", psi), figure("KS", ks_statistic)]
            .into_iter()
            .flatten()
            .collect();
        let reason = if may_hold_markup(reason) {
            code(reason)
        } else {
            reason.clone()
        };
        let [now, was] = [current.rows, reference.rows].map(words::count);
        let account = match (
            self.stepped_at,
            self.diagnosis.filter(|_| verdict != Verdict::Moved),
        ) {
            (Some(at), _) => format!(
                ". It took a mild step on {}, which has lasted with no sign of breakage",
                Day::of(at).date()
            ),
            (None, Some(diagnosis)) => format!(". It looks like {}", diagnosis.looks_like()),
            (None, None) => String::new(),
        };
        Some(format!(
            "{}: {reason} ({figures}{now} rows against {was}){account}",
            code(&self.name)
        ))
    }
}

impl Evidence {
    pub(super) fn new(
        baseline: BaselineId,
        verdict: Verdict,
        verdicts: &Verdicts,
        mut columns: Vec<Drifted>,
    ) -> Self {
        let column_count = columns.len();
        if column_count > COLUMNS_NAMED {
            // Their order of harm changes from pass to pass, and the fault must not.
            columns.sort_by(|a, b| a.name.cmp(&b.name));
            columns.truncate(COLUMNS_NAMED);
        }
        columns
            .iter_mut()
            .skip(COLUMNS_MEASURED)
            .for_each(|column| (column.measures, column.segments) = (None, Vec::new()));
        Self {
            baseline,
            verdict,
            window: verdicts.window,
            psi_threshold: verdicts.psi_threshold,
            columns,
            column_count,
            omitted: None,
        }
    }

    /// `a has gone null; b and c have drifted`.
    fn headline(&self, quote: fn(&str) -> String) -> String {
        if self.verdict == Verdict::Moved {
            let mut names: Vec<_> = self.columns.iter().map(|own| quote(&own.name)).collect();
            names.sort();
            let verb = if names.len() == 1 { "has" } else { "have" };
            return format!("{} {verb} moved", list(names, 3));
        }
        let clauses = [
            (Change::Missing, "is missing", "are missing"),
            (Change::Type, "has changed type", "have changed type"),
            (Change::AllNull, "has gone null", "have gone null"),
            (
                Change::Nulls,
                "has an unusual share of nulls",
                "have an unusual share of nulls",
            ),
            (Change::Values, "has drifted", "have drifted"),
        ];
        let clause = |(change, one, many)| {
            let mut names: Vec<_> = self
                .columns
                .iter()
                .filter(|column| column.change == change)
                .map(|column| &column.name)
                .collect();
            names.sort();
            let verb = if names.len() == 1 { one } else { many };
            (!names.is_empty())
                .then(|| format!("{} {verb}", list(names.iter().map(|name| quote(name)), 3)))
        };
        clauses
            .into_iter()
            .filter_map(clause)
            .collect::<Vec<_>>()
            .join("; ")
    }

    fn next_step(&self, writer: &str, accept: &str) -> String {
        if self.verdict == Verdict::Moved {
            return format!(
                "Nothing is broken. If models were trained before the move, check that they cope, \
                 or retrain them and run {accept}."
            );
        }
        let diagnosis = self.columns.iter().filter_map(|own| own.diagnosis).min();
        let cause = match diagnosis {
            Some(Diagnosis::Shift) => Diagnosis::Shift.next_step().to_owned(),
            Some(diagnosis) => format!("{} Start with {writer}.", diagnosis.next_step()),
            None => format!("Look for a recent change in {writer} or in its inputs."),
        };
        let mut segments = self.columns.iter().flat_map(|own| &own.segments);
        let hint = match segments.find(|segment| segment.value.is_none()) {
            Some(segment) => format!(" {}", segment.how_to_see()),
            None => String::new(),
        };
        format!(
            "{cause}{hint} Repair the data, and this incident closes itself; or, if the change is \
             real, retrain and run {accept}."
        )
    }
}

impl BaselineId {
    pub fn words(&self) -> String {
        match self.origin {
            Origin::FirstSeen => format!("the baseline recorded at {}", instant(self.recorded)),
            Origin::Reference => "its reference".to_owned(),
            Origin::Accepted => format!("the baseline accepted at {}", instant(self.recorded)),
        }
    }
}

impl Describe for Evidence {
    const KIND: &'static str = "distribution";
    const INCIDENT_TYPE: IncidentType = IncidentType::Field;

    fn fault(&self) -> Vec<String> {
        let part = |column: &Drifted| {
            let change = serde_json::json!(column.change);
            format!("{}:{}", change.as_str().unwrap_or_default(), column.name)
        };
        let mut parts: Vec<_> = self.columns.iter().map(part).collect();
        parts.sort();
        parts
    }

    fn fault_kind(&self) -> FaultKind {
        FaultKind::ColumnsDrifted {
            columns: self
                .columns
                .iter()
                .map(|column| column.name.clone())
                .collect(),
            are_null: self.columns.iter().all(Drifted::has_gained_nulls),
        }
    }

    fn halved(&self) -> Option<Self> {
        let columns = self.columns[..self.columns.len() / 2].to_vec();
        let omitted = Some(self.column_count - columns.len());
        (!columns.is_empty()).then(|| Self {
            columns,
            omitted,
            ..self.clone()
        })
    }

    fn baseline_first_seen(&self) -> Option<Timestamp> {
        (self.baseline.origin == Origin::FirstSeen).then_some(self.baseline.recorded)
    }

    fn description(&self, entity: &Urn) -> Description {
        let name = entity.name();
        let quoted = code(&name);
        let accept = accept_command(entity);
        let (name, data, writer) = match (entity.kind(), self.baseline.basis) {
            (Kind::Model, _) => (
                format!("{name}'s serving log"),
                format!("the serving log of {quoted}"),
                "the serving code".to_owned(),
            ),
            (_, Basis::Rows) => (
                name.into(),
                quoted.clone(),
                format!("the job that loads {quoted}"),
            ),
            (_, Basis::Profiles) => (
                name.into(),
                format!("DataHub's newest profile of {quoted}"),
                format!("the job that loads {quoted}"),
            ),
        };
        let window = self.window.map(|_| format!(",{}", from_to(self.window)));
        let mut details: Vec<_> = self
            .columns
            .iter()
            .filter_map(|column| column.detail(self.verdict))
            .collect();
        if self.column_count > details.len() {
            details.push(format!("and {} more", self.column_count - details.len()));
        }
        let (against, meaning) = match self.verdict {
            Verdict::Broke => ("its recent healthy history".to_owned(), HARM),
            Verdict::OffBaseline => (self.baseline.words(), HARM),
            Verdict::Moved => (
                self.baseline.words(),
                "That is no fault, and opens no incident.",
            ),
        };
        Description {
            title: format!("{name}: {}", self.headline(str::to_owned)),
            summary: format!(
                "In {data}{}, compared with {against}: {}. {meaning}",
                window.unwrap_or_default(),
                self.headline(code)
            ),
            details,
            next_step: self.next_step(&writer, &accept),
        }
    }
}

/// Whether a reason must be shown as code. It may quote a label, or name other columns, and both
/// are the data's own text.
fn may_hold_markup(reason: &str) -> bool {
    let reason = reason.replace("<0.1%", "").to_lowercase();
    reason.contains(['"', '[', '<', '`', '*', '~', '@', '&', '\\'])
        || reason.contains("://")
        || reason.contains("www.")
}

#[cfg(test)]
mod tests {
    use super::may_hold_markup;

    #[test]
    fn the_name_of_another_column_cannot_become_a_link() {
        assert!(may_hold_markup("no longer follows [price](//example.org)"));
        assert!(may_hold_markup(
            "9% null, where <img src=x> has one particular value"
        ));
        assert!(!may_hold_markup("no longer follows unit_price"));
        assert!(!may_hold_markup(">99.9% null, was <0.1%"));
    }
}
