//! `dataforge critmin`: scores a folder of filings or news, and fills one from EDGAR.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Subcommand;
use dataforge_adapters::critmin::{Document, Documents, Edgar, Features};
use serde_json::json;
use url::Url;

use super::{
    Exit, Global,
    output::{cell, table},
};

#[derive(Subcommand)]
pub enum Action {
    /// Show each document's features and its 0-100 risk score
    Score {
        /// A folder of .txt, .md or .html documents
        folder: String,
    },
    /// Save companies' 10-K filings from the SEC's EDGAR
    Fetch {
        /// Where to save them; filings that it already holds are kept
        folder: PathBuf,
        /// Tickers or CIK numbers
        #[arg(required = true, value_name = "COMPANY")]
        companies: Vec<String>,
        /// How many of each company's newest filings
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
        limit: u16,
        /// A name and an email address, which the SEC asks for [default: $EDGAR_USER_AGENT]
        #[arg(long, value_name = "TEXT")]
        user_agent: Option<String>,
        /// A mirror to ask in place of the SEC
        #[arg(long, value_name = "URL")]
        edgar_url: Option<Url>,
    },
}

pub async fn run(action: Action, global: &Global) -> Result<Exit> {
    match action {
        Action::Score { folder } => {
            let folder = Documents::new(&folder, Path::new(""))?;
            let documents = tokio::task::spawn_blocking(move || folder.score()).await??;
            global
                .format
                .show(&json!({ "documents": documents }), || scores(&documents))?;
            Ok(Exit::Clean)
        }
        Action::Fetch {
            folder,
            companies,
            limit,
            user_agent,
            edgar_url,
        } => {
            let user_agent = user_agent
                .or_else(|| std::env::var("EDGAR_USER_AGENT").ok())
                .unwrap_or_default();
            fetch(
                Edgar::new(&user_agent, edgar_url)?,
                &folder,
                &companies,
                limit.into(),
                global,
            )
            .await
        }
    }
}

fn scores(documents: &[Document]) -> String {
    let mut rows = table(&["Document", "Date", "Sentiment", "Minerals", "Price", "Risk"]);
    for Document {
        name,
        date,
        features,
    } in documents
    {
        let Features {
            sentiment_polarity,
            mineral_mention_count,
            price_deviation_signal,
            risk_score,
        } = features;
        rows.add_row([
            cell(name),
            cell(date.to_string()),
            cell(format!("{sentiment_polarity:+.2}")),
            cell(mineral_mention_count.to_string()),
            cell(format!("{price_deviation_signal:+.2}")),
            cell(format!("{risk_score:.0}")),
        ]);
    }
    let mean = documents
        .iter()
        .map(|document| document.features.risk_score)
        .sum::<f64>()
        / documents.len() as f64;
    format!("{rows}\n\nMean risk {mean:.0} of 100. CritMin is a lexicon model: it counts words.")
}

/// One company's failure does not stop the others.
async fn fetch(
    mut edgar: Edgar,
    folder: &Path,
    companies: &[String],
    limit: usize,
    global: &Global,
) -> Result<Exit> {
    let mut rows = table(&["Company", "File", "State"]);
    let mut filings = Vec::new();
    let mut errors = Vec::new();
    for company in companies {
        let fetched = async {
            for filing in edgar.filings(company, limit).await? {
                let state = match folder.join(&filing.file).exists() {
                    true => "kept",
                    false if global.dry_run => "would be saved",
                    false => edgar.save(&filing, folder).await.map(|()| "saved")?,
                };
                rows.add_row([company, &filing.file, state].map(cell));
                filings.push(json!({ "company": company, "date": filing.date, "file": filing.file, "state": state }));
            }
            Ok::<_, dataforge_adapters::Error>(())
        };
        errors.extend(fetched.await.err().map(|error| error.to_string()));
    }
    global
        .format
        .show(&json!({ "filings": filings, "errors": errors }), || {
            rows.to_string()
        })?;
    anyhow::ensure!(errors.is_empty(), errors.join("\n"));
    Ok(Exit::Clean)
}
