//! The columns that a query gives, as far as its text names them.

use std::collections::{HashMap, HashSet};

use dataforge_domain::{Column, schema::same_name, text};
use sqlparser::{
    ast::{
        ExcludeSelectItem, Expr, ObjectName, Query, Select, SelectItem,
        SelectItemQualifiedWildcardKind, SetExpr, TableAlias, TableFactor,
        WildcardAdditionalOptions,
    },
    parser::{Parser, ParserError, ParserOptions},
    tokenizer::{Token, Tokenizer},
};

use super::{
    dialect::Dialect,
    expression::{self, own_name},
};
use crate::fact::Shape;

/// Stands in a query's text for whatever a template would put there.
pub const TEMPLATED: &str = "__templated_";
/// Begins the one unknown part of a query that was not read.
const UNPARSED: &str = "a query that";
/// A chain of `*, *` doubles at every step.
const MOST_COLUMNS: usize = 20_000;
/// BigQuery allows the longest: 300 characters.
const LONGEST_NAME: usize = 1200;
/// Each step copies a column from one CTE to the next, or passes a CTE in looking for another.
const MOST_STEPS: usize = 500_000;
/// A syntax tree is as deep as a chain of operators is long, and is walked by recursion.
const MOST_TOKENS: usize = 200_000;
const LEAST_STACK: usize = 16 << 20;
const STACK_A_TOKEN: usize = 1200;
const CANNOT_BE_PARSED: &str = "cannot be parsed";

/// The CTEs and tables whose columns are known, by name.
pub type Known = Vec<(String, Shape)>;

struct Scope {
    known: Known,
    steps: usize,
    dialect: Dialect,
}

pub fn shape_of(sql: &str, dialect: Dialect, known: Known) -> Shape {
    match Tokenizer::new(dialect.grammar(), sql).tokenize() {
        Ok(tokens) => shape_of_tokens(tokens, dialect, known),
        Err(_) => unparsed(sql),
    }
}

pub fn shape_of_tokens(mut tokens: Vec<Token>, dialect: Dialect, known: Known) -> Shape {
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    let sql: String = tokens.iter().map(|token| format!("{token} ")).collect();
    if tokens.len() > MOST_TOKENS {
        return unread(&format!("has more than {MOST_TOKENS} tokens"), &sql);
    }
    let stack = LEAST_STACK + STACK_A_TOKEN * tokens.len();
    let read = move || {
        let parser = Parser::new(dialect.grammar())
            .with_options(ParserOptions::new().with_trailing_commas(true));
        let mut parser = parser.with_tokens(tokens);
        let query = parser.parse_query().map_err(|error| match error {
            ParserError::RecursionLimitExceeded => "is nested too deeply",
            _ => CANNOT_BE_PARSED,
        })?;
        // `WITH NO DATA` and the like may follow. Anything else means that the query was cut short.
        let next = parser.peek_token().token;
        let is_whole = matches!(next, Token::EOF | Token::SemiColon)
            || next.to_string().eq_ignore_ascii_case("with");
        let mut scope = Scope {
            known,
            steps: 0,
            dialect,
        };
        let shape = is_whole
            .then(|| of_query(&query, &mut scope))
            .ok_or(CANNOT_BE_PARSED)?;
        if scope.steps > MOST_STEPS {
            Err("has too many columns")
        } else {
            Ok(shape)
        }
    };
    let reader = std::thread::Builder::new().stack_size(stack).spawn(read);
    let outcome = reader
        .ok()
        .and_then(|reader| reader.join().ok())
        .unwrap_or(Err(CANNOT_BE_PARSED));
    outcome.unwrap_or_else(|why| unread(why, &sql))
}

/// Whether an unknown part of a shape comes from a template, or from a query that was not read.
pub fn is_opaque(part: &str) -> bool {
    part.contains(TEMPLATED) || part.starts_with(UNPARSED)
}

