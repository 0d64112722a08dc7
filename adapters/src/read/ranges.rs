//! The bytes of a file, on a disk or in an object store.

use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

/// A file that is opened afresh for each pass, so that thousands need not be open at once.
pub trait Object: Send + Sync {
    /// For messages, and for the extension. Holds no credentials.
    fn name(&self) -> &str;

    fn open(&self) -> io::Result<Arc<dyn Ranges>>;

    /// Changes whenever its rows do. `None` if only reading can tell.
    fn version(&self) -> Option<String> {
        None
    }

    /// Whether rows may be appended while it is being read.
    fn can_grow(&self) -> bool {
        false
    }

    /// Whether it has been added to since it was created, and lately.
    fn is_live_log(&self) -> bool {
        false
    }

    /// Asked of a text file of `size` bytes that ends mid-line: whether it is being appended to.
    fn is_growing(&self, _size: u64) -> bool {
        false
    }
}

/// An open file. Called from counting threads, which may block.
pub trait Ranges: Send + Sync {
    fn size(&self) -> u64;

    /// Fills `buffer` or fails. Never asked for bytes past [`Ranges::size`].
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// The fewest bytes worth a request: megabytes, where each one crosses a network.
    fn read_ahead(&self) -> usize {
        8 << 10
    }
}

/// Reads a file from front to back.
pub(super) struct Cursor {
    file: Arc<dyn Ranges>,
    offset: u64,
}

impl Cursor {
    pub fn buffered(file: Arc<dyn Ranges>) -> io::BufReader<Self> {
        let capacity = (file.read_ahead() as u64).min(file.size()) as usize;
        io::BufReader::with_capacity(capacity.max(1), Self { file, offset: 0 })
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self
            .file
            .size()
            .saturating_sub(self.offset)
            .min(buffer.len() as u64) as usize;
        if length > 0 {
            self.file.read_at(self.offset, &mut buffer[..length])?;
            self.offset += length as u64;
        }
        Ok(length)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(by) => self.offset.checked_add_signed(by),
            SeekFrom::End(by) => self.file.size().checked_add_signed(by),
        };
        self.offset = offset.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(self.offset)
    }
}

/// A small file, fetched in one request.
impl Ranges for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.get(offset as usize..)
            .unwrap_or_default()
            .read_exact(buffer)
    }
}

/// A file on a disk.
pub(crate) struct OpenFile {
    file: fs::File,
    size: u64,
}

impl OpenFile {
    pub(crate) fn new(file: fs::File) -> io::Result<Self> {
        Ok(Self {
            size: file.metadata()?.len(),
            file,
        })
    }
}

impl Ranges for OpenFile {
    fn size(&self) -> u64 {
        self.size
    }

    #[cfg(unix)]
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(&self.file, buffer, offset)
    }

    #[cfg(windows)]
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let read = std::os::windows::fs::FileExt::seek_read(&self.file, buffer, offset)?;
        if read == buffer.len() {
            Ok(())
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }
}

/// The first `size` bytes of a file.
pub(super) struct Front {
    pub file: Arc<dyn Ranges>,
    pub size: u64,
}

impl Ranges for Front {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file.read_at(offset, buffer)
    }

    fn read_ahead(&self) -> usize {
        self.file.read_ahead()
    }
}
