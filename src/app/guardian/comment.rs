//! An impact in words: for the terminal, and as the one comment on a pull request.

use anyhow::Result;

use super::impact::{Hit, Impact};
use crate::{
    app::App,
    domain::{
        Urn,
        text::{self, code, count},
    },
    github::GitHub,
    guardian::fact::Doubt,
};

const MARKER: &str = "<!-- dataforge:impact -->";
/// GitHub takes 65,536 characters. This is in bytes, for each of up to ten sections.
const SECTION_LIMIT: usize = 6300;

pub struct Section {
    pub heading: &'static str,
    pub lines: Vec<String>,
}

type Quote = fn(&str) -> String;

impl Impact {
    pub fn headline(&self) -> String {
        let tables = self
            .columns
            .iter()
            .filter(|hit| hit.column.is_none())
            .count();
        let broken = [
            (self.models.len(), "model"),
            (self.features.len(), "feature"),
            (tables, "downstream table"),
            (self.columns.len() - tables, "downstream column"),
            (self.docs.len(), "doc"),
        ];
        let broken: Vec<_> = broken
            .iter()
            .filter(|(n, _)| *n > 0)
            .map(|(n, noun)| count(*n, noun))
            .collect();
        let unchecked = count(self.not_understood.len() + self.unreadable.len(), "item");
        match (broken.is_empty(), self.complete) {
            (false, true) => format!("This change would break {}", text::list(broken, 5)),
            (false, false) => {
                format!(
                    "This change would break {}, and {unchecked} could not be checked",
                    text::list(broken, 5)
                )
            }
            (true, false) => {
                format!("This change may break something: {unchecked} could not be checked")
            }
            (true, true) if self.changes.is_empty() => {
                "No change to a table's columns was found".to_owned()
            }
            (true, true) => "This change breaks nothing that the catalog knows of".to_owned(),
        }
    }

    /// Each name from the code or the catalog is passed through `quote`.
    pub fn sections(&self, quote: Quote) -> Vec<Section> {
        let names = |names: Vec<String>| text::list(names.iter().map(|name| quote(name)), 3);
        let hit = |hit: &Hit| {
            let name = hit
                .column
                .iter()
                .fold(hit.urn.name().into_owned(), |table, column| {
                    format!("{table}.{column}")
                });
            let through = names(hit.through.iter().map(|urn| urn.name().into()).collect());
            let through = if through.is_empty() {
                through
            } else {
                format!(" through {through}")
            };
            format!(
                "{} depends on {}{through} ({})",
                quote(&name),
                names(hit.because_of.iter().cloned().collect()),
                hit.known_by.words()
            )
        };
        let changes = self.changes.iter().map(|change| {
            let condition = if change.is_conditional {
                ", if its block runs"
            } else {
                ""
            };
            format!(
                "{}: {}{condition} ({})",
                quote(&change.dataset.name()),
                change.what.describe(quote),
                quote(&change.place.to_string())
            )
        });
        let owners = self.owners.iter().map(|owner| {
            format!(
                "{} owns {}",
                quote(&owner.urn.name()),
                names(
                    owner
                        .owns
                        .iter()
                        .map(|thing| Urn::new(&**thing).name().into())
                        .collect()
                )
            )
        });
        let docs = self.docs.iter().map(|doc| {
            format!(
                "{}: {}",
                quote(&doc.doc),
                names(
                    doc.changes
                        .iter()
                        .map(|change| change.reason.replace('`', ""))
                        .collect()
                )
            )
        });
        let doubt = |doubt: &Doubt| {
            format!(
                "{}: {}: {}",
                quote(&doubt.place.to_string()),
                quote(&doubt.text),
                quote(&doubt.reason)
            )
        };
        let unreadable = self
            .unreadable
            .iter()
            .map(|(urn, reason)| format!("{}: {}", quote(&urn.name()), quote(reason)));
        let sections = [
            ("Changes", changes.collect::<Vec<_>>()),
            ("Models", self.models.iter().map(hit).collect()),
            ("Features", self.features.iter().map(hit).collect()),
            (
                "Downstream tables and columns",
                self.columns.iter().map(hit).collect(),
            ),
            ("Owners to tell", owners.collect()),
            ("Docs that would be stale", docs.collect()),
            (
                "Not understood",
                self.not_understood.iter().map(doubt).collect(),
            ),
            (
                "Not understood, but harmless",
                self.notes.iter().map(doubt).collect(),
            ),
            ("Could not be read", unreadable.collect()),
            (
                "Not read, as tests or outside `paths`",
                self.skipped.iter().map(|path| quote(path)).collect(),
            ),
        ];
        sections
            .into_iter()
            .filter(|(_, lines)| !lines.is_empty())
            .map(|(heading, lines)| Section { heading, lines })
            .collect()
    }

    fn markdown(&self) -> String {
        let mut body = format!("{MARKER}\n### {}\n", self.headline());
        for Section { heading, lines } in self.sections(code) {
            body += &format!("\n**{heading} ({})**\n", lines.len());
            let end = body.len() + SECTION_LIMIT;
            for (shown, line) in lines.iter().enumerate() {
                if body.len() + line.len() > end {
                    body += &format!(
                        "- and {} more, left out for length; `dataforge impact` lists them all\n",
                        lines.len() - shown
                    );
                    break;
                }
                body += &format!("- {line}\n");
            }
        }
        format!(
            "{body}\n<sub>Checked by dataforge at {}.</sub>\n",
            self.range.head
        )
    }
}

/// Posts or updates the comment. A pull request that has never touched a table gets none.
pub async fn post(app: &App, github: &GitHub, pull: u64, impact: &Impact) -> Result<()> {
    let is_news = !impact.changes.is_empty() || !impact.complete || impact.breaks_anything();
    match app.settings.dry_run {
        true => Ok(()),
        false => {
            github
                .keep_comment(pull, MARKER, &impact.markdown(), is_news)
                .await
        }
    }
}
