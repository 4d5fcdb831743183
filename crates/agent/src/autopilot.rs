//! Autopilot has a team work through the beads of a board by itself. The team stores which worker
//! has which bead. The host owns the board, and drives the run through an [`AutopilotHandle`].

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::team::Link;
use crate::{AgentSpec, TeamError, TurnOutcome};

/// One run of autopilot, from being switched on to its final report. The team counts as busy for
/// the whole run.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Autopilot {
    /// Whether the run takes new beads. If not, it ends once its current beads are finished.
    pub enabled: bool,
    /// Whether its current beads should go back to the board unfinished.
    pub aborted: bool,
    /// Why it is no longer enabled.
    pub reason: Option<String>,
    /// The integration branch; none where work is done in place.
    pub branch: Option<String>,
    /// Whether it waits for new beads when none is ready, instead of ending.
    pub stays_on: bool,
    /// When its lead was given a prompt from which to make beads, if it was.
    pub prompted_at: Option<Timestamp>,
    /// The models whose outages it waits out.
    pub pauses: Vec<Pause>,
    /// The beads that workers have now.
    pub assignments: Vec<Assignment>,
    /// The beads that it has closed, in order.
    pub closed: Vec<String>,
    /// The beads that it has left to a person, in order.
    pub blocked: Vec<String>,
    /// The dollars spent on its beads.
    pub cost: f64,
    /// The dollars that the whole team has spent during it, the lead included.
    pub spent: f64,
    /// What ends it early.
    pub limits: RunLimits,
    /// When it last announced that it waits for new beads, and how many it had closed by then.
    #[serde(skip)]
    pub(crate) last_wait: Option<(Timestamp, usize)>,
}

/// What ends a run although beads are ready. Its JSON is a stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunLimits {
    /// What the whole team may spend during the run, in dollars.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget_usd: Option<f64>,
    /// When the run must be over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
}

/// What a run has done. Its JSON is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunSummary {
    /// Why it takes no more beads.
    pub reason: String,
    /// The dollars that the whole team has spent during it.
    pub cost: f64,
    /// The beads that it has closed.
    pub closed: Vec<String>,
    /// The beads that it has left to a person, and not closed since.
    pub blocked: Vec<String>,
}

impl Autopilot {
    /// What it has done so far.
    pub fn summary(&self) -> RunSummary {
        let reason = self.reason.as_deref().unwrap_or("nothing more is ready");
        RunSummary {
            reason: reason.trim_end().trim_end_matches('.').to_owned(),
            cost: self.spent,
            closed: self.closed.clone(),
            blocked: self.blocked.clone(),
        }
    }

    /// Fails, with the reason, once its deadline has come or its budget is used up.
    pub fn check_limits(&self) -> Result<(), String> {
        if let Some(deadline) = self.passed_deadline() {
            return Err(format!("it reached its deadline, {deadline:.0}"));
        }
        match self.limits.budget_usd.filter(|limit| self.spent >= *limit) {
            Some(limit) => {
                Err(format!("the run's budget is used up: ${:.4} spent of ${limit}", self.spent))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn passed_deadline(&self) -> Option<Timestamp> {
        self.limits.deadline.filter(|deadline| *deadline <= Timestamp::now())
    }

    /// None unless the run is paused.
    pub fn next_pause_to_end(&self) -> Option<&Pause> {
        self.pauses.iter().min_by_key(|pause| pause.until)
    }
}

/// A wait for a model that takes no requests. Its JSON is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pause {
    /// The model's [origin](planck_ai::Model::origin).
    pub model: String,
    /// When the outage began.
    pub since: Timestamp,
    /// When the next request may be sent.
    pub until: Timestamp,
    /// The provider's last error.
    pub reason: String,
}

/// How a run starts.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// The integration branch; none where work is done in place.
    pub branch: Option<String>,
    /// What the lead is told.
    pub notice: String,
    /// Whether the run waits for new beads when none is ready.
    pub stays_on: bool,
    /// Whether the lead is about to be given a prompt from which to make beads.
    pub is_prompted: bool,
    /// What ends it early. A run that is switched on again keeps each limit that is not given.
    pub limits: RunLimits,
}

/// What a worker is given for a turn on its bead.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Briefing {
    /// The bead's title.
    pub title: String,
    /// The message that starts the turn.
    pub text: String,
    /// The worker's working folder, if that is not the workspace.
    pub root: Option<String>,
    /// The model to use in place of the worker's own.
    pub model: Option<String>,
    /// The [cost](Assignment::cost) at which no more requests are sent for the bead.
    pub max_cost: Option<f64>,
}

/// A bead that a worker has been given.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Assignment {
    /// The worker's id.
    pub agent_id: String,
    /// The worker's name.
    pub agent: String,
    /// The bead's id.
    pub bead: String,
    /// Whether the worker has been told about the bead.
    pub briefed: bool,
    /// The worker's working folder, if that is not the workspace.
    pub root: Option<String>,
    /// The dollars spent on the bead: by the worker, by agents that it delegated to, and in earlier
    /// attempts.
    pub cost: f64,
    /// The cost at which no more requests are sent for the bead.
    pub max_cost: Option<f64>,
    /// The model that the worker uses for it, if that is not its own.
    pub model: Option<String>,
    /// What the worker has asked a person with `ask_user`. That ends its turn.
    pub question: Option<String>,
    /// The last thing that the worker said at the end of a turn on it.
    #[serde(skip)]
    pub last_words: String,
    /// How the worker's last turn on it ended, and the error if it failed.
    #[serde(skip)]
    pub ending: Option<(TurnOutcome, String)>,
    /// How many of the worker's turns on it have ended.
    #[serde(skip)]
    pub turns_ended: u32,
}

