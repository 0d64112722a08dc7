//! The columns of one file, under names that pair up across files.

use std::sync::Arc;

use foldhash::HashMap;

use crate::profile::{find_name, is_row_index};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Field {
    pub name: String,
    /// The column's identity across files: its name in lower case, unless case tells two apart.
    pub key: String,
    /// `None` in formats that declare no types.
    pub declared: Option<String>,
    /// Why the column is not counted.
    pub skipped: Option<&'static str>,
}

impl Field {
    /// A JSON key that holds objects. It is left out of the profile, where its own keys stand for
    /// it.
    pub const PARENT: &str = "it holds objects";

    pub fn new(name: &str) -> Self {
        Self {
            name: name.trim().to_owned(),
            ..Self::default()
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Header {
    pub fields: Vec<Field>,
}

impl Header {
    pub fn new(mut fields: Vec<Field>) -> Arc<Self> {
        let mut repeats: HashMap<String, usize> = HashMap::default();
        let mut spellings: HashMap<String, usize> = HashMap::default();
        for (i, field) in fields.iter_mut().enumerate() {
            if field.name.is_empty() {
                field.name = format!("(column {})", i + 1);
                field.skipped = Some("it has no name, like a saved row index");
            } else if is_row_index(&field.name) {
                field.skipped = Some("it is a saved row index");
            }
            let written = field.name.clone();
            // A numbered name may itself be taken.
            while repeats.contains_key(&field.name) {
                let seen = repeats.entry(written.clone()).or_default();
                *seen += 1;
                field.name = format!("{written} ({seen})");
            }
            repeats.insert(field.name.clone(), 1);
            field.key = field.name.to_lowercase();
            *spellings.entry(field.key.clone()).or_default() += 1;
        }
        for field in fields.iter_mut().filter(|field| spellings[&field.key] > 1) {
            field.key = field.name.clone();
        }
        Arc::new(Self { fields })
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        find_name(
            self.fields.iter().map(|field| field.name.as_str()),
            name.trim(),
        )
    }
}
