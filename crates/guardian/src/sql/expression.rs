//! The name and type of an expression in a query, as far as its text gives them.

use dataforge_domain::text;
use sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
};

use crate::fact::Shape;

/// These give a value of their arguments' type.
const SELECTING: &[&str] = &[
    "coalesce",
    "nullif",
    "ifnull",
    "nvl",
    "min",
    "max",
    "any_value",
];
/// These are casts by another name.
#[rustfmt::skip]
const CONVERTING: &[(&str, &str)] = &[
    ("to_char", "VARCHAR"), ("to_varchar", "VARCHAR"), ("to_date", "DATE"), ("try_to_date", "DATE"),
    ("to_double", "DOUBLE"), ("to_boolean", "BOOLEAN"),
];
/// These give one type whatever their arguments are.
const COUNTING: &[&str] = &["count", "length", "datediff", "date_diff", "md5"];

pub fn own_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Identifier(ident) => Some(&ident.value),
        Expr::CompoundIdentifier(idents) => Some(&idents.last()?.value),
        Expr::Nested(inner) => own_name(inner),
        _ => None,
    }
}

/// The type of the cast that decides it. Where casts only have a say, it is a [`Shape::DERIVED`]
/// type, which changes when they do. Without any cast it is empty.
pub fn data_type(expr: &Expr, type_of_column: &dyn Fn(&str) -> String) -> String {
    let inner = |expr: &Expr| data_type(expr, type_of_column);
    match expr {
        Expr::Cast { data_type, .. }
        | Expr::Convert {
            data_type: Some(data_type),
            ..
        } => data_type.to_string(),
        Expr::Nested(expr) | Expr::UnaryOp { expr, .. } => inner(expr),
        Expr::BinaryOp {
            left,
            op:
                BinaryOperator::Plus
                | BinaryOperator::Minus
                | BinaryOperator::Multiply
                | BinaryOperator::Divide,
            right,
        } => derived(vec![inner(left), inner(right)]),
        Expr::Case {
            conditions,
            else_result,
            ..
        } => {
            let results = conditions
                .iter()
                .map(|when| &when.result)
                .chain(else_result.as_deref());
            common(results.map(inner).collect())
        }
        Expr::Function(function) => {
            let name = function.name.to_string().to_lowercase();
            match CONVERTING.iter().find(|(known, _)| *known == name) {
                Some((_, data_type)) => (*data_type).to_owned(),
                None if COUNTING.contains(&&*name) => String::new(),
                None if SELECTING.contains(&&*name) => {
                    common(arguments(function).map(inner).collect())
                }
                None => derived(arguments(function).map(inner).collect()),
            }
        }
        _ => own_name(expr).map(type_of_column).unwrap_or_default(),
    }
}

fn arguments(function: &Function) -> impl Iterator<Item = &Expr> {
    let arguments = match &function.args {
        FunctionArguments::List(list) => &list.args[..],
        _ => &[],
    };
    arguments.iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    })
}

/// The type of a value that is one of several.
fn common(types: Vec<String>) -> String {
    match &distinct(types)[..] {
        [only] => only.clone(),
        several => derived(several.to_vec()),
    }
}

/// The type of a value that is computed from several.
fn derived(types: Vec<String>) -> String {
    match &distinct(types)[..] {
        [] => String::new(),
        [only] if only.starts_with(Shape::DERIVED) => only.clone(),
        types => format!(
            "{}{}",
            Shape::DERIVED,
            text::digest(&types.join(",").to_lowercase(), 6)
        ),
    }
}

fn distinct(mut types: Vec<String>) -> Vec<String> {
    types.retain(|data_type| !data_type.is_empty());
    types.sort();
    types.dedup();
    types
}
