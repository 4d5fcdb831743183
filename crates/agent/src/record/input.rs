//! What waits in an agent's inbox. Its JSON is a stored format.

use planck_ai::Image;
use serde::{Deserialize, Serialize};

use crate::{Actor, Attachment};

/// A message in an inbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Input {
    pub id: u64,
    pub source: Source,
    #[serde(rename = "words")]
    pub message: InputMessage,
    /// Whether it only joins the next turn, and starts none itself.
    pub quiet: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Stored apart, by `Change::ImagesQueued`.
    #[serde(skip)]
    pub images: Vec<Image>,
    /// Who sent it, if it came from outside the team. Stored as the actor of its record.
    #[serde(skip)]
    pub actor: Option<Actor>,
}

impl Input {
    pub fn new(id: u64, source: Source, message: InputMessage) -> Self {
        Self { id, source, message, quiet: false, key: None, images: Vec::new(), actor: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    Person,
    Command(Command),
    /// News from the host, such as the end of a background command.
    Notice,
    /// A task from a teammate. It gets a turn of its own, so that the turn's final message answers
    /// this task alone.
    Delegation {
        reset: bool,
    },
    /// The outcome of a `send_agent`. `delegation` is the task that the agent was working on when
    /// it sent that.
    Reply {
        #[serde(rename = "duty")]
        delegation: Option<u64>,
    },
}

impl Source {
    pub fn is_from_person(&self) -> bool {
        matches!(self, Self::Person | Self::Command(_))
    }
}

/// A command that a person gives the lead in place of a prompt. Each gets a turn of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Command {
    /// Start every agent's context afresh.
    Clear,
    /// Summarise the lead's context. The text says what to focus on, and may be empty.
    Compact(String),
    /// Put this text in the transcript. No model sees it.
    Show(String),
}

/// A message to an agent, from a person, a teammate or Planck.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct InputMessage {
    /// The name of the agent that said it; none for a person.
    pub from: Option<String>,
    /// A line before the text that tells the model what kind of message this is. It is stored, so
    /// that new wording in a later version cannot change an old request.
    pub heading: Option<String>,
    pub text: String,
    /// Whether it is an instruction. The latest instruction is kept word for word through
    /// compaction.
    pub is_task: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// Whether an MCP server wrote the text, as one of its prompts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_from_server: bool,
    /// Whether it is only for the transcript, where it stands for an order that was not typed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_hidden_from_model: bool,
    /// The bead that autopilot gives to a worker with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bead: Option<String>,
}

impl InputMessage {
    pub const HARNESS: &str = "Planck";

    pub fn notice(text: impl Into<String>) -> Self {
        let (from, heading) = (Some(Self::HARNESS.into()), Some("[Notice from Planck]".into()));
        Self { from, heading, text: text.into(), ..Self::default() }
    }

    /// The heading and the text, as a model reads them.
    pub fn text_for_model(self) -> String {
        match self.heading {
            Some(heading) => format!("{heading}\n{}", self.text),
            None => self.text,
        }
    }
}
