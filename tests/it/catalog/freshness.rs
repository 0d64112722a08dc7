use serde_json::json;

use super::watched;
use crate::support::{assert_contains, world::World};

/// A table under a model, about which no crawl has said anything.
fn bare() -> (World, String) {
    let mut world = World::new();
    let orders = world.urn("dataset", "snowflake", "orders");
    world
        .catalog
        .ingest(&orders, "status", json!({"removed": false}), json!({}));
    world.model("churn", &[&orders]);
    (world, orders)
}

#[test]
fn age_counts_from_the_insert_and_not_from_a_later_alter() {
    let (mut world, orders) = bare();
    world.operation(&orders, "INSERT", 30, 30);
    world.operation(&orders, "ALTER", 1, 1);
    world.modified(&orders, 1);
    let report = world.scan();
    let finding = report.finding(&orders, "freshness");
    assert_eq!(
        (&finding["severity"], &finding["evidence"]["signal"]),
        (&json!("warn"), &json!("operation"))
    );
    assert_eq!(finding["evidence"]["age_seconds"], 30 * 3600);
}

#[test]
fn a_table_loaded_at_six_and_crawled_at_midnight_is_never_late() {
    let (mut world, orders) = bare();
    for _ in 0..3 {
        world.operation(&orders, "INSERT", 18, 0);
        world.modified(&orders, 18);
        for _ in 0..2 {
            world.wait(12);
            assert!(world.scan().passed(&orders, "freshness"));
        }
    }
    assert_eq!(world.incidents(), []);
}

#[test]
fn long_silence_is_a_finding_about_the_data_or_its_ingestion() {
    let (mut world, orders, _) = watched();
    world.wait(31);
    assert_eq!(
        world.scan().finding(&orders, "freshness")["severity"],
        "warn"
    );
    assert_contains(
        world.only_incident().title(),
        "the data or its ingestion has stopped",
    );
    world.wait(24);
    assert_eq!(
        world.scan().finding(&orders, "freshness")["severity"],
        "critical"
    );
}

#[test]
fn a_weekly_crawl_is_unknown_between_crawls_until_it_stops_too() {
    let (mut world, orders) = bare();
    for weeks in 0..3 {
        world.operation(&orders, "INSERT", 75 + 168 * weeks, 72 + 168 * weeks);
    }
    assert_contains(
        world.scan().gap(&orders, "freshness"),
        "crawled only about every 7 days",
    );
    assert_eq!(world.incidents(), []);
    world.wait(168);
    assert_eq!(
        world.scan().finding(&orders, "freshness")["evidence"]["silent"],
        true
    );
}

#[test]
fn a_crawl_that_has_not_reached_the_operations_yet_is_no_alarm() {
    let (mut world, orders) = bare();
    world.operation(&orders, "INSERT", 18, 0);
    world.scan();
    world.wait(24);
    world.modified(&orders, 18);
    assert_contains(
        world.scan().gap(&orders, "freshness"),
        "not yet reported its operations",
    );
    world.operation(&orders, "INSERT", 18, 0);
    assert!(world.scan().passed(&orders, "freshness"));
    assert_eq!(world.incidents(), []);
}

#[test]
fn impossible_times_are_named_and_set_aside() {
    let (mut world, orders) = bare();
    let now = world.ago(0);
    for (time, reason) in [
        (0, "no freshness signal"),
        (now / 1000, "looks like seconds"),
        (now * 1000, "looks like microseconds"),
        (now + 86_400_000, "in the future"),
        (i64::MAX - 1, "in the future"),
        (-1, "before the year 2000"),
    ] {
        world.put(
            &orders,
            "datasetProperties",
            json!({"lastModified": {"time": time}}),
        );
        assert_contains(world.scan().gap(&orders, "freshness"), reason);
    }
    world.operation(&orders, "INSERT", 2, 2);
    let report = world.scan();
    assert!(report.passed(&orders, "freshness"));
    assert_contains(
        report.json["warnings"][0]["message"].as_str().unwrap(),
        "set aside",
    );
    assert_eq!(world.incidents(), []);
}

#[test]
fn the_local_time_zone_changes_nothing() {
    let (mut world, orders, _) = watched();
    world.modified(&orders, 30);
    let in_utc = world.scan_with(&["--dry-run"]).json;
    world.sandbox.env("TZ", "Pacific/Auckland");
    assert_eq!(world.scan_with(&["--dry-run"]).json, in_utc);
    assert_contains(
        in_utc["findings"][0]["title"].as_str().unwrap(),
        "2026-03-01 06:00 UTC",
    );
}

#[test]
fn training_data_and_long_still_tables_need_an_sla_of_their_own() {
    let mut world = World::new();
    let [snapshot, lookup] = ["snapshot", "lookup"].map(|name| world.table(name));
    world.modified(&snapshot, 100);
    world.modified(&lookup, 31 * 24);
    let model = world.model("churn", &[&lookup]);
    world.put(
        &model,
        "mlModelTrainingData",
        json!({"trainingData": [{"dataset": snapshot}]}),
    );
    let report = world.scan();
    assert_contains(report.gap(&snapshot, "freshness"), "only as training data");
    assert_contains(report.gap(&lookup, "freshness"), "over 30 days");
    world.config("[[dataset]]\nmatch = '*snapshot*'\nfreshness = '3d'\n[[dataset]]\nplatform = 'Snowflake'\nfreshness = 'static'");
    let report = world.scan();
    assert_eq!(report.finding(&snapshot, "freshness")["severity"], "warn");
    assert!(report.passed(&lookup, "freshness"));
}

