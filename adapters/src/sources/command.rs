//! A program that prints rows, in any format that a file may have. It runs without a shell.

use std::ffi::OsString;
use std::io::{self, PipeReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, fmt};

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;

use crate::environment::variable;
use crate::error::{Detail, Detailed};
use crate::fingerprint::fingerprint;
use crate::privacy::without_secrets;
use crate::reader::{Kind, Origin, TableReader};
use crate::timeout::DEFAULT_TIMEOUT;
use crate::{Error, Request, Table, TimeRange, background};

/// No URL names a command, so that text from a catalog never can.
pub(crate) const KIND: Kind = Kind {
    name: "Command",
    schemes: &[],
    parse: |_| Err("write it as { command = […] }".into()),
};

const KEPT_STDERR_BYTES: usize = 16 << 10;
const SHOWN_STDERR_CHARS: usize = 300;
/// What a program needs to start and to reach a network. Everything else, and so each of
/// dataforge's secrets, is withheld unless the config names it.
const ALWAYS_PASSED: &str = "PATH HOME USER LOGNAME LANG LANGUAGE LC_* TZ TMPDIR TEMP TMP XDG_* LD_LIBRARY_PATH \
    PYTHON* PYENV_* VIRTUAL_ENV CONDA_PREFIX JAVA_HOME SSL_CERT_* REQUESTS_CA_BUNDLE \
    HTTP_PROXY HTTPS_PROXY NO_PROXY SYSTEMROOT USERPROFILE APPDATA LOCALAPPDATA PATHEXT";

pub(crate) struct Command {
    program: String,
    arguments: Vec<String>,
    timeout: Duration,
    variables: Vec<String>,
    folder: PathBuf,
}

impl Origin for Command {
    fn timeout(&self) -> Option<Duration> {
        Some(self.timeout)
    }
}

#[async_trait]
impl TableReader for Command {
    async fn table(&self, request: &Request, _: Option<&[String]>) -> Result<Table, Error> {
        self.run(request.range).await
    }
}

impl Command {
    pub fn new(
        words: &[String],
        timeout: Option<Duration>,
        variables: &[String],
        base: &Path,
    ) -> Result<Self, Error> {
        let invalid = |cause: &str| Error::invalid("{ command = […] }", cause);
        let (program, arguments) = (words
            .split_first()
            .filter(|(program, _)| !program.trim().is_empty()))
        .ok_or_else(|| invalid("it names no program"))?;
        if program.contains('=')
            || program
                .split_once(' ')
                .is_some_and(|(first, _)| !first.contains(std::path::is_separator))
        {
            return Err(invalid(
                r#"no shell is used, so list each word by itself, as in ["python3", "export.py"]"#,
            ));
        }
        if variables
            .iter()
            .any(|name| name.is_empty() || name.contains('='))
        {
            return Err(invalid(
                "`env` lists the names of variables to pass on, without values",
            ));
        }
        Ok(Self {
            program: program.clone(),
            arguments: arguments.to_vec(),
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
            variables: variables.to_vec(),
            folder: Path::new(".").join(base),
        })
    }

    /// The program is told `range`, and may print more than that.
    async fn run(&self, range: Option<TimeRange>) -> Result<Table, Error> {
        let (mut child, output) = self
            .start(range)
            .map_err(|error| Error::unreadable(self, format!("it did not start: {error}")))?;
        let _group = ProcessGroup(child.id());
        let stderr_tail = child.stderr.take().map(|stderr| tokio::spawn(tail(stderr)));
        let name = self.to_string();
        let table =
            background::run(name.clone(), 1, move || Table::from_bytes(&name, output)).await?;
        let status = child
            .wait()
            .await
            .map_err(|error| Error::unreadable(self, error))?;
        if status.success() {
            return Ok(table);
        }
        let cause = format!("it failed ({status})");
        // A process that it left behind may hold stderr open.
        if let Some(stderr_tail) = stderr_tail
            && let Ok(Ok(text)) = timeout(Duration::from_secs(1), stderr_tail).await
            && let Some(line) = self
                .masked(&text)
                .lines()
                .map(str::trim)
                .rfind(|line| !line.is_empty())
        {
            let line: String = line.chars().take(SHOWN_STDERR_CHARS).collect();
            let failure = Detailed {
                cause: format!("{cause}; dataforge's log has the end of its stderr"),
                detail: Detail(line),
            };
            return Err(Error::from_fault(self, failure.into()));
        }
        Err(Error::unreadable(self, cause))
    }

