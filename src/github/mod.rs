//! Where commits are read from: GitHub's API, or a local checkout.
//!
//! A change is found by comparing two whole trees. GitHub's own lists of changed files stop at 300
//! and leave out the patches of large ones.

mod api;
mod local;
pub mod webhook;

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use serde::Serialize;

pub use self::{
    api::{GitHub, Refusal, Relation},
    local::Checkout,
};

/// Every regular file of a commit, by its path.
pub type Tree = BTreeMap<String, Blob>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blob {
    pub id: String,
    pub size: u64,
}

/// Full commit ids. With no base, every file of the head is new.
#[derive(Clone, Debug, Serialize)]
pub struct Range {
    pub base: Option<String>,
    pub head: String,
}

#[async_trait]
pub trait Repository: Send + Sync {
    async fn tree(&self, commit: &str) -> Result<Tree>;

    /// The contents of blobs, in the order asked.
    async fn blobs(&self, ids: &[String]) -> Result<Vec<Vec<u8>>>;

    /// The newest commit up to `head` that touched `path`.
    async fn last_commit(&self, head: &str, path: &str) -> Result<Option<String>>;

    /// Whether `commit` is known to be `head` or one of its ancestors.
    async fn reaches(&self, head: &str, commit: &str) -> Result<bool> {
        Ok(head == commit)
    }
}

pub fn is_commit_id(text: &str) -> bool {
    (7..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether GitHub refused a request, or never answered it.
pub fn is_at_fault(error: &anyhow::Error) -> bool {
    error.is::<Refusal>() || error.is::<crate::retry::NoReply>()
}
