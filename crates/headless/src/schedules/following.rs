//! Sees a run through: gives its session the prompt, and reads from its events how it stands.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use planck_agent::{BeadOutcome, Event, EventKind, TurnOutcome};
use tokio::time::timeout;

use super::{RunStatus, ScheduleRun, webhook};
use crate::planck::Core;
use crate::store::Orders;
use crate::{Error, Prompt, Session, lock, sha256_hex};

/// After so long with no event, it looks whether the session's process has died.
const SILENCE: Duration = Duration::from_secs(30);
const MAX_SUMMARY_CHARS: usize = 2_000;

struct Follower<'a> {
    core: &'a Arc<Core>,
    run: &'a ScheduleRun,
    session: Session,
}

/// What the events so far add up to.
#[derive(Default)]
struct Story {
    has_begun: bool,
    /// The lead's last turn, with its answer or its error.
    turn: Option<TurnOutcome>,
    words: String,
    /// Autopilot's report, and whether it is complete.
    report: Option<(String, bool)>,
    titles: HashMap<String, String>,
}

/// Does nothing while another task or process follows it.
pub(super) fn follow(core: &Arc<Core>, run: &ScheduleRun) {
    if !lock(&core.scheduler.followed).insert(run.id.clone()) {
        return;
    }
    let (owner, core, run) = (core, core.clone(), run.clone());
    owner.scheduler.in_background(async move {
        let name = format!("schedule-{}", &sha256_hex(run.schedule.as_bytes())[..16]);
        let followed = async {
            let Some(held) = core.database.try_lock(&name).await? else { return Ok(false) };
            tokio::select! {
                seen = see_through(&core, run.clone()) => seen.map(|()| true),
                () = held.lost() => Ok(false),
            }
        };
        let followed = followed.await;
        lock(&core.scheduler.followed).remove(&run.id);
        match followed {
            // The next run may have found the lock still held.
            Ok(true) => core.scheduler.changed.notify_one(),
            Ok(false) => {}
            Err(error) => tracing::error!(schedule = run.schedule, "cannot follow a run: {error}"),
        }
    });
}

async fn see_through(core: &Arc<Core>, mut run: ScheduleRun) -> Result<(), Error> {
    let Some(orders) = core.database.orders(&run.id).await? else { return Ok(()) };
    run.status = orders.fate;
    if let Some(id) = &run.session {
        let follower = Follower { core, run: &run, session: Session::open(core, id).await? };
        let ending = tokio::select! {
            ending = follower.watch() => ending?,
            Err(error) = follower.launch(&orders) => (RunStatus::Failed, error.to_string()),
        };
        // Erasing its session erases a run.
        let Some(Orders { fate, budget, .. }) = core.database.orders(&run.id).await? else {
            return Ok(());
        };
        let cost = follower.session.state().await?.cost;
        let status = match ending.0 {
            RunStatus::Stopped | RunStatus::Incomplete if fate == RunStatus::Unanswered => fate,
            RunStatus::Failed | RunStatus::Incomplete if budget.is_some_and(|it| cost >= it) => {
                RunStatus::OverBudget
            }
            status => status,
        };
        (run.status, run.summary, run.cost) = (status, ending.1, cost);
    }
    run.summary = webhook::cut(core.mask(&run.summary).trim(), MAX_SUMMARY_CHARS);
    // First, so that no crash leaves an end untold.
    webhook::tell_of_end(core, &run).await?;
    core.database.end_run(&run).await?;
    let (schedule, session, status) = (&run.schedule, run.session.as_deref(), run.status.id());
    tracing::info!(schedule, session, status, "a scheduled run has ended");
    webhook::deliver_soon(core);
    Ok(())
}

