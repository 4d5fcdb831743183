//! The conversation, in a form that belongs to no provider. Its JSON is a stored format.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Usage;

/// One step of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// What the model is told.
    User(Vec<Content>),
    /// What the model answered.
    Assistant(Reply),
    /// The result of one call in the reply before it.
    ToolResult(ToolResult),
}

impl Message {
    /// A user message of plain text.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(vec![Content::Text(text.into())])
    }

    /// Drops the message's [seals](Seal), which are valid only while everything before them is
    /// unchanged. Call it on every message after rewriting a conversation, or on
    /// [`ErrorKind::ReasoningRefused`](crate::ErrorKind).
    pub fn unseal(&mut self) {
        let Self::Assistant(reply) = self else { return };
        for block in &mut reply.blocks {
            let (Block::Text { seal, .. }
            | Block::Thinking { seal, .. }
            | Block::ToolCall { seal, .. }) = block;
            seal.take_if(|seal| PlainReasoning::of(&seal.0).is_none());
        }
    }

    /// The text and images of a user message or a tool result; none for a reply.
    pub fn content(&self) -> &[Content] {
        match self {
            Self::User(content) | Self::ToolResult(ToolResult { content, .. }) => content,
            Self::Assistant(_) => &[],
        }
    }
}

/// A part of what a model is given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Content {
    /// Plain text.
    Text(String),
    /// A picture.
    Image(Image),
}

impl Content {
    /// The text of `parts`, a line apart, with each image named in brackets.
    pub fn to_text(parts: &[Self]) -> String {
        let texts = parts.iter().map(|part| match part {
            Self::Text(text) => text.clone(),
            Self::Image(image) => format!("[{}]", image.media_type),
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}

/// An encoded picture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The file, in standard base64.
    pub base64: String,
}

impl Image {
    /// An image from its media type and its bytes in base64.
    pub fn new(media_type: impl Into<String>, base64: impl Into<String>) -> Self {
        Self { media_type: media_type.into(), base64: base64.into() }
    }

    pub(crate) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

/// One answer from a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// The [`Model::origin`](crate::Model::origin) of the model that wrote it. Its seals are sent
    /// back only to that model.
    pub origin: String,
    /// Its parts, in the order in which they arrived.
    pub blocks: Vec<Block>,
    /// Why it ended.
    pub stop: Stop,
    /// Its tokens and cost.
    pub usage: Usage,
}

impl Reply {
    /// A finished reply of plain text, for one that did not come through this crate.
    pub fn from_text(origin: String, text: String, usage: Usage) -> Self {
        Self { origin, blocks: vec![Block::Text { text, seal: None }], stop: Stop::End, usage }
    }

    /// A reply that makes one call, and that no model wrote: an example for one to follow.
    pub fn from_call(id: &str, name: &str, arguments: Map<String, Value>) -> Self {
        let call = ToolCall::new(id.to_owned(), name.to_owned(), Ok(arguments.into()));
        Self { blocks: vec![Block::ToolCall { call, seal: None }], ..Self::default() }
    }

    /// Everything that it said.
    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Text { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// All of its readable reasoning.
    pub fn thinking(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Thinking { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// Its tool calls. A reply that was refused or interrupted has none.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match block {
            Block::ToolCall { call, .. } => Some(call),
            _ => None,
        })
    }

    /// Its tool calls, to [resolve](ToolCall::resolve) or [refuse](ToolCall::refuse).
    pub fn calls_mut(&mut self) -> impl Iterator<Item = &mut ToolCall> {
        self.blocks.iter_mut().filter_map(|block| match block {
            Block::ToolCall { call, .. } => Some(call),
            _ => None,
        })
    }
}

/// A part of a reply. A seal stays on the block that it came with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Block {
    /// Words for the reader.
    #[non_exhaustive]
    Text {
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        seal: Option<Seal>,
    },
    /// Reasoning. The text is empty where the provider hides it.
    #[non_exhaustive]
    Thinking {
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        seal: Option<Seal>,
    },
    /// A request to run a tool.
    #[non_exhaustive]
    ToolCall {
        call: ToolCall,
        #[serde(skip_serializing_if = "Option::is_none")]
        seal: Option<Seal>,
    },
}

/// Provider state, such as a signature or encrypted reasoning, that is replayed untouched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seal(pub(crate) Value);

/// Where a server put reasoning that it wants back as plain text. As a seal it has no signature, so
/// it stays valid after a rewrite.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PlainReasoning {
    /// The field of this name, as at DeepSeek and llama.cpp.
    ReasoningContent,
    /// The field of this name, as at Ollama, vLLM and Groq.
    Reasoning,
    /// A part of the content, as at Mistral.
    Chunk,
    /// Between `<think>` tags in the content.
    Tags,
}

