//! Runs the tasks that are about to be due, on tokio-cron-scheduler.
//!
//! Its cron jobs keep the offset that their zone had when they were made, so each time is a
//! one-shot job. And it ticks twice a second, so it is parked while it has none.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use tokio::sync::OwnedRwLockReadGuard;
use tokio_cron_scheduler::store::MetaDataStorage;
use tokio_cron_scheduler::{Job, JobScheduler, JobSchedulerError};

use super::clock::Task;
use crate::lock;
use crate::planck::Core;

#[derive(Default)]
pub(super) struct Timer {
    /// Started for the first task.
    scheduler: Option<JobScheduler>,
    /// The tasks that wait or run.
    pending: Arc<Mutex<HashSet<(Task, Timestamp)>>>,
    /// A tick waits for the scheduler's list of jobs, so holding that parks it.
    parked: Option<OwnedRwLockReadGuard<Box<dyn MetaDataStorage + Send + Sync>>>,
}

impl Timer {
    /// Does nothing if it has this task for this time.
    pub async fn set(
        &mut self,
        core: &Arc<Core>,
        task: Task,
        due: Timestamp,
    ) -> Result<(), JobSchedulerError> {
        let key = (task, due);
        if !lock(&self.pending).insert(key.clone()) {
            return Ok(());
        }
        let mut once = Some((Arc::downgrade(core), self.pending.clone(), key.clone()));
        let job = move |_, _| {
            let taken = once.take();
            async move {
                let Some((core, pending, key)) = taken else { return };
                let Some(core) = core.upgrade() else { return };
                core.scheduler.stop.run_until_cancelled(key.0.perform(&core, due)).await;
                lock(&pending).remove(&key);
                core.scheduler.changed.notify_one();
            }
            .boxed()
        };
        // It counts in whole seconds.
        let seconds = (due.as_millisecond() + 999) / 1000 - Timestamp::now().as_second();
        let delay = Duration::from_secs(seconds.try_into().unwrap_or(0));
        let added = async { self.started().await?.add(Job::new_one_shot_async(delay, job)?).await };
        let added = added.await;
        if added.is_err() {
            lock(&self.pending).remove(&key);
        }
        added.map(drop)
    }

    pub async fn park_if_idle(&mut self) {
        let is_idle = self.parked.is_none() && lock(&self.pending).is_empty();
        if let Some(scheduler) = self.scheduler.as_ref().filter(|_| is_idle) {
            self.parked = Some(scheduler.context().metadata_storage.clone().read_owned().await);
        }
    }

    pub async fn stop(self) {
        if let Some(mut scheduler) = self.scheduler {
            let _ = scheduler.shutdown().await;
        }
    }

    async fn started(&mut self) -> Result<&JobScheduler, JobSchedulerError> {
        self.parked = None;
        let scheduler = match self.scheduler.take() {
            Some(scheduler) => scheduler,
            None => {
                let scheduler = JobScheduler::new().await?;
                scheduler.start().await.map(|()| scheduler)?
            }
        };
        Ok(self.scheduler.insert(scheduler))
    }
}
