//! Sends a run's prompt to its session, follows the run to its end, and derives its status from the
//! events.

use std::sync::Arc;
use std::time::Duration;

use planck_agent::{Event, EventKind, RunSummary, TurnOutcome};
use planck_config::{Error, WebhookEvent, lock, sha256_hex};
use planck_store::{RunParams, RunStatus, ScheduleRun};
use serde_json::json;
use tokio::time::timeout;

use super::Schedules;
use crate::notifications::{Message, without_output};
use crate::session::{Prompt, Session};
use crate::text::truncate;

/// After this long with no event, check whether the session's process has died.
const LIVENESS_INTERVAL: Duration = Duration::from_secs(30);
const MAX_SUMMARY_CHARS: usize = 2_000;

struct Follower<'a> {
    schedules: &'a Arc<Schedules>,
    run: &'a ScheduleRun,
    session: Session,
}

/// What the events so far add up to.
#[derive(Default)]
struct RunProgress {
    has_begun: bool,
    /// The lead's last turn, with its answer or its error.
    turn: Option<TurnOutcome>,
    words: String,
    /// Autopilot's report, whether it is complete, and its figures.
    report: Option<(String, bool, Option<RunSummary>)>,
}

struct Ending {
    status: RunStatus,
    /// The lead's answer, an error, or autopilot's report.
    words: String,
    /// Set if `words` is autopilot's report.
    autopilot: Option<RunSummary>,
}

impl Ending {
    fn failed(error: &Error) -> Self {
        Self { status: RunStatus::Failed, words: error.to_string(), autopilot: None }
    }
}

/// Sends the prompt, unless the run has already begun, and follows the run in the background.
/// Does nothing while another task or process follows the run.
pub(super) fn prompt_and_follow(schedules: &Arc<Schedules>, run: &ScheduleRun) {
    if !lock(&schedules.followed).insert(run.id.clone()) {
        return;
    }
    let owner = schedules;
    let schedules = schedules.clone();
    let run = run.clone();
    owner.in_background(async move {
        let name = format!("schedule-{}", &sha256_hex(run.schedule.as_bytes())[..16]);
        let followed = async {
            let Some(held) = schedules.database.try_lock(&name).await? else { return Ok(false) };
            tokio::select! {
                seen = run_to_completion(&schedules, run.clone()) => seen.map(|()| true),
                () = held.lost() => Ok(false),
            }
        };
        let followed = followed.await;
        lock(&schedules.followed).remove(&run.id);
        match followed {
            // Wake the scheduler, as the next run may have found the lock still held.
            Ok(true) => schedules.changed.notify_one(),
            Ok(false) => {}
            Err(error) => tracing::error!(schedule = run.schedule, "cannot follow a run: {error}"),
        }
    });
}

async fn run_to_completion(schedules: &Arc<Schedules>, mut run: ScheduleRun) -> Result<(), Error> {
    let Some(run_params) = schedules.database.run_params(&run.id).await? else { return Ok(()) };
    run.status = run_params.decided_status;
    let mut autopilot = None;
    if let Some(id) = &run.session {
        let follower = Follower {
            schedules,
            run: &run,
            session: schedules.session_of(&run.schedule, id).await?,
        };
        let ending = tokio::select! {
            ending = follower.watch() => ending?,
            Err(error) = follower.launch(&run_params) => Ending::failed(&error),
        };
        // Erasing its session erases a run.
        let Some(RunParams { decided_status, budget, .. }) =
            schedules.database.run_params(&run.id).await?
        else {
            return Ok(());
        };
        let cost = follower.session.state().await?.cost;
        let status = match ending.status {
            RunStatus::Stopped | RunStatus::Incomplete
                if decided_status == RunStatus::Unanswered =>
            {
                decided_status
            }
            RunStatus::Failed | RunStatus::Incomplete if budget.is_some_and(|it| cost >= it) => {
                RunStatus::OverBudget
            }
            status => status,
        };
        (run.status, run.summary, run.cost) = (status, ending.words, cost);
        autopilot = ending.autopilot;
    }
    run.summary = truncate(schedules.project.mask(&run.summary).trim(), MAX_SUMMARY_CHARS);
    let detail = match &autopilot {
        Some(summary) => schedules.notifications.stop_in_words(summary).await,
        None if run_params.autopilot => without_output(&run.summary).to_owned(),
        None => run.summary.clone(),
    };
    // Queue the message first, so that a crash cannot end a run without one.
    schedules.notifications.post(end_message(&run, detail, run_params.autopilot)).await?;
    schedules.database.end_run(&run).await?;
    let schedule = &run.schedule;
    let session = run.session.as_deref();
    let status = run.status.id();
    tracing::info!(schedule, session, status, "a scheduled run has ended");
    Ok(())
}

