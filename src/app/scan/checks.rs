//! Gathers what each check needs, and runs it on every reached asset.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use jiff::Timestamp;

use super::{
    Estate, Warning,
    measure::{Measured, measure},
};
use crate::{
    app::{
        App,
        data::{Timing, fetch::OPERATIONS_READ},
        ledger::Books,
        memory::{EntityMemory, Remembered},
    },
    catalog::{self, Answers, Catalog},
    config::Rule,
    domain::{Activity, Asset, Sla, Urn},
    monitor::{
        Check, CheckKey, Evidence, History, Outcome, Outcomes, freshness, incident::Ledger, schema,
    },
    store::Batch,
};

/// Bounds the baselines and histories that are in memory at once.
const ASSETS_IN_HAND: usize = 10_000;

#[derive(Default)]
pub struct Checked {
    pub outcomes: Outcomes,
    pub heard: HashMap<Urn, freshness::Heard>,
    pub warnings: Vec<Warning>,
}

pub struct Checks<'a> {
    pub app: &'a App,
    pub catalog: &'a dyn Catalog,
    pub estate: &'a Estate,
    pub memory: &'a mut Remembered<EntityMemory>,
    pub now: Timestamp,
}

impl Checks<'_> {
    pub async fn run(mut self, books: &mut Books, changes: &mut Batch) -> Result<Checked> {
        let estate = self.estate;
        let all: Vec<_> = estate
            .assets
            .keys()
            .chain(estate.models.keys())
            .map(|urn| estate.lineage.asset(urn))
            .collect();
        let mut checked = Checked::default();
        for part in all.chunks(ASSETS_IN_HAND) {
            self.run_on(part, books, changes, &mut checked).await?;
        }
        Ok(checked)
    }

    async fn run_on(
        &mut self,
        part: &[Asset<'_>],
        books: &mut Books,
        changes: &mut Batch,
        checked: &mut Checked,
    ) -> Result<()> {
        let Self {
            app,
            catalog,
            estate,
            ..
        } = *self;
        let assets = || {
            part.iter()
                .filter_map(|asset| Some((*asset, *estate.assets.get(asset.urn())?)))
        };
        let datasets: Vec<_> = assets().flat_map(|(asset, _)| asset.members).collect();
        let mut baselines = Remembered::<schema::Baseline>::load(&app.store, datasets).await?;
        // An incident knows what a lost baseline was, and of an acceptance that this state has missed.
        let is_based = |asset: &Asset| {
            asset.snapshots().any(|(urn, snapshot)| {
                baselines
                    .get(urn)
                    .is_some_and(|it| it.matches(urn, snapshot))
            })
        };
        let known = assets()
            .filter(|(asset, _)| !is_based(asset))
            .flat_map(|(asset, _)| asset.snapshots())
            .filter(|(_, snapshot)| snapshot.schema.is_some() || snapshot.is_gone());
        let keys: Vec<_> = known
            .map(|(urn, _)| CheckKey::new(urn, Check::Schema))
            .collect();
        books.look_up(catalog, keys).await?;

        let under_views =
            assets().flat_map(|(asset, _)| view_tables(app, asset).unwrap_or_default());
        let timed = assets()
            .map(|(asset, _)| asset)
            .chain(under_views)
            .flat_map(Asset::snapshots);
        let live: BTreeSet<_> = timed
            .filter(|(_, snapshot)| snapshot.is_live())
            .map(|(urn, _)| urn.clone())
            .collect();
        let activity = catalog::activity(catalog, &Vec::from_iter(live), OPERATIONS_READ).await?;

        let Measured {
            outcomes,
            mut timings,
        } = measure(app, catalog, part, &activity, books, changes, self.now).await?;
        checked.outcomes.extend(outcomes);
        let ledger = &books.ledger;
        for (asset, flows) in assets() {
            let rule = app.settings.rules.of(asset);
            let key = ledger.key_for(asset, Check::Freshness);
            let timing = timings.remove(asset.urn()).unwrap_or_default();
            let outcome = self.freshness(&key, &rule, &timing, &activity, ledger, checked);
            checked.outcomes.insert(key, outcome);
            let key = ledger.key_for(asset, Check::Schema);
            checked.outcomes.insert(
                key.clone(),
                self.schema(&key, asset, flows, &mut baselines, ledger),
            );
        }
        baselines.save_into(changes);
        Ok(())
    }

    fn history(&self, key: &CheckKey) -> Option<&History> {
        self.memory
            .get(&key.entity)?
            .checks
            .get(&key.check)
            .map(Box::as_ref)
    }

    fn freshness(
        &mut self,
        key: &CheckKey,
        rule: &Rule,
        timing: &Timing,
        activity: &Answers<Activity>,
        ledger: &Ledger,
        checked: &mut Checked,
    ) -> Outcome {
        let asset = self.estate.lineage.asset(&key.entity);
        let view_tables = view_tables(self.app, asset)
            .map(|tables| tables.into_iter().map(|it| entries(it, activity)).collect());
        let (entries, view_tables) = match (entries(asset, activity), view_tables.transpose()) {
            (Ok(entries), Ok(view_tables)) => (entries, view_tables),
            (Err(reason), _) | (_, Err(reason)) => return Outcome::unreadable(reason),
        };
        if !asset
            .snapshots()
            .next()
            .is_some_and(|(_, snapshot)| snapshot.is_live())
        {
            return Outcome::unknown(
                "it is deleted or was never ingested",
                "ingest it, or correct the lineage that names it",
            );
        }
        let subject = freshness::Subject {
            entries,
            newest_row: timing
                .newest_row
                .as_ref()
                .map(|newest| newest.as_ref().copied().map_err(String::as_str)),
            cadence: timing.cadence.as_ref(),
            sla: rule.freshness.as_ref(),
            default_sla: self.app.settings.freshness_sla,
            flows: self.estate.assets[asset.urn()],
            view_has_upstreams: is_view(asset).then(|| !asset.parents().is_empty()),
            view_tables,
            open: ledger.open_evidence(key).and_then(|evidence| {
                if let Evidence::Freshness(it) = evidence {
                    Some(it)
                } else {
                    None
                }
            }),
            was_healthy: self.history(key).is_some_and(History::was_ok),
        };
        let now = self.now;
        let verdict = self.memory.edit(&key.entity, |memory| {
            freshness::judge(&subject, &mut memory.get_or_insert_default().freshness, now)
        });
        checked
            .heard
            .extend(verdict.heard.map(|heard| (key.entity.clone(), heard)));
        checked
            .warnings
            .extend(verdict.set_aside.into_iter().map(|message| Warning {
                entity: Some(key.entity.clone()),
                message,
            }));
        verdict.outcome
    }

    fn schema(
        &self,
        key: &CheckKey,
        asset: Asset,
        flows: bool,
        baselines: &mut Remembered<schema::Baseline>,
        ledger: &Ledger,
    ) -> Outcome {
        if let Some(reason) = asset.unreadable().or(ledger.blocked(key)) {
            return Outcome::unreadable(reason);
        }
        let Some((dataset, snapshot)) =
            schema::member_to_judge(asset, ledger.open(key), |urn| baselines.get(urn).is_some())
        else {
            return Outcome::unreadable("the walk did not reach it");
        };
        let subject = schema::Subject {
            dataset,
            snapshot,
            flows,
            // A verdict on a fault that has since ended says nothing about its return.
            incident: ledger
                .latest(key)
                .filter(|_| baselines.get(dataset).is_none() || !ledger.entries[key].is_outlived()),
            known_fault: self.history(key).and_then(History::fault),
        };
        baselines.edit(dataset, |baseline| {
            schema::judge(&subject, baseline, self.now)
        })
    }
}

