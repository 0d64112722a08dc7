//! What a path says of a file: that it is a migration, a rollback, or not applied to any table.

use crate::files::{self, Format, folders, is_one_of, is_under};

/// What stands in these is not applied to the catalog's tables.
#[rustfmt::skip]
const ASIDE: &[&str] = &[
    "test", "tests", "testdata", "fixtures", "__tests__", "__fixtures__", "node_modules",
    "site-packages", "dbt_packages", "dbt_modules", "integration_tests", ".github",
];
/// The same, unless the folder is a package or an app of that name.
const GENERATED: &[&str] = &["vendor", "target"];
/// Only migrations stand in these.
const MIGRATIONS_ONLY: &[&str] = &["migrations", "evolutions", "changesets"];
/// A folder with one of these in its name holds migrations if it is in one of
/// [`DATABASE_FOLDERS`], or if the names below it hold a version.
const MIGRATION_WORDS: &[&str] = &["migrat", "alembic", "flyway", "liquibase", "changelog"];
const DATABASE_FOLDERS: &[&str] = &["db", "database", "sql", "schema", "alembic"];
/// Prose, pictures and data, which run nothing.
#[rustfmt::skip]
const INERT: &[&str] = &[
    "md", "mdx", "rst", "adoc", "txt", "html", "css", "scss", "png", "jpg", "jpeg", "gif", "svg",
    "pdf", "csv", "tsv", "snap", "resx", "map", "pyc", "tsx", "jsx", "vue", "po",
];
/// The endings of the files in which migration tools keep their settings and checksums.
#[rustfmt::skip]
const BOOKKEEPING: &[&str] = &[
    ".sum", ".lock", ".ini", ".cfg", ".conf", ".properties", ".plan", ".mako", ".xsd", "/readme",
    "/__init__.py", "/env.py", "_journal.json", "snapshot.json", "_lock.toml", "/metadata.toml",
    "/cargo.toml", "/go.mod", "/embed.go", "/package.json", "/tsconfig.json", "/dockerfile",
    "/makefile",
];
/// Code and settings, in which a migration or a statement may stand.
#[rustfmt::skip]
const CODE: &[&str] = &[
    "py", "rb", "rake", "js", "mjs", "cjs", "ts", "mts", "cts", "java", "kt", "kts", "scala",
    "groovy", "clj", "edn", "cs", "fs", "vb", "go", "php", "rs", "ex", "exs", "swift", "dart", "cr",
    "pl", "r", "sh", "bash", "ps1", "xml", "json", "yml", "yaml", "hcl", "tf", "prisma",
];
/// SQL that is not read: a template of it, or a language like it.
const SQL_LIKE: &[&str] = &[
    "sqlx", "cql", "ksql", "prql", "pls", "plsql", "surql", "esdl",
];
const ROLLBACK_WORDS: &[&str] = &[
    "down",
    "downgrade",
    "undo",
    "revert",
    "rollback",
    "rollbacks",
];

/// Tests, fixtures and other people's packages. Below `models/` or a folder of migrations, a folder
/// may have any name.
pub fn is_aside(path: &str) -> bool {
    let above: Vec<_> = folders(path)
        .take_while(|folder| !is_one_of(folder, &["models", "migrations", "migration", "migrate"]))
        .collect();
    let holds_migrations = |at: usize| folders(path).nth(at + 1).is_some_and(names_migrations);
    let is_generated = |at: usize| !above[..at].contains(&"src") && !holds_migrations(at);
    let is_aside = |(at, folder): (usize, &&str)| {
        is_one_of(folder, ASIDE) || (is_one_of(folder, GENERATED) && is_generated(at))
    };
    above.iter().enumerate().any(is_aside) || path.contains("src/test/") || is_test(path)
}

/// Code that is named as a test.
fn is_test(path: &str) -> bool {
    let stem = files::stem(path);
    let endings = ["_test", ".test", "_spec", ".spec", "Test", "Tests"];
    let is_named = stem.starts_with("test_") || endings.iter().any(|end| stem.ends_with(end));
    // `0002_ab_test.py` is a migration.
    let may_be_migration = is_versioned(stem) || is_under(path, &["versions", "models"]);
    is_named && is_code(path) && (!may_be_migration || path.ends_with("_test.go"))
}

fn names_migrations(folder: &str) -> bool {
    let folder = folder.to_lowercase();
    is_one_of(&folder, MIGRATIONS_ONLY) || MIGRATION_WORDS.iter().any(|word| folder.contains(word))
}

/// `0002_drop`, `V4__Drop`, `m20240101_drop` or `Version20240101`.
pub fn is_versioned(name: &str) -> bool {
    let mut numbers = name.split(|c: char| !c.is_ascii_digit());
    name.starts_with(|c: char| c.is_ascii_digit())
        || is_flyways(name)
        || numbers.any(|number| number.len() >= 8)
}

