//! Labels written as RFC 4180 says come back the same, under any delimiter and line ending.

use std::collections::BTreeMap;

use dataforge_adapters::{Request, Values, label_key};

use crate::table::profile;

pub fn run(input: &[u8]) {
    let Some((&style, text)) = input.split_first() else {
        return;
    };
    let Ok(text) = str::from_utf8(text) else {
        return;
    };
    let delimiter = [",", ";", "\t", "|"][usize::from(style & 3)];
    let ending = ["\n", "\r\n", "\r", "\n\n"][usize::from(style >> 2 & 3)];
    // The letters keep a label from being a number, a null or white space.
    let labels: Vec<_> = text.split('\0').map(|label| format!("q{label}q")).collect();
    // A label whose every line ends as a row does is taken for several rows with stray quotes.
    let is_like_rows = |label: &String| label.contains(['\n', '\r']) && label.contains(delimiter);
    if labels.iter().any(is_like_rows) {
        return;
    }
    let written = |label: &str| match style & 16 > 0
        || label.contains([delimiter.as_bytes()[0].into(), '\n', '\r'])
    {
        true => format!("\"{}\"", label.replace('"', "\"\"")),
        false => label.to_owned(),
    };
    let rows = labels
        .iter()
        .map(|label| format!("7{delimiter}{}{ending}", written(label)));
    let file = format!("id{delimiter}label{ending}{}", rows.collect::<String>());

    let found = profile(file.as_bytes(), &Request::default())
        .unwrap_or_else(|error| panic!("{error} in {file:?}"));
    let Some(Values::Categorical(counted)) = found.column("label").map(|column| &column.values)
    else {
        panic!("no labels in {file:?}");
    };
    let mut expected = BTreeMap::new();
    labels
        .iter()
        .for_each(|label| *expected.entry(label_key(label.as_bytes())).or_default() += 1);
    assert_eq!(
        counted.levels.counts,
        Vec::from_iter(expected),
        "in {file:?}"
    );
}

pub fn seeds() -> Vec<Vec<u8>> {
    (0..32)
        .step_by(3)
        .map(|style| [&[style], &b"a\0b, c\0\"d\"\0e\nf\0a"[..]].concat())
        .collect()
}
