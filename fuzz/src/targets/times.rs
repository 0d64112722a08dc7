//! A time that both jiff and the readers accept is the same instant in both.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::rfc2822;
use jiff::tz::TimeZone;

use crate::table::table;

pub fn run(input: &[u8]) {
    let Ok(cell) = str::from_utf8(input) else {
        return;
    };
    let file = format!("{{\"t\":{}}}", serde_json::Value::from(cell));
    let Some(found) = table("", file.as_bytes())
        .timeline("t")
        .ok()
        .and_then(|timeline| timeline.oldest)
    else {
        return;
    };
    let in_utc = || {
        cell.parse::<DateTime>()
            .and_then(|time| TimeZone::UTC.to_timestamp(time))
    };
    let in_mail = || rfc2822::parse(cell).map(|time| time.timestamp());
    let Ok(expected) = cell
        .parse::<Timestamp>()
        .or_else(|_| {
            cell.parse::<jiff::ZonedDateTime>()
                .map(|time| time.timestamp())
        })
        .or_else(|_| in_utc())
        .or_else(|_| in_mail())
    else {
        return;
    };
    // jiff has no leap seconds, and the two pivot a year of two digits differently.
    let comparable = cell
        .as_bytes()
        .windows(4)
        .any(|year| matches!(year, [b'1'..=b'8', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9']));
    if comparable
        && cell.parse::<f64>().is_err()
        && (0..4_000_000_000).contains(&expected.as_second())
    {
        let slack = if cell.contains("60") { 1_000_000 } else { 0 };
        assert!(
            found.as_microsecond().abs_diff(expected.as_microsecond()) <= slack,
            "{cell}: {found}, not {expected}"
        );
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let cells = [
        "2024-01-05T10:20:30.123456+05:30[Asia/Kolkata]",
        "2024-01-05 10:20",
        "20240105T102030Z",
        "Fri, 5 Jan 2024 10:20:30 -0800",
        "January 5th, 2024 at 3:04 PM",
        "31.12.24",
        "1704450030",
    ];
    cells.map(Vec::from).into()
}
