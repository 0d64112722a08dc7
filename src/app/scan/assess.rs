//! The half of a pass that only reads: it relates the checks' results, and plans the incidents.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    placement::place,
    progress::{Progress, Step},
    scope::{ModelFilter, ScanScope},
};
use crate::{
    app::{
        App,
        check_state::Histories,
        evaluate::{CheckResults, Evaluator, Warning},
        incident_store::IncidentStore,
        lineage_memory::LineageMemory,
        record_cache::RecordCache,
        silence::Silences,
    },
    catalog::{Catalog, Server},
    domain::{Kind, Urn},
    monitor::{
        CheckKey, History, Outcome, UnknownKind,
        alert::{self, Alert, Alerts, Repairs, Surroundings},
        incident::{self, Coverage, IncidentIndex, Plan, Situation, TrackedIncident},
    },
    store::Batch,
};

pub struct Assessment {
    pub now: Timestamp,
    pub server: Server,
    pub scope: Arc<ScanScope>,
    pub results: CheckResults,
    pub alerts: Alerts,
    pub repairs: Repairs,
    pub plans: BTreeMap<CheckKey, Plan>,
    pub silences: Silences,
    /// More of its checks are going to finish.
    pub(super) is_unfinished: bool,
    /// The incidents that this state owned before the pass. It has watched their lineage.
    pub(super) known_incidents: BTreeSet<CheckKey>,
    pub(in crate::app) incidents: IncidentStore,
    histories: RecordCache<Histories>,
    /// What the state must remember if the pass goes on to write.
    pub(super) changes: Batch,
}

/// Incidents are stepped in two rounds, since a symptom's can be folded only into one that exists.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Round {
    Causes,
    Symptoms,
}

/// What a pass would find and do now. It changes nothing.
pub async fn assess(
    app: &App,
    catalog: &dyn Catalog,
    filter: &ModelFilter,
    progress: Progress<'_>,
) -> Result<Assessment> {
    let mut assessment = Assessment::begin(app, catalog, filter, progress).await?;
    let scope = assessment.scope.clone();
    let Assessment {
        incidents,
        results,
        now,
        ..
    } = &mut assessment;
    let mut evaluator = Evaluator::new(app, catalog, *now, false);
    evaluator
        .start(&scope.targets(), incidents, results)
        .await?;
    while !evaluator.is_done() {
        evaluator
            .read_sources(Instant::now() + Duration::from_secs(60), incidents, results)
            .await?;
    }
    assessment.relate(app, catalog).await?;
    assessment.plan(app, Round::Causes);
    assessment.plan(app, Round::Symptoms);
    Ok(assessment)
}

impl Assessment {
    /// Reads the lineage and the open incidents. No check has run yet.
    pub(super) async fn begin(
        app: &App,
        catalog: &dyn Catalog,
        filter: &ModelFilter,
        progress: Progress<'_>,
    ) -> Result<Self> {
        progress(Step::Listing);
        let server = app.server(catalog).await?;
        let mut changes = Batch::default();
        let scope = ScanScope::read(app, catalog, filter, &[], progress, &mut changes).await?;
        progress(Step::Checking {
            datasets: scope.assets.len(),
        });

        let incidents = IncidentStore::open(app, catalog).await?;
        let entities: Vec<_> = scope.datasets().chain(scope.models.keys()).collect();
        let histories = RecordCache::load(&app.store, entities).await?;
        let mut silences = Silences::load(app).await?;
        if scope.is_narrowed && silences.has_any_model() {
            let memory = LineageMemory::load(&app.store).await?;
            let is_other = |urn: &&Urn| {
                urn.kind() == Kind::Model && !scope.models.contains_key(urn) && !silences.has(urn)
            };
            let shared = memory.upstream_of(memory.entities().filter(is_other));
            silences.shared_with_unseen_models = shared.into_iter().cloned().collect();
        }
        let known_incidents = incidents
            .index
            .checks
            .iter()
            .filter(|(_, incidents)| incidents.was_ours());
        let results = CheckResults {
            warnings: idle_rules(app, &scope),
            ..CheckResults::default()
        };
        Ok(Self {
            now: app.now(),
            server,
            scope: Arc::new(scope),
            results,
            alerts: Alerts::new(),
            repairs: Repairs::new(),
            plans: BTreeMap::new(),
            silences,
            is_unfinished: false,
            known_incidents: known_incidents.map(|(key, _)| key.clone()).collect(),
            incidents,
            histories,
            changes,
        })
    }

