//! Works out from the start of a delimited file how it is written: the delimiter, which line is the
//! header, and each column's decimal mark.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::blocks::check_text;
use super::heading::{Heading, heading, is_value};
use super::missing::is_missing;
use super::number::{Decimal, parse_number};
use super::rewriting::{DoubledQuotes, Rewrite};
use super::tokens::Tokens;
use crate::error::Fault;
use crate::limits::{MOST_COLUMNS, check_columns};
use crate::privacy::has_email;
use crate::profile::positional_name;
use crate::read::{Field, Header};

/// On a tie the earlier wins: a comma is the likeliest to be part of a cell. The first is Hive's.
const DELIMITERS: [u8; 5] = [1, b'\t', b';', b'|', b','];
/// A control character, so it splits nothing.
const ONE_COLUMN: u8 = 2;
const SNIFFED_RECORDS: usize = 200;

pub(super) struct Dialect {
    pub delimiter: u8,
    pub width: usize,
    /// Whether the line that `header`, `names` and `body` are taken from is a header at all.
    pub heading: Heading,
    pub header: Arc<Header>,
    /// The header's cells as written.
    pub names: Vec<Vec<u8>>,
    /// The offset at which the header ends.
    pub body: usize,
    /// The offset at which the rows start if there is no header.
    pub first_row: usize,
    /// Titles above the header and units below it.
    pub lines_around_header: u64,
    pub decimals: Vec<Decimal>,
    /// `""` is an empty label, since nulls are written in another way.
    pub has_empty_labels: bool,
    /// Nothing shows that its writer quotes cells.
    pub may_lack_quoting: bool,
    /// A program wrote it, so it has no totals or padding.
    pub is_export: bool,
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
    pub fn sniff(head: &[u8], whole: bool, is_export: bool) -> Result<Self, Fault> {
        let head = if whole {
            head
        } else {
            &head[..memchr::memrchr2(b'\n', b'\r', head).unwrap_or(0)]
        };
        check_text(head, 1)?;
        let split = Split::best(head)?;
        let first = &split.records[split.header].0;
        check_columns(first.len() - 1)?;
        let has_row_names = split.has_row_names(head);
        let heading = match has_row_names {
            true => Heading::Names,
            false => heading(first, &split.rows().collect::<Vec<_>>(), is_export),
        };
        let filled = first.iter().rposition(|cell| !cell.is_empty());
        let cells = match heading {
            Heading::Values => &first[..],
            _ => &first[..filled.map_or(1, |last| last + 1)],
        };
        let name = |cell: &&[u8]| String::from_utf8_lossy(cell).replace("\"\"", "\"");
        let row_names = has_row_names.then(String::new);
        let names: Vec<String> = row_names
            .into_iter()
            .chain(cells.iter().map(name))
            .collect();
        check_columns(names.len())?;
        let field = |(i, name): (usize, &String)| match has_email(name) {
            true => Field::new(&positional_name(i)),
            false => Field::new(name),
        };
        let has_units = heading != Heading::Values && !has_row_names && split.has_units();
        let mut above = split.records[..split.header].iter();
        let title = above.rfind(|(cells, _)| cells.len() != first.len());
        Ok(Self {
            delimiter: split.delimiter,
            width: names.len(),
            heading,
            header: Header::new(names.iter().enumerate().map(field).collect()),
            decimals: split.decimals(names.len()),
            has_empty_labels: names.len() > 1 && split.has_empty_labels(head),
            names: names.into_iter().map(String::into_bytes).collect(),
            body: split.records[split.header + usize::from(has_units)].1,
            first_row: title.map_or(0, |&(_, end)| end),
            lines_around_header: split.header as u64 + u64::from(has_units),
            may_lack_quoting: split.delimiter != b' '
                && (heading == Heading::Values || !first.iter().any(|cell| is_quoted(head, cell))),
            is_export,
        })
    }
}

/// Whether `cell`, which is a slice of `head`, stands in quotes.
fn is_quoted(head: &[u8], cell: &[u8]) -> bool {
    let start = cell.as_ptr().addr() - head.as_ptr().addr();
    head[..start].ends_with(b"\"") || head[start + cell.len()..].starts_with(b"\"")
}

