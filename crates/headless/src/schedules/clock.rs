//! The scheduler loop, which one process runs at a time: it works out what is due, and sets the
//! timer.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use planck_config::{Config, CronSchedule, Error, Sources};
use tokio::time::{sleep, timeout};

use super::catalog::{due_in, entries};
use super::prompt_and_follow::prompt_and_follow;
use super::timer::{DueTask, Timer};
use super::{Schedules, firing};

/// How soon an edited file, or another process's change or death, is noticed.
const POLL_INTERVAL: Duration = Duration::from_secs(10);
/// No schedule can have this name.
const HOUSEKEEPING: &str = ":housekeeping";
const HOUSEKEEPING_CRON: &str = "17 4 * * *";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Task {
    Fire(String),
    Housekeeping,
}

type Stamps = [Option<(SystemTime, u64)>; 4];

struct Clock {
    schedules: Arc<Schedules>,
    timer: Timer,
    /// The configuration, and the state of the files that it was read from.
    declared: Option<(Stamps, Arc<Config>)>,
    /// The last error, so that a lasting one is logged only once.
    last_error: Option<String>,
}

pub(super) async fn run_scheduler(schedules: Arc<Schedules>) {
    let stop = schedules.stop.clone();
    let mut clock = Clock { schedules, timer: Timer::default(), declared: None, last_error: None };
    stop.run_until_cancelled(clock.stand_by()).await;
    clock.timer.stop().await;
}

impl Clock {
    async fn stand_by(&mut self) {
        loop {
            match self.schedules.database.try_lock("scheduler").await {
                Ok(Some(lock)) => tokio::select! {
                    () = self.run_while_locked() => {}
                    () = lock.lost() => {}
                },
                other => self.report(other.map(drop)),
            }
            // We do not hold the lock, so cancel our timers.
            let _ = self.set_timer(HashSet::new()).await;
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn run_while_locked(&mut self) {
        loop {
            let polled = self.poll().await;
            self.report(polled);

            if timeout(POLL_INTERVAL, self.schedules.changed.notified()).await.is_ok() {
                self.declared = None;
            }
        }
    }

    fn report(&mut self, outcome: Result<(), Error>) {
        let last_error = outcome.err().map(|error| error.to_string());
        if let Some(new) = last_error.as_ref().filter(|_| last_error != self.last_error) {
            tracing::error!("schedules cannot run: {new}");
        }
        self.last_error = last_error;
    }

    async fn poll(&mut self) -> Result<(), Error> {
        let schedules = self.schedules.clone();
        let config = self.config().await;
        schedules
            .database
            .open_runs()
            .await?
            .iter()
            .for_each(|run| prompt_and_follow(&schedules, run));
        let rows = schedules.database.schedule_rows().await?;
        let (entries, now) = (entries(&config, &rows).0, Timestamp::now());
        let active = entries.into_iter().filter(|entry| !entry.paused);
        let active = active.map(|it| (it.name.clone(), it.parsed.cron, Task::Fire(it.name)));
        let housekeeping = (HOUSEKEEPING.to_owned(), housekeeping_cron()?, Task::Housekeeping);
        let active: Vec<_> = active.chain([housekeeping]).collect();
        for row in rows.iter().filter(|row| row.due.is_some()) {
            if active.iter().all(|(name, ..)| *name != row.name) {
                schedules.database.set_due(&row.name, None).await?;
            }
        }
        let mut due_tasks = HashSet::new();
        for (name, cron, task) in active {
            let Some(next) = cron.after(now) else { continue };
            // A stored time later than `next` was computed while this machine's clock was ahead.
            let stored = due_in(&rows, &name, &cron).filter(|due| *due <= next);
            if stored.is_none() {
                schedules.database.set_due(&name, Some((&cron.key(), next))).await?;
            }
            due_tasks.insert((task, stored.unwrap_or(next)));
        }
        self.set_timer(due_tasks).await
    }

    async fn set_timer(&mut self, due_tasks: HashSet<DueTask>) -> Result<(), Error> {
        let set = self.timer.set(&self.schedules, due_tasks).await;
        set.map_err(|error| Error::Failed(format!("the timer failed: {error}")))
    }

    /// Loads a private copy, so that polling does not put an agent's edits into force mid-turn.
    async fn config(&mut self) -> Arc<Config> {
        let (schedules, stamps) = (self.schedules.clone(), self.files().map(stamp));
        if let Some((_, config)) = self.declared.as_ref().filter(|(seen, _)| *seen == stamps) {
            return config.clone();
        }
        let load = move || {
            schedules
                .project
                .config_from(&Sources::read(&schedules.project.workspace).map_err(Error::Config)?)
        };
        let config = match tokio::task::spawn_blocking(load).await {
            Ok(Ok(config)) => Arc::new(config),
            _ => self.schedules.project.config(),
        };
        self.declared.insert((stamps, config)).1.clone()
    }

    fn files(&self) -> [PathBuf; 4] {
        let [global, project] = self.schedules.project.workspace.layers();
        let trust = self.schedules.project.workspace.trust_file();
        [global.join("config.json"), project.join("config.json"), project.join(".env"), trust]
    }
}

fn stamp(path: PathBuf) -> Option<(SystemTime, u64)> {
    let file = path.metadata().ok()?;
    Some((file.modified().ok()?, file.len()))
}

impl Task {
    pub async fn perform(&self, schedules: &Arc<Schedules>, due: Timestamp) {
        let done = match self {
            Self::Fire(name) => firing::fire(schedules, name, due).await,
            Self::Housekeeping => run_housekeeping(schedules, due).await,
        };
        if let Err(error) = done {
            tracing::error!(task = ?self, "{error}");
            // The task is still due, and would otherwise be retried at once.
            sleep(POLL_INTERVAL).await;
        }
    }
}

fn housekeeping_cron() -> Result<CronSchedule, Error> {
    CronSchedule::parse(HOUSEKEEPING_CRON, None).map_err(Error::Config)
}

/// A part that fails waits for the next day, and stops no other.
async fn run_housekeeping(schedules: &Arc<Schedules>, due: Timestamp) -> Result<(), Error> {
    schedules.sidecars.ready().await;
    let mut failures = schedules.sidecars.call_housekeeping_hooks().await;
    let pruned =
        [schedules.checkpoints.prune_expired().await, schedules.database.prune_schedules().await];
    failures.extend(pruned.into_iter().filter_map(|it| Some(it.err()?.to_string())));
    failures.iter().for_each(|failure| tracing::warn!("housekeeping: {failure}"));
    let next = housekeeping_cron()?.after(Timestamp::now());
    schedules.database.advance(HOUSEKEEPING, due, next).await
}
