//! What a drifted column looks like, and what to do about it. No wording here names a value.

use serde::{Deserialize, Serialize};

use super::Reason;

/// A column is stuck when one value holds this share of it, whatever it held before.
const NEARLY_ALL: f64 = 0.98;
/// A value that held less than this share was no default before.
const UNCOMMON: f64 = 0.02;
/// No two units in common use are closer than this factor.
const LEAST_UNIT_FACTOR: f64 = 1.5;

/// Ordered from the most telling to the least. Stored evidence holds these: never rename one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Diagnosis {
    MissingColumn,
    TypeChange,
    Nulls,
    SignChange,
    UnitChange,
    Clipping,
    StuckValue,
    LostLabels,
    InvalidValues,
    MisplacedValues,
    StoppedSegment,
    /// The values moved with no sign of breakage, as they do when the world changes.
    Shift,
}

impl Diagnosis {
    /// The most telling one that the reasons of a column support. `None` when there are none.
    pub fn of(reasons: &[Reason]) -> Option<Self> {
        let each = reasons.iter().map(Self::of_one);
        let pairs = reasons.windows(2).filter_map(Self::of_two);
        each.chain(pairs).min()
    }

    fn of_two(reasons: &[Reason]) -> Option<Self> {
        match *reasons {
            // An offset and a factor together, as from Fahrenheit to Celsius.
            [
                Reason::Shifted { deviations, .. },
                Reason::Spread { factor },
            ] if deviations.abs() >= 2.5 || factor.max(factor.recip()) >= 10.0 => {
                Some(Self::UnitChange)
            }
            // The nulls were filled in.
            [
                Reason::Nulls { now: 0.0, .. },
                Reason::NewCategories { .. } | Reason::ValueShare { .. },
            ] => Some(Self::StuckValue),
            _ => None,
        }
    }

    fn of_one(reason: &Reason) -> Self {
        match *reason {
            Reason::InSegment { ref reasons, .. } => Self::of(reasons).unwrap_or(Self::Shift),
            Reason::Stopped { .. } => Self::StoppedSegment,
            Reason::Unrelated { .. } => Self::MisplacedValues,
            Reason::Missing => Self::MissingColumn,
            Reason::Retyped { .. } => Self::TypeChange,
            Reason::WentNull { .. } => Self::Nulls,
            Reason::Nulls { was, now } if now > was => Self::Nulls,
            Reason::Scaled { factor, .. } if factor < 0.0 => Self::SignChange,
            Reason::Scaled { factor, .. } if factor.max(factor.recip()) >= LEAST_UNIT_FACTOR => {
                Self::UnitChange
            }
            Reason::Infinite { was, now } if now > was => Self::InvalidValues,
            Reason::OutOfRange { .. } | Reason::NewValues { .. } => Self::InvalidValues,
            Reason::ValueShare { is_limit: true, .. } => Self::Clipping,
            Reason::ValueShare { was, now, .. } if was < UNCOMMON && now > 5.0 * was => {
                Self::StuckValue
            }
            Reason::ValueShare { was, now, .. } | Reason::CategoryShare { was, now, .. } => {
                Self::of_share(was, now)
            }
            // A few new labels beside the old ones are growth.
            Reason::NewCategories {
                was,
                now,
                is_respelled,
                ..
            } if is_respelled || now - was >= 0.25 => Self::LostLabels,
            Reason::Nulls { .. }
            | Reason::Infinite { .. }
            | Reason::Scaled { .. }
            | Reason::Shifted { .. }
            | Reason::Spread { .. }
            | Reason::Tail { .. }
            | Reason::NewCategories { .. }
            | Reason::RareCategories { .. }
            | Reason::Psi { .. }
            | Reason::Ks { .. } => Self::Shift,
        }
    }

    /// For the share of one label, or of one value that is common enough to be a code.
    fn of_share(was: f64, now: f64) -> Self {
        if now == 0.0 {
            Self::LostLabels
        } else if now > was && (now >= NEARLY_ALL || now >= 0.4 && now >= 4.0 * was) {
            Self::StuckValue
        } else {
            Self::Shift
        }
    }

    /// Whether a pipeline, rather than the world, is the likely cause.
    pub fn is_breakage(self) -> bool {
        self != Self::Shift
    }

    /// Completes "It looks like".
    pub fn looks_like(self) -> &'static str {
        match self {
            Self::MissingColumn => "a dropped or renamed column",
            Self::TypeChange => "a change of type",
            Self::Nulls => "missing values",
            Self::SignChange => "a change of sign",
            Self::UnitChange => "a change of unit",
            Self::LostLabels => "lost or renamed labels",
            Self::Clipping => "clipping",
            Self::StuckValue => "a stuck or default value",
            Self::InvalidValues => "invalid values",
            Self::MisplacedValues => "values on the wrong rows",
            Self::StoppedSegment => "a segment that stopped arriving",
            Self::Shift => "a plain shift",
        }
    }

    /// A sentence.
    pub fn next_step(self) -> &'static str {
        match self {
            Self::MissingColumn => "Look for a migration or query that dropped or renamed it.",
            Self::TypeChange => "Look for a changed cast, parser or export format.",
            Self::Nulls => "Look for a join that misses, or a source that stopped sending it.",
            Self::SignChange => "Look for a reversed subtraction or a changed sign convention.",
            Self::UnitChange => "Ask its producer whether the unit, currency or scaling changed.",
            Self::LostLabels => "Compare its labels with the producer's list or look-up table.",
            Self::Clipping => "Look for a new cap, a narrower type or a saturated sensor.",
            Self::StuckValue => "Look for a frozen feed, or a default that fills in for failures.",
            Self::InvalidValues => "Find the rows that hold them, and the job that wrote those.",
            Self::MisplacedValues => "Look for a join on the wrong key, or a column sorted alone.",
            Self::StoppedSegment => "Look for a producer that is down, or a new filter.",
            Self::Shift => "Check whether the population changed, and whether the model copes.",
        }
    }
}
