//! Where a dataset's files are, which each connector says in its own way.

use std::collections::HashMap;

use serde_json::Value;

use crate::domain::Urn;

/// Those of the Iceberg and Delta connectors, of Glue's and of Unity's.
const PROPERTIES: [&str; 3] = ["location", "Location", "storage_location"];

pub(super) fn location(dataset: &Urn, properties: &HashMap<String, Value>) -> Option<String> {
    let name = dataset.name();
    let stated = || {
        PROPERTIES
            .iter()
            .find_map(|key| properties.get(*key)?.as_str())
    };
    match &*dataset.platform()?.name() {
        "s3" => Some(format!("s3://{name}")),
        "gcs" => Some(format!("gs://{name}")),
        "file" => Some(format!("/{}", name.trim_start_matches('/'))),
        "delta-lake" => delta_table(stated()?, &name),
        _ => stated().map(str::to_owned),
    }
}

/// The Delta connector states the folder that its recipe searched. A table's name is a path that
/// has the end of that folder in it, and then the way down to the table.
fn delta_table(folder: &str, name: &str) -> Option<String> {
    let folder = folder.trim_end_matches('/');
    let folder_parts: Vec<_> = folder.split('/').collect();
    let name_parts: Vec<_> = name.split('/').collect();
    let below = (0..folder_parts.len()).find_map(|start| {
        let end = &folder_parts[start..];
        let at = name_parts
            .windows(end.len())
            .position(|parts| parts == end)?;
        Some(&name_parts[at + end.len()..])
    })?;
    Some([&[folder], below].concat().join("/"))
}
