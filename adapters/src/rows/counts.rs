//! Counts a sample, or some of its rows, as if those were a whole source.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::{Labels, NO_TIME, Sample, SampleColumn, SampleValues};
use crate::{Categorical, Category, Column, Grid, Levels, Numeric, Profile, Values};

impl Sample {
    /// These rows alone, taken to be drawn from `drawn_from` rows of the source.
    pub fn select(&self, rows: &[usize], drawn_from: u64) -> Self {
        let column = |column: &SampleColumn| SampleColumn {
            name: column.name.clone(),
            values: column.values.select(rows),
        };
        Self {
            rows: rows.len(),
            drawn_from,
            columns: self.columns.iter().map(column).collect(),
        }
    }

    /// The profile of the sampled rows, without periods. `whole` is the profile that was counted
    /// with the sample, and `against` is as in a [`Request`](crate::Request).
    pub fn profile(&self, whole: &Profile, against: Option<&Profile>) -> Profile {
        let sampled: HashMap<&str, &SampleValues> = (self.columns.iter())
            .map(|column| (&*column.name, &column.values))
            .collect();
        let baseline_of = against.map(Profile::by_name);
        let rows = self.rows as u64;
        let count = |column: &Column| {
            let baseline = baseline_of.as_ref().and_then(|find| find(&column.name));
            let (present, values) = match sampled.get(&*column.name) {
                Some(values) => values.count(baseline.map(|baseline| &baseline.values)),
                // A list or a map is not sampled, so its share of nulls is that of all the rows.
                None => (
                    rows - (column.nulls as f64 / column.rows.max(1) as f64 * rows as f64) as u64,
                    column.values.clone(),
                ),
            };
            Column {
                name: column.name.clone(),
                source_type: column.source_type.clone(),
                rows,
                nulls: rows - present,
                values: if present == 0 { Values::Empty } else { values },
                history: None,
            }
        };
        Profile {
            omits_nulls: whole.omits_nulls,
            ..Profile::new(rows, whole.columns.iter().map(count).collect())
        }
    }
}

impl SampleValues {
    fn select(&self, rows: &[usize]) -> Self {
        fn pick<T: Copy>(cells: &[T], rows: &[usize]) -> Vec<T> {
            rows.iter().map(|&row| cells[row]).collect()
        }
        match self {
            Self::Numbers { values, origin } => Self::Numbers {
                values: pick(values, rows),
                origin: *origin,
            },
            Self::Labels(labels) => Self::Labels(labels.ranked(pick(&labels.codes, rows))),
            Self::Times(times) => Self::Times(pick(times, rows)),
            Self::Empty => Self::Empty,
        }
    }

    /// The number of non-null values, and their counts.
    fn count(&self, baseline: Option<&Values>) -> (u64, Values) {
        match self {
            Self::Numbers { values, origin } => {
                let baseline = match baseline {
                    Some(Values::Numeric(baseline)) => Some(baseline),
                    _ => None,
                };
                let numbers = count_numbers(values, *origin, baseline);
                (numbers.total(), Values::Numeric(numbers))
            }
            Self::Labels(labels) => {
                let baseline = match baseline {
                    Some(Values::Categorical(baseline)) => Some(baseline),
                    _ => None,
                };
                let labels = labels.count(baseline);
                (labels.total(), Values::Categorical(labels))
            }
            Self::Times(times) => {
                let present = times.iter().filter(|&&time| time != NO_TIME).count();
                (present as u64, Values::Temporal)
            }
            Self::Empty => (0, Values::Empty),
        }
    }
}

fn count_numbers(values: &[f64], origin: f64, baseline: Option<&Numeric>) -> Numeric {
    let shift = baseline.map_or(0.0, |baseline| origin - baseline.grid.origin);
    let values: Vec<f64> = values.iter().map(|value| value + shift).collect();
    let grid = match baseline {
        Some(baseline) => Grid::against(baseline, values.iter().copied()),
        None => Grid {
            origin,
            ..Grid::from_sample(values.iter().copied())
        },
    };
    let mut numbers = Numeric::of_values(&values, grid);
    baseline.inspect(|baseline| numbers.snap_to(baseline));
    numbers
}

impl Labels {
    /// The rows of each level.
    pub fn level_rows(&self) -> Vec<u32> {
        rows_by_code(&self.codes, self.levels.len())
    }

    /// A column of these codes, with only the levels that they hold and the commonest first.
    pub fn ranked(&self, mut codes: Vec<u32>) -> Self {
        let rows = rows_by_code(&codes, self.levels.len());
        let mut order: Vec<usize> = (0..rows.len()).filter(|&code| rows[code] > 0).collect();
        order.sort_unstable_by_key(|&code| (Reverse(rows[code]), self.levels[code].key));
        let mut ranks = vec![Self::NULL; rows.len()];
        for (rank, &code) in (0..).zip(&order) {
            ranks[code] = rank;
        }
        for code in &mut codes {
            *code = ranks.get(*code as usize).copied().unwrap_or(Self::NULL);
        }
        let levels = order.iter().map(|&code| self.levels[code].clone());
        Self {
            codes,
            levels: levels.collect(),
        }
    }

    fn count(&self, baseline: Option<&Categorical>) -> Categorical {
        let levels = self.levels.iter().zip(self.level_rows());
        let known: Vec<Category> = levels
            .map(|(level, rows)| Category {
                key: level.key,
                label: level.label.as_deref().unwrap_or(Category::WITHHELD).into(),
                count: rows.into(),
            })
            .collect();
        let counts = known.iter().map(|category| (category.key, category.count));
        let total = counts.clone().map(|(_, count)| count).sum();
        let levels = Levels::new(Levels::ALL, counts);
        Categorical::assemble(known, total, levels, baseline)
    }
}

fn rows_by_code(codes: &[u32], levels: usize) -> Vec<u32> {
    let mut rows = vec![0; levels];
    for &code in codes {
        if let Some(rows) = rows.get_mut(code as usize) {
            *rows += 1;
        }
    }
    rows
}
