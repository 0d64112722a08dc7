//! Reads the operations and profiles that the checks need, in batches for many subjects.
//!
//! Each pass reads a bounded number of long histories, and later passes read the rest.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};

use super::subject_run::SubjectRun;
use crate::{
    app::App,
    catalog::{self, Catalog},
    domain::{Activity, Summary, Urn, time::Day},
    monitor::{
        UnknownKind, UnknownReason,
        observed::{OperationPage, ProfileRuns, Profiled},
        plugin::{Need, SideRecord},
    },
    store::damaged_record,
};

/// Enough to tell how often a dataset is crawled, and to learn the cadence of any table that is
/// written at most once a day.
const OPERATIONS: usize = 20;
const DEEP_OPERATIONS: usize = 1000;
const DEEP_OPERATIONS_A_PASS: usize = 100;
/// For datasets that look late, or whose last write lies beyond the first page.
const URGENT_OPERATIONS_A_PASS: usize = 500;
const DEEP_PROFILES: usize = 35;
const DEEP_PROFILES_A_PASS: usize = 2000;
const DAILY_PROFILES: usize = 2;
const DAILY_PROFILES_SPAN: SignedDuration = SignedDuration::from_hours(30);
const NEW_PROFILES: usize = 4;
const NEW_PROFILES_SPAN: SignedDuration = SignedDuration::from_hours(3 * 24);
/// How many profiles of one column are in memory at once, each some hundreds of bytes.
const COLUMN_PROFILES_IN_HAND: usize = 30_000;
/// Taken for a dataset without a schema.
const USUAL_COLUMNS: usize = 50;

/// A dataset whose profiles have changed.
pub struct ProfileRead {
    dataset: Urn,
    newest: Timestamp,
    /// How many to read.
    limit: usize,
    columns: usize,
}

impl SubjectRun<'_> {
    fn needs(&self, is_wanted: impl Fn(&Need) -> bool) -> bool {
        self.tasks
            .iter()
            .any(|task| task.check.needs(&self.subject).iter().any(&is_wanted))
    }

    fn profiled_member(&self) -> Option<(&Urn, Timestamp)> {
        let newest = |urn| self.seen.activity.get(urn)?.as_ref().ok()?.last_profiled;
        self.subject
            .asset
            .members
            .iter()
            .find_map(|urn| Some((urn, newest(urn)?)))
    }
}

