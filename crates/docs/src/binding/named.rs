//! Finds the entities that a text names in its prose.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use dataforge_domain::Urn;
use pulldown_cmark::{Event, Parser, TextMergeStream};
use serde::Serialize;

use crate::{
    front_matter::split_front_matter,
    mentions::{is_unspaced, is_word},
};

/// An everyday word such as "orders" names an entity only as code, or beside one of these.
const NOUNS: [&str; 6] = ["table", "view", "dataset", "model", "pipeline", "topic"];

/// A name that fits several entities, and so binds none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Ambiguity {
    pub name: String,
    /// The first few.
    pub candidates: Vec<Urn>,
}

/// Entities by each ending of their names: `shop.public.orders`, `public.orders` and `orders`.
#[derive(Default)]
pub struct Names(HashMap<String, Vec<Urn>>);

/// What one text names.
#[derive(Default)]
pub struct Named<'a> {
    pub urns: BTreeSet<Urn>,
    pub names: BTreeMap<&'a str, &'a [Urn]>,
}

impl Names {
    pub fn new(urns: BTreeSet<Urn>) -> Self {
        let mut names = Self::default();
        for urn in urns {
            let name = urn.name().to_lowercase();
            for start in [0]
                .into_iter()
                .chain(name.match_indices(['.', '/']).map(|(at, _)| at + 1))
            {
                names
                    .0
                    .entry(name[start..].to_owned())
                    .or_default()
                    .push(urn.clone());
            }
        }
        names
    }

    pub fn find(&self, text: &str) -> Named<'_> {
        let mut named = Named::default();
        for event in TextMergeStream::new(Parser::new(split_front_matter(text).1)) {
            let (Event::Text(words) | Event::Code(words)) = &event else {
                continue;
            };
            let words = without_urns(words, &mut named.urns).replace(['"', '`'], "");
            let tokens = words.split(|c| !is_word(c) && !matches!(c, '.' | '-' | '/'));
            let tokens: Vec<_> = tokens
                .map(|token| token.trim_matches(['.', '-', '/']))
                .filter(|token| !token.is_empty())
                .collect();
            for (at, token) in tokens.iter().enumerate() {
                let before = at.checked_sub(1).map(|previous| tokens[previous]);
                let after = tokens.get(at + 1).copied();
                let is_marked = (matches!(event, Event::Code(_)) && tokens.len() == 1)
                    || matches!(before, Some("FROM" | "JOIN"))
                    || [before, after]
                        .iter()
                        .flatten()
                        .any(|word| NOUNS.iter().any(|noun| noun.eq_ignore_ascii_case(word)));
                let inner = token
                    .split(is_unspaced)
                    .filter(|piece| piece.len() < token.len());
                for name in [*token]
                    .into_iter()
                    .chain(inner)
                    .filter(|name| is_marked || name.contains(['_', '.', '/']))
                {
                    named
                        .names
                        .extend(self.look_up(&name.to_lowercase(), is_marked));
                }
            }
        }
        named
    }

    /// The token itself, or the table of `table.column`.
    fn look_up(&self, token: &str, is_marked: bool) -> Option<(&str, &[Urn])> {
        let table = token
            .rsplit_once('.')
            .map(|(table, _)| table)
            .filter(|table| is_marked || table.contains(['_', '.']));
        let (name, urns) = self
            .0
            .get_key_value(token)
            .or_else(|| self.0.get_key_value(table?))?;
        Some((name, urns))
    }
}

impl Named<'_> {
    /// `one_asset` picks the entity that stands for several candidates, if they are siblings.
    pub fn resolve(self, one_asset: impl Fn(&[Urn]) -> Option<Urn>) -> (Vec<Urn>, Vec<Ambiguity>) {
        let mut bound = self.urns;
        let mut unclear = Vec::new();
        for (name, candidates) in self.names {
            match candidates {
                [only] => drop(bound.insert(only.clone())),
                _ if let Some(asset) = one_asset(candidates) => drop(bound.insert(asset)),
                _ => unclear.push((name, candidates)),
            }
        }
        // A text that gives a table's full name once may shorten it afterwards.
        unclear.retain(|(_, candidates)| {
            !bound
                .iter()
                .any(|urn| candidates.binary_search(urn).is_ok())
        });
        let ambiguity = |(name, candidates): (&str, &[Urn])| Ambiguity {
            name: name.to_owned(),
            candidates: candidates.iter().take(10).cloned().collect(),
        };
        (
            bound.into_iter().collect(),
            unclear.into_iter().map(ambiguity).collect(),
        )
    }
}

/// Moves the URNs that are written out in `words` into `urns`.
fn without_urns(mut words: &str, urns: &mut BTreeSet<Urn>) -> String {
    const LONGEST: usize = 512;
    let mut rest = String::new();
    while let Some((before, from)) = words.find("urn:li:").map(|at| words.split_at(at)) {
        let mut depth = 0;
        let end = from.bytes().take(LONGEST).position(|byte| {
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            depth <= 0 && (byte == b')' || byte.is_ascii_whitespace())
        });
        let (urn, after) = from.split_at(end.map_or("urn:li:".len(), |end| end + 1));
        urns.extend(
            urn.parse()
                .ok()
                .filter(|_| urn.ends_with(')') && urn.contains('(')),
        );
        rest.extend([before, " "]);
        words = after;
    }
    rest + words
}
