//! Lays a model's lineage out from left to right. A large one is cut to its failing paths and
//! the datasets nearest the model.

use std::{
    borrow::Cow,
    collections::{HashMap, VecDeque},
};

use askama::Template;

use super::frame::page_of;
use crate::{
    app::read_model::Node,
    domain::{Kind, text},
    monitor::{Severity, Status},
};

const WIDTH: usize = 196;
const HEIGHT: usize = 50;
const COLUMN: usize = WIDTH + 52;
const ROW: usize = HEIGHT + 14;
const MARGIN: usize = 4;
const NAME_LENGTH: usize = 23;
const PART_LENGTH: usize = 10;
const FAILING_DRAWN: usize = 12;
const NODES_DRAWN: usize = 30;
/// Of the datasets at one distance from the model, failing paths aside.
const LEVEL_DRAWN: usize = 8;

#[derive(Template)]
#[template(path = "console/graph.html")]
pub struct Graph {
    width: usize,
    height: usize,
    boxes: Vec<NodeBox>,
    /// Each curve, and whether a fault flows along it. Those come last, to lie on top.
    edges: Vec<(bool, String)>,
    hidden: usize,
}

struct NodeBox {
    x: usize,
    y: usize,
    href: String,
    name: String,
    full_name: String,
    note: String,
    status: Status,
    /// A root cause, or the model.
    is_strong: bool,
}

impl Graph {
    /// `nodes` are the model and then its datasets, nearest first.
    pub fn new(nodes: &[Node], model_name: &str, model_status: Status, is_stale: bool) -> Self {
        let index: HashMap<_, _> = nodes
            .iter()
            .enumerate()
            .map(|(at, node)| (&node.urn, at))
            .collect();
        let parents_of = |node: &Node| {
            node.parents
                .iter()
                .filter_map(|urn| index.get(urn).copied())
                .collect()
        };
        let parents: Vec<Vec<usize>> = nodes.iter().map(parents_of).collect();
        let mut readers = vec![Vec::new(); nodes.len()];
        for (reader, parents) in parents.iter().enumerate() {
            parents
                .iter()
                .for_each(|&parent| readers[parent].push(reader));
        }
        let failing: Vec<_> = (0..nodes.len())
            .filter(|&at| nodes[at].status() == Status::Failing)
            .collect();
        let is_drawn = choose(nodes, &readers, &failing);
        let is_tainted = downstream(&readers, &failing);
        let columns = arrange(&parents, &readers, &is_drawn);

        let rows = columns.iter().map(Vec::len).max().unwrap_or(0);
        let mut places = HashMap::new();
        for (depth, column) in columns.iter().enumerate() {
            let x = MARGIN + (columns.len() - 1 - depth) * COLUMN;
            let top = MARGIN + (rows - column.len()) * ROW / 2;
            places.extend(
                column
                    .iter()
                    .enumerate()
                    .map(|(row, &at)| (at, (x, top + row * ROW))),
            );
        }
        let names: Vec<_> = places.keys().map(|&at| nodes[at].urn.name()).collect();
        let mut boxes = Vec::new();
        let mut edges = Vec::new();
        for &at in columns.iter().rev().flatten() {
            let (x, y) = places[&at];
            let drawn_parents = parents[at]
                .iter()
                .filter_map(|parent| Some((*parent, *places.get(parent)?)));
            edges.extend(
                drawn_parents.map(|(parent, from)| (is_tainted[parent], curve(from, (x, y)))),
            );
            let status = match nodes[at].status() {
                _ if at == 0 => model_status,
                Status::Ok if is_stale => Status::Unknown,
                status => status,
            };
            let name = if at == 0 {
                model_name.into()
            } else {
                nodes[at].urn.name()
            };
            boxes.push(NodeBox::new(
                &nodes[at],
                name.into_owned(),
                (x, y),
                status,
                &names,
            ));
        }
        edges.sort();
        Self {
            width: (columns.len() * COLUMN + WIDTH + 2 * MARGIN).saturating_sub(COLUMN),
            height: (rows * ROW + HEIGHT + 2 * MARGIN).saturating_sub(ROW),
            hidden: nodes.len() - boxes.len(),
            boxes,
            edges,
        }
    }
}

