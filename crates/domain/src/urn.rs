//! DataHub's entity names.

use std::{borrow::Cow, fmt, str::FromStr, sync::Arc};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::text::split_outside_brackets;

const PREFIX: &str = "urn:li:";

/// An entity's name, such as `urn:li:dataset:(urn:li:dataPlatform:hive,shop.orders,PROD)`.
///
/// What the catalog sends is taken as it is; what a person types goes through [`FromStr`].
#[derive(
    Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(transparent)]
pub struct Urn(Arc<str>);

/// The entity types that dataforge reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Model,
    ModelGroup,
    Feature,
    FeatureTable,
    PrimaryKey,
    Run,
    Job,
    Flow,
    Dashboard,
    Chart,
    Dataset,
    Field,
    Platform,
    User,
    Group,
    Incident,
    Other,
}

const KIND_NAMES: &[(Kind, &str)] = &[
    (Kind::Dataset, "dataset"),
    (Kind::Model, "mlModel"),
    (Kind::ModelGroup, "mlModelGroup"),
    (Kind::Feature, "mlFeature"),
    (Kind::FeatureTable, "mlFeatureTable"),
    (Kind::PrimaryKey, "mlPrimaryKey"),
    (Kind::Run, "dataProcessInstance"),
    (Kind::Job, "dataJob"),
    (Kind::Flow, "dataFlow"),
    (Kind::Dashboard, "dashboard"),
    (Kind::Chart, "chart"),
    (Kind::Field, "schemaField"),
    (Kind::Platform, "dataPlatform"),
    (Kind::User, "corpuser"),
    (Kind::Group, "corpGroup"),
    (Kind::Incident, "incident"),
];

impl Urn {
    pub fn new(text: impl Into<Arc<str>>) -> Self {
        Self(text.into())
    }

    /// `urn:li:<entity_type>:<id>`, unless `id` is a URN already.
    pub fn qualify(entity_type: &str, id: &str) -> Self {
        match id.starts_with(PREFIX) {
            true => Self::new(id),
            false => Self::new(format!("{PREFIX}{entity_type}:{id}")),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// DataHub's name for the entity's type, such as `mlModel`.
    pub fn entity_type(&self) -> &str {
        self.split().0
    }

    pub fn kind(&self) -> Kind {
        let name = self.entity_type();
        let found = KIND_NAMES.iter().find(|(_, known)| *known == name);
        found.map_or(Kind::Other, |(kind, _)| *kind)
    }

    /// What people call the entity: `shop.orders`.
    pub fn name(&self) -> Cow<'_, str> {
        let name = self.each_part().take(2).last().unwrap_or_default();
        percent_decode_str(name).decode_utf8_lossy()
    }

    pub fn platform(&self) -> Option<Urn> {
        let first = self.first_part();
        first
            .starts_with("urn:li:dataPlatform:")
            .then(|| Urn::new(first))
    }

    /// Whether its platform is the one of this name, such as `dbt`.
    pub fn is_on(&self, platform: &str) -> bool {
        self.platform().is_some_and(|own| own.name() == platform)
    }

    /// The dataset and field path that a `schemaField` URN names.
    pub fn field(&self) -> Option<(Urn, Cow<'_, str>)> {
        (self.kind() == Kind::Field).then(|| (Urn::new(self.first_part()), self.name()))
    }

    /// The pipeline that a job is part of.
    pub fn flow(&self) -> Option<Urn> {
        (self.kind() == Kind::Job).then(|| Urn::new(self.first_part()))
    }

    fn split(&self) -> (&str, &str) {
        let rest = self
            .0
            .strip_prefix(PREFIX)
            .and_then(|rest| rest.split_once(':'));
        rest.unwrap_or(("", &self.0))
    }

    /// The members of the key, of which there is always at least one.
    pub fn parts(&self) -> Vec<&str> {
        self.each_part().collect()
    }

    fn first_part(&self) -> &str {
        self.each_part().next().unwrap_or_default()
    }

    fn each_part(&self) -> impl Iterator<Item = &str> {
        let key = self.split().1;
        let tuple = key.strip_prefix('(').and_then(|key| key.strip_suffix(')'));
        let plain = tuple.is_none().then_some(key);
        tuple
            .into_iter()
            .flat_map(split_outside_brackets)
            .chain(plain)
    }
}

impl FromStr for Urn {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let urn = Urn::new(text.trim());
        let (entity_type, key) = urn.split();
        let parts_expected = match urn.kind() {
            Kind::Dataset | Kind::Model | Kind::ModelGroup => 3,
            _ => urn.parts().len(),
        };
        if entity_type.is_empty() || key.is_empty() || urn.parts().len() != parts_expected {
            return Err(format!(
                "{text:?} is not a DataHub URN; one looks like \
                 urn:li:dataset:(urn:li:dataPlatform:snowflake,shop.orders,PROD)"
            ));
        }
        Ok(urn)
    }
}

impl fmt::Display for Urn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_names_its_dataset_and_decoded_path() {
        let dataset = "urn:li:dataset:(urn:li:dataPlatform:hive,shop.orders,PROD)";
        let field = Urn::new(format!("urn:li:schemaField:({dataset},sum%28a%2Cb%29)"));
        let (parent, path) = field.field().unwrap();
        assert_eq!((parent.as_str(), &*path), (dataset, "sum(a,b)"));
        assert_eq!(parent.name(), "shop.orders");
        assert_eq!(parent.platform().unwrap().name(), "hive");
    }

    #[test]
    fn typed_urns_are_checked() {
        for bad in ["orders", "urn:li:dataset:", "urn:li:dataset:(hive,orders)"] {
            assert!(bad.parse::<Urn>().is_err(), "{bad}");
        }
    }
}
