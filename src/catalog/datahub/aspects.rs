//! Reads and writes aspects over OpenAPI v3, the only reads that are never behind.

use std::collections::HashMap;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, json, value::RawValue};

use super::http::Http;
use crate::{
    catalog::{Aspect, Aspects, Replacement, Result},
    domain::{Urn, time},
};

/// Under the 1 MB that proxies usually allow a body.
const BYTES_A_WRITE: usize = 900_000;

pub async fn read(http: &Http, urns: &[Urn], names: &[&str]) -> Result<HashMap<Urn, Aspects>> {
    let Some(first) = urns.first() else {
        return Ok(HashMap::new());
    };
    let wanted = |urn: &Urn| -> Map<_, _> {
        names
            .iter()
            .map(|name| ((*name).to_owned(), json!({})))
            .chain([("urn".to_owned(), json!(urn))])
            .collect()
    };
    let path = format!("{}/batchGet", entity_path(first));
    let entities: Vec<Entity> = http
        .post(
            &path,
            &[("systemMetadata", "true")],
            &urns.iter().map(wanted).collect(),
        )
        .await?;
    Ok(entities
        .into_iter()
        .map(|entity| (entity.urn, entity.aspects))
        .collect())
}

pub async fn write(http: &Http, aspect: &str, mut writes: &[Replacement<'_>]) -> Result<()> {
    while let Some(first) = writes.first() {
        let mut bytes = 0;
        let fitting = writes.iter().take_while(|write| {
            bytes += write.value.to_string().len();
            bytes <= BYTES_A_WRITE
        });
        let (sent, rest) = writes.split_at(fitting.count().max(1));
        let entity = |Replacement {
                          urn,
                          value,
                          version,
                      }: &Replacement| json!({"urn": urn, aspect: {"value": value, "headers": {"If-Version-Match": version.unwrap_or("-1")}}});
        // The default is to queue the write, and then a failed precondition still answers 202.
        http.post::<IgnoredAny>(
            &entity_path(first.urn),
            &[("async", "false")],
            &sent.iter().map(entity).collect(),
        )
        .await?;
        writes = rest;
    }
    Ok(())
}

fn entity_path(urn: &Urn) -> String {
    format!(
        "/openapi/v3/entity/{}",
        utf8_percent_encode(urn.entity_type(), NON_ALPHANUMERIC)
    )
}

/// An OpenAPI entity: its URN, and a key for each aspect.
pub struct Entity {
    pub urn: Urn,
    pub aspects: Aspects,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    value: Box<RawValue>,
    system_metadata: Option<SystemMetadata>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SystemMetadata {
    version: Option<String>,
    last_observed: Option<i64>,
}

// By hand, because `#[serde(flatten)]` cannot hold raw values.
impl<'de> Deserialize<'de> for Entity {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> serde::de::Visitor<'de> for Visitor {
            type Value = Entity;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("an entity")
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(
                self,
                mut map: A,
            ) -> Result<Entity, A::Error> {
                let mut urn = None;
                let mut aspects = Aspects::new();
                while let Some(key) = map.next_key::<String>()? {
                    match &*key {
                        "urn" => urn = Some(map.next_value()?),
                        "scrollId" => drop(map.next_value::<IgnoredAny>()?),
                        _ => aspects.extend(
                            map.next_value::<Option<Envelope>>()?
                                .map(|envelope| (key, envelope.into())),
                        ),
                    }
                }
                Ok(Entity {
                    urn: urn.ok_or_else(|| serde::de::Error::missing_field("urn"))?,
                    aspects,
                })
            }
        }
        deserializer.deserialize_map(Visitor)
    }
}

impl From<Envelope> for Aspect {
    fn from(envelope: Envelope) -> Self {
        let metadata = envelope.system_metadata.unwrap_or_default();
        Self {
            value: envelope.value,
            // Rows from before DataHub counted versions are at their first.
            version: metadata.version.unwrap_or_else(|| "1".to_owned()),
            observed: metadata.last_observed.and_then(time::from_millis),
        }
    }
}
