//! Text files: CSV with any usual delimiter, and JSON. One thread at a time cuts the stream into
//! blocks of whole records, and any thread parses a block.

mod blocks;
mod cells;
mod csv;
mod dialect;
mod digits;
mod duration;
mod heading;
mod json;
mod json_parser;
mod missing;
mod number;
mod rewriting;
mod time;
mod tokens;
mod zones;

pub use cells::class_number;
pub(crate) use cells::{as_key, looks_like, number_of};
pub(super) use cells::{read_plain, read_strings};
pub(super) use number::Decimal;
pub(crate) use time::{TimeNumbers, date_of, time_of, time_of_number};

use std::io::Read;
use std::sync::{Arc, OnceLock};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

use self::blocks::{Blocks, Cut, LongRecord};
use self::csv::CsvFile;
use self::dialect::Dialect;
use self::heading::Heading;
use self::rewriting::{DoubledQuotes, JsonLines};
use super::ranges::Cursor;
use super::{Decode, Header, Pieces, Quoting, Ranges, Sink, Style, numbered};
use crate::error::Fault;
use crate::limits::{Limited, UNPACKS_TOO_FAR, most_unpacked};

#[derive(Clone, Copy)]
pub(super) enum Compression {
    None,
    Gzip,
    Zlib,
    Zstd,
}

/// How a file is written, once its start has been read.
pub(super) struct Syntax {
    named_json: bool,
    /// It is named as Spark, Hive or a warehouse names its parts, so no person laid it out.
    is_export: bool,
    records: OnceLock<Records>,
}

enum Records {
    /// Nothing but white space.
    None,
    JsonLines,
    /// An array of objects, or objects that span lines.
    JsonDocument,
    Csv(Dialect),
}

impl Syntax {
    pub fn new(path: &str) -> Self {
        let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
        let mut extensions = name.rsplit('.').take(2);
        Self {
            named_json: extensions.any(|part| ["json", "jsonl", "ndjson"].contains(&part)),
            is_export: ["part-", "0000", "data_0"]
                .iter()
                .any(|mark| name.contains(mark)),
            records: OnceLock::new(),
        }
    }

    pub fn is_json(&self) -> bool {
        matches!(
            self.records.get(),
            Some(Records::JsonLines | Records::JsonDocument)
        )
    }

    pub fn may_lack_header(&self) -> bool {
        let is_doubtful =
            |dialect: &Dialect| dialect.heading == Heading::Doubtful && self.is_export;
        matches!(self.records.get(), Some(Records::Csv(dialect)) if is_doubtful(dialect))
    }

    fn sniff(&self, blocks: &mut Blocks) -> Result<Records, Fault> {
        let start = blocks.peek()?.trim_ascii_start();
        let after = start.get(1..).unwrap_or_default();
        let first_line = after
            .split(|&byte| byte == b'\n')
            .next()
            .unwrap_or_default();
        match (start.first(), after.trim_ascii_start().first()) {
            (Some(b'['), Some(b'{' | b'[' | b']')) => return Ok(Records::JsonDocument),
            (Some(b'{'), Some(_)) if first_line.trim_ascii().is_empty() => {
                return Ok(Records::JsonDocument);
            }
            _ => {}
        }
        let (head, is_whole) = blocks.first_lines()?;
        match head.trim_ascii_start().first() {
            None if is_whole => Ok(Records::None),
            Some(b'{') => Ok(Records::JsonLines),
            _ if self.named_json => Ok(Records::JsonLines),
            _ => Dialect::sniff(head, is_whole, self.is_export).map(Records::Csv),
        }
    }
}

/// The file's text, as UTF-8.
fn decoded(file: Arc<dyn Ranges>, compression: Compression) -> Result<Blocks, Fault> {
    let size = file.size();
    let raw = Cursor::buffered(file);
    let (unpacked, growth): (Box<dyn Read + Send>, _) = match compression {
        Compression::None => (Box::new(raw), 1),
        Compression::Gzip => (Box::new(MultiGzDecoder::new(raw)), 8),
        Compression::Zlib => (Box::new(ZlibDecoder::new(raw)), 8),
        Compression::Zstd => (Box::new(zstd::Decoder::with_buffer(raw)?), 8),
    };
    let unpacked = Limited {
        bytes: unpacked,
        left: most_unpacked(size),
        words: UNPACKS_TOO_FAR,
    };
    let text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(unpacked);
    Ok(Blocks::new(Box::new(text), size.saturating_mul(growth)))
}

/// `partition` has the columns that the file's folders give.
pub(super) fn pieces<'a>(
    file: Arc<dyn Ranges>,
    compression: Compression,
    syntax: &'a Syntax,
    style: &'a Style,
    partition: &Header,
) -> Result<Pieces<'a>, Fault> {
    let mut blocks = decoded(file, compression)?;
    let records = match syntax.records.get() {
        Some(known) => known,
        None => {
            let sniffed = syntax.sniff(&mut blocks)?;
            syntax.records.get_or_init(|| sniffed)
        }
    };
    let mut csv = None;
    let mut cut = Cut::default();
    match records {
        Records::None => return Ok(Box::new(std::iter::empty())),
        Records::JsonLines => {}
        Records::JsonDocument => blocks = blocks.rewritten(JsonLines::default(), "item"),
        Records::Csv(dialect) => {
            let file = CsvFile::new(dialect, style, partition)?;
            blocks.skip(file.body)?;
            if style.quoting == Quoting::Backslash {
                blocks = blocks.rewritten(DoubledQuotes::default(), "line");
            }
            cut = Cut {
                columns: dialect.width,
                quoted_by: (style.quoting != Quoting::Literal).then_some(dialect.delimiter),
            };
            csv = Some(file);
        }
    }
    Ok(numbered(std::iter::from_fn(move || {
        let block = match blocks.next(cut) {
            // A file with a header and no rows still shows its columns.
            Ok(block) if block.bytes.is_empty() && !block.is_first => return None,
            Ok(block) => block,
            Err(fault) => {
                if let Some(file) = csv.as_ref().filter(|_| fault.is::<LongRecord>()) {
                    file.doubt_quoting(&[]);
                }
                return Some(Err(fault));
            }
        };
        let csv = csv.clone();
        Some(Ok(Box::new(move |sink: &mut dyn Sink| {
            let block = block.checked()?;
            match csv {
                Some(file) => sink.batch(&file.parse(block)?, true).map(drop),
                None => sink.batch(&json::parse(block, style)?, true).map(drop),
            }
        }) as Decode))
    })))
}
