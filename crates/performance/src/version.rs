//! Picks one version's rows out of a log that several versions of a model share.

use dataforge_adapters::{Labels, Sample, SampleColumn, SampleValues};

use crate::roles::{absolute, by_level, values_of};
use crate::stats::{pick, value_counts};
use crate::{Unusable, label_value};

/// One version of a model. `2`, `2.0` and `v2` are the same, whatever their case.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub column: String,
    pub name: String,
    /// The [`key`] of each name that the log may know it by.
    keys: Vec<f64>,
}

/// A version's name as one number. It is NaN for a blank.
fn key(name: &[u8]) -> f64 {
    match name.trim_ascii() {
        [b'v' | b'V', rest @ ..] if rest.first().is_some_and(u8::is_ascii_digit) => key(rest),
        // As a number, 1.10 would be 1.1.
        name if name.contains(&b'.') && name.ends_with(b"0") && !name.ends_with(b".0") => {
            label_value(&[b"v", name].concat())
        }
        name => label_value(name),
    }
}

/// Each sampled row's [`key`].
fn keys(sample: &Sample, column: &str) -> Result<Vec<f64>, Unusable> {
    match values_of(sample, column)? {
        SampleValues::Numbers { values, origin } => Ok(absolute(values, *origin)),
        SampleValues::Labels(labels) => {
            let keys = labels.levels.iter().map(|level| match &level.label {
                Some(name) => key(name.as_bytes()),
                None => f64::NAN,
            });
            Ok(by_level(labels, &keys.collect::<Vec<_>>()))
        }
        SampleValues::Empty => Ok(vec![f64::NAN; sample.rows]),
        SampleValues::Times(_) => Err(Unusable::TimesAsVersion(column.to_owned())),
    }
}

impl Version {
    pub fn new(column: &str, name: &str, other_names: &[&str]) -> Self {
        let names = other_names.iter().chain([&name]);
        let keys = names.map(|name| key(name.as_bytes()));
        Self {
            column: column.to_owned(),
            name: name.to_owned(),
            keys: keys.filter(|key| !key.is_nan()).collect(),
        }
    }

    /// Each version in a sample with its rows there, the busiest first.
    pub fn all_in(sample: &Sample, column: &str) -> Result<Vec<(Self, usize)>, Unusable> {
        let mut counts = value_counts(keys(sample, column)?);
        counts.sort_by_key(|&(_, rows)| std::cmp::Reverse(rows));
        let levels = match values_of(sample, column)? {
            SampleValues::Labels(labels) => &labels.levels[..],
            _ => &[],
        };
        let version = |(found, rows): (f64, usize)| {
            let mut names = levels.iter().filter_map(|level| level.label.clone());
            let name = names.find(|name| key(name.as_bytes()) == found);
            let name = name.unwrap_or_else(|| found.to_string());
            (Self::new(column, &name, &[]), rows)
        };
        Ok(counts.into_iter().map(version).collect())
    }

    /// Whether a streamed row with this text in the column is one of its own.
    pub(crate) fn owns(&self, name: Option<&[u8]>) -> bool {
        name.is_some_and(|name| self.keys.contains(&key(name)))
    }

    pub fn rows_in(&self, sample: &Sample) -> Result<Sample, Unusable> {
        let keys = keys(sample, &self.column)?;
        let rows = (0..sample.rows).filter(|&row| self.keys.contains(&keys[row]));
        let rows: Vec<usize> = rows.collect();
        let column = |column: &SampleColumn| SampleColumn {
            name: column.name.clone(),
            values: select(&column.values, &rows),
        };
        Ok(Sample {
            rows: rows.len(),
            drawn_from: sample.drawn_from * rows.len() as u64 / sample.rows.max(1) as u64,
            columns: sample.columns.iter().map(column).collect(),
        })
    }
}

fn select(values: &SampleValues, rows: &[usize]) -> SampleValues {
    match values {
        SampleValues::Numbers { values, origin } => SampleValues::Numbers {
            values: pick(rows, values),
            origin: *origin,
        },
        SampleValues::Labels(labels) => SampleValues::Labels(Labels {
            codes: pick(rows, &labels.codes),
            levels: labels.levels.clone(),
        }),
        SampleValues::Times(times) => SampleValues::Times(pick(rows, times)),
        SampleValues::Empty => SampleValues::Empty,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_known_by_any_spelling_of_its_number() {
        let two = Version::new("version", "2", &["churn_2"]);
        for name in ["2", "2.0", "v2", " V2 ", "Churn_2"] {
            assert!(two.owns(Some(name.as_bytes())), "{name}");
        }
        for name in ["20", "2.1", "", "churn"] {
            assert!(!two.owns(Some(name.as_bytes())), "{name}");
        }
        assert!(!Version::new("version", "1.1", &[]).owns(Some(b"v1.10")));
        assert!(Version::new("version", "1.10", &[]).owns(Some(b"v1.10")));
    }
}
