//! The rows of one block of JSON Lines. Nested objects become columns named `parent.child`, unless
//! their keys are data.

use std::sync::Arc;

use foldhash::HashSet;

use super::blocks::Block;
use super::cells::read_plain;
use super::json_parser::{Flaw, Key, Parser, Token, Value};
use super::missing::is_missing;
use super::number::{Decimal, parse_number, quick_numbers};
use super::time::{on_line, time_of};
use crate::error::Fault;
use crate::read::name_hints::{names_codes, names_people};
use crate::read::{
    Batch, Cells, DateOrder, Field, Header, Kind, Lesson, Misfit, NO_TIME, Reading, Style, Take,
};

pub(super) struct JsonBatch {
    header: Arc<Header>,
    block: Block,
    columns: Vec<Vec<Value>>,
    rows: usize,
}

pub(super) fn parse(mut block: Block, style: &Style) -> Result<JsonBatch, Fault> {
    let mut parser = Parser::new(&mut block.bytes, style);
    let parsed = parser.lines();
    let Parser { at, row, keys, .. } = parser;
    let maps = find_maps(&keys);
    for map in &maps {
        style.note(Lesson::Map(map.name.to_lowercase()));
    }
    if let Err(flaw) = parsed {
        let line = block.line_at(at.min(block.bytes.len()));
        return Err(match flaw {
            Flaw::Syntax(cause) => {
                format!("{line} is not a whole JSON object on one line: {cause}").into()
            }
            Flaw::Limit(limit) => format!("on {line}, {limit}").into(),
        });
    }
    if !maps.is_empty() {
        return Err("the keys of an object are data".into());
    }
    if block.is_first && block.is_last && row == 1 && holds_a_whole_table(&keys, &block) {
        return Err(
            "it is one JSON object that holds the whole table; write an array of rows, as \
                    pandas does with orient=\"records\", or one row on each line"
                .into(),
        );
    }
    let column = |key: Key| {
        let field = Field {
            // A key that is an object wherever it is not null is no column itself.
            skipped: (key.objects > 0 && key.values.is_empty()).then_some(Field::PARENT),
            declared: key.is_opaque.then(|| "map".to_owned()),
            ..Field::new(&key.name)
        };
        (field, key.values)
    };
    let (fields, columns) = keys.into_iter().skip(1).map(column).unzip();
    Ok(JsonBatch {
        header: Header::new(fields),
        block,
        columns,
        rows: row as usize,
    })
}

/// The objects whose keys are data. Such keys look like values, or are many and seldom the same,
/// and hold one type of value.
fn find_maps(keys: &[Key]) -> Vec<&Key> {
    let mut children: Vec<Vec<&Key>> = vec![Vec::new(); keys.len()];
    keys[1..]
        .iter()
        .for_each(|key| children[key.parent].push(key));
    let is_map = |(key, children): &(&Key, Vec<&Key>)| {
        let entries: usize = children.iter().map(|child| child.times_met).sum();
        let token = |child: &&Key| child.values.first().map(|value| value.token);
        let is_uniform = children
            .windows(2)
            .all(|pair| token(&pair[0]) == token(&pair[1]));
        let is_sparse = children.len() >= 20 && 5 * entries < children.len() * key.objects;
        let is_one_of = children.len() >= 4 && entries <= key.objects;
        key.objects > 0
            && (key.has_values_as_keys
                || names_people(&key.name)
                || (is_uniform && (is_sparse || is_one_of)))
    };
    let objects = keys.iter().zip(children).skip(1);
    objects.filter(is_map).map(|(key, _)| key).collect()
}

/// Whether a file's only object is `{"data": [{…}, …]}`, or has a list or a map for each column.
fn holds_a_whole_table(keys: &[Key], block: &Block) -> bool {
    let nested = keys
        .iter()
        .flat_map(|key| &key.values)
        .filter(|value| value.token == Token::Nested);
    let nested_bytes: usize = nested.map(|value| value.span.of(&block.bytes).len()).sum();
    block.bytes.len() > 200 && 10 * nested_bytes > 8 * block.bytes.len()
}

impl JsonBatch {
    /// Whether quoted numbers are labels. BigQuery and pandas quote amounts too, so it takes a
    /// sign.
    fn holds_codes(&self, column: usize, values: &[&Value]) -> bool {
        let texts = values.iter().map(|value| value.span.of(&self.block.bytes));
        let texts: Vec<&[u8]> = texts.filter(|text| !is_missing(text)).collect();
        if texts.is_empty() || values.iter().any(|value| value.token != Token::Quoted) {
            return false;
        }
        let is_whole = |text: &&[u8]| {
            text.strip_prefix(b"+")
                .unwrap_or(text)
                .iter()
                .all(u8::is_ascii_digit)
        };
        if texts.iter().all(is_whole) {
            let is_phone_or_long = |text: &&[u8]| text.starts_with(b"+") || text.len() > 15;
            return names_codes(&self.header.fields[column].name)
                || texts.iter().all(is_phone_or_long);
        }
        // No program prints the numbers 2.9 and 2.10 so: they are versions.
        let decimals = |text: &[u8]| text.iter().rev().position(|&byte| byte == b'.');
        let levels = HashSet::from_iter(texts);
        let has_needless_zero = |text: &&[u8]| text.ends_with(b"0") && decimals(text) > Some(1);
        levels.len() <= 64
            && levels.iter().any(has_needless_zero)
            && levels.iter().any(|text| decimals(text) == Some(1))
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
        if reading.kind == Kind::Nested {
            take(Cells::Present(positions.len()), &positions);
            return Ok(());
        }
        if values.iter().any(|value| value.token == Token::Nested) {
            return Err(Misfit::Found(Kind::Nested));
        }
        if reading.kind == Kind::Text && !reading.was_empty {
            take(
                Cells::Labels(&(0..values.len()).map(text).collect::<Vec<_>>()),
                &positions,
            );
            return Ok(());
        }
        let is_undecided = reading.expected == Kind::Empty
            && (reading.kind == Kind::Empty || reading.skips_strays);
        if (reading.expected == Kind::Text && !values.is_empty())
            || (is_undecided && self.holds_codes(column, &values))
        {
            return Err(Misfit::Found(Kind::Text));
        }
        let quick = || {
            let span = |i: usize| values[i].span;
            Some(quick_numbers(
                &self.block.bytes,
                &positions,
                span,
                Decimal::Point,
            ))
        };
        let read = read_plain(
            &positions,
            text,
            quick,
            |_| false,
            Decimal::Point,
            reading,
            take,
        );
        let is_malformed = |&i: &usize| {
            values[i].token == Token::Number && parse_number(text(i), Decimal::Point, 0.0).is_err()
        };
        if (read.is_err() || reading.skips_strays)
            && let Some(i) = (0..values.len()).find(is_malformed)
        {
            let line = self.block.line_at(values[i].span.start as usize);
            return Err(Misfit::Fault(
                format!("{line} has a malformed number").into(),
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
