//! `dataforge replay`.

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use jiff::SignedDuration;

use super::{
    Exit, Global,
    output::{cell, table},
    scan::Selection,
    scan_text::severity_cell,
};
use crate::{
    app::{
        App,
        replay::{self, Replay},
    },
    domain::{text, time},
};

const GAPS_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// How far back to start, such as 90d
    #[arg(long, value_name = "DURATION", default_value = "90d", value_parser = time::parse_duration)]
    since: SignedDuration,
    /// The time from one pass to the next
    #[arg(long, value_name = "DURATION", default_value = "1d", value_parser = time::parse_duration)]
    every: SignedDuration,
    #[command(flatten)]
    selection: Selection,
}

pub async fn run(args: Args, global: &Global) -> Result<Exit> {
    let bar = ProgressBar::new_spinner();
    let progress = |now| bar.set_message(format!("Replaying {}", time::instant(now)));
    let span = [args.since, args.every];
    let filter = async |app: &App| args.selection.filter(app).await;
    let replay = replay::run(global.settings()?, global.now, span, filter, progress).await;
    bar.finish_and_clear();
    let replay = replay?;
    global.format.show(&replay, || words(&replay))?;
    ensure!(
        replay.passes_that_looked > 0,
        "nothing was checked: a replay needs a live model, and a `source` with a `time_column` or \
         operations and profiles in DataHub"
    );
    Ok(Exit::Clean)
}

fn words(replay: &Replay) -> String {
    let mut lines = vec![format!(
        "From {} to {}, this config would have opened {}. Nothing was written.",
        time::instant(replay.from),
        time::instant(replay.until),
        text::count(replay.incidents.len(), "incident")
    )];
    if !replay.incidents.is_empty() {
        let mut table = table(&["Opened", "Closed", "Severity", "Title"]);
        for incident in &replay.incidents {
            table.add_row([
                cell(time::instant(incident.opened)),
                cell(
                    incident
                        .closed
                        .map_or("still open".to_owned(), time::instant),
                ),
                severity_cell(incident.severity),
                cell(&incident.title),
            ]);
        }
        lines.push(table.trim_fmt());
    }
    lines.extend(replay.unknown.iter().take(GAPS_SHOWN).map(|gap| {
        text::one_line(&format!(
            "Unknown in {} of {}: the {} of {}: {}",
            gap.passes,
            replay.passes,
            gap.check,
            gap.entity.name(),
            gap.reason
        ))
    }));
    if replay.unknown.len() > GAPS_SHOWN {
        let more = replay.unknown.len() - GAPS_SHOWN;
        lines.push(format!("and {more} more; `--format json` lists them all"));
    }
    lines.join("\n")
}
