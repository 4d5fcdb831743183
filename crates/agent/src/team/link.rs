//! A handle for sending jobs to a team's coordinator.

use std::sync::{Arc, OnceLock};

use planck_ai::{Model, Usage};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Coordinator, ShutdownGuard, TeamError};
use crate::notes::Notes;
use crate::{Actor, EventKind};

const QUEUE: usize = 64;

pub(super) type Job = Box<dyn FnOnce(&mut Coordinator) + Send>;

#[derive(Clone)]
pub(crate) struct Link {
    jobs: mpsc::Sender<Job>,
    stop: CancellationToken,
    failure: Arc<OnceLock<String>>,
    /// Counts the shutdown guards that are held.
    pub(super) guards: TaskTracker,
    /// Empty, except in the link that a tool call is given.
    pub notes: Notes,
    /// The actor of the jobs sent through this link. `None` in the links that agents hold.
    actor: Option<Actor>,
}

impl Link {
    pub(super) fn new() -> (Self, mpsc::Receiver<Job>) {
        let (jobs, inbox) = mpsc::channel(QUEUE);
        let link = Self {
            jobs,
            stop: CancellationToken::new(),
            failure: Arc::default(),
            guards: TaskTracker::new(),
            notes: Notes::default(),
            actor: None,
        };
        (link, inbox)
    }

    pub(super) fn acting_as(&self, actor: Actor) -> Self {
        Self { actor: Some(actor), ..self.clone() }
    }

    pub fn with_notes(&self, notes: Notes) -> Self {
        Self { notes, ..self.clone() }
    }

    pub fn shutdown_guard(&self) -> ShutdownGuard {
        ShutdownGuard::new(&self.guards)
    }

    /// Runs `job` on the coordinator, and returns its result once its changes are stored.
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
        let actor = self.actor.clone();
        let job: Job = Box::new(move |team| team.acting_as(actor, job));
        self.jobs.send(job).await.map_err(|_| self.stopped())
    }

    /// Fails if the team, its run or the bead that the agent works on may spend no more.
    pub async fn check_budget(&self, agent: &str) -> Result<(), String> {
        let agent = agent.to_owned();
        let asked = self.ask(move |team| {
            team.check_run_limits().map(|()| {
                let bead = team.ledger.current_assignment(&agent).filter(|it| it.is_at_max_cost());
                (team.resources.clone(), team.ledger.spent, bead.map(|it| it.bead.clone()))
            })
        });
        let (resources, spent, bead) = asked.await.map_err(|stopped| stopped.to_string())??;
        resources.check_budget(spent).await?;
        bead.map_or(Ok(()), |bead| Err(format!("{bead} has spent all that one bead may")))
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
            team.record_usage(&agent, origin, usage, purpose);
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
