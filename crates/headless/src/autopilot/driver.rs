//! Hands ready beads to free workers, until there are none of either.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use planck_agent::{AgentSpec, AutopilotHandle, AutopilotView, BeadOutcome, RunLimits, TeamError};
use planck_config::{Error, lock};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::card::BoardWatch;
use super::git::Repository;
use super::off_request::OffRequest;
use super::switch::{SWITCHED_OFF, release_orphaned_beads};
use super::{Autopilot, assignment, messages, report};
use crate::board::{self, Bead, BoardError, DONE, Work, assignee_id};
use crate::session::Session;

const MAX_BOARD_OUTAGE: Duration = Duration::from_secs(120);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Agents can add beads, so without a budget nothing else would end a run.
const MAX_BEADS: usize = 2_000;
/// How many more workers there may be than `autopilot.workers`, while others wait for approvals.
const MAX_EXTRA_WORKERS: usize = 16;
const WORKER_TOOLS: [&str; 8] =
    ["read", "write", "edit", "bash", "grep", "glob", "todo", "subagent"];
/// A worker has each of these that a sidecar offers.
const WORKER_BATTERIES: [&str; 3] = ["search_workspace", "search_web", "web_fetch"];
const WORKER_BOARD_TOOLS: [&str; 2] = ["bd_get", DONE];

/// One run, in this process.
pub(super) struct Run {
    pub autopilot: Autopilot,
    pub session: Session,
    pub controls: AutopilotHandle,
    /// Beads that are listed as ready, and could not be claimed.
    pub passed_over: Mutex<HashSet<String>>,
    /// Beads in a row that were given up because their worker's turn failed.
    pub failures: AtomicU32,
    /// Whether the run stays on, and has run out of beads since it last gave one out.
    has_rested: AtomicBool,
    /// Since when the board has not answered.
    down_since: Mutex<Option<Instant>>,
    /// The lock that keeps other sessions' workers out of a workspace without git.
    folder: Mutex<Option<File>>,
}

/// Drives each run of the team's autopilot, until this future is dropped or the team stops.
pub(super) async fn drive(
    autopilot: Autopilot,
    session: Session,
    controls: AutopilotHandle,
) -> Result<(), TeamError> {
    // The command that started the team may be an abort, which must be handled first.
    session.between_commands(async {}).await;
    let mut revision = 0;
    loop {
        revision = controls.changed(revision).await?;
        if let Some(AutopilotView { run, .. }) = controls.view().await? {
            let is_new = run.enabled && run.assignments.is_empty() && run.closed.is_empty();
            let preflight = autopilot.clone().announce_preflight(session.clone(), run.branch);
            let _preflight = is_new.then(|| AbortOnDropHandle::new(tokio::spawn(preflight)));
            let run = Run {
                autopilot: autopilot.clone(),
                session: session.clone(),
                controls: controls.clone(),
                passed_over: Mutex::default(),
                failures: AtomicU32::new(0),
                has_rested: AtomicBool::new(run.stays_on && run.assignments.is_empty()),
                down_since: Mutex::default(),
                folder: Mutex::default(),
            };
            Arc::new(run).run_to_end().await?;
        }
    }
}

impl Run {
    async fn run_to_end(self: Arc<Self>) -> Result<(), TeamError> {
        self.autopilot.sidecars.ready().await;
        let (mut tasks, mut agent_of_task) = (JoinSet::new(), HashMap::new());
        let mut board_watch = BoardWatch::on(&self.autopilot.board);
        while let Some(view) = self.controls.view().await? {
            for held in &view.run.assignments {
                if !agent_of_task.values().any(|agent| *agent == held.agent_id) {
                    let task = tasks.spawn(assignment::run_to_completion(
                        self.clone(),
                        held.clone(),
                        view.run.branch.clone(),
                    ));
                    agent_of_task.insert(task.id(), held.agent_id.clone());
                }
            }
            if self.advance(&view).await? {
                continue;
            }
            tokio::select! {
                changed = self.controls.changed(view.revision) => drop(changed?),
                () = board_watch.next() => {}
                Some(ended) = tasks.join_next_with_id() => match ended {
                    Ok((task, result)) => result.map(|()| drop(agent_of_task.remove(&task)))?,
                    Err(crash) => {
                        self.controls.switch_off("it crashed; the log says where").await?;
                        let agent = agent_of_task.remove(&crash.id()).unwrap_or_default();
                        self.controls.interrupt(&agent).await?;
                        self.controls.release(&agent, BeadOutcome::Returned).await?;
                    }
                },
            }
        }
        Ok(())
    }

