//! Reads dbt projects without running dbt.

mod claims;
mod config;
mod jinja;
mod layout;
mod models;
mod project;
mod properties;
mod syntax;
mod unfollowed;

use std::collections::{BTreeMap, HashSet};

pub use self::layout::{Changed, Layouts};
use self::{layout::Role, project::Project};
use crate::{
    fact::{Doubt, Extracted},
    files::File,
    names::Namespace,
    sql::Dialect,
};

/// The dbt projects in one version of some files.
pub struct Projects<'a> {
    /// By folder. The files that no `dbt_project.yml` covers count as one project.
    by_root: BTreeMap<Option<String>, Project<'a>>,
    paths: HashSet<&'a str>,
    /// The files in which a hook may stand.
    hook_paths: HashSet<&'a str>,
}

impl<'a> Projects<'a> {
    pub fn of(files: &'a [File], namespace: &Namespace) -> Self {
        let layouts = Layouts::of(files);
        let mut grouped: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut paths = HashSet::new();
        let mut hook_paths = HashSet::new();
        for file in files {
            if let Some(role) = layouts.role(file) {
                let root = layouts.around(&file.path).map(|(root, _)| root.to_owned());
                grouped.entry(root).or_default().push((file, role));
                paths.insert(&*file.path);
                let runs = matches!(
                    role,
                    Role::Model | Role::Snapshot | Role::Properties | Role::Settings
                );
                hook_paths.extend(runs.then_some(&*file.path));
            }
        }
        let project = |(root, mut files): (_, Vec<(&'a File, Role)>)| {
            files.sort_by_key(|(file, _)| &file.path);
            (
                root,
                Project::new(files, &layouts, namespace.schema.as_deref()),
            )
        };
        Self {
            by_root: grouped.into_iter().map(project).collect(),
            paths,
            hook_paths,
        }
    }

    pub fn owns(&self, file: &File) -> bool {
        self.paths.contains(&*file.path)
    }

    pub fn may_have_hooks(&self, file: &File) -> bool {
        self.hook_paths.contains(&*file.path)
    }

    pub fn read(&self, dialect: Dialect, extracted: &mut Extracted) {
        for project in self.by_root.values() {
            models::read(project, dialect, extracted);
            claims::read(project, extracted);
        }
    }
}

/// The changes whose effect only running dbt would show.
pub fn unfollowed(before: &Projects, after: &Projects, dialect: Dialect) -> Vec<Doubt> {
    let pairs = after
        .by_root
        .iter()
        .filter_map(|(root, new)| Some((before.by_root.get(root)?, new)));
    pairs
        .flat_map(|(old, new)| unfollowed::between(old, new, dialect))
        .collect()
}