/// A migration that Flyway runs forwards, whatever else its name says.
pub fn is_flyways(name: &str) -> bool {
    name.starts_with("R__") || has_flyway_prefix(name, ['V', 'B'])
}

fn has_flyway_prefix(name: &str, letters: [char; 2]) -> bool {
    let version = name.strip_prefix(letters);
    version.is_some_and(|rest| rest.starts_with(char::is_numeric) && rest.contains("__"))
}

/// Whether its place or name suggests a migration.
pub fn is_migration(path: &str) -> bool {
    let lower = format!("/{}", path.to_lowercase());
    let name = files::name(path);
    if name.starts_with('.')
        || INERT.contains(&&*files::extension(path))
        || BOOKKEEPING.iter().any(|ending| lower.ends_with(ending))
    {
        return false;
    }
    let folders: Vec<_> = folders(path).collect();
    let holds_it = |(at, folder): (usize, &&str)| {
        let is_databases = folders[..at]
            .last()
            .is_some_and(|up| is_one_of(up, DATABASE_FOLDERS));
        let has_version =
            is_versioned(name) || folders[at + 1..].iter().any(|below| is_versioned(below));
        // A project's news is often kept as `changelog/1234.yml`.
        let may_be_news = folder.to_lowercase().contains("changelog");
        is_one_of(folder, MIGRATIONS_ONLY)
            || (names_migrations(folder) && (is_databases || (has_version && !may_be_news)))
    };
    is_flyways(name)
        || lower.contains("/alembic/versions/")
        || folders.iter().enumerate().any(holds_it)
}

/// One step in a history of migrations. Unlike a table's own file, deleting it drops nothing.
pub fn is_history(path: &str) -> bool {
    is_versioned(files::name(path))
        || folders(path).any(names_migrations)
        || is_under(path, &["deploy"])
}

/// A language in which tables are declared, so that what a file said before matters too.
pub fn may_declare_tables(path: &str) -> bool {
    ["hcl", "tf", "prisma"].contains(&&*files::extension(path))
}

pub fn is_code(path: &str) -> bool {
    CODE.contains(&&*files::extension(path))
}

/// `model.sqlx`, `1.sql.j2`.
pub fn is_sql_like(path: &str) -> bool {
    let is_template = Format::of(files::stem(path)) == Some(Format::Sql);
    let is_data = [
        "gz", "zip", "zst", "bz2", "xz", "go", "ts", "js", "out", "bak", "golden",
    ];
    let extension = files::extension(path);
    SQL_LIKE.contains(&&*extension)
        || (is_template && !is_data.contains(&&*extension) && !INERT.contains(&&*extension))
}

/// `exists` tells whether the repository has a path: `drill_down.sql` is a rollback only beside
/// `drill_up.sql`.
pub fn is_rollback(path: &str, exists: impl Fn(&str) -> bool) -> bool {
    let name = files::name(path);
    if has_flyway_prefix(name, ['U', 'U']) || has_forward_twin(path, &exists) {
        return true;
    }
    // A dbt model may be called `rollback`.
    let may_be_model = is_under(path, &["models"]);
    let is_named = name.split('.').any(|part| is_one_of(part, ROLLBACK_WORDS));
    let is_plain_model =
        may_be_model && name.matches('.').count() == 1 && !is_one_of(name, &["down.sql"]);
    // In `undo/migrations/1.sql`, it is the service that is called `undo`.
    let is_in_folder = folders(path)
        .rev()
        .take_while(|folder| !names_migrations(folder))
        .any(|folder| is_one_of(folder, ROLLBACK_WORDS));
    // Sqitch checks each change with a script of the same name.
    let verifies = is_under(path, &["verify"]) && exists(&path.replacen("verify/", "deploy/", 1));
    (is_named && !is_plain_model && !is_flyways(name))
        || (is_in_folder && !may_be_model)
        || verifies
}

/// `1_a_down.sql` beside `1_a_up.sql`, or `1_a-rollback.sql` beside `1_a.sql`.
fn has_forward_twin(path: &str, exists: impl Fn(&str) -> bool) -> bool {
    let Some((rest, extension)) = path.rsplit_once('.') else {
        return false;
    };
    let Some(at) = rest.rfind(['_', '-', '.']) else {
        return false;
    };
    let base = &rest[..at];
    let word = &rest[at + 1..];
    let forward = ["up", "Up", "UP", "upgrade", "apply", "do"];
    let has_pair = || {
        forward
            .iter()
            .any(|up| exists(&format!("{}{up}.{extension}", &rest[..=at])))
    };
    let has_plain = || is_versioned(files::name(base)) && exists(&format!("{base}.{extension}"));
    is_one_of(word, ROLLBACK_WORDS) && (has_pair() || has_plain())
}