    /// Takes one step, if there is one to take.
    async fn advance(&self, view: &AutopilotView) -> Result<bool, TeamError> {
        let run = &view.run;
        let off_request = OffRequest::of(&self.session);
        if run.enabled && off_request.is_made() {
            self.controls.switch_off(SWITCHED_OFF).await?;
            off_request.clear();
            return Ok(true);
        }
        if run.check_limits().is_err() && self.controls.stop_at_limits().await? {
            return Ok(true);
        }
        if run.enabled {
            match self.hand_out(view).await {
                Ok(false) => {}
                Ok(true) => return Ok(true),
                Err(reason) => return self.controls.switch_off(&reason).await.map(|()| true),
            }
        }
        // An agent that is still at work may add beads. And the limits end with the run, so that
        // lasts as long as the work on its prompt, even when it is off.
        let limits_prompt = run.prompted_at.is_some() && run.limits != RunLimits::default();
        let awaits_agents = (run.enabled || limits_prompt) && !view.occupied.is_empty();
        if !run.assignments.is_empty() || awaits_agents {
            return Ok(false);
        }
        if run.enabled && release_orphaned_beads(&self.session).await {
            return Ok(true);
        }
        let beads = self.ask(|| self.autopilot.board.list()).await.map(Option::unwrap_or_default);
        if run.enabled && self.release_stranded(beads.as_deref().unwrap_or_default()).await {
            return Ok(true);
        }
        // `planck run` must end, even in a session whose run was left on by a server.
        if run.enabled && run.stays_on && !self.session.host().exits_at_rest {
            self.has_rested.store(true, Ordering::Relaxed);
            return self.controls.announce_wait().await.map(|()| false);
        }
        let (report, complete) = report::report(run, beads.as_deref().ok());
        let concluded = self.controls.finish(view.revision, report, complete);
        self.session.between_commands(concluded).await.map(|()| true)
    }

    /// Releases the claims of runs that ended while the board was down, and says if there were any.
    /// A session's log lists an assignment from before the claim until after its release. So a bead
    /// that is held both before and after the log is read, and is not in the log, has been left behind.
    async fn release_stranded(&self, beads: &[Bead]) -> bool {
        let mut found = false;
        for bead in beads.iter().filter(|bead| bead.work.autopilot) {
            let (Some(id), Some(agent)) = (&bead.work.session, &bead.work.agent) else { continue };
            let holder = assignee_id(id, agent);
            if bead.is_held_by(&holder)
                && self.has_released(id, &bead.id).await.unwrap_or(false)
                && let Ok(bead) = self.autopilot.board.get(&bead.id).await
                && bead.is_held_by(&holder)
            {
                let work = Work { autopilot: false, ..bead.work };
                found |= self.autopilot.board.update(&bead.id, work.into()).await.is_ok()
                    && self.autopilot.board.release(&bead.id, &holder).await.is_ok();
            }
        }
        found
    }

    /// Fails for another installation's session, whose state is unknown.
    async fn has_released(&self, session: &str, bead: &str) -> Result<bool, Error> {
        let run = self.session.sessions().open(session).await?.state().await?.autopilot;
        Ok(run.is_none_or(|run| run.assignments.iter().all(|held| held.bead != bead)))
    }

