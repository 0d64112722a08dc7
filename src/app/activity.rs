//! What this process, of all that share the state, has been doing.

use std::{
    sync::{Mutex, MutexGuard},
    time::Duration,
};

#[derive(Default)]
pub struct Activity(Mutex<Counters>);

#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub is_leading: bool,
    pub good_passes: u64,
    pub failed_passes: u64,
    /// How long the last scheduled pass took. Rechecks do not count.
    pub last_took: Duration,
}

impl Activity {
    pub fn snapshot(&self) -> Counters {
        *self.counters()
    }

    pub(super) fn set_leading(&self, is_leading: bool) {
        self.counters().is_leading = is_leading;
    }

    pub(super) fn count_pass(&self, is_good: bool, took: Option<Duration>) {
        let counters = &mut *self.counters();
        *(if is_good {
            &mut counters.good_passes
        } else {
            &mut counters.failed_passes
        }) += 1;
        counters.last_took = took.unwrap_or(counters.last_took);
    }

    fn counters(&self) -> MutexGuard<'_, Counters> {
        self.0.lock().expect("no panic holds the lock")
    }
}
