//! Work that follows a turn and holds nobody up: hooks, deliveries, side agents and titles.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone)]
pub(crate) struct Background {
    tasks: TaskTracker,
    /// Cancelled at shutdown.
    pub stop: CancellationToken,
}

impl Background {
    pub fn new() -> Self {
        let tasks = TaskTracker::new();
        // A closed tracker still takes tasks, and can be waited on.
        tasks.close();
        Self { tasks, stop: CancellationToken::new() }
    }

    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(work));
    }

    /// Returns when no task is left.
    pub async fn finished(&self) {
        self.tasks.wait().await;
    }
}
