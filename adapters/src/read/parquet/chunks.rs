//! Serves the Parquet decoder's many small reads from a few larger ones.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use super::claims::unpacked_size;
use crate::limits::check_unpacked;
use crate::read::Ranges;

/// Room for the next page's header, so that a page and a header cost one read.
const HEADER_BYTES: u64 = 256;

/// A file, with a window of buffered bytes on each column chunk that is being read.
#[derive(Clone)]
pub(super) struct Chunks {
    file: Arc<dyn Ranges>,
    windows: Arc<[Window]>,
}

struct Window {
    chunk: Range<u64>,
    /// Bytes of the chunk, and where they start.
    held: Mutex<(u64, Bytes)>,
}

impl Chunks {
    pub fn new<'a>(
        file: Arc<dyn Ranges>,
        chunks: impl IntoIterator<Item = &'a ColumnChunkMetaData>,
    ) -> Self {
        let window = |chunk: &ColumnChunkMetaData| {
            let (start, length) = chunk.byte_range();
            Window {
                chunk: start..start.saturating_add(length).min(file.size()),
                held: Mutex::default(),
            }
        };
        let mut windows: Vec<_> = chunks.into_iter().map(window).collect();
        windows.sort_by_key(|window| window.chunk.start);
        Self {
            file,
            windows: windows.into(),
        }
    }

    fn window(&self, at: u64) -> Option<&Window> {
        self.windows[..self
            .windows
            .partition_point(|window| window.chunk.start <= at)]
            .last()
    }

    /// At least `length` bytes from `start` on.
    fn fetch(&self, start: u64, length: usize) -> io::Result<Bytes> {
        let end = start
            .checked_add(length as u64)
            .filter(|&end| end <= self.file.size());
        let end = end.ok_or(io::ErrorKind::UnexpectedEof)?;
        let read = |end: u64| {
            let mut buffer = vec![0; (end - start) as usize];
            self.file
                .read_at(start, &mut buffer)
                .map(|()| Bytes::from(buffer))
        };
        let Some(window) = self.window(start).filter(|window| end <= window.chunk.end) else {
            return read(end);
        };
        let mut held = window.held.lock().unwrap_or_else(PoisonError::into_inner);
        if start < held.0 || end > held.0 + held.1.len() as u64 {
            let ahead = (end + HEADER_BYTES).max(start + self.file.read_ahead() as u64);
            // Freed first, so that the allocator hands the same, still cached, memory back.
            *held = Default::default();
            *held = (start, read(ahead.min(window.chunk.end))?);
        }
        Ok(held.1.slice((start - held.0) as usize..))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.file.size()
    }
}

impl ChunkReader for Chunks {
    type T = Stream;

    fn get_read(&self, start: u64) -> Result<Stream> {
        Ok(Stream {
            chunks: self.clone(),
            next: start,
            ready: Bytes::new(),
            is_checked: false,
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.fetch(start, length)?.slice(..length))
    }
}

/// The decoder reads each page header, and nothing else, from a stream of its own.
pub(super) struct Stream {
    chunks: Chunks,
    next: u64,
    ready: Bytes,
    is_checked: bool,
}

impl Stream {
    fn check_header(&self) -> io::Result<()> {
        /// Two numbers with their tags.
        const FIRST_BYTES: u64 = 12;
        let chunk = &self
            .chunks
            .window(self.next)
            .ok_or(io::ErrorKind::UnexpectedEof)?
            .chunk;
        let header = self.chunks.fetch(
            self.next,
            chunk.end.saturating_sub(self.next).min(FIRST_BYTES) as usize,
        )?;
        let unpacked = unpacked_size(&header).map_err(io::Error::other)?;
        check_unpacked(unpacked, chunk.end.saturating_sub(chunk.start)).map_err(io::Error::other)
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !std::mem::replace(&mut self.is_checked, true) {
            self.check_header()?;
        }
        if self.ready.is_empty() {
            let left = self.chunks.len().saturating_sub(self.next);
            self.ready = self
                .chunks
                .fetch(self.next, left.min(buffer.len() as u64) as usize)?;
            self.next += self.ready.len() as u64;
        }
        let length = buffer.len().min(self.ready.len());
        bytes::Buf::copy_to_slice(&mut self.ready, &mut buffer[..length]);
        Ok(length)
    }
}
