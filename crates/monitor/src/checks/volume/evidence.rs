//! The evidence that a load was empty, collapsed or doubled, and the words for it.

use dataforge_domain::{
    IncidentType, Kind, Urn,
    text::{code, list, shell_word},
    time::Day,
};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::series::{Basis, Shape};
use crate::{Describe, Description, FaultKind, drift::words::count};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub basis: Basis,
    pub shape: Shape,
    /// Oldest first.
    pub spells: Vec<Spell>,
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
        self.spells.iter().map(Spell::part).collect()
    }

    fn fault_kind(&self) -> FaultKind {
        match self.spells.first().zip(self.spells.last()) {
            Some((first, last)) if last.is_short() => FaultKind::TooFewRows {
                from: Day::on(first.first).start(),
            },
            _ => FaultKind::TooManyRows,
        }
    }

    fn description(&self, entity: &Urn) -> Description {
        let log = if entity.kind() == Kind::Model {
            "'s serving log"
        } else {
            ""
        };
        let (name, quoted) = (entity.name() + log, code(&entity.name()) + log);
        let accept = code(&format!("dataforge accept {}", shell_word(entity.as_str())));
        let headline = list(
            self.spells
                .iter()
                .rev()
                .map(|spell| spell.headline(self.shape)),
            2,
        );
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
        Description {
            title: format!("{name} {headline}"),
            summary: format!(
                "{quoted} {headline}, going by {}. {harm}",
                self.basis.words()
            ),
            details: self.spells.iter().map(Spell::detail).collect(),
            next_step: format!(
                "Check the job that loads {quoted} for {repair}; this incident then closes itself. \
                 If the figure is right, run {accept}."
            ),
        }
    }
}
