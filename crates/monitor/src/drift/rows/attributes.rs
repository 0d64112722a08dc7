//! Excuses a new value that came with a new label.
//!
//! Some numbers are attributes of a label, as a route has a distance and a product a price. A new
//! route then brings a new distance, which by itself looks like a default or an invalid value.

use dataforge_adapters::{Labels, SampleValues};
use foldhash::{HashMap, HashSet};

use super::side::number_key;
use super::study::Study;
use crate::drift::{Comparison, Reason};

/// A label is new if its share has grown by this factor.
const GROWTH: f64 = 5.0;
/// A number is an attribute of a label if this share of a label's further rows repeat its value.
const REPEATED: f64 = 0.7;
/// It takes this many of those further rows to tell, and this many different values.
const FEWEST_REPEATS: usize = 20;
const FEWEST_VALUES: usize = 5;
/// The new labels must account for this share of the rows that have new values.
const EXPLAINED: f64 = 0.8;
/// The columns of labels that are tried. It keeps the cost linear in columns.
const MOST_TRIED: usize = 16;

pub fn excuse(study: &Study, comparison: &mut Comparison) {
    let labels = study
        .columns
        .iter()
        .filter_map(|column| match column.values {
            [SampleValues::Labels(before), SampleValues::Labels(after)] => Some([before, after]),
            _ => None,
        });
    let labels: Vec<_> = labels.take(MOST_TRIED).collect();
    for column in &study.columns {
        let verdict = &mut comparison.columns[column.verdict];
        let SampleValues::Numbers { values, origin } = column.values[1] else {
            continue;
        };
        for &sides in &labels {
            if !verdict.reasons.iter().any(is_new_value) {
                break;
            }
            let brought = brought_by_new_labels(values, sides);
            let share: f64 = brought.iter().map(|(_, share)| share).sum();
            let is_explained = |reason: &Reason| match *reason {
                Reason::ValueShare { value, .. } => {
                    is_new_value(reason) && brought.iter().any(|(own, _)| own + origin == value)
                }
                Reason::NewValues { was, now } => share >= EXPLAINED * (now - was),
                _ => false,
            };
            let others = verdict
                .reasons
                .iter()
                .filter(|reason| !is_explained(reason));
            verdict.set_reasons(others.cloned().collect());
        }
    }
}

fn is_new_value(reason: &Reason) -> bool {
    match *reason {
        Reason::ValueShare { was, now, .. } => now > GROWTH * was,
        Reason::NewValues { .. } => true,
        _ => false,
    }
}

/// The values that belong to one new label each, with their shares. None unless the numbers are an
/// attribute of the other labels.
fn brought_by_new_labels(values: &[f64], [before, after]: [&Labels; 2]) -> Vec<(f64, f64)> {
    let mut by_label: Vec<Vec<f64>> = vec![Vec::new(); after.levels.len()];
    for (&value, &code) in values.iter().zip(&after.codes) {
        if let Some(own) = by_label.get_mut(code as usize) {
            own.extend(Some(value).filter(|value| value.is_finite()));
        }
    }
    let share = |rows: usize, side: &Labels| rows as f64 / side.codes.len() as f64;
    let shares_before: HashMap<u64, f64> = (before.levels.iter().zip(before.level_rows()))
        .map(|(level, rows)| (level.key, share(rows as usize, before)))
        .collect();
    let mut known = Vec::new();
    let mut new = Vec::new();
    for (level, own) in after.levels.iter().zip(&mut by_label) {
        let was = shares_before.get(&level.key).copied().unwrap_or(0.0);
        let is_new = share(own.len(), after) > GROWTH * was;
        let group = if is_new { &mut new } else { &mut known };
        group.extend(Commonest::of(own));
    }
    if !is_attribute(&known) {
        return Vec::new();
    }
    // A look-up that lacks a label gives zero, an extreme, or one default for all such labels.
    let usual = || known.iter().map(|label| label.value);
    let least = usual().fold(f64::INFINITY, f64::min);
    let most = usual().fold(f64::NEG_INFINITY, f64::max);
    let is_plausible = |value: f64| value != 0.0 && least < value && value < most;
    let mut holders: HashMap<u64, usize> = HashMap::default();
    for label in known.iter().chain(&new) {
        *holders.entry(number_key(label.value)).or_default() += 1;
    }
    let present = values.iter().filter(|value| !value.is_nan()).count() as f64;
    (new.iter())
        .filter(|label| label.hits == label.rows && holders[&number_key(label.value)] == 1)
        .filter(|label| is_plausible(label.value))
        .map(|label| (label.value, label.rows as f64 / present))
        .collect()
}

/// The value that one label has most often.
struct Commonest {
    value: f64,
    hits: usize,
    /// All of the label's rows.
    rows: usize,
}

impl Commonest {
    fn of(values: &mut [f64]) -> Option<Self> {
        values.sort_unstable_by(f64::total_cmp);
        let longest = values.chunk_by(|a, b| a == b).max_by_key(|run| run.len())?;
        Some(Self {
            value: longest[0],
            hits: longest.len(),
            rows: values.len(),
        })
    }
}

/// Whether each label keeps to one value, and most of them to one of their own.
fn is_attribute(labels: &[Commonest]) -> bool {
    let repeats: usize = labels.iter().map(|label| label.hits - 1).sum();
    let further_rows: usize = labels.iter().map(|label| label.rows - 1).sum();
    let values: HashSet<u64> = labels.iter().map(|label| number_key(label.value)).collect();
    further_rows >= FEWEST_REPEATS
        && repeats as f64 >= REPEATED * further_rows as f64
        && values.len() >= FEWEST_VALUES.max(labels.len() / 2)
}
