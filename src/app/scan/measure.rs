//! Runs the checks that look at data, on every reached dataset and every watched model.

use anyhow::Result;
use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;

use super::Estate;
use crate::{
    app::{App, data::Examiner, ledger::Books, memory::Remembered},
    catalog::Catalog,
    monitor::{Check, Outcomes},
    store::Batch,
};

/// Counting one file already uses every core; the others wait on servers.
const SOURCES_AT_ONCE: usize = 4;

pub struct Measured {
    pub outcomes: Outcomes,
}

pub async fn measure(
    app: &App,
    catalog: &dyn Catalog,
    estate: &Estate,
    books: &mut Books,
    changes: &mut Batch,
    now: Timestamp,
) -> Result<Measured> {
    let entities: Vec<_> = estate.datasets().chain(estate.models.keys()).collect();
    let remembered = Remembered::load(&app.store, entities).await?;
    let assets = estate.assets.keys().chain(estate.models.keys()).map(|urn| estate.lineage.asset(urn));
    // The rules that match an unreadable entity are not known.
    let readable = assets.filter(|asset| asset.unreadable().is_none());
    let mut examiners: Vec<_> = readable.map(|asset| Examiner::new(app, asset, &remembered, now)).collect();

    // A baseline that is missing may have been lost, and must not be taken from broken data.
    let unbased = examiners.iter().filter(|examiner| examiner.lacks_baseline());
    let keys: Vec<_> = unbased.map(|examiner| examiner.key(&books.ledger, Check::Distribution)).collect();
    books.look_up(catalog, keys).await?;

    let ledger = &books.ledger;
    let work = examiners.iter_mut().map(|examiner| {
        let check = async move {
            examiner.look().await;
            let outcome = examiner.check_distribution(ledger).await?;
            Some((examiner.key(ledger, Check::Distribution), outcome))
        };
        check.boxed()
    });
    let found: Vec<_> = stream::iter(work.collect::<Vec<_>>()).buffer_unordered(SOURCES_AT_ONCE).collect().await;
    let outcomes = found.into_iter().flatten().collect();
    examiners.into_iter().for_each(|examiner| examiner.save_into(&remembered, changes));
    Ok(Measured { outcomes })
}
