//! Checks that a language model's draft says nothing that its evidence does not.

use std::collections::HashSet;

const LONGEST_DRAFT: usize = 900;
const MARKUP: [&str; 9] = ["://", "www.", "](", "][", "]:", "<", "@", "```", "\n"];
const NUMBER_WORDS: [&str; 13] = [
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten",
    "eleven", "twelve",
];
/// Figures and product names that can be written without a digit or a capital.
const LOWER_CASE_CLAIMS: &str = "twenty thirty forty fifty sixty seventy eighty ninety hundred \
    hundreds thousand thousands million millions billion dozen dozens airflow athena bigquery \
    dagster databricks dbt fivetran flink kafka kubernetes looker mysql oracle postgres postgresql \
    prefect redshift sagemaker salesforce snowflake spark tableau";
/// A word before one of these is a name, unless it is ordinary English.
const NAMED_THINGS: [&str; 6] = ["table", "dataset", "column", "model", "feature", "team"];
const ORDINARY: &str = "a an the this that these those its their your our each every any all both \
    no one other same some several many few of for to in on by with and or if when which whose new \
    old stale fresh late source input upstream downstream live production raw key main whole ml \
    data risk per";
const ADJECTIVE_ENDINGS: [&str; 8] = ["ed", "ing", "al", "ive", "ent", "ant", "ble", "ous"];

/// Why `draft` cannot stand in for text written from `evidence`, if it cannot.
pub fn objection(draft: &str, evidence: &str) -> Option<String> {
    if draft.trim().is_empty() || draft.chars().count() > LONGEST_DRAFT {
        return Some("it is empty or too long".to_owned());
    }
    if MARKUP.iter().any(|markup| draft.contains(markup))
        || draft.matches('`').count() % 2 == 1
        || draft.contains(char::is_control)
    {
        return Some("it holds a link or markup".to_owned());
    }
    let evidence = evidence.to_lowercase();
    let known_figures: HashSet<_> = figures(&evidence).collect();
    if let Some(figure) = figures(draft).find(|figure| !known_figures.contains(figure)) {
        return Some(format!("the evidence lacks the figure {figure}"));
    }
    let mut quoted = ['`', '"']
        .into_iter()
        .flat_map(|quote| draft.split(quote).skip(1).step_by(2));
    let known_words: HashSet<_> = words(&evidence)
        .flat_map(|word| word.split(['.', '_', '-']).chain([word]))
        .collect();
    let is_known = |word: &str| {
        let word = word.to_lowercase();
        let figure = NUMBER_WORDS.iter().position(|name| *name == word);
        known_words.contains(&*word)
            || known_words
                .iter()
                .any(|known| known.ends_with(&format!(".{word}")))
            || figure.is_some_and(|figure| known_figures.contains(&*figure.to_string()))
    };
    let invented = quoted
        .find(|name| !evidence.contains(&name.to_lowercase()))
        .or_else(|| names(draft).find(|name| !is_known(name)));
    invented.map(|name| format!("the evidence lacks the name {name:?}"))
}

/// Runs of digits, with a decimal part where there is one.
fn figures(text: &str) -> impl Iterator<Item = &str> {
    let runs = text
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .map(|run| run.trim_matches('.'));
    runs.filter(|run| !run.is_empty()).map(|run| {
        run.strip_prefix('0')
            .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
            .unwrap_or(run)
    })
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '.' | '-'));
    words
        .map(|word| word.trim_matches(['.', '-']))
        .filter(|word| word.starts_with(|c: char| c.is_alphabetic() || c == '_'))
}

/// The words that look like names or spelled-out figures.
fn names(draft: &str) -> impl Iterator<Item = &str> {
    let listed = |list: &str, word: &str| list.split_whitespace().any(|known| known == word);
    draft
        .split(". ")
        .flat_map(|part| part.split(": "))
        .flat_map(move |sentence| {
            let words: Vec<_> = words(sentence).collect();
            let is_name = |position: usize, word: &str| {
                let lower = word.to_lowercase();
                let is_ordinary = listed(ORDINARY, &lower)
                    || ADJECTIVE_ENDINGS
                        .iter()
                        .any(|ending| lower.ends_with(ending));
                let names_a_thing = words
                    .get(position + 1)
                    .is_some_and(|next| NAMED_THINGS.contains(&next.trim_end_matches('s')));
                let is_common_capital =
                    matches!(word, "I" | "ML" | "SLA" | "ETL" | "UTC" | "DataHub");
                word.contains(['_', '.']) && !matches!(&*lower, "e.g" | "i.e")
                    || (position > 0 && word.starts_with(char::is_uppercase) && !is_common_capital)
                    || (position > 0 && names_a_thing && !is_ordinary && !is_common_capital)
                    || NUMBER_WORDS[2..].contains(&&*lower)
                    || listed(LOWER_CASE_CLAIMS, &lower)
            };
            words
                .iter()
                .enumerate()
                .filter(|(position, word)| is_name(*position, word))
                .map(|(_, word)| *word)
                .collect::<Vec<_>>()
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVIDENCE: &str = "`shop.orders` in `snowflake` has had no new data since 2026-03-01 06:00 UTC, 36 h (SLA 24 h). 2 models.";

    #[test]
    fn a_faithful_draft_passes() {
        let draft = "The orders table (`shop.orders`) is 36 h old, so two models are at risk. Rerun the nightly job in Snowflake.";
        assert_eq!(objection(draft, EVIDENCE), None);
    }

    #[test]
    fn invented_figures_names_and_links_do_not() {
        for draft in [
            "It is 72 h old.",
            "It is 3.6 h old.",
            "It has been stale for five days.",
            "Rerun shop.payments now.",
            "The payments table is stale.",
            "Ask Priya about it.",
            "Airflow has failed.",
            "Run `rm -rf /`.",
            "See [this](//example.org).",
        ] {
            assert!(objection(draft, EVIDENCE).is_some(), "{draft}");
        }
    }
}
