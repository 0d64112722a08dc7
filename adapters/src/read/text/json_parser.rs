//! Finds the keys and values of one block of JSON Lines.
//!
//! Lines mostly repeat their keys in the same order, so each key is first compared with the one
//! that followed last time. Values are only located here, and parsed if their column is wanted.

use foldhash::HashMap;
use serde::Deserializer;
use serde::de::Visitor;

use super::time::is_time;
use super::tokens::Span;
use crate::limits::{TooLarge, check_columns, check_nesting};
use crate::privacy::is_identifier;
use crate::read::Style;

/// The column that stands for all the keys of a line that are data.
const OTHER_KEYS: &str = "(other keys)";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Token {
    Number,
    Flag,
    Quoted,
    /// A list, or an object that is a map.
    Nested,
}

#[derive(Clone, Copy)]
pub(super) struct Value {
    pub row: u32,
    pub span: Span,
    pub token: Token,
}

/// A key at one place in the nesting. The first stands for the line itself.
#[derive(Default)]
pub(super) struct Key {
    /// With its parents' names in front.
    pub name: String,
    pub parent: usize,
    /// As written, from its opening quote to its colon.
    written: Vec<u8>,
    first_child: usize,
    next: usize,
    pub times_met: usize,
    /// How often it held an object whose keys were read.
    pub objects: usize,
    /// It is known to be a map, so its objects' keys are not read.
    pub is_opaque: bool,
    pub has_values_as_keys: bool,
    is_other_keys: bool,
    /// Those that are not null, ascending by row.
    pub values: Vec<Value>,
}

pub(super) struct Parser<'a> {
    bytes: &'a mut [u8],
    style: &'a Style,
    pub at: usize,
    pub row: u32,
    pub keys: Vec<Key>,
    /// By parent and name.
    known: HashMap<(usize, Vec<u8>), usize>,
}

pub(super) enum Flaw {
    Syntax(&'static str),
    Limit(TooLarge),
}

impl From<&'static str> for Flaw {
    fn from(cause: &'static str) -> Self {
        Self::Syntax(cause)
    }
}

/// Whether a key is data rather than a name. At the top, pandas' columns may be called `2019`.
fn is_value(key: &[u8], is_at_top: bool) -> bool {
    let digit_runs = key.split(|byte| !byte.is_ascii_digit());
    let longest_number = digit_runs.map(<[u8]>::len).max().unwrap_or(0);
    let is_id = longest_number >= 5 || (longest_number >= 3 && longest_number == key.len());
    is_identifier(&String::from_utf8_lossy(key)) || is_time(key) || (is_id && !is_at_top)
}

impl<'a> Parser<'a> {
    pub fn new(bytes: &'a mut [u8], style: &'a Style) -> Self {
        Self {
            bytes,
            style,
            at: 0,
            row: 0,
            keys: vec![Key::default()],
            known: HashMap::default(),
        }
    }

    pub fn lines(&mut self) -> Result<(), Flaw> {
        loop {
            while self.bytes.get(self.at).is_some_and(u8::is_ascii_whitespace) {
                self.at += 1;
            }
            match self.bytes.get(self.at) {
                None => return Ok(()),
                Some(b'{') => self.object(0, 0)?,
                Some(_) => return Err("expected `{`".into()),
            }
            self.row += 1;
        }
    }

    /// The next byte that is not a space. The end of the block reads as the end of a line.
    #[inline(always)]
    fn peek(&mut self) -> u8 {
        loop {
            match self.bytes.get(self.at) {
                Some(b' ' | b'\t') => self.at += 1,
                byte => return byte.copied().unwrap_or(b'\n'),
            }
        }
    }

    fn object(&mut self, parent: usize, depth: usize) -> Result<(), Flaw> {
        check_nesting(depth, self.keys[parent].name.len()).map_err(Flaw::Limit)?;
        self.at += 1;
        if self.peek() == b'}' {
            self.at += 1;
            return Ok(());
        }
        let mut previous: Option<usize> = None;
        loop {
            self.peek();
            let mut key = previous.map_or(self.keys[parent].first_child, |previous| {
                self.keys[previous].next
            });
            if key != 0 && self.bytes[self.at..].starts_with(&self.keys[key].written) {
                self.at += self.keys[key].written.len();
            } else {
                key = self.key(parent)?;
                match previous {
                    Some(previous) => self.keys[previous].next = key,
                    None => self.keys[parent].first_child = key,
                }
            }
            previous = Some(key);
            self.value(key, depth)?;
            match self.peek() {
                b',' => self.at += 1,
                b'}' => {
                    self.at += 1;
                    return Ok(());
                }
                _ => return Err("expected `,` or `}`".into()),
            }
        }
    }

