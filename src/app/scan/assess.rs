//! The half of a pass that only reads: observe, judge and plan.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;

use super::{
    Estate, Narrowing, Progress, Step, Warning,
    checks::{Checked, Checks},
    observe::observe,
};
use crate::{
    app::{
        App,
        guardian::commits,
        ledger::Books,
        memory::{EntityMemory, Remembered},
        silence::Silences,
    },
    catalog::{Catalog, Server},
    config::Rules,
    domain::{Kind, Urn},
    monitor::{
        Cases, CheckKey, History, Outcome, Outcomes, case,
        incident::{Ledger, Plan, Situation, reconcile},
    },
    store::Batch,
};

const NO_PLACE: &str = "DataHub before 1.7 takes no incident on a model, and this one has no dataset to put it on; \
                        list its `inputs` in a [[model]] rule";

pub struct Assessment {
    pub now: Timestamp,
    pub server: Server,
    pub estate: Estate,
    pub outcomes: Outcomes,
    pub cases: Cases,
    pub plans: BTreeMap<CheckKey, Plan>,
    pub silences: Silences,
    pub warnings: Vec<Warning>,
    pub(in crate::app) books: Books,
    memory: Remembered<EntityMemory>,
    /// What the state must remember if the pass goes on to write.
    pub(super) changes: Batch,
}

pub async fn assess(
    app: &App,
    catalog: &dyn Catalog,
    narrowing: &Narrowing,
    progress: Progress<'_>,
) -> Result<Assessment> {
    progress(Step::Listing);
    let server = app.server(catalog).await?;
    let mut changes = Batch::default();
    let estate = observe(app, catalog, narrowing, &[], progress, &mut changes).await?;

    progress(Step::Checking {
        datasets: estate.assets.len(),
    });
    let mut books = Books::open(catalog, &app.store).await?;
    let mut memory = Remembered::load(
        &app.store,
        estate
            .datasets()
            .chain(estate.models.keys())
            .collect::<Vec<_>>(),
    )
    .await?;
    let now = app.now();
    let checks = Checks {
        app,
        catalog,
        estate: &estate,
        memory: &mut memory,
        now,
    };
    let Checked {
        mut outcomes,
        heard,
        mut warnings,
    } = checks.run(&mut books, &mut changes).await?;
    note_dropped_checks(&estate, &books.ledger, &mut outcomes);
    commits::name_in(app, &mut outcomes).await?;

    let models: Vec<_> = estate.models.keys().cloned().collect();
    let context = case::Context {
        lineage: &estate.lineage,
        models: &models,
        heard: &heard,
        ledger: &books.ledger,
        is_narrowed: !narrowing.is_empty(),
        now,
    };
    let mut cases = case::build(&context, &mut outcomes);
    keep_hidden_causes(&estate, &books.ledger, &memory, &outcomes, &mut cases);
    // Unless the state remembers it, the incident of a check that did not run is known only to the index.
    let unread = outcomes
        .iter()
        .filter(|(_, outcome)| outcome.is_outage())
        .map(|(key, _)| key);
    books
        .look_up(catalog, Vec::from_iter(cases.keys().chain(unread).cloned()))
        .await?;
    let roots = cases.iter().filter(|(_, case)| case.caused_by.is_none());
    let roots: Vec<_> = roots
        .filter_map(|(key, case)| Some((key.clone(), case.entities.first()?.clone())))
        .collect();
    books.look_for_unnumbered(catalog, roots).await?;
    if narrowing.is_empty() {
        warnings.extend(idle_rules(&app.settings.rules, &estate));
    }
    warnings.extend(books.unlisted.clone().map(|message| Warning {
        entity: None,
        message,
    }));

    // A narrowed pass may not know that a check applies, which says nothing about the check.
    let is_telling =
        |outcome: &Outcome| narrowing.is_empty() || !matches!(outcome, Outcome::Unknown(_));
    for (key, outcome) in outcomes
        .iter()
        .filter(|(key, outcome)| key.entity.kind() != Kind::Platform && is_telling(outcome))
    {
        memory.edit(&key.entity, |memory: &mut Option<EntityMemory>| {
            memory
                .get_or_insert_default()
                .checks
                .entry(key.check)
                .or_default()
                .note(key, outcome, cases.get(key), now);
        });
    }
    memory.save_into(&mut changes);
    let silences = Silences::load(app).await?;
    let mut assessment = Assessment {
        now,
        server,
        estate,
        outcomes,
        cases,
        plans: BTreeMap::new(),
        silences,
        warnings,
        books,
        memory,
        changes,
    };
    assessment.plan();
    Ok(assessment)
}