    fn start(&self, range: Option<TimeRange>) -> io::Result<(tokio::process::Child, PipeReader)> {
        let (output, stdout) = io::pipe()?;
        // Platforms differ on whether a relative program is found before or after changing folder.
        let program = match self.program.contains(std::path::is_separator) {
            true => std::path::absolute(self.folder.join(&self.program))?,
            false => PathBuf::from(&self.program),
        };
        let mut command = tokio::process::Command::new(program);
        command
            .args(&self.arguments)
            .current_dir(&self.folder)
            .env_clear();
        command
            .envs(environment(ALWAYS_PASSED.split(' ')))
            .envs(self.named_environment());
        if let Some(TimeRange { start, end }) = range {
            command
                .env("DATAFORGE_START", start.to_string())
                .env("DATAFORGE_END", end.to_string());
        }
        #[cfg(unix)]
        command.process_group(0);
        let child = command
            .stdin(Stdio::null())
            .stdout(stdout)
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        Ok((child, output))
    }

    fn named_environment(&self) -> Vec<(OsString, OsString)> {
        environment(self.variables.iter().map(String::as_str))
    }

    /// Programs tend to quote the credential that was refused.
    fn masked(&self, text: &str) -> String {
        let named = self
            .named_environment()
            .into_iter()
            .filter_map(|(_, value)| value.into_string().ok());
        let proxies = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"]
            .into_iter()
            .filter_map(variable);
        let arguments = self.arguments.iter().filter(|word| !is_script(word));
        let values = arguments.map(|word| {
            word.split_once('=')
                .map_or(word.as_str(), |(_, value)| value)
                .to_owned()
        });
        let secrets: Vec<String> = named
            .chain(proxies)
            .chain(values)
            .filter(|secret| secret.len() >= 6)
            .collect();
        without_secrets(text, &secrets)
    }
}

fn environment<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Vec<(OsString, OsString)> {
    let is_wanted = |name: &str| {
        names
            .clone()
            .map(str::to_uppercase)
            .any(|wanted| match wanted.strip_suffix('*') {
                Some(prefix) => name.starts_with(prefix),
                None => name == wanted,
            })
    };
    env::vars_os()
        .filter(|(name, _)| is_wanted(&name.to_string_lossy().to_uppercase()))
        .collect()
}

/// Drains a stream and keeps its end.
async fn tail(mut stream: impl AsyncRead + Unpin) -> String {
    let mut kept = Vec::with_capacity(2 * KEPT_STDERR_BYTES);
    while stream.read_buf(&mut kept).await.is_ok_and(|read| read > 0) {
        kept.drain(..kept.len().saturating_sub(KEPT_STDERR_BYTES));
    }
    String::from_utf8_lossy(&kept).into_owned()
}

/// Ends whatever the program started, once its output is in or its time is up.
struct ProcessGroup(Option<u32>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(leader) = self.0 {
            // SAFETY: no memory is involved, and the group is the one that `start` made.
            unsafe { libc::killpg(leader as libc::pid_t, libc::SIGKILL) };
        }
    }
}

fn is_script(word: &str) -> bool {
    let endings = [".py", ".sh", ".sql", ".js", ".rb", ".R", ".jar"];
    endings.iter().any(|ending| word.ends_with(ending)) && !word.contains([' ', ':', '='])
}

/// Arguments may hold a credential, so a fingerprint stands for all but a script's name.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scripts, hidden): (Vec<_>, Vec<_>) = self
            .arguments
            .iter()
            .cloned()
            .partition(|word| is_script(word));
        write!(
            f,
            "the command `{}",
            [vec![self.program.clone()], scripts].concat().join(" ")
        )?;
        match hidden.is_empty() {
            true => f.write_str("`"),
            false => write!(f, " …` (#{})", &fingerprint(hidden)[..6]),
        }
    }
}
