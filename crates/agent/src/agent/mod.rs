//! Planck's own agent: the [`Worker`] that owns one history, asks a model and runs its tool calls.

mod answer;
mod ask;
mod compact;
mod dispatch;
mod granted;
mod hooks;
mod instructions;
mod omissions;
mod outage;
mod permissions;
mod progress;
mod setup;
mod summary;
mod verbatim;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use futures::FutureExt;

use self::answer::Unfinished;
use self::compact::SummaryReason;
use self::granted::GrantedTools;
use self::progress::Progress;
use crate::history::History;
use crate::record::{Command, Entry};
use crate::spec::AgentKind;
use crate::team::{Link, ShutdownGuard};
use crate::worker::Ending;
use crate::{EventKind, ModelEntry, Resources, TeamError, TurnCause, TurnEnd, TurnStart, Worker};

const MAX_ROUNDS: u32 = 1_000;
const MAX_SUBAGENT_ROUNDS: u32 = 30;

pub(crate) struct Agent {
    id: String,
    history: History,
    link: Link,
    guard: ShutdownGuard,
    resources: Arc<dyn Resources>,
    progress: Progress,
    /// The last thing that it said in this turn.
    final_text: String,
    /// The instructions that came with the results of the last round.
    due_instructions: Vec<String>,
}

/// The state of one turn.
struct Turn {
    start: TurnStart,
    /// The model that `start` names, until a person chooses another or a fallback takes over.
    model: ModelEntry,
    tools: GrantedTools,
    began: SystemTime,
    /// Whether the turn started a new context, whose system prompt is therefore up to date.
    began_context: bool,
    unfinished: Unfinished,
}

impl Turn {
    async fn window(&self) -> Result<u64, TurnError> {
        self.window_of(&self.model).await
    }

    async fn window_of(&self, entry: &ModelEntry) -> Result<u64, TurnError> {
        let window = self.start.cancel.run_until_cancelled(entry.model.context_window()).await;
        window.ok_or(TurnError::Interrupted)
    }
}

/// Why a turn ends early.
enum TurnError {
    Failed(String),
    Interrupted,
}

impl From<TeamError> for TurnError {
    fn from(error: TeamError) -> Self {
        Self::Failed(error.to_string())
    }
}

#[async_trait]
impl Worker for Agent {
    /// A panic ends this turn, never the agent.
    async fn take_turn(&mut self, start: TurnStart) -> TurnEnd {
        let for_hooks = start.command.is_none().then(|| (start.caller.clone(), start.spec.clone()));
        let mut ending = match AssertUnwindSafe(self.try_turn(start)).catch_unwind().await {
            Ok(Ok(())) => Ending::Done,
            Ok(Err(TurnError::Interrupted)) => Ending::Interrupted,
            Ok(Err(TurnError::Failed(reason))) => Ending::Failed(reason),
            Err(_) => Ending::Failed(Ending::CRASHED.to_owned()),
        };
        if let Err(stopped) = self.close_open_calls().await {
            ending = Ending::Failed(stopped.to_string());
        }
        if let Some((caller, spec)) = for_hooks {
            // A panic in the host's hook has been printed, and must not end the agent.
            let _ =
                catch_unwind(AssertUnwindSafe(|| self.run_turn_end_hook(&caller, &spec, &ending)));
        }
        let final_text = std::mem::take(&mut self.final_text);
        TurnEnd { ending, final_text, context_tokens: Some(self.history.size()) }
    }
}

impl Agent {
    pub fn new(
        id: &str,
        history: History,
        link: Link,
        guard: ShutdownGuard,
        resources: Arc<dyn Resources>,
    ) -> Self {
        Self {
            id: id.to_owned(),
            history,
            link,
            guard,
            resources,
            progress: Progress::default(),
            final_text: String::new(),
            due_instructions: Vec::new(),
        }
    }

    async fn try_turn(&mut self, mut start: TurnStart) -> Result<(), TurnError> {
        if start.cause != TurnCause::FollowUp {
            self.progress = Progress::default();
        }
        self.history.begin_turn();
        self.due_instructions.clear();
        self.apply_stored(std::mem::take(&mut start.entries));
        if let Some(command) = start.command.take() {
            self.final_text = self.run_command(command, start).await?;
            return Ok(());
        }
        let mut turn = self.prepare_turn(start).await?;
        if turn.start.cause == TurnCause::Restart {
            self.recover_answer(&mut turn);
            self.recover_open_calls(&turn).await?;
        } else {
            self.append_updates(&turn).await?;
        }
        self.run_turn(&mut turn).await
    }

