//! The harness's part of `bd_done`, to which the sidecar passes a bead that has a check or is
//! autopilot's: merge, check, land, close.

use std::fs::File;
use std::sync::Arc;

use planck_agent::{AgentSpec, Permission, Tool, ToolContext, ToolOutput, ordered};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::git::{self, Change, Repository, Worktree};
use super::{DONE, run_command, words};
use crate::board::{Bead, Board, Work, actor};
use crate::planck::Core;

/// Something outside this workspace may move the integration branch during a check.
const MAX_RACES: u32 = 3;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    id: String,
    reason: Option<String>,
}

struct Closing {
    core: Arc<Core>,
    context: ToolContext,
    bead: Bead,
    actor: String,
    reason: String,
    /// What the card is to say.
    work: Work,
    /// What the card is also to count, once the caller is through with it.
    unpaid: f64,
    place: Option<(Repository, Worktree)>,
}

pub(crate) fn tool(core: &Arc<Core>) -> Arc<dyn Tool> {
    let core = core.clone();
    ordered(planck_agent::tool(
        DONE,
        "Close a bead that you have finished.",
        move |arguments, context| {
            let core = core.clone();
            async move {
                let mut output = ToolOutput::from(done(core, arguments, context).await);
                output.ui = (!output.is_error).then(Board::widget);
                output
            }
        },
    ))
}

async fn done(
    core: Arc<Core>,
    arguments: Arguments,
    context: ToolContext,
) -> Result<String, String> {
    let bead = core.board().get(arguments.id.trim()).await.map_err(|error| error.to_string())?;
    if bead.is_closed() {
        return Ok(format!("{} is closed already.", bead.id));
    }
    let closing = Closing::begin(core, bead, arguments.reason.unwrap_or_default(), context).await?;
    closing.clear_check().await?;
    closing.mention_ignored().await?;
    let closing = Arc::new(closing);
    match closing.clone().attempt().await {
        Ok(said) => Ok(said),
        Err(setback) => Err(closing.count(&setback).await),
    }
}

impl Closing {
    async fn begin(
        core: Arc<Core>,
        bead: Bead,
        reason: String,
        context: ToolContext,
    ) -> Result<Self, String> {
        let (caller, standing) = (&context.caller, context.standing().await);
        let (actor, held) = (actor(&caller.session, &caller.name), standing.assignment);
        let held = held.filter(|held| held.bead == bead.id);
        let may_close_any = caller.role == AgentSpec::ORCHESTRATOR && !bead.work.autopilot;
        if !bead.is_held_by(&actor) && !may_close_any {
            let holder = bead.holder.as_deref().unwrap_or("nobody");
            return Err(format!("{} is held by {holder}, so you cannot close it.", bead.id));
        }
        let mut work = bead.work.signed(&caller.session, &caller.name, &caller.agent_id);
        let (mut unpaid, mut place) = (standing.task_cost, None);
        if let Some(held) = held {
            (work.cost, unpaid) = (held.cost, 0.0);
            let repository =
                standing.branch.map(|branch| Repository { core: core.clone(), branch });
            place = repository
                .map(|repository| (repository.clone(), repository.worktree(&bead.id, &actor)));
        }
        Ok(Self { core, context, bead, actor, reason, work, unpaid, place })
    }

    /// The board does not say who wrote a check, so each is taken for a command of the caller's.
    async fn clear_check(&self) -> Result<(), String> {
        let Some(check) = &self.bead.check else { return Ok(()) };
        let not_run =
            |why| format!("{} stays open: its check is a command, and {why}.", self.bead.id);
        if !self.core.library.current().config.allows("bash") {
            return Err(not_run("PLANCK_TOOLS leaves out `bash`".to_owned()));
        }
        match self.core.permission("bash").await {
            Permission::Allow => Ok(()),
            Permission::Ask(why) => {
                let reason = format!("it is the check of {}, and {why}", self.bead.id);
                self.context.seek_approval("bash", json!({"command": check}), reason).await
            }
            Permission::Deny(why) => Err(not_run(why)),
            _ => Err(not_run("`bash` is not allowed".to_owned())),
        }
    }

    /// With no check, nothing else would show that a part of the work does not land. It is said
    /// once, and is no failed try.
    async fn mention_ignored(&self) -> Result<(), String> {
        let (Some((_, worktree)), None) = (&self.place, &self.bead.check) else { return Ok(()) };
        match worktree.left_out("left_out_once").await {
            Some(files) => Err(words::not_yet(&self.bead.id, &files)),
            None => Ok(()),
        }
    }

