use crate::support::{assert_contains, services::Services, world::World};

/// With a stale table that no scan has seen yet.
fn stale() -> (World, Services, String) {
    let mut world = World::on_files();
    let (services, orders) = (Services::start(&mut world.sandbox), world.table("orders"));
    world.config("[notify]\nslack_channel = '#ml'");
    world.model("churn", &[&orders]);
    world.modified(&orders, 30);
    (world, services, orders)
}

/// Each message's versions, as text.
fn messages(services: &Services) -> Vec<Vec<String>> {
    services
        .seen()
        .messages
        .iter()
        .map(|(_, versions)| versions.iter().map(ToString::to_string).collect())
        .collect()
}

#[test]
fn a_message_whose_reply_was_lost_is_found_and_edited_and_not_posted_again() {
    let (mut world, services, orders) = stale();
    services.seen().may_read_history = true;
    services.seen().loses_next_reply = true;
    assert_contains(
        &world.scan().json["warnings"].to_string(),
        "still in the outbox",
    );
    world.modified(&orders, 0);
    world.scan();
    let messages = messages(&services);
    assert_eq!(messages.iter().map(Vec::len).collect::<Vec<_>>(), [2]);
    assert_contains(&messages[0][1], "Resolved");
}

#[test]
fn a_message_that_an_outage_stopped_is_posted_once_it_is_known_to_be_absent() {
    let (world, services, _) = stale();
    services.seen().may_read_history = true;
    services.seen().is_down = true;
    world.scan();
    services.seen().is_down = false;
    world.scan();
    let messages = messages(&services);
    assert!(
        messages.len() == 1 && !messages[0][0].contains("may be a repeat"),
        "{messages:?}"
    );
}

#[test]
fn without_the_scopes_a_message_that_may_be_a_repeat_says_so() {
    let (world, services, _) = stale();
    services.seen().loses_next_reply = true;
    world.scan();
    world.scan();
    let says_so = |versions: &Vec<String>| versions[0].contains("may be a repeat");
    assert_eq!(
        messages(&services).iter().map(says_so).collect::<Vec<_>>(),
        [false, true]
    );
}

#[test]
fn news_gets_out_when_a_message_is_too_long_or_past_editing() {
    let (mut world, services, orders) = stale();
    services.seen().most_blocks = Some(3);
    world.scan();
    assert_contains(&messages(&services)[0][0], "too long for Slack");
    services.seen().refuses_edits = true;
    world.modified(&orders, 0);
    world.scan();
    assert_contains(&messages(&services)[1][0], "Resolved");
}
