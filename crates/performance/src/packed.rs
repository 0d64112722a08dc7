//! Stores a large value as one short string: its JSON, compressed with zlib, in base64.
//! Use it as `#[serde(with = "packed")]`. zlib's checksum catches a damaged record.

use std::io::{BufReader, Write};

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::ZlibDecoder, write::ZlibEncoder};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::Error as _};

pub fn serialize<S: Serializer>(value: &impl Serialize, out: S) -> Result<S::Ok, S::Error> {
    let json = serde_json::to_vec(value).map_err(S::Error::custom)?;
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&json).map_err(S::Error::custom)?;
    let bytes = encoder.finish().map_err(S::Error::custom)?;
    out.serialize_str(&STANDARD.encode(bytes))
}

pub fn deserialize<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    input: D,
) -> Result<T, D::Error> {
    let text = String::deserialize(input)?;
    let bytes = STANDARD.decode(text).map_err(D::Error::custom)?;
    let json = BufReader::new(ZlibDecoder::new(&bytes[..]));
    serde_json::from_reader(json).map_err(D::Error::custom)
}
