//! Sees one bead through, from its claim until its worker is free again.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use planck_agent::{Assignment, BeadOutcome, PilotView, TeamError, TurnOutcome};

use super::card::Lookout;
use super::driver::Run;
use super::git::{self, Change, Repository, Worktree};
use super::words;
use crate::board::{Bead, Work, actor};
use crate::budget::Allowance;
use crate::lock;

/// How long a worker may go on after its bead is closed, or has been put to a person.
const LAST_WORDS: Duration = Duration::from_secs(120);
/// More beads than this, lost in a row to failed turns, point to the model and not to them.
const MAX_FAILURES: u32 = 3;

struct Tender {
    run: Arc<Run>,
    agent: String,
    bead: String,
    actor: String,
    worktree: Option<Worktree>,
}

/// What becomes of a bead that its worker still holds.
enum Verdict {
    GiveBack,
    AskPerson(String),
}

pub(super) async fn tend(
    run: Arc<Run>,
    held: Assignment,
    branch: Option<String>,
) -> Result<(), TeamError> {
    let (actor, pilot) = (actor(run.session.id(), &held.agent), run.pilot.clone());
    let repository = branch.map(|branch| Repository { core: run.core.clone(), branch });
    let worktree = repository.map(|repository| repository.worktree(&held.bead, &actor));
    let tender = Tender { run, agent: held.agent_id, bead: held.bead, actor, worktree };
    let verdict = tokio::select! {
        biased;
        aborted = tender.until(|view| view.run.aborted) => aborted.map(|()| Ok(Verdict::GiveBack))?,
        verdict = tender.follow() => verdict,
    };
    let verdict = tender.or_stop(verdict).await?.unwrap_or(Verdict::GiveBack);
    pilot.recall(&tender.agent).await?;
    tender.until(|view| !view.occupied.contains(&tender.agent)).await?;
    let outcome = tender.or_stop(tender.wind_up(verdict).await).await?;
    pilot.free(&tender.agent, outcome.unwrap_or(BeadOutcome::Returned)).await
}

impl Tender {
    async fn until(&self, condition: impl Fn(&PilotView) -> bool) -> Result<(), TeamError> {
        while let Some(view) = self.run.pilot.view().await?.filter(|view| !condition(view)) {
            self.run.pilot.changed(view.revision).await?;
        }
        Ok(())
    }

