//! The first scan: how each column is to be counted, how many values it has, and their range.

use super::dialect::Dialect;
use super::session::{Row, Scan, Session, SqlColumn, Type};
use crate::error::Fault;
use crate::read::{Kind, TimeNumbers, looks_like};
use crate::{Grid, Profile, Values};

pub(super) struct Plan<'a> {
    pub column: &'a SqlColumn,
    pub baseline: Option<&'a Values>,
    /// The expression to count: a double for numbers, and text for labels.
    pub value: String,
    /// Finite numbers or non-null labels.
    pub present: u64,
    pub method: Method,
}

pub(super) enum Method {
    /// The grid has no edges until the sample gives them.
    Numbers { grid: Grid, min: f64, max: f64 },
    /// With the hashes of the only levels to list, if there are too many to list all.
    Labels { only: Option<Vec<i64>> },
    /// Only whether a cell is null is counted.
    Presence,
    /// Nothing to count.
    Settled(Values),
}

/// Against a baseline that was read from text, a column is read as its own text would be: digits as
/// numbers where that had numbers, and numbers as labels where that had digits as labels.
/// If it had no header, columns pair up by position.
pub(super) fn convert(dialect: &Dialect, columns: &mut [SqlColumn], baseline: Option<&Profile>) {
    let Some(by_name) = baseline.map(Profile::by_name) else {
        return;
    };
    let positional = baseline.into_iter().flat_map(Profile::positional_names);
    for (column, name) in columns.iter_mut().zip(positional) {
        column.name = name.to_owned();
    }
    for column in columns {
        let before = by_name(&column.name).filter(|before| before.is_inferred());
        let value = &column.value;
        (column.kind, column.value) = match (before.map(|before| &before.values), column.kind) {
            (Some(Values::Numeric(_)), Type::Text) => (Type::Number, dialect.number_of_text(value)),
            (Some(Values::Numeric(numbers)), Type::Label)
                if numbers.is_binary() && column.declared == "boolean" =>
            {
                (
                    Type::Number,
                    format!("CASE WHEN {value} THEN 1 WHEN NOT {value} THEN 0 END"),
                )
            }
            (Some(Values::Categorical(labels)), Type::Number)
                if labels.may_be_digits() || labels.are_booleans() =>
            {
                (Type::Label, value.clone())
            }
            _ => continue,
        };
    }
}

pub(super) async fn survey<'a, S: Session>(
    scan: &mut Scan<S>,
    columns: &'a [SqlColumn],
    baseline: Option<&'a Profile>,
) -> Result<Vec<Plan<'a>>, Fault> {
    let mut plans: Vec<_> = columns
        .iter()
        .map(|column| Plan::new(scan.dialect, column, baseline))
        .collect();
    let needs_a_look =
        |plan: &&mut Plan| matches!(plan.method, Method::Numbers { .. } | Method::Labels { .. });
    measure(scan, plans.iter_mut().filter(needs_a_look).collect()).await?;
    let recentred = plans
        .iter_mut()
        .filter_map(|plan| plan.centre(scan.dialect).then_some(plan))
        .collect();
    measure(scan, recentred).await?;
    Ok(plans)
}

async fn measure<S: Session>(
    scan: &mut Scan<S>,
    mut plans: Vec<&mut Plan<'_>>,
) -> Result<(), Fault> {
    for group in plans.chunks_mut(scan.dialect.most_columns) {
        let mut inputs = Vec::new();
        let mut measures = Vec::new();
        for (i, plan) in group.iter().enumerate() {
            let x = format!("v{i}");
            inputs.push(format!("{} AS {x}", plan.value));
            measures.push(match plan.method {
                Method::Numbers { .. } => {
                    let finite = format!("CASE WHEN {} THEN {x} END", scan.dialect.is_finite(&x));
                    format!("count({finite}), min({finite}), max({finite})")
                }
                _ => {
                    let text = format!("nullif({x}, '')");
                    format!("count({x}), substr(min({text}), 1, 60), substr(max({text}), 1, 60)")
                }
            });
        }
        let row = scan
            .first_row(format!(
                "SELECT {} FROM {}",
                measures.join(", "),
                scan.rows(&inputs, "true")
            ))
            .await?;
        for (i, plan) in group.iter_mut().enumerate() {
            plan.record(&row, 3 * i)?;
        }
    }
    Ok(())
}

