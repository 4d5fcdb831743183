//! Verifies the work on a bead that an agent has called `bd_done` for: merge, check, land, close.

use std::fs::File;
use std::sync::Arc;

use async_trait::async_trait;
use planck_agent::{Permission, ToolContext};
use planck_protocol::git::{MoveBranch, Moved, Prepared};
use planck_protocol::shell::Exit;
use serde_json::json;

use super::checkout::CheckoutError;
use super::git::{self, Change, Repository, Worktree};
use super::{Autopilot, card, messages};
use crate::board::{Bead, Verifier, Work, assignee_id};

/// How often to start over when something outside this workspace moves the integration branch
/// during a check.
const MAX_RACES: u32 = 3;

/// One try at closing a bead.
struct Closing {
    autopilot: Autopilot,
    context: ToolContext,
    /// The bead as it was when the try began.
    bead: Bead,
    assignee: String,
    reason: String,
    /// What to record on the card.
    work: Work,
    /// What the caller's task has cost so far. It is added to the card only after the last try, so
    /// that it is counted once.
    unrecorded_cost: f64,
    /// None if the work was done in the workspace itself.
    worktree: Option<(Repository, Worktree)>,
}

#[async_trait]
impl Verifier for Autopilot {
    fn may_run_commands(&self, tools: &[String]) -> bool {
        self.project.config().may_run_commands(tools)
    }

    async fn verify_and_close(
        &self,
        bead: Bead,
        reason: String,
        context: ToolContext,
    ) -> Result<String, String> {
        let closing = Arc::new(Closing::new(self.clone(), bead, reason, context).await);
        closing.require_permission_for_check().await?;
        closing.warn_of_ignored_files().await?;
        match closing.clone().attempt().await {
            Ok(text) => Ok(text),
            Err(problem) => Err(closing.record_failure(&problem).await),
        }
    }
}

impl Closing {
    async fn new(autopilot: Autopilot, bead: Bead, reason: String, context: ToolContext) -> Self {
        let caller = &context.caller;
        let info = context.caller_info().await;
        let assignee = assignee_id(&caller.session, &caller.name);
        let mut work = card::done_by(&bead.work, &caller.session, &caller.name, &caller.agent_id);
        let (mut unrecorded_cost, mut worktree) = (info.task_cost, None);
        if let Some(assignment) = info.assignment.filter(|it| it.bead == bead.id) {
            // Autopilot keeps the bead's whole cost in the assignment.
            work.cost = assignment.cost;
            unrecorded_cost = 0.0;
            let repository =
                info.branch.map(|branch| Repository { runner: autopilot.runner.clone(), branch });
            worktree = repository
                .map(|repository| (repository.clone(), repository.worktree(&bead.id, &assignee)));
        }
        Self { autopilot, context, bead, assignee, reason, work, unrecorded_cost, worktree }
    }

    /// The board does not say who wrote a check, so it needs the same permission as a command
    /// of the caller's own.
    async fn require_permission_for_check(&self) -> Result<(), String> {
        let Some(check) = &self.bead.check else { return Ok(()) };
        let not_run =
            |why| format!("{} stays open: its check is a command, and {why}.", self.bead.id);
        if !self.autopilot.project.config().allows("bash") {
            return Err(not_run("PLANCK_TOOLS leaves out `bash`".to_owned()));
        }
        match self.autopilot.runner.permissions.of("bash").await {
            Permission::Allow => Ok(()),
            Permission::Ask(why) => {
                let reason = format!("it is the check of {}, and {why}", self.bead.id);
                self.context.seek_approval("bash", json!({"command": check}), reason).await
            }
            Permission::Deny(why) => Err(not_run(why)),
            _ => Err(not_run("`bash` is not allowed".to_owned())),
        }
    }

    /// Files that git ignores do not land, and without a check nothing else would show that. The
    /// worker is warned once, which does not count as a failed try.
    async fn warn_of_ignored_files(&self) -> Result<(), String> {
        let (Some((_, worktree)), None) = (&self.worktree, &self.bead.check) else { return Ok(()) };
        match worktree.ignored_files_once().await {
            Some(files) => Err(messages::ignored_files_warning(&self.bead.id, &files)),
            None => Ok(()),
        }
    }

    /// An error says what is wrong, and what to do.
    async fn attempt(self: Arc<Self>) -> Result<String, String> {
        for _ in 0..MAX_RACES {
            let mut prepared = None;
            if let Some((repository, worktree)) = &self.worktree {
                prepared =
                    Some((repository.landing_lock().await?, self.prepare_landing(worktree).await?));
            }
            if let Some(check) = &self.bead.check {
                self.check(check, prepared.as_ref().map(|(_, change)| change)).await?;
            }
            // On a task of its own, so that an interrupt cannot leave the work landed but the bead open.
            let finished = tokio::spawn(self.clone().finish(prepared)).await;
            if let Some(text) = finished.map_err(|crash| crash.to_string())?? {
                return Ok(text);
            }
        }
        Err("Something else keeps moving the integration branch. Call bd_done again.".to_owned())
    }

