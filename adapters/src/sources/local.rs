//! A local file, folder, glob or pipe.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fmt, fs, io};

use async_trait::async_trait;
use walkdir::WalkDir;

use super::lake::{Address, Folder, FolderOrTable};
use crate::background::{self, check_wanted};
use crate::fingerprint::{fingerprint, stamp};
use crate::limits::MOST_FILES;
use crate::read::OpenFile;
use crate::reader::{Kind, Location, Reader};
use crate::table::file_names::{is_hidden, may_have_footer};
use crate::table::listing::{Listing, refuse_table_format, with_dated_folders};
use crate::table::loads::{LONGEST_OPEN, Loads};
use crate::table::pattern::{Pattern, split_glob};
use crate::timeout::split_timeout;
use crate::{Error, Object, Ranges, Table};

/// How long a file that ends mid-line is watched for another write.
const WATCHED: Duration = Duration::from_secs(1);
/// The longest that a log's writer is taken to pause in the middle of a line.
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

pub(crate) const KIND: Kind = Kind {
    name: "File",
    schemes: &["file"],
    parse,
};

fn parse(location: Location) -> Result<Arc<dyn Reader>, String> {
    let (text, timeout) = split_timeout(location.rest)?;
    if text.trim().is_empty() {
        return Err("the path is empty".into());
    }
    let files = Files {
        text: text.to_owned(),
        base: location.base.to_owned(),
    };
    let address = Address::on_disk(&location.base.join(text));
    Ok(FolderOrTable::reader(files, address, timeout, &location))
}

#[derive(Clone)]
struct Files {
    text: String,
    base: PathBuf,
}

#[async_trait]
impl Folder for Files {
    async fn version(&self) -> Result<Option<String>, Error> {
        let files = self.clone();
        background::run(self.to_string(), 1, move || files.stamps()).await
    }

    fn can_be_read_again(&self) -> bool {
        let found = fs::metadata(self.base.join(&self.text));
        !found.is_ok_and(|found| !found.is_file() && !found.is_dir())
    }

    async fn table(&self) -> Result<Table, Error> {
        let files = self.clone();
        background::run(self.to_string(), 1, move || files.open()).await
    }
}

struct LocalFile {
    name: String,
    path: PathBuf,
    /// The path below the folder that the user named, with forward slashes.
    relative: String,
}

impl Files {
    fn open(&self) -> Result<Table, Error> {
        if !self.can_be_read_again() {
            let path = self.base.join(&self.text);
            let pipe = fs::File::open(&path).map_err(|error| Error::unreadable(self, error))?;
            return Table::from_bytes(&self.text, pipe);
        }
        let with_partitions = |file: LocalFile| {
            (
                with_dated_folders(&file.name, &file.relative),
                Arc::new(file) as _,
            )
        };
        let Listing { files, notes } = self.list()?;
        let table = Table::new(&self.text, files.into_iter().map(with_partitions))?;
        Ok(Table { notes, ..table })
    }

    fn stamps(&self) -> Result<Option<String>, Error> {
        let mut parts = Vec::new();
        for file in self.list()?.files {
            let found = fs::metadata(&file.path)
                .map_err(|error| Error::unreadable_file(&file.name, error))?;
            let Some(stamp) = stamp(&found) else {
                return Ok(None);
            };
            parts.extend([file.name, stamp]);
        }
        Ok(Some(fingerprint(parts)))
    }

    /// Sorted by path.
    fn list(&self) -> Result<Listing<LocalFile>, Error> {
        let path = self.base.join(&self.text);
        if path.is_file() && self.text.contains(".metadata.json") {
            refuse_table_format(&self.text, &Address::on_disk(&path).to_string())?;
        }
        let listing = match (fs::metadata(&path), split_glob(&self.text)) {
            (Ok(found), _) if found.is_dir() => {
                self.refuse_table_at(&path)?;
                self.walk(&self.text, None)?
            }
            (Ok(_), _) => Listing {
                files: vec![LocalFile {
                    name: self.text.clone(),
                    path,
                    relative: String::new(),
                }],
                notes: Vec::new(),
            },
            (Err(_), Some((root, glob))) => self.walk(root, Some(glob))?,
            (Err(error), None) => return Err(Error::unreadable(self, error)),
        };
        if listing.files.is_empty() {
            return Err(Error::NoFiles {
                name: self.text.clone(),
            });
        }
        Ok(listing)
    }

