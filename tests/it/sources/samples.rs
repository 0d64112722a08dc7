//! What must hold of the samples and streams of [`rows`](super::rows), wherever they are kept.

use std::collections::BTreeSet;

use dataforge_adapters::{ReadAs, Request, Sample, SampleValues, Sampling, Source};

use super::{range, source};
use crate::support::Sandbox;

/// Each row as text. Numbers past 2^53 are rounded, as origins differ.
fn lines(sample: &Sample) -> Vec<String> {
    let cell = |values: &SampleValues, row: usize| match values {
        SampleValues::Numbers { values, origin } => format!("{:.12e}", values[row] + origin),
        SampleValues::Labels(labels) => {
            let level = labels.levels.get(labels.codes[row] as usize);
            format!("{:?}", level.map(|level| level.key))
        }
        SampleValues::Times(times) => times[row].to_string(),
        SampleValues::Empty => String::new(),
    };
    let line = |row| {
        let cells = sample.columns.iter();
        cells
            .map(|column| format!("{}={} ", column.name, cell(&column.values, row)))
            .collect()
    };
    (0..sample.rows).map(line).collect()
}

async fn streamed(source: &Source, request: &Request) -> BTreeSet<String> {
    let columns = [
        ("request", ReadAs::Label),
        ("huge", ReadAs::Key),
        ("income", ReadAs::Number),
        ("member", ReadAs::Number),
        ("event_at", ReadAs::Time),
        ("signup", ReadAs::Time),
    ];
    let columns = columns.map(|(name, read_as)| (name.to_owned(), read_as));
    let mut lines = BTreeSet::new();
    let stream = source.stream(request, &columns, |batch| {
        for row in 0..batch.rows {
            let cells = batch.columns.iter();
            let cells = cells.map(|cells| {
                (
                    cells.text(row),
                    cells.numbers().get(row),
                    cells.times().get(row),
                )
            });
            assert!(lines.insert(format!("{:?}", cells.collect::<Vec<_>>())));
        }
    });
    stream.await.unwrap();
    lines
}

/// `current` holds the rows of the folder of that name.
pub async fn assert_same_rows(sandbox: &Sandbox, current: &Source) {
    let files = source(sandbox.path("current").to_str().unwrap());
    let request = Request {
        time_column: Some("event_at".into()),
        range: Some(range("2026-02-03T06:00:00Z", "2026-02-06T00:00:00Z")),
        against: None,
        files: None,
    };
    let sorted = |sample: Sample| BTreeSet::from_iter(lines(&sample));
    let all = sorted(files.rows(&request, &Sampling::default()).await.unwrap());
    assert_eq!(all.len(), 66 * 75);
    let whole = sorted(current.rows(&request, &Sampling::default()).await.unwrap());
    assert_eq!(whole.symmetric_difference(&all).next(), None);

    let sampling = Sampling {
        limit: 1000,
        ..Sampling::default()
    };
    let (profile, sample) = current
        .profile_with_sample(&request, &sampling)
        .await
        .unwrap();
    assert_eq!((sample.rows, sample.drawn_from), (1000, profile.rows));
    assert_eq!(
        lines(&current.rows(&request, &sampling).await.unwrap()),
        lines(&sample)
    );
    let SampleValues::Times(times) = &sample.columns[0].values else {
        panic!("the time column is not first")
    };
    let middle = request.range.unwrap().start.as_microsecond() + 33 * 3_600_000_000;
    let early = times.iter().filter(|&&time| time < middle).count();
    assert!((440..560).contains(&early), "{early}");
    let other = current
        .rows(
            &request,
            &Sampling {
                seed: 1,
                ..sampling
            },
        )
        .await;
    let sample = sorted(sample);
    assert!(sample.is_subset(&all));
    assert!(sample.intersection(&sorted(other.unwrap())).count() < 300);

    assert!(streamed(current, &request).await == streamed(&files, &request).await);
}
