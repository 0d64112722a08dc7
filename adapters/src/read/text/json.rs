//! The rows of one block of JSON Lines. Nested objects become columns named `parent.child`.
//!
//! Lines mostly repeat their keys in the same order, so each key is first compared with the one
//! that followed last time. Values are only located here, and parsed if their column is wanted.

use std::sync::Arc;

use foldhash::HashMap;
use serde::Deserializer;
use serde::de::{IgnoredAny, Visitor};

use super::Block;
use super::cells::read_plain;
use super::missing::is_missing;
use super::number::{Decimal, parse_number, quick_number};
use super::time::{on_line, time_of};
use super::tokens::Span;
use crate::error::Fault;
use crate::limits::{TooLarge, check_columns, check_nesting};
use crate::read::{Batch, Cells, DateOrder, Field, Header, Kind, Misfit, NO_TIME, Reading, Take};

#[derive(Clone, Copy)]
struct Value {
    row: u32,
    span: Span,
    /// It is not quoted, and starts like a number.
    is_number: bool,
}

/// A key at one place in the nesting. The first stands for the line itself.
#[derive(Default)]
struct Key {
    name: String,
    /// As written, from its opening quote to its colon.
    written: Vec<u8>,
    first_child: usize,
    next: usize,
    is_object: bool,
    is_list: bool,
    /// Those that are not null, ascending by row.
    values: Vec<Value>,
}

pub(super) struct JsonBatch {
    header: Arc<Header>,
    block: Block,
    columns: Vec<Vec<Value>>,
    rows: usize,
}

struct Parser<'a> {
    bytes: &'a mut [u8],
    at: usize,
    row: u32,
    keys: Vec<Key>,
    /// By parent and name.
    known: HashMap<(usize, Vec<u8>), usize>,
}

enum Flaw {
    Syntax(&'static str),
    Limit(TooLarge),
}

impl From<&'static str> for Flaw {
    fn from(cause: &'static str) -> Self {
        Self::Syntax(cause)
    }
}

pub(super) fn parse(mut block: Block) -> Result<JsonBatch, Fault> {
    let mut parser = Parser {
        bytes: &mut block.bytes,
        at: 0,
        row: 0,
        keys: vec![Key::default()],
        known: HashMap::default(),
    };
    let parsed = parser.lines();
    let Parser { at, row, keys, .. } = parser;
    if let Err(flaw) = parsed {
        let line = block.line_at(at.min(block.bytes.len()));
        return Err(match flaw {
            Flaw::Syntax(cause) => {
                format!("line {line} is not a whole JSON object on one line: {cause}").into()
            }
            Flaw::Limit(limit) => format!("on line {line}, {limit}").into(),
        });
    }
    let column = |key: Key| {
        // A key that is an object wherever it is not null is no column itself.
        let skipped = if key.is_list {
            Some(Field::LIST)
        } else {
            key.is_object.then_some(Field::PARENT)
        };
        (
            Field {
                skipped: skipped.filter(|_| key.is_list || key.values.is_empty()),
                ..Field::new(&key.name)
            },
            key.values,
        )
    };
    let (fields, columns) = keys.into_iter().skip(1).map(column).unzip();
    Ok(JsonBatch {
        header: Header::new(fields),
        block,
        columns,
        rows: row as usize,
    })
}

