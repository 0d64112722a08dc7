//! Rows that are missing or too many, as a comparison of whole rows shows them. No column is at
//! fault for those, so the volume check reports them.

use dataforge_adapters::{Profile, TimeRange, Values};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    drift::{Comparison, Reason, RepeatedRows, Segment},
    plugin::{Context, Halt, SideRecord},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowFaults {
    /// It knows nothing of faults that were found before this.
    pub kept_since: Timestamp,
    pub stopped: Vec<StoppedSegment>,
    /// With the time from which rows have been repeated.
    pub repeated: Option<(RepeatedRows, Timestamp)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoppedSegment {
    #[serde(flatten)]
    pub segment: Segment,
    pub since: Timestamp,
}

impl SideRecord for RowFaults {
    const KIND: &'static str = "row_faults";
}

impl StoppedSegment {
    /// A segment that has had no rows for this long is taken to be retired.
    pub const RETIRED: SignedDuration = SignedDuration::from_hours(14 * 24);

    fn has_rows(&self, current: &Profile) -> bool {
        let column = current.column(&self.segment.column);
        match (column.map(|own| &own.values), &self.segment.value) {
            (Some(Values::Categorical(labels)), Some(value)) => {
                (labels.top.iter()).any(|level| level.label == *value && level.count > 0)
                    || labels.count(dataforge_adapters::label_key(value.as_bytes())) > Some(0)
            }
            (Some(Values::Numeric(numbers)), Some(value)) => {
                let value = value.parse().unwrap_or(f64::NAN) - numbers.grid.origin;
                numbers.equal(value) > 0
            }
            // One that cannot be told from the others is reported only while a comparison finds it.
            (_, None) => true,
            _ => false,
        }
    }
}

impl RowFaults {
    pub(super) fn load(context: &Context) -> Result<Self, Halt> {
        let known = context.load::<Self>(context.home())?;
        Ok(known.as_deref().cloned().unwrap_or(Self {
            kept_since: context.now,
            stopped: Vec::new(),
            repeated: None,
        }))
    }

    pub(super) fn save(self, context: &Context) {
        context.save(context.home(), self);
    }

    /// Takes them out of the comparison of a window. A segment that stopped earlier stays stopped
    /// until it has rows, since by now the history has periods without it.
    pub(super) fn note_window(
        &mut self,
        comparison: &mut Comparison,
        current: &Profile,
        window: TimeRange,
    ) {
        self.stopped.retain(|stopped| {
            window.start.duration_since(stopped.since) < StoppedSegment::RETIRED
                && !stopped.has_rows(current)
        });
        self.add(comparison, window.start);
    }

    /// The same for a comparison of a whole source with its baseline.
    pub(super) fn note_whole(&mut self, comparison: &mut Comparison, now: Timestamp) {
        let reasons = comparison.columns.iter().flat_map(|own| &own.reasons);
        let found: Vec<_> = reasons.filter_map(stopped_segment).collect();
        (self.stopped).retain(|known| found.iter().any(|own| is_same(own, &known.segment)));
        self.add(comparison, now);
    }

    fn add(&mut self, comparison: &mut Comparison, since: Timestamp) {
        for column in comparison.columns.iter_mut().filter(|own| own.drifted) {
            let mut reasons = std::mem::take(&mut column.reasons);
            for segment in reasons.iter().filter_map(stopped_segment) {
                if !self
                    .stopped
                    .iter()
                    .any(|own| is_same(&own.segment, segment))
                {
                    let segment = segment.clone();
                    self.stopped.push(StoppedSegment { segment, since });
                }
            }
            reasons.retain(|reason| stopped_segment(reason).is_none());
            column.set_reasons(reasons);
        }
        let since = self.repeated.map_or(since, |(_, earlier)| earlier);
        self.repeated = comparison.repeated_rows.map(|rows| (rows, since));
    }
}

fn stopped_segment(reason: &Reason) -> Option<&Segment> {
    match reason {
        Reason::Stopped { segment } => Some(segment),
        _ => None,
    }
}

fn is_same(a: &Segment, b: &Segment) -> bool {
    a.column == b.column && a.value == b.value
}
