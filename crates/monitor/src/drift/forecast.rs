//! Ways to forecast a window from other periods.
//!
//! A forecast is a weighted sum of the periods' counts. Recent periods may weigh more, which
//! follows a trend, and so may those of the same weekday or hour. Each way is also tried on windows
//! of the reference itself, from one side only and at the current data's distance, so that its
//! errors there are the errors to expect now.

use std::collections::BTreeMap;
use std::ops::Range;

use dataforge_adapters::Periods;
use ndarray::{Array1, Array2};

use super::calendar::{DAY, Slot};

/// A window is cut shorter than the current data rather than leave fewer that do not overlap.
pub const FEWEST_DISJOINT: usize = 4;
/// More windows than this say little more about the errors.
const MOST_WINDOWS: usize = 180;
/// The least weight of a period, so that a forecast always has some rows to rest on.
const LEAST_WEIGHT: f64 = 1e-3;

/// A period's start, in seconds, and its rows.
pub type Period = (i64, f64);

/// The windows of a reference, and the weights with which each method forecasts them.
#[derive(Debug)]
pub struct Forecasts {
    /// Runs of periods, as long as the current data. They overlap.
    pub windows: Vec<Range<usize>>,
    /// How many windows fit in the reference end to end.
    pub length: f64,
    /// The plain average first.
    pub methods: Vec<Method>,
}

#[derive(Debug)]
pub struct Method {
    /// A row for each window, then one for the current data; a column for each period. They are
    /// scaled so that the weighted rows are as many as the forecast is worth.
    pub weights: Array2<f64>,
    /// For each window, whether the current data may look like it and be usual.
    pub alike: Vec<bool>,
}

#[derive(Clone, Copy)]
struct Weighting {
    /// In seconds.
    half_life: f64,
    is_seasonal: bool,
    step: i64,
}

impl Forecasts {
    /// `None` when the periods are too few to show a swing. `current` has no periods when all its
    /// times are null.
    pub fn new(periods: &[Period], step: i64, current: Option<&Periods>) -> Option<Self> {
        let target = current.map_or(Vec::new(), |current| on_steps(current, step, periods));
        let wanted = current.map_or(usize::MAX, |current| steps_in(current, step, &target));
        let size = wanted.min(periods.len() / FEWEST_DISJOINT);
        if size == 0 {
            return None;
        }
        let windows = windows(periods.len(), size, MOST_WINDOWS);
        let last = periods[periods.len() - 1].0;
        let gap = target.first().map(|first| (first.0 - last) / step - 1);
        // The recent past says nothing of data from before it, or from long after.
        let gap = gap.filter(|gap| (-1..=periods.len() as i64 / 2).contains(gap));
        let lead = (gap.unwrap_or(0).max(0) as usize).min(periods.len() / FEWEST_DISJOINT);
        let has_seasons = !target.is_empty() && step <= DAY;
        let method = |weighting: Weighting| {
            let mut weights = Array2::zeros((windows.len() + 1, periods.len()));
            for (window, mut row) in windows.iter().zip(weights.rows_mut()) {
                let earlier = 0..window.start.saturating_sub(lead);
                let later = (window.end + lead).min(periods.len())..periods.len();
                let sources = if earlier.len() >= later.len() {
                    earlier
                } else {
                    later
                };
                row.assign(&weighting.weigh(periods, sources, &periods[window.clone()]));
            }
            let now = weighting.weigh(periods, 0..periods.len(), &target);
            weights.row_mut(windows.len()).assign(&now);
            // A holiday may look like a weekend, but noon should not look like midnight.
            let by_hour = weighting.is_seasonal && step < DAY && wanted == size;
            let is_alike = |window: &Range<usize>| {
                !by_hour || Slot::at(periods[window.start].0).hours_from(Slot::at(target[0].0)) <= 1
            };
            Method {
                weights,
                alike: windows.iter().map(is_alike).collect(),
            }
        };
        let methods = Weighting::all(step, size)
            .filter(|weighting| gap.is_some() || weighting.half_life.is_infinite())
            .filter(|weighting| has_seasons || !weighting.is_seasonal)
            .map(method)
            .collect();
        Some(Self {
            length: periods.len() as f64 / size as f64,
            windows,
            methods,
        })
    }
}