    async fn prepare_landing(&self, worktree: &Worktree) -> Result<Change, String> {
        let message = git::message(&self.bead.id, &self.bead.title);
        let failed = |why| format!("Your work could not be merged: {why}");
        match worktree.prepare_landing(&message).await.map_err(failed)? {
            Prepared::Ready(change) => Ok(change),
            Prepared::Blocked(obstacle) => Err(messages::obstacle(&obstacle)),
        }
    }

    /// Prepared work is checked in a separate checkout, which lacks the worker's untracked files.
    async fn check(&self, check: &str, prepared: Option<&Change>) -> Result<(), String> {
        let (id, own_root) = (&self.bead.id, self.context.caller.root.as_deref());
        let failed = |why| format!("The check could not run: {why}");
        let (finished, ignored) = match self.worktree.as_ref().zip(prepared) {
            None => (self.autopilot.runner.run_command(check, id, own_root).await, None),
            Some(((repository, worktree), change)) => {
                let checkout = match repository.checkout(&change.commit, id).await {
                    Ok(checkout) => checkout,
                    Err(CheckoutError::Setup(why)) => {
                        return Err(messages::check_failed(
                            check,
                            &format!("Before it, {why}"),
                            Some(""),
                        ));
                    }
                    Err(CheckoutError::Unavailable(why)) => return Err(failed(why)),
                };
                let finished = checkout.run(check).await;
                checkout.close().await;
                (finished, Some(worktree.ignored_files().await.unwrap_or_default()))
            }
        };
        let finished = finished.map_err(failed)?;
        if finished.exit == Exit::Code(0) {
            return Ok(());
        }
        let output =
            messages::command_failed(&finished, self.autopilot.project.config().autopilot.timeout);
        Err(messages::check_failed(check, &output, ignored.as_deref()))
    }

    /// Lands the work and closes the bead. None if the integration branch has moved since the work
    /// was prepared.
    async fn finish(
        self: Arc<Self>,
        prepared: Option<(File, Change)>,
    ) -> Result<Option<String>, String> {
        let (board, id) = (&self.autopilot.board, &self.bead.id);
        let again = |error| format!("{error}. Call bd_done again.");
        let now = board.get(id).await.map_err(again)?;
        if (&now.status, &now.assignee) != (&self.bead.status, &self.bead.assignee) {
            return Err("The bead was taken from you meanwhile. End your turn.".to_owned());
        }
        if !now.blocked_by.is_empty() {
            return Err(format!("It now waits for {}. End your turn.", now.blocked_by.join(", ")));
        }
        if now.check.is_some() && now.check != self.bead.check {
            return Err("Its check was changed meanwhile. Call bd_done again.".to_owned());
        }
        let mut work = Work { cost: self.work.cost + self.unrecorded_cost, ..self.work.clone() };
        let landing = self.worktree.as_ref().zip(prepared.as_ref());
        // A retry after landing has an empty diff. Do not overwrite the recorded change with it.
        if let Some(((repository, _), (_, change))) =
            landing.filter(|(_, (_, it))| it.base != it.commit)
        {
            card::record_change(&mut work, change.clone(), repository.branch.clone());
        }
        board.update(id, work.into()).await.map_err(again)?;
        if let Some(((repository, worktree), (_, change))) = landing {
            worktree.verify_holder().await?;
            let (from, to) = (change.base.clone(), change.commit.clone());
            let moved =
                repository.ask(MoveBranch { branch: repository.branch.clone(), from, to }).await;
            if moved.map_err(|why| format!("Your work could not land: {why}"))? == Moved::Overtaken
            {
                return Ok(None);
            }
            worktree.mark_landed(change).await?;
        }
        board.close(id, &self.assignee, &self.reason).await.map_err(again)?;
        let landed = landing.map(|((repository, _), (_, change))| (&*repository.branch, change));
        Ok(Some(messages::closed(&self.bead, landed)))
    }

    /// Records a failed try on the card, and returns what to tell the caller.
    async fn record_failure(&self, problem: &str) -> String {
        let (board, id) = (&self.autopilot.board, &self.bead.id);
        // The try does not count if the bead was taken away, or is now blocked by another.
        let is_a_try = |now: &Bead| {
            (&now.status, &now.assignee) == (&self.bead.status, &self.bead.assignee)
                && now.blocked_by.is_empty()
        };
        let Some(now) = board.get(id).await.ok().filter(is_a_try) else {
            return format!("{id} is not closed. {problem}");
        };
        let (project, attempts) = (&self.autopilot.project, now.work.attempts);
        let work = Work { attempts, ..self.work.clone() };
        let (edit, told) =
            card::failed_try(id, work, &project.mask(problem), &project.config().autopilot);
        let _ = board.update(id, edit).await;
        told
    }
}
