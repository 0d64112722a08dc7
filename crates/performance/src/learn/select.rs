//! Chooses the columns to learn from. Ids, clocks and leaked labels would mislead, so they go.

use dataforge_adapters::{NO_TIME, Sample, SampleColumn, SampleValues};
use rayon::prelude::*;

use super::reference::Reference;
use crate::boost::Codes;
use crate::model::bins::{Bins, LabelBins, NumberBins, read_labels, read_numbers};
use crate::model::feature::Feature;
use crate::stats::{between_groups, correlation, mean, ratio, value_counts, variance};
use crate::{LeftOut, Roles};

/// Of a wider table, those that say most about the scores are kept.
const MOST_FEATURES: usize = 64;
/// Below this share of the scores' variance, a column that looks like an id is taken for one.
const LEAST_RELEVANCE: f64 = 0.02;

#[derive(Default)]
pub struct Selection {
    pub features: Vec<Feature>,
    /// Each feature's code in each row.
    columns: Vec<Vec<u8>>,
    pub left_out: Vec<(String, LeftOut)>,
}

struct Candidate {
    feature: Feature,
    codes: Vec<u8>,
    /// The share of the scores' variance that it explains alone.
    relevance: f64,
    left_out: Option<LeftOut>,
}

impl Selection {
    /// With a last column kept free for the score.
    pub fn codes(&self, rows: usize) -> Codes {
        let mut codes = Codes::new(rows, self.columns.len() + 1);
        for (index, column) in self.columns.iter().enumerate() {
            codes.set_column(index, column.iter().copied());
        }
        codes
    }

    pub fn leave_out(&mut self, index: usize, why: LeftOut) {
        self.columns.remove(index);
        self.left_out.push((self.features.remove(index).name, why));
    }
}

pub fn features(sample: &Sample, roles: &Roles, reference: &Reference) -> Selection {
    let taken: Vec<&String> = (roles.names())
        .filter_map(|name| Some(&sample.column(name)?.name))
        .collect();
    let mut candidates: Vec<Candidate> = (sample.columns.par_iter())
        .filter(|column| !taken.contains(&&column.name))
        .filter_map(|column| Candidate::new(column, sample, reference))
        .collect();
    candidates.sort_by(|a, b| b.relevance.total_cmp(&a.relevance));
    let mut selection = Selection::default();
    for candidate in candidates {
        if let Some(why) = candidate.left_out {
            selection.left_out.push((candidate.feature.name, why));
        } else if selection.features.len() < MOST_FEATURES {
            selection.features.push(candidate.feature);
            selection.columns.push(candidate.codes);
        }
    }
    selection
}

/// A column that explains much of what the scores miss, although the model makes no use of it.
pub fn partial_leak(reference: &Reference, selection: &Selection) -> Option<usize> {
    let residuals: Vec<_> = (reference.columns.iter())
        .map(|column| column.residuals(reference.loss))
        .collect();
    let mut features = selection.features.iter().zip(&selection.columns);
    features.position(|(feature, codes)| {
        let shares = residuals.iter().map(|values| explained(codes, values));
        feature.importance < 0.02 && mean(shares) > 0.15
    })
}

/// The share of the variance of `values` that lies between codes.
pub fn explained(codes: &[u8], values: &[f64]) -> f64 {
    let rows = codes.iter().map(|&code| usize::from(code));
    let between = between_groups(rows.zip(values.iter().copied()));
    ratio(between, variance(values))
}

impl Candidate {
    /// `None` for a column that cannot tell rows apart.
    fn new(column: &SampleColumn, sample: &Sample, reference: &Reference) -> Option<Self> {
        let (bins, values) = match &column.values {
            SampleValues::Numbers { origin, .. } => {
                let values = reference.pick(&read_numbers(&column.values, sample.rows, *origin));
                (Bins::Numbers(NumberBins::new(&values, *origin)?), values)
            }
            SampleValues::Labels(_) => {
                let (values, spellings) = read_labels(&column.values, sample.rows);
                let values = reference.pick(&values);
                (Bins::Labels(LabelBins::new(&values, &spellings)), values)
            }
            SampleValues::Times(_) | SampleValues::Empty => return None,
        };
        let codes: Vec<u8> = bins.codes(&values).collect();
        let heads = reference.columns.iter();
        let mut candidate = Self {
            feature: Feature::new(&column.name, bins, codes.iter().copied()),
            relevance: mean(heads.map(|head| explained(&codes, &head.scores))),
            codes,
            left_out: None,
        };
        candidate.left_out = candidate.why_misleading(&values, sample, reference);
        let used = candidate.feature.counts.iter().filter(|&&count| count > 0);
        (used.count() > 1 || candidate.left_out.is_some()).then_some(candidate)
    }

    fn why_misleading(
        &self,
        values: &[f64],
        sample: &Sample,
        reference: &Reference,
    ) -> Option<LeftOut> {
        if self.is_id(values, sample.drawn_from) {
            Some(LeftOut::Id)
        } else if self.is_clock(reference) {
            Some(LeftOut::Time)
        } else {
            self.beats_the_model(reference).then_some(LeftOut::Leak)
        }
    }

    fn is_id(&self, values: &[f64], source_rows: u64) -> bool {
        let counts = &self.feature.counts;
        let present = values.len() as f64 - f64::from(counts[0]);
        let Some(numbers) = self.feature.bins.numbers() else {
            return f64::from(counts[counts.len() - 1]) > 0.8 * present;
        };
        let is_whole = values.iter().all(|value| value.fract() == 0.0);
        let is_consecutive = numbers.range[1] - numbers.range[0] < 20.0 * source_rows as f64;
        is_whole
            && (is_consecutive || self.relevance < LEAST_RELEVANCE)
            && value_counts(values.iter().copied()).len() as f64 == present
    }

    /// Whether it only ever rises with the time, or without one, with the rows.
    fn is_clock(&self, reference: &Reference) -> bool {
        let is_timed = !reference.times.is_empty();
        if self.feature.bins.numbers().is_none() || !is_timed && self.relevance > LEAST_RELEVANCE {
            return false;
        }
        let times: Vec<f64> = if is_timed {
            reference.times.iter().map(|&time| time as f64).collect()
        } else {
            reference.places().collect()
        };
        // Each code's earliest and latest time.
        let mut ranges = vec![[f64::INFINITY, f64::NEG_INFINITY]; self.feature.counts.len()];
        let dated = (self.codes.iter().zip(&times)).filter(|&(_, &time)| time != NO_TIME as f64);
        for (&code, &time) in dated {
            let [first, last] = &mut ranges[usize::from(code)];
            *first = first.min(time);
            *last = last.max(time);
        }
        let ranges: Vec<_> = ranges[1..].iter().filter(|[a, b]| a <= b).collect();
        let codes: Vec<f64> = self.codes.iter().map(|&code| f64::from(code)).collect();
        let steps = || ranges.windows(2).map(|pair| pair[1][0] - pair[0][1]);
        (steps().all(|step| step >= 0.0) && steps().any(|step| step > 0.0))
            || correlation(&codes, &times) > 0.98
    }

    /// Whether it alone predicts the label far better than the scores do.
    fn beats_the_model(&self, reference: &Reference) -> bool {
        let [mut alone, mut scored] = [0.0; 2];
        for column in &reference.columns {
            alone += variance(&column.labels) * (1.0 - explained(&self.codes, &column.labels));
            scored += variance(&column.residuals(reference.loss));
        }
        alone < 0.35 * scored
    }
}
