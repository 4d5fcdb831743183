//! Hands ready beads to free workers, until there are none of either.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::FutureExt;
use planck_agent::{AgentSpec, BeadOutcome, Pilot, PilotView, TeamError};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::card::Lookout;
use super::git::Repository;
use super::{assignment, words};
use crate::board::{Bead, Board, Work, actor};
use crate::budget::Allowance;
use crate::planck::Core;
use crate::{Error, Session, lock};

const BOARD_PATIENCE: Duration = Duration::from_secs(120);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Agents can add beads, so without a budget nothing else would end a run.
const MAX_BEADS: usize = 2_000;
#[rustfmt::skip]
const WORKERS_TOOLS: [&str; 13] = [
    "read", "write", "edit", "bash", "grep", "glob", "todo", "subagent", "search_workspace",
    "search_web", "web_fetch", "bd_get", "bd_done",
];

/// One run, in this process.
pub(super) struct Run {
    pub core: Arc<Core>,
    pub session: Session,
    pub pilot: Pilot,
    pub board: Board,
    /// Beads that are listed as ready, and could not be claimed.
    pub passed_over: Mutex<HashSet<String>>,
    /// Beads in a row that were given up because their worker's turn failed.
    pub failures: AtomicU32,
    /// Since when the board has not answered.
    down_since: Mutex<Option<Instant>>,
    /// Keeps other sessions' workers out of a plain folder.
    folder: Mutex<Option<File>>,
}

/// Sees each run of the team's autopilot through, until it is dropped or the team stops.
pub(crate) fn drive(core: Arc<Core>, session: Session, pilot: Pilot) -> AbortOnDropHandle<()> {
    // Its only error is that the team has stopped, which the team reports.
    AbortOnDropHandle::new(tokio::spawn(await_runs(core, session, pilot).map(drop)))
}

async fn await_runs(core: Arc<Core>, session: Session, pilot: Pilot) -> Result<(), TeamError> {
    // The command that has started the team may be an abort, which must come first.
    session.between_commands(async {}).await;
    let mut revision = 0;
    loop {
        revision = pilot.changed(revision).await?;
        if pilot.view().await?.is_some() {
            let (passed_over, failures, down_since, folder) = Default::default();
            let (board, core, session, pilot) =
                (core.board(), core.clone(), session.clone(), pilot.clone());
            let run =
                Run { core, session, pilot, board, passed_over, failures, down_since, folder };
            Arc::new(run).steer().await?;
        }
    }
}

impl Run {
    async fn steer(self: Arc<Self>) -> Result<(), TeamError> {
        self.core.ready_sidecars().await;
        let (mut tasks, mut tended) = (JoinSet::new(), HashMap::new());
        let mut lookout = Lookout::on(&self.board);
        while let Some(view) = self.pilot.view().await? {
            for held in &view.run.assignments {
                if !tended.values().any(|agent| *agent == held.agent_id) {
                    let task = tasks.spawn(assignment::tend(
                        self.clone(),
                        held.clone(),
                        view.run.branch.clone(),
                    ));
                    tended.insert(task.id(), held.agent_id.clone());
                }
            }
            if self.advance(&view).await? {
                continue;
            }
            tokio::select! {
                changed = self.pilot.changed(view.revision) => drop(changed?),
                () = lookout.next() => {}
                Some(ended) = tasks.join_next_with_id() => match ended {
                    Ok((task, result)) => result.map(|()| drop(tended.remove(&task)))?,
                    Err(crash) => {
                        self.pilot.switch_off("it crashed; the log says where").await?;
                        let agent = tended.remove(&crash.id()).unwrap_or_default();
                        self.pilot.recall(&agent).await?;
                        self.pilot.free(&agent, BeadOutcome::Returned).await?;
                    }
                },
            }
        }
        Ok(())
    }

    /// Takes one step, if there is one to take.
    async fn advance(&self, view: &PilotView) -> Result<bool, TeamError> {
        let run = &view.run;
        if run.enabled {
            match self.hand_out(view).await {
                Ok(false) => {}
                Ok(true) => return Ok(true),
                Err(reason) => return self.pilot.switch_off(&reason).await.map(|()| true),
            }
        }
        // An agent that is still at work may add beads.
        if !run.assignments.is_empty() || run.enabled && !view.occupied.is_empty() {
            return Ok(false);
        }
        if run.enabled && self.session.relieve_the_dead().await {
            return Ok(true);
        }
        let beads = self.ask(|| self.board.list()).await.map(Option::unwrap_or_default);
        if run.enabled && self.release_stranded(beads.as_deref().unwrap_or_default()).await {
            return Ok(true);
        }
        if let Some(branch) = run.branch.clone()
            && let Err(why) =
                (Repository { core: self.core.clone(), branch }).remove_check_tree().await
        {
            tracing::warn!("the work tree of the checks could not be removed: {why}");
        }
        let (report, complete) = words::report(run, beads.as_deref());
        let concluded = self.pilot.conclude(view.revision, report, complete);
        self.session.between_commands(concluded).await.map(|()| true)
    }

