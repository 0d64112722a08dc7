//! Passes on every row of a few columns, as the database sends them.

use super::session::{Row, Scan, Session, SqlColumn, Type};
use super::time::{TimeColumn, microseconds};
use crate::error::Fault;
use crate::profile::require_column;
use crate::read::{BATCH_ROWS, as_key, number_of};
use crate::reader::EachBatch;
use crate::{BatchColumn, ReadAs, Request, RowBatch};

pub(crate) async fn stream<S: Session>(
    mut scan: Scan<S>,
    request: &Request,
    columns: &[(String, ReadAs)],
    each: EachBatch<'_>,
) -> Result<(), Fault> {
    TimeColumn::apply(&mut scan, request).await?;
    let mut values = String::new();
    for (name, read_as) in columns {
        let names = scan.columns.iter().map(|column| column.name.as_str());
        let column = scan.columns[require_column(&scan.name, names, name)?].clone();
        values += &format!("{}, ", value(&mut scan, &column, *read_as).await?);
    }
    let empty = |number| RowBatch::empty((0, 0, number), columns);
    let mut batch = empty(0);
    let mut add = |row: Row| {
        for (i, (cells, (name, read_as))) in batch.columns.iter_mut().zip(columns).enumerate() {
            match (cells, row.text(i)) {
                (BatchColumn::Numbers(numbers), Some(text)) => {
                    numbers.push(number_of(text.as_bytes(), name)?)
                }
                (BatchColumn::Numbers(numbers), None) => {
                    numbers.push(row.number(i).unwrap_or(f64::NAN))
                }
                (BatchColumn::Texts(texts), Some(text)) if *read_as == ReadAs::Key => {
                    texts.push(Some(&as_key(text.as_bytes())))
                }
                (BatchColumn::Texts(texts), text) => texts.push(text.map(str::as_bytes)),
                (BatchColumn::Times(times), _) => times.push(microseconds(row.number(i))),
            }
        }
        batch.rows += 1;
        if batch.rows == BATCH_ROWS {
            let next = empty(batch.place.2 + 1);
            each(std::mem::replace(&mut batch, next));
        }
        Ok(())
    };
    let sql = format!("SELECT {values}0 FROM {} WHERE {}", scan.table, scan.filter);
    scan.query(sql, &mut add).await?;
    if batch.rows > 0 {
        each(batch);
    }
    scan.session.close().await;
    Ok(())
}

async fn value<S: Session>(
    scan: &mut Scan<S>,
    column: &SqlColumn,
    read_as: ReadAs,
) -> Result<String, Fault> {
    Ok(match (read_as, column.kind) {
        (_, Type::Skipped(reason)) => {
            return Err(format!("the column `{}` is of no use: {reason}", column.name).into());
        }
        (_, Type::Nested) => {
            return Err(format!("the column `{}` holds lists or maps", column.name).into());
        }
        (ReadAs::Time, Type::Seconds) => column.value.clone(),
        (ReadAs::Time, _) => TimeColumn::new(scan, column).await?.seconds,
        (ReadAs::Number, Type::Number) => scan.dialect.as_double(&column.value),
        _ => scan.dialect.text(&column.value),
    })
}
