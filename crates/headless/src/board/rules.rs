//! What each `bd_*` tool does, and who may close a bead.

use std::cmp::Reverse;
use std::fmt::Write;
use std::sync::Arc;

use async_trait::async_trait;
use planck_agent::ToolContext;
use planck_protocol::board::{Stage, is_id_character, one_line};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Bead, Board, BoardError, NewBead, Work, assignee_id};

const MAX_LISTED_CLOSED: usize = 20;

/// Runs the checks of the beads that agents finish.
#[async_trait]
pub(crate) trait Verifier: Send + Sync {
    /// Whether an agent that may use or grant `tools` may run commands. A check is a command.
    fn may_run_commands(&self, tools: &[String]) -> bool;

    /// Runs the bead's check, lands its work if it has a clone, and closes it. The caller's
    /// right to close it has been checked. Both texts are for the model.
    async fn verify_and_close(
        &self,
        bead: Bead,
        reason: String,
        context: ToolContext,
    ) -> Result<String, String>;
}

/// The agent that calls a tool. A model cannot set any of these fields.
#[derive(Default)]
pub(super) struct Caller {
    /// Empty for an outside agent.
    pub session: String,
    pub name: String,
    pub agent_id: String,
    /// Whether it has an orchestrator's rights.
    pub is_lead: bool,
    /// Whether it may run commands.
    pub may_run: bool,
    /// What the orchestrator has asked it to do.
    pub task: String,
    /// The dollars that it has spent on that task.
    pub task_cost: f64,
    /// The model that autopilot has given it for its bead.
    pub model: Option<String>,
    /// Only an agent of one of this process's teams can have its work verified.
    pub verification: Option<(Arc<dyn Verifier>, ToolContext)>,
}

/// One call of a tool.
pub(super) struct ToolCall {
    pub board: Board,
    pub caller: Caller,
}

// The comments on these structs' fields become descriptions, which every request carries.

