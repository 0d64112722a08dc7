//! The rows of one block of JSON Lines. Nested objects become columns named `parent.child`.
//!
//! Lines mostly repeat their keys in the same order, so each key is first compared with the one
//! that followed last time. Values are only located here, and parsed if their column is wanted.

use std::sync::Arc;

use foldhash::HashMap;
use serde::de::IgnoredAny;

use super::cells::read_strings;
use super::number::{Decimal, parse_number, quick_number};
use super::time::{on_line, time_of};
use super::tokens::Span;
use super::{Block, MOST_COLUMNS};
use crate::error::Fault;
use crate::read::{Batch, Cells, DateOrder, Field, Header, Kind, Misfit, NO_TIME, Reading, Take};

const DEEPEST: usize = 64;

#[derive(Clone, Copy)]
struct Value {
    row: u32,
    span: Span,
    kind: Kind,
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
    known: HashMap<(usize, String), usize>,
}

pub(super) fn parse(mut block: Block) -> Result<JsonBatch, Fault> {
    let mut parser =
        Parser { bytes: &mut block.bytes, at: 0, row: 0, keys: vec![Key::default()], known: HashMap::default() };
    let parsed = parser.lines();
    let Parser { at, row, keys, .. } = parser;
    if let Err(cause) = parsed {
        let line = block.line_at(at.min(block.bytes.len()));
        return Err(format!("line {line} is not a whole JSON object on one line: {cause}").into());
    }
    let column = |key: Key| {
        // A key that is an object wherever it is not null is no column itself.
        let skipped = if key.is_list { Some(Field::LIST) } else { key.is_object.then_some(Field::PARENT) };
        (
            Field { skipped: skipped.filter(|_| key.is_list || key.values.is_empty()), ..Field::new(&key.name) },
            key.values,
        )
    };
    let (fields, columns) = keys.into_iter().skip(1).map(column).unzip();
    Ok(JsonBatch { header: Header::new(fields), block, columns, rows: row as usize })
}

impl Parser<'_> {
    fn lines(&mut self) -> Result<(), &'static str> {
        loop {
            while self.bytes.get(self.at).is_some_and(u8::is_ascii_whitespace) {
                self.at += 1;
            }
            match self.bytes.get(self.at) {
                None => return Ok(()),
                Some(b'{') => self.object(0, 0)?,
                Some(_) => return Err("expected `{`"),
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

    fn object(&mut self, parent: usize, depth: usize) -> Result<(), &'static str> {
        if depth > DEEPEST {
            return Err("objects are nested over 64 deep");
        }
        self.at += 1;
        if self.peek() == b'}' {
            self.at += 1;
            return Ok(());
        }
        let mut previous: Option<usize> = None;
        loop {
            self.peek();
            let mut key = previous.map_or(self.keys[parent].first_child, |previous| self.keys[previous].next);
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
                _ => return Err("expected `,` or `}`"),
            }
        }
    }

    fn key(&mut self, parent: usize) -> Result<usize, &'static str> {
        let start = self.at;
        if self.peek() != b'"' {
            return Err("expected a key in double quotes");
        }
        self.skip_string()?;
        let name: String = serde_json::from_slice(&self.bytes[start..self.at]).map_err(|_| "a key has a bad escape")?;
        if self.peek() != b':' {
            return Err("expected `:`");
        }
        self.at += 1;
        let place = (parent, name);
        if let Some(&key) = self.known.get(&place) {
            return Ok(key);
        }
        if self.keys.len() > MOST_COLUMNS {
            return Err("there are over 20,000 different keys");
        }
        let name = if parent == 0 { place.1.clone() } else { format!("{}.{}", self.keys[parent].name, place.1) };
        self.known.insert(place, self.keys.len());
        self.keys.push(Key { name, written: self.bytes[start..self.at].to_vec(), ..Key::default() });
        Ok(self.keys.len() - 1)
    }

    /// Moves past a string, and returns whether it has escapes.
    #[inline(always)]
    fn skip_string(&mut self) -> Result<bool, &'static str> {
        let mut escaped = false;
        self.at += 1;
        loop {
            let rest = self.bytes.get(self.at..).unwrap_or_default();
            self.at += rest.iter().position(|&byte| matches!(byte, b'"' | b'\\' | b'\n')).unwrap_or(rest.len());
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
    fn value(&mut self, key: usize, depth: usize) -> Result<(), &'static str> {
        let first = self.peek();
        let start = self.at;
        let (kind, text) = match first {
            b'{' => {
                self.keys[key].is_object = true;
                return self.object(key, depth + 1);
            }
            b'[' => {
                let mut list = serde_json::Deserializer::from_slice(&self.bytes[start..]).into_iter::<IgnoredAny>();
                list.next().and_then(Result::ok).ok_or("a list is malformed")?;
                self.at += list.byte_offset();
                self.keys[key].is_list = true;
                return Ok(());
            }
            b'"' if self.skip_string()? => {
                let text: String =
                    serde_json::from_slice(&self.bytes[start..self.at]).map_err(|_| "a string has a bad escape")?;
                // Never longer than its escaped form.
                self.bytes[start..][..text.len()].copy_from_slice(text.as_bytes());
                (Kind::Text, start..start + text.len())
            }
            b'"' => (Kind::Text, start + 1..self.at - 1),
            _ => {
                let rest = &self.bytes[start..];
                let word = &rest[..word_length(rest)];
                self.at += word.len();
                match word {
                    [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => (Kind::Number, start..self.at),
                    b"true" | b"false" => (Kind::Boolean, start..self.at),
                    // Python writes these, though JSON has no such numbers.
                    b"Infinity" | b"-Infinity" => (Kind::Number, start..self.at),
                    b"null" | b"NaN" => return Ok(()),
                    _ => return Err("expected a value"),
                }
            }
        };
        let values = &mut self.keys[key].values;
        // Of a repeated key the last value counts, as in most parsers.
        values.pop_if(|last| last.row == self.row);
        values.push(Value { row: self.row, span: Span { start: text.start as u32, end: text.end as u32 }, kind });
        Ok(())
    }
}