impl Parser<'_> {
    fn lines(&mut self) -> Result<(), Flaw> {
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
        let place = (parent, name);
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
            name,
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
                Some(b'\\') => (self.at, escaped) = (self.at + 2, true),
                _ => return Err("a string is not closed"),
            }
        }
        self.at += 1;
        Ok(escaped)
    }

    #[inline(always)]
    fn value(&mut self, key: usize, depth: usize) -> Result<(), Flaw> {
        let first = self.peek();
        let start = self.at;
        // Of a repeated key the last value counts, as in most parsers.
        self.keys[key].values.pop_if(|last| last.row == self.row);
        let (is_number, text) = match first {
            b'{' => {
                self.keys[key].is_object = true;
                return self.object(key, depth + 1);
            }
            b'[' => {
                let mut list = serde_json::Deserializer::from_slice(&self.bytes[start..])
                    .into_iter::<IgnoredAny>();
                list.next()
                    .and_then(Result::ok)
                    .ok_or("a list is malformed")?;
                self.at += list.byte_offset();
                self.keys[key].is_list = true;
                return Ok(());
            }
            b'"' if self.skip_string()? => {
                let text =
                    unescape(&self.bytes[start..self.at]).ok_or("a string has a bad escape")?;
                // Never longer than its escaped form.
                self.bytes[start..][..text.len()].copy_from_slice(&text);
                (false, start..start + text.len())
            }
            b'"' => (false, start + 1..self.at - 1),
            _ => {
                let rest = &self.bytes[start..];
                let word = &rest[..word_length(rest)];
                self.at += word.len();
                match word {
                    [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => (true, start..self.at),
                    b"true" | b"false" => (false, start..self.at),
                    // Python writes these, though JSON has no such numbers.
                    b"Infinity" | b"-Infinity" => (true, start..self.at),
                    b"null" | b"NaN" => return Ok(()),
                    _ => return Err("expected a value".into()),
                }
            }
        };
        let span = Span {
            start: text.start as u32,
            end: text.end as u32,
        };
        self.keys[key].values.push(Value {
            row: self.row,
            span,
            is_number,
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

impl Batch for JsonBatch {
    fn header(&self) -> &Arc<Header> {
        &self.header
    }

    fn rows(&self) -> usize {
        self.rows
    }

    /// Exports quote numbers and flags, so a value means what it would in CSV. Only among labels is
    /// each kept as written, since JSON has nulls of its own.
    fn read(
        &self,
        column: usize,
        reading: &Reading,
        rows: &[u32],
        take: Take,
    ) -> Result<(), Misfit> {
        let is_wanted =
            |value: &&Value| rows.len() == self.rows || rows.binary_search(&value.row).is_ok();
        let values: Vec<&Value> = self.columns[column].iter().filter(is_wanted).collect();
        let text = |i: usize| values[i].span.of(&self.block.bytes);
        let positions: Vec<u32> = (0..values.len() as u32).collect();
        let take: Take = &mut |cells, present| {
            take(
                cells,
                &present
                    .iter()
                    .map(|&i| values[i as usize].row)
                    .collect::<Vec<_>>(),
            );
        };
        if reading.kind == Kind::Text && !reading.was_empty {
            take(
                Cells::Labels(&(0..values.len()).map(text).collect::<Vec<_>>()),
                &positions,
            );
            return Ok(());
        }
        // Whole numbers are mostly quoted because they are ids, unless a baseline says otherwise.
        let is_undecided = reading.expected == Kind::Empty
            && (reading.kind == Kind::Empty || reading.skips_strays);
        let is_id = |i: usize| {
            !values[i].is_number
                && text(i)
                    .strip_prefix(b"+")
                    .unwrap_or(text(i))
                    .iter()
                    .all(u8::is_ascii_digit)
        };
        let are_ids = || {
            let mut present = (0..values.len())
                .filter(|&i| !is_missing(text(i)))
                .peekable();
            present.peek().is_some() && present.all(is_id)
        };
        if (reading.expected == Kind::Text && !values.is_empty()) || (is_undecided && are_ids()) {
            return Err(Misfit::Found(Kind::Text));
        }
        let quick = |i: usize| {
            quick_number(
                &self.block.bytes,
                values[i].span,
                Decimal::Point,
                reading.origin,
            )
        };
        let read = read_plain(&positions, text, quick, Decimal::Point, reading, take);
        let is_malformed =
            |&i: &usize| values[i].is_number && parse_number(text(i), Decimal::Point, 0.0).is_err();
        if (read.is_err() || reading.skips_strays)
            && let Some(i) = (0..values.len()).find(is_malformed)
        {
            let line = self.block.line_at(values[i].span.start as usize);
            return Err(Misfit::Fault(
                format!("line {line} has a malformed number").into(),
            ));
        }
        read
    }

    fn times(&self, column: usize, order: DateOrder) -> Result<Vec<i64>, Fault> {
        let mut times = vec![NO_TIME; self.rows];
        for value in &self.columns[column] {
            let time = time_of(value.span.of(&self.block.bytes), order);
            times[value.row as usize] = time
                .map_err(|fault| on_line(fault, self.block.line_at(value.span.start as usize)))?;
        }
        Ok(times)
    }
}
