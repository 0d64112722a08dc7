//! Commits against a catalog: their impact, the proposals that follow, and the webhooks that bring them.

mod dbt;
mod gates;
pub mod github;
mod impact;
mod llm;
mod migration_tools;
mod proposals;
pub mod service;
mod story;
mod unchecked;
mod undo;
mod webhooks;

use std::{path::Path, process::Command};

use serde_json::{Value, json};

use crate::support::{Run, world::World};

pub const PII: &str = "urn:li:tag:PII";
pub const CONFIG: &str = "[[repo]]\nname = \"acme/warehouse\"\nplatform = \"postgres\"\ndatabase = \"shop\"\nschema = \"public\"\n";
/// A rename, a comment and a new column of personal data.
pub const MIGRATION: &str = "ALTER TABLE orders RENAME amount TO revenue;
    COMMENT ON COLUMN orders.country IS 'Where it ships to';
    ALTER TABLE orders ADD COLUMN email_hash text;";
pub const MIGRATED: &[&str] = &["id", "revenue", "country", "email_hash"];

/// A repository of migrations, and the table `orders` that the model `churn` reads.
pub struct Shop {
    pub world: World,
    pub orders: String,
    pub model: String,
}

pub fn git(folder: &Path, arguments: &[&str]) -> Option<String> {
    let mut command = Command::new("git");
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .current_dir(folder);
    let output = command
        .args(["-c", "user.name=Test", "-c", "user.email=test@example.com"])
        .args(arguments)
        .output()
        .unwrap();
    output
        .status
        .success()
        .then(|| String::from_utf8(output.stdout).unwrap())
}

impl Shop {
    pub fn new() -> Self {
        Self::on(World::on_files())
    }

    pub fn on(mut world: World) -> Self {
        let orders = world.urn("dataset", "postgres", "shop.public.orders");
        world.modified(&orders, 1);
        let model = world.model("churn", &[&orders]);
        world.owners(&model, &["urn:li:corpuser:ml-lead"]);
        world.config(CONFIG);
        let mut shop = Self {
            world,
            orders,
            model,
        };
        shop.ingest(&["id", "amount", "country"]);
        shop.git(&["init", "--initial-branch=main"]);
        shop.commit(&[("README.txt", "Migrations")]);
        shop
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        git(&self.world.sandbox.path(""), arguments)
            .unwrap_or_else(|| panic!("git {arguments:?}"))
            .trim()
            .to_owned()
    }

    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        self.commit_saying("Change", files)
    }

    pub fn commit_saying(&self, message: &str, files: &[(&str, &str)]) -> String {
        files
            .iter()
            .for_each(|(path, text)| self.world.sandbox.write(path, text));
        self.git(
            &["add", "--"]
                .into_iter()
                .chain(files.iter().map(|(path, _)| *path))
                .collect::<Vec<_>>(),
        );
        self.git(&["commit", "--allow-empty", "--message", message]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Each column is a name, perhaps with `: its ingested description`.
    pub fn ingest(&mut self, columns: &[&str]) {
        self.ingest_into(&self.orders.clone(), columns);
    }

    pub fn ingest_into(&mut self, dataset: &str, columns: &[&str]) {
        let field = |column: &&str| {
            let (name, description) = column.split_once(": ").unwrap_or((column, ""));
            json!({"fieldPath": name, "nativeDataType": "INTEGER", "description": description, "type": {"type": {"com.linkedin.schema.NumberType": {}}}})
        };
        self.world
            .fields(dataset, columns.iter().map(field).collect());
    }

    /// What people had written in DataHub before dataforge came.
    pub fn annotate(&mut self, entries: Value) {
        self.world.put(
            &self.orders,
            "editableSchemaMetadata",
            json!({"editableSchemaFieldInfo": entries}),
        );
    }

    /// A column's edited entry, or null.
    pub fn edited(&self, path: &str) -> Value {
        self.edited_in(&self.orders, path)
    }

    pub fn edited_in(&self, dataset: &str, path: &str) -> Value {
        let aspect = self.world.catalog.aspect(dataset, "editableSchemaMetadata");
        let mut entries = aspect["editableSchemaFieldInfo"]
            .as_array()
            .into_iter()
            .flatten();
        entries
            .find(|entry| entry["fieldPath"] == path)
            .cloned()
            .unwrap_or_default()
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        self.world.run(&[arguments, &["--format", "json"]].concat())
    }

    /// Of the last commit.
    #[track_caller]
    pub fn impact(&self, code: i32) -> Value {
        self.run(&["impact", "--git", "HEAD~1..HEAD"])
            .exits(code)
            .json()
    }

    /// Commits `files`, and gives each change and each place that was not understood in words.
    #[track_caller]
    pub fn outcome(&self, files: &[(&str, &str)], code: i32) -> Vec<String> {
        self.commit(files);
        let impact = self.impact(code);
        let words = |item: &Value, keys: &[&str]| {
            keys.iter()
                .filter_map(|key| item[key].as_str())
                .collect::<Vec<_>>()
                .join(" ")
        };
        let list = |key: &str| impact[key].as_array().unwrap().iter();
        let changes =
            list("changes").map(|change| words(change, &["change", "column", "to", "effect"]));
        changes
            .chain(list("not_understood").map(|doubt| format!("? {}", words(doubt, &["file"]))))
            .collect()
    }

    #[track_caller]
    pub fn propose(&self) -> Value {
        self.run(&["propose", "--git", "HEAD~1..HEAD"])
            .exits(0)
            .json()
    }

    pub fn proposals(&self) -> Value {
        self.run(&["proposals", "list"]).exits(0).json()
    }

    pub fn decide(&self, verb: &str, proposal: &Value) -> Run {
        self.run(&["proposals", verb, proposal["id"].as_str().unwrap()])
    }

    /// Oldest first.
    pub fn trail(&self, kind: &str) -> Vec<Value> {
        let trail = self.run(&["audit", "--limit", "1000"]).exits(0).json();
        trail["entries"]
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .filter(|entry| entry["kind"] == kind)
            .cloned()
            .collect()
    }
}

/// The only proposal of a kind for a column; `""` for the table.
#[track_caller]
pub fn find<'a>(result: &'a Value, column: &str, kind: &str) -> &'a Value {
    let all = result["proposals"].as_array().unwrap().iter();
    let found: Vec<_> = all
        .filter(|it| it["column"].as_str().unwrap_or_default() == column && it["kind"] == kind)
        .collect();
    assert_eq!(found.len(), 1, "{kind} on {column:?} in {result:#}");
    found[0]
}

pub fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|it| it[key].as_str().unwrap_or_default())
        .collect()
}
