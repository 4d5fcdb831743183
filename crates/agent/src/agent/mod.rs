//! An agent: the task that owns one history and takes its turns.

mod ask;
mod compact;
mod dispatch;
mod equip;
mod progress;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::equip::Toolbox;
use self::progress::Progress;
use crate::history::History;
use crate::record::Entry;
use crate::team::{Ending, Link, Start};
use crate::{Caller, EventKind, ModelEntry, Resources, TeamError};

const MAX_ROUNDS: u32 = 1_000;

pub(crate) struct Agent {
    session: String,
    id: String,
    history: History,
    link: Link,
    resources: Arc<dyn Resources>,
    progress: Progress,
    /// The last thing that it said in this turn.
    last_words: String,
}

/// What holds for one turn.
struct Turn {
    caller: Caller,
    model: ModelEntry,
    tools: Toolbox,
    cancel: CancellationToken,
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
            link,
            resources,
            progress: Progress::default(),
            last_words: String::new(),
        }
    }

    /// Takes the turns that it is given. A panic ends one turn, never the agent.
    pub async fn serve(mut self, mut starts: mpsc::Receiver<Start>) {
        while let Some(start) = starts.recv().await {
            let ending = match AssertUnwindSafe(self.take_turn(start)).catch_unwind().await {
                Ok(Ok(())) => Ending::Done,
                Ok(Err(Halt::Interrupted)) => Ending::Interrupted,
                Ok(Err(Halt::Failed(reason))) => Ending::Failed(reason),
                Err(_) => Ending::Failed("the turn crashed; the log says where".to_owned()),
            };
            let closed = self.close_open_calls().await;
            let (id, last_words) = (self.id.clone(), std::mem::take(&mut self.last_words));
            if closed.is_err()
                || self.link.tell(move |team| team.end_turn(&id, ending, last_words)).await.is_err()
            {
                return;
            }
        }
    }

    async fn take_turn(&mut self, mut start: Start) -> Result<(), Halt> {
        let resumed = start.entries.is_empty();
        if start.is_new_work {
            self.progress = Progress::default();
        }
        self.hear(std::mem::take(&mut start.entries));
        let turn = self.equip(&start).await?;
        if resumed {
            self.last_words =
                self.history.final_reply().map(|reply| reply.text()).unwrap_or_default();
            self.recover_open_calls(&turn).await?;
        }
        self.run_turn(&turn).await
    }

    async fn run_turn(&mut self, turn: &Turn) -> Result<(), Halt> {
        for _ in 0..MAX_ROUNDS {
            let spent = self.admit_queued_input(turn).await?;
            if self.history.final_reply().is_some() {
                return Ok(());
            }
            self.check_progress().await?;
            self.resources.check_budget(spent).await.map_err(Halt::Failed)?;
            self.ask_model(turn).await?;
            self.run_open_calls(turn).await?;
        }
        match self.history.final_reply() {
            Some(_) => Ok(()),
            None => Err(Halt::Failed(format!(
                "stopped at the limit of {MAX_ROUNDS} rounds in one turn"
            ))),
        }
    }

    /// Also gives what the team has spent, which saves a second trip to the coordinator.
    async fn admit_queued_input(&mut self, turn: &Turn) -> Result<f64, Halt> {
        let id = self.id.clone();
        let (entries, spent) = self.link.ask(move |team| (team.admit(&id), team.spent())).await?;
        self.hear(entries);
        if turn.cancel.is_cancelled() { Err(Halt::Interrupted) } else { Ok(spent) }
    }

    /// Takes in entries that the coordinator has stored.
    fn hear(&mut self, entries: Vec<Entry>) {
        for entry in entries {
            self.progress.hear(&entry);
            self.history.apply(entry);
        }
    }

    /// The log first, then the history.
    async fn record(&mut self, entry: Entry) -> Result<(), TeamError> {
        let (id, stored) = (self.id.clone(), entry.clone());
        self.link.ask(move |team| team.enter(&id, stored)).await?;
        self.history.apply(entry);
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
