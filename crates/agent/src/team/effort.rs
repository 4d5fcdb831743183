//! Tells work that a stop would lose from waits that the log can take up again.

use std::sync::{Arc, Mutex, PoisonError};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// One turn or one call, which [`Team::wind_down`](crate::Team::wind_down) waits for until the last
/// clone is dropped.
#[derive(Clone)]
pub(crate) struct Effort {
    all: TaskTracker,
    token: Arc<Mutex<Option<TaskTrackerToken>>>,
}

impl Effort {
    pub(super) fn among(all: &TaskTracker) -> Self {
        Self { all: all.clone(), token: Arc::new(Mutex::new(Some(all.token()))) }
    }

    pub fn is_winding_down(&self) -> bool {
        self.all.is_closed()
    }

    /// The team may be stopped during `wait`.
    pub async fn aside<T>(&self, wait: impl Future<Output = T>) -> T {
        self.hold(None);
        let value = wait.await;
        self.hold(Some(self.all.token()));
        value
    }

    /// A safe point. Once the team winds down, only an interrupt gets past it.
    pub async fn pause(&self, cancel: &CancellationToken) {
        if self.is_winding_down() {
            self.aside(cancel.cancelled()).await;
        }
    }

    fn hold(&self, token: Option<TaskTrackerToken>) {
        *self.token.lock().unwrap_or_else(PoisonError::into_inner) = token;
    }
}
