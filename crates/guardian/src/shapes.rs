//! Compares the columns of a definition with those of its earlier text, or with the catalog's.

use dataforge_domain::{
    Change, Column, Schema,
    schema::{self, Effect, Lookup, Platform},
    text,
};

use crate::{fact::Shape, sql::select::TEMPLATED};

/// The changes, and the columns whose type may have changed to one that the text does not give.
pub fn diff(old: &Shape, new: &Shape) -> (Vec<Change>, Vec<String>) {
    let before = Schema::new(old.columns.iter().cloned());
    let after = Schema::new(new.columns.iter().cloned());
    let mut changes = names_diff(&before, &after);
    let mut untyped = Vec::new();
    for column in &after.columns {
        match before.find(&column.name) {
            Lookup::Found(old) if old.data_type.eq_ignore_ascii_case(&column.data_type) => {}
            Lookup::Found(_) if stated_type(column).is_empty() => untyped.push(column.name.clone()),
            Lookup::Found(old) => changes.push(retype(column, stated_type(old))),
            _ => {}
        }
    }
    (changes, untyped)
}

/// How a definition that takes the place of a table differs from the table's schema.
pub fn replace(current: &Schema, shape: &Shape) -> Vec<Change> {
    let is_field = |column: &&Column| {
        column
            .name
            .split_once('.')
            .is_some_and(|(parent, _)| current.has(parent))
    };
    let undescribed = |column: &Column| Column::new(&column.name, &column.data_type);
    let before = Schema::new(
        current
            .columns
            .iter()
            .filter(|column| !is_field(column))
            .map(undescribed),
    );
    let after = Schema::new(shape.columns.iter().map(undescribed));
    let mut changes = names_diff(&before, &after);
    let kept = after
        .columns
        .iter()
        .filter(|column| before.has(&column.name) && !stated_type(column).is_empty());
    changes.extend(kept.map(|column| retype(column, "")));
    changes
}

/// The columns that come, go or are renamed. Types are compared later, once the platform is known.
fn names_diff(before: &Schema, after: &Schema) -> Vec<Change> {
    let stated = |schema: &Schema| {
        Schema::new(schema.columns.iter().map(|column| Column {
            data_type: stated_type(column).to_owned(),
            ..column.clone()
        }))
    };
    let mut changes = schema::diff(Platform::Other, &stated(before), &stated(after));
    changes.retain(|change| !matches!(change, Change::Retyped { .. }));
    changes
}

fn stated_type(column: &Column) -> &str {
    if column.data_type.contains(Shape::DERIVED) {
        ""
    } else {
        &column.data_type
    }
}

fn retype(column: &Column, from: &str) -> Change {
    Change::Retyped {
        column: column.name.clone(),
        from: from.to_owned(),
        to: column.data_type.clone(),
        effect: Effect::Breaking,
    }
}

pub fn why_unknown(shape: &Shape) -> String {
    let parts = shape.unknown.iter().map(|part| {
        if part.contains(TEMPLATED) {
            "a macro"
        } else {
            part
        }
    });
    match text::shorten(&text::list(parts, 2), 160) {
        parts if parts.is_empty() => "not all its earlier columns can be known".to_owned(),
        parts => format!("not all its columns can be known: some come from {parts}"),
    }
}
