//! Walks a revision's `upgrade` function, and the functions of its file that it uses. Nothing is
//! run: every branch counts, and a call whose effect is not plain is listed as not understood.

use std::collections::{HashMap, HashSet};

use super::{
    module::Module,
    operations::{COMPUTED, Operation},
    python::{Call, Line, Token, unqualified},
};
use crate::{
    fact::{Cited, Extracted, Place, Table, Unclear},
    sql::{self, Dialect},
};

const BRANCHES: &[&str] = &[
    "if", "elif", "else", "for", "while", "try", "except", "match",
];
/// SQLAlchemy's builders of statements that change only rows.
const ROW_STATEMENTS: &[&str] = &["select", "insert", "update", "delete"];
/// Methods that Alembic's operations share with nothing harmless, and SQLAlchemy's for dropping.
#[rustfmt::skip]
const DESTRUCTIVE: &[&str] = &[
    "drop_column", "alter_column", "drop_table", "rename_table", "batch_alter_table", "drop_all",
    "drop", "getattr", "exec", "eval", "",
];
#[rustfmt::skip]
const DATABASE_WORDS: &[&str] = &[
    "op", "batch", "bind", "conn", "connection", "session", "engine", "drop", "alter", "rename",
    "remove", "migrate", "upgrade",
];
/// Functions are followed by recursion.
const DEEPEST_CALL: usize = 20;
/// A constant may be run any number of times, so the SQL of one file is counted as it is read.
const MOST_SQL_BYTES: usize = 16 << 20;

pub struct Upgrade<'a, 'm> {
    path: &'a str,
    module: &'m Module<'a>,
    dialect: Dialect,
    extracted: &'m mut Extracted,
    /// The table of each name that a `with op.batch_alter_table(…) as NAME` has bound.
    batches: HashMap<&'a str, Result<Table, Unclear>>,
    visited: HashSet<&'a str>,
    sql_bytes: usize,
}

/// Where in the file a call stands.
#[derive(Clone, Copy, Default)]
pub struct Position {
    line: u64,
    is_conditional: bool,
    /// It is a part of a value that is assigned, tested or passed on.
    is_in_value: bool,
    depth: usize,
}

impl<'a, 'm> Upgrade<'a, 'm> {
    pub fn new(
        path: &'a str,
        module: &'m Module<'a>,
        dialect: Dialect,
        extracted: &'m mut Extracted,
    ) -> Self {
        Self {
            path,
            module,
            dialect,
            extracted,
            batches: HashMap::new(),
            visited: HashSet::new(),
            sql_bytes: 0,
        }
    }

    /// Reads a function of the file, unless it has been read.
    pub fn function(&mut self, name: &'a str, from: Position) {
        let Some(lines) = self
            .module
            .functions
            .get(name)
            .filter(|_| self.visited.insert(name))
        else {
            return;
        };
        let caller = self.module.scope.replace(name);
        let mut branch_indent = None;
        for line in *lines {
            branch_indent.take_if(|indent| line.indent <= *indent);
            if line.tokens[0]
                .word()
                .is_some_and(|word| BRANCHES.contains(&word))
            {
                branch_indent.get_or_insert(line.indent);
            }
            let is_conditional = from.is_conditional || branch_indent.is_some();
            self.line(
                line,
                Position {
                    line: line.number,
                    is_conditional,
                    is_in_value: false,
                    depth: from.depth + 1,
                },
            );
        }
        self.module.scope.set(caller);
    }

    fn line(&mut self, line: &'a Line, position: Position) {
        let tokens = match &line.tokens[..] {
            [Token::Word(keyword), _, rest @ ..] if keyword == "def" || keyword == "class" => {
                &rest[rest.len().min(1)..]
            }
            tokens => tokens,
        };
        let is_test = matches!(
            tokens.first().and_then(Token::word),
            Some("if" | "elif" | "for" | "while")
        );
        let is_in_value = is_test || tokens.contains(&Token::Sign('='));
        self.expression(
            tokens,
            Position {
                is_in_value,
                ..position
            },
        );
    }

