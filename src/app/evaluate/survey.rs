//! Finds out whether a source has changed and when its rows happened, reading as little as it can.

use std::sync::Arc;

use dataforge_adapters::{Error, FileTimes, Source, Survey};
use jiff::{SignedDuration, Timestamp};

use super::replay_cache::Frozen;
use crate::{
    domain::{text, time::Day},
    monitor::observed::Arrivals,
};

/// A server that cannot say whether a table has changed is asked about past days this often.
/// In between, it is asked only about the newest day.
const PAST_DAYS_INTERVAL: SignedDuration = SignedDuration::from_hours(1);

/// [`Arrivals`], with a digest of the source's version and settings if it has a version.
pub type Stamped = (Option<String>, Arrivals);

#[derive(Clone)]
pub struct Surveyed {
    pub version: Option<String>,
    /// `None` when the known ones still hold.
    pub arrivals: Option<Stamped>,
    pub files: Option<Arc<FileTimes>>,
}

impl Surveyed {
    /// For a source without a time column.
    pub fn of_version(version: Option<String>) -> Self {
        Self {
            version,
            arrivals: None,
            files: None,
        }
    }
}

pub struct Surveyor<'a> {
    pub source: &'a Source,
    pub time_column: &'a str,
    pub files: Option<Arc<FileTimes>>,
    pub frozen: Option<Frozen>,
    pub now: Timestamp,
}

impl Surveyor<'_> {
    pub async fn survey(self, known: Option<Stamped>) -> Result<Surveyed, Error> {
        let origin = text::digest(&format!("{} {}", self.source, self.time_column), 24);
        let (known_stamp, known) = known.filter(|(_, known)| known.origin == origin).unzip();
        let frozen = match &self.frozen {
            Some(frozen) => Some(frozen.get_or_try_init(|| self.read_once()).await?),
            None => None,
        };
        let version = match frozen {
            Some((version, _)) => version.clone(),
            None => self.source.version().await,
        };
        let stamp = version.as_ref().map(|version| text::digest(version, 24));
        let is_current = |known: &Arrivals| known.outdated_at.is_none_or(|at| self.now < at);
        let is_unchanged = stamp.is_some() && known_stamp.flatten() == stamp;
        let survey = match frozen {
            _ if is_unchanged && known.as_ref().is_some_and(is_current) => None,
            Some((_, survey)) => Some(survey.clone()),
            None => self.read_changes(known.as_ref(), version.is_some()).await?,
        };
        let newest = frozen.map(|(_, survey)| survey).or(survey.as_ref());
        let files = newest.and_then(|survey| survey.files.clone());
        let arrivals = survey.map(|survey| {
            let mut arrivals = Arrivals::new(&survey.timeline, self.now);
            if let Some(known) = &known {
                if let Some(since) = survey.since {
                    arrivals.continue_from(known, Day::of(since));
                }
                // A server without versions is read by the clock, which is no sign of a change.
                let is_rewritten = !is_unchanged
                    && arrivals.rows <= known.rows
                    && (stamp.is_some() || survey.since.is_none());
                arrivals.changes = known.changes + u64::from(!is_unchanged);
                arrivals.rewrites = known.rewrites + u64::from(is_rewritten);
            }
            arrivals.origin = origin;
            arrivals.read_at = stamp.is_none().then_some(self.now);
            (stamp, arrivals)
        });
        Ok(Surveyed {
            version,
            arrivals,
            files,
        })
    }

    async fn read_once(&self) -> Result<(Option<String>, Survey), Error> {
        Ok((self.source.version().await, self.read(None).await?))
    }

    async fn read(&self, since: Option<Day>) -> Result<Survey, Error> {
        let since = since.map(Day::start);
        self.source
            .survey(self.time_column, since, self.files.clone())
            .await
    }

    /// `None` if nothing is new.
    async fn read_changes(
        &self,
        known: Option<&Arrivals>,
        has_version: bool,
    ) -> Result<Option<Survey>, Error> {
        let last_day = known.and_then(|known| Some((known, known.days.last()?.0)));
        let Some((known, last_day)) = last_day.filter(|(_, day)| day.start() <= self.now) else {
            return self.read(None).await.map(Some);
        };
        let rows_since =
            |survey: &Survey, day| Arrivals::new(&survey.timeline, self.now).rows_since(day);
        let age = known.read_at.map(|at| self.now.duration_since(at).abs());
        if !has_version && age.is_some_and(|age| age < PAST_DAYS_INTERVAL) {
            let newest = self.read(Some(last_day)).await?;
            if newest.since.is_none() {
                return Ok(Some(newest));
            }
            if rows_since(&newest, last_day) == known.rows_since(last_day) {
                return Ok(None);
            }
        }
        let since = last_day + -Arrivals::LATE_DAYS;
        let recent = self.read(Some(since)).await?;
        // Rows that are gone may be all the rows.
        if recent.since.is_some() && rows_since(&recent, since) < known.rows_since(since) {
            return self.read(None).await.map(Some);
        }
        Ok(Some(recent))
    }
}