impl NodeBox {
    fn new(
        node: &Node,
        full_name: String,
        (x, y): (usize, usize),
        status: Status,
        names: &[Cow<str>],
    ) -> Self {
        let is_model = node.urn.kind() == Kind::Model;
        let name = short_name(&full_name, names);
        let failed = node
            .checks
            .iter()
            .filter(|check| check.severity > Some(Severity::Info));
        let (symptoms, causes): (Vec<_>, Vec<_>) = failed.partition(|check| check.is_symptom);
        let platform = node
            .urn
            .platform()
            .map(|platform| platform.name().into_owned())
            .unwrap_or_default();
        let note = match (causes.first(), symptoms.first()) {
            _ if is_model => format!("model · {status}"),
            (Some(cause), _) => format!("root cause · {}", cause.check),
            (None, Some(symptom)) => format!("symptom · {}", symptom.check),
            (None, None) => format!("{} · {status}", text::shorten(&platform, 16)),
        };
        let href = page_of(&node.urn).unwrap_or_default();
        Self {
            x,
            y,
            href,
            name,
            full_name,
            note,
            status,
            is_strong: is_model || !causes.is_empty(),
        }
    }
}

/// The end of a name mostly tells it from the others. Where it does not, so does the first part
/// that differs, such as the database.
fn short_name(name: &str, others: &[Cow<str>]) -> String {
    let letters: Vec<_> = name.chars().collect();
    let end = |length: usize| String::from_iter(&letters[letters.len() - length..]);
    if letters.len() <= NAME_LENGTH {
        return name.to_owned();
    }
    let alike = others
        .iter()
        .filter(|other| *other != name && other.ends_with(&end(NAME_LENGTH - 1)));
    let shared = |other: &Cow<str>| {
        other
            .chars()
            .zip(&letters)
            .take_while(|(a, b)| a == *b)
            .count()
    };
    let Some(differs_at) = alike.map(shared).max() else {
        return format!("…{}", end(NAME_LENGTH - 1));
    };
    let part_start = letters[..differs_at]
        .iter()
        .rposition(|letter| *letter == '.')
        .map_or(0, |dot| dot + 1);
    let start = part_start.max(differs_at.saturating_sub(PART_LENGTH / 2));
    let part: String = letters[start..]
        .iter()
        .take_while(|letter| **letter != '.')
        .take(PART_LENGTH)
        .collect();
    format!("{part}…{}", end(NAME_LENGTH - 1 - part.chars().count()))
}

fn is_root_cause(node: &Node) -> bool {
    node.checks
        .iter()
        .any(|check| check.fault.is_some() && !check.is_symptom)
}

/// A node's first reader is the one nearest the model, so following those gives its shortest path.
fn choose(nodes: &[Node], readers: &[Vec<usize>], failing: &[usize]) -> Vec<bool> {
    let nearer = |at: usize| readers[at].first().copied().filter(|&reader| reader < at);
    let mut is_drawn: Vec<_> = (0..nodes.len()).map(|at| at == 0).collect();
    let mut failing = failing.to_vec();
    failing.sort_by_key(|&at| !is_root_cause(&nodes[at]));
    for &start in failing.iter().take(FAILING_DRAWN) {
        std::iter::successors(Some(start), |&at| nearer(at)).for_each(|at| is_drawn[at] = true);
    }
    let mut levels = vec![0; nodes.len()];
    let mut widths = vec![0; nodes.len()];
    for at in 1..nodes.len() {
        levels[at] = nearer(at).map_or(0, |reader| levels[reader] + 1);
        widths[levels[at]] += usize::from(is_drawn[at]);
    }
    let mut drawn: usize = widths.iter().sum();
    for at in 1..nodes.len() {
        let has_room = drawn < NODES_DRAWN && widths[levels[at]] < LEVEL_DRAWN;
        if has_room
            && !is_drawn[at]
            && readers[at]
                .iter()
                .any(|&reader| reader < at && is_drawn[reader])
        {
            is_drawn[at] = true;
            widths[levels[at]] += 1;
            drawn += 1;
        }
    }
    is_drawn
}

fn downstream(readers: &[Vec<usize>], starts: &[usize]) -> Vec<bool> {
    let mut is_reached = vec![false; readers.len()];
    let mut pending = starts.to_vec();
    while let Some(at) = pending.pop() {
        if !std::mem::replace(&mut is_reached[at], true) {
            pending.extend(&readers[at]);
        }
    }
    is_reached
}

