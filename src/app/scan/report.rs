//! The result of a pass. Its serialised form is `scan --format json`.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Assessment, Verb, Write};
use crate::{
    domain::{Reach, Urn, text},
    monitor::{
        Case, Check, CheckKey, Clearance, Evidence, Outcome, Severity, Status, impact::Link,
    },
};

const LINKS_SHOWN: usize = 50;

#[derive(Debug, Serialize)]
pub struct Report {
    pub at: Timestamp,
    pub dry_run: bool,
    /// Selectors, `--model` or a change event left some models out.
    pub narrowed: bool,
    pub models: Vec<ModelReport>,
    /// Worst first, causes before symptoms.
    pub findings: Vec<FindingReport>,
    pub unknown: Vec<UnknownReport>,
    pub actions: Actions,
    pub writes: Vec<Write>,
    pub warnings: Vec<Warning>,
    /// Writes that failed. The next pass tries them again.
    pub errors: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct ModelReport {
    pub urn: Urn,
    pub status: Status,
    pub checks: Tally,
    pub inputs: Vec<Urn>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub ran: usize,
    pub total: usize,
}

#[derive(Debug, Serialize)]
pub struct FindingReport {
    pub check: Check,
    pub entity: Urn,
    pub severity: Severity,
    pub title: String,
    pub next_step: String,
    pub since: Timestamp,
    pub evidence: EvidenceReport,
    pub affected_models: Vec<Urn>,
    pub links: Vec<Link>,
    /// The entity whose fault explains this one.
    pub caused_by: Option<Urn>,
    /// Its own incident, else its cause's.
    pub incident: Option<Urn>,
    /// Why it has no open incident.
    pub held: Option<String>,
    pub silenced: bool,
}

#[derive(Debug, Serialize)]
pub struct EvidenceReport {
    #[serde(flatten)]
    pub evidence: Evidence,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub features: BTreeMap<String, Vec<Urn>>,
}

#[derive(Debug, Serialize)]
pub struct UnknownReport {
    pub check: Check,
    pub entity: Urn,
    pub reason: String,
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Actions {
    pub raised: usize,
    pub updated: usize,
    pub resolved: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Warning {
    pub entity: Option<Urn>,
    pub message: String,
}

/// What the checks of one asset add to each model that reaches it.
#[derive(Clone, Copy, Default)]
struct Standing {
    tally: Tally,
    is_failing: bool,
    /// It could not be read, or has an open incident that this pass could not check.
    is_in_doubt: bool,
}

impl Report {
    pub fn new(
        assessment: &Assessment,
        writes: Vec<Write>,
        errors: Vec<String>,
        dry_run: bool,
    ) -> Self {
        let (standings, mut unknown) = (standings(assessment), Vec::new());
        let models = assessment
            .estate
            .models
            .iter()
            .map(|(urn, reach)| model(assessment, urn, reach, &standings, &mut unknown))
            .collect();
        unknown.extend(assessment.outcomes.iter().filter_map(|(key, outcome)| {
            let Outcome::Unknown(gap) = outcome else {
                return None;
            };
            Some(UnknownReport {
                check: key.check,
                entity: key.entity.clone(),
                reason: gap.reason.clone(),
                remedy: gap.remedy.clone(),
            })
        }));
        let mut findings: Vec<_> = assessment
            .cases
            .iter()
            .map(|(key, case)| finding(assessment, key, case))
            .collect();
        findings.sort_by_key(|it| {
            (
                it.caused_by.is_some(),
                std::cmp::Reverse((it.severity, it.affected_models.len())),
            )
        });
        let mut warnings = assessment.warnings.clone();
        if assessment.estate.models.is_empty() {
            let message = format!(
                "nothing was checked: no live ML model matched ({} deleted or deprecated); ingest models, or widen the selection",
                assessment.estate.retired.len()
            );
            warnings.push(Warning {
                entity: None,
                message,
            });
        }
        let count = |verb| writes.iter().filter(|write| write.action == verb).count();
        let actions = Actions {
            raised: count(Verb::Raised),
            updated: count(Verb::Updated),
            resolved: count(Verb::Resolved),
        };
        let narrowed = !assessment.estate.is_standing_selection;
        Self {
            at: assessment.now,
            narrowed,
            dry_run,
            models,
            findings,
            unknown,
            actions,
            writes,
            warnings,
            errors,
        }
    }

    pub fn count(&self, status: Status) -> usize {
        self.models
            .iter()
            .filter(|model| model.status == status)
            .count()
    }
}

fn standings(assessment: &Assessment) -> HashMap<&Urn, Standing> {
    let mut standings: HashMap<_, Standing> = HashMap::new();
    for (key, outcome) in &assessment.outcomes {
        let standing = standings
            .entry(assessment.estate.lineage.asset(&key.entity).urn())
            .or_default();
        let is_unknown = outcome.status() == Status::Unknown;
        if !matches!(outcome, Outcome::Clear(Clearance::Exempt, _)) {
            standing.tally.total += 1;
            standing.tally.ran += usize::from(!is_unknown);
        }
        standing.is_failing |= assessment
            .cases
            .get(key)
            .is_some_and(|case| case.finding.severity > Severity::Info);
        standing.is_in_doubt |=
            outcome.is_outage() || (is_unknown && assessment.ledger().open(key).is_some());
    }
    standings
}

fn model(
    assessment: &Assessment,
    urn: &Urn,
    reach: &Reach,
    standings: &HashMap<&Urn, Standing>,
    unknown: &mut Vec<UnknownReport>,
) -> ModelReport {
    let lineage = &assessment.estate.lineage;
    let mut sum = Standing::default();
    for standing in reach
        .assets
        .keys()
        .chain([urn])
        .filter_map(|entity| standings.get(entity))
    {
        sum.tally = Tally {
            ran: sum.tally.ran + standing.tally.ran,
            total: sum.tally.total + standing.tally.total,
        };
        sum.is_failing |= standing.is_failing;
        sum.is_in_doubt |= standing.is_in_doubt;
    }
    let gap = match reach.unreadable.first() {
        Some(first) => Some((
            format!(
                "its lineage is incomplete: {} could not be read: {}",
                text::list(reach.unreadable.iter().map(Urn::name), 2),
                lineage.unreadable[first]
            ),
            "run `dataforge health`; the next pass tries again",
        )),
        None if reach.assets.is_empty() => Some((
            "no known inputs: the catalog links it to no dataset".to_owned(),
            "log its datasets in the training run, link its features, or list `inputs` in a [[model]] rule",
        )),
        None if sum.tally.ran == 0 => Some((
            "none of its inputs could be checked".to_owned(),
            "close the gaps that are listed for its inputs",
        )),
        None => None,
    };
    let status = match () {
        () if sum.is_failing => Status::Failing,
        () if sum.tally.ran == 0 || sum.is_in_doubt || !reach.unreadable.is_empty() => {
            Status::Unknown
        }
        () => Status::Ok,
    };
    unknown.extend(gap.map(|(reason, remedy)| UnknownReport {
        check: Check::Lineage,
        entity: urn.clone(),
        reason,
        remedy: remedy.to_owned(),
    }));
    let inputs = reach
        .assets
        .keys()
        .flat_map(|asset| lineage.asset(asset).members)
        .cloned()
        .collect();
    ModelReport {
        urn: urn.clone(),
        status,
        checks: sum.tally,
        inputs,
    }
}

fn finding(assessment: &Assessment, key: &CheckKey, case: &Case) -> FindingReport {
    let story = case.finding.evidence.story(&key.entity);
    let root = case.caused_by.as_ref().unwrap_or(key);
    let incident = [key, root]
        .into_iter()
        .find_map(|key| assessment.ledger().open(key));
    FindingReport {
        check: key.check,
        entity: key.entity.clone(),
        severity: case.finding.severity,
        title: story.title,
        next_step: story.next_step,
        since: case.finding.since,
        evidence: EvidenceReport {
            evidence: case.finding.evidence.clone(),
            features: case.features.clone(),
        },
        affected_models: case.models().cloned().collect(),
        links: case.links.iter().take(LINKS_SHOWN).cloned().collect(),
        caused_by: case.caused_by.as_ref().map(|cause| cause.entity.clone()),
        incident: incident.map(|tracked| tracked.incident.urn.clone()),
        held: assessment
            .plans
            .get(root)
            .and_then(|plan| plan.held.clone()),
        silenced: [key, root].iter().any(|key| {
            assessment
                .silences
                .covering(&assessment.estate.lineage, key, case)
                .is_some()
        }),
    }
}
