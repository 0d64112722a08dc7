//! Shows a Parquet file as part of a Delta or Iceberg table: under the table's present column names,
//! with the columns that the file lacks, and without its deleted rows.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Float32Array, Float64Array, Int64Array, NullArray,
    StringArray, Time64MicrosecondArray, TimestampMicrosecondArray, UInt32Array,
};
use arrow_schema::{DataType, Fields};
use foldhash::HashMap;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::schema::types::TypePtr;
use roaring::RoaringBitmap;

use crate::error::Fault;
use crate::label_key;
use crate::read::arrow::{kind_of, type_name};
use crate::read::partition::{CALENDAR, is_calendar};
use crate::read::{DateOrder, Field, Header, time_of};

/// A column of a table. The fields of a struct are columns of their own.
#[derive(Clone, Debug)]
pub(crate) struct TableColumn {
    pub name: String,
    pub data_type: DataType,
    /// Its field id, which finds it in a file that has ids.
    pub id: Option<i32>,
    /// What finds it otherwise: the names from the file's root down to it, in any case.
    pub paths: Vec<Vec<String>>,
    /// Why it is not counted.
    pub skipped: Option<&'static str>,
    /// Its value in a file that lacks it, as text.
    pub default: Option<String>,
}

/// What a table's log says of one file.
#[derive(Clone)]
pub(crate) struct Mapping {
    pub columns: Arc<[TableColumn]>,
    /// The positions of partition columns, and their values as text.
    pub partition: Vec<(usize, Option<String>)>,
    /// The numbers of the rows that are deleted.
    pub deleted: RoaringBitmap,
}

/// Where a file has the cells of a column.
#[derive(Clone)]
pub(super) enum Stored {
    /// With its type and its first Parquet column.
    InFile(DataType, usize),
    /// Every row has this array's one value.
    Constant(ArrayRef),
}

impl Mapping {
    pub fn new(columns: impl Into<Arc<[TableColumn]>>) -> Self {
        Self {
            columns: columns.into(),
            partition: Vec::new(),
            deleted: RoaringBitmap::new(),
        }
    }

    /// Changes when anything in it does.
    pub fn version(&self) -> String {
        let deleted: Vec<u8> = self.deleted.iter().flat_map(u32::to_le_bytes).collect();
        format!(
            "{:?} {:?} {}",
            self.columns,
            self.partition,
            label_key(&deleted)
        )
    }

    /// The table's columns, given the file's own.
    pub(super) fn apply(
        &self,
        file: &ArrowReaderMetadata,
        own: &[Stored],
    ) -> Result<(Arc<Header>, Vec<Stored>), Fault> {
        let mut names = Vec::new();
        let root = file.parquet_schema().root_schema();
        name_columns(file.schema().fields(), root.get_fields(), &[], &mut names);
        let ids = names.iter().map(|(id, _)| *id).zip(own);
        let by_id: HashMap<_, _> = ids.filter_map(|(id, stored)| Some((id?, stored))).collect();
        let by_path: HashMap<_, _> = names
            .iter()
            .map(|(_, path)| folded(path))
            .zip(own)
            .collect();
        let needs_ids = self.columns.iter().all(|column| column.paths.is_empty());
        if by_id.is_empty() && needs_ids {
            return Err("it has no field ids, and the table maps no names to its columns".into());
        }
        let mut fields = Vec::new();
        let mut columns = Vec::new();
        for (position, column) in self.columns.iter().enumerate() {
            let found = match column.id {
                _ if column.skipped.is_some() => None,
                Some(id) if !by_id.is_empty() => by_id.get(&id),
                _ => column
                    .paths
                    .iter()
                    .find_map(|path| by_path.get(&folded(path))),
            };
            let partition = self.partition.iter().find(|(at, _)| *at == position);
            let text = partition.map_or(&column.default, |(_, value)| value);
            columns.push(match found {
                Some(&stored) => stored.clone(),
                None => Stored::Constant(column.constant(text.as_deref())?),
            });
            let moves_with_time =
                partition.is_some() && is_calendar(&column.name, text.as_deref().unwrap_or("-"));
            fields.push(Field {
                declared: Some(type_name(&column.data_type)),
                skipped: column
                    .skipped
                    .or(kind_of(&column.data_type).err())
                    .or(moves_with_time.then_some(CALENDAR)),
                ..Field::new(&column.name)
            });
        }
        Ok((Header::new(fields), columns))
    }
}

fn folded(path: &[String]) -> String {
    path.join("\0").to_lowercase()
}

/// Adds the field id and path of each column, in the order of `arrow::leaves`.
fn name_columns(
    fields: &Fields,
    types: &[TypePtr],
    parent: &[String],
    names: &mut Vec<(Option<i32>, Vec<String>)>,
) {
    for (field, parquet) in fields.iter().zip(types) {
        let path = [parent, &[field.name().clone()]].concat();
        let info = parquet.get_basic_info();
        match field.data_type() {
            DataType::Struct(children) => {
                name_columns(children, parquet.get_fields(), &path, names)
            }
            _ => names.push((info.has_id().then(|| info.id()), path)),
        }
    }
}

impl TableColumn {
    /// A column that files hold under this name.
    pub fn named(name: &str, data_type: DataType) -> Self {
        Self {
            name: name.to_owned(),
            data_type,
            id: None,
            paths: vec![vec![name.to_owned()]],
            skipped: None,
            default: None,
        }
    }

    /// An array of one cell, from a value as a log spells it.
    fn constant(&self, text: Option<&str>) -> Result<ArrayRef, Fault> {
        const DAY: i64 = 86_400_000_000;
        let Some(text) = text.filter(|_| self.skipped.is_none()) else {
            return Ok(Arc::new(NullArray::new(1)));
        };
        let time = || time_of(text.as_bytes(), DateOrder::Unknown).ok();
        let parse = || -> Option<ArrayRef> {
            Some(match &self.data_type {
                DataType::Boolean => Arc::new(BooleanArray::from(vec![text.parse::<bool>().ok()?])),
                DataType::Date32 => {
                    Arc::new(Date32Array::from(vec![time()?.div_euclid(DAY) as i32]))
                }
                DataType::Timestamp(..) => Arc::new(TimestampMicrosecondArray::from(vec![time()?])),
                // Of a time of day, only whether it is null is counted.
                DataType::Time64(_) => Arc::new(Time64MicrosecondArray::from(vec![0])),
                DataType::Float32 => Arc::new(Float32Array::from(vec![text.parse::<f32>().ok()?])),
                other if other.is_integer() => {
                    Arc::new(Int64Array::from(vec![text.parse::<i64>().ok()?]))
                }
                other if other.is_numeric() => {
                    Arc::new(Float64Array::from(vec![text.parse::<f64>().ok()?]))
                }
                DataType::Utf8 | DataType::Binary | DataType::FixedSizeBinary(_) => {
                    Arc::new(StringArray::from(vec![text]))
                }
                _ => return None,
            })
        };
        parse().ok_or_else(|| {
            let Self {
                name, data_type, ..
            } = self;
            let kind = type_name(data_type);
            format!("the table's log gives the column `{name}` a value that is no {kind}").into()
        })
    }
}

/// `rows` copies of an array's first cell.
pub(super) fn repeated(cell: &ArrayRef, rows: usize) -> Result<ArrayRef, Fault> {
    let first = UInt32Array::from_value(0, rows);
    Ok(arrow_select::take::take(cell, &first, None)?)
}
