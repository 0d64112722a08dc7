//! Guesses what a table's columns are for, from their names and types alone.

use crate::domain::Column;

const SCORES: [&str; 10] = [
    "score",
    "probability",
    "proba",
    "prob",
    "y_score",
    "y_prob",
    "y_proba",
    "prediction",
    "y_pred",
    "pred",
];
/// Words that may as well be part of a feature's name, as in `credit_score`.
const SCORE_WORDS: [&str; 7] = [
    "score",
    "probability",
    "proba",
    "prob",
    "prediction",
    "predicted",
    "pred",
];
const LABELS: [&str; 7] = [
    "label",
    "target",
    "actual",
    "y_true",
    "outcome",
    "ground_truth",
    "y",
];
const VERSIONS: [&str; 4] = [
    "model_version",
    "model_version_id",
    "model_id",
    "model_name",
];
/// The likeliest first.
const TIME_WORDS: [&str; 13] = [
    "scored",
    "predicted",
    "prediction",
    "inference",
    "request",
    "logged",
    "event",
    "loaded",
    "ingested",
    "inserted",
    "created",
    "updated",
    "timestamp",
];

pub(super) fn words(name: &str) -> Vec<String> {
    name.split(|c: char| !c.is_alphanumeric())
        .map(str::to_lowercase)
        .collect()
}

fn has_type(column: &Column, parts: &[&str]) -> bool {
    let data_type = column.data_type.to_lowercase();
    parts.iter().any(|part| data_type.contains(part))
}

fn named<'a>(columns: &[&'a Column], names: &[&str]) -> Option<&'a Column> {
    let find = |name: &&str| {
        columns
            .iter()
            .find(|column| column.name.eq_ignore_ascii_case(name))
    };
    names.iter().find_map(find).copied()
}

/// A fraction comes before a class that was called from it. Only in what `is_log` for another reason
/// does a name count that merely has such a word in it.
pub(super) fn prediction<'a>(columns: &[&'a Column], is_log: bool) -> Option<&'a Column> {
    let best_of = |types: &[&str]| {
        let typed: Vec<_> = columns
            .iter()
            .copied()
            .filter(|column| has_type(column, types))
            .collect();
        let has_word = |column: &&Column| {
            words(&column.name)
                .iter()
                .any(|word| SCORE_WORDS.contains(&&**word))
        };
        named(&typed, &SCORES).or_else(|| typed.iter().copied().find(has_word).filter(|_| is_log))
    };
    best_of(&["double", "float", "real", "decimal", "numeric", "number"])
        .or_else(|| best_of(&["int", "long"]))
}

pub(super) fn label<'a>(columns: &[&'a Column]) -> Option<&'a Column> {
    named(columns, &LABELS)
}

pub(super) fn version<'a>(columns: &[&'a Column]) -> Option<&'a Column> {
    named(columns, &VERSIONS)
}

/// A date or timestamp that is named like a row's own time, or else the only timestamp. A lone date
/// may as well be a birthday.
pub(super) fn time<'a>(columns: &[&'a Column]) -> Option<&'a Column> {
    let of_type = |types: &'static [&str]| {
        columns
            .iter()
            .copied()
            .filter(move |column| has_type(column, types))
    };
    let with_word = |word: &&str| {
        of_type(&["timestamp", "date"])
            .find(|column| words(&column.name).iter().any(|own| own == word))
    };
    let only = || match of_type(&["timestamp", "datetime"]).collect::<Vec<_>>()[..] {
        [only] => Some(only),
        _ => None,
    };
    TIME_WORDS.iter().find_map(with_word).or_else(only)
}