/// A mistyped selector would otherwise leave its checks unrun in silence.
fn idle_rules(rules: &Rules, estate: &Estate) -> Vec<Warning> {
    let sections = [
        (
            "dataset",
            &rules.datasets,
            Vec::from_iter(estate.assets.keys()),
        ),
        ("model", &rules.models, Vec::from_iter(estate.models.keys())),
    ];
    let mut warnings = Vec::new();
    for (name, rules, entities) in sections {
        warnings.extend(
            rules
                .idle(entities.iter().map(|urn| estate.lineage.asset(urn)))
                .map(|number| Warning {
                    entity: None,
                    message: format!("[[{name}]] number {number} matches no watched {name}"),
                }),
        );
    }
    warnings
}

/// A symptom stays one while an unreadable entity cuts the path to its cause.
fn keep_hidden_causes(
    estate: &Estate,
    ledger: &Ledger,
    memory: &Remembered<EntityMemory>,
    outcomes: &Outcomes,
    cases: &mut Cases,
) {
    let stands = |cause: &CheckKey| {
        ledger.open(cause).is_some() && !matches!(outcomes.get(cause), Some(Outcome::Clear(..)))
    };
    for (key, case) in cases
        .iter_mut()
        .filter(|(_, case)| case.caused_by.is_none() && case.symptoms.is_empty())
    {
        let known = memory
            .get(&key.entity)
            .and_then(|memory| memory.checks.get(&key.check)?.caused_by.clone());
        case.caused_by = known.filter(|cause| {
            stands(cause) && !estate.lineage.reach(&key.entity).unreadable.is_empty()
        });
    }
}

/// An open incident whose check no longer runs must not look as if nothing were wrong.
fn note_dropped_checks(estate: &Estate, ledger: &Ledger, outcomes: &mut Outcomes) {
    for key in ledger
        .entries
        .keys()
        .filter(|key| ledger.open(key).is_some() && estate.reaches(&key.entity))
    {
        outcomes.entry(key.clone()).or_insert_with(|| {
            Outcome::unknown(
                "it has an open incident, but nothing to check it with any more",
                "configure its `source` again, or resolve the incident",
            )
        });
    }
}

impl Estate {
    fn reaches(&self, entity: &Urn) -> bool {
        self.models.contains_key(entity)
            || self.assets.contains_key(self.lineage.asset(entity).urn())
    }
}

impl Assessment {
    pub fn ledger(&self) -> &Ledger {
        &self.books.ledger
    }

    pub fn history(&self, key: &CheckKey) -> Option<&History> {
        self.memory
            .get(&key.entity)?
            .checks
            .get(&key.check)
            .map(Box::as_ref)
    }

    fn plan(&mut self) {
        let mut ledger = std::mem::take(&mut self.books.ledger);
        for key in self.cases.keys() {
            ledger.entries.entry(key.clone()).or_default();
        }
        for (key, entry) in &mut ledger.entries {
            let case = self.cases.get(key);
            let silenced =
                case.and_then(|case| self.silences.covering(&self.estate.lineage, key, case));
            let is_unreached = entry.open().is_some_and(|open| {
                let estate = &self.estate;
                // Under selectors, only the models that the incident names can be asked about.
                let is_accounted_for = |model: &Urn| {
                    estate.retired.contains(model) || estate.models.contains_key(model)
                };
                let knows_its_models = open.record.as_ref().is_some_and(|record| {
                    record.affected_model_count == record.affected_models.len()
                        && record.affected_models.iter().all(is_accounted_for)
                });
                let mut entities = open.incident.entities.iter().filter(|entity| {
                    key.entity.kind() == Kind::Platform && entity.kind() == Kind::Dataset
                });
                (estate.coverage.is_whole || (estate.is_standing_selection && knows_its_models))
                    && estate.coverage.partly_read.is_empty()
                    && !estate.reaches(&key.entity)
                    && !entities.any(|entity| estate.reaches(entity))
            });
            let situation = Situation {
                key,
                outcome: self.outcomes.get(key),
                case,
                history: self.history(key),
                silenced: silenced.as_deref(),
                is_unreached,
                coverage: &self.estate.coverage,
                now: self.now,
            };
            let is_homeless = !self.server.takes_incidents_on_models()
                && entry.open().is_none()
                && case.is_some_and(|case| {
                    case.entities
                        .iter()
                        .all(|entity| entity.kind() == Kind::Model)
                });
            let plan = if is_homeless {
                Plan::hold(NO_PLACE)
            } else {
                reconcile(&situation, entry)
            };
            self.plans.insert(key.clone(), plan);
        }
        self.books.ledger = ledger;
    }
}
