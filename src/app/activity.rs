//! What this process, of all that share the state, has been doing.

use std::{
    sync::{Mutex, MutexGuard},
    time::Duration,
};

#[derive(Default)]
pub struct Activity(Mutex<Work>);

#[derive(Clone, Copy, Default)]
pub struct Work {
    pub is_leading: bool,
    pub good_passes: u64,
    pub failed_passes: u64,
    /// Rechecks do not count.
    pub last_took: Duration,
}

impl Activity {
    pub fn now(&self) -> Work {
        *self.work()
    }

    pub(super) fn set_leading(&self, is_leading: bool) {
        self.work().is_leading = is_leading;
    }

    pub(super) fn count_pass(&self, is_good: bool, took: Option<Duration>) {
        let work = &mut *self.work();
        *(if is_good {
            &mut work.good_passes
        } else {
            &mut work.failed_passes
        }) += 1;
        work.last_took = took.unwrap_or(work.last_took);
    }

    fn work(&self) -> MutexGuard<'_, Work> {
        self.0.lock().expect("no panic holds the lock")
    }
}
