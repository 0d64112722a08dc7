//! Finds the dataset that a table's name in the code stands for. It never picks one of several.

use std::collections::HashMap;

use dataforge_domain::{Lineage, Urn, text};

use super::fact::{Origin, Table};

pub(crate) const DBT: &str = "dbt";
/// These have databases and no schemas.
const TWO_LEVELS: &[&str] = &["mysql", "mariadb", "hive", "clickhouse"];

/// Where a repository's tables live in the catalog.
#[derive(Clone, Debug)]
pub struct Namespace {
    pub platform: Option<String>,
    pub instance: Option<String>,
    pub database: Option<String>,
    pub schema: Option<String>,
    pub env: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resolution {
    /// The settings spell its URN.
    Exact(Urn),
    /// The only dataset whose name fits.
    ByName(Urn),
    Ambiguous(Vec<Urn>),
    Missing,
}

/// The catalog's datasets by the last part of their names, in lower case.
#[derive(Default)]
pub struct Directory(HashMap<String, Vec<Urn>>);

impl Directory {
    pub fn new(datasets: Vec<Urn>) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for urn in datasets {
            let name = urn
                .name()
                .rsplit('.')
                .next()
                .unwrap_or_default()
                .to_lowercase();
            by_name.entry(name).or_default().push(urn);
        }
        Self(by_name)
    }
}

impl Default for Namespace {
    fn default() -> Self {
        Self {
            platform: None,
            instance: None,
            database: None,
            schema: None,
            env: "PROD".to_owned(),
        }
    }
}

impl Namespace {
    /// The full names that `table` may have, the likeliest first.
    fn full_names(&self, table: &Table) -> Vec<String> {
        let has_schemas = !self
            .platform
            .as_deref()
            .is_some_and(|platform| TWO_LEVELS.contains(&platform));
        let database = self.database.as_deref();
        let name = Some(table.name());
        let mut names = match &table.parts[..] {
            [_] if !has_schemas => vec![[database.or(self.schema.as_deref()), None, name]],
            [_] if self.schema.is_some() => vec![[database, self.schema.as_deref(), name]],
            [_] => vec![[database, Some("public"), name], [database, None, name]],
            [own, schema, _] if schema.is_empty() => {
                vec![[
                    Some(&**own),
                    self.schema
                        .as_deref()
                        .or(Some("public"))
                        .filter(|_| has_schemas),
                    name,
                ]]
            }
            [schema, _] if has_schemas => vec![[database, Some(&**schema), name]],
            _ => return vec![table.to_string()],
        };
        if let [qualifier, _] = &table.parts[..]
            && database.is_some_and(|database| database.eq_ignore_ascii_case(qualifier))
        {
            names.push([database, None, name]);
        }
        names
            .iter()
            .map(|parts| {
                parts
                    .iter()
                    .flatten()
                    .copied()
                    .collect::<Vec<_>>()
                    .join(".")
            })
            .collect()
    }

    /// Equal for two spellings of one table.
    pub fn key(&self, table: &Table) -> String {
        format!(
            "{:?}:{}",
            table.origin,
            self.full_names(table)[0].to_lowercase()
        )
    }

    fn platforms(&self, table: &Table) -> Vec<&str> {
        let dbt = (table.origin != Origin::Sql).then_some(DBT);
        dbt.into_iter().chain(self.platform.as_deref()).collect()
    }

    /// The URNs that the settings spell for `table`, the likeliest first.
    pub fn candidates(&self, table: &Table) -> Vec<Urn> {
        let mut urns = Vec::new();
        for platform in self.platforms(table) {
            for name in self.full_names(table) {
                for name in [name.to_lowercase(), name.clone(), name.to_uppercase()] {
                    let instance = self
                        .instance
                        .as_ref()
                        .map(|instance| format!("{instance}."))
                        .unwrap_or_default();
                    let name = name
                        .replace(',', "%2C")
                        .replace('(', "%28")
                        .replace(')', "%29");
                    let urn = format!(
                        "urn:li:dataset:(urn:li:dataPlatform:{platform},{instance}{name},{})",
                        self.env
                    );
                    urns.extend(Some(Urn::new(urn)).filter(|urn| !urns.contains(urn)));
                }
            }
        }
        urns
    }

