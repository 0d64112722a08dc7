//! The third scan: every row is counted, and the counts become a profile's columns.

use foldhash::{HashMap, HashSet};

use super::session::{Scan, Session, Type};
use super::survey::{Method, Plan};
use super::tally::{Cell, Part, tally};
use crate::error::Fault;
use crate::{Categorical, Category, Column, Grid, Levels, Numeric, Values};

pub(super) struct Counted {
    pub column: Column,
    /// The database's hash of each named level, by its key.
    pub hashes: HashMap<u64, i64>,
}

/// The number of rows, and a result for each plan.
pub(super) async fn count<S: Session>(
    scan: &mut Scan<S>,
    plans: &[Plan<'_>],
) -> Result<(u64, Vec<Counted>), Fault> {
    let part = |(i, plan): (usize, &Plan)| match &plan.method {
        Method::Numbers { grid, .. } => Part::new(scan.dialect, i, plan, grid, None),
        Method::Labels { only } => {
            Part::new(scan.dialect, i, plan, &Grid::default(), only.as_deref())
        }
        _ => Part::new(scan.dialect, i, plan, &Grid::default(), None),
    };
    let parts: Vec<_> = plans.iter().enumerate().filter_map(part).collect();
    let mut counts: Vec<_> = plans.iter().map(Counts::new).collect();
    tally(scan, &parts, "0", &mut |column, _, cell, count| {
        counts[column].add(cell, count)
    })
    .await?;
    let rows = match counts.iter().filter_map(|counts| counts.rows).max() {
        None if parts.is_empty() => scan.count_rows().await?,
        rows => rows.unwrap_or(0),
    };
    Ok((
        rows,
        counts
            .into_iter()
            .zip(plans)
            .map(|(counts, plan)| counts.finish(plan, rows))
            .collect(),
    ))
}

struct Counts<'a> {
    /// From the same statement as the rest, since a table may grow between two.
    rows: Option<u64>,
    buckets: Vec<u64>,
    /// The levels that may yet be needed, with their hashes. All below `limit` are among them.
    levels: Vec<(Category, i64)>,
    limit: u64,
    listed_rows: u64,
    baseline: Option<&'a Categorical>,
}

impl<'a> Counts<'a> {
    fn new(plan: &Plan<'a>) -> Self {
        let buckets = if let Method::Numbers { grid, .. } = &plan.method {
            grid.buckets() + 2
        } else {
            1
        };
        let baseline = if let Some(Values::Categorical(labels)) = plan.baseline {
            Some(labels)
        } else {
            None
        };
        Self {
            rows: None,
            buckets: vec![0; buckets],
            levels: Vec::new(),
            limit: Levels::ALL,
            listed_rows: 0,
            baseline,
        }
    }

    fn add(&mut self, cell: Cell, count: u64) {
        match cell {
            Cell::Rows => self.rows = Some(count),
            Cell::Bucket(bucket) => {
                if let Some(sum) = self.buckets.get_mut(bucket) {
                    *sum += count;
                }
            }
            Cell::Label { text, hash } => {
                self.listed_rows += count;
                self.levels
                    .push((Category::new(text.as_bytes(), count), hash));
                if self.levels.len() >= 3 * Levels::MOST {
                    self.forget_rare_levels();
                }
            }
            Cell::Slots { .. } => {}
        }
    }

    fn slice(&self) -> Levels {
        Levels::new(
            self.limit,
            self.levels
                .iter()
                .map(|(level, _)| (level.key, level.count)),
        )
    }

    /// A level too rare for a name among the rows so far is too rare among all of them.
    fn forget_rare_levels(&mut self) {
        let slice = self.slice();
        let least = Categorical::least_named(self.listed_rows, &slice);
        let pinned: HashSet<u64> = self
            .baseline
            .iter()
            .flat_map(|labels| &labels.top)
            .map(|level| level.key)
            .collect();
        self.levels.retain(|(level, _)| {
            level.key < slice.limit || level.count >= least || pinned.contains(&level.key)
        });
        self.limit = slice.limit;
    }

    fn finish(mut self, plan: &Plan, table_rows: u64) -> Counted {
        let rows = self.rows.unwrap_or(table_rows);
        let present = self.listed_rows + self.buckets.iter().sum::<u64>();
        let mut hashes = HashMap::default();
        let values = match &plan.method {
            Method::Settled(values) => values.clone(),
            _ if present == 0 => Values::Empty,
            Method::Presence if plan.column.kind == Type::Nested => Values::Nested,
            Method::Presence => Values::Temporal,
            &Method::Numbers { ref grid, min, max } => {
                let negative_infinite = self.buckets.remove(0);
                let positive_infinite = self.buckets.pop().unwrap_or(0);
                let mut numeric = Numeric {
                    grid: grid.clone(),
                    counts: self.buckets,
                    negative_infinite,
                    positive_infinite,
                    min,
                    max,
                };
                if let Some(Values::Numeric(baseline)) = plan.baseline {
                    numeric.snap_to(baseline);
                }
                Values::Numeric(numeric)
            }
            Method::Labels { .. } => {
                // Only the common levels were listed, so the slice of levels is empty.
                if present > self.listed_rows {
                    self.limit = 0;
                }
                let slice = self.slice();
                hashes.extend(self.levels.iter().map(|(level, hash)| (level.key, *hash)));
                let known = self.levels.into_iter().map(|(level, _)| level).collect();
                let labels = Categorical::assemble(known, present, slice, self.baseline);
                hashes = labels
                    .top
                    .iter()
                    .filter_map(|level| Some((level.key, *hashes.get(&level.key)?)))
                    .collect();
                Values::Categorical(labels)
            }
        };
        let nulls = if matches!(values, Values::Skipped { .. }) {
            0
        } else {
            rows.saturating_sub(present)
        };
        Counted {
            column: Column {
                name: plan.column.name.clone(),
                source_type: plan.column.declared.clone(),
                rows,
                nulls,
                values,
                history: None,
            },
            hashes,
        }
    }
}
