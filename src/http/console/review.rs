//! The pages of what waits for a person: stale documents and proposals.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};
use jiff::Timestamp;
use similar::{ChangeTag, TextDiff};

use super::frame::{Answer, Asked, Frame, Pager, Tab, render};
use crate::{
    app::{
        App,
        guardian::review,
        read_model::{self, DocSummary, Failure},
    },
    docs::Verdict,
    domain::{Facet, Urn, text},
    guardian::proposal::{self, Proposal},
};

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
    pager: Pager,
}

struct ProposalCard {
    it: Proposal,
    commit: String,
    /// Runs of words, each with whether the other side lacks it.
    before: Vec<(bool, String)>,
    after: Vec<(bool, String)>,
    factors: [(&'static str, f64); 4],
    is_undecided: bool,
    may_undo: bool,
}

pub async fn docs(State(app): State<Arc<App>>, Query(asked): Query<Asked>) -> Answer {
    let all = read_model::docs(&app).await?;
    let shown = |show: &str| {
        let named = Verdict::ALL.into_iter().find(|it| it.to_string() == show);
        Vec::from_iter(
            all.docs
                .iter()
                .filter(|it| show.is_empty() || Some(it.verdict) == named),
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
    let tab_of = |it: &Proposal| match it.state {
        proposal::State::Held => "",
        proposal::State::Waiting => "waiting",
        proposal::State::Applied => "applied",
        _ => "closed",
    };
    let shown = |show: &str| Vec::from_iter(all.iter().filter(|it| tab_of(it) == show));
    let page = asked
        .paging()
        .of(shown(&asked.show), |it| ProposalCard::new(&it));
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
        asked,
    })
}

impl DocCard {
    fn new(doc: &DocSummary) -> Self {
        let verb = if doc.edits.iter().any(|edit| edit.certain) {
            "apply-edits"
        } else {
            "verify-doc"
        };
        let command = format!("dataforge docs {verb} {}", text::shell_word(&doc.doc));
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
    fn new(it: &Proposal) -> Self {
        let (correction, factors) = (&it.correction, it.correction.factors);
        let [old, new] =
            [&correction.before, &correction.after].map(|side| match (side, correction.kind) {
                (Some(value), Facet::Description | Facet::Deprecation) => value.clone(),
                (Some(urn), _) => Urn::new(urn.as_str()).name().into_owned(),
                (None, _) => String::new(),
            });
        let diff = TextDiff::configure()
            .timeout(std::time::Duration::from_millis(2))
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
            commit: it.commit.chars().take(7).collect(),
            before: side(ChangeTag::Insert),
            after: side(ChangeTag::Delete),
            factors: [
                ("Clarity", factors.clarity),
                ("Source quality", factors.source_quality),
                ("Risk", factors.risk),
                ("Reversibility", factors.reversibility),
            ],
            is_undecided: it.state.is_open(),
            may_undo: it.state == proposal::State::Applied && it.progress.is_sent,
            it: it.clone(),
        }
    }
}
