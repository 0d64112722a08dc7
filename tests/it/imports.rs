//! Imports run one way: entry points, `app`, then the edges. The judges and the vocabulary are
//! crates of their own, so the compiler holds those layers.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

const EDGES: [&str; 6] = ["catalog", "config", "store", "llm", "notify", "github"];
const ENTRY_POINTS: [&str; 3] = ["cli", "http", "mcp"];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                sources(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

/// The first name of each path that starts with `crate::`, in a group too.
fn modules_named(code: &str) -> BTreeSet<String> {
    let word = |text: &str| {
        text.trim_start()
            .chars()
            .take_while(|c| c.is_alphanumeric() || *c == '_')
            .collect::<String>()
    };
    let mut names = BTreeSet::new();
    for path in code.split("crate::").skip(1) {
        names.insert(word(path));
        let mut depth = 0;
        for (at, c) in path.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (..=0, _) => break,
                (1, '{' | ',') => drop(names.insert(word(&path[at + 1..]))),
                _ => {}
            }
        }
    }
    names
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn no_module_imports_from_above_itself() {
    let above_edges = [&ENTRY_POINTS[..], &["app"]].concat();
    let edges = EDGES.map(|module| (module, &above_edges[..]));
    for (module, forbidden) in edges.into_iter().chain([("app", &ENTRY_POINTS[..])]) {
        for path in sources(&root().join("src").join(module)) {
            let named = modules_named(&std::fs::read_to_string(&path).unwrap());
            let wrong = named.iter().find(|name| forbidden.contains(&name.as_str()));
            assert_eq!(wrong, None, "{}", path.display());
        }
    }
}

#[test]
fn no_judge_does_io_or_reads_the_clock() {
    for path in sources(&root().join("crates")) {
        let code = std::fs::read_to_string(&path).unwrap();
        for impure in ["async fn", "Timestamp::now", "std::fs", "std::env"] {
            assert!(!code.contains(impure), "{impure} in {}", path.display());
        }
    }
}

#[test]
fn only_the_write_path_changes_a_users_entity_or_an_incident() {
    let calls = [
        "catalog.write(",
        "catalog.write_all(",
        ".set_tag(",
        "incidents::create(",
        "incidents::raise(",
        "incidents::edit(",
    ];
    let source = root().join("src");
    let writes = |path: &PathBuf| {
        calls
            .iter()
            .any(|call| std::fs::read_to_string(path).unwrap().contains(call))
    };
    let writers = sources(&source)
        .into_iter()
        .filter(|path| !path.starts_with(source.join("catalog")))
        .filter(writes);
    assert_eq!(
        writers.collect::<BTreeSet<_>>(),
        [
            "app/incident_store/write.rs",
            "app/write/mod.rs",
            "app/write/tag.rs"
        ]
        .map(|it| source.join(it))
        .into()
    );
}
