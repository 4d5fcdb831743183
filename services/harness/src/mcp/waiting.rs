//! `wait_for_result`. It keeps no state between calls and reads everything from the store, so a
//! call from any client or process can continue where another gave up.

use std::time::Duration;

use planck_headless::agent::{Event, EventKind, TeamState, TurnOutcome};
use planck_headless::{Error, Events, Session};
use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::server::Server;
use super::tools::Wait;

/// Under the minute after which many clients give up.
const DEFAULT_SECONDS: u32 = 40;
const MAX_SECONDS: u32 = 3_600;
/// Progress is sent this often, which resets the client's timeout and detects a dead process.
const HEARTBEAT: Duration = Duration::from_secs(10);

struct Progress<'a> {
    context: &'a RequestContext<RoleServer>,
    steps: u32,
}

impl Server {
    pub(super) async fn wait(
        &self,
        wait: Wait,
        context: &RequestContext<RoleServer>,
    ) -> Result<Value, Error> {
        let session = self.planck.session(&wait.session_id).await?;
        let events = session.events(None).await?;
        if !session.state().await?.busy {
            session.carry_on().await?;
        }
        let seconds = wait.seconds.unwrap_or(DEFAULT_SECONDS).min(MAX_SECONDS);
        let progress = Progress { context, steps: 0 };
        tokio::select! {
            followed = follow(&session, events, wait.past_approvals, progress) => followed?,
            () = sleep(Duration::from_secs(seconds.into())) => {}
            () = context.ct.cancelled() => {}
            () = self.cancel_waits.cancelled() => {}
        }
        self.report(&session, &session.state().await?).await
    }

    /// The session's status, and what the caller should do next.
    pub(super) async fn report(
        &self,
        session: &Session,
        state: &TeamState,
    ) -> Result<Value, Error> {
        let mut report = json!({"session_id": session.id()});
        let details = if state.busy {
            self.busy_status(session, state)
        } else {
            idle_status(session).await?
        };
        for (name, value) in details.as_object().into_iter().flatten() {
            report[name] = value.clone();
        }
        report["cost_usd"] = state.cost.into();
        if self.planck.usage_reports().has_unpriced(state) {
            report["unpriced"] = true.into();
        }
        if state.is_cost_estimated() {
            report["estimated"] = true.into();
        }
        if !state.queued.is_empty() {
            report["queued_prompts"] = state.queued.len().into();
        }
        Ok(report)
    }

    fn busy_status(&self, session: &Session, state: &TeamState) -> Value {
        if let Some(open) = state.questions.first() {
            return json!({
                "status": "question",
                "agent": name_of(state, &open.agent_id),
                "question": open.question,
                "options": open.options,
                "next": "Answer with send_prompt.",
            });
        }
        if let Some(open) = state.approvals.first() {
            let page = self.page.as_ref().map(|page| format!("{page}sessions/{}", session.id()));
            return json!({
                "status": "approval",
                "agent": name_of(state, &open.agent_id),
                "tool": open.name,
                "reason": open.reason,
                "page": page,
                "next": "Ask your user to decide in Planck, then wait with past_approvals.",
            });
        }
        let next = match self.cancel_waits.is_cancelled() {
            true => {
                "Planck is shutting down. Call wait_for_result when it is back, and the work goes on."
            }
            false => "Call wait_for_result again.",
        };
        json!({"status": "working", "next": next})
    }
}

async fn idle_status(session: &Session) -> Result<Value, Error> {
    if session.is_unfinished().await? {
        let next = "The process that worked in it has stopped. Call wait_for_result to go on.";
        return Ok(json!({"status": "working", "next": next}));
    }
    let Some(end) = session.conclusion().await? else { return Ok(json!({"status": "idle"})) };
    Ok(match end.outcome {
        TurnOutcome::Failed => {
            json!({"status": end.outcome, "answer": end.answer, "error": end.error})
        }
        _ => json!({"status": end.outcome, "answer": end.answer}),
    })
}

/// Sends progress until the team is idle, or waits for an answer or an approval.
async fn follow(
    session: &Session,
    mut events: Events,
    past_approvals: bool,
    mut progress: Progress<'_>,
) -> Result<(), Error> {
    loop {
        let state = session.state().await?;
        let awaits_approval = !past_approvals && !state.approvals.is_empty();
        if !state.busy || !state.questions.is_empty() || awaits_approval {
            return Ok(());
        }
        progress.notify(format!("working; ${:.4} so far", state.cost)).await;
        let deadline = Instant::now() + HEARTBEAT;
        while let Ok(event) = timeout_at(deadline, events.next()).await {
            let erased = || Error::NotFound("the session has been erased".to_owned());
            let Event { kind, agent_id, .. } = event?.ok_or_else(erased)?;
            let action = match kind {
                EventKind::Idle { .. }
                | EventKind::Question { .. }
                | EventKind::Approval { .. }
                | EventKind::WorkerSpawned { .. } => break,
                EventKind::TurnStart { .. } => "starts".to_owned(),
                EventKind::ToolStart { name, .. } => format!("calls {name:.64}"),
                EventKind::Retry { reason, .. } => format!("tries again: {reason:.200}"),
                _ => continue,
            };
            progress.notify(format!("{} {action}", name_of(&state, &agent_id))).await;
        }
    }
}

impl Progress<'_> {
    async fn notify(&mut self, message: String) {
        let Some(token) = self.context.meta.get_progress_token() else { return };
        self.steps += 1;
        let notice = ProgressNotificationParam::new(token, self.steps.into()).with_message(message);
        // A client that has gone can ask again.
        let _ = self.context.peer.notify_progress(notice).await;
    }
}

fn name_of<'a>(state: &'a TeamState, id: &str) -> &'a str {
    let mut agents = state.agents.iter().chain(&state.departed);
    agents.find(|agent| agent.id == id).map_or("an agent", |agent| &agent.name)
}