    /// What fails here is no fault of the bead's, and would fail for the next one too.
    async fn or_stop<T>(&self, result: Result<T, String>) -> Result<Option<T>, TeamError> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(reason) => self.run.pilot.switch_off(&reason).await.map(|()| None),
        }
    }

    async fn look(&self) -> Result<(PilotView, Assignment), String> {
        let view = self.run.pilot.view().await.map_err(|stopped| stopped.to_string())?;
        let view = view.ok_or("the run is over")?;
        let held = view.run.assignments.iter().find(|held| held.agent_id == self.agent).cloned();
        Ok((view, held.ok_or("the assignment is over")?))
    }

    /// Keeps the worker at it, until the bead is no longer its own or it can do no more.
    async fn follow(&self) -> Result<Verdict, String> {
        let (run, mut lookout, mut settled_at) = (&self.run, Lookout::on(&self.run.board), None);
        loop {
            // The team first: if the worker is at rest, all that it did is then on the board.
            let (view, held) = self.look().await?;
            let Some(bead) = self.card(&held).await? else { return Ok(Verdict::GiveBack) };
            let is_working = view.occupied.contains(&self.agent);
            if !bead.is_held_by(&self.actor) {
                let has_time = settled_at.get_or_insert_with(Instant::now).elapsed() < LAST_WORDS;
                if !(is_working && has_time && (bead.is_closed() || bead.needs_person())) {
                    return Ok(Verdict::GiveBack);
                }
            } else if !is_working && let Some(verdict) = self.prod(&view, &held, bead).await? {
                return Ok(verdict);
            }
            tokio::select! {
                _ = run.pilot.changed(view.revision) => {}
                () = lookout.next() => {}
            }
        }
    }

    async fn card(&self, held: &Assignment) -> Result<Option<Bead>, String> {
        let run = &self.run;
        if held.briefed {
            return run.ask(|| run.board.get(&self.bead)).await;
        }
        let claimed = run.ask(|| run.board.claim(&self.bead, &self.actor)).await?;
        if claimed.is_none() {
            lock(&run.passed_over).insert(self.bead.clone());
        }
        Ok(claimed)
    }

    /// For a worker at rest that holds the bead: starts its next turn, or says why not.
    async fn prod(
        &self,
        view: &PilotView,
        held: &Assignment,
        bead: Bead,
    ) -> Result<Option<Verdict>, String> {
        let run = &self.run;
        // One that has come to wait for another cannot be closed, however often it is tried.
        if !view.workers.contains(&self.agent) || !bead.blocked_by.is_empty() {
            return Ok(Some(Verdict::GiveBack));
        }
        Allowance::of(run.session.id()).check(&run.core, view.spent).await?;
        let mut work = Work {
            autopilot: true,
            cost: held.cost,
            ..bead.work.signed(run.session.id(), &held.agent, &self.agent)
        };
        if let Some((outcome, error)) = &held.ending {
            work.attempts += 1;
            let tries = run.core.library.current().config.autopilot.tries;
            if *outcome == TurnOutcome::Interrupted || work.attempts >= tries {
                self.count_failure(*outcome, error).await;
                return Ok(Some(Verdict::AskPerson(words::gave_up(&held.agent, *outcome, error))));
            }
        }
        run.ask(|| run.board.update(&self.bead, work.clone().noted())).await?;
        let (root, is_resumed) = match self.open_worktree().await? {
            Ok(opened) => opened,
            Err(reason) => return Ok(Some(Verdict::AskPerson(reason))),
        };
        let text = match &held.ending {
            None => words::task(&bead, root.is_some(), is_resumed),
            Some((outcome, _)) => words::reminder(&bead.id, *outcome),
        };
        let briefed = run.pilot.brief(&self.agent, &bead.title, root, text).await;
        briefed.map(|()| None).map_err(|stopped| stopped.to_string())
    }

    async fn count_failure(&self, outcome: TurnOutcome, error: &str) {
        if outcome == TurnOutcome::Failed
            && self.run.failures.fetch_add(1, Ordering::Relaxed) + 1 >= MAX_FAILURES
        {
            let reason = format!("workers failed on {MAX_FAILURES} beads in a row: {error}");
            let _ = self.run.pilot.switch_off(&reason).await;
        }
    }

    /// Gives the worker's root, and whether earlier work is in it. That work may be what breaks
    /// set-up, and must not stop every run: such an error is the inner one.
    async fn open_worktree(&self) -> Result<Result<(Option<String>, bool), String>, String> {
        let Some(worktree) = &self.worktree else { return Ok(Ok((None, false))) };
        let failed = |why| format!("the work tree of {} could not be made: {why}", self.bead);
        let opened = worktree.run("open_tree", &[]).await.map_err(failed)?;
        let root = opened.get("root").ok_or_else(|| failed(opened.text()))?;
        let [is_reused, is_resumed] = ["reused", "resumed"].map(|key| opened.get(key).is_some());
        if !is_reused && let Err(why) = worktree.set_up(&self.bead, root).await.map_err(failed)? {
            let of_bead = format!("On the work that is kept in {}, {why}", worktree.branch());
            return if is_resumed { Ok(Err(of_bead)) } else { Err(why) };
        }
        Ok(Ok((Some(root.to_owned()), is_reused || is_resumed)))
    }

    /// Removes the work tree, and gives the work in it that has not landed.
    async fn put_away(&self) -> Result<Option<(Change, String)>, String> {
        let Some(worktree) = &self.worktree else { return Ok(None) };
        let message = git::message(&self.bead, "Keep unfinished work");
        let answer = worktree.run("put_away", &[("AP_MESSAGE", &message)]).await;
        let answer = answer
            .map_err(|why| format!("the work tree of {} could not be removed: {why}", self.bead))?;
        Ok(answer.change().map(|change| (change, worktree.branch())))
    }

    /// The claim goes last, so that whoever takes the bead next finds its work put away.
    async fn wind_up(&self, verdict: Verdict) -> Result<BeadOutcome, String> {
        let (run, (_, held)) = (&self.run, self.look().await?);
        run.core.stop_jobs(run.session.id(), Some(&self.agent)).await;
        let kept =
            self.or_stop(self.put_away().await).await.map_err(|stopped| stopped.to_string())?;
        let Some(bead) = run.ask(|| run.board.get(&self.bead)).await? else {
            return Ok(BeadOutcome::Returned);
        };
        let is_held = bead.is_held_by(&self.actor);
        let is_anothers = !is_held && bead.status == "in_progress";
        if is_anothers || !is_held && !held.briefed {
            return Ok(BeadOutcome::Returned);
        }
        let mut work = Work { autopilot: false, cost: held.cost, ..bead.work.clone() };
        if let Some((change, branch)) =
            kept.flatten().filter(|_| !bead.is_closed() || work.commit.is_none())
        {
            work.show(change, branch);
        }
        let edit = match verdict {
            Verdict::AskPerson(reason) if is_held => work.parked(&run.core.mask(&reason)),
            _ => work.noted(),
        };
        let bead = run.ask(|| run.board.update(&self.bead, edit.clone())).await?.unwrap_or(bead);
        if bead.is_closed() {
            run.failures.store(0, Ordering::Relaxed);
            return Ok(BeadOutcome::Closed);
        }
        if bead.is_held_by(&self.actor) {
            run.ask(|| run.board.release(&self.bead, &self.actor)).await?;
        }
        Ok(if bead.needs_person() { BeadOutcome::NeedsPerson } else { BeadOutcome::Returned })
    }
}
