//! Where a dbt project keeps what, from its `dbt_project.yml`.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{jinja, properties};
use crate::{
    files::{self, File, Format, ancestors, is_under},
    yaml,
};

pub const PROJECT_FILE: &str = "dbt_project.yml";
/// For each role, the keys that may name its folders, and dbt's default folder.
#[rustfmt::skip]
const FOLDERS: &[(Role, &[&str], &str)] = &[
    (Role::Model, &["model-paths", "source-paths"], "models"),
    (Role::Seed, &["seed-paths", "data-paths"], "seeds"),
    (Role::Snapshot, &["snapshot-paths"], "snapshots"),
    (Role::Macro, &["macro-paths"], "macros"),
    (Role::Query, &["analysis-paths"], "analyses"),
    (Role::Query, &["test-paths"], "tests"),
];
const QUERY_FOLDERS: &[&str] = &["macros", "analyses", "analysis", "data-tests", "data_tests"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Model,
    Seed,
    Snapshot,
    Macro,
    /// A test or an analysis, which builds nothing.
    Query,
    Properties,
    Docs,
    /// The project's file, or its list of packages.
    Settings,
}

/// The contents of each `dbt_project.yml`, by its folder with the final slash.
#[derive(Default)]
pub struct Layouts(HashMap<String, Value>);

impl Layouts {
    pub fn of<'a>(files: impl IntoIterator<Item = &'a File>) -> Self {
        let declared = files
            .into_iter()
            .filter(|file| files::name(&file.path) == PROJECT_FILE);
        let layout = |file: &File| {
            let settings = yaml::parse(&file.text)
                .ok()
                .and_then(|mut documents| documents.pop());
            (
                files::parent(&file.path).to_owned(),
                settings.unwrap_or_default(),
            )
        };
        Self(declared.map(layout).collect())
    }

    /// Where the project files of `path` could be, the nearest first.
    pub fn project_files(path: &str) -> impl Iterator<Item = String> {
        ancestors(path).map(|root| format!("{root}{PROJECT_FILE}"))
    }

    /// The folder and settings of the project that holds `path`.
    pub(super) fn around(&self, path: &str) -> Option<(&str, &Value)> {
        let (root, settings) = ancestors(path).find_map(|root| self.0.get_key_value(root))?;
        Some((root, settings))
    }

    /// The role of the project's folder that holds `path`, and the path from that folder.
    pub(super) fn folder_of<'a>(&self, path: &'a str) -> Option<(Role, &'a str)> {
        let (root, settings) = self.around(path)?;
        FOLDERS.iter().find_map(|(role, keys, default)| {
            let listed = keys
                .iter()
                .flat_map(|key| yaml::one_or_many(&settings[key]));
            let mut folders: Vec<_> = listed.filter_map(Value::as_str).collect();
            folders.extend(folders.is_empty().then_some(default));
            let below = folders.iter().find_map(|folder| {
                let folder = folder.trim_start_matches("./").trim_end_matches('/');
                path[root.len()..].strip_prefix(folder)?.strip_prefix('/')
            });
            Some((*role, below?))
        })
    }

    /// Whether a declared project builds or describes a table from the file at `path`.
    pub fn builds_from(&self, path: &str) -> bool {
        matches!(
            (self.folder_of(path), &*files::extension(path)),
            (
                Some((Role::Model | Role::Snapshot, _)),
                "sql" | "py" | "yml" | "yaml"
            ) | (Some((Role::Seed, _)), "csv" | "yml" | "yaml")
        )
    }

    /// `None` for a file that is not dbt's. Without a project file, a model is known by its look.
    pub(super) fn role(&self, file: &File) -> Option<Role> {
        let folder = self.folder_of(&file.path).map(|(role, _)| role);
        let is_at_root = self.0.contains_key(files::parent(&file.path));
        match (Format::of(&file.path), &*files::extension(&file.path)) {
            (Some(Format::Yaml), _) => match files::name(&file.path) {
                PROJECT_FILE | "packages.yml" | "dependencies.yml" if is_at_root => {
                    Some(Role::Settings)
                }
                _ => properties::may_hold_properties(&file.text).then_some(Role::Properties),
            },
            (Some(Format::Markdown), _) => file.text.contains("enddocs").then_some(Role::Docs),
            (Some(Format::Sql), _) => sql_role(file, folder),
            (_, "py") => {
                folder.filter(|role| *role == Role::Model && file.text.contains("def model("))
            }
            (_, "csv") => folder.filter(|role| *role == Role::Seed),
            _ => None,
        }
    }

    /// Those of the `unchanged` paths that give the changed files their meaning.
    pub fn context<'a>(&self, changed: &[Changed], unchanged: &[&'a str]) -> Vec<&'a str> {
        let mut needs: HashMap<&str, Needs> = HashMap::new();
        for Changed { file, existed } in changed {
            let Some(role) = self.role(file).filter(|role| *role != Role::Query) else {
                continue;
            };
            let root = match self.around(&file.path) {
                Some((root, _)) => root,
                None => file
                    .path
                    .find("/models/")
                    .map_or("", |at| &file.path[..=at]),
            };
            let needs = needs.entry(root).or_default();
            needs.everything |= matches!(role, Role::Settings | Role::Macro) && *existed;
            needs.docs |=
                role == Role::Docs || (role == Role::Properties && file.text.contains("doc("));
            if role != Role::Seed {
                needs.names.extend(files::words(&file.text));
            }
        }
        let is_needed = |path: &&str| {
            let mut around = ancestors(path).filter_map(|root| needs.get(root));
            around.any(|needs| self.is_needed(path, needs))
        };
        unchanged.iter().copied().filter(is_needed).collect()
    }

    fn is_needed(&self, path: &str, needs: &Needs) -> bool {
        let stem = files::stem(path);
        let unversioned = stem.rsplit_once("_v").map_or(stem, |(name, _)| name);
        let is_named = needs.names.contains(stem) || needs.names.contains(unversioned);
        match (Format::of(path), self.folder_of(path)) {
            (Some(Format::Yaml), _) => true,
            (Some(Format::Markdown), _) => needs.docs,
            // The macro that names schemas is usually in a file that says so.
            (Some(Format::Sql), Some((Role::Macro, _))) => {
                needs.everything || ["schema", "name"].iter().any(|word| stem.contains(word))
            }
            (Some(Format::Sql), None) => is_named && is_under(path, &["models"]),
            _ => self.builds_from(path) && (needs.everything || is_named),
        }
    }
}

