//! Estimates a model's metrics on rows without labels.

mod causes;
mod report;
mod rescore;
mod scenario;

use dataforge_adapters::Sample;

pub use self::report::{Cause, Doubt, Estimate, Interval};
use self::{rescore::Foreign, scenario::Scenario};
use crate::diagnose::{DOUBT, Diagnosis, Observed, Repair, diagnose};
use crate::stats::{best_by, bin_of, excess_divergence, mean};
use crate::{Fault, Known, Learned, Metric, Status, Unusable};

/// Repairs are drawn until there are about this many versions of rows.
const DRAWN_ROWS: usize = 24_000;
/// A feature with this much of the importance is one that an estimate cannot do without.
const IMPORTANT: f64 = 0.1;
/// The standard error of an estimated change, as a share of it.
const FAULT_ERROR: f64 = 0.05;
const SHIFT_ERROR: f64 = 0.1;
/// The least that labels are taken to change in a later period, as a share of the alarm's limit.
const LATER_ERROR: f64 = 0.4;
/// A loss without a fault is no alarm within this many standard deviations of chance and of the
/// reference's swing.
const DEVIATIONS: f64 = 3.0;
/// The same for the swing, in a check that is made once and so has fewer chances of a false alarm.
const DEVIATIONS_ONCE: f64 = 1.0;

/// What the caller knows beyond the rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context<'a> {
    /// Columns that are known to be sound or broken, by name.
    pub known: &'a [(&'a str, Known)],
    /// Whether this is one of a long run of checks, some of which must fall on unusual days.
    pub is_repeated: bool,
}

/// An estimate in the making.
struct Estimator<'a> {
    learned: &'a Learned,
    observed: Observed,
    diagnosis: Diagnosis,
    headline: Metric,
    swing_deviations: f64,
    /// For each feature, the rows whose value is outside the reference's range and taken as true.
    outside: Vec<Vec<bool>>,
}

impl Learned {
    /// `sample` holds the predictions and the features, and its labels are never read.
    pub fn estimate(&self, sample: &Sample, context: Context) -> Result<Estimate, Unusable> {
        let mut observed = Observed::new(self, sample)?;
        let known_of = |name: &str| {
            context
                .known
                .iter()
                .find(|entry| entry.0 == name)
                .map(|entry| entry.1)
        };
        let known: Vec<Option<Known>> = self.features().map(known_of).collect();
        let draws = (DRAWN_ROWS / observed.rows()).clamp(2, 8);
        let diagnosis = diagnose(&self.parts, &mut observed, &known, draws);
        let outside = |column: usize| {
            let numbers = self.parts.features[column].bins.numbers()?;
            let is_repaired = |repair: &Repair| repair.column == column && repair.evidence > 0.0;
            let values = observed.values[column].as_ref();
            let values = values.filter(|_| !diagnosis.repairs.iter().any(is_repaired))?;
            Some(
                values
                    .iter()
                    .map(|&value| numbers.overshoot(value) > 0.0)
                    .collect(),
            )
        };
        let estimator = Estimator {
            learned: self,
            outside: (0..known.len())
                .map(|column| outside(column).unwrap_or_default())
                .collect(),
            observed,
            diagnosis,
            headline: self.target.task.headline(),
            swing_deviations: if context.is_repeated {
                DEVIATIONS
            } else {
                DEVIATIONS_ONCE
            },
        };
        Ok(estimator.estimate())
    }
}