    pub fn index(&self) -> &IncidentIndex {
        &self.incidents.index
    }

    /// Up to the last pass.
    pub fn history(&self, key: &CheckKey) -> Option<&History> {
        history(&self.histories, key)
    }

    /// Until when and why a fault is silenced, if it is.
    pub fn silence_of(&self, key: &CheckKey, alert: &Alert) -> Option<String> {
        self.silences.covering(&self.scope.lineage, key, alert)
    }

    /// Why a fault has no open incident, or a check that passes still has one.
    pub fn held(&self, key: &CheckKey) -> Option<String> {
        let reason = self.plans.get(key)?.held.as_ref()?;
        Some(
            self.index()
                .unreadable(key)
                .map_or_else(|| reason.to_string(), str::to_owned),
        )
    }

    /// Turns the outcomes so far into alerts.
    pub(super) async fn relate(&mut self, app: &App, catalog: &dyn Catalog) -> Result<()> {
        let Self {
            scope,
            results,
            incidents,
            histories,
            ..
        } = self;
        // An open incident whose check no longer runs must not look as if nothing were wrong.
        for (key, _) in incidents
            .index
            .all_open()
            .filter(|(key, _)| scope.reaches(&key.entity))
        {
            results.outcomes.entry(key.clone()).or_insert_with(|| {
                Outcome::unknown(
                    "it has an open incident, but nothing to check it with any more",
                    "configure its `source` again, or resolve the incident",
                )
            });
        }
        let around = Surroundings {
            lineage: &scope.lineage,
            models: &Vec::from_iter(scope.models.keys().cloned()),
            flickering: &scope.flickering,
            passing_by_own_rule: &results.passing_by_own_rule,
            heard: &results.heard,
            logs: &results.logs,
            known: &incidents.index.known_faults(&app.checks),
            history: &|key| history(histories, key),
            is_narrowed: scope.is_narrowed,
            now: self.now,
        };
        (self.alerts, self.repairs) = alert::build(&around, &mut results.outcomes);

        for (key, alert) in self
            .alerts
            .iter_mut()
            .filter(|(_, alert)| alert.caused_by.is_none())
        {
            place(app, catalog, &self.server, &scope.lineage, key, alert).await;
        }

        let keys = self
            .alerts
            .keys()
            .cloned()
            .chain(self.keys_shared_with_other_states(app));
        let keys = keys.map(|key| (key, u32::MAX)).collect();
        self.incidents.look_up(app, catalog, keys).await?;
        let causes = self
            .alerts
            .iter()
            .filter(|(_, alert)| alert.caused_by.is_none());
        let causes =
            causes.filter_map(|(key, alert)| Some((key.clone(), alert.entities.first()?.clone())));
        self.incidents
            .look_on_datasets(app, catalog, causes.collect())
            .await?;
        self.doubt_checks_with_late_incidents();
        Ok(())
    }