/// Reads the newest operations of every live dataset that a check needs them of, and brings each
/// history of writes up to date.
pub async fn operations(
    catalog: &dyn Catalog,
    runs: &mut [SubjectRun<'_>],
    now: Timestamp,
) -> Result<()> {
    let mut datasets = BTreeSet::new();
    for run in runs.iter() {
        for need in run
            .tasks
            .iter()
            .flat_map(|task| task.check.needs(&run.subject))
        {
            let asset = match need {
                Need::Operations(asset) => asset,
                Need::Writes | Need::Profiles => run.subject.asset,
            };
            let live = asset.snapshots().filter(|(urn, snapshot)| {
                urn.kind() == crate::domain::Kind::Dataset && snapshot.is_live()
            });
            datasets.extend(live.map(|(urn, _)| urn.clone()));
        }
    }
    let activity =
        Arc::new(catalog::activity(catalog, &Vec::from_iter(datasets), OPERATIONS).await?);

    let mut urgent = Vec::new();
    let mut others = Vec::new();
    for (index, run) in runs.iter_mut().enumerate() {
        run.seen.activity = activity.clone();
        if run.subject.asset.unreadable().is_none()
            && run.needs(|need| matches!(need, Need::Writes))
            && let Some((dataset, is_urgent)) = note_first_page(run, now)
        {
            let list = if is_urgent { &mut urgent } else { &mut others };
            list.push((run.seen.kept.writes.newest_operation(), dataset, index));
        }
    }
    urgent.sort();
    urgent.truncate(URGENT_OPERATIONS_A_PASS);
    others.sort();
    others.truncate(DEEP_OPERATIONS_A_PASS);
    for part in [urgent, others].concat().chunks(DEEP_OPERATIONS_A_PASS) {
        let indexes: HashMap<_, _> = part
            .iter()
            .map(|(_, dataset, index)| (dataset.clone(), *index))
            .collect();
        let datasets: Vec<_> = part.iter().map(|(_, dataset, _)| dataset.clone()).collect();
        for (dataset, answer) in catalog::activity(catalog, &datasets, DEEP_OPERATIONS).await? {
            let Some(seen) = indexes.get(&dataset).map(|index| &mut runs[*index].seen) else {
                continue;
            };
            let was_hidden = seen.writes_unread.take().is_some();
            match answer {
                Ok(activity) => seen
                    .kept
                    .writes
                    .note_operations(page(&activity, DEEP_OPERATIONS), now),
                Err(reason) => {
                    seen.writes_unread = was_hidden.then(|| UnknownReason::unreadable(&reason))
                }
            }
        }
    }
    Ok(())
}

/// Returns the dataset to read further back, if the page leaves a hole, and whether that is urgent.
fn note_first_page(run: &mut SubjectRun, now: Timestamp) -> Option<(Urn, bool)> {
    let subject = &run.subject;
    let seen = &mut run.seen;
    let pages = subject.asset.members.iter().filter_map(|urn| {
        Some((
            urn,
            page(seen.activity.get(urn)?.as_ref().ok()?, OPERATIONS),
        ))
    });
    let best = pages.max_by_key(|(_, page)| (page.last_write(now), page.operations.len()));
    let writes = &mut seen.kept.writes;
    if let Some((dataset, page)) = best.filter(|(_, page)| writes.needs_more_than(*page, now)) {
        let Some(last_write) = page.last_write(now) else {
            let reason = "its last write lies behind other operations that have not been read yet";
            seen.writes_unread =
                Some(UnknownKind::Queued.because(reason, "a later pass reads them"));
            return Some((dataset.clone(), true));
        };
        let learns = subject.config.freshness.is_none();
        let is_late = now.duration_since(last_write) > subject.defaults.freshness_sla;
        let counts_rows = page
            .operations
            .iter()
            .any(|operation| operation.rows.is_some());
        return (learns || counts_rows).then(|| (dataset.clone(), learns && is_late));
    }
    best.inspect(|(_, page)| writes.note_operations(*page, now));
    if best.is_none_or(|(_, page)| page.last_write(now).is_none()) {
        let modified = subject
            .asset
            .snapshots()
            .filter_map(|(_, snapshot)| Some(snapshot.modified?.millis));
        modified
            .max()
            .inspect(|millis| writes.note_modified(*millis, now));
    }
    None
}

fn page(activity: &Activity, limit: usize) -> OperationPage<'_> {
    OperationPage {
        operations: &activity.operations,
        is_full: activity.operations.len() >= limit,
    }
}

/// Takes out the subjects whose profiles have changed, in parts that are read together and are
/// small enough to hold in memory.
pub fn profile_parts<'a>(
    runs: &mut Vec<SubjectRun<'a>>,
    now: Timestamp,
) -> Vec<Vec<(SubjectRun<'a>, ProfileRead)>> {
    let mut wanted = Vec::new();
    let mut deep_reads = 0;
    for mut run in std::mem::replace(runs, Vec::with_capacity(runs.len())) {
        let read = profile_read(&mut run, now);
        deep_reads += usize::from(
            read.as_ref()
                .is_some_and(|read| read.limit == DEEP_PROFILES),
        );
        match read {
            Some(read) if read.limit < DEEP_PROFILES || deep_reads <= DEEP_PROFILES_A_PASS => {
                wanted.push((run, read))
            }
            Some(_) => {
                let reason = "its newest profiles have not been read yet";
                run.seen.profiles_unread =
                    Some(UnknownKind::Queued.because(reason, "a later pass reads them"));
                runs.push(run);
            }
            None => runs.push(run),
        }
    }
    wanted.sort_by_key(|(_, read)| read.limit);
    let mut parts: Vec<Vec<(_, ProfileRead)>> = Vec::new();
    let mut size = 0;
    for (run, read) in wanted {
        size += read.limit * read.columns;
        match parts
            .last_mut()
            .filter(|part| size <= COLUMN_PROFILES_IN_HAND && part[0].1.limit == read.limit)
        {
            Some(part) => part.push((run, read)),
            None => {
                size = read.limit * read.columns;
                parts.push(vec![(run, read)]);
            }
        }
    }
    parts
}

