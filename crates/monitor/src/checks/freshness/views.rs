//! A view holds no rows, so its age is that of the tables under it.

use std::collections::HashSet;

use dataforge_domain::Asset;

use crate::plugin::Subject;

pub fn is_view(asset: Asset) -> bool {
    let view = asset
        .snapshots()
        .next()
        .and_then(|(_, table)| table.view.as_ref());
    view.is_some_and(|view| !view.materialized)
}

/// The tables that a view with an SLA of its own is timed by: an empty list if the catalog cannot
/// time them all. `None` for anything else. A rule that also matches one of the tables is about
/// tables, and gives the view no SLA.
pub fn tables_under<'a>(subject: &Subject<'a>) -> Option<Vec<Asset<'a>>> {
    let Subject {
        asset: view, rules, ..
    } = *subject;
    if subject.config.freshness.is_none() || !is_view(view) {
        return None;
    }
    let mut tables = Vec::new();
    let mut views = vec![view];
    let mut seen = HashSet::new();
    let mut are_all_known = true;
    while let Some(parents) = views.pop().map(Asset::parents) {
        are_all_known &= !parents.is_empty();
        for parent in parents
            .into_iter()
            .filter(|parent| seen.insert(parent.urn()))
        {
            if is_view(parent) {
                &mut views
            } else {
                &mut tables
            }
            .push(parent);
        }
    }
    let is_static = |table: &Asset| rules.config(*table).is_static();
    if tables
        .iter()
        .any(|table| rules.freshness_rule_matches(view, *table))
        || (!tables.is_empty() && tables.iter().all(is_static))
    {
        return None;
    }
    tables.retain(|table| !is_static(table));
    // A table that is timed by its rows has a time in the catalog that cannot be trusted.
    let is_timed_by_rows = |table: &Asset| rules.config(*table).time_column.is_some();
    if !are_all_known || tables.iter().any(is_timed_by_rows) {
        tables.clear();
    }
    Some(tables)
}
