//! A reference that is pooled from stored windows, as a long-running watch has it.

use dataforge::monitor::drift::rows::{self, Rows, StoredRows};
use dataforge::monitor::drift::{ColumnComparison, Comparison, Counts, Kind, Rule, Wording};
use dataforge_adapters::{Profile, Request, Sampling, Source};

use super::csv;
use super::rows::{HEADER, changed};
use crate::support::Sandbox;

async fn read(text: &str) -> (Profile, Rows) {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", text);
    let source = Source::parse("rows.csv", &sandbox.path("")).unwrap();
    let reading = source
        .profile_with_sample(&Request::default(), &Sampling::default())
        .await;
    let (profile, sample) = reading.unwrap();
    (profile, Rows::new(sample, None))
}

async fn stored(text: &str) -> String {
    serde_json::to_string(&StoredRows::new(&read(text).await.1, &[])).unwrap()
}

/// What the rows alone show of `current`.
async fn findings(windows: &[StoredRows], current: &str) -> Vec<String> {
    let (profile, current) = read(current).await;
    let steady = |name| {
        ColumnComparison::new(
            name,
            Kind::Categorical,
            Counts::default(),
            Counts::default(),
        )
    };
    let mut comparison = Comparison::new(Rule::default(), HEADER.split(',').map(steady).collect());
    let reference = StoredRows::pool(windows).named_from(&profile);
    rows::inspect(&mut comparison, &reference, &current, &[]);
    let told =
        |column: &ColumnComparison| format!("{}: {}", column.name, column.describe(Wording::Full));
    comparison.drifted().map(told).collect()
}

#[tokio::test]
async fn pooled_windows_follow_a_moving_column_and_leave_out_masked_ones() {
    let mut windows = Vec::new();
    for day in 1..21 {
        // Fares climb, so each window has buckets of its own. On three days `seats` was broken.
        let is_broken = (8..11).contains(&day);
        let text = changed(day..day + 1, |flight, _| {
            flight.fare += 10.0 * day as f64;
            flight.seats = flight
                .seats
                .filter(|_| !is_broken || flight.carrier != "zebra");
        });
        windows.push(serde_json::from_str::<StoredRows>(&stored(&text).await).unwrap());
    }
    let today = |is_broken: bool| {
        changed(21..22, move |flight, _| {
            flight.fare += 210.0;
            flight.seats = flight
                .seats
                .filter(|_| !is_broken || flight.carrier != "zebra");
        })
    };
    assert_eq!(
        findings(&windows, &today(true)).await,
        [""; 0],
        "it looks usual until masked"
    );
    windows[7..10]
        .iter_mut()
        .for_each(|window| window.mask("seats"));
    assert_eq!(findings(&windows, &today(false)).await, [""; 0]);
    let found = findings(&windows, &today(true)).await;
    assert_eq!(found.len(), 1);
    assert!(
        found[0].starts_with("seats: 100% null, was 0%, where carrier = \"zebra\""),
        "{found:?}"
    );
}

#[tokio::test]
async fn a_stored_window_is_small_and_holds_no_label_and_no_rare_value() {
    let table = csv("name,email,salary", 30_000, 1, |dice, i| {
        let salary = if i == 5 {
            987_654.0
        } else {
            dice.uniform() * 1e5
        };
        format!(
            "{},person{i}@example.com,{salary}",
            dice.pick(&["alice", "bob"])
        )
    });
    let text = stored(&table).await;
    assert!(text.len() < 30_000, "{}", text.len());
    for raw in ["alice", "example", "987654"] {
        assert!(!text.contains(raw), "{raw}");
    }
    assert!(
        text.contains("\"labels\":[]"),
        "no hash of any one person is kept"
    );
}

#[test]
fn the_stored_form_keeps_its_names() {
    let text = concat!(
        r#"{"rows":3,"drawn_from":9,"repeats":{"hits":0.0,"rows":1.0},"columns":["#,
        r#"{"name":"x","codes":"213","book":{"numbers":{"middles":[1.5,4.0],"origin":0.0}}},"#,
        r#"{"name":"y","codes":"223","book":{"labels":[7]}},"#,
        r#"{"name":"t","codes":"221","book":"times"}]}"#,
    );
    let window: StoredRows = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_string(&window).unwrap(), text);
}
