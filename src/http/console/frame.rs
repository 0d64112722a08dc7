//! What every page shares: its header, its wording helpers, paging, and the page for a failure.

use std::sync::Arc;

use askama::Template;
use axum::{
    http::{StatusCode, header},
    response::{Html, IntoResponse, Response},
};
use jiff::Timestamp;
use serde::Deserialize;
use url::form_urlencoded::Serializer;

use crate::{
    app::{
        App,
        names::{self, Directory},
        read_model::{self, Overview, Page, Paging},
        silence::Silences,
    },
    domain::{Kind, Urn, text, time},
    monitor::drift::words,
};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const ROWS_A_PAGE: usize = 50;
const SECTIONS: [(&str, &str); 7] = [
    ("/", "Overview"),
    ("/models", "Models"),
    ("/incidents", "Incidents"),
    ("/docs", "Docs"),
    ("/proposals", "Proposals"),
    ("/audit", "Audit"),
    ("/dependencies", "Dependencies"),
];

pub type Answer = Result<Response, ErrorPage>;

/// Every page's query. Each reads the parts that it knows.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Asked {
    pub q: String,
    /// A model's status, an incident's check, a document's verdict or a proposal's state.
    pub show: String,
    pub urn: String,
    pub before: String,
    page: String,
    /// Names what a form has just done. The words are ours, so a link cannot put any on a page.
    done: String,
    /// The entity that it was done to.
    about: String,
}

pub struct Frame {
    app: Arc<App>,
    pub title: String,
    section: &'static str,
    pub overview: Overview,
    pub directory: Arc<Directory>,
    pub notice: Option<&'static str>,
}

/// A link in a row of links, of which one is chosen.
pub struct Tab {
    pub href: String,
    pub label: String,
    pub count: Option<usize>,
    pub is_chosen: bool,
}

/// Text in which backticks mark code.
#[derive(Template)]
#[template(
    ext = "html",
    source = "{% for part in parts %}{% if loop.index0 % 2 == 1 %}<code>{{ part }}</code>\
              {% else %}{{ part }}{% endif %}{% endfor %}"
)]
pub struct Prose {
    parts: Vec<String>,
}

#[derive(Template)]
#[template(path = "console/time.html")]
pub struct Ago {
    at: Timestamp,
    exactly: String,
    words: String,
}

/// An entity's name, linked to its page if it has one.
#[derive(Template)]
#[template(
    ext = "html",
    source = "{% if let Some(href) = href %}<a href=\"{{ href }}\">{{ name }}</a>{% else %}{{ name }}{% endif %}"
)]
pub struct Name {
    href: Option<String>,
    name: String,
}

#[derive(Template)]
#[template(path = "console/pager.html")]
pub struct Pager {
    range: String,
    previous: Option<String>,
    next: Option<String>,
}

#[derive(Template)]
#[template(path = "console/error.html")]
pub struct ErrorPage {
    status: StatusCode,
    heading: &'static str,
    lines: Vec<Prose>,
}

pub fn href(path: &str, query: &[(&str, &str)]) -> String {
    let query = Serializer::new(String::new())
        .extend_pairs(query.iter().filter(|(_, value)| !value.is_empty()))
        .finish();
    if query.is_empty() {
        path.to_owned()
    } else {
        format!("{path}?{query}")
    }
}

pub fn page_of(urn: &Urn) -> Option<String> {
    match urn.kind() {
        Kind::Model => Some(href("/model", &[("urn", urn.as_str())])),
        Kind::Dataset => Some(href("/dataset", &[("urn", urn.as_str())])),
        _ => None,
    }
}

/// `id` is a root cause's, which needs no escaping.
pub fn page_of_fault(id: &str) -> String {
    format!("/incidents/{id}")
}

pub fn render(page: &impl Template) -> Answer {
    Ok((
        [(header::CONTENT_SECURITY_POLICY, POLICY)],
        Html(page.render()?),
    )
        .into_response())
}

impl Asked {
    fn page(&self) -> usize {
        self.page
            .parse::<u32>()
            .map_or(1, |page| page.max(1) as usize)
    }

    pub fn paging(&self) -> Paging {
        Paging {
            offset: (self.page() - 1).saturating_mul(ROWS_A_PAGE),
            limit: ROWS_A_PAGE,
        }
    }

    pub fn pager<T>(&self, path: &str, page: &Page<T>) -> Pager {
        let to = |number: usize| {
            href(
                path,
                &[
                    ("q", &self.q),
                    ("show", &self.show),
                    ("page", &number.to_string()),
                ],
            )
        };
        let end = page.offset + page.items.len();
        let [first, last, total] =
            [page.offset + 1, end, page.total].map(|number| words::count(number as u64));
        Pager {
            range: if page.items.is_empty() {
                String::new()
            } else {
                format!("{first}–{last} of {total}")
            },
            previous: (self.page() > 1)
                .then(|| to((self.page() - 1).min(page.total.div_ceil(ROWS_A_PAGE)))),
            next: (end < page.total).then(|| to(self.page() + 1)),
        }
    }

