//! From a text to CritMin's three features and its score.

use serde::Serialize;

use super::lexicon::{Class, classify};

/// How many words after a negation it still reverses.
const NEGATION_REACH: usize = 5;
/// The size of a price move that the text does not put a figure on.
const UNSTATED_MOVE: f64 = 0.1;
/// Mentions at which a text is about two thirds exposed.
const EXPOSURE_SCALE: f64 = 3.0;
const SENTIMENT_WEIGHT: f64 = 0.6;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Features {
    /// From -1, all bad words, to 1.
    #[serde(rename = "critmin.sentiment_polarity")]
    pub sentiment_polarity: f64,
    #[serde(rename = "critmin.mineral_mention_count")]
    pub mineral_mention_count: u32,
    /// The mean price move that sentences about minerals report, from -1 to 1: 0.3 is up 30%.
    #[serde(rename = "critmin.price_deviation_signal")]
    pub price_deviation_signal: f64,
    /// From 0 to 100.
    #[serde(rename = "critmin.risk_score")]
    pub risk_score: f64,
}

impl Features {
    pub fn of(text: &str) -> Self {
        let mut good = 0;
        let mut bad = 0;
        let mut minerals = 0;
        let mut moves = Vec::new();
        for sentence in sentences(&text.to_lowercase()).map(Sentence::read) {
            good += sentence.good;
            bad += sentence.bad;
            minerals += sentence.minerals;
            moves.extend(sentence.price_move());
        }
        // The added one keeps a single word from deciding a text.
        let polarity = (f64::from(good) - f64::from(bad)) / f64::from(good + bad + 1);
        let signal = moves.iter().fold(0.0, |sum, size| sum + size) / moves.len().max(1) as f64;
        let exposure = 1.0 - (-f64::from(minerals) / EXPOSURE_SCALE).exp();
        let danger = SENTIMENT_WEIGHT * (1.0 - polarity) / 2.0
            + (1.0 - SENTIMENT_WEIGHT) * (2.0 * signal.abs()).min(1.0);
        Self {
            sentiment_polarity: polarity,
            mineral_mention_count: minerals,
            price_deviation_signal: signal,
            risk_score: 100.0 * exposure * danger,
        }
    }
}

/// A single line break is only wrapping, and the point in `2.5` ends nothing.
fn sentences(text: &str) -> impl Iterator<Item = &str> {
    text.split("\r\n\r\n")
        .flat_map(|text| text.split("\n\n"))
        .flat_map(|paragraph| {
            let ends = paragraph
                .match_indices(['.', '!', '?', ';'])
                .map(|(at, _)| at + 1);
            let ends =
                ends.filter(|&end| !paragraph[end..].starts_with(|c: char| c.is_ascii_digit()));
            let mut start = 0;
            ends.chain([paragraph.len()])
                .map(move |end| &paragraph[std::mem::replace(&mut start, end)..end])
        })
}

/// Words and numbers, with `%` and a comma between clauses as words of their own.
fn words(sentence: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for piece in sentence.split(|c: char| !c.is_alphanumeric() && !"'’.,%".contains(c)) {
        let word = piece.trim_matches(|c: char| !c.is_alphanumeric());
        let marks = [
            piece.contains('%').then_some("%"),
            piece.ends_with(',').then_some(","),
        ];
        words.extend(
            [Some(word).filter(|word| !word.is_empty())]
                .into_iter()
                .chain(marks)
                .flatten(),
        );
    }
    words
}

#[derive(Default)]
struct Sentence {
    good: u32,
    bad: u32,
    minerals: u32,
    is_about_price: bool,
    /// 1 or -1, from the first move that is not denied.
    direction: Option<f64>,
    size: Option<f64>,
}

