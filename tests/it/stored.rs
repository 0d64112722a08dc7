//! What an earlier release stored opens whole, and what a later one stored is left alone. The
//! fixtures are never regenerated.

use std::path::Path;

use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use crate::support::{Run, Sandbox, assert_contains, block_on, world::World};

const ORDERS: &str = "urn:li:dataset:(urn:li:dataPlatform:postgres,shop.public.orders,PROD)";

/// A copy of one folder of fixtures, with its `state.sql` restored.
struct Stored(Sandbox);

impl Stored {
    fn open(folder: &str) -> Self {
        let (sandbox, folder) = (
            Sandbox::new(),
            Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("tests/fixtures")
                .join(folder),
        );
        for file in std::fs::read_dir(folder)
            .unwrap()
            .map(Result::unwrap)
            .filter(|it| it.path().is_file())
        {
            std::fs::copy(
                file.path(),
                sandbox.path(file.file_name().to_str().unwrap()),
            )
            .unwrap();
        }
        if let Ok(dump) = std::fs::read_to_string(sandbox.path("state.sql")) {
            sandbox.write(".dataforge/state/state.db", "");
            let url = format!(
                "sqlite:{}",
                sandbox.path(".dataforge/state/state.db").display()
            );
            let restore = sqlx::raw_sql(AssertSqlSafe(dump));
            block_on(async {
                restore
                    .execute(&mut SqliteConnection::connect(&url).await.unwrap())
                    .await
                    .unwrap()
            });
        }
        Self(sandbox)
    }

    fn run(&self, arguments: &[&str]) -> Run {
        let settings = [
            "--catalog",
            "catalog.json",
            "--now",
            "2026-03-02T13:00:00Z",
            "--format",
            "json",
        ];
        self.0.run(&[arguments, &settings].concat())
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path(name)).unwrap()
    }

    fn replace(&self, name: &str, old: &str, new: &str) {
        assert_contains(&self.read(name), old);
        self.0.write(name, self.read(name).replace(old, new));
    }

    /// Runs a command that lists `items`. Each must have all that the release printed in `ITEMS.json`.
    fn lists_as_released(&self, command: &[&str], items: &str) -> Vec<Value> {
        let list = |json: Value| json[items].as_array().unwrap().clone();
        let listed = list(self.run(command).exits(0).json());
        let released = list(serde_json::from_str(&self.read(&format!("{items}.json"))).unwrap());
        assert_eq!(listed.len(), released.len());
        for (now, then) in listed.iter().zip(&released) {
            for (key, value) in then.as_object().unwrap() {
                assert_eq!(&now[key], value, "{key}");
            }
        }
        listed
    }

    /// What has been written to the catalog.
    fn written(&self) -> String {
        let url = format!(
            "sqlite:{}",
            self.0.path(".dataforge/state/state.db").display()
        );
        let query = sqlx::query_scalar::<_, String>(
            "SELECT body FROM records WHERE kind = 'catalog_write'",
        );
        block_on(async {
            query
                .fetch_all(&mut SqliteConnection::connect(&url).await.unwrap())
                .await
                .unwrap()
        })
        .concat()
    }
}

#[test]
fn a_state_and_its_incidents_from_0_1_0_carry_on() {
    let stored = Stored::open("0.1.0");
    assert_contains(&stored.run(&["audit"]).stdout, "Raised an incident");
    let incidents = stored.run(&["incidents"]).exits(0).json()["incidents"].take();
    let kinds: Vec<&Value> = incidents
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["evidence"]["kind"])
        .collect();
    assert_eq!(kinds, ["distribution", "schema", "freshness"]);
    let report = stored.run(&["scan"]).exits(1).json();
    assert_eq!(
        report["actions"],
        json!({"raised": 0, "updated": 0, "resolved": 0})
    );
    assert_eq!(report["findings"].as_array().unwrap().len(), 4);
    assert_contains(&report.to_string(), "backfill");
    assert!(
        !report["unknown"].to_string().contains("baseline"),
        "{report}"
    );
}

#[test]
fn a_state_and_its_incidents_from_0_2_0_carry_on() {
    let stored = Stored::open("0.2.0");
    stored.lists_as_released(&["incidents"], "incidents");
    let silences = stored.run(&["silence"]).exits(0).json();
    assert_eq!(silences["silences"][0]["until"], "2026-03-09T12:00:00Z");

    // Without their earlier rows, both sources can be judged only by what the state holds.
    for source in ["orders.csv", "log.csv"] {
        let rows = stored.read(source);
        let kept = rows.lines().filter(|row| !row.starts_with("2026-02"));
        stored
            .0
            .write(source, Vec::from_iter(kept).join("\n") + "\n");
    }
    let report = stored.run(&["scan"]).exits(1).json();
    assert_eq!(
        report["actions"],
        json!({"raised": 0, "updated": 0, "resolved": 0})
    );
    let findings = report["findings"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(findings.iter().map(|finding| &finding["check"])),
        ["distribution", "distribution", "performance", "prediction"],
        "the dropped column stays accepted"
    );
}

#[test]
fn an_approval_from_0_2_0_can_be_undone() {
    let stored = Stored::open("0.2.0/proposals");
    stored.lists_as_released(&["proposals", "list"], "proposals");
    assert_contains(&stored.written(), "What was paid");
    stored.run(&["proposals", "undo", "5f0690bed8"]).exits(0);
    assert!(!stored.written().contains("What was paid"));
}

