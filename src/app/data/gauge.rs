//! The steps of the distribution check and of accepting it, the same for rows and for profiles.

use async_trait::async_trait;
use jiff::Timestamp;

use crate::{
    domain::{text, time::Day},
    monitor::{
        Gap, Outcome,
        distribution::{Basis, Latest, Memory, Onsets, Setup, Verdicts},
    },
    store::Batch,
};

/// Keeps one entity's baseline, and measures its present data against that.
#[async_trait]
pub trait Gauge: Send {
    fn setup(&self) -> Setup;

    fn ignores(&self, column: &str) -> bool;

    /// A digest of all but the baseline that the verdicts depend on; `None` if only reading can tell.
    fn stamp(&self) -> Option<String>;

    /// Records a baseline from the reference, else from the data itself.
    async fn record(&mut self) -> Result<(), Gap>;

    async fn compare(&mut self) -> Result<Verdicts, Gap>;

    /// Adds what `accept` also refreshes, besides the columns that have changed.
    async fn widen(&mut self, columns: &mut Onsets, verdicts: &Verdicts) -> Result<(), Gap>;

    /// Moves the baseline of these columns to their data since each one's onset.
    async fn adopt(&mut self, columns: &Onsets) -> Result<(), Gap>;

    /// Makes the week up to `day` the baseline, and says what that is.
    async fn rewind(&mut self, day: Day) -> Result<String, Gap>;

    /// What the state must keep.
    fn finish(self: Box<Self>) -> Batch;
}

pub struct Distribution<'a> {
    pub gauge: Box<dyn Gauge + 'a>,
    pub memory: &'a mut Memory,
    pub latest: Latest<'a>,
    pub now: Timestamp,
}

impl Distribution<'_> {
    pub async fn check(&mut self) -> Result<Outcome, Gap> {
        let setup = self.gauge.setup();
        let is_new = self.memory.needs_baseline(&setup, self.latest)?;
        if is_new {
            self.record(&setup).await?;
        }
        let mut verdicts = self.verdicts().await?;
        if let Some((incident, columns)) = self.memory.pending(self.latest, &verdicts) {
            self.adopt(&columns).await?;
            self.memory.note_applied(incident);
            verdicts = self.verdicts().await?;
        }
        if is_new && setup.reference.is_none() && setup.basis == Basis::Rows {
            return Ok(Outcome::baseline_recorded());
        }
        Ok(self.memory.judge(
            &verdicts,
            self.latest,
            |column| self.gauge.ignores(column),
            self.now,
        ))
    }

    /// Says what the baseline now is.
    pub async fn accept(&mut self, as_of: Option<Day>) -> Result<String, Gap> {
        let setup = self.gauge.setup();
        if let Some(day) = as_of {
            let baseline = self.gauge.rewind(day).await?;
            self.memory.note_recorded(&setup, self.now);
            self.memory.note_accepted(&Onsets::new(), self.now);
            self.latest
                .0
                .filter(|it| !it.incident.active)
                .inspect(|incident| self.memory.note_applied(incident));
            return Ok(baseline);
        }
        if self
            .memory
            .needs_baseline(&setup, self.latest)
            .unwrap_or(true)
            || self.memory.is_cut_otherwise(&setup)
        {
            self.record(&setup).await?;
        }
        let verdicts = self.verdicts().await?;
        if let Some(why) = &verdicts.why_unknown {
            return Err(Gap::new(
                format!("no column could be judged: {why}"),
                "accept it once it has enough rows",
            ));
        }
        let mut columns = self.memory.unsettled(self.latest, &verdicts, self.now);
        self.gauge.widen(&mut columns, &verdicts).await?;
        self.adopt(&columns).await?;
        self.latest
            .0
            .inspect(|incident| self.memory.note_applied(incident));
        Ok(match columns.len() {
            0 => "no column has changed, so its baseline stays".to_owned(),
            _ => format!(
                "the present values of {}",
                text::list(columns.keys().map(|it| text::one_line(it)), 6)
            ),
        })
    }

    pub fn finish(self) -> Batch {
        self.gauge.finish()
    }

    async fn record(&mut self, setup: &Setup) -> Result<(), Gap> {
        self.gauge.record().await?;
        self.memory.note_recorded(setup, self.now);
        Ok(())
    }

    async fn adopt(&mut self, columns: &Onsets) -> Result<(), Gap> {
        if !columns.is_empty() {
            self.gauge.adopt(columns).await?;
            self.memory.note_accepted(columns, self.now);
        }
        Ok(())
    }

    async fn verdicts(&mut self) -> Result<Verdicts, Gap> {
        // Another release may judge the same data differently.
        let stamp = self
            .gauge
            .stamp()
            .map(|stamp| format!("{stamp} {}", env!("CARGO_PKG_VERSION")));
        if let Some((_, verdicts)) = self
            .memory
            .last
            .as_ref()
            .filter(|(known, _)| Some(known) == stamp.as_ref())
        {
            return Ok(verdicts.clone());
        }
        let verdicts = self.gauge.compare().await?;
        self.memory.last = stamp.map(|stamp| (stamp, verdicts.clone()));
        Ok(verdicts)
    }
}