impl<'a> Plan<'a> {
    fn new(dialect: &Dialect, column: &'a SqlColumn, baseline: Option<&'a Profile>) -> Self {
        let baseline = baseline
            .and_then(|profile| profile.column(&column.name))
            .map(|column| &column.values);
        let (value, method) = match column.kind {
            Type::Number => {
                let origin = if let Some(Values::Numeric(numeric)) = baseline {
                    numeric.grid.origin
                } else {
                    0.0
                };
                numbers(dialect, column, origin)
            }
            Type::Text | Type::Label => {
                (dialect.text(&column.value), Method::Labels { only: None })
            }
            Type::Nested => (
                format!("CASE WHEN {} IS NOT NULL THEN 1 END", column.value),
                Method::Presence,
            ),
            Type::Instant | Type::Seconds | Type::Clock => (column.value.clone(), Method::Presence),
            Type::Skipped(reason) => (
                String::new(),
                Method::Settled(Values::Skipped {
                    reason: reason.into(),
                }),
            ),
        };
        Self {
            column,
            baseline,
            value,
            present: 0,
            method,
        }
    }

    /// Reads the column's count, least value and greatest value, which start at cell `first`.
    fn record(&mut self, row: &Row, first: usize) -> Result<(), Fault> {
        self.present = row.count(first)?;
        let ends = [first + 1, first + 2];
        let is_date_key = |i: &usize| row.number(*i).is_some_and(TimeNumbers::is_date_key);
        let may_be_dates = matches!(self.baseline, None | Some(Values::Temporal | Values::Empty));
        match &mut self.method {
            Method::Numbers { .. } if may_be_dates && ends.iter().all(is_date_key) => {
                self.method = Method::Presence
            }
            Method::Numbers { min, max, .. } => {
                [*min, *max] = ends.map(|i| row.number(i).unwrap_or(0.0) + 0.0)
            }
            _ if matches!(self.baseline, Some(Values::Categorical(_))) => {}
            _ if row.text(ends[0]).is_none() => self.method = Method::Settled(Values::Empty),
            // Dates kept as text would otherwise be new categories every day.
            _ if ends.iter().all(|&i| {
                row.text(i).is_some_and(|text| {
                    looks_like(text.trim().as_bytes()) == Kind::Time || is_date_key(&i)
                })
            }) =>
            {
                self.value = format!("nullif({}, '')", self.value);
                self.method = Method::Presence;
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives integers that doubles cannot tell apart an origin, and returns whether it did.
    fn centre(&mut self, dialect: &Dialect) -> bool {
        let origin = match (&self.method, self.baseline) {
            (_, Some(Values::Numeric(_))) => 0.0,
            (Method::Numbers { min, max, .. }, _) => {
                Grid::from_edges([*min, *max]).centred().origin
            }
            _ => 0.0,
        };
        if origin != 0.0 {
            (self.value, self.method) = numbers(dialect, self.column, origin);
        }
        origin != 0.0
    }
}

fn numbers(dialect: &Dialect, column: &SqlColumn, origin: f64) -> (String, Method) {
    let value = match origin {
        0.0 => dialect.as_double(&column.value),
        _ => dialect.as_double(&format!(
            "{} - CAST('{origin:.0}' AS {})",
            column.value, dialect.long_integer
        )),
    };
    (
        value,
        Method::Numbers {
            grid: Grid {
                origin,
                edges: Vec::new(),
            },
            min: 0.0,
            max: 0.0,
        },
    )
}
