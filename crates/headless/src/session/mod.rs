//! One conversation with one team.

mod feed;
mod slot;

use std::sync::Arc;
use std::time::Duration;

pub use feed::Events;
use planck_agent::{
    AgentStatus, Event, EventKind, ModelChoice, Resources, TeamState, TranscriptMessage,
    TurnOutcome,
};
use serde::Serialize;
pub(crate) use slot::Slot;

use crate::planck::Core;
use crate::{Error, SessionInfo};

/// The longest prompt that is taken.
pub const MAX_PROMPT_BYTES: usize = 4 << 20;
const MAX_NAME_CHARS: usize = 200;
const TITLE_CHARS: usize = 60;
const ABORT_TIMEOUT: Duration = Duration::from_secs(5);

/// A stored session. Cheap to clone; its work goes on when every handle is dropped.
#[derive(Clone)]
pub struct Session(Arc<Slot>);

/// Picks a page of a session's messages. Start from `default()`, which is the latest 200.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MessageQuery {
    /// Only this agent's conversation.
    pub agent_id: Option<String>,
    /// The first messages after this id, in place of the latest.
    pub after: Option<u64>,
    /// Only messages before this id.
    pub before: Option<u64>,
    /// At most this many.
    pub limit: u32,
}

impl Default for MessageQuery {
    fn default() -> Self {
        Self { agent_id: None, after: None, before: None, limit: 200 }
    }
}

/// A message, with its place in the store.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StoredMessage {
    /// Rises through the session.
    pub id: u64,
    /// In RFC 3339, UTC.
    pub created_at: String,
    /// The message.
    #[serde(flatten)]
    pub message: TranscriptMessage,
}

