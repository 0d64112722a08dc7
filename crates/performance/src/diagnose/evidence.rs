//! Weighs the explanations of a fault in some rows of a column.
//!
//! The null hypothesis is that the column is sound and its rows were merely selected, by this
//! column or by others. Each explanation is compared with it by the likelihood of the rows' hints.
//! The signs in the values themselves add to the evidence. All amounts of evidence are in nats.

use super::crosstab::{Crosstab, Fit};
use super::explanation::Explanation;
use super::fault::Fault;
use super::signs::{PLAIN, Signs};
use crate::stats::best_by;

/// The evidence at which a fault is as likely as not.
pub const THRESHOLD: f64 = 8.0;
/// Hints are never exact, so their evidence is capped at that of this many rows with exact ones.
const MOST_TELLING_ROWS: f64 = 6_000.0;
/// The evidence from a simple explanation that restores the shares of a column.
const SIMPLE_REPAIR_CREDIT: f64 = 14.0;
/// A column has moved once it is this far from where it should be, in nats a row.
const MOVED: f64 = 0.05;

/// How far the hints of a sound column may be off. All but `table_rows` are in nats a row.
#[derive(Clone, Copy)]
pub struct Leeway {
    /// What any explanation may gain on sound rows.
    pub slack: f64,
    /// How far the column's shares move by themselves over such a span of time.
    pub drift: f64,
    /// How far the other columns have moved.
    pub shift: f64,
    /// The rows behind the hint's table.
    pub table_rows: f64,
}

/// The likeliest explanation, and how likely a fault is.
pub struct Weighed {
    pub explanation: Explanation,
    /// Above zero, a fault is likelier than not.
    pub evidence: f64,
    /// The part of it that comes from the hints.
    pub hinted: f64,
    /// How far the values are from what their hints expect, in nats a row.
    pub divergence: f64,
}

struct Weigher<'a> {
    table: &'a Crosstab<'a>,
    leeway: Leeway,
    /// The fit under the null hypothesis.
    as_sound: Fit,
    /// The factor, below one, by which evidence from the hints is discounted.
    trust: f64,
}

/// If the column `is_known_broken`, the explanation is the likeliest that changes enough.
pub fn weigh(
    table: &Crosstab,
    signs: &Signs,
    mut explanations: Vec<Explanation>,
    leeway: Leeway,
    is_known_broken: bool,
) -> Weighed {
    let is_enough = |explanation: &Explanation| {
        table.changed_share(&explanation.channel) >= least_change(signs, &explanation.fault)
    };
    if is_known_broken {
        explanations.retain(is_enough);
    }
    let weigher = Weigher {
        table,
        leeway,
        as_sound: table.fit(&table.identity()),
        trust: 1.0 / (1.0 + table.rows / leeway.table_rows + table.rows / MOST_TELLING_ROWS),
    };
    let weighed =
        (explanations.into_iter()).map(|explanation| (weigher.weigh(&explanation), explanation));
    // The less the hints can be trusted, the more the values' shape decides.
    let hint_discount = 1.0 + weigher.trusted(leeway.slack + leeway.drift) / 30.0;
    let best = best_by(weighed, |([gain, credit], explanation)| {
        gain / hint_discount + credit + explanation.preference
    });
    let unchanged = || {
        (
            [0.0; 2],
            Explanation::new(Fault::Replaced, table.identity(), 0.0),
        )
    };
    let ([gain, credit], explanation) = best.unwrap_or_else(unchanged);

    let hinted = match gain {
        ..0.0 => gain,
        _ if signs.is_volatile => 0.0,
        _ => (gain - weigher.slack(&explanation.fault)).max(0.0),
    };
    let mut evidence = hinted + credit + signs.strength - THRESHOLD;
    if !is_enough(&explanation) {
        evidence = evidence.min(-THRESHOLD);
    } else if is_known_broken {
        evidence = evidence.max(PLAIN);
    }
    Weighed {
        explanation,
        evidence,
        hinted,
        divergence: weigher.divergence(),
    }
}

impl Weigher<'_> {
    fn trusted(&self, per_row: f64) -> f64 {
        per_row * self.table.rows * self.trust
    }

    fn divergence(&self) -> f64 {
        self.as_sound.divergence / self.table.rows
    }

    fn sound_fit(&self) -> f64 {
        self.as_sound.by_others.max(self.as_sound.by_itself)
    }

    /// What an explanation gains on the hints, and what its form adds to that.
    fn weigh(&self, explanation: &Explanation) -> [f64; 2] {
        let fit = self.table.fit(&explanation.channel);
        // A fault may fall on rows that the same column selected, but that is a coincidence.
        let coincidence = |divergence: f64| {
            (divergence * self.trust).min(6.0 + 10.0 * divergence / self.table.rows)
        };
        let gain = |fit: f64| (fit - self.sound_fit()) * self.trust;
        let gain = gain(fit.by_others).max(gain(fit.by_itself) - coincidence(fit.divergence));
        let mut credit = -explanation.charge;
        if explanation.is_simple && self.restores_shares(fit) {
            credit += SIMPLE_REPAIR_CREDIT;
        }
        // Values on the wrong rows keep their shares.
        if explanation.fault == Fault::Mismatched && self.has_moved() {
            credit -= 2.0 * coincidence(self.as_sound.divergence);
        }
        [gain, credit]
    }

    fn has_moved(&self) -> bool {
        self.divergence() > MOVED + 10.0 * self.leeway.drift
    }

    /// Whether this column alone had moved, and is put back, in too many groups to be chance.
    fn restores_shares(&self, fit: Fit) -> bool {
        let groups = self.table.forecast.groups.iter();
        groups
            .filter(|&&rows| rows > 0.03 * self.table.rows)
            .count()
            >= 4
            && self.has_moved()
            && self.leeway.shift < MOVED
            && fit.divergence < 0.05 * self.as_sound.divergence
    }

    /// What an explanation of this kind may gain on sound rows.
    fn slack(&self, fault: &Fault) -> f64 {
        let drift = if *fault == Fault::Mismatched {
            0.0
        } else {
            self.leeway.drift
        };
        // Once other columns have moved, rows may have been selected by them and by this one too.
        let by_both = (self.table.fit_of_any_selection() - self.sound_fit()).max(0.0);
        let credence = (self.leeway.shift / (6.0 * MOVED)).min(0.6);
        self.trusted(self.leeway.slack + drift) + credence * by_both * self.trust
    }
}

/// The share of the values that a fault must change. Real data moves a little all the time.
fn least_change(signs: &Signs, fault: &Fault) -> f64 {
    match fault {
        _ if signs.has_far_values => 0.0,
        Fault::Rescaled | Fault::Distorted if signs.strength == 0.0 => 0.5,
        Fault::Rescaled | Fault::Distorted => 0.05,
        _ if signs.strength == 0.0 => 0.08,
        _ => 0.02,
    }
}
