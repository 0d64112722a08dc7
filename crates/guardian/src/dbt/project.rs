//! One dbt project: what it builds, and in which table.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::{
    config::Config,
    jinja,
    layout::{Layouts, Role},
    properties,
};
use crate::{
    fact::{Origin, Table},
    files::{self, File},
    yaml,
};

static NO_PROPERTIES: Value = Value::Null;

#[derive(Default)]
pub struct Project<'a> {
    /// Its `dbt_project.yml`, if that is among the files.
    pub settings: Option<Value>,
    pub files: Vec<(&'a File, Role)>,
    /// The documents of its property files, or why a file has none.
    pub documents: Vec<(&'a File, Result<Vec<Value>, String>)>,
    pub nodes: Vec<Node<'a>>,
    /// Positions in `nodes` by name and version. The latest version is also there under no version.
    by_name: HashMap<(String, Option<String>), usize>,
    /// The table of each `source(source, table)`.
    sources: HashMap<(String, String), Table>,
}

/// A model, one version of a model, a seed or a snapshot.
pub struct Node<'a> {
    pub name: String,
    pub version: Option<String>,
    /// `None` where only its properties are among the files.
    pub file: Option<(&'a File, Role)>,
    pub config: Config,
    pub table: Table,
    /// The version that a `ref()` without one reads.
    pub latest_version: Option<String>,
}

/// What the YAML says of one node.
struct Entry<'v> {
    name: String,
    model: &'v Value,
    version: &'v Value,
    latest_version: Option<String>,
}

impl<'a> Project<'a> {
    /// `target_schema` is the schema in which dbt builds a model that names none.
    pub fn new(
        files: Vec<(&'a File, Role)>,
        layouts: &Layouts,
        target_schema: Option<&str>,
    ) -> Self {
        let with_role = |wanted| {
            files
                .iter()
                .filter(move |(_, role)| *role == wanted)
                .map(|(file, _)| *file)
        };
        let documents: Vec<_> = with_role(Role::Properties)
            .map(|file| (file, yaml::parse(&file.text)))
            .collect();
        let parsed = || {
            documents
                .iter()
                .flat_map(|(_, parsed)| parsed.iter().flatten())
        };
        let mut macros = with_role(Role::Macro).flat_map(|file| jinja::macros(&file.text));
        let names_schemas = macros.any(|(name, _)| name.ends_with("generate_schema_name"));
        let settings = files
            .first()
            .and_then(|(file, _)| layouts.around(&file.path));
        let placer = Placer {
            layouts,
            // Nearly every such macro builds in the custom schema as it is.
            schema_prefix: target_schema.filter(|_| !names_schemas),
        };

        let described = entries_by_file(parsed());
        // A node with a file comes later, and so takes the place of its entry in `by_name`.
        let mut nodes: Vec<_> = described
            .values()
            .map(|entry| placer.node(entry, None))
            .collect();
        for &(file, role) in &files {
            let names = match role {
                Role::Model | Role::Seed => vec![files::stem(&file.path)],
                Role::Snapshot => jinja::snapshots(&file.text),
                _ => continue,
            };
            for name in names {
                let bare = Entry::bare(name);
                nodes.push(placer.node(described.get(name).unwrap_or(&bare), Some((file, role))));
            }
        }

        let mut by_name = HashMap::new();
        // Two files may define one model, if only one is enabled.
        for (at, node) in nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| node.config.is_enabled())
        {
            by_name.insert((node.name.clone(), node.version.clone()), at);
            if node.version == node.latest_version {
                by_name.insert((node.name.clone(), None), at);
            }
        }
        let sources = parsed().flat_map(properties::sources).collect();
        Self {
            settings: settings.map(|(_, settings)| settings.clone()),
            files,
            documents,
            nodes,
            by_name,
            sources,
        }
    }

