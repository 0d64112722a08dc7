//! Decides whether one column is broken, in all of its rows or in some.

use super::crosstab::Crosstab;
use super::evidence::{self, Leeway, THRESHOLD};
use super::explanation::Explanation;
use super::scope::Scope;
use super::signs::Signs;
use super::{labels, losses, numbers};
use crate::boost::Codes;
use crate::model::bins::{Bins, Spellings};
use crate::model::{feature::Feature, hint::Hint, swing::Span};

/// The extra evidence that a segment needs, because it was picked as the worst of many.
const SEGMENT_CHARGE: f64 = 6.0;
/// What an explanation may gain on sound rows, in nats a row.
const SLACK: f64 = 0.003;
/// More slack for each nat by which the other columns have moved, since hints hold less well on
/// rows unlike the reference's.
const SLACK_FOR_SHIFT: f64 = 0.1;
/// More slack within one segment, where hints hold less well still.
const SEGMENT_SLACK: f64 = 0.1;

pub struct ColumnCheck<'a> {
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
    pub explanation: Explanation,
    pub scope: Option<Scope>,
    pub rows: Vec<u32>,
    pub hints: Vec<u8>,
    pub table: Crosstab<'a>,
    excess: Vec<f64>,
}

impl<'a> ColumnCheck<'a> {
    pub fn examine(&self) -> Finding<'a> {
        let whole = self.examine_rows(
            (0..self.values.len() as u32).collect(),
            0.0,
            self.is_known_broken,
        );
        // Hints hold too loosely in a segment to show a fault that leaves no trace in the whole.
        if whole.hinted <= 0.0 && whole.evidence <= 0.0 && whole.signs == 0.0 {
            return whole;
        }
        let suspicion = self.suspicion(&whole);
        let Some(scope) = Scope::most_suspect(self.codes, &suspicion, &[self.index]) else {
            return whole;
        };
        let [inside, outside] = scope.split(self.codes);
        let rest = self.examine_rows(outside, SEGMENT_SLACK / 4.0, false);
        // Rows selected by this column look odd in some segments, but then the rest have moved too.
        let slack = SEGMENT_SLACK + self.shift + 5.0 * rest.divergence;
        let is_plain = whole.signs > 0.0 && whole.evidence > 0.0;
        let mut part = self.examine_rows(inside, if is_plain { 0.0 } else { slack }, false);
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

    fn examine_rows(&self, rows: Vec<u32>, more_slack: f64, is_broken: bool) -> Finding<'a> {
        let values: Vec<f64> = rows.iter().map(|&row| self.values[row as usize]).collect();
        let hints: Vec<u8> = rows.iter().map(|&row| self.hints[row as usize]).collect();
        let table = Crosstab::new(self.feature, self.hint, &values, &hints);
        let span = if is_broken {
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
        let leeway = self.leeway(more_slack);
        let weighed = evidence::weigh(&table, &signs, explanations, leeway, is_broken);
        Finding {
            evidence: weighed.evidence,
            signs: signs.strength,
            hinted: weighed.hinted,
            divergence: weighed.divergence,
            explanation: weighed.explanation,
            scope: None,
            rows,
            hints,
            table,
            excess: signs.excess,
        }
    }

    fn leeway(&self, more_slack: f64) -> Leeway {
        let table_rows = self.hint.table_rows();
        let volatility = self.hint.volatility;
        let periods = self.span.variance.sqrt();
        // An explanation that blurs the table gains some of what chance put into its counts.
        let cells = self.hint.len() * self.feature.group_count();
        let noise = (cells as f64 / (4.0 * table_rows)).min(0.03);
        let sparseness = self
            .hint
            .gain_from_blur(self.feature, losses::MISMATCHED_SHARES[0]);
        let noise = noise + 2.0 * sparseness.max(0.0);
        let unsteadiness = 2.0 * volatility.fit * periods;
        let guesswork = 3.0 * self.guessed * self.hint.information(self.feature);
        let shifted = SLACK_FOR_SHIFT * self.shift;
        // A trend goes on, so a later period lies further off than the reference's own did.
        let trend = if self.span.is_later { 4.0 } else { 1.0 };
        Leeway {
            slack: SLACK + more_slack + shifted + noise + unsteadiness + guesswork,
            drift: trend * volatility.drift * periods,
            shift: self.shift,
            table_rows,
        }
    }
}
