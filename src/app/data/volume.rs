//! Chooses the best count of a dataset's rows that there is, and judges its volume by that.

use jiff::Timestamp;

use super::{DataMemory, Examiner};
use crate::{
    domain::{Kind, Sla, text},
    monitor::{
        Check, Clearance, Gap, Outcome,
        incident::Ledger,
        volume::{self, Basis, Series},
    },
};

impl DataMemory {
    /// `None` when nothing is known on that basis.
    pub(super) fn series(&self, basis: Basis, now: Timestamp) -> Option<Series> {
        let totals = match basis {
            Basis::Timeline => return Some(Series::of_arrivals(&self.arrivals.as_ref()?.1, now)),
            Basis::Operations => {
                return self
                    .writes
                    .counts_rows()
                    .then(|| Series::of_inserts(self.writes.inserted()));
            }
            Basis::Profiles => &self.profiled.as_ref()?.totals,
            Basis::Total => &self.counted.totals,
        };
        totals
            .last()
            .map(|_| Series::of_totals(basis, totals, &self.volume))
    }
}

impl Examiner<'_> {
    /// `None` when nothing counts its rows.
    pub fn check_volume(&mut self, ledger: &Ledger) -> Option<Outcome> {
        if self.asset().urn().kind() != Kind::Dataset {
            return None;
        }
        let found = self.best_series()?;
        let key = self.key(ledger, Check::Volume);
        if let Some(reason) = ledger.blocked(&key) {
            return Some(Outcome::unreadable(reason));
        }
        let mut series = match (&self.subject.sla, found) {
            (Some(Sla::Static), _) => {
                return Some(Outcome::Clear(
                    Clearance::Exempt,
                    "it is marked static".to_owned(),
                ));
            }
            (_, Err(gap)) => return Some(Outcome::Unknown(gap)),
            (_, Ok(series)) => series,
        };
        if let Some(Sla::Scheduled(timetable)) = &self.subject.sla {
            series
                .periods
                .retain(|period| !timetable.skip.contains(&period.day.date()));
        }
        self.memory.volume_basis = Some(series.basis);
        Some(volume::judge(
            &series,
            &mut self.memory.volume,
            ledger.latest(&key),
            self.subject.now,
        ))
    }

    /// Says what was accepted, if anything was failing.
    pub fn accept_volume(&mut self, ledger: &Ledger) -> Option<String> {
        let open = ledger.open(&self.key(ledger, Check::Volume));
        let days: Vec<_> = self
            .memory
            .volume
            .accept(open)
            .iter()
            .map(|spell| spell.first.to_string())
            .collect();
        match days.is_empty() {
            true => open.map(|_| "its row counts".to_owned()),
            false => Some(format!("the row counts from {}", text::list(days, 4))),
        }
    }

    /// The first that has enough history, else the first. One that cannot be read now is not
    /// passed over, or an outage would change what is judged.
    fn best_series(&self) -> Option<Result<Series, Gap>> {
        let (memory, now) = (&self.memory, self.subject.now);
        let source_gap = self.plan.as_ref().and_then(|plan| plan.as_ref().err());
        if self.plan.is_some() && self.subject.rule.time_column.is_some() {
            return source_gap
                .map(|gap| Err(gap.clone()))
                .or_else(|| memory.series(Basis::Timeline, now).map(Ok));
        }
        if let Some(gap) = &self.profile_gap {
            return Some(Err(gap.clone()));
        }
        let bases = [Basis::Profiles, Basis::Operations]
            .into_iter()
            .chain(self.plan.as_ref().map(|_| Basis::Total));
        let mut known: Vec<_> = bases
            .filter_map(|basis| memory.series(basis, now))
            .collect();
        let best = known
            .iter()
            .position(|series| series.is_long_enough() && !series.is_outdated(now))
            .unwrap_or(0);
        let series = (!known.is_empty()).then(|| known.swap_remove(best))?;
        if series.basis == Basis::Total && !self.is_counted {
            return Some(Err(Gap::new(
                "its rows were not counted",
                "close the gap in its distribution check",
            )));
        }
        Some(Ok(series))
    }
}
