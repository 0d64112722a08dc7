//! Finds the changes to a dbt project whose effect only running dbt would show.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::{
    jinja,
    layout::{PROJECT_FILE, Role},
    models,
    project::{Node, Project},
};
use crate::{
    fact::{Doubt, Place, Shape},
    files::{self, File, Format},
    sql::{Dialect, select},
    yaml,
};

const ANY_MODEL: &str = "it may change any model, which is not known until dbt runs";
/// The keys of `dbt_project.yml` that bear on every model.
const SHARED_KEYS: &[&str] = &["quoting", "dispatch"];

pub fn between(old: &Project, new: &Project, dialect: Dialect) -> Vec<Doubt> {
    let mut doubts = settings_of_nodes(old, new);
    doubts.extend(macros(old, new));
    for file in new.files_of(Role::Settings) {
        let earlier = old
            .files_of(Role::Settings)
            .find(|earlier| earlier.path == file.path);
        if let Some(earlier) = earlier.filter(|earlier| earlier.text != file.text) {
            doubts.extend(settings_file(earlier, file, new, dialect));
        }
    }
    doubts
}

fn settings_of_nodes(old: &Project, new: &Project) -> Vec<Doubt> {
    let key = |node: &Node| (node.name.clone(), node.version.clone());
    let with_files = old
        .nodes
        .iter()
        .filter(|node| node.file.is_some() && node.config.is_enabled());
    let earlier: HashMap<_, _> = with_files.map(|node| (key(node), node)).collect();
    let mut doubts = Vec::new();
    for node in new.nodes.iter().filter(|node| node.config.is_enabled()) {
        let (Some((file, _)), Some(was)) = (node.file, earlier.get(&key(node))) else {
            continue;
        };
        let mut doubt =
            |reason| doubts.push(Doubt::new(&Place::file(&file.path), &node.name, reason));
        for setting in changed_keys(&was.config.unfollowed(), &node.config.unfollowed()) {
            doubt(format!(
                "`{setting}` changes in its config, so its table may move, change or no longer \
                 be built"
            ));
        }
        if was.latest_version != node.latest_version && node.version == was.latest_version {
            doubt(
                "`latest_version` changes, so a `ref()` with no version reads other columns"
                    .to_owned(),
            );
        }
    }
    doubts
}

fn changed_keys<K: Ord + Clone, V: PartialEq>(
    old: &BTreeMap<K, V>,
    new: &BTreeMap<K, V>,
) -> BTreeSet<K> {
    let keys = old.keys().chain(new.keys());
    keys.filter(|key| old.get(key) != new.get(key))
        .cloned()
        .collect()
}

/// The files of the macros that changed and that a model may use.
fn macros(old: &Project, new: &Project) -> Vec<Doubt> {
    let definitions = |project: &Project| {
        let mut bodies = BTreeMap::new();
        let mut paths = HashMap::new();
        for file in project.files_of(Role::Macro) {
            for (name, body) in jinja::macros(&file.text) {
                bodies.insert(name.to_owned(), body);
                paths.insert(name.to_owned(), file.path.clone());
            }
        }
        (bodies, paths)
    };
    let (old_bodies, old_paths) = definitions(old);
    let (new_bodies, new_paths) = definitions(new);
    let changed = changed_keys(&old_bodies, &new_bodies);
    if changed.is_empty() {
        return Vec::new();
    }
    let used = used_names(new, &new_bodies);
    // A new macro changes only the models that were changed to call it. Without a project file, not
    // all the models have been read.
    let matters = |name: &&String| {
        is_called_by_dbt(name)
            || (old_bodies.contains_key(*name)
                && (used.contains(&***name) || new.settings.is_none()))
    };
    let paths = changed
        .iter()
        .filter(matters)
        .filter_map(|name| new_paths.get(name).or(old_paths.get(name)));
    BTreeSet::from_iter(paths)
        .into_iter()
        .map(|path| Doubt::of_file(path, ANY_MODEL))
        .collect()
}

/// Macros that take the place of dbt's own, or that it chooses by the warehouse's name.
fn is_called_by_dbt(name: &str) -> bool {
    let overrides = [
        "ref",
        "source",
        "config",
        "create_table_as",
        "create_view_as",
        "materialization",
    ];
    let name = name.rsplit("__").next().unwrap_or(name);
    let names_relations = [
        "generate_schema_name",
        "generate_alias_name",
        "generate_database_name",
    ];
    overrides.contains(&name) || names_relations.contains(&name)
}

