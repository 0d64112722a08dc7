//! Reads Liquibase's changelogs in XML, YAML and JSON. Those in formatted SQL are read as SQL.

mod node;

use std::collections::HashMap;

use dataforge_domain::Column;

use self::node::Node;
use crate::{
    fact::{Cited, Extracted, Fact, Place, Shape, Table, Unclear},
    files::{self, File},
    sql::{self, Dialect},
};

/// Changes and other elements that leave every column's name and type alone.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "addAutoIncrement", "addCheckConstraint", "addDefaultValue", "addForeignKeyConstraint",
    "addLookupTable", "addNotNullConstraint", "addPrimaryKey", "addUniqueConstraint",
    "alterSequence", "comment", "createFunction", "createIndex", "createProcedure",
    "createSequence", "createTrigger", "delete", "dropAllForeignKeyConstraints",
    "dropCheckConstraint", "dropDefaultValue", "dropForeignKeyConstraint", "dropFunction",
    "dropIndex", "dropNotNullConstraint", "dropPrimaryKey", "dropProcedure", "dropSequence",
    "dropTrigger", "dropUniqueConstraint", "empty", "insert", "loadData", "loadUpdateData",
    "output", "preConditions", "property", "renameSequence", "rollback", "stop", "tagDatabase",
    "update", "validCheckSum", "context", "contextFilter", "labels", "dbms", "logicalFilePath",
    "objectQuotingStrategy",
];
const UNNAMED: Unclear = "a name or type is missing, or is a property that another file sets";

pub fn is_changelog(file: &File) -> bool {
    let opens = |line: &str| {
        let line = line.trim_start_matches([' ', '\t', '{', '"', '\'']);
        line.strip_prefix("databaseChangeLog")
            .is_some_and(|rest| rest.trim_start_matches(['"', '\'', ' ']).starts_with(':'))
    };
    match &*files::extension(&file.path) {
        "xml" => {
            file.text.contains("databaseChangeLog>") || file.text.contains("<databaseChangeLog ")
        }
        "yml" | "yaml" | "json" => file.text.lines().any(opens),
        _ => false,
    }
}

pub fn read(file: &File, dialect: Dialect, extracted: &mut Extracted) {
    let parsed = match &*files::extension(&file.path) {
        "xml" => Node::from_xml(&file.text),
        _ => Node::from_yaml(&file.text),
    };
    let root = match parsed {
        Ok(root) => root,
        Err(error) => {
            let reason = format!("it cannot be read as a changelog: {error}");
            return extracted.doubt_file(&file.path, &file.text, reason);
        }
    };
    for node in root.all("databaseChangeLog") {
        let mut changelog = Changelog {
            path: &file.path,
            properties: properties(node),
            dialect,
            extracted,
        };
        for child in &node.children {
            changelog.element(child, false);
        }
    }
}

/// The value of each property. One that differs between databases has none.
fn properties(changelog: &Node) -> HashMap<&str, Option<&str>> {
    let mut properties = HashMap::new();
    for property in changelog.all("property") {
        let value = property.get("value");
        let known = properties
            .entry(property.get("name").unwrap_or_default())
            .or_insert(value);
        known.take_if(|known| Some(*known) != value);
    }
    properties
}

struct Changelog<'a> {
    path: &'a str,
    properties: HashMap<&'a str, Option<&'a str>>,
    dialect: Dialect,
    extracted: &'a mut Extracted,
}

