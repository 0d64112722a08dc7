//! A segment that stopped arriving, and rows that are copies of others. The distribution check
//! finds both in its sample of whole rows.

use dataforge_domain::{text::code, time::Day, words::percent};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    checks::distribution::{RowFaults, StoppedSegment},
    drift::{Diagnosis, RepeatedRows, Wording},
    plugin::{Context, Halt},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum RowFault {
    Stopped(StoppedSegment),
    Repeated {
        #[serde(flatten)]
        rows: RepeatedRows,
        since: Timestamp,
    },
}

/// The present faults, and since when they have been looked for. `None` if they never have.
pub fn present(context: &Context) -> Result<Option<(Vec<RowFault>, Timestamp)>, Halt> {
    if context.subject.source.is_none() {
        return Ok(None);
    }
    context.after("distribution")?;
    let Some(found) = context.load::<RowFaults>(context.home())? else {
        return Ok(None);
    };
    let stopped = found.stopped.iter().map(|stopped| {
        let wording = context.subject.config.wording_of(&stopped.segment.column);
        RowFault::Stopped(StoppedSegment {
            segment: stopped.segment.shown(wording),
            since: stopped.since,
        })
    });
    let repeated = found
        .repeated
        .map(|(rows, since)| RowFault::Repeated { rows, since });
    Ok(Some((stopped.chain(repeated).collect(), found.kept_since)))
}

impl RowFault {
    pub fn since(&self) -> Timestamp {
        match self {
            Self::Stopped(stopped) => stopped.since,
            Self::Repeated { since, .. } => *since,
        }
    }

    pub fn is_stop(&self) -> bool {
        matches!(self, Self::Stopped(_))
    }

    pub fn is_retired(&self, now: Timestamp) -> bool {
        self.is_stop() && now.duration_since(self.since()) >= StoppedSegment::RETIRED
    }

    pub fn part(&self) -> String {
        let date = Day::of(self.since()).date();
        match self {
            Self::Stopped(stopped) => format!("stopped:{date}:{}", stopped.segment.column),
            Self::Repeated { .. } => format!("repeated:{date}"),
        }
    }

    /// Follows the dataset's name.
    pub fn headline(&self, quote: fn(&str) -> String) -> String {
        match self {
            Self::Stopped(stopped) => {
                format!(
                    "has lost the rows of one {}",
                    quote(&stopped.segment.column)
                )
            }
            Self::Repeated { .. } => "has repeated rows".to_owned(),
        }
    }

    pub fn detail(&self) -> String {
        let date = Day::of(self.since()).date();
        match self {
            Self::Stopped(StoppedSegment { segment, .. }) => format!(
                "Since {date}: no rows {}, which were {} of all",
                code(&segment.describe(Wording::Full)),
                percent(segment.share)
            ),
            Self::Repeated { rows, .. } => format!("Since {date}: {rows}"),
        }
    }

    pub fn next_step(&self) -> String {
        match self {
            Self::Stopped(StoppedSegment { segment, .. }) if segment.value.is_none() => {
                format!(
                    "{} {}",
                    Diagnosis::StoppedSegment.next_step(),
                    segment.how_to_see()
                )
            }
            Self::Stopped(_) => Diagnosis::StoppedSegment.next_step().to_owned(),
            Self::Repeated { .. } => RepeatedRows::NEXT_STEP.to_owned(),
        }
    }
}
