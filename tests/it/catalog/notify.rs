use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use super::watched;
use crate::support::{
    assert_contains,
    services::Services,
    world::{COLUMNS, World},
};

fn team(world: &mut World, name: &str, slack: &str) -> String {
    let urn = format!("urn:li:corpGroup:{name}");
    world.put(
        &urn,
        "corpGroupInfo",
        json!({"admins": [], "members": [], "groups": [], "slack": slack}),
    );
    urn
}

fn channels(services: &Services) -> Vec<String> {
    services
        .seen()
        .messages
        .iter()
        .map(|(channel, _)| channel.clone())
        .collect()
}

#[test]
fn one_stalled_source_under_forty_models_is_one_message_edited_to_the_end() {
    let mut world = World::new();
    let services = Services::start(&mut world.sandbox);
    world
        .sandbox
        .env("PAGERDUTY_ROUTING_KEY", "first-key")
        .env("DATAHUB_FRONTEND_URL", "https://datahub.example.org");
    world.config("[notify]\nslack_channel = '#ml-oncall'");
    let (source, owner) = (
        world.table("source"),
        team(&mut world, "payments", "#payments"),
    );
    world.owners(&source, &[&owner]);
    let marts: Vec<_> = (0..8)
        .map(|number| world.table(&format!("mart_{number}")))
        .collect();
    marts
        .iter()
        .for_each(|mart| world.upstreams(mart, &[&source]));
    (0..40).for_each(|number| drop(world.model(&format!("model_{number}"), &[&marts[number % 8]])));
    let age = |world: &mut World, hours| {
        marts
            .iter()
            .chain([&source])
            .for_each(|dataset| world.modified(dataset, hours));
        world.scan().actions()
    };
    assert_eq!(age(&mut world, 30), [1, 0, 0]);
    world.wait(1);
    assert_eq!(age(&mut world, 31), [0, 0, 0]);
    world.wait(20);
    assert_eq!(age(&mut world, 51), [0, 1, 0]);
    assert_eq!(
        services.seen().alerts[0].0["payload"]["severity"],
        "critical"
    );

    assert_eq!(age(&mut world, 0), [0, 0, 1]);

    assert_eq!(world.only_incident().evidence()["affected_model_count"], 40);
    assert_eq!(channels(&services), ["#payments"]);
    let seen = services.seen();
    let versions = &seen.messages[0].1;
    let labels: Vec<_> = versions
        .iter()
        .map(|version| version["text"].as_str().unwrap().split(':').next().unwrap())
        .collect();
    assert_eq!(labels, ["Warning", "Critical", "Resolved"]);
    for part in [
        "Affected models (40)",
        "Also explains (8)",
        "<https://datahub.example.org/dataset/urn%3Ali%3Adataset",
    ] {
        assert_contains(&versions[0].to_string(), part);
    }
    assert_eq!(
        seen.alerts
            .iter()
            .map(|(_, is_open)| *is_open)
            .collect::<Vec<_>>(),
        [false]
    );
}

#[test]
fn a_route_comes_before_the_datasets_owner_then_the_models_then_the_default() {
    let mut world = World::new();
    let services = Services::start(&mut world.sandbox);
    world
        .config("[notify]\nslack_channel = '#default'\n[[notify.route]]\nmatch = '*routed*'\nslack_channel = '#route'");
    let [data, ml, gone] = [("data", "data"), ("ml", "#ml"), ("gone", "#gone")]
        .map(|(name, slack)| team(&mut world, name, slack));
    for (name, table_owner) in [
        ("routed", Some(&data)),
        ("owned", Some(&data)),
        ("unowned", None),
        ("wrong", Some(&gone)),
    ] {
        let table = world.table(name);
        let model = world.model(&format!("{name}_model"), &[&table]);
        world.owners(&table, table_owner.map(String::as_str).as_slice());
        world.owners(&model, &[&ml]);
        world.modified(&table, 30);
        world.scan();
    }
    assert_eq!(channels(&services), ["#route", "#data", "#ml", "#default"]);
}

#[test]
fn an_outage_loses_nothing_and_a_lost_state_repeats_nothing() {
    let (mut world, orders, _) = watched();
    let services = Services::start(&mut world.sandbox);
    world
        .sandbox
        .env("DATAFORGE_WEBHOOK_SECRET", "shared-secret");
    world.config(&format!(
        "[notify]\nslack_channel = '#ml'\nwebhook_url = '{}/hook'",
        services.url
    ));
    services.seen().is_down = true;
    world.modified(&orders, 30);
    assert_contains(
        &world.scan().json["warnings"].to_string(),
        "2 notifications still in the outbox",
    );
    world.modified(&orders, 0);
    world.scan();
    services.seen().is_down = false;
    assert_eq!(world.scan().json["warnings"], json!([]));
    assert_eq!(services.seen().messages[0].1.len(), 2);
    let verified = |(signature, body): &(String, Vec<u8>)| {
        let mac = Hmac::<sha2::Sha256>::new_from_slice(b"shared-secret")
            .unwrap()
            .chain_update(body);
        assert_eq!(
            *signature,
            format!("sha256={}", hex::encode(mac.finalize().into_bytes()))
        );
        serde_json::from_slice::<Value>(body).unwrap()["event"].clone()
    };
    assert_eq!(
        services
            .seen()
            .webhooks
            .iter()
            .map(verified)
            .collect::<Vec<_>>(),
        ["raised", "resolved"]
    );

    world.columns(&orders, &COLUMNS[1..]);
    world.scan();
    world.lose_state();
    world.scan();
    let seen = services.seen();
    assert_eq!((seen.messages.len(), seen.webhooks.len()), (2, 3));
}

#[test]
fn info_tells_no_one_names_stay_text_and_a_persons_resolution_is_shown() {
    let (mut world, orders, _) = watched();
    let services = Services::start(&mut world.sandbox);
    world.config("[notify]\nslack_channel = '#ml'");
    let loud = format!("<!channel> {}", "&".repeat(900));
    world.columns(&orders, &[COLUMNS, &[(&loud, "DOUBLE")]].concat());
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    assert_eq!(channels(&services), [""; 0]);
    world.columns(&orders, &[&COLUMNS[..2], &[(&loud, "VARCHAR")]].concat());
    world.scan();
    let sent = services.seen().messages[0].1[0].to_string();
    assert!(
        sent.contains("&lt;!channel&gt;")
            && sent.contains("(cut short)")
            && !sent.contains("<!channel>")
    );
    world.resolve_by_hand(&world.only_incident(), "FIXED");
    world.scan();
    assert_contains(
        services.seen().messages[0].1[1]["text"].as_str().unwrap(),
        "Resolved",
    );
}
