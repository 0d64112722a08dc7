//! Numeric columns: exact counts, and a KS statistic that survives awkward distributions.

use std::sync::Arc;

use arrow_array::{Float32Array, Int64Array};
use dataforge_adapters::{Grid, Numeric};
use rand::RngExt;

use crate::support::*;

fn exact_ks<T: PartialOrd + Copy>(a: &[T], b: &[T]) -> f64 {
    let step = |side: &[T], sign: f64| {
        side.iter()
            .map(|&x| (x, sign / side.len() as f64))
            .collect::<Vec<_>>()
    };
    let mut steps = [step(a, 1.0), step(b, -1.0)].concat();
    steps.sort_by(|a, b| a.0.partial_cmp(&b.0).unwrap());
    let (mut gap, mut widest) = (0.0, 0.0_f64);
    for ties in steps.chunk_by(|a, b| a.0 == b.0) {
        gap += ties.iter().map(|step| step.1).sum::<f64>();
        widest = widest.max(gap.abs());
    }
    widest
}

fn ks(reference: &[f64], current: &[f64]) -> f64 {
    let (reference, current) = sides(floats(reference.to_vec()), floats(current.to_vec()));
    numeric(&reference, "x").ks(numeric(&current, "x"))
}

#[test]
fn ks_is_within_two_thousandths_on_columns_that_break_sketches() {
    type Shape = fn(f64) -> f64;
    let shapes: [(&str, Shape); 9] = [
        ("normal", |z| z),
        ("epoch times", |z| (1.7e9 + z * 1e5).round()),
        ("narrow", |z| 1e9 + z * 1e-3),
        ("tiny", |z| z * 1e-15),
        ("enormous", |z| z * 3e307),
        ("sentinel", |z| if z < 0.13 { -999.0 } else { z }),
        (
            "two clusters",
            |z| if z < 0.0 { z * 1e-6 } else { 1e12 + z },
        ),
        ("heavy tail", |z| (8.0 * z).exp()),
        ("counts", |z| (z * 3.0).round()),
    ];
    for (name, shape) in shapes {
        let mut reference: Vec<f64> = normals(1, 40_000).into_iter().map(shape).collect();
        let current: Vec<f64> = normals(2, 20_000)
            .into_iter()
            .map(|z| shape(z + 0.3))
            .collect();
        let exact = exact_ks(&reference, &current);
        for order in ["shuffled", "sorted"] {
            let found = ks(&reference, &current);
            assert!(
                (found - exact).abs() < 0.002,
                "{name}, {order}: {found} against {exact}"
            );
            reference.sort_by(f64::total_cmp);
        }
    }
}

#[test]
fn integers_beyond_two_to_the_53_keep_their_last_digits() {
    let mut rng = rng(3);
    let mut side = |from: i64| {
        (0..5000)
            .map(|_| (1 << 60) + rng.random_range(from..100))
            .collect::<Vec<i64>>()
    };
    let (reference, current) = (side(0), side(30));
    let exact = exact_ks(&reference, &current);
    let csv = |side: &[i64]| {
        side.iter()
            .fold("x".to_owned(), |text, x| format!("{text}\n{x}"))
    };
    let text = profiles(csv(&reference), csv(&current));
    let typed = sides(
        Arc::new(Int64Array::from(reference)),
        Arc::new(Int64Array::from(current)),
    );
    for (reference, current) in [typed, text] {
        assert!((numeric(&reference, "x").ks(numeric(&current, "x")) - exact).abs() < 1e-9);
    }
}

#[test]
fn nulls_and_nan_are_missing_and_infinities_are_counted_apart() {
    let reference = [
        Some(1.0),
        Some(2.0),
        Some(f64::INFINITY),
        Some(f64::NEG_INFINITY),
        Some(f64::NAN),
        None,
    ];
    let (reference, current) = sides(floats(reference), floats([f64::NAN; 4]));
    let counts = numeric(&reference, "x");
    assert_eq!(outline(&reference), ["x numeric 2"]);
    assert_eq!(
        (
            counts.finite(),
            counts.negative_infinite,
            counts.positive_infinite
        ),
        (2, 1, 1)
    );
    assert_eq!((counts.min, counts.max, counts.at_most(1.0)), (1.0, 2.0, 2));
    assert_eq!(outline(&current), ["x empty 4"]);
}

