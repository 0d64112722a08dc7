//! Splits a Jinja template into its text, expressions and tags, without evaluating any.

pub enum Piece<'a> {
    Text(&'a str),
    Expression(&'a str),
    Tag(&'a str),
}

pub fn pieces(mut rest: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    loop {
        let opens = |(at, _): &(usize, &str)| rest[at + 1..].starts_with(['{', '%', '#']);
        let Some((start, _)) = rest.match_indices('{').find(opens) else {
            break;
        };
        let kind = rest.as_bytes()[start + 1];
        let close = if kind == b'{' {
            "}}".to_owned()
        } else {
            format!("{}}}", char::from(kind))
        };
        let code = &rest[start + 2..];
        let end = match kind {
            b'#' => code.find(&close),
            _ => outermost(code)
                .map(|(at, _)| at)
                .find(|at| code[*at..].starts_with(&close)),
        };
        let Some(end) = end else { break };
        let inside = &code[..end];
        let after = &code[end + 2..];
        pieces.push(Piece::Text(&rest[..start]));
        let inside = inside.trim_matches(['-', '+']).trim();
        match kind {
            b'{' => pieces.push(Piece::Expression(inside)),
            b'%' => pieces.push(Piece::Tag(inside)),
            _ => {}
        }
        rest = after;
    }
    pieces.push(Piece::Text(rest));
    pieces
}

/// The characters outside strings and brackets, with their positions. A hook in `config()` is a
/// string that holds a template of its own, and two mappings may end in `}}`.
pub fn outermost(code: &str) -> impl Iterator<Item = (usize, char)> {
    let mut quote = None;
    let mut is_escaped = false;
    let mut depth = 0_u32;
    code.char_indices().filter(move |&(_, c)| {
        let is_outside = quote.is_none() && depth == 0;
        match (quote, c) {
            _ if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (Some(open), _) if open == c => quote = None,
            (None, '\'' | '"') => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_outside
    })
}

/// The arguments of each call of `function`, as written.
pub fn calls<'a>(code: &'a str, function: &'a str) -> impl Iterator<Item = &'a str> {
    code.match_indices(function).filter_map(move |(at, _)| {
        let is_whole_word =
            !code[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == '.');
        let arguments = code[at + function.len()..]
            .trim_start()
            .strip_prefix('(')
            .filter(|_| is_whole_word)?;
        arguments.split(['(', ')']).next()
    })
}

pub fn literal(code: &str) -> Option<&str> {
    let code = code.trim();
    let inside = ['\'', '"']
        .into_iter()
        .find_map(|quote| code.strip_prefix(quote)?.strip_suffix(quote))?;
    (!inside.contains(['\'', '"'])).then_some(inside)
}
