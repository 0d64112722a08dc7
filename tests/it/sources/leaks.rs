//! Values from the data stay out of incidents, reports and the state.

use std::fs;

use crate::support::{Sandbox, assert_contains, world::World};

/// A world in which one model reads the table `people` from `source`.
fn watching(source: &str) -> (World, String) {
    let mut world = World::on_files();
    let table = world.table("people");
    world.model("churn", &[&table]);
    world.config(&format!(
        "[[dataset]]\nmatch = \"*people*\"\nsource = {source}\n"
    ));
    (world, table)
}

/// What a scan prints as its report, and everything in the state, which includes the incidents.
fn shown(world: &World) -> String {
    let mut shown = world.run(&["scan", "--format", "json"]).stdout;
    for file in fs::read_dir(world.sandbox.path(".dataforge/state")).unwrap() {
        shown += &String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap_or_default());
    }
    shown
}

#[test]
fn a_value_never_becomes_a_columns_name() {
    type Row = fn(usize) -> String;
    let files: [(&str, Row); 8] = [
        ("part-0.csv", |i| {
            format!("secret{i}@clinic.example,{}", ["flu", "gout"][i % 2])
        }),
        ("part-0.csv", |i| {
            format!("secret {},{}", "x".repeat(i % 400 + 1), i % 7)
        }),
        ("000000_0", |i| {
            format!(
                "secret {}\u{1}of {}",
                "x".repeat(i % 400 + 1),
                "y".repeat(i % 300)
            )
        }),
        ("people.tsv", |i| {
            format!("secret\t{}", ["flu", "gout"][i % 2])
        }),
        ("a.jsonl", |i| {
            format!(r#"{{"x":1,"by":{{"secret{}@corp.example":1}}}}"#, i / 1000)
        }),
        ("a.jsonl", |i| {
            format!(
                r#"{{"x":1,"by":{{"secret{}":{{"n":1}}}}}}"#,
                "x".repeat(i % 30)
            )
        }),
        ("a.jsonl", |i| {
            format!(r#"{{"x":1,"spend_by_user":{{"secret{}":1}}}}"#, i / 1000)
        }),
        ("a.jsonl", |i| {
            format!(r#"{{"x":1,"secret{}@corp.example":1}}"#, i / 1000)
        }),
    ];
    for (name, row) in files {
        let sandbox = Sandbox::new();
        for (folder, first) in [("a", 0), ("b", 1001)] {
            let text: String = (first..first + 300).map(|i| row(i) + "\n").collect();
            sandbox.write(&format!("{folder}/{name}"), text);
        }
        let report = sandbox.run(&["drift", "a", "b", "--format", "json"]).json();
        for column in report["columns"].as_array().unwrap() {
            assert!(!column["name"].to_string().contains("secret"), "{}", row(0));
        }
        assert_eq!(report["reference"]["rows"], 300, "{}", row(0));
    }
}

#[test]
fn the_state_keeps_no_label_of_a_nearly_unique_column() {
    let (world, _) = watching("\"people.csv\"");
    let row = |i: usize| format!("secret{i},secret{}@clinic.example,plan{}\n", i % 20, i % 3);
    let rows: String = (0..900).map(row).collect();
    world
        .sandbox
        .write("people.csv", format!("name,doctor,plan\n{rows}"));
    let shown = shown(&world);
    assert!(shown.contains("plan2") && !shown.contains("secret"));
}

#[test]
fn a_folders_value_and_a_commands_stderr_reach_only_the_log() {
    let script = r#"{ command = ["sh", "fail.sh"] }"#;
    for (source, reason) in [
        ("\"people/\"", "people/email=…/0.csv: line 3"),
        (script, "exit status: 3"),
    ] {
        let (world, table) = watching(source);
        world
            .sandbox
            .write("people/email=secret@clinic.example/0.csv", "a,b\n1,2\n3\n");
        world.sandbox.write(
            "fail.sh",
            "echo 'bad row: secret@clinic.example' >&2; exit 3",
        );
        assert_contains(world.scan().gap(&table, "distribution"), reason);
        assert!(!shown(&world).contains("secret"));
        assert_contains(&world.run(&["scan"]).stderr, "secret@clinic.example");
    }
}

#[test]
fn a_mistyped_source_keeps_its_password() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "x\n1\n");
    for source in [
        "user:hunter2@db.invalid/shop",
        "host=db.invalid password=hunter2",
        "user:hunter2@db.invalid/?next=https://a",
        "sqlite://user:hunter2@db.invalid/a.db?table=t",
        "file://user:hunter2@db.invalid/a.csv",
        "critmin://user:hunter2@db.invalid/a",
        "postgres://db.invalid/shop?password=a&hunter2",
    ] {
        let run = sandbox.run(&["drift", "a.csv", source]).exits(2);
        assert!(!run.stderr.contains("hunter2"), "{}", run.stderr);
    }
}
