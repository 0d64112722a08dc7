//! The evidence that a load was empty, collapsed or doubled, and the words for it.

use dataforge_domain::{
    IncidentType, Kind, Urn,
    text::{code, list},
    time::Day,
};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{
    series::{Basis, Shape},
    whole_rows::RowFault,
};
use crate::{Describe, Description, FaultKind, drift::words::count, evidence::accept_command};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub basis: Basis,
    pub shape: Shape,
    /// Oldest first.
    pub spells: Vec<Spell>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub row_faults: Vec<RowFault>,
    /// Its spells are days that were merely quiet or busy, such as holidays.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_quiet: bool,
}

/// Periods in a row that fail the same way. The figures are the last one's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spell {
    pub first: Date,
    pub last: Date,
    /// Negative when a table that only grows has shrunk.
    pub rows: i64,
    pub expected: i64,
}

impl Evidence {
    pub(super) fn new(basis: Basis, shape: Shape, spells: Vec<Spell>) -> Self {
        Self {
            basis,
            shape,
            spells,
            row_faults: Vec::new(),
            is_quiet: false,
        }
    }
}

impl Spell {
    pub(super) fn is_short(&self) -> bool {
        self.rows < self.expected
    }

    pub(super) fn part(&self) -> String {
        format!(
            "{}:{}",
            if self.is_short() {
                "too_few"
            } else {
                "too_many"
            },
            self.first
        )
    }

    fn headline(&self, shape: Shape) -> String {
        let what = match (shape, self.rows, self.is_short()) {
            (_, ..0, _) => "lost most of its rows",
            (Shape::Size, 0, _) => "was empty",
            (Shape::Size, _, true) => "held too few rows",
            (Shape::Size, _, false) => "held too many rows",
            (_, 0, _) => "loaded no rows",
            (_, _, true) => "loaded too few rows",
            (_, _, false) => "loaded too many rows",
        };
        format!(
            "{what} {} {}",
            if self.first == self.last {
                "on"
            } else {
                "from"
            },
            self.first
        )
    }

    fn detail(&self) -> String {
        let rows = count(self.rows.unsigned_abs());
        let usual = count(self.expected.unsigned_abs());
        let change = if self.rows < 0 { " fewer" } else { "" };
        format!(
            "{}: {rows} rows{change}, where about {usual} would be usual",
            self.last
        )
    }
}

impl Describe for Evidence {
    const KIND: &'static str = "volume";
    const INCIDENT_TYPE: IncidentType = IncidentType::Volume;

    fn fault(&self) -> Vec<String> {
        let spells = self.spells.iter().map(Spell::part);
        spells
            .chain(self.row_faults.iter().map(RowFault::part))
            .collect()
    }

    fn fault_kind(&self) -> FaultKind {
        match self.spells.first().zip(self.spells.last()) {
            Some((first, last)) if last.is_short() => FaultKind::TooFewRows {
                from: Day::on(first.first).start(),
            },
            Some(_) => FaultKind::TooManyRows,
            None => match self.row_faults.iter().find(|fault| fault.is_stop()) {
                Some(stop) => FaultKind::TooFewRows { from: stop.since() },
                None => FaultKind::TooManyRows,
            },
        }
    }

    fn description(&self, entity: &Urn) -> Description {
        let log = if entity.kind() == Kind::Model {
            "'s serving log"
        } else {
            ""
        };
        let (name, quoted) = (entity.name() + log, code(&entity.name()) + log);
        let accept = accept_command(entity);
        if self.is_quiet {
            let days = list(self.spells.iter().map(|spell| spell.last.to_string()), 3);
            let quiet = self.spells.iter().filter(|spell| spell.is_short()).count();
            let (mood, rows, repair) = match quiet {
                0 => ("busy", "many", "look for repeated rows"),
                _ if quiet == self.spells.len() => ("quiet", "few", "backfill the rows"),
                _ => ("quiet or busy", "few or many", "load those days again"),
            };
            return Description {
                title: format!("{name} was {mood} on {days}"),
                summary: format!(
                    "{quoted} had {rows} rows on {days}, as a holiday brings. That opens no incident."
                ),
                details: self.spells.iter().map(Spell::detail).collect(),
                next_step: format!(
                    "If it was no holiday, check the job that loads it, and {repair}."
                ),
            };
        }
        let headline = |quote| {
            let spells = self
                .spells
                .iter()
                .rev()
                .map(|spell| spell.headline(self.shape));
            let mut parts: Vec<_> = spells.collect();
            parts.extend(self.row_faults.iter().map(|fault| fault.headline(quote)));
            parts.dedup();
            list(parts, 2)
        };
        let (harm, repair) = match self.fault_kind() {
            FaultKind::TooFewRows { .. } => (
                "Features that count or join its rows may be too low or missing, with no error.",
                "an empty input or a new filter, and backfill the rows",
            ),
            _ => (
                "Features that count or sum its rows may be inflated, with no error.",
                "a repeated run or a join that multiplies rows, and remove the duplicates",
            ),
        };
        let (basis, first_step) = match (&*self.spells, &*self.row_faults) {
            ([], [fault, ..]) => (
                "a sample of its rows",
                format!(
                    "{} This incident closes itself once that is mended.",
                    fault.next_step()
                ),
            ),
            _ => (
                self.basis.words(),
                format!(
                    "Check the job that loads {quoted} for {repair}; this incident then closes itself."
                ),
            ),
        };
        let details = self.spells.iter().map(Spell::detail);
        Description {
            title: format!("{name} {}", headline(str::to_owned)),
            summary: format!("{quoted} {}, going by {basis}. {harm}", headline(code)),
            details: details
                .chain(self.row_faults.iter().map(RowFault::detail))
                .collect(),
            next_step: format!("{first_step} If the figure is right, run {accept}."),
        }
    }
}
