//! Writes the pieces of a statement in one of the [`dialects`](super::dialects).

use crate::Grid;

/// In each template, `{0}`, `{1}` and `{2}` stand for its arguments.
pub(crate) struct Dialect {
    /// The most columns in one statement, under the limits on a select list and on an array.
    pub most_columns: usize,
    /// The most text that the columns of one statement may take. Several refuse over a million
    /// characters.
    pub most_text: usize,
    /// What goes round an identifier, and what is replaced inside it.
    pub quote: &'static str,
    pub escapes: &'static [(&'static str, &'static str)],
    /// Ends a subquery whose expressions should not be copied into each place that uses them.
    pub evaluate_once: &'static str,
    /// Casts.
    pub text: &'static str,
    pub double: &'static str,
    pub integer: &'static str,
    /// A type that holds any 64-bit integer.
    pub long_integer: &'static str,
    /// Text that casts to it.
    pub infinity: &'static str,
    /// A literal from `2024-01-05 10:00:00.000000`, in UTC.
    pub timestamp: &'static str,
    /// The whole quotient of two integers that are not negative.
    pub divide: &'static str,
    /// From 0 to 1.
    pub random: &'static str,
    /// Null for text that is no number.
    pub number_of_text: &'static str,
    /// Integers of 32 bits. That of null text is null.
    pub hash_of_text: &'static str,
    pub hash_of_number: &'static str,
    /// Seconds since 1970 of a date or a timestamp, as a double.
    pub seconds: &'static str,
    /// The instant of text such as `2024-01-05` or `2024-01-05 10:00:00+02:00`.
    pub iso_instant: &'static str,
    /// An array, from numbers with commas between.
    pub doubles: &'static str,
    pub search: Search,
    pub unnest: Unnest,
    pub sampler: Sampler,
}

/// How a number's bucket is found.
pub(crate) enum Search {
    /// `width_bucket` on the lower bound of every bucket, where NaN sorts last.
    LowerBounds,
    /// In an array of the edges, which is half the text.
    Edges {
        /// How many of the edges `{1}` the number `{0}` has reached. For a binary search, `{2}` lists
        /// its steps.
        reached: &'static str,
        /// The edge `{1}` of `{0}`, counted from 1.
        edge: &'static str,
    },
    /// Nested `CASE`s, where those are quicker than an array.
    Tree,
}

/// How a row becomes a row for each of its cells.
pub(crate) enum Unnest {
    SelectList,
    CrossJoin,
    /// By a join with a relation of the numbers `place`: that relation, and one of its items.
    Positions(&'static str, &'static str),
}

/// How the same rows are sampled each time.
pub(crate) enum Sampler {
    /// PostgreSQL's seeded `random()`.
    Seeded,
    /// By a hash of each row.
    Hashed {
        /// What a double and a text add to the arguments of `row`.
        number: &'static str,
        text: &'static str,
        row: &'static str,
        /// An integer below 2^53, from a row's hash and its number among equal rows.
        uniform: &'static str,
    },
}

/// Replaces `{0}`, `{1}` and so on in one pass, so that a `{1}` inside an argument stays as it is.
pub(crate) fn fill(template: &str, arguments: &[&str]) -> String {
    let mut pieces = template.split('{');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        let argument = piece
            .split_once('}')
            .and_then(|(number, rest)| Some((arguments.get(number.parse::<usize>().ok()?)?, rest)));
        match argument {
            Some((argument, rest)) => text + argument + rest,
            None => text + "{" + piece,
        }
    })
}

/// How a statement finds the bucket of one column's numbers.
pub(super) struct Bucketing {
    /// `expression AS name`, beside the column itself.
    pub input: Option<String>,
    /// The same, computed from the inputs, once, for `bucket` to use several times.
    pub search: Option<String>,
    /// 0 for minus infinity, then the grid's buckets, then infinity. NaN gives null or a higher
    /// number.
    pub bucket: String,
}

impl Dialect {
    pub fn quoted(&self, identifier: &str) -> String {
        let escape = |text: String, (from, to): &(&str, &str)| text.replace(from, to);
        let escaped = self.escapes.iter().fold(identifier.to_owned(), escape);
        format!("{0}{escaped}{0}", self.quote)
    }

    pub fn quoted_name(&self, parts: &[String]) -> String {
        let parts: Vec<_> = parts.iter().map(|part| self.quoted(part)).collect();
        parts.join(".")
    }

    pub fn text(&self, value: &str) -> String {
        fill(self.text, &[value])
    }

    pub fn as_double(&self, value: &str) -> String {
        fill(self.double, &[value])
    }

    pub fn as_integer(&self, value: &str) -> String {
        fill(self.integer, &[value])
    }

    /// A finite double, as a literal of that type.
    pub fn double(&self, value: f64) -> String {
        self.as_double(&format!("'{value:e}'"))
    }

    /// False for NaN too.
    pub fn is_finite(&self, x: &str) -> String {
        format!("abs({x}) < {}", self.as_double(self.infinity))
    }

    pub fn divide(&self, dividend: &str, divisor: &str) -> String {
        fill(self.divide, &[dividend, divisor])
    }

    pub fn number_of_text(&self, text: &str) -> String {
        fill(self.number_of_text, &[text])
    }

    pub fn hash_of_text(&self, text: &str) -> String {
        fill(self.hash_of_text, &[text])
    }

    pub fn hash_of_number(&self, number: &str) -> String {
        fill(self.hash_of_number, &[number])
    }

    pub fn seconds(&self, instant: &str) -> String {
        format!("({})", fill(self.seconds, &[instant]))
    }

    pub fn iso_instant(&self, text: &str) -> String {
        fill(self.iso_instant, &[text])
    }

