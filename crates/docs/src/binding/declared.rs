//! Reads the entities that a text declares in its front matter.

use std::collections::{BTreeMap, BTreeSet};

use dataforge_domain::{Urn, text};
use serde::Deserialize;

use crate::front_matter::split_front_matter;

pub const KEY: &str = "docfreshness_urn";
const LONGEST_DECLARATION: usize = 1 << 20;

/// The URNs in the front matter; `None` when it does not have the key.
pub fn declared(text: &str) -> Result<Option<Vec<Urn>>, String> {
    let lines: Vec<_> = split_front_matter(text)
        .0
        .split(['\n', '\r'])
        .filter(|line| !line.is_empty())
        .collect();
    let mut found = None::<BTreeSet<_>>;
    let mut rest = &lines[..];
    while let Some(at) = rest.iter().position(|line| is_key(line)) {
        // Only this key is parsed: the rest belongs to other tools, and is often not quite YAML.
        let indent = |line: &str| line.len() - line.trim_start().len();
        let belongs = |line: &&&str| match line.trim_start().chars().next() {
            None | Some('#') => true,
            Some('-' | ']' | '}') => indent(line) >= indent(rest[at]),
            Some(_) => indent(line) > indent(rest[at]),
        };
        let end = at + 1 + rest[at + 1..].iter().take_while(belongs).count();
        found
            .get_or_insert_default()
            .extend(urns_in(&rest[at..end].join("\n").replace('\t', " "))?);
        rest = &rest[end..];
    }
    if found.is_none()
        && text.starts_with("---")
        && text
            .lines()
            .take_while(|line| !line.trim().is_empty())
            .any(is_key)
    {
        return Err("its front matter has no closing --- line".to_owned());
    }
    Ok(found.map(Vec::from_iter))
}

/// In any letter case, singular or plural, with any marks between the words.
fn is_key(line: &str) -> bool {
    let name = line.split(':').next().unwrap_or_default().trim_start();
    let letters = |name: &str| {
        name.replace(|c: char| !c.is_alphanumeric(), "")
            .to_lowercase()
    };
    !name.starts_with('#') && letters(name).trim_end_matches('s') == letters(KEY)
}

fn urns_in(yaml: &str) -> Result<Vec<Urn>, String> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Urns {
        One(String),
        Many(Vec<String>),
    }
    if yaml.len() > LONGEST_DECLARATION {
        return Err(format!("its {KEY} is longer than the limit of 1 MB"));
    }
    let parsed: BTreeMap<String, Urns> = serde_saphyr::from_str(yaml).map_err(|error| {
        format!(
            "its {KEY} is not a URN or a list of them: {}",
            error.to_string().lines().next().unwrap_or_default()
        )
    })?;
    // In an unquoted `[a, b]`, YAML also splits at the commas inside each URN.
    let joined = parsed.into_values().flat_map(|urns| match urns {
        Urns::One(urn) => vec![urn],
        Urns::Many(urns) => urns,
    });
    let joined = joined.collect::<Vec<_>>().join(",");
    text::split_outside_brackets(&joined)
        .filter(|_| !joined.is_empty())
        .map(|urn| text::shorten(urn, 2000).parse())
        .collect()
}