impl Follower<'_> {
    /// Fails only if the run will never begin.
    async fn launch(&self, orders: &Orders) -> Result<(), Error> {
        let (session, prompt) = (&self.session, orders.prompt.as_deref());
        let launched = if self.begins_after(0).await? {
            session.resume().await
        } else if orders.autopilot {
            session.run_autopilot(prompt, |_| {}).await.map(drop)
        } else {
            // A process that has lost its lock may be sending it too.
            let key = Some(self.run.id.clone());
            session.send(&Prompt { key, ..Prompt::new(prompt.unwrap_or_default()) }).await.map(drop)
        };
        match launched {
            Err(error) if !self.begins_after(0).await? => Err(error),
            _ => Ok(()),
        }
    }

    /// Whether work has been started since the event `seen`.
    async fn begins_after(&self, seen: u64) -> Result<bool, Error> {
        let latest = self.session.events(None).await?.position();
        let mut events = self.session.events(Some(seen)).await?;
        while events.position() < latest
            && let Some(event) = events.next().await?
        {
            if begins(&event) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Reads from the session's first event, so that a takeover misses none.
    async fn watch(&self) -> Result<(RunStatus, String), Error> {
        let lead = self.session.state().await?.lead().map(|lead| lead.id.clone());
        let (mut events, mut story) = (self.session.events(Some(0)).await?, Story::default());
        loop {
            let is_at_rest = match timeout(SILENCE, events.next()).await {
                Ok(event) => {
                    let Some(event) = event? else { return Ok(story.ending()) };
                    story.add(&event, lead.as_ref() == Some(&event.agent_id));
                    self.note_needs(&event, &story).await?;
                    matches!(event.kind, EventKind::Idle { .. })
                }
                Err(_) if story.has_begun && !self.session.state().await?.busy => {
                    match self.session.resume().await {
                        Ok(()) => true,
                        // These may pass.
                        Err(Error::InUse(_) | Error::Storage(_)) => false,
                        Err(error) => return Ok((RunStatus::Failed, error.to_string())),
                    }
                }
                Err(_) => false,
            };
            if is_at_rest && self.is_over(events.position()).await? {
                return Ok(story.ending());
            }
        }
    }

    /// The end of a background command would wake the team outside any run, so those are killed.
    async fn is_over(&self, read: u64) -> Result<bool, Error> {
        self.session.stop_jobs().await;
        let is_busy = self.session.state().await?.busy;
        Ok(!is_busy && !self.begins_after(read).await?)
    }

    async fn note_needs(&self, event: &Event, story: &Story) -> Result<(), Error> {
        let need = match &event.kind {
            EventKind::Question { question, .. } => Some(("question", question.clone())),
            // Its arguments may hold what the receiver is not to have.
            EventKind::Approval { name, .. } => Some(("approval", format!("May it use `{name}`?"))),
            EventKind::BeadReleased { bead, outcome: BeadOutcome::NeedsPerson, .. } => {
                let title = story.titles.get(bead).map_or("", String::as_str);
                Some(("blocked_card", format!("{bead} is blocked: {title}")))
            }
            EventKind::QuestionClosed { .. } | EventKind::ApprovalClosed { .. } => None,
            _ => return Ok(()),
        };
        let state = self.session.state().await?;
        let waits = !state.questions.is_empty() || !state.approvals.is_empty();
        self.core.database.set_waiting(&self.run.id, waits).await?;
        if let Some((need, detail)) = need {
            webhook::tell_of_need(self.core, self.run, event.id, need, &detail).await?;
            webhook::deliver_soon(self.core);
        }
        Ok(())
    }
}

fn begins(event: &Event) -> bool {
    use EventKind::{Autopilot, MessageQueued, TurnStart};
    matches!(event.kind, TurnStart { .. } | MessageQueued { .. } | Autopilot { .. })
}

impl Story {
    fn add(&mut self, event: &Event, is_of_lead: bool) {
        self.has_begun |= begins(event);
        match &event.kind {
            EventKind::BeadAssigned { bead, title, .. } => {
                self.titles.insert(bead.clone(), title.clone());
            }
            EventKind::AutopilotStopped { report, complete, .. } => {
                self.report = Some((report.clone(), *complete))
            }
            EventKind::Error { reason, .. } if is_of_lead => self.words.clone_from(reason),
            EventKind::TurnEnd { outcome, text, .. } if is_of_lead => {
                self.turn = Some(*outcome);
                if *outcome != TurnOutcome::Failed && !text.is_empty() {
                    self.words.clone_from(text);
                }
            }
            _ => {}
        }
    }

    fn ending(self) -> (RunStatus, String) {
        match (self.turn, self.report) {
            (Some(TurnOutcome::Failed), _) => (RunStatus::Failed, self.words),
            (Some(TurnOutcome::Interrupted), _) | (None, None) => (RunStatus::Stopped, self.words),
            (_, Some((report, true))) => (RunStatus::Done, report),
            (_, Some((report, false))) => (RunStatus::Incomplete, report),
            (_, None) => (RunStatus::Done, self.words),
        }
    }
}
