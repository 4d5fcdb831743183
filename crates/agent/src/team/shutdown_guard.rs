//! Counts running work, so that shutdown waits for it. Waits that survive a restart do not count.

use std::sync::{Arc, Mutex, PoisonError};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// Held by a running turn or tool call. [`Team::wind_down`](crate::Team::wind_down) waits until
/// every guard is released or dropped. Clones share one guard.
#[derive(Clone)]
pub(crate) struct ShutdownGuard {
    tracker: TaskTracker,
    token: Arc<Mutex<Option<TaskTrackerToken>>>,
}

impl ShutdownGuard {
    pub(super) fn new(tracker: &TaskTracker) -> Self {
        Self { tracker: tracker.clone(), token: Arc::new(Mutex::new(Some(tracker.token()))) }
    }

    pub fn is_winding_down(&self) -> bool {
        self.tracker.is_closed()
    }

    /// Releases the guard until `wait` is over, so that the team may be stopped meanwhile.
    pub async fn release_during<T>(&self, wait: impl Future<Output = T>) -> T {
        self.set_token(None);
        let value = wait.await;
        self.set_token(Some(self.tracker.token()));
        value
    }

    /// Call this where the team can safely be stopped. If the team is winding down, it releases the
    /// guard and waits until the turn is interrupted.
    pub async fn pause_if_winding_down(&self, cancel: &CancellationToken) {
        if self.is_winding_down() {
            self.release_during(cancel.cancelled()).await;
        }
    }

    fn set_token(&self, token: Option<TaskTrackerToken>) {
        *self.token.lock().unwrap_or_else(PoisonError::into_inner) = token;
    }
}
