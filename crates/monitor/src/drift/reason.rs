//! What moved in a column, as typed evidence, and the words for it.

use dataforge_domain::text::{code, one_line};
use serde::{Deserialize, Serialize};

use super::words::{contrast, number, percent};

/// Who will read a reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wording {
    /// With category labels and raw values: for the terminal and local reports.
    Full,
    /// Shares and ratios only: for incidents, messages and prompts.
    Private,
}

/// The rows in which one column has one value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub column: String,
    /// A raw label or number. `None` when only its hash is known.
    pub value: Option<String>,
    /// Of the current rows; for a segment that stopped, of the reference's.
    pub share: f64,
}

impl Segment {
    /// As it may be stored in an incident.
    pub fn shown(&self, wording: Wording) -> Self {
        Self {
            column: self.column.clone(),
            value: (self.value.as_deref().filter(|_| wording == Wording::Full)).map(one_line),
            share: (self.share * 1e4).round() / 1e4,
        }
    }

    /// A sentence in Markdown, for a segment whose value was withheld.
    pub fn how_to_see(&self) -> String {
        format!(
            "To see which value of {} it is, list that column in `segments`, or run `dataforge drift`.",
            code(&self.column)
        )
    }

    /// Follows "rows" or a finding: `where carrier = "US"`.
    pub fn describe(&self, wording: Wording) -> String {
        let column = one_line(&self.column);
        match (&self.value, wording) {
            (Some(value), Wording::Full) => format!("where {column} = \"{}\"", one_line(value)),
            _ => format!("where {column} has one particular value"),
        }
    }
}

/// `was` is the reference's figure and `now` the current data's. A null share is of all rows, and
/// every other share is of the non-null ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Reason {
    Missing,
    /// The kinds of value, not the source's type names, which can quote data.
    Retyped {
        was: String,
        now: String,
    },
    WentNull {
        was: f64,
    },
    Nulls {
        was: f64,
        now: f64,
    },
    Infinite {
        was: f64,
        now: f64,
    },
    /// The values look like the reference's times `factor`, which is negative if the sign flipped.
    Scaled {
        factor: f64,
        median_was: f64,
        median_now: f64,
    },
    /// The median moved, by `deviations` of the reference's spread.
    Shifted {
        deviations: f64,
        median_was: f64,
        median_now: f64,
    },
    /// The distance from the 10th to the 90th percentile changed by `factor`.
    Spread {
        factor: f64,
    },
    /// The share of values beyond `edge`: above it if `upper`, else below.
    Tail {
        upper: bool,
        edge: f64,
        was: f64,
        now: f64,
    },
    /// `share` of the values lie far outside the reference's range, from `min` to `max`.
    OutOfRange {
        share: f64,
        min: f64,
        max: f64,
    },
    ValueShare {
        value: f64,
        was: f64,
        now: f64,
        /// The value is now an end of the column, and the reference had rows beyond it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_limit: bool,
    },
    /// Values inside the reference's range that it never holds, such as fractions among counts.
    NewValues {
        was: f64,
        now: f64,
    },
    CategoryShare {
        label: String,
        was: f64,
        now: f64,
    },
    /// Rows in categories that the reference lacks. `was` is the share to expect.
    NewCategories {
        commonest: Option<String>,
        was: f64,
        now: f64,
        /// Many of them are known labels in another case, or with other spaces or punctuation.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_respelled: bool,
    },
    /// Rows outside the common categories.
    RareCategories {
        was: f64,
        now: f64,
    },
    Psi {
        psi: f64,
        threshold: f64,
    },
    Ks {
        statistic: f64,
        p_value: f64,
    },
    /// These hold in one segment, of whose rows their shares are, and not in the other rows.
    InSegment {
        segment: Segment,
        reasons: Vec<Reason>,
    },
    /// No rows of a segment arrived. It is told on the segment's own column.
    Stopped {
        segment: Segment,
    },
    /// The column's links with `partners`, the closest first, have `lost` this share of their
    /// strength: about the share of rows on which its values are misplaced.
    Unrelated {
        partners: Vec<String>,
        lost: f64,
    },
}

