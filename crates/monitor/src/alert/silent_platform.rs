//! Catches a whole platform going silent at once, which is one fault in its ingestion and not one
//! in each of its datasets.

use std::collections::BTreeMap;

use dataforge_domain::{
    IncidentType, Urn,
    text::{code, count},
    time::instant,
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::types::{Alert, Alerts, Surroundings};
use crate::{
    CheckKey, Describe, Description, Finding, Outcome, Outcomes, impact::Link, plugin::Heard,
};

const FEWEST_DATASETS: usize = 3;
/// One crawl reaches its datasets within this long of each other.
const AT_ONCE: SignedDuration = SignedDuration::from_hours(3);
const MOST_OWNERS: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub last_heard: Timestamp,
    pub datasets: usize,
}

/// One walked dataset of the platform.
struct Member<'a> {
    key: &'a CheckKey,
    heard: Heard,
    /// Its finding, if that is for silence.
    silence: Option<&'a Finding>,
    /// Whether it lies downstream of another dataset's fault.
    is_explained: bool,
}

/// Makes the datasets of each silent platform its symptoms. The platform's outcome goes under the
/// check that listens for those datasets.
pub fn fold(around: &Surroundings, outcomes: &mut Outcomes, alerts: &mut Alerts) {
    let mut platforms: BTreeMap<CheckKey, Vec<(&CheckKey, Heard)>> = BTreeMap::new();
    for (key, heard) in around.heard {
        if let Some(platform) = key.entity.platform() {
            platforms
                .entry(CheckKey::new(&platform, &key.check))
                .or_default()
                .push((key, *heard));
        }
    }
    for (platform, mut datasets) in platforms {
        let silence = |key: &CheckKey| {
            let finding = &alerts.get(key)?.finding;
            finding
                .evidence
                .fault_kind()
                .is_silence()
                .then_some(finding)
        };
        let open = around.open_fault(&platform);
        let open = open.and_then(|known| crate::Evidence::parse(&known.finding.evidence.json()));
        // A narrowed pass has not seen whether the rest of the platform is alive.
        if open.is_none()
            && (around.is_narrowed || datasets.iter().all(|(key, _)| silence(key).is_none()))
        {
            continue;
        }
        datasets.sort();
        let members = datasets.into_iter().map(|(key, heard)| Member {
            key,
            heard,
            silence: silence(key),
            is_explained: match alerts.get(key) {
                Some(alert) => alert.caused_by.is_some(),
                // Not late yet, but it will be a symptom when it is.
                None => {
                    let mut upstreams = around.lineage.reach(&key.entity).assets.into_keys();
                    upstreams
                        .any(|upstream| silence(&CheckKey::new(&upstream, &key.check)).is_some())
                }
            },
        });
        let members: Vec<_> = members.collect();
        let Some(outcome) = judge(&members, open, around.now) else {
            continue;
        };
        if let Some(finding) = outcome.finding() {
            let silent = members
                .iter()
                .filter(|member| member.silence.is_some() && member.went_with(finding.since));
            let silent: Vec<_> = silent.map(|member| member.key.clone()).collect();
            let alert = platform_alert(&platform, finding, &silent, alerts);
            alerts.insert(platform.clone(), alert);
        }
        outcomes.insert(platform, outcome);
    }
}

/// `open` is the evidence of the platform's open incident. `None` means there is nothing to say.
fn judge(members: &[Member], open: Option<Evidence>, now: Timestamp) -> Option<Outcome> {
    let last_heard = members.iter().map(|member| member.heard.at).max()?;
    let is_back = |member: &Member| member.heard.at == last_heard && member.silence.is_none();
    if open
        .as_ref()
        .is_some_and(|open| last_heard > open.last_heard)
        && members.iter().any(is_back)
    {
        return Some(Outcome::healthy(format!(
            "DataHub heard from it again at {}",
            instant(last_heard)
        )));
    }
    let together = members
        .iter()
        .filter(|member| member.went_with(last_heard) && member.is_overdue(now));
    let together: Vec<_> = together.collect();
    let severity = together
        .iter()
        .filter_map(|member| Some(member.silence?.severity))
        .max()?;
    // Silence that all flows from one source is that source's incident.
    let independent = together
        .iter()
        .filter(|member| !member.is_explained)
        .count();
    let is_whole_platform = together.len() >= FEWEST_DATASETS && independent > 1;
    let found = is_whole_platform.then_some(Evidence {
        last_heard,
        datasets: together.len(),
    });
    Some(Finding::new(severity, open.or(found)?, last_heard).into())
}

impl Member<'_> {
    /// Whether it fell silent with the rest of its platform, and not well before.
    fn went_with(&self, platform_heard: Timestamp) -> bool {
        self.heard.at + AT_ONCE >= platform_heard
    }

    /// One crawl's datasets fall silent one by one, so one that is about to counts too.
    fn is_overdue(&self, now: Timestamp) -> bool {
        let margin = AT_ONCE.min(now.duration_since(self.heard.at) / 4);
        self.heard
            .silent_from
            .is_some_and(|from| from <= now + margin)
    }
}

/// `silent` is in order.
fn platform_alert(
    platform: &CheckKey,
    finding: &Finding,
    silent: &[CheckKey],
    alerts: &mut Alerts,
) -> Alert {
    let mut links = Vec::new();
    let mut owners = BTreeMap::<Urn, usize>::new();
    for key in silent {
        let Some(alert) = alerts.get_mut(key) else {
            continue;
        };
        alert.caused_by = Some(platform.clone());
        links.extend(alert.links.iter().map(|link| {
            Link {
                through: [&key.entity]
                    .into_iter()
                    .chain(&link.through)
                    .cloned()
                    .collect(),
                ..link.clone()
            }
        }));
        for owner in &alert.owners {
            *owners.entry(owner.clone()).or_default() += 1;
        }
    }
    links.sort_by(|a, b| (&a.model, a.through.len()).cmp(&(&b.model, b.through.len())));
    links.dedup_by(|later, earlier| later.model == earlier.model);
    // Whoever owns most of the platform's datasets is likeliest to own its ingestion.
    let most = owners.values().copied().max();
    owners.retain(|_, datasets| Some(*datasets) == most);
    Alert {
        finding: finding.clone(),
        links,
        features: BTreeMap::new(),
        caused_by: None,
        catch_up_by: None,
        symptoms: Vec::new(),
        costs: Vec::new(),
        entities: silent.iter().map(|key| key.entity.clone()).collect(),
        owners: owners.into_keys().take(MOST_OWNERS).collect(),
    }
}

impl Describe for Evidence {
    const KIND: &'static str = "ingestion";
    const INCIDENT_TYPE: IncidentType = IncidentType::Operational;

    fn fault(&self) -> Vec<String> {
        vec![format!("last_heard:{}", self.last_heard)]
    }

    fn description(&self, platform: &Urn) -> Description {
        let name = platform.name();
        let quoted = code(&name);
        let heard = instant(self.last_heard);
        Description {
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