impl<'a> Split<'a> {
    fn best(head: &'a [u8]) -> Result<Self, Fault> {
        // Read as doubled quotes, Spark's and R's would run cells together.
        let has_backslashes = memchr::memmem::find(head, b"\\\"").is_some();
        let split = |delimiter| {
            let mut tokens = Tokens::new(head, delimiter, true)?;
            if has_backslashes && tokens.bad_quote.is_some() {
                let mut doubled = head.to_vec();
                DoubledQuotes::default().rewrite(&mut doubled, None);
                tokens = Tokens::new(&doubled, delimiter, true)?;
            }
            Ok::<_, Fault>(Self::new(head, &tokens, delimiter))
        };
        let is_present = |&delimiter: &u8| memchr::memchr(delimiter, head).is_some();
        let splits = DELIMITERS.into_iter().filter(is_present).map(split);
        let splits = splits.collect::<Result<Vec<_>, _>>()?;
        // Counting regular records instead would favour a delimiter that breaks up quoted lines.
        let best = splits
            .into_iter()
            .flatten()
            .min_by_key(|split| split.irregular);
        if best.as_ref().is_none_or(|best| best.irregular > 0)
            && is_present(&b' ')
            && let Some(spaced) = split(b' ')?.filter(|spaced| spaced.is_table_of_spaces(head))
        {
            return Ok(spaced);
        }
        match best {
            Some(best) => Ok(best),
            None => Ok(split(ONE_COLUMN)?.ok_or("it has no header line")?),
        }
    }

    /// The records below the header.
    fn rows(&self) -> impl Iterator<Item = &[&'a [u8]]> + Clone {
        self.records[self.header + 1..]
            .iter()
            .map(|(cells, _)| &cells[..])
    }

    /// Spaces also occur in one column of names, addresses or times. A table has the same number in
    /// every line, and quotes or a column of numbers.
    fn is_table_of_spaces(&self, head: &[u8]) -> bool {
        let first = &self.records[self.header].0;
        let is_number = |cell: &[u8]| parse_number(cell, Decimal::Point, 0.0).is_ok();
        let holds_numbers = |column: usize| {
            let mut cells = self.rows().filter_map(|cells| cells.get(column));
            cells.clone().any(|cell| is_number(cell))
                && cells.all(|cell| is_number(cell) || is_missing(cell))
        };
        let mut lines = head
            .split(|byte| b"\r\n".contains(byte))
            .skip(1)
            .take(SNIFFED_RECORDS);
        let is_one_value = |line: &[u8]| line.is_empty() || is_value(line.trim_ascii());
        self.header == 0
            && (self.irregular == 0 || self.has_row_names(head))
            && ((0..first.len()).any(holds_numbers)
                || first.iter().all(|cell| is_quoted(head, cell)))
            && !lines.all(is_one_value)
    }

    /// R's `write.table` starts each row with its name, and gives that column no cell in the
    /// header.
    fn has_row_names(&self, head: &[u8]) -> bool {
        let header = &self.records[self.header].0;
        let mut seen = HashSet::default();
        let is_named = |cells: &[&'a [u8]]| {
            cells.len() == header.len() + 1
                && (is_quoted(head, cells[0]) || cells[0].iter().all(u8::is_ascii_digit))
                && seen.insert(cells[0])
        };
        let counts_up = self
            .rows()
            .zip(1..)
            .all(|(cells, i)| cells[0] == i.to_string().as_bytes());
        let is_padded = self
            .rows()
            .all(|cells| cells.last().is_some_and(|cell| cell.is_empty()));
        !is_padded
            && self.rows().all(is_named)
            && (counts_up || header.iter().all(|cell| is_quoted(head, cell)))
    }

    /// A writer that quotes every cell, or every cell but numbers, writes a null as `""` too.
    fn has_empty_labels(&self, head: &[u8]) -> bool {
        let mut cells = self.rows().flatten();
        let quotes_a_null = |column: usize| {
            let cells = || self.rows().filter_map(move |cells| cells.get(column));
            cells().any(|cell| cell.is_empty() && is_quoted(head, cell))
                && cells().any(|cell| !cell.is_empty())
                && cells().all(|cell| cell.is_empty() || (is_value(cell) && !is_quoted(head, cell)))
        };
        let is_bare_text = |cell: &&[u8]| {
            let is_flag = [b"true", &b"false"[..]]
                .iter()
                .any(|flag| flag.eq_ignore_ascii_case(cell));
            !is_quoted(head, cell) && !is_value(cell) && !is_flag
        };
        cells.any(is_bare_text) && !(0..self.records[self.header].0.len()).any(quotes_a_null)
    }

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