    /// Releases the claims of runs that ended while the board was down, and says if there were any.
    /// A log has an assignment for longer than its claim lasts, so it is read between two looks.
    async fn release_stranded(&self, beads: &[Bead]) -> bool {
        let mut found = false;
        for bead in beads.iter().filter(|bead| bead.work.autopilot) {
            let (Some(id), Some(agent)) = (&bead.work.session, &bead.work.agent) else { continue };
            let holder = actor(id, agent);
            if bead.is_held_by(&holder)
                && self.has_let_go(id, &bead.id).await.unwrap_or(false)
                && let Ok(bead) = self.board.get(&bead.id).await
                && bead.is_held_by(&holder)
            {
                let work = Work { autopilot: false, ..bead.work };
                found |= self.board.update(&bead.id, work.noted()).await.is_ok()
                    && self.board.release(&bead.id, &holder).await.is_ok();
            }
        }
        found
    }

    /// An error for a session of another installation, of which nothing is known.
    async fn has_let_go(&self, session: &str, bead: &str) -> Result<bool, Error> {
        let run = Session::open(&self.core, session).await?.state().await?.autopilot;
        Ok(run.is_none_or(|run| run.assignments.iter().all(|held| held.bead != bead)))
    }

    /// Whether it has given out a bead, or spawned a worker for one. An error ends the run.
    async fn hand_out(&self, view: &PilotView) -> Result<bool, String> {
        let (run, settings) = (&view.run, self.core.library.current().config.autopilot.clone());
        let is_free = |agent: &&String| {
            !view.occupied.contains(agent)
                && run.assignments.iter().all(|held| held.agent_id != **agent)
        };
        let (worker, in_place) = (view.workers.iter().find(is_free), run.branch.is_none());
        let may_hire =
            view.all_hired && view.workers.len() < if in_place { 1 } else { settings.workers };
        if in_place && !run.assignments.is_empty() || worker.is_none() && !may_hire {
            return Ok(false);
        }
        let Some(bead) = self.next_bead(view).await? else { return Ok(false) };
        Allowance::of(self.session.id()).check(&self.core, view.spent).await?;
        if run.closed.len() >= MAX_BEADS {
            return Err(format!("one run closes at most {MAX_BEADS} beads"));
        }
        if in_place {
            self.take_folder().await?;
        }
        let taken = match worker {
            Some(worker) => self.pilot.reserve(worker, &bead.id, bead.work.cost).await,
            None => self.pilot.hire(self.new_worker()).await,
        };
        match taken {
            Err(TeamError::Refused(_)) if !view.workers.is_empty() => Ok(false),
            taken => {
                taken.map(|()| true).map_err(|why| format!("no worker could be spawned: {why}"))
            }
        }
    }

    async fn next_bead(&self, view: &PilotView) -> Result<Option<Bead>, String> {
        let ready = self.ask(|| self.board.ready()).await?.unwrap_or_default();
        let mut passed_over = lock(&self.passed_over);
        passed_over.retain(|id| ready.iter().any(|bead| bead.id == *id));
        Ok(ready.into_iter().find(|bead| {
            bead.assignee.is_none()
                && !passed_over.contains(&bead.id)
                && view.run.assignments.iter().all(|held| held.bead != bead.id)
        }))
    }

    fn new_worker(&self) -> AgentSpec {
        let (mut spec, batteries) =
            (AgentSpec::new("worker", words::WORKER), self.core.sidecar_tool_names());
        spec.description = "Works the board for autopilot.".to_owned();
        let exists = |tool: &&str| !tool.contains('_') || batteries.iter().any(|name| name == tool);
        spec.tools = WORKERS_TOOLS.into_iter().filter(exists).map(str::to_owned).collect();
        spec
    }

    async fn take_folder(&self) -> Result<(), String> {
        if lock(&self.folder).is_none() {
            let taken = super::try_lock(&self.core, "folder", 20).await?;
            let shared = "another session's autopilot works in this folder, and only git could keep them apart";
            *lock(&self.folder) = Some(taken.ok_or(shared)?);
        }
        Ok(())
    }

    /// Waits a while for a board that is down. None if the bead is gone, or is another's.
    pub async fn ask<T, F: Future<Output = Result<T, Error>>>(
        &self,
        request: impl Fn() -> F,
    ) -> Result<Option<T>, String> {
        loop {
            let error = match request().await {
                Err(Error::NotFound(_) | Error::InUse(_)) => return Ok(None),
                Err(error) => error,
                Ok(answer) => {
                    *lock(&self.down_since) = None;
                    return Ok(Some(answer));
                }
            };
            let down_for = lock(&self.down_since).get_or_insert_with(Instant::now).elapsed();
            let is_aborted =
                !matches!(self.pilot.view().await, Ok(Some(view)) if !view.run.aborted);
            if is_aborted
                || down_for > BOARD_PATIENCE
                || !matches!(error, Error::Failed(_) | Error::Storage(_))
            {
                return Err(format!("the board cannot be used: {error}"));
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}
