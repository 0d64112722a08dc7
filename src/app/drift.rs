//! Compares two sources. It needs no catalog and keeps no state.

use std::sync::Arc;

use anyhow::{Result, bail};
use dataforge_adapters::{Column, Profile, Request, Sampling, Source, TimeRange, Values};
use serde::Serialize;

use crate::domain::text;
use crate::monitor::drift::rows::{self, Rows, Strata};
use crate::monitor::drift::{self, Comparison, Rule};

/// The rows sampled of a side: enough to judge a segment that holds one row in 400.
const SAMPLED: usize = 8192;
/// With a time column, the reference is cut into windows, each of which needs rows of its own; and
/// a move must stand out from theirs.
const SAMPLED_OVER_TIME: [usize; 2] = [65_536, 16_384];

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
        let reference = self.reference.profile.by_name();
        let current = self.current.profile.by_name();
        move |name| [reference(name), current(name)]
    }
}

/// What to compare, beyond the two sources.
#[derive(Default)]
pub struct Options {
    pub time_column: Option<String>,
    /// Columns that are always searched for segments.
    pub segments: Vec<String>,
    pub rule: Rule,
    /// Count the current data by period too, as a chart needs it.
    pub is_charted: bool,
}

/// One source, counted and sampled.
struct Counted<'a> {
    source: &'a Source,
    request: Request,
    profile: Arc<Profile>,
    rows: Rows,
}

pub async fn run(reference: &Source, current: &Source, options: &Options) -> Result<Report> {
    let whole = Request {
        time_column: options.time_column.clone(),
        ..Request::default()
    };
    let mut before = Counted::read(reference, whole.clone(), options).await?;
    for name in &options.segments {
        before.require_segments(name)?;
    }
    let mut after = Counted::read(current, before.against(None), options).await?;
    let mut window = None;
    // Where the data cannot be read again, the rule allows for its incomplete day.
    if let Some(range) = drift::complete_window(&before.profile, &after.profile)
        && current.can_be_read_again()
    {
        let all_rows = after.profile.rows;
        after = Counted::read(current, before.against(Some(range)), options).await?;
        window = Some(Window {
            range,
            rows_left_out: all_rows.saturating_sub(after.profile.rows),
        });
    }
    let can_read_again = reference.can_be_read_again() && current.can_be_read_again();
    let last_week = drift::last_week(&before.profile, &after.profile).filter(|_| can_read_again);
    if last_week.is_some() {
        let by_hour = Request {
            range: last_week,
            ..whole
        };
        before = Counted::read(reference, by_hour, options).await?;
        after = Counted::read(current, before.against(None), options).await?;
    }

    let mut comparison = drift::compare(&before.profile, &after.profile, &options.rule);
    rows::inspect(
        &mut comparison,
        &before.rows,
        &after.rows,
        &options.segments,
    );
    for key in options.segments.iter().map(|name| name.trim()) {
        let is_thin = |side: &Counted| Strata::is_thin(&side.profile, &side.rows, key);
        if can_read_again
            && (is_thin(&before) || is_thin(&after))
            && let Some(reference) = before.strata(key).await?
            && let Some(current) = after.strata(key).await?
        {
            rows::inspect_strata(&mut comparison, &reference, &current, key);
        }
    }
    Ok(Report {
        comparison,
        reference: before.into_side(),
        current: after.into_side(),
        window,
        reference_window: last_week,
    })
}

impl<'a> Counted<'a> {
    async fn read(source: &'a Source, request: Request, options: &Options) -> Result<Self> {
        let sampling = Sampling {
            limit: match request.time_column {
                Some(_) => SAMPLED_OVER_TIME[usize::from(request.against.is_some())],
                None => SAMPLED,
            },
            replaces_history: request.against.is_some() && !options.is_charted,
            ..Sampling::default()
        };
        let (profile, sample) = source.profile_with_sample(&request, &sampling).await?;
        Ok(Self {
            source,
            request,
            rows: Rows::new(sample, profile.periods.as_ref()),
            profile: Arc::new(profile),
        })
    }

    /// The request for another source's rows in `range`, counted against these.
    fn against(&self, range: Option<TimeRange>) -> Request {
        Request {
            against: Some(self.profile.clone()),
            range,
            ..self.request.clone()
        }
    }

    fn require_segments(&self, name: &str) -> Result<()> {
        let shown = text::code(name);
        match self
            .profile
            .column(name.trim())
            .map(|column| &column.values)
        {
            Some(Values::Numeric(_) | Values::Categorical(_)) => Ok(()),
            Some(_) => bail!(
                "--segment {shown} must hold labels or numbers in {}",
                self.source
            ),
            None => {
                let names = self
                    .profile
                    .columns
                    .iter()
                    .map(|column| text::code(&column.name));
                let names = text::list(names, 50);
                bail!(
                    "--segment {shown} is no column of {}, which has {names}",
                    self.source
                )
            }
        }
    }

    /// Reads every row again, and keeps those of each segment of `key`.
    async fn strata(&self, key: &str) -> Result<Option<Rows>> {
        let Some(mut strata) = Strata::new(&self.profile, key) else {
            return Ok(None);
        };
        let columns = strata.columns();
        let gather = |batch| strata.add(&batch);
        self.source.stream(&self.request, &columns, gather).await?;
        Ok(Some(strata.finish()))
    }

    fn into_side(self) -> Side {
        Side {
            source: self.source.to_string(),
            rows: self.profile.rows,
            left_out: self.profile.left_out.notes.clone(),
            profile: self.profile,
        }
    }
}
