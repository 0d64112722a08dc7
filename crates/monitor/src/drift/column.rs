//! Judges one column: whether it can be judged at all, its nulls, then its values.

use dataforge_adapters::{Column, Profile, Values};

use super::backtest::Backtests;
use super::categorical::Labels;
use super::column_tests::ColumnTests;
use super::coverage::Slack;
use super::nulls::{self, Twins};
use super::numeric::Numbers;
use super::{
    ColumnComparison, Counts, FEWEST_ROWS, Kind, Method, Reason, Rule, Skip, counter, ks_p_value,
    psi, textbook,
};

/// What all the columns of one comparison share.
pub struct Judge<'a> {
    rule: &'a Rule,
    reference: &'a Profile,
    current: &'a Profile,
    backtests: Option<Backtests<'a>>,
    twins: Twins<'a>,
    slack: Slack,
}

/// The reasons found, and why the search was incomplete if it was.
type Verdict = (Vec<Reason>, Option<Skip>);

impl<'a> Judge<'a> {
    pub fn new(reference: &'a Profile, current: &'a Profile, rule: &'a Rule) -> Self {
        let periods = reference.periods.as_ref().zip(current.periods.as_ref());
        // Current data whose times are all null is still judged against the reference's swing.
        let backtests =
            (reference.periods.as_ref()).map(|own| Backtests::new(own, current.periods.as_ref()));
        let slack = periods
            .filter(|_| rule.method == Method::Default)
            .map(|(a, b)| Slack::new(a, b));
        Self {
            rule,
            reference,
            current,
            backtests,
            twins: Twins::new(reference, current),
            slack: slack.unwrap_or_default(),
        }
    }

    pub fn pair(
        &self,
        before: Option<&Column>,
        after: Option<&Column>,
        own_threshold: &dyn Fn(&str) -> Option<f64>,
    ) -> Option<ColumnComparison> {
        let absent = |side: &Profile| Counts {
            rows: side.rows,
            nulls: side.rows,
        };
        let mut column = ColumnComparison::new(
            &before.or(after)?.name,
            before
                .into_iter()
                .chain(after)
                .find_map(|side| self.kind(side))
                .unwrap_or(Kind::Skipped),
            before.map_or(absent(self.reference), Counts::from),
            after.map_or(absent(self.current), Counts::from),
        );
        column.own_psi_threshold = own_threshold(&column.name);
        (column.reasons, column.skipped) = match (before, after) {
            (Some(before), Some(after)) => {
                measure(&mut column, before, after);
                self.both(&column, before, after)
            }
            // A source without rows need not name its columns.
            _ if self.reference.rows.min(self.current.rows) == 0 => {
                (Vec::new(), self.too_few_rows())
            }
            (Some(before), None) => self.absent(&column, before),
            (None, _) => (Vec::new(), Some(Skip::OnlyInCurrent)),
        };
        column.drifted = !column.reasons.is_empty();
        if column.drifted {
            column.skipped = None;
        } else if column.skipped.is_some() {
            column.kind = Kind::Skipped;
        }
        Some(column)
    }

    fn kind(&self, column: &Column) -> Option<Kind> {
        let is_clock = self
            .reference
            .periods
            .as_ref()
            .is_some_and(|periods| periods.column == column.name);
        match column.values {
            Values::Empty | Values::Skipped { .. } => None,
            Values::Temporal => Some(Kind::Temporal),
            Values::Nested => Some(Kind::Nested),
            _ if is_clock => Some(Kind::Temporal),
            Values::Numeric(_) => Some(Kind::Numeric),
            Values::Categorical(_) => Some(Kind::Categorical),
        }
    }

    fn too_few_rows(&self) -> Option<Skip> {
        let (reference, current) = (self.reference.rows, self.current.rows);
        (reference.min(current) < FEWEST_ROWS).then_some(Skip::TooFewRows { reference, current })
    }

    /// Where nulls are left out, a column is missing only if so many nulls would be a finding.
    fn absent(&self, measured: &ColumnComparison, before: &Column) -> Verdict {
        let (rows, name, source_type) = (self.current.rows, String::new(), String::new());
        let nulls = Column {
            name,
            source_type,
            rows,
            nulls: rows,
            values: Values::Empty,
            history: None,
        };
        // The nulls of a skipped column are not counted, so it may have been as rare as any.
        let was_rare =
            2 * before.nulls >= before.rows || matches!(before.values, Values::Skipped { .. });
        match self
            .current
            .omits_nulls
            .then(|| self.both(measured, before, &nulls))
        {
            Some(quiet) if quiet.0.is_empty() && was_rare => quiet,
            _ => (vec![Reason::Missing], None),
        }
    }