impl Sentence {
    fn read(text: &str) -> Self {
        let words = words(text);
        let mut found = Self::default();
        let mut at = 0;
        let mut negated_until = 0;
        let mut last_bad = None;
        while at < words.len() {
            let (class, length) = classify(&words[at..]).unwrap_or((Class::Neutral, 1));
            let negated = at < negated_until;
            match class {
                Class::Mineral => found.minerals += 1,
                Class::Good if !negated => found.good += 1,
                Class::Bad if negated => found.good += 1,
                Class::Good => found.bad += 1,
                Class::Bad => {
                    found.bad += 1;
                    last_bad = Some(at + length);
                }
                Class::Ending if !negated && last_bad.take().is_some_and(|end| at <= end + 2) => {
                    found.good += 1;
                    found.bad -= 1;
                }
                // "Could not avoid a shortage" is a shortage.
                Class::Negation if negated && words[at] != "nor" && words[at] != "no" => {
                    negated_until = 0
                }
                Class::Negation => negated_until = at + length + NEGATION_REACH,
                Class::Contrast => negated_until = 0,
                Class::Price => found.is_about_price = true,
                Class::Rise if !negated => _ = found.direction.get_or_insert(1.0),
                Class::Fall if !negated => _ = found.direction.get_or_insert(-1.0),
                _ if words[at] == "," || words[at] == "and" => negated_until = 0,
                _ => {}
            }
            found.size = found.size.or_else(|| stated_size(&words[at..]));
            at += length;
        }
        found
    }

    fn price_move(&self) -> Option<f64> {
        let direction = self
            .direction
            .filter(|_| self.is_about_price && self.minerals > 0)?;
        Some(direction * self.size.unwrap_or(UNSTATED_MOVE).min(1.0))
    }
}

fn stated_size(words: &[&str]) -> Option<f64> {
    match words {
        ["doubled" | "tripled", ..] => Some(1.0),
        ["halved", ..] => Some(0.5),
        [number, "%" | "percent", ..] | [number, "per", "cent", ..] => number
            .replace(',', "")
            .parse()
            .ok()
            .filter(|percent: &f64| percent.is_finite())
            .map(|percent| percent / 100.0),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn negation_reverses_only_its_own_clause() {
        let cases = [
            ("Supply is stable.", 0.5),
            ("Supply is not stable.", -0.5),
            ("Supply isn’t\nstable.", -0.5),
            ("We saw no material disruption.", 0.5),
            ("There was neither a shortage nor a delay.", 2.0 / 3.0),
            ("We could not avoid a shortage.", -0.5),
            ("The strike has ended.", 0.5),
            ("The strike has not ended.", -0.5),
            ("It is not large, but stable.", 0.5),
            ("It is not large. Stable, though.", 0.5),
            ("It is not only stable.", 0.5),
            ("Restricted stock vested.", 0.0),
            ("", 0.0),
        ];
        for (text, polarity) in cases {
            assert_eq!(Features::of(text).sentiment_polarity, polarity, "{text}");
        }
    }

    #[test]
    fn minerals_are_whole_words_and_phrases() {
        let text =
            "LITHIUM, rare-earth oxides and cobalt's rivals; testing, marketing and a rare event.";
        assert_eq!(Features::of(text).mineral_mention_count, 3);
    }

    #[test]
    fn price_moves_need_a_mineral_and_take_the_stated_size() {
        let cases = [
            ("Lithium prices rose 12.5% in May.", 0.125),
            ("The price of cobalt fell by 40 per cent.", -0.4),
            ("Nickel prices doubled. Tin prices halved.", 0.25),
            ("Graphite costs climbed.", 0.1),
            ("Lithium prices did not rise.", 0.0),
            ("Our share price rose 30%.", 0.0),
        ];
        for (text, signal) in cases {
            assert_eq!(Features::of(text).price_deviation_signal, signal, "{text}");
        }
    }

    #[test]
    fn risk_needs_a_mineral_and_stays_within_its_scale() {
        assert_eq!(
            Features::of("A severe shortage and a crisis.").risk_score,
            0.0
        );
        let worst =
            Features::of(&"A cobalt shortage; cobalt prices soared 900%. ".repeat(500)).risk_score;
        assert!((99.0..=100.0).contains(&worst), "{worst}");
    }
}
