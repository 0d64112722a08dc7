//! Keeps the aspects of metadata files out of memory until they are asked for.

use std::{
    io::{Read, Seek, SeekFrom, Write},
    sync::Mutex,
};

use anyhow::{Context, Result};
use serde_json::value::RawValue;
use tempfile::SpooledTempFile;

/// Past this, everything moves to a temporary file that has no name and that only this process has
/// open.
const IN_MEMORY: usize = 8 << 20;

pub struct Spool(Mutex<SpooledTempFile>);

/// Where one JSON value lies in the spool.
#[derive(Clone, Copy)]
pub struct Span {
    start: u64,
    length: usize,
}

impl Default for Spool {
    fn default() -> Self {
        Self(Mutex::new(SpooledTempFile::new(IN_MEMORY)))
    }
}

impl Spool {
    pub fn put(&mut self, value: &RawValue) -> Result<Span> {
        let file = self.0.get_mut().expect("no panic holds the lock");
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(value.get().as_bytes())
            .context("cannot write to the temporary folder; make room there, or set TMPDIR")?;
        Ok(Span {
            start,
            length: value.get().len(),
        })
    }

    pub fn get(&self, span: Span) -> Result<Box<RawValue>> {
        let mut bytes = vec![0; span.length];
        let mut file = self.0.lock().expect("no panic holds the lock");
        file.seek(SeekFrom::Start(span.start))?;
        file.read_exact(&mut bytes)
            .context("cannot read back from the temporary folder")?;
        drop(file);
        Ok(RawValue::from_string(String::from_utf8(bytes)?)?)
    }
}