#[test]
fn a_lock_and_a_record_in_the_catalog_from_0_1_0_keep_their_verdicts() {
    let stored = Stored::open("0.1.0/documents");
    let check =
        |doc: &str, code| stored.run(&["docs", "status", doc]).exits(code).json()["docs"][0].take();
    let lock = stored.read("dataforge.lock");
    for (fresh, stale) in [
        ("guide.md", "returns.md"),
        (ORDERS, &ORDERS.replace("orders", "returns")),
    ] {
        assert_eq!(check(fresh, 0)["verified_at"], "2026-03-02T12:00:00Z");
        assert_eq!(
            check(stale, 1)["reason"],
            "shop.public.returns: column `cause` renamed to `reason`"
        );
    }
    // The upstream has lost a column that feeds nothing. With it back, verifying finds nothing to write.
    stored.replace(
        "catalog.json",
        r#""DOUBLE"}"#,
        r#""DOUBLE"}, {"fieldPath": "unused", "nativeDataType": "TEXT"}"#,
    );
    stored.run(&["docs", "verify-doc", "guide.md"]).exits(0);
    assert_eq!(stored.read("dataforge.lock"), lock);
    stored
        .run(&["docs", "apply-edits", "returns.md", "--yes"])
        .exits(0);
    assert_contains(&stored.read("returns.md"), "Group by `reason`.");

    stored.replace(
        "catalog.json",
        r#""nativeDataType": "NUMERIC""#,
        r#""nativeDataType": "TEXT""#,
    );
    for doc in ["guide.md", ORDERS] {
        assert_contains(
            check(doc, 1)["reason"].as_str().unwrap(),
            "`amount` retyped from `NUMERIC` to `TEXT`",
        );
    }
}

#[test]
fn a_newer_lock_or_record_is_refused_and_left_alone() {
    let stored = Stored::open("0.1.0/documents");
    stored.replace(
        "catalog.json",
        r#"dataforge_lock\":1"#,
        r#"dataforge_lock\":2,\"more\":1"#,
    );
    stored.replace(
        "dataforge.lock",
        r#"dataforge_lock":1"#,
        r#"dataforge_lock":2"#,
    );
    let files = || ["dataforge.lock", "returns.md"].map(|name| stored.read(name));
    let (before, returns) = (files(), ORDERS.replace("orders", "returns"));
    for doc in ["returns.md", &returns] {
        for command in [
            &["status", doc][..],
            &["verify-doc", doc],
            &["apply-edits", doc, "--yes"],
        ] {
            let run = stored.run(&[&["docs"], command].concat()).exits(2);
            assert_contains(
                &(run.stdout + &run.stderr),
                "a newer dataforge wrote it (format 2; this one reads 1)",
            );
        }
    }
    stored.run(&["docs", "check-catalog"]).exits(2);
    assert_eq!((files(), stored.written()), (before, String::new()));
}

#[test]
fn proposals_from_0_1_0_can_still_be_decided() {
    let stored = Stored::open("0.1.0/proposals");
    let proposals = stored.lists_as_released(&["proposals", "list"], "proposals");
    assert_eq!(proposals.len(), 5);
    let trail = stored.run(&["audit"]).exits(0).stdout;
    for row in [
        "proposed, with score 0.96",
        "applied: set description",
        "undone: set description",
        "rejected",
        "cli:ana",
    ] {
        assert_contains(&trail, row);
    }

    let decide = |verb, state: &str| {
        let id = &proposals.iter().find(|it| it["state"] == state).unwrap()["id"];
        stored
            .run(&["proposals", verb, id.as_str().unwrap()])
            .json()["proposals"][0]["state"]
            .take()
    };
    assert_contains(&stored.written(), "The order's key");
    assert_eq!(decide("undo", "applied"), "undone");
    assert_eq!(decide("approve", "undone"), "undone");
    assert_eq!(decide("approve", "held"), "applied");
    stored.replace(
        "catalog.json",
        r#""fieldPath": "note""#,
        r#""fieldPath": "email""#,
    );
    assert_eq!(decide("approve", "waiting"), "applied");
    let written = stored.written();
    assert!(
        written.contains("What was paid") && written.contains("urn:li:tag:PII"),
        "{written}"
    );
    assert!(!written.contains("The order's key"), "{written}");
}

#[test]
fn an_incident_with_a_newer_evidence_block_is_neither_rewritten_nor_raised_again() {
    for spelling in [r#""check""#, r#""renamed""#] {
        let mut world = World::on_files();
        let orders = world.table("orders");
        world.model("churn", &[&orders]);
        world.modified(&orders, 30);
        world.scan();
        let incident = world.only_incident();
        let newer = incident
            .description()
            .replace(r#""version": 1"#, r#""version": 2"#)
            .replace(r#""check""#, spelling);
        world.edit(&incident, |info| info["description"] = json!(newer));
        for hours_old in [60, 1] {
            world.modified(&orders, hours_old);
            let (before, run) = (world.incidents(), world.run(&["scan"]));
            assert_contains(&(run.stdout + &run.stderr), "(format 2), so upgrade");
            assert_eq!(world.incidents(), before);
            world.lose_state();
        }
    }
}
