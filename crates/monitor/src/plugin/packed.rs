//! A compressed record: `{"zstd": "…"}`, which holds its JSON in Base64.

use std::{borrow::Cow, io};

use base64::{Engine, prelude::BASE64_STANDARD};

const START: &str = r#"{"zstd":""#;
const END: &str = r#""}"#;
const LEVEL: i32 = 3;

pub fn pack(json: &str) -> String {
    let bytes = zstd::encode_all(json.as_bytes(), LEVEL).expect("memory can be written to");
    format!("{START}{}{END}", BASE64_STANDARD.encode(bytes))
}

/// A record that is not packed is returned as it is.
pub fn unpack(stored: &str) -> io::Result<Cow<'_, str>> {
    let Some(text) = stored
        .strip_prefix(START)
        .and_then(|rest| rest.strip_suffix(END))
    else {
        return Ok(stored.into());
    };
    let bytes = BASE64_STANDARD.decode(text).map_err(io::Error::other)?;
    Ok(io::read_to_string(zstd::Decoder::new(&*bytes)?)?.into())
}
