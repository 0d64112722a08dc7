//! The invariants, held against one history after each pass.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use serde_json::Value;

use super::{
    Weather,
    estate::{CHECKS, DRIFT, FRESHNESS, History, Outage, SCHEMA, Table, Verdict},
};
use crate::{
    faults::relay::Wire,
    support::world::{AT_RISK, Incident, Report},
};

/// One pass, from outside.
pub struct Seen<'a> {
    pub weather: Weather,
    pub report: &'a Report,
    pub before: &'a [Incident],
    pub after: &'a [Incident],
    pub tags: &'a BTreeMap<String, Value>,
    pub wire: &'a Wire,
}

/// One check in one pass.
struct Look<'a> {
    table: usize,
    check: usize,
    verdict: Verdict,
    finding: Option<&'a Value>,
    before: Vec<&'a Incident>,
    after: Vec<&'a Incident>,
}

type Breach = Result<(), String>;

macro_rules! expect {
    ($holds:expr, $($breach:tt)+) => {
        if !$holds {
            return Err(format!($($breach)+));
        }
    };
}

fn texts(list: &Value) -> BTreeSet<String> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|it| it.as_str().unwrap().to_owned())
        .collect()
}

impl Seen<'_> {
    /// How many webhooks there have been of one kind, less repeats.
    fn deliveries(&self, incident: &Incident, event: &str) -> usize {
        let sent = self
            .wire
            .webhooks
            .iter()
            .filter(|it| it["subject"] == incident.urn && it["event"] == event);
        sent.map(|it| it["delivery"].as_str())
            .collect::<BTreeSet<_>>()
            .len()
    }

    /// Whether the pass can tell that it has found every open incident.
    fn lists_all(&self) -> bool {
        !self.weather.index_lags
            && !self.report.json["warnings"]
                .to_string()
                .contains("could not be read")
    }
}

impl Look<'_> {
    fn was_open(&self) -> bool {
        self.before.last().is_some_and(|it| it.is_open())
    }

    fn is_open(&self) -> bool {
        self.after.last().is_some_and(|it| it.is_open())
    }

    fn is_raised(&self) -> bool {
        self.after.len() > self.before.len()
    }

    fn hurts(&self) -> bool {
        matches!(self.verdict, Verdict::Failing(_, severity) if severity != "info")
    }
}

impl History {
    pub fn check(&mut self, seen: &Seen) -> Breach {
        let inputs: Vec<_> = self
            .models
            .iter()
            .flat_map(|model| model.inputs.clone())
            .collect();
        let (reached, mut looks) = (self.upstream(&inputs, Table::is_readable), Vec::new());
        for number in 0..self.tables.len() {
            for check in 0..CHECKS.len() {
                looks.push(self.look(number, check, reached.contains(&number), seen)?);
            }
        }
        for look in &looks {
            let kept = self
                .keeps_one_incident(look, &looks, seen)
                .and_then(|()| self.keeps_edits(look));
            kept.and_then(|()| self.announces(look, seen))
                .map_err(|breach| {
                    let (table, finding) = (
                        &self.tables[look.table].name,
                        look.finding.map(|it| &it["title"]),
                    );
                    format!(
                        "{breach}: {table} {} is {:?}; reported {finding:?}",
                        CHECKS[look.check], look.verdict
                    )
                })?;
        }
        self.tells_models(&looks, seen)?;
        self.writes_only_news(&looks, seen)?;
        looks.iter().for_each(|look| self.remember(look, seen));
        Ok(())
    }

