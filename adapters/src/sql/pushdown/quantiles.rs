//! The second scan: the database samples and sorts each column, and returns its quantiles.
//!
//! The quantiles are values of the column, so a common value becomes an edge. Labels take part as
//! their hashes, which shows the common ones and about how many there are.

use std::iter::repeat_n;

use super::session::{Row, Scan, Session};
use super::survey::{Method, Plan};
use crate::error::Fault;
use crate::{Grid, Levels, Values};

/// Sixteen values for each quantile, so that no bucket comes near 0.2% of the rows.
const SAMPLE: f64 = 32_768.0;
const QUANTILES: usize = 2048;
/// Listing more levels than this comes close to moving the column.
const MOST_LISTED: f64 = 250_000.0;

#[derive(Default)]
struct Quantiles {
    /// Each quantile with its own count, and the count of the sample up to and including it.
    quantiles: Vec<(f64, u64, u64)>,
    /// How many distinct values there are in all, seen once, and seen twice.
    levels: [u64; 3],
}

pub(super) async fn refine<S: Session>(
    scan: &mut Scan<S>,
    plans: &mut [Plan<'_>],
) -> Result<(), Fault> {
    let is_open = |plan: &&mut Plan| match plan.method {
        Method::Numbers { .. } => true,
        Method::Labels { .. } => {
            plan.column.declared != "boolean" && plan.present > Levels::MOST as u64
        }
        Method::Presence | Method::Settled(_) => false,
    };
    let mut open: Vec<_> = plans.iter_mut().filter(is_open).collect();
    for group in open.chunks_mut(scan.dialect.most_columns) {
        let mut samples: Vec<Quantiles> = group.iter().map(|_| Quantiles::default()).collect();
        let mut add = |row: Row| {
            let sample = samples
                .get_mut(row.count(0)? as usize)
                .ok_or("the answer names an unknown column")?;
            sample.quantiles.push((
                row.number(1).ok_or("the answer lacks a value")?,
                row.count(2)?,
                row.count(3)?,
            ));
            sample.levels = [row.count(4)?, row.count(5)?, row.count(6)?];
            Ok(())
        };
        scan.query(statement(scan, group), &mut add).await?;
        group
            .iter_mut()
            .zip(samples)
            .for_each(|(plan, sample)| sample.settle(plan));
    }
    Ok(())
}

/// The share of the rows to sample. A sparse column needs more rows than a full one.
fn rate(plan: &Plan) -> f64 {
    (SAMPLE / plan.present as f64).min(1.0)
}

fn statement<S: Session>(scan: &Scan<S>, plans: &[&mut Plan]) -> String {
    let dialect = scan.dialect;
    let random = dialect.random;
    let highest = plans
        .iter()
        .filter(|plan| plan.present > 0)
        .map(|plan| rate(plan))
        .fold(0.0, f64::max);
    let mut inputs = Vec::new();
    let mut values = Vec::new();
    for (i, plan) in plans.iter().enumerate() {
        let value = match plan.method {
            Method::Numbers { .. } => plan.value.clone(),
            _ => dialect.as_double(&dialect.hash_of_text(&plan.value)),
        };
        let share = if plan.present == 0 {
            0.0
        } else {
            rate(plan) / highest
        };
        inputs.push(format!(
            "CASE WHEN {random} < {} THEN {value} END AS v{i}",
            dialect.double(share)
        ));
        values.push(format!("v{i}"));
    }
    let positions: Vec<_> = (0..plans.len()).map(|i| i.to_string()).collect();
    let rows = scan.rows(&inputs, &format!("{random} < {}", dialect.double(highest)));
    let cells = scan
        .dialect
        .unnest(&rows, &[("c", &positions), ("x", &values)]);
    let sum = |what: &str, frame: &str| {
        dialect.as_integer(&format!("sum({what}) OVER (PARTITION BY c{frame})"))
    };
    let seen = |times: u8| sum(&format!("CASE WHEN n = {times} THEN 1 ELSE 0 END"), "");
    let upto = sum(
        "n",
        " ORDER BY x ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW",
    );
    let total = sum("n", "");
    let levels = sum("1", "");
    let once = seen(1);
    let twice = seen(2);
    let finite = dialect.is_finite("x");
    let quantile = |rows: &str| dialect.divide(&format!("{rows} * {QUANTILES}"), "total");
    let passes_quantile = format!("{} > {}", quantile("upto"), quantile("(upto - n)"));
    format!(
        "SELECT c, x, n, upto, levels, once, twice FROM (\
           SELECT c, x, n, {upto} AS upto, {total} AS total, {levels} AS levels, {once} AS once, {twice} AS twice \
           FROM (SELECT c, x, count(*) AS n FROM {cells} WHERE {finite} GROUP BY c, x) AS counted\
         ) AS ranked \
         WHERE levels <= {QUANTILES} OR upto = n OR {passes_quantile}"
    )
}

impl Quantiles {
    fn settle(mut self, plan: &mut Plan) {
        self.quantiles.sort_unstable_by_key(|&(.., upto)| upto);
        let levels = self.estimated_levels(rate(plan));
        match (&mut plan.method, plan.baseline) {
            (Method::Numbers { grid, .. }, Some(Values::Numeric(baseline))) => {
                *grid = Grid::against(baseline, self.values())
            }
            (Method::Numbers { grid, .. }, _) => {
                *grid = Grid {
                    origin: grid.origin,
                    ..Grid::from_edges(self.quantiles.iter().map(|&(x, ..)| x))
                };
            }
            (Method::Labels { only }, _) => {
                let listable =
                    (plan.present as f64 / 2.0).clamp(2.0 * Levels::MOST as f64, MOST_LISTED);
                let common = self
                    .quantiles
                    .iter()
                    .filter(|&&(_, count, _)| count >= 8)
                    .map(|&(hash, ..)| hash as i64);
                *only = (levels > listable).then(|| common.collect());
            }
            (Method::Presence | Method::Settled(_), _) => {}
        }
    }

    /// The sample again, with each value moved up to the next quantile.
    fn values(&self) -> impl Iterator<Item = f64> {
        let mut before = 0;
        let repeats = move |&(x, _, upto): &(f64, u64, u64)| {
            repeat_n(x, (upto - std::mem::replace(&mut before, upto)) as usize)
        };
        self.quantiles.iter().flat_map(repeats)
    }

    /// Chao's estimate: values seen once and twice tell how many were not seen.
    fn estimated_levels(&self, rate: f64) -> f64 {
        let [seen, once, twice] = self.levels.map(|count| count as f64);
        seen + (once * (once - 1.0) / (2.0 * twice + 2.0)).min(once / rate - once)
    }
}