    pub fn files_of(&self, wanted: Role) -> impl Iterator<Item = &'a File> {
        self.files
            .iter()
            .filter(move |(_, role)| *role == wanted)
            .map(|(file, _)| *file)
    }

    /// The position of the node that a `ref()` names.
    pub fn position(&self, name: &str, version: Option<&str>) -> Option<usize> {
        self.by_name
            .get(&(name.to_owned(), version.map(str::to_owned)))
            .copied()
    }

    pub fn model(&self, name: &str, version: Option<&str>) -> Table {
        match self.position(name, version) {
            Some(at) => self.nodes[at].table.clone(),
            None => Table {
                parts: vec![default_alias(name, version)],
                origin: Origin::DbtModel,
            },
        }
    }

    /// dbt takes a source's name for its schema unless told otherwise.
    pub fn source(&self, source: &str, name: &str) -> Table {
        let key = (source.to_owned(), name.to_owned());
        let declared = self.sources.get(&key).cloned();
        declared.unwrap_or_else(|| Table {
            parts: vec![key.0, key.1],
            origin: Origin::DbtSource,
        })
    }
}

impl Entry<'_> {
    fn bare(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            model: &NO_PROPERTIES,
            version: &NO_PROPERTIES,
            latest_version: None,
        }
    }
}

fn latest_version(model: &Value) -> Option<String> {
    let versions = yaml::one_or_many(&model["versions"])
        .iter()
        .filter_map(|version| yaml::scalar(&version["v"]));
    let number = |version: &String| version.parse::<f64>().unwrap_or(0.0);
    yaml::scalar(&model["latest_version"])
        .or_else(|| versions.max_by(|a, b| number(a).total_cmp(&number(b))))
}

/// By the name of the file that defines each.
fn entries_by_file<'v>(documents: impl Iterator<Item = &'v Value>) -> BTreeMap<String, Entry<'v>> {
    let mut by_file = BTreeMap::new();
    for (name, model) in documents.flat_map(properties::built) {
        let latest = latest_version(model);
        let entry = |version| Entry {
            name: name.clone(),
            model,
            version,
            latest_version: latest.clone(),
        };
        let versions = yaml::one_or_many(&model["versions"]);
        if versions.is_empty() {
            by_file.insert(name.clone(), entry(&NO_PROPERTIES));
        }

        for version in versions {
            let number = yaml::scalar(&version["v"]);
            let file = yaml::scalar(&version["defined_in"]);
            // The latest version may be in a file that has only the model's name.
            if file.is_none() && number == latest {
                by_file.insert(name.clone(), entry(version));
            }
            by_file.insert(
                file.unwrap_or_else(|| default_alias(&name, number.as_deref())),
                entry(version),
            );
        }
    }
    by_file
}

fn default_alias(name: &str, version: Option<&str>) -> String {
    match version {
        Some(version) => format!("{name}_v{}", version.replace('.', "_")),
        None => name.to_owned(),
    }
}

struct Placer<'l> {
    layouts: &'l Layouts,
    /// What dbt puts before a custom schema.
    schema_prefix: Option<&'l str>,
}

impl Placer<'_> {
    fn node<'a>(&self, entry: &Entry, file: Option<(&'a File, Role)>) -> Node<'a> {
        let mut config = file
            .and_then(|(file, role)| self.folder_config(file, role))
            .unwrap_or_default();
        config.take_yaml(&entry.model["config"]);
        config.take_yaml(&entry.version["config"]);
        if let Some((file, Role::Model | Role::Snapshot)) = file {
            config.take_calls(&file.text);
        }
        let version = yaml::scalar(&entry.version["v"]);
        let alias = config.get("alias").map_or_else(
            || default_alias(&entry.name, version.as_deref()),
            str::to_owned,
        );
        let schema = config.get("schema").map(|custom| match self.schema_prefix {
            Some(prefix) => format!("{prefix}_{custom}"),
            None => custom.to_owned(),
        });
        let parts = match (config.get("database"), schema) {
            (Some(database), schema) => {
                vec![database.to_owned(), schema.unwrap_or_default(), alias]
            }
            (None, schema) => schema.into_iter().chain([alias]).collect(),
        };
        Node {
            name: entry.name.clone(),
            version,
            file,
            config,
            table: Table {
                parts,
                origin: Origin::DbtModel,
            },
            latest_version: entry.latest_version.clone(),
        }
    }

    fn folder_config(&self, file: &File, role: Role) -> Option<Config> {
        let (_, settings) = self.layouts.around(&file.path)?;
        let (_, path) = self.layouts.folder_of(&file.path)?;
        let section = match role {
            Role::Seed => "seeds",
            Role::Snapshot => "snapshots",
            _ => "models",
        };
        Some(Config::of_folders(settings, section, path))
    }
}
