//! What happens to a history between two passes.

use rand::{RngExt, seq::IndexedRandom};
use serde_json::{Value, json};

use super::{
    Tally, Weather,
    estate::{CHECKS, DRIFT, History, Outage, SCHEMA, Story, Table, VOLUME},
    volume::Volume,
};
use crate::{
    faults::relay::Disruption,
    support::world::{Incident, World, stamp},
};

const OUTAGES: [Outage; 4] = [
    Outage::Aspects,
    Outage::Operations,
    Outage::IncidentReads,
    Outage::IncidentWrites,
];

impl History {
    pub fn live(
        &mut self,
        world: &mut World,
        weather: Weather,
        disruption: &mut Disruption,
        tally: &mut Tally,
    ) {
        self.log.push(format!("{} {weather}", world.now));
        (self.now, self.is_disturbed) = (world.now, false);
        if let Some(link) = self.missing_link.take() {
            self.publish_link(world, link, true);
        }
        self.is_lineage_known &= !weather.loses_state;
        for table in &mut self.tables {
            table.outage = None;
            if weather.loses_state {
                table.volume.iter_mut().for_each(Volume::lose_state);
                (table.accepted_columns, table.accepted_rows) = (None, None);
                table.is_unknown_to_state = true;
                table.stories.iter_mut().for_each(|story| {
                    story.has_recovered = false;
                    story.is_announced = false;
                    story.healthy_since = None;
                });
            }
        }
        let events = if weather.hours == 0 {
            0
        } else {
            self.random.random_range(0..=3)
        };
        for _ in 0..events {
            let table = self.random.random_range(0..self.tables.len());
            let what = match self.random.random_range(0..100) {
                0..5 => self.delete_or_restore(table, world),
                5..45 => self.change(table, world),
                45..50 => self.accept(table, world),
                50..90 => self.edit(world, weather),
                _ => self.cut_off(table, disruption),
            };
            if let Some((what, detail)) = what {
                self.log.push(format!("  {what}: {detail}"));
                self.is_disturbed = true;
                *tally.entry(what).or_default() += 1;
            }
        }
        if events > 0 && self.random.random_bool(0.25) && self.race(disruption).is_some() {
            *tally.entry("an edit during the pass").or_default() += 1;
        }
        // It is no disturbance, since it must change nothing. A state that has never seen a link
        // cannot miss it, so it vanishes only while no such state looks.
        let is_known = self.is_lineage_known && weather.laptop.is_none();
        if weather.hours > 0 && is_known && self.random.random_bool(0.2) {
            let link = *self.links().choose(&mut self.random).unwrap();
            self.publish_link(world, link, false);
            self.missing_link = Some(link);
            self.log.push(format!("  lineage flickers: {link:?}"));
            *tally.entry("lineage flickers").or_default() += 1;
        }
        // A lagging index would hide a new profile, so it waits for a later step.
        self.load_and_crawl(world, !weather.index_lags && weather.hours > 0);
    }

    /// A table is loaded unless it, or one that it is made from, has stalled or is deleted.
    fn load_and_crawl(&mut self, world: &mut World, is_profiled: bool) {
        for number in 0..self.tables.len() {
            let sources = self.upstream(&[number], |_| true);
            let mut sources = sources.iter().map(|source| &self.tables[*source]);
            let is_loaded = sources.all(|source| !source.is_stalled && !source.is_deleted);
            let table = &mut self.tables[number];
            if is_loaded {
                table.written = world.now;
            }
            if !table.is_deleted {
                world.modified(
                    &table.urn,
                    world.now.duration_since(table.written).as_hours(),
                );
                if let Some(volume) = table.volume.as_mut().filter(|_| is_profiled) {
                    self.is_disturbed |= volume.profile(&table.urn, is_loaded, world);
                }
            }
        }
    }

    /// Brings back the table that is deleted, if there is one.
    fn delete_or_restore(
        &mut self,
        table: usize,
        world: &mut World,
    ) -> Option<(&'static str, String)> {
        let deleted = self.tables.iter().position(|table| table.is_deleted);
        let table = &mut self.tables[deleted.unwrap_or(table)];
        table.is_deleted = !table.is_deleted;
        table.stories[SCHEMA].healthy_since = None;
        table
            .members()
            .for_each(|member| world.set_removed(member, table.is_deleted));
        let what = if table.is_deleted {
            "a table is deleted"
        } else {
            "a table is restored"
        };
        Some((what, table.name.clone()))
    }