fn profile_read(run: &mut SubjectRun, now: Timestamp) -> Option<ProfileRead> {
    let asset = run.subject.asset;
    let known = run
        .seen
        .kept
        .profiled
        .as_ref()
        .map(|profiled| profiled.newest);
    let member = run.profiled_member();
    if (known.is_none() && member.is_none()) || !run.needs(|need| matches!(need, Need::Profiles)) {
        return None;
    }
    let Some((dataset, newest)) = member else {
        let kind = if now < known? + Profiled::OUTDATED {
            UnknownKind::Outage
        } else {
            UnknownKind::Uncovered
        };
        let hidden = kind.because(
            "DataHub showed profiles for it before, and shows none now",
            "check that it exists, grant VIEW_DATASET_PROFILE, or wait for DataHub's index",
        );
        let failure = asset
            .members
            .iter()
            .find_map(|urn| run.seen.activity.get(urn)?.as_ref().err());
        run.seen.profiles_unread = Some(failure.map_or(hidden, |reason| unread_profiles(reason)));
        return None;
    };
    let limit = match known {
        Some(known) if newest <= known => return None,
        Some(known) if newest.duration_since(known) <= DAILY_PROFILES_SPAN => DAILY_PROFILES,
        Some(known) if newest.duration_since(known) <= NEW_PROFILES_SPAN => NEW_PROFILES,
        _ => DEEP_PROFILES,
    };
    let columns = asset
        .snapshots()
        .filter_map(|(_, snapshot)| Some(snapshot.schema.as_ref()?.columns.len()))
        .chain(run.seen.kept.profiled.as_ref().map(|known| known.columns))
        .max();
    Some(ProfileRead {
        dataset: dataset.clone(),
        newest,
        limit,
        columns: columns.unwrap_or(0).max(USUAL_COLUMNS),
    })
}

/// Reads the profiles of one part. Each is then given to [`add_profiles`].
pub async fn profiles(
    catalog: &dyn Catalog,
    part: &[(SubjectRun<'_>, ProfileRead)],
) -> Result<catalog::Answers<Vec<Summary>>> {
    let datasets: Vec<_> = part.iter().map(|(_, read)| read.dataset.clone()).collect();
    let limit = part.first().map_or(NEW_PROFILES, |(_, read)| read.limit);
    Ok(catalog::profiles(catalog, &datasets, limit, None).await?)
}

pub async fn add_profiles(
    app: &App,
    run: &mut SubjectRun<'_>,
    read: ProfileRead,
    answers: &mut catalog::Answers<Vec<Summary>>,
    now: Timestamp,
) -> Result<()> {
    let seen = &mut run.seen;
    let mut summaries = match answers.remove(&read.dataset) {
        Some(Ok(summaries)) if !summaries.is_empty() => summaries,
        other => {
            let reason = other
                .and_then(Result::err)
                .unwrap_or("DataHub gave none".to_owned());
            seen.profiles_unread = Some(unread_profiles(&reason));
            return Ok(());
        }
    };
    // A time in the wrong unit would stay the newest for ever.
    summaries.retain(|summary| summary.at.duration_since(now) < NEW_PROFILES_SPAN);
    let newest = summaries.iter().map(|summary| summary.at).max();
    let mut runs = ProfileRuns::default();
    if seen.kept.profiled.is_some() {
        let stored = app.store.get_json(ProfileRuns::KIND, &[&seen.home]).await?;
        if let Some(json) = stored.get(&seen.home) {
            runs = ProfileRuns::from_stored(json)
                .with_context(|| damaged_record(ProfileRuns::KIND, &seen.home))?;
        }
    }
    let profiled = seen.kept.profiled.get_or_insert_default();
    profiled.add(&mut runs, summaries);
    profiled.newest = newest.unwrap_or(read.newest.min(now));
    if profiled.extent.is_some() {
        let json = runs.to_stored();
        run.changes
            .put_json(ProfileRuns::KIND, &seen.home, Some(json.clone()));
        seen.add_record((ProfileRuns::KIND, seen.home.clone()), Some(json));
    }
    Ok(())
}

/// Reads the profiles up to the end of a day.
pub async fn past_profiles(
    catalog: &dyn Catalog,
    run: &mut SubjectRun<'_>,
    day: Day,
) -> Result<()> {
    const PROFILES: usize = 400;
    let datasets = Vec::from_iter(run.profiled_member().map(|(dataset, _)| dataset.clone()));
    let until = day.end() - SignedDuration::from_millis(1);
    let runs = run.seen.past_profiles.insert(ProfileRuns::default());
    for answer in catalog::profiles(catalog, &datasets, PROFILES, Some(until))
        .await?
        .into_values()
    {
        runs.add(answer.map_err(anyhow::Error::msg)?);
    }
    Ok(())
}

fn unread_profiles(reason: &str) -> UnknownReason {
    let mut unread = UnknownReason::unreadable(reason);
    unread.reason.insert_str(0, "its profiles ");
    unread
}