    async fn run_turn(&mut self, turn: &mut Turn) -> Result<(), TurnError> {
        let limit = if turn.start.spec.kind == AgentKind::Subagent {
            MAX_SUBAGENT_ROUNDS
        } else {
            MAX_ROUNDS
        };
        let limit = turn.start.spec.max_rounds.map_or(limit, |own| own.min(limit));
        for _ in 0..limit {
            self.admit_queued_input(turn).await?;
            if self.history.final_reply().is_some() {
                return Ok(());
            }
            self.pause_if_winding_down(turn).await?;
            self.check_progress().await?;
            self.refresh_tools(turn).await?;
            self.compact_if_full(turn, &mut Default::default()).await?;
            self.append_due_instructions(turn).await?;
            self.ask_model(turn).await?;
            self.run_open_calls(turn).await?;
        }
        let unfinished =
            TurnError::Failed(format!("stopped at the limit of {limit} rounds in one turn"));
        self.history.final_reply().map(drop).ok_or(unfinished)
    }

    /// Runs the agent's part of a command, and returns the turn's final text.
    async fn run_command(
        &mut self,
        command: Command,
        start: TurnStart,
    ) -> Result<String, TurnError> {
        Ok(match command {
            Command::Clear => "The context was cleared.".to_owned(),
            Command::Show(text) => text,
            Command::Compact(focus) => {
                let turn = self.prepare_turn(start).await?;
                if self.compact(&turn, SummaryReason::Asked(&focus)).await? {
                    return Ok("The context was compacted.".to_owned());
                }
                let text = "There is nothing to compact.".to_owned();
                self.record(Entry::Shown { text: text.clone() }).await.map(|()| text)?
            }
        })
    }

    async fn admit_queued_input(&mut self, turn: &mut Turn) -> Result<(), TurnError> {
        let (id, finished) = (self.id.clone(), self.history.final_reply().is_some());
        let (entries, model) = self.link.ask(move |team| team.admit(&id, finished)).await?;
        self.apply_stored(entries);
        if turn.start.cancel.is_cancelled() {
            return Err(TurnError::Interrupted);
        }
        if model != turn.start.spec.model {
            let entry = self.resources.model(&model).map_err(TurnError::Failed)?;
            turn.start.spec.model = model;
            self.switch_model(turn, entry).await?;
        }
        Ok(())
    }

    async fn pause_if_winding_down(&self, turn: &Turn) -> Result<(), TurnError> {
        self.guard.pause_if_winding_down(&turn.start.cancel).await;
        if turn.start.cancel.is_cancelled() { Err(TurnError::Interrupted) } else { Ok(()) }
    }

    async fn check_budget(&self) -> Result<(), TurnError> {
        self.link.check_budget(&self.id).await.map_err(TurnError::Failed)
    }

    /// Applies entries that the coordinator has already stored.
    fn apply_stored(&mut self, entries: Vec<Entry>) {
        for entry in entries {
            self.progress.note_input(&entry);
            self.history.apply(entry);
        }
    }

    async fn record(&mut self, entry: Entry) -> Result<(), TeamError> {
        self.record_all(vec![entry]).await
    }

    /// Stores the entries in one write, and then applies them to the history.
    async fn record_all(&mut self, entries: Vec<Entry>) -> Result<(), TeamError> {
        let (id, stored) = (self.id.clone(), entries.clone());
        self.link
            .ask(move |team| stored.into_iter().for_each(|entry| team.record_entry(&id, entry)))
            .await?;
        entries.into_iter().for_each(|entry| self.history.apply(entry));
        Ok(())
    }

    async fn emit(&self, kind: EventKind) -> Result<(), TeamError> {
        let id = self.id.clone();
        self.link.tell(move |team| team.emit(&id, kind)).await
    }

    async fn notify(&self, text: impl Into<String>) -> Result<(), TeamError> {
        self.emit(EventKind::Notice { text: text.into() }).await
    }
}
