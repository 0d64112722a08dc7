//! Streams every row of a log to a counter, with its labels joined if they are kept apart.

use anyhow::{Context, Result};
use dataforge_adapters::{ReadAs, Request, Sample, TimeRange};

use super::input::Input;
use crate::domain::text::code;
use crate::performance::{
    Counter, Counts, Days, KeyRange, LabelIndex, LabelIndexBuilder, Roles, SampleJoin, Step,
    Target, Unusable, Version,
};

/// More labels than this are joined in several passes, which keeps them within 200 MB.
const MOST_LABELS: usize = 10_500_000;

/// A source of labels, and the column that joins it to the log.
type Labels<'a> = (&'a Input, &'a str);

/// The reference or the current rows.
#[derive(Default)]
pub struct Side {
    pub source: String,
    pub counts: Counts,
    /// Whether the joined labels give some key more than once.
    pub has_repeated_labels: bool,
    /// The rows whose key an earlier labelled row had.
    pub repeated_rows: u64,
    /// Whether there are labels to join, and none has the key of a row.
    pub has_unmatched_labels: bool,
}

impl Side {
    pub(super) fn unlabelled(log: &Input, rows: u64) -> Self {
        let mut side = Self {
            source: log.to_string(),
            ..Self::default()
        };
        side.counts.overall.rows = rows;
        side
    }
}

/// What to count.
pub struct Counting<'a> {
    pub roles: &'a Roles,
    pub target: &'a Target,
    pub step: Option<Step>,
    pub segments: &'a [String],
    /// Which rows count, if not all.
    pub range: Option<TimeRange>,
    pub version: Option<&'a Version>,
}

impl<'a> Counting<'a> {
    pub async fn count(&self, log: &Input, labels: Option<Labels<'_>>) -> Result<Side> {
        let (counter, side) = self.stream(log, labels).await?;
        let counts = counter.finish().map_err(|cause| match (&cause, labels) {
            (Unusable::UnknownClass { .. }, Some((labels, _))) => labels.unusable(cause),
            _ => log.unusable(cause),
        })?;
        Ok(Side { counts, ..side })
    }

    pub async fn count_days(&self, log: &Input, labels: Option<Labels<'_>>) -> Result<Days> {
        let (counter, side) = self.stream(log, labels).await?;
        Ok(Days {
            has_unmatched_labels: side.has_unmatched_labels,
            ..counter.finish_days()
        })
    }

    async fn stream(&self, log: &Input, labels: Option<Labels<'_>>) -> Result<(Counter<'a>, Side)> {
        let counter = Counter::new(self.roles, self.target, self.step, self.segments);
        let mut counter = counter.of_version(self.version);
        let columns = counter.columns(labels.map(|(_, key)| key));
        let request = Request {
            time_column: (self.roles.time.clone())
                .filter(|_| self.step.is_some() || self.range.is_some()),
            range: self.range,
            ..Request::default()
        };
        let mut side = Side::unlabelled(log, 0);
        let mut has_labels = false;
        let mut has_matched = false;
        let mut next_range = Some(KeyRange::ALL);
        while let Some(range) = next_range.take() {
            let mut index = match labels {
                Some(labels) => Some(self.index(labels, range).await?),
                None => None,
            };
            let add = |batch| counter.add(&batch, index.as_mut());
            log.stream(&request, &columns, add).await?;
            if let Some(index) = index {
                side.has_repeated_labels |= index.has_repeats;
                side.repeated_rows += index.reused;
                has_labels |= index.has_labels();
                has_matched |= index.has_matched();
                next_range = index.range.rest();
            }
        }
        side.has_unmatched_labels = has_labels && !has_matched;
        Ok((counter, side))
    }

    async fn index(&self, (labels, key): Labels<'_>, range: KeyRange) -> Result<LabelIndex> {
        let columns = [
            (key.to_owned(), ReadAs::Key),
            (self.roles.label.clone(), self.target.read_label_as()),
        ];
        let mut builder = LabelIndexBuilder::new(range, MOST_LABELS);
        let add = |batch| builder.add_batch(&batch, self.target);
        labels.stream(&Request::default(), &columns, add).await?;
        (builder.finish()).with_context(|| format!("cannot join {labels} on {}", code(key)))
    }
}

/// Gives the sampled rows of `log` their labels, as the column that `roles` names.
pub async fn join_sample(
    sample: &mut Sample,
    log: &Input,
    (labels, key): Labels<'_>,
    roles: &Roles,
    is_regression: bool,
) -> Result<()> {
    let label = &roles.label;
    // Only as numbers are amounts such as `12,5` read by their file's decimal mark.
    let mut scores = roles.scores(sample).into_iter().flatten().flatten();
    let read_as = match is_regression || scores.any(|score| (score - 0.5).abs() > 0.51) {
        true => ReadAs::Number,
        false => ReadAs::Label,
    };
    let mut join = SampleJoin::new(sample, key).map_err(|cause| log.unusable(cause))?;
    let columns = [(key.to_owned(), ReadAs::Key), (label.clone(), read_as)];
    let add = |batch| join.add_batch(&batch);
    labels.stream(&Request::default(), &columns, add).await?;
    join.finish(sample, label);
    Ok(())
}
