//! Finds what may change a table in the files that are not read: migrations in other languages,
//! declared schemas, and statements inside code. Each is listed as not understood.

use std::collections::HashSet;

use dataforge_domain::text;

use crate::{
    fact::{Doubt, Extracted, Place},
    files::{self, File, is_one_of},
    paths,
};

/// A file with any of these is a migration, in whatever folder.
#[rustfmt::skip]
const TOOLS: &[(&str, &[&str])] = &[
    ("Django", &["(migrations.Migration)"]),
    ("yoyo", &["from yoyo import step"]),
    ("Peewee", &["playhouse.migrate"]),
    ("Tortoise", &["def upgrade(db"]),
    ("Rails", &["< ActiveRecord::Migration"]),
    ("Sequel", &["Sequel.migration"]),
    ("Sequelize", &["queryInterface."]),
    ("TypeORM", &["implements MigrationInterface", "up(queryRunner"]),
    ("Entity Framework", &["migrationBuilder.", ": DbMigration"]),
    ("FluentMigrator", &["[Migration("]),
    ("Flyway", &["extends BaseJavaMigration", ": BaseJavaMigration", "implements JavaMigration"]),
    ("Liquibase", &["databaseChangeLog {", "databaseChangeLog = {", "implements CustomSqlChange"]),
    ("goose", &["goose.AddMigration", "goose.AddNamedMigration"]),
    ("GORM", &["gormigrate.Migration", "Migrator().Drop", "Migrator().Rename", "Migrator().Alter"]),
    ("Laravel", &["Schema::table(", "Schema::drop", "Schema::rename("]),
    ("Doctrine or Phinx", &["extends AbstractMigration"]),
    ("Ecto", &["use Ecto.Migration"]),
    ("SeaORM", &["impl MigrationTrait"]),
    ("Knex or Kysely", &["schema.alterTable(", "schema.dropTable", "schema.renameTable("]),
];
/// Many JavaScript tools export an `up` function, which calls one of the second list.
const UP_FUNCTIONS: &[&str] = &[
    "exports.up",
    "function up(",
    "const up",
    "async up(",
    " up:",
];
const SCHEMA_CALLS: &[&str] = &[
    "Column(", "Columns(", "Table(", ".schema", "runSql(", ".raw(",
];
/// By extension, the marks of a file from which a tool works out the changes by itself.
#[rustfmt::skip]
const DECLARATIONS: &[(&str, &[&str])] = &[
    ("prisma", &["model ", "view ", "enum "]),
    ("hcl", &["table \"", "view \""]),
    ("rb", &["ActiveRecord::Schema"]),
    ("tf", &[
        "_bigquery_table\"", "\"snowflake_table\"", "\"snowflake_view\"", "_catalog_table\"",
        "_sql_table\"",
    ]),
];
const ALTERATIONS: &[&str] = &["drop", "rename", "alter", "modify", "change", "swap"];
/// Of a statement inside code, the words that tell it from others.
const STATEMENT_WORDS: usize = 6;

/// Whether `list` would list anything of it.
pub fn is_suspect(file: &File) -> bool {
    why_a_migration(file).is_some() || is_declaration(file) || !statements(&file.text).is_empty()
}

pub fn list(file: &File, extracted: &mut Extracted) {
    if let Some(reason) = why_a_migration(file) {
        extracted.doubt_file(&file.path, &code(file.text.lines()), reason);
    } else if is_declaration(file) {
        let reason = "it declares tables in a language that is not read, and no new migration \
                      stands beside it";
        extracted.doubt_file(&file.path, &declared(file), reason);
    } else if paths::is_code(&file.path) {
        list_statements(file, extracted);
    }
}

/// Lists each statement in a text that drops or alters a table.
pub fn list_statements(file: &File, extracted: &mut Extracted) {
    for (line, statement) in statements(&file.text) {
        let reason = "SQL inside other code is not read";
        extracted.doubt(&Place::line(&file.path, line), &statement, reason);
    }
}

/// The files that declared tables and no longer do, unless they moved or a migration explains it.
pub fn lost_declarations(before: &[File], after: &[File], migrated: &HashSet<&str>) -> Vec<Doubt> {
    let declaring = after.iter().filter(|file| is_declaration(file));
    let kept: HashSet<_> = declaring
        .flat_map(|file| [file.path.clone(), declared(file)])
        .collect();
    let is_lost = |file: &&File| {
        is_declaration(file)
            && !kept.contains(&file.path)
            && !kept.contains(&declared(file))
            && !migrated.contains(files::parent(&file.path))
    };
    let reason = "it no longer declares its tables, so they may be dropped";
    before
        .iter()
        .filter(is_lost)
        .map(|file| Doubt::of_file(&file.path, reason))
        .collect()
}

pub fn is_declaration(file: &File) -> bool {
    holds_any(file, declaration_marks(file))
}

fn declaration_marks(file: &File) -> &'static [&'static str] {
    let extension = files::extension(&file.path);
    let found = DECLARATIONS.iter().find(|(known, _)| *known == extension);
    found.map_or(&[], |(_, marks)| marks)
}

/// The code of the outermost blocks that declare tables.
fn declared(file: &File) -> String {
    let marks = declaration_marks(file);
    let mut is_inside = false;
    code(file.text.lines().filter(|line| {
        if line.starts_with(char::is_alphabetic) && line.contains(['{', '(']) {
            is_inside = false;
        }
        is_inside |= marks.iter().any(|mark| line.contains(mark));
        is_inside
    }))
}

