//! Decodes `datasetProfile`, which GraphQL and metadata files spell alike. Its sample values are
//! raw data, and are neither asked for nor read.

use serde::Deserialize;

use crate::domain::{ColumnSummary, Extent, Summary, schema::column_name, time};

const WHOLE_TABLE: &str = "FULL_TABLE_SNAPSHOT";
/// What the profiler samples unless it says otherwise.
const USUAL_SAMPLE: u64 = 10_000;
/// The profiler lists fewer; a longer list is of something like ids.
const MOST_FREQUENCIES: usize = 100;
/// Keeps sums of counts from overflowing.
const MOST_ROWS: i64 = 1 << 53;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    timestamp_millis: i64,
    row_count: Option<i64>,
    partition_spec: Option<Partition>,
    field_profiles: Option<Vec<Field>>,
}

#[derive(Default, Deserialize)]
struct Partition {
    #[serde(rename = "type")]
    kind: Option<String>,
    partition: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Field {
    field_path: String,
    null_count: Option<i64>,
    null_proportion: Option<f64>,
    unique_count: Option<i64>,
    unique_proportion: Option<f64>,
    mean: Option<String>,
    median: Option<String>,
    stdev: Option<String>,
    quantiles: Option<Vec<Quantile>>,
    distinct_value_frequencies: Option<Vec<Frequency>>,
}

#[derive(Deserialize)]
struct Quantile {
    quantile: String,
    value: String,
}

#[derive(Deserialize)]
struct Frequency {
    value: String,
    frequency: i64,
}

impl Profile {
    /// For a profile that says what it is of, as one in a metadata file does.
    pub fn into_summary(mut self) -> Option<Summary> {
        let Partition { kind, partition } = self.partition_spec.take().unwrap_or_default();
        // Such as `SAMPLE (sample rows 10000)`, after a partition's name if there is one.
        let label = partition.unwrap_or_default();
        let (name, sampled) = match label.split_once("SAMPLE") {
            Some((name, rest)) => (name.trim(), Some(rest)),
            None => (label.trim(), None),
        };
        let size = sampled.and_then(|rest| {
            rest.trim_matches(|c: char| !c.is_ascii_digit())
                .parse()
                .ok()
        });
        let is_sample = sampled.is_some() || kind.as_deref() == Some("QUERY");
        let is_partition =
            kind.is_none_or(|kind| kind == "PARTITION") && !["", WHOLE_TABLE].contains(&name);
        self.summarize(
            is_partition.then(|| name.to_owned()),
            is_sample.then(|| size.unwrap_or(USUAL_SAMPLE)),
        )
    }

    /// For a profile from GraphQL, which names no partition. Each is taken to be of a new one.
    pub fn into_summary_of(self, extent: Extent) -> Option<Summary> {
        let partition = (extent == Extent::Partition).then(|| self.timestamp_millis.to_string());
        self.summarize(
            partition,
            (extent == Extent::TableSample).then_some(USUAL_SAMPLE),
        )
    }

    /// SQL connectors give a sample or a partition the whole table's `rowCount`, so its size is
    /// taken from its columns' counts where they show it.
    fn summarize(self, partition: Option<String>, sample: Option<u64>) -> Option<Summary> {
        let rows = self
            .row_count
            .and_then(|rows| u64::try_from(rows.min(MOST_ROWS)).ok());
        let fields = self.field_profiles.unwrap_or_default();
        let implied = fields.iter().filter_map(Field::implied_rows).max();
        let mut summary = Summary {
            at: time::from_millis(self.timestamp_millis)?,
            rows,
            implied_rows: implied.filter(|_| rows.is_none() || partition.is_some()),
            partition,
            sample: sample.map(|size| implied.unwrap_or(size).min(rows.unwrap_or(u64::MAX))),
            columns: Default::default(),
        };
        let measured = summary.measured_rows();
        let columns = fields
            .into_iter()
            .map(|field| (column_name(&field.field_path), field.into_summary(measured)));
        summary.columns = columns
            .filter(|(_, column)| *column != ColumnSummary::default())
            .collect();
        Some(summary)
    }
}

impl Field {
    /// Unique values and frequencies are counted among the values that are not null.
    fn implied_rows(&self) -> Option<u64> {
        let whole = |count: Option<i64>, share: Option<f64>| {
            Some(count? as f64 / share.filter(|share| *share > 0.0)?)
        };
        let listed = self
            .distinct_value_frequencies
            .as_ref()
            .filter(|listed| !listed.is_empty());
        let listed = listed.map(|listed| listed.iter().map(|entry| entry.frequency as f64).sum());
        let values = whole(self.unique_count, self.unique_proportion).or(listed);
        let rows = values.map(|values| values + self.null_count.unwrap_or(0) as f64);
        whole(self.null_count, self.null_proportion)
            .or(rows)
            .map(|rows| rows.round().min(MOST_ROWS as f64) as u64)
    }

    fn into_summary(self, rows: u64) -> ColumnSummary {
        let number = |text: &str| {
            text.trim()
                .parse()
                .ok()
                .filter(|value: &f64| value.abs() < 1e150)
        };
        let counted = self
            .null_count
            .filter(|_| rows > 0)
            .map(|nulls| nulls as f64 / rows as f64);
        let [mean, median, stdev] = [self.mean, self.median, self.stdev].map(|text| number(&text?));
        let quantiles = self.quantiles.into_iter().flatten();
        let mut quantiles: Vec<_> = quantiles
            .filter_map(|point| number(&point.quantile).zip(number(&point.value)))
            .collect();
        quantiles.retain(|(rank, _)| (0.0..=1.0).contains(rank));
        quantiles.sort_by(|a, b| a.0.total_cmp(&b.0));
        let frequencies = self
            .distinct_value_frequencies
            .filter(|listed| listed.len() <= MOST_FREQUENCIES);
        let frequency = |entry: Frequency| {
            Some((
                entry.value,
                u64::try_from(entry.frequency.min(MOST_ROWS)).ok()?,
            ))
        };
        ColumnSummary {
            null_rate: self
                .null_proportion
                .or(counted)
                .filter(|rate| (0.0..=1.0).contains(rate)),
            moments: mean
                .zip(stdev)
                .map(|(mean, stdev)| [mean, median.unwrap_or(mean), stdev]),
            quantiles,
            frequencies: frequencies
                .into_iter()
                .flatten()
                .filter_map(frequency)
                .collect(),
        }
    }
}
