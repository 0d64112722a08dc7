//! Decides who hears: a config route, else the failing dataset's owners, else its models', else the default.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use secrecy::ExposeSecret;
use serde_json::Value;

use crate::{
    app::App,
    catalog::{self, Aspects},
    config::{NotifySettings, Route},
    domain::{Asset, Kind, Urn},
    monitor::Severity,
    notify::Destination,
};

/// What a person has edited wins over what was ingested.
const SLACK_ASPECTS: [&str; 3] = [
    "corpGroupEditableInfo",
    "corpGroupInfo",
    "corpUserEditableInfo",
];

/// What a matter concerns.
pub struct Audience<'a> {
    /// The entities at fault.
    pub entities: Vec<Asset<'a>>,
    /// The models, or documents, that suffer from it.
    pub affected: Vec<Asset<'a>>,
    pub severity: Severity,
}

pub struct Router<'a> {
    settings: &'a NotifySettings,
    channels: HashMap<Urn, String>,
}

impl Audience<'_> {
    /// Owners of what is at fault first. Within each, teams before people, and whoever owns more first.
    fn owners(&self) -> Vec<Urn> {
        let ranked = |assets: &[Asset]| {
            let mut counts: HashMap<Urn, usize> = HashMap::new();
            assets
                .iter()
                .flat_map(|asset| asset.owners())
                .for_each(|owner| *counts.entry(owner).or_default() += 1);
            let mut owners: Vec<_> = counts
                .into_iter()
                .map(|(owner, count)| {
                    (owner.kind() != Kind::Group, std::cmp::Reverse(count), owner)
                })
                .collect();
            owners.sort();
            owners.into_iter().map(|(.., owner)| owner)
        };
        ranked(&self.entities)
            .chain(ranked(&self.affected))
            .collect()
    }

    fn matches(&self, route: &Route) -> bool {
        let is_selected = |asset: &Asset| {
            route.selector.matches(*asset)
                && route
                    .owner
                    .as_ref()
                    .is_none_or(|owner| asset.owners().contains(owner))
        };
        self.severity >= route.min_severity
            && self.entities.iter().chain(&self.affected).any(is_selected)
    }
}

impl<'a> Router<'a> {
    /// Reads the Slack channels of all the audiences' owners in one go.
    pub async fn new(app: &'a App, audiences: &[&Audience<'_>]) -> Result<Self> {
        let settings = &app.settings.notify;
        let mut channels = HashMap::new();
        if settings.slack_token.is_some() {
            let owners: BTreeSet<_> = audiences
                .iter()
                .flat_map(|audience| audience.owners())
                .collect();
            let answers = catalog::aspects(
                &*app.catalog().await?,
                &Vec::from_iter(owners),
                &SLACK_ASPECTS,
            )
            .await?;
            channels.extend(answers.into_iter().filter_map(|(owner, aspects)| {
                Some((owner.clone(), channel(&owner, &aspects.ok()?)?))
            }));
        }
        Ok(Self { settings, channels })
    }

    /// At most one for each service, and none for `info`.
    pub fn destinations(&self, audience: &Audience) -> Vec<Destination> {
        if audience.severity == Severity::Info {
            return Vec::new();
        }
        let routed: Vec<_> = self
            .settings
            .routes
            .iter()
            .filter(|route| audience.matches(route))
            .map(|route| &route.targets)
            .collect();
        let fallback = &self.settings.fallback;
        let channel = (routed
            .iter()
            .find_map(|targets| targets.slack_channel.clone()))
        .or_else(|| {
            audience
                .owners()
                .iter()
                .find_map(|owner| self.channels.get(owner).cloned())
        })
        .or_else(|| fallback.slack_channel.clone());
        let targets = || routed.iter().copied().chain([fallback]);
        let destinations = [
            channel
                .filter(|_| self.settings.slack_token.is_some())
                .map(|channel| Destination::Slack { channel }),
            targets()
                .find_map(|targets| targets.pagerduty_key.as_ref())
                .map(|key| Destination::pagerduty(key.expose_secret())),
            targets()
                .find_map(|targets| targets.webhook_url.as_ref())
                .map(Destination::webhook),
        ];
        destinations.into_iter().flatten().collect()
    }
}

/// An owner's Slack channel, from a free-text field. A team's may lack the `#`; a person's must be
/// a `#channel` or a member id.
fn channel(owner: &Urn, aspects: &Aspects) -> Option<String> {
    let text = SLACK_ASPECTS.iter().find_map(|name| {
        let value: Value = aspects.get(*name)?.decode().ok()?;
        Some(value["slack"].as_str()?.trim().to_owned()).filter(|text| !text.is_empty())
    })?;
    let name = text.trim_start_matches('#');
    let is_id = text.len() >= 9
        && text.starts_with(['C', 'G', 'U', 'W'])
        && text
            .chars()
            .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit());
    let is_name = (1..=80).contains(&name.len())
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || matches!(c, '-' | '_' | '.'));
    match is_id {
        true => Some(text),
        false => (is_name && (text.starts_with('#') || owner.kind() == Kind::Group))
            .then(|| format!("#{name}")),
    }
}
