//! The versions of a model that share one log.

use serde_json::{Value, json};

use super::log::{Day, Deployment, IN_HOURS, LABELS, LOG, REFERENCE, SOUND, STUCK, assert_quiet};
use crate::support::{assert_contains, world::World};

const SECOND: Day = Day {
    score: |flight| (1.0 / (1.0 + (1.0 - flight.delay / 14.0).exp())).to_string(),
    version: |_| "v2",
    ..SOUND
};
const VERSIONS: &str = "version_column = 'version'\n";

#[test]
fn a_promotion_is_no_fault_and_the_old_version_is_idle() {
    for is_registered in [true, false] {
        let mut flights = Deployment::new(21, &[LOG, LABELS, REFERENCE, VERSIONS]);
        let mut serving = flights.model.clone();
        if is_registered {
            flights.register("1", &[]);
            serving = flights.register("2", &["champion"]);
        }
        flights.world.scan();
        for _ in 0..4 {
            (0..3).for_each(|_| flights.next(SECOND));
            assert_quiet(&flights.world.scan(), &serving);
        }
        assert!(flights.world.scan().passed(&serving, "performance"));
        assert!(flights.world.incidents().is_empty());

        flights.next(Day {
            score: STUCK.score,
            ..SECOND
        });
        flights.world.scan();
        let incident = flights.world.only_incident();
        assert_eq!(incident.evidence()["affected_models"], json!([serving]));
        assert_eq!(incident.title().contains("version v2"), !is_registered);
    }
}

#[test]
fn one_fault_in_a_shared_log_is_one_incident_and_each_version_has_its_own_rows() {
    let shared = Day {
        version: |flight| ["1", "2"][flight.id % 2],
        rows: 1200,
        ..SOUND
    };
    let mut flights = Deployment::on(
        World::on_files(),
        21,
        shared,
        &[LOG, LABELS, REFERENCE, VERSIONS],
    );
    let versions = [
        flights.register("1", &["champion"]),
        flights.register("2", &[]),
    ];
    flights.world.scan();

    flights.next(Day {
        serving: IN_HOURS.upstream,
        ..shared
    });
    flights.world.scan();
    let evidence = flights.world.only_incident().evidence();
    assert_eq!(evidence["affected_models"], json!(versions));
    assert_eq!(evidence["costs"].as_array().unwrap().len(), 2);
    flights.next(shared);
    flights.world.scan();

    let score = |flight: &super::Flight| {
        if flight.id % 2 == 1 {
            String::new()
        } else {
            (SOUND.score)(flight)
        }
    };
    flights.next(Day { score, ..shared });
    let report = flights.world.scan();
    assert_eq!(report.model(&versions[0])["status"], "ok");
    report.finding(&versions[1], "prediction");

    let models = |arguments: &[&str]| -> Vec<Value> {
        let models = flights.world.scan_with(arguments).json["models"].take();
        models
            .as_array()
            .unwrap()
            .iter()
            .map(|model| model["urn"].clone())
            .collect()
    };
    assert_eq!(models(&["--alias", "Champion"]), [json!(versions[0])]);
    flights.world.put(
        &versions[1],
        "globalTags",
        json!({"tags": [{"tag": "urn:li:tag:mlflow_staging"}]}),
    );
    let report = flights.world.scan_with(&["--stage", "Staging"]);
    assert_eq!(report.json["models"].as_array().unwrap().len(), 1);
    report.model(&versions[1]);
}

#[test]
fn a_version_that_the_log_never_names_is_unknown() {
    let mut flights = Deployment::new(3, &[LOG, VERSIONS]);
    flights.register("1", &[]);
    let unserved = flights.register("7", &[]);
    let report = flights.world.scan();
    assert_contains(
        report.gap(&unserved, "prediction"),
        "no row of its log has its version",
    );
    assert_eq!(report.model(&unserved)["status"], "unknown");
}
