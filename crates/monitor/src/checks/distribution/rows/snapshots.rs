//! Weekly profiles of a source that is compared whole, for `accept --as-of` to go back to.

use std::sync::Arc;

use dataforge_adapters::Profile;
use dataforge_domain::{text, time::Day};
use serde::{Deserialize, Serialize};

use crate::{
    checks::distribution::{baseline::Baseline, gauge::uncovered},
    plugin::{Context, Halt, SideRecord},
};

const WEEKS_KEPT: usize = 8;

/// It is fine enough to become a baseline.
#[derive(Serialize, Deserialize)]
pub struct WeeklySnapshot(Arc<Profile>);

impl SideRecord for WeeklySnapshot {
    const KIND: &'static str = "weekly_profile";
}

pub struct Snapshots<'a> {
    context: &'a Context<'a>,
    /// The day of each, oldest first.
    days: &'a mut Vec<Day>,
}

impl<'a> Snapshots<'a> {
    pub fn new(context: &'a Context<'a>, days: &'a mut Vec<Day>) -> Self {
        Self { context, days }
    }

    pub fn is_due(&self) -> bool {
        let today = Day::of(self.context.now);
        (self.days.last()).is_none_or(|last| !(0..7).contains(&(today - *last)))
    }

    /// Adds today's, and drops the oldest if there are too many.
    pub fn add(&mut self, profile: Arc<Profile>) {
        let today = Day::of(self.context.now);
        self.context.save(&self.id(today), WeeklySnapshot(profile));
        self.days.push(today);
        if self.days.len() > WEEKS_KEPT {
            let oldest = self.days.remove(0);
            self.context.delete::<WeeklySnapshot>(&self.id(oldest));
        }
    }

    /// A baseline from the last one up to `day`, and the words for it.
    pub fn baseline_as_of(&self, day: Day) -> Result<(Baseline, String), Halt> {
        if let Some(&kept) = self.days.iter().rfind(|kept| **kept <= day)
            && let Some(snapshot) = self.context.load::<WeeklySnapshot>(&self.id(kept))?
        {
            let words = format!("its snapshot of {}", kept.date());
            return Ok((Baseline::new(snapshot.0.clone()), words));
        }
        let dates = self.days.iter().map(|day| day.date().to_string());
        let remedy = match self.days.is_empty() {
            true => "give it a `reference`".to_owned(),
            false => format!("there are {}", text::list(dates, WEEKS_KEPT)),
        };
        let reason = format!("no snapshot was kept on or before {}", day.date());
        Err(uncovered(reason, remedy))
    }

    fn id(&self, day: Day) -> String {
        format!("{} {}", self.context.home(), day.date())
    }
}
