//! One file of a table: finds its format and hands it to that reader.

use std::sync::{Arc, OnceLock};

use super::partition::Partition;
use super::ranges::Front;
use super::text::{self, Compression};
use super::{Mapping, Object, Pieces, Ranges, Want, ipc, parquet};
use crate::error::Fault;
use crate::label_key;

/// Files up to this size are fetched whole.
const SMALL_FILE: u64 = 128 << 10;
/// The bytes in [`Extent::ending`].
const ENDING: u64 = 256;

pub(crate) struct DataFile {
    object: Arc<dyn Object>,
    pub partition: Partition,
    /// Present in a Delta or Iceberg table.
    mapping: Option<Mapping>,
    format: OnceLock<(Extent, Format)>,
}

/// The bytes that every pass reads: those that the file had when it was first opened, less an
/// unfinished last line.
struct Extent {
    size: u64,
    /// A hash of the last of them, which tells a file that has grown from one that was replaced.
    ending: Option<u64>,
}

enum Format {
    Parquet(parquet::Footer),
    ArrowFile,
    ArrowStream,
    Text(Compression, text::Syntax),
}

impl DataFile {
    pub fn new(object: Arc<dyn Object>, path: &str) -> Self {
        Self {
            object,
            partition: Partition::new(path),
            mapping: None,
            format: OnceLock::new(),
        }
    }

    /// A file of a Delta or Iceberg table, whose path says nothing.
    pub fn mapped(object: Arc<dyn Object>, mapping: Mapping) -> Self {
        Self {
            mapping: Some(mapping),
            ..Self::new(object, "")
        }
    }

    /// The same file, to be read apart from its table.
    pub fn unopened(&self) -> Self {
        Self {
            object: self.object.clone(),
            partition: self.partition.clone(),
            format: OnceLock::new(),
            mapping: self.mapping.clone(),
        }
    }

    pub fn name(&self) -> &str {
        self.object.name()
    }

    /// A table never rewrites a file, but its log changes which rows and columns count.
    pub fn version(&self) -> Option<String> {
        match &self.mapping {
            Some(mapping) => Some(mapping.version()),
            None => self.object.version(),
        }
    }

    /// Whether reading some columns costs less than reading all. Known once it has been opened.
    pub fn is_columnar(&self) -> bool {
        matches!(self.format.get(), Some((_, Format::Parquet(_))))
    }

    /// Known once it has been opened.
    pub fn omits_nulls(&self) -> bool {
        matches!(self.format.get(), Some((_, Format::Text(_, syntax))) if syntax.is_json())
    }

    /// Whether its first row could as well be values as names. Known once it has been opened.
    pub fn may_lack_header(&self) -> bool {
        matches!(self.format.get(), Some((_, Format::Text(_, syntax))) if syntax.may_lack_header())
    }

    pub fn pieces<'a>(&'a self, want: &'a Want) -> Result<Pieces<'a>, Fault> {
        let mut file = self.object.open()?;
        if file.size() <= SMALL_FILE {
            let mut whole = vec![0; file.size() as usize];
            file.read_at(0, &mut whole)?;
            file = Arc::new(whole);
        }
        let (extent, format) = match self.format.get() {
            Some(known) => known,
            None => {
                let format = self.detect(file.as_ref())?;
                let extent = self.extent(file.as_ref(), &format)?;
                self.format.get_or_init(|| (extent, format))
            }
        };
        let size = extent.size;
        if size != file.size() {
            if size > file.size()
                || extent.ending != Some(label_key(&tail(file.as_ref(), size, ENDING)?))
            {
                return Err("it changed while it was being read".into());
            }
            file = Arc::new(Front { file, size });
        }
        match format {
            Format::Parquet(footer) => parquet::pieces(file, footer, self.mapping.as_ref(), want),
            _ if self.mapping.is_some() => {
                Err("it is not the Parquet file that the table's log lists".into())
            }
            Format::ArrowFile => ipc::file_pieces(file),
            Format::ArrowStream => ipc::stream_pieces(file),
            Format::Text(compression, syntax) => text::pieces(
                file,
                *compression,
                syntax,
                want.style,
                self.partition.header(),
            ),
        }
    }