    fn change(&mut self, table: usize, world: &mut World) -> Option<(&'static str, String)> {
        if self.tables[table].is_deleted {
            return self.delete_or_restore(table, world);
        }
        let (random, table) = (&mut self.random, &mut self.tables[table]);
        if let Some(volume) = table.volume.as_mut().filter(|_| random.random_bool(0.4)) {
            volume.is_short = !volume.is_short;
            return Some(("loads change in size", table.name.clone()));
        }
        let column = format!("{}_{}", table.name, ["a", "b", "c"].choose(random)?);
        let (what, detail) = match (random.random_range(0..10), table.columns.get_mut(&column)) {
            (0..3, _) => {
                table.is_stalled = !table.is_stalled;
                return Some((
                    if table.is_stalled {
                        "a stall"
                    } else {
                        "loads resume"
                    },
                    table.name.clone(),
                ));
            }
            (3..6, _) if table.rows.is_some() => {
                table.rows = table.rows.map(|has_drifted| !has_drifted);
                table.publish_rows(world, self.seed);
                return Some(("rows change", table.name.clone()));
            }
            (3..7, _) => {
                table.columns = table
                    .accepted_columns
                    .clone()
                    .filter(|accepted| *accepted != table.columns)?;
                ("a schema is repaired", table.name.clone())
            }
            (7, Some(kind)) => {
                *kind = if kind == "BIGINT" {
                    "VARCHAR"
                } else {
                    "BIGINT"
                }
                .to_owned();
                ("a column is retyped", column)
            }
            (_, Some(_)) => (
                "a column is dropped",
                table.columns.remove_entry(&column)?.0,
            ),
            (_, None) => {
                table.columns.insert(column.clone(), "BIGINT".to_owned());
                ("a column is added", column)
            }
        };
        table.publish_columns(world);
        Some((what, detail))
    }

    fn accept(&mut self, table: usize, world: &World) -> Option<(&'static str, String)> {
        let table = &mut self.tables[table];
        let run = world.run(&["accept", &table.urn]);
        assert!(
            run.code == 0 || (run.code == 1 && table.is_deleted),
            "seed {}: {run:?}",
            self.seed
        );
        let has_changed =
            (table.accepted_columns.as_ref()).is_some_and(|accepted| *accepted != table.columns);
        table.is_rebased = false;
        (table.accepted_columns, table.accepted_rows) = (Some(table.columns.clone()), table.rows);
        table.is_deletion_accepted = table.is_deleted;
        table.is_unknown_to_state = false;
        if let Some(volume) = &mut table.volume {
            // The row counts of a deleted table cannot be read, so it is what was last found.
            volume.accepted.extend(
                if table.is_deleted {
                    &volume.last_found
                } else {
                    &volume.fault
                }
                .clone(),
            );
        }
        for check in [SCHEMA, DRIFT, VOLUME] {
            let prefix = table.incident_prefix(check);
            let story = &mut table.stories[check];
            // A change that no incident shows is accepted in a new one, so that other states learn of it.
            let episode = story
                .latest
                .as_ref()
                .map_or(0, |latest| latest.urn[prefix.len()..].parse().unwrap());
            let urn = format!("{prefix}{}", episode + 1);
            let info = world.catalog.aspect(&urn, "incidentInfo");
            if !info.is_null() {
                story.begin_episode();
                story.latest = Some(Incident { urn, info });
            }
            let is_concerned = story.is_open()
                || !(story.has_recovered || (check == VOLUME && table.is_deleted))
                || (check == SCHEMA && has_changed);
            let Some(latest) = &mut story.latest else {
                continue;
            };
            if latest.is_open() {
                story.edits.remove("/status/stage");
            }
            latest.info = world.catalog.aspect(&latest.urn, "incidentInfo");
            // A check that cannot look has nothing to close a reopened incident with.
            if latest.is_open() && check == VOLUME && table.is_deleted && story.was_reopened {
                continue;
            }
            assert!(
                !latest.is_open(),
                "seed {}: `accept` left {} open: {run:?}\n{}",
                self.seed,
                latest.title(),
                self.log.join("\n")
            );
            // A lost state forgets that a fault ended, and then `accept` marks its incident too.
            let is_marked = matches!(
                latest.evidence()["resolution"].as_str(),
                Some("accepted" | "healthy")
            );
            (story.is_cleared, story.awaits_acceptance) =
                (story.is_cleared || is_concerned || is_marked, false);
        }
        Some(("accept", table.name.clone()))
    }

