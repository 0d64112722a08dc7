//! Turns a dbt template into SQL that can be parsed. Nothing in it is evaluated.

use crate::{domain::text, guardian::sql::select::TEMPLATED};

#[derive(Default)]
pub struct Model {
    pub sql: String,
    pub inputs: Vec<Input>,
    pub alias: Option<String>,
    /// A mark for each `else` branch left out that could hold columns.
    pub branches: Vec<String>,
}

#[derive(PartialEq)]
pub enum Input {
    Model(String),
    Source(String, String),
    Computed(String),
}

enum Piece<'a> {
    Text(&'a str),
    Expression(&'a str),
    Tag(&'a str),
}

fn pieces(mut rest: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    loop {
        let opens = |(at, _): &(usize, &str)| rest[at + 1..].starts_with(['{', '%', '#']);
        let Some((start, _)) = rest.match_indices('{').find(opens) else { break };
        let kind = rest.as_bytes()[start + 1];
        let close = if kind == b'{' { "}}".to_owned() } else { format!("{}}}", char::from(kind)) };
        let code = &rest[start + 2..];
        let Some(end) = (if kind == b'#' { code.find(&close) } else { find_unquoted(code, &close) }) else { break };
        let (inside, after) = (&code[..end], &code[end + 2..]);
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

/// A hook in `config()` is a string that holds a template of its own.
fn find_unquoted(code: &str, wanted: &str) -> Option<usize> {
    let (mut quote, mut chars) = (None, code.char_indices());
    while let Some((at, c)) = chars.next() {
        match (quote, c) {
            (None, _) if code[at..].starts_with(wanted) => return Some(at),
            (None, '\'' | '"') => quote = Some(c),
            (Some(_), '\\') => drop(chars.next()),
            (Some(open), _) if open == c => quote = None,
            _ => {}
        }
    }
    None
}

/// The arguments of each call of `function`, as written.
fn calls<'a>(code: &'a str, function: &'a str) -> impl Iterator<Item = &'a str> {
    code.match_indices(function).filter_map(move |(at, _)| {
        let is_whole_word = !code[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == '.');
        let arguments = code[at + function.len()..].trim_start().strip_prefix('(').filter(|_| is_whole_word)?;
        arguments.split(['(', ')']).next()
    })
}

fn literal(code: &str) -> Option<&str> {
    let code = code.trim();
    let inside = ['\'', '"'].into_iter().find_map(|quote| code.strip_prefix(quote)?.strip_suffix(quote))?;
    (!inside.contains(['\'', '"'])).then_some(inside)
}

/// The positional arguments, if each is a plain string.
fn literals(arguments: &str) -> Option<Vec<&str>> {
    arguments.split(',').filter(|it| !it.contains('=') && !it.trim().is_empty()).map(literal).collect()
}

fn inputs(code: &str) -> Vec<Input> {
    let models = calls(code, "ref").map(|arguments| match literals(arguments).as_deref() {
        Some([.., name]) => Input::Model((*name).to_owned()),
        _ => Input::Computed(format!("ref({arguments})")),
    });
    let sources = calls(code, "source").map(|arguments| match literals(arguments).as_deref() {
        Some([source, name]) => Input::Source((*source).to_owned(), (*name).to_owned()),
        _ => Input::Computed(format!("source({arguments})")),
    });
    models.chain(sources).collect()
}

/// An `if` gives its first branch, and a loop one turn.
pub fn render(template: &str) -> Model {
    let mut model = Model::default();

    let (mut blocks, mut left_out) = (Vec::<Block>::new(), String::new());
    for piece in pieces(template) {
        let is_kept = blocks.last().is_none_or(|block| *block == Block::Kept);
        if let Piece::Expression(code) | Piece::Tag(code) = piece {
            for input in inputs(code) {
                if !model.inputs.contains(&input) {
                    model.inputs.push(input);
                }
            }
        }
        match piece {
            Piece::Text(sql) if is_kept => model.sql.push_str(sql),
            Piece::Text(sql) if blocks.last() == Some(&Block::Otherwise) => left_out.push_str(sql.trim()),
            Piece::Expression(code) if code.starts_with("config") => model.alias = model.alias.take().or(alias(code)),
            Piece::Expression(code) if is_kept => {
                let opens_cte = model.sql.trim_end().strip_suffix('(').is_some_and(|before| {
                    before.split_whitespace().next_back().is_some_and(|word| word.eq_ignore_ascii_case("as"))
                });
                model.sql.push_str(if opens_cte { "select * from " } else { "" });
                model.sql.push_str(&stand_in(code));
            }
            Piece::Tag(code) => follow_tag(code, &mut blocks),
            _ => {}
        }
    }
    model.branches.extend((!left_out.is_empty()).then(|| format!("an `else` branch ({})", text::digest(&left_out, 6))));
    model
}

#[derive(Clone, Copy, PartialEq)]
enum Block {
    Kept,
    Otherwise,
    Silent,
}

fn follow_tag(code: &str, blocks: &mut Vec<Block>) {
    let outer = blocks.last().copied().unwrap_or(Block::Kept);
    match code.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default() {
        "if" | "for" => blocks.push(outer),
        "set" if code.contains('=') => {}
        "set" | "call" | "macro" => blocks.push(Block::Silent),
        "else" | "elif" if outer == Block::Kept => {
            blocks.pop();
            blocks.push(Block::Otherwise);
        }
        "endif" | "endfor" | "endset" | "endcall" | "endmacro" => drop(blocks.pop()),
        _ => {}
    }
}

fn stand_in(code: &str) -> String {
    let is_relation = code.starts_with("ref") || code.starts_with("source");
    match &inputs(code)[..] {
        [Input::Model(name)] if is_relation => relation("ref", name),
        [Input::Source(_, name)] if is_relation => relation("source", name),
        _ => format!("{TEMPLATED}{}", text::digest(&code.replace(char::is_whitespace, ""), 6)),
    }
}

/// It has two parts, so that it is never taken for a CTE of the same name.
pub fn relation(kind: &str, name: &str) -> String {
    format!("{kind}.{}", name.replace(|c: char| !c.is_alphanumeric(), "_"))
}

fn alias(config: &str) -> Option<String> {
    let setting =
        config.split([',', '(', ')']).find_map(|it| it.trim().strip_prefix("alias")?.trim().strip_prefix('='));
    setting.and_then(literal).map(str::to_owned)
}

/// The keys and values of every `config()` call, without quotes or white space.
pub fn config(template: &str) -> Vec<(String, String)> {
    let calls = pieces(template).into_iter().filter_map(|piece| match piece {
        Piece::Expression(code) => code.strip_prefix("config")?.trim_start().strip_prefix('(')?.strip_suffix(')'),
        _ => None,
    });
    let bare = |code: &str| code.replace(|c: char| c.is_whitespace() || c == '\'' || c == '"', "");
    let settings = calls.map(str::trim).flat_map(|call| {
        arguments(call.strip_prefix('{').and_then(|mapping| mapping.strip_suffix('}')).unwrap_or(call))
    });
    settings.filter_map(|it| it.split_once(['=', ':'])).map(|(key, value)| (bare(key), bare(value))).collect()
}

/// Splits at the commas outside strings and brackets.
fn arguments(code: &str) -> Vec<&str> {
    let (mut quote, mut is_escaped, mut depth) = (None, false, 0_u32);
    let is_separator = |c: char| {
        match (quote, c) {
            _ if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (Some(open), _) if open == c => quote = None,
            (None, '\'' | '"') => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == ',' && quote.is_none() && depth == 0
    };
    code.split(is_separator).collect()
}

pub fn defines_macro(template: &str) -> bool {
    let opens = |code: &str| matches!(code.split_whitespace().next(), Some("macro" | "materialization"));
    pieces(template).iter().any(|piece| matches!(piece, Piece::Tag(code) if opens(code)))
}

pub fn docs_blocks(markdown: &str) -> Vec<(String, String)> {
    let pieces = pieces(markdown);
    let block = |three: &[Piece]| match three {
        [Piece::Tag(open), Piece::Text(text), Piece::Tag("enddocs")] => {
            Some((open.strip_prefix("docs")?.trim().to_owned(), text.trim().replace("\r\n", "\n")))
        }
        _ => None,
    };
    pieces.windows(3).filter_map(block).collect()
}

/// Fills in each `{{ doc('x') }}`. `None` if a block is missing or any other Jinja is there.
pub fn resolve<'a>(description: &str, block: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    let mut text = String::new();
    for piece in pieces(description) {
        match piece {
            Piece::Text(plain) => text.push_str(plain),
            Piece::Expression(code) => {
                let arguments = code.strip_prefix("doc")?.trim_start().strip_prefix('(')?.strip_suffix(')')?;
                text.push_str(block(literals(arguments)?.last()?)?);
            }
            Piece::Tag(_) => return None,
        }
    }
    Some(text.trim().to_owned())
}
