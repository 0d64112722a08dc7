//! Time zones by name, as Trino, Java and `date` print them.

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Abbreviations with one meaning in common use, and their minutes ahead of UTC.
const ABBREVIATIONS: [(&str, i64); 28] = [
    ("EST", -300),
    ("EDT", -240),
    ("CDT", -300),
    ("MST", -420),
    ("MDT", -360),
    ("PST", -480),
    ("PDT", -420),
    ("AKST", -540),
    ("AKDT", -480),
    ("HST", -600),
    ("BRT", -180),
    ("WET", 0),
    ("WEST", 60),
    ("BST", 60),
    ("CET", 60),
    ("CEST", 120),
    ("EET", 120),
    ("EEST", 180),
    ("MSK", 180),
    ("SAST", 120),
    ("SGT", 480),
    ("HKT", 480),
    ("JST", 540),
    ("KST", 540),
    ("AEST", 600),
    ("AEDT", 660),
    ("NZST", 720),
    ("NZDT", 780),
];

pub(super) enum Zone {
    /// Microseconds ahead of UTC.
    Fixed(i64),
    Named(TimeZone),
    /// A name that this machine does not know, or an abbreviation with several meanings.
    Unclear,
}

impl Zone {
    /// `None` for text that is not shaped like a zone's name.
    pub fn named(name: &[u8]) -> Option<Self> {
        let name = str::from_utf8(name).ok()?.trim_matches(['[', ']']);
        let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"/_+-".contains(&byte);
        if !name.starts_with(|c: char| c.is_ascii_uppercase()) || !name.bytes().all(is_name) {
            return None;
        }
        if let Some((_, minutes)) = ABBREVIATIONS.iter().find(|(known, _)| *known == name) {
            return Some(Self::Fixed(minutes * 60_000_000));
        }
        let is_abbreviation =
            (3..=5).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_uppercase());
        match TimeZone::get(name) {
            Ok(zone) => Some(Self::Named(zone)),
            Err(_) => (name.contains('/') || is_abbreviation).then_some(Self::Unclear),
        }
    }

    /// The microseconds since 1970 of a time on this zone's clocks. An unclear zone counts as UTC.
    pub fn instant(&self, local: i64) -> Option<i64> {
        match self {
            Self::Fixed(ahead) => Some(local - ahead),
            Self::Named(zone) => {
                let clock = TimeZone::UTC.to_datetime(Timestamp::from_microsecond(local).ok()?);
                Some(zone.to_timestamp(clock).ok()?.as_microsecond())
            }
            Self::Unclear => Some(local),
        }
    }
}
