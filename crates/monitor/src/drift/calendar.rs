//! Where a period falls in the week and the day, in UTC.

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;
const SATURDAY: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    /// From 0, which is Monday.
    weekday: u8,
    pub hour: u8,
}

impl Slot {
    pub fn at(second: i64) -> Self {
        Self {
            // 1970-01-01 was a Thursday.
            weekday: (second.div_euclid(DAY) + 3).rem_euclid(7) as u8,
            hour: (second.rem_euclid(DAY) / HOUR) as u8,
        }
    }

    /// Hours are told apart by the kind of day alone, since few weeks of them are ever at hand.
    pub fn for_step(self, step: i64) -> Self {
        let weekday = match (step < DAY, self.is_weekend()) {
            (true, true) => SATURDAY,
            (true, false) => 0,
            _ => self.weekday,
        };
        Self { weekday, ..self }
    }

    pub fn is_weekend(self) -> bool {
        self.weekday >= SATURDAY
    }

    /// The shorter way round the clock.
    pub fn hours_from(self, other: Self) -> u8 {
        let apart = self.hour.abs_diff(other.hour);
        apart.min(24 - apart)
    }

    /// How much one period says of another, from 0 to 1.
    pub fn likeness(self, other: Self) -> f64 {
        match (self.hour == other.hour, self.weekday == other.weekday) {
            (false, _) => 0.0,
            (true, true) => 1.0,
            (true, false) if self.is_weekend() == other.is_weekend() => 0.15,
            (true, false) => 0.05,
        }
    }
}
