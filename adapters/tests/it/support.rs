//! Writes tables as files and profiles them.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray, TimestampSecondArray};
use dataforge_adapters::{Categorical, Error, Numeric, Profile, Request, Source, Table, Values};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

pub fn rng(seed: u64) -> SmallRng {
    SmallRng::seed_from_u64(seed)
}

pub fn normal(rng: &mut SmallRng) -> f64 {
    (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt()
        * (std::f64::consts::TAU * rng.random::<f64>()).cos()
}

pub fn normals(seed: u64, rows: usize) -> Vec<f64> {
    let mut rng = rng(seed);
    (0..rows).map(|_| normal(&mut rng)).collect()
}

pub fn floats(values: impl IntoIterator<Item = impl Into<Option<f64>>>) -> ArrayRef {
    Arc::new(values.into_iter().map(Into::into).collect::<Float64Array>())
}

pub fn strings(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

pub fn seconds(values: impl IntoIterator<Item = impl Into<Option<i64>>>) -> ArrayRef {
    Arc::new(
        values
            .into_iter()
            .map(Into::into)
            .collect::<TimestampSecondArray>(),
    )
}

pub fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .unwrap()
}

pub fn parquet_with(batch: &RecordBatch, properties: WriterProperties) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

pub fn parquet(batch: &RecordBatch) -> Vec<u8> {
    parquet_with(batch, WriterProperties::default())
}

pub fn against(baseline: &Profile) -> Request {
    Request {
        against: Some(Arc::new(baseline.clone())),
        ..Request::default()
    }
}

pub fn timed(column: &str) -> Request {
    Request {
        time_column: Some(column.to_owned()),
        ..Request::default()
    }
}

pub fn try_profile(bytes: impl AsRef<[u8]>, request: &Request) -> Result<Profile, Error> {
    Table::from_bytes("input", bytes.as_ref())?.profile(request)
}

pub fn profile(bytes: impl AsRef<[u8]>) -> Profile {
    try_profile(bytes, &Request::default()).unwrap()
}

pub fn failure(bytes: impl AsRef<[u8]>) -> String {
    try_profile(bytes, &Request::default())
        .unwrap_err()
        .to_string()
}

/// The second is counted against the first as it comes back from storage.
pub fn profiles(reference: impl AsRef<[u8]>, current: impl AsRef<[u8]>) -> (Profile, Profile) {
    let stored = serde_json::to_string(&profile(reference)).unwrap();
    let reference = serde_json::from_str(&stored).unwrap();
    let current = try_profile(current, &against(&reference)).unwrap();
    (reference, current)
}

/// Profiles of two Parquet files of one column, `x`.
pub fn sides(reference: ArrayRef, current: ArrayRef) -> (Profile, Profile) {
    profiles(
        parquet(&batch([("x", reference)])),
        parquet(&batch([("x", current)])),
    )
}

pub fn numeric<'a>(profile: &'a Profile, column: &str) -> &'a Numeric {
    match &profile.column(column).unwrap().values {
        Values::Numeric(numeric) => numeric,
        other => panic!("{column} is {}", other.kind()),
    }
}

pub fn categorical<'a>(profile: &'a Profile, column: &str) -> &'a Categorical {
    match &profile.column(column).unwrap().values {
        Values::Categorical(categorical) => categorical,
        other => panic!("{column} is {}", other.kind()),
    }
}

pub fn labels<'a>(profile: &'a Profile, column: &str) -> Vec<(&'a str, u64)> {
    let mut labels: Vec<_> = categorical(profile, column)
        .top
        .iter()
        .map(|c| (c.label.as_str(), c.count))
        .collect();
    labels.sort_unstable();
    labels
}

/// Each column as `name kind nulls`.
pub fn outline(profile: &Profile) -> Vec<String> {
    profile
        .columns
        .iter()
        .map(|c| format!("{} {} {}", c.name, c.values.kind(), c.nulls))
        .collect()
}

/// Without what differs between formats.
pub fn untyped(mut profile: Profile) -> Profile {
    profile
        .columns
        .iter_mut()
        .for_each(|column| column.source_type.clear());
    Profile {
        omits_nulls: false,
        ..profile
    }
}

pub fn write(folder: &Path, path: &str, bytes: impl AsRef<[u8]>) {
    let path = folder.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

pub async fn read(folder: &Path, text: &str, request: &Request) -> Result<Profile, Error> {
    Source::parse(text, folder)?.profile(request).await
}
