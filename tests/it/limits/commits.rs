//! SQL, dbt files and commit ranges.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use super::capped;
use crate::{
    guardian::Shop,
    support::{Run, assert_contains},
};

fn impact(shop: &Shop, range: &str) -> Run {
    shop.world.sandbox.write("empty.json", "[]");
    capped(
        &shop.world.sandbox,
        &["impact", "--git", range, "--catalog", "empty.json"],
    )
}

/// Runs a git command that makes an object from its input.
fn object(shop: &Shop, arguments: &[&str], input: &str) -> String {
    let mut git = Command::new("git");
    git.args(arguments)
        .current_dir(shop.world.sandbox.path(""))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut child = git.spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    String::from_utf8(child.wait_with_output().unwrap().stdout)
        .unwrap()
        .trim()
        .to_owned()
}

#[test]
fn one_file_past_a_limit_is_listed_as_not_understood() {
    let doubling: String = (1..40)
        .map(|n| format!(", t{n} as (select *, * from t{})", n - 1))
        .collect();
    let wide: Vec<_> = (0..2000).map(|n| format!("c{n}")).collect();
    let aliases: String = (1..10)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
        .collect();
    let files = [
        (
            "big.sql",
            " ".repeat((8 << 20) + 1),
            "larger than the limit of 8 MB",
        ),
        (
            "deep.xml",
            format!("<databaseChangeLog >{}", "<a>".repeat(100_000)),
            "deeper than 64 levels",
        ),
        (
            "deep.py",
            format!("def upgrade():\n op.execute{}", "(".repeat(100_000)),
            "over 50 levels of brackets",
        ),
        (
            "array.sql",
            format!("ALTER TABLE t ADD a int{}", "[]".repeat(20_000)),
            "type is not understood",
        ),
        (
            "struct.sql",
            format!("ALTER TABLE t ADD a {}", "ARRAY<".repeat(20_000)),
            "type is not understood",
        ),
        (
            "models/long.sql",
            format!("select {}1", "1+".repeat(100_000)),
            "more than 200000 tokens",
        ),
        (
            "models/deep.sql",
            format!("select {}1{}", "(".repeat(999), ")".repeat(999)),
            "nested too deeply",
        ),
        (
            "models/doubling.sql",
            format!("with t0 as (select a){doubling} select * from t39"),
            "too many columns",
        ),
        (
            "models/copies.sql",
            format!(
                "with t as (select {}) select * from t{}",
                wide.join(","),
                ",t".repeat(20_000)
            ),
            "too many columns",
        ),
        (
            "models/loops.sql",
            format!(
                "select {}{{{{ i }}}}",
                "{% for i in range(999) %}".repeat(5000)
            ),
            "a macro",
        ),
        (
            "aliases.yml",
            format!("models: []\na0: &a0 [x]\n{aliases}"),
            "cannot be read as YAML",
        ),
        (
            "scalars.yml",
            format!(
                "a: &a {}\nmodels: [{}]",
                "x".repeat(100_000),
                "*a,".repeat(40_000)
            ),
            "cannot be read as YAML",
        ),
        (
            "deep.yml",
            format!("models: {}", "[".repeat(100_000)),
            "cannot be read as YAML",
        ),
        (
            "quotes.yml",
            format!(
                "models: [{{name: m, description: \"{}\"}}]",
                "{{ doc('x') }}".repeat(9999)
            ),
            "more than 128 MB",
        ),
    ];
    let (shop, block) = (
        Shop::new(),
        format!("{{% docs x %}}{}{{% enddocs %}}", "x".repeat(100_000)),
    );
    // A model that is new and not in the catalog breaks nothing, however it is written.
    let models = files
        .iter()
        .filter(|(path, ..)| path.starts_with("models/"));
    shop.commit(&Vec::from_iter(
        models.map(|(path, ..)| (*path, "select a")),
    ));
    shop.commit(
        &files
            .iter()
            .map(|(path, text, _)| (*path, &**text))
            .chain([("x.md", &*block)])
            .collect::<Vec<_>>(),
    );
    let shown = impact(&shop, "HEAD~1..HEAD").exits(1).stdout;
    for (path, _, cause) in files {
        assert!(
            shown
                .lines()
                .any(|line| line.trim().starts_with(path) && line.contains(cause)),
            "{path} in {shown}"
        );
    }
}

#[test]
fn a_range_with_too_many_changes_is_refused() {
    let shop = Shop::new();
    shop.commit(&[("1.sql", &format!("DROP TABLE {}a;", "a,".repeat(500_000)))]);
    assert_contains(
        &impact(&shop, "HEAD~1..HEAD").exits(2).stderr,
        "more than 500000 changes",
    );
}

#[test]
fn a_range_with_too_many_files_or_bytes_is_refused() {
    let shop = Shop::new();
    for (bytes, name_length, levels, cause) in [
        (1 << 20, 1, 2, "larger than 512 MB"),
        (1, 1, 3, "more than 100000 files"),
        (1, 250, 6, "larger than the limit of 128 MB"),
    ] {
        // Each level repeats the one below it 47 times.
        let mut entry = format!(
            "100644 blob {}",
            object(&shop, &["hash-object", "-w", "--stdin"], &" ".repeat(bytes))
        );
        for _ in 0..levels {
            let listing: String = (0..47)
                .map(|n| format!("{entry}\t{n:0name_length$}.sql\n"))
                .collect();
            entry = format!("040000 tree {}", object(&shop, &["mktree"], &listing));
        }
        let commit = shop.git(&[
            "commit-tree",
            entry.rsplit(' ').next().unwrap(),
            "-p",
            "HEAD",
            "-m",
            "Many",
        ]);
        assert_contains(
            &impact(&shop, &format!("HEAD..{commit}")).exits(2).stderr,
            cause,
        );
    }
}
