//! Decides from its path and text what each file of a repository is, and reads it as that.

use std::{cmp::Ordering, collections::HashSet};

use super::{
    dbt,
    fact::Reading,
    sql::{self, Dialect},
};

/// What stands in these is not applied to the catalog's tables.
#[rustfmt::skip]
const ASIDE: &[&str] = &[
    "test", "tests", "testdata", "fixtures", "__tests__", "node_modules", "vendor", "target", "dbt_packages",
    "dbt_modules", "integration_tests", ".github",
];
const DBT_NOT_MODELS: &[&str] = &[
    "macros",
    "analyses",
    "analysis",
    "snapshots",
    "data-tests",
    "data_tests",
];
const MIGRATION_FOLDERS: &[&str] = &["migrations", "migrate", "alembic"];
/// The endings of what stands beside migrations and changes no table.
const BOOKKEEPING: &[&str] = &[
    ".md",
    ".rst",
    ".txt",
    ".sum",
    ".lock",
    ".toml",
    ".ini",
    ".mako",
    "/readme",
    "/__init__.py",
    "/env.py",
    "_journal.json",
    "_snapshot.json",
];
const ROLLBACK_FOLDERS: &[&str] = &["down", "undo", "revert", "rollback", "rollbacks", "verify"];
const ROLLBACK_NAMES: &[&str] = &["down", "undo", "rollback"];

#[derive(Clone, Debug)]
pub struct File {
    pub path: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Sql,
    Yaml,
    Markdown,
}

impl Format {
    pub fn of(path: &str) -> Option<Self> {
        match &*path.rsplit_once('.')?.1.to_lowercase() {
            "sql" | "ddl" | "pgsql" | "psql" => Some(Self::Sql),
            "yml" | "yaml" => Some(Self::Yaml),
            "md" => Some(Self::Markdown),
            _ => None,
        }
    }
}

fn is_under(path: &str, folders: &[&str]) -> bool {
    path.rsplit('/').skip(1).any(|folder| {
        folders
            .iter()
            .any(|known| known.eq_ignore_ascii_case(folder))
    })
}

/// Tests, fixtures and other people's packages. Below `models/`, a folder may have any name.
pub fn is_aside(path: &str) -> bool {
    is_under(path.find("models/").map_or(path, |at| &path[..at]), ASIDE)
}

/// A migration in another language than SQL, or a template of one.
pub fn is_foreign_migration(path: &str) -> bool {
    let lower = path.to_lowercase();
    let is_hidden = path
        .rsplit('/')
        .next()
        .is_some_and(|name| name.starts_with('.'));
    is_under(path, MIGRATION_FOLDERS)
        && !is_under(path, &["models"])
        && Format::of(path) != Some(Format::Sql)
        && !is_hidden
        && !BOOKKEEPING.iter().any(|ending| lower.ends_with(ending))
}

/// `exists` tells whether the repository has a path: `drill_down.sql` is a rollback only beside `drill_up.sql`.
pub fn is_rollback(path: &str, exists: impl Fn(&str) -> bool) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    let is_flyway_undo = name
        .strip_prefix('U')
        .is_some_and(|it| it.starts_with(char::is_numeric) && it.contains("__"));
    let has_partner = [
        ("down.sql", "up.sql"),
        ("Down.sql", "Up.sql"),
        ("DOWN.sql", "UP.sql"),
        ("DOWN.SQL", "UP.SQL"),
    ]
    .iter()
    .filter_map(|(down, up)| Some((path.strip_suffix(down)?, up)))
    .any(|(stem, up)| stem.ends_with(['_', '-']) && exists(&format!("{stem}{up}")));
    let is_named = name.split('.').any(|part| {
        ROLLBACK_NAMES
            .iter()
            .any(|known| known.eq_ignore_ascii_case(part))
    });
    let in_models = is_under(path, &["models"]);
    // A dbt model may be called `rollback`.
    let may_be_model =
        in_models && name.matches('.').count() == 1 && !name.eq_ignore_ascii_case("down.sql");
    is_flyway_undo
        || has_partner
        || (is_named && !may_be_model)
        || (is_under(path, ROLLBACK_FOLDERS) && !in_models)
}

