//! Decides whether one column is broken, where, and how.
//!
//! Rows that were merely selected, by this column or by others, still fit their hints. So each
//! explanation of a fault is held against that honest account, on how likely it makes the hints.
//! The signs in the values themselves add to the evidence.

use super::explanation::Explanation;
use super::scope::Scope;
use super::signs::{PLAIN, Signs};
use super::table::{Fit, Table};
use super::{Fault, labels, losses, numbers};
use crate::boost::Codes;
use crate::model::bins::{Bins, Spellings};
use crate::model::{feature::Feature, hint::Hint, swing::Span};
use crate::stats::{best_by, ratio};

/// The evidence, in nats, at which a fault is as likely as not.
const THRESHOLD: f64 = 8.0;
/// What a segment must show besides, having been picked from many.
const SEGMENT_CHARGE: f64 = 6.0;
/// Hints are never exact, so they say no more than this many rows would if they were.
const MOST_TELLING_ROWS: f64 = 6_000.0;
/// What an explanation may gain on sound rows, in nats a row: always, and for each nat by which
/// the other columns have moved, since hints hold less well on rows unlike the reference's.
const SLACK: f64 = 0.003;
const SLACK_FOR_SHIFT: f64 = 0.15;
/// And in one segment, where they hold less well still.
const SEGMENT_SLACK: f64 = 0.1;
/// The evidence from a simple explanation that restores the shares of a column which had moved
/// this far, in nats a row.
const NEAT: f64 = 14.0;
const NEAT_DIVERGENCE: f64 = 0.05;

pub struct Column<'a> {
    pub index: usize,
    pub feature: &'a Feature,
    pub hint: &'a Hint,
    pub values: &'a [f64],
    pub hints: Vec<u8>,
    pub codes: &'a Codes,
    pub spellings: &'a Spellings,
    pub span: Span,
    /// How far the other columns have moved, in nats a row.
    pub shift: f64,
    /// The share of what its hints rest on that is guesswork.
    pub guessed: f64,
    pub is_known_broken: bool,
}

/// The likeliest fault in some rows of a column.
pub struct Finding<'a> {
    /// In nats. Above zero, a fault is likelier than not.
    pub evidence: f64,
    /// The part of it that the values show by themselves.
    pub signs: f64,
    /// The part that comes from the hints.
    hinted: f64,
    /// How far the values are from what their hints expect, in nats a row.
    divergence: f64,
    /// The share of these rows that it changed.
    pub changed: f64,
    pub explanation: Explanation,
    pub scope: Option<Scope>,
    pub rows: Vec<u32>,
    pub hints: Vec<u8>,
    pub table: Table<'a>,
    excess: Vec<f64>,
}