fn entries<'a>(
    asset: Asset<'a>,
    activity: &'a Answers<Activity>,
) -> Result<freshness::Entries<'a>, &'a str> {
    let known = asset
        .snapshots()
        .filter_map(|(urn, snapshot)| Some((activity.get(urn)?, snapshot)));
    let entries =
        known.map(|(answer, snapshot)| Ok((answer.as_ref().map_err(String::as_str)?, snapshot)));
    asset.unreadable().map_or_else(|| entries.collect(), Err)
}

fn is_view(asset: Asset) -> bool {
    asset
        .snapshots()
        .next()
        .and_then(|(_, table)| table.view.as_ref())
        .is_some_and(|view| !view.materialized)
}

/// The tables that hold the rows of a view with an SLA of its own: empty if the catalog cannot time
/// them all. A rule that takes in any of them too is about tables, and gives the view none.
fn view_tables<'a>(app: &App, view: Asset<'a>) -> Option<Vec<Asset<'a>>> {
    let rules = &app.settings.rules;
    let selector = is_view(view).then(|| rules.freshness_selector(view))??;
    let (mut tables, mut views, mut seen, mut is_whole) =
        (Vec::new(), vec![view], HashSet::new(), true);
    while let Some(parents) = views.pop().map(Asset::parents) {
        is_whole &= !parents.is_empty();
        for parent in parents
            .into_iter()
            .filter(|parent| seen.insert(parent.urn()))
        {
            if is_view(parent) {
                &mut views
            } else {
                &mut tables
            }
            .push(parent);
        }
    }
    if tables.iter().any(|table| selector.matches(*table)) {
        return None;
    }
    let count = tables.len();
    tables.retain(|table| !matches!(rules.of(*table).freshness, Some(Sla::Static)));
    // A table that is timed by its rows has a time in the catalog that cannot be trusted.
    let is_timed = is_whole
        && tables
            .iter()
            .all(|table| rules.of(*table).data.time_column.is_none());
    (count == 0 || !tables.is_empty()).then(|| if is_timed { tables } else { Vec::new() })
}
