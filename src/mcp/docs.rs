//! The tools that check, repair and verify documents.

use anyhow::{Context, Result, bail, ensure};
use rmcp::{Json, handler::server::wrapper::Parameters, tool, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Server, parse, reply};
use crate::app::{
    docs::{self, DocReport, Options, Target, Verification},
    names,
};

const LONGEST_TEXT: usize = 2 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Check {
    /// The entity whose description it is, by its name or URN.
    urn: Option<String>,
    /// In place of `urn`, on stdio only: a Markdown file under the server's working folder.
    path: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Verify {
    /// The entity whose description it is, by its name or URN.
    urn: Option<String>,
    /// In place of `urn`, on stdio only: a Markdown file under the server's working folder.
    path: Option<String>,
    /// Names or URNs of what it depends on, in place of all that is one hop up. Remembered; an empty list forgets them.
    against: Option<Vec<String>>,
    /// The `fingerprint` of the check that you reviewed. Nothing is recorded if the catalog has moved on.
    fingerprint: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Entity {
    /// A dataset, job, pipeline, dashboard, chart or ML model, by its name or URN.
    urn: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Text {
    /// Markdown.
    text: String,
    /// The entity that it is about. Otherwise its front matter says, or the names in it.
    urn: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Apply {
    /// The text to edit. Without it, the description of `urn` or the file at `path`.
    text: Option<String>,
    /// The entity that it is about.
    urn: Option<String>,
    /// On stdio only: a Markdown file under the server's working folder.
    path: Option<String>,
    /// Renames that a person has confirmed, each as OLD=NEW.
    #[serde(default)]
    renames: Vec<String>,
}

fn explained() -> Options {
    Options {
        dated: true,
        ..Options::default()
    }
}

fn with(report: &DocReport, key: &str, value: Value) -> Value {
    let mut report = json!(report);
    report[key] = value;
    report
}

#[tool_router(router = docs_tools, vis = "pub(super)")]
impl Server {
    /// Checks DOCUMENTATION, not data: whether the text of a description or Markdown file is still
    /// true. It says nothing of when a table was last loaded; for that, call dataset_health.
    /// `verdict` is fresh, stale, unverified or unknown, with each change since the text was
    /// verified, to the entity or one hop up, and the suggested edits.
    #[tool(annotations(read_only_hint = true))]
    async fn check_freshness(
        &self,
        Parameters(asked): Parameters<Check>,
    ) -> Result<Json<Answer>, String> {
        reply(async {
            Ok(json!(
                docs::suggest(
                    &self.app,
                    &self.target(asked.urn, asked.path).await?,
                    &explained()
                )
                .await?
                .0
            ))
        })
        .await
    }

    /// Records that a description or file is true of the catalog as it is now, which clears a stale
    /// verdict. Call it only after the text has been corrected and saved.
    #[tool(annotations(
        read_only_hint = false,
        destructive_hint = false,
        idempotent_hint = true
    ))]
    async fn verify_freshness(
        &self,
        Parameters(asked): Parameters<Verify>,
    ) -> Result<Json<Answer>, String> {
        reply(async {
            let verification = Verification {
                against: match &asked.against {
                    Some(against) => Some(names::described(&self.app, against).await?),
                    None => None,
                },
                expected: asked.fingerprint,
            };
            let report = docs::verify(
                &self.app,
                &[self.target(asked.urn, asked.path).await?],
                &verification,
                &Options::default(),
            )
            .await?;
            let mut answer = with(&report.docs[0], "warnings", json!(report.warnings));
            answer["recorded"] = json!(!self.app.settings.dry_run);
            Ok(answer)
        })
        .await
    }

    /// Gives an entity's description, in `untrusted_text`, together with the verdict on it.
    #[tool(annotations(read_only_hint = true))]
    async fn check_catalog_doc(
        &self,
        Parameters(asked): Parameters<Entity>,
    ) -> Result<Json<Answer>, String> {
        reply(async {
            let (report, text, _) = docs::suggest(
                &self.app,
                &self.target(Some(asked.urn), None).await?,
                &explained(),
            )
            .await?;
            Ok(with(&report, "untrusted_text", json!(text)))
        })
        .await
    }

    /// Checks a text against what has changed since the descriptions of the entities that it is about
    /// were verified, and gives the lines to edit.
    #[tool(annotations(read_only_hint = true))]
    async fn check_doc_text(
        &self,
        Parameters(asked): Parameters<Text>,
    ) -> Result<Json<Answer>, String> {
        reply(async {
            Ok(json!(
                self.judge_text(&asked.text, asked.urn, &explained())
                    .await?
                    .0
            ))
        })
        .await
    }

    /// Returns, in `untrusted_text`, the text with the certain renames made. It changes no file and
    /// nothing in the catalog: save the text yourself, then call verify_freshness.
    #[tool(annotations(read_only_hint = true))]
    async fn apply_suggested_edits(
        &self,
        Parameters(asked): Parameters<Apply>,
    ) -> Result<Json<Answer>, String> {
        reply(async {
            let options = Options {
                renames: parse(&asked.renames)?,
                ..Options::default()
            };
            let (report, text, edited) = match asked.text {
                Some(_) if asked.path.is_some() => bail!("give `text` or `path`, not both"),
                Some(text) => {
                    let (report, edited) = self.judge_text(&text, asked.urn, &options).await?;
                    (report, text, edited)
                }
                None => {
                    docs::suggest(
                        &self.app,
                        &self.target(asked.urn, asked.path).await?,
                        &options,
                    )
                    .await?
                }
            };
            let mut answer = with(&report, "changed", json!(edited != text));
            answer["untrusted_text"] = json!(edited);
            Ok(answer)
        })
        .await
    }
}

impl Server {
    async fn target(&self, urn: Option<String>, path: Option<String>) -> Result<Target> {
        match (urn, path) {
            (Some(urn), None) => Ok(Target::Entity(
                names::described(&self.app, &[urn]).await?.remove(0),
            )),
            (None, Some(path)) => {
                let folder = self
                    .folder
                    .as_ref()
                    .context("files can be named only on stdio; send the text instead")?;
                let file = folder.join(&path).canonicalize().ok();
                let file = file.filter(|file| {
                    file.starts_with(folder) && file.is_file() && docs::is_markdown(file)
                });
                Ok(Target::Path(file.with_context(|| {
                    format!("{path} is not a Markdown file under the working folder")
                })?))
            }
            _ => bail!("give either `urn` or `path`"),
        }
    }

    async fn judge_text(
        &self,
        text: &str,
        urn: Option<String>,
        options: &Options,
    ) -> Result<(DocReport, String)> {
        ensure!(
            text.len() <= LONGEST_TEXT,
            "the text is larger than the limit of 2 MB"
        );
        let entities = names::described(&self.app, urn.as_slice()).await?;
        docs::check_text(&self.app, text, &entities, options).await
    }
}
