//! Compares all of a source with its baseline: one without a time column, or a snapshot.

use std::sync::Arc;

use dataforge_adapters::Profile;
use dataforge_domain::time::Day;

use super::{Source, WHOLE_ROWS, ensure_enough_rows};
use crate::{
    checks::distribution::{
        baseline::Baseline,
        charts,
        gauge::Gauge,
        row_faults::RowFaults,
        tracker::Setup,
        verdicts::{Onsets, Verdicts, signature},
    },
    drift::{
        FEWEST_ROWS,
        rows::{self, Rows, StoredRows},
    },
    plugin::{Counts, Halt, Sampled, Side},
};

pub struct Whole<'a> {
    source: Source<'a>,
    version: Option<&'a str>,
}

impl<'a> Whole<'a> {
    pub fn new(source: Source<'a>, version: Option<&'a str>) -> Self {
        Self { source, version }
    }

    /// Counts on the buckets of `against`, or else on buckets of the rows' own.
    fn read(&self, against: Option<Arc<Profile>>) -> Result<Arc<Sampled>, Halt> {
        let request = Counts {
            side: Side::Source,
            is_timed: false,
            range: None,
            against,
        };
        self.source.context.sampled(request, WHOLE_ROWS)
    }

    fn coded(&self, read: &Sampled) -> StoredRows {
        let rows = Rows::new(read.sample.clone(), None);
        StoredRows::of_baseline(&rows, self.source.context.subject.config.segments())
    }

    fn record_from(&mut self, read: &Sampled) -> Result<(), Halt> {
        ensure_enough_rows(read)?;
        let mut baseline = Baseline::new(read.profile.clone());
        baseline.rows = Some(self.coded(read));
        self.source.save_first(baseline);
        Ok(())
    }

    /// One that cannot be counted now is left to the next pass that reads the source.
    fn take_snapshot_if_due(&mut self) -> Result<(), Halt> {
        if self.source.snapshots.is_due() {
            match self.read(None) {
                Ok(read) if read.profile.rows >= FEWEST_ROWS => {
                    self.source.snapshots.add(read.profile.clone())
                }
                Err(read @ Halt::Read(_)) => return Err(read),
                Ok(_) | Err(Halt::Unknown(_)) => {}
            }
        }
        Ok(())
    }
}

impl Gauge for Whole<'_> {
    fn setup(&self) -> Setup {
        self.source.setup(None)
    }

    fn stamp(&self, _: bool) -> Option<String> {
        self.version.map(str::to_owned)
    }

    fn record(&mut self) -> Result<(), Halt> {
        if let Some(reference) = self.source.read_reference()? {
            return self.record_from(&reference);
        }
        let read = self.read(None)?;
        self.record_from(&read)?;
        self.source.first_seen = Some(read);
        Ok(())
    }

    fn compare(&mut self) -> Result<Verdicts, Halt> {
        let context = self.source.context;
        let config = &context.subject.config;
        let baseline = self.source.baseline()?;
        let against = baseline.columns();
        let read = match self.source.first_seen.clone() {
            Some(read) => read,
            None => self.read(Some(against.clone()))?,
        };
        let mut row_faults = RowFaults::load(context)?;
        self.take_snapshot_if_due()?;
        let baseline = self.source.matched_to(baseline, &read.profile);
        let mut comparison = baseline.compare(&read.profile, context.subject);
        if let Some(coded) = &baseline.rows {
            let reference = StoredRows::pool([coded]).named_from(&against);
            let current = Rows::new(read.sample.clone(), None);
            rows::inspect(&mut comparison, &reference, &current, config.segments());
        }
        row_faults.note_whole(&mut comparison, context.now);
        row_faults.save(context);
        charts::keep_histograms(context, &comparison, &[[&against, &read.profile]]);
        Ok(Verdicts {
            signature: signature(&comparison, &read.profile),
            ..Verdicts::new(&comparison, None, config)
        })
    }

    /// Every column.
    fn add_refreshed_columns(
        &mut self,
        columns: &mut Onsets,
        verdicts: &Verdicts,
    ) -> Result<(), Halt> {
        let baseline = self.source.baseline()?;
        let others = verdicts.steady.iter().chain(verdicts.skipped.keys());
        let others = others.map(|name| (name.as_str(), self.source.context.now));
        for (name, since) in others.chain(baseline.young_columns()) {
            columns.entry(name.to_owned()).or_insert(since);
        }
        Ok(())
    }

    fn adopt(&mut self, columns: &Onsets) -> Result<(), Halt> {
        let mut baseline = Arc::unwrap_or_clone(self.source.baseline()?);
        let read = self.read(None)?;
        let names: Vec<_> = columns.keys().map(String::as_str).collect();
        baseline.adopt(Profile::clone(&read.profile), &names);
        // The sampled rows are replaced in all their columns, so one that still fails is left out.
        let mut coded = self.coded(&read);
        for (column, _) in &self.source.suspects {
            if !columns.contains_key(&column.name) {
                coded.mask(&column.name);
            }
        }
        baseline.rows = Some(coded);
        self.source.save(baseline);
        Ok(())
    }

    fn rewind(&mut self, day: Day) -> Result<String, Halt> {
        let (baseline, words) = self.source.snapshots.baseline_as_of(day)?;
        self.source.start_over(baseline, None);
        Ok(words)
    }
}
