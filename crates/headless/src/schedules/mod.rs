//! Scheduled runs.
//!
//! The store is the source of truth: it has each schedule's next time, and its indexes allow one
//! run per scheduled time, and one unfinished run per schedule. Every step is idempotent, so a
//! crash or a takeover needs no separate recovery.

mod catalog;
mod clock;
mod firing;
mod prompt_and_follow;
mod timer;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, Once};

use planck_agent::Actor;
use planck_config::{Error, Project};
use planck_store::Database;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::checkpoints::Checkpoints;
use crate::notifications::Notifications;
use crate::session::{Session, Sessions};
use crate::sidecars::Sidecars;

pub use catalog::Schedule;

/// A workspace's schedules and their runs.
pub struct Schedules {
    project: Arc<Project>,
    database: Arc<Database>,
    sessions: Arc<Sessions>,
    notifications: Arc<Notifications>,
    /// These two have daily housekeeping.
    sidecars: Arc<Sidecars>,
    checkpoints: Arc<Checkpoints>,
    started: Once,
    stop: CancellationToken,
    /// Wakes the scheduler to read the schedules again.
    changed: Notify,
    /// The ids of the runs that a task of this process follows.
    followed: Mutex<HashSet<String>>,
}

impl Schedules {
    pub(crate) fn new(
        project: Arc<Project>,
        database: Arc<Database>,
        sessions: Arc<Sessions>,
        notifications: Arc<Notifications>,
        sidecars: Arc<Sidecars>,
        checkpoints: Arc<Checkpoints>,
    ) -> Arc<Self> {
        Arc::new(Self {
            project,
            database,
            sessions,
            notifications,
            sidecars,
            checkpoints,
            started: Once::new(),
            stop: CancellationToken::new(),
            changed: Notify::new(),
            followed: Mutex::default(),
        })
    }

    /// For a long-running program: runs the schedules and the housekeeping in the background, or
    /// stands by while another process does.
    pub fn start(self: &Arc<Self>) {
        self.started.call_once(|| drop(tokio::spawn(clock::run_scheduler(self.clone()))));
    }

    /// Starts no further run. The next scheduler process takes over the runs under way.
    pub(crate) fn stop(&self) {
        self.stop.cancel();
    }

    fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(work));
    }

    /// The session of a run, whose commands are then stored as its schedule's.
    async fn session_of(&self, schedule: &str, id: &str) -> Result<Session, Error> {
        Ok(self.sessions.open(id).await?.acting_as(Actor::Schedule { name: schedule.to_owned() }))
    }
}
