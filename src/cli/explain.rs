//! `dataforge explain`.

use std::sync::Arc;

use anyhow::Result;

use super::{Exit, Format, scan::Bar};
use crate::{
    app::{
        App,
        explain::{self, CheckState, Explanation, Node},
        names,
    },
    domain::{
        Urn,
        text::{list, one_line},
        time,
    },
    monitor::Status,
};

const TURNS_SHOWN: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// A model or a dataset, by its name or URN; or an incident's URN
    name: String,
}

pub async fn run(args: Args, app: &Arc<App>, format: Format) -> Result<Exit> {
    let urn = names::one(app, &args.name, names::CHECKED_OR_PLATFORM).await?;
    let bar = Bar::new();
    let explanation = explain::explain(app, &urn, &|step| bar.show(step)).await?;
    drop(bar);
    format.show(&explanation, || text(&explanation))?;
    Ok(Exit::Clean)
}

fn text(
    Explanation {
        entity,
        models,
        model_names,
        tree,
        gaps,
    }: &Explanation,
) -> String {
    let mut lines = Vec::new();
    // For each depth, whether more nodes follow there and so need a line drawn down to them.
    let mut open_branches: Vec<bool> = Vec::new();
    for (position, node) in tree.iter().enumerate() {
        let mut later = tree[position + 1..].iter().map(|later| later.depth);
        let has_children = later.clone().next().is_some_and(|depth| depth > node.depth);
        let has_next = later.find(|depth| *depth <= node.depth) == Some(node.depth);
        open_branches.truncate(node.depth.saturating_sub(1));
        let stem = |branches: &[bool]| {
            branches
                .iter()
                .map(|is_open| if *is_open { "│  " } else { "   " })
                .collect::<String>()
        };
        let fork = match (node.depth, has_next) {
            (0, _) => "",
            (_, true) => "├─ ",
            (_, false) => "└─ ",
        };
        lines.push(format!("{}{fork}{}", stem(&open_branches), heading(node)));
        open_branches.extend((node.depth > 0).then_some(has_next));
        let margin = stem(&[&open_branches[..], &[has_children]].concat());
        lines.extend(
            node.checks
                .iter()
                .flat_map(check_lines)
                .map(|line| format!("{margin}{line}")),
        );
    }
    lines.extend(
        gaps.iter()
            .map(|gap| format!("{} → {}", gap.reason, gap.remedy)),
    );
    if !models.contains(entity) {
        lines.push(format!("Read by {}.", list(model_names, 10)));
    }
    lines
        .iter()
        .map(|line| one_line(line))
        .collect::<Vec<_>>()
        .join("\n")
}

fn heading(node: &Node) -> String {
    let platforms: Vec<_> = [&node.urn]
        .into_iter()
        .chain(&node.siblings)
        .filter_map(Urn::platform)
        .map(|platform| platform.name().into_owned())
        .collect();
    format!(
        "{} ({}){}",
        node.name,
        platforms.join(", "),
        if node.repeated { ", as above" } else { "" }
    )
}

fn check_lines(state: &CheckState) -> Vec<String> {
    let status = |status: Status, severity: Option<_>| {
        severity.map_or(status.to_string(), |severity: crate::monitor::Severity| {
            severity.to_string()
        })
    };
    let turns = state.history.iter().rev().take(TURNS_SHOWN).filter(|_| {
        state
            .history
            .iter()
            .any(|turn| turn.status == Status::Failing)
    });
    let details = [
        state
            .caused_by
            .as_ref()
            .map(|cause| format!("caused by {}", cause.name())),
        state.incident.as_ref().map(Urn::to_string),
        state.held.clone(),
        state
            .advice
            .as_ref()
            .filter(|_| state.caused_by.is_none())
            .map(|advice| format!("→ {advice}")),
    ];
    let history = turns.map(|turn| {
        format!(
            "{} {}: {}",
            time::instant(turn.at),
            status(turn.status, turn.severity),
            turn.note
        )
    });
    let first = format!(
        "{:<9}{}: {}",
        status(state.status, state.severity),
        state.check,
        state.note
    );
    [first]
        .into_iter()
        .chain(
            (state.figures.iter().map(|line| line.replace("**", "")))
                .chain(details.into_iter().flatten())
                .chain(history)
                .map(|line| format!("{:9}{line}", "")),
        )
        .collect()
}