impl Estimator<'_> {
    fn estimate(&self) -> Estimate {
        let all = self.diagnosis.repairs.iter();
        let repairs: Vec<&Repair> = all.filter(|repair| repair.evidence > 0.0).collect();
        let scenario = self.scenario(&repairs);
        let (dispute, other) = self.other_account().unzip();

        let (loss, fault_cost) = self.losses(&scenario);
        let shifts = causes::shifts(self.learned, &scenario);
        let mut causes = causes::of_faults(self.learned, &scenario, &repairs, fault_cost);
        causes.extend(causes::of_shifts(
            self.learned,
            &shifts,
            loss - fault_cost,
            &causes,
        ));
        causes.sort_by(|a, b| b.cost.total_cmp(&a.cost));
        let missing = self.important(self.diagnosis.missing.iter().copied());
        causes.extend(missing.map(|name| causes::broken(&name, Fault::Missing, 0.0)));

        let is_hurt = self.is_hurt(&scenario);
        let is_disputed = other
            .as_ref()
            .is_some_and(|other| self.is_hurt(other) != is_hurt);
        let doubt = (dispute.filter(|_| is_disputed)).or_else(|| self.doubt(&scenario, is_hurt));
        let distance = shifts
            .iter()
            .map(|shift| shift.distance)
            .fold(0.0, f64::max);
        Estimate {
            status: match doubt {
                Some(_) => Status::Unknown,
                None if is_hurt => Status::Failing,
                None => Status::Ok,
            },
            doubt,
            rows: self.observed.rows(),
            metrics: self.intervals(&scenario, other.as_ref(), distance),
            causes,
            loss,
            fault_cost,
            usual_swing: self.swing_deviations
                * self.swing(|swing| swing.estimated.hypot(swing.unseen)),
            missing: (self.diagnosis.missing.iter())
                .map(|&column| self.name(column))
                .collect(),
        }
    }

    /// Where the diagnosis is close: what is in dispute, and the account in which doubtful faults
    /// are real changes, suspicions are faults, and rivals are the culprits.
    fn other_account(&self) -> Option<(Doubt, Scenario)> {
        let all = || self.diagnosis.repairs.iter();
        let disputed = all().filter(|repair| repair.evidence < DOUBT || repair.rival.is_some());
        let first = best_by(disputed, |repair| {
            self.learned.parts.features[repair.column].importance
        })?;
        let doubt = match &first.rival {
            Some(rival) => Doubt::EitherBroken([self.name(first.column), self.name(rival.column)]),
            None => Doubt::BrokenOrMoved(self.name(first.column)),
        };
        let taken = all().filter(|repair| !(0.0..DOUBT).contains(&repair.evidence));
        let mut repairs: Vec<&Repair> = taken
            .map(|repair| repair.rival.as_deref().unwrap_or(repair))
            .collect();
        repairs.sort_by_key(|repair| repair.column);
        repairs.dedup_by_key(|repair| repair.column);
        Some((doubt, self.scenario(&repairs)))
    }

    fn name(&self, column: usize) -> String {
        self.learned.parts.features[column].name.clone()
    }

    /// The most important of `columns`, if together they matter.
    fn important(&self, columns: impl Iterator<Item = usize> + Clone) -> Option<String> {
        let importance = |&column: &usize| self.learned.parts.features[column].importance;
        let total: f64 = columns.clone().map(|column| importance(&column)).sum();
        let first = best_by(columns, importance).filter(|_| total >= IMPORTANT);
        first.map(|column| self.name(column))
    }

    fn scenario(&self, repairs: &[&Repair]) -> Scenario {
        let importance = |column: usize| self.learned.parts.features[column].importance;
        let unseen: f64 = self
            .diagnosis
            .missing
            .iter()
            .map(|&column| importance(column))
            .sum();
        let mut is_uncheckable = vec![unseen > 0.02; self.observed.rows()];
        for (column, outside) in self.outside.iter().enumerate() {
            let rows = is_uncheckable.iter_mut().zip(outside);
            rows.for_each(|(row, outside)| *row |= *outside && importance(column) > 0.02);
        }
        Scenario::new(self.learned, &self.observed, repairs, &is_uncheckable)
    }

    fn reference(&self, metric: Metric) -> f64 {
        let expected = &self.learned.parts.expected[&metric];
        *self.learned.reference.get(&metric).unwrap_or(expected)
    }

    /// The headline metric's loss, and the part of it that the faults explain.
    fn losses(&self, scenario: &Scenario) -> (f64, f64) {
        let reference = self.reference(self.headline);
        let loss = self
            .headline
            .loss(reference, scenario.metrics[&self.headline]);
        let sound = self
            .headline
            .loss(reference, scenario.sound_metrics[&self.headline]);
        (loss, loss - sound)
    }

    /// One of the reference's swings, for a span of time like that of these rows.
    fn swing(&self, pick: impl Fn(&crate::model::swing::Swing) -> f64) -> f64 {
        let swing = self.learned.parts.swing.as_ref();
        swing.map_or(0.0, pick) * self.observed.span.variance.sqrt()
    }

    fn is_hurt(&self, scenario: &Scenario) -> bool {
        let (loss, fault_cost) = self.losses(scenario);
        let limit = self.headline.limit();
        let chance = self.learned.parts.row_spread / (self.observed.rows() as f64).sqrt();
        let usual = (DEVIATIONS * chance)
            .hypot(self.swing_deviations * self.swing(|swing| swing.estimated));
        loss >= limit && (fault_cost >= limit / 2.0 || loss > usual)
    }

    fn doubt(&self, scenario: &Scenario, is_hurt: bool) -> Option<Doubt> {
        if is_hurt {
            let is_foreign_alone = scenario.blame[scenario.blame.len() - 1] > 0.5;
            let is_related = matches!(scenario.foreign, Some((_, Foreign::Related)));
            return (is_related && is_foreign_alone).then_some(Doubt::OtherModel);
        }
        let is_mostly = |rows: &[bool]| mean(rows.iter().map(|&holds| f64::from(holds))) > 0.5;
        let outside = (0..self.outside.len()).filter(|&column| is_mostly(&self.outside[column]));
        let doubts = [
            (self.observed.unscored > 0.1).then_some(Doubt::Unscored),
            (self.important(self.diagnosis.missing.iter().copied())).map(Doubt::Missing),
            (scenario.unaffected_by).map(|column| Doubt::ScoredWithoutFault(self.name(column))),
            self.important(outside).map(Doubt::OutOfRange),
            scenario.foreign.map(|_| Doubt::OtherModel),
            self.has_unexplained_scores()
                .then_some(Doubt::UnexplainedScores),
        ];
        doubts.into_iter().flatten().next()
    }

    /// Whether the scores have moved where a fault behind them could not be seen.
    fn has_unexplained_scores(&self) -> bool {
        let mut heads = self.learned.parts.heads.iter().zip(&self.observed.scores);
        heads.any(|(head, scores)| {
            let edges = &head.teacher.score_edges;
            let mut counts = vec![0.0; edges.len() + 1];
            for score in head.scale.apply(scores) {
                counts[bin_of(edges, score)] += 1.0;
            }
            let shift = excess_divergence(&counts, &head.teacher.score_counts);
            head.surrogate.fidelity() < 0.5 && shift > 0.05
        })
    }

    /// `distance` is how far the most shifted column has moved, in nats a row.
    fn intervals(
        &self,
        scenario: &Scenario,
        other: Option<&Scenario>,
        distance: f64,
    ) -> std::collections::BTreeMap<Metric, Interval> {
        let parts = &self.learned.parts;
        let luck = scenario.expected.luck();
        let later = if self.observed.span.is_later {
            LATER_ERROR
        } else {
            0.0
        };
        let unseen = self
            .swing(|swing| swing.unseen)
            .hypot(later * self.headline.limit());
        let interval = |(&metric, &estimated): (&Metric, &f64)| {
            let sound = scenario.sound_metrics[&metric];
            let (size, from_loss) = if metric.has_units() {
                (sound / self.reference(metric).max(1e-300), estimated)
            } else {
                // Other metrics are taken to move with AUC as they do by luck.
                (
                    1.0,
                    (parts.luck[&metric] / parts.luck[&self.headline].max(1e-9)).min(3.0),
                )
            };
            let errors = [
                luck[&metric],
                parts.luck[&metric] * size * (1.0 + 2.0 * distance.min(2.0)).sqrt(),
                FAULT_ERROR * (estimated - sound),
                SHIFT_ERROR * (sound - self.reference(metric)),
                unseen * from_loss,
            ];
            let reach = 1.96 * errors.into_iter().fold(0.0, f64::hypot);
            let alternative = other.map_or(estimated, |other| other.metrics[&metric]);
            let most = if metric.has_units() {
                f64::MAX
            } else {
                estimated.max(1.0)
            };
            let interval = Interval {
                estimated,
                low: (estimated - reach).min(alternative - reach / 2.0).max(0.0),
                high: (estimated + reach).max(alternative + reach / 2.0).min(most),
            };
            (metric, interval)
        };
        scenario.metrics.iter().map(interval).collect()
    }
}