/// One version of a file that a range changes.
pub struct Changed<'a> {
    pub file: &'a File,
    /// It is the earlier version.
    pub existed: bool,
}

/// What the changed files of one project need of the others.
#[derive(Default)]
struct Needs<'a> {
    everything: bool,
    docs: bool,
    /// The words of the changed files, among them the models that they name.
    names: HashSet<&'a str>,
}

fn sql_role(file: &File, folder: Option<Role>) -> Option<Role> {
    let squeezed = file
        .text
        .replace(|c: char| c.is_whitespace() || c == '-', "");
    let has_any = |marks: &[&str]| marks.iter().any(|mark| squeezed.contains(mark));
    let mut lines = file.text.lines().map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with("--"));
    let verb = first
        .and_then(|line| files::words(line).next())
        .unwrap_or_default();
    let in_models = folder == Some(Role::Model) || is_under(&file.path, &["models"]);
    if files::is_one_of(verb, &["create", "alter", "drop", "comment", "begin"]) {
        None
    } else if has_any(&["{%snapshot"]) {
        Some(Role::Snapshot)
    } else if !jinja::macros(&file.text).is_empty() && folder != Some(Role::Model) {
        Some(Role::Macro)
    } else if in_models {
        Some(Role::Model)
    } else if !has_any(&["{{ref(", "{{source(", "{{config(", "{%test"]) {
        folder
            .filter(|role| matches!(role, Role::Macro | Role::Query))
            .map(|_| Role::Query)
    } else if folder.is_some() || is_under(&file.path, QUERY_FOLDERS) || has_any(&["{%test"]) {
        Some(Role::Query)
    } else {
        Some(Role::Model)
    }
}
