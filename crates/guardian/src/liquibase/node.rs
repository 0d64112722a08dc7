//! A changelog as one tree, whether it is written in XML, YAML or JSON.

use quick_xml::{
    Reader,
    escape::unescape,
    events::{BytesStart, Event},
};
use serde_json::Value;

use crate::yaml;

const DEEPEST: usize = 64;
/// YAML and JSON need these keys to hold a list, where XML simply nests its elements.
const LISTS: &[&str] = &["changes", "columns"];
/// A change set's attributes that may be left blank, and are then no change of an unknown kind.
const TEXTS: &[&str] = &["id", "author", "created"];

#[derive(Debug, Default)]
pub struct Node {
    pub name: String,
    pub attributes: Vec<(String, String)>,
    pub children: Vec<Node>,
    pub text: String,
    /// Known only in XML.
    pub line: Option<u64>,
}

impl Node {
    /// In YAML, a key with a plain value may be either an attribute or an element with text.
    pub fn get(&self, key: &str) -> Option<&str> {
        let attribute = self.attributes.iter().find(|(name, _)| name == key);
        attribute
            .map(|(_, value)| value.trim())
            .filter(|value| !value.is_empty())
    }

    pub fn is_set(&self, key: &str) -> bool {
        self.get(key)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// All that it says, without regard to where it stands in its file.
    pub fn summary(&self) -> String {
        let attributes = self
            .attributes
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        let parts = [self.name.clone()].into_iter().chain(attributes);
        let parts = parts.chain(self.text.split_whitespace().map(str::to_owned));
        Vec::from_iter(parts.chain(self.children.iter().map(Self::summary))).join(" ")
    }

    /// A nameless node that holds the file's outermost ones.
    pub fn from_yaml(text: &str) -> Result<Self, String> {
        let mut root = Self::default();
        match serde_json::from_str(text) {
            Ok(json) => root.absorb(&json, false),
            Err(_) => yaml::parse(text)?
                .iter()
                .for_each(|document| root.absorb(document, false)),
        }
        Ok(root)
    }

    /// `is_item` says that the value stands in a list, where each key is an element.
    fn absorb(&mut self, value: &Value, is_item: bool) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.absorb(item, true)),
            Value::Object(entries) => {
                for (key, value) in entries {
                    match yaml::scalar(value) {
                        Some(text) if !is_item => self.attributes.push((key.clone(), text)),
                        None if !is_item && value.is_null() && TEXTS.contains(&&**key) => {}
                        None if LISTS.contains(&&**key) => self.absorb(value, true),
                        _ => {
                            let mut child = Self {
                                name: key.clone(),
                                ..Self::default()
                            };
                            child.absorb(value, false);
                            self.children.push(child);
                        }
                    }
                }
            }
            _ => self.text.extend(yaml::scalar(value)),
        }
    }

    /// A nameless node that holds the file's outermost one.
    pub fn from_xml(text: &str) -> Result<Self, String> {
        let mut reader = Reader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        let mut node = Self::default();
        let mut ancestors = Vec::new();
        let mut line = 1;
        loop {
            let start = reader.buffer_position() as usize;
            match reader
                .read_event()
                .map_err(|error| format!("line {line}: {error}"))?
            {
                Event::Start(_) if ancestors.len() == DEEPEST => {
                    return Err(format!("it is nested deeper than {DEEPEST} levels"));
                }
                Event::Start(tag) => {
                    let child =
                        Self::of_tag(&tag, line).ok_or(format!("line {line}: a bad attribute"))?;
                    ancestors.push(std::mem::replace(&mut node, child));
                }
                Event::End(_) => {
                    let parent = ancestors.pop().ok_or("a tag is closed twice")?;
                    let child = std::mem::replace(&mut node, parent);
                    node.children.push(child);
                }
                Event::Text(text) => node.text.push_str(&text),
                Event::CData(text) => node.text.push_str(&text),
                Event::GeneralRef(name) => {
                    let reference = format!("&{};", &*name);
                    let value =
                        unescape(&reference).map_err(|error| format!("line {line}: {error}"))?;
                    node.text.push_str(&value);
                }
                Event::Eof if ancestors.is_empty() => return Ok(node),
                Event::Eof => return Err(format!("<{}> is not closed", node.name)),
                _ => {}
            }
            let read = text
                .as_bytes()
                .get(start..reader.buffer_position() as usize);
            line += read
                .into_iter()
                .flatten()
                .filter(|byte| **byte == b'\n')
                .count() as u64;
        }
    }

    fn of_tag(tag: &BytesStart, line: u64) -> Option<Self> {
        let mut node = Self {
            name: tag.local_name().as_ref().to_owned(),
            line: Some(line),
            ..Self::default()
        };
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.ok()?;
            let value = unescape(&attribute.value).ok()?.into_owned();
            node.attributes
                .push((attribute.key.as_ref().to_owned(), value));
        }
        Some(node)
    }
}
