//! Finds what a mistyped key or name was meant to be.

/// Shorter beginnings are shared by too many names to mean one of them.
const SHORTEST_PREFIX: usize = 4;

/// The candidates that are really near `typed`, nearest first, whatever the letter case.
///
/// One is near if a slip or so in every five letters would explain it, or if it starts with `typed`.
pub fn near<T: AsRef<str>>(typed: &str, candidates: impl IntoIterator<Item = T>) -> Vec<T> {
    let typed = typed.to_lowercase();
    let length = typed.chars().count();
    let slips_allowed = (length / 5).clamp(usize::from(length > 2), 3);
    let distance = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let extra = candidate.chars().count().abs_diff(length);
        if length >= SHORTEST_PREFIX && candidate.starts_with(&typed) {
            return Some(extra);
        }
        (extra <= slips_allowed)
            .then(|| strsim::osa_distance(&typed, &candidate))
            .filter(|slips| *slips <= slips_allowed)
    };
    let mut found: Vec<_> = (candidates.into_iter())
        .filter_map(|candidate| Some((distance(candidate.as_ref())?, candidate)))
        .collect();
    found.sort_by(|(a, first), (b, second)| (a, first.as_ref()).cmp(&(b, second.as_ref())));
    found.into_iter().map(|(_, candidate)| candidate).collect()
}
