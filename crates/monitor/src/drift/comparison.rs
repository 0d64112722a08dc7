//! The verdicts on a pair of profiles, as data. Its serialised form is `drift --format json`.

use std::{collections::HashMap, fmt};

use dataforge_adapters::Column;
use serde::{Deserialize, Serialize};

use super::words::percent;
use super::{Diagnosis, Reason, Rule, Segment, Wording};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// `Unknown` when no column drifted and no column's values could be judged.
    pub status: Status,
    pub rule: Rule,
    /// The reference's columns in order, then those that only the current data has.
    pub columns: Vec<ColumnComparison>,
    /// Set when many more rows than usual are copies of others. It is no one column's fault.
    #[serde(default)]
    pub repeated_rows: Option<RepeatedRows>,
}

/// The share of each side's rows that are exact copies of another, estimated from the samples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RepeatedRows {
    pub was: f64,
    pub now: f64,
}

impl RepeatedRows {
    pub const NEXT_STEP: &str = "Look for a load that ran twice, or a join that fans out.";
}

impl fmt::Display for RepeatedRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [was, now] = [self.was, self.now].map(percent);
        write!(f, "about {now} of rows are copies of others, was {was}")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    Failing,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnComparison {
    /// As the reference spells it.
    pub name: String,
    pub kind: Kind,
    pub drifted: bool,
    /// What moved, the most telling first. It holds labels and raw values, and so does its
    /// serialised form: anything that leaves the machine uses [`Wording::Private`].
    #[serde(flatten, with = "worded")]
    pub reasons: Vec<Reason>,
    /// Why the column could not be judged. A column that drifted has none.
    #[serde(flatten, with = "explained")]
    pub skipped: Option<Skip>,
    /// Over the non-null values; absent when a side has none.
    pub psi: Option<f64>,
    pub ks_statistic: Option<f64>,
    pub ks_p_value: Option<f64>,
    pub reference: Counts,
    pub current: Counts,
    /// In place of the rule's.
    #[serde(skip)]
    pub own_psi_threshold: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Numeric,
    Categorical,
    /// Dates and times, of which only the nulls are judged.
    Temporal,
    /// Lists and maps, of which only the nulls are judged.
    Nested,
    Skipped,
}

impl Kind {
    pub fn has_only_nulls_judged(self) -> bool {
        matches!(self, Self::Temporal | Self::Nested)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub rows: u64,
    pub nulls: u64,
}

/// Why a column was not judged. It names no label or raw value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "code")]
pub enum Skip {
    TooFewRows { reference: u64, current: u64 },
    TooFewValues { reference: u64, current: u64 },
    Empty,
    OnlyInCurrent,
    Unreadable { reason: String },
    Counter,
    PartOfDay,
    OtherDays,
}

impl Comparison {
    pub fn new(rule: Rule, columns: Vec<ColumnComparison>) -> Self {
        let mut comparison = Self {
            status: Status::Unknown,
            rule,
            columns,
            repeated_rows: None,
        };
        comparison.update_status();
        comparison
    }

    pub(super) fn update_status(&mut self) {
        let healthy =
            |column: &ColumnComparison| column.judged() && !column.kind.has_only_nulls_judged();
        let has_drifted = self.columns.iter().any(|column| column.drifted);
        self.status = if has_drifted || self.repeated_rows.is_some() {
            Status::Failing
        } else if self.columns.iter().any(healthy) {
            Status::Ok
        } else {
            Status::Unknown
        };
    }

    /// The columns that drifted, worst first.
    pub fn drifted(&self) -> impl Iterator<Item = &ColumnComparison> {
        self.worst_first()
            .into_iter()
            .filter(|column| column.drifted)
    }

    /// Drifted columns, then steady ones, each by how much of them moved; then those not judged.
    pub fn worst_first(&self) -> Vec<&ColumnComparison> {
        let rank = |column: &ColumnComparison| match (column.drifted, column.judged()) {
            (true, _) => -1.0 - column.harm(),
            (false, true) => -column.harm() / (1.0 + column.harm()),
            (false, false) => 1.0,
        };
        let mut columns: Vec<_> = self.columns.iter().collect();
        columns.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
        columns
    }

