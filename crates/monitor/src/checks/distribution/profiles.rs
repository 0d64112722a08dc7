//! Measures a dataset's distribution from the profiles that DataHub holds.

use std::sync::Arc;

use dataforge_domain::{
    Extent,
    time::{Day, instant},
};
use jiff::Timestamp;

use super::{
    evidence::Basis,
    gauge::{Gauge, not_yet, uncovered},
    summaries::Pinned,
    tracker::Setup,
    verdicts::{Onsets, Verdicts},
};
use crate::{
    observed::{ProfileRuns, Profiled},
    plugin::{Context, Halt},
};

pub struct Profiles<'a> {
    context: &'a Context<'a>,
    profiled: &'a Profiled,
    extent: Extent,
}

impl<'a> Profiles<'a> {
    /// `None` when there are no profiles, or they measure no column.
    pub fn new(context: &'a Context<'a>) -> Result<Option<Self>, Halt> {
        let Some(
            profiled @ Profiled {
                extent: Some(extent),
                ..
            },
        ) = context.profiles()?
        else {
            return Ok(None);
        };
        if context.now.duration_since(profiled.judged_at()) > Profiled::OUTDATED {
            let reason = format!(
                "its newest profile of its columns is from {}",
                instant(profiled.judged_at())
            );
            return Err(uncovered(
                reason,
                "profile it again, or give it a `source` in a [[dataset]] rule",
            ));
        }
        Ok(Some(Self {
            context,
            profiled,
            extent: *extent,
        }))
    }

    fn runs(&self) -> Result<Arc<ProfileRuns>, Halt> {
        Ok(self.context.load(self.context.home())?.unwrap_or_default())
    }

    fn baseline(&self) -> Result<Arc<Pinned>, Halt> {
        let baseline = self.context.load::<Pinned>(self.context.home())?;
        baseline
            .filter(|baseline| baseline.extent == self.extent)
            .ok_or_else(|| {
                let reason = format!(
                    "its profiles are now of {}, unlike its baseline's",
                    self.extent.words()
                );
                uncovered(reason, "run `dataforge accept` once they span a week")
            })
    }
}

impl Gauge for Profiles<'_> {
    fn setup(&self) -> Setup {
        Setup {
            basis: Basis::Profiles,
            reference: None,
            cut: Some(self.extent.words().to_owned()),
        }
    }

    fn ignores(&self, column: &str) -> bool {
        self.context.subject.config.ignores(column)
    }

    fn stamp(&self) -> Option<String> {
        Some(self.profiled.newest.to_string())
    }

    fn record(&mut self) -> Result<(), Halt> {
        let pinned = match self.profiled.has_history {
            true => Pinned::of_history(&*self.runs()?),
            false => None,
        };
        let pinned = pinned.ok_or_else(|| match self.profiled.judged {
            Some((_, 0)) => uncovered(
                "its profiles count no rows",
                "profile it with row counts, or give it a `source`",
            ),
            _ => not_yet(
                "a baseline needs a week of profiles before the newest",
                "wait for more, or give it a `source`",
            ),
        })?;
        self.context.save(self.context.home(), pinned);
        Ok(())
    }

    fn compare(&mut self) -> Result<Verdicts, Halt> {
        let subject = self.context.subject;
        let rule = &subject.defaults.drift_rule;
        let comparison = self
            .baseline()?
            .compare(&self.runs()?.alike(), rule, |column| self.ignores(column));
        let at = self.profiled.judged_at();
        Ok(Verdicts {
            at: Some(at),
            signature: at.to_string(),
            ..Verdicts::new(&comparison, None, &subject.config)
        })
    }

    /// The columns that the baseline lacks.
    fn widen(&mut self, columns: &mut Onsets, verdicts: &Verdicts) -> Result<(), Halt> {
        let baseline = self.baseline()?;
        let new = verdicts.skipped.keys().filter(|name| !baseline.has(name));
        columns.extend(new.map(|name| (name.clone(), Timestamp::MIN)));
        Ok(())
    }

    fn adopt(&mut self, columns: &Onsets) -> Result<(), Halt> {
        let mut baseline = Arc::unwrap_or_clone(self.baseline()?);
        baseline.adopt(&*self.runs()?, columns);
        self.context.save(self.context.home(), baseline);
        Ok(())
    }

    fn rewind(&mut self, day: Day) -> Result<String, Halt> {
        let pinned = Pinned::of(&self.context.past_profiles(day)?.alike());
        let pinned = pinned
            .filter(|pinned| pinned.extent == self.extent)
            .ok_or_else(|| {
                uncovered(
                    format!("DataHub has no week of like profiles up to {}", day.date()),
                    "choose another date",
                )
            })?;
        self.context.save(self.context.home(), pinned);
        Ok(format!("DataHub's profiles up to {}", day.date()))
    }
}
