//! Makes an entity's present state its baseline, and closes the incidents about the change.

use anyhow::{Result, bail, ensure};
use jiff::civil::Date;
use serde::Serialize;

use super::{
    App,
    data::{Examiner, fetch},
    incidents::subject_of,
    ledger::Books,
    memory::Remembered,
    scan::{Write, Writer},
};
use crate::{
    catalog::{self, Walk},
    domain::{Asset, Kind, Urn, text, time::Day},
    monitor::{
        Check, CheckKey, Clearance,
        incident::{Action, Entry, Ledger},
        schema,
    },
    store::Batch,
};

#[derive(Debug, Serialize)]
pub struct Acceptance {
    pub entity: Urn,
    pub dry_run: bool,
    pub accepted: Vec<Accepted>,
    pub refused: Vec<Refused>,
    pub writes: Vec<Write>,
}

#[derive(Debug, Serialize)]
pub struct Accepted {
    pub check: Check,
    pub baseline: String,
}

/// A check whose baseline could not be moved.
#[derive(Debug, Serialize)]
pub struct Refused {
    pub check: Check,
    pub reason: String,
    pub has_open_incident: bool,
}

/// `urn` is a dataset or a model, or an incident, which limits this to that incident's check.
///
/// With a date, the distribution of the week up to it becomes the baseline in place of the present
/// one. That says nothing about the present data, so the next pass decides about its incident.
pub async fn accept(app: &App, urn: &Urn, date: Option<Date>) -> Result<Acceptance> {
    let as_of = date.map(Day::on);
    ensure!(
        as_of.is_none_or(|day| day <= Day::of(app.now())),
        "--as-of is in the future"
    );
    let _only_pass = app.store.lock_pass().await?;
    let catalog = app.catalog().await?;
    let server = app.server(&*catalog).await?;
    let (entity, only) = subject_of(&*catalog, urn).await?;
    ensure!(
        only != Some(Check::Freshness),
        "freshness has no baseline to accept; set `freshness` in a [[dataset]] rule, or use `dataforge silence`"
    );
    ensure!(
        matches!(entity.kind(), Kind::Dataset | Kind::Model),
        "only a dataset, a model or an incident can be accepted"
    );
    ensure!(
        as_of.is_none() || only.is_none_or(|check| check == Check::Distribution),
        "--as-of applies to distributions only"
    );
    let only = as_of.map(|_| Check::Distribution).or(only);
    let walk = Walk::new(&*catalog, Default::default());
    let lineage = match entity.kind() {
        // Its training data may be its reference.
        Kind::Model => {
            walk.upstream_of(std::slice::from_ref(&entity), &|_| {})
                .await?
        }
        _ => walk.with_siblings(&entity).await?,
    };
    let asset = lineage.asset(&entity);
    if let Some(reason) = asset.unreadable() {
        bail!("cannot read {entity}: {reason}");
    }
    let mut books = Books::open(&*catalog, &app.store).await?;
    let keys: Vec<_> = asset
        .members
        .iter()
        .flat_map(|member| Check::OF_DATA.map(|check| CheckKey::new(member, check)))
        .collect();
    books.look_up(&*catalog, keys.clone()).await?;

    let (mut changes, mut accepted) = (Batch::default(), Vec::new());
    if let Some(reason) = keys.iter().find_map(|key| books.ledger.blocked(key)) {
        bail!("nothing was accepted: {reason}");
    }
    let mut schema_moved = false;
    if only.is_none_or(|check| check == Check::Schema)
        && let Some((baseline, moved)) =
            accept_schema(app, asset, &books.ledger, &mut changes).await?
    {
        accepted.push(Accepted {
            check: Check::Schema,
            baseline,
        });
        schema_moved = moved;
    }
    let remembered = Remembered::load(&app.store, asset.members).await?;
    let (mut examiner, mut refused) = (
        Examiner::new(app, asset, &remembered, app.now()),
        Vec::new(),
    );
    if only.is_none_or(|check| check == Check::Distribution) {
        let datasets = if entity.kind() == Kind::Dataset {
            asset.members
        } else {
            &[]
        };
        let activity = catalog::activity(&*catalog, datasets, 1).await?;
        fetch::profiles(&*catalog, std::slice::from_mut(&mut examiner), &activity).await?;
        if let Some(day) = as_of {
            fetch::past_profiles(&*catalog, &mut examiner, &activity, day).await?;
        }
        examiner.look().await;
        match examiner.accept_distribution(&books.ledger, as_of).await {
            Ok(baseline) => accepted.extend(baseline.map(|baseline| Accepted {
                check: Check::Distribution,
                baseline,
            })),
            Err(gap) => refused.push(Refused {
                check: Check::Distribution,
                reason: format!("{}; {}", gap.reason, gap.remedy),
                has_open_incident: books
                    .ledger
                    .open(&examiner.key(&books.ledger, Check::Distribution))
                    .is_some(),
            }),
        }
    }
    if only.is_none_or(|check| check == Check::Volume) {
        accepted.extend(
            examiner
                .accept_volume(&books.ledger)
                .map(|baseline| Accepted {
                    check: Check::Volume,
                    baseline,
                }),
        );
    }
    examiner.save_into(&remembered, &mut changes);
    if let Some(refusal) = refused.first().filter(|_| accepted.is_empty()) {
        bail!("nothing was accepted: {}", refusal.reason);
    }
    ensure!(
        !accepted.is_empty(),
        "there is nothing to accept: the catalog has no schema or profile for {entity}, and no rule gives it a `source`"
    );

    let closing = |check| {
        let key = books.ledger.key_for(asset, check);
        Some((
            key.clone(),
            close(
                books.ledger.entries.get(&key)?,
                check == Check::Schema && schema_moved,
            )?,
        ))
    };
    let actions: Vec<_> = accepted
        .iter()
        .filter(|_| as_of.is_none())
        .filter_map(|it| closing(it.check))
        .collect();
    // An open incident would restore the old baseline, so the new one is saved only once it is closed.
    let applied = Writer::new(app, &*catalog, &server)
        .apply(&mut books, &actions)
        .await?;
    if let Some(error) = applied.errors.first() {
        bail!("nothing was accepted: {error}");
    }
    app.store.save(changes).await?;
    Ok(Acceptance {
        entity,
        dry_run: app.settings.dry_run,
        accepted,
        refused,
        writes: applied.writes,
    })
}