fn unparsed(sql: &str) -> Shape {
    unread(CANNOT_BE_PARSED, sql)
}

/// The digest shows whether two versions of it differ.
fn unread(why: &str, sql: &str) -> Shape {
    Shape::unknown(format!("{UNPARSED} {why} ({})", text::digest(sql, 6)))
}

/// A part that names no columns, kept short since every `*` over it makes a copy.
fn part(sql: impl ToString) -> String {
    let sql = sql.to_string();
    match sql.len() {
        ..=120 => sql,
        _ if sql.contains(TEMPLATED) => format!("{TEMPLATED}{}", text::digest(&sql, 6)),
        _ => format!("{} ({})", text::shorten(&sql, 60), text::digest(&sql, 6)),
    }
}

fn of_query(query: &Query, scope: &mut Scope) -> Shape {
    let outer = scope.known.len();
    for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
        let shape = aliased(of_query(&cte.query, scope), Some(&cte.alias));
        scope.known.push((cte.alias.name.value.clone(), shape));
    }
    let mut body = &*query.body;
    while let SetExpr::SetOperation { left, .. } = body {
        body = left;
    }
    let shape = match body {
        _ if !query.pipe_operators.is_empty() => unparsed(&query.to_string()),
        SetExpr::Select(select) => of_select(select, scope),
        SetExpr::Query(inner) => of_query(inner, scope),
        other => unparsed(&other.to_string()),
    };
    scope.known.truncate(outer);
    shape
}

fn of_select(select: &Select, scope: &mut Scope) -> Shape {
    let factors = select.from.iter().flat_map(|from| {
        [&from.relation]
            .into_iter()
            .chain(from.joins.iter().map(|join| &join.relation))
    });
    let inputs: Vec<_> = factors.map(|factor| of_factor(factor, scope)).collect();
    let cast = inputs
        .iter()
        .flat_map(|(_, input)| &input.columns)
        .filter(|column| !column.data_type.is_empty());
    let types: HashMap<_, _> = cast
        .map(|column| (column.name.to_lowercase(), &column.data_type))
        .collect();
    let type_of_column = |name: &str| {
        types
            .get(&name.to_lowercase())
            .copied()
            .cloned()
            .unwrap_or_default()
    };
    let type_of = |expr: &Expr| bounded(expression::data_type(expr, &type_of_column));
    let mut shape = Shape::default();
    for item in &select.projection {
        if matches!(
            item,
            SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)
        ) {
            scope.steps += inputs.len();
        }
        match item {
            SelectItem::ExprWithAlias { expr, alias } => {
                shape.name(&alias.value, expr, type_of(expr))
            }
            SelectItem::UnnamedExpr(expr) => {
                match own_name(expr).or_else(|| cast_name(expr, scope.dialect)) {
                    Some(name) => shape.name(name, expr, type_of(expr)),
                    None => shape.unknown.push(part(expr)),
                }
            }
            SelectItem::Wildcard(options) => inputs
                .iter()
                .for_each(|(_, input)| shape.spread(input, options, &type_of)),
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(name),
                options,
            ) => {
                match inputs
                    .iter()
                    .find(|(alias, _)| same_name(alias, last_part(name)))
                {
                    Some((_, input)) => shape.spread(input, options, &type_of),
                    None => shape.unknown.push(part(item)),
                }
            }
            other => shape.unknown.push(part(other)),
        }
        if shape.width() > MOST_COLUMNS || scope.steps > MOST_STEPS {
            scope.steps = MOST_STEPS + 1;
            break;
        }
    }
    shape
}

