//! What a language model adds to the rules. Each question is about one target that the rules chose,
//! and no answer has a field that could name another. Commit messages are never sent.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use futures::StreamExt;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{ACTOR, classified::Classified};
use crate::{
    app::App,
    concurrent::map_concurrent,
    config::{Provider, Stage},
    domain::{Urn, text},
    guardian::{correct::TableCorrections, proposal::Proposal, score},
    llm::{Llm, Question},
    store::{AuditEntry, AuditKind},
    text_file,
};

/// The most questions in each stage of one run. Rules alone judge the rest.
const QUESTIONS: usize = 40;
const AT_ONCE: usize = 4;
const LONGEST_MATERIAL: usize = 2000;
const LONGEST_DRAFT: usize = 500;

pub struct Adviser<'a> {
    app: &'a App,
}

trait Answer: DeserializeOwned + Send {
    const STAGE: Stage;
    const NAME: &'static str;
    const TEMPLATE: &'static str;
    const FIELDS: &'static [(&'static str, &'static str)];

    fn is_usable(&self) -> bool;
}

#[derive(Deserialize)]
struct Classification {
    impact: String,
    reason: String,
}

#[derive(Deserialize)]
struct Detection {
    is_personal: bool,
    reason: String,
}

#[derive(Deserialize)]
struct Draft {
    description: String,
}

#[derive(Deserialize)]
struct Opinion {
    score: f64,
    reason: String,
}

impl Answer for Classification {
    const STAGE: Stage = Stage::Classify;
    const NAME: &'static str = "classify";
    const TEMPLATE: &'static str = include_str!("../../../templates/prompts/classify.md");
    const FIELDS: &'static [(&'static str, &'static str)] =
        &[("impact", "string"), ("reason", "string")];

    fn is_usable(&self) -> bool {
        ["breaking", "risky", "additive"].contains(&&*self.impact)
    }
}

impl Answer for Detection {
    const STAGE: Stage = Stage::Detect;
    const NAME: &'static str = "detect";
    const TEMPLATE: &'static str = include_str!("../../../templates/prompts/detect.md");
    const FIELDS: &'static [(&'static str, &'static str)] =
        &[("is_personal", "boolean"), ("reason", "string")];

    fn is_usable(&self) -> bool {
        !self.is_personal || !self.reason.trim().is_empty()
    }
}

impl Answer for Draft {
    const STAGE: Stage = Stage::Draft;
    const NAME: &'static str = "draft";
    const TEMPLATE: &'static str = include_str!("../../../templates/prompts/draft.md");
    const FIELDS: &'static [(&'static str, &'static str)] = &[("description", "string")];

    /// DataHub renders a description as Markdown.
    fn is_usable(&self) -> bool {
        self.description.len() <= LONGEST_DRAFT
            && !["://", "](", "<"]
                .iter()
                .any(|markup| self.description.contains(markup))
    }
}

impl Answer for Opinion {
    const STAGE: Stage = Stage::Score;
    const NAME: &'static str = "score";
    const TEMPLATE: &'static str = include_str!("../../../templates/prompts/score.md");
    const FIELDS: &'static [(&'static str, &'static str)] =
        &[("score", "number"), ("reason", "string")];

    fn is_usable(&self) -> bool {
        (0.0..=1.0).contains(&self.score)
    }
}

fn brief(reason: &str) -> String {
    text::shorten(&text::one_line(reason.trim()), 200)
}

impl<'a> Adviser<'a> {
    pub fn new(app: &'a App) -> Self {
        Self { app }
    }

    pub async fn classify(&self, changes: &mut [Classified]) -> Result<()> {
        let material = |classified: &Classified| {
            (
                classified.change.dataset.clone(),
                json!({"table": classified.change.dataset.name(), "change": classified.change.what, "rules_say": classified.impact}),
            )
        };
        let answers = self
            .ask::<Classification>(changes.iter().map(material).collect())
            .await?;
        for (change, answer) in changes.iter_mut().zip(answers) {
            change.model_says =
                answer.map(|opinion| format!("{}: {}", opinion.impact, brief(&opinion.reason)));
        }
        Ok(())
    }