    /// An error says what is wrong, and what to do.
    async fn attempt(self: Arc<Self>) -> Result<String, String> {
        for _ in 0..MAX_RACES {
            let mut staged = None;
            if let Some((repository, worktree)) = &self.place {
                staged = Some((repository.landing_lock().await?, self.stage(worktree).await?));
            }
            if let Some(check) = &self.bead.check {
                self.check(check, staged.as_ref().map(|(_, change)| change)).await?;
            }
            // On a task of its own, so that no interrupt parts the landing from the closing.
            let finished = tokio::spawn(self.clone().finish(staged)).await;
            if let Some(said) = finished.map_err(|crash| crash.to_string())?? {
                return Ok(said);
            }
        }
        Err("Something else keeps moving the integration branch. Call bd_done again.".to_owned())
    }

    async fn stage(&self, worktree: &Worktree) -> Result<Change, String> {
        let message = git::message(&self.bead.id, &self.bead.title);
        let failed = |why| format!("Your work could not be merged: {why}");
        let answer = worktree.run("stage", &[("AP_MESSAGE", &message)]).await.map_err(failed)?;
        let obstacle = words::OBSTACLES.iter().find(|(key, ..)| answer.get(key).is_some());
        match obstacle {
            Some((_, what, fix)) => Err(format!("{what}:\n{}\n{fix}", answer.text())),
            None => answer.change().ok_or_else(|| failed(answer.text())),
        }
    }

    /// Work that is to land is checked as it will land, away from what only the worker has.
    async fn check(&self, check: &str, staged: Option<&Change>) -> Result<(), String> {
        let (id, own_root) = (&self.bead.id, self.context.caller.root.as_deref());
        let Some(((repository, worktree), change)) = self.place.as_ref().zip(staged) else {
            let ran = run_command(&self.core, check, id, own_root).await;
            return ran.map_err(|said| words::check_failed(check, &said, None));
        };
        let (tree, failed) =
            (repository.check_tree(), |why| format!("The check could not run: {why}"));
        let opened =
            tree.run("open_check", &[("AP_COMMIT", &change.commit)]).await.map_err(failed)?;
        let root = opened.get("root").ok_or_else(|| failed(opened.text()))?;
        let ran = match tree.set_up(id, root).await.map_err(failed)? {
            Ok(()) => run_command(&self.core, check, id, Some(root)).await,
            Err(why) => Err(format!("Before it, {why}")),
        };
        let Err(said) = ran else { return Ok(()) };
        let left_out = worktree.left_out("left_out").await.unwrap_or_default();
        // The files to fix are the worker's own.
        let said = said.replace(root, own_root.unwrap_or(root));
        Err(words::check_failed(check, &said, Some(&left_out)))
    }

    /// None if the integration branch has moved since the work was staged.
    async fn finish(
        self: Arc<Self>,
        staged: Option<(File, Change)>,
    ) -> Result<Option<String>, String> {
        let (board, id) = (self.core.board(), &self.bead.id);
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
        let mut work = Work { cost: self.work.cost + self.unpaid, ..self.work.clone() };
        let landing = self.place.as_ref().zip(staged.as_ref());
        // With nothing to land, this may be the repeat of a call that landed it.
        if let Some(((repository, _), (_, change))) =
            landing.filter(|(_, (_, it))| it.base != it.commit)
        {
            work.show(change.clone(), repository.branch.clone());
        }
        board.update(id, work.noted()).await.map_err(again)?;
        if let Some(((_, worktree), (_, change))) = landing {
            let range = [("AP_BASE", &*change.base), ("AP_COMMIT", &change.commit)];
            let answer = worktree.run("publish", &range).await;
            if answer
                .map_err(|why| format!("Your work could not land: {why}"))?
                .get("moved")
                .is_some()
            {
                return Ok(None);
            }
        }
        board.close(id, &self.actor, &self.reason).await.map_err(again)?;
        let landed = landing.map(|((repository, _), (_, change))| (&*repository.branch, change));
        Ok(Some(words::closed(&self.bead, landed)))
    }

    /// Notes a failed try on the card, and gives what to tell the caller.
    async fn count(&self, setback: &str) -> String {
        let (board, id) = (self.core.board(), &self.bead.id);
        let is_a_try = |now: &Bead| {
            (&now.status, &now.assignee) == (&self.bead.status, &self.bead.assignee)
                && now.blocked_by.is_empty()
        };
        let Some(now) = board.get(id).await.ok().filter(is_a_try) else {
            return format!("{id} is not closed. {setback}");
        };
        let (attempts, tries) =
            (now.work.attempts + 1, self.core.library.current().config.autopilot.tries);
        let mut work = Work { attempts, ..self.work.clone() };
        if attempts < tries {
            let _ = board.update(id, work.noted()).await;
            return format!("{id} is not closed (try {attempts} of {tries}). {setback}");
        }
        work.cost += self.unpaid;
        let _ = board.update(id, work.parked(&self.core.mask(setback))).await;
        format!(
            "{id} is not closed. {setback}\n\nBut that was the last of {tries} tries: the card now asks \
             for a person, and your work is kept. Say what is wrong, and end your turn."
        )
    }
}
