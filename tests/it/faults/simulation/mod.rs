//! Seeded histories of breaks, repairs, people's edits and outages, through the real binary.
//!
//! Each history has tables and models of its own, and up to [`SIDE_BY_SIDE`] share a catalog, so that
//! one pass steps them all. What befalls the whole process is drawn from the seed of their group.
//! `DATAFORGE_TEST_SEEDS` picks the histories, as `17` or `0..1000`.

mod baselines;
mod causes;
mod estate;
mod events;
mod expect;
mod look;
mod trace;
mod volume;

use std::{
    collections::BTreeMap,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    process::Stdio,
    time::{Duration, Instant},
};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use reqwest::Method;
use serde_json::{Value, json};

use self::{
    estate::{History, SECRET, SLA_HOURS},
    look::Seen,
};
use super::relay::{Disruption, Relay};
use crate::support::{
    Sandbox,
    world::{Incident, Report, World},
};

const SIDE_BY_SIDE: u64 = 50;
const STEPS: usize = 24;
/// Looser than the watcher's, and with no sources.
const LAPTOP_CONFIG: &str = "[[dataset]]\nfreshness = '24h'";

#[test]
fn histories_keep_the_invariants() {
    simulate((0..20).collect(), World::on_hub);
}

#[test]
#[ignore = "needs the stand-in"]
fn histories_keep_the_invariants_on_the_stand_in() {
    simulate((50..75).collect(), || {
        World::on_double(&["--index-lag", "3600"])
    });
}

/// What befalls every history of a group in one step.
#[derive(Clone, Copy, Debug, Default)]
struct Weather {
    /// With none, nothing happens to any history either.
    hours: i64,
    loses_state: bool,
    index_lags: bool,
    loses_replies: bool,
    is_flaky: bool,
    /// A second state with another config scans first, and whether it is a new one.
    laptop: Option<bool>,
    /// This command is killed that far into a pass, and `scan` starts over.
    killed: Option<(&'static str, f64)>,
}

/// How often each thing happened, to show that a run tried them all.
type Tally = BTreeMap<&'static str, usize>;

fn simulate(default: Vec<u64>, world: fn() -> World) {
    let seeds =
        std::env::var("DATAFORGE_TEST_SEEDS").map_or(default, |text| match text.split_once("..") {
            Some((first, end)) => (first.parse().unwrap()..end.parse().unwrap()).collect(),
            None => vec![text.parse().unwrap()],
        });
    let mut tally = Tally::new();
    let mut endings = Vec::new();
    for seeds in seeds.chunk_by(|a, b| a / SIDE_BY_SIDE == b / SIDE_BY_SIDE) {
        let mut group = Group::new(world(), seeds, &mut tally);
        let mut random = StdRng::seed_from_u64(!(seeds[0] / SIDE_BY_SIDE));
        // A failed assertion ends its group, and must not hide what the later groups find.
        let run = catch_unwind(AssertUnwindSafe(|| {
            group.step(Weather::default());
            (0..STEPS).for_each(|_| group.step(Weather::draw(&mut random)));
        }));
        for History { seed, log, .. } in &group.failed {
            println!("DATAFORGE_TEST_SEEDS={seed} replays:\n{}\n", log.join("\n"));
            endings.push(format!("seed {seed}: {}", log.last().unwrap()));
        }
        if run.is_err() {
            let (first, count) = (seeds[0], seeds.len());
            endings.push(format!("the {count} seeds from {first}: see their panic"));
        }
    }
    println!("{tally:#?}");
    assert!(endings.is_empty(), "{}", endings.join("\n"));
}

impl fmt::Display for Weather {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "+{}h", self.hours)?;
        self.disruptions()
            .filter(|(_, is_on)| *is_on)
            .try_for_each(|(disruption, _)| write!(f, ", {disruption}"))?;
        self.killed.map_or(Ok(()), |(command, when)| {
            write!(f, ", {command} killed at {when:.2}")
        })
    }
}

impl Weather {
    fn disruptions(self) -> impl Iterator<Item = (&'static str, bool)> {
        let names = [
            "lost state",
            "a lagging index",
            "lost replies",
            "429 and 503",
            "a scan from a new state",
            "a scan from an older state",
        ];
        names.into_iter().zip([
            self.loses_state,
            self.index_lags,
            self.loses_replies,
            self.is_flaky,
            self.laptop == Some(true),
            self.laptop == Some(false),
        ])
    }

    fn draw(random: &mut StdRng) -> Self {
        let killed = (*["scan", "watch"].choose(random).unwrap(), random.random());
        Self {
            hours: *[0, 1, 1, 4, 7, 7, 13].choose(random).unwrap(),
            loses_state: random.random_bool(0.12),
            index_lags: random.random_bool(0.3),
            loses_replies: random.random_bool(0.2),
            is_flaky: random.random_bool(0.08),
            laptop: random.random_bool(0.3).then(|| random.random_bool(0.3)),
            killed: random.random_bool(0.2).then_some(killed),
        }
    }
}

struct Group<'a> {
    world: World,
    relay: Relay,
    laptop: Option<Sandbox>,
    histories: Vec<History>,
    failed: Vec<History>,
    last_pass_took: Duration,
    tally: &'a mut Tally,
}

