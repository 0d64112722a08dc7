//! `dataforge proposals`.

use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::{
    Exit, Format,
    output::{cell, table},
    print_error,
};
use crate::{
    app::{
        App,
        guardian::review::{self, Decision},
        notify::outbox,
    },
    domain::{text, time},
    guardian::proposal::{Proposal, State},
};

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the proposals, newest first
    List {
        /// Only those in this state. Repeatable
        #[arg(long, value_name = "STATE", value_parser = state)]
        only: Vec<State>,
    },
    /// Show one proposal with its reasoning
    Show { id: String },
    /// Write proposals to the catalog
    Approve(Choice),
    /// Turn proposals down for good
    Reject(Choice),
    /// Restore the values that proposals replaced
    Undo(Choice),
    /// Move on the proposals that wait for ingestion, as `watch` does after each pass
    Sync,
}

#[derive(clap::Args)]
pub struct Choice {
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    /// Whom the audit trail names [default: the system's user]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Why, for the audit trail
    #[arg(long)]
    reason: Option<String>,
}

fn state(name: &str) -> Result<State, String> {
    let found = State::ALL
        .into_iter()
        .find(|state| state.name().eq_ignore_ascii_case(name));
    found.ok_or_else(|| {
        format!(
            "the states are {}",
            text::list(State::ALL.map(State::name), usize::MAX)
        )
    })
}

pub async fn run(action: Action, app: &Arc<App>, format: Format) -> Result<Exit> {
    let decide = async |decision, choice: Choice| {
        let user = choice.by.or_else(|| {
            ["USER", "USERNAME"]
                .iter()
                .find_map(|name| std::env::var(name).ok())
        });
        let actor = user.map_or("cli".to_owned(), |user| format!("cli:{user}"));
        review::decide(app, decision, &choice.ids, &actor, choice.reason.as_deref()).await
    };
    let reviewed = match action {
        Action::List { only } => {
            let mut proposals = Vec::from_iter(
                review::list(app)
                    .await?
                    .iter()
                    .map(|proposal| proposal.into_owned()),
            );
            proposals.retain(|proposal| only.is_empty() || only.contains(&proposal.state));
            return format
                .show(&json!({"proposals": proposals}), || {
                    listing(app, &proposals)
                })
                .map(|()| Exit::Clean);
        }
        Action::Show { id } => {
            let proposal = review::show(app, &id).await?;
            return format
                .show(&proposal, || details(&proposal))
                .map(|()| Exit::Clean);
        }
        Action::Approve(choice) => decide(Decision::Approve, choice).await?,
        Action::Reject(choice) => decide(Decision::Reject, choice).await?,
        Action::Undo(choice) => decide(Decision::Undo, choice).await?,
        Action::Sync => review::sync(app).await?,
    };
    format.show(&reviewed, || listing(app, &reviewed.proposals))?;
    finish(app, &reviewed.errors, reviewed.met_conflict).await
}

/// Sends the cards that are due, and reports what failed.
pub async fn finish(app: &App, errors: &[String], met_conflict: bool) -> Result<Exit> {
    if let Some(backlog) = outbox::flush(app).await? {
        tracing::warn!("{backlog}");
    }
    errors.iter().for_each(|error| print_error(error));
    Ok(match errors {
        _ if met_conflict => Exit::Aborted,
        [] => Exit::Clean,
        _ => Exit::CouldNotWork,
    })
}

pub fn listing(app: &App, proposals: &[Proposal]) -> String {
    if proposals.is_empty() {
        return "No proposals.".to_owned();
    }
    let mut table = table(&["Id", "State", "Score", "Target", "Correction", "Note"]);
    for proposal in proposals {
        let text = proposal
            .correction
            .after
            .as_deref()
            .filter(|_| proposal.correction.kind.is_text());
        let action = text
            .iter()
            .fold(proposal.correction.action(), |action, text| {
                format!("{action}: {}", text::shorten(text, 50))
            });
        let score = format!("{:.2}", proposal.score);
        let note = proposal.note.as_deref().unwrap_or_default();
        table.add_row(
            [
                proposal.id(),
                proposal.state.name(),
                &score,
                &proposal.correction.target(),
                &action,
                note,
            ]
            .map(cell),
        );
    }
    table.trim_fmt()
        + if app.settings.dry_run {
            "\nDry run: nothing was written."
        } else {
            ""
        }
}

fn details(proposal: &Proposal) -> String {
    let correction = &proposal.correction;
    let factors = proposal.correction.factors;
    let or_none = |text: &Option<String>| text.clone().unwrap_or("(none)".to_owned());

    let rows = [
        (
            "Proposal",
            Some(format!("{}: {}", correction.id, correction.summary())),
        ),
        ("Dataset", Some(correction.entity.to_string())),
        ("State", Some(proposal.state.name().to_owned())),
        ("Note", proposal.note.clone()),
        ("Decided by", proposal.decided_by.clone()),
        ("Before", Some(or_none(&correction.before))),
        ("After", Some(or_none(&correction.after))),
        ("Why", Some(correction.reasoning.clone())),
        ("Score", Some(format!("{:.2} ({factors})", proposal.score))),
        (
            "Commit",
            Some(format!("{} of {}", proposal.commit, proposal.repository)),
        ),
        (
            "Expires",
            proposal
                .state
                .is_open()
                .then(|| time::instant(proposal.expires_at)),
        ),
    ];
    rows.into_iter()
        .filter_map(|(label, value)| Some(format!("{label:<11}{}\n", text::one_line(&value?))))
        .collect()
}
