//! Compares two sources. It needs no catalog and keeps no state.

use std::sync::Arc;

use anyhow::Result;
use dataforge_adapters::{Column, Profile, Request, Source, TimeRange};
use serde::Serialize;

use crate::monitor::drift::{self, Comparison, Rule};

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub comparison: Comparison,
    pub reference: Side,
    pub current: Side,
    /// Set when the current data was cut down to whole days.
    pub window: Option<Window>,
    /// Set when only the reference's last week was used, to judge part of a day by the hour.
    pub reference_window: Option<TimeRange>,
}

#[derive(Serialize)]
pub struct Side {
    pub source: String,
    pub rows: u64,
    /// The files and lines that were not counted, in words.
    pub left_out: Vec<String>,
    #[serde(skip)]
    pub profile: Arc<Profile>,
}

#[derive(Serialize)]
pub struct Window {
    #[serde(flatten)]
    pub range: TimeRange,
    pub rows_left_out: u64,
}

impl Report {
    /// Finds a column's counts in the reference and in the current data.
    pub fn sides<'a>(&'a self) -> impl Fn(&str) -> [Option<&'a Column>; 2] {
        let (reference, current) = (
            self.reference.profile.by_name(),
            self.current.profile.by_name(),
        );
        move |name| [reference(name), current(name)]
    }
}

pub async fn run(
    reference: &Source,
    current: &Source,
    time_column: Option<String>,
    rule: &Rule,
) -> Result<Report> {
    let request = Request {
        time_column,
        ..Request::default()
    };
    let mut before = Arc::new(reference.profile(&request).await?);
    let against = |before: &Arc<Profile>| Request {
        against: Some(before.clone()),
        ..request.clone()
    };
    let mut after = current.profile(&against(&before)).await?;
    let mut window = None;
    // Where the data cannot be read again, the rule allows for its incomplete day.
    if let Some(range) = drift::complete_window(&before, &after)
        && current.can_be_read_again()
    {
        let whole_days = current
            .profile(&Request {
                range: Some(range),
                ..against(&before)
            })
            .await?;
        window = Some(Window {
            range,
            rows_left_out: after.rows.saturating_sub(whole_days.rows),
        });
        after = whole_days;
    }
    let last_week = drift::last_week(&before, &after)
        .filter(|_| reference.can_be_read_again() && current.can_be_read_again());
    if last_week.is_some() {
        let by_hour = Request {
            range: last_week,
            ..request.clone()
        };
        before = Arc::new(reference.profile(&by_hour).await?);
        after = current.profile(&against(&before)).await?;
    }
    let side = |source: &Source, profile: Arc<Profile>| Side {
        source: source.to_string(),
        rows: profile.rows,
        left_out: profile.left_out.notes.clone(),
        profile,
    };
    let comparison = drift::compare(&before, &after, rule);
    Ok(Report {
        comparison,
        reference: side(reference, before),
        current: side(current, Arc::new(after)),
        window,
        reference_window: last_week,
    })
}
