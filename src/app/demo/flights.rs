//! The demo's second story: what a fault upstream costs a model, before its labels come and after.

use std::{fmt::Write, path::Path};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::{Act, CATALOG_FILE, catalog, open_at};
use crate::{
    app::{
        incidents,
        scan::{ModelFilter, scan},
    },
    config::DEFAULT_FILE,
    domain::time::Day,
};

pub const CONFIG: &str = r#"[[dataset]]
match = "flights.departures"
source = "data/departures/"
time_column = "departed_at"

[[model]]
match = "flight_delay"
source = "data/predictions/"
time_column = "departed_at"
prediction = "score"
label = { column = "late", source = "data/arrivals/", on = "id" }
"#;

const FLIGHTS_A_DAY: i64 = 900;
const LABEL_DELAY: i32 = 2;
/// Days are counted from the first with rows.
pub const HEALTHY_DAY: i32 = 23;
pub const BROKEN_DAYS: [i32; 2] = [24, 26];
/// Each pass runs this long after its day has ended.
const PASS_AFTER: SignedDuration = SignedDuration::from_hours(7);

const ACTS: [(i32, &str, &str); 4] = [
    (
        HEALTHY_DAY,
        "A model with a log",
        "flight_delay says which flights will land late. It logs its features and scores, and the \
         labels come two days later. Its own history is its reference.",
    ),
    (
        BROKEN_DAYS[0],
        "A unit changes upstream",
        "dep_delay turns from minutes into hours in flights.departures. No label has come yet, so \
         the cost is estimated.",
    ),
    (
        BROKEN_DAYS[1],
        "The labels confirm it",
        "Two days later, the first broken day has its labels. The same incident now gives the \
         measured cost.",
    ),
    (
        BROKEN_DAYS[1] + 1,
        "Minutes again",
        "The unit is put right. The newest labels are still those of a broken day, but the newest \
         rows are sound, and the incident closes.",
    ),
];

pub async fn play(show: &mut impl FnMut(Act) -> Result<()>) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    let first = Day::of(Timestamp::now()) + -(BROKEN_DAYS[1] + 3);
    std::fs::write(folder.join(DEFAULT_FILE), CONFIG)?;
    // The pass before the first act records the baselines.
    let days = [(HEALTHY_DAY - 1, None)].into_iter();
    for (day, words) in days.chain(ACTS.map(|(day, title, story)| (day, Some((title, story))))) {
        let now = (first + day).end() + PASS_AFTER;
        write(&folder.join("data"), first, day)?;
        std::fs::write(
            folder.join(CATALOG_FILE),
            serde_json::to_string(&catalog::of_flights(now))?,
        )?;
        let app = open_at(folder, Some(now)).await?;
        let scan = scan(&app, &ModelFilter::default(), &|_| {}).await?.report;
        if let Some((title, story)) = words {
            show(Act {
                title,
                story,
                scan,
                incidents: incidents::list(&app, false).await?,
                repair: None,
            })?;
        }
        app.store.close().await;
    }
    Ok(())
}

/// Adds the files that have come by the end of day `last`.
pub fn write(folder: &Path, first: Day, last: i32) -> Result<()> {
    for day in 0..=last {
        let name = format!("{}.csv", (first + day).date());
        let [departures, predictions, arrivals] = rows(first, day)?;
        let mut files = vec![("departures", departures), ("predictions", predictions)];
        files.extend((day + LABEL_DELAY <= last).then_some(("arrivals", arrivals)));
        for (table, rows) in files {
            let file = folder.join(table).join(&name);
            if !file.exists() {
                std::fs::create_dir_all(folder.join(table))?;
                std::fs::write(file, rows)?;
            }
        }
    }
    Ok(())
}

/// One day of the table, of the model's log and of its labels, as CSV.
fn rows(first: Day, day: i32) -> Result<[String; 3]> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(day as u64);
    let is_broken = (BROKEN_DAYS[0]..=BROKEN_DAYS[1]).contains(&day);
    let features = "departed_at,dep_delay,taxi_minutes,distance,origin";
    let mut departures = format!("{features}\n");
    let mut predictions = format!("id,{features},score\n");
    let mut arrivals = "id,late\n".to_owned();
    for flight in 0..FLIGHTS_A_DAY {
        let mut noise = || (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0;
        let at = (first + day).start() + SignedDuration::from_secs(flight * 86_400 / FLIGHTS_A_DAY);
        let (origin, queue) = [("EWR", 4.0), ("JFK", 8.0), ("LGA", 0.0)][flight as usize % 3];
        let minutes = (12.0 * (0.6 * noise()).exp() - 10.0).round();
        let taxi = (14.0 + queue + 6.0 * noise()).max(3.0).round();
        let distance = (900.0 * (0.4 * noise()).exp()).round();
        // The model takes the delay as it is given, for minutes.
        let delay = if is_broken { minutes / 60.0 } else { minutes };
        let lateness = |delay: f64| delay + taxi - distance / 150.0;
        let score = 1.0 / (1.0 + ((22.0 - lateness(delay)) / 4.6).exp());
        let is_late = lateness(minutes) + 8.0 * noise() > 22.0;
        let id = format!("{day}-{flight}");
        let features = format!("{at},{delay:.3},{taxi},{distance},{origin}");
        writeln!(departures, "{features}")?;
        writeln!(predictions, "{id},{features},{score:.4}")?;
        writeln!(arrivals, "{id},{is_late}")?;
    }
    Ok([departures, predictions, arrivals])
}