#[test]
fn a_stall_that_lasts_past_thirty_days_stays_an_incident_without_the_state() {
    let (mut world, orders, _) = watched();
    world.wait(40 * 24);
    world.modified(&orders, 40 * 24 + 1);
    world.scan();
    world.lose_state();
    assert_eq!(
        world.scan_writes_nothing().finding(&orders, "freshness")["severity"],
        "critical"
    );
}

#[test]
fn a_weekday_schedule_skips_weekends_and_holidays_across_a_clock_change() {
    let (mut world, orders) = bare();
    world.config(
        "[[dataset]]\nfreshness = { cron = '0 6 * * 1-5', zone = 'Europe/Berlin', grace = '2h', skip = [2026-03-30] }",
    );
    world.now = "2026-03-27T05:30:00Z".parse().unwrap();
    world.operation(&orders, "INSERT", 0, 0);
    // Summer time has begun, so Tuesday's run is due by 06:00 UTC.
    for (time, passes) in [
        ("2026-03-29T12:00:00Z", true),
        ("2026-03-31T05:59:00Z", true),
        ("2026-03-31T06:01:00Z", false),
    ] {
        world.now = time.parse().unwrap();
        assert_eq!(world.scan().findings().is_empty(), passes, "{time}");
    }
}

#[test]
fn a_view_is_judged_by_its_upstreams() {
    let mut world = World::new();
    let [base, view] = ["base", "view"].map(|name| world.table(name));
    world.put(
        &view,
        "viewProperties",
        json!({"materialized": false, "viewLogic": "select 1", "viewLanguage": "SQL"}),
    );
    world.modified(&view, 200);
    world.model("churn", &[&view]);
    assert_contains(
        world.scan().gap(&view, "freshness"),
        "view with no known upstreams",
    );
    world.upstreams(&view, &[&base]);
    assert_eq!(world.scan().code, 0);
    world.modified(&base, 30);
    assert_eq!(world.scan().findings().len(), 1);
    assert_eq!(world.only_incident().info["entities"][0], base);
}

#[test]
fn a_pipeline_that_pushes_its_operations_is_not_given_a_day_for_a_crawl() {
    let (mut world, orders) = bare();
    world.config("[[dataset]]\nfreshness = { cron = '0 * * * *', grace = '15m' }");
    world.put_crawled(&orders, "datasetProperties", json!({}), 30 * 24);
    world.operation(&orders, "INSERT", 20, 20);
    assert_eq!(
        world.scan().finding(&orders, "freshness")["severity"],
        "critical"
    );
}

#[test]
fn operations_that_come_in_a_crawl_of_their_own_are_waited_for() {
    let (mut world, orders) = bare();
    world.operation(&orders, "INSERT", 18, 0);
    world.scan();
    world.wait(8);
    world.modified(&orders, 2);
    world.wait(5);
    assert_contains(
        world.scan_writes_nothing().gap(&orders, "freshness"),
        "not yet reported its operations",
    );
}

#[test]
fn a_rule_on_a_view_is_held_against_the_newest_of_the_tables_under_it() {
    let mut world = World::new();
    let [orders, countries, inner, view] =
        ["orders", "countries", "inner", "live_view"].map(|name| world.table(name));
    for (urn, upstreams) in [(&inner, &*orders), (&view, &*inner)] {
        world.put(
            urn,
            "viewProperties",
            json!({"materialized": false, "viewLogic": "select 1", "viewLanguage": "SQL"}),
        );
        world.modified(urn, 200);
        world.upstreams(urn, &[upstreams, &countries]);
    }
    world.model("churn", &[&view]);
    world.config("[[dataset]]\nmatch = '*live_view*'\nfreshness = '6h'");
    world.modified(&countries, 20);
    assert!(world.scan().passed(&view, "freshness"));
    world.modified(&orders, 8);
    assert_eq!(
        world.scan().finding(&view, "freshness")["evidence"]["age_seconds"],
        8 * 3600
    );
    assert_contains(world.only_incident().description(), "the tables under it");
    world.put(&countries, "datasetProperties", json!({}));
    assert_contains(
        world.scan_writes_nothing().gap(&view, "freshness"),
        "not every table under it",
    );
    world.modified(&countries, 0);
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn a_rule_for_tables_raises_nothing_on_a_view_over_a_slower_one() {
    let mut world = World::new();
    let [countries, view] = ["countries", "live_view"].map(|name| world.table(name));
    world.put(
        &view,
        "viewProperties",
        json!({"materialized": false, "viewLogic": "select 1", "viewLanguage": "SQL"}),
    );
    world.upstreams(&view, &[&countries]);
    world.model("churn", &[&view]);
    world.modified(&countries, 100);
    for (of_table, selector) in [
        ("7d", ""),
        ("static", ""),
        ("static", "match = '*live_view*'"),
    ] {
        world.config(&format!(
            "[[dataset]]\nmatch = '*countries*'\nfreshness = '{of_table}'\n[[dataset]]\n{selector}\nfreshness = '6h'"
        ));
        assert_eq!(world.scan().findings().len(), 0, "{of_table} {selector}");
    }
}

#[test]
fn another_connectors_write_does_not_age_a_table() {
    let (mut world, orders) = bare();
    let raw = world.table("raw");
    let modified = json!({"lastModified": {"time": world.ago(31)}});
    world.put_crawled(&orders, "datasetProperties", modified, 13);
    world.upstreams(&orders, &[&raw]);
    world.owners(&orders, &["urn:li:corpGroup:payments"]);
    assert!(world.scan().passed(&orders, "freshness"));
}
