//! The current rows that an estimate works on.

use dataforge_adapters::Sample;
use rand::seq::index;

use crate::boost::Codes;
use crate::model::{bins::Spellings, swing::Span};
use crate::stats::random;
use crate::{Learned, Unusable};

const FEWEST_ROWS: usize = 50;
/// More rows would only slow it: the reference's own error is larger by then.
const MOST_ROWS: usize = 16_384;

/// The rows that have a prediction, oldest first.
pub struct Observed {
    /// For each prediction column.
    pub scores: Vec<Vec<f64>>,
    /// For each feature, unless the sample lacks it.
    pub values: Vec<Option<Vec<f64>>>,
    pub spellings: Spellings,
    /// The features' codes, and a last column that is kept free for the score.
    pub codes: Codes,
    pub span: Span,
    /// The share of the sample that had no prediction.
    pub unscored: f64,
}

impl Observed {
    pub fn new(learned: &Learned, sample: &Sample) -> Result<Self, Unusable> {
        let scores = learned.roles.checked_scores(sample, &learned.target)?;
        let mut rows: Vec<usize> = (0..sample.rows)
            .filter(|&row| scores.iter().all(|column| column[row].is_finite()))
            .collect();
        Unusable::unless_enough(rows.len(), FEWEST_ROWS, "have a prediction")?;
        let unscored = 1.0 - rows.len() as f64 / sample.rows as f64;
        if rows.len() > MOST_ROWS {
            let chosen = index::sample(&mut random(0), rows.len(), MOST_ROWS);
            rows = chosen.into_iter().map(|place| rows[place]).collect();
        }
        let times = learned.roles.times(sample).unwrap_or_default();
        rows.sort_unstable_by_key(|&row| (times.get(row), row));
        let pick = |column: &Vec<f64>| rows.iter().map(|&row| column[row]).collect::<Vec<_>>();

        let features = &learned.parts.features;
        let mut observed = Self {
            scores: scores.iter().map(pick).collect(),
            values: vec![None; features.len()],
            spellings: Spellings::default(),
            codes: Codes::new(rows.len(), features.len() + 1),
            span: (learned.parts.swing.as_ref()).map_or(Span::default(), |swing| swing.span(times)),
            unscored,
        };
        for (index, feature) in features.iter().enumerate() {
            if let Some(column) = sample.column(&feature.name) {
                let (values, spellings) = feature.bins.read(&column.values, sample.rows);
                let values = pick(&values);
                observed
                    .codes
                    .set_column(index, feature.bins.codes(&values));
                observed.values[index] = Some(values);
                observed.spellings.extend(spellings);
            }
        }
        Ok(observed)
    }

    pub fn rows(&self) -> usize {
        self.codes.rows()
    }
}