/// One that a person has resolved is marked too, or a lost baseline would be rebuilt from it.
fn close(entry: &Entry, has_moved: bool) -> Option<Action> {
    let tracked = entry.latest.as_ref()?;
    let (urn, note) = (
        tracked.incident.urn.clone(),
        "the change was accepted with `dataforge accept`",
    );
    match tracked.incident.active {
        true => Some(Action::Resolve(urn, Clearance::Accepted, note.to_owned())),
        false => (!tracked.was_cleared() && (has_moved || !entry.is_outlived()))
            .then_some(Action::NoteAccepted(urn)),
    }
}

/// Returns the new baseline in words, and whether it differs from the old.
async fn accept_schema(
    app: &App,
    asset: Asset<'_>,
    ledger: &Ledger,
    changes: &mut Batch,
) -> Result<Option<(String, bool)>> {
    let key = ledger.key_for(asset, Check::Schema);
    let baselines = Remembered::<schema::Baseline>::load(&app.store, asset.members).await?;
    let has_baseline = |urn: &Urn| baselines.get(urn).is_some();
    let Some((dataset, snapshot)) = schema::member_to_judge(asset, ledger.open(&key), has_baseline)
    else {
        return Ok(None);
    };
    let baseline = match &snapshot.schema {
        _ if snapshot.is_gone()
            && (snapshot.removed || has_baseline(dataset) || ledger.open(&key).is_some()) =>
        {
            "that it is deleted".to_owned()
        }
        Some(schema) => format!(
            "its {} as they are now",
            text::count(schema.columns.len(), "column")
        ),
        None => return Ok(None),
    };
    changes.put(
        dataset,
        &schema::Baseline::of(
            snapshot,
            ledger
                .latest(&key)
                .map(|tracked| tracked.incident.urn.clone()),
        ),
    );
    Ok(Some((
        baseline,
        !baselines
            .get(dataset)
            .is_some_and(|old| old.matches(dataset, snapshot)),
    )))
}
