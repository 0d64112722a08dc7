//! How sure a correction is, and the route that follows from that.

use std::fmt;

use serde::{Deserialize, Serialize};

pub const AUTOMATIC: f64 = 0.85;
pub const WORTH_ASKING: f64 = 0.70;
/// The most that a correction which needs a person can score.
const SUPERVISED: f64 = 0.84;
const PER_REJECTION: f64 = 0.04;
const REJECTIONS_COUNTED: usize = 8;

/// Each from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Factors {
    /// How plainly the code says it, and of which dataset.
    pub clarity: f64,
    pub source_quality: f64,
    /// The harm if it is wrong. Unlike the others, more is worse.
    pub risk: f64,
    pub reversibility: f64,
}

impl Factors {
    pub const fn new(clarity: f64, source_quality: f64, risk: f64, reversibility: f64) -> Self {
        Self {
            clarity,
            source_quality,
            risk,
            reversibility,
        }
    }

    pub fn score(self, needs_person: bool, rejections: usize) -> f64 {
        let mean = 0.3 * self.clarity
            + 0.3 * self.source_quality
            + 0.25 * (1.0 - self.risk)
            + 0.15 * self.reversibility;
        let capped = if needs_person {
            mean.min(SUPERVISED)
        } else {
            mean
        };
        rounded(capped - PER_REJECTION * rejections.min(REJECTIONS_COUNTED) as f64)
    }
}

impl fmt::Display for Factors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "clarity {:.2}, source quality {:.2}, risk {:.2}, reversibility {:.2}",
            self.clarity, self.source_quality, self.risk, self.reversibility
        )
    }
}

/// To the two places that people are shown, so that the route is the one the figure suggests.
pub fn rounded(score: f64) -> f64 {
    (score.clamp(0.0, 1.0) * 100.0).round() / 100.0
}
