//! One share of a column followed through time: the share that moved, or else a telling one.

use std::collections::BTreeMap;

use dataforge_adapters::{Bucket, Column, History, Profile, Values};
use jiff::Timestamp;
use ndarray::Array1;

use crate::{
    domain::text::one_line,
    monitor::drift::{ColumnComparison, Reason, Share, words::number},
};

const DAY: i64 = 24 * 3600;
/// 1970-01-05: weeks start on a Monday.
const FIRST_MONDAY: i64 = 4 * DAY;

pub struct Trend {
    /// Such as "Share null, by day".
    pub title: String,
    pub reference: Vec<Point>,
    pub current: Vec<Point>,
}

pub struct Point {
    pub time: String,
    pub share: Share,
}

/// The rows that are followed. Edges are edges of the reference's history.
enum Set {
    Null,
    One(Bucket),
    /// Categories that the reference lacks: these, which have buckets of their own, and the rest.
    New(Vec<u64>),
    Above(f64),
    AtMost(f64),
    Between(f64, f64),
}

impl Trend {
    pub fn of(
        reference: &Profile,
        current: &Profile,
        sides: [Option<&Column>; 2],
        verdict: &ColumnComparison,
    ) -> Option<Self> {
        let step = reference
            .periods
            .as_ref()?
            .step
            .max(current.periods.as_ref()?.step)
            .as_secs();
        let before = sides[0]?;
        let after = sides[1]?;
        let mut sets = verdict
            .reasons
            .iter()
            .filter_map(|reason| moved(reason, before, after))
            .chain(fallback_sets(before));
        let unit = match step / DAY {
            0 => "hour".into(),
            1 => "day".into(),
            7 => "week".into(),
            days => format!("{} weeks", days / 7),
        };
        sets.find_map(|(set, words)| {
            let reference = set.follow(reference, before, step)?;
            let current = set.follow(current, after, step)?;
            (reference.len() > 1).then(|| Self {
                title: format!("Share {words}, by {unit}"),
                reference,
                current,
            })
        })
    }
}

fn moved(reason: &Reason, before: &Column, after: &Column) -> Option<(Set, String)> {
    match (reason, &before.values, &after.values) {
        (Reason::Nulls { .. } | Reason::WentNull { .. }, ..) => Some((Set::Null, "null".into())),
        (Reason::NewCategories { .. }, Values::Categorical(known), Values::Categorical(labels)) => {
            let keys = labels
                .top
                .iter()
                .map(|category| category.key)
                .filter(|&key| known.count(key) == Some(0));
            Some((Set::New(keys.collect()), "in new categories".into()))
        }
        (Reason::CategoryShare { label, .. }, _, Values::Categorical(labels)) => {
            let key = labels
                .top
                .iter()
                .find(|category| category.label == *label)?
                .key;
            Some((
                Set::One(Bucket::Category(key)),
                format!("that is \"{}\"", one_line(label)),
            ))
        }
        (_, Values::Numeric(numbers), Values::Numeric(now)) => {
            let origin = numbers.grid.origin;
            let shown = |edge: f64| number(edge + origin, 6);
            let above = |edge| (Set::Above(edge), format!("above {}", shown(edge)));
            let at_most = |edge| (Set::AtMost(edge), format!("at or below {}", shown(edge)));
            match *reason {
                // A value that the history does not follow shows in the tail that it joins.
                Reason::ValueShare { value, .. } => {
                    let (value, bucket) = (value - origin, Bucket::Equal(value - origin));
                    let followed = numbers.equal(value) == 0
                        || before.history.as_ref()?.buckets.contains(&bucket);
                    let edges = History::QUANTILES.map(|share| numbers.quantile(share));
                    match edges.into_iter().rfind(|&edge| edge < value) {
                        _ if followed => {
                            Some((Set::One(bucket), format!("equal to {}", shown(value))))
                        }
                        Some(edge) if value > numbers.quantile(0.5) => Some(above(edge)),
                        _ => edges.into_iter().find(|&edge| edge >= value).map(at_most),
                    }
                }
                Reason::Tail {
                    upper: true, edge, ..
                } => Some(above(edge - origin)),
                Reason::Tail { edge, .. } => Some(at_most(edge - origin)),
                Reason::OutOfRange { .. } => {
                    let (below, beyond) = now.outside(numbers);
                    Some(if below > beyond {
                        at_most(numbers.quantile(0.01))
                    } else {
                        above(numbers.quantile(0.99))
                    })
                }
                Reason::Spread { .. } => {
                    let low = numbers.quantile(0.25);
                    let high = numbers.quantile(0.75);
                    (low < high).then(|| {
                        (
                            Set::Between(low, high),
                            format!("between {} and {}", shown(low), shown(high)),
                        )
                    })
                }
                _ => None,
            }
        }
        _ => None,
    }
}