impl Reason {
    /// Identifies the fault without its measurements, so it stays put while the fault lasts.
    /// Stored evidence holds these: never rename one.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Retyped { .. } => "type",
            Self::WentNull { .. } => "all_null",
            Self::Nulls { .. } => "null",
            Self::Infinite { .. } => "infinite",
            // One fault can be told best as any of these from one day to the next.
            Self::Scaled { .. }
            | Self::Shifted { .. }
            | Self::Spread { .. }
            | Self::Tail { .. }
            | Self::Psi { .. }
            | Self::Ks { .. } => "shift",
            Self::OutOfRange { .. } => "out_of_range",
            Self::ValueShare { .. } => "value_share",
            Self::NewValues { .. } => "new_value",
            Self::CategoryShare { .. } | Self::RareCategories { .. } => "category_share",
            Self::NewCategories { .. } => "new_category",
            Self::InSegment { reasons, .. } => reasons.first().map_or("shift", Self::code),
            Self::Stopped { .. } => "segment_stopped",
            Self::Unrelated { .. } => "relation",
        }
    }

    /// The segment that this is about, if any.
    pub fn segment(&self) -> Option<&Segment> {
        match self {
            Self::InSegment { segment, .. } | Self::Stopped { segment } => Some(segment),
            _ => None,
        }
    }

    /// One clause, with no control characters.
    pub fn describe(&self, wording: Wording) -> String {
        self.describe_with(wording, wording)
    }

    /// The same, with a wording of its own for the value of a segment, which is another column's.
    pub fn describe_with(&self, wording: Wording, of_segment: Wording) -> String {
        let pick = |full: String, private: &str| match wording {
            Wording::Full => full,
            Wording::Private => private.to_owned(),
        };
        let moved = |what: &str, was: &f64, now: &f64| {
            format!("{} {what}, was {}", percent(*now), percent(*was))
        };
        let medians = |was: &f64, now: &f64| {
            let (was, now) = contrast(*was, *now);
            if was == now {
                String::new()
            } else {
                pick(format!(" (median {now}, was {was})"), "")
            }
        };
        let quoted = |label: &str| format!("\"{}\"", one_line(label));
        match self {
            Self::InSegment { segment, reasons } => {
                let words: Vec<_> = reasons
                    .iter()
                    .map(|reason| reason.describe(wording))
                    .collect();
                format!(
                    "{}, {} ({} of rows)",
                    words.join(", and "),
                    segment.describe(of_segment),
                    percent(segment.share)
                )
            }
            Self::Stopped { segment } => format!(
                "rows {} have stopped arriving, and were {} of all",
                segment.describe(of_segment),
                percent(segment.share)
            ),
            Self::Unrelated { partners, lost } => {
                let partners: Vec<_> = partners.iter().map(|name| one_line(name)).collect();
                let rows = match *lost {
                    ..0.9 => format!(
                        " in about {} of rows",
                        percent((lost * 10.0).round() / 10.0)
                    ),
                    _ => String::new(),
                };
                format!("no longer follows {}{rows}", partners.join(" or "))
            }
            Self::Missing => "the column is missing".into(),
            Self::Retyped { was, now } => format!("holds {now}, was {was}"),
            Self::WentNull { was } => moved("null", was, &1.0),
            Self::Nulls { was, now } => moved("null", was, now),
            Self::Infinite { was, now } => moved("infinite", was, now),
            Self::Scaled {
                factor,
                median_was,
                median_now,
            } => {
                let size = format!("about {}", times(factor.abs(), "larger", "smaller"));
                let change = match *factor {
                    0.0.. => format!("values are {size}"),
                    -1.2..-0.8 => "values have changed sign".into(),
                    _ => format!("values have changed sign and are {size}"),
                };
                change + &medians(median_was, median_now)
            }
            Self::Shifted {
                deviations,
                median_was,
                median_now,
            } => {
                let way = if *deviations > 0.0 { "higher" } else { "lower" };
                let size = number(deviations.abs(), 2);
                format!(
                    "values are about {size} standard deviations {way}{}",
                    medians(median_was, median_now)
                )
            }
            Self::Spread { factor } => format!(
                "the spread is about {}",
                times(*factor, "wider", "narrower")
            ),
            Self::Tail {
                upper,
                edge,
                was,
                now,
            } => {
                let (side, end) = if *upper {
                    ("above", "high")
                } else {
                    ("below", "low")
                };
                let place = pick(
                    format!("{side} {}", number(*edge, 6)),
                    &format!("at the {end} end"),
                );
                moved(&format!("of values are {place}"), was, now)
            }
            Self::OutOfRange { share, min, max } => {
                let (min, max) = contrast(*min, *max);
                let range = pick(format!(" ({min} to {max})"), "");
                format!(
                    "{} of values are far outside the reference's range{range}",
                    percent(*share)
                )
            }
            Self::ValueShare {
                value,
                was,
                now,
                is_limit,
            } => {
                let value = pick(number(*value, 8), "one particular value");
                let share = moved(&format!("of values are {value}"), was, now);
                share
                    + if *is_limit {
                        ", and none lies beyond"
                    } else {
                        ""
                    }
            }
            Self::NewValues { was, now } => {
                expected("are ones that the reference never holds", *was, *now)
            }
            Self::CategoryShare { label, was, now } => moved(
                &format!(
                    "of values are {}",
                    pick(quoted(label), "one particular category")
                ),
                was,
                now,
            ),
            Self::NewCategories {
                commonest,
                was,
                now,
                ..
            } => {
                let example = commonest
                    .as_ref()
                    .map(|label| pick(format!(", such as {}", quoted(label)), ""));
                expected(
                    &format!("are new categories{}", example.unwrap_or_default()),
                    *was,
                    *now,
                )
            }
            Self::RareCategories { was, now } => moved("of values are rare categories", was, now),
            Self::Psi { psi, threshold } => {
                format!(
                    "the distribution has changed: PSI {} is above {threshold}",
                    number(*psi, 3)
                )
            }
            Self::Ks { statistic, p_value } => {
                format!(
                    "KS statistic {} has p-value {}, below 0.05",
                    number(*statistic, 3),
                    number(*p_value, 2)
                )
            }
        }
    }
}

fn expected(what: &str, was: f64, now: f64) -> String {
    let usual = if was < 0.005 {
        String::new()
    } else {
        format!(" ({} would be usual)", percent(was))
    };
    format!("{} of values {what}{usual}", percent(now))
}

/// "100 times larger": an estimate, so two digits, and a power of ten when it is that close.
fn times(factor: f64, more: &str, less: &str) -> String {
    let (size, way) = if factor >= 1.0 {
        (factor, more)
    } else {
        (factor.recip(), less)
    };
    let decades = size.log10();
    let near_decade = decades > 0.5 && (decades - decades.round()).abs() < 0.05;
    let size = if near_decade {
        10f64.powf(decades.round())
    } else {
        format!("{size:.1e}").parse().unwrap_or(size)
    };
    format!("{} times {way}", number(size, 2))
}
