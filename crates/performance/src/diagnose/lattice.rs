//! Looks for an exact `a * x + b` that puts numbers back on values that the reference held.
//! A change of unit leaves one, and nothing else does.

use crate::model::bins::NumberBins;

/// How many of the commonest current values test a map, and how many suggest maps.
const PROBES: usize = 32;
const ANCHORS: usize = 3;
/// How many of the reference's commonest values an anchor may have been.
const ORIGINS: usize = 256;
const PAIRED_ORIGINS: usize = 20;
const MOST_MAPS: usize = 2;

#[derive(Clone, Copy)]
pub struct Map {
    pub scale: f64,
    offset: f64,
}

impl Map {
    pub fn apply(self, value: f64) -> f64 {
        self.scale * value + self.offset
    }

    fn through(scale: f64, value: f64, origin: f64) -> Self {
        let offset = origin - scale * value;
        Self { scale, offset }
    }

    /// Whether two maps send these values to the same places.
    fn agrees(self, other: Self, probes: &[(f64, f64)], tolerance: f64) -> bool {
        let gap = |&(value, _): &(f64, f64)| (self.apply(value) - other.apply(value)).abs();
        probes.iter().map(gap).all(|gap| gap <= tolerance)
    }
}

/// The likeliest maps, best first. `values` are distinct, each with its rows.
pub fn maps(bins: &NumberBins, mut values: Vec<(f64, f64)>) -> Vec<Map> {
    let known_share: f32 = bins.known.iter().map(|&(_, share)| share).sum();
    // It takes two distinct values to fix a map, and repeated values in the reference to test it.
    if values.len() < 2 || known_share < 0.3 {
        return Vec::new();
    }
    values.sort_by(|a, b| b.1.total_cmp(&a.1));
    let probes = &values[..values.len().min(PROBES)];
    let tolerance = 2e-6 * (bins.range[1] - bins.range[0]);
    let rows: f64 = probes.iter().map(|&(_, rows)| rows).sum();
    let likelihood = |map: Map| {
        let mut missed = 0.0;
        let mut sum = 0.0;
        for &(value, count) in probes {
            let share = bins.share_near(map.apply(value), tolerance);
            missed += if share.is_none() { count } else { 0.0 };
            if missed > 0.15 * rows {
                return None;
            }
            sum += count * share.unwrap_or(1e-6).ln();
        }
        Some((sum, map))
    };
    // A map that squeezed all the values into one known value would seem a perfect fit.
    let [least, most] = [f64::min, f64::max]
        .map(|pick| probes.iter().map(|&(value, _)| value).fold(f64::NAN, pick));
    let keeps_apart =
        |map: &Map| map.scale.is_finite() && map.scale.abs() * (most - least) > 1e3 * tolerance;
    let maps = suggestions(bins, probes).into_iter().filter(keeps_apart);
    let mut found: Vec<(f64, Map)> = maps.filter_map(likelihood).collect();
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut maps = vec![Map::through(1.0, 0.0, 0.0)];
    // A map is kept only if it is likelier than leaving the values alone.
    let least = likelihood(maps[0]).map_or(f64::NEG_INFINITY, |(sum, _)| sum);
    for (_, map) in found.into_iter().take_while(|&(sum, _)| sum > least) {
        if maps.len() <= MOST_MAPS && !maps.iter().any(|&kept| kept.agrees(map, probes, tolerance))
        {
            maps.push(map);
        }
    }
    maps.split_off(1)
}

/// Maps that send one or two of the commonest current values to common known ones.
fn suggestions(bins: &NumberBins, probes: &[(f64, f64)]) -> Vec<Map> {
    let mut origins = bins.known.clone();
    origins.sort_by(|a, b| b.1.total_cmp(&a.1));
    let origins = |count: usize| origins.iter().take(count).map(|&(value, _)| value);
    let anchors = &probes[..probes.len().min(ANCHORS)];
    let mut maps = Vec::new();
    for (index, &(anchor, _)) in anchors.iter().enumerate() {
        for origin in origins(ORIGINS) {
            let scales = [origin / anchor, 1.0, -1.0];
            maps.extend(scales.map(|scale| Map::through(scale, anchor, origin)));
        }
        for &(other, _) in &anchors[..index] {
            for origin in origins(PAIRED_ORIGINS) {
                let scale = |other_origin: f64| (origin - other_origin) / (anchor - other);
                let scales = origins(PAIRED_ORIGINS).map(scale);
                maps.extend(scales.map(|scale| Map::through(scale, anchor, origin)));
            }
        }
    }
    maps
}
