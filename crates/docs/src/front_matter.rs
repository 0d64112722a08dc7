//! Finds the front matter of a Markdown text.

/// The YAML between two `---` lines at the top, and the rest.
pub fn split_front_matter(text: &str) -> (&str, &str) {
    let mut lines = text.split_inclusive(['\n', '\r']);
    let mut start = 0;
    let first = lines.find(|line| {
        start += line.len();
        !line.trim().is_empty()
    });
    if first.is_some_and(|line| line.trim_start_matches('\u{feff}').trim() == "---") {
        let mut end = start;
        for line in lines {
            if matches!(line.trim_end(), "---" | "...") {
                return (&text[start..end], &text[end + line.len()..]);
            }
            end += line.len();
        }
    }
    ("", text)
}
