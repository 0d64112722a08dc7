//! Turns findings into cases: each with the models it hurts, and either its cause or its symptoms.

use std::collections::{BTreeMap, HashMap};

use dataforge_domain::{Kind, Lineage, Urn};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Check, CheckKey, Evidence, Finding, Nature, Outcome, Outcomes, Severity,
    freshness::Heard,
    impact::{Downstream, Link},
    incident::Ledger,
    root_cause::{self, Fault},
    silent_platform::{self, Member},
};

#[derive(Clone, Debug)]
pub struct Case {
    pub finding: Finding,
    /// One for each affected model, in order of URN.
    pub links: Vec<Link>,
    /// The features that each failing column is known to feed.
    pub features: BTreeMap<String, Vec<Urn>>,
    pub caused_by: Option<CheckKey>,
    pub symptoms: Vec<Symptom>,
    /// What the incident is attached to, besides models.
    pub entities: Vec<Urn>,
    pub owners: Vec<Urn>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Symptom {
    #[serde(flatten)]
    pub key: CheckKey,
    pub title: String,
}

pub type Cases = BTreeMap<CheckKey, Case>;

pub struct Context<'a> {
    pub lineage: &'a Lineage,
    /// The watched models, in order.
    pub models: &'a [Urn],
    pub heard: &'a HashMap<Urn, Heard>,
    pub ledger: &'a Ledger,
    /// The pass left out some of the models that are watched.
    pub is_narrowed: bool,
    pub now: Timestamp,
}

impl Case {
    pub fn models(&self) -> impl Iterator<Item = &Urn> {
        self.links.iter().map(|link| &link.model)
    }
}

/// Adds an outcome for each platform that has gone silent or come back.
pub fn build(context: &Context, outcomes: &mut Outcomes) -> Cases {
    let mut cases = of_findings(context, outcomes);
    fold_silent_platforms(context, outcomes, &mut cases);
    let symptoms: Vec<_> = cases
        .iter()
        .filter_map(|(key, case)| {
            Some((case.caused_by.clone()?, key.clone(), case.finding.clone()))
        })
        .collect();
    for (cause, key, finding) in symptoms {
        if let Some(cause) = cases.get_mut(&cause) {
            cause.finding.severity = cause.finding.severity.max(finding.severity);
            cause.symptoms.push(Symptom {
                title: finding.evidence.story(&key.entity).title,
                key,
            });
        }
    }
    cases
}

fn of_findings(context: &Context, outcomes: &Outcomes) -> Cases {
    let findings: Vec<_> = outcomes
        .iter()
        .filter_map(|(key, outcome)| Some((key, outcome.finding()?)))
        .collect();
    if findings.is_empty() {
        return Cases::new();
    }
    let Context {
        lineage, models, ..
    } = *context;
    let downstream = Downstream::new(lineage, models);
    // A fault that could not be checked this time has not gone away, and still explains its symptoms.
    let unchecked = outcomes
        .iter()
        .filter(|(_, outcome)| matches!(outcome, Outcome::Unknown(_)));
    let records =
        unchecked.filter_map(|(key, _)| Some((key, context.ledger.open(key)?.record.as_ref()?)));
    let presumed: Vec<_> = records
        .map(|(key, it)| {
            (
                key,
                Finding::new(it.severity, it.evidence.clone(), it.since),
            )
        })
        .collect();
    let faults: BTreeMap<_, _> = findings
        .into_iter()
        .chain(presumed.iter().map(|(key, finding)| (*key, finding)))
        .map(|(key, finding)| {
            let nature = finding.evidence.testimony().nature();
            let traces = nature
                .columns()
                .iter()
                .map(|column| downstream.trace(&key.entity, column))
                .collect();
            (
                key,
                Fault {
                    finding,
                    nature,
                    traces,
                },
            )
        })
        .collect();
    let mut causes = root_cause::causes(lineage, outcomes, &faults);
    let cases = faults
        .iter()
        .filter(|(key, _)| outcomes[**key].finding().is_some())
        .map(|(&key, fault)| {
            let mut links = downstream.links(&key.entity, &fault.traces);
            links.retain(|link| models.binary_search(&link.model).is_ok());
            let mut finding = fault.finding.clone();
            let is_unread =
                links.iter().all(|link| link.known_by.is_none()) && lineage.unreadable.is_empty();
            if is_unread && matches!(fault.nature, Nature::ColumnsBroken(_)) {
                finding.severity = Severity::Warn;
            }
            let fed = fault
                .nature
                .columns()
                .iter()
                .zip(&fault.traces)
                .filter(|(_, trace)| !trace.features.is_empty());
            let case = Case {
                finding,
                links,
                features: fed
                    .map(|(column, trace)| {
                        (
                            column.clone(),
                            trace.features.iter().copied().cloned().collect(),
                        )
                    })
                    .collect(),
                caused_by: causes.remove(key),
                symptoms: Vec::new(),
                entities: incident_entities(lineage, &key.entity),
                owners: lineage.asset(&key.entity).owners(),
            };
            (key.clone(), case)
        });
    cases.collect()
}