fn end_message(run: &ScheduleRun, detail: String, is_autopilot: bool) -> Message {
    let is_done = run.status == RunStatus::Done;
    let event = if is_done { WebhookEvent::RunDone } else { WebhookEvent::RunFailed };
    let title = format!("{} {}", run.schedule, run.status.in_words());
    let path = match &run.session {
        None => vec!["settings".to_owned(), "schedules".to_owned()],
        // The inbox has its report, and the work to review.
        Some(_) if is_autopilot => Vec::new(),
        Some(id) => vec!["sessions".to_owned(), id.clone()],
    };
    Message {
        detail,
        path,
        session: run.session.clone(),
        run: Some(run.clone()),
        fields: json!({"status": run.status.id(), "cost": run.cost}),
        ..Message::new(format!("{}-end", run.id), event, title)
    }
}

impl Follower<'_> {
    /// Fails only if the run will never begin.
    async fn launch(&self, run_params: &RunParams) -> Result<(), Error> {
        let (session, prompt) = (&self.session, run_params.prompt.as_deref());
        let launched = if self.begins_after(0).await? {
            session.resume().await
        } else if run_params.autopilot {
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
    async fn watch(&self) -> Result<Ending, Error> {
        let lead = self.session.state().await?.lead().map(|lead| lead.id.clone());
        let mut events = self.session.events(Some(0)).await?;
        let mut progress = RunProgress::default();
        loop {
            let is_at_rest = match timeout(LIVENESS_INTERVAL, events.next()).await {
                Ok(event) => {
                    let Some(event) = event? else { return Ok(progress.ending()) };
                    progress.add(&event, lead.as_ref() == Some(&event.agent_id));
                    self.note_waiting(&event).await?;
                    matches!(event.kind, EventKind::Idle { .. })
                }
                Err(_) if progress.has_begun && !self.session.state().await?.busy => {
                    match self.session.resume().await {
                        Ok(()) => true,
                        // These errors may be temporary.
                        Err(Error::InUse(_) | Error::Storage(_) | Error::ShuttingDown) => false,
                        Err(error) => return Ok(Ending::failed(&error)),
                    }
                }
                Err(_) => false,
            };
            if is_at_rest && self.is_over(events.position()).await? {
                return Ok(progress.ending());
            }
        }
    }

    /// The end of a background command would wake the team outside any run, so those are killed.
    async fn is_over(&self, read: u64) -> Result<bool, Error> {
        self.session.stop_background_work().await;
        let is_busy = self.session.state().await?.busy;
        Ok(!is_busy && !self.begins_after(read).await?)
    }

    async fn note_waiting(&self, event: &Event) -> Result<(), Error> {
        use EventKind::{Approval, ApprovalClosed, Question, QuestionClosed};
        match event.kind {
            Question { .. } | Approval { .. } => {
                let (schedule, session) = (&self.run.schedule, self.session.id());
                tracing::info!(schedule, session, "a run needs a person");
            }
            QuestionClosed { .. } | ApprovalClosed { .. } => {}
            _ => return Ok(()),
        }
        let state = self.session.state().await?;
        let waits = !state.questions.is_empty() || !state.approvals.is_empty();
        self.schedules.database.set_waiting(&self.run.id, waits).await
    }
}

fn begins(event: &Event) -> bool {
    use EventKind::{Autopilot, MessageQueued, TurnStart};
    matches!(event.kind, TurnStart { .. } | MessageQueued { .. } | Autopilot { .. })
}

impl RunProgress {
    fn add(&mut self, event: &Event, is_of_lead: bool) {
        self.has_begun |= begins(event);
        match &event.kind {
            EventKind::AutopilotStopped { report, complete, summary, .. } => {
                self.report = Some((report.clone(), *complete, summary.clone()))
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

    fn ending(self) -> Ending {
        let (status, words, autopilot) = match (self.turn, self.report) {
            (Some(TurnOutcome::Failed), _) => (RunStatus::Failed, self.words, None),
            (Some(TurnOutcome::Interrupted), _) | (None, None) => {
                (RunStatus::Stopped, self.words, None)
            }
            (_, Some((report, true, summary))) => (RunStatus::Done, report, summary),
            (_, Some((report, false, summary))) => (RunStatus::Incomplete, report, summary),
            (_, None) => (RunStatus::Done, self.words, None),
        };
        Ending { status, words, autopilot }
    }
}
