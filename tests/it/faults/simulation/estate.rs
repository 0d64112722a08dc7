//! One history's tables and models, and what is true of them. It shares no code with dataforge.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::volume::Volume;
use crate::support::world::{Incident, World};

pub const SLA_HOURS: i64 = 10;
/// Starts every label in the data.
pub const SECRET: &str = "private-label";
pub const FRESHNESS: usize = 0;
pub const SCHEMA: usize = 1;
pub const DRIFT: usize = 2;
pub const VOLUME: usize = 3;
pub const CHECKS: [&str; 4] = ["freshness", "schema", "distribution", "volume"];

/// Each table's parents, and each model's inputs.
type Shape = (
    &'static str,
    &'static [&'static [usize]],
    &'static [&'static [usize]],
);
const SHAPES: &[Shape] = &[
    ("one table", &[&[]], &[&[0]]),
    ("two models on one table", &[&[]], &[&[0], &[0]]),
    ("a chain", &[&[], &[0], &[1]], &[&[2]]),
    ("a model on each of two levels", &[&[], &[0]], &[&[0], &[1]]),
    ("a join", &[&[], &[], &[0, 1]], &[&[2]]),
    ("a diamond", &[&[], &[0], &[0], &[1, 2]], &[&[3]]),
];

/// Types by name.
pub type Columns = BTreeMap<String, String>;

pub struct History {
    pub seed: u64,
    pub random: StdRng,
    pub log: Vec<String>,
    /// What the last pass reported of it.
    pub traced: Vec<String>,
    pub now: Timestamp,
    pub tables: Vec<Table>,
    pub models: Vec<Model>,
    is_linked_by_jobs: bool,
    /// The link that the catalog lacks in this step.
    pub missing_link: Option<Link>,
    /// The last pass read all its lineage, and the state has not been lost since.
    pub is_lineage_known: bool,
    /// Whether anything was done to it in this step.
    pub is_disturbed: bool,
    /// What was wrong with it after the last pass, if nothing kept that pass from settling it.
    pub settled_on: Option<Vec<Verdict>>,
}

pub struct Model {
    pub urn: String,
    name: String,
    pub inputs: Vec<usize>,
}

/// Each holds the number of a table or a model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Parents(usize),
    Sibling(usize),
    Inputs(usize),
}

pub struct Table {
    pub urn: String,
    pub name: String,
    /// A dbt model with the same columns. Lineage names it in place of the table.
    pub sibling: Option<String>,
    pub parents: Vec<usize>,
    pub is_stalled: bool,
    pub written: Timestamp,
    pub is_deleted: bool,
    pub is_deletion_accepted: bool,
    /// No pass has checked its schema since the state was lost.
    pub is_unknown_to_state: bool,
    /// Since when deleted tables have cut it off from every model.
    pub unreached_since: Option<Timestamp>,
    pub columns: Columns,
    /// `None` until a pass has seen it, and once the state is lost.
    pub accepted_columns: Option<Columns>,
    /// Since when columns have been added, if that is all that has changed.
    pub grown_since: Option<Timestamp>,
    /// Which of two distributions its file has, if it has a file.
    pub rows: Option<bool>,
    pub accepted_rows: Option<bool>,
    /// `accepted_rows` was recorded after the latest incident, which it therefore cannot judge.
    pub is_rebased: bool,
    pub volume: Option<Volume>,
    pub outage: Option<Outage>,
    pub stories: [Story; CHECKS.len()],
}

/// It lasts for one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outage {
    Aspects,
    Operations,
    IncidentReads,
    IncidentWrites,
}

