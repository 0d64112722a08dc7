//! Runs blocking work on threads of its own, so that a slow source holds up no other.

use std::cell::OnceCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use tokio::sync::oneshot;

use crate::Error;
use crate::sync::lock;

/// As a number of threads: one for each core.
pub(crate) const ALL_CORES: usize = 0;

thread_local! {
    /// Set once nobody waits for the work of this thread's pool.
    static ABANDONED: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

/// Pools that have finished their work. A new thread brings a new heap of the allocator's, so
/// reusing them saves both time and memory.
static IDLE: Mutex<Vec<Pool>> = Mutex::new(Vec::new());
const MOST_IDLE: usize = 8;

/// Serves one reading at a time. Dropping it abandons that reading, and its threads then end.
struct Pool {
    size: usize,
    threads: ThreadPool,
    is_abandoned: Arc<AtomicBool>,
}

impl Pool {
    fn take(size: usize) -> Result<Self, ThreadPoolBuildError> {
        if let Some(pool) = lock(&IDLE).extract_if(.., |pool| pool.size == size).next() {
            return Ok(pool);
        }
        let is_abandoned = Arc::new(AtomicBool::new(false));
        let flag = is_abandoned.clone();
        let threads = ThreadPoolBuilder::new()
            .num_threads(size)
            .start_handler(move |_| ABANDONED.with(|own| _ = own.set(flag.clone())))
            .build()?;
        Ok(Self {
            size,
            threads,
            is_abandoned,
        })
    }

    fn give_back(self) {
        let mut idle = lock(&IDLE);
        if idle.len() == MOST_IDLE {
            idle.remove(0);
        }
        idle.push(self);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }
}

/// Runs `work` in a rayon pool that nothing else uses meanwhile. Once the future is dropped,
/// [`check_wanted`] fails in that pool. `name` is for messages.
pub(crate) async fn run<T: Send + 'static>(
    name: String,
    threads: usize,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let pool = Pool::take(threads).map_err(|error| Error::unreadable(&name, error))?;
    let (sender, receiver) = oneshot::channel();
    pool.threads.spawn(move || {
        if let Ok(outcome) = panic::catch_unwind(AssertUnwindSafe(work)) {
            let _ = sender.send(outcome);
        }
    });
    let outcome = receiver.await;
    pool.give_back();
    outcome.map_err(|_| Error::unreadable(name, "its reader crashed"))?
}

#[derive(Debug, thiserror::Error)]
#[error("the reading was cancelled")]
pub(crate) struct Cancelled;

/// Long loops call this, so that they end soon after their result is no longer wanted.
pub(crate) fn check_wanted() -> Result<(), Cancelled> {
    let is_set = |flag: &Arc<AtomicBool>| flag.load(Ordering::Relaxed);
    match ABANDONED.with(|own| own.get().is_some_and(is_set)) {
        true => Err(Cancelled),
        false => Ok(()),
    }
}
