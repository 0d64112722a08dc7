//! The evidence that a dataset is stale, and the words for it.

use dataforge_domain::{
    IncidentType, Kind, Urn,
    text::code,
    time::{CLOCK_SKEW, duration, instant},
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::signal::{LastWrite, Signal};
use crate::{Describe, Description, FaultKind};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub signal: Signal,
    pub last_write: Timestamp,
    /// When DataHub last heard of the dataset, or dataforge last read its rows.
    pub observed: Timestamp,
    /// From `last_write` to `observed`, or to the time of the pass when `silent`.
    pub age_seconds: i64,
    pub expected: String,
    /// The expectation is a learned cadence.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub learned: bool,
    pub due: Timestamp,
    /// Nothing has been heard, so it may be the ingestion that stopped and not the data.
    pub silent: bool,
}

impl Evidence {
    /// Whether only a clock that has gone back can make `reading` look better than this.
    pub(super) fn postdates(&self, reading: &LastWrite, now: Timestamp) -> bool {
        let age = now.duration_since(self.last_write) + CLOCK_SKEW;
        reading.last_write <= self.last_write && age.as_secs() < self.age_seconds
    }
}

impl Describe for Evidence {
    const KIND: &'static str = "freshness";
    const INCIDENT_TYPE: IncidentType = IncidentType::Freshness;

    fn fault(&self) -> Vec<String> {
        vec![format!("last_write:{}", self.last_write)]
    }

    fn fault_kind(&self) -> FaultKind {
        FaultKind::Stalled {
            last_write: self.last_write,
            due: self.due,
            is_silent: self.silent,
        }
    }

    fn description(&self, entity: &Urn) -> Description {
        let name = entity.name();
        let quoted = code(&name);
        let written = instant(self.last_write);
        let heard = instant(self.observed);
        let expected = &self.expected;
        let age = duration(SignedDuration::from_secs(self.age_seconds));
        let signal = self.signal.words();
        let platform = entity
            .platform()
            .map_or("its platform".to_owned(), |platform| code(&platform.name()));
        let if_expected =
            "If the pause is expected, set `freshness` for it in a `[[dataset]]` rule.";
        if entity.kind() == Kind::Model {
            return Description {
                title: format!("{name}'s serving log is stale: no new rows since {written} ({expected})"),
                summary: format!(
                    "{quoted} has logged nothing since {written}, which was {age} before it was checked ({expected}). \
                     It has stopped scoring, or its predictions can no longer be watched."
                ),
                details: Vec::new(),
                next_step: "Check that the model is serving, and that it still logs to its `source`. If the pause is \
                            expected, set `freshness` in its `[[model]]` rule."
                    .to_owned(),
            };
        }
        if self.silent {
            return Description {
                title: format!(
                    "{name}: the data or its ingestion has stopped (nothing heard since {heard})"
                ),
                summary: format!(
                    "DataHub has heard nothing of {quoted} since {heard}, so the data or its ingestion has stopped. \
                     Going by {signal}, it was last written at {written}, {age} before this was checked ({expected})."
                ),
                details: Vec::new(),
                next_step: format!(
                    "Look at the newest rows of {quoted} in {platform}. If they are recent, restart DataHub's \
                     ingestion for it; if not, rerun the job that loads it. {if_expected}"
                ),
            };
        }
        Description {
            title: format!("{name} is stale: no new data since {written} ({expected})"),
            summary: format!(
                "{quoted} has had no new data since {written}, going by {signal}. That made it {age} old when it was \
                 last seen, at {heard} ({expected}). Models that read it are working from old data."
            ),
            details: Vec::new(),
            next_step: format!(
                "Find why the job that loads {quoted} in {platform} has written nothing since {written}, rerun it, \
                 and then rerun what reads from it. This incident closes itself when new data arrives. {if_expected}"
            ),
        }
    }
}
