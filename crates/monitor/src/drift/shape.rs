//! Finds the simplest account of a numeric distribution that has moved: another unit, a shift, a
//! change of spread, or else the share that moved most. It explains; it never decides.

use dataforge_adapters::Numeric;

use super::Reason;

/// The distance from the 10th to the 90th percentile of a normal distribution, in deviations.
const INTERDECILE: f64 = 2.563;

/// The account of a move that is known to matter.
pub fn explain_move(reference: &Numeric, current: &Numeric) -> Vec<Reason> {
    let edge = reference.quantile(0.5);
    let [was, now] =
        [reference, current].map(|side| side.at_most(edge) as f64 / side.total() as f64);
    let tail = Reason::Tail {
        upper: false,
        edge: edge + reference.grid.origin,
        was,
        now,
    };
    explain(reference, current, Vec::new(), tail)
}

/// `specific` are the reasons already found, which may be mere symptoms of a simpler one. `tail`
/// is told when nothing else is.
pub fn explain(
    reference: &Numeric,
    current: &Numeric,
    specific: Vec<Reason>,
    tail: Reason,
) -> Vec<Reason> {
    // Moving every value alike makes no pile taller than the reference's tallest.
    let tallest = reference
        .points()
        .map(|(_, count)| count)
        .max()
        .unwrap_or(0) as f64
        / reference.total() as f64;
    let new_pile = |reason: &Reason| match *reason {
        Reason::ValueShare { was, now, .. } => now > was && now > (2.5 * tallest).min(0.99),
        _ => false,
    };
    if !specific.iter().any(new_pile)
        && let Some(flipped) = sign_flip(reference, current)
    {
        return vec![flipped];
    }
    let noise = (1.0 / reference.total() as f64 + 1.0 / current.total() as f64).sqrt();
    let moved = misfit(reference, current, 1.0, 0.0);
    // To displace a specific reason, an account must be of a change to most rows.
    let tolerated = if specific.is_empty() {
        (moved / 2.5).max(noise / 2.0) + noise / 3.0
    } else {
        (moved - 0.05) / 2.5
    };
    let fits = accounts(reference, current).into_iter().map(|account| {
        let left = misfit(reference, current, account.factor, account.offset);
        (
            left + account.handicap * (noise / 3.0 + 0.01),
            account.reasons,
        )
    });
    let best = fits
        .filter(|(left, _)| *left < tolerated)
        .min_by(|a, b| a.0.total_cmp(&b.0));
    match best.filter(|_| !specific.iter().any(new_pile)) {
        Some((_, whole)) => whole
            .into_iter()
            .chain(
                specific
                    .into_iter()
                    .filter(|r| matches!(r, Reason::Infinite { .. })),
            )
            .collect(),
        None if specific.is_empty() => vec![tail],
        None => specific,
    }
}

/// Whether a column that leant well to one side of zero now leans about as far to the other. That
/// shows even where it swings too much for its mirror image to fit.
fn sign_flip(reference: &Numeric, current: &Numeric) -> Option<Reason> {
    let lean = |side: &Numeric| {
        let [low, high] = [0.05, 0.95].map(|share| side.quantile(share));
        ((low + high).abs() > (high - low) / 2.0 && low < high).then_some(low + high)
    };
    let factor = lean(current)? / lean(reference)?;
    let mirror_fits = misfit(reference, current, -1.0, 0.0) < misfit(reference, current, 1.0, 0.0);
    (reference.grid.origin == 0.0 && (-4.0..-0.25).contains(&factor) && mirror_fits).then(|| {
        Reason::Scaled {
            factor: -1.0,
            median_was: reference.quantile(0.5),
            median_now: current.quantile(0.5),
        }
    })
}

/// "Every value x has become `factor * x + offset`", and the words for that.
struct Account {
    factor: f64,
    offset: f64,
    /// How much better than the others it must fit, being less likely or having more freedom.
    handicap: f64,
    reasons: Vec<Reason>,
}

fn accounts(reference: &Numeric, current: &Numeric) -> Vec<Account> {
    let origin = reference.grid.origin;
    let (was, now) = (reference.quantile(0.5), current.quantile(0.5));
    let (median_was, median_now) = (was + origin, now + origin);
    let width = |side: &Numeric, tail: f64| side.quantile(1.0 - tail) - side.quantile(tail);
    let reach = |side: &Numeric| side.quantile(0.9).abs() + side.quantile(0.1).abs();
    let [stretch, inner_stretch] =
        [0.1, 0.25].map(|tail| width(current, tail) / width(reference, tail));
    let growth = reach(current) / reach(reference);
    let deviations = (now - was) / width(reference, 0.1) * INTERDECILE;
    let notable = |factor: f64| factor.is_normal() && factor.ln().abs() > 0.15;
    let shifted = |least: f64| {
        (deviations.is_normal() && deviations.abs() >= least).then_some(Reason::Shifted {
            deviations,
            median_was,
            median_now,
        })
    };
    let scaled = |factor, handicap| Account {
        factor,
        offset: 0.0,
        handicap,
        reasons: vec![Reason::Scaled {
            factor,
            median_was,
            median_now,
        }],
    };

    let mut accounts = Vec::new();
    if let Some(shifted) = shifted(0.15) {
        accounts.push(Account {
            factor: 1.0,
            offset: now - was,
            handicap: 0.0,
            reasons: vec![shifted],
        });
    }
    if origin == 0.0 && growth.is_normal() {
        // A shift that lands just on the mirror image would be a coincidence.
        let mirrored = deviations.abs() > 1.0 && (now + was).abs() < 0.1 * was.abs();
        accounts.push(scaled(-growth, if mirrored { -1.0 } else { 1.0 }));
        accounts.extend(notable(growth).then(|| scaled(growth, 0.0)));
    }
    if notable(stretch)
        && (inner_stretch.is_nan() || (0.5..2.0).contains(&(inner_stretch / stretch)))
    {
        let reasons = shifted(0.5)
            .into_iter()
            .chain([Reason::Spread { factor: stretch }])
            .collect();
        accounts.push(Account {
            factor: stretch,
            offset: now - was * stretch,
            handicap: 1.0,
            reasons,
        });
    }
    accounts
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
        (share(current.below(image - blur)) - rank)
            .max(rank - share(current.at_most(image + blur)))
            .max(0.0)
    };
    RANKS.into_iter().map(miss).fold(0.0, f64::max)
}
