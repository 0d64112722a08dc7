//! A folder of filings or news as a table: one row of features for each document.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

use arrow_array::{ArrayRef, Float64Array, RecordBatch, TimestampSecondArray, UInt32Array};
use encoding_rs_io::DecodeReaderBytes;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use rayon::prelude::*;
use serde::Serialize;
use walkdir::WalkDir;

use super::Features;
use crate::background::check_wanted;
use crate::error::Fault;
use crate::fingerprint::{fingerprint, stamp};
use crate::read::{DateOrder, NO_TIME, time_of};
use crate::retry::root_cause;
use crate::table::file_names::is_hidden;
use crate::{Error, Table};

const EXTENSIONS: [&str; 5] = ["txt", "text", "md", "htm", "html"];
pub(super) const LARGEST_MEGABYTES: usize = 200;
const DATE_HEADINGS: [&str; 4] = ["date", "published", "filed", "filed as of date"];
const HEADING_LINES: usize = 30;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Documents {
    text: String,
    folder: PathBuf,
}

#[derive(Clone, Debug, Serialize)]
pub struct Document {
    /// The path below the folder.
    pub name: String,
    /// From the path, else from a heading such as `Date:`, else when the file was last written.
    pub date: Date,
    #[serde(flatten)]
    pub features: Features,
}

impl Documents {
    /// Reads nothing yet. A relative folder starts from `base`.
    pub fn new(folder: &str, base: &Path) -> Result<Self, Error> {
        if folder.trim().is_empty() {
            return Err(Error::invalid("critmin://", "write it as critmin://FOLDER"));
        }
        Ok(Self {
            text: folder.to_owned(),
            folder: base.join(folder),
        })
    }

    /// Blocks. Sorted by name.
    pub fn score(&self) -> Result<Vec<Document>, Error> {
        let score = |path: &PathBuf| {
            let below = path
                .strip_prefix(&self.folder)
                .ok()
                .filter(|below| below != &Path::new(""));
            let name = below.unwrap_or(Path::new(&self.text)).display().to_string();
            read(path, name).map_err(|fault| Error::unreadable(path.display(), fault))
        };
        self.list()?.par_iter().map(score).collect()
    }

    pub(crate) fn table(&self) -> Result<Table, Error> {
        let documents = self.score()?;
        let features = || documents.iter().map(|document| document.features);
        let numbers = |pick: fn(Features) -> f64| {
            Arc::new(Float64Array::from_iter_values(features().map(pick))) as ArrayRef
        };
        let midnights = documents.iter().map(|document| {
            document
                .date
                .duration_since(Date::constant(1970, 1, 1))
                .as_secs()
        });
        let mentions = UInt32Array::from_iter_values(
            features().map(|features| features.mineral_mention_count),
        );
        let batch = RecordBatch::try_from_iter([
            (
                "date",
                Arc::new(TimestampSecondArray::from_iter_values(midnights)) as ArrayRef,
            ),
            (
                "critmin.sentiment_polarity",
                numbers(|features| features.sentiment_polarity),
            ),
            ("critmin.mineral_mention_count", Arc::new(mentions)),
            (
                "critmin.price_deviation_signal",
                numbers(|features| features.price_deviation_signal),
            ),
            (
                "critmin.risk_score",
                numbers(|features| features.risk_score),
            ),
        ]);
        let batch = batch.map_err(|error| Error::unreadable(self, error))?;
        Table::from_batches(&self.to_string(), &batch.schema(), [Ok(batch)])
    }

    pub(crate) fn version(&self) -> Result<Option<String>, Error> {
        let stamp = |path: &PathBuf| {
            Some(format!(
                "{} {}",
                path.display(),
                stamp(&fs::metadata(path).ok()?)?
            ))
        };
        Ok(self
            .list()?
            .iter()
            .map(stamp)
            .collect::<Option<Vec<_>>>()
            .map(fingerprint))
    }

