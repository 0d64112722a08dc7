//! A change in the metric that decides a verdict, and how it is put in words.

use dataforge_domain::words::{contrast, percent};
use serde::{Deserialize, Serialize};

use crate::{Cause, Metric};

/// Which kind of figure a verdict rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Measured,
    Estimated,
}

/// A change in the metric that decides.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MetricChange {
    pub metric: Metric,
    pub before: f64,
    pub now: f64,
}

impl Basis {
    fn qualifier(self) -> &'static str {
        match self {
            Self::Measured => "",
            Self::Estimated => "about ",
        }
    }
}

impl MetricChange {
    pub fn loss(&self) -> f64 {
        self.metric.loss(self.before, self.now)
    }

    /// Those of `causes` that each explain a good part of the loss, the broken ones first.
    pub fn main_causes<'a>(
        &self,
        causes: &'a [Cause],
    ) -> impl Iterator<Item = &'a Cause> + use<'a> {
        let least = 0.15 * self.loss();
        let (broken, shifted): (Vec<_>, Vec<_>) = (causes.iter())
            .filter(|cause| cause.cost > least)
            .partition(|cause| cause.is_broken);
        broken.into_iter().chain(shifted)
    }

    /// Completes a sentence that starts with the model's name. `quote` sets off a column's name.
    pub fn describe_loss(
        &self,
        basis: Basis,
        causes: &[Cause],
        quote: fn(&str) -> String,
    ) -> String {
        let loss = self.as_loss(basis.qualifier());
        let Some(cause) = self.main_causes(causes).next() else {
            return loss;
        };
        let degree = if cause.cost > 0.5 * self.loss() {
            "mostly"
        } else {
            "partly"
        };
        let way = if cause.is_broken { "" } else { "a shift in " };
        format!("{loss}, {degree} through {way}{}", quote(&cause.column))
    }

    fn figures(&self) -> (String, String) {
        match self.metric.has_units() {
            true => contrast(self.before, self.now),
            false => (format!("{:.2}", self.before), format!("{:.2}", self.now)),
        }
    }

    /// `about` qualifies a figure that is estimated.
    fn as_loss(&self, about: &str) -> String {
        let (before, now) = self.figures();
        let title = self.metric.title();
        match self.loss() {
            loss if !self.metric.has_units() => {
                format!("has lost {about}{loss:.2} of {title} ({before} to {now})")
            }
            rise if rise < 0.99 => {
                format!(
                    "has {about}{} more error ({title} {before} to {now})",
                    percent(rise)
                )
            }
            rise => format!(
                "has {about}{:.1} times its error ({title} {before} to {now})",
                rise + 1.0
            ),
        }
    }

    pub(crate) fn as_figures(&self, about: &str) -> String {
        let (before, now) = self.figures();
        format!("{} is {about}{now}, and was {before}", self.metric.title())
    }

    /// As [`Self::describe_loss`], for a change that is no alarm.
    pub fn describe_steady(&self, basis: Basis) -> String {
        let about = basis.qualifier();
        match self.loss() < self.metric.limit() {
            true => format!("is holding up: {}", self.as_figures(about)),
            false => format!("is within its usual swing: {}", self.as_figures(about)),
        }
    }
}
