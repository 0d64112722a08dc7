//! The rule in the textbooks, for teams bound to it: PSI above the threshold, or KS p below 0.05.

use super::{ColumnComparison, Reason};

const SIGNIFICANCE: f64 = 0.05;

pub fn reasons(measured: &ColumnComparison, threshold: f64) -> Vec<Reason> {
    let psi = measured
        .psi
        .filter(|&psi| psi > threshold)
        .map(|psi| Reason::Psi { psi, threshold });
    let ks = measured
        .ks_statistic
        .zip(measured.ks_p_value)
        .filter(|&(_, p_value)| p_value < SIGNIFICANCE);
    psi.into_iter()
        .chain(ks.map(|(statistic, p_value)| Reason::Ks { statistic, p_value }))
        .collect()
}