fn why_a_migration(file: &File) -> Option<String> {
    let unread = "only SQL, Alembic and Liquibase migrations are read";
    let is_code = paths::is_code(&file.path);
    if let Some((tool, _)) = TOOLS
        .iter()
        .find(|(_, marks)| is_code && holds_any(file, marks))
    {
        return Some(format!("it is a migration for {tool}; {unread}"));
    }
    let is_script = is_one_of(
        &files::extension(&file.path),
        &["js", "mjs", "cjs", "ts", "mts", "cts"],
    );
    let migrates = is_script
        && holds_any(file, UP_FUNCTIONS)
        && holds_any(file, SCHEMA_CALLS)
        && file.text.contains("down");
    // A package called `migrations` may just as well import users' data.
    let is_step = file.path.split('/').any(paths::is_versioned)
        || has_stem(file, &["column", "table", "drop", "alter", "rename"]);
    if migrates || (paths::is_migration(&file.path) && is_step) {
        return Some(format!("it may be a migration; {unread}"));
    }
    // A template that only selects changes nothing, but Dataform builds a table from each query.
    let may_define = file.path.ends_with(".sqlx")
        || files::words(&file.text)
            .any(|word| is_one_of(word, &["alter", "drop", "rename", "replace", "include"]));
    (paths::is_sql_like(&file.path) && may_define)
        .then(|| "it is not plain SQL, so it is not read".to_owned())
}

fn has_stem(file: &File, stems: &[&str]) -> bool {
    let text = file.text.to_lowercase();
    stems.iter().any(|stem| text.contains(stem))
}

/// A mark counts only as whole words: `const up` is not in `const update`.
fn holds_any(file: &File, marks: &[&str]) -> bool {
    marks.iter().any(|mark| {
        let mut ends = file.text.match_indices(mark).map(|(at, _)| at + mark.len());
        ends.any(|end| {
            !mark.ends_with("up") || !file.text[end..].starts_with(char::is_alphanumeric)
        })
    })
}

fn is_comment(line: &str) -> bool {
    ["#", "//", "/*", "* ", "--"]
        .iter()
        .any(|mark| line.trim_start().starts_with(mark))
}

/// The text without its spacing and its lines of comment, which change no table.
fn code<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let lines = lines.filter(|line| !is_comment(line));
    lines.flat_map(str::split_whitespace).collect()
}

/// The line and first words of each statement that could break a table's readers.
fn statements(text: &str) -> Vec<(u64, String)> {
    let lower = text.to_ascii_lowercase();
    let mut found = Vec::new();
    let mut line = 1;
    let mut line_start = 0;
    for (at, byte) in lower.bytes().enumerate() {
        if byte == b'\n' {
            line += 1;
            line_start = at + 1;
        }
        let opens = |verb: &&str| lower.as_bytes()[at..].starts_with(verb.as_bytes());
        if !matches!(byte, b'a' | b'd' | b'r') || !["alter", "drop", "rename"].iter().any(opens) {
            continue;
        }
        let window = &text[at..text.floor_char_boundary(at + 300)];
        let words: Vec<_> = window
            .split_whitespace()
            .take(STATEMENT_WORDS + 3)
            .collect();
        let start_of_line = &text[line_start..text.floor_char_boundary(at.min(line_start + 200))];
        if let Some(length) = breaking_length(&words).filter(|_| !is_comment(start_of_line)) {
            found.push((line, text::shorten(&words[..length].join(" "), 160)));
        }
    }
    found
}

/// How many of `words` make up such a statement, if they begin one.
fn breaking_length(words: &[&str]) -> Option<usize> {
    let [verb, object, rest @ ..] = words else {
        return None;
    };
    if !is_one_of(object, &["table", "view"]) {
        return None;
    }
    let is_guard = |word: &&&str| is_one_of(word, &["if", "exists", "only"]);
    let guards = rest.iter().take_while(is_guard).count();
    let (name, after) = rest[guards..].split_first()?;
    let through = |more: usize| Some((3 + guards + more).min(words.len()));
    // Code may join the name in: `"ALTER TABLE " + name + " DROP …"`.
    let is_joined = !name.contains(char::is_alphanumeric);
    let is_upper_case = verb.chars().all(char::is_uppercase);
    match &*verb.to_lowercase() {
        "alter" if is_joined => through(after.len()),
        "alter" => {
            let is_action = |word: &&str| word.contains(char::is_alphabetic);
            let mut actions = after
                .iter()
                .copied()
                .filter(is_action)
                .map(|word| word.trim_matches(['"', '\'']));
            let alters = is_one_of(actions.next()?, ALTERATIONS);
            let spares_columns = actions.next().is_some_and(|word| {
                is_one_of(
                    word,
                    &["constraint", "index", "foreign", "primary", "partition"],
                )
            });
            through(3).filter(|_| alters && !spares_columns)
        }
        "rename" => {
            through(2).filter(|_| after.first().is_some_and(|word| is_one_of(word, &["to"])))
        }
        // "Drop table rows here" is prose.
        "drop" => {
            let ends = name.contains([';', '"', '\'', '`']) || guards > 0;
            let bare = name
                .trim_start_matches(['"', '\'', '`', '_'])
                .to_lowercase();
            let is_scratch = bare.starts_with("tmp_") || bare.starts_with("temp_");
            through(0).filter(|_| (is_upper_case || (ends && *verb == "drop")) && !is_scratch)
        }
        _ => None,
    }
}
