//! How long a request to a sidecar may take.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

/// Progress can stretch a request to this many times its limit.
const CEILING_FACTOR: u32 = 30;
/// A deadline much further off could overflow.
const LONGEST_LIMIT: Duration = Duration::from_secs(365 * 86_400);

pub(super) struct Deadline {
    limit: Duration,
    clock: watch::Sender<Clock>,
}

#[derive(Clone, Copy)]
struct Clock {
    due: Instant,
    ceiling: Instant,
    pauses: usize,
}

/// The deadline cannot pass while this lives, and the time starts afresh when it is dropped.
pub(super) struct Pause<'a>(&'a Deadline);

impl Deadline {
    pub fn new(limit: Duration) -> Self {
        let (limit, now) = (limit.min(LONGEST_LIMIT), Instant::now());
        let clock = Clock { due: now + limit, ceiling: now + limit * CEILING_FACTOR, pauses: 0 };
        Self { limit, clock: watch::Sender::new(clock) }
    }

    pub fn extend(&self) {
        self.clock.send_modify(|clock| clock.due = clock.ceiling.min(Instant::now() + self.limit));
    }

    pub fn pause(&self) -> Pause<'_> {
        self.clock.send_modify(|clock| clock.pauses += 1);
        Pause(self)
    }

    /// The result of `work`, or the limit that it ran into.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Result<T, Duration> {
        tokio::select! {
            biased;
            result = work => Ok(result),
            limit = self.passed() => Err(limit),
        }
    }

    async fn passed(&self) -> Duration {
        let mut changes = self.clock.subscribe();
        loop {
            let Clock { due, ceiling, pauses } = *changes.borrow_and_update();
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                () = sleep_until(due), if pauses == 0 => {
                    return if due == ceiling { self.limit * CEILING_FACTOR } else { self.limit };
                }
            }
        }
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        let (limit, now) = (self.0.limit, Instant::now());
        self.0.clock.send_modify(|clock| {
            let (due, ceiling) = (now + limit, now + limit * CEILING_FACTOR);
            *clock = Clock { due, ceiling, pauses: clock.pauses - 1 };
        });
    }
}