    pub fn tab(&self, path: &str, show: &str, label: &str, count: Option<usize>) -> Tab {
        Tab {
            href: href(path, &[("q", &self.q), ("show", show)]),
            label: label.to_owned(),
            count,
            is_chosen: self.show == show,
        }
    }
}

impl Prose {
    fn new(text: &str) -> Self {
        Self {
            parts: text.split('`').map(str::to_owned).collect(),
        }
    }
}

// Templates pass every argument by reference.
impl Frame {
    pub async fn new(
        app: &Arc<App>,
        section: &'static str,
        title: &str,
        asked: &Asked,
    ) -> anyhow::Result<Self> {
        // The browser's Back button may bring up the address of a notice that is no longer true.
        let is_silenced =
            !asked.about.is_empty() && Silences::load(app).await?.has(&Urn::new(&*asked.about));
        let notice = match &*asked.done {
            "accept" => Some("Accepted. That change is now part of the baseline."),
            "silence" if is_silenced => {
                Some("Silenced. It gets no new incident and no message until the silence ends.")
            }
            "lift" if !is_silenced => Some("The silence is lifted."),
            "pending" => Some("Done. This page will follow once the models have been rechecked."),
            "approve" => Some("Approved."),
            "reject" => Some("Rejected. The change is not in the catalog."),
            "undo" => Some("Undone. The change is no longer in the catalog."),
            _ => None,
        };
        Ok(Self {
            app: app.clone(),
            title: title.to_owned(),
            section,
            overview: read_model::overview(app).await?,
            directory: names::watched(app).await?,
            notice,
        })
    }

    pub fn sections(&self) -> Vec<Tab> {
        let tab = |(path, label): (&str, &'static str)| Tab {
            href: path.to_owned(),
            label: label.to_owned(),
            count: (path == "/incidents" && self.overview.faults > 0)
                .then_some(self.overview.faults),
            is_chosen: path == self.section,
        };
        SECTIONS.map(tab).into()
    }

    pub fn is_dry_run(&self) -> bool {
        self.app.settings.dry_run
    }

    pub fn has_sign_in(&self) -> bool {
        self.app.settings.token.is_some()
    }

    pub fn ago(&self, at: &Timestamp) -> Ago {
        let age = self.overview.now.duration_since(*at);
        let words = match time::duration(age.abs()) {
            _ if age.abs() < time::MINUTE => "just now".to_owned(),
            length if age.is_negative() => format!("in {length}"),
            length => format!("{length} ago"),
        };
        Ago {
            at: *at,
            exactly: time::instant(*at),
            words,
        }
    }

    pub fn instant(&self, at: &Timestamp) -> String {
        time::instant(*at)
    }

    pub fn prose(&self, text: &str) -> Prose {
        Prose::new(text)
    }

    pub fn name(&self, urn: &Urn) -> Name {
        Name {
            href: page_of(urn),
            name: self.directory.display(urn).into_owned(),
        }
    }

    pub fn names(&self, urns: &[Urn]) -> String {
        text::list(urns.iter().map(|urn| self.directory.display(urn)), 3)
    }

    /// `snowflake · PROD`.
    pub fn place(&self, urn: &Urn) -> String {
        let platform = urn.platform().map(|platform| platform.name().into_owned());
        platform
            .as_deref()
            .into_iter()
            .chain(urn.parts().get(2).copied())
            .collect::<Vec<_>>()
            .join(" · ")
    }

    pub fn datahub(&self, urn: &Urn) -> Option<String> {
        self.app
            .settings
            .datahub
            .link(urn)
            .filter(|_| self.app.settings.catalog_files.is_empty())
    }

    pub fn number(&self, number: &usize) -> String {
        words::count(*number as u64)
    }

    pub fn count(&self, number: &usize, noun: &str) -> String {
        format!(
            "{} {noun}{}",
            self.number(number),
            if *number == 1 { "" } else { "s" }
        )
    }

    pub fn how_many(&self, urns: &[Urn], noun: &str) -> String {
        self.count(&urns.len(), noun)
    }
}

impl ErrorPage {
    pub fn missing(heading: &'static str, why: &str) -> Self {
        Self {
            status: StatusCode::NOT_FOUND,
            heading,
            lines: vec![Prose::new(why)],
        }
    }

    pub fn refused(heading: &'static str, reasons: &[String]) -> Self {
        let lines = reasons.iter().map(|reason| Prose::new(reason)).collect();
        Self {
            status: StatusCode::UNPROCESSABLE_ENTITY,
            heading,
            lines,
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for ErrorPage {
    fn from(error: E) -> Self {
        let lines = vec![Prose::new(&format!("{:#}", error.into()))];
        Self {
            status: StatusCode::INTERNAL_SERVER_ERROR,
            heading: "This page cannot be shown",
            lines,
        }
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        (
            self.status,
            [(header::CONTENT_SECURITY_POLICY, POLICY)],
            Html(self.to_string()),
        )
            .into_response()
    }
}
