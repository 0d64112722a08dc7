//! Reads Alembic's revisions without running Python.

mod module;
mod operations;
mod python;
mod upgrade;

use std::collections::HashMap;

use self::{
    module::Module,
    python::Token,
    upgrade::{Position, Upgrade},
};
use crate::{
    fact::Extracted,
    files::{self, File},
    sql::Dialect,
};

pub fn is_revision(file: &File) -> bool {
    let has_line = |start: &str| file.text.lines().any(|line| line.starts_with(start));
    let uses_op = file.text.contains(" op.") || file.text.contains("\top.");
    files::extension(&file.path) == "py"
        && has_line("def upgrade")
        && (has_line("down_revision") || uses_op)
}

pub fn read(files: &[&File], dialect: Dialect, extracted: &mut Extracted) {
    let mut parsed = Vec::new();
    for file in files {
        match python::lines(&file.text) {
            Ok(lines) => parsed.push((&*file.path, lines)),
            Err(reason) => extracted.doubt_file(&file.path, &file.text, reason),
        }
    }
    let modules: Vec<_> = parsed.iter().map(|(_, lines)| Module::of(lines)).collect();
    for at in running_order(&modules) {
        let module = &modules[at];
        // The template for several databases has one `upgrade_NAME` for each, which `upgrade` finds
        // by name.
        let mut names: Vec<_> = module
            .functions
            .keys()
            .filter(|name| name.starts_with("upgrade"))
            .collect();
        names.sort();
        if names.len() > 1 && calls_by_name(module) {
            names.remove(0);
        }
        let mut upgrade = Upgrade::new(parsed[at].0, module, dialect, extracted);
        for name in names {
            upgrade.function(name, Position::default());
        }
    }
}

fn calls_by_name(module: &Module) -> bool {
    match module.functions.get("upgrade") {
        Some([_, only]) => only.tokens[0].word() == Some("globals"),
        _ => false,
    }
}

/// Each revision after those that it follows. Their names are hashes, which say nothing of that.
fn running_order(modules: &[Module]) -> Vec<usize> {
    let ids = |at: usize, name: &str| {
        let tokens = modules[at]
            .constant(name)
            .map(|tokens| modules[at].value(tokens));
        tokens
            .into_iter()
            .flatten()
            .filter_map(|token| match token {
                Token::Text(id) => Some(id),
                _ => None,
            })
    };
    let positions: HashMap<_, _> = (0..modules.len())
        .flat_map(|at| ids(at, "revision").map(move |id| (id, at)))
        .collect();
    let parents = |at| {
        ids(at, "down_revision")
            .filter_map(|id| positions.get(id).copied())
            .collect()
    };
    files::inputs_first(modules.len(), parents)
}
