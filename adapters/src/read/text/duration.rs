//! Durations as pandas, PostgreSQL and ISO 8601 write them.

const DAY: f64 = 86_400.0;

/// The seconds in `2 days 02:01:17`, `52:46:47.5` or `P2DT2H1M17S`.
pub(super) fn duration(cell: &[u8]) -> Option<f64> {
    if !matches!(cell.first()?, b'0'..=b'9' | b'-' | b'P') {
        return None;
    }
    let text = str::from_utf8(cell).ok()?;
    if let Some(parts) = text.strip_prefix('P') {
        return iso(parts);
    }
    let Some((days, rest)) = text.split_once(" day") else {
        return clock(text);
    };
    let rest = rest.trim_start_matches(['s', ',', ' ']);
    let seconds = if rest.is_empty() { 0.0 } else { clock(rest)? };
    Some(days.parse::<i64>().ok()? as f64 * DAY + seconds)
}

fn clock(text: &str) -> Option<f64> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let (hours, rest) = text.trim_start_matches(['+', '-']).split_once(':')?;
    let (minutes, seconds) = rest
        .split_once(':')
        .filter(|(minutes, _)| minutes.len() == 2)?;
    let minutes = minutes.parse::<u8>().ok().filter(|&minutes| minutes < 60)?;
    let seconds = seconds
        .parse::<f64>()
        .ok()
        .filter(|seconds| (0.0..60.0).contains(seconds))?;
    let minutes = f64::from(hours.parse::<u32>().ok()?) * 60.0 + f64::from(minutes);
    Some(sign * (minutes * 60.0 + seconds))
}

/// What follows the `P`. Months and years have no fixed length, so they are no duration here.
fn iso(parts: &str) -> Option<f64> {
    let (days, mut rest) = parts.split_once('T').filter(|(_, time)| !time.is_empty())?;
    let mut seconds = match days {
        "" => 0.0,
        _ => days.strip_suffix('D')?.parse::<f64>().ok()? * DAY,
    };
    for (letter, unit) in [('H', 3600.0), ('M', 60.0), ('S', 1.0)] {
        if let Some((count, after)) = rest.split_once(letter) {
            seconds += count.parse::<f64>().ok()? * unit;
            rest = after;
        }
    }
    (rest.is_empty() && seconds.is_finite()).then_some(seconds)
}
