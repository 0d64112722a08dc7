//! Reads a profile back. One that is of a newer format or whose parts do not fit each other is
//! refused here, since all that uses a profile indexes into it.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::names::positional_name;
use super::timeline::HOUR;
use super::{
    Bucket, Categorical, Column, FORMAT, History, Levels, Numeric, Periods, Profile, Values,
};
use crate::privacy::has_email;

impl Serialize for Profile {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, to)
    }
}

impl<'de> Deserialize<'de> for Profile {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut profile = Self::deserialize(from)?;
        profile.forget_personal_values();
        if !profile.periods.as_ref().is_none_or(Periods::is_sound) {
            return Err(D::Error::custom(
                "the periods of a stored profile are damaged",
            ));
        }
        match profile
            .columns
            .iter()
            .find(|column| !column.is_sound(profile.periods.as_ref()))
        {
            Some(column) => Err(D::Error::custom(format!(
                "the stored counts of `{}` are damaged",
                column.name
            ))),
            None => Ok(profile),
        }
    }
}

pub(super) fn known_format<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    match u32::deserialize(from)? {
        newer if newer > FORMAT => Err(D::Error::custom(format!(
            "a profile is in format {newer}, from a newer release; upgrade dataforge"
        ))),
        known => Ok(known),
    }
}

impl Profile {
    /// Release 0.1.0 kept the labels of nearly unique columns, and took the first row of a file
    /// without a header for its columns' names.
    fn forget_personal_values(&mut self) {
        let is_value = |column: &Column| column.is_inferred() && has_email(&column.name);
        let had_no_header = !self.omits_nulls && self.columns.iter().any(is_value);
        for (position, column) in self.columns.iter_mut().enumerate() {
            if had_no_header {
                column.name = positional_name(position);
            }
            if let Values::Categorical(labels) = &mut column.values {
                labels.withhold_identifying_labels();
            }
        }
    }
}

impl Periods {
    fn is_sound(&self) -> bool {
        self.step.as_secs() >= HOUR
            && self.oldest <= self.newest
            && !self.starts.is_empty()
            && self.starts.len() == self.rows.len()
            && self.starts.is_sorted()
    }
}

impl Column {
    fn is_sound(&self, periods: Option<&Periods>) -> bool {
        let values = match &self.values {
            Values::Numeric(numeric) => numeric.is_sound(),
            Values::Categorical(labels) => labels.is_sound(),
            Values::Temporal | Values::Nested | Values::Empty | Values::Skipped { .. } => true,
        };
        let history = self
            .history
            .as_ref()
            .zip(periods)
            .is_none_or(|(history, periods)| history.is_sound(periods));
        values && history && self.nulls <= self.rows
    }
}

impl Numeric {
    fn is_sound(&self) -> bool {
        self.counts.len() == self.grid.buckets()
            && self.grid.edges.is_sorted_by(|a, b| a < b)
            && self.min <= self.max
    }
}

impl Categorical {
    fn is_sound(&self) -> bool {
        let Levels { limit, counts } = &self.levels;
        *limit <= Levels::ALL
            && counts.len() <= Levels::MOST
            && counts.is_sorted_by(|a, b| a.0 < b.0)
    }
}

impl History {
    fn is_sound(&self, periods: &Periods) -> bool {
        matches!(self.buckets[..], [Bucket::Null, .., Bucket::Other])
            && self.counts.dim() == (periods.starts.len(), self.buckets.len())
            && [0, periods.starts.len()].contains(&self.peaks.len())
    }
}
