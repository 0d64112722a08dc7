//! Serves the Parquet decoder's many small reads from a few larger ones.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use super::claims::{packed_bytes, unpacked_size};
use crate::limits::check_unpacked;
use crate::read::Ranges;
use crate::sync::lock;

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
    codec: Compression,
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
                codec: chunk.compression(),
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
        let mut held = lock(&window.held);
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
        let window = self
            .chunks
            .window(self.next)
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        let chunk = &window.chunk;
        let unpacked = unpacked_size(&self.front(chunk, FIRST_BYTES)?).map_err(io::Error::other)?;
        check_unpacked(unpacked, chunk.end.saturating_sub(chunk.start))
            .map_err(io::Error::other)?;
        match window.codec {
            Compression::GZIP(_) | Compression::BROTLI(_) => self.check_page(window, unpacked),
            _ => Ok(()),
        }
    }

    /// What is left of `chunk`, or at least `length` bytes of it.
    fn front(&self, chunk: &Range<u64>, length: u64) -> io::Result<Bytes> {
        let length = chunk.end.saturating_sub(self.next).min(length);
        self.chunks.fetch(self.next, length as usize)
    }

    /// The library unpacks gzip and Brotli to their end, whatever size the page claims. So a page
    /// that could fill memory is first unpacked here, and thrown away.
    fn check_page(&self, window: &Window, claimed: u64) -> io::Result<()> {
        /// gzip grows 1,032 times at most, which from this size is 256 MB.
        const HARMLESS_GZIP: u64 = 256 << 10;
        const LONGEST_HEADER: u64 = 16 << 20;
        let packed = |length| packed_bytes(&self.front(&window.chunk, length)?);
        let packed = packed(HEADER_BYTES).or_else(|_| packed(LONGEST_HEADER));
        let Some(packed) = packed.map_err(io::Error::other)? else {
            return Ok(());
        };
        let length = packed.end - packed.start;
        let bytes = || self.chunks.fetch(self.next + packed.start, length as usize);
        let bytes = || bytes().map(|bytes| bytes::Buf::reader(bytes.slice(..length as usize)));
        let unpacked: Box<dyn Read> = match window.codec {
            Compression::GZIP(_) if length <= HARMLESS_GZIP => return Ok(()),
            Compression::GZIP(_) => Box::new(flate2::bufread::MultiGzDecoder::new(bytes()?)),
            _ => Box::new(brotli_decompressor::Decompressor::new(bytes()?, 64 << 10)),
        };
        match io::copy(&mut unpacked.take(claimed + 1), &mut io::sink())? <= claimed {
            true => Ok(()),
            false => Err(io::Error::other("a page unpacks to more than it claims")),
        }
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
