//! The pages of what waits for a person: stale documents and proposals.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use askama::Template;
use axum::{
    extract::{Query, State},
    http::StatusCode,
    response::IntoResponse,
};
use jiff::Timestamp;
use similar::{ChangeTag, TextDiff};

use super::frame::{Answer, Asked, Frame, Pager, Tab, render};
use crate::{
    app::{
        App,
        guardian::review::{self, Decision, Reviewed},
        read_model::{self, DocSummary, Failure},
    },
    docs::Verdict,
    domain::{Facet, Urn, text},
    guardian::proposal::{self, Proposal},
};

const WAIT_FOR_VALUES: Duration = Duration::from_secs(3);

#[derive(Template)]
#[template(path = "console/docs.html")]
struct Docs {
    frame: Frame,
    tabs: Vec<Tab>,
    swept_at: Option<Timestamp>,
    failure: Option<Failure>,
    docs: Vec<DocCard>,
    has_any: bool,
    pager: Pager,
}

struct DocCard {
    doc: DocSummary,
    /// `None` for a file.
    entity: Option<Urn>,
    mood: &'static str,
    /// What to run next, for one that is stale.
    command: Option<String>,
}

#[derive(Template)]
#[template(path = "console/proposals.html")]
struct Proposals {
    frame: Frame,
    asked: Asked,
    tabs: Vec<Tab>,
    cards: Vec<ProposalCard>,
    has_any: bool,
    has_open: bool,
    /// Of a decision that was not carried out in full: how much of it was, and what went wrong.
    outcome: Option<(String, Vec<String>)>,
    pager: Pager,
}

