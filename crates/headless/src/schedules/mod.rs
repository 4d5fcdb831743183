//! Work that starts by the clock.
//!
//! The store is the truth: it has each schedule's next time, and its indexes allow one run for a
//! time and one run at a time. Every step looks at what is there and can be repeated, so a crash
//! or a takeover needs no recovery of its own.

mod catalog;
mod clock;
mod firing;
mod following;
mod rhythm;
mod run;
mod spec;
mod timer;
mod webhook;

use std::collections::HashSet;
use std::sync::{Mutex, Once};

pub use catalog::Schedule;
pub use run::{RunStatus, ScheduleRun};
pub use spec::ScheduleSpec;
pub(crate) use spec::{MAX_SCHEDULES, Plan};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
pub use webhook::{WebhookMessage, WebhookStatus};

use crate::Planck;

pub(crate) struct Scheduler {
    started: Once,
    stop: CancellationToken,
    /// Has the clock look at the schedules now.
    changed: Notify,
    /// The ids of the runs that a task of this process follows.
    followed: Mutex<HashSet<String>>,
    /// Held while messages are sent to the webhook, which keeps them in order.
    delivering: tokio::sync::Mutex<()>,
}

impl Default for Scheduler {
    fn default() -> Self {
        let (stop, changed, followed, delivering) = Default::default();
        Self { started: Once::new(), stop, changed, followed, delivering }
    }
}

impl Scheduler {
    /// Starts no further run. The next process to keep the time sees to those under way.
    pub fn stop(&self) {
        self.stop.cancel();
    }

    fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(work));
    }
}

impl Planck {
    /// For a program that stays: runs the schedules and the housekeeping in the background, or
    /// stands by while another process does.
    pub fn start_schedules(&self) {
        self.0.scheduler.started.call_once(|| drop(tokio::spawn(clock::keep_time(self.0.clone()))));
    }
}