/// The columns from the model outwards. A node stands left of all its readers, unless they form a cycle.
fn arrange(parents: &[Vec<usize>], readers: &[Vec<usize>], is_drawn: &[bool]) -> Vec<Vec<usize>> {
    let mut waiting: Vec<_> = readers
        .iter()
        .map(|all| all.iter().filter(|&&at| is_drawn[at]).count())
        .collect();
    let mut depths = vec![None::<usize>; parents.len()];
    let mut ready = VecDeque::new();
    let mut columns: Vec<Vec<usize>> = Vec::new();
    let mut by_nearness = (0..parents.len()).filter(|&at| is_drawn[at]);
    while let Some(at) = ready.pop_front().or_else(|| by_nearness.next()) {
        if depths[at].is_some() {
            continue;
        }
        let depth = readers[at]
            .iter()
            .filter_map(|&reader| depths[reader])
            .max()
            .map_or(0, |depth| depth + 1);
        depths[at] = Some(depth);
        columns.resize(columns.len().max(depth + 1), Vec::new());
        columns[depth].push(at);
        for &parent in parents[at].iter().filter(|&&parent| is_drawn[parent]) {
            waiting[parent] -= 1;
            ready.extend((waiting[parent] == 0).then_some(parent));
        }
    }
    // Each node goes level with the middle of its readers, which spares most crossings.
    let mut heights: HashMap<usize, i64> = HashMap::new();
    for column in &mut columns {
        column.sort_by_cached_key(|&at| {
            let known: Vec<_> = readers[at]
                .iter()
                .filter_map(|reader| heights.get(reader))
                .collect();
            100 * known.iter().copied().sum::<i64>() / known.len().max(1) as i64
        });
        heights.extend(
            column
                .iter()
                .zip(0..)
                .map(|(&at, row)| (at, 2 * row - column.len() as i64)),
        );
    }
    columns
}

fn curve(from: (usize, usize), to: (usize, usize)) -> String {
    let x1 = from.0 + WIDTH;
    let y1 = from.1 + HEIGHT / 2;
    let x2 = to.0;
    let y2 = to.1 + HEIGHT / 2;
    let middle = (x1 + x2) / 2;
    format!("M{x1} {y1}C{middle} {y1} {middle} {y2} {x2} {y2}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{app::read_model::CheckState, domain::Urn};

    fn node(number: usize, parents: impl IntoIterator<Item = usize>) -> Node {
        let urn = |number| {
            Urn::new(format!(
                "urn:li:dataset:(urn:li:dataPlatform:hive,t{number},PROD)"
            ))
        };
        Node {
            urn: urn(number),
            siblings: Vec::new(),
            parents: parents.into_iter().map(urn).collect(),
            checks: Vec::new(),
        }
    }

    #[test]
    fn long_names_that_end_alike_are_told_apart() {
        let names = [
            "analytics_prod",
            "analytics_test",
            "analytics_test_eu",
            "finance",
        ]
        .map(|database| Cow::from(format!("{database}.marts.customer_orders_daily")));
        let short = names.each_ref().map(|name| short_name(name, &names));
        assert_eq!(
            std::collections::HashSet::from(short.clone()).len(),
            4,
            "{short:?}"
        );
        assert_eq!(short[3], "finance…er_orders_daily");
        assert_eq!(
            short_name(&names[0], &names[..1]),
            "….customer_orders_daily"
        );
    }

    #[test]
    fn a_large_graph_with_a_cycle_keeps_the_path_to_its_fault() {
        let mut nodes = vec![node(0, 1..=500)];
        nodes.extend((1..500).map(|number| node(number, [])));
        nodes.extend([node(500, [501]), node(501, [500])]);
        nodes[501].checks.push(CheckState {
            check: crate::monitor::CheckName::new("schema"),
            is_unread: false,
            status: Status::Failing,
            exempt: false,
            severity: Some(Severity::Critical),
            note: String::new(),
            remedy: None,
            fault: Some("id".to_owned()),
            is_symptom: false,
        });
        let graph = Graph::new(&nodes, "t0", Status::Failing, false);
        let x = |name| {
            graph
                .boxes
                .iter()
                .find(|drawn| drawn.name == name)
                .unwrap()
                .x
        };
        assert!(x("t501") < x("t500") && x("t500") < x("t0"));
        assert_eq!(
            (
                graph.boxes.len(),
                graph.edges.iter().filter(|edge| edge.0).count()
            ),
            (10, 3)
        );
    }
}