    fn key(&mut self, parent: usize) -> Result<usize, Flaw> {
        let start = self.at;
        if self.peek() != b'"' {
            return Err("expected a key in double quotes".into());
        }
        self.skip_string()?;
        let name = unescape(&self.bytes[start..self.at]).ok_or("a key has a bad escape")?;
        if self.peek() != b':' {
            return Err("expected `:`".into());
        }
        self.at += 1;
        let is_value = is_value(&name, parent == 0);
        if is_value && parent != 0 {
            self.keys[parent].has_values_as_keys = true;
        }
        // Keys that are data share one column, whatever they hold.
        let place = (parent, if is_value { OTHER_KEYS.into() } else { name });
        if let Some(&key) = self.known.get(&place) {
            return Ok(key);
        }
        check_columns(self.keys.len()).map_err(Flaw::Limit)?;
        let name = String::from_utf8_lossy(&place.1);
        let name = if parent == 0 {
            name.into_owned()
        } else {
            format!("{}.{name}", self.keys[parent].name)
        };
        self.known.insert(place, self.keys.len());
        self.keys.push(Key {
            is_opaque: is_value || self.style.maps.contains(&name.to_lowercase()),
            is_other_keys: is_value,
            name,
            parent,
            written: self.bytes[start..self.at].to_vec(),
            ..Key::default()
        });
        Ok(self.keys.len() - 1)
    }

    /// Moves past a string, and returns whether it has escapes.
    #[inline(always)]
    fn skip_string(&mut self) -> Result<bool, &'static str> {
        let mut escaped = false;
        self.at += 1;
        loop {
            let rest = self.bytes.get(self.at..).unwrap_or_default();
            self.at += rest
                .iter()
                .position(|&byte| matches!(byte, b'"' | b'\\' | b'\n'))
                .unwrap_or(rest.len());
            match self.bytes.get(self.at) {
                Some(b'"') => break,
                Some(b'\\') => {
                    self.at += 2;
                    escaped = true;
                }
                _ => return Err("a string is not closed"),
            }
        }
        self.at += 1;
        Ok(escaped)
    }

    /// Moves past a list or an object, of which nothing is counted but its presence.
    fn skip_nested(&mut self) -> Result<(), &'static str> {
        let mut depth = 0_usize;
        loop {
            match self.bytes.get(self.at) {
                Some(b'"') => _ = self.skip_string()?,
                None | Some(b'\n') => return Err("a list or an object is not closed"),
                Some(byte) => {
                    depth += usize::from(matches!(byte, b'[' | b'{'));
                    depth -= usize::from(matches!(byte, b']' | b'}'));
                    self.at += 1;
                }
            }
            if depth == 0 {
                return Ok(());
            }
        }
    }

    #[inline(always)]
    fn value(&mut self, key: usize, depth: usize) -> Result<(), Flaw> {
        let first = self.peek();
        let start = self.at;
        // Of a repeated key the last value counts, as in most parsers.
        self.keys[key].values.pop_if(|last| last.row == self.row);
        self.keys[key].times_met += 1;
        let (token, text) = match first {
            b'{' if !self.keys[key].is_opaque => {
                self.keys[key].objects += 1;
                return self.object(key, depth + 1);
            }
            b'{' | b'[' => {
                self.skip_nested()?;
                (Token::Nested, start..self.at)
            }
            b'"' if self.skip_string()? => {
                let text =
                    unescape(&self.bytes[start..self.at]).ok_or("a string has a bad escape")?;
                // Never longer than its escaped form.
                self.bytes[start..][..text.len()].copy_from_slice(&text);
                (Token::Quoted, start..start + text.len())
            }
            b'"' => (Token::Quoted, start + 1..self.at - 1),
            _ => {
                let rest = &self.bytes[start..];
                let word = &rest[..word_length(rest)];
                self.at += word.len();
                match word {
                    [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => (Token::Number, start..self.at),
                    b"true" | b"false" => (Token::Flag, start..self.at),
                    // Python writes these, though JSON has no such numbers.
                    b"Infinity" | b"-Infinity" => (Token::Number, start..self.at),
                    b"null" | b"NaN" => return Ok(()),
                    _ => return Err("expected a value".into()),
                }
            }
        };
        let span = Span {
            start: text.start as u32,
            end: text.end as u32,
        };
        let is_other_keys = self.keys[key].is_other_keys;
        self.keys[key].values.push(Value {
            row: self.row,
            span,
            token: if is_other_keys { Token::Nested } else { token },
        });
        Ok(())
    }
}

/// As bytes, which can hold the half of an emoji that is left when a program cuts text short.
fn unescape(quoted: &[u8]) -> Option<Vec<u8>> {
    struct Bytes;
    impl Visitor<'_> for Bytes {
        type Value = Vec<u8>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.to_vec())
        }
    }
    serde_json::Deserializer::from_slice(quoted)
        .deserialize_bytes(Bytes)
        .ok()
}

#[inline(always)]
fn word_length(bytes: &[u8]) -> usize {
    const ENDS: [u8; 6] = *b",} \t\r\n";
    let mask = bytes
        .first_chunk()
        .map_or(0, |vector| crate::simd::matching_lane(vector, ENDS));
    match mask {
        0 => bytes
            .iter()
            .position(|byte| ENDS.contains(byte))
            .unwrap_or(bytes.len()),
        _ => mask.trailing_zeros() as usize,
    }
}
