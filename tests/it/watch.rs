use crate::support::{
    background::{Background, eventually},
    world::World,
};

fn stale_world() -> (World, String) {
    let mut world = World::on_files();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.modified(&orders, 30);
    (world, orders)
}

fn watch(world: &World, timing: &[&str]) -> Background {
    Background::start(
        world.command(
            &[
                &["watch", "--format", "json", "--listen", "127.0.0.1:0"],
                timing,
            ]
            .concat(),
        ),
    )
}

#[test]
fn it_follows_a_fault_outlasts_a_broken_catalog_and_stops_cleanly() {
    let (mut world, orders) = stale_world();
    let watch = watch(&world, &["--interval", "0.1"]);
    eventually("three passes", || watch.stdout().len() >= 3);
    assert!(world.only_incident().is_open());
    world.sandbox.write("catalog.json", "[{");
    eventually("a failed pass", || {
        watch.stderr().contains("the pass failed")
    });
    world.modified(&orders, 0);
    world.run(&["incidents"]).exits(0);
    eventually("the recovery", || !world.only_incident().is_open());
    assert_eq!(watch.stop(), Some(0));
}

#[test]
fn a_second_watch_stands_by_and_takes_over_when_the_first_dies() {
    let (world, _) = stale_world();
    let first = watch(&world, &["--schedule", "0 6 * * 1-5"]);
    eventually("its first pass", || first.stdout().len() == 1);
    let second = watch(&world, &["--schedule", "0 6 * * 1-5"]);
    eventually("the second waiting", || {
        second.stderr().contains("has the watch lock")
    });
    assert_eq!(
        (second.stdout().len(), world.scan().actions()),
        (0, [0, 0, 0])
    );
    drop(first);
    eventually("the second's pass", || second.stdout().len() == 1);
    assert!(world.only_incident().is_open());
}

#[test]
#[ignore = "waits for the clock's next minute"]
fn a_cron_schedule_fires() {
    let (world, _) = stale_world();
    let watch = watch(&world, &["--schedule", "* * * * *"]);
    eventually("a scheduled pass", || watch.stdout().len() >= 2);
    assert_eq!(watch.stop(), Some(0));
}

#[test]
fn a_source_that_never_answers_holds_back_no_other_incident() {
    let (mut world, _) = stale_world();
    let store = world.table("store");
    world.model("other", &[&store]);
    world.config("[[dataset]]\nmatch = '*store*'\nsource = { command = ['sleep', '280'] }");
    let process = watch(&world, &["--interval", "1"]);
    eventually("a pass", || !process.stdout().is_empty());
    assert_eq!(world.only_incident().info["type"], "FRESHNESS");
    crate::support::assert_contains(&process.stdout()[0], "still being read");
    assert_eq!(process.stop(), Some(0));
}
