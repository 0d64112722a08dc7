//! One stall is one incident from start to finish.

use super::{
    estate::{CHECKS, FRESHNESS, History, Outage, SCHEMA, SLA_HOURS, VOLUME, Verdict},
    look::{Breach, Look, Seen, require},
};

/// How long a symptom with no SLA has to catch up, and one that cannot be checked.
const DAY_HOURS: i64 = 24;

impl History {
    /// Whether the two are of such kinds, and so placed, that one could explain the other.
    fn could_explain(&self, cause: &Look, symptom: &Look) -> bool {
        let above = self.upstream(&self.tables[symptom.table].parents, |_| true);
        match (cause.check, symptom.check) {
            (FRESHNESS, VOLUME) if cause.table == symptom.table => true,
            (FRESHNESS | SCHEMA, FRESHNESS | VOLUME) => above.contains(&cause.table),
            _ => false,
        }
    }

    /// The checks that the report may mean by a symptom's `caused_by`.
    pub fn named_causes<'a>(&self, symptom: &Look, all: &'a [Look<'a>]) -> Vec<&'a Look<'a>> {
        let is_named = |cause: &&Look| {
            symptom.caused_by() == Some(&self.tables[cause.table].urn)
                && self.could_explain(cause, symptom)
        };
        all.iter().filter(is_named).collect()
    }

    fn is_repaired_within(&self, look: &Look, hours: i64) -> bool {
        let table = &self.tables[look.table];
        let story = &table.stories[look.check];
        let since = story.healthy_since.unwrap_or(self.now);
        // A check whose incident is over does not read it, and so passes while that is unreadable.
        let may_pass = table.outage == Some(Outage::IncidentReads)
            && !look.was_open()
            && table.verdict(look.check, self.now) == Verdict::Healthy;
        (look.verdict == Verdict::Healthy || may_pass)
            && story.has_ever_failed
            && self.now.duration_since(since).as_hours() <= hours
    }

    /// Whether a check that passes may keep its incident for the sake of a symptom.
    pub fn waits_for_a_symptom(&self, cause: &Look, all: &[Look]) -> bool {
        let is_behind = |symptom: &Look| {
            symptom.caused_by() == Some(&self.tables[cause.table].urn)
                || (symptom.verdict == Verdict::Unknown
                    && self.tables[symptom.table].stories[symptom.check].has_ever_failed
                    && self.is_repaired_within(cause, DAY_HOURS))
        };
        all.iter()
            .any(|symptom| self.could_explain(cause, symptom) && is_behind(symptom))
    }

    /// For a check that fails.
    pub fn keeps_symptoms_under_causes<'a>(
        &self,
        look: &Look,
        all: &'a [Look<'a>],
        seen: &Seen,
    ) -> Breach {
        let table = &self.tables[look.table];
        let story = &table.stories[look.check];
        let look_at = |table: usize, check: usize| &all[table * CHECKS.len() + check];
        let named = self.named_causes(look, all);

        // Further down a chain, the turn starts when the table above has caught up.
        let turn = if look.check == FRESHNESS {
            SLA_HOURS
        } else {
            DAY_HOURS
        };
        let has_time = all
            .iter()
            .any(|above| self.could_explain(above, look) && self.is_repaired_within(above, turn));
        let stands = |cause: &&Look| {
            cause.hurts()
                || (cause.verdict == Verdict::Unknown && cause.was_open())
                || (has_time && self.is_repaired_within(cause, i64::MAX))
        };
        require!(
            look.caused_by().is_none() || named.iter().any(stands),
            "a cause that is none"
        );

        let stalled_with = |parent: &usize| {
            self.tables[*parent].written == table.written && look_at(*parent, FRESHNESS).hurts()
        };
        let is_symptom = look.check == FRESHNESS && table.parents.iter().any(stalled_with);
        let has_its_own = look.is_raised() && look.is_open();
        require!(
            !(is_symptom && has_its_own),
            "a symptom got an incident of its own"
        );

        let is_just_repaired = |&(table, check): &(usize, usize)| {
            look_at(table, check).verdict == Verdict::Healthy && !self.tables[table].is_deleted
        };
        // A second state learns of a repaired cause only from its open incident, in the index.
        let is_known = |&(table, check): &(usize, usize)| {
            seen.weather.laptop.is_none()
                || (look_at(table, check).was_open() && !seen.weather.index_lags)
        };
        let has_had_no_turn =
            story.causes.iter().any(is_known) && story.causes.iter().all(is_just_repaired);
        require!(
            !(has_had_no_turn && has_its_own) || seen.weather.loses_state,
            "a symptom got an incident before its turn"
        );

        let is_folded = look.is_resolved_as("duplicate");
        require!(
            !is_folded || named.iter().any(|cause| cause.is_open()),
            "it was folded into no incident"
        );
        require!(
            !(is_folded
                && story.was_reopened
                && look.was_open()
                && !story.edits.contains_key("/status/stage")),
            "a person's reopening was undone"
        );
        let mut failing = named.iter().filter(|cause| cause.hurts()).peekable();
        let can_fold = failing.peek().is_some()
            && failing.all(|cause| cause.is_open() && self.tables[cause.table].takes_incidents())
            && named.iter().all(|cause| {
                cause.hurts() || !self.tables[cause.table].stories[cause.check].has_ever_failed
            });
        require!(
            !(can_fold && look.is_open() && table.takes_incidents()) || story.was_reopened,
            "a symptom kept its incident"
        );
        Ok(())
    }
}
