//! The Markdown of an incident's description. Names from the catalog go in code spans.

use dataforge_domain::{
    Urn,
    text::{code, count, list},
    time::instant,
};

use super::block::EvidenceBlock;
use crate::{Description, impact::Link};

const OTHER_MODELS_NAMED: usize = 30;

pub fn paragraphs(block: &EvidenceBlock, description: &Description) -> Vec<String> {
    let features = block.features.iter().map(|(column, fed)| {
        format!(
            "column {} feeds {}",
            code(column),
            list(
                fed.iter()
                    .map(|feature| format!("feature {}", name(feature))),
                5
            )
        )
    });
    let symptoms = block.symptoms.iter().map(|symptom| code(&symptom.title));
    let cause = block.caused_by.as_ref().map(|cause| {
        format!(
            "**Likely cause:** the {} check of {} is failing. Start there.",
            cause.check,
            name(&cause.entity)
        )
    });
    let repaired = block.repaired_at.map(|at| {
format!("**Repaired at {}.** This incident stays open until the tables below it have caught up.", instant(at))
});
    let costs = block.costs.join("\n");
    let paragraphs = [
        repaired.unwrap_or_default(),
        description.summary.clone(),
        cause.unwrap_or_default(),
        if costs.is_empty() {
            costs
        } else {
            format!("**Cost:** {costs}")
        },
        bullets("", description.details.iter().cloned().chain(features), 0),
        models(block),
        bullets(
            &format!(
                "**It also explains {}:**\n",
                count(block.symptom_count, "finding")
            ),
            symptoms,
            block.symptom_count - block.symptoms.len().min(block.symptom_count),
        ),
        format!("**Next step:** {}", description.next_step),
    ];
    paragraphs
        .into_iter()
        .filter(|paragraph| !paragraph.is_empty())
        .collect()
}

fn name(urn: &Urn) -> String {
    code(&urn.name())
}

fn models(block: &EvidenceBlock) -> String {
    let others: Vec<_> = block
        .affected_models
        .iter()
        .filter(|model| block.links.iter().all(|link| link.model != **model))
        .take(OTHER_MODELS_NAMED)
        .collect();
    let unnamed = block
        .affected_model_count
        .saturating_sub(block.links.len() + others.len());
    let name = |model: &Urn| code(&block.model_name(model));
    let others =
        (!others.is_empty()).then(|| list(others.into_iter().map(name), OTHER_MODELS_NAMED));
    let linked = (block.links.iter()).map(|link| format!("{}, {}", name(&link.model), route(link)));
    let heading = format!("**Affected models ({}):**\n", block.affected_model_count);
    bullets(&heading, linked.chain(others), unnamed)
}

fn route(link: &Link) -> String {
    let path = link
        .through
        .iter()
        .map(name)
        .collect::<Vec<_>>()
        .join(" → ");
    let route = if path.is_empty() {
        "directly".to_owned()
    } else {
        format!("through {path}")
    };
    let proof = link.known_by.map_or(
        "column lineage shows that it reads none of these columns",
        |proof| proof.words(),
    );
    format!("{route} ({proof})")
}

/// Nothing at all when there are no items.
fn bullets(heading: &str, items: impl Iterator<Item = String>, more: usize) -> String {
    let more = (more > 0).then(|| format!("and {more} more"));
    let lines: Vec<_> = items.chain(more).map(|item| format!("- {item}")).collect();
    if lines.is_empty() {
        String::new()
    } else {
        format!("{heading}{}", lines.join("\n"))
    }
}