impl<'a> Column<'a> {
    pub fn examine(&self) -> Finding<'a> {
        let whole = self.examine_rows((0..self.values.len() as u32).collect(), 0.0);
        // Hints hold too loosely in a segment to show a fault that leaves no trace in the whole.
        if whole.hinted <= 0.0 && whole.evidence <= 0.0 {
            return whole;
        }
        let suspicion = self.suspicion(&whole);
        let Some(scope) = Scope::most_suspect(self.codes, &suspicion, &[self.index]) else {
            return whole;
        };
        let [inside, outside] = scope.split(self.codes);
        let rest = self.examine_rows(outside, SEGMENT_SLACK / 4.0);
        // Rows selected by this column look odd in some segments, but then the rest have moved too.
        let slack = SEGMENT_SLACK + self.shift + 5.0 * rest.divergence;
        let mut part = self.examine_rows(inside, if whole.signs > 0.0 { 0.0 } else { slack });
        part.scope = Some(scope);
        part.evidence -= (part.signs - whole.signs).max(0.0);
        part.signs = whole.signs;
        if whole.evidence <= 0.0 {
            part.evidence -= SEGMENT_CHARGE;
        }
        let has_same_signs = rest.signs > 0.0 && whole.signs > 0.0;
        let is_rest_sound =
            !has_same_signs && rest.evidence < 0.1 * part.evidence - THRESHOLD / 2.0;
        if is_rest_sound && part.evidence > whole.evidence.min(0.0) {
            part
        } else {
            whole
        }
    }

    /// For each row, how much it looks like part of the fault.
    fn suspicion(&self, whole: &Finding) -> Vec<f64> {
        let table = &whole.table;
        if whole.signs > 0.0 {
            let share =
                |&cell: &u16| whole.excess[usize::from(cell)] / table.cells[usize::from(cell)].rows;
            return table.cell_of.iter().map(share).collect();
        }
        // How much commoner its pair of hint and group is than it should be.
        let chances = self.hint.chances(self.feature);
        let hint_rows = self.hint.count(self.hints.iter().copied());
        let mut counts = vec![vec![0.0; self.feature.group_count()]; hint_rows.len()];
        let pairs = (self.hints.iter().zip(&table.cell_of)).map(|(&hint, &cell)| {
            let code = table.cells[usize::from(cell)].code;
            (usize::from(hint), self.feature.group_of(code))
        });
        pairs
            .clone()
            .for_each(|(hint, group)| counts[hint][group] += 1.0);
        let excess = |(hint, group): (usize, usize)| {
            let expected: f64 = hint_rows[hint] * chances[hint][group];
            (counts[hint][group] / (expected + 1.0)).ln()
        };
        pairs.map(excess).collect()
    }

    fn examine_rows(&self, rows: Vec<u32>, more_slack: f64) -> Finding<'a> {
        let values: Vec<f64> = rows.iter().map(|&row| self.values[row as usize]).collect();
        let hints: Vec<u8> = rows.iter().map(|&row| self.hints[row as usize]).collect();
        let table = Table::new(self.feature, self.hint, &values, &hints);
        let span = if self.is_known_broken {
            Span::default()
        } else {
            self.span
        };
        let signs = Signs::new(&table, self.hint.volatility, span);
        let mut explanations = losses::explanations(&table, &signs);
        explanations.extend(match &self.feature.bins {
            Bins::Numbers(bins) => numbers::explanations(&table, bins, &signs),
            Bins::Labels(bins) => labels::explanations(&table, bins, self.spellings),
        });
        let is_enough = |explanation: &Explanation| {
            table.changed_share(&explanation.channel) >= least_change(&signs, &explanation.fault)
        };
        if self.is_known_broken {
            explanations.retain(is_enough);
        }
        let honest = table.fit(&table.identity());
        let divergence = honest.divergence / table.rows;
        let trust =
            1.0 / (1.0 + table.rows / self.hint.table_rows() + table.rows / MOST_TELLING_ROWS);
        let slack = (self.slack() + more_slack) * table.rows * trust;
        let common_groups = table
            .forecast
            .groups
            .iter()
            .filter(|&&rows| rows > 0.03 * table.rows);
        let may_be_neat =
            common_groups.count() >= 4 && divergence > NEAT_DIVERGENCE + 10.0 * self.drift();
        let weigh = |explanation: Explanation| {
            let fit = table.fit(&explanation.channel);
            let gain = fault_fit(fit, table.rows, trust) - honest.by_others.max(honest.by_itself);
            let is_neat =
                may_be_neat && explanation.is_simple && fit.divergence < 0.05 * honest.divergence;
            let credit = if is_neat { NEAT } else { 0.0 } - explanation.charge;
            (gain * trust, credit, explanation)
        };
        // The less the hints can be trusted, the more the values' shape decides.
        let worth = |(gain, credit, explanation): &(f64, f64, Explanation)| {
            gain / (1.0 + slack / 30.0) + credit + explanation.preference
        };
        let (gain, credit, explanation) = best_by(explanations.into_iter().map(weigh), worth)
            .unwrap_or_else(|| {
                (
                    0.0,
                    0.0,
                    Explanation::new(Fault::Replaced, table.identity(), 0.0),
                )
            });

        let changed = table.changed_share(&explanation.channel);
        let hinted = match gain {
            ..0.0 => gain,
            _ if signs.is_volatile => 0.0,
            _ => (gain - slack).max(0.0),
        };
        let mut evidence = hinted + credit + signs.strength - THRESHOLD;
        if !is_enough(&explanation) {
            evidence = evidence.min(-THRESHOLD);
        } else if self.is_known_broken {
            evidence = evidence.max(PLAIN);
        }
        Finding {
            evidence,
            signs: signs.strength,
            hinted,
            divergence,
            changed,
            explanation,
            scope: None,
            rows,
            hints,
            table,
            excess: signs.excess,
        }
    }

    /// How far its shares move by themselves over such a span, in nats a row. A trend goes on, so
    /// a later period lies further off than the reference's own did.
    fn drift(&self) -> f64 {
        let trend = if self.span.is_later { 4.0 } else { 1.0 };
        trend * self.hint.volatility.drift * self.span.variance.sqrt()
    }

    /// What an explanation may gain on sound rows, in nats a row.
    fn slack(&self) -> f64 {
        // An explanation that blurs the table gains what chance put into its counts.
        let cells = self.hint.len() * self.feature.group_count();
        let noise = (cells as f64 / (2.0 * self.hint.table_rows())).min(0.05);
        let unsteadiness = 2.0 * self.hint.volatility.fit * self.span.variance.sqrt();
        let guesswork = 3.0 * self.guessed * self.hint.information(self.feature);
        SLACK + SLACK_FOR_SHIFT * self.shift + noise + self.drift() + unsteadiness + guesswork
    }
}

/// A fault may fall on rows that were also selected by the same column, but that is a coincidence.
fn fault_fit(fit: Fit, rows: f64, trust: f64) -> f64 {
    let coincidence = (6.0 + 10.0 * ratio(fit.divergence, rows)) / trust;
    (fit.by_others).max(fit.by_itself - fit.divergence.min(coincidence))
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