/// The words of every model and project file, and of the macros that they lead to.
fn used_names<'a>(project: &'a Project, macros: &'a BTreeMap<String, String>) -> HashSet<&'a str> {
    // A call of `cents` may be dispatched to `postgres__cents`.
    let mut by_call: HashMap<_, Vec<_>> = HashMap::new();
    for (name, body) in macros {
        by_call
            .entry(name.rsplit("__").next().unwrap_or(name))
            .or_default()
            .push((name, body));
    }
    let builds = [Role::Model, Role::Snapshot, Role::Settings];
    let texts = project
        .files
        .iter()
        .filter(|(_, role)| builds.contains(role));
    let mut pending: Vec<&str> = texts
        .flat_map(|(file, _)| files::words(&file.text))
        .collect();
    pending.extend(
        macros
            .keys()
            .map(String::as_str)
            .filter(|name| is_called_by_dbt(name)),
    );
    let mut used = HashSet::new();
    while let Some(word) = pending.pop() {
        let call = word.rsplit("__").next().unwrap_or(word);
        for (name, body) in by_call.remove(call).unwrap_or_default() {
            used.insert(&**name);
            pending.extend(files::words(body));
        }
    }
    used
}

/// `dbt_project.yml`, or the list of packages. The settings of models are followed elsewhere.
fn settings_file(old: &File, new: &File, project: &Project, dialect: Dialect) -> Vec<Doubt> {
    let parse = |file: &File| {
        yaml::parse(&file.text)
            .ok()
            .map(|mut documents| documents.pop().unwrap_or_default())
    };
    let (Some(before), Some(after)) = (parse(old), parse(new)) else {
        return vec![Doubt::of_file(&new.path, "it cannot be read as YAML")];
    };
    let doubt = |what: &str| Doubt::new(&Place::file(&new.path), what, ANY_MODEL);
    if files::name(&new.path) != PROJECT_FILE {
        let kept = yaml::one_or_many(&after["packages"]);
        let moved = yaml::one_or_many(&before["packages"])
            .iter()
            .filter(|package| !kept.contains(package));
        return moved
            .map(|package| doubt(&format!("the package {package}")))
            .collect();
    }
    let keys = SHARED_KEYS.iter().filter(|key| before[key] != after[key]);
    let mut doubts: Vec<_> = keys.map(|key| doubt(key)).collect();
    let has_packages = project.files_of(Role::Settings).count() > 1;
    // A package's models are not in the repository.
    for section in ["models", "seeds", "snapshots"] {
        let [old, new] = [&before, &after].map(|settings| of_packages(settings, section));

        let packages = changed_keys(&old, &new)
            .into_iter()
            .filter(|_| has_packages);
        doubts.extend(packages.map(|name| doubt(&format!("the {section} of {name}"))));
    }
    let changed = changed_keys(&variables(&before), &variables(&after));
    if !changed.is_empty() {
        let (deciding, mentioned) = words_by_use(project, dialect);

        let matters = |name: &&&str| {
            deciding.contains(**name) || (has_packages && !mentioned.contains(**name))
        };
        doubts.extend(
            changed
                .iter()
                .filter(matters)
                .map(|name| doubt(&format!("the variable {name}"))),
        );
    }
    doubts
}

fn of_packages<'a>(settings: &'a Value, section: &str) -> BTreeMap<&'a str, &'a Value> {
    let entries = settings[section].as_object().into_iter().flatten();
    let packages = entries.filter(|(key, value)| {
        value.is_object() && !key.starts_with('+') && settings["name"] != **key
    });
    packages.map(|(key, value)| (&**key, value)).collect()
}

/// Each variable, those that are set for one package included.
fn variables(settings: &Value) -> BTreeMap<&str, &Value> {
    let mut variables = BTreeMap::new();
    for (name, value) in settings["vars"].as_object().into_iter().flatten() {
        match value.as_object().filter(|_| settings["name"] == **name) {
            Some(own) => variables.extend(own.iter().map(|(name, value)| (&**name, value))),
            None => drop(variables.insert(&**name, value)),
        }
    }
    variables
}

/// The words of the files in which a variable could decide a column or a table's place, and the
/// words of all the others. A variable in a model's `where` decides neither.
fn words_by_use<'a>(
    project: &'a Project,
    dialect: Dialect,
) -> (HashSet<&'a str>, HashSet<&'a str>) {
    let mut deciding = HashSet::new();
    let mut mentioned = HashSet::new();
    for node in &project.nodes {
        deciding.extend(
            node.config
                .unfollowed()
                .into_values()
                .flat_map(files::words),
        );
    }
    for (file, role) in &project.files {
        let is_templated = || {
            let shape = models::shape(&jinja::render(&file.text), dialect, Vec::new());
            let is_jinja =
                |part: &String| select::is_opaque(part) || part.starts_with(Shape::LOGIC);
            shape.unknown.iter().any(is_jinja)
                || shape
                    .columns
                    .iter()
                    .any(|column| column.data_type.starts_with(Shape::DERIVED))
        };
        match role {
            Role::Settings => {}
            Role::Macro | Role::Snapshot => deciding.extend(files::words(&file.text)),
            Role::Model
                if file.text.contains("var(") && (!file.is(Format::Sql) || is_templated()) =>
            {
                deciding.extend(files::words(&file.text));
            }
            _ => mentioned.extend(files::words(&file.text)),
        }
    }
    (deciding, mentioned)
}
