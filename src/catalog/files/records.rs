//! Streams the records of a metadata file, the format of DataHub's `file` sink.

use std::{
    cell::Cell,
    collections::HashMap,
    fmt,
    io::{self, BufReader, Read},
};

use anyhow::{Context, Result, anyhow};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};
use serde_json::{Value, value::RawValue};

use crate::domain::Urn;

pub const FILE_LIMIT_MB: u64 = 2048;
/// DataHub itself takes no aspect of over 16 MB.
const RECORD_LIMIT_MB: u64 = 64;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileRecord {
    pub entity_urn: Option<Urn>,
    pub aspect_name: Option<String>,
    pub change_type: Option<String>,
    pub aspect: Option<Payload>,
    pub proposed_snapshot: Option<HashMap<String, MceSnapshot>>,
    pub system_metadata: Option<Observation>,
    /// Marks obsolete usage data.
    pub bucket: Option<de::IgnoredAny>,
}

#[derive(Deserialize)]
pub struct Payload {
    pub json: Option<Box<RawValue>>,
    pub value: Option<String>,
}

#[derive(Deserialize)]
pub struct MceSnapshot {
    pub urn: Urn,
    pub aspects: Vec<HashMap<String, Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Observation {
    pub last_observed: Option<f64>,
}

/// Gives `apply` each record of an array of them, of one, or of several of either, as in JSON
/// Lines.
pub fn read(input: impl Read, apply: impl FnMut(FileRecord) -> Result<()>) -> Result<()> {
    let in_record = Cell::new(0);
    let text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input);
    let metered = Metered {
        inner: text,
        in_file: 0,
        in_record: &in_record,
    };
    let mut json =
        serde_json::Deserializer::from_reader(BufReader::with_capacity(1 << 16, metered));
    let mut records = Records {
        apply,
        count: 0,
        in_record: &in_record,
        failure: None,
    };
    loop {
        json.deserialize_any(&mut records).map_err(|error| {
            records
                .failure
                .take()
                .unwrap_or_else(|| match error.is_io() {
                    true => io::Error::from(error).into(),
                    false => anyhow!(
                        "it is not a DataHub metadata file, which is a JSON array of records in \
                         UTF-8: {error}"
                    ),
                })
        })?;
        if json.end().is_ok() {
            return Ok(());
        }
    }
}

/// Fails once the file, or the record that is being read, is too large.
struct Metered<'a, R> {
    inner: R,
    in_file: u64,
    in_record: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        for (what, bytes, limit_mb) in [
            ("it", self.in_file, FILE_LIMIT_MB),
            ("a record", self.in_record.get(), RECORD_LIMIT_MB),
        ] {
            if bytes > limit_mb << 20 {
                return Err(io::Error::other(format!(
                    "{what} is larger than the limit of {limit_mb} MB"
                )));
            }
        }
        let length = self.inner.read(buffer)?;
        self.in_file += length as u64;
        self.in_record.update(|bytes| bytes + length as u64);
        Ok(length)
    }
}

struct Records<'a, F> {
    apply: F,
    count: usize,
    in_record: &'a Cell<u64>,
    /// Why a record that parsed could not be applied.
    failure: Option<anyhow::Error>,
}

impl<F: FnMut(FileRecord) -> Result<()>> Records<'_, F> {
    fn take<E: de::Error>(&mut self, record: FileRecord) -> Result<(), E> {
        self.count += 1;
        self.in_record.set(0);
        self.failure = (self.apply)(record)
            .with_context(|| format!("record {}", self.count))
            .err();
        self.failure.as_ref().map_or(Ok(()), |_| Err(E::custom("")))
    }
}

impl<'de, F: FnMut(FileRecord) -> Result<()>> Visitor<'de> for &mut Records<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("records")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut records: A) -> Result<(), A::Error> {
        while let Some(record) = records.next_element()? {
            self.take(record)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<(), A::Error> {
        self.take(FileRecord::deserialize(MapAccessDeserializer::new(fields))?)
    }
}