impl PlainReasoning {
    pub fn of(seal: &Value) -> Option<Self> {
        Self::deserialize(seal).ok().filter(|_| seal.is_string())
    }

    pub fn seal(self) -> Value {
        serde_json::json!(self)
    }
}

/// Why a reply ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// The model finished, or wants its tools run.
    #[default]
    End,
    /// It was cut short, as by the output limit or the end of its window.
    Length,
    /// The model or a filter refused, for this reason.
    Refused(String),
    /// The caller stopped reading.
    Interrupted,
    /// A reason that this crate does not know.
    Other(String),
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Unique within its reply.
    pub id: String,
    /// The tool, as the model spelled it, unless the call has been [resolved](Self::resolve).
    pub name: String,
    /// Always an object, so that a defective call can still be replayed.
    pub(crate) arguments: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) defect: Option<Defect>,
    /// What the model wrote, if the call has been resolved to something else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    written: Option<Box<WrittenCall>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    refusal: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct WrittenCall {
    name: String,
    arguments: Value,
}

impl ToolCall {
    /// The arguments, a JSON object, or the reason why this call must not be run.
    pub fn arguments(&self) -> Result<&Value, &Defect> {
        self.defect.as_ref().map_or(Ok(&self.arguments), Err)
    }

    pub(crate) fn new(id: String, name: String, arguments: Result<Value, Defect>) -> Self {
        let defect = arguments.as_ref().err().cloned();
        let arguments = arguments.unwrap_or(Value::Object(Map::new()));
        Self { id, name, arguments, defect, written: None, refusal: None }
    }

    /// Gives the call the tool and arguments that the model meant. Providers are still sent what
    /// it wrote, which their signatures and caches cover.
    pub fn resolve(&mut self, name: String, arguments: Map<String, Value>) {
        let arguments = Value::Object(arguments);
        if crate::nests_too_deeply(&arguments) {
            self.refuse("the arguments are nested too deeply".to_owned());
        } else if name != self.name || arguments != self.arguments {
            let name = std::mem::replace(&mut self.name, name);
            let arguments = std::mem::replace(&mut self.arguments, arguments);
            self.written.get_or_insert(Box::new(WrittenCall { name, arguments }));
        }
    }

    /// Marks the call as not to be run, for a reason that is written for the model.
    pub fn refuse(&mut self, reason: String) {
        self.refusal = Some(reason);
    }

    /// The reason that [`refuse`](Self::refuse) was given.
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    /// The name and arguments to send back to a provider.
    pub(crate) fn as_written(&self) -> (&str, &Value) {
        match &self.written {
            Some(written) => (&written.name, &written.arguments),
            None => (&self.name, &self.arguments),
        }
    }
}

/// What is wrong with a call. Its text is written for the model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Defect {
    /// The reply reached its limit inside the arguments.
    #[error("the arguments were cut off by the output limit; write less at once")]
    Cut,
    /// The arguments are not a JSON object.
    #[error("the arguments are not a valid JSON object ({0}); send the call again")]
    Malformed(String),
}

/// The result of a tool call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The [`ToolCall::id`] that it answers.
    pub call_id: String,
    /// What the model is shown.
    pub content: Vec<Content>,
    /// Whether the call failed.
    pub is_error: bool,
}

impl ToolResult {
    /// The result of the call with this id.
    pub fn new(call_id: impl Into<String>, content: Vec<Content>, is_error: bool) -> Self {
        Self { call_id: call_id.into(), content, is_error }
    }
}
