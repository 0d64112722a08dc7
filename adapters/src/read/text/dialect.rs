//! Works out from the start of a delimited file how it is written: the delimiter, which line is the
//! header, and each column's decimal mark.

use std::sync::Arc;

use foldhash::HashMap;

use super::check_text;
use super::missing::is_missing;
use super::number::{Decimal, parse_number};
use super::time::is_time;
use super::tokens::Tokens;
use crate::error::Fault;
use crate::limits::{MOST_COLUMNS, check_columns};
use crate::read::{Field, Header};

/// On a tie the earlier wins: a comma is the likeliest to be part of a cell.
const DELIMITERS: [u8; 4] = [b'\t', b';', b'|', b','];
/// A control character, so it splits nothing.
const ONE_COLUMN: u8 = 1;
const SNIFFED_RECORDS: usize = 200;

pub(super) struct Dialect {
    pub delimiter: u8,
    pub header: Arc<Header>,
    /// The header's cells as written.
    pub names: Vec<Vec<u8>>,
    /// The offset at which the header ends.
    pub body: usize,
    pub decimals: Vec<Decimal>,
}

/// The start of a file as one delimiter splits it.
struct Split<'a> {
    delimiter: u8,
    /// The cells of each record that is not blank, and the offset of its end.
    records: Vec<(Vec<&'a [u8]>, usize)>,
    header: usize,
    /// How many records lack the commonest number of cells.
    irregular: usize,
}

impl Dialect {
    /// `head` is the start of the file, or all of it if `whole`.
    pub fn sniff(head: &[u8], whole: bool) -> Result<Self, Fault> {
        let head = if whole {
            head
        } else {
            &head[..memchr::memrchr2(b'\n', b'\r', head).unwrap_or(0)]
        };
        check_text(head, 1)?;
        let split = |delimiter| {
            Tokens::new(head, delimiter).map(|tokens| Split::new(head, &tokens, delimiter))
        };
        let present = DELIMITERS
            .into_iter()
            .filter(|&delimiter| memchr::memchr(delimiter, head).is_some());
        let splits = present.map(split).collect::<Result<Vec<_>, _>>()?;
        // Counting regular records instead would favour a delimiter that breaks up quoted lines.
        let split = match splits
            .into_iter()
            .flatten()
            .min_by_key(|split| split.irregular)
        {
            Some(best) => best,
            None => split(ONE_COLUMN)?.ok_or("it has no header line")?,
        };
        check_columns(split.records[split.header].0.len() - 1)?;
        let (cells, _) = &split.records[split.header];
        let cells = &cells[..cells
            .iter()
            .rposition(|cell| !cell.is_empty())
            .map_or(1, |last| last + 1)];
        check_columns(cells.len())?;
        if holds_data(cells) {
            return Err("its first row holds values, not names; add a header line".into());
        }
        let name = |cell: &&[u8]| String::from_utf8_lossy(cell).replace("\"\"", "\"");
        let names: Vec<String> = cells.iter().map(name).collect();
        Ok(Self {
            delimiter: split.delimiter,
            header: Header::new(names.iter().map(|name| Field::new(name)).collect()),
            decimals: split.decimals(names.len()),
            names: names.into_iter().map(String::into_bytes).collect(),
            body: split.records[split.header + usize::from(split.has_units())].1,
        })
    }
}

fn is_value(cell: &[u8]) -> bool {
    parse_number(cell, Decimal::Point, 0.0)
        .or_else(|_| parse_number(cell, Decimal::Comma, 0.0))
        .is_ok_and(f64::is_finite)
        || is_time(cell)
}

/// Whether a would-be header is a row of data. Years and dates do occur as names, though not as the
/// first, and so do 0, 1, 2 and so on; fractions do not.
fn holds_data(cells: &[&[u8]]) -> bool {
    let values = cells.iter().filter(|cell| is_value(cell));
    let fractions = values
        .clone()
        .filter(|cell| !cell.iter().all(u8::is_ascii_digit) && !is_time(cell))
        .count();
    let numbered = || {
        cells
            .iter()
            .filter(|cell| !cell.is_empty())
            .zip(0..)
            .all(|(cell, i)| *cell == i.to_string().as_bytes())
    };
    is_time(cells[0])
        || (is_value(cells[0]) && !numbered())
        || (fractions > 0 && 2 * values.count() >= cells.len())
}

