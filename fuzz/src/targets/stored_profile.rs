//! A stored profile that decodes can be counted against and compared.

use dataforge::monitor::drift::{Rule, compare};
use dataforge_adapters::{Profile, Request, Values};

use crate::table::{profile, timed};

const ROWS: &[u8] = b"t,x,s\n2024-01-05,1,a\n2024-01-05,1,a\n2024-01-15,2.5,b\n2024-01-16,,\n";

pub fn run(input: &[u8]) {
    let Ok(stored) = serde_json::from_slice::<Profile>(input) else {
        return;
    };
    if !adds_up(&stored) {
        return;
    }
    let current = profile(
        ROWS,
        &Request {
            against: Some(stored.clone().into()),
            ..timed("t")
        },
    )
    .unwrap();
    compare(&stored, &current, &Rule::default());
}

/// Decoding checks shapes alone. Wrong sums give wrong figures, but overflow only in a debug build.
fn adds_up(stored: &Profile) -> bool {
    fn sum<'a>(counts: impl IntoIterator<Item = &'a u64>) -> u64 {
        counts
            .into_iter()
            .fold(0, |sum, count| sum.saturating_add(*count))
    }
    let within = |rows| rows <= stored.rows && stored.rows < 1 << 40;
    let periods = stored
        .periods
        .iter()
        .all(|periods| within(sum(&periods.rows)) && sum(&periods.hours) < 1 << 40);
    let mut columns = stored.columns.iter().map(|column| {
        let present = match &column.values {
            Values::Numeric(numbers) => {
                let infinite = [&numbers.negative_infinite, &numbers.positive_infinite];
                sum(numbers.counts.iter().chain(infinite))
            }
            Values::Categorical(labels)
                if labels
                    .top
                    .iter()
                    .all(|top| labels.count(top.key) == Some(top.count)) =>
            {
                let named = sum(labels
                    .top
                    .iter()
                    .map(|top| &top.count)
                    .chain([&labels.other]));
                named.max(sum(labels.levels.counts.iter().map(|(_, count)| count)))
            }
            Values::Categorical(_) => u64::MAX,
            _ => column.rows - column.nulls,
        };
        let history = column
            .history
            .iter()
            .all(|history| within(sum(&history.counts)) && within(sum(&history.peaks)));
        history && within(column.rows) && present == column.rows - column.nulls
    });
    periods && within(0) && columns.all(|adds_up| adds_up)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let stored = |request| serde_json::to_vec(&profile(ROWS, &request).unwrap()).unwrap();
    vec![stored(Request::default()), stored(timed("t"))]
}