impl Assignment {
    /// Whether the bead has spent all that it may.
    pub fn is_at_max_cost(&self) -> bool {
        self.max_cost.is_some_and(|limit| self.cost >= limit)
    }
}

/// How an assignment ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BeadOutcome {
    /// The bead is done.
    Closed,
    /// Its card asks for a person.
    NeedsPerson,
    /// It is back on the board, or someone else has it.
    Returned,
}

/// A snapshot of a run of autopilot and of the team's workers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AutopilotView {
    /// The run.
    pub run: Autopilot,
    /// The workers that have a tool that [finishes a task](crate::ToolRole::FinishesTask), by id.
    pub workers: Vec<String>,
    /// Those of the workers that autopilot did not spawn.
    pub own_workers: Vec<String>,
    /// For each worker whose bead is held up by an approval, its id and the tool to approve.
    pub approvals: Vec<(String, String)>,
    /// The agents, by id, that are in a turn or wait for a teammate.
    pub occupied: Vec<String>,
    /// The dollars that the team has spent.
    pub spent: f64,
    /// Increases whenever any field above may have changed, other than the costs.
    pub revision: u64,
}

/// The host's controls of a team's autopilot. Each step is stored before it returns.
#[derive(Clone)]
pub struct AutopilotHandle {
    pub(crate) link: Link,
    pub(crate) revision: watch::Receiver<u64>,
}

impl AutopilotHandle {
    /// Starts a run, or re-enables one that is ending.
    pub async fn switch_on(&self, options: RunOptions) -> Result<(), TeamError> {
        self.link.ask(move |team| team.switch_on(options)).await?.map_err(TeamError::Refused)
    }

    /// Stops taking new beads, and records why. A paused run gives its beads back too.
    pub async fn switch_off(&self, reason: &str) -> Result<(), TeamError> {
        let reason = reason.to_owned();
        self.link.ask(move |team| team.switch_off(reason, false)).await
    }

    /// Switches the run off if it has reached one of its limits, and stops the lead's work on its
    /// prompt. False if the run itself stays as it is.
    pub async fn stop_at_limits(&self) -> Result<bool, TeamError> {
        self.link.ask(|team| team.stop_at_limits()).await
    }

    /// For a run that stays on and has run out of beads: announces those that it has closed. It
    /// does so at most once an hour, and only if there are new ones.
    pub async fn announce_wait(&self) -> Result<(), TeamError> {
        self.link.ask(|team| team.announce_wait()).await
    }

    /// The current state of the run, or `None` if there is no run.
    pub async fn view(&self) -> Result<Option<AutopilotView>, TeamError> {
        self.link.ask(|team| team.autopilot_view()).await
    }

    /// Waits until the view's revision is greater than `revision`, and returns the new one.
    pub async fn changed(&self, revision: u64) -> Result<u64, TeamError> {
        let mut revisions = self.revision.clone();
        let later = revisions.wait_for(|now| *now > revision).await.map(|now| *now);
        later.map_err(|_| self.link.stopped())
    }

    /// Spawns a worker for this run, with those of its tools that the lead may grant.
    pub async fn spawn_worker(&self, spec: AgentSpec) -> Result<(), TeamError> {
        self.link
            .ask(move |team| team.spawn_autopilot_worker(spec))
            .await?
            .map_err(TeamError::Refused)
    }

    /// Spawns a worker for this run, with the prompt, tools and model of the worker `original`.
    pub async fn copy_worker(&self, original: &str) -> Result<(), TeamError> {
        let original = original.to_owned();
        self.link.ask(move |team| team.copy_worker(&original)).await?.map_err(TeamError::Refused)
    }

    /// Reserves a worker for a bead, if the worker is still free. `cost` is what the bead has cost
    /// so far. Call this before claiming the bead on the board, so that a crash cannot leave a
    /// claim that the log does not know of.
    pub async fn reserve(&self, agent: &str, bead: &str, cost: f64) -> Result<(), TeamError> {
        let (agent, bead) = (agent.to_owned(), bead.to_owned());
        self.link.ask(move |team| team.reserve(&agent, bead, cost)).await
    }

    /// Starts the worker's next turn on its bead. The first starts with an empty context. Does
    /// nothing if the worker is in a turn or has left, or if the run was aborted.
    pub async fn brief(&self, agent: &str, briefing: Briefing) -> Result<(), TeamError> {
        let agent = agent.to_owned();
        self.link.ask(move |team| team.brief(&agent, briefing)).await
    }

    /// Interrupts the worker, and cancels all work that it has delegated.
    pub async fn interrupt(&self, agent: &str) -> Result<(), TeamError> {
        let agent = agent.to_owned();
        self.link.ask(move |team| team.interrupt_assignment(&agent)).await
    }

    /// Ends the worker's assignment.
    pub async fn release(&self, agent: &str, outcome: BeadOutcome) -> Result<(), TeamError> {
        let agent = agent.to_owned();
        self.link.ask(move |team| team.release_assignment(&agent, outcome)).await
    }

    /// Ends the run with its report, unless anything has changed since `revision`.
    pub async fn finish(
        &self,
        revision: u64,
        report: String,
        complete: bool,
    ) -> Result<(), TeamError> {
        self.link.ask(move |team| team.finish_run(revision, report, complete)).await
    }
}
