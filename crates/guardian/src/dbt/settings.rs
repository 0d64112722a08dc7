//! Finds the changes to a dbt project whose effect only running dbt would show.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{jinja, model_name, properties};
use crate::{
    fact::{Doubt, Place},
    files::{File, Format, is_built_without_sql},
};

/// The value of each deciding setting and the file that gives it, by model and key.
type Placements<'a> = BTreeMap<(String, String), (String, &'a str)>;

/// `before` and `after` hold the files that changed.
pub fn unfollowed(before: &[File], after: &[File]) -> Vec<Doubt> {
    let whole = |path, reason| Doubt::new(&Place::file(path), "the whole file", reason);
    let (old, new) = (shared(before), shared(after));
    let paths: BTreeSet<_> = old
        .keys()
        .chain(new.keys())
        .filter(|path| old.get(*path) != new.get(*path))
        .collect();
    let reason = "it may change any model, which is not known until dbt runs";
    let mut doubts: Vec<_> = paths.into_iter().map(|path| whole(path, reason)).collect();

    // A new one breaks nothing, and neither does one that only moves.
    let unchanged: HashSet<_> = after.iter().filter_map(unread).collect();
    let changed = before
        .iter()
        .filter(|file| unread(file).is_some_and(|it| !unchanged.contains(&it)));
    doubts.extend(changed.map(|file| {
        whole(
            &file.path,
            "the columns of seeds, snapshots and Python models are not read",
        )
    }));

    let [was_built, is_built] = [before, after].map(|files| {
        files
            .iter()
            .filter(|it| it.is_dbt_model() || unread(it).is_some())
            .map(model_name)
            .collect::<HashSet<_>>()
    });
    let (old, new) = (placements(before), placements(after));
    for key @ (model, setting) in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let (was, is) = (old.get(key), new.get(key));
        let is_new_or_deleted = was_built.contains(&**model) != is_built.contains(&**model);
        if let Some((_, path)) = is
            .or(was)
            .filter(|_| was.map(|it| &it.0) != is.map(|it| &it.0) && !is_new_or_deleted)
        {
            let reason = format!(
                "`{setting}` changes in its config, so its table may move or no longer be built"
            );
            doubts.push(Doubt::new(&Place::file(path), model, reason));
        }
    }
    doubts
}

/// The text of each file that bears on every model, by its path.
fn shared(files: &[File]) -> HashMap<&str, &str> {
    let is_shared = |file: &&File| {
        file.path.rsplit('/').next() == Some("dbt_project.yml")
            || (Format::of(&file.path) == Some(Format::Sql) && jinja::defines_macro(&file.text))
    };
    files
        .iter()
        .filter(is_shared)
        .map(|file| (&*file.path, &*file.text))
        .collect()
}

/// The name of a table whose columns are not read, and the text that decides them.
fn unread(file: &File) -> Option<(&str, &str)> {
    let is_seed = file.path.to_lowercase().ends_with(".csv");
    let text = if is_seed {
        file.text.lines().next().unwrap_or_default()
    } else {
        &file.text
    };
    let is_seed_or_python =
        is_built_without_sql(&file.path) && (is_seed || file.text.contains("def model("));
    (is_seed_or_python || file.is_dbt_snapshot()).then(|| (model_name(file), text))
}

/// The settings that decide whether and where a model is built. Its own `config()` wins over YAML.
fn placements(files: &[File]) -> Placements<'_> {
    let mut all = Placements::new();
    for file in files.iter().filter(|file| file.is_dbt_properties()) {
        for (model, node) in properties::parse(&file.text)
            .unwrap_or_default()
            .iter()
            .flat_map(properties::built)
        {
            for (key, value) in node["config"].as_object().into_iter().flatten() {
                let value = match properties::boolean(value).filter(|_| key == "enabled") {
                    Some(is_enabled) => is_enabled.to_string(),
                    None => value
                        .as_str()
                        .map_or_else(|| value.to_string(), str::to_owned),
                };
                all.insert((model.clone(), key.clone()), (value, &file.path));
            }
        }
    }
    for file in files.iter().filter(|file| file.is_dbt_model()) {
        for (key, value) in jinja::config(&file.text) {
            let place = (model_name(file).to_owned(), key.to_owned());
            match jinja::literal(value) {
                // The model is read under this name, so a change shows as a dropped table.
                Some(_) if key == "alias" => all.remove(&place),
                Some(text) => all.insert(place, (text.to_owned(), &file.path)),
                None => all.insert(
                    place,
                    (
                        value.replace(char::is_whitespace, "").replace('"', "'"),
                        &file.path,
                    ),
                ),
            };
        }
    }
    all.retain(|(_, key), (value, _)| match &**key {
        "materialized" => value == "ephemeral" || value.contains(['(', '{']),
        "enabled" => !value.eq_ignore_ascii_case("true"),
        // BigQuery's names for a schema and a database are the last two.
        other => ["alias", "schema", "database", "dataset", "project"].contains(&other),
    });
    all
}