    /// Asks about the new columns of which the rules had nothing to say.
    pub async fn extend(
        &self,
        cases: &mut [TableCorrections<'_>],
        earlier: &HashMap<String, Proposal>,
    ) -> Result<()> {
        let columns = |cases: &[TableCorrections],
                       is_open: &dyn Fn(&TableCorrections, &str) -> bool|
         -> (Vec<_>, Vec<_>) {
            let all = cases.iter().enumerate().flat_map(|(index, case)| {
                case.new_columns
                    .iter()
                    .map(move |column| (index, case, column))
            });
            let open = all
                .filter(|(_, case, column)| is_open(case, &column.value.name))
                .take(QUESTIONS);
            open.map(|(index, case, column)| {
                let material =
                    json!({"table": case.dataset.name(), "column": column.value.name, "type": column.value.data_type});
                ((index, column.clone()), (case.dataset.clone(), material))
            })
            .unzip()
        };
        let (targets, materials) = columns(cases, &|case, column| !case.is_classified(column));
        for ((index, column), answer) in targets
            .into_iter()
            .zip(self.ask::<Detection>(materials).await?)
        {
            if let Some(found) = answer.filter(|finding| finding.is_personal) {
                cases[index].take_detection(&column, &brief(&found.reason));
            }
        }
        let (targets, materials) = columns(cases, &|case, column| {
            !case.is_described(column) && !earlier.contains_key(&case.draft_id(column))
        });
        for ((index, column), answer) in
            targets.into_iter().zip(self.ask::<Draft>(materials).await?)
        {
            if let Some(draft) = answer.filter(|draft| !draft.description.trim().is_empty()) {
                cases[index].take_draft(&column, &text::one_line(draft.description.trim()));
            }
        }
        Ok(())
    }

    /// Lets a language model lower scores. The highest go first, since those would be written
    /// without review.
    pub async fn review(&self, mut proposals: Vec<&mut Proposal>) -> Result<()> {
        proposals.sort_by(|a, b| b.score.total_cmp(&a.score));
        let cut = |text: &Option<String>| {
            text.as_deref()
                .map(|text| text::shorten(text, LONGEST_MATERIAL))
        };
        let materials = proposals.iter().map(|proposal| &proposal.correction).map(|correction| {
            let material = json!({"target": correction.target(), "action": correction.action(), "before": cut(&correction.before), "after": cut(&correction.after), "reasoning": correction.reasoning});
            (correction.entity.clone(), material)
        });
        let materials = materials.collect();
        for (proposal, answer) in proposals
            .into_iter()
            .zip(self.ask::<Opinion>(materials).await?)
        {
            if let Some(lower) =
                answer.filter(|opinion| score::rounded(opinion.score) < proposal.score)
            {
                proposal.correction.reasoning += &format!(
                    " A language model lowered its score from {:.2}: {}",
                    proposal.score,
                    brief(&lower.reason)
                );
                proposal.score = score::rounded(lower.score);
            }
        }
        Ok(())
    }

    /// The answers to the first materials, in order.
    async fn ask<T: Answer>(&self, mut materials: Vec<(Urn, Value)>) -> Result<Vec<Option<T>>> {
        let app = self.app;
        let providers = self.providers(T::STAGE);
        if providers.is_empty() || materials.is_empty() {
            return Ok(Vec::new());
        }
        materials.truncate(QUESTIONS);
        let (version, instructions) = self.template::<T>()?;
        let llm = &Llm::new(&providers)?;
        let instructions = &instructions;
        let deadline = Instant::now() + app.settings.llm.deadline;
        let questions = materials
            .iter()
            .map(|(_, material)| material.to_string())
            .enumerate();
        let ask = |(at, material): (usize, String)| async move {
            let question = Question {
                instructions,
                material: &material,
                fields: T::FIELDS,
                answer_tokens: 300,
            };
            let fault = |answer: &T| {
                (!answer.is_usable()).then(|| "its answer is out of bounds".to_owned())
            };
            (at, llm.ask(&question, deadline, fault).await)
        };
        let in_order: BTreeMap<_, _> = map_concurrent(questions, AT_ONCE, ask).collect().await;
        let (answers, calls): (Vec<_>, Vec<_>) = in_order.into_values().unzip();
        let mut trail = Vec::new();
        for ((entity, _), calls) in materials.iter().zip(calls) {
            crate::app::dependencies::note_llm(app, &calls);
            for call in calls {
                let millis = call.latency.as_millis() as u64;
                let (tokens_in, tokens_out) = call.tokens.unzip();
                let outcome = call.failure.clone().unwrap_or_else(|| {
                    format!(
                        "{} tokens",
                        tokens_in.unwrap_or(0) + tokens_out.unwrap_or(0)
                    )
                });
                let summary = format!(
                    "{} by {} {}, in {millis} ms: {outcome}",
                    T::NAME,
                    call.provider,
                    call.model
                );
                let detail = json!({
                    "stage": T::NAME, "prompt_version": version, "provider": call.provider, "model": call.model,
                    "latency_ms": millis, "tokens_in": tokens_in, "tokens_out": tokens_out, "failure": call.failure,
                });
                trail.push(
                    AuditEntry::new(
                        app.now(),
                        AuditKind::ModelCall,
                        ACTOR,
                        Some(entity),
                        summary,
                    )
                    .with(detail),
                );
            }
        }
        app.store.audit(&trail).await?;
        Ok(answers)
    }

    /// A stage's setting is `none`, `provider:model`, or a model of the first provider.
    fn providers(&self, stage: Stage) -> Vec<Provider> {
        let mut providers = self.app.settings.llm.providers.clone();
        let Some(choice) = self.app.settings.guardian.models.get(&stage) else {
            return providers;
        };
        let named = choice.split_once(':').filter(|(name, _)| {
            providers
                .iter()
                .any(|provider| provider.kind.name() == *name)
        });
        providers.retain(|provider| {
            choice != "none" && named.is_none_or(|(name, _)| provider.kind.name() == name)
        });
        if let Some(first) = providers.first_mut() {
            named
                .map_or(&**choice, |(_, model)| model)
                .clone_into(&mut first.model);
        }
        providers
    }

    /// Its version and its text.
    fn template<T: Answer>(&self) -> Result<(String, String)> {
        let settings = &self.app.settings;
        let folder = settings
            .guardian
            .prompts
            .as_ref()
            .map(|folder| settings.base_dir.join(folder));
        if let Some(folder) = &folder {
            anyhow::ensure!(
                folder.is_dir(),
                "[guardian] prompts names {}, which is not a folder",
                folder.display()
            );
        }
        let own = folder
            .map(|folder| folder.join(format!("{}.md", T::NAME)))
            .filter(|path| path.exists());
        let whole = own
            .as_deref()
            .map_or(Ok(T::TEMPLATE.to_owned()), |path| text_file::read(path, 1))?;
        let parts = whole
            .strip_prefix("version:")
            .and_then(|rest| rest.split_once('\n'));
        let (version, text) = parts.with_context(|| {
            format!(
                "the prompt {}.md must start with a line such as `version: 1`",
                T::NAME
            )
        })?;
        Ok((
            format!(
                "{}{}",
                if own.is_some() { "custom " } else { "" },
                version.trim()
            ),
            text.trim().to_owned(),
        ))
    }
}
