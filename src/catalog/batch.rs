//! Reads many entities in few requests, so that one unreadable entity costs only itself.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering},
};

use futures::{
    TryStreamExt,
    future::{BoxFuture, join},
};
use jiff::Timestamp;

use super::{Answers, Aspects, Catalog, Error, Result};
use crate::{
    concurrent::map_concurrent,
    domain::{Activity, Summary, Urn},
};

pub(super) const ASPECT_BATCH: usize = 200;
/// GraphQL runs an index query for each entity, inside one request's time limit.
pub(super) const INDEX_BATCH: usize = 100;
const OPERATIONS_A_REQUEST: usize = 20_000;
const PROFILES_A_REQUEST: usize = 700;
const BATCHES_IN_HAND: usize = 16;
/// After this many groups have failed throughout, the fault is the server's and not an entity's.
const GROUPS_GIVEN_UP: usize = 8;

type Read<'a, T> = dyn Fn(Vec<Urn>) -> BoxFuture<'a, Result<Answers<T>>> + Sync + 'a;

/// Answers for every URN. Batches hold one entity type, and a failed batch is split.
pub async fn in_batches<'a, T: Send>(
    urns: &[Urn],
    size: usize,
    read: &Read<'a, T>,
) -> Result<Answers<T>> {
    let mut by_type: BTreeMap<&str, Vec<Urn>> = BTreeMap::new();
    for urn in urns {
        by_type
            .entry(urn.entity_type())
            .or_default()
            .push(urn.clone());
    }
    let reader = Reader {
        read,
        given_up: AtomicUsize::new(0),
    };
    let batches = by_type.values().flat_map(|urns| urns.chunks(size.max(1)));
    let mut answers = Answers::with_capacity(urns.len());
    let mut replies = map_concurrent(batches, BATCHES_IN_HAND, |batch| reader.read_batch(batch));
    while let Some(reply) = replies.try_next().await? {
        answers.extend(reply);
    }
    for urn in urns {
        answers
            .entry(urn.clone())
            .or_insert_with(|| Err("DataHub's answer left it out".to_owned()));
    }
    Ok(answers)
}

struct Reader<'r, 'a, T> {
    read: &'r Read<'a, T>,
    given_up: AtomicUsize,
}

impl<T: Send> Reader<'_, '_, T> {
    async fn read_batch(&self, urns: &[Urn]) -> Result<Answers<T>> {
        if self.given_up.load(Ordering::Relaxed) >= GROUPS_GIVEN_UP {
            return Ok(unreadable(
                urns,
                &Error::Failed("it keeps answering with errors".to_owned()),
            ));
        }
        self.isolate(urns, (self.read)(urns.to_vec()).await, 0)
            .await
    }

    /// `strikes` counts the splits in which both halves failed on the server's side.
    fn isolate<'s>(
        &'s self,
        urns: &'s [Urn],
        reply: Result<Answers<T>>,
        strikes: u32,
    ) -> BoxFuture<'s, Result<Answers<T>>> {
        Box::pin(async move {
            match reply {
                Ok(_) | Err(Error::Unusable(_)) => return reply,
                Err(error) if urns.len() == 1 => return Ok(unreadable(urns, &error)),
                Err(error) if strikes == 2 => {
                    self.given_up.fetch_add(1, Ordering::Relaxed);
                    return Ok(unreadable(urns, &error));
                }
                Err(_) => {}
            }
            let (left, right) = urns.split_at(urns.len() / 2);
            let replies = join((self.read)(left.to_vec()), (self.read)(right.to_vec())).await;
            let strikes = strikes
                + u32::from(matches!(
                    replies,
                    (Err(Error::Failed(_)), Err(Error::Failed(_)))
                ));
            let (left, right) = join(
                self.isolate(left, replies.0, strikes),
                self.isolate(right, replies.1, strikes),
            )
            .await;
            Ok(left?.into_iter().chain(right?).collect())
        })
    }
}

fn unreadable<T>(urns: &[Urn], error: &Error) -> Answers<T> {
    urns.iter()
        .map(|urn| (urn.clone(), Err(error.to_string())))
        .collect()
}

/// The named aspects of entities of any type; none for an entity that has none of them.
pub async fn aspects(
    catalog: &dyn Catalog,
    urns: &[Urn],
    names: &[&str],
) -> Result<Answers<Aspects>> {
    in_batches(urns, ASPECT_BATCH, &|batch| {
        Box::pin(async move {
            let mut found = catalog.aspects(&batch, names).await?;
            Ok(batch
                .into_iter()
                .map(|urn| (urn.clone(), Ok(found.remove(&urn).unwrap_or_default())))
                .collect())
        })
    })
    .await
}

pub async fn activity(
    catalog: &dyn Catalog,
    datasets: &[Urn],
    operations: usize,
) -> Result<Answers<Activity>> {
    let size = INDEX_BATCH.min(OPERATIONS_A_REQUEST / operations);
    in_batches(datasets, size, &|batch| {
        Box::pin(async move { catalog.activity(&batch, operations).await })
    })
    .await
}

pub async fn profiles(
    catalog: &dyn Catalog,
    datasets: &[Urn],
    limit: usize,
    until: Option<Timestamp>,
) -> Result<Answers<Vec<Summary>>> {
    let size = INDEX_BATCH.min(PROFILES_A_REQUEST / limit);
    in_batches(datasets, size, &|batch| {
        Box::pin(async move { catalog.profiles(&batch, limit, until).await })
    })
    .await
}

pub async fn incidents_on(catalog: &dyn Catalog, datasets: &[Urn]) -> Result<Answers<Vec<Urn>>> {
    in_batches(datasets, INDEX_BATCH, &|batch| {
        Box::pin(async move { catalog.incidents_on(&batch).await })
    })
    .await
}
