//! The one process that keeps the time: it works out what is due, and hands that to the timer.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use super::catalog::{due_in, entries};
use super::rhythm::Rhythm;
use super::timer::Timer;
use super::{firing, following, webhook};
use crate::Error;
use crate::config::{Config, Sources};
use crate::planck::Core;

/// How soon an edited file, another process's change or its death is noticed.
const LOOK: Duration = Duration::from_secs(10);
const HORIZON: Duration = Duration::from_secs(12);
/// No schedule can have this name.
const HOUSEKEEPING: &str = ":housekeeping";
const HOUSEKEEPING_CRON: &str = "17 4 * * *";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Task {
    Fire(String),
    KeepHouse,
    Deliver,
}

type Stamps = [Option<(SystemTime, u64)>; 4];

struct Clock {
    core: Arc<Core>,
    timer: Timer,
    /// The configuration, and the state of the files that it was read from.
    declared: Option<(Stamps, Arc<Config>)>,
    /// Logged once, however long it lasts.
    trouble: Option<String>,
}

pub(super) async fn keep_time(core: Arc<Core>) {
    let stop = core.scheduler.stop.clone();
    let mut clock = Clock { core, timer: Timer::default(), declared: None, trouble: None };
    stop.run_until_cancelled(clock.stand_by()).await;
    clock.timer.stop().await;
}

impl Clock {
    async fn stand_by(&mut self) {
        loop {
            match self.core.database.try_lock("scheduler").await {
                Ok(Some(lock)) => tokio::select! {
                    () = self.lead() => {}
                    () = lock.lost() => {}
                },
                other => self.report(other.map(drop)),
            }
            self.timer.park_if_idle().await;
            sleep(LOOK).await;
        }
    }

    async fn lead(&mut self) {
        loop {
            let looked = self.look().await;
            self.report(looked);
            self.timer.park_if_idle().await;
            if timeout(LOOK, self.core.scheduler.changed.notified()).await.is_ok() {
                self.declared = None;
            }
        }
    }

    fn report(&mut self, outcome: Result<(), Error>) {
        let trouble = outcome.err().map(|error| error.to_string());
        if let Some(new) = trouble.as_ref().filter(|_| trouble != self.trouble) {
            tracing::error!("schedules cannot run: {new}");
        }
        self.trouble = trouble;
    }

    async fn look(&mut self) -> Result<(), Error> {
        let (core, config) = (self.core.clone(), self.config().await);
        core.database.open_runs().await?.iter().for_each(|run| following::follow(&core, run));
        let rows = core.database.schedule_rows().await?;
        let (entries, now) = (entries(&config, &rows).0, Timestamp::now());
        let active = entries.into_iter().filter(|entry| !entry.paused);
        let active = active.map(|it| (it.name.clone(), it.plan.rhythm, Task::Fire(it.name)));
        let housekeeping = (HOUSEKEEPING.to_owned(), housekeeping_rhythm()?, Task::KeepHouse);
        let active: Vec<_> = active.chain([housekeeping]).collect();
        for row in rows.iter().filter(|row| row.due.is_some()) {
            if active.iter().all(|(name, ..)| *name != row.name) {
                core.database.set_due(&row.name, None).await?;
            }
        }
        for (name, rhythm, task) in active {
            let Some(next) = rhythm.after(now) else { continue };
            // One that is later was worked out while this machine's clock was ahead.
            let stored = due_in(&rows, &name, &rhythm).filter(|due| *due <= next);
            if stored.is_none() {
                core.database.set_due(&name, Some((&rhythm.key(), next))).await?;
            }
            self.set_if_near(task, stored.unwrap_or(next)).await?;
        }
        match core.database.next_try().await? {
            Some(due) => self.set_if_near(Task::Deliver, due).await,
            None => Ok(()),
        }
    }

    async fn set_if_near(&mut self, task: Task, due: Timestamp) -> Result<(), Error> {
        if due > Timestamp::now() + HORIZON {
            return Ok(());
        }
        let set = self.timer.set(&self.core, task, due).await;
        set.map_err(|error| Error::Failed(format!("the timer failed: {error}")))
    }

    /// A copy of its own: a look must not put into force, mid-turn, what an agent has written.
    async fn config(&mut self) -> Arc<Config> {
        let (core, stamps) = (self.core.clone(), self.files().map(stamp));
        if let Some((_, config)) = self.declared.as_ref().filter(|(seen, _)| *seen == stamps) {
            return config.clone();
        }
        let load =
            move || Config::load(&Sources::read(&core.workspace)?, core.library.host_config());
        let config = match tokio::task::spawn_blocking(load).await {
            Ok(Ok(config)) => Arc::new(config),
            _ => self.core.library.current().config.clone(),
        };
        self.declared.insert((stamps, config)).1.clone()
    }

    fn files(&self) -> [PathBuf; 4] {
        let ([global, project], trust) =
            (self.core.workspace.layers(), self.core.workspace.trust_file());
        [global.join("config.json"), project.join("config.json"), project.join(".env"), trust]
    }
}

fn stamp(path: PathBuf) -> Option<(SystemTime, u64)> {
    let file = path.metadata().ok()?;
    Some((file.modified().ok()?, file.len()))
}

impl Task {
    pub async fn perform(&self, core: &Arc<Core>, due: Timestamp) {
        let done = match self {
            Self::Fire(name) => firing::fire(core, name, due).await,
            Self::KeepHouse => keep_house(core, due).await,
            Self::Deliver => webhook::deliver(core).await,
        };
        if let Err(error) = done {
            tracing::error!(task = ?self, "{error}");
            // It is still due, and would be tried again at once.
            sleep(LOOK).await;
        }
    }
}

fn housekeeping_rhythm() -> Result<Rhythm, Error> {
    Rhythm::parse(HOUSEKEEPING_CRON, None).map_err(Error::Config)
}

/// A part that fails waits for the next day, and stops no other.
async fn keep_house(core: &Arc<Core>, due: Timestamp) -> Result<(), Error> {
    core.ready_sidecars().await;
    let mut failures = core.sidecars.keep_house().await;
    let pruned = [core.prune_checkpoints().await, core.database.prune_schedules().await];
    failures.extend(pruned.into_iter().filter_map(|it| Some(it.err()?.to_string())));
    failures.iter().for_each(|failure| tracing::warn!("housekeeping: {failure}"));
    let next = housekeeping_rhythm()?.after(Timestamp::now());
    core.database.advance(HOUSEKEEPING, due, next).await
}
