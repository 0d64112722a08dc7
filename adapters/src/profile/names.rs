//! Finds a column by its exact name, else by the only name that differs from it in case alone.

use foldhash::HashMap;

fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}

pub(crate) fn find_name<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
    name: &str,
) -> Option<usize> {
    names
        .clone()
        .position(|candidate| candidate == name)
        .or_else(|| {
            let mut alike = names
                .enumerate()
                .filter(|(_, candidate)| folded(candidate).eq(folded(name)));
            alike
                .next()
                .filter(|_| alike.next().is_none())
                .map(|(i, _)| i)
        })
}

/// An index of names, for looking up as many as a wide table has.
pub(super) struct Names<'a>(HashMap<String, Vec<(usize, &'a str)>>);

impl<'a> Names<'a> {
    pub fn new(names: impl Iterator<Item = &'a str>) -> Self {
        let mut alike: HashMap<String, Vec<_>> = HashMap::default();
        names.enumerate().for_each(|(i, name)| {
            alike
                .entry(folded(name).collect())
                .or_default()
                .push((i, name))
        });
        Self(alike)
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        let alike = self.0.get(&folded(name).collect::<String>())?;
        Some(alike[find_name(alike.iter().map(|(_, name)| *name), name)?].0)
    }
}
