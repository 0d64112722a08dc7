//! Matches what a person types into a search box against models and root causes.

use std::{collections::HashSet, sync::Arc};

use crate::{app::names::Directory, domain::Urn};

const MOST_WORDS: usize = 16;

pub struct Search<'a> {
    /// In lower case.
    words: Vec<String>,
    /// The owners whose id or display name is the whole query. If there are any, only they match.
    named_owners: HashSet<&'a Urn>,
    names: Arc<Directory>,
}

impl<'a> Search<'a> {
    pub fn new(query: &str, owners: impl Iterator<Item = &'a Urn>, names: Arc<Directory>) -> Self {
        let words: Vec<_> = query
            .split_whitespace()
            .take(MOST_WORDS)
            .map(str::to_lowercase)
            .collect();
        let whole = words.join(" ");
        let mut named_owners: HashSet<_> = owners.take_while(|_| !words.is_empty()).collect();
        named_owners.retain(|owner| {
            let known_as = [owner.name(), names.display(owner), owner.as_str().into()];
            known_as.iter().any(|name| name.to_lowercase() == whole)
        });
        Self {
            words,
            named_owners,
            names,
        }
    }

    /// A word may be anywhere in the entity's name, platform or `texts`, or start a word of an owner.
    pub fn finds(&self, entity: &Urn, texts: &[&str], owners: &[Urn]) -> bool {
        if self.words.is_empty() {
            return true;
        }
        if !self.named_owners.is_empty() {
            return owners.iter().any(|owner| self.named_owners.contains(owner));
        }
        let place = entity.parts().join(" ").replace("urn:li:dataPlatform:", "");
        let text = format!("{place} {}", texts.join(" ")).to_lowercase();
        self.words.iter().all(|word| {
            text.contains(word)
                || (word.starts_with("urn:") && entity.as_str().to_lowercase().contains(word))
                || owners
                    .iter()
                    .any(|owner| self.starts_a_word_of(owner, word))
        })
    }

    fn starts_a_word_of(&self, owner: &Urn, word: &str) -> bool {
        let names = format!("{} {}", owner.name(), self.names.display(owner)).to_lowercase();
        let mut starts = names.match_indices(word).map(|(at, _)| at);
        starts.any(|at| !names[..at].ends_with(char::is_alphanumeric))
    }
}
