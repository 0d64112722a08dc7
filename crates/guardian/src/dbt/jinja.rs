//! Turns a dbt template into SQL that can be parsed. Nothing in it is evaluated: a
//! template engine would need the project's macros, variables and warehouse.

use std::collections::HashSet;

use dataforge_domain::text;

use crate::sql::select::TEMPLATED;

#[derive(Default)]
pub struct Model {
    pub sql: String,
    pub inputs: Vec<Input>,
    /// The same without what stands under an `if`, when anything does.
    pub unconditional_sql: Option<String>,
    /// A mark for each `else` branch left out that could hold columns.
    pub branches: Vec<String>,
    /// The conditions, loops and variables, which the SQL does not show.
    pub logic: String,
}

#[derive(Clone, PartialEq, Eq, Hash)]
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

/// The characters outside strings and brackets, with their positions. A hook in `config()` is a
/// string that holds a template of its own, and two mappings may end in `}}`.
fn outermost(code: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut quote, mut is_escaped, mut depth) = (None, false, 0_u32);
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
fn calls<'a>(code: &'a str, function: &'a str) -> impl Iterator<Item = &'a str> {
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

/// The positional arguments, if each is a plain string.
fn literals(arguments: &str) -> Option<Vec<&str>> {
    arguments
        .split(',')
        .filter(|it| !it.contains('=') && !it.trim().is_empty())
        .map(literal)
        .collect()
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
    let (mut model, mut seen, mut blocks) = (Model::default(), HashSet::new(), Vec::<Block>::new());
    let (mut left_out, mut unconditional) = (String::new(), String::new());
    for piece in pieces(template) {
        if let Piece::Expression(code) | Piece::Tag(code) = piece {
            model.inputs.extend(
                inputs(code)
                    .into_iter()
                    .filter(|input| seen.insert(input.clone())),
            );
        }
        let (block, written) = (
            blocks.last().copied().unwrap_or(Block::Always),
            model.sql.len(),
        );
        match (piece, block) {
            (Piece::Tag(code), _) => {
                model.logic.extend(code.split_whitespace());
                follow_tag(code, &mut blocks);
            }
            (Piece::Expression(code), _) if arguments_of(code, "config").is_some() => {}
            (Piece::Text(code) | Piece::Expression(code), Block::Otherwise) => {
                left_out.push_str(code.trim())
            }
            (Piece::Text(code) | Piece::Expression(code), Block::Silent) => {
                model.logic.extend(code.split_whitespace())
            }
            (Piece::Text(sql), _) => model.sql.push_str(sql),
            (Piece::Expression(code), _) => {
                model.sql.push_str(if opens_cte(&model.sql) {
                    "select * from "
                } else {
                    ""
                });
                model.sql.push_str(&stand_in(code));
            }
        }
        if block == Block::Always {
            unconditional.push_str(&model.sql[written..]);
        }
    }
    model.unconditional_sql = Some(unconditional).filter(|sql| sql.len() < model.sql.len());
    model.branches.extend(
        (!left_out.is_empty())
            .then(|| format!("an `else` branch ({})", text::digest(&left_out, 6))),
    );
    model
}

fn opens_cte(sql: &str) -> bool {
    let before = sql
        .trim_end()
        .strip_suffix('(')
        .map(str::trim_end)
        .unwrap_or_default();
    let before = before
        .strip_suffix(['s', 'S'])
        .and_then(|it| it.strip_suffix(['a', 'A']));
    before.is_some_and(|it| it.ends_with(char::is_whitespace))
}

#[derive(Clone, Copy, PartialEq)]
enum Block {
    Always,
    FirstBranch,
    Otherwise,
    Silent,
}

fn follow_tag(code: &str, blocks: &mut Vec<Block>) {
    let outer = blocks.last().copied().unwrap_or(Block::Always);
    match code
        .split(|c: char| !c.is_alphabetic())
        .next()
        .unwrap_or_default()
    {
        "if" if outer == Block::Always => blocks.push(Block::FirstBranch),
        "if" | "for" => blocks.push(outer),
        "set" if code.contains('=') => {}
        "set" | "call" | "macro" => blocks.push(Block::Silent),
        "else" | "elif" if matches!(outer, Block::Always | Block::FirstBranch) => {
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
        _ => format!(
            "{TEMPLATED}{}",
            text::digest(&code.replace(char::is_whitespace, ""), 6)
        ),
    }
}

/// It has two parts, so that it is never taken for a CTE of the same name.
pub fn relation(kind: &str, name: &str) -> String {
    format!(
        "{kind}.{}",
        name.replace(|c: char| !c.is_alphanumeric(), "_")
    )
}

/// If `code` is one call of `function`.
fn arguments_of<'a>(code: &'a str, function: &str) -> Option<&'a str> {
    Some(
        code.strip_prefix(function)?
            .trim_start()
            .strip_prefix('(')?
            .strip_suffix(')')?
            .trim(),
    )
}

/// The keys of every `config()` call, with their values as written.
pub fn config(template: &str) -> Vec<(&str, &str)> {
    let mut settings = Vec::new();
    for piece in pieces(template) {
        let Piece::Expression(code) = piece else {
            continue;
        };
        let Some(call) = arguments_of(code, "config") else {
            continue;
        };
        let call = call
            .strip_prefix('{')
            .and_then(|mapping| mapping.strip_suffix('}'))
            .unwrap_or(call);
        let mut start = 0;
        for end in outermost(call)
            .filter(|(_, c)| *c == ',')
            .map(|(at, _)| at)
            .chain([call.len()])
        {
            let pair = call[start..end].split_once(['=', ':']);
            settings.extend(
                pair.map(|(key, value)| (literal(key).unwrap_or(key.trim()), value.trim())),
            );
            start = end + 1;
        }
    }
    settings
}

pub fn defines_macro(template: &str) -> bool {
    let opens = |code: &str| {
        matches!(
            code.split_whitespace().next(),
            Some("macro" | "materialization")
        )
    };
    pieces(template)
        .iter()
        .any(|piece| matches!(piece, Piece::Tag(code) if opens(code)))
}

pub fn docs_blocks(markdown: &str) -> Vec<(String, String)> {
    let pieces = pieces(markdown);
    let block = |three: &[Piece]| match three {
        [Piece::Tag(open), Piece::Text(text), Piece::Tag("enddocs")] => Some((
            open.strip_prefix("docs")?.trim().to_owned(),
            text.trim().to_owned(),
        )),
        _ => None,
    };
    pieces.windows(3).filter_map(block).collect()
}

/// Fills in each `{{ doc('x') }}`. `None` if a block is missing or any other Jinja is there.
pub fn resolve<'a>(
    description: &str,
    mut block: impl FnMut(&str) -> Option<&'a str>,
) -> Option<String> {
    let mut text = String::new();
    for piece in pieces(description) {
        match piece {
            Piece::Text(plain) => text.push_str(plain),
            Piece::Expression(code) => {
                text.push_str(block(literals(arguments_of(code, "doc")?)?.last()?)?)
            }
            Piece::Tag(_) => return None,
        }
    }
    Some(text.trim().to_owned())
}
