//! The columns and inputs of what a project builds.

use std::collections::HashMap;

use dataforge_domain::{Column, text};
use serde_json::Value;

use super::{
    jinja::{self, Input},
    layout::Role,
    project::{Node, Project},
    properties::{built, entries},
};
use crate::{
    fact::{Doubt, Extracted, Fact, Place, Says, Shape},
    files::{self, File, Format},
    sql::{Dialect, select},
    yaml,
};

pub fn read(project: &Project, dialect: Dialect, extracted: &mut Extracted) {
    let render = |node: &Node| match node.file {
        Some((file, Role::Model | Role::Snapshot)) if file.is(Format::Sql) => {
            jinja::render(&file.text)
        }
        _ => jinja::Model::default(),
    };
    let rendered: Vec<_> = project.nodes.iter().map(render).collect();
    let shapes = shapes(project, &rendered, dialect);
    let contracts = contracts(project);
    for ((node, model), shape) in project.nodes.iter().zip(rendered).zip(shapes) {
        let (Some((file, _)), Some(mut shape), true) = (node.file, shape, node.config.is_enabled())
        else {
            continue;
        };
        if let Some(types) = contracts.get(&node.name).filter(|_| node.version.is_none()) {
            for column in &mut shape.columns {
                if let Some(data_type) = types.get(&column.name.to_lowercase()) {
                    column.data_type.clone_from(data_type);
                }
            }
        }
        let place = Place::file(&file.path);
        extracted.statements.count(shape.unknown.is_empty());
        extracted.state(
            &place,
            &node.table,
            Fact::Defined {
                shape,
                replaces: true,
            },
        );
        for input in model.inputs {
            let upstream = match input {
                Input::Model(name, version) => project.model(&name, version.as_deref()),
                Input::Source(source, name) => project.source(&source, &name),
                Input::Computed(call) => {
                    let doubt =
                        Doubt::new(&place, &call, "what it reads is not known until dbt runs");
                    extracted
                        .doubts
                        .push((doubt.harmless(), text::digest(&call, 16)));
                    continue;
                }
            };
            extracted.state(
                &place,
                &node.table,
                Fact::claim(None, Says::Reads(upstream)),
            );
        }
    }
    read_yaml_snapshots(project, extracted);
}

/// The types that an enforced contract gives, by model and lower-case column.
fn contracts(project: &Project) -> HashMap<String, HashMap<String, String>> {
    let is_enforced =
        |model: &Value| yaml::boolean(&model["config"]["contract"]["enforced"]) == Some(true);
    let typed = |(name, column): (String, &Value)| {
        Some((name.to_lowercase(), yaml::scalar(&column["data_type"])?))
    };
    let documents = project
        .documents
        .iter()
        .flat_map(|(_, parsed)| parsed.iter().flatten());
    let models = documents
        .flat_map(built)
        .filter(|(_, model)| is_enforced(model));
    models
        .map(|(name, model)| (name, entries(model, "columns").filter_map(typed).collect()))
        .collect()
}

/// A snapshot that has no file of its own copies the columns of its `relation`.
fn read_yaml_snapshots(project: &Project, extracted: &mut Extracted) {
    for (file, parsed) in &project.documents {
        for (name, snapshot) in parsed
            .iter()
            .flatten()
            .flat_map(|document| entries(document, "snapshots"))
        {
            if let Some(relation) = snapshot["relation"].as_str() {
                let fact = Fact::Defined {
                    shape: Shape::unknown(relation),
                    replaces: true,
                };
                extracted.state(&Place::file(&file.path), &project.model(&name, None), fact);
            }
        }
    }
}

/// One for each node that has a file. Inputs are worked out first, so that
/// `select * from {{ ref('x') }}` has the columns of `x`.
fn shapes(project: &Project, rendered: &[jinja::Model], dialect: Dialect) -> Vec<Option<Shape>> {
    let inputs = |at: usize| {
        rendered[at].inputs.iter().filter_map(|input| match input {
            Input::Model(name, version) => {
                Some((input, project.position(name, version.as_deref())?))
            }
            _ => None,
        })
    };
    let mut shapes: Vec<Option<Shape>> = vec![None; rendered.len()];
    for at in files::inputs_first(rendered.len(), |at| {
        inputs(at).map(|(_, from)| from).collect()
    }) {
        let known =
            inputs(at).filter_map(|(input, from)| Some((input.relation()?, shapes[from].clone()?)));
        let unread = |what: &str, file: &File| {
            Shape::unknown(format!("{what} ({})", text::digest(&file.text, 6)))
        };
        shapes[at] = project.nodes[at].file.map(|(file, role)| match role {
            Role::Seed => header(file),
            Role::Snapshot => unread("a snapshot", file),
            _ if !file.is(Format::Sql) => unread("Python", file),
            _ => shape(&rendered[at], dialect, known.collect()),
        });
    }
    shapes
}

fn header(seed: &File) -> Shape {
    let names = seed.text.lines().next().unwrap_or_default().split(',');
    Shape {
        columns: names
            .map(|name| Column::new(name.trim().trim_matches('"'), ""))
            .collect(),
        unknown: Vec::new(),
    }
}

/// Where Jinja has a say in the columns, the shape changes whenever that Jinja does.
pub fn shape(model: &jinja::Model, dialect: Dialect, known: select::Known) -> Shape {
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
                .map(|column| &column.name)
                .eq(shape.columns.iter().map(|column| &column.name))
    });
    let is_opaque = |part: &String| select::is_opaque(part);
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