    fn extent(&self, file: &dyn Ranges, format: &Format) -> Result<Extent, Fault> {
        const LONGEST_UNFINISHED_LINE: u64 = 1 << 20;
        let mut size = file.size();
        if !matches!(format, Format::Text(Compression::None, _)) || !self.object.can_grow() {
            return Ok(Extent { size, ending: None });
        }
        let ends_mid_line = !matches!(tail(file, size, 1)?[..], [] | [b'\n' | b'\r' | b']' | 0]);
        if ends_mid_line {
            let last = tail(file, size, LONGEST_UNFINISHED_LINE)?;
            let mut lines = last.rsplit(|&byte| byte == b'\n');
            if let (Some(line), Some(before)) = (lines.next(), lines.next())
                && (self.object.is_growing(size)
                    || (looks_cut(line, before) && self.object.is_live_log()))
            {
                size -= line.len() as u64;
            }
        }
        let ending = Some(label_key(&tail(file, size, ENDING)?));
        Ok(Extent { size, ending })
    }

    fn detect(&self, file: &dyn Ranges) -> Result<Format, Fault> {
        let mut head = vec![0; file.size().min(8) as usize];
        file.read_at(0, &mut head)?;
        let extension = self
            .name()
            .rsplit('.')
            .next()
            .unwrap_or_default()
            .to_lowercase();
        let text = |compression| Ok(Format::Text(compression, text::Syntax::new(self.name())));
        let refuse = |what: &str| {
            Err(format!("it is {what}; save it as Parquet, CSV, JSON Lines or Arrow IPC").into())
        };
        match (head.as_slice(), extension.as_str()) {
            ([b'P', b'A', b'R', b'1', next, ..], _)
                if !next.is_ascii_graphic() || extension != "csv" =>
            {
                Ok(Format::Parquet(parquet::Footer::default()))
            }
            ([b'A', b'R', b'R', b'O', b'W', b'1', 0, 0], _) => Ok(Format::ArrowFile),
            ([0xff, 0xff, 0xff, 0xff, ..], _) => Ok(Format::ArrowStream),
            ([0x1f, 0x8b, ..], _) => text(Compression::Gzip),
            ([0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..], _) => {
                text(Compression::Zstd)
            }
            ([0x78, ..], "deflate") => text(Compression::Zlib),
            ([b'P', b'A', b'R', b'E', ..], "parquet") => {
                Err("encrypted Parquet is not supported".into())
            }
            ([b'P', b'K', 3, 4, ..], _) => refuse("a zip archive or an Excel workbook"),
            ([b'O', b'b', b'j', 1, ..], _) => refuse("an Avro file"),
            ([b'O', b'R', b'C', ..0x20, ..], _) | (_, "orc") => refuse("an ORC file"),
            (_, "bz2" | "xz" | "lz4" | "snappy") => refuse("compressed with neither gzip nor zstd"),
            (_, "parquet" | "parq" | "pq" | "arrow" | "arrows" | "feather" | "ipc") => Err(
                format!("it does not start like a .{extension} file, so it is corrupt or misnamed")
                    .into(),
            ),
            _ => text(Compression::None),
        }
    }
}

/// Whether `line` is an unclosed JSON object, or has fewer cells than the line `before` it.
fn looks_cut(line: &[u8], before: &[u8]) -> bool {
    let count = |line: &[u8], marks: &[u8]| line.iter().filter(|byte| marks.contains(byte)).count();
    match line.first() {
        Some(b'{') => count(line, b"}") < count(line, b"{"),
        _ => count(line, b",;\t|\x01") < count(before, b",;\t|\x01"),
    }
}

/// Up to `length` bytes before `end`.
fn tail(file: &dyn Ranges, end: u64, length: u64) -> std::io::Result<Vec<u8>> {
    let start = end.saturating_sub(length);
    let mut bytes = vec![0; (end - start) as usize];
    file.read_at(start, &mut bytes).map(|()| bytes)
}