impl<'a> Group<'a> {
    fn new(mut world: World, seeds: &[u64], tally: &'a mut Tally) -> Self {
        let relay = Relay::before(&mut world);
        let histories: Vec<_> = seeds
            .iter()
            .map(|seed| History::new(*seed, &mut world))
            .collect();
        let rules: String = histories.iter().map(History::rules).collect();
        world.config(&format!(
            "{rules}[[dataset]]\nmatch = '*'\nfreshness = '{SLA_HOURS}h'"
        ));
        *tally.entry("histories").or_default() += histories.len();
        Self {
            world,
            relay,
            laptop: None,
            histories,
            failed: Vec::new(),
            last_pass_took: Duration::ZERO,
            tally,
        }
    }

    fn step(&mut self, weather: Weather) {
        let (world, mut disruption) = (&mut self.world, Disruption::default());
        world.wait(weather.hours);
        if weather.loses_state {
            world.lose_state();
        }
        // An older state could know of a change that the watcher's new one has taken as its baseline.
        self.laptop
            .take_if(|_| weather.loses_state || weather.laptop == Some(true));
        for history in &mut self.histories {
            history.live(world, weather, &mut disruption, self.tally);
        }
        if !weather.index_lags {
            world.server().control(Method::POST, "flush", None);
        }
        let before = self.incidents();
        let Weather {
            loses_replies,
            is_flaky,
            ..
        } = weather;
        self.relay.wire().disruption = Disruption {
            loses_replies,
            is_flaky,
            ..disruption
        };
        self.relay.wire().writes.clear();
        if weather.laptop.is_some() {
            let laptop = self
                .laptop
                .get_or_insert_with(|| self.world.laptop(LAPTOP_CONFIG));
            laptop.env("DATAHUB_GMS_URL", self.relay.url());
            let report = self
                .world
                .run_in(laptop, &["scan", "--format", "json"])
                .json();
            for write in report["writes"].as_array().unwrap() {
                let is_own = |history: &&mut History| {
                    write["entity"].as_str().unwrap().contains(&history.name())
                };
                if let Some(history) = self.histories.iter_mut().find(is_own) {
                    history.log.push(format!(
                        "  the second state: {} {}",
                        write["action"], write["title"]
                    ));
                }
            }
        }
        let was_killed = weather
            .killed
            .is_some_and(|(command, when)| self.kill(command, when));
        let start = Instant::now();
        let run = self.world.run(&["scan", "--format", "json"]);
        self.last_pass_took = start.elapsed();
        assert!(!run.stdout.is_empty(), "{weather:?}: {run:?}");
        let report = Report {
            code: run.code,
            json: run.json(),
        };

        // An edit that met no write lands after the pass.
        let late = std::mem::take(&mut self.relay.wire().disruption).racing;
        for edit in late.values() {
            self.world.server().call(
                Method::POST,
                "/openapi/v3/entity/incident?async=false",
                Some(edit),
            );
        }
        let models = self
            .histories
            .iter()
            .flat_map(|history| &history.models)
            .map(|model| &model.urn);
        let (after, tags) = (self.incidents(), self.read("mlModel", "globalTags", models));
        let wire = self.relay.wire();
        let told = wire
            .writes
            .iter()
            .cloned()
            .chain(wire.webhooks.iter().map(Value::to_string));
        assert_eq!(
            told.filter(|text| text.contains(SECRET))
                .collect::<Vec<_>>(),
            [""; 0],
            "a raw value left"
        );
        let seen = Seen {
            weather,
            report: &report,
            before: &before,
            after: &after,
            tags: &tags,
            wire: &wire,
        };
        self.failed.extend(self.histories.extract_if(.., |history| {
            history.trace(&seen);
            history
                .check(&seen)
                .map_err(|breach| history.log.push(format!("BREACH: {breach}")))
                .is_err()
        }));
        let [raised, updated, resolved] = report.actions().map(|count| count as usize);
        let passes = [("passes", 1), ("passes killed", was_killed.into())];
        let writes = [
            ("incidents raised", raised),
            ("incidents updated", updated),
            ("incidents resolved", resolved),
        ];
        for (what, count) in weather
            .disruptions()
            .map(|(what, is_on)| (what, is_on.into()))
            .chain(passes)
            .chain(writes)
        {
            *self.tally.entry(what).or_default() += count;
        }
    }

    /// Returns whether it was still running.
    fn kill(&self, command: &str, when: f64) -> bool {
        let listen = ["--listen", "127.0.0.1:0"]
            .into_iter()
            .filter(|_| command == "watch");
        let mut command = self.world.command(&[command]);
        let mut process = command
            .args(listen)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(self.last_pass_took.mul_f64(when));
        let was_running = process.try_wait().unwrap().is_none();
        process.kill().unwrap();
        process.wait().unwrap();
        was_running
    }

    /// Every incident, by the URNs that were written, since the index may lag.
    fn incidents(&self) -> Vec<Incident> {
        let urns = self.relay.wire().incidents.clone();
        self.read("incident", "incidentInfo", &urns)
            .into_iter()
            .map(|(urn, info)| Incident { urn, info })
            .collect()
    }

    fn read<'u>(
        &self,
        kind: &str,
        aspect: &str,
        urns: impl IntoIterator<Item = &'u String>,
    ) -> BTreeMap<String, Value> {
        let wanted = urns
            .into_iter()
            .map(|urn| json!({"urn": urn, aspect: {}}))
            .collect();
        let mut found = self.world.server().call(
            Method::POST,
            &format!("/openapi/v3/entity/{kind}/batchGet"),
            Some(&wanted),
        );
        let entities = found
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .filter(|entity| entity.get(aspect).is_some());
        entities
            .map(|it| {
                (
                    it["urn"].as_str().unwrap().to_owned(),
                    it[aspect]["value"].take(),
                )
            })
            .collect()
    }
}
