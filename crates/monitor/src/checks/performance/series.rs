//! Keeps a version's headline metric by day, and reads its usual swing from that.

use dataforge_adapters::TimeRange;
use dataforge_domain::time::{DAY, Day};
use dataforge_performance::{FEWEST_LABELS, Measured, Metric, MetricChange};
use jiff::SignedDuration;

use crate::{median::median, plugin::DayMetric};

const DAYS_KEPT: usize = 400;
/// The swing is taken from no fewer and no more days than these.
const SWING_DAYS: [usize; 2] = [8, 56];
/// A loss on this many labelled days in a row is no swing.
const LASTING_DAYS: usize = 14;
const DEVIATIONS: f64 = 3.0;
/// Turns the median step between two days into the standard deviation of one.
const STEP_TO_DEVIATION: f64 = 1.048;
/// Neighbouring days are alike, so `n` of them average out like `n` to this power.
const INDEPENDENCE: f64 = 0.6;

/// The entry for a day, made if there is none.
pub fn entry(days: &mut Vec<DayMetric>, day: Day) -> &mut DayMetric {
    let date = day.date();
    let place = days.partition_point(|known| known.date < date);
    if days.get(place).is_none_or(|known| known.date != date) {
        let blank = DayMetric {
            date,
            rows: 0,
            labelled: 0,
            measured: None,
            estimated: None,
            is_failing: false,
        };
        days.insert(place, blank);
    }
    &mut days[place]
}

pub fn note_measured(days: &mut Vec<DayMetric>, day: Day, measured: &Measured, headline: Metric) {
    let entry = entry(days, day);
    entry.rows = measured.rows;
    entry.labelled = measured.labelled;
    let value = measured.fairest().get(&headline).copied();
    entry.measured = value.filter(|_| measured.labelled >= FEWEST_LABELS);
}

pub fn trim(days: &mut Vec<DayMetric>) {
    days.drain(..days.len().saturating_sub(DAYS_KEPT));
}

/// The day on which a span of time ends.
pub fn last_day(range: TimeRange) -> Day {
    Day::of((range.end - SignedDuration::from_nanos(1)).max(range.start))
}

/// Whether `span` shows a loss, as does each of the labelled days up to its end.
pub fn has_lasted(days: &[DayMetric], span: TimeRange, change: MetricChange) -> bool {
    let MetricChange { metric, before, .. } = change;
    let earlier = days
        .iter()
        .rev()
        .filter(|day| Day::on(day.date).start() < span.end);
    let values = earlier.filter_map(|day| day.measured);
    let losing = values.take_while(|&value| metric.loss(before, value) >= metric.limit());
    // The days hold the headline metric alone.
    metric != Metric::Accuracy && change.loss() >= metric.limit() && losing.count() >= LASTING_DAYS
}

/// The loss that a healthy `span` may show beyond sampling noise, going by the days before it.
/// It is read from the steps between days, which neither a short fault nor a slow decay widens.
pub fn usual_swing(
    days: &[DayMetric],
    span: TimeRange,
    reference: &Measured,
    headline: Metric,
) -> f64 {
    let Some(&before) = reference.fairest().get(&headline) else {
        return 0.0;
    };
    let earlier = days
        .iter()
        .rev()
        .filter(|day| Day::on(day.date).end() <= span.start);
    let earlier: Vec<_> = earlier
        .filter_map(|day| Some((headline.loss(before, day.measured?), day.labelled as f64)))
        .take(SWING_DAYS[1])
        .collect();
    let steps = earlier.windows(2).map(|pair| (pair[0].0 - pair[1].0).abs());
    let labels = median(earlier.iter().map(|(_, labelled)| *labelled));
    let Some((step, labels)) = median(steps)
        .zip(labels)
        .filter(|_| earlier.len() >= SWING_DAYS[0])
    else {
        return 0.0;
    };
    let noise = reference.standard_error * (reference.labelled as f64 / labels).sqrt();
    let noise = headline.loss(before, before + noise);
    let variance = ((STEP_TO_DEVIATION * step).powi(2) - noise.powi(2)).max(0.0);
    let length = span
        .end
        .duration_since(span.start)
        .div_duration_f64(DAY)
        .max(1.0);
    DEVIATIONS * (variance / length.powf(INDEPENDENCE)).sqrt()
}
