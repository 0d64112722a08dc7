//! The scan that a time column adds: each column by period, on the coarse buckets of its history.

use foldhash::HashMap;
use ndarray::Array2;

use super::count::Counted;
use super::dialect::{Dialect, is_among};
use super::session::{Scan, Session};
use super::survey::Plan;
use super::tally::{Cell, Part, SLOTS, tally};
use super::time::TimeColumn;
use crate::error::Fault;
use crate::{Bucket, Categorical, Grid, History, Levels, Numeric, Periods, Values, label_key};

pub(super) async fn add<S: Session>(
    scan: &mut Scan<S>,
    plans: &[Plan<'_>],
    counted: &mut [Counted],
    periods: &Periods,
    time: &TimeColumn,
) -> Result<(), Fault> {
    let mut parts = Vec::new();
    let mut builders = HashMap::default();
    for (i, (plan, counted)) in plans.iter().zip(counted.iter()).enumerate() {
        let planner = Planner {
            dialect: scan.dialect,
            position: i,
            plan,
            periods,
        };
        if let Some((part, builder)) = planner.prepare(counted) {
            parts.push(part);
            builders.insert(i, builder);
        }
    }
    // A row is in the period whose number is that of the later starts it has passed.
    let later = periods.starts[1..]
        .iter()
        .map(|start| start.as_second() as f64);
    let bounds: Vec<_> = later.chain([f64::MAX]).collect();
    let period = scan.dialect.reached(&time.seconds, &bounds);
    let mut add = |column: usize, period: usize, cell: Cell, count: u64| {
        if let Some(builder) = builders.get_mut(&column) {
            builder.add(period.min(periods.starts.len() - 1), cell, count);
        }
    };
    tally(scan, &parts, &period, &mut add).await?;
    for (i, builder) in builders {
        counted[i].column.history = Some(builder.finish());
    }
    Ok(())
}

/// Chooses one column's buckets and its part of the statement.
struct Planner<'a> {
    dialect: &'static Dialect,
    position: usize,
    plan: &'a Plan<'a>,
    periods: &'a Periods,
}

/// Sorts one column's cells into its history. Until the end, `Null` holds all of a period's rows.
struct HistoryBuilder {
    history: History,
    /// The history's bucket for each of the statement's.
    targets: Vec<usize>,
    unseen: Unseen,
}

/// How the rows of [`Bucket::Unseen`] are found.
enum Unseen {
    Unknown,
    /// The baseline's levels.
    Against(Levels),
    /// In a baseline: each level's rows, and its period while it has only one.
    Own(HashMap<u64, (u64, Option<usize>)>),
}

