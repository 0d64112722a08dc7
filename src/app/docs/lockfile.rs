//! Finds, reads and rewrites `dataforge.lock`.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};

use crate::{
    docs::lock::{self, Records},
    text_file,
};

pub const NAME: &str = "dataforge.lock";
const LIMIT_MB: u64 = 512;

/// The folder of the lock that governs `folder`: the nearest that has one or is a repository's
/// root.
pub fn root_of(folder: &Path) -> Option<PathBuf> {
    folder
        .ancestors()
        .find(|above| above.join(NAME).exists() || above.join(".git").exists())
        .map(Path::to_owned)
}

pub fn read(root: &Path) -> Result<Records> {
    Ok(open(root)?.0)
}

/// The records, and what the file ends its lines with.
fn open(root: &Path) -> Result<(Records, &'static str)> {
    let path = root.join(NAME);
    if !path.exists() {
        return Ok((Records::new(), "\n"));
    }
    text_file::read_with(&path, LIMIT_MB, |text| {
        let records =
            lock::decode(text).map_err(|why| anyhow!("cannot use {}: {why}", path.display()))?;
        Ok((records, if text.ends_with("\r\n") { "\r\n" } else { "\n" }))
    })
}

/// Reads it afresh under a lock, so that two verifications at once keep each other's records.
pub fn update(root: &Path, change: impl FnOnce(&mut Records)) -> Result<()> {
    // The file itself is replaced, so it is the folder that is locked, where the system can do
    // that.
    let _turn = File::open(root).and_then(|folder| folder.lock().map(|()| folder));
    let (mut records, line_end) = open(root)?;
    change(&mut records);
    replace(
        &root.join(NAME),
        lock::encode(&records).replace('\n', line_end).as_bytes(),
    )
}

/// Writes a whole file or none of it, and keeps its permissions.
pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> std::io::Result<()> {
        // Opening it refuses a read-only file, and gives a new one the usual permissions.
        let permissions = File::options()
            .append(true)
            .create(true)
            .open(path)?
            .metadata()?
            .permissions();
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        draft.write_all(content)?;
        draft.as_file().set_permissions(permissions)?;
        draft.as_file().sync_all()?;
        draft
            .persist(path)
            .map(drop)
            .map_err(|failure| failure.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
