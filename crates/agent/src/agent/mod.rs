//! An agent: the task that owns one history and takes its turns.

mod answer;
mod ask;
mod clearance;
mod compact;
mod dispatch;
mod equip;
mod hooked;
mod kept;
mod progress;
mod summary;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::SystemTime;

use futures::FutureExt;
use tokio::sync::mpsc;

use self::answer::Unfinished;
use self::compact::Need;
use self::equip::Toolbox;
use self::progress::Progress;
use crate::history::History;
use crate::record::{Command, Entry};
use crate::spec::Kind;
use crate::team::{Cause, Effort, Ending, Link, Start};
use crate::{EventKind, ModelEntry, Resources, TeamError};

const MAX_ROUNDS: u32 = 1_000;
const MAX_SUBAGENT_ROUNDS: u32 = 30;

pub(crate) struct Agent {
    session: String,
    id: String,
    history: History,
    link: Link,
    effort: Effort,
    resources: Arc<dyn Resources>,
    progress: Progress,
    /// The last thing that it said in this turn.
    last_words: String,
    /// The work tree that this turn is in.
    root: Option<String>,
}

/// What holds for one turn.
struct Turn {
    start: Start,
    /// The one that `start` names, until a person chooses another or a fallback takes over.
    model: ModelEntry,
    tools: Toolbox,
    began: SystemTime,
    /// It started with a new context, whose prefix is up to date.
    began_context: bool,
    unfinished: Unfinished,
}

impl Turn {
    async fn window(&self) -> Result<u64, Halt> {
        self.window_of(&self.model).await
    }

    async fn window_of(&self, entry: &ModelEntry) -> Result<u64, Halt> {
        let window = self.start.cancel.run_until_cancelled(entry.model.context_window()).await;
        window.ok_or(Halt::Interrupted)
    }
}

/// Why a turn ends early.
enum Halt {
    Failed(String),
    Interrupted,
}

impl From<TeamError> for Halt {
    fn from(error: TeamError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Agent {
    pub fn new(
        session: &str,
        id: &str,
        history: History,
        link: Link,
        resources: Arc<dyn Resources>,
    ) -> Self {
        let (session, id) = (session.to_owned(), id.to_owned());
        Self {
            session,
            id,
            history,
            effort: link.begin_effort(),
            link,
            resources,
            progress: Progress::default(),
            last_words: String::new(),
            root: None,
        }
    }

    /// Takes the turns that it is given. A panic ends one turn, never the agent.
    pub async fn serve(mut self, mut starts: mpsc::Receiver<Start>) {
        while let Some(start) = self.effort.aside(starts.recv()).await {
            let reported = start.command.is_none().then(|| start.spec.clone());
            let ending = match AssertUnwindSafe(self.take_turn(start)).catch_unwind().await {
                Ok(Ok(())) => Ending::Done,
                Ok(Err(Halt::Interrupted)) => Ending::Interrupted,
                Ok(Err(Halt::Failed(reason))) => Ending::Failed(reason),
                Err(_) => Ending::Failed("the turn crashed; the log says where".to_owned()),
            };
            let closed = self.close_open_calls().await;
            if let Some(spec) = reported {
                // The panic has been printed, and is the host's: it must not end the agent.
                let _ = catch_unwind(AssertUnwindSafe(|| self.report_turn(&spec, &ending)));
            }
            let (id, last_words) = (self.id.clone(), std::mem::take(&mut self.last_words));
            let tokens = self.history.size();
            let ended = self.link.tell(move |team| team.end_turn(&id, ending, last_words, tokens));
            if closed.is_err() || ended.await.is_err() {
                return;
            }
        }
    }

    async fn take_turn(&mut self, mut start: Start) -> Result<(), Halt> {
        if start.cause != Cause::News {
            self.progress = Progress::default();
        }
        self.root = start.root.take();
        self.history.begin_turn();
        self.hear(std::mem::take(&mut start.entries));
        if let Some(command) = start.command.take() {
            self.last_words = self.obey(command, start).await?;
            return Ok(());
        }
        let mut turn = self.equip(start).await?;
        if turn.start.cause == Cause::Restart {
            self.recover_answer(&mut turn);
            self.recover_open_calls(&turn).await?;
        } else {
            self.catch_up(&turn).await?;
        }
        self.run_turn(&mut turn).await
    }

    async fn run_turn(&mut self, turn: &mut Turn) -> Result<(), Halt> {
        let limit =
            if turn.start.spec.kind == Kind::Subagent { MAX_SUBAGENT_ROUNDS } else { MAX_ROUNDS };
        for _ in 0..limit {
            self.admit_queued_input(turn).await?;
            if self.history.final_reply().is_some() {
                return Ok(());
            }
            self.pause(turn).await?;
            self.check_progress().await?;
            self.compact_if_full(turn).await?;
            self.ask_model(turn).await?;
            self.run_open_calls(turn).await?;
        }
        let unfinished =
            Halt::Failed(format!("stopped at the limit of {limit} rounds in one turn"));
        self.history.final_reply().map(drop).ok_or(unfinished)
    }

    /// Finishes what the coordinator began, and gives the words to end the turn with.
    async fn obey(&mut self, command: Command, start: Start) -> Result<String, Halt> {
        Ok(match command {
            Command::Clear => "The context was cleared.".to_owned(),
            Command::Show(text) => text,
            Command::Compact(focus) => {
                let turn = self.equip(start).await?;
                if self.compact(&turn, Need::Asked(&focus)).await? {
                    return Ok("The context was compacted.".to_owned());
                }
                let text = "There is nothing to compact.".to_owned();
                self.record(Entry::Shown { text: text.clone() }).await.map(|()| text)?
            }
        })
    }

    async fn admit_queued_input(&mut self, turn: &mut Turn) -> Result<(), Halt> {
        let (id, finished) = (self.id.clone(), self.history.final_reply().is_some());
        let (entries, model) = self.link.ask(move |team| team.admit(&id, finished)).await?;
        self.hear(entries);
        if turn.start.cancel.is_cancelled() {
            return Err(Halt::Interrupted);
        }
        if model != turn.start.spec.model {
            let entry = self.resources.model(&model).map_err(Halt::Failed)?;
            turn.start.spec.model = model;
            self.switch_model(turn, entry).await?;
        }
        Ok(())
    }

    async fn pause(&self, turn: &Turn) -> Result<(), Halt> {
        self.effort.pause(&turn.start.cancel).await;
        if turn.start.cancel.is_cancelled() { Err(Halt::Interrupted) } else { Ok(()) }
    }

    async fn check_budget(&self) -> Result<(), Halt> {
        self.link.check_budget().await.map_err(Halt::Failed)
    }

    /// Takes in entries that the coordinator has stored.
    fn hear(&mut self, entries: Vec<Entry>) {
        for entry in entries {
            self.progress.hear(&entry);
            self.history.apply(entry);
        }
    }

    async fn record(&mut self, entry: Entry) -> Result<(), TeamError> {
        self.record_all(vec![entry]).await
    }

    /// The log first, with all of them or none, and then the history.
    async fn record_all(&mut self, entries: Vec<Entry>) -> Result<(), TeamError> {
        let (id, stored) = (self.id.clone(), entries.clone());
        self.link
            .ask(move |team| stored.into_iter().for_each(|entry| team.enter(&id, entry)))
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