impl Changelog<'_> {
    fn element(&mut self, node: &Node, is_conditional: bool) {
        let place = Place {
            file: self.path.to_owned(),
            line: node.line,
        };
        let first = self.extracted.facts.len();
        match &*node.name {
            "changeSet" if node.is_set("ignore") => {}
            "changeSet" | "modifyChangeSets" => {
                let may_be_skipped = ["dbms", "context", "contextFilter"]
                    .iter()
                    .any(|key| node.get(key).is_some())
                    || node.all("preConditions").next().is_some();
                for child in &node.children {
                    self.element(child, may_be_skipped);
                }
            }
            "include" | "includeAll" | "sqlFile" => {
                let path = node.get("file").or(node.get("path")).unwrap_or_default();
                self.extracted.includes.push((place, self.fill(path)));
            }
            "sql" => {
                let sql = self.fill(node.get("sql").unwrap_or(&node.text));
                let sql = match node
                    .get("endDelimiter")
                    .filter(|mark| !mark.contains(char::is_alphabetic))
                {
                    Some(mark) => {
                        format!("DELIMITER {}\n{sql}", mark.trim_start_matches(['\\', '\n']))
                    }
                    None => sql,
                };
                sql::read(&place, &sql, self.dialect, self.extracted);
            }
            name if HARMLESS.contains(&name) => {}
            // It edits the generated SQL, usually to add one database's options.
            "modifySql"
                if !files::words(&node.summary())
                    .any(|word| files::is_one_of(word, &["drop", "rename", "alter"])) => {}
            _ => {
                let outcome = self.change(node);
                self.extracted.statements.count(outcome.is_ok());
                match outcome {
                    Ok((table, facts)) => {
                        let cite = |fact| Cited::new((table.clone(), fact), &place);
                        self.extracted.facts.extend(facts.into_iter().map(cite));
                    }
                    Err(reason) => self.extracted.doubt(&place, &node.summary(), reason),
                }
            }
        }
        for fact in &mut self.extracted.facts[first..] {
            fact.is_conditional |= is_conditional;
        }
    }

    fn change(&self, node: &Node) -> Result<(Table, Vec<Fact>), Unclear> {
        let value = |key| self.value(node, key);
        let remarks = node.get("remarks").map(|text| self.fill(text));
        let columns = || {
            node.all("column")
                .map(|column| self.column(column))
                .collect::<Result<Vec<_>, _>>()
        };
        let mut facts = match &*node.name {
            "addColumn" => columns()?.into_iter().flat_map(Fact::added).collect(),
            "dropColumn" if node.get("columnName").is_some() => {
                vec![Fact::removed(value("columnName")?)]
            }
            "dropColumn" => {
                let dropped = Some(columns()?)
                    .filter(|columns| !columns.is_empty())
                    .ok_or(UNNAMED)?;
                dropped
                    .into_iter()
                    .map(|column| Fact::removed(column.name))
                    .collect()
            }
            "renameColumn" => vec![Fact::renamed(
                value("oldColumnName")?,
                value("newColumnName")?,
            )],
            "modifyDataType" => {
                vec![Fact::retyped(
                    value("columnName")?,
                    String::new(),
                    sql_type(&value("newDataType")?),
                )]
            }
            "modifyColumn" => {
                let retype = |column: Column| {
                    (!column.data_type.is_empty())
                        .then(|| Fact::retyped(column.name, String::new(), column.data_type))
                        .ok_or(UNNAMED)
                };
                columns()?
                    .into_iter()
                    .map(retype)
                    .collect::<Result<_, _>>()?
            }
            "createTable" => Fact::defined(
                Shape {
                    columns: columns()?,
                    unknown: Vec::new(),
                },
                false,
                remarks,
            ),
            "createView" => {
                let query = self.fill(node.get("selectQuery").unwrap_or(&node.text));
                let shape = sql::select::shape_of(&query, self.dialect, Vec::new());
                vec![Fact::Defined {
                    shape,
                    replaces: node.is_set("replaceIfExists"),
                }]
            }
            "dropTable" | "dropView" => vec![Fact::Dropped],
            "renameTable" | "renameView" => Vec::new(),
            "setTableRemarks" => vec![Fact::described(None, &remarks.unwrap_or_default())],
            "setColumnRemarks" => vec![Fact::described(
                Some(&value("columnName")?),
                &remarks.unwrap_or_default(),
            )],
            _ => return Err("this kind of change is not understood"),
        };
        let keys = ["tableName", "viewName", "oldTableName", "oldViewName"];
        let name = keys.iter().find_map(|key| value(key).ok()).ok_or(UNNAMED)?;
        // A schema that is a property is the one that the repository's settings give.
        let qualifiers = ["catalogName", "schemaName"]
            .into_iter()
            .filter_map(|key| value(key).ok());
        let table = Table::of_sql(qualifiers.chain([name]).collect());
        if ["renameTable", "renameView"].contains(&&*node.name) {
            facts.push(Fact::Moved(
                table.renamed(value("newTableName").or(value("newViewName"))?),
            ));
        }
        Ok((table, facts))
    }

    fn column(&self, node: &Node) -> Result<Column, Unclear> {
        let data_type = sql_type(&self.value(node, "type").unwrap_or_default());
        Ok(Column {
            description: node.get("remarks").map(|text| self.fill(text)),
            ..Column::new(&self.value(node, "name")?, &data_type)
        })
    }

    fn value(&self, node: &Node, key: &str) -> Result<String, Unclear> {
        let value = node.get(key).map(|text| self.fill(text));
        value.filter(|text| !text.contains("${")).ok_or(UNNAMED)
    }

    fn fill(&self, text: &str) -> String {
        sql::fill_placeholders(text, |name| *self.properties.get(name)?)
    }
}

/// Liquibase also takes JDBC's names for types.
fn sql_type(written: &str) -> String {
    written.trim_start_matches("java.sql.Types.").to_owned()
}