#[inline(always)]
fn word_length(bytes: &[u8]) -> usize {
    const ENDS: [u8; 6] = *b",} \t\r\n";
    let mask = bytes.first_chunk().map_or(0, |vector| crate::simd::matching_lane(vector, ENDS));
    match mask {
        0 => bytes.iter().position(|byte| ENDS.contains(byte)).unwrap_or(bytes.len()),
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

    fn read(&self, column: usize, reading: &Reading, rows: &[u32], take: Take) -> Result<(), Misfit> {
        let mut wanted = rows.iter().peekable();
        let is_wanted = |value: &&Value| {
            while wanted.next_if(|&&row| row < value.row).is_some() {}
            wanted.peek() == Some(&&value.row)
        };
        let text = |value: &Value| value.span.of(&self.block.bytes);
        let mut values: Vec<&Value> = self.columns[column].iter().filter(is_wanted).collect();
        if reading.kind != Kind::Text {
            // Exports write a missing number or date as an empty string.
            values.retain(|value| reading.expected == Kind::Text || !text(value).is_empty());
            let fits = |value: &Value| {
                value.kind == reading.kind
                    || (value.kind == Kind::Text && matches!(reading.kind, Kind::Empty | Kind::Time))
            };
            values.retain(|value| fits(value) || !reading.skips_strays);
            if let Some(other) = values.iter().find(|value| !fits(value)) {
                return Err(Misfit::Found(other.kind));
            }
        }
        let rows: Vec<u32> = values.iter().map(|value| value.row).collect();
        match reading.kind {
            Kind::Number => {
                let mut numbers = Vec::with_capacity(values.len());
                for value in values {
                    let malformed = || {
                        let line = self.block.line_at(value.span.start as usize);
                        Misfit::Fault(format!("line {line} has a malformed number").into())
                    };
                    let number = quick_number(&self.block.bytes, value.span, Decimal::Point, reading.origin)
                        .or_else(|| parse_number(text(value), Decimal::Point, reading.origin).ok());
                    numbers.push(number.ok_or_else(malformed)?);
                }
                take(Cells::Numbers(&numbers), &rows);
            }
            Kind::Boolean | Kind::Text => take(Cells::Labels(&values.into_iter().map(text).collect::<Vec<_>>()), &rows),
            Kind::Empty | Kind::Time => {
                let positions: Vec<u32> = (0..values.len() as u32).collect();
                read_strings(&positions, |i| text(values[i]), reading, &mut |cells, present| {
                    take(cells, &present.iter().map(|&i| rows[i as usize]).collect::<Vec<_>>());
                })?;
            }
        }
        Ok(())
    }

    fn times(&self, column: usize, order: DateOrder) -> Result<Vec<i64>, Fault> {
        let mut times = vec![NO_TIME; self.rows];
        for value in &self.columns[column] {
            let time = time_of(value.span.of(&self.block.bytes), order);
            times[value.row as usize] =
                time.map_err(|fault| on_line(fault, self.block.line_at(value.span.start as usize)))?;
        }
        Ok(times)
    }
}