    /// One of the checks that have had an incident.
    fn any_incident(&mut self) -> Option<(&mut Table, usize)> {
        let all = (0..self.tables.len())
            .flat_map(|table| (0..CHECKS.len()).map(move |check| (table, check)));
        let all: Vec<_> = all
            .filter(|(table, check)| self.tables[*table].stories[*check].latest.is_some())
            .collect();
        let (table, check) = *all.choose(&mut self.random)?;
        Some((&mut self.tables[table], check))
    }

    fn edit(&mut self, world: &mut World, weather: Weather) -> Option<(&'static str, String)> {
        let (choice, mark) = (self.random.random_range(0..10), self.log.len());
        let (table, check) = self.any_incident()?;
        let Story {
            latest,
            edits,
            has_recovered,
            awaits_acceptance,
            is_just_reopened,
            was_reopened,
            ..
        } = &mut table.stories[check];
        let latest = latest.as_mut()?;
        // What no pass can have seen leaves the truth open.
        if choice < 5
            && if latest.is_open() {
                *is_just_reopened
            } else {
                weather.index_lags
            }
        {
            return None;
        }
        let mut status = |state: &str, stage: &str| {
            (*has_recovered, *awaits_acceptance) = (false, stage == "NO_ACTION_REQUIRED");
            *is_just_reopened = state == "ACTIVE";
            *was_reopened |= *is_just_reopened;
            edits.remove("/status/stage");
            let updated = json!({"time": world.ago(0), "actor": "urn:li:corpuser:on-call"});
            (
                "/status",
                json!({"state": state, "stage": stage, "lastUpdated": updated}),
            )
        };
        let (what, (pointer, value)) = match choice {
            0..5 if !latest.is_open() => ("a person reopens", status("ACTIVE", "TRIAGE")),
            _ if !latest.is_open() => return None,
            0..3 => ("a person resolves", status("RESOLVED", "FIXED")),
            3..5 => (
                "a person resolves as needing no action",
                status("RESOLVED", "NO_ACTION_REQUIRED"),
            ),
            5 => (
                "a person sets the stage",
                ("/status/stage", json!("INVESTIGATION")),
            ),
            6 => ("a person sets the priority", ("/priority", json!(1))),
            7 => (
                "a person sets the title",
                ("/title", json!(format!("Title {mark}"))),
            ),
            8 => ("a person assigns", ("/assignees", assignees(mark))),
            _ => (
                "a person adds a note",
                (
                    "/description",
                    json!(format!("Note {mark}.\n\n{}", latest.description())),
                ),
            ),
        };
        match pointer {
            "/status" => {}
            "/description" => drop(edits.insert(pointer, json!(format!("Note {mark}.")))),
            _ => drop(edits.insert(pointer, value.clone())),
        }
        *latest.info.pointer_mut(pointer).unwrap() = value;
        world
            .catalog
            .overwrite(&latest.urn, "incidentInfo", latest.info.clone());
        Some((what, format!("{} {}", table.name, CHECKS[check])))
    }

    /// Has a person assign an incident between the pass's reading and its writing it.
    fn race(&mut self, disruption: &mut Disruption) -> Option<()> {
        let value = assignees(self.log.len());
        let (table, check) = self.any_incident()?;
        let story = &mut table.stories[check];
        let mut edited = story.latest.clone().filter(|latest| latest.is_open())?;
        edited.info["assignees"] = value.clone();
        story.edits.insert("/assignees", value);
        disruption.racing.insert(
            edited.urn.clone(),
            json!([{"urn": edited.urn, "incidentInfo": {"value": edited.info}}]),
        );
        let line = format!(
            "  a person assigns during the pass: {} {}",
            table.name, CHECKS[check]
        );
        self.log.push(line);
        Some(())
    }

    fn cut_off(
        &mut self,
        table: usize,
        disruption: &mut Disruption,
    ) -> Option<(&'static str, String)> {
        let (outage, table) = (*OUTAGES.choose(&mut self.random)?, &mut self.tables[table]);
        if table.outage.is_some() {
            return None;
        }
        table.outage = Some(outage);
        let incidents = (0..CHECKS.len()).map(|check| table.incident_prefix(check));
        match outage {
            Outage::Aspects => disruption.unreadable.push(table.urn.clone()),
            Outage::Operations => disruption.unindexed.push(table.urn.clone()),
            Outage::IncidentReads => disruption.unreadable.extend(incidents),
            Outage::IncidentWrites => disruption.unwritable.extend(incidents),
        }
        Some(("an outage", format!("{} {outage:?}", table.name)))
    }
}

fn assignees(mark: usize) -> Value {
    json!([{"actor": format!("urn:li:corpuser:person{mark}"), "assignedAt": stamp()}])
}