    fn both(&self, measured: &ColumnComparison, before: &Column, after: &Column) -> Verdict {
        let skip = |skip| (Vec::new(), Some(skip));
        match (
            holds(&before.values),
            holds(&after.values),
            &before.values,
            &after.values,
        ) {
            (Some(was), Some(now), ..) if was != now => {
                return (
                    vec![Reason::Retyped {
                        was: was.into(),
                        now: now.into(),
                    }],
                    None,
                );
            }
            (_, _, Values::Skipped { reason }, _) | (_, _, _, Values::Skipped { reason }) => {
                return skip(Skip::Unreadable {
                    reason: reason.clone(),
                });
            }
            _ => {}
        }
        if let Some(too_few) = self.too_few_rows() {
            return skip(too_few);
        }
        let (reference, current) = (before.rows - before.nulls, after.rows - after.nulls);
        if reference + current == 0 {
            return skip(Skip::Empty);
        }
        let history = (self.backtests.as_ref().zip(before.history.as_ref()))
            .and_then(|(backtests, history)| backtests.of(history));
        let tests = ColumnTests::new(self.reference.columns.len(), before, history, &self.slack);
        let nulls = nulls::reason(&tests, before, after, &self.twins).filter(|reason| {
            self.rule.method == Method::Default || matches!(reason, Reason::WentNull { .. })
        });
        let (reasons, skipped) = if measured.kind.has_only_nulls_judged() {
            (Vec::new(), None)
        } else if reference.min(current) < FEWEST_ROWS {
            skip(Skip::TooFewValues { reference, current })
        } else if self.rule.method == Method::Textbook {
            (
                textbook::reasons(measured, measured.psi_threshold(self.rule)),
                None,
            )
        } else {
            self.values(&tests, measured, before, after)
        };
        (
            nulls.into_iter().chain(reasons).collect(),
            skipped.or_else(|| self.slack.blind.clone()),
        )
    }

    fn values(
        &self,
        tests: &ColumnTests,
        measured: &ColumnComparison,
        before: &Column,
        after: &Column,
    ) -> Verdict {
        let psi = measured.psi.unwrap_or(0.0);
        let threshold = measured.psi_threshold(self.rule);
        let (mut reasons, differs) = match (&before.values, &after.values) {
            (Values::Numeric(reference), Values::Numeric(current)) => {
                if counter::counts_up(before, reference, current) {
                    return (Vec::new(), Some(Skip::Counter));
                }
                let numbers = Numbers {
                    reference,
                    current,
                    tests,
                };
                (
                    numbers.reasons(),
                    psi > threshold && numbers.deciles_differ(),
                )
            }
            (Values::Categorical(reference), Values::Categorical(current)) => {
                let labels = Labels {
                    reference,
                    current,
                    tests,
                };
                (labels.reasons(), psi > threshold && labels.mix_differs())
            }
            _ => (Vec::new(), false),
        };
        // Someone who raises the threshold wants to hear of no lesser change in the mix of values.
        if threshold > Rule::DEFAULT_PSI_THRESHOLD && psi <= threshold {
            reasons.retain(|reason| !matches!(reason.code(), "shift" | "category_share"));
        }
        if differs && reasons.is_empty() {
            reasons.push(Reason::Psi { psi, threshold });
        }
        (reasons, None)
    }
}

/// What a column holds, in words. An empty one fits any type.
fn holds(values: &Values) -> Option<&'static str> {
    match values {
        Values::Numeric(_) => Some("numbers"),
        Values::Categorical(_) => Some("labels"),
        Values::Temporal => Some("times"),
        Values::Nested | Values::Skipped { .. } => Some("values that cannot be counted"),
        Values::Empty => None,
    }
}

/// Fills in PSI and KS, which are reported whatever the verdict.
fn measure(column: &mut ColumnComparison, before: &Column, after: &Column) {
    match (&before.values, &after.values) {
        (Values::Numeric(reference), Values::Numeric(current))
            if reference.total().min(current.total()) > 0 =>
        {
            let statistic = reference.ks(current);
            column.psi = Some(psi::of_numbers(reference, current));
            column.ks_statistic = Some(statistic);
            column.ks_p_value = Some(ks_p_value(statistic, reference.total(), current.total()));
        }
        (Values::Categorical(reference), Values::Categorical(current))
            if reference.total().min(current.total()) > 0 =>
        {
            column.psi = Some(psi::of_labels(reference, current));
        }
        _ => {}
    }
}
