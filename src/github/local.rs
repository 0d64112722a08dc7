//! A checkout, read through the `git` program. Only commits are read, never the working tree.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
};

use super::{Blob, Range, Repository, Tree};

/// About a million files. A few small trees that repeat each other can list any number.
const LISTING_LIMIT_MB: u64 = 128;

pub struct Checkout {
    folder: PathBuf,
}

impl Checkout {
    pub async fn open(folder: &Path) -> Result<Self> {
        let checkout = Self {
            folder: folder.to_owned(),
        };
        let found = checkout.text(&["rev-parse", "--git-dir"]).await;
        found.with_context(|| format!("cannot read a git repository at {}", folder.display()))?;
        Ok(checkout)
    }

    /// Reads `BASE..HEAD` as a pull request does: from the commit where the two parted.
    pub async fn range(&self, text: &str) -> Result<Range> {
        let (base, head) = text
            .split_once("...")
            .or_else(|| text.split_once(".."))
            .unwrap_or((text, ""));
        ensure!(
            !base.is_empty(),
            "--git takes BASE..HEAD, such as main..HEAD"
        );
        let base = self.commit(base).await?;
        let head = self
            .commit(if head.is_empty() { "HEAD" } else { head })
            .await?;
        let parted = self.text(&["merge-base", &base, &head]).await.ok();
        let hint = || {
            format!(
                "{text} has no common commit; in a shallow clone, fetch the history \
                 (`fetch-depth: 0`)"
            )
        };
        Ok(Range {
            base: Some(parted.with_context(hint)?),
            head,
        })
    }

    pub async fn commit(&self, name: &str) -> Result<String> {
        let found = self
            .text(&[
                "rev-parse",
                "--verify",
                "--quiet",
                "--end-of-options",
                &format!("{name}^{{commit}}"),
            ])
            .await;
        found.ok().with_context(|| {
            format!("the repository has no commit {name:?}; check the name, or fetch it")
        })
    }

    /// Each remote's `owner/name`, with `origin` first.
    pub async fn remotes(&self) -> Result<Vec<String>> {
        let listing = self.text(&["remote", "--verbose"]).await?;
        let mut remotes: Vec<_> = listing
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .collect();
        remotes.sort_by_key(|(name, _)| *name != "origin");
        let name = |(_, rest): (&str, &str)| {
            let url = rest
                .split(' ')
                .next()?
                .trim_end_matches('/')
                .trim_end_matches(".git");
            let mut parts = url.rsplit(['/', ':']);
            let name = parts.next()?;
            let owner = parts.next()?;
            // With one level only, that would be the host and any credentials.
            (!owner.contains('@')).then(|| format!("{owner}/{name}"))
        };
        Ok(remotes.into_iter().filter_map(name).collect())
    }

    pub async fn default_branch(&self) -> String {
        let has = async |branch: &str| {
            let places = [
                format!("refs/remotes/origin/{branch}"),
                format!("refs/heads/{branch}"),
            ];
            self.commit(&places[0]).await.is_ok() || self.commit(&places[1]).await.is_ok()
        };
        match self
            .text(&["symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"])
            .await
        {
            Ok(name) => name.trim_start_matches("refs/remotes/origin/").to_owned(),
            // A CI checkout records no default.
            Err(_) if !has("main").await && has("master").await => "master".to_owned(),
            Err(_) => "main".to_owned(),
        }
    }

    pub async fn is_on(&self, commit: &str, branch: &str) -> bool {
        let holds = async |place: &str| {
            self.text(&[
                "merge-base",
                "--is-ancestor",
                commit,
                &format!("{place}/{branch}"),
            ])
            .await
            .is_ok()
        };
        holds("refs/heads").await || holds("refs/remotes/origin").await
    }

    async fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(
            String::from_utf8_lossy(&self.run(arguments, "", LISTING_LIMIT_MB << 20).await?)
                .trim_end()
                .to_owned(),
        )
    }

    async fn run(&self, arguments: &[&str], input: &str, limit: u64) -> Result<Vec<u8>> {
        let mut command = Command::new("git");
        command
            .arg("--literal-pathspecs")
            .arg("-C")
            .arg(&self.folder)
            .args(arguments)
            .kill_on_drop(true);
        let spawned = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = spawned.context("cannot run git; install it, or put it on the PATH")?;
        let mut stdin = child.stdin.take().context("git has no input")?;
        // If git stops reading, its exit status tells why.
        let feed = async move { stdin.write_all(input.as_bytes()).await.ok() };
        let mut stdout = child
            .stdout
            .take()
            .context("git has no output")?
            .take(limit);
        let mut answer = Vec::new();
        // Closing its output stops git.
        let read = async {
            let length = stdout.read_to_end(&mut answer).await;
            drop(stdout);
            length
        };
        let (_, length, output) = tokio::join!(feed, read, child.wait_with_output());
        ensure!(
            (length? as u64) < limit,
            "git {}: its answer is larger than the limit of {} MB",
            arguments[0],
            limit >> 20
        );
        let output = output?;
        ensure!(
            output.status.success(),
            "git {}: {}",
            arguments[0],
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(answer)
    }
}

#[async_trait]
impl Repository for Checkout {
    async fn tree(&self, commit: &str) -> Result<Tree> {
        let listing = self
            .text(&["ls-tree", "-r", "-z", "--long", "--full-tree", commit])
            .await?;
        let file = |entry: &str| {
            let (about, path) = entry.split_once('\t')?;
            let [mode, "blob", id, size] = about.split_whitespace().collect::<Vec<_>>()[..] else {
                return None;
            };
            // A blob that a partial clone lacks has no size, and must still fail when it is read.
            let blob = Blob {
                id: id.to_owned(),
                size: size.parse().unwrap_or_default(),
            };
            mode.starts_with("100").then(|| (path.to_owned(), blob))
        };
        Ok(listing.split('\0').filter_map(file).collect())
    }

    async fn blobs(&self, ids: &[String]) -> Result<Vec<Vec<u8>>> {
        let input: String = ids.iter().flat_map(|id| [id, "\n"]).collect();
        let output = self
            .run(&["cat-file", "--batch=%(objectsize)"], &input, u64::MAX)
            .await?;
        let mut rest = &output[..];
        let mut next = || {
            let (header, after) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')? + 1);
            let (content, after) =
                after.split_at_checked(str::from_utf8(header).ok()?.trim().parse().ok()?)?;
            rest = after.get(1..)?;
            Some(content.to_vec())
        };
        ids.iter()
            .map(|id| next().with_context(|| format!("the repository lacks the object {id}")))
            .collect()
    }

    async fn reaches(&self, head: &str, commit: &str) -> Result<bool> {
        Ok(self
            .text(&["merge-base", "--is-ancestor", commit, head])
            .await
            .is_ok())
    }

    async fn last_commit(&self, head: &str, path: &str) -> Result<Option<String>> {
        // The path is from the top of the repository, wherever in it the folder is.
        let top = self.text(&["rev-parse", "--show-cdup"]).await?;
        let commit = self
            .text(&[
                "rev-list",
                "--max-count=1",
                head,
                "--",
                &format!("{top}{path}"),
            ])
            .await?;
        Ok(Some(commit).filter(|commit| !commit.is_empty()))
    }
}
