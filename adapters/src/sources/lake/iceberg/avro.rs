//! Reads the Avro container files that hold Iceberg's manifests.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use serde_json::Value;

use crate::error::Fault;
use crate::limits::{DEEPEST, Limited, UNPACKS_TOO_FAR, check_unpacked, most_unpacked};

const CORRUPT: &str = "it is no intact Avro file";

#[derive(Debug)]
pub(super) enum Datum<'a> {
    Null,
    Boolean(bool),
    /// Also an int, or the number of an enum's symbol.
    Long(i64),
    Double(f64),
    /// Also a string or a fixed.
    Bytes(&'a [u8]),
    /// Also a map, as each key followed by its value.
    Array(Vec<Datum<'a>>),
    Record(Vec<(&'a str, Datum<'a>)>),
}

impl<'a> Datum<'a> {
    /// A record's field; null if it has none of this name.
    pub fn get(&self, name: &str) -> &Self {
        let field = self.fields().iter().find(|(known, _)| *known == name);
        field.map_or(&Datum::Null, |(_, value)| value)
    }

    pub fn fields(&self) -> &[(&'a str, Self)] {
        if let Self::Record(fields) = self {
            fields
        } else {
            &[]
        }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::Array(items) = self {
            items
        } else {
            &[]
        }
    }

    pub fn long(&self) -> Option<i64> {
        if let Self::Long(number) = self {
            Some(*number)
        } else {
            None
        }
    }

    pub fn count(&self) -> Option<u64> {
        self.long()?.try_into().ok()
    }

    pub fn bytes(&self) -> Option<&'a [u8]> {
        if let Self::Bytes(bytes) = self {
            Some(bytes)
        } else {
            None
        }
    }

    pub fn text(&self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }
}

/// Passes on each record of a file.
pub(super) fn read(
    bytes: &[u8],
    mut each: impl FnMut(&Datum) -> Result<(), Fault>,
) -> Result<(), Fault> {
    const MARKER_BYTES: usize = 16;
    let mut input = Input::new(bytes.strip_prefix(b"Obj\x01").ok_or(CORRUPT)?);
    let header_schema = Schema::Map(Arc::new(Schema::Bytes));
    let header = input.datum(&header_schema, 0).ok_or(CORRUPT)?;
    let setting = |key: &str| {
        let mut pairs = header.items().chunks_exact(2);
        pairs.find(|pair| pair[0].text() == Some(key))?[1].text()
    };
    let schema = setting("avro.schema").and_then(|text| serde_json::from_str(text).ok());
    let schema = Schema::parse(&schema.ok_or(CORRUPT)?, &mut HashMap::new()).ok_or(CORRUPT)?;
    let marker = input.take(MARKER_BYTES).ok_or(CORRUPT)?;
    while !input.rest.is_empty() {
        let (records, block) = input.long().zip(input.bytes()).ok_or(CORRUPT)?;
        if input.take(MARKER_BYTES) != Some(marker) {
            return Err(CORRUPT.into());
        }
        let block = unpack(setting("avro.codec").unwrap_or("null"), block)?;
        let mut block = Input::new(&block);
        for _ in 0..records {
            each(&block.datum(&schema, 0).ok_or(CORRUPT)?)?;
        }
    }
    Ok(())
}

fn unpack(codec: &str, block: &[u8]) -> Result<Vec<u8>, Fault> {
    let bytes: Box<dyn Read> = match codec {
        "null" => Box::new(block),
        "deflate" => Box::new(flate2::bufread::DeflateDecoder::new(block)),
        "zstandard" => Box::new(zstd::Decoder::with_buffer(block)?),
        "snappy" => {
            let (packed, _checksum) = block.split_last_chunk::<4>().ok_or(CORRUPT)?;
            check_unpacked(
                snap::raw::decompress_len(packed)? as u64,
                packed.len() as u64,
            )?;
            return Ok(snap::raw::Decoder::new().decompress_vec(packed)?);
        }
        other => {
            return Err(format!(
                "the Avro codec {:?} is not supported",
                format!("{other:.20}")
            )
            .into());
        }
    };
    let mut limited = Limited {
        bytes,
        left: most_unpacked(block.len() as u64),
        words: UNPACKS_TOO_FAR,
    };
    let mut unpacked = Vec::new();
    limited.read_to_end(&mut unpacked)?;
    Ok(unpacked)
}

enum Schema {
    Null,
    Boolean,
    Long,
    Float,
    Double,
    Bytes,
    Fixed(usize),
    Array(Arc<Schema>),
    Map(Arc<Schema>),
    Union(Vec<Arc<Schema>>),
    Record(Vec<(String, Arc<Schema>)>),
}

impl Schema {
    /// `named` has the types that were defined before this one. A manifest has no recursive type.
    fn parse(json: &Value, named: &mut HashMap<String, Arc<Self>>) -> Option<Arc<Self>> {
        if let Some(branches) = json.as_array() {
            let branches = branches.iter().map(|branch| Self::parse(branch, named));
            return Some(Arc::new(Self::Union(branches.collect::<Option<_>>()?)));
        }
        let short = |name: &str| name.rsplit('.').next().unwrap_or_default().to_owned();
        let schema = Arc::new(match json.as_str().or(json["type"].as_str())? {
            "null" => Self::Null,
            "boolean" => Self::Boolean,
            "int" | "long" | "enum" => Self::Long,
            "float" => Self::Float,
            "double" => Self::Double,
            "bytes" | "string" => Self::Bytes,
            "fixed" => Self::Fixed(json["size"].as_u64()?.try_into().ok()?),
            "array" => Self::Array(Self::parse(&json["items"], named)?),
            "map" => Self::Map(Self::parse(&json["values"], named)?),
            "record" => {
                let fields = json["fields"].as_array()?.iter().map(|field| {
                    Some((
                        field["name"].as_str()?.to_owned(),
                        Self::parse(&field["type"], named)?,
                    ))
                });
                Self::Record(fields.collect::<Option<_>>()?)
            }
            name => return named.get(&short(name)).cloned(),
        });
        if let Some(name) = json["name"].as_str() {
            named.insert(short(name), schema.clone());
        }
        Some(schema)
    }
}

struct Input<'a> {
    rest: &'a [u8],
    /// How many more values may be decoded. A null takes no bytes, so the bytes alone set no limit.
    values_left: usize,
}