/// The current data's rows in periods like the reference's.
fn on_steps(current: &Periods, step: i64, reference: &[Period]) -> Vec<Period> {
    let anchor = reference.first().map_or(0, |period| period.0);
    // A period that is longer than the reference's is spread evenly.
    let parts = (current.step.as_secs() / step).clamp(1, 7 * 24);
    let mut rows_at: BTreeMap<i64, f64> = BTreeMap::new();
    for (start, &rows) in current.starts.iter().zip(&current.rows) {
        let first = start.as_second() - (start.as_second() - anchor).rem_euclid(step);
        for part in 0..parts {
            *rows_at.entry(first + part * step).or_default() += rows as f64 / parts as f64;
        }
    }
    rows_at.into_iter().collect()
}

/// Counts periods that hold rows as well as time, so that a stray date does not stretch it.
fn steps_in(current: &Periods, step: i64, touched: &[Period]) -> usize {
    let spanned = current.newest.duration_since(current.oldest).as_secs() / step + 1;
    touched.len().min(spanned as usize)
}

/// At most `most` runs of `size` periods, the newest first.
pub fn windows(periods: usize, size: usize, most: usize) -> Vec<Range<usize>> {
    let starts = periods - size + 1;
    // A stride that divides a week or a day would miss some weekdays or hours.
    let sees_all = |stride: &usize| [2, 3, 7].iter().all(|&part| !stride.is_multiple_of(part));
    let stride = (starts.div_ceil(most)..).find(sees_all);
    (0..starts)
        .rev()
        .step_by(stride.unwrap_or(1))
        .map(|start| start..start + size)
        .collect()
}

impl Weighting {
    /// The candidates for windows of `size` periods, simplest first.
    fn all(step: i64, size: usize) -> impl Iterator<Item = Self> {
        let window = (step * size as i64) as f64;
        let season = if step < DAY { DAY } else { 7 * DAY } as f64;
        let candidates = [
            (f64::INFINITY, false),
            (f64::INFINITY, true),
            (7.0 * window, false),
            (1.5 * season, true),
            (2.0 * window, false),
            (0.5 * window, false),
        ];
        candidates
            .into_iter()
            .map(move |(half_life, is_seasonal)| Self {
                half_life,
                is_seasonal,
                step,
            })
    }

    /// The weight of each period in a forecast of `target` from the periods in `sources`.
    fn weigh(self, periods: &[Period], sources: Range<usize>, target: &[Period]) -> Array1<f64> {
        let known = &periods[sources.clone()];
        let start = target.first().map_or(0, |period| period.0);
        let nearest = known.iter().map(|period| (period.0 - start).abs()).min();
        let recency = |period: &Period| {
            let age = (period.0 - start).abs() - nearest.unwrap_or(0);
            (-age as f64 / self.half_life).exp2().max(LEAST_WEIGHT)
        };
        let mut weights: Array1<f64> = known.iter().map(recency).collect();
        let rows: Array1<f64> = known.iter().map(|period| period.1).collect();
        if self.is_seasonal {
            weights = self.by_season(known, &weights, &rows, target);
        }
        let worth = weights.dot(&rows) / (&weights * &weights).dot(&rows).max(f64::MIN_POSITIVE);
        let mut all = Array1::zeros(periods.len());
        all.slice_mut(ndarray::s![sources])
            .scaled_add(worth, &weights);
        all
    }

    /// Forecasts each weekday or hour of `target` from its like, and adds them up by their rows.
    fn by_season(
        self,
        known: &[Period],
        recency: &Array1<f64>,
        rows: &Array1<f64>,
        target: &[Period],
    ) -> Array1<f64> {
        let slot = |period: &Period| Slot::at(period.0).for_step(self.step);
        let slots: Vec<Slot> = known.iter().map(slot).collect();
        let mut wanted: BTreeMap<Slot, f64> = BTreeMap::new();
        for period in target {
            *wanted.entry(slot(period)).or_default() += period.1;
        }
        let mut weights = Array1::zeros(known.len());
        for (wanted, wanted_rows) in wanted {
            let likeness = slots
                .iter()
                .map(|slot| slot.likeness(wanted).max(LEAST_WEIGHT));
            let own = likeness.collect::<Array1<f64>>() * recency;
            weights.scaled_add(wanted_rows / own.dot(rows).max(f64::MIN_POSITIVE), &own);
        }
        weights
    }
}