/// What has become of one check's incidents.
#[derive(Default)]
pub struct Story {
    pub latest: Option<Incident>,
    /// dataforge resolved the latest, or its change was accepted, and it has not failed since.
    pub is_cleared: bool,
    /// The check has passed since a person resolved the latest.
    pub has_recovered: bool,
    /// A person resolved the latest as needing no action, and no pass has looked since.
    pub awaits_acceptance: bool,
    pub is_just_reopened: bool,
    /// A person has reopened the latest at some time.
    pub was_reopened: bool,
    pub has_ever_failed: bool,
    pub healthy_since: Option<Timestamp>,
    /// In the last pass, the failing checks on the table that was given as its cause.
    pub causes: Vec<(usize, usize)>,
    /// In the last pass it was a symptom of a cause that no longer failed.
    pub is_catching_up: bool,
    /// What people have put in the latest, by JSON pointer.
    pub edits: BTreeMap<&'static str, Value>,
    /// The latest was announced, and neither it nor the state has ended since.
    pub is_announced: bool,
    pub announcements: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Unknown,
    Healthy,
    /// The fault's parts and its severity.
    Failing(BTreeSet<String>, &'static str),
}

impl History {
    pub fn new(seed: u64, world: &mut World) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let (shape, parents, inputs) = SHAPES.choose(&mut random).unwrap();
        let is_linked_by_jobs = random.random_bool(0.3);
        let has_file = random.random_bool(0.3);
        let mut any_table = |chance| {
            random
                .random_bool(chance)
                .then(|| random.random_range(0..parents.len()))
        };
        let (with_sibling, with_profiles) = (any_table(0.3), any_table(0.4));
        let mut tables = Vec::new();
        for (number, parents) in parents.iter().enumerate() {
            let name = format!("t{number}");
            let urn_on = |platform| world.urn("dataset", platform, &format!("h{seed}.{name}"));
            let (urn, sibling) = (urn_on("snowflake"), urn_on("dbt"));
            let table = Table {
                volume: (with_profiles == Some(number)).then(|| Volume::new(&urn, world)),
                urn,
                sibling: (with_sibling == Some(number)).then_some(sibling),
                parents: parents.to_vec(),
                is_stalled: false,
                written: world.now,
                is_deleted: false,
                is_deletion_accepted: false,
                is_unknown_to_state: true,
                unreached_since: None,
                columns: ["id", "a", "b"]
                    .map(|column| (format!("{name}_{column}"), "BIGINT".to_owned()))
                    .into(),
                accepted_columns: None,
                grown_since: None,
                rows: (has_file && number == 0).then_some(false),
                accepted_rows: None,
                is_rebased: false,
                outage: None,
                stories: Default::default(),
                name,
            };
            table.publish_columns(world);
            table.publish_rows(world, seed);
            tables.push(table);
        }
        let models = inputs.iter().enumerate().map(|(number, inputs)| {
            let name = format!("h{seed}.m{number}");
            Model {
                urn: world.model(&name, &[]),
                name,
                inputs: inputs.to_vec(),
            }
        });
        let history = Self {
            seed,
            random,
            models: models.collect(),
            log: vec![format!(
                "{shape}; linked by jobs: {is_linked_by_jobs}; a file: {has_file}; \
                 a sibling: {with_sibling:?}; profiles: {with_profiles:?}"
            )],
            traced: Vec::new(),
            now: world.now,
            tables,
            is_linked_by_jobs,
            missing_link: None,
            is_lineage_known: false,
            is_disturbed: true,
            settled_on: None,
        };
        for link in history.links() {
            history.publish_link(world, link, true);
        }
        history
    }

    /// A part of the URN of each of its entities, and of no other.
    pub fn name(&self) -> String {
        format!(",h{}.", self.seed)
    }

    pub fn links(&self) -> Vec<Link> {
        let mut links = Vec::from_iter((0..self.models.len()).map(Link::Inputs));
        for (number, table) in self.tables.iter().enumerate() {
            links.extend((!table.parents.is_empty()).then_some(Link::Parents(number)));
            links.extend(table.sibling.as_ref().map(|_| Link::Sibling(number)));
        }
        links
    }

    /// Ingests a link, or the emptied aspect that a re-ingestion leaves for a moment.
    pub fn publish_link(&self, world: &mut World, link: Link, is_there: bool) {
        let urns = |numbers: &[usize]| {
            let tables = numbers
                .iter()
                .filter(|_| is_there)
                .map(|number| &self.tables[*number]);
            Vec::from_iter(tables.map(|table| table.sibling.as_deref().unwrap_or(&table.urn)))
        };
        match link {
            Link::Inputs(number) => {
                let model = &self.models[number];
                world.feature(&model.name, "amount", &urns(&model.inputs));
            }
            Link::Parents(number) if self.is_linked_by_jobs => {
                let Table {
                    urn, name, parents, ..
                } = &self.tables[number];
                let job = format!(
                    "urn:li:dataJob:(urn:li:dataFlow:(airflow,h{},prod),{name})",
                    self.seed
                );
                let edges = json!({"inputDatasets": urns(parents), "outputDatasets": [urn]});
                world.put(&job, "dataJobInputOutput", edges);
            }
            Link::Parents(number) => {
                let table = &self.tables[number];
                world.upstreams(&table.urn, &urns(&table.parents));
            }
            Link::Sibling(number) => match &self.tables[number] {
                Table {
                    urn,
                    sibling: Some(sibling),
                    ..
                } if is_there => world.siblings(sibling, urn),
                table => table.members().for_each(|member| {
                    world.put(
                        member,
                        "siblings",
                        json!({"siblings": [], "primary": false}),
                    )
                }),
            },
        }
    }

    pub fn rules(&self) -> String {
        let rule = |_| {
            format!(
                "[[dataset]]\nmatch = '*,h{0}.t0,*'\nsource = 'h{0}.csv'\n",
                self.seed
            )
        };
        self.tables[0].rows.map(rule).unwrap_or_default()
    }

    /// `starts` and all that lies upstream, going past only those that are `open`.
    pub fn upstream(&self, starts: &[usize], open: fn(&Table) -> bool) -> BTreeSet<usize> {
        let further = starts
            .iter()
            .map(|start| &self.tables[*start])
            .filter(|table| open(table));
        further
            .flat_map(|table| self.upstream(&table.parents, open))
            .chain(starts.iter().copied())
            .collect()
    }
}

