//! The names that DataHub shows for people, groups, pipelines and other entities that have no
//! snapshot to hold one.

use serde_json::Value;

use super::{Answers, Aspects, Catalog, Result, batch::ASPECT_BATCH, in_batches};
use crate::domain::{Kind, Urn, text};

const LONGEST_NAME: usize = 200;

/// The aspects and fields that may hold an entity's name. The first that is set counts.
fn places(kind: Kind) -> &'static [(&'static str, &'static str)] {
    match kind {
        Kind::User => &[
            ("corpUserEditableInfo", "displayName"),
            ("corpUserInfo", "displayName"),
            ("corpUserInfo", "fullName"),
        ],
        Kind::Group => &[("corpGroupInfo", "displayName")],
        Kind::ModelGroup => &[("mlModelGroupProperties", "name")],
        Kind::Job => &[("dataJobInfo", "name")],
        Kind::Flow => &[("dataFlowInfo", "name")],
        Kind::Dashboard => &[("dashboardInfo", "title")],
        Kind::Chart => &[("chartInfo", "title")],
        _ => &[],
    }
}

/// One short line, or `None` for a blank.
pub(super) fn tidy(name: &Value) -> Option<Box<str>> {
    let name = text::shorten(text::one_line(name.as_str()?).trim(), LONGEST_NAME);
    (!name.is_empty()).then(|| name.into())
}

/// Entities of a kind that has no such name are left out.
pub async fn display_names(
    catalog: &dyn Catalog,
    urns: impl IntoIterator<Item = Urn>,
) -> Result<Answers<Option<Box<str>>>> {
    let urns: Vec<_> = (urns.into_iter())
        .filter(|urn| !places(urn.kind()).is_empty())
        .collect();
    in_batches(&urns, ASPECT_BATCH, &|batch| {
        Box::pin(async move {
            let places = places(batch[0].kind());
            let mut aspects: Vec<_> = places.iter().map(|(aspect, _)| *aspect).collect();
            aspects.dedup();
            let found = catalog.aspects(&batch, &aspects).await?;
            let name = |aspects: &Aspects| {
                places.iter().find_map(|(aspect, field)| {
                    tidy(&aspects.get(*aspect)?.decode::<Value>().ok()?[field])
                })
            };
            let answer = |urn: &Urn| (urn.clone(), Ok(found.get(urn).and_then(name)));
            Ok(batch.iter().map(answer).collect())
        })
    })
    .await
}
