//! The statement that counts many columns in one scan.
//!
//! Each row becomes a cell for each column, and equal cells are counted. A cell is a code, which
//! tells its period, column and bucket, and for a column of labels the label.

use super::dialect::{Dialect, is_among};
use super::session::{Row, Scan, Session};
use super::survey::{Method, Plan};
use crate::Grid;
use crate::error::Fault;

/// Codes for each column: more than any grid has buckets, and then the slots.
const CODES: u64 = 1 << 16;
/// Values share this many slots in each period; the fullest reveals a point mass.
pub(super) const SLOTS: u64 = 128;
const FIRST_SLOT: u64 = CODES - SLOTS;
/// Codes for each period: more than a statement has columns.
const PERIOD_CODES: u64 = CODES << 10;

/// One column's share of a statement.
pub(super) struct Part {
    /// The column's position in the table.
    column: usize,
    inputs: Vec<String>,
    /// Computed from the inputs, once, for `bucket` to use several times.
    search: Option<String>,
    bucket: String,
    label: Option<String>,
    slot: Option<String>,
}

impl Part {
    /// Counts numbers on `grid`, and lists those labels whose hashes are in `only`, or all.
    pub fn new(
        dialect: &Dialect,
        column: usize,
        plan: &Plan,
        grid: &Grid,
        only: Option<&[i64]>,
    ) -> Option<Self> {
        let x = format!("v{column}");
        let mut part = Self {
            column,
            inputs: vec![format!("{} AS {x}", plan.value)],
            search: None,
            bucket: format!("CASE WHEN {x} IS NOT NULL THEN 0 END"),
            label: None,
            slot: None,
        };
        match (&plan.method, only) {
            (Method::Settled(_), _) => return None,
            (Method::Presence, _) => {}
            (Method::Numbers { .. }, _) => {
                let bucketing = dialect.bucketing(&x, grid);
                part.inputs.extend(bucketing.input);
                part.search = bucketing.search.map(|search| format!(", {search}"));
                part.bucket = bucketing.bucket;
            }
            (Method::Labels { .. }, None) => part.label = Some(x),
            (Method::Labels { .. }, Some(hashes)) => {
                let listed = is_among(&dialect.hash_of_text(&x), hashes.iter().map(i64::to_string));
                part.label = Some(format!("CASE WHEN {listed} THEN {x} END"));
            }
        }
        Some(part)
    }

    /// Also counts values by slot. Given the value, `slot` returns which ones and their hash.
    pub fn with_slots(self, slot: impl FnOnce(&str) -> (String, String)) -> Self {
        let (condition, hash) = slot(&format!("v{}", self.column));
        Self {
            slot: Some(format!(
                "CASE WHEN {condition} THEN abs(mod({hash}, {SLOTS})) END"
            )),
            ..self
        }
    }

    fn length(&self) -> usize {
        let texts = self
            .inputs
            .iter()
            .chain(&self.search)
            .chain([&self.bucket])
            .chain(&self.label)
            .chain(&self.slot);
        texts.map(|text| text.len() + 30).sum()
    }
}

pub(super) enum Cell<'a> {
    /// Every row.
    Rows,
    /// As [`Dialect::bucketing`] numbers them; 0 for a time, or for a label that is not listed.
    Bucket(usize),
    Label {
        text: &'a str,
        hash: i64,
    },
    /// All the slots together.
    Slots {
        fullest: u64,
    },
}

/// Receives a column's position, a period, a cell and its count.
pub(super) type Add<'a> = &'a mut (dyn FnMut(usize, usize, Cell, u64) + Send);

/// `period` is an expression for a row's period; where it is null the row is left out.
pub(super) async fn tally<S: Session>(
    scan: &mut Scan<S>,
    parts: &[Part],
    period: &str,
    add: Add<'_>,
) -> Result<(), Fault> {
    let mut rest = parts;
    while !rest.is_empty() {
        let mut length = period.len();
        let fitting = rest
            .iter()
            .take(scan.dialect.most_columns)
            .take_while(|part| {
                length += part.length();
                length <= scan.dialect.most_text
            });
        let group;
        (group, rest) = rest.split_at(fitting.count().max(1));
        scan.query(statement(scan, group, period), &mut |row| {
            deliver(&row, group, add)
        })
        .await?;
    }
    Ok(())
}

fn statement<S: Session>(scan: &Scan<S>, parts: &[Part], period: &str) -> String {
    let mut cells = Vec::new();
    for (first, part) in (1..).map(|i| i * CODES).zip(parts) {
        cells.push((format!("{first} + {}", part.bucket), part.label.clone()));
        cells.extend(
            part.slot
                .iter()
                .map(|slot| (format!("{} + {slot}", first + FIRST_SLOT), None)),
        );
    }
    // Labels go first, so that their array ends with the last of them. Code 0 counts the rows.
    cells.sort_by_key(|(_, label)| label.is_none());
    let labels: Vec<_> = cells
        .iter()
        .filter_map(|(_, label)| label.clone())
        .chain([scan.dialect.text("NULL")])
        .collect();
    let codes = cells.into_iter().map(|(code, _)| code).chain(["0".into()]);
    let codes: Vec<_> = codes.map(|code| format!("base + {code}")).collect();
    let base = format!(
        "{} * {PERIOD_CODES} AS base",
        scan.dialect.as_integer(period)
    );
    let inputs: Vec<_> = parts
        .iter()
        .flat_map(|part| part.inputs.clone())
        .chain([base])
        .collect();
    let searches: String = parts
        .iter()
        .filter_map(|part| part.search.as_deref())
        .collect();
    let rows = format!(
        "(SELECT *{searches} FROM {}) AS searched",
        scan.rows(&inputs, "true")
    );
    let cells = scan
        .dialect
        .unnest(&rows, &[("code", &codes), ("label", &labels)]);
    format!(
        "SELECT least(code, code - mod(code, {CODES}) + {FIRST_SLOT}), label, {}, sum(n), max(n) \
         FROM (SELECT code, label, count(*) AS n FROM {cells} GROUP BY 1, 2) AS counted GROUP BY 1, 2 \
         HAVING min(code) IS NOT NULL",
        scan.dialect.hash_of_text("label")
    )
}

fn deliver(row: &Row, parts: &[Part], add: Add<'_>) -> Result<(), Fault> {
    let whole_code = row.count(0)?;
    let count = row.count(3)?;
    let period = (whole_code / PERIOD_CODES) as usize;
    let code = whole_code % PERIOD_CODES;
    let Some(part) = (code / CODES).checked_sub(1) else {
        parts
            .iter()
            .for_each(|part| add(part.column, period, Cell::Rows, count));
        return Ok(());
    };
    let cell = match (code % CODES, row.text(1)) {
        (FIRST_SLOT, _) => Cell::Slots {
            fullest: row.count(4)?,
        },
        (_, Some(text)) => Cell::Label {
            text,
            hash: row.number(2).unwrap_or_default() as i64,
        },
        (bucket, None) => Cell::Bucket(bucket as usize),
    };
    let part = parts
        .get(part as usize)
        .ok_or("the answer names an unknown column")?;
    add(part.column, period, cell, count);
    Ok(())
}