    fn look<'a>(
        &mut self,
        number: usize,
        check: usize,
        is_reached: bool,
        seen: &Seen<'a>,
    ) -> Result<Look<'a>, String> {
        let (table, now) = (&mut self.tables[number], self.now);
        let prefix = table.incident_prefix(check);
        let episodes = |all: &'a [Incident]| {
            let mut found: Vec<_> = all
                .iter()
                .filter(|it| it.urn.starts_with(&prefix))
                .collect();
            found.sort_by_key(|it| (it.urn.len(), &it.urn));
            found
        };
        let (before, after) = (episodes(seen.before), episodes(seen.after));
        let finding = seen.report.find("findings", &table.urn, CHECKS[check]);
        let is_seen = is_reached && table.is_readable();
        // Without its incidents, a pass cannot know what a person has accepted.
        let is_blind = check != FRESHNESS && table.outage == Some(Outage::IncidentReads);
        let is_first_sight = is_seen && !is_blind && table.follow_incident(check);
        let mut verdict = if is_seen && !is_blind {
            table.verdict(check, now)
        } else {
            Verdict::Unknown
        };
        // The pass that records a baseline has nothing to compare with.
        if is_first_sight
            && seen
                .report
                .find("unknown", &table.urn, CHECKS[check])
                .is_some()
        {
            verdict = Verdict::Unknown;
        }
        if check == SCHEMA && is_seen {
            let has_grown = matches!(table.verdict(check, now), Verdict::Failing(_, "info"));
            table.grown_since = has_grown.then(|| table.grown_since.unwrap_or(now));
            if let Some(since) = table.grown_since
                && seen.report.passed(&table.urn, CHECKS[check])
            {
                // An open incident keeps the first sight of a fault through a loss of state.
                let told = before
                    .last()
                    .and_then(|it| it.evidence()["since"].as_str()?.parse().ok());
                let age = now.duration_since(told.map_or(since, |told| since.min(told)));
                expect!(
                    age.as_hours() >= 24,
                    "{}'s baseline moved with no one's acceptance",
                    table.name
                );
                (table.accepted_columns, verdict) = (Some(table.columns.clone()), Verdict::Healthy);
                table.stories[check].edits.remove("/status/stage");
            }
        }
        let finding = finding.filter(|_| !is_blind);
        Ok(Look {
            table: number,
            check,
            verdict,
            finding,
            before,
            after,
        })
    }

    fn keeps_one_incident(&self, look: &Look, all: &[Look], seen: &Seen) -> Breach {
        let table = &self.tables[look.table];
        let story = &table.stories[look.check];
        let is_writable = !matches!(
            table.outage,
            Some(Outage::IncidentReads | Outage::IncidentWrites)
        );
        expect!(
            look.after.len() <= look.before.len() + usize::from(!look.was_open()),
            "a duplicate"
        );
        let closed = look
            .before
            .iter()
            .zip(&look.after)
            .filter(|(before, _)| !before.is_open());
        expect!(
            closed.clone().all(|(before, after)| before == after),
            "a resolved incident was changed"
        );
        let Verdict::Failing(fault, severity) = &look.verdict else {
            expect!(look.finding.is_none() && !look.is_raised(), "a false alarm");
            if look.verdict == Verdict::Unknown {
                expect!(
                    look.is_open() == look.was_open(),
                    "a check that did not run resolved its incident"
                );
            } else if story.is_cleared {
                expect!(
                    look.is_open() == look.was_open(),
                    "a person's reopening was undone"
                );
            } else {
                let steady_for = self
                    .now
                    .duration_since(story.healthy_since.unwrap_or(self.now));
                let may_flap = look.before.len() >= 3 && steady_for < SignedDuration::from_hours(6);
                expect!(
                    !look.is_open() || may_flap || !is_writable || seen.weather.index_lags,
                    "it was not resolved"
                );
            }
            return Ok(());
        };
        let Some(finding) = look.finding else {
            return Err("a miss".to_owned());
        };
        // A cause takes the severity of its worst symptom.
        expect!(
            finding["severity"] == *severity || finding["severity"] == "critical",
            "the wrong severity"
        );
        expect!(
            look.is_open() || !look.was_open(),
            "it was resolved while failing"
        );
        let shown = |incident: &Incident| texts(&incident.evidence()["fault"]);
        let upstream = self.upstream(&table.parents, |_| true);
        let is_cause = |cause: &Look| {
            upstream.contains(&cause.table)
                && finding["caused_by"] == self.tables[cause.table].urn
                && (cause.hurts() || (cause.verdict == Verdict::Unknown && cause.was_open()))
        };
        let is_explained = !finding["caused_by"].is_null();
        expect!(
            !is_explained || (look.check == FRESHNESS && all.iter().any(is_cause)),
            "a cause that is none"
        );
        let stalled_with = |parent: &usize| {
            self.tables[*parent].written == table.written
                && all[parent * CHECKS.len() + FRESHNESS].hurts()
        };
        let is_symptom = look.check == FRESHNESS && table.parents.iter().any(stalled_with);
        expect!(
            !(is_symptom && look.is_raised()),
            "a symptom got an incident of its own"
        );
        let is_dismissed = !story.is_cleared
            && !story.has_recovered
            && look
                .before
                .last()
                .is_some_and(|it| !it.is_open() && shown(it).is_superset(fault));
        match look.after.last().filter(|it| it.is_open()) {
            Some(_) if is_dismissed => return Err("a person's resolution was undone".to_owned()),
            Some(open) if is_writable => {
                expect!(
                    look.check == DRIFT || shown(open) == *fault,
                    "its incident shows {:?}",
                    shown(open)
                );
                let models = self
                    .models
                    .iter()
                    .filter(|it| self.reaches(&it.inputs, look.table));
                let models: BTreeSet<_> = models.map(|model| model.urn.clone()).collect();
                expect!(
                    texts(&open.evidence()["affected_models"]).is_superset(&models),
                    "a model is not named"
                );
            }
            _ => expect!(
                is_dismissed || is_explained || !is_writable,
                "no incident: {}",
                finding["held"]
            ),
        }
        Ok(())
    }

    fn reaches(&self, inputs: &[usize], table: usize) -> bool {
        self.upstream(inputs, Table::is_readable).contains(&table)
    }

    fn keeps_edits(&self, look: &Look) -> Breach {
        for (pointer, value) in &self.tables[look.table].stories[look.check].edits {
            let now = look.after[look.before.len() - 1]
                .info
                .pointer(pointer)
                .unwrap();
            let is_kept = match *pointer {
                "/description" => now.as_str().unwrap().contains(value.as_str().unwrap()),
                _ => now == value,
            };
            expect!(is_kept, "a person's {pointer} was lost");
        }
        Ok(())
    }

    fn announces(&self, look: &Look, seen: &Seen) -> Breach {
        let Some(latest) = look.after.last() else {
            return Ok(());
        };
        let (deliveries, table) = (
            |event| seen.deliveries(latest, event),
            &self.tables[look.table],
        );
        let story = &table.stories[look.check];
        let most = if look.is_raised() {
            1
        } else {
            story.announcements + usize::from(!story.is_announced)
        };
        expect!(deliveries("raised") <= most, "it was announced twice");
        expect!(
            deliveries("raised") == 1 || !(look.is_raised() && look.hurts()),
            "it was not announced"
        );
        let is_due = story.is_announced && table.outage != Some(Outage::IncidentReads);
        expect!(
            !is_due || look.is_open() || deliveries("resolved") > 0,
            "its end was not announced"
        );
        Ok(())
    }

    fn tells_models(&self, looks: &[Look], seen: &Seen) -> Breach {
        for model in &self.models {
            let upstream = self.upstream(&model.inputs, Table::is_readable);
            let looks = || looks.iter().filter(|look| upstream.contains(&look.table));
            let outages: Vec<_> = upstream
                .iter()
                .filter_map(|table| self.tables[*table].outage)
                .collect();
            let is_unread = outages
                .iter()
                .any(|it| matches!(it, Outage::Aspects | Outage::Operations));
            let is_unchecked =
                looks().any(|look| look.verdict == Verdict::Unknown && look.is_open());
            let status = seen.report.model(&model.urn)["status"].as_str().unwrap();
            let is_right = match () {
                () if looks().any(Look::hurts) => status == "failing",
                () if outages.contains(&Outage::IncidentReads) => status != "ok" || !is_unread,
                () if is_unread || is_unchecked => status == "unknown",
                () => status == "ok",
            };
            expect!(is_right, "{} is {status}", model.urn);

            let is_tagged = seen
                .tags
                .get(&model.urn)
                .is_some_and(|tags| tags.to_string().contains(AT_RISK));
            let is_risk = |look: &&Look| {
                look.is_open() && look.after.last().unwrap().evidence()["severity"] != "info"
            };
            let mut risks = looks().filter(is_risk);
            if outages.is_empty() && seen.lists_all() {
                expect!(
                    is_tagged == risks.next().is_some(),
                    "{} is tagged: {is_tagged}",
                    model.urn
                );
            } else if !outages.contains(&Outage::IncidentReads) {
                expect!(
                    is_tagged || !risks.any(Look::hurts),
                    "{} is not tagged",
                    model.urn
                );
            }
        }
        Ok(())
    }

    fn writes_only_news(&mut self, looks: &[Look], seen: &Seen) -> Breach {
        let verdicts: Vec<_> = looks.iter().map(|look| look.verdict.clone()).collect();
        // The end of a spell of flapping is news that only time brings.
        let is_waiting = looks
            .iter()
            .any(|look| look.verdict == Verdict::Healthy && look.was_open());
        if !self.is_disturbed && !is_waiting && self.settled_on.as_ref() == Some(&verdicts) {
            let name = format!(",h{}.", self.seed);
            let write = seen.wire.writes.iter().find(|write| write.contains(&name));
            expect!(write.is_none(), "unchanged input was written: {write:?}");
        }
        let is_settled = seen.lists_all() && self.tables.iter().all(|table| table.outage.is_none());
        self.settled_on = is_settled.then_some(verdicts);
        Ok(())
    }

    fn remember(&mut self, look: &Look, seen: &Seen) {
        let (now, table) = (self.now, &mut self.tables[look.table]);
        let is_readable = table.outage != Some(Outage::IncidentReads);
        let story = &mut table.stories[look.check];
        table.is_rebased &= !(look.check == DRIFT && look.is_open() && look.hurts());
        if look.is_raised() {
            (story.edits, story.is_cleared, story.has_recovered) = Default::default();
            (story.is_announced, story.awaits_acceptance) = (look.hurts(), false);
        }
        story.is_just_reopened &= look.verdict == Verdict::Unknown;
        story.is_announced &= look.is_open();
        story.announcements = look
            .after
            .last()
            .map_or(0, |latest| seen.deliveries(latest, "raised"));
        story.latest = look.after.last().copied().cloned();
        match look.verdict {
            Verdict::Healthy => {
                story.is_cleared |= look.was_open() && !look.is_open();
                story.has_recovered |= !look.is_open() && is_readable;
                story.healthy_since.get_or_insert(now);
            }
            Verdict::Failing(..) => {
                story.is_cleared &= !(look.is_open() && table.outage.is_none_or(is_harmless))
            }
            Verdict::Unknown => {}
        }
        if look.verdict != Verdict::Healthy || seen.weather.loses_state {
            story.healthy_since = None;
        }
        if look.is_raised() || look.is_open() != look.was_open() {
            let what = if look.is_open() { "raised" } else { "resolved" };
            self.log.push(format!(
                "  -> {what}: {} {} {:?}",
                table.name, CHECKS[look.check], look.verdict
            ));
        }
    }
}

