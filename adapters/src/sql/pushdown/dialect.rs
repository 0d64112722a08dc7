//! Everything in which the SQL of one database differs from another's.

use crate::Grid;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Postgres,
    Trino,
}

impl Dialect {
    /// The most columns in one statement, under the limits on a select list and on an array.
    pub fn most_columns(self) -> usize {
        match self {
            Self::Postgres => 400,
            Self::Trino => 100,
        }
    }

    /// The most text that the columns of one statement may take. Trino refuses over a million
    /// characters.
    pub fn most_text(self) -> usize {
        match self {
            Self::Postgres => 16_000_000,
            Self::Trino => 950_000,
        }
    }

    /// Ends a subquery whose expressions should not be copied into each place that uses them.
    pub fn evaluate_once(self) -> &'static str {
        match self {
            // Without the quotes the planner sees a cast, and rules out parallel workers.
            Self::Postgres => " OFFSET '0'",
            Self::Trino => "",
        }
    }

    pub fn text(self, value: &str) -> String {
        match self {
            Self::Postgres => format!("CAST({value} AS text) COLLATE \"C\""),
            Self::Trino => format!("CAST({value} AS varchar)"),
        }
    }

    /// Null for text that is no number.
    pub fn number_of_text(self, text: &str) -> String {
        match self {
            Self::Postgres => format!(
                "CASE WHEN {text} ~ '^ *-?[0-9]{{1,30}}([.][0-9]{{1,30}})? *$' \
                 THEN CAST({text} AS numeric) END"
            ),
            Self::Trino => format!("try_cast(trim({text}) AS decimal(38, 16))"),
        }
    }

    /// An integer of 32 bits.
    pub fn hash_of_text(self, text: &str) -> String {
        match self {
            Self::Postgres => format!("hashtext({text})"),
            Self::Trino => format!("crc32(to_utf8({text}))"),
        }
    }

    pub fn hash_of_number(self, number: &str) -> String {
        match self {
            Self::Postgres => format!("hashfloat8({number})"),
            Self::Trino => format!("crc32(to_ieee754_64({number}))"),
        }
    }

    /// Seconds since 1970 of a date or a timestamp.
    pub fn seconds(self, instant: &str) -> String {
        match self {
            Self::Postgres => format!("date_part('epoch', {instant})"),
            Self::Trino => format!("to_unixtime(CAST({instant} AS timestamp(6) with time zone))"),
        }
    }

    /// The instant of text such as `2024-01-05` or `2024-01-05 10:00:00+02:00`.
    pub fn iso_instant(self, text: &str) -> String {
        match self {
            Self::Postgres => format!("CAST({text} AS timestamptz)"),
            Self::Trino => {
                format!(
                    "CAST(replace(replace({text}, 'UTC', 'Z'), 'T', ' ') AS timestamp(6) with time zone)"
                )
            }
        }
    }

    /// An array of doubles. Trino refuses a long `ARRAY[…]`.
    pub fn doubles(self, values: impl IntoIterator<Item = f64>) -> String {
        let values = values
            .into_iter()
            .map(|value| format!("{value:?}"))
            .collect::<Vec<_>>()
            .join(",");
        match self {
            Self::Postgres => format!(
                "CAST('{{{}}}' AS float8[])",
                values.replace("inf", "Infinity")
            ),
            Self::Trino => format!("CAST(JSON '[{values}]' AS array(double))"),
        }
    }

    /// The array that [`Dialect::search`] needs for a grid.
    pub fn bounds(self, grid: &Grid) -> String {
        match self {
            // PostgreSQL sorts NaN last.
            Self::Postgres => self.doubles(
                [f64::MIN]
                    .into_iter()
                    .chain(grid.lower_bounds())
                    .chain([f64::INFINITY, f64::NAN]),
            ),
            // Half the text of the lower bounds. Trino refuses an empty array; no number is in that
            // grid.
            Self::Trino if grid.edges.is_empty() => self.doubles([f64::MAX]),
            Self::Trino => self.doubles(grid.edges.iter().copied()),
        }
    }

    /// How many of the bounds a number has reached. Trino refuses to look for NaN.
    pub fn search(self, x: &str, bounds: &str) -> String {
        match self {
            Self::Postgres => format!("width_bucket({x}, {bounds})"),
            Self::Trino => format!("width_bucket(IF(is_finite({x}), {x}), {bounds})"),
        }
    }

    /// 0 for minus infinity, then the grid's buckets, then infinity. NaN gives null or a higher
    /// number.
    pub fn bucket(self, x: &str, bounds: &str, reached: &str, grid: &Grid) -> String {
        match self {
            Self::Postgres => reached.to_owned(),
            Self::Trino => format!(
                "CASE WHEN {reached} > 0 THEN 2 * {reached} + IF({bounds}[{reached}] = {x}, 0, 1) \
                 WHEN {reached} = 0 THEN 1 WHEN {x} < 0 THEN 0 WHEN {x} > 0 THEN {} END",
                grid.buckets() + 1
            ),
        }
    }

    /// Turns each of `rows` into a row for each position of the named arrays; a shorter one gives
    /// nulls.
    pub fn unnest(self, rows: &str, arrays: &[(&str, &[String])]) -> String {
        let names = arrays.iter().map(|(name, _)| *name);
        let arrays = arrays
            .iter()
            .map(|(_, items)| format!("ARRAY[{}]", items.join(", ")));
        let query = match self {
            Self::Postgres => {
                let columns = arrays
                    .zip(names)
                    .map(|(array, name)| format!("unnest({array}) AS {name}"));
                format!(
                    "SELECT {} FROM {rows}",
                    columns.collect::<Vec<_>>().join(", ")
                )
            }
            Self::Trino => {
                let (names, arrays) = (
                    names.collect::<Vec<_>>().join(", "),
                    arrays.collect::<Vec<_>>().join(", "),
                );
                format!("SELECT {names} FROM {rows} CROSS JOIN UNNEST({arrays}) AS u ({names})")
            }
        };
        format!("({query}) AS cells")
    }
}

/// A finite double, as a literal of that type in either dialect.
pub(super) fn double(value: f64) -> String {
    as_double(&format!("'{value:e}'"))
}

pub(super) fn as_double(value: &str) -> String {
    format!("CAST({value} AS double precision)")
}

/// False for NaN too.
pub(super) fn is_finite(x: &str) -> String {
    format!("abs({x}) < {}", as_double("'Infinity'"))
}

pub(super) fn is_among(value: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    if items.is_empty() {
        "false".into()
    } else {
        format!("{value} IN ({})", items.join(", "))
    }
}
