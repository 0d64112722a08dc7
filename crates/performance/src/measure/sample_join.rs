//! Joins labels that are kept apart from a log to a sample of its rows, by a key.

use dataforge_adapters::{
    BatchColumn, Labels, Level, RowBatch, Sample, SampleColumn, SampleValues, class_number,
    label_key,
};
use foldhash::HashMap;

use crate::Unusable;
use crate::roles::{level_keys, values_of};

/// Finds the labels of a sample's rows while all the labels stream past.
pub struct SampleJoin {
    /// Each row's key as the sample holds it: a number less `origin`, or a label's key.
    keys: Vec<f64>,
    origin: Option<f64>,
    /// By the bits of a key: the label, and its text if it has any.
    found: HashMap<u64, Option<(f64, Option<String>)>>,
}

impl SampleJoin {
    pub fn new(sample: &Sample, key: &str) -> Result<Self, Unusable> {
        let (keys, origin) = match values_of(sample, key)? {
            SampleValues::Numbers { values, origin } => (values.clone(), Some(*origin)),
            SampleValues::Labels(labels) => (level_keys(labels), None),
            SampleValues::Times(_) => return Err(Unusable::TimesAsKey(key.to_owned())),
            SampleValues::Empty => return Err(Unusable::AllNull(key.to_owned())),
        };
        let present = keys.iter().filter(|key| !key.is_nan());
        Ok(Self {
            found: present.map(|key| (key.to_bits(), None)).collect(),
            keys,
            origin,
        })
    }

    /// The batch's columns are the key, and the label as numbers or as text.
    pub fn add_batch(&mut self, batch: &RowBatch) {
        for row in 0..batch.rows {
            let key = (batch.columns[0].text(row)).and_then(|key| match self.origin {
                Some(origin) => number_less(key, origin),
                None => Some(label_key(key) as f64),
            });
            if let Some(found) = key.and_then(|key| self.found.get_mut(&key.to_bits()))
                && let Some(label) = label_at(&batch.columns[1], row)
            {
                *found = Some(label);
            }
        }
    }

    /// Puts the labels in `sample` as the column `name`, in place of any that it had.
    pub fn finish(self, sample: &mut Sample, name: &str) {
        let label_of = |key: &f64| self.found.get(&key.to_bits())?.as_ref();
        let labels: Vec<_> = self.keys.iter().map(label_of).collect();
        // Among numbers, a sign such as `-` is no label.
        let is_word = |text: &String| !class_number(text.as_bytes()).is_some_and(f64::is_nan);
        let mut texts = labels.iter().flatten().flat_map(|(_, text)| text);
        let values = if texts.any(is_word) {
            SampleValues::Labels(as_levels(&labels))
        } else {
            let value = |label: &Option<&(f64, Option<String>)>| match label {
                Some((number, None)) => *number,
                _ => f64::NAN,
            };
            SampleValues::Numbers {
                values: labels.iter().map(value).collect(),
                origin: 0.0,
            }
        };
        let replaced = sample.column(name).map(|column| column.name.clone());
        (sample.columns).retain(|column| Some(&column.name) != replaced.as_ref());
        let name = name.to_owned();
        sample.columns.push(SampleColumn { name, values });
    }
}

/// A row's label, and its text unless it is a number.
fn label_at(column: &BatchColumn, row: usize) -> Option<(f64, Option<String>)> {
    let label = match column {
        BatchColumn::Numbers(numbers) => (numbers[row], None),
        _ => {
            let bytes = column.text(row)?;
            let text = String::from_utf8_lossy(bytes);
            let is_word = text.trim().parse::<f64>().is_err();
            (
                crate::label_value(bytes),
                is_word.then(|| text.into_owned()),
            )
        }
    };
    (!label.0.is_nan()).then_some(label)
}

/// Whole numbers are subtracted before they are rounded, as the sample's were.
fn number_less(text: &[u8], origin: f64) -> Option<f64> {
    let text = str::from_utf8(text).ok()?.trim();
    match text.parse::<i128>() {
        Ok(whole) => Some(whole.checked_sub(origin as i128)? as f64),
        Err(_) => Some(text.parse::<f64>().ok()? - origin),
    }
}

fn as_levels(labels: &[Option<&(f64, Option<String>)>]) -> Labels {
    let mut codes_by_value: HashMap<u64, u32> = HashMap::default();
    let mut levels = Vec::new();
    let mut code_of = |(value, text): &(f64, Option<String>)| {
        *codes_by_value.entry(value.to_bits()).or_insert_with(|| {
            let label = text.clone().unwrap_or_else(|| value.to_string());
            levels.push(Level {
                key: label_key(label.as_bytes()),
                label: Some(label),
            });
            levels.len() as u32 - 1
        })
    };
    let code = |label: &Option<_>| label.map_or(Labels::NULL, &mut code_of);
    let codes = labels.iter().map(code).collect();
    Labels { codes, levels }
}