struct ProposalCard {
    proposal: Proposal,
    commit: String,
    /// Runs of words, each with whether the other side lacks it.
    before: Vec<(bool, String)>,
    after: Vec<(bool, String)>,
    /// What the catalog holds now, where that may be why a decision was refused.
    present: Option<String>,
    factors: [(&'static str, f64); 4],
    is_undecided: bool,
    may_undo: bool,
}

pub async fn docs(State(app): State<Arc<App>>, Query(asked): Query<Asked>) -> Answer {
    let all = read_model::docs(&app).await?;
    let shown = |show: &str| {
        let named = Verdict::ALL
            .into_iter()
            .find(|verdict| verdict.to_string() == show);
        Vec::from_iter(
            all.docs
                .iter()
                .filter(|doc| show.is_empty() || Some(doc.verdict) == named),
        )
    };
    let page = asked.paging().of(shown(&asked.show), DocCard::new);
    let tabs = [
        ("", "All"),
        ("stale", "Stale"),
        ("unknown", "Unknown"),
        ("fresh", "Fresh"),
    ];
    let tabs = tabs.map(|(show, label)| asked.tab("/docs", show, label, Some(shown(show).len())));
    render(&Docs {
        frame: Frame::new(&app, "/docs", "Docs", &asked).await?,
        tabs: tabs.into(),
        swept_at: all.swept_at,
        has_any: !all.docs.is_empty(),
        failure: all.failure.clone(),
        pager: asked.pager("/docs", &page),
        docs: page.items,
    })
}

pub async fn proposals(State(app): State<Arc<App>>, Query(asked): Query<Asked>) -> Answer {
    let all = review::list(&app).await?;
    let tab_of = |proposal: &Proposal| match proposal.state {
        proposal::State::Held => "",
        proposal::State::Waiting => "waiting",
        proposal::State::Applied => "applied",
        _ => "closed",
    };
    let shown = |show: &str| Vec::from_iter(all.iter().filter(|proposal| tab_of(proposal) == show));
    let page = asked
        .paging()
        .of(shown(&asked.show), |proposal| ProposalCard::new(&proposal));
    let tabs = [
        ("", "Held"),
        ("waiting", "Waiting"),
        ("applied", "Applied"),
        ("closed", "Closed"),
    ];
    let tabs =
        tabs.map(|(show, label)| asked.tab("/proposals", show, label, Some(shown(show).len())));
    render(&Proposals {
        frame: Frame::new(&app, "/proposals", "Proposals", &asked).await?,
        tabs: tabs.into(),
        has_any: all.iter().next().is_some(),
        has_open: page.items.iter().any(|card| card.is_undecided),
        pager: asked.pager("/proposals", &page),
        cards: page.items,
        outcome: None,
        asked,
    })
}

/// The proposals of a decision that was not carried out in full, as they stand now.
pub async fn outcome(app: &Arc<App>, decision: Decision, reviewed: Reviewed) -> Answer {
    let (wanted, verb) = match decision {
        Decision::Approve => (proposal::State::Applied, "applied"),
        Decision::Reject => (proposal::State::Rejected, "rejected"),
        Decision::Undo => (proposal::State::Undone, "undone"),
    };
    let Reviewed {
        mut proposals,
        errors,
        met_conflict,
    } = reviewed;
    proposals.sort_by_key(|proposal| proposal.state == wanted);
    let failed = proposals.partition_point(|proposal| proposal.state != wanted);
    let mut cards: Vec<_> = proposals.iter().map(ProposalCard::new).collect();
    let read_present = async {
        let may_differ = |card: &&mut ProposalCard| {
            met_conflict || card.proposal.state == proposal::State::Conflict
        };
        for card in cards.iter_mut().take(failed).filter(may_differ) {
            let value = review::present_value(app, &card.proposal).await?;
            card.present = Some(shown(value.as_ref(), card.proposal.correction.kind));
        }
        anyhow::Ok(())
    };
    // The rest of the page is true without them.
    let _ = tokio::time::timeout(WAIT_FOR_VALUES, read_present).await;
    let asked = Asked::default();
    let headline = format!(
        "{} of {} {verb}",
        proposals.len() - failed,
        text::count(proposals.len(), "proposal")
    );
    let page = Proposals {
        frame: Frame::new(app, "/proposals", "Proposals", &asked).await?,
        tabs: vec![Tab {
            is_chosen: false,
            ..asked.tab("/proposals", "", "Back to the queue", None)
        }],
        has_any: true,
        has_open: false,
        pager: asked.pager("/proposals", &asked.paging().of([(); 0], |()| ())),
        cards,
        outcome: Some((headline, errors)),
        asked,
    };
    Ok((StatusCode::UNPROCESSABLE_ENTITY, render(&page)?).into_response())
}

fn shown(value: Option<&String>, kind: Facet) -> String {
    match (value, kind) {
        (Some(text), Facet::Description | Facet::Deprecation) => text.clone(),
        (Some(urn), _) => Urn::new(urn.as_str()).name().into_owned(),
        (None, _) => String::new(),
    }
}

impl DocCard {
    fn new(doc: &DocSummary) -> Self {
        let name = text::shell_word(&doc.doc);
        let renames = doc.edits.iter().filter_map(|edit| edit.confirm.as_ref());
        let renames: BTreeSet<_> = renames
            .map(|rename| format!(" --rename {}", text::shell_word(rename)))
            .collect();
        let command = match !renames.is_empty() || doc.edits.iter().any(|edit| edit.certain) {
            true => format!(
                "dataforge docs apply-edits {name}{} --yes",
                String::from_iter(renames)
            ),
            false => format!("dataforge docs verify-doc {name}"),
        };
        Self {
            entity: doc.doc.parse().ok(),
            mood: match doc.verdict {
                Verdict::Stale => "failing",
                Verdict::Fresh => "ok",
                Verdict::Unverified | Verdict::Unknown => "unknown",
            },
            command: (doc.verdict == Verdict::Stale).then_some(command),
            doc: doc.clone(),
        }
    }
}

impl ProposalCard {
    fn new(proposal: &Proposal) -> Self {
        let correction = &proposal.correction;
        let factors = proposal.correction.factors;
        let [old, new] = [&correction.before, &correction.after]
            .map(|side| shown(side.as_ref(), correction.kind));
        let diff = TextDiff::configure()
            .timeout(Duration::from_millis(2))
            .diff_words(&old, &new);
        let side = |other: ChangeTag| {
            let words = diff
                .iter_all_changes()
                .filter(|change| change.tag() != other);
            words
                .map(|change| (change.tag() != ChangeTag::Equal, change.value().to_owned()))
                .collect()
        };
        Self {
            commit: proposal.commit.chars().take(7).collect(),
            before: side(ChangeTag::Insert),
            after: side(ChangeTag::Delete),
            present: None,
            factors: [
                ("Clarity", factors.clarity),
                ("Source quality", factors.source_quality),
                ("Risk", factors.risk),
                ("Reversibility", factors.reversibility),
            ],
            is_undecided: proposal.state.is_open(),
            may_undo: proposal.state == proposal::State::Applied && proposal.progress.is_sent,
            proposal: proposal.clone(),
        }
    }
}
