//! Finds the data files that a path or glob in a bucket names.

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::client::reason;
use crate::Error;
use crate::limits::MOST_FILES;
use crate::table::file_names::is_hidden;
use crate::table::listing::{Listing, refuse_table_format};
use crate::table::loads::Loads;
use crate::table::pattern::{Pattern, split_glob};

/// Where a table format keeps its log, and how many entries there are enough to recognise it.
const LOGS: [(&str, usize); 3] = [("_delta_log", 1), (".hoodie", 1), ("metadata", 10_000)];

pub(super) struct Selection {
    root: Path,
    pattern: Option<Pattern>,
    may_be_a_file: bool,
}

impl Selection {
    pub fn new(path: &str) -> Result<Self, String> {
        let (root, glob) = split_glob(path).map_or((path, None), |(root, glob)| (root, Some(glob)));
        let pattern = glob.map(Pattern::new).transpose();
        let pattern = pattern.map_err(|error| error.kind().to_string())?;
        Ok(Self {
            may_be_a_file: !root.is_empty() && !root.ends_with('/'),
            root: Path::parse(root).map_err(|_| "the path has an empty part, `.` or `..`")?,
            pattern,
        })
    }

    /// Sorted, each with its path below the folder that the user named.
    pub async fn files(
        &self,
        name: &str,
        store: &dyn ObjectStore,
    ) -> Result<Listing<(String, ObjectMeta)>, Error> {
        let failed = |error| Error::unreadable(name, reason(&error));
        // One file can be read without the right to list. An empty one may be a folder's marker.
        if self.may_be_a_file {
            match store.head(&self.root).await {
                Ok(file) if file.size > 0 => {
                    refuse_table_format(name, self.root.as_ref())?;
                    refuse_tables(name, store, self.root.parent()).await?;
                    return Ok(Listing {
                        files: vec![(String::new(), file)],
                        notes: Vec::new(),
                    });
                }
                Ok(_)
                | Err(
                    object_store::Error::NotFound { .. }
                    | object_store::Error::PermissionDenied { .. },
                ) => {}
                Err(error) => return Err(failed(error)),
            }
        }
        // Side by side, so that a large table is recognised before all its files are listed.
        let tables = refuse_tables(name, store, Some(self.root.clone()));
        Ok(tokio::try_join!(self.list(name, store), tables)?.0)
    }

    async fn list(
        &self,
        name: &str,
        store: &dyn ObjectStore,
    ) -> Result<Listing<(String, ObjectMeta)>, Error> {
        let failed = |error| Error::unreadable(name, reason(&error));
        let mut files = Vec::new();
        let mut listed = 0;
        let mut loads = Loads::default();
        let mut listing = store.list(Some(&self.root));
        while let Some(file) = listing.try_next().await.map_err(failed)? {
            let relative = file
                .location
                .as_ref()
                .get(self.root.as_ref().len()..)
                .unwrap_or_default();
            let relative = relative.trim_start_matches('/').to_owned();
            refuse_table_format(name, file.location.as_ref())?;
            let is_visible = file.size > 0 && !relative.split('/').any(is_hidden);
            loads.note(&relative, file.last_modified.into(), is_visible);
            let is_selected = |pattern: &Pattern| pattern.matches(relative.as_ref());
            if is_visible && self.pattern.as_ref().is_none_or(is_selected) {
                files.push((relative, file));
            }
            listed += 1;
            if listed > MOST_FILES {
                return Err(Error::unreadable(
                    name,
                    "it holds over a million objects; name a narrower folder",
                ));
            }
        }
        files.sort_by(|a, b| a.0.cmp(&b.0));
        Listing::new(name, files, |(relative, _)| relative, &loads)
    }
}

/// Fails if `folder` or one above it holds a table's log. A partition or the `data/` of such a table
/// is no safer than the whole.
async fn refuse_tables(
    name: &str,
    store: &dyn ObjectStore,
    folder: Option<Path>,
) -> Result<(), Error> {
    let mut looks = Vec::new();
    for folder in std::iter::successors(folder, Path::parent) {
        for (log, enough) in LOGS {
            let mut entries = store.list(Some(&folder.clone().join(log))).take(enough);
            looks.push(async move {
                // Credentials often reach no higher than the folder itself.
                while let Some(Ok(entry)) = entries.next().await {
                    refuse_table_format(name, entry.location.as_ref())?;
                }
                Ok(())
            });
        }
    }
    try_join_all(looks).await.map(drop)
}
