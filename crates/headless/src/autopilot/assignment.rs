//! Manages one bead, from its claim until its worker is free again.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use planck_agent::{Assignment, AutopilotView, BeadOutcome, Briefing, TeamError, TurnOutcome};
use planck_config::lock;

use super::card::{self, BoardWatch, NextTry};
use super::driver::Run;
use super::git::{self, Change, Repository, Worktree};
use super::messages;
use crate::board::{Bead, BeadEdit, Status, Work, assignee_id};

/// How long a worker may go on after its bead is closed, or has been handed to a person.
const GRACE_PERIOD: Duration = Duration::from_secs(120);
/// If turns fail on this many beads in a row, the model is the likely cause, and the run stops.
const MAX_FAILURES: u32 = 3;

struct AssignmentTask {
    run: Arc<Run>,
    agent: String,
    bead: String,
    assignee: String,
    worktree: Option<Worktree>,
}

/// What becomes of a bead that its worker still holds.
enum Verdict {
    GiveBack,
    /// Its kept work has landed, with no turn of the worker's.
    Landed,
    AskPerson(String),
}

pub(super) async fn run_to_completion(
    run: Arc<Run>,
    assignment: Assignment,
    branch: Option<String>,
) -> Result<(), TeamError> {
    let (assignee, controls) =
        (assignee_id(run.session.id(), &assignment.agent), run.controls.clone());
    let repository =
        branch.map(|branch| Repository { runner: run.autopilot.runner.clone(), branch });
    let worktree = repository.map(|repository| repository.worktree(&assignment.bead, &assignee));
    let task = AssignmentTask {
        run,
        agent: assignment.agent_id,
        bead: assignment.bead,
        assignee,
        worktree,
    };
    let verdict = tokio::select! {
        biased;
        aborted = task.until(|view| view.run.aborted) => aborted.map(|()| Ok(Verdict::GiveBack))?,
        verdict = task.follow() => verdict,
    };
    let verdict = task.or_stop_run(verdict).await?.unwrap_or(Verdict::GiveBack);
    controls.interrupt(&task.agent).await?;
    task.until(|view| !view.occupied.contains(&task.agent)).await?;
    let outcome = task.or_stop_run(task.finish(verdict).await).await?;
    controls.release(&task.agent, outcome.unwrap_or(BeadOutcome::Returned)).await
}

impl AssignmentTask {
    async fn until(&self, condition: impl Fn(&AutopilotView) -> bool) -> Result<(), TeamError> {
        while let Some(view) = self.run.controls.view().await?.filter(|view| !condition(view)) {
            self.run.controls.changed(view.revision).await?;
        }
        Ok(())
    }

