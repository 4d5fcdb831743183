//! The `bd_*` tools. Beads enforces no roles, so they are enforced here, by what the harness says
//! of the caller. Every request carries these descriptions, so they are short.

use std::fmt::Write;
use std::sync::Arc;

use planck_sidecar_kit::{Call, Output, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::backlog::{Backlog, Draft, Edit, one_line, unblocked};
use super::card::{Card, actor};
use super::issue::{CLOSED, IN_PROGRESS, OPEN, is_id_character};
use super::store::{Fault, Result};

/// The actor of an MCP client that is no agent of Planck's, and gives no name.
const OUTSIDER: &str = "mcp-client";
const MAX_LISTED_CLOSED: usize = 20;

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Which {
    id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Claim {
    id: String,
    assignee: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Done {
    id: String,
    reason: Option<String>,
}

/// One call of a tool. A tool's `None` leaves the call to the harness.
struct Visit {
    backlog: Arc<Backlog>,
    call: Call,
}

type Reply = Result<Option<String>>;

pub fn tools(backlog: &Arc<Backlog>) -> Vec<Tool> {
    vec![
        tool(backlog, "bd_create", "Add a task (bead) to the shared board.", Visit::create)
            .ordered(),
        tool(backlog, "bd_claim", "Take a bead, or assign it.", Visit::claim).ordered(),
        tool(backlog, "bd_list", "List beads.", Visit::list).read_only(),
        tool(backlog, "bd_delete", "Delete a bead.", Visit::delete).ordered(),
        tool(backlog, "bd_ready", "List unblocked beads.", Visit::ready).read_only(),
        tool(backlog, "bd_get", "Read a bead.", Visit::get).read_only(),
        tool(backlog, "bd_done", "Close your finished bead.", Visit::done).ordered(),
    ]
}

fn tool<A, R>(backlog: &Arc<Backlog>, name: &str, about: &str, run: fn(Visit, A) -> R) -> Tool
where
    A: DeserializeOwned + JsonSchema + 'static,
    R: Future<Output = Reply> + Send + 'static,
{
    let backlog = backlog.clone();
    Tool::new(name, about, move |arguments, call| {
        let widget = backlog.widget.clone();
        let reply = run(Visit { backlog: backlog.clone(), call }, arguments);
        async move {
            match reply.await {
                Ok(Some(text)) => Output::text(text).with_widget(&widget),
                Ok(None) => Output::pass(),
                Err(fault) => Output::error(fault),
            }
        }
    })
}

impl Visit {
    async fn create(self, draft: Draft) -> Reply {
        self.require_lead()?;
        if draft.check.as_ref().is_some_and(|it| !it.trim().is_empty()) && !self.call.may_run {
            return Err(Fault::Invalid(
                "Only an agent that may use or grant `bash` can set a `check`. Leave it out."
                    .into(),
            ));
        }
        let card = self.backlog.create(&self.actor(), draft).await?;
        Ok(Some(format!("Created {}", line(&card))))
    }

    async fn claim(self, Claim { id, assignee }: Claim) -> Reply {
        self.require_lead()?;
        let (me, card) = (self.actor(), self.backlog.card(&id).await?);
        let name = assignee.as_deref().map(str::trim).filter(|name| !name.is_empty());
        let holder = name.map_or(me.clone(), |name| actor(&self.call.session, name));
        self.backlog.claim(&holder, &card, Some(&me)).await?;
        let card = self.credit(&card, name, 0.0).await?;
        Ok(Some(format!("Claimed {}", line(&card))))
    }

    async fn list(self, _: Nothing) -> Reply {
        self.require_lead()?;
        let (mut closed, open): (Vec<_>, Vec<_>) =
            self.backlog.cards().await?.into_iter().partition(|card| card.status == CLOSED);
        closed.sort_by_key(|card| std::cmp::Reverse(card.closed_at));
        let listed = open.iter().chain(closed.iter().take(MAX_LISTED_CLOSED));
        let mut text = lines(listed, "The board is empty.");
        if closed.len() > MAX_LISTED_CLOSED {
            let _ = write!(text, "\n[and {} closed earlier]", closed.len() - MAX_LISTED_CLOSED);
        }
        Ok(Some(text))
    }

    async fn delete(self, Which { id }: Which) -> Reply {
        self.require_lead()?;
        self.backlog.delete(&self.actor(), &id).await?;
        Ok(Some(format!("Deleted {}.", id.trim())))
    }

    async fn ready(self, _: Nothing) -> Reply {
        let cards = self.backlog.cards().await?;
        Ok(Some(lines(cards.iter().filter(|card| card.ready), "No bead is ready.")))
    }

    async fn get(self, Which { id }: Which) -> Reply {
        let card = self.backlog.card(&id).await?;
        let (mut text, depends_on) = (line(&card), card.depends_on.join(", "));
        let parts = [
            ("", card.description.as_str()),
            ("Design: ", &card.design),
            ("Acceptance criteria: ", &card.acceptance_criteria),
            ("Notes: ", &card.notes),
            ("Depends on: ", &depends_on),
            ("This must pass before it is closed: ", card.check.as_deref().unwrap_or_default()),
            ("Closed: ", &card.close_reason),
        ];
        for (label, part) in parts.into_iter().filter(|(_, part)| !part.is_empty()) {
            let _ = write!(text, "\n{label}{part}");
        }
        Ok(Some(text))
    }

    async fn done(self, Done { id, reason }: Done) -> Reply {
        let (me, card) = (self.actor(), self.backlog.card(&id).await?);
        if card.status == CLOSED {
            return Ok(Some(format!("{} was closed already.", card.id)));
        }
        self.require_right_to_close(&card)?;
        unblocked(&card)?;
        // Work in a work tree must land, whatever has become of the card's metadata.
        let is_in_worktree = self.call.shadows && self.call.root.is_some();
        let is_for_harness = card.check.is_some() || card.is_on_autopilot() || is_in_worktree;
        if is_for_harness && !self.call.shadows {
            let why =
                "has a check or is on autopilot, so only Planck's agents or a person can close it";
            return Err(Fault::Conflict(format!("{} {why}.", card.id)));
        }
        // The orchestrator may close another's bead, which leaves the credit where it is.
        let works_on_it = self.holds(&card) && matches!(&*card.status, OPEN | IN_PROGRESS);
        if !self.leads() || card.ready && card.assignee.is_none() || works_on_it {
            self.backlog.claim(&me, &card, card.assignee.as_deref()).await?;
            let cost = if is_for_harness { 0.0 } else { self.call.task_cost };
            if !card.is_on_autopilot() {
                self.credit(&card, None, cost).await?;
            }
        }
        if is_for_harness {
            return Ok(None);
        }
        self.backlog.close(&me, &card, &reason.unwrap_or_default()).await?;
        Ok(Some(format!("Closed {}.", card.id)))
    }

    fn actor(&self) -> String {
        let Call { session, agent, .. } = &self.call;
        actor(session, if agent.is_empty() { OUTSIDER } else { agent })
    }

    /// Such a client was connected by the user, and leads its own work.
    fn is_outsider(&self) -> bool {
        self.call.agent.is_empty() || self.call.session.is_empty()
    }

    fn leads(&self) -> bool {
        self.call.leads || self.is_outsider()
    }

    fn require_lead(&self) -> Result<()> {
        let refusal = || Fault::Invalid("Only the orchestrator may use this tool. Ask it.".into());
        self.leads().then_some(()).ok_or_else(refusal)
    }

    /// An orchestrator names an agent by its id, or by its name in any case.
    fn holds(&self, card: &Card) -> bool {
        let mine = [self.actor(), actor(&self.call.session, &self.call.agent_id)];
        let is_mine =
            |holder: &String| mine.iter().any(|it| it.to_lowercase() == holder.to_lowercase());
        card.assignee.as_ref().is_some_and(is_mine)
    }

    fn require_right_to_close(&self, card: &Card) -> Result<()> {
        let Call { session, task, .. } = &self.call;
        let words = task.split(|c| !is_id_character(c));
        let is_named = words.map(|word| word.trim_matches(['.', '-', '_'])).any(|it| it == card.id);
        let lead = card.work.get("lead").and_then(Value::as_str).map(|name| actor(session, name));
        let is_free = card.assignee.is_none() || card.assignee == lead;
        if self.holds(card) || !card.is_on_autopilot() && (self.leads() || is_named && is_free) {
            return Ok(());
        }
        let whose = match &card.assignee {
            Some(holder) => format!("is held by {holder}"),
            None => "was not handed to you".to_owned(),
        };
        Err(Fault::Conflict(format!(
            "{} {whose}, so you cannot close it. Say so in your reply.",
            card.id
        )))
    }

    /// Notes on the card whose conversation it is: that of `assignee`, or else the caller's.
    async fn credit(&self, card: &Card, assignee: Option<&str>, cost: f64) -> Result<Card> {
        let mut work = card.work.clone();
        work.retain(|key, _| !["agent_id", "lead"].contains(&key.as_str()));
        if !self.is_outsider() {
            let Call { session, agent, agent_id, leads, .. } = &self.call;
            work.insert("session".into(), session.as_str().into());
            work.insert("agent".into(), assignee.unwrap_or(agent).into());
            work.extend(assignee.is_none().then(|| ("agent_id".into(), agent_id.as_str().into())));
            // What the orchestrator holds, it can still hand on in a task.
            work.extend(leads.then(|| ("lead".into(), agent.as_str().into())));
        }
        if cost > 0.0 {
            let before = work.get("cost").and_then(Value::as_f64).unwrap_or_default();
            work.insert("cost".into(), (before + cost).into());
        }
        let work = Some(work).filter(|work| *work != card.work);
        self.backlog.update(&self.actor(), &card.id, Edit { work, ..Edit::default() }).await
    }
}

fn line(card: &Card) -> String {
    let Card { id, priority, status, .. } = card;
    let holder = card.holder.as_ref().map(|name| format!(", {name}")).unwrap_or_default();
    let waits = match card.blocked_by.join(" ") {
        blockers if blockers.is_empty() => blockers,
        blockers => format!(", blocked by {blockers}"),
    };
    one_line(&format!("{id} [P{priority}, {status}{holder}{waits}] {}", card.title))
}

fn lines<'a>(cards: impl Iterator<Item = &'a Card>, if_none: &str) -> String {
    let text = cards.map(line).collect::<Vec<_>>().join("\n");
    if text.is_empty() { if_none.to_owned() } else { text }
}
