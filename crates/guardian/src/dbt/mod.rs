//! Reads a dbt project without running dbt: its property files, docs blocks and SQL models.

mod jinja;
mod properties;
mod settings;

use std::{cell::Cell, collections::HashMap};

use dataforge_domain::text;
use serde_json::Value;

pub use self::{properties::may_hold_properties, settings::unfollowed};
use super::{
    fact::{Doubt, Fact, Origin, Place, Reading, Says, Shape, Table},
    files::File,
    sql::{Dialect, select},
};

/// What one file of a project needs to know of the others.
#[derive(Default)]
struct Project {
    docs: HashMap<String, String>,
    /// How many bytes of those have been filled into descriptions.
    quoted: Cell<usize>,
    /// The table of each `source(source, table)`.
    sources: HashMap<(String, String), Table>,
    /// The table's name, for each model that is built under another.
    aliases: HashMap<String, String>,
}

pub fn read(
    markdown: &[&File],
    yaml: &[&File],
    models: &[&File],
    dialect: Dialect,
    reading: &mut Reading,
) {
    let docs = markdown
        .iter()
        .flat_map(|file| jinja::docs_blocks(&file.text))
        .collect();
    let mut project = Project {
        docs,
        ..Project::default()
    };
    let mut documents: Vec<(&File, Value)> = Vec::new();
    for file in yaml {
        match properties::parse(&file.text) {
            Ok(parsed) => documents.extend(parsed.into_iter().map(|document| (*file, document))),
            Err(error) => {
                // The same error may stand in two versions that differ after it.
                let doubt = Doubt::new(
                    &Place::file(&file.path),
                    &error,
                    "it cannot be read as YAML",
                );
                reading.doubts.push((doubt, text::digest(&file.text, 16)));
            }
        }
    }
    documents
        .iter()
        .for_each(|(_, document)| project.learn_names(document));
    let rendered: Vec<_> = models
        .iter()
        .map(|file| (*file, jinja::render(&file.text)))
        .collect();
    for file in models {
        let alias = jinja::config(&file.text)
            .into_iter()
            .find(|(key, _)| *key == "alias");
        let alias = alias.and_then(|(_, value)| jinja::literal(value));
        project
            .aliases
            .extend(alias.map(|alias| (model_name(file).to_owned(), alias.to_owned())));
    }

    let shapes = shapes(&rendered, dialect);
    for (file, model) in rendered {
        let (place, table) = (Place::file(&file.path), project.model(model_name(file)));
        let shape = shapes[&*file.path].clone();
        reading.statements.read += 1;
        reading.statements.understood += usize::from(shape.unknown.is_empty());
        reading.state(
            &place,
            &table,
            Fact::Defined {
                shape,
                replaces: true,
            },
        );
        for input in model.inputs {
            let upstream = match input {
                jinja::Input::Model(name) => project.model(&name),
                jinja::Input::Source(source, name) => project.source(source, name),
                jinja::Input::Computed(call) => {
                    reading.doubt(&place, &call, "what it reads is not known until dbt runs");
                    continue;
                }
            };
            reading.state(&place, &table, Fact::claim(None, Says::Reads(upstream)));
        }
    }
    for (file, document) in &documents {
        project.read_properties(&Place::file(&file.path), document, reading);
    }
}

/// By path. Inputs are worked out first, so that `select * from {{ ref('x') }}` has the columns of `x`.
fn shapes<'a>(models: &[(&'a File, jinja::Model)], dialect: Dialect) -> HashMap<&'a str, Shape> {
    let positions: HashMap<_, _> = models
        .iter()
        .enumerate()
        .map(|(at, (file, _))| (model_name(file), at))
        .collect();
    let (mut shapes, mut is_opened) = (HashMap::<&str, Shape>::new(), vec![false; models.len()]);
    let mut pending = Vec::from_iter(0..models.len());
    while let Some(at) = pending.pop() {
        let (file, model) = &models[at];
        let inputs = model.inputs.iter().filter_map(|input| match input {
            jinja::Input::Model(name) => positions.get_key_value(&**name),
            _ => None,
        });
        if !std::mem::replace(&mut is_opened[at], true) {
            pending.push(at);
            pending.extend(inputs.map(|(_, at)| *at).filter(|at| !is_opened[*at]));
        } else if !shapes.contains_key(&*file.path) {
            let known = inputs.filter_map(|(name, at)| {
                Some((
                    jinja::relation("ref", name),
                    shapes.get(&*models[*at].0.path)?.clone(),
                ))
            });
            let shape = shape(model, dialect, known.collect());
            shapes.insert(&file.path, shape);
        }
    }
    shapes
}

/// Where Jinja has a say in the columns, the shape changes whenever that Jinja does.
fn shape(model: &jinja::Model, dialect: Dialect, known: select::Known) -> Shape {
    let other = model
        .unconditional_sql
        .as_ref()
        .map(|sql| select::shape_of(sql, dialect, known.clone()));
    let mut shape = select::shape_of(&model.sql, dialect, known);
    let is_conditional = other.is_some_and(|other| {
        other.unknown != shape.unknown
            || !other
                .columns
                .iter()
                .map(|it| &it.name)
                .eq(shape.columns.iter().map(|it| &it.name))
    });
    let is_opaque =
        |part: &String| part.contains(select::TEMPLATED) || part.starts_with(select::UNPARSED);
    let follows_logic =
        is_conditional || !model.branches.is_empty() || shape.unknown.iter().any(is_opaque);
    shape.unknown.extend(model.branches.clone());
    if follows_logic && !model.logic.is_empty() {
        shape.unknown.push(format!(
            "{} ({})",
            Shape::LOGIC,
            text::digest(&model.logic, 6)
        ));
    }
    shape
}

fn model_name(file: &File) -> &str {
    let name = file.path.rsplit('/').next().unwrap_or_default();
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

impl Project {
    fn model(&self, name: &str) -> Table {
        Table {
            parts: vec![
                self.aliases
                    .get(name)
                    .map_or(name, String::as_str)
                    .to_owned(),
            ],
            origin: Origin::DbtModel,
        }
    }

    /// dbt takes a source's name for its schema unless told otherwise.
    fn source(&self, source: String, name: String) -> Table {
        let key = (source, name);
        let declared = self.sources.get(&key).cloned();
        declared.unwrap_or_else(|| Table {
            parts: vec![key.0, key.1],
            origin: Origin::DbtSource,
        })
    }
}
