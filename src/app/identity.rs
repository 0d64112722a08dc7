//! How this process tells its own incidents from those of a scan with another state or config.

use std::{collections::BTreeSet, path::Path};

use secrecy::ExposeSecret;

use crate::{
    config::{Settings, StateLocation},
    domain::text,
    monitor::incident::Watcher,
    notify::Destination,
};

const DIGEST_LENGTH: usize = 8;

/// This process's identity, as digests. They are published in incidents, so the only secrets they
/// cover are those too long to guess.
pub fn watcher(settings: &Settings, is_service: bool) -> Watcher {
    let absolute = |path: &Path| std::path::absolute(path).unwrap_or(path.to_owned());
    let state = match &settings.state {
        StateLocation::Folder(folder) => Some(absolute(folder)),
        StateLocation::Postgres(_) => None,
    };
    let place = format!("{state:?} {:?}", absolute(&settings.config_file));
    let rules = &settings.rules;
    let defaults = (settings.freshness_sla, settings.drift_rule());
    let config = format!(
        "{:?} {:?} {:?} {defaults:?}",
        &*rules.datasets, &*rules.models, settings.watch
    );

    let notify = &settings.notify;
    let mut audience = BTreeSet::new();
    for targets in notify.targets() {
        let channel = notify
            .slack_token
            .as_ref()
            .map(|_| targets.slack_channel.clone().unwrap_or_default());
        audience.extend(channel.map(|channel| Destination::Slack { channel }));
        audience.extend(
            targets
                .pagerduty_key
                .as_ref()
                .map(|key| Destination::pagerduty(key.expose_secret())),
        );
        audience.extend(targets.webhook_url.as_ref().map(Destination::webhook));
    }
    let audience: Vec<_> = audience.iter().map(Destination::label).collect();
    Watcher {
        id: text::digest(&place, DIGEST_LENGTH),
        config: text::digest(&config, DIGEST_LENGTH),
        audience: (!audience.is_empty()).then(|| text::digest(&audience.join("\n"), DIGEST_LENGTH)),
        is_service,
    }
}
