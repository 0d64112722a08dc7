//! The last scan, when a sample is wanted: the database draws whole rows, the same ones each time.
//!
//! It is asked for slightly too many, and the surplus is dropped here.

use super::dialect::{Dialect, Sampler, fill};
use super::session::{Row, Scan, Session, SqlColumn, Type};
use super::survey::{Method, Plan};
use super::time::microseconds;
use crate::error::Fault;
use crate::read::{NO_TIME, date_of};
use crate::rows::{Packed, reservoir};
use crate::{Category, Labels, Sample, SampleColumn, SampleValues, Sampling, label_key};

/// A hash tells rows apart by this many of their columns.
const HASHED_COLUMNS: usize = 64;

pub(super) fn is_wanted(column: &SqlColumn, sampling: &Sampling) -> bool {
    column.kind == Type::Seconds || sampling.includes(&column.name)
}

/// `rows` is the number of rows in range.
pub(super) async fn draw<S: Session>(
    scan: &mut Scan<S>,
    plans: &[Plan<'_>],
    rows: u64,
    sampling: &Sampling,
) -> Result<Sample, Fault> {
    let is_sampled = |plan: &&Plan| {
        is_wanted(plan.column, sampling)
            && !matches!(plan.column.kind, Type::Nested | Type::Skipped(_))
    };
    let plans: Vec<&Plan> = plans.iter().filter(is_sampled).collect();
    let limit = sampling.rows(plans.len());
    // Six standard deviations more, so that enough come.
    let margin = 6.0 * (limit as f64).sqrt() + 40.0;
    let expected = (limit as f64 + margin).min(rows as f64);
    let mut statement = Statement {
        values: plans.iter().map(|plan| value(scan.dialect, plan)).collect(),
        rate: expected / rows.max(1) as f64,
        seed: sampling.seed,
        numbers_repeats: false,
    };
    let most = (expected + margin) as usize;
    let mut drawn = Drawn::fetch(scan, &statement, &plans, most).await?;
    // A hash takes equal rows all or none. Where many are equal, too many or too few come.
    let is_hashed = matches!(scan.dialect.sampler, Sampler::Hashed { .. });
    if is_hashed && (drawn.rows as f64 - expected).abs() > margin {
        statement.numbers_repeats = true;
        drawn = Drawn::fetch(scan, &statement, &plans, most).await?;
    }
    let kept = reservoir::draw(drawn.rows.min(most) as u64, limit, sampling.seed);
    let columns = plans.iter().zip(drawn.columns);
    Ok(Sample {
        rows: kept.len(),
        drawn_from: rows,
        columns: columns
            .map(|(plan, cells)| cells.finish(plan, &kept))
            .collect(),
    })
}

fn value(dialect: &Dialect, plan: &Plan) -> String {
    match plan.column.kind {
        Type::Instant => dialect.seconds(&plan.value),
        Type::Clock => dialect.text(&plan.value),
        Type::Number if matches!(plan.method, Method::Presence) => dialect.text(&plan.value),
        _ => plan.value.clone(),
    }
}

struct Statement {
    values: Vec<String>,
    /// The share of the rows to draw.
    rate: f64,
    seed: u64,
    /// Whether equal rows are numbered before they are hashed, which costs a shuffle of the table.
    numbers_repeats: bool,
}

impl Statement {
    fn sql<S: Session>(&self, scan: &Scan<S>) -> String {
        let Scan { table, filter, .. } = scan;
        let dialect = scan.dialect;
        let rate = dialect.double(self.rate);
        let inputs = self.values.iter().enumerate();
        let inputs: String = inputs
            .map(|(i, value)| format!("{value} AS v{i}, "))
            .collect();
        let names: String = (0..self.values.len()).map(|i| format!("v{i}, ")).collect();
        match dialect.sampler {
            // Without parallel workers the rows come in one order, and so meet the same numbers.
            Sampler::Seeded => format!(
                "SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL seed = {}; \
                 SELECT {inputs}0 FROM {table} WHERE {filter} AND random() < {rate}",
                (self.seed % 1_000_003) as f64 / 1_000_003.0
            ),
            // The others have no seed, or their rows no order.
            Sampler::Hashed {
                number,
                text,
                row,
                uniform,
            } => {
                let cell = |column: &SqlColumn| {
                    let value = &column.value;
                    Some(match column.kind {
                        Type::Number | Type::Seconds => fill(number, &[&dialect.as_double(value)]),
                        Type::Instant => fill(number, &[&dialect.seconds(value)]),
                        Type::Text | Type::Label | Type::Clock => {
                            fill(text, &[&dialect.text(value)])
                        }
                        Type::Nested | Type::Skipped(_) => return None,
                    })
                };
                let seed = fill(text, &[&format!("'{}'", self.seed)]);
                let cells = scan.columns.iter().filter_map(cell).take(HASHED_COLUMNS);
                let hash = fill(row, &[&cells.chain([seed]).collect::<Vec<_>>().join(", ")]);
                let repeat = match self.numbers_repeats {
                    true => "row_number() OVER (PARTITION BY h ORDER BY h)",
                    false => &dialect.as_integer("1"),
                };
                let uniform = dialect.as_double(&fill(uniform, &["h", repeat]));
                format!(
                    "SELECT {names}u FROM (\
                       SELECT {names}{uniform} / 9007199254740992e0 AS u \
                       FROM (SELECT {inputs}{hash} AS h FROM {table} WHERE {filter}) AS hashed\
                     ) AS drawn WHERE u < {rate} ORDER BY u"
                )
            }
        }
    }
}

/// The first rows of an answer, and how many it had in all.
struct Drawn {
    rows: usize,
    columns: Vec<DrawnColumn>,
}

impl Drawn {
    async fn fetch<S: Session>(
        scan: &mut Scan<S>,
        statement: &Statement,
        plans: &[&Plan<'_>],
        most: usize,
    ) -> Result<Self, Fault> {
        let mut drawn = Self {
            rows: 0,
            columns: plans.iter().map(|_| DrawnColumn::default()).collect(),
        };
        let mut add = |row: Row| {
            drawn.rows += 1;
            if drawn.rows <= most {
                for (i, cells) in drawn.columns.iter_mut().enumerate() {
                    cells.push(plans[i], &row, i);
                }
            }
            Ok(())
        };
        let sql = statement.sql(scan);
        scan.query(sql, &mut add).await?;
        Ok(drawn)
    }
}

#[derive(Default)]
struct DrawnColumn {
    packed: Vec<Packed>,
    /// The first labels, by key. A common one is all but sure to be among them.
    names: foldhash::HashMap<u64, String>,
}

impl DrawnColumn {
    const MOST_NAMES: usize = 16_384;

    fn push(&mut self, plan: &Plan, row: &Row, i: usize) {
        let cell = match (&plan.method, plan.column.kind, row.text(i)) {
            (Method::Numbers { .. }, ..) => Packed::number(row.number(i).unwrap_or(f64::NAN)),
            (Method::Labels { .. }, _, Some(text)) => {
                if self.names.len() < Self::MOST_NAMES {
                    let name = self.names.entry(label_key(text.as_bytes()));
                    name.or_insert_with(|| Category::shown(text.as_bytes()));
                }
                Packed::label(text.as_bytes())
            }
            (Method::Presence, Type::Instant | Type::Seconds, _) => {
                Packed::time(microseconds(row.number(i)))
            }
            (Method::Presence, _, text) => {
                Packed::time(text.map_or(NO_TIME, |text| date_of(text.as_bytes())))
            }
            (Method::Labels { .. } | Method::Settled(_), ..) => Packed::NULL,
        };
        self.packed.push(cell);
    }

    fn finish(self, plan: &Plan, kept: &[u64]) -> SampleColumn {
        let cells: Vec<_> = kept.iter().map(|&row| self.packed[row as usize]).collect();
        let values = match &plan.method {
            Method::Settled(_) => SampleValues::Empty,
            Method::Numbers { .. } | Method::Labels { .. } if plan.present == 0 => {
                SampleValues::Empty
            }
            Method::Numbers { grid, .. } => SampleValues::numbers(cells, grid.origin),
            Method::Labels { .. } => {
                SampleValues::Labels(Labels::new(&cells, |key| self.names.get(&key).cloned()))
            }
            Method::Presence => SampleValues::times(cells),
        };
        SampleColumn {
            name: plan.column.name.clone(),
            values,
        }
    }
}
