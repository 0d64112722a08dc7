//! Numbers as they appear in a sentence.

/// "31%", "0.2%", "<0.1%". Only none is "0%" and only all is "100%".
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        ..=0.0 => "0%".into(),
        ..0.05 => "<0.1%".into(),
        100.0.. => "100%".into(),
        99.95.. => ">99.9%".into(),
        points @ (..9.95 | 99.0..) => format!("{}%", (points * 10.0).round() / 10.0),
        points => format!("{points:.0}%"),
    }
}

/// A value to about `digits` significant digits. The whole part is never rounded away.
pub fn number(value: f64, digits: usize) -> String {
    let size = value.abs();
    if size == 0.0 || !size.is_finite() {
        return format!("{}", value + 0.0);
    }
    let rounded = |decimals: usize| format!("{value:.decimals$e}").parse().unwrap_or(value);
    if !(1e-4..1e19).contains(&size) {
        return format!("{:e}", rounded(digits - 1));
    }
    let whole_digits = size.log10().floor().max(0.0) as usize + 1;
    rounded(digits.max(whole_digits) - 1).to_string()
}

/// Two values, with as many digits as it takes to tell them apart.
pub fn contrast(a: f64, b: f64) -> (String, String) {
    let digits = (3..17)
        .find(|&digits| number(a, digits) != number(b, digits))
        .unwrap_or(3);
    (number(a, digits), number(b, digits))
}

/// A count with its thousands marked.
pub fn count(value: u64) -> String {
    match value {
        ..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_never_round_to_none_or_all() {
        let shown = [0.0, 1e-5, 0.002, 0.05, 0.314, 0.996, 0.99999, 1.0].map(percent);
        assert_eq!(
            shown,
            [
                "0%", "<0.1%", "0.2%", "5%", "31%", "99.6%", ">99.9%", "100%"
            ]
        );
    }

    #[test]
    fn numbers_keep_what_tells_them_apart() {
        let shown = [-0.0, 0.012345, 99999.4, 1.2345e-15, 3e200].map(|value| number(value, 3));
        assert_eq!(shown, ["0", "0.0123", "99999", "1.23e-15", "3e200"]);
        assert_eq!(
            contrast(1e9 + 0.001, 1e9 + 0.004),
            ("1000000000.001".into(), "1000000000.004".into())
        );
        assert_eq!(count(1_002_030), "1,002,030");
    }
}