impl Table {
    pub fn members(&self) -> impl Iterator<Item = &String> {
        [&self.urn].into_iter().chain(&self.sibling)
    }

    pub fn publish_columns(&self, world: &mut World) {
        let columns: Vec<_> = self
            .columns
            .iter()
            .map(|(name, kind)| (&**name, &**kind))
            .collect();
        self.members()
            .for_each(|member| world.columns(member, &columns));
    }

    pub fn publish_rows(&self, world: &World, seed: u64) {
        let Some(has_drifted) = self.rows else { return };
        let row = |number: u32| {
            format!(
                "{SECRET}-{}\n",
                number % 3 + if has_drifted { 100 } else { 0 }
            )
        };
        world.sandbox.write(
            &format!("h{seed}.csv"),
            format!("segment\n{}", (0..120).map(row).collect::<String>()),
        );
    }

    /// As docs/incidents.md defines it, up to the episode.
    pub fn incident_prefix(&self, check: usize) -> String {
        let digest = hex::encode(Sha256::digest(format!("{}\n{}", CHECKS[check], self.urn)));
        format!("urn:li:incident:dataforge-{}-", &digest[..16])
    }

    pub fn is_readable(&self) -> bool {
        self.outage != Some(Outage::Aspects)
    }

    /// Whether a walk goes on to its parents.
    pub fn leads_on(&self) -> bool {
        self.is_readable() && !self.is_deleted
    }

    pub fn takes_incidents(&self) -> bool {
        !matches!(
            self.outage,
            Some(Outage::IncidentReads | Outage::IncidentWrites)
        )
    }

    /// What a pass that reaches the table should find.
    pub fn verdict(&self, check: usize, now: Timestamp) -> Verdict {
        let age = now.duration_since(self.written);
        let sla = SignedDuration::from_hours(SLA_HOURS);
        match (check, &self.accepted_columns) {
            _ if !self.is_readable() => Verdict::Unknown,
            (FRESHNESS | VOLUME, _)
                if self.is_deleted || self.outage == Some(Outage::Operations) =>
            {
                Verdict::Unknown
            }
            (FRESHNESS, _) if age <= sla => Verdict::Healthy,
            (FRESHNESS, _) => Verdict::Failing(
                [format!("last_write:{}", self.written)].into(),
                if age > sla * 2 { "critical" } else { "warn" },
            ),
            (SCHEMA, _) if self.is_deleted && self.is_deletion_accepted => Verdict::Healthy,
            (SCHEMA, _) if self.is_deleted => {
                Verdict::Failing(["deleted".to_owned()].into(), "critical")
            }
            (SCHEMA, Some(accepted)) => self.schema_verdict(accepted),
            (DRIFT, _) if self.accepted_rows.is_none() => Verdict::Unknown,
            (DRIFT, _) if self.accepted_rows == self.rows => Verdict::Healthy,
            (DRIFT, _) => Verdict::Failing(BTreeSet::new(), "critical"),
            (VOLUME, _) => self
                .volume
                .as_ref()
                .map_or(Verdict::Unknown, Volume::verdict),
            _ => Verdict::Unknown,
        }
    }

    fn schema_verdict(&self, accepted: &Columns) -> Verdict {
        let broken = accepted
            .iter()
            .filter_map(|(name, kind)| match self.columns.get(name) {
                None => Some(format!("removed:{name}")),
                Some(now) => (now != kind).then(|| format!("retyped:{name}:{now}")),
            });
        let added = self
            .columns
            .keys()
            .filter(|name| !accepted.contains_key(*name));
        let added = BTreeSet::from_iter(added.map(|name| format!("added:{name}")));
        match BTreeSet::from_iter(broken) {
            broken if !broken.is_empty() => Verdict::Failing(broken, "critical"),
            _ if !added.is_empty() => Verdict::Failing(added, "info"),
            _ => Verdict::Healthy,
        }
    }
}

impl Story {
    pub fn is_open(&self) -> bool {
        self.latest.as_ref().is_some_and(Incident::is_open)
    }

    /// Whether a person's last word on the latest incident is that it needs no action.
    pub fn is_waved_through(&self) -> bool {
        let stage = self
            .latest
            .as_ref()
            .map(|latest| &latest.info["status"]["stage"]);
        !self.is_open()
            && !self.is_cleared
            && stage.is_some_and(|stage| stage == "NO_ACTION_REQUIRED")
    }

    /// Forgets what held only for the incident before.
    pub fn begin_episode(&mut self) {
        *self = Self {
            has_ever_failed: self.has_ever_failed,
            causes: std::mem::take(&mut self.causes),
            is_catching_up: self.is_catching_up,
            ..Self::default()
        };
    }
}