/// Sets to fall back on, the most telling first.
fn fallback_sets(before: &Column) -> impl Iterator<Item = (Set, String)> {
    let values = match &before.values {
        Values::Numeric(numbers) => {
            let median = numbers.quantile(0.5);
            let shown = number(median + numbers.grid.origin, 6);
            Some(if median < numbers.max {
                (
                    Set::Above(median),
                    format!("above the reference's median of {shown}"),
                )
            } else {
                (Set::One(Bucket::Equal(median)), format!("equal to {shown}"))
            })
        }
        Values::Categorical(labels) => (labels.top.first()).map(|first| {
            (
                Set::One(Bucket::Category(first.key)),
                format!("that is \"{}\"", one_line(&first.label)),
            )
        }),
        _ => None,
    };
    values.into_iter().chain([(Set::Null, "null".into())])
}

impl Set {
    /// The share in each `step` of one side, or `None` if its history does not tell.
    fn follow(&self, side: &Profile, column: &Column, step: i64) -> Option<Vec<Point>> {
        let periods = side.periods.as_ref()?;
        let all = Array1::from(periods.rows.clone());
        let (hits, rows) = match (self, &column.history) {
            (Self::Null, None) => (column.nulls == column.rows).then(|| (all.clone(), all))?,
            (Self::Null, Some(history)) => (history.of(Bucket::Null)?, all),
            (_, history) => (
                self.hits(history.as_ref()?, &column.values)?,
                history.as_ref()?.present(),
            ),
        };
        let mut sums: BTreeMap<i64, Share> = BTreeMap::new();
        for ((start, hits), rows) in periods
            .starts
            .iter()
            .zip(hits)
            .zip(rows)
            .filter(|(_, rows)| *rows > 0)
        {
            let sum = sums
                .entry(start.as_second() - (start.as_second() - FIRST_MONDAY).rem_euclid(step))
                .or_default();
            *sum = Share {
                hits: sum.hits + hits as f64,
                rows: sum.rows + rows as f64,
            };
        }
        let spelling = if step < DAY {
            "%Y-%m-%d %H:%M"
        } else {
            "%Y-%m-%d"
        };
        let point = |(start, share)| {
            Some(Point {
                time: Timestamp::from_second(start)
                    .ok()?
                    .strftime(spelling)
                    .to_string(),
                share,
            })
        };
        sums.into_iter().map(point).collect()
    }

    fn hits(&self, history: &History, values: &Values) -> Option<Array1<u64>> {
        match *self {
            Self::Null => history.of(Bucket::Null),
            Self::Above(edge) => Some(history.present() - history.at_most(edge)?),
            Self::AtMost(edge) => history.at_most(edge),
            Self::Between(low, high) => Some(history.at_most(high)? - history.at_most(low)?),
            Self::New(ref keys) => {
                let named = keys
                    .iter()
                    .filter_map(|&key| history.of(Bucket::Category(key)));
                Some(named.fold(history.of(Bucket::Unseen)?, |sum, rows| sum + rows))
            }
            Self::One(bucket) => history.of(bucket).or_else(|| {
                let never = match (bucket, values) {
                    (Bucket::Equal(value), Values::Numeric(numbers)) => numbers.equal(value) == 0,
                    (Bucket::Category(key), Values::Categorical(labels)) => {
                        labels.count(key) == Some(0)
                    }
                    _ => false,
                };
                never.then(|| Array1::zeros(history.counts.nrows()))
            }),
        }
    }
}