/// Whether an incident can still be written.
fn is_harmless(outage: Outage) -> bool {
    outage == Outage::Operations
}

impl Table {
    /// Moves a baseline as docs/incidents.md says that a person's resolution, or a lost state, does.
    /// Returns whether it was recorded anew.
    fn follow_incident(&mut self, check: usize) -> bool {
        let story = &mut self.stories[check];
        let is_accepted_now =
            std::mem::take(&mut story.awaits_acceptance) && story.is_waved_through();
        let stands = story.latest.is_some() && !story.is_cleared && !story.is_waved_through();
        match (check, &mut self.accepted_columns) {
            (SCHEMA, Some(accepted)) if is_accepted_now => story.replay(accepted, true),
            (SCHEMA, Some(accepted)) if stands && story.is_open() => story.replay(accepted, false),
            (SCHEMA, None) if stands => {
                story.replay(self.accepted_columns.insert(self.columns.clone()), false)
            }
            (SCHEMA, None) => {
                return self
                    .accepted_columns
                    .replace(self.columns.clone())
                    .is_none();
            }
            (DRIFT, _)
                if is_accepted_now
                    || (self.accepted_rows.is_none() && !(stands && story.is_open())) =>
            {
                let before = std::mem::replace(&mut self.accepted_rows, self.rows);
                story.has_recovered |= before.is_none() && !story.is_open();
                self.is_rebased = before.is_none() || (self.is_rebased && before == self.rows);
                return before.is_none();
            }
            (DRIFT, _) if self.is_rebased && stands && story.is_open() => self.accepted_rows = None,
            _ => {}
        }
        false
    }
}
