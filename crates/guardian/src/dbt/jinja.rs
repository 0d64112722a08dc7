//! Turns a dbt template into SQL that can be parsed. Nothing in it is evaluated: a
//! template engine would need the project's macros, variables and warehouse.

use std::collections::HashSet;

use dataforge_domain::text;

pub use super::syntax::literal;
use super::syntax::{Piece, calls, outermost, pieces};
use crate::{files, sql::select::TEMPLATED};

/// dbt's own macros that stand for a type.
const TYPE_MACROS: &[(&str, &str)] = &[
    ("type_string()", "TEXT"),
    ("type_int()", "INTEGER"),
    ("type_bigint()", "BIGINT"),
    ("type_float()", "FLOAT"),
    ("type_numeric()", "NUMERIC(28,6)"),
    ("type_boolean()", "BOOLEAN"),
    ("type_timestamp()", "TIMESTAMP"),
];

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
    /// A name, and perhaps a version.
    Model(String, Option<String>),
    Source(String, String),
    Computed(String),
}

/// The positional arguments, if each is a plain string.
fn literals(arguments: &str) -> Option<Vec<&str>> {
    arguments
        .split(',')
        .filter(|argument| !argument.contains('=') && !argument.trim().is_empty())
        .map(literal)
        .collect()
}

/// The `v=2` or `version='2'` of a `ref()`.
fn version(arguments: &str) -> Option<String> {
    let mut pairs = arguments
        .split(',')
        .filter_map(|argument| argument.split_once('='));
    let (_, value) = pairs.find(|(key, _)| ["v", "version"].contains(&key.trim()))?;
    Some(literal(value).unwrap_or(value.trim()).to_owned())
}

fn inputs(code: &str) -> Vec<Input> {
    let models = calls(code, "ref").map(|arguments| match literals(arguments).as_deref() {
        Some([.., name]) => Input::Model((*name).to_owned(), version(arguments)),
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
    let mut seen = HashSet::new();
    let mut blocks = Vec::<Block>::new();
    let mut left_out = String::new();
    let mut unconditional = String::new();
    for piece in pieces(template) {
        if let Piece::Expression(code) | Piece::Tag(code) = piece {
            model.inputs.extend(
                inputs(code)
                    .into_iter()
                    .filter(|input| seen.insert(input.clone())),
            );
        }
        let block = blocks.last().copied().unwrap_or(Block::Always);
        let written = model.sql.len();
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
        .and_then(|text| text.strip_suffix(['a', 'A']));
    before.is_some_and(|text| text.ends_with(char::is_whitespace))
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
    let relation = match &inputs(code)[..] {
        [only] if is_relation => only.relation(),
        _ => None,
    };
    let squeezed = code.replace(char::is_whitespace, "");
    let call = squeezed
        .trim_start_matches("dbt.")
        .trim_start_matches("dbt_utils.");
    let data_type = TYPE_MACROS.iter().find(|(name, _)| *name == call);
    relation
        .or(data_type.map(|(_, data_type)| (*data_type).to_owned()))
        .unwrap_or_else(|| format!("{TEMPLATED}{}", text::digest(&squeezed, 6)))
}

impl Input {
    /// Its name in the SQL. That has two parts, so that it is never taken for a CTE.
    pub fn relation(&self) -> Option<String> {
        let (kind, name) = match self {
            Self::Model(name, None) => ("ref", name.clone()),
            Self::Model(name, Some(version)) => ("ref", format!("{name}_v{version}")),
            Self::Source(_, name) => ("source", name.clone()),
            Self::Computed(_) => return None,
        };
        Some(format!(
            "{kind}.{}",
            name.replace(|c: char| !c.is_alphanumeric(), "_")
        ))
    }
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

/// The name of each macro, with its words and signs but not its comments and spacing. Every custom
/// materialization is called `materialization`.
pub fn macros(template: &str) -> Vec<(&str, String)> {
    let mut macros: Vec<(&str, String)> = Vec::new();
    for piece in pieces(template) {
        let (Piece::Text(code) | Piece::Expression(code) | Piece::Tag(code)) = piece;
        let mut words = files::words(code).filter(|_| matches!(piece, Piece::Tag(_)));
        let name = match words.next() {
            Some("macro") => words.next(),
            keyword => keyword.filter(|keyword| *keyword == "materialization"),
        };
        macros.extend(name.map(|name| (name, String::new())));
        if let Some((_, body)) = macros.last_mut() {
            let lines = code
                .lines()
                .filter(|line| !line.trim_start().starts_with("--"));
            body.extend(
                lines
                    .flat_map(str::split_whitespace)
                    .flat_map(|word| [word, " "]),
            );
        }
    }
    macros
}

pub fn snapshots(template: &str) -> Vec<&str> {
    let name = |piece| match piece {
        Piece::Tag(code) => Some(code.strip_prefix("snapshot ")?.trim()),
        _ => None,
    };
    pieces(template).into_iter().filter_map(name).collect()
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
