//! A timeout that is reused for many waits in a row.

use std::pin::Pin;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

/// Pushing one timer back takes no lock, whereas a new timer for each token would take two.
pub(crate) struct Deadline(Pin<Box<Sleep>>);

impl Deadline {
    pub fn new() -> Self {
        Self(Box::pin(sleep(Duration::MAX)))
    }

    /// `None` if `work` takes longer than `limit`.
    pub async fn within<T>(&mut self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        self.renew(limit);
        self.wait(work).await
    }

    /// Puts the deadline `limit` from now.
    pub fn renew(&mut self, limit: Duration) {
        match Instant::now().checked_add(limit) {
            Some(deadline) => self.0.as_mut().reset(deadline),
            None => *self = Self::new(),
        }
    }

    /// `None` if `work` is not done by the deadline.
    pub async fn wait<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = &mut self.0 => None,
        }
    }
}