/// Not every server takes an incident on a model, so one about a serving log goes on its inputs,
/// if it has any.
fn incident_entities(lineage: &Lineage, entity: &Urn) -> Vec<Urn> {
    let inputs = if entity.kind() == Kind::Model {
        lineage.asset(entity).parents()
    } else {
        Vec::new()
    };
    if inputs.is_empty() {
        vec![entity.clone()]
    } else {
        inputs.iter().map(|input| input.urn().clone()).collect()
    }
}

fn fold_silent_platforms(context: &Context, outcomes: &mut Outcomes, cases: &mut Cases) {
    let mut platforms: BTreeMap<Urn, Vec<(CheckKey, Heard)>> = BTreeMap::new();
    for (dataset, heard) in context.heard {
        if let Some(platform) = dataset.platform() {
            platforms
                .entry(platform)
                .or_default()
                .push((CheckKey::new(dataset, Check::Freshness), *heard));
        }
    }
    for (platform, mut datasets) in platforms {
        datasets.sort();
        let key = CheckKey::new(&platform, Check::Freshness);
        let silence = |key: &CheckKey| {
            cases.get(key).filter(
                |case| matches!(&case.finding.evidence, Evidence::Freshness(it) if it.silent),
            )
        };
        let member = |(key, heard): &(CheckKey, Heard)| Member {
            heard: heard.at,
            silent_from: heard.silent_from,
            silence: silence(key).map(|case| &case.finding),
            is_explained: match cases.get(key) {
                Some(case) => case.caused_by.is_some(),
                // Not late yet, but it will be a symptom when it is.
                None => context
                    .lineage
                    .reach(&key.entity)
                    .assets
                    .into_keys()
                    .any(|upstream| silence(&CheckKey::new(&upstream, Check::Freshness)).is_some()),
            },
        };
        let open = context.ledger.open_evidence(&key).and_then(|evidence| {
            if let Evidence::Ingestion(it) = evidence {
                Some(it)
            } else {
                None
            }
        });
        // A narrowed pass has not seen whether the rest of the platform is alive.
        if open.is_none()
            && (context.is_narrowed || datasets.iter().all(|(key, _)| silence(key).is_none()))
        {
            continue;
        }
        let Some(outcome) = silent_platform::judge(
            &datasets.iter().map(member).collect::<Vec<_>>(),
            open,
            context.now,
        ) else {
            continue;
        };
        if let Outcome::Failing(finding) = &outcome {
            datasets.retain(|(key, heard)| {
                silence(key).is_some() && silent_platform::went_with(heard.at, finding.since)
            });
            let silent: Vec<_> = datasets.into_iter().map(|(key, _)| key).collect();
            let case = platform_case(&key, finding, &silent, cases);
            cases.insert(key.clone(), case);
        }
        outcomes.insert(key, outcome);
    }
}

/// Makes the silent datasets, and whatever they explained, symptoms of their platform.
fn platform_case(
    platform: &CheckKey,
    finding: &Finding,
    silent: &[CheckKey],
    cases: &mut Cases,
) -> Case {
    let (mut links, mut owners) = (Vec::new(), BTreeMap::<Urn, usize>::new());
    let is_silent = |key: &CheckKey| silent.binary_search(key).is_ok();
    for (key, case) in cases
        .iter_mut()
        .filter(|(key, case)| is_silent(key) || case.caused_by.as_ref().is_some_and(is_silent))
    {
        case.caused_by = Some(platform.clone());
        if is_silent(key) {
            let from_here = |link: &Link| Link {
                through: [&key.entity]
                    .into_iter()
                    .chain(&link.through)
                    .cloned()
                    .collect(),
                ..link.clone()
            };
            links.extend(case.links.iter().map(from_here));
            case.owners
                .iter()
                .for_each(|owner| *owners.entry(owner.clone()).or_default() += 1);
        }
    }
    links.sort_by(|a, b| (&a.model, a.through.len()).cmp(&(&b.model, b.through.len())));
    links.dedup_by(|later, earlier| later.model == earlier.model);
    // Whoever owns most of the platform's datasets is likeliest to own its ingestion.
    let most = owners.values().copied().max();
    owners.retain(|_, datasets| Some(*datasets) == most);
    Case {
        finding: finding.clone(),
        links,
        features: BTreeMap::new(),
        caused_by: None,
        symptoms: Vec::new(),
        entities: silent.iter().map(|key| key.entity.clone()).collect(),
        owners: owners.into_keys().take(5).collect(),
    }
}
