//! Which columns of a sample are the predictions, the label and the time, and their values.

use dataforge_adapters::{Labels, NO_TIME, Sample, SampleValues};
use serde::{Deserialize, Serialize};

use crate::{Target, Unusable, label_value};

/// The part that each named column plays. Any other column may be a feature.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roles {
    /// One column, or one for each class.
    pub predictions: Vec<String>,
    pub label: String,
    pub time: Option<String>,
    /// Columns that are no features, such as the key that labels are joined on.
    pub ignored: Vec<String>,
}

impl Roles {
    /// Each prediction column of a sample. NaN is null.
    pub fn scores(&self, sample: &Sample) -> Result<Vec<Vec<f64>>, Unusable> {
        let read = |name: &String| match values_of(sample, name)? {
            SampleValues::Numbers { values, origin } => Ok(absolute(values, *origin)),
            SampleValues::Empty => Err(Unusable::AllNull(name.clone())),
            SampleValues::Labels(labels) => {
                let number = |text: &str| match text {
                    "false" | "true" => Some(label_value(text.as_bytes())),
                    _ => text.trim().parse().ok(),
                };
                let levels = labels.levels.iter();
                let numbers = levels.map(|level| number(level.label.as_deref()?));
                match numbers.collect::<Option<Vec<f64>>>() {
                    Some(numbers) => Ok(by_level(labels, &numbers)),
                    None => Err(Unusable::NotNumbers(name.clone())),
                }
            }
            SampleValues::Times(_) => Err(Unusable::NotNumbers(name.clone())),
        };
        self.predictions.iter().map(read).collect()
    }

    /// The same, if a model with this target could have given them.
    pub fn checked_scores(
        &self,
        sample: &Sample,
        target: &Target,
    ) -> Result<Vec<Vec<f64>>, Unusable> {
        let scores = self.scores(sample)?;
        for (column, scores) in self.predictions.iter().zip(&scores) {
            let rows = scores
                .iter()
                .filter(|&&score| target.refuses(score))
                .count() as u64;
            if rows > 0 {
                let column = column.clone();
                return Err(Unusable::NotProbabilities { column, rows });
            }
        }
        Ok(scores)
    }

    /// Each sampled row's [`Target::outcome`].
    pub fn outcomes(&self, sample: &Sample, target: &Target) -> Result<Vec<f64>, Unusable> {
        let labels = self.labels(sample)?;
        let outcomes: Vec<f64> = (labels.iter())
            .filter_map(|&label| target.outcome(label))
            .collect();
        match (labels.len() - outcomes.len()) as u64 {
            0 => Ok(outcomes),
            rows => {
                let label = self.label.clone();
                Err(Unusable::UnknownClass { label, rows })
            }
        }
    }

    /// Each sampled row's [`label_value`].
    pub fn labels(&self, sample: &Sample) -> Result<Vec<f64>, Unusable> {
        match values_of(sample, &self.label)? {
            SampleValues::Numbers { values, origin } => Ok(absolute(values, *origin)),
            SampleValues::Empty => Ok(vec![f64::NAN; sample.rows]),
            SampleValues::Labels(labels) => {
                let values = labels.levels.iter().map(|level| match &level.label {
                    Some(text) => label_value(text.as_bytes()),
                    None => level.key as f64,
                });
                Ok(by_level(labels, &values.collect::<Vec<_>>()))
            }
            SampleValues::Times(_) => Err(Unusable::TimesAsLabel(self.label.clone())),
        }
    }

    /// Each sampled row's time, if the sample has any.
    pub fn times<'a>(&self, sample: &'a Sample) -> Option<&'a [i64]> {
        match &sample.column(self.time.as_ref()?)?.values {
            SampleValues::Times(times) if times.iter().any(|&time| time != NO_TIME) => Some(times),
            _ => None,
        }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        let others = self.predictions.iter().chain(&self.time);
        others.chain(&self.ignored).chain([&self.label])
    }
}

pub(crate) fn values_of<'a>(sample: &'a Sample, name: &str) -> Result<&'a SampleValues, Unusable> {
    let column = sample.column(name);
    let column = column.ok_or_else(|| Unusable::NoColumn(name.to_owned()))?;
    Ok(&column.values)
}

/// Numbers with their origin added back.
pub(crate) fn absolute(values: &[f64], origin: f64) -> Vec<f64> {
    values.iter().map(|value| value + origin).collect()
}

/// Gives each row the number of its level, or NaN if it is null.
pub(crate) fn by_level(labels: &Labels, numbers: &[f64]) -> Vec<f64> {
    let number = |&code: &u32| numbers.get(code as usize).copied().unwrap_or(f64::NAN);
    labels.codes.iter().map(number).collect()
}

/// Each row's label key, or NaN if it is null.
pub(crate) fn level_keys(labels: &Labels) -> Vec<f64> {
    let keys: Vec<f64> = labels.levels.iter().map(|level| level.key as f64).collect();
    by_level(labels, &keys)
}