    /// With an exponent, a literal is a double and not a decimal.
    fn doubles(&self, values: &[f64]) -> String {
        let values: Vec<_> = values.iter().map(|value| format!("{value:e}")).collect();
        fill(
            self.doubles,
            &[&values.join(",").replace("inf", "Infinity")],
        )
    }

    /// How many of the ascending `bounds` a number has reached; null for null. `array` is an
    /// expression for them.
    fn reached_in(&self, x: &str, bounds: &[f64], array: &str) -> String {
        match self.search {
            Search::LowerBounds => format!("width_bucket({x}, {array})"),
            Search::Edges { reached, .. } => {
                let steps = (0..=bounds.len().ilog2())
                    .rev()
                    .map(|power| (1 << power).to_string());
                let search = fill(reached, &[x, array, &steps.collect::<Vec<_>>().join(", ")]);
                format!("CASE WHEN {} THEN {search} END", self.is_finite(x))
            }
            Search::Tree => {
                let tree = tree(x, bounds, 0, &|reached| reached.to_string());
                format!("CASE WHEN {x} IS NOT NULL THEN {tree} END")
            }
        }
    }

    /// The same for bounds, at least one, that are used nowhere else.
    pub(super) fn reached(&self, x: &str, bounds: &[f64]) -> String {
        self.reached_in(x, bounds, &self.doubles(bounds))
    }

    /// For the input `x`. Its own inputs are named after that.
    pub(super) fn bucketing(&self, x: &str, grid: &Grid) -> Bucketing {
        let array = format!("{x}_bounds");
        let reached = format!("{x}_reached");
        // An array may not be empty. No number is in a grid without edges.
        let edges = if grid.edges.is_empty() {
            &[f64::MAX][..]
        } else {
            &grid.edges
        };
        let with_infinities = |finite: String| {
            let infinity = self.as_double(self.infinity);
            format!(
                "CASE WHEN {} THEN {finite} WHEN {x} = -{infinity} THEN 0 WHEN {x} = {infinity} THEN {} END",
                self.is_finite(x),
                grid.buckets() + 1
            )
        };
        let (bounds, bucket) = match self.search {
            Search::LowerBounds => {
                let bounds = [
                    &[f64::MIN],
                    &grid.lower_bounds()[..],
                    &[f64::INFINITY, f64::NAN],
                ];
                (bounds.concat(), reached.clone())
            }
            Search::Edges { edge, .. } => {
                let edge = fill(edge, &[&array, &reached]);
                let finite = format!(
                    "CASE WHEN {reached} = 0 THEN 1 WHEN {edge} = {x} THEN 2 * {reached} ELSE 2 * {reached} + 1 END"
                );
                (edges.to_vec(), with_infinities(finite))
            }
            Search::Tree => {
                let leaf = |reached: usize| match reached.checked_sub(1) {
                    None => "1".to_owned(),
                    Some(last) => {
                        format!("{} + CAST({x} > {:e} AS integer)", 2 * reached, edges[last])
                    }
                };
                return Bucketing {
                    input: None,
                    search: None,
                    bucket: with_infinities(tree(x, edges, 0, &leaf)),
                };
            }
        };
        Bucketing {
            input: Some(format!("{} AS {array}", self.doubles(&bounds))),
            search: Some(format!(
                "{} AS {reached}",
                self.reached_in(x, &bounds, &array)
            )),
            bucket,
        }
    }

    /// Turns each of `rows` into a row for each position of the named arrays; a shorter one gives
    /// nulls.
    pub fn unnest(&self, rows: &str, arrays: &[(&str, &[String])]) -> String {
        let each = |write: &dyn Fn(&str, &[String]) -> String| {
            let written: Vec<_> = arrays
                .iter()
                .map(|(name, items)| write(name, items))
                .collect();
            written.join(", ")
        };
        let query = match self.unnest {
            Unnest::SelectList => {
                let columns =
                    each(&|name, items| format!("unnest(ARRAY[{}]) AS {name}", items.join(", ")));
                format!("SELECT {columns} FROM {rows}")
            }
            Unnest::CrossJoin => {
                let names = each(&|name, _| name.to_owned());
                let arrays = each(&|_, items| format!("ARRAY[{}]", items.join(", ")));
                format!("SELECT {names} FROM {rows} CROSS JOIN UNNEST({arrays}) AS u ({names})")
            }
            Unnest::Positions(relation, item) => {
                let columns = each(&|name, items| {
                    let cases = items.iter().enumerate();
                    let cases: String = cases
                        .map(|(at, item)| format!(" WHEN {at} THEN {item}"))
                        .collect();
                    format!("CASE place{cases} END AS {name}")
                });
                let count = arrays
                    .iter()
                    .map(|(_, items)| items.len())
                    .max()
                    .unwrap_or(0);
                let places: Vec<_> = (0..count)
                    .map(|at| fill(item, &[&at.to_string()]))
                    .collect();
                let relation = fill(relation, &[&places.join(", ")]);
                format!("SELECT {columns} FROM {rows} CROSS JOIN {relation}")
            }
        };
        format!("({query}) AS cells")
    }
}

/// A binary search among `bounds`, which follow `before` others. It ends in `leaf` of how many `x`
/// has reached.
fn tree(x: &str, bounds: &[f64], before: usize, leaf: &dyn Fn(usize) -> String) -> String {
    let (lower, [middle, upper @ ..]) = bounds.split_at(bounds.len() / 2) else {
        return leaf(before);
    };
    format!(
        "CASE WHEN {x} < {middle:e} THEN {} ELSE {} END",
        tree(x, lower, before, leaf),
        tree(x, upper, before + lower.len() + 1, leaf)
    )
}

pub(super) fn is_among(value: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    if items.is_empty() {
        "false".into()
    } else {
        format!("{value} IN ({})", items.join(", "))
    }
}
