//! Keeps one job in tokio-cron-scheduler for each task's next time.
//!
//! The library's own cron jobs keep the UTC offset that their zone had when they were made, and so
//! go wrong at a change of daylight saving time. Each time is therefore a one-shot job.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use planck_config::lock;
use tokio_cron_scheduler::{Job, JobScheduler, JobSchedulerError};

use super::Schedules;
use super::clock::Task;

/// A task, and when it is due.
pub(super) type DueTask = (Task, Timestamp);

#[derive(Default)]
pub(super) struct Timer {
    /// Started for the first job.
    scheduler: Option<JobScheduler>,
    /// The jobs that wait or run. Each takes itself out when it has run.
    jobs: Arc<Mutex<HashMap<DueTask, Job>>>,
}

impl Timer {
    /// Adds the jobs that are missing, and removes those that are not `wanted`. One that has begun
    /// runs to its end.
    pub async fn set(
        &mut self,
        schedules: &Arc<Schedules>,
        mut wanted: HashSet<DueTask>,
    ) -> Result<(), JobSchedulerError> {
        let unwanted: Vec<_> = lock(&self.jobs).extract_if(|key, _| !wanted.remove(key)).collect();
        for (_, job) in unwanted {
            self.started().await?.remove(&job.guid()).await?;
        }
        for due_task in wanted {
            let job = self.job_for(schedules, due_task.clone())?;
            lock(&self.jobs).insert(due_task.clone(), job.clone());
            let added = async { self.started().await?.add(job).await }.await;
            added.inspect_err(|_| drop(lock(&self.jobs).remove(&due_task)))?;
        }
        Ok(())
    }

    pub async fn stop(self) {
        if let Some(mut scheduler) = self.scheduler {
            let _ = scheduler.shutdown().await;
        }
    }

    fn job_for(
        &self,
        schedules: &Arc<Schedules>,
        due_task: DueTask,
    ) -> Result<Job, JobSchedulerError> {
        // The library counts in whole seconds.
        let seconds = (due_task.1.as_millisecond() + 999) / 1000 - Timestamp::now().as_second();
        let delay = Duration::from_secs(seconds.try_into().unwrap_or(0));
        let mut once = Some((Arc::downgrade(schedules), Arc::downgrade(&self.jobs), due_task));
        Job::new_one_shot_async(delay, move |_, _| {
            let taken = once.take();
            async move {
                let Some((schedules, jobs, due_task)) = taken else { return };
                let Some((schedules, jobs)) = schedules.upgrade().zip(jobs.upgrade()) else {
                    return;
                };
                let (task, due) = &due_task;
                schedules.stop.run_until_cancelled(task.perform(&schedules, *due)).await;
                lock(&jobs).remove(&due_task);
                schedules.changed.notify_one();
            }
            .boxed()
        })
    }

    async fn started(&mut self) -> Result<&JobScheduler, JobSchedulerError> {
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
