//! What each of Alembic's operations does to a table.

use dataforge_domain::Column;

use super::{
    module::Module,
    python::{Call, Token, unqualified},
};
use crate::fact::{Fact, Shape, Table, Unclear};

#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "create_index", "drop_index", "create_foreign_key", "create_primary_key",
    "create_unique_constraint", "create_check_constraint", "create_exclude_constraint",
    "drop_constraint", "bulk_insert", "f", "get_bind", "get_context", "inline_literal",
];
pub const COMPUTED: Unclear = "its arguments are not known until it runs";
/// A constant may be the argument of any number of calls.
const LONGEST_TYPE: usize = 4000;

/// One call of a method of `op`, or of a batch, which names its table once for all its calls.
pub struct Operation<'a, 'm> {
    pub module: &'m Module<'a>,
    pub call: &'m Call<'a>,
    pub batch: Option<&'m Result<Table, Unclear>>,
}

impl<'a> Operation<'a, '_> {
    pub fn facts(&self) -> Result<Vec<(Table, Fact)>, Unclear> {
        if HARMLESS.contains(&self.call.method()) {
            return Ok(Vec::new());
        }
        let facts = match self.call.method() {
            "create_table" => self.create_table(),
            _ if self.call.is_open_ended() => return Err(COMPUTED),
            "add_column" => {
                let column = self
                    .argument(1, "column")
                    .and_then(|tokens| self.column(tokens));
                Fact::added(column.ok_or(COMPUTED)?)
            }
            "drop_column" => vec![Fact::removed(self.string(1, "column_name")?)],
            "alter_column" => self.alter_column()?,
            "drop_table" => vec![Fact::Dropped],
            "rename_table" => {
                let name = self.string(1, "new_table_name")?;
                vec![Fact::Moved(self.table()?.renamed(name))]
            }
            "create_table_comment" => vec![Fact::described(None, &self.string(1, "comment")?)],
            "drop_table_comment" => vec![Fact::described(None, "")],
            _ => return Err("this operation is not understood"),
        };
        let table = self.table()?;
        Ok(facts
            .into_iter()
            .map(|fact| (table.clone(), fact))
            .collect())
    }

    pub fn table(&self) -> Result<Table, Unclear> {
        if let Some(table) = self.batch {
            return table.clone();
        }
        let name = self
            .string(0, "table_name")
            .or_else(|_| self.string(0, "old_table_name"))?;
        // A schema from the application's settings is the one that the repository's settings give.
        let schema = self.call.keyword("schema").or_else(|| {
            let is_batch = self.call.method() == "batch_alter_table";
            self.call.positional().nth(1).filter(|_| is_batch)
        });
        let schema = schema.and_then(|tokens| self.module.string(tokens));
        Ok(Table::of_sql(schema.into_iter().chain([name]).collect()))
    }

    fn alter_column(&self) -> Result<Vec<Fact>, Unclear> {
        let name = self.string(1, "column_name")?;
        // Old releases of Alembic took the new name and type by position too.
        if self.call.positional().count() > 3 - usize::from(self.batch.is_some()) {
            return Err(COMPUTED);
        }
        let mut facts = Vec::new();
        if let Some(tokens) = self.call.keyword("type_") {
            let existing = self
                .call
                .keyword("existing_type")
                .map(|tokens| self.data_type(tokens));
            facts.push(Fact::retyped(
                name.clone(),
                existing.unwrap_or_default(),
                self.data_type(tokens),
            ));
        }
        facts.extend(
            self.comment(self.call)
                .map(|text| Fact::described(Some(&name), &text)),
        );
        if let Some(tokens) = self
            .call
            .keyword("new_column_name")
            .or(self.call.keyword("name"))
        {
            facts.push(Fact::renamed(
                name,
                self.module.string(tokens).ok_or(COMPUTED)?,
            ));
        }
        Ok(facts)
    }

    fn create_table(&self) -> Vec<Fact> {
        let mut shape = Shape::default();
        for tokens in self.call.positional().skip(1) {
            let is_constraint = |call: Call| {
                ["Constraint", "Index"]
                    .iter()
                    .any(|end| call.method().ends_with(end))
            };
            match self.column(tokens) {
                Some(column) => shape.columns.push(column),
                None if Call::of(tokens).is_some_and(is_constraint) => {}
                None => shape.unknown.push(unqualified(tokens)),
            }
        }
        Fact::defined(shape, false, self.comment(self.call))
    }

    fn column(&self, tokens: &'a [Token]) -> Option<Column> {
        let call = Call::of(self.module.value(tokens)).filter(|call| call.method() == "Column")?;
        let name = self.module.string(call.argument(0, "name")?)?;
        let data_type = call
            .argument(1, "type_")
            .map(|tokens| self.data_type(tokens));
        Some(Column {
            description: self.comment(&call),
            ..Column::new(&name, &data_type.unwrap_or_default())
        })
    }

    /// As SQLAlchemy prints it. Of a type with variants for some databases, the general one.
    fn data_type(&self, tokens: &'a [Token]) -> String {
        let tokens = self.module.value(tokens);
        let variant = tokens
            .iter()
            .position(|token| token.word() == Some("with_variant"));
        dataforge_domain::text::shorten(
            &unqualified(&tokens[..variant.unwrap_or(tokens.len())]),
            LONGEST_TYPE,
        )
    }

    fn comment(&self, call: &Call<'a>) -> Option<String> {
        self.module.string(call.keyword("comment")?)
    }

    /// `position` counts the table's name, which a batch leaves out.
    fn argument(&self, position: usize, key: &str) -> Option<&'a [Token]> {
        self.call
            .argument(position - usize::from(self.batch.is_some()), key)
    }

    fn string(&self, position: usize, key: &str) -> Result<String, Unclear> {
        let tokens = self.argument(position, key);
        tokens
            .and_then(|tokens| self.module.string(tokens))
            .ok_or(COMPUTED)
    }
}