/// A Python model or a seed, if it stands in a dbt project.
pub fn is_built_without_sql(path: &str) -> bool {
    let lower = path.to_lowercase();
    (lower.ends_with(".py") && is_under(path, &["models"]))
        || (lower.ends_with(".csv") && is_under(path, &["seeds"]))
}

impl File {
    /// Every line ends in a line feed, so that saving a file on another system changes nothing.
    pub fn new(path: &str, text: &str) -> Self {
        Self {
            path: path.to_owned(),
            text: text.replace("\r\n", "\n").replace('\r', "\n"),
        }
    }

    pub fn is_dbt_snapshot(&self) -> bool {
        self.is_dbt_model()
            && !is_under(&self.path, &["models"])
            && is_under(&self.path, &["snapshots"])
    }

    /// A query under `models/`, or a template anywhere that names its inputs as dbt does.
    pub fn is_dbt_model(&self) -> bool {
        let text = self.text.to_lowercase();
        let first = text
            .lines()
            .map(str::trim)
            .find(|line| !line.is_empty() && !line.starts_with("--"));
        let is_ddl = first.is_some_and(|line| {
            ["create", "alter", "drop", "comment", "begin"]
                .iter()
                .any(|it| line.starts_with(it))
        });
        Format::of(&self.path) == Some(Format::Sql)
            && !is_ddl
            && (is_under(&self.path, &["models"]) || self.uses_dbt())
    }

    fn uses_dbt(&self) -> bool {
        let text = self.text.replace(char::is_whitespace, "").replace('-', "");
        [
            "{{ref(",
            "{{source(",
            "{{config(",
            "{%macro",
            "{%snapshot",
            "{%test",
        ]
        .iter()
        .any(|it| text.contains(it))
    }

    pub fn is_dbt_properties(&self) -> bool {
        Format::of(&self.path) == Some(Format::Yaml)
            && !self.path.ends_with("dbt_project.yml")
            && dbt::may_hold_properties(&self.text)
    }

    pub fn has_docs_blocks(&self) -> bool {
        Format::of(&self.path) == Some(Format::Markdown) && self.text.contains("enddocs")
    }
}

/// Reads migrations in the order in which they run.
pub fn read(files: &[File], dialect: Dialect) -> Reading {
    let mut files: Vec<_> = files.iter().collect();
    files.sort_by(|a, b| running_order(&a.path, &b.path));
    let those = |test: fn(&File) -> bool| -> Vec<&File> {
        files.iter().copied().filter(|file| test(file)).collect()
    };
    let mut models = those(File::is_dbt_model);
    let of_dbt: HashSet<_> = models.iter().map(|file| &file.path).collect();
    let mut reading = Reading::default();
    for file in files
        .iter()
        .filter(|file| Format::of(&file.path) == Some(Format::Sql) && !of_dbt.contains(&file.path))
    {
        sql::read(&file.path, &file.text, dialect, &mut reading);
    }
    models
        .retain(|file| is_under(&file.path, &["models"]) || !is_under(&file.path, DBT_NOT_MODELS));
    dbt::read(
        &those(File::has_docs_blocks),
        &those(File::is_dbt_properties),
        &models,
        dialect,
        &mut reading,
    );
    reading
}

/// Numbers compare by value, so `V2` runs before `V2.1` and `V10`. Flyway's repeatable `R__` files run last.
fn running_order(a: &str, b: &str) -> Ordering {
    fn key(path: &str) -> (bool, Vec<(usize, &[u8])>) {
        let is_repeatable = path
            .rsplit('/')
            .next()
            .is_some_and(|name| name.starts_with("R__"));
        let runs = path
            .as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let runs = runs.map(|run| match run[0].is_ascii_digit() {
            true => {
                let digits = &run[run.iter().take_while(|digit| **digit == b'0').count()..];
                (digits.len() + 1, digits)
            }
            false if run.starts_with(b"__") => (0, &run[..0]),
            false => (0, run),
        });
        (is_repeatable, runs.collect())
    }
    key(a).cmp(&key(b)).then_with(|| a.cmp(b))
}
