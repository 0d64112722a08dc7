//! Catches a whole platform going silent at once, which is one fault in its ingestion and not one
//! in each of its datasets.

use dataforge_domain::{
    Urn,
    text::{code, count},
    time::instant,
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Finding, Nature, Outcome, Story, Testimony};

const FEWEST_DATASETS: usize = 3;
/// One crawl reaches its datasets within this long of each other.
const AT_ONCE: SignedDuration = SignedDuration::from_hours(3);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub last_heard: Timestamp,
    pub datasets: usize,
}

/// One walked dataset of the platform.
pub struct Member<'a> {
    pub heard: Timestamp,
    /// When hearing no more of it becomes a fault, if anything is expected of it.
    pub silent_from: Option<Timestamp>,
    /// Its freshness finding, if that is for silence.
    pub silence: Option<&'a Finding>,
    /// Whether it lies downstream of another dataset's fault.
    pub is_explained: bool,
}

/// `open` is the evidence of the platform's open incident. `None` means there is nothing to say.
pub fn judge(members: &[Member], open: Option<&Evidence>, now: Timestamp) -> Option<Outcome> {
    let last_heard = members.iter().map(|member| member.heard).max()?;
    if open.is_some_and(|open| last_heard > open.last_heard)
        && members
            .iter()
            .any(|it| it.heard == last_heard && it.silence.is_none())
    {
        return Some(Outcome::healthy(format!(
            "DataHub heard from it again at {}",
            instant(last_heard)
        )));
    }
    // One crawl's datasets fall silent one by one, so those that are about to count too.
    let is_overdue = |member: &Member| {
        member
            .silent_from
            .is_some_and(|from| from <= now + AT_ONCE.min(now.duration_since(member.heard) / 4))
    };
    let together: Vec<_> = members
        .iter()
        .filter(|member| went_with(member.heard, last_heard) && is_overdue(member))
        .collect();
    let worst = together
        .iter()
        .filter_map(|member| member.silence)
        .max_by_key(|finding| finding.severity)?;
    // Silence that all flows from one source is that source's incident.
    let independent = together
        .iter()
        .filter(|member| !member.is_explained)
        .count();
    (open.is_some() || (together.len() >= FEWEST_DATASETS && independent > 1)).then(|| {
        let evidence = open.cloned().unwrap_or(Evidence {
            last_heard,
            datasets: together.len(),
        });
        Outcome::Failing(Finding::new(
            worst.severity,
            super::Evidence::Ingestion(evidence),
            last_heard,
        ))
    })
}

/// Whether a dataset fell silent with the rest of its platform, and not well before.
pub fn went_with(heard: Timestamp, platform_heard: Timestamp) -> bool {
    heard + AT_ONCE >= platform_heard
}

impl Testimony for Evidence {
    fn fault(&self) -> Vec<String> {
        vec![format!("last_heard:{}", self.last_heard)]
    }

    fn nature(&self) -> Nature {
        Nature::Unobserved
    }

    fn story(&self, platform: &Urn) -> Story {
        let (name, quoted, heard) = (
            platform.name(),
            code(&platform.name()),
            instant(self.last_heard),
        );
        Story {
            title: format!(
                "{name}: the data or its ingestion has stopped, on the whole platform (nothing heard since {heard})"
            ),
            summary: format!(
                "DataHub has heard nothing from {quoted} since {heard}. {} that models read went silent together, so it is \
                 most likely the ingestion that has stopped. Until it runs, a real stall or schema change there goes unseen.",
                count(self.datasets, "dataset")
            ),
            details: Vec::new(),
            next_step: format!(
                "Open the last run of the {quoted} ingestion source in DataHub, or in the scheduler that starts it, fix what \
                 stopped it (often expired credentials) and run it again. This incident closes itself after the next crawl."
            ),
        }
    }
}