    /// Steps the incidents of one round, and returns their keys.
    pub(super) fn plan(&mut self, app: &App, round: Round) -> Vec<CheckKey> {
        for key in self.alerts.keys() {
            self.incidents.entry(key);
        }
        let is_symptom = |key: &CheckKey| {
            self.alerts
                .get(key)
                .is_some_and(|alert| alert.caused_by.is_some())
        };
        let keys = self
            .index()
            .checks
            .keys()
            .filter(|key| is_symptom(key) == (round == Round::Symptoms));
        let keys: Vec<_> = keys.cloned().collect();
        let coverage = &self.scope.coverage;
        let coverage = Coverage {
            is_whole: coverage.is_whole && self.results.pending.is_empty(),
            ..coverage.clone()
        };
        let watchers_symptoms = self.index().watchers_symptoms(self.now);
        for key in &keys {
            let alert = self.alerts.get(key);
            let no_raise =
                alert.and_then(|alert| self.why_not_raise(app, key, alert, &watchers_symptoms));
            let mut incidents = std::mem::take(self.incidents.entry(key));
            let cause = alert.and_then(|alert| self.index().open(alert.caused_by.as_ref()?));
            let is_unreached = incidents
                .open()
                .is_some_and(|open| self.is_unreached(key, open));
            let situation = Situation {
                key,
                outcome: self.results.outcomes.get(key),
                outcomes: &self.results.outcomes,
                rule: self.results.rules.get(key).map(String::as_str),
                alert,
                repaired_at: self.repairs.get(key).copied(),
                cause_incident: cause.map(|cause| cause.incident.urn.clone()),
                history: self.history(key),
                no_raise,
                unreached_since: is_unreached.then(|| {
                    *self
                        .scope
                        .cut_off_since
                        .get(&key.entity)
                        .unwrap_or(&self.now)
                }),
                coverage: &coverage,
                lineage: &self.scope.lineage,
                takes_models: self.server.takes_incidents_on_models(),
                watcher: app.watcher(),
                registry: &app.checks,
                now: self.now,
            };
            let plan = incident::plan(&situation, &mut incidents);
            self.plans.insert(key.clone(), plan);
            *self.incidents.entry(key) = incidents;
        }
        keys
    }

    /// Whether the pass has shown that no watched model reaches an incident's entity.
    fn is_unreached(&self, key: &CheckKey, open: &TrackedIncident) -> bool {
        let scope = &self.scope;
        // Under selectors, only the models that the incident names can be asked about.
        let is_accounted_for =
            |model: &Urn| scope.retired.contains(model) || scope.models.contains_key(model);
        let knows_its_models = open.block.as_ref().is_some_and(|block| {
            block.affected_model_count == block.affected_models.len()
                && block.affected_models.iter().all(is_accounted_for)
        });
        scope.is_complete()
            && (scope.coverage.is_whole || knows_its_models)
            && !open.subjects(key).any(|entity| scope.reaches(entity))
    }

    /// Adds this pass to each check's history.
    pub(super) fn note_histories(&mut self) {
        for (key, outcome) in &self.results.outcomes {
            // A narrowed pass may not know that a check applies, which says nothing about the check.
            let says_nothing = outcome
                .unknown_kind()
                .is_some_and(|kind| self.scope.is_narrowed || kind == UnknownKind::Queued);
            if says_nothing || key.entity.kind() == Kind::Platform {
                continue;
            }
            let alert = self.alerts.get(key);
            let severity = alert.map(|alert| alert.finding.severity);
            let cause = alert.and_then(|alert| alert.caused_by.as_ref());
            let mut history = self.history(key).cloned().unwrap_or_default();
            history.note(key, outcome, severity, cause, self.now);
            if Some(&history) != self.history(key) {
                self.histories.edit(&key.entity, |histories| {
                    drop(
                        histories
                            .checks
                            .insert(key.check.clone(), Box::new(history)),
                    )
                });
            }
        }
        self.histories.save_into(&mut self.changes);
    }
}

fn history<'a>(histories: &'a RecordCache<Histories>, key: &CheckKey) -> Option<&'a History> {
    histories
        .get(&key.entity)?
        .checks
        .get(&key.check)
        .map(Box::as_ref)
}

/// A mistyped selector would otherwise leave its checks unrun in silence.
fn idle_rules(app: &App, scope: &ScanScope) -> Vec<Warning> {
    let rules = &app.settings.rules;
    let sections = [
        (
            "dataset",
            &rules.datasets,
            Vec::from_iter(scope.assets.keys()),
        ),
        ("model", &rules.models, Vec::from_iter(scope.models.keys())),
    ];
    let mut warnings = Vec::new();
    for (name, rules, entities) in sections.into_iter().filter(|_| !scope.is_narrowed) {
        let idle = rules.idle(entities.iter().map(|urn| scope.lineage.asset(urn)));
        warnings.extend(idle.map(|number| {
            Warning::general(format!(
                "[[{name}]] number {number} matches no watched {name}"
            ))
        }));
    }
    warnings
}
