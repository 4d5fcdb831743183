//! Records of one agent's conversation. Their JSON is a stored format.

use indexmap::IndexMap;
use planck_ai::{Image, Reply, ToolResult};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::InputMessage;
use crate::tool_list::ToolList;

/// A step of one agent's conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    /// Starts a context with a new system prompt and tools. The messages stay, and lose their
    /// seals.
    Prefix(Prefix),
    Input(InputMessage),
    /// The images of the preceding input. They are stored apart so that reading a transcript need
    /// not load them.
    Images(Vec<Image>),
    /// The [key](crate::Prompt::key) of the preceding prompt or answer. It is part of the
    /// conversation, so an undo frees the key and a redo uses it again.
    #[serde(rename = "keyed")]
    KeyUsed(String),
    Reply(Reply),
    Result {
        name: String,
        result: ToolResult,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ui: Option<Value>,
    },
    /// The `known` value of [`Resources::news`](crate::Resources::news).
    #[serde(rename = "known")]
    HostState(Value),
    /// [Notes](crate::ToolContext::notes) that a tool has added or changed.
    #[serde(rename = "noted")]
    NotesUpdated(Map<String, Value>),
    Briefed(Briefings),
    Todo(Vec<TodoItem>),
    /// Whether the agent has asked for a summary that it has not had yet.
    CompactionAsked(bool),
    /// The tool results before the message at this index are each replaced by a note.
    ResultsCleared {
        before: usize,
    },
    /// The messages before `keep_from` are replaced by `summary`.
    Summarized {
        summary: String,
        keep_from: usize,
    },
    /// The last message is too long for the model's window, and is replaced by a note.
    Retracted,
    /// The provider refused the signed reasoning, so every seal is dropped.
    Unsealed,
    /// The provider refused the images, so each is replaced by a note.
    ImagesDropped,
    /// The provider refused so many images, so all but the newest `keep` are replaced by a note.
    OldImagesDropped {
        keep: usize,
    },
    /// The provider refused these tools' schemas. They are not offered again until their schema or
    /// the model changes.
    ToolsRefused(Vec<String>),
    /// The context starts afresh.
    Cleared,
    /// A turn failed. This is only for the transcript: no model sees it.
    Failed {
        reason: String,
    },
    /// A text that is only for the transcript.
    Shown {
        text: String,
    },
}

/// What each hook last told an agent, by the hook's name.
pub(crate) type Briefings = IndexMap<String, String>;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TodoItem {
    #[serde(alias = "text", alias = "task")]
    pub content: String,
    #[serde(default)]
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TodoStatus {
    #[default]
    Pending,
    InProgress,
    #[serde(alias = "done")]
    Completed,
}

/// The part of a request that comes before the messages, and the model that it was made for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Prefix {
    pub origin: String,
    pub system: String,
    pub tools: ToolList,
}
