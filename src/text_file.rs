//! Reads the text files that people write.

use std::{borrow::Cow, fs::File, io::Read, path::Path};

use anyhow::{Context, Result, ensure};

/// UTF-8, or UTF-16 that starts with a byte order mark. `None` for anything else.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then_some(text)
}

/// Refuses more than `limit_mb`.
pub fn read(path: &Path, limit_mb: u64) -> Result<String> {
    read_with(path, limit_mb, |text| Ok(text.to_owned()))
}

/// Lends the text to `parse`, which spares a large file a copy.
pub fn read_with<T>(
    path: &Path,
    limit_mb: u64,
    parse: impl FnOnce(&str) -> Result<T>,
) -> Result<T> {
    let name = path.display();
    let limit = limit_mb << 20;
    let too_large = || format!("{name} is larger than the limit of {limit_mb} MB");
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    let length = file.metadata()?.len();
    let mut bytes = Vec::new();
    ensure!(length <= limit, too_large());
    bytes
        .try_reserve_exact(length as usize)
        .with_context(|| format!("there is too little memory to read {name}"))?;
    // A pipe has no length to check in advance.
    file.take(limit + 1)
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() as u64 <= limit, too_large());
    parse(&decode(&bytes).with_context(|| format!("{name} is not UTF-8 text; save it as UTF-8"))?)
}