impl<'a> Split<'a> {
    /// `None` if the delimiter does not give a table.
    fn new(head: &'a [u8], tokens: &Tokens, delimiter: u8) -> Option<Self> {
        let cells = |(record, end): (std::ops::Range<usize>, usize)| {
            // One more than a trailing delimiter adds, so that too many still show.
            (
                tokens.cells[record]
                    .iter()
                    .take(MOST_COLUMNS + 2)
                    .map(|cell| cell.of(head).trim_ascii())
                    .collect::<Vec<_>>(),
                end,
            )
        };
        let filled = |cells: &[&[u8]]| cells.iter().filter(|cell| !cell.is_empty()).count();
        let records: Vec<_> = tokens
            .records()
            .map(cells)
            .filter(|(cells, _)| filled(cells) > 0)
            .take(SNIFFED_RECORDS)
            .collect();
        let mut widths: HashMap<usize, usize> = HashMap::default();
        records
            .iter()
            .for_each(|(cells, _)| *widths.entry(cells.len()).or_default() += 1);
        let (width, regular) = widths
            .into_iter()
            .max_by_key(|&(width, records)| (records, width))?;
        let irregular = records.len() - regular;
        if delimiter == ONE_COLUMN {
            // A title is the line before the name, which is the line before the first value.
            let first_value = records
                .iter()
                .take(10)
                .position(|(cells, _)| is_value(cells[0]));
            let all_values = |first: &usize| {
                records[*first..]
                    .iter()
                    .all(|(cells, _)| is_value(cells[0]) || is_missing(cells[0]))
            };
            let named = |first: usize| {
                records[..first]
                    .iter()
                    .rposition(|(cells, _)| !is_missing(cells[0]))
            };
            let header = first_value.filter(all_values).and_then(named).unwrap_or(0);
            return Some(Self {
                delimiter,
                records,
                header,
                irregular,
            });
        }
        // A title fills few cells, even where a spreadsheet has padded it to the table's width.
        let used = records
            .iter()
            .filter(|(cells, _)| cells.len() == width)
            .map(|(cells, _)| filled(cells))
            .max()?;
        let is_wide = |cells: &[&[u8]]| {
            let after_index = cells.len() == 2 && cells[0].is_empty();
            cells.len() > 1 && (2 * filled(cells) > used || after_index)
        };
        let first = records
            .iter()
            .position(|(cells, _)| is_wide(cells))
            .filter(|_| width > 1)?;
        let only_names =
            |cells: &[&[u8]]| filled(cells) >= used && !cells.iter().any(|cell| is_value(cell));
        let first_regular = records
            .iter()
            .position(|(cells, _)| cells.len() == width && is_wide(cells));
        // Among rows of text alone, a line one cell short is likelier a header than a title.
        let above_values = |i: usize| {
            records
                .get(i + 1)
                .is_some_and(|(cells, _)| cells.iter().any(|c| is_value(c)))
        };
        let is_header = |&i: &usize| {
            only_names(&records[i].0) && (records[first].0.len() + 1 != width || above_values(i))
        };
        let header = first_regular.filter(is_header).unwrap_or(first);
        // Under one name, `1,5` is a number and not two cells.
        let decimal_commas = delimiter == b','
            && width == 2
            && header > 0
            && records[header].0.iter().all(|cell| is_value(cell));
        (!decimal_commas).then_some(Self {
            delimiter,
            records,
            header,
            irregular,
        })
    }

    /// Whether the header has a second line, with words such as units above columns of values.
    /// One such word could be a stray in a row of data, so the line must then have no other.
    fn has_units(&self) -> bool {
        let [(second, _), rows @ ..] = &self.records[self.header + 1..] else {
            return false;
        };
        let holds_values = |column: usize| {
            let mut cells = rows
                .iter()
                .filter_map(|(cells, _)| cells.get(column))
                .filter(|cell| !is_missing(cell))
                .peekable();
            cells.peek().is_some() && cells.all(|cell| is_value(cell))
        };
        let words: Vec<_> = (0..second.len())
            .filter(|&column| !is_missing(second[column]))
            .collect();
        let units = words.iter().filter(|&&column| holds_values(column)).count();
        !second.iter().any(|cell| is_value(cell)) && (units >= 2 || units == 1 && words.len() == 1)
    }

    /// A column's own cells decide its decimal mark, then the other columns', then the delimiter.
    fn decimals(&self, width: usize) -> Vec<Decimal> {
        let rows = &self.records[self.header + 1..];
        let evidence = |column: usize| {
            let cells = rows
                .iter()
                .filter_map(|(cells, _)| cells.get(column).copied());
            let mut marked = cells.filter(|cell| cell.iter().any(|byte| b".,".contains(byte)));
            marked.find_map(|cell| {
                match [Decimal::Point, Decimal::Comma]
                    .map(|mark| parse_number(cell, mark, 0.0).is_ok())
                {
                    [true, false] => Some(Decimal::Point),
                    [false, true] => Some(Decimal::Comma),
                    _ => None,
                }
            })
        };
        let own: Vec<_> = (0..width).map(evidence).collect();
        let usual = match (
            own.contains(&Some(Decimal::Point)),
            own.contains(&Some(Decimal::Comma)),
        ) {
            (true, false) => Decimal::Point,
            (false, true) => Decimal::Comma,
            (false, false) if self.delimiter != b';' => Decimal::LikelyPoint,
            _ => Decimal::Unknown,
        };
        own.into_iter()
            .map(|decimal| decimal.unwrap_or(usual))
            .collect()
    }
}
