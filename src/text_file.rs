//! Reads the text files that people write.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, ensure};

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark. Refuses more than `limit_mb`.
pub fn read(path: &Path, limit_mb: u64) -> Result<String> {
    let name = path.display();
    let (limit, mut bytes) = (limit_mb << 20, Vec::new());
    let too_large = || format!("{name} is larger than the limit of {limit_mb} MB");
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    ensure!(file.metadata()?.len() <= limit, too_large());
    // A pipe has no length to check in advance.
    file.take(limit + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() as u64 <= limit, too_large());
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "{name} is not UTF-8 text; save it as UTF-8");
    Ok(text.into_owned())
}