impl Planner<'_> {
    fn prepare(&self, counted: &Counted) -> Option<(Part, HistoryBuilder)> {
        match (&counted.column.values, self.plan.baseline) {
            (Values::Numeric(side), Some(Values::Numeric(baseline))) => {
                self.numbers(side, baseline)
            }
            (Values::Numeric(side), _) => self.numbers(side, side),
            (Values::Categorical(side), Some(Values::Categorical(baseline))) => {
                self.labels(side, Some(baseline), &counted.hashes)
            }
            (Values::Categorical(side), _) => self.labels(side, None, &counted.hashes),
            (Values::Temporal | Values::Nested, _) => {
                let builder =
                    self.builder(vec![Bucket::Null, Bucket::Other], vec![1], Unseen::Unknown);
                Some((self.part(&Grid::default(), None)?, builder))
            }
            (Values::Empty | Values::Skipped { .. }, _) => None,
        }
    }

    fn part(&self, grid: &Grid, only: Option<&[i64]>) -> Option<Part> {
        Part::new(self.dialect, self.position, self.plan, grid, only)
    }

    /// Only a baseline's peaks are ever consulted, and they double the work.
    fn with_peaks(&self, part: Part, slot: impl FnOnce(&str) -> (String, String)) -> Part {
        if self.plan.baseline.is_none() {
            part.with_slots(slot)
        } else {
            part
        }
    }

    fn builder(&self, buckets: Vec<Bucket>, targets: Vec<usize>, unseen: Unseen) -> HistoryBuilder {
        let periods = self.periods.starts.len();
        let peaks = match self.plan.baseline {
            None => vec![0; periods],
            Some(_) => Vec::new(),
        };
        HistoryBuilder {
            history: History {
                counts: Array2::zeros((periods, buckets.len())),
                buckets,
                peaks,
            },
            targets,
            unseen,
        }
    }

    fn numbers(&self, side: &Numeric, baseline: &Numeric) -> Option<(Part, HistoryBuilder)> {
        let coarse = History::grid(side, baseline);
        let snapped = side.snapped(baseline);
        let fine = Grid::from_edges(
            snapped
                .iter()
                .flat_map(|&(low, _, high)| [low, high])
                .chain(coarse.edges.clone()),
        );
        let target = |x: f64| {
            let near = snapped.iter().find(|&&(low, _, high)| low < x && x < high);
            1 + coarse.bucket(near.map_or(x, |&(_, value, _)| value))
        };
        let lowest = [f64::NEG_INFINITY; 2]
            .into_iter()
            .chain(fine.lower_bounds())
            .chain([f64::INFINITY]);
        let part = self.with_peaks(self.part(&fine, None)?, |x| {
            let heavy = is_among(
                x,
                side.heavy(History::HEAVY)
                    .map(|(value, _)| self.dialect.double(value)),
            );
            (
                format!("{} AND NOT ({heavy})", self.dialect.is_finite(x)),
                self.dialect.hash_of_number(x),
            )
        });
        Some((
            part,
            self.builder(
                History::buckets_of(&coarse),
                lowest.map(target).collect(),
                Unseen::Unknown,
            ),
        ))
    }

    fn labels(
        &self,
        side: &Categorical,
        baseline: Option<&Categorical>,
        hashes: &HashMap<u64, i64>,
    ) -> Option<(Part, HistoryBuilder)> {
        let keys = History::categories(side, baseline.unwrap_or(side));
        let unseen = match baseline {
            _ if !side.levels.is_complete() => Unseen::Unknown,
            Some(baseline) if baseline.levels.is_complete() => {
                Unseen::Against(baseline.levels.clone())
            }
            Some(_) => Unseen::Unknown,
            None => Unseen::Own(HashMap::default()),
        };
        let needs_every_level = !matches!(unseen, Unseen::Unknown);
        let followed: Vec<i64> = keys
            .iter()
            .filter_map(|key| hashes.get(key).copied())
            .collect();
        let part = self.part(&Grid::default(), (!needs_every_level).then_some(&followed))?;
        let part = self.with_peaks(part, |x| {
            let heavy = side
                .top
                .iter()
                .filter(|level| level.count as f64 >= History::HEAVY * side.total() as f64);
            let hash = self.dialect.hash_of_text(x);
            let heavy = is_among(
                &hash,
                heavy
                    .filter_map(|level| hashes.get(&level.key))
                    .map(i64::to_string),
            );
            (format!("NOT ({heavy})"), hash)
        });
        let categories = keys
            .into_iter()
            .map(Bucket::Category)
            .chain(needs_every_level.then_some(Bucket::Unseen));
        let buckets: Vec<_> = [Bucket::Null]
            .into_iter()
            .chain(categories)
            .chain([Bucket::Other])
            .collect();
        let other = buckets.len() - 1;
        Some((part, self.builder(buckets, vec![other], unseen)))
    }
}

impl HistoryBuilder {
    fn add(&mut self, period: usize, cell: Cell, count: u64) {
        let bucket = match cell {
            Cell::Rows => Some(0),
            Cell::Bucket(bucket) => self.targets.get(bucket).copied(),
            Cell::Label { text, .. } => {
                Some(self.bucket_of_level(label_key(text.as_bytes()), period, count))
            }
            Cell::Slots { fullest } => {
                // Less what the other values in the fullest slot would hold by chance.
                self.history.peaks[period] =
                    fullest.saturating_sub((count - fullest) / (SLOTS - 1));
                None
            }
        };
        if let Some(bucket) = bucket {
            self.history.counts[(period, bucket)] += count;
        }
    }

    fn bucket_of_level(&mut self, key: u64, period: usize, count: u64) -> usize {
        let other = self.history.buckets.len() - 1;
        let own = self
            .history
            .buckets
            .iter()
            .position(|&bucket| bucket == Bucket::Category(key));
        own.unwrap_or_else(|| match &mut self.unseen {
            Unseen::Against(baseline) if baseline.count(key) == Some(0) => other - 1,
            Unseen::Own(levels) => {
                levels
                    .entry(key)
                    .and_modify(|(_, only)| *only = None)
                    .or_insert((count, Some(period)));
                other
            }
            _ => other,
        })
    }

    fn finish(mut self) -> History {
        let other = self.history.buckets.len() - 1;
        let counts = &mut self.history.counts;
        if let Unseen::Own(levels) = self.unseen {
            for (rows, period) in levels
                .into_values()
                .filter_map(|(rows, only)| Some((rows, only?)))
            {
                counts[(period, other)] -= rows;
                counts[(period, other - 1)] += rows;
            }
        }
        for mut row in counts.rows_mut() {
            row[0] = row[0].saturating_sub(row.sum() - row[0]);
        }
        self.history
    }
}
