//! The edits that a set of changes suggests, and the text after those that are certain.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
};

use dataforge_domain::{Change, Urn, schema::same_name, text};
use serde::{Deserialize, Serialize};

use super::{
    Difference, Present, Rename, Scope,
    hop::family,
    mentions::{Mention, Text, is_word, respell},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Edit {
    pub from: String,
    /// The new name. There is none for a column that was removed or retyped.
    pub to: Option<String>,
    /// Whether `apply-edits` makes it. The rest are suggestions.
    pub certain: bool,
    pub lines: Vec<usize>,
    pub advice: String,
    /// The `--rename` argument that would make it certain.
    pub confirm: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Repair {
    pub edits: Vec<Edit>,
    /// In order, and not overlapping.
    replacements: Vec<(Range<usize>, String)>,
}

impl Repair {
    /// `text` is the one that was judged. Every byte outside the replaced names stays as it is.
    pub fn apply(&self, text: &str) -> String {
        let mut repaired = String::with_capacity(text.len());
        let mut done = 0;
        for (range, name) in &self.replacements {
            repaired.extend([&text[done..range.start], name]);
            done = range.end;
        }
        repaired + &text[done..]
    }
}

/// What decides which table a mention of a column is about.
pub(super) struct Context<'a> {
    pub present: &'a Present,
    pub scope: &'a Scope,
    pub confirmed: &'a [Rename],
    pub text: &'a Text<'a>,
}

/// The table that a mention could be about, other than the changed one.
#[derive(Clone)]
enum Rival {
    None,
    /// It has a column of that name too.
    Possible(String),
    /// The text names it.
    Named,
}

/// How sure it is that a mention should be rewritten.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Certainty {
    Certain,
    Probable,
    /// It may be a column of another table, given in words.
    Shared(String),
    /// It is not plainly an identifier, or it stands after another table's name.
    Unclear,
    NoNewName(String),
}

pub(super) fn plan(context: &Context, differences: &[Difference]) -> Repair {
    let mut by_column: BTreeMap<String, Vec<(&Urn, &Change)>> = BTreeMap::new();
    for difference in differences {
        if let Some(change) = difference
            .column_change()
            .filter(|change| !matches!(change, Change::Added { .. }))
        {
            by_column
                .entry(change.column().to_lowercase())
                .or_default()
                .push((&difference.entity, change));
        }
    }
    let mut repair = Repair::default();
    let aliases = context.text.aliases();
    for changes in by_column.values() {
        let column = changes[0].1.column();
        let mut groups: BTreeMap<(Certainty, Option<&str>), BTreeSet<usize>> = BTreeMap::new();
        let mut meanings = HashMap::new();
        for mention in context.text.mentions(column) {
            let meaning = meanings
                .entry(mention.qualifier)
                .or_insert_with(|| context.meaning(&mention, &aliases, changes));
            let Some((change, rival)) = meaning.clone() else {
                continue;
            };
            let (certainty, to) = context.certainty(&mention, change, rival);
            if let (Certainty::Certain, Some(to)) = (&certainty, to) {
                let name = respell(
                    &context.text.text[mention.range.clone()],
                    change.column(),
                    to,
                );
                repair.replacements.push((mention.range, name));
            }
            groups
                .entry((certainty, to))
                .or_default()
                .insert(mention.line);
        }
        repair.edits.extend(
            groups
                .into_iter()
                .map(|((certainty, to), lines)| edit(column, to, certainty, lines)),
        );
    }
    // Of `items` and `items.qty`, the longer wins.
    repair
        .replacements
        .sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
    repair
        .replacements
        .dedup_by(|later, earlier| later.0.start < earlier.0.end);
    repair
}

