//! Reads the catalog's history of profiles and operations, for the datasets that need it.
//!
//! Each pass reads a bounded number of histories, and later passes read the rest.

use std::collections::HashMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::{Examiner, profiles::OUTDATED};
use crate::{
    catalog::{self, Answers, Catalog},
    domain::{Activity, Summary, Urn, time::Day},
    monitor::{Gap, distribution::Runs, freshness::Page},
};

/// Enough to see past a run of ALTERs, to tell how often a dataset is crawled, and to learn the
/// cadence of any table that is written at most once a day.
pub const OPERATIONS_READ: usize = 20;
const DEEP_OPERATIONS: usize = 1000;
const DEEP_OPERATIONS_A_PASS: usize = 100;
/// For datasets that the default SLA would call late, which a cadence may excuse.
const URGENT_OPERATIONS_A_PASS: usize = 500;
const DEEP_PROFILES: usize = 35;
const DEEP_PROFILES_A_PASS: usize = 200;
const NEW_PROFILES: usize = 4;
const NEW_PROFILES_A_PASS: usize = 2000;
const NEW_PROFILES_SPAN: SignedDuration = SignedDuration::from_hours(3 * 24);

/// Brings each dataset's profiles up to date, reading only those that have changed.
pub async fn profiles(
    catalog: &dyn Catalog,
    examiners: &mut [Examiner<'_>],
    activity: &Answers<Activity>,
) -> Result<()> {
    let (mut deep, mut shallow) = (Vec::new(), Vec::new());
    for (index, examiner) in examiners
        .iter_mut()
        .enumerate()
        .filter(|(_, it)| it.can_use_profiles())
    {
        let known = examiner
            .memory
            .profiled
            .as_ref()
            .map(|profiled| profiled.newest);
        let Some((dataset, newest)) = examiner.profiled_member(activity) else {
            let unread = examiner
                .asset()
                .members
                .iter()
                .find_map(|urn| activity.get(urn)?.as_ref().err());
            let hidden = |newest: Timestamp| {
                let reason = "DataHub showed profiles for it before, and shows none now";
                let gap = Gap::new(
                    reason,
                    "check that it exists, grant VIEW_DATASET_PROFILE, or wait for DataHub's index",
                );
                Gap {
                    is_outage: examiner.subject.now < newest + OUTDATED,
                    ..gap
                }
            };
            examiner.profile_gap = known.map(|newest| {
                unread.map_or_else(|| hidden(newest), |reason| unread_profiles(reason))
            });
            continue;
        };
        match known {
            Some(known) if newest <= known => {}
            Some(known) if newest.duration_since(known) <= NEW_PROFILES_SPAN => {
                shallow.push((Some(known), index, dataset, newest))
            }
            _ => deep.push((known, index, dataset, newest)),
        }
    }
    for (mut wanted, limit, most) in [
        (deep, DEEP_PROFILES, DEEP_PROFILES_A_PASS),
        (shallow, NEW_PROFILES, NEW_PROFILES_A_PASS),
    ] {
        wanted.sort();
        // A part at a time, so that few are in memory at once.
        for part in wanted[..most.min(wanted.len())].chunks(DEEP_PROFILES_A_PASS) {
            let datasets: Vec<_> = part
                .iter()
                .map(|(_, _, dataset, _)| (*dataset).clone())
                .collect();
            let mut answers = catalog::profiles(catalog, &datasets, limit, None).await?;
            for &(_, index, dataset, newest) in part {
                let examiner = &mut examiners[index];
                examiner.profile_gap = examiner
                    .add_profiles(answers.remove(dataset), newest)
                    .await
                    .err();
            }
        }
        for (_, index, ..) in wanted.into_iter().skip(most) {
            let gap = Gap::for_now(
                "its newest profiles have not been read yet",
                "a later pass reads them",
            );
            examiners[index].profile_gap = Some(gap);
        }
    }
    Ok(())
}

/// Notes each dataset's new writes, reading further back where the first page leaves a hole.
pub async fn writes(
    catalog: &dyn Catalog,
    examiners: &mut [Examiner<'_>],
    activity: &Answers<Activity>,
) -> Result<()> {
    let (mut urgent, mut others) = (Vec::new(), Vec::new());
    for (index, examiner) in examiners.iter_mut().enumerate() {
        let (now, asset, writes) = (
            examiner.subject.now,
            examiner.asset(),
            &mut examiner.memory.writes,
        );
        let pages = asset
            .members
            .iter()
            .filter_map(|urn| Some((urn, page(activity.get(urn)?, OPERATIONS_READ)?)));
        let written = pages.filter_map(|(urn, page)| Some((page.last_write(now)?, urn, page)));
        match written.max_by_key(|(last_write, ..)| *last_write) {
            Some((last_write, dataset, page)) if writes.needs_more_than(page, now) => {
                let learns = examiner.subject.sla.is_none();
                let is_late =
                    now.duration_since(last_write) > examiner.subject.app.settings.freshness_sla;
                if learns
                    || page
                        .operations
                        .iter()
                        .any(|operation| operation.rows.is_some())
                {
                    let list = if learns && is_late {
                        &mut urgent
                    } else {
                        &mut others
                    };
                    list.push((writes.newest_operation(), index, dataset));
                }
            }
            Some((_, _, page)) => writes.note_operations(page, now),
            None => {
                let modified = asset
                    .snapshots()
                    .filter_map(|(_, snapshot)| snapshot.modified);
                modified
                    .map(|modified| modified.millis)
                    .max()
                    .inspect(|millis| writes.note_modified(*millis, now));
            }
        }
    }
    urgent.sort();
    others.sort();
    let wanted: Vec<_> = urgent
        .into_iter()
        .take(URGENT_OPERATIONS_A_PASS)
        .chain(others.into_iter().take(DEEP_OPERATIONS_A_PASS))
        .collect();
    for part in wanted.chunks(DEEP_OPERATIONS_A_PASS) {
        let indexes: HashMap<_, _> = part
            .iter()
            .map(|(_, index, dataset)| ((*dataset).clone(), *index))
            .collect();
        let datasets: Vec<_> = part
            .iter()
            .map(|(_, _, dataset)| (*dataset).clone())
            .collect();
        for (dataset, answer) in catalog::activity(catalog, &datasets, DEEP_OPERATIONS).await? {
            if let Some((&index, page)) = indexes.get(&dataset).zip(page(&answer, DEEP_OPERATIONS))
            {
                let examiner = &mut examiners[index];
                examiner
                    .memory
                    .writes
                    .note_operations(page, examiner.subject.now);
            }
        }
    }
    Ok(())
}

/// Reads the profiles up to the end of `day`, for `accept --as-of`.
pub async fn past_profiles(
    catalog: &dyn Catalog,
    examiner: &mut Examiner<'_>,
    activity: &Answers<Activity>,
    day: Day,
) -> Result<()> {
    const PROFILES: usize = 400;
    if let Some((dataset, _)) = examiner
        .profiled_member(activity)
        .filter(|_| examiner.plan.is_none())
    {
        let until = day.end() - SignedDuration::from_millis(1);
        for answer in catalog::profiles(
            catalog,
            std::slice::from_ref(dataset),
            PROFILES,
            Some(until),
        )
        .await?
        .into_values()
        {
            examiner.past_runs.add(answer.map_err(anyhow::Error::msg)?);
        }
    }
    Ok(())
}

fn unread_profiles(reason: &str) -> Gap {
    Gap::outage(
        format!("its profiles could not be read: {reason}"),
        "run `dataforge health`; the next pass tries again",
    )
}

fn page(answer: &Result<Activity, String>, limit: usize) -> Option<Page<'_>> {
    let operations = &answer.as_ref().ok()?.operations;
    Some(Page {
        operations,
        is_full: operations.len() >= limit,
    })
}

impl<'a> Examiner<'a> {
    /// A source with a time column answers all that a profile could.
    fn can_use_profiles(&self) -> bool {
        self.plan.is_none() || self.subject.rule.time_column.is_none()
    }

    fn profiled_member(&self, activity: &Answers<Activity>) -> Option<(&'a Urn, Timestamp)> {
        self.asset()
            .members
            .iter()
            .find_map(|urn| Some((urn, activity.get(urn)?.as_ref().ok()?.last_profiled?)))
    }

    async fn add_profiles(
        &mut self,
        answer: Option<Result<Vec<Summary>, String>>,
        newest: Timestamp,
    ) -> Result<(), Gap> {
        let mut summaries = answer
            .unwrap_or(Ok(Vec::new()))
            .map_err(|reason| unread_profiles(&reason))?;
        if summaries.is_empty() {
            return Err(unread_profiles("DataHub gave none"));
        }
        // A time in the wrong unit would stay the newest for ever.
        summaries.retain(|summary| summary.at.duration_since(self.subject.now) < NEW_PROFILES_SPAN);
        let newest = summaries
            .iter()
            .map(|summary| summary.at)
            .max()
            .unwrap_or(newest.min(self.subject.now));
        let is_known = self.memory.profiled.is_some();
        let mut runs: Runs = if is_known {
            self.subject.stored().await?.unwrap_or_default()
        } else {
            Runs::default()
        };
        let profiled = self.memory.profiled.get_or_insert_default();
        profiled.add(&mut runs, summaries);
        profiled.newest = newest;
        if profiled.extent.is_some() {
            self.changes.put(&self.subject.home, &runs);
            self.runs = Some(runs);
        }
        Ok(())
    }
}
