//! Decodes `schemaMetadata` into a table's columns.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use crate::{
    catalog::Aspect,
    domain::{Column, Schema, schema::column_name},
};

/// `None` if it has no fields, which is what a crawl reports when it was denied the columns.
pub fn decode(aspect: &Aspect) -> serde_json::Result<Option<Schema>> {
    let fields = aspect.decode::<SchemaMetadata>()?.fields;
    Ok((!fields.is_empty()).then(|| Schema::new(fields.into_iter().map(Column::from))))
}

#[derive(Deserialize)]
struct SchemaMetadata {
    fields: Vec<SchemaField>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SchemaField {
    field_path: String,
    #[serde(default)]
    native_data_type: String,
    #[serde(rename = "type")]
    data_type: Option<FieldType>,
    description: Option<String>,
}

#[derive(Deserialize)]
struct FieldType {
    #[serde(rename = "type")]
    union: BTreeMap<String, IgnoredAny>,
}

impl From<SchemaField> for Column {
    fn from(field: SchemaField) -> Self {
        let name = column_name(&field.field_path);
        let native = field.native_data_type.trim();
        // Avro sources put the field's own name there, and the true type at the end of the path.
        let is_informative = !native.is_empty() && name.rsplit('.').next() != Some(native);
        let in_path = field
            .field_path
            .rsplit_once("[type=")
            .and_then(|(_, rest)| rest.split_once(']'));
        let general = field
            .data_type
            .as_ref()
            .and_then(|kind| kind.union.keys().next()?.rsplit('.').next());
        let data_type = match in_path {
            Some((in_path, _)) if !is_informative => in_path,
            _ if !native.is_empty() => native,
            _ => general.unwrap_or("unknown"),
        };
        Self {
            data_type: data_type.to_owned(),
            description: field.description.filter(|text| !text.trim().is_empty()),
            path: (field.field_path != name).then_some(field.field_path),
            name,
        }
    }
}
