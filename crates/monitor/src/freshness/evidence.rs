//! The evidence that a dataset is stale, and the words for it.

use dataforge_domain::{
    Urn,
    text::code,
    time::{duration, instant},
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{SKEW, Signal, signal::Reading};
use crate::{Nature, Story, Testimony};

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
    pub(super) fn postdates(&self, reading: &Reading, now: Timestamp) -> bool {
        let age = now.duration_since(self.last_write) + SKEW;
        reading.last_write <= self.last_write && age.as_secs() < self.age_seconds
    }
}

impl Testimony for Evidence {
    fn fault(&self) -> Vec<String> {
        vec![format!("last_write:{}", self.last_write)]
    }

    fn nature(&self) -> Nature {
        Nature::Stalled {
            last_write: self.last_write,
            due: self.due,
        }
    }

    fn story(&self, entity: &Urn) -> Story {
        let (name, quoted) = (entity.name(), code(&entity.name()));
        let (written, heard, expected) = (
            instant(self.last_write),
            instant(self.observed),
            &self.expected,
        );
        let (age, signal) = (
            duration(SignedDuration::from_secs(self.age_seconds)),
            self.signal.words(),
        );
        let platform = entity
            .platform()
            .map_or("its platform".to_owned(), |platform| code(&platform.name()));
        let if_expected =
            "If the pause is expected, set `freshness` for it in a `[[dataset]]` rule.";
        if self.silent {
            return Story {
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
        Story {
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
