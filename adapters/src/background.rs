//! Runs blocking work on threads of its own, so that a slow source holds up no other.

use std::cell::OnceCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::ThreadPoolBuilder;
use tokio::sync::oneshot;

use crate::Error;

/// As a number of threads: one for each core.
pub(crate) const ALL_CORES: usize = 0;

thread_local! {
    /// Set once nobody waits for the work of this thread's pool.
    static ABANDONED: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

struct AbandonOnDrop(Arc<AtomicBool>);

impl Drop for AbandonOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Runs `work` in a new rayon pool. Once the future is dropped, [`check_wanted`] fails in that
/// pool. `name` is for messages.
pub(crate) async fn run<T: Send + 'static>(
    name: String,
    threads: usize,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let guard = AbandonOnDrop(Arc::default());
    let flag = guard.0.clone();
    let pool = ThreadPoolBuilder::new()
        .num_threads(threads)
        .start_handler(move |_| ABANDONED.with(|own| _ = own.set(flag.clone())))
        .build()
        .map_err(|error| Error::unreadable(&name, error))?;
    let (sender, receiver) = oneshot::channel();
    pool.spawn(move || {
        if let Ok(outcome) = panic::catch_unwind(AssertUnwindSafe(work)) {
            let _ = sender.send(outcome);
        }
    });
    let outcome = receiver.await;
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
