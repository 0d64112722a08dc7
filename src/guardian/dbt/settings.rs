//! Finds the changes to a dbt project whose effect only running dbt would show.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{jinja, model_name};
use crate::guardian::{
    fact::{Doubt, Place},
    files::{File, Format},
};

pub fn unfollowed(before: &[File], after: &[File]) -> Vec<Doubt> {
    let (old, new) = (shared(before), shared(after));
    let paths: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let reason = "it may change any model, which is not known until dbt runs";
    let changed = paths.into_iter().filter(|path| old.get(*path) != new.get(*path));
    let mut doubts: Vec<_> = changed.map(|path| Doubt::new(&Place::file(path), "the whole file", reason)).collect();

    let earlier: HashMap<_, _> = before.iter().filter(|it| it.is_dbt_model()).map(|it| (model_name(it), it)).collect();
    for file in after.iter().filter(|file| file.is_dbt_model()) {
        let Some(was) = earlier.get(model_name(file)) else { continue };
        let (old, new) = (placement(was), placement(file));
        let keys: BTreeSet<_> = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key)).collect();
        doubts.extend(keys.into_iter().map(|key| {
            let reason = format!("`{key}` changes in its config, so its table may move or no longer be built");
            Doubt::new(&Place::file(&file.path), model_name(file), reason)
        }));
    }
    doubts
}

/// The text of each file that bears on every model, by its path.
fn shared(files: &[File]) -> HashMap<&str, &str> {
    let is_shared = |file: &&File| {
        file.path.rsplit('/').next() == Some("dbt_project.yml")
            || (Format::of(&file.path) == Some(Format::Sql) && jinja::defines_macro(&file.text))
    };
    files.iter().filter(is_shared).map(|file| (&*file.path, &*file.text)).collect()
}

/// The settings that decide whether and where a model is built.
fn placement(model: &File) -> BTreeMap<String, String> {
    let decides = |(key, value): &(String, String)| match &**key {
        "materialized" => value == "ephemeral",
        "enabled" => !value.eq_ignore_ascii_case("true"),
        // BigQuery's names for a schema and a database are the last two.
        other => ["schema", "database", "dataset", "project"].contains(&other),
    };
    jinja::config(&model.text).into_iter().filter(decides).collect()
}
