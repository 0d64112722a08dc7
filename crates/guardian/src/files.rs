//! A file of a repository, and the order in which migrations run.

use std::cmp::Ordering;

#[derive(Clone, Debug)]
pub struct File {
    pub path: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Sql,
    Yaml,
    Markdown,
}

impl Format {
    pub fn of(path: &str) -> Option<Self> {
        match &*extension(path) {
            "sql" | "ddl" | "pgsql" | "psql" | "mysql" | "tsql" | "hql" => Some(Self::Sql),
            "yml" | "yaml" => Some(Self::Yaml),
            "md" => Some(Self::Markdown),
            _ => None,
        }
    }
}

impl File {
    /// Every line ends in a line feed, so that saving a file on another system changes nothing.
    pub fn new(path: &str, text: &str) -> Self {
        Self {
            path: path.to_owned(),
            text: text.replace("\r\n", "\n").replace('\r', "\n"),
        }
    }

    pub fn is(&self, format: Format) -> bool {
        Format::of(&self.path) == Some(format)
    }
}

pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// The name without its extension.
pub fn stem(path: &str) -> &str {
    let name = name(path);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

/// In lower case. Empty if there is none.
pub fn extension(path: &str) -> String {
    let (_, extension) = name(path).rsplit_once('.').unwrap_or_default();
    extension.to_lowercase()
}

/// The folder that holds the file, with its final slash.
pub fn parent(path: &str) -> &str {
    &path[..path.len() - name(path).len()]
}

/// The folders above the file, from the top.
pub fn folders(path: &str) -> impl DoubleEndedIterator<Item = &str> + Clone {
    parent(path).split_terminator('/')
}

/// The path of each folder above the file with its final slash, from the nearest to the root.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/')
        .map(|(at, _)| &path[..=at])
        .chain([""])
}

pub fn is_one_of(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

pub fn is_under(path: &str, names: &[&str]) -> bool {
    folders(path).any(|folder| is_one_of(folder, names))
}

/// The identifiers and numbers of a text.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

/// Numbers compare by value, so `V2` runs before `V2.1` and `V10`. Flyway's repeatable `R__` files
/// run last.
pub fn running_order(a: &str, b: &str) -> Ordering {
    fn key(path: &str) -> (bool, Vec<(usize, &[u8])>) {
        let is_repeatable = name(path).starts_with("R__");
        let runs = path
            .as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let runs = runs.map(|run| match run[0].is_ascii_digit() {
            true => {
                let digits = &run[run.iter().take_while(|digit| **digit == b'0').count()..];
                (digits.len() + 1, digits)
            }
            false if run.starts_with(b"__") => (0, &run[..0]),
            false => (0, run),
        });
        (is_repeatable, runs.collect())
    }
    key(a).cmp(&key(b)).then_with(|| a.cmp(b))
}

/// The positions `0..count` in order, but each after its `inputs`, as far as a cycle allows.
pub fn inputs_first(count: usize, inputs: impl Fn(usize) -> Vec<usize>) -> Vec<usize> {
    let mut order = Vec::new();
    let mut is_opened = vec![false; count];
    let mut pending: Vec<_> = (0..count).rev().map(|at| (at, false)).collect();
    while let Some((at, is_ready)) = pending.pop() {
        if is_ready {
            order.push(at);
        } else if !std::mem::replace(&mut is_opened[at], true) {
            pending.push((at, true));
            pending.extend(inputs(at).into_iter().map(|input| (input, false)));
        }
    }
    order
}
