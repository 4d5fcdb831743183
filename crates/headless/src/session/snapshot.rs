//! A session as it was at one event, so that a reader can follow on with nothing lost or doubled.

use planck_agent::{AgentStatus, EventKind, TeamState};
use planck_config::Error;
use planck_store::{LogPosition, MessageQuery, StoredMessage};
use serde::Serialize;

use super::Session;

/// Messages, and the event that they are as of.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MessagePage {
    /// Oldest first.
    pub messages: Vec<StoredMessage>,
    /// Whether there are more: later ones with `after`, else earlier ones.
    pub has_more: bool,
    /// What to give [`Session::events`] for all that has happened since.
    pub position: u64,
}

/// Everything needed to display a session.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// Oldest first.
    pub messages: Vec<StoredMessage>,
    /// Whether there are more: later ones with `after`, else earlier ones.
    pub has_more: bool,
    /// The replies that are streaming.
    pub drafts: Vec<Draft>,
    /// The team.
    pub state: TeamState,
    /// What to give [`Session::events`] for all that has happened since.
    pub position: u64,
}

/// The start of a reply, which the deltas after a [`Snapshot`] carry on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Draft {
    /// The agent that is replying.
    pub agent_id: String,
    /// Its words so far.
    pub text: String,
    /// Its reasoning so far.
    pub thinking: String,
}

impl Session {
    /// As [`messages`](Self::messages), with their place among the events.
    pub async fn page(&self, query: &MessageQuery) -> Result<MessagePage, Error> {
        self.page_at(self.database().log_position(self.slot.key).await?, query).await
    }

    /// A [`page`](Self::page) with the team and the unfinished replies, all as of one event.
    pub async fn snapshot(&self, query: &MessageQuery) -> Result<Snapshot, Error> {
        let log_position = self.database().log_position(self.slot.key).await?;
        let MessagePage { messages, has_more, position } =
            self.page_at(log_position, query).await?;
        let state = self.stored_state(log_position.before).await?;
        let working = state.agents.iter().filter(|agent| agent.status == AgentStatus::Working);
        let wanted =
            working.filter(|agent| query.agent_id.as_ref().is_none_or(|id| *id == agent.id));
        let mut drafts = Vec::new();
        for agent in wanted {
            drafts.extend(self.draft(&agent.id, position).await?);
        }
        Ok(Snapshot { messages, has_more, drafts, state, position })
    }

    async fn page_at(
        &self,
        log_position: LogPosition,
        query: &MessageQuery,
    ) -> Result<MessagePage, Error> {
        let before = Some(query.before.unwrap_or(u64::MAX).min(log_position.before));
        let one_more =
            MessageQuery { before, limit: query.limit.saturating_add(1), ..query.clone() };
        let mut messages = self.messages(&one_more).await?;
        let has_more = messages.len() > query.limit as usize;
        if has_more {
            messages.remove(if query.after.is_some() { messages.len() - 1 } else { 0 });
        }
        Ok(MessagePage { messages, has_more, position: log_position.last_event })
    }

    /// Reads back from the event `through` to where the agent's reply began.
    async fn draft(&self, agent: &str, mut through: u64) -> Result<Option<Draft>, Error> {
        let (mut words, mut thoughts) = (Vec::new(), Vec::new());
        'reading: loop {
            let events = self.database().events_through(self.slot.key, through).await?;
            let Some(first) = events.first() else { break };
            through = first.id.saturating_sub(1);
            for event in events.into_iter().rev().filter(|event| event.agent_id == agent) {
                match event.kind {
                    EventKind::TextDelta { text, .. } => words.push(text),
                    EventKind::ThinkingDelta { text, .. } => thoughts.push(text),
                    EventKind::TurnStart { .. }
                    | EventKind::UsageDelta { .. }
                    | EventKind::Retry { .. } => break 'reading,
                    _ => {}
                }
            }
        }
        let [text, thinking] =
            [words, thoughts].map(|parts| parts.into_iter().rev().collect::<String>());
        let has_begun = !text.is_empty() || !thinking.is_empty();
        Ok(has_begun.then(|| Draft { agent_id: agent.to_owned(), text, thinking }))
    }
}