impl<'a> Input<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Self {
            rest: bytes,
            values_left: 4 * bytes.len(),
        }
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..length)
    }

    fn long(&mut self) -> Option<i64> {
        let mut zigzag = 0u64;
        for shift in (0..64).step_by(7) {
            let byte = *self.rest.split_off_first()?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        None
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.long()?.try_into().ok()?;
        self.take(length)
    }

    fn datum(&mut self, schema: &'a Schema, depth: usize) -> Option<Datum<'a>> {
        self.values_left = self
            .values_left
            .checked_sub(1)
            .filter(|_| depth < DEEPEST)?;
        Some(match schema {
            Schema::Null => Datum::Null,
            Schema::Boolean => Datum::Boolean(self.take(1)? != [0]),
            Schema::Long => Datum::Long(self.long()?),
            Schema::Float => {
                Datum::Double(f32::from_le_bytes(self.take(4)?.try_into().ok()?).into())
            }
            Schema::Double => Datum::Double(f64::from_le_bytes(self.take(8)?.try_into().ok()?)),
            Schema::Bytes => Datum::Bytes(self.bytes()?),
            Schema::Fixed(length) => Datum::Bytes(self.take(*length)?),
            Schema::Union(branches) => {
                let branch = branches.get(usize::try_from(self.long()?).ok()?)?;
                self.datum(branch, depth + 1)?
            }
            Schema::Record(fields) => {
                let fields = fields.iter();
                let fields = fields
                    .map(|(name, schema)| Some((name.as_str(), self.datum(schema, depth + 1)?)));
                Datum::Record(fields.collect::<Option<_>>()?)
            }
            Schema::Array(item) | Schema::Map(item) => {
                let mut items = Vec::new();
                // In blocks. A negative count is followed by the block's length in bytes.
                while let count = self.long()?
                    && count != 0
                {
                    if count < 0 {
                        self.long()?;
                    }
                    for _ in 0..count.unsigned_abs() {
                        if let Schema::Map(_) = schema {
                            items.push(Datum::Bytes(self.bytes()?));
                        }
                        items.push(self.datum(item, depth + 1)?);
                    }
                }
                Datum::Array(items)
            }
        })
    }
}