    /// Whether it has given out a bead, or spawned a worker for one. An error ends the run.
    async fn hand_out(&self, view: &AutopilotView) -> Result<bool, String> {
        let run = &view.run;
        let is_free = |agent: &&String| {
            !view.occupied.contains(agent)
                && run.assignments.iter().all(|held| held.agent_id != **agent)
        };
        let (worker, in_place) = (view.workers.iter().find(is_free), run.branch.is_none());
        let places = if in_place { 1 } else { self.places(view) };
        if run.assignments.len() >= places || worker.is_none() && view.workers.len() >= places {
            return Ok(false);
        }
        let Some(bead) = self.next_bead(view).await? else { return Ok(false) };
        self.session.budget().check(view.spent).await?;
        if run.closed.len() >= MAX_BEADS {
            return Err(format!("one run closes at most {MAX_BEADS} beads"));
        }
        match run.branch.clone() {
            None => self.take_folder().await?,
            // The person may have merged and committed while the run waited for beads.
            Some(branch) if self.has_rested.swap(false, Ordering::Relaxed) => {
                let repository = Repository { runner: self.autopilot.runner.clone(), branch };
                self.autopilot.prepare_branch(&repository).await?;
            }
            Some(_) => {}
        }
        let taken = match worker {
            Some(worker) => self.controls.reserve(worker, &bead.id, bead.work.cost).await,
            None if view.own_workers.is_empty() => {
                self.controls.spawn_worker(self.new_worker()).await
            }
            None => {
                let original = &view.own_workers[view.workers.len() % view.own_workers.len()];
                self.controls.copy_worker(original).await
            }
        };
        match taken {
            Err(TeamError::Refused(_)) if !view.workers.is_empty() => Ok(false),
            taken => {
                taken.map(|()| true).map_err(|why| format!("no worker could be spawned: {why}"))
            }
        }
    }

    /// How many beads may be out at once. One that waits for an approval takes up no place.
    fn places(&self, view: &AutopilotView) -> usize {
        let waiting: HashSet<_> = view.approvals.iter().map(|(worker, _)| worker).collect();
        let wanted = self.autopilot.project.config().autopilot.workers;
        wanted.max(view.own_workers.len()) + waiting.len().min(MAX_EXTRA_WORKERS)
    }

    async fn next_bead(&self, view: &AutopilotView) -> Result<Option<Bead>, String> {
        let ready = self.ask(|| self.autopilot.board.ready()).await?.unwrap_or_default();
        let mut passed_over = lock(&self.passed_over);
        passed_over.retain(|id| ready.iter().any(|bead| bead.id == *id));
        Ok(ready.into_iter().find(|bead| {
            bead.assignee.is_none()
                && !passed_over.contains(&bead.id)
                && view.run.assignments.iter().all(|held| held.bead != bead.id)
        }))
    }

    fn new_worker(&self) -> AgentSpec {
        let sidecars = &self.autopilot.sidecars;
        let offered = [sidecars.bundled_tool_names(), sidecars.user_tool_names()].concat();
        let batteries =
            WORKER_BATTERIES.into_iter().filter(|tool| offered.iter().any(|it| it == tool));
        let tools = WORKER_TOOLS.into_iter().chain(batteries).chain(WORKER_BOARD_TOOLS);
        let mut spec = AgentSpec::new("worker", messages::WORKER);
        spec.description = "Works the board for autopilot.".to_owned();
        let of_user = sidecars.user_tool_names().into_iter();
        let of_user = of_user.filter(|tool| board::role_of(tool).is_none());
        spec.tools = tools.map(str::to_owned).chain(of_user).collect();
        spec
    }

    async fn take_folder(&self) -> Result<(), String> {
        if lock(&self.folder).is_none() {
            let taken = self.autopilot.runner.try_lock("folder", 20).await?;
            let shared = "another session's autopilot works in this folder, and only git could keep them apart";
            *lock(&self.folder) = Some(taken.ok_or(shared)?);
        }
        Ok(())
    }

    /// Sends a board request, retrying while the board is down. None if the bead is gone, or
    /// someone else holds it.
    pub async fn ask<T, F: Future<Output = Result<T, BoardError>>>(
        &self,
        request: impl Fn() -> F,
    ) -> Result<Option<T>, String> {
        loop {
            let error = match request().await {
                Err(BoardError::NotFound(_) | BoardError::Conflict(_)) => return Ok(None),
                Err(error) => error,
                Ok(answer) => {
                    *lock(&self.down_since) = None;
                    return Ok(Some(answer));
                }
            };
            let down_for = lock(&self.down_since).get_or_insert_with(Instant::now).elapsed();
            let is_aborted =
                !matches!(self.controls.view().await, Ok(Some(view)) if !view.run.aborted);
            if is_aborted
                || down_for > MAX_BOARD_OUTAGE
                || !matches!(error, BoardError::Unavailable(_))
            {
                return Err(format!("the board cannot be used: {error}"));
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}
