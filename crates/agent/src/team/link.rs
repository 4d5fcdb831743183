//! The way to a team's coordinator.

use std::sync::{Arc, OnceLock};

use planck_ai::{Model, Usage};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Coordinator, Effort, TeamError};
use crate::EventKind;
use crate::notes::Notes;

const QUEUE: usize = 64;

pub(super) type Job = Box<dyn FnOnce(&mut Coordinator) + Send>;

#[derive(Clone)]
pub(crate) struct Link {
    jobs: mpsc::Sender<Job>,
    stop: CancellationToken,
    failure: Arc<OnceLock<String>>,
    pub(super) efforts: TaskTracker,
    /// Empty, except in the link that a tool call is given.
    pub notes: Notes,
}

impl Link {
    pub(super) fn new() -> (Self, mpsc::Receiver<Job>) {
        let (jobs, inbox) = mpsc::channel(QUEUE);
        let (stop, failure, efforts, notes) = Default::default();
        (Self { jobs, stop, failure, efforts, notes }, inbox)
    }

    pub fn with_notes(&self, notes: Notes) -> Self {
        Self { notes, ..self.clone() }
    }

    pub fn begin_effort(&self) -> Effort {
        Effort::among(&self.efforts)
    }

    /// Runs `job` on the coordinator, and gives its result once all that it changed is stored.
    pub async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Coordinator) -> T + Send + 'static,
    ) -> Result<T, TeamError> {
        let (answer, answered) = oneshot::channel();
        self.tell(move |team| {
            let value = job(team);
            team.once_stored(move || drop(answer.send(value)));
        })
        .await?;
        answered.await.map_err(|_| self.stopped())
    }

    /// Queues `job`, and does not wait for it.
    pub async fn tell(
        &self,
        job: impl FnOnce(&mut Coordinator) + Send + 'static,
    ) -> Result<(), TeamError> {
        self.jobs.send(Box::new(job)).await.map_err(|_| self.stopped())
    }

    pub async fn check_budget(&self) -> Result<(), String> {
        let asked = self.ask(|team| (team.resources.clone(), team.ledger.spent)).await;
        let (resources, spent) = asked.map_err(|stopped| stopped.to_string())?;
        resources.check_budget(spent).await
    }

    pub async fn spend(
        &self,
        agent: &str,
        purpose: &str,
        model: &Model,
        usage: Usage,
    ) -> Result<(), TeamError> {
        let (agent, origin) = (agent.to_owned(), model.origin().to_owned());
        let event = EventKind::SideUsage {
            purpose: purpose.to_owned(),
            model: model.name().to_owned(),
            usage,
        };
        let (purpose, model) = (Some(purpose.to_owned()), model.clone());
        self.ask(move |team| {
            team.charge(&agent, origin, usage, purpose);
            team.emit(&agent, event);
            if let Some(text) = team.resources.cost_warning(&model, &usage) {
                team.emit(&agent, EventKind::Notice { text });
            }
        })
        .await
    }

    pub(super) fn stop_token(&self) -> CancellationToken {
        self.stop.clone()
    }

    pub(super) fn fail(&self, reason: &str) {
        self.failure.get_or_init(|| reason.to_owned());
    }

    pub fn stopped(&self) -> TeamError {
        TeamError::Stopped(
            self.failure.get().map_or("the team has stopped", String::as_str).to_owned(),
        )
    }
}