impl Context<'_> {
    /// The change that a mention is about, with another table that it could be about instead.
    /// `None` when it is about a table whose column has not changed.
    fn meaning<'c>(
        &self,
        mention: &Mention,
        aliases: &HashMap<&str, &str>,
        changes: &[(&Urn, &'c Change)],
    ) -> Option<(&'c Change, Rival)> {
        let snapshots = &self.present.lineage.snapshots;
        let covered = self.scope.covered(snapshots);
        let qualifier = mention
            .qualifier
            .unwrap_or_default()
            .replace('\\', "")
            .to_lowercase();
        let aliased = aliases.get(&*qualifier).copied();
        let is_qualifier = |urn: &&Urn| {
            let name = urn.name();
            name.rsplit(['.', '/']).next().is_some_and(|last| {
                !last.is_empty()
                    && (same_name(last, &qualifier)
                        || aliased.is_some_and(|table| same_name(last, table)))
            })
        };
        let changes_of = |tables: &BTreeSet<&Urn>| -> Vec<_> {
            changes
                .iter()
                .filter(|(urn, _)| tables.contains(urn))
                .collect()
        };
        let named: BTreeSet<_> = covered.iter().copied().filter(is_qualifier).collect();
        let own: BTreeSet<_> = self
            .scope
            .entities
            .iter()
            .flat_map(|entity| family(entity, snapshots))
            .collect();
        // A letter or two that the text does not define says no more than a bare name.
        let is_foreign = named.is_empty() && (aliased.is_some() || qualifier.len() > 2);
        let tables = match (named.is_empty(), changes_of(&own).is_empty()) {
            (false, _) => named,
            (true, false) => own,
            (true, true) => covered,
        };
        let changed = changes_of(&tables);
        let is_certain = |change: &Change| matches!(change, Change::Renamed { certain: true, .. });
        let &&(table, change) = changed
            .iter()
            .max_by_key(|(_, change)| is_certain(change))?;
        let twins = family(table, snapshots);
        let new_name = |change: &Change| {
            if let Change::Renamed { to, .. } = change {
                Some(to.to_lowercase())
            } else {
                None
            }
        };
        let is_rival = |urn: &&Urn| match changed.iter().find(|(changed, _)| changed == urn) {
            Some((_, other)) => new_name(other) != new_name(change),
            None => {
                let schema = snapshots
                    .get(*urn)
                    .and_then(|snapshot| snapshot.schema.as_ref());
                let follows_twin = family(urn, snapshots)
                    .iter()
                    .any(|twin| changed.iter().any(|(urn, _)| urn == twin));
                !follows_twin && schema.is_some_and(|schema| schema.has(change.column()))
            }
        };
        let rival = tables
            .iter()
            .copied()
            .filter(|urn| !twins.contains(urn))
            .find(is_rival);
        let rival = rival.map_or(Rival::None, |urn| Rival::Possible(text::code(&urn.name())));
        Some((change, if is_foreign { Rival::Named } else { rival }))
    }

    fn certainty<'c>(
        &self,
        mention: &Mention,
        change: &'c Change,
        rival: Rival,
    ) -> (Certainty, Option<&'c str>) {
        let Change::Renamed {
            column,
            to,
            certain,
            ..
        } = change
        else {
            return (Certainty::NoNewName(change.describe(text::code)), None);
        };
        // Agents read these files as instructions, so catalog text goes into one unconfirmed only
        // if it is a plain identifier.
        let is_name = to.len() <= 255
            && to
                .chars()
                .all(|c| is_word(c) || matches!(c, '.' | '$' | '-'));
        let certainty = match rival {
            _ if !mention.is_plain => Certainty::Unclear,
            Rival::Named => Certainty::Unclear,
            _ if self.confirmed.iter().any(|rename| rename.is(column, to)) => Certainty::Certain,
            _ if !certain || !is_name => Certainty::Probable,
            Rival::Possible(table) => Certainty::Shared(table),
            Rival::None => Certainty::Certain,
        };
        (certainty, Some(to))
    }
}

fn edit(from: &str, to: Option<&str>, certainty: Certainty, lines: BTreeSet<usize>) -> Edit {
    let old = text::code(from);
    let new = text::code(to.unwrap_or_default());
    let advice = match &certainty {
        Certainty::Certain => format!("replace {old} with {new}"),
        Certainty::Probable => format!("{old} is gone, and was probably renamed to {new}"),
        Certainty::Shared(table) => {
            format!("{old} was renamed to {new}, but the text may mean the {old} of {table}")
        }
        Certainty::Unclear => format!("if this means the column {old}, change it to {new} by hand"),
        Certainty::NoNewName(change) => format!("revise by hand: {change}"),
    };
    let can_be_confirmed = matches!(certainty, Certainty::Probable | Certainty::Shared(_));
    Edit {
        from: from.to_owned(),
        to: to.map(str::to_owned),
        certain: certainty == Certainty::Certain,
        lines: lines.into_iter().collect(),
        advice,
        confirm: to
            .filter(|_| can_be_confirmed)
            .map(|to| format!("{from}={to}")),
    }
}