impl Session {
    pub(crate) fn new(core: &Arc<Core>, key: i64, id: &str) -> Self {
        Self(Slot::of(core, key, id))
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Its name, team and status.
    pub async fn info(&self) -> Result<SessionInfo, Error> {
        self.0.core.database.session(self.0.key, self.id()).await
    }

    /// Its agents and its queue, whichever process works in it.
    pub async fn state(&self) -> Result<TeamState, Error> {
        if let Some(running) = &*self.0.running.lock().await
            && let Ok(state) = running.team.state().await
        {
            return Ok(state);
        }
        let mut state = TeamState::of(&self.0.core.database.records(self.0.key, true).await?);
        if state.busy && !self.0.is_owned_elsewhere() {
            // Its owner died. The turn goes on at the next prompt, or when a server starts.
            state.busy = false;
            state.agents.iter_mut().for_each(|agent| agent.status = AgentStatus::Idle);
        }
        Ok(state)
    }

    /// A page of its conversations, oldest first.
    pub async fn messages(&self, query: &MessageQuery) -> Result<Vec<StoredMessage>, Error> {
        self.0.core.database.messages(self.0.key, query).await
    }

    /// Its events from after the id `after`, or from now on.
    pub async fn events(&self, after: Option<u64>) -> Result<Events, Error> {
        let latest = self.0.core.database.last_event(self.0.key).await?.max(self.0.feed.latest());
        Ok(Events::after(&self.0, after.map_or(latest, |id| id.min(latest))))
    }

    /// Gives the lead a prompt, and returns the prompt's id once it is stored. During a turn it
    /// joins at the next round. Reopens a closed session.
    pub async fn prompt(&self, text: &str) -> Result<String, Error> {
        Ok(self.submit(text).await?.0)
    }

    /// Also gives the id of the latest event once the prompt is in.
    async fn submit(&self, text: &str) -> Result<(String, u64), Error> {
        if text.len() > MAX_PROMPT_BYTES {
            return Err(Error::TooLarge(
                "the prompt is too large: the limit is 4 MB. Save it as a file, and name that"
                    .into(),
            ));
        }
        let title = title(text).ok_or_else(|| Error::Invalid("the prompt is empty".to_owned()))?;
        let shelf = self.0.core.library.refresh();
        self.0.core.database.note_prompt(self.0.key, &title).await?;
        self.0
            .with_team(async |team| {
                for problem in &shelf.broken_edits {
                    team.notify(problem).await?;
                }
                Ok((team.prompt(text).await?, self.0.feed.latest()))
            })
            .await
    }

    /// Prompts, waits until the whole team is at rest, and gives the lead's answer.
    pub async fn ask(&self, text: &str) -> Result<String, Error> {
        self.ask_watching(text, |_| {}).await
    }

    /// As [`ask`](Self::ask), showing `watcher` every event on the way.
    pub async fn ask_watching(
        &self,
        text: &str,
        mut watcher: impl FnMut(&Event),
    ) -> Result<String, Error> {
        let mut events = self.events(None).await?;
        let (_, prompted) = self.submit(text).await?;
        let state = self.state().await?;
        let (mut answer, mut failure) = (String::new(), None);
        while let Some(event) = events.next().await? {
            watcher(&event);
            match event.kind {
                _ if state.lead().is_none_or(|lead| lead.id != event.agent_id) => {}
                EventKind::TurnStart { .. } => failure = None,
                EventKind::Error { reason, .. } => failure = Some(Error::Failed(reason)),
                EventKind::TurnEnd { outcome: TurnOutcome::Interrupted, .. } => {
                    failure = Some(Error::Interrupted)
                }
                EventKind::TurnEnd { text, .. } if !text.is_empty() => answer = text,
                // An earlier one may have ended the work that came before this prompt.
                EventKind::Idle { .. } if event.id >= prompted => {
                    return failure.map_or(Ok(answer), Err);
                }
                _ => {}
            }
        }
        Err(Error::Interrupted)
    }

    /// Takes back a prompt that has not joined the conversation yet.
    pub async fn cancel_prompt(&self, id: &str) -> Result<(), Error> {
        let cancelled = self.0.with_team(async |team| team.cancel_prompt(id).await).await?;
        cancelled
            .then_some(())
            .ok_or_else(|| Error::NotFound(format!("no prompt `{id}` is waiting")))
    }

    /// Sets the model of every agent that names none, from its next turn on.
    pub async fn set_default_model(&self, model: &str) -> Result<(), Error> {
        self.0.core.model(&ModelChoice::named(model)).map_err(Error::Config)?;
        self.0.with_team(async |team| team.set_default_model(model).await).await
    }

    /// Interrupts every agent, and returns when they have stopped. Prompts that wait stay queued.
    pub async fn abort(&self) -> Result<(), Error> {
        let team = self.0.with_team(async |team| team.abort().await.map(|()| team.clone())).await?;
        let _ = tokio::time::timeout(ABORT_TIMEOUT, team.idle()).await;
        Ok(())
    }

    /// Aborts it and marks it closed. Nothing is deleted.
    pub async fn close(&self) -> Result<(), Error> {
        self.abort().await?;
        self.0.core.database.close_session(self.0.key).await
    }

    /// Stops it and deletes all that is stored of it, for good.
    pub async fn purge(&self) -> Result<(), Error> {
        let slot = &self.0;
        let mut running = slot.running.lock().await;
        slot.release(&mut running).await;
        let _alone = slot.take_lock().await?;
        slot.core.database.erase_session(slot.key).await?;
        let _ = std::fs::remove_file(slot.lock_path());
        slot.feed.erase();
        Ok(())
    }

    pub(crate) async fn resume(&self) -> Result<(), Error> {
        self.0.with_team(async |team| team.state().await.map(drop)).await
    }
}

/// `None` for a blank one.
pub(crate) fn checked_name(name: &str) -> Result<Option<&str>, Error> {
    if name.chars().count() > MAX_NAME_CHARS {
        return Err(Error::Invalid(format!(
            "a session's name has at most {MAX_NAME_CHARS} characters"
        )));
    }
    Ok(Some(name.trim()).filter(|name| !name.is_empty()))
}

fn title(prompt: &str) -> Option<String> {
    let line = prompt.trim_start().lines().next()?.trim_end();
    Some(match line.char_indices().nth(TITLE_CHARS) {
        Some((end, _)) => format!("{}…", line[..end].trim_end()),
        None => line.to_owned(),
    })
}
