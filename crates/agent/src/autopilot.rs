//! A team that works a board by itself. The team keeps who has which bead; its host keeps the
//! board, and steers through a [`Pilot`].

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::team::Link;
use crate::{AgentSpec, TeamError, TurnOutcome};

/// One run of autopilot, from the switch to the report. The team is busy for as long as it lasts.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Autopilot {
    /// Whether it takes new beads. If not, it ends with those that it has.
    pub enabled: bool,
    /// Whether those are to be given back unfinished.
    pub aborted: bool,
    /// Why it is no longer enabled.
    pub reason: Option<String>,
    /// The integration branch; none where work is done in place.
    pub branch: Option<String>,
    /// The beads that workers have now.
    pub assignments: Vec<Assignment>,
    /// The beads that it has closed, in order.
    pub closed: Vec<String>,
    /// The dollars spent on its beads.
    pub cost: f64,
}

/// A bead in the hands of a worker.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Assignment {
    /// The worker's id.
    pub agent_id: String,
    /// The worker's name.
    pub agent: String,
    /// The bead's id.
    pub bead: String,
    /// Whether the worker has been told of it.
    pub briefed: bool,
    /// Where the worker's tools start, if not in the workspace.
    pub root: Option<String>,
    /// The dollars spent on the bead, by the worker, by its helpers and before.
    pub cost: f64,
    /// How the worker's last turn on it ended, and the error if it failed.
    #[serde(skip)]
    pub ending: Option<(TurnOutcome, String)>,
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

/// What a [`Pilot`] sees at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PilotView {
    /// The run.
    pub run: Autopilot,
    /// The workers that have `bd_done`, by id.
    pub workers: Vec<String>,
    /// Whether all of them are autopilot's own.
    pub all_hired: bool,
    /// The agents, by id, that are in a turn or wait for a teammate.
    pub occupied: Vec<String>,
    /// The dollars that the team has spent.
    pub spent: f64,
    /// Rises whenever any of the above, money aside, may have changed.
    pub revision: u64,
}

/// The host's controls of a team's autopilot. Each step is stored before it returns.
#[derive(Clone)]
pub struct Pilot {
    pub(crate) link: Link,
    pub(crate) revision: watch::Receiver<u64>,
}

impl Pilot {
    /// Starts a run, or lets one that is ending go on. `notice` tells the lead.
    pub async fn switch_on(&self, branch: Option<String>, notice: String) -> Result<(), TeamError> {
        self.link.ask(move |team| team.switch_on(branch, notice)).await?.map_err(TeamError::Refused)
    }

    /// Takes no more beads, for this reason.
    pub async fn switch_off(&self, reason: &str) -> Result<(), TeamError> {
        let reason = reason.to_owned();
        self.link.ask(move |team| team.switch_off(reason, false)).await
    }

    /// None between runs.
    pub async fn view(&self) -> Result<Option<PilotView>, TeamError> {
        self.link.ask(|team| team.pilot_view()).await
    }

    /// Waits until there is a later view than that of `revision`, and gives its revision.
    pub async fn changed(&self, revision: u64) -> Result<u64, TeamError> {
        let mut revisions = self.revision.clone();
        let later = revisions.wait_for(|now| *now > revision).await.map(|now| *now);
        later.map_err(|_| self.link.stopped())
    }

    /// Spawns a worker for this run, with those of its tools that the lead may grant.
    pub async fn hire(&self, spec: AgentSpec) -> Result<(), TeamError> {
        self.link.ask(move |team| team.hire(spec)).await?.map_err(TeamError::Refused)
    }

    /// Sets a worker aside for a bead that has `cost` this much so far, if the worker is still
    /// free. This comes before the claim, so that no crash leaves a claim that the log lacks.
    pub async fn reserve(&self, agent: &str, bead: &str, cost: f64) -> Result<(), TeamError> {
        let (agent, bead) = (agent.to_owned(), bead.to_owned());
        self.link.ask(move |team| team.reserve(&agent, bead, cost)).await
    }

    /// Starts a turn of the worker on its bead, the first in a fresh context. It does nothing if
    /// the worker is in a turn or gone, or the run was aborted.
    pub async fn brief(
        &self,
        agent: &str,
        title: &str,
        root: Option<String>,
        text: String,
    ) -> Result<(), TeamError> {
        let (agent, title) = (agent.to_owned(), title.to_owned());
        self.link.ask(move |team| team.brief(&agent, title, root, &text)).await
    }

    /// Interrupts the worker, and all that it has handed on.
    pub async fn recall(&self, agent: &str) -> Result<(), TeamError> {
        let agent = agent.to_owned();
        self.link.ask(move |team| team.recall(&agent)).await
    }

    /// Ends the worker's assignment.
    pub async fn free(&self, agent: &str, outcome: BeadOutcome) -> Result<(), TeamError> {
        let agent = agent.to_owned();
        self.link.ask(move |team| team.free(&agent, outcome)).await
    }

    /// Ends the run with its report, unless anything has changed since `revision`.
    pub async fn conclude(
        &self,
        revision: u64,
        report: String,
        complete: bool,
    ) -> Result<(), TeamError> {
        self.link.ask(move |team| team.conclude(revision, report, complete)).await
    }
}
