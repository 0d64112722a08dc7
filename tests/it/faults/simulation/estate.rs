//! One history's tables and models, and what is true of them. It shares no code with dataforge.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::world::{Incident, World};

pub const SLA_HOURS: i64 = 10;
/// Starts every label in the data.
pub const SECRET: &str = "private-label";
pub const FRESHNESS: usize = 0;
pub const SCHEMA: usize = 1;
pub const DRIFT: usize = 2;
pub const CHECKS: [&str; 3] = ["freshness", "schema", "distribution"];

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
    pub now: Timestamp,
    pub tables: Vec<Table>,
    pub models: Vec<Model>,
    /// Whether anything was done to it in this step.
    pub is_disturbed: bool,
    /// What was wrong with it after the last pass, if nothing kept that pass from settling it.
    pub settled_on: Option<Vec<Verdict>>,
}

pub struct Model {
    pub urn: String,
    pub inputs: Vec<usize>,
}

pub struct Table {
    pub urn: String,
    pub name: String,
    pub parents: Vec<usize>,
    pub is_stalled: bool,
    pub written: Timestamp,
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
    pub outage: Option<Outage>,
    pub stories: [Story; 3],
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
    pub healthy_since: Option<Timestamp>,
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
        let (by_jobs, has_file) = (random.random_bool(0.3), random.random_bool(0.3));
        let mut tables: Vec<Table> = Vec::new();
        for (number, parents) in parents.iter().enumerate() {
            let name = format!("t{number}");
            let urn = world.urn("dataset", "snowflake", &format!("h{seed}.{name}"));
            let upstreams: Vec<_> = parents.iter().map(|parent| &*tables[*parent].urn).collect();
            if by_jobs {
                let job = format!("urn:li:dataJob:(urn:li:dataFlow:(airflow,h{seed},prod),{name})");
                world.put(
                    &job,
                    "dataJobInputOutput",
                    json!({"inputDatasets": upstreams, "outputDatasets": [urn]}),
                );
            } else {
                world.upstreams(&urn, &upstreams);
            }
            let table = Table {
                urn,
                parents: parents.to_vec(),
                is_stalled: false,
                written: world.now,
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
            let sources: Vec<_> = inputs.iter().map(|input| &*tables[*input].urn).collect();
            Model {
                urn: world.model(&format!("h{seed}.m{number}"), &sources),
                inputs: inputs.to_vec(),
            }
        });
        let (models, log) = (
            models.collect(),
            vec![format!(
                "{shape}; linked by jobs: {by_jobs}; a file: {has_file}"
            )],
        );
        Self {
            seed,
            random,
            log,
            now: world.now,
            tables,
            models,
            is_disturbed: true,
            settled_on: None,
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
    pub fn publish_columns(&self, world: &mut World) {
        let columns: Vec<_> = self
            .columns
            .iter()
            .map(|(name, kind)| (&**name, &**kind))
            .collect();
        world.columns(&self.urn, &columns);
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

    /// What a pass that reaches the table should find.
    pub fn verdict(&self, check: usize, now: Timestamp) -> Verdict {
        let failing = |fault: BTreeSet<_>, severity| Verdict::Failing(fault, severity);
        let (age, sla) = (
            now.duration_since(self.written),
            SignedDuration::from_hours(SLA_HOURS),
        );
        match (check, &self.accepted_columns) {
            _ if !self.is_readable() => Verdict::Unknown,
            (FRESHNESS, _) if self.outage == Some(Outage::Operations) => Verdict::Unknown,
            (FRESHNESS, _) if age <= sla => Verdict::Healthy,
            (FRESHNESS, _) => failing(
                [format!("last_write:{}", self.written)].into(),
                if age > sla * 2 { "critical" } else { "warn" },
            ),
            (SCHEMA, Some(accepted)) => {
                let broken =
                    accepted
                        .iter()
                        .filter_map(|(name, kind)| match self.columns.get(name) {
                            None => Some(format!("removed:{name}")),
                            Some(now) => (now != kind).then(|| format!("retyped:{name}:{now}")),
                        });
                let added = self
                    .columns
                    .keys()
                    .filter(|name| !accepted.contains_key(*name));
                match (
                    broken.collect::<BTreeSet<_>>(),
                    added
                        .map(|it| format!("added:{it}"))
                        .collect::<BTreeSet<_>>(),
                ) {
                    (broken, _) if !broken.is_empty() => failing(broken, "critical"),
                    (_, added) if !added.is_empty() => failing(added, "info"),
                    _ => Verdict::Healthy,
                }
            }
            (DRIFT, _) if self.accepted_rows.is_some() && self.accepted_rows == self.rows => {
                Verdict::Healthy
            }
            (DRIFT, _) if self.accepted_rows.is_some() => failing(BTreeSet::new(), "critical"),
            _ => Verdict::Unknown,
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

    /// Makes, or undoes, the changes that the latest schema incident shows.
    pub fn replay(&self, columns: &mut Columns, forward: bool) {
        let evidence = self.latest.as_ref().unwrap().evidence();
        for change in evidence["evidence"]["changes"].as_array().unwrap() {
            let text = |key: &str| change[key].as_str().unwrap().to_owned();
            let (old, new) = match &*text("change") {
                "removed" => (Some((text("column"), text("type"))), None),
                "added" => (None, Some((text("column"), text("type")))),
                "retyped" => (
                    Some((text("column"), text("from"))),
                    Some((text("column"), text("to"))),
                ),
                _ => (
                    Some((text("column"), text("type"))),
                    Some((text("to"), text("type"))),
                ),
            };
            let (gone, come) = if forward { (old, new) } else { (new, old) };
            columns.retain(|name, _| gone.as_ref().is_none_or(|(gone, _)| gone != name));
            columns.extend(come);
        }
    }
}