    /// An error here is not the bead's fault, and would hit the next bead too. So it ends the run.
    async fn or_stop_run<T>(&self, result: Result<T, String>) -> Result<Option<T>, TeamError> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(reason) => self.run.controls.switch_off(&reason).await.map(|()| None),
        }
    }

    async fn current(&self) -> Result<(AutopilotView, Assignment), String> {
        let view = self.run.controls.view().await.map_err(|stopped| stopped.to_string())?;
        let view = view.ok_or("the run is over")?;
        let assignment = view.run.assignments.iter().find(|it| it.agent_id == self.agent).cloned();
        Ok((view, assignment.ok_or("the assignment is over")?))
    }

    /// Keeps the worker on the bead, until it no longer holds the bead or can do no more.
    async fn follow(&self) -> Result<Verdict, String> {
        let run = &self.run;
        let mut board_watch = BoardWatch::on(&self.run.autopilot.board);
        let mut settled_at = None;
        loop {
            // Read the team first: if the worker is idle, the board then has everything that it
            // did.
            let (view, assignment) = self.current().await?;
            let Some(bead) = self.read_or_claim(&assignment).await? else {
                return Ok(Verdict::GiveBack);
            };
            let is_working = view.occupied.contains(&self.agent);
            if !bead.is_held_by(&self.assignee) {
                let has_time = settled_at.get_or_insert_with(Instant::now).elapsed() < GRACE_PERIOD;
                if !(is_working && has_time && (bead.is_closed() || bead.needs_person())) {
                    return Ok(Verdict::GiveBack);
                }
            } else if assignment.briefed && bead.work.model != assignment.model {
                // A failed try has moved it to the next model, which starts afresh.
                return Ok(Verdict::GiveBack);
            } else {
                self.show_approval(&view, &bead).await?;
                if !is_working
                    && let Some(verdict) = self.start_next_turn(&view, &assignment, bead).await?
                {
                    return Ok(verdict);
                }
            }
            tokio::select! {
                _ = run.controls.changed(view.revision) => {}
                () = board_watch.next() => {}
            }
        }
    }

    /// Reads the bead, and claims it first if its worker has not been given it yet.
    async fn read_or_claim(&self, assignment: &Assignment) -> Result<Option<Bead>, String> {
        let run = &self.run;
        if assignment.briefed {
            return run.ask(|| run.autopilot.board.get(&self.bead)).await;
        }
        if !self.take_off_earlier_work().await? {
            return Ok(None);
        }
        let claimed = run.ask(|| run.autopilot.board.claim(&self.bead, &self.assignee)).await?;
        if claimed.is_none() {
            lock(&run.passed_over).insert(self.bead.clone());
        }
        Ok(claimed)
    }

    /// The work of a card that has just been reopened may still be on the integration branch. It
    /// must be on the bead's own before the worker starts. False if it cannot be.
    async fn take_off_earlier_work(&self) -> Result<bool, String> {
        let (Some(worktree), run) = (&self.worktree, &self.run) else { return Ok(true) };
        let bead = run.ask(|| run.autopilot.board.get(&self.bead)).await?;
        let has_landed_before = |bead: &Bead| {
            bead.work.commit.is_some() && bead.work.proof.as_ref().is_none_or(|it| !it.failed)
        };
        let Some(bead) = bead.filter(has_landed_before) else { return Ok(true) };
        let repository = &worktree.repository;
        let now = run.autopilot.reconcile(repository, &repository.landing_lock().await?).await?;
        let stays =
            now.branch.commits.iter().any(|it| it.id.as_ref() == Some(&bead.id) && !it.is_merged);
        let Some(why) = now.obstacle.filter(|_| stays && bead.ready) else { return Ok(true) };
        let reason = format!("Its earlier work cannot leave {}: {why}.", repository.branch);
        run.autopilot.edit_card(&bead.id, card::leave_to_person(bead.work, &reason)).await?;
        Ok(false)
    }

    /// Keeps the card saying whether its worker waits for an approval.
    async fn show_approval(&self, view: &AutopilotView, bead: &Bead) -> Result<(), String> {
        let awaited = view.approvals.iter().find(|(worker, _)| *worker == self.agent);
        let tool = awaited.map(|(_, tool)| tool.clone());
        if tool != bead.awaits_approval {
            let awaits_approval = Some(tool.unwrap_or_default());
            let edit = BeadEdit { awaits_approval, ..BeadEdit::default() };
            self.run.ask(|| self.run.autopilot.board.update(&self.bead, edit.clone())).await?;
        }
        Ok(())
    }

    /// For a worker at rest that holds the bead: starts its next turn, or says why not.
    async fn start_next_turn(
        &self,
        view: &AutopilotView,
        assignment: &Assignment,
        mut bead: Bead,
    ) -> Result<Option<Verdict>, String> {
        let (run, settings) = (&self.run, &self.run.autopilot.project.config().autopilot);
        // A bead that is now blocked by another cannot be closed, however often it is tried.
        if view.run.aborted || !view.workers.contains(&self.agent) || !bead.blocked_by.is_empty() {
            return Ok(Some(Verdict::GiveBack));
        }
        if let Some(question) = &assignment.question {
            return Ok(Some(Verdict::AskPerson(format!("{} asks: {question}", assignment.agent))));
        }
        let unavailable = lock(&run.autopilot.trials.unavailable).remove(&self.bead);
        // Before a worker's first turn, it is left from an earlier assignment.
        if let Some(why) = unavailable.filter(|_| assignment.ending.is_some()) {
            return Err(format!("the work on {} could not be checked or landed: {why}", self.bead));
        }
        view.run.check_limits()?;
        run.session.budget().check(view.spent).await?;
        let max_cost = settings.bead_usd.map(|usd| bead.work.cost_at_reopening + usd);
        if max_cost.is_some_and(|limit| assignment.cost >= limit) {
            let limit = settings.bead_usd.unwrap_or_default();
            return Ok(Some(Verdict::AskPerson(messages::out_of_money(assignment, limit))));
        }
        let mut work = card::done_by(&bead.work, run.session.id(), &assignment.agent, &self.agent);
        (work.autopilot, work.cost) = (true, assignment.cost);
        let verdict = self.judge_last_turn(assignment, &mut work).await;
        run.ask(|| run.autopilot.board.update(&self.bead, work.clone().into())).await?;
        if verdict.is_some() {
            return Ok(verdict);
        }
        let (root, is_resumed) = match self.open_worktree().await? {
            Ok(opened) => opened,
            Err(reason) => return Ok(Some(Verdict::AskPerson(reason))),
        };
        if let Some(worktree) = self.worktree.as_ref().filter(|_| bead.review.held_back.is_some()) {
            bead.work.autopilot = true;
            let Err(failure) = run.autopilot.land_again(&bead, worktree).await else {
                return Ok(Some(Verdict::Landed));
            };
            (bead.work.failure, work.failure) = (Some(failure.clone()), Some(failure));
            let edit = BeadEdit { review: Some(bead.review.reopened()), ..work.clone().into() };
            run.ask(|| run.autopilot.board.update(&self.bead, edit.clone())).await?;
        }
        let mut briefing = Briefing::default();
        briefing.text = match &assignment.ending {
            None => messages::task(&bead, root.is_some(), is_resumed),
            Some((outcome, _)) => messages::reminder(&bead.id, *outcome),
        };
        (briefing.title, briefing.root) = (bead.title, root);
        (briefing.model, briefing.max_cost) = (work.model, max_cost);
        let briefed = run.controls.brief(&self.agent, briefing).await;
        briefed.map(|()| None).map_err(|stopped| stopped.to_string())
    }

    /// Counts a turn that left the bead open as a try. None if this worker gets the next turn.
    async fn judge_last_turn(&self, assignment: &Assignment, work: &mut Work) -> Option<Verdict> {
        let settings = &self.run.autopilot.project.config().autopilot;
        let is_counted = work.turns_counted == assignment.turns_ended;
        work.turns_counted = assignment.turns_ended;
        let Some((outcome, error)) = &assignment.ending else {
            work.attempts.get_or_insert(0);
            work.model = card::model_for(work, settings);
            return None;
        };
        let reason = messages::gave_up(&assignment.agent, *outcome, error);
        if *outcome == TurnOutcome::Interrupted {
            return Some(Verdict::AskPerson(reason));
        }
        let next = match is_counted {
            true => card::next_try(work, settings),
            false => card::count_failed_try(work, settings),
        };
        match next {
            NextTry::SameWorker => None,
            NextTry::NextModel => {
                // A check's output, if there is any, tells the next model more.
                work.failure.get_or_insert_with(|| card::shorten(&reason));
                Some(Verdict::GiveBack)
            }
            NextTry::Person => {
                self.count_failure(*outcome, error).await;
                Some(Verdict::AskPerson(reason))
            }
        }
    }

    async fn count_failure(&self, outcome: TurnOutcome, error: &str) {
        if outcome == TurnOutcome::Failed
            && self.run.failures.fetch_add(1, Ordering::Relaxed) + 1 >= MAX_FAILURES
        {
            let reason = format!("workers failed on {MAX_FAILURES} beads in a row: {error}");
            let _ = self.run.controls.switch_off(&reason).await;
        }
    }

    /// Returns the worker's root, and whether it holds earlier work. If set-up fails on earlier
    /// work, that work may be the cause, so the error is the inner one and does not stop the run.
    async fn open_worktree(&self) -> Result<Result<(Option<String>, bool), String>, String> {
        let Some(worktree) = &self.worktree else { return Ok(Ok((None, false))) };
        let failed = |why| format!("the sandbox of {} could not be made: {why}", self.bead);
        let opened = worktree.open().await.map_err(failed)?;
        let (root, is_resumed) = (git::root(&opened.root), opened.has_earlier_work);
        if opened.needs_setup
            && let Err(why) = worktree.set_up().await.map_err(failed)?
        {
            let of_bead = format!("On the work that is kept in {}, {why}", worktree.branch());
            return if is_resumed { Ok(Err(of_bead)) } else { Err(why) };
        }
        Ok(Ok((Some(root), is_resumed)))
    }

    /// Removes the bead's clone, and returns the work in it that has not landed.
    async fn close_worktree(&self) -> Result<Option<(Change, String)>, String> {
        let Some(worktree) = &self.worktree else { return Ok(None) };
        let message = git::message(&self.bead, "Keep unfinished work");
        let kept = worktree
            .close(&message)
            .await
            .map_err(|why| format!("the sandbox of {} could not be removed: {why}", self.bead))?;
        Ok(kept.map(|change| (change, worktree.branch())))
    }

    /// Releases the claim last, so that the next worker finds the bead's work saved.
    async fn finish(&self, verdict: Verdict) -> Result<BeadOutcome, String> {
        let run = &self.run;
        let (_, assignment) = self.current().await?;
        run.autopilot.jobs.stop(run.session.id(), Some(&self.agent)).await;
        let kept = self
            .or_stop_run(self.close_worktree().await)
            .await
            .map_err(|stopped| stopped.to_string())?;
        let Some(bead) = run.ask(|| run.autopilot.board.get(&self.bead)).await? else {
            return Ok(BeadOutcome::Returned);
        };
        let is_held = bead.is_held_by(&self.assignee);
        let is_anothers = !is_held && bead.status == Status::InProgress;
        if is_anothers || !is_held && !assignment.briefed && !matches!(verdict, Verdict::Landed) {
            return Ok(outcome_of_unfinished(&bead));
        }
        let mut work = Work { autopilot: false, cost: assignment.cost, ..bead.work.clone() };
        work.is_verifying = false;
        if bead.is_closed() {
            (work.failure, work.last_words, work.question) = (None, None, None);
            work.summary = work.summary.or(Some(assignment.last_words).filter(|it| !it.is_empty()));
        } else if assignment.briefed {
            work.last_words = Some(assignment.last_words).filter(|words| !words.is_empty());
            work.question = assignment.question;
        }
        if let Some((change, branch)) =
            kept.flatten().filter(|_| !bead.is_closed() || work.commit.is_none())
        {
            card::record_change(&mut work, change, branch);
        }
        let edit = match verdict {
            Verdict::AskPerson(reason) if is_held => {
                card::leave_to_person(work, &run.autopilot.project.mask(&reason))
            }
            _ => work.into(),
        };
        let edit = BeadEdit { awaits_approval: Some(String::new()), ..edit };
        let bead =
            run.ask(|| run.autopilot.board.update(&self.bead, edit.clone())).await?.unwrap_or(bead);
        if bead.is_closed() {
            run.failures.store(0, Ordering::Relaxed);
            return Ok(BeadOutcome::Closed);
        }
        if bead.is_held_by(&self.assignee) {
            run.ask(|| run.autopilot.board.release(&self.bead, &self.assignee)).await?;
        }
        Ok(outcome_of_unfinished(&bead))
    }
}

fn outcome_of_unfinished(bead: &Bead) -> BeadOutcome {
    if bead.needs_person() { BeadOutcome::NeedsPerson } else { BeadOutcome::Returned }
}
