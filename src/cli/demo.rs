//! `dataforge demo`.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::{Exit, Format, Global, docs::words, output::print, scan_text, watch::stop_signal};
use crate::{
    app::{
        demo::{self, Act, Phase},
        incidents::IncidentReport,
        watch::{Timing, Watch},
    },
    domain::{Incident, IncidentType},
    http,
};

#[derive(clap::Args)]
pub struct Args {
    /// Play nothing, and write the story's metadata file, data and config to this folder
    #[arg(long, value_name = "FOLDER")]
    export: Option<PathBuf>,
    /// Export the story with its faults planted
    #[arg(long, requires = "export")]
    faults: bool,
    /// Serve the console on the story, with its faults planted
    #[arg(long, conflicts_with = "export")]
    serve: bool,
    /// Where to serve it
    #[arg(
        long,
        value_name = "ADDRESS",
        default_value = "127.0.0.1:9280",
        requires = "serve"
    )]
    listen: SocketAddr,
}

pub async fn run(args: Args, global: &Global) -> Result<Exit> {
    if let Some(folder) = args.export {
        ensure!(
            demo::may_export_to(&folder),
            "{} holds other files; give a new or empty folder",
            folder.display()
        );
        let phase = if args.faults {
            Phase::Broken
        } else {
            Phase::Healthy
        };
        demo::export(&folder, phase, global.now.unwrap_or_else(Timestamp::now))?;
        global.format.show(&json!({"folder": folder}), || {
            format!(
                "The demo's catalog, data and config are in {}.",
                folder.display()
            )
        })?;
        return Ok(Exit::Clean);
    }
    if args.serve {
        return serve(args.listen, global.format).await;
    }
    let mut acts = Vec::new();
    demo::play(|act| {
        if global.format == Format::Text {
            print(&text(acts.len() + 1, &act))?;
        }
        acts.push(act);
        Ok(())
    })
    .await?;
    global.format.show(&json!({"acts": acts}), || {
        "\nTo watch your own models, set DATAHUB_GMS_URL and run `dataforge init`.".to_owned()
    })?;
    Ok(Exit::Clean)
}

async fn serve(address: SocketAddr, format: Format) -> Result<Exit> {
    ensure!(
        address.ip().is_loopback(),
        "the demo has no sign-in, so it listens only on a loopback address"
    );
    let stop = stop_signal()?;
    let folder = tempfile::tempdir()?;
    let app = Arc::new(demo::stage(folder.path()).await?);
    let server = http::serve(app.clone(), address).await?;
    let url = format!("http://{}", server.address);
    format.show(&json!({"url": url, "folder": folder.path()}), || {
        format!("The demo's console is at {url}. Press Ctrl-C to stop it; nothing is kept.")
    })?;
    let timing = Timing::Every(app.settings.poll_interval);
    Watch {
        app: &app,
        filter: Default::default(),
        timing,
        show: &|_, _| Ok(()),
    }
    .until(stop)
    .await?;
    Ok(Exit::Clean)
}

fn text(number: usize, act: &Act) -> String {
    let is_repeat = act.scan.writes.is_empty() && !act.scan.findings.is_empty();
    let report = if is_repeat {
        scan_text::summary(&act.scan)
    } else {
        scan_text::report(&act.scan, false)
    };
    let is_shown = |open: &&IncidentReport| {
        open.incident.kind == IncidentType::Freshness || act.incidents.len() == 1
    };
    let sample = act
        .incidents
        .iter()
        .find(is_shown)
        .filter(|_| !is_repeat)
        .map(|open| {
            let Incident {
                title, description, ..
            } = &open.incident;
            let prose = description.split("```").next().unwrap_or_default();
            let prose = prose.trim().replace('\n', "\n  | ");
            format!(
                "\n\nAs DataHub holds it, above its JSON evidence:\n\n  | {title}\n  |\n  | {prose}"
            )
        });
    let repair = act.repair.as_ref().map(|applied| {
        format!(
            "\n\nThe description, as `docs apply-edits` shows it:\n\n{}",
            words::applied(applied, "")
        )
    });
    format!(
        "\n== {number}. {} ==\n{}\n\n{report}{}",
        act.title,
        act.story,
        repair.or(sample).unwrap_or_default()
    )
}