fn of_factor(factor: &TableFactor, scope: &mut Scope) -> (String, Shape) {
    let (name, alias, shape) = match factor {
        TableFactor::Table { name, alias, .. } => {
            let whole = if name.0.len() == 1 {
                last_part(name).to_owned()
            } else {
                name.to_string()
            };
            let known = if scope.steps > MOST_STEPS {
                &[][..]
            } else {
                &scope.known
            };
            let cte = known.iter().rfind(|(known, _)| same_name(known, &whole));
            let shape = cte.map_or_else(
                || Shape::unknown(part(format!("{name}.*"))),
                |(_, shape)| shape.clone(),
            );
            scope.steps += known.len() + shape.width();
            (last_part(name), alias.as_ref(), shape)
        }
        TableFactor::Derived {
            subquery, alias, ..
        } => ("", alias.as_ref(), of_query(subquery, scope)),
        other => ("", None, Shape::unknown(part(format!("{other}.*")))),
    };
    (
        alias.map_or(name, |alias| &alias.name.value).to_owned(),
        aliased(shape, alias),
    )
}

/// `t (a, b)` names the columns anew.
fn aliased(shape: Shape, alias: Option<&TableAlias>) -> Shape {
    match alias.filter(|alias| !alias.columns.is_empty()) {
        Some(alias) => Shape {
            columns: alias
                .columns
                .iter()
                .map(|column| Column::new(&column.name.value, ""))
                .collect(),
            unknown: Vec::new(),
        },
        None => shape,
    }
}

fn last_part(name: &ObjectName) -> &str {
    name.0
        .last()
        .and_then(|part| part.as_ident())
        .map_or("", |ident| &ident.value)
}

/// PostgreSQL names a cast after the column in it.
fn cast_name(expr: &Expr, dialect: Dialect) -> Option<&str> {
    match expr {
        Expr::Cast { expr, .. } if dialect == Dialect::Postgres => own_name(expr),
        _ => None,
    }
}

/// A type that is short enough to copy with every `*`, and that holds no template.
fn bounded(data_type: String) -> String {
    match data_type.len() > LONGEST_NAME || data_type.contains(TEMPLATED) {
        true => format!("{}{}", Shape::DERIVED, text::digest(&data_type, 6)),
        false => data_type,
    }
}

impl Shape {
    fn width(&self) -> usize {
        self.columns.len() + self.unknown.len()
    }

    fn name(&mut self, name: &str, expr: &Expr, data_type: String) {
        if name.contains(TEMPLATED) || name.len() > LONGEST_NAME {
            return self.unknown.push(part(name));
        }
        // Two constants that are equal say nothing of being one column.
        let description = (!matches!(expr, Expr::Value(_)))
            .then(|| text::digest(&expr.to_string().to_lowercase(), 16));
        self.columns.push(Column {
            description,
            ..Column::new(name, &data_type)
        });
    }

    fn spread(
        &mut self,
        input: &Shape,
        options: &WildcardAdditionalOptions,
        type_of: &dyn Fn(&Expr) -> String,
    ) {
        if options.opt_ilike.is_some() || options.opt_rename.is_some() {
            return self.unknown.push(part(format!("*{options}")));
        }
        let mut left_out: Vec<&str> = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => vec![last_part(name)],
            Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(last_part).collect(),
            None => Vec::new(),
        };
        let excepted = options.opt_except.iter().flat_map(|except| {
            [&except.first_element]
                .into_iter()
                .chain(&except.additional_elements)
        });
        left_out.extend(excepted.map(|ident| &*ident.value));
        for replaced in options.opt_replace.iter().flat_map(|list| &list.items) {
            left_out.push(&replaced.column_name.value);
            self.name(
                &replaced.column_name.value,
                &replaced.expr,
                type_of(&replaced.expr),
            );
        }
        let left_out: HashSet<_> = left_out.into_iter().map(str::to_lowercase).collect();
        let kept = input
            .columns
            .iter()
            .filter(|column| !left_out.contains(&column.name.to_lowercase()));
        self.columns.extend(kept.cloned());
        let options = part(WildcardAdditionalOptions {
            opt_replace: None,
            ..options.clone()
        });
        self.unknown.extend(
            input
                .unknown
                .iter()
                .map(|inner| part(format!("{inner}{options}"))),
        );
    }
}
