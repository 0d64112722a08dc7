//! How baselines follow incidents, as docs/incidents.md says: after a person's resolution, and
//! after the state is lost.

use super::estate::{Columns, DRIFT, Outage, SCHEMA, Story, Table, VOLUME};
use crate::support::world::Incident;

impl Table {
    /// `incidents` are the check's, oldest first. Returns whether the baseline was recorded anew.
    pub fn follow_incidents(&mut self, check: usize, incidents: &[&Incident]) -> bool {
        let story = &mut self.stories[check];
        let is_accepted_now =
            std::mem::take(&mut story.awaits_acceptance) && story.is_waved_through();
        let stands = story.latest.is_some() && !story.is_cleared && !story.is_waved_through();
        let mut accepted = incidents.iter().filter(|incident| is_accepted(incident));
        if check == SCHEMA {
            if std::mem::take(&mut self.is_unknown_to_state) || is_accepted_now {
                let last = accepted.next_back().map(|incident| incident.evidence());
                self.is_deletion_accepted =
                    last.is_some_and(|block| block["evidence"]["deleted"] == true);
            }
            let is_restored = stands && (story.is_open() || self.accepted_columns.is_none());
            self.is_deletion_accepted &= self.is_deleted && !is_restored;
        }
        // A pass that cannot read the row counts has nothing to apply an acceptance to.
        let is_counted = !self.is_deleted && self.outage != Some(Outage::Operations);
        match (check, &mut self.accepted_columns) {
            (SCHEMA, Some(accepted)) if is_accepted_now => story.replay(accepted, true),
            (SCHEMA, Some(accepted)) if stands && story.is_open() => story.replay(accepted, false),
            (SCHEMA, None) if stands => {
                story.replay(self.accepted_columns.insert(self.columns.clone()), false)
            }
            (SCHEMA, None) if !self.is_deleted => {
                self.accepted_columns = Some(self.columns.clone());
                return true;
            }
            (SCHEMA, None) if !self.is_deletion_accepted => {
                self.accepted_columns = Some(self.columns.clone())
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
            (VOLUME, _) if is_counted && let Some(volume) = &mut self.volume => volume
                .accepted
                .extend(accepted.flat_map(|incident| incident.fault())),
            _ => {}
        }
        false
    }
}

fn is_accepted(incident: &Incident) -> bool {
    let resolution = &incident.evidence()["resolution"];
    let needs_no_action = incident.info["status"]["stage"] == "NO_ACTION_REQUIRED";
    !incident.is_open() && (resolution == "accepted" || (resolution.is_null() && needs_no_action))
}

impl Story {
    /// Makes, or undoes, the changes that the latest schema incident shows.
    fn replay(&self, columns: &mut Columns, forward: bool) {
        let evidence = self.latest.as_ref().unwrap().evidence();
        // Accepting a deletion accepts no change that came before it.
        let earlier = evidence["evidence"]["earlier_changes"]
            .as_array()
            .filter(|_| !forward);
        for change in earlier
            .or(evidence["evidence"]["changes"].as_array())
            .unwrap()
        {
            let text = |key: &str| change[key].as_str().unwrap().to_owned();
            let column = |name, kind| Some((text(name), text(kind)));
            let (old, new) = match &*text("change") {
                "removed" => (column("column", "type"), None),
                "added" => (None, column("column", "type")),
                "retyped" => (column("column", "from"), column("column", "to")),
                _ => (column("column", "type"), column("to", "type")),
            };
            let (gone, come) = if forward { (old, new) } else { (new, old) };
            columns.retain(|name, _| gone.as_ref().is_none_or(|(gone, _)| gone != name));
            columns.extend(come);
        }
    }
}
