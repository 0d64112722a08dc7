//! Remembers for a moment which servers did not answer. One rule may cover a thousand tables, and
//! a pass must not wait for the same dead server at each.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::error::Fault;
use crate::sync::lock;

const MEMORY: Duration = Duration::from_secs(20);
/// Each server, when it was given up on, and why.
static RECENT: Mutex<Vec<(String, Instant, String)>> = Mutex::new(Vec::new());

/// No connection could be made, so the next try would most likely fail too.
#[derive(Debug, thiserror::Error)]
#[error("the server cannot be reached: {0}")]
pub(crate) struct Unreachable(pub String);

/// Runs `work`, unless `server` has just been found unreachable, and notes if it is now.
pub(crate) async fn remembering<T>(
    server: String,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    check(&server)?;
    let outcome = work.await;
    if let Some(outage) = outcome
        .as_ref()
        .err()
        .and_then(|fault| fault.downcast_ref())
    {
        note(server, outage);
    }
    outcome
}

fn check(server: &str) -> Result<(), Unreachable> {
    let mut recent = lock(&RECENT);
    recent.retain(|(_, since, _)| since.elapsed() < MEMORY);
    recent
        .iter()
        .find(|(known, ..)| known == server)
        .map_or(Ok(()), |(.., cause)| Err(Unreachable(cause.clone())))
}

fn note(server: String, Unreachable(cause): &Unreachable) {
    lock(&RECENT).push((server, Instant::now(), cause.clone()));
}
