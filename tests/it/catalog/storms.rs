//! Many incidents at once, and services that are slow to take them.

use serde_json::Value;

use crate::support::{assert_contains, services::Services, world::World};

/// Unrelated tables under one model, with Slack, PagerDuty and a webhook.
fn estate(tables: usize) -> (World, Services, Vec<String>) {
    let mut world = World::new();
    let services = Services::start(&mut world.sandbox);
    world
        .sandbox
        .env("PAGERDUTY_ROUTING_KEY", "key")
        .env("DATAFORGE_WEBHOOK_SECRET", "secret");
    let hook = format!("{}/hook", services.url);
    world.config(&format!(
        "[notify]\nslack_channel = '#ml'\nwebhook_url = '{hook}'"
    ));
    let tables: Vec<_> = (0..tables)
        .map(|number| world.table(&format!("t{number}")))
        .collect();
    world.model("churn", &Vec::from_iter(tables.iter().map(String::as_str)));
    (world, services, tables)
}

fn age(world: &mut World, tables: &[String], hours: i64) -> [u64; 3] {
    tables.iter().for_each(|table| world.modified(table, hours));
    world.scan().actions()
}

fn webhooks(services: &Services) -> Vec<Value> {
    let seen = services.seen();
    let bodies = seen
        .webhooks
        .iter()
        .map(|(_, body)| serde_json::from_slice(body).unwrap());
    bodies.collect()
}

#[test]
fn a_storm_is_one_summary_for_each_destination_until_its_last_incident_ends() {
    let (mut world, services, tables) = estate(12);
    assert_eq!(age(&mut world, &tables, 100), [12, 0, 0]);
    assert_eq!(age(&mut world, &tables[1..], 0), [0, 0, 11]);
    assert!(services.seen().alerts[0].1);
    assert_eq!(age(&mut world, &tables[..1], 0), [0, 0, 1]);

    let hooks = webhooks(&services);
    let events: Vec<_> = hooks.iter().map(|hook| &hook["event"]).collect();
    assert_eq!(events, ["raised", "updated", "resolved"]);
    assert_eq!(hooks[0]["data"]["incidents"].as_array().unwrap().len(), 12);
    let seen = services.seen();
    assert_eq!((seen.alerts.len(), seen.alerts[0].1), (1, false));
    assert_eq!(seen.messages.len(), 1);
    let versions = &seen.messages[0].1;
    assert_contains(&versions[0].to_string(), "12 incidents opened at once");
    assert_contains(&versions[2].to_string(), "All of them are resolved");
}

#[test]
fn an_incident_after_a_storm_gets_a_page_of_its_own() {
    let (mut world, services, tables) = estate(12);
    age(&mut world, &tables[1..], 100);
    age(&mut world, &tables[..1], 100);
    assert_eq!(services.seen().alerts.len(), 2);
}

#[test]
fn no_one_is_paged_for_an_incident_that_ended_while_the_page_waited() {
    let (mut world, services, tables) = estate(2);
    services.seen().is_down = true;
    age(&mut world, &tables, 100);
    age(&mut world, &tables[..1], 0);
    services.seen().is_down = false;
    world.scan();
    let seen = services.seen();
    assert_eq!(seen.alerts.len(), 1);
    assert_contains(
        seen.alerts[0].0["payload"]["summary"].as_str().unwrap(),
        "t1",
    );
}
