//! Makes changes part of a schema.

use std::{borrow::Borrow, collections::HashMap};

use super::{
    change::Change,
    columns::{Column, Schema},
};

impl Schema {
    /// Makes the changes in order. Making one twice changes nothing more. Each call copies the
    /// columns, so pass all the changes at once.
    pub fn apply(&mut self, changes: impl IntoIterator<Item = impl Borrow<Change>>) {
        let mut draft = Draft::default();
        for column in &self.columns {
            draft.push(column.clone());
        }
        for change in changes {
            draft.apply(change.borrow());
        }
        self.columns = draft.columns.into_iter().flatten().collect();
    }
}

/// Columns that are being edited. A removed one leaves a hole, so that the others keep their
/// places.
#[derive(Default)]
struct Draft {
    columns: Vec<Option<Column>>,
    positions: HashMap<String, usize>,
}

impl Draft {
    fn apply(&mut self, change: &Change) {
        match change {
            Change::Removed { column, .. } => drop(self.take(column)),
            Change::Added { column, data_type } => self.put(column, data_type),
            Change::Retyped { column, to, .. } => self.put(column, to),
            Change::Renamed {
                column,
                to,
                data_type,
                ..
            } => {
                if let Some((position, old)) = self.take(column)
                    && !self.positions.contains_key(to)
                {
                    self.positions.insert(to.clone(), position);
                    self.columns[position] = Some(Column {
                        name: to.clone(),
                        path: None,
                        ..old
                    });
                }
                self.put(to, data_type);
            }
        }
    }

    fn take(&mut self, name: &str) -> Option<(usize, Column)> {
        let position = self.positions.remove(name)?;
        Some((position, self.columns[position].take()?))
    }

    fn put(&mut self, name: &str, data_type: &str) {
        match self
            .positions
            .get(name)
            .and_then(|at| self.columns[*at].as_mut())
        {
            Some(known) => data_type.clone_into(&mut known.data_type),
            None => self.push(Column::new(name, data_type)),
        }
    }

    fn push(&mut self, column: Column) {
        self.positions
            .insert(column.name.clone(), self.columns.len());
        self.columns.push(Some(column));
    }
}