    fn expression(&mut self, tokens: &'a [Token], position: Position) {
        for (at, token) in tokens.iter().enumerate() {
            let call = Call::ending(&tokens[..=at]);
            let is_attribute = at > 0 && tokens[at - 1] == Token::Sign('.');
            match (token, call) {
                (_, Some(call)) => self.call(&call, &tokens[at + 1..], position),
                (Token::Group(_, inside), None) => self.expression(inside, position),
                (Token::Word(name), _)
                    if !is_attribute && self.module.functions.contains_key(&**name) =>
                {
                    match position.depth < DEEPEST_CALL {
                        true => self.function(name, position),
                        false => self.doubt(position, name, "its calls are nested too deeply"),
                    }
                }
                _ => {}
            }
        }
    }

    /// `after` is the rest of the line.
    fn call(&mut self, call: &Call<'a>, after: &'a [Token], position: Position) {
        let batch = self.batches.get(call.name[0]);
        let is_operation =
            call.name.len() == 2 && (call.name[0] == self.module.op || batch.is_some());
        let operation = Operation {
            module: self.module,
            call,
            batch,
        };
        let outcome = match (call.method(), after) {
            ("execute" | "exec_driver_sql" | "executemany", _) => self.execute(call, position),
            ("batch_alter_table", [_, Token::Word(name), ..]) if is_operation => {
                let table = operation.table();
                self.batches.insert(name, table);
                Ok(())
            }
            _ if is_operation => operation.facts().map(|facts| {
                let place = Place::line(self.path, position.line);
                let cite = |value| Cited {
                    value,
                    place: place.clone(),
                    is_conditional: position.is_conditional,
                };
                self.extracted.facts.extend(facts.into_iter().map(cite));
            }),
            ("drop", _) if self.is_enum(call.name[0]) => Ok(()),
            (method, _) if DESTRUCTIVE.contains(&method) || self.may_migrate(call, position) => {
                Err("what it does is not known until it runs")
            }
            _ => {
                return self.expression(
                    call.inside,
                    Position {
                        is_in_value: true,
                        ..position
                    },
                );
            }
        };
        self.extracted.statements.count(outcome.is_ok());
        if let Err(reason) = outcome {
            let text = format!("{}({})", call.name.join("."), unqualified(call.inside));
            self.doubt(position, &text, reason);
        }
    }

    /// Another module's function is taken to compute a value if its result is used, unless it is
    /// given the database or its name says otherwise.
    fn may_migrate(&self, call: &Call, position: Position) -> bool {
        let words = format!("{} {}", call.method(), unqualified(call.inside)).to_lowercase();
        let mut words = words.split(|c: char| !c.is_alphanumeric());
        self.module.foreign.contains(call.name[0])
            && (!position.is_in_value || words.any(|word| DATABASE_WORDS.contains(&word)))
    }

    fn execute(&mut self, call: &Call<'a>, position: Position) -> Result<(), Unclear> {
        let statement = call.argument(0, "sqltext").ok_or(COMPUTED)?;
        if let Some(sql) = self.module.template(statement) {
            self.sql_bytes += sql.len();
            (self.sql_bytes <= MOST_SQL_BYTES)
                .then_some(())
                .ok_or("the file runs more than 16 MB of SQL")?;
            let place = Place::line(self.path, position.line);
            let first = self.extracted.facts.len();
            sql::read(&place, &sql, self.dialect, self.extracted);
            for fact in &mut self.extracted.facts[first..] {
                fact.is_conditional |= position.is_conditional;
            }
            return Ok(());
        }
        let builds_rows = |pair: &[Token]| match pair {
            [Token::Word(name), Token::Group('(', _)] => ROW_STATEMENTS.contains(&&**name),
            _ => false,
        };
        match self.module.value(statement).windows(2).any(builds_rows) {
            true => Ok(()),
            false => Err("its SQL is not known until it runs"),
        }
    }

    /// Whether `name` is a PostgreSQL enum, which no column can be using when it is dropped.
    fn is_enum(&self, name: &str) -> bool {
        let call = self.module.constant(name).and_then(Call::of);
        call.is_some_and(|call| call.method().eq_ignore_ascii_case("enum"))
    }

    fn doubt(&mut self, position: Position, text: &str, reason: Unclear) {
        self.extracted
            .doubt(&Place::line(self.path, position.line), text, reason);
    }
}
