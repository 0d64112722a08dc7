//! The evidence that a schema has changed or a dataset is gone, and the words for it.

use std::iter::repeat_n;

use dataforge_domain::{
    Change, IncidentType, Urn,
    text::{code, list},
};
use serde::{Deserialize, Serialize};

use crate::{Describe, Description, FaultKind, evidence::accept_command, observed::Commit};

const CHANGES_LISTED: usize = 25;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// The sibling whose schema was compared.
    pub dataset: Urn,
    pub deleted: bool,
    /// A lost baseline is rebuilt from them. A deleted dataset has none.
    pub changes: Vec<Change>,
    /// For a deleted dataset, the changes that it had before. They count again if it comes back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_changes: Vec<Change>,
    /// How many more of the notable kind did not fit in the incident.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<Commit>,
    /// The commit was seen only on a branch, so something else may have made the change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unmerged: bool,
}

impl Evidence {
    pub(super) fn new(dataset: &Urn, changes: Vec<Change>) -> Self {
        Self {
            dataset: dataset.clone(),
            deleted: changes.is_empty(),
            changes,
            earlier_changes: Vec::new(),
            omitted: None,
            commit: None,
            unmerged: false,
        }
    }

    /// The breaking changes, or all of them when none is.
    fn notable(&self) -> Vec<&Change> {
        let any_breaks = self.changes.iter().any(Change::is_breaking);
        self.changes
            .iter()
            .filter(|change| change.is_breaking() == any_breaks)
            .collect()
    }
}

/// The parts of a fault. Changes that break nothing count only `with_added`.
pub(super) fn parts(changes: &[Change], with_added: bool) -> Vec<String> {
    let mut parts = Vec::new();
    for change in changes {
        match change {
            Change::Removed { column, .. } | Change::Renamed { column, .. } => {
                parts.push(format!("removed:{column}"))
            }
            Change::Retyped { column, to, .. } if change.is_breaking() => {
                parts.push(format!("retyped:{column}:{to}"))
            }
            Change::Retyped { column, to, .. } if with_added => {
                parts.push(format!("widened:{column}:{to}"))
            }
            Change::Retyped { .. } | Change::Added { .. } => {}
        }
        if let (true, Change::Added { column, .. } | Change::Renamed { to: column, .. }) =
            (with_added, change)
        {
            parts.push(format!("added:{column}"));
        }
    }
    parts.sort();
    parts
}

impl Describe for Evidence {
    const KIND: &'static str = "schema";
    const INCIDENT_TYPE: IncidentType = IncidentType::DataSchema;

    const IS_KEPT_EXACT: bool = true;

    fn fault(&self) -> Vec<String> {
        if self.deleted {
            return vec!["deleted".to_owned()];
        }
        parts(&self.changes, !self.changes.iter().any(Change::is_breaking))
    }

    fn fault_kind(&self) -> FaultKind {
        let notable = self.notable();
        let columns = notable
            .iter()
            .map(|change| change.column().to_owned())
            .collect();
        match notable.first() {
            None => FaultKind::Deleted,
            Some(change) if change.is_breaking() => FaultKind::ColumnsBroken(columns),
            Some(_) => FaultKind::ColumnsAdded(columns),
        }
    }

    fn halved(&self) -> Option<Self> {
        if !self.earlier_changes.is_empty() {
            return Some(Self {
                earlier_changes: Vec::new(),
                ..self.clone()
            });
        }
        let changes = self.changes[..self.changes.len() / 2].to_vec();
        let mut half = Self {
            changes,
            ..self.clone()
        };
        let left_out = self.notable().len().saturating_sub(half.notable().len());
        *half.omitted.get_or_insert(0) += left_out;
        (!half.changes.is_empty()).then_some(half)
    }

    fn description(&self, entity: &Urn) -> Description {
        let name = entity.name();
        let quoted = code(&name);
        let accept = accept_command(entity);
        let notable = self.notable();
        let omitted = self.omitted.unwrap_or(0);
        let headline = |quote: fn(&str) -> String| {
            list(
                notable
                    .iter()
                    .map(|change| change.describe(quote))
                    .chain(repeat_n(String::new(), omitted.min(1 << 20))),
                2,
            )
        };
        let revert = match self.commit {
            Some(_) if !self.unmerged => "Revert the commit's change",
            _ => "Find the migration or pipeline change behind it. Revert that",
        };
        let (summary, next_step) = match self.fault_kind() {
            FaultKind::Deleted => (
                format!("{quoted} has been deleted from DataHub, and live models still depend on it."),
                format!(
                    "Check whether the table still exists. If it does, repair its ingestion. If it was dropped, restore it, \
                     or move the models to its replacement and run {accept}."
                ),
            ),
            FaultKind::ColumnsAdded(_) => (
                format!(
                    "{quoted} has changed: {}. That breaks only a reader that takes columns by \
                     position or insists on the exact type.",
                    headline(code)
                ),
                "Nothing, unless a model is such a reader. This incident closes itself after a day.".to_owned(),
            ),
            _ => (
                format!(
                    "{quoted} no longer has the schema that its models were built on: {}. \
                     Features that read from there may now be null or wrong, with no error.",
                    headline(code)
                ),
                format!(
                    "{revert}, and this incident closes itself; or update the features and models, then run {accept}."
                ),
            ),
        };
        let mut details: Vec<_> = self
            .changes
            .iter()
            .take(CHANGES_LISTED)
            .map(|change| change.describe(code))
            .collect();
        match self.changes.len().saturating_add(omitted) {
            1 => details.clear(),
            all if all > CHANGES_LISTED => {
                details.push(format!("and {} more", all - CHANGES_LISTED))
            }
            _ => {}
        }
        details.extend(self.commit.iter().map(
            |Commit {
                 repository,
                 id,
                 place,
             }| {
                let commit = format!(
                    "commit {} of {}, in {}",
                    code(id),
                    code(repository),
                    code(place)
                );
                match self.unmerged {
                    true => format!("perhaps made by {commit}, which is not known to be merged"),
                    false => format!("made by {commit}"),
                }
            },
        ));
        let title = if self.deleted {
            format!("{name} was deleted")
        } else {
            format!("{name}: {}", headline(str::to_owned))
        };
        Description {
            title,
            summary,
            details,
            next_step,
        }
    }
}