#[test]
fn a_tied_value_has_a_bucket_of_its_own_on_both_sides() {
    let inflated = |seed| {
        normals(seed, 30_000)
            .into_iter()
            .map(|z| (z - 1.28).max(0.0))
            .collect::<Vec<_>>()
    };
    let (reference, current) = sides(floats(inflated(1)), floats(inflated(2)));
    for (profile, seed) in [(&reference, 1), (&current, 2)] {
        let zeros = inflated(seed).iter().filter(|&&x| x == 0.0).count() as u64;
        assert_eq!(
            numeric(profile, "x").heavy(0.02).collect::<Vec<_>>(),
            [(0.0, zeros)]
        );
    }
}

#[test]
fn a_new_point_mass_is_exact_even_when_it_starts_late_in_the_file() {
    for stuck in [0.123_456, -9999.0] {
        let current = normals(2, 39_000).into_iter().chain([stuck; 1000]);
        let (reference, current) = sides(floats(normals(1, 20_000)), floats(current));
        assert_eq!(
            numeric(&current, "x").heavy(0.02).collect::<Vec<_>>(),
            [(stuck, 1000)]
        );
        assert!(numeric(&reference, "x").equal(stuck) <= 36);
    }
}

#[test]
fn a_side_beyond_the_grid_keeps_its_own_shape() {
    let side = |seed, scale: f64| {
        floats(
            normals(seed, 20_000)
                .into_iter()
                .map(move |z| (10.0 + z) * scale),
        )
    };
    let (reference, current) = sides(side(1, 1.0), side(2, 100.0));
    let (reference, current) = (numeric(&reference, "x"), numeric(&current, "x"));
    assert!((current.quantile(0.5) / reference.quantile(0.5) - 100.0).abs() < 1.0);
    assert_eq!(current.outside(reference), (0, 20_000));
}

#[test]
fn values_outside_the_fences_are_counted_exactly() {
    let (reference, current) = sides(
        floats((0..=100).map(f64::from)),
        floats([-25.0, -24.5, 50.0, 124.5, 125.0, 1e9]),
    );
    assert_eq!(numeric(&reference, "x").fences(), (-24.5, 124.5));
    assert_eq!(
        numeric(&current, "x").outside(numeric(&reference, "x")),
        (1, 2)
    );
}

#[test]
fn rounding_error_does_not_move_a_repeated_value() {
    let levels = || (0..6000).map(|i| f64::from(i % 6) / 10.0);
    let mut rng = rng(1);
    let reference: Vec<f64> = levels().collect();
    assert_eq!(
        ks(&reference, &levels().map(|x| x + 1e-9).collect::<Vec<_>>()),
        0.0
    );
    assert_eq!(
        ks(
            &reference,
            &levels()
                .map(|x| x + rng.random_range(-1e-9..1e-9))
                .collect::<Vec<_>>()
        ),
        0.0
    );
    assert!(ks(&reference, &levels().map(|x| x + 0.01).collect::<Vec<_>>()) > 0.16);

    let (doubles, singles) = sides(
        floats(levels()),
        Arc::new(levels().map(|x| x as f32).collect::<Float32Array>()),
    );
    assert_eq!(numeric(&doubles, "x").ks(numeric(&singles, "x")), 0.0);
}

#[test]
fn constants_differ_only_when_their_values_do() {
    assert_eq!(ks(&[5.0; 100], &[5.0; 100]), 0.0);
    assert_eq!(ks(&[5.0; 100], &[6.0; 100]), 1.0);
    assert_eq!(ks(&[1.7e9; 100], &[1.7e9 + 1.0; 100]), 1.0);
    assert_eq!(ks(&[1e-15; 100], &[2e-15; 100]), 1.0);
    assert_eq!(ks(&[0.0; 100], &[-0.0; 100]), 0.0);
}

#[test]
fn counts_made_elsewhere_on_a_grid_equal_those_made_here() {
    let values = normals(1, 3000);
    let grid = Grid::from_sample(values.iter().copied());
    let bounds = grid.lower_bounds();
    let mut counts = vec![0; grid.buckets()];
    values
        .iter()
        .for_each(|x| counts[bounds.partition_point(|bound| bound <= x)] += 1);
    let (min, max) = (grid.edges[0], grid.edges[grid.edges.len() - 1]);
    let assembled = Numeric {
        grid,
        counts,
        negative_infinite: 0,
        positive_infinite: 0,
        min,
        max,
    };
    assert_eq!(
        &assembled,
        numeric(&profile(parquet(&batch([("x", floats(values))]))), "x")
    );
}