    /// The datasets whose names fit `table`, for when no candidate exists.
    pub fn lookalikes(&self, table: &Table, directory: &Directory) -> Vec<Urn> {
        let platforms = self.platforms(table);
        let names = self.full_names(table);
        let fits = |urn: &&Urn| {
            let name = format!(".{}", urn.name().to_lowercase());
            let holds = |part: Option<&str>| {
                part.is_none_or(|part| name.contains(&format!(".{}.", part.to_lowercase())))
            };
            let (database, schema) = self.place_of(table);
            // A macro may put a dbt model in any schema, so only its database must fit.
            let is_placed_by_dbt = match table.origin {
                Origin::DbtModel => {
                    urn.is_on(DBT) || schema.is_none() || self.fits_schema(table, urn)
                }
                Origin::DbtSource => table.parts.len() == 1 && urn.is_on(DBT),
                Origin::Sql => false,
            };
            let is_named = match is_placed_by_dbt {
                true => holds(database),
                false => names
                    .iter()
                    .any(|full| name.ends_with(&format!(".{}", full.to_lowercase()))),
            };
            let is_on_platform = self.platform.is_none()
                || urn
                    .platform()
                    .is_some_and(|platform| platforms.contains(&&*platform.name()));
            is_named
                && is_on_platform
                && holds(self.instance.as_deref())
                && urn.parts().last() == Some(&&*self.env)
        };
        directory
            .0
            .get(&table.name().to_lowercase())
            .into_iter()
            .flatten()
            .filter(fits)
            .cloned()
            .collect()
    }

    /// The database and schema that the code or else the settings give.
    fn place_of<'a>(&'a self, table: &'a Table) -> (Option<&'a str>, Option<&'a str>) {
        let own = |from_end: usize| {
            table
                .parts
                .iter()
                .nth_back(from_end)
                .filter(|part| !part.is_empty())
        };
        let database = own(2).or(self.database.as_ref());
        let schema = own(1).or(self.schema.as_ref());
        (database.map(String::as_str), schema.map(String::as_str))
    }

    /// dbt builds a model of the schema `marts` in `analytics_marts`, unless a macro says
    /// otherwise.
    fn fits_schema(&self, table: &Table, urn: &Urn) -> bool {
        let name = urn.name().to_lowercase();
        let (Some(found), (_, Some(wanted))) = (name.rsplit('.').nth(1), self.place_of(table))
        else {
            return false;
        };
        let wanted = wanted.to_lowercase();
        let is_custom = table
            .parts
            .iter()
            .nth_back(1)
            .is_some_and(|schema| !schema.is_empty());
        let extends = |long: &str, short: &str| long.ends_with(&format!("_{short}"));
        found == wanted || (is_custom && (extends(found, &wanted) || extends(&wanted, found)))
    }

    /// `lineage` holds every candidate and lookalike, with their siblings.
    pub fn resolve(&self, table: &Table, directory: &Directory, lineage: &Lineage) -> Resolution {
        let is_live = |urn: &Urn| {
            lineage
                .snapshots
                .get(urn)
                .is_some_and(|snapshot| snapshot.is_live())
        };
        if let Some(urn) = self.candidates(table).into_iter().find(is_live) {
            return Resolution::Exact(urn);
        }
        let mut found = self.lookalikes(table, directory);
        found.retain(is_live);
        if found.iter().any(|urn| self.fits_schema(table, urn)) && table.origin == Origin::DbtModel
        {
            found.retain(|urn| self.fits_schema(table, urn));
        }
        found.sort_by_key(|urn| {
            (
                lineage.asset(urn).urn().clone(),
                urn.is_on(DBT) == (table.origin == Origin::Sql),
            )
        });
        found.dedup_by_key(|urn| lineage.asset(urn).urn().clone());
        match &found[..] {
            [] => Resolution::Missing,
            [only] => Resolution::ByName(only.clone()),
            _ => Resolution::Ambiguous(found),
        }
    }
}

impl Resolution {
    pub fn urn(&self) -> Option<&Urn> {
        match self {
            Self::Exact(urn) | Self::ByName(urn) => Some(urn),
            _ => None,
        }
    }

    pub fn why_unresolved(&self) -> String {
        match self {
            Self::Ambiguous(urns) => format!(
                "it is ambiguous: it could be {}; set `platform`, `database` and `schema` in \
                 [[repo]]",
                text::list(urns.iter().map(Urn::as_str), 3)
            ),
            _ => "the catalog has no such table; ingest it, or check `platform`, `database` and \
                  `schema` in [[repo]]"
                .to_owned(),
        }
    }
}