#[derive(Deserialize, JsonSchema)]
pub(super) struct NoArguments {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct IdArgument {
    id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CreateArguments {
    title: String,
    description: Option<String>,
    /// 0 (first) to 4
    #[schemars(with = "Option<u64>")]
    priority: Option<i64>,
    depends_on: Option<Vec<String>>,
    /// Shell command that must pass
    check: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ClaimArguments {
    id: String,
    assignee: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DoneArguments {
    id: String,
    reason: Option<String>,
}

impl Caller {
    fn assignee_id(&self) -> String {
        assignee_id(&self.session, &self.name)
    }

    pub fn require_may_run(&self) -> Result<(), BoardError> {
        let why = "Only an agent that may use or grant `bash` can set a `check`. Leave it out.";
        self.may_run.then_some(()).ok_or_else(|| BoardError::Invalid(why.to_owned()))
    }

    /// What it has spent that no card shows yet. The caller must put that on one.
    async fn take_cost(&self) -> f64 {
        match &self.verification {
            Some((_, context)) => context.take_task_cost().await,
            None => self.task_cost,
        }
    }

    /// An orchestrator may have assigned the bead by the agent's id, or by its name in any case.
    fn is_assignee_of(&self, bead: &Bead) -> bool {
        let Some(assignee) = &bead.assignee else { return false };
        let names = [self.assignee_id(), assignee_id(&self.session, &self.agent_id)];
        names.iter().any(|name| name.to_lowercase() == assignee.to_lowercase())
    }

    /// Whether the caller's task names the bead, and only the orchestrator, if anyone, holds it.
    fn was_handed(&self, bead: &Bead) -> bool {
        let mut words = self.task.split(|c| !is_id_character(c));
        let is_named = words.any(|word| word.trim_matches(['.', '-', '_']) == bead.id);
        let lead = bead.work.lead.as_ref().map(|name| assignee_id(&self.session, name));
        is_named && (bead.assignee.is_none() || bead.assignee == lead)
    }

    /// The assignee may always close a bead. If it is not on autopilot, so may the lead, or a
    /// worker whose task names it, unless someone other than the lead holds it.
    fn may_close(&self, bead: &Bead) -> bool {
        self.is_assignee_of(bead)
            || (!bead.work.autopilot && (self.is_lead || self.was_handed(bead)))
    }
}

impl ToolCall {
    pub fn new(board: &Board, caller: Caller) -> Self {
        Self { board: board.acting_as(caller.assignee_id()), caller }
    }

    pub async fn create(self, arguments: CreateArguments) -> Result<String, BoardError> {
        let CreateArguments { title, description, priority, depends_on, check } = arguments;
        if check.as_ref().is_some_and(|check| !check.trim().is_empty()) {
            self.caller.require_may_run()?;
        }
        let new = NewBead { title, description, priority, depends_on, check };
        Ok(format!("Created {}", summary(&self.board.create(new).await?)))
    }

    pub async fn claim(self, arguments: ClaimArguments) -> Result<String, BoardError> {
        let name = arguments.assignee.as_deref().map(str::trim).filter(|name| !name.is_empty());
        let assignee = assignee_id(&self.caller.session, name.unwrap_or(&self.caller.name));
        let caller = Some(self.caller.assignee_id());
        let bead = self.board.claim_from(&arguments.id, &assignee, caller).await?;
        Ok(format!("Claimed {}", summary(&self.record_worker(bead, name, 0.0).await?)))
    }

    pub async fn list(self, _: NoArguments) -> Result<String, BoardError> {
        let (mut closed, unfinished): (Vec<_>, Vec<_>) =
            self.board.list_briefly().await?.into_iter().partition(Bead::is_closed);
        closed.sort_by_key(|bead| Reverse(bead.closed_at));
        let listed = unfinished.iter().chain(closed.iter().take(MAX_LISTED_CLOSED));
        let mut text = summaries(listed, "The board is empty.");
        if closed.len() > MAX_LISTED_CLOSED {
            let _ = write!(text, "\n[and {} closed earlier]", closed.len() - MAX_LISTED_CLOSED);
        }
        Ok(text)
    }

    pub async fn delete(self, IdArgument { id }: IdArgument) -> Result<String, BoardError> {
        let bead = self.board.get(&id).await?;
        // The stage would not do, since an agent can change that by reopening the bead.
        if bead.work.commit.is_some() || bead.review.decision.is_some() {
            let why =
                format!("{} has work that a person reviews. Only a person can delete it.", bead.id);
            return Err(BoardError::Conflict(why));
        }
        self.board.delete(&id).await?;
        Ok(format!("Deleted {}.", id.trim()))
    }

    pub async fn ready(self, _: NoArguments) -> Result<String, BoardError> {
        Ok(summaries(self.board.ready().await?.iter(), "No bead is ready."))
    }

    pub async fn get(self, IdArgument { id }: IdArgument) -> Result<String, BoardError> {
        let bead = self.board.get(&id).await?;
        let (mut text, depends_on) = (summary(&bead), bead.depends_on.join(", "));
        let parts = [
            ("Description: ", bead.description.as_str()),
            ("Design: ", &bead.design),
            ("Acceptance criteria: ", &bead.acceptance_criteria),
            ("Notes: ", &bead.notes),
            ("Depends on: ", &depends_on),
            ("This must pass before it is closed: ", bead.check.as_deref().unwrap_or_default()),
            ("It needs a person: ", bead.work.needs_person.as_deref().unwrap_or_default()),
            ("Closed: ", &bead.close_reason),
        ];
        for (label, part) in parts.into_iter().filter(|(_, part)| !part.is_empty()) {
            let _ = write!(text, "\n{label}{}", indented(part));
        }
        if bead.comment_count > 0 {
            for comment in self.board.comments(&bead.id).await? {
                let said = indented(&comment.text);
                let _ = write!(text, "\nComment by {}: {said}", one_line(&comment.author));
            }
        }
        Ok(text)
    }

    pub async fn done(self, arguments: DoneArguments) -> Result<String, BoardError> {
        let caller = &self.caller;
        let mut bead = self.board.get(&arguments.id).await?;
        if bead.is_closed() {
            return Ok(format!("{} was closed already.", bead.id));
        }
        require_undecided(&bead)?;
        if !caller.may_close(&bead) {
            return Err(not_yours(&bead));
        }
        bead.require_unblocked()?;
        if caller.verification.is_some() && bead.work.autopilot && bead.work.model != caller.model {
            let why = format!("Another model takes {} over. End your turn.", bead.id);
            return Err(BoardError::Conflict(why));
        }
        if caller.verification.is_none() && bead.needs_verification() {
            return Err(BoardError::Conflict(format!(
                "{} has a check or is on autopilot, so only Planck's agents or a person can close it.",
                bead.id
            )));
        }
        // Claim it first, unless the lead is closing someone else's bead or one that cannot be
        // claimed.
        let is_free = bead.ready && bead.assignee.is_none();
        if !caller.is_lead || is_free || (caller.is_assignee_of(&bead) && bead.status.is_active()) {
            bead = self.take(bead).await?;
        } else if let cost @ f64::MIN_POSITIVE.. = caller.take_cost().await {
            let work = Work { cost: bead.work.cost + cost, ..bead.work };
            bead = self.board.update(&bead.id, work.into()).await?;
        }
        let reason = arguments.reason.unwrap_or_default();
        let Some((verifier, context)) = &caller.verification else {
            self.board.close(&bead.id, &caller.assignee_id(), &reason).await?;
            return Ok(format!("Closed {}.", bead.id));
        };
        verifier.verify_and_close(bead, reason, context.clone()).await.map_err(BoardError::Conflict)
    }

    /// Makes the caller the holder of a bead that it is about to close.
    async fn take(&self, bead: Bead) -> Result<Bead, BoardError> {
        let assignee = self.caller.assignee_id();
        let mut bead = self.board.claim_from(&bead.id, &assignee, bead.assignee).await?;
        if !bead.work.autopilot {
            bead = self.record_worker(bead, None, self.caller.take_cost().await).await?;
        }
        // A person may have moved it since the claim.
        if bead.is_held_by(&assignee) { Ok(bead) } else { Err(not_yours(&bead)) }
    }

    /// Records who works on the bead, `assignee` or else the caller, and adds to its cost.
    async fn record_worker(
        &self,
        bead: Bead,
        assignee: Option<&str>,
        cost: f64,
    ) -> Result<Bead, BoardError> {
        let Caller { session, name, agent_id, is_lead, .. } = &self.caller;
        let mut work = Work { agent_id: None, lead: None, ..bead.work.clone() };
        if !session.is_empty() {
            work.session = Some(session.clone());
            work.agent = Some(assignee.unwrap_or(name).to_owned());
            work.agent_id = assignee.is_none().then(|| agent_id.clone());
            work.lead = is_lead.then(|| name.clone());
        }
        work.cost += cost.max(0.0);
        if work == bead.work { Ok(bead) } else { self.board.update(&bead.id, work.into()).await }
    }
}

/// No agent may undo what a person has decided.
pub(super) fn require_undecided(bead: &Bead) -> Result<(), BoardError> {
    let Some(stage @ (Stage::Accepted | Stage::Rejected)) = bead.stage else { return Ok(()) };
    Err(BoardError::Conflict(format!(
        "A person has {} {}, so only a person can change its status.",
        stage.as_str(),
        bead.id
    )))
}

/// Indents each line after the first, so that none can pass for a comment or another field.
fn indented(text: &str) -> String {
    let breaks = ['\n', '\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}'];
    text.replace("\r\n", "\n").replace(breaks, "\n  ")
}

fn not_yours(bead: &Bead) -> BoardError {
    let why = match &bead.assignee {
        Some(holder) => format!("is held by {holder}"),
        None => "was not handed to you".to_owned(),
    };
    BoardError::Conflict(format!(
        "{} {why}, so you cannot close it. Say so in your reply.",
        bead.id
    ))
}

/// The bead on one line.
pub(super) fn summary(bead: &Bead) -> String {
    let Bead { id, priority, status, title, .. } = bead;
    let holder = bead.holder.as_ref().map(|name| format!(", {name}")).unwrap_or_default();
    let waits = match bead.blocked_by.join(" ") {
        blockers if blockers.is_empty() => blockers,
        blockers => format!(", blocked by {blockers}"),
    };
    one_line(&format!("{id} [P{priority}, {status}{holder}{waits}] {title}"))
}

fn summaries<'a>(beads: impl Iterator<Item = &'a Bead>, if_none: &str) -> String {
    let text = beads.map(summary).collect::<Vec<_>>().join("\n");
    if text.is_empty() { if_none.to_owned() } else { text }
}
