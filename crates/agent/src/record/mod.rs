//! The log from which a team is rebuilt. Its JSON is a stored format: optional fields and variants
//! may be added, and nothing may be changed.

mod change;
mod entry;
mod input;

use planck_ai::Usage;
use serde::{Deserialize, Serialize};

pub(crate) use self::change::{Approval, AutopilotStep, CallOutcome, Change, Delegation, Question};
pub(crate) use self::entry::{Briefings, Entry, Prefix, TodoItem, TodoStatus};
pub use self::input::Command;
pub(crate) use self::input::{Input, InputMessage, Source};
use crate::{Actor, AgentSpec};

/// One line of a team's log. A [`Store`](crate::Store) keeps it as JSON, and gives it back in
/// order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub(crate) agent: String,
    #[serde(flatten)]
    pub(crate) body: Body,
    /// Must stay the last field, because stores find records by how their JSON starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) actor: Option<Actor>,
}

/// Lets a store read only the records that a question needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecordKind {
    /// Enough for [`TeamState::of`](crate::TeamState::of).
    Team,
    /// Has a [`Record::message`].
    Message,
    /// Needed only to start the team.
    Context,
}

impl Record {
    /// The agent that it concerns.
    pub fn agent_id(&self) -> &str {
        &self.agent
    }

    /// Whose command made this record; see [`Team::acting_as`](crate::Team::acting_as). `None` for
    /// what the team's agents did by themselves, and in logs from before actors were stored.
    pub fn actor(&self) -> Option<&Actor> {
        self.actor.as_ref()
    }

    /// The same record, as made by `actor`. It is for a team's founding records.
    #[must_use]
    pub fn with_actor(self, actor: Actor) -> Self {
        Self { actor: Some(actor), ..self }
    }

    /// Which kind of record it is.
    pub fn kind(&self) -> RecordKind {
        match &self.body {
            Body::Team(Change::ImagesQueued { .. }) => RecordKind::Context,
            Body::Team(_) => RecordKind::Team,
            Body::Entry(
                Entry::Prefix(_)
                | Entry::Images(_)
                | Entry::KeyUsed(_)
                | Entry::HostState(_)
                | Entry::NotesUpdated(_)
                | Entry::Briefed(_)
                | Entry::Todo(_)
                | Entry::CompactionAsked(_)
                | Entry::ResultsCleared { .. }
                | Entry::Retracted
                | Entry::Unsealed
                | Entry::ImagesDropped
                | Entry::OldImagesDropped { .. }
                | Entry::ToolsRefused(_),
            ) => RecordKind::Context,
            Body::Entry(_) => RecordKind::Message,
        }
    }

    /// The agent's new definition, if this record sets one.
    pub fn spec(&self) -> Option<&AgentSpec> {
        if let Body::Team(Change::Joined(spec)) = &self.body { Some(spec) } else { None }
    }

    /// If this record rewinds the conversation, the id of the message that
    /// [`Team::resend`](crate::Team::resend) replaced. The store must then leave out, from every
    /// later read, the earlier records from that message on. Records of the
    /// [`Team`](RecordKind::Team) kind stay.
    pub fn rewinds_to(&self) -> Option<u64> {
        if let Body::Team(Change::Rewound(message)) = self.body { Some(message) } else { None }
    }

    /// If it stores a person's prompt, command or answer, the id that was returned to the sender.
    pub fn prompt_id(&self) -> Option<String> {
        match &self.body {
            Body::Team(Change::Queued(input)) if input.source.is_from_person() => {
                Some(input.id.to_string())
            }
            Body::Team(Change::Answered { id, result: Ok(_) }) => Some(id.to_string()),
            _ => None,
        }
    }

    /// Whether it stores what a person has said or decided. A store should flush such a record to
    /// its disk, since the person is then told that it is safe.
    pub fn is_from_person(&self) -> bool {
        use Change::{ApprovalClosed, KeyUsed, Rewound};
        self.prompt_id().is_some()
            || matches!(self.body, Body::Team(ApprovalClosed { .. } | KeyUsed(_) | Rewound(_)))
    }

    /// The [key](crate::Prompt::key) that it marks as used, if any.
    pub fn used_key(&self) -> Option<&str> {
        match &self.body {
            Body::Team(Change::KeyUsed(key)) | Body::Entry(Entry::KeyUsed(key)) => Some(key),
            _ => None,
        }
    }

    /// The dollars that it accounts for.
    pub fn cost(&self) -> f64 {
        self.usage().map_or(0.0, |usage| usage.cost)
    }

    /// The use of a model that it accounts for.
    pub fn usage(&self) -> Option<Usage> {
        if let Body::Team(Change::Spent { usage, .. }) = self.body { Some(usage) } else { None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Body {
    Team(Change),
    Entry(Entry),
}