    /// When the status is unknown, why: the reason that most columns give.
    pub fn why_unknown(&self) -> Option<String> {
        let commonest = || {
            let skips = || {
                self.columns
                    .iter()
                    .filter_map(|column| column.skipped.as_ref())
            };
            let mut counts: HashMap<&Skip, usize> = HashMap::new();
            skips().for_each(|skip| *counts.entry(skip).or_default() += 1);
            skips().rev().max_by_key(|skip| counts[skip])
        };
        (self.status == Status::Unknown).then(|| {
            commonest().map_or(
                "there is no column of numbers or labels".into(),
                Skip::to_string,
            )
        })
    }
}

impl ColumnComparison {
    /// Steady and unmeasured, until it is judged.
    pub fn new(name: &str, kind: Kind, reference: Counts, current: Counts) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            drifted: false,
            reasons: Vec::new(),
            skipped: None,
            psi: None,
            ks_statistic: None,
            ks_p_value: None,
            reference,
            current,
            own_psi_threshold: None,
        }
    }

    pub fn psi_threshold(&self, rule: &Rule) -> f64 {
        self.own_psi_threshold.unwrap_or(rule.psi_threshold)
    }

    pub fn judged(&self) -> bool {
        self.skipped.is_none()
    }

    /// For a column that was judged.
    pub fn set_reasons(&mut self, reasons: Vec<Reason>) {
        self.drifted = !reasons.is_empty();
        self.reasons = reasons;
    }

    /// Where its fault sits, likeliest first.
    pub fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.reasons.iter().filter_map(Reason::segment)
    }

    /// What it looks like, if it drifted.
    pub fn diagnosis(&self) -> Option<Diagnosis> {
        Diagnosis::of(&self.reasons)
    }

    /// It had values, and now has none.
    pub fn went_null(&self) -> bool {
        self.reasons
            .iter()
            .any(|reason| matches!(reason, Reason::WentNull { .. }))
    }

    pub fn is_missing(&self) -> bool {
        self.reasons.contains(&Reason::Missing)
    }

    pub fn changed_type(&self) -> bool {
        self.reasons
            .iter()
            .any(|reason| matches!(reason, Reason::Retyped { .. }))
    }

    /// All the reasons in one line.
    pub fn describe(&self, wording: Wording) -> String {
        self.clauses(wording).join("; ")
    }

    /// A clause for each reason, and one more when the other rows are unchanged.
    pub fn clauses(&self, wording: Wording) -> Vec<String> {
        self.clauses_with(|_| wording)
    }

    /// The same, where each column's values have a wording of their own.
    pub fn clauses_with(&self, wording_of: impl Fn(&str) -> Wording) -> Vec<String> {
        let is_local = |reason: &Reason| matches!(reason, Reason::InSegment { .. });
        let is_confined = self.drifted && self.reasons.iter().all(is_local);
        let clauses = self.reasons.iter().map(|reason| {
            let key = reason
                .segment()
                .map_or(&self.name, |segment| &segment.column);
            reason.describe_with(wording_of(&self.name), wording_of(key))
        });
        clauses
            .chain(is_confined.then(|| "unchanged elsewhere".into()))
            .collect()
    }

    /// On the scale of PSI, which does not see nulls or a column that is gone.
    fn harm(&self) -> f64 {
        if self.went_null() || self.is_missing() || self.changed_type() {
            return f64::INFINITY;
        }
        let nulls = |side: Counts| [side.nulls as f64, (side.rows - side.nulls) as f64];
        self.psi.unwrap_or(0.0) + super::psi::index(&nulls(self.reference), &nulls(self.current))
    }
}

impl Counts {
    pub fn null_share(self) -> f64 {
        self.nulls as f64 / self.rows.max(1) as f64
    }
}

impl From<&Column> for Counts {
    fn from(column: &Column) -> Self {
        Self {
            rows: column.rows,
            nulls: column.nulls,
        }
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut too_few = |what, reference: &u64, current: &u64| {
            let (count, side) = if current <= reference {
                (current, "current data")
            } else {
                (reference, "reference")
            };
            write!(
                f,
                "too few {what}: {count} in the {side}, and {} are needed",
                super::FEWEST_ROWS
            )
        };
        let text = match self {
            Self::TooFewRows { reference, current } => return too_few("rows", reference, current),
            Self::TooFewValues { reference, current } => {
                return too_few("non-null values", reference, current);
            }
            Self::Empty => "it is empty on both sides",
            Self::OnlyInCurrent => "it is new: the reference lacks it",
            Self::Unreadable { reason } => reason,
            Self::Counter => "its values count up, as ids and clocks do",
            Self::PartOfDay => "one side covers only part of a day; compare whole days",
            Self::OtherDays => {
                "the reference lacks this kind of day, weekday or weekend; use a week or more"
            }
        };
        f.write_str(text)
    }
}

/// `reasons` in words for people, beside `evidence` as data for programs and what follows from it.
mod worded {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Diagnosis, Reason, Segment, Wording};

    #[derive(Serialize)]
    struct Written<'a> {
        reasons: Vec<String>,
        evidence: &'a [Reason],
        diagnosis: Option<WrittenDiagnosis>,
        segments: Vec<&'a Segment>,
    }

    #[derive(Serialize)]
    struct WrittenDiagnosis {
        kind: Diagnosis,
        is_breakage: bool,
        looks_like: &'static str,
        next_step: &'static str,
    }

    #[derive(Deserialize)]
    struct Read {
        evidence: Vec<Reason>,
    }

    pub fn serialize<S: Serializer>(evidence: &[Reason], to: S) -> Result<S::Ok, S::Error> {
        let words = evidence.iter().map(|reason| reason.describe(Wording::Full));
        let diagnosis = Diagnosis::of(evidence).map(|kind| WrittenDiagnosis {
            kind,
            is_breakage: kind.is_breakage(),
            looks_like: kind.looks_like(),
            next_step: kind.next_step(),
        });
        Written {
            reasons: words.collect(),
            evidence,
            diagnosis,
            segments: evidence.iter().filter_map(Reason::segment).collect(),
        }
        .serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Reason>, D::Error> {
        Ok(Read::deserialize(from)?.evidence)
    }
}

/// `skipped` in words, beside `skip` as data.
mod explained {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Skip;

    #[derive(Serialize, Deserialize)]
    struct Both {
        skipped: Option<String>,
        skip: Option<Skip>,
    }

    pub fn serialize<S: Serializer>(skip: &Option<Skip>, to: S) -> Result<S::Ok, S::Error> {
        Both {
            skipped: skip.as_ref().map(Skip::to_string),
            skip: skip.clone(),
        }
        .serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Skip>, D::Error> {
        Ok(Both::deserialize(from)?.skip)
    }
}
