//! The log as a person reads it.

use planck_ai::{Content, ToolCall};
use serde::Serialize;
use serde_json::{Value, json};

use crate::record::{Body, Entry, InputMessage};
use crate::{Attachment, Record};

/// Who wrote a [`TranscriptMessage`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// A person or a teammate.
    User,
    /// The agent itself.
    Assistant,
    /// A tool.
    Tool,
    /// Planck.
    Notice,
}

/// One message of an agent's stored conversation.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TranscriptMessage {
    /// Whose conversation it is in.
    pub agent_id: String,
    /// Who wrote it.
    pub role: Role,
    /// Its text.
    pub text: String,
    /// The teammate that sent it, or the tool that gave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The readable part of the agent's reasoning.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub thinking: String,
    /// The tools that the agent called.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<CallView>,
    /// The call that a tool answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// Whether it reports a failure.
    pub error: bool,
    /// Extra content for people that came with a tool's result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ui: Option<Value>,
    /// The files that a person sent with it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// Whether an MCP server wrote the text, as one of its prompts.
    #[serde(skip)]
    pub is_from_server: bool,
    /// Whether it is the summary that stands in for earlier messages in the agent's context.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub summary: bool,
    /// The bead that autopilot gives to a worker with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bead: Option<String>,
}

/// A tool call in a [`TranscriptMessage`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CallView {
    /// Unique within its message.
    pub id: String,
    /// The tool.
    pub name: String,
    /// Its arguments; empty if they were unusable.
    pub args: Value,
}

impl CallView {
    pub(crate) fn of(call: &ToolCall) -> Self {
        let args = call.arguments().map_or_else(|_| json!({}), Value::clone);
        Self { id: call.id.clone(), name: call.name.clone(), args }
    }
}

impl Record {
    /// The message that this record adds to the transcript, if any.
    pub fn message(&self) -> Option<TranscriptMessage> {
        let Body::Entry(entry) = &self.body else { return None };
        let plain = |role, text: &str| TranscriptMessage {
            agent_id: self.agent.clone(),
            role,
            text: text.to_owned(),
            name: None,
            thinking: String::new(),
            tool_calls: Vec::new(),
            call_id: None,
            error: false,
            ui: None,
            attachments: Vec::new(),
            is_from_server: false,
            summary: false,
            bead: None,
        };
        Some(match entry {
            Entry::Input(InputMessage { from: Some(from), text, bead, .. })
                if from == InputMessage::HARNESS =>
            {
                TranscriptMessage { bead: bead.clone(), ..plain(Role::Notice, text) }
            }
            Entry::Input(message) => TranscriptMessage {
                name: message.from.clone(),
                attachments: message.attachments.clone(),
                is_from_server: message.is_from_server,
                ..plain(Role::User, &message.text)
            },
            Entry::Reply(reply) => TranscriptMessage {
                thinking: reply.thinking(),
                tool_calls: reply.calls().map(CallView::of).collect(),
                ..plain(Role::Assistant, &reply.text())
            },
            Entry::Result { name, result, ui } => TranscriptMessage {
                ui: ui.clone(),
                name: Some(name.clone()),
                call_id: Some(result.call_id.clone()),
                error: result.is_error,
                ..plain(Role::Tool, &Content::to_text(&result.content))
            },
            Entry::Summarized { summary, .. } => {
                TranscriptMessage { summary: true, ..plain(Role::Notice, summary) }
            }
            Entry::Shown { text } => plain(Role::Notice, text),
            Entry::Cleared => plain(Role::Notice, "The context was cleared."),
            Entry::Failed { reason } => {
                TranscriptMessage { error: true, ..plain(Role::Notice, reason) }
            }
            _ => return None,
        })
    }
}