    /// The data files under `root`. A glob keeps the files and whole folders that it matches.
    fn walk(&self, root: &str, glob: Option<&str>) -> Result<Listing<LocalFile>, Error> {
        let pattern = glob.map(Pattern::new).transpose();
        let pattern = pattern.map_err(|error| Error::invalid(self, error))?;
        let depth = glob
            .filter(|glob| !glob.contains("**"))
            .map_or(usize::MAX, |glob| glob.split('/').count());
        let folder = self.base.join(root).join(".");
        let below = |path: &Path| path.strip_prefix(&folder).unwrap_or(path).to_owned();
        let matches = |path: &Path| {
            pattern
                .as_ref()
                .is_none_or(|pattern| pattern.matches(&below(path)))
        };
        let relative = |path: &Path| {
            below(path)
                .to_string_lossy()
                .replace(std::path::MAIN_SEPARATOR, "/")
        };
        let mut loads = Loads::default();
        let entries = WalkDir::new(&folder).follow_links(true).into_iter();
        let entries = entries.filter_entry(|entry| {
            let visible = entry.depth() == 0 || !is_hidden(&entry.file_name().to_string_lossy());
            if (!visible || entry.file_type().is_file())
                && let Some(modified) = entry
                    .metadata()
                    .ok()
                    .and_then(|found| found.modified().ok())
            {
                let path = relative(entry.path());
                loads.note(&path, modified, visible);
                if visible
                    && is_newer_than(LONGEST_OPEN, modified)
                    && may_have_footer(&path)
                    && lacks_footer(entry.path()).unwrap_or(false)
                {
                    loads.note_open(&path, modified);
                }
            }
            visible && (entry.depth() != depth || matches(entry.path()))
        });
        let mut paths = Vec::new();
        let mut has_links = false;
        for (met, entry) in entries.enumerate() {
            let entry = entry.map_err(|error| match error.io_error().zip(error.path()) {
                Some((cause, path)) => Error::unreadable_file(
                    &Path::new(root).join(below(path)).to_string_lossy(),
                    cause,
                ),
                None => Error::unreadable(self, error),
            })?;
            check_wanted().map_err(|cause| Error::unreadable(self, cause))?;
            if met > MOST_FILES {
                return Err(Error::unreadable(
                    self,
                    "it has over 1,000,000 files and folders; name fewer with a glob",
                ));
            }
            has_links |= entry.path_is_symlink();
            if entry.file_type().is_file() && matches(entry.path()) {
                paths.push(entry.into_path());
            }
        }
        paths.sort_unstable();
        let file = |path: PathBuf| LocalFile {
            name: Path::new(root).join(below(&path)).display().to_string(),
            relative: relative(&path),
            path,
        };
        let mut files: Vec<_> = paths.into_iter().map(file).collect();
        self.refuse_table_formats(&files)?;
        if has_links {
            files = without_aliases(files, &folder);
        }
        Listing::new(&self.text, files, |file| &file.relative, &loads)
    }

    /// Looks upwards from each file, since a partition or `data/` of such a table is no safer.
    fn refuse_table_formats(&self, files: &[LocalFile]) -> Result<(), Error> {
        let mut seen = foldhash::HashSet::default();
        for parent in files
            .iter()
            .filter_map(|file| std::path::absolute(file.path.parent()?).ok())
        {
            for folder in parent
                .ancestors()
                .take_while(|folder| seen.insert(folder.to_path_buf()))
            {
                self.refuse_table_at(folder)?;
            }
        }
        Ok(())
    }

    fn refuse_table_at(&self, folder: &Path) -> Result<(), Error> {
        let logs = ["_delta_log", ".hoodie"].into_iter();
        let logs = logs.filter(|log| folder.join(log).is_dir());
        let metadata = fs::read_dir(folder.join("metadata"))
            .into_iter()
            .flatten()
            .flatten();
        let metadata = metadata.map(|entry| format!("metadata/{}", entry.file_name().display()));
        let mut paths = logs.map(|log| format!("{log}/")).chain(metadata);
        paths.try_for_each(|path| refuse_table_format(&self.text, &path))
    }
}

fn is_newer_than(age: Duration, time: SystemTime) -> bool {
    time.elapsed().map_or(true, |elapsed| elapsed < age)
}

/// A whole Parquet or Arrow file ends with the mark that it starts with.
fn lacks_footer(path: &Path) -> io::Result<bool> {
    let file = OpenFile::new(fs::File::open(path)?)?;
    let (mut start, mut end) = ([0; 6], [0; 6]);
    if file.size() < 12 {
        return Ok(true);
    }
    file.read_at(0, &mut start)?;
    file.read_at(file.size() - 6, &mut end)?;
    let marks: [&[u8]; 2] = [b"PAR1", b"ARROW1"];
    Ok((marks.iter()).any(|mark| start.starts_with(mark) && !end.ends_with(mark)))
}

/// A link such as `latest` must not count the rows that it points to a second time.
fn without_aliases(files: Vec<LocalFile>, folder: &Path) -> Vec<LocalFile> {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = real(folder);
    let own_paths: foldhash::HashSet<_> = files
        .iter()
        .map(|file| folder.join(&file.relative))
        .collect();
    let is_alias = |file: &LocalFile| {
        let target = real(&file.path);
        target != folder.join(&file.relative) && own_paths.contains(&target)
    };
    files.into_iter().filter(|file| !is_alias(file)).collect()
}

impl fmt::Display for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Object for LocalFile {
    fn name(&self) -> &str {
        &self.name
    }

    fn open(&self) -> io::Result<Arc<dyn Ranges>> {
        Ok(Arc::new(OpenFile::new(fs::File::open(&self.path)?)?))
    }

    fn version(&self) -> Option<String> {
        stamp(&fs::metadata(&self.path).ok()?)
    }

    fn can_grow(&self) -> bool {
        true
    }

    fn is_live_log(&self) -> bool {
        let is_live = || {
            let found = fs::metadata(&self.path).ok()?;
            let modified = found.modified().ok()?;
            let written_for = modified.duration_since(found.created().ok()?).ok()?;
            Some(written_for > WATCHED && is_newer_than(LONGEST_PAUSE, modified))
        };
        is_live().unwrap_or(false)
    }

    /// A file that was written within the last second is watched until that second is over.
    fn is_growing(&self, size: u64) -> bool {
        /// A buffered writer stops mid-line at a multiple of this, and may then pause for long.
        const BUFFER: u64 = 4096;
        loop {
            let Ok(found) = fs::metadata(&self.path) else {
                return false;
            };
            let age = found.modified().ok().and_then(|time| time.elapsed().ok());
            match age {
                _ if found.len() != size => return found.len() > size,
                Some(age) if size.is_multiple_of(BUFFER) => return age < LONGEST_PAUSE,
                Some(age) if age < WATCHED && check_wanted().is_ok() => {
                    std::thread::sleep(WATCHED / 50)
                }
                _ => return false,
            }
        }
    }
}
