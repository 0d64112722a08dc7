//! Fetches 10-K filings from the SEC's EDGAR, one request at a time and under its rate limit.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use jiff::civil::Date;
use reqwest::header::{HeaderValue, USER_AGENT};
use reqwest::{Client, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};
use url::Url;

use super::documents::LARGEST_MEGABYTES;
use crate::Error;
use crate::error::Fault;
use crate::retry::{self, Policy};

const ARCHIVES: &str = "https://www.sec.gov";
const SUBMISSIONS: &str = "https://data.sec.gov";
/// The SEC allows ten requests a second. Half of that leaves room for retries.
const PAUSE: Duration = Duration::from_millis(200);
/// Asking again while throttled makes the SEC's block last longer.
const POLICY: Policy = Policy {
    throttle_patience: Duration::ZERO,
    megabytes: LARGEST_MEGABYTES,
    ..Policy::new(Duration::from_secs(45))
};
const NO_USER_AGENT: &str = "the SEC asks who is calling; set --user-agent or EDGAR_USER_AGENT to \
    a name and an email address";
const BLOCKED: &str =
    "the SEC refused the request; check the user agent, and try again in ten minutes";

pub struct Edgar {
    client: Client,
    user_agent: HeaderValue,
    mirror: Option<Url>,
    next_request: Instant,
    is_blocked: bool,
    /// Each ticker's company number, once one was needed.
    tickers: Option<HashMap<String, u64>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Filing {
    pub date: Date,
    /// The name to save it under, which starts with its date.
    pub file: String,
    #[serde(skip)]
    path: String,
}

#[derive(Deserialize)]
struct Ticker {
    cik_str: u64,
    ticker: String,
}

#[derive(Deserialize)]
struct Submissions {
    filings: Index,
}

#[derive(Deserialize)]
struct Index {
    recent: Page,
    /// Older pages, the newest first.
    #[serde(default)]
    files: Vec<PageName>,
}

#[derive(Deserialize)]
struct PageName {
    name: String,
}

/// Parallel lists, with an item for each filing.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    accession_number: Vec<String>,
    filing_date: Vec<Date>,
    form: Vec<String>,
    primary_document: Vec<String>,
}

impl Edgar {
    /// The SEC asks for a user agent with a name and an email address. `mirror` stands for both its
    /// hosts.
    pub fn new(user_agent: &str, mirror: Option<Url>) -> Result<Self, Error> {
        let declared = HeaderValue::from_str(user_agent.trim())
            .ok()
            .filter(|_| user_agent.contains('@'));
        let user_agent = declared.ok_or_else(|| Error::invalid("EDGAR", NO_USER_AGENT))?;
        let client = retry::client().map_err(|error| Error::unreadable("EDGAR", error))?;
        Ok(Self {
            client,
            user_agent,
            mirror,
            next_request: Instant::now(),
            is_blocked: false,
            tickers: None,
        })
    }

    /// The `most` newest 10-K filings of a company, named by its ticker or its CIK number.
    pub async fn filings(&mut self, company: &str, most: usize) -> Result<Vec<Filing>, Error> {
        self.find(company, most)
            .await
            .map_err(|fault| Error::unreadable(format!("{company} on EDGAR"), fault))
    }

    /// The file appears whole or not at all.
    pub async fn save(&mut self, filing: &Filing, folder: &Path) -> Result<(), Error> {
        let saved = async {
            let body = self.get(ARCHIVES, &filing.path).await?;
            std::fs::create_dir_all(folder)?;
            let partial = folder.join(format!(".{}", filing.file));
            std::fs::write(&partial, body)?;
            Ok::<_, Fault>(std::fs::rename(partial, folder.join(&filing.file))?)
        };
        saved
            .await
            .map_err(|fault| Error::unreadable(format!("{} from EDGAR", filing.file), fault))
    }

    async fn find(&mut self, company: &str, most: usize) -> Result<Vec<Filing>, Fault> {
        let number = self.number(company.trim()).await?;
        let Submissions { filings: index } = self
            .json(SUBMISSIONS, &format!("submissions/CIK{number:010}.json"))
            .await?;
        let mut filings = index.recent.annual_reports(number);
        for older in index.files.iter().filter(|page| is_plain_name(&page.name)) {
            if filings.len() < most {
                let page: Page = self
                    .json(SUBMISSIONS, &format!("submissions/{}", older.name))
                    .await?;
                filings.extend(page.annual_reports(number));
            }
        }
        filings.sort_by_key(|filing| std::cmp::Reverse(filing.date));
        filings.truncate(most);
        if filings.is_empty() {
            Err("it has filed no 10-K".into())
        } else {
            Ok(filings)
        }
    }

    async fn number(&mut self, company: &str) -> Result<u64, Fault> {
        if let Ok(number) = company.parse() {
            return Ok(number);
        }
        if self.tickers.is_none() {
            let listed: HashMap<String, Ticker> =
                self.json(ARCHIVES, "files/company_tickers.json").await?;
            self.tickers = Some(
                listed
                    .into_values()
                    .map(|company| (company.ticker, company.cik_str))
                    .collect(),
            );
        }
        let found = self
            .tickers
            .as_ref()
            .and_then(|tickers| tickers.get(&company.to_uppercase().replace('.', "-")));
        Ok(*found.ok_or("no company has this ticker; give its CIK number")?)
    }

    async fn json<T: DeserializeOwned>(&mut self, host: &str, path: &str) -> Result<T, Fault> {
        serde_json::from_slice(&self.get(host, path).await?)
            .map_err(|error| format!("{path} is not as expected: {error}").into())
    }

    async fn get(&mut self, host: &str, path: &str) -> Result<Vec<u8>, Fault> {
        let url = format!(
            "{}/{path}",
            self.mirror
                .as_ref()
                .map_or(host, Url::as_str)
                .trim_end_matches('/')
        );
        if self.is_blocked {
            return Err(BLOCKED.into());
        }
        sleep_until(self.next_request).await;
        let reply = POLICY
            .send(|| self.client.get(&url).header(USER_AGENT, &self.user_agent))
            .await;
        self.next_request = Instant::now() + PAUSE;
        match reply? {
            reply if reply.status == StatusCode::OK => Ok(reply.body),
            reply
                if matches!(
                    reply.status,
                    StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS
                ) =>
            {
                self.is_blocked = true;
                Err(BLOCKED.into())
            }
            reply => Err(format!("{path} answered {}", reply.status).into()),
        }
    }
}

impl Page {
    fn annual_reports(&self, company: u64) -> Vec<Filing> {
        let report = |i: usize| {
            let (accession, document) =
                (self.accession_number.get(i)?, self.primary_document.get(i)?);
            let date = *self.filing_date.get(i)?;
            // Old filings have no main document, only the text of the whole submission.
            let path = match is_plain_name(document) {
                true => format!(
                    "Archives/edgar/data/{company}/{}/{document}",
                    accession.replace('-', "")
                ),
                false => format!("Archives/edgar/data/{company}/{accession}.txt"),
            };
            let extension = if path.ends_with(".txt") { "txt" } else { "htm" };
            is_plain_name(accession).then(|| Filing {
                date,
                file: format!("{date}_{company}_{accession}.{extension}"),
                path,
            })
        };
        (0..self.form.len())
            .filter(|&i| self.form[i] == "10-K")
            .filter_map(report)
            .collect()
    }
}

/// Names from the server become paths, there and here.
fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
