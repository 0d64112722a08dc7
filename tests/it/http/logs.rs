use serde_json::Value;

use super::stale_world;
use crate::support::{assert_contains, client::Served};

#[test]
fn every_line_is_json_on_request_and_so_is_a_fatal_error() {
    let mut world = stale_world();
    let served = Served::start(&world, &["--log-format", "json"]).after_a_pass();
    let lines: Vec<Value> = served
        .process
        .stderr()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(lines[0]["level"], "info");
    assert_eq!(lines[0]["message"], format!("listening on {}", served.url));
    lines[0]["time"]
        .as_str()
        .unwrap()
        .parse::<jiff::Timestamp>()
        .unwrap();

    world.sandbox.env("DATAFORGE_LOG_FORMAT", "JSON");
    world.config("no_such_key = 1");
    let line: Value = serde_json::from_str(&world.run(&["scan"]).exits(2).stderr).unwrap();
    assert_eq!(line["level"], "error");
    assert_contains(line["message"].as_str().unwrap(), "no_such_key");
    world.sandbox.env("DATAFORGE_LOG_FORMAT", "xml");
    assert_contains(
        &world.run(&["scan"]).exits(2).stderr,
        "must be text or json",
    );
}
