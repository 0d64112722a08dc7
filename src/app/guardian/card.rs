//! A proposal in Slack: one card, with buttons while it is held, edited as it is decided.

use serde_json::json;

use crate::{
    app::{App, notify::outbox},
    guardian::proposal::{Proposal, State},
    notify::{
        Destination, Message,
        slack::{fit, section},
    },
    store::Batch,
};

pub const APPROVE: &str = "approve";
pub const REJECT: &str = "reject";
/// Leaves room for a label within the 3,000 characters of a section.
const LONGEST_TEXT: usize = 2900;

/// Queues the proposal's card, or an edit of it. Returns false when Slack is not set up.
pub fn send(app: &App, batch: &mut Batch, proposal: &Proposal) -> bool {
    let settings = &app.settings;
    let channel = settings.guardian.slack_channel.as_ref().or(settings
        .notify
        .fallback
        .slack_channel
        .as_ref());
    let Some(channel) = channel.filter(|_| settings.notify.slack_token.is_some()) else {
        return false;
    };
    outbox::send(
        batch,
        &Destination::Slack {
            channel: channel.clone(),
        },
        &message(proposal),
    );
    true
}

fn message(proposal: &Proposal) -> Message {
    let Proposal {
        correction,
        score,
        repository,
        commit,
        state,
        ..
    } = proposal;
    let labelled =
        |label: &str, text: &str| section(&format!("*{label}*\n{}", fit(text, LONGEST_TEXT)));
    let mut blocks = vec![labelled("Proposed correction", &correction.summary())];
    if correction.kind.is_text() {
        blocks.extend(
            correction
                .before
                .iter()
                .map(|text| labelled("Before", text)),
        );
        blocks.extend(correction.after.iter().map(|text| labelled("After", text)));
    }
    let about = format!(
        "{}\n{repository} at {commit:.10}, proposal {}",
        correction.factors, correction.id
    );
    blocks.extend([
        labelled("Why", &correction.reasoning),
        labelled(&format!("Score {score:.2}"), &about),
    ]);
    let button = |action: &str, label: &str, style: &str| json!({"type": "button", "action_id": action, "value": correction.id, "style": style, "text": {"type": "plain_text", "text": label}});
    blocks.push(match state {
        State::Held => json!({"type": "actions", "elements": [button(APPROVE, "Approve", "primary"), button(REJECT, "Reject", "danger")]}),
        _ => {
            let by = proposal.decided_by.iter().map(|who| format!(", decided by {who}"));
            let outcome: String = by.chain(proposal.note.iter().map(|note| format!(": {note}"))).collect();
            labelled("Outcome", &format!("{}{outcome}", state.name()))
        }
    });
    Message {
        subject: format!("proposal {}", correction.id),
        title: format!("Proposal {}: {}", state.name(), correction.summary()),
        slack_blocks: Some(blocks.into()),
        ..Message::default()
    }
}
