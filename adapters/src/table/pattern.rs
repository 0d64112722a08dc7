//! Globs, which mean the same on a disk and in an object store.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

/// The folder before a path's first wildcard, and the glob below it. `None` without a wildcard.
pub(crate) fn split_glob(path: &str) -> Option<(&str, &str)> {
    let wildcard = path.find(['*', '?', '[', '{'])?;
    let (folder, glob) = path.split_at(path[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
    Some((folder, glob.trim_end_matches('/')))
}

pub(crate) struct Pattern(GlobMatcher);

impl Pattern {
    pub fn new(glob: &str) -> Result<Self, globset::Error> {
        let glob = GlobBuilder::new(glob).literal_separator(true).build()?;
        Ok(Self(glob.compile_matcher()))
    }

    /// Whether it matches a path below the glob's folder, or a folder that holds that path.
    pub fn matches(&self, relative: &Path) -> bool {
        relative.ancestors().any(|path| self.0.is_match(path))
    }
}
