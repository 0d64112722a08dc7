//! The statements that are running in a warehouse, which goes on billing for one that is not
//! cancelled.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio::sync::SetOnce;

use crate::sync::lock;

/// Asks the driver to cancel a statement. It lives as long as the statement runs.
pub(super) type Cancel = Arc<dyn Fn() + Send + Sync>;
pub(super) type Running = Weak<dyn Fn() + Send + Sync>;

static RUNNING: Mutex<Vec<Running>> = Mutex::new(Vec::new());
static HAS_RUN: SetOnce<()> = SetOnce::const_new();

pub(super) fn note(statement: &Cancel) {
    let _ = HAS_RUN.set(());
    let mut running = lock(&RUNNING);
    running.retain(|statement| statement.strong_count() > 0);
    running.push(Arc::downgrade(statement));
}

/// Resolves once a statement has been sent to a warehouse. From then on, a program should call
/// [`cancel_queries`] before it ends.
pub async fn first_query() {
    HAS_RUN.wait().await;
}

/// Cancels every statement that is running in a warehouse, and blocks for up to five seconds until
/// they have ended.
pub fn cancel_queries() {
    let statements = lock(&RUNNING).clone();
    cancel(&statements);
}

/// Repeats the request, since a driver ignores one that arrives just before its statement starts.
pub(super) fn cancel(statements: &[Running]) {
    const PATIENCE: Duration = Duration::from_secs(5);
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        let unfinished = statements.iter().filter_map(Weak::upgrade);
        if unfinished.map(|cancel| cancel()).count() == 0 {
            return;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
