//! Runs the checks that look at data, on datasets and models.

use std::collections::HashMap;

use anyhow::Result;
use futures::StreamExt;
use jiff::Timestamp;

use crate::{
    app::{
        App,
        data::{Examiner, Timing, fetch},
        ledger::Books,
        memory::Remembered,
    },
    catalog::{Answers, Catalog},
    domain::{Activity, Asset, Urn},
    monitor::{Check, Outcome, Outcomes},
    store::Batch,
    together::together,
};

/// Counting one file already uses every core; the others wait on servers.
const SOURCES_AT_ONCE: usize = 4;

pub struct Measured {
    pub outcomes: Outcomes,
    /// By asset.
    pub timings: HashMap<Urn, Timing>,
}

pub async fn measure(
    app: &App,
    catalog: &dyn Catalog,
    assets: &[Asset<'_>],
    activity: &Answers<Activity>,
    books: &mut Books,
    changes: &mut Batch,
    now: Timestamp,
) -> Result<Measured> {
    let entities: Vec<_> = assets.iter().flat_map(|asset| asset.members).collect();
    let remembered = Remembered::load(&app.store, entities).await?;

    // The rules that match an unreadable entity are not known.
    let readable = assets
        .iter()
        .copied()
        .filter(|asset| asset.unreadable().is_none());
    let mut examiners: Vec<_> = readable
        .map(|asset| Examiner::new(app, asset, &remembered, now))
        .collect();
    fetch::profiles(catalog, &mut examiners, activity).await?;
    fetch::writes(catalog, &mut examiners, activity).await?;

    // A baseline that is missing may have been lost, and must not be taken from broken data.
    let unbased = examiners
        .iter()
        .filter(|examiner| examiner.lacks_baseline());
    let keys: Vec<_> = unbased
        .map(|examiner| examiner.key(&books.ledger, Check::Distribution))
        .collect();
    books.look_up(catalog, keys).await?;

    let ledger = &books.ledger;
    let found = together(
        examiners.iter_mut(),
        SOURCES_AT_ONCE,
        |examiner| async move {
            examiner.look().await;
            let key = examiner.key(ledger, Check::Distribution);
            let outcome = match ledger.blocked(&key) {
                Some(reason) => Outcome::unreadable(reason),
                None => examiner.check_distribution(ledger).await?,
            };
            Some((key, outcome))
        },
    );
    let found: Vec<_> = found.collect().await;
    let mut outcomes: Outcomes = found.into_iter().flatten().collect();

    let mut failing = Vec::new();
    for examiner in &mut examiners {
        let Some(outcome) = examiner.check_volume(ledger) else {
            continue;
        };
        let key = examiner.key(ledger, Check::Volume);
        if outcome.finding().is_some() && ledger.latest(&key).is_none() {
            failing.push((key.clone(), examiner));
        }
        outcomes.insert(key, outcome);
    }
    // A resolved incident may hold an acceptance that the state has lost.
    books
        .look_up(
            catalog,
            failing
                .iter()
                .map(|(key, _)| key.clone())
                .collect::<Vec<_>>(),
        )
        .await?;
    for (key, examiner) in failing
        .into_iter()
        .filter(|(key, _)| books.ledger.latest(key).is_some())
    {
        outcomes.extend(
            examiner
                .check_volume(&books.ledger)
                .map(|outcome| (key, outcome)),
        );
    }
    let timings = examiners
        .iter()
        .map(|examiner| (examiner.asset().urn().clone(), examiner.timing()))
        .collect();
    examiners
        .into_iter()
        .for_each(|examiner| examiner.save_into(&remembered, changes));
    Ok(Measured { outcomes, timings })
}