    fn list(&self) -> Result<Vec<PathBuf>, Error> {
        let walk = WalkDir::new(&self.folder)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter();
        let mut paths = Vec::new();
        for entry in walk.filter_entry(|entry| {
            entry.depth() == 0 || !is_hidden(&entry.file_name().to_string_lossy())
        }) {
            let entry = entry.map_err(|error| {
                Error::unreadable(
                    error.path().unwrap_or(&self.folder).display(),
                    root_cause(&error),
                )
            })?;
            let is_readme = entry
                .path()
                .file_stem()
                .is_some_and(|stem| stem.eq_ignore_ascii_case("readme"));
            if entry.file_type().is_file()
                && EXTENSIONS.contains(&extension(entry.path()).as_str())
                && !is_readme
            {
                paths.push(entry.into_path());
            }
        }
        if paths.is_empty() {
            return Err(Error::unreadable(
                self,
                "it holds no .txt, .md or .html document",
            ));
        }
        Ok(paths)
    }
}

impl fmt::Display for Documents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "critmin://{}", self.text)
    }
}

fn extension(path: &Path) -> String {
    path.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

fn read(path: &Path, name: String) -> Result<Document, Fault> {
    check_wanted()?;
    let file = fs::File::open(path)?;
    let found = file.metadata()?;
    if found.len() > (LARGEST_MEGABYTES << 20) as u64 {
        return Err(format!("it is larger than the limit of {LARGEST_MEGABYTES} MB").into());
    }
    let mut bytes = Vec::new();
    DecodeReaderBytes::new(file).read_to_end(&mut bytes)?;
    // Every listed word is ASCII, so an older filing in another encoding loses nothing.
    let mut text = String::from_utf8_lossy(&bytes);
    if extension(path).starts_with("htm") {
        text = nanohtml2text::html2text(&text).into();
    }
    let date =
        match date_in_path(&name).map_or_else(|| date_in_heading(&text), |date| Ok(Some(date)))? {
            Some(date) => date,
            None => TimeZone::UTC
                .to_datetime(found.modified()?.try_into()?)
                .date(),
        };
    Ok(Document {
        name,
        date,
        features: Features::of(&text),
    })
}

/// `2024-01-05`, `2024/01/05` or `20240105`; the last one counts.
fn date_in_path(path: &str) -> Option<Date> {
    let numbers: Vec<_> = path.split(|c: char| !c.is_ascii_digit()).collect();
    let joined = (0..numbers.len()).map(|i| match numbers[i..] {
        [year, month, day, ..] if (year.len(), month.len(), day.len()) == (4, 2, 2) => {
            [year, month, day].concat()
        }
        _ => numbers[i].to_owned(),
    });
    let mut dates = joined
        .filter(|digits| digits.len() == 8)
        .filter_map(|digits| digits.parse::<Date>().ok());
    dates.rfind(|date| (1900..2200).contains(&date.year()))
}

fn date_in_heading(text: &str) -> Result<Option<Date>, Fault> {
    let mut headings = text
        .lines()
        .take(HEADING_LINES)
        .filter_map(|line| line.split_once(':'));
    let is_date = |name: &str| {
        DATE_HEADINGS.contains(
            &name
                .trim_matches(['\u{feff}', ' ', '\t'])
                .to_lowercase()
                .as_str(),
        )
    };
    let Some((_, value)) = headings.find(|(name, _)| is_date(name)) else {
        return Ok(None);
    };
    let time = time_of(value.trim().trim_matches('"').as_bytes(), DateOrder::Unknown)
        .map_err(|_| "the date in its heading is unclear; write it as YYYY-MM-DD there or in the file's name")?;
    let time = (time != NO_TIME)
        .then(|| Timestamp::from_microsecond(time))
        .transpose()?;
    Ok(time.map(|time| TimeZone::UTC.to_datetime(time).date()))
}
