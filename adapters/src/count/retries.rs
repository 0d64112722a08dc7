//! Reads a table again when its rows show that it is written in another way than was assumed.

use super::scan::Scan;
use super::{pass, survey};
use crate::profile::{is_row_index, positional_name};
use crate::read::{DateOrder, Lesson, Quoting, Style};
use crate::{Error, Request, Table, Values};

/// Runs `work` until it succeeds, or fails for a reason that no other style would mend.
pub(super) fn with_scan<T>(
    table: &Table,
    request: &Request,
    work: impl Fn(&Scan) -> Result<T, Error>,
) -> Result<T, Error> {
    if request.range.is_some() && request.time_column.is_none() {
        return Err(Error::invalid(
            &table.name,
            "a time range needs a time column",
        ));
    }
    let mut style = Style::default();
    let baseline = request.against.iter().flat_map(|profile| &profile.columns);
    let nested = baseline.filter(|column| column.values == Values::Nested);
    style
        .maps
        .extend(nested.map(|column| column.name.to_lowercase()));
    // Literal quotes are a last resort, so if they fail too, the error before them says more.
    let mut before_literal = None;
    loop {
        let error = match in_either_date_order(table, request, &style, &work) {
            Ok(done) => return Ok(done),
            Err(error) => error,
        };
        let was_literal = style.quoting == Quoting::Literal;
        if !learn(table, request, &mut style) {
            return Err(before_literal.unwrap_or(error));
        }
        if !was_literal && style.quoting == Quoting::Literal {
            before_literal = Some(error);
        }
    }
}

/// Returns whether the style has changed.
fn learn(table: &Table, request: &Request, style: &mut Style) -> bool {
    let mut has_changed = false;
    let mut quotings = Vec::new();
    for lesson in style.take_lessons() {
        match lesson {
            Lesson::Quoting(quoting) => quotings.push(quoting),
            Lesson::Map(name) => has_changed |= style.maps.insert(name),
            Lesson::NoHeader if style.names.is_none() => {
                style.names = Some(names(table, request, style.quoting));
                has_changed = true;
            }
            Lesson::NoHeader => {}
        }
    }
    if let Some(next) = quotings
        .into_iter()
        .filter(|&quoting| quoting > style.quoting)
        .min()
    {
        style.quoting = next;
        has_changed = true;
    }
    has_changed
}

/// The names for files without a header: those of the first file, else the baseline's, else none.
fn names(table: &Table, request: &Request, quoting: Quoting) -> Vec<String> {
    let mut style = Style::default();
    style.quoting = quoting;
    let scan = Scan::new(table, None, None, DateOrder::Unknown, &style);
    let own = survey::first_fields(&scan)
        .ok()
        .filter(|_| !table.files[0].may_lack_header());
    let mut names: Vec<String> = match (own, &request.against) {
        (Some(fields), _) => fields.into_iter().map(|field| field.name).collect(),
        (None, Some(baseline)) => baseline
            .columns
            .iter()
            .map(|column| column.name.clone())
            .collect(),
        (None, None) => Vec::new(),
    };
    names.retain(|name| !is_row_index(name));
    if names.first() == Some(&positional_name(0)) {
        names.clear();
    }
    names
}

/// `03/04/2024` has two readings. When such dates turn up, the one that fits every row is used.
fn in_either_date_order<T>(
    table: &Table,
    request: &Request,
    style: &Style,
    work: impl Fn(&Scan) -> Result<T, Error>,
) -> Result<T, Error> {
    let time_column = request.time_column.as_deref();
    let scan = |order| Scan::new(table, time_column, request.range, order, style);
    match work(&scan(DateOrder::Unknown)) {
        Err(ambiguous @ Error::AmbiguousDate { .. }) => {
            let fits = |order| pass::count(&scan(order), &[], None, None).map(drop);
            match (fits(DateOrder::DayFirst), fits(DateOrder::MonthFirst)) {
                (Ok(()), Ok(())) => Err(ambiguous),
                (Ok(()), Err(_)) => work(&scan(DateOrder::DayFirst)),
                (Err(_), Ok(())) => work(&scan(DateOrder::MonthFirst)),
                (Err(error), Err(_)) => Err(error),
            }
        }
        settled => settled,
    }
}
