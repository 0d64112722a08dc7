//! What a file's name says of its content.

/// Whether a file or folder is a writer's marker or work in progress, such as `_SUCCESS`.
pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '~']) || (name.starts_with('_') && !name.contains('='))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    Rows,
    /// Such as `.txt` and `.json`, which beside Parquet files are more likely notes.
    PerhapsRows,
    /// Such a file that is also named like a description of the others.
    Manifest,
    Other,
    /// So plainly no data that leaving it out needs no word.
    Documentation,
}

const ROWS: [&str; 13] = [
    "parquet", "parq", "pq", "csv", "tsv", "tab", "psv", "jsonl", "ndjson", "arrow", "arrows",
    "feather", "ipc",
];
/// Unreadable here, but leaving them out would give a verdict on part of the data.
const UNREADABLE_ROWS: [&str; 6] = ["orc", "avro", "bz2", "xz", "lz4", "snappy"];
const MANIFESTS: [&str; 8] = [
    "manifest", "schema", "meta", "config", "summary", "stats", "info", "state",
];

/// The name in lower case, and its last extension that tells a format.
fn split(path: &str) -> (String, Option<String>) {
    let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
    // Rotated logs end in a number or a date, and Spark's files for Hive in `.c000`.
    let is_number = |part: &str| {
        part.strip_prefix('c')
            .unwrap_or(part)
            .starts_with(|c: char| c.is_ascii_digit())
            && part != "7z"
    };
    let tells_format =
        |part: &&str| !["gz", "gzip", "zst", "zstd", "deflate"].contains(part) && !is_number(part);
    let extension = name.split('.').skip(1).filter(tells_format).last();
    let extension = extension.map(|part| part.split('-').next().unwrap_or(part).to_owned());
    (name, extension)
}

pub(super) fn content_of(path: &str) -> Content {
    let (name, extension) = split(path);
    // Hive, Spark, Trino, BigQuery and Redshift number their files, with or without an extension.
    let has_number = name
        .split(|c: char| !c.is_ascii_digit())
        .any(|digits| digits.len() >= 4);
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    let is_manifest = words.any(|word| MANIFESTS.iter().any(|start| word.starts_with(start)));
    match extension.as_deref() {
        Some(known) if ROWS.contains(&known) || UNREADABLE_ROWS.contains(&known) => Content::Rows,
        Some("md" | "rst" | "crc") => Content::Documentation,
        _ if name.starts_with("readme") || name.starts_with("license") => Content::Documentation,
        None | Some("json" | "txt") if name.starts_with("part-") => Content::Rows,
        None | Some("json" | "txt" | "dat" | "log") if is_manifest => Content::Manifest,
        None if has_number || name.starts_with(|c: char| c.is_ascii_digit()) => Content::Rows,
        None | Some("json" | "txt" | "dat" | "log") => Content::PerhapsRows,
        Some(_) => Content::Other,
    }
}

pub(super) fn is_json(path: &str) -> bool {
    matches!(split(path).1.as_deref(), Some("json" | "jsonl" | "ndjson"))
}

/// Whether its format is one that a writer may end with a footer.
pub(crate) fn may_have_footer(path: &str) -> bool {
    matches!(
        split(path).1.as_deref(),
        Some("parquet" | "parq" | "pq" | "arrow" | "feather" | "ipc")
    )
}

/// DuckDB overwrites `orders.csv` by writing `tmp_orders.csv` beside it.
pub(super) fn replaced_by(path: &str) -> Option<String> {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    Some(format!("{folder}{}", name.strip_prefix("tmp_")?))
}
