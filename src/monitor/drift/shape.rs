//! Finds the simplest account of a numeric distribution that has moved: another unit, a shift, a
//! change of spread, or else the share that moved most. It explains; it never decides.

use dataforge_adapters::Numeric;

use super::Reason;

/// The distance from the 10th to the 90th percentile of a normal distribution, in deviations.
const INTERDECILE: f64 = 2.563;

/// `specific` are the reasons already found, which may be mere symptoms of a simpler one.
pub fn explain(reference: &Numeric, current: &Numeric, specific: Vec<Reason>, tail: Option<Reason>) -> Vec<Reason> {
    let pile = |reason: &Reason| matches!(reason, Reason::ValueShare { now, .. } if *now > 0.99);
    match fit(reference, current).filter(|_| !specific.iter().any(pile)) {
        Some(whole) => {
            let infinite = specific.into_iter().filter(|reason| matches!(reason, Reason::Infinite { .. }));
            [whole].into_iter().chain(infinite).collect()
        }
        None if specific.is_empty() => tail.into_iter().collect(),
        None => specific,
    }
}

/// The map of the reference's values that best matches the current ones, if it leaves little over.
fn fit(reference: &Numeric, current: &Numeric) -> Option<Reason> {
    let origin = reference.grid.origin;
    let (was, now) = (reference.quantile(0.5), current.quantile(0.5));
    let (median_was, median_now) = (was + origin, now + origin);
    let width = |side: &Numeric| side.quantile(0.9) - side.quantile(0.1);
    let reach = |side: &Numeric| side.quantile(0.9).abs() + side.quantile(0.1).abs();
    let (stretch, growth) = (width(current) / width(reference), reach(current) / reach(reference));
    let deviations = (now - was) / width(reference) * INTERDECILE;
    let notable = |factor: f64| factor.is_normal() && factor.ln().abs() > 0.15;

    let mut maps = Vec::new();
    if deviations.is_normal() {
        maps.push((1.0, now - was, Reason::Shifted { deviations, median_was, median_now }));
    }
    if origin == 0.0 && growth.is_normal() {
        let factors = [-growth].into_iter().chain(notable(growth).then_some(growth));
        maps.extend(factors.map(|factor| (factor, 0.0, Reason::Scaled { factor, median_was, median_now })));
    }
    if notable(stretch) {
        maps.push((stretch, now - was * stretch, Reason::Spread { factor: stretch }));
    }
    let noise = (1.0 / reference.total() as f64 + 1.0 / current.total() as f64).sqrt();
    let tolerated = (misfit(reference, current, 1.0, 0.0) / 2.5).max(noise / 2.0);
    let fits = maps.into_iter().map(|(factor, offset, reason)| {
        // A change of spread has two free numbers and a sign is rarely lost, so each must fit better.
        let handicap = if matches!(reason, Reason::Spread { .. }) || factor < 0.0 { noise / 3.0 + 0.01 } else { 0.0 };
        (misfit(reference, current, factor, offset) + handicap, reason)
    });
    fits.filter(|(left, _)| *left < tolerated + noise / 3.0)
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, reason)| reason)
}

/// How far, in share of rows, the reference's quantiles land from their ranks in the current data
/// when mapped to `factor * x + offset`.
fn misfit(reference: &Numeric, current: &Numeric, factor: f64, offset: f64) -> f64 {
    const RANKS: [f64; 9] = [0.03, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.97];
    // The map is an estimate, so a tied value need only land near its image.
    let blur = 0.02 * (current.quantile(0.9) - current.quantile(0.1));
    let miss = |rank: f64| {
        let image = reference.quantile(rank) * factor + offset;
        let rank = if factor < 0.0 { 1.0 - rank } else { rank };
        let share = |count: u64| count as f64 / current.total() as f64;
        (share(current.below(image - blur)) - rank).max(rank - share(current.at_most(image + blur))).max(0.0)
    };
    RANKS.into_iter().map(miss).fold(0.0, f64::max)
}
