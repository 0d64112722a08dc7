//! The top level of a revision's file: its functions, constants and imports.

use std::{
    cell::Cell,
    collections::{HashMap, HashSet},
};

use super::python::{Call, Line, Token, items};
use crate::sql::fill_placeholders;

/// Calling into these changes no table, apart from the methods that `upgrade` looks for.
#[rustfmt::skip]
const HARMLESS_MODULES: &[&str] = &[
    "alembic", "sqlalchemy", "sqlmodel", "collections", "datetime", "decimal", "enum", "functools",
    "hashlib", "itertools", "json", "logging", "math", "random", "re", "secrets", "textwrap",
    "time", "typing", "uuid", "warnings",
];

#[derive(Default)]
pub struct Module<'a> {
    /// The body of each function and class.
    pub functions: HashMap<&'a str, &'a [Line]>,
    /// By function and name, the value of each name that is set there exactly once.
    constants: HashMap<(&'a str, &'a str), Option<&'a [Token]>>,
    /// The function that is being read. Empty at the top level.
    pub scope: Cell<&'a str>,
    /// Names from other modules, which may do anything when they are called.
    pub foreign: HashSet<&'a str>,
    /// What the file calls Alembic's `op`.
    pub op: &'a str,
}

impl<'a> Module<'a> {
    pub fn of(lines: &'a [Line]) -> Self {
        let mut module = Self {
            op: "op",
            ..Self::default()
        };
        for (at, line) in lines.iter().enumerate() {
            if line.indent == 0 {
                module.scope.set("");
            }
            match &line.tokens[..] {
                [Token::Word(keyword), Token::Word(name), rest @ ..]
                    if ["def", "class"].contains(&&**keyword) =>
                {
                    if line.indent == 0 {
                        module.scope.set(name);
                        let body = lines[at + 1..].iter().take_while(|line| line.indent > 0);
                        module
                            .functions
                            .insert(name, &lines[at..=at + body.count()]);
                    }
                    module.rebind_all(rest);
                }
                [Token::Word(keyword), rest @ ..] if ["from", "import"].contains(&&**keyword) => {
                    module.import(rest);
                }
                [Token::Word(keyword), rest @ ..] if keyword == "for" => {
                    let end = rest.iter().position(|token| token.word() == Some("in"));
                    module.rebind_all(&rest[..end.unwrap_or(0)]);
                }
                tokens => module.assign(tokens),
            }
        }
        module.scope.set("");
        module
    }

    fn assign(&mut self, tokens: &'a [Token]) {
        let Some(at) = tokens.iter().position(|token| *token == Token::Sign('=')) else {
            return;
        };
        match &tokens[..at] {
            _ if tokens.get(at + 1) == Some(&Token::Sign('=')) => {}
            [Token::Word(name)] | [Token::Word(name), Token::Sign(':'), ..] => {
                let key = (self.scope.get(), &**name);
                let is_first = !self.constants.contains_key(&key);
                self.constants
                    .insert(key, is_first.then_some(&tokens[at + 1..]));
            }
            [Token::Word(keyword), ..] if ["if", "elif", "while"].contains(&&**keyword) => {}
            targets => self.rebind_all(targets),
        }
    }

    /// Marks each name in `tokens` as one whose value is not known.
    fn rebind_all(&mut self, tokens: &'a [Token]) {
        for token in tokens {
            match token {
                Token::Word(name) => drop(self.constants.insert((self.scope.get(), name), None)),
                Token::Group(_, inside) => self.rebind_all(inside),
                _ => {}
            }
        }
    }

    /// `tokens` follow `from` or `import`.
    fn import(&mut self, tokens: &'a [Token]) {
        let keyword = tokens
            .iter()
            .position(|token| token.word() == Some("import"));
        let names = match &tokens[keyword.map_or(0, |at| at + 1)..] {
            [Token::Group(_, inside)] => inside,
            names => names,
        };
        for item in items(names) {
            let origin = if keyword.is_some() {
                &tokens[0]
            } else {
                &item[0]
            };
            let is_renamed = item.iter().any(|token| token.word() == Some("as"));
            let Some(name) = item[if is_renamed { item.len() - 1 } else { 0 }].word() else {
                continue;
            };
            match origin.word() {
                Some("alembic") if item[0].word() == Some("op") => self.op = name,
                // A bare `drop_column` would not be known for what it is.
                Some("alembic")
                    if keyword.is_some_and(|at| tokens[at - 1].word() == Some("op")) =>
                {
                    self.foreign.insert(name);
                }
                Some(origin) if HARMLESS_MODULES.contains(&origin) => {}
                _ => drop(self.foreign.insert(name)),
            }
        }
    }

    /// A constant's value in place of its name, and an expression without its brackets.
    pub fn value(&self, tokens: &'a [Token]) -> &'a [Token] {
        let value = match tokens {
            [Token::Word(name)] => self.constant(name).unwrap_or(tokens),
            _ => tokens,
        };
        match value {
            [Token::Group('(', inside)] => inside,
            _ => value,
        }
    }

    pub fn constant(&self, name: &str) -> Option<&'a [Token]> {
        let constants: &HashMap<(&str, &str), Option<&'a [Token]>> = &self.constants;
        *constants
            .get(&(self.scope.get(), name))
            .or_else(|| constants.get(&("", name)))?
    }

    /// A string, with the constants filled into it. Other fields of an f-string stay as `${…}`.
    pub fn template(&self, tokens: &'a [Token]) -> Option<String> {
        let mut tokens = self.value(tokens);
        // These pass a string through, as in `sa.text("…").bindparams(…)`.
        for _ in 0..4 {
            let end = tokens
                .iter()
                .position(|token| matches!(token, Token::Group(..)));
            match end.and_then(|end| Call::of(&tokens[..=end])) {
                Some(call) if ["text", "DDL", "dedent", "f"].contains(&call.method()) => {
                    tokens = self.value(call.positional().next()?);
                }
                _ => break,
            }
        }
        let [Token::Text(text)] = tokens else {
            return None;
        };
        Some(fill_placeholders(text, |name| {
            match self.constant(name)? {
                [Token::Text(value)] => Some(value),
                _ => None,
            }
        }))
    }

    /// A string that is known in full.
    pub fn string(&self, tokens: &'a [Token]) -> Option<String> {
        self.template(tokens).filter(|text| !text.contains("${"))
    }
}
