//! The invariants, held against one history after each pass.

use jiff::SignedDuration;

use super::{
    estate::{CHECKS, DRIFT, FRESHNESS, History, Outage, SCHEMA, Table, VOLUME, Verdict},
    look::{Breach, Look, Seen, require},
};
use crate::support::world::{AT_RISK, Incident};

impl History {
    pub fn check(&mut self, seen: &Seen) -> Breach {
        let inputs: Vec<_> = self
            .models
            .iter()
            .flat_map(|model| model.inputs.clone())
            .collect();
        let reached = self.upstream(&inputs, Table::leads_on);
        let linked = self.upstream(&inputs, |table| !table.is_deleted);
        for (number, table) in self.tables.iter_mut().enumerate() {
            table.unreached_since =
                (!linked.contains(&number)).then(|| table.unreached_since.unwrap_or(self.now));
        }
        let mut looks = Vec::new();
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
        looks
            .iter()
            .for_each(|look| self.remember(look, &looks, seen));
        self.is_lineage_known =
            self.missing_link.is_none() && self.tables.iter().all(Table::leads_on);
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
                .filter(|incident| incident.urn.starts_with(&prefix))
                .collect();
            found.sort_by_key(|it| (it.urn.len(), &it.urn));
            found
        };
        let (before, after) = (episodes(seen.before), episodes(seen.after));
        let finding = seen.report.find("findings", &table.urn, CHECKS[check]);
        let is_seen = is_reached && table.is_readable();
        // Without its incidents, a pass cannot know what a person has accepted.
        let is_blind = check != FRESHNESS && table.outage == Some(Outage::IncidentReads);
        let is_first_sight = is_seen && !is_blind && table.follow_incidents(check, &before);
        // A check whose incident is over does not read it, and so still sees a table come back.
        if check == SCHEMA && is_seen && is_blind && seen.report.passed(&table.urn, CHECKS[check]) {
            table.is_deletion_accepted &= table.is_deleted;
        }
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
        if check == SCHEMA && is_seen && !is_blind {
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
                require!(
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

    fn keeps_one_incident<'a>(&self, look: &Look, all: &'a [Look<'a>], seen: &Seen) -> Breach {
        let table = &self.tables[look.table];
        let story = &table.stories[look.check];
        let is_writable = table.takes_incidents();
        require!(
            look.after.len() <= look.before.len() + usize::from(!look.was_open()),
            "a duplicate"
        );
        let closed = look
            .before
            .iter()
            .zip(&look.after)
            .filter(|(before, _)| !before.is_open());
        require!(
            closed.clone().all(|(before, after)| before == after),
            "a resolved incident was changed"
        );
        let Verdict::Failing(fault, severity) = &look.verdict else {
            // An older state may have taken its schema during a change that no incident shows. The
            // watcher resolves what it raises, and tells no one.
            let is_overruled = look.check == SCHEMA
                && seen.weather.laptop == Some(false)
                && look.is_resolved_as("healthy")
                && seen.deliveries(look.after.last().unwrap(), "raised") == 0;
            require!(
                look.finding.is_none() && (!look.is_raised() || is_overruled),
                "a false alarm"
            );
            if look.verdict == Verdict::Unknown {
                let is_abandoned = table
                    .unreached_since
                    .is_some_and(|since| self.now.duration_since(since).as_hours() >= 24);
                require!(
                    look.is_open() == look.was_open()
                        || (is_abandoned && look.is_resolved_as("unreached")),
                    "a check that did not run resolved its incident"
                );
            } else if story.is_cleared {
                require!(
                    look.is_open() == look.was_open(),
                    "a person's reopening was undone"
                );
            } else {
                let steady_for = self
                    .now
                    .duration_since(story.healthy_since.unwrap_or(self.now));
                let may_flap = look.before.len() >= 3 && steady_for < SignedDuration::from_hours(6);
                require!(
                    !look.is_open()
                        || may_flap
                        || self.waits_for_a_symptom(look, all)
                        || !is_writable
                        || seen.weather.index_lags,
                    "it was not resolved"
                );
            }
            return Ok(());
        };
        let Some(finding) = look.finding else {
            return Err("a miss".to_owned());
        };
        // A cause takes the severity of its worst symptom.
        require!(
            finding["severity"] == *severity || finding["severity"] == "critical",
            "the wrong severity"
        );
        require!(
            look.is_open() || !look.was_open() || look.is_resolved_as("duplicate"),
            "it was resolved while failing"
        );
        self.keeps_symptoms_under_causes(look, all, seen)?;
        let is_dismissed = !story.is_cleared
            && !story.has_recovered
            && look
                .before
                .last()
                .is_some_and(|it| !it.is_open() && it.fault().is_superset(fault));
        match look.after.last().filter(|it| it.is_open()) {
            Some(_) if is_dismissed => return Err("a person's resolution was undone".to_owned()),
            Some(open) if is_writable => {
                require!(
                    look.check == DRIFT || open.fault() == *fault,
                    "its incident shows {:?}",
                    open.fault()
                );
                let named = open.evidence()["affected_models"].take();
                let mut models = self
                    .models
                    .iter()
                    .filter(|model| self.reaches(&model.inputs, look.table));
                require!(
                    models.all(|model| named
                        .as_array()
                        .unwrap()
                        .iter()
                        .any(|urn| *urn == model.urn)),
                    "a model is not named"
                );
            }
            _ => require!(
                is_dismissed || look.caused_by().is_some() || !is_writable,
                "no incident: {}",
                finding["held"]
            ),
        }
        Ok(())
    }

    fn reaches(&self, inputs: &[usize], table: usize) -> bool {
        self.upstream(inputs, Table::leads_on).contains(&table)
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
            require!(is_kept, "a person's {pointer} was lost");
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
        require!(deliveries("raised") <= most, "it was announced twice");
        require!(
            deliveries("raised") == 1 || !(look.is_raised() && look.is_open() && look.hurts()),
            "it was not announced"
        );
        let is_due = story.is_announced && table.outage != Some(Outage::IncidentReads);
        require!(
            !is_due || look.is_open() || deliveries("resolved") > 0,
            "its end was not announced"
        );
        Ok(())
    }

    fn tells_models(&self, looks: &[Look], seen: &Seen) -> Breach {
        for model in &self.models {
            let upstream = self.upstream(&model.inputs, Table::leads_on);
            let looks = || looks.iter().filter(|look| upstream.contains(&look.table));
            let outages: Vec<_> = upstream
                .iter()
                .filter_map(|table| self.tables[*table].outage)
                .collect();
            // No check reads the operations of a deleted table.
            let is_unread = upstream
                .iter()
                .map(|table| &self.tables[*table])
                .any(|table| {
                    !table.is_readable()
                        || (table.outage == Some(Outage::Operations) && !table.is_deleted)
                });
            let is_unchecked =
                looks().any(|look| look.verdict == Verdict::Unknown && look.is_open());
            let status = seen.report.model(&model.urn)["status"].as_str().unwrap();
            let has_deletion = upstream.iter().any(|table| self.tables[*table].is_deleted);
            let is_watched =
                looks().any(|look| look.check != SCHEMA && look.verdict == Verdict::Healthy);
            let is_right = match () {
                () if looks().any(Look::hurts) => status == "failing",
                () if outages.contains(&Outage::IncidentReads) => status != "ok" || !is_unread,
                () if is_unread || is_unchecked => status == "unknown",
                () if has_deletion => status == "unknown" || (status == "ok" && is_watched),
                () => status == "ok",
            };
            require!(is_right, "{} is {status}", model.urn);

            let is_tagged = seen
                .tags
                .get(&model.urn)
                .is_some_and(|tags| tags.to_string().contains(AT_RISK));
            let is_risk = |look: &&Look| {
                look.is_open() && look.after.last().unwrap().evidence()["severity"] != "info"
            };
            let mut risks = looks().filter(is_risk);
            if outages.is_empty() && !has_deletion && seen.lists_all() {
                require!(
                    is_tagged == risks.next().is_some(),
                    "{} is tagged: {is_tagged}",
                    model.urn
                );
            } else if !outages.contains(&Outage::IncidentReads) {
                require!(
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
        // Time alone ends a spell of flapping, a symptom's turn, and an incident that no model reaches.
        let is_waiting = looks.iter().any(|look| {
            let is_failing = matches!(look.verdict, Verdict::Failing(..));
            (look.was_open() && !is_failing)
                || self.tables[look.table].stories[look.check].is_catching_up
        });
        if !self.is_disturbed && !is_waiting && self.settled_on.as_ref() == Some(&verdicts) {
            let name = self.name();
            let write = seen.wire.writes.iter().find(|write| write.contains(&name));
            require!(write.is_none(), "unchanged input was written: {write:?}");
        }
        // While its lineage flickers, news of a fault that an incident already shows waits a pass.
        let has_news = self.is_disturbed || self.settled_on.as_ref() != Some(&verdicts);
        let is_settled = !(has_news && self.missing_link.is_some())
            && seen.lists_all()
            && self.tables.iter().all(|table| table.outage.is_none());
        self.settled_on = is_settled.then_some(verdicts);
        Ok(())
    }

    fn remember<'a>(&mut self, look: &Look, all: &'a [Look<'a>], seen: &Seen) {
        let named = self.named_causes(look, all);
        let (now, table) = (self.now, &mut self.tables[look.table]);
        let is_readable = table.outage != Some(Outage::IncidentReads);
        if let Some(volume) = &mut table.volume
            && look.check == VOLUME
            && look.verdict != Verdict::Unknown
        {
            volume.last_found.clone_from(&volume.fault);
        }
        let story = &mut table.stories[look.check];
        table.is_rebased &= !(look.check == DRIFT && look.is_open() && look.hurts());
        if look.is_raised() {
            story.begin_episode();
            story.is_announced = look.hurts();
        }
        // `caused_by` names only a table, which may also fail a check that is not the cause.
        let failing = named
            .iter()
            .filter(|cause| cause.hurts() && !look.has_its_turn());
        story.causes = failing.map(|cause| (cause.table, cause.check)).collect();
        story.is_catching_up = named.iter().any(|cause| !cause.hurts());
        story.has_ever_failed |= look.hurts();
        story.is_cleared |= (look.was_open() || look.is_raised()) && !look.is_open();
        story.is_just_reopened &= look.verdict == Verdict::Unknown;
        story.is_announced &= look.is_open();
        story.announcements = look
            .after
            .last()
            .map_or(0, |latest| seen.deliveries(latest, "raised"));
        story.latest = look.after.last().copied().cloned();
        match look.verdict {
            Verdict::Healthy => {
                story.has_recovered |= !look.is_open() && is_readable;
                story.healthy_since.get_or_insert(now);
            }
            Verdict::Failing(..) => {
                story.is_cleared &= !(look.is_open() && table.outage.is_none_or(is_harmless))
            }
            Verdict::Unknown => {}
        }
        if look.verdict != Verdict::Healthy {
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
