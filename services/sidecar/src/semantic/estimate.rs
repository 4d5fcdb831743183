//! Whether slow work is worth waiting for, and when to try failed work again.

use std::time::Duration;

use tokio::time::Instant;

const FIRST_DELAY: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_secs(300);

/// The progress of work that goes in steps of one size.
#[derive(Clone, Copy)]
pub struct Estimate {
    started: Instant,
    done: u64,
    step: u64,
    pub left: u64,
}

impl Estimate {
    pub fn new(left: u64, step: u64) -> Self {
        Self { started: Instant::now(), done: 0, step, left }
    }

    pub fn advance(&mut self, left: u64) {
        self.done += self.left.saturating_sub(left);
        self.left = left;
    }

    /// Whether the work can finish by `deadline` at its speed so far. It assumes that the current
    /// step is about to end, so new work looks fast and stalled work looks slower and slower.
    pub fn may_finish_by(&self, deadline: Instant) -> bool {
        let steps_done = self.done / self.step;
        let per_step = self.started.elapsed().as_secs_f64() / (steps_done + 1) as f64;
        let needed = per_step * self.left.div_ceil(self.step) as f64;
        needed < deadline.saturating_duration_since(Instant::now()).as_secs_f64()
    }
}

/// The wait after `failures` failures in a row, or as long as the server `asked` if that is longer.
pub fn backoff(failures: u32, asked: Duration) -> Duration {
    FIRST_DELAY.saturating_mul(1 << failures.saturating_sub(1).min(16)).max(asked).min(MAX_DELAY)
}
