//! What a test sees of a request, in the same terms for every protocol.

use axum::http::HeaderMap;
use serde_json::Value;

use crate::wire;

/// One request to a model, whether it was accepted or refused.
#[derive(Clone, Debug)]
pub struct Request {
    pub protocol: Protocol,
    pub model: String,
    pub headers: HeaderMap,
    pub body: Value,
    /// The length of the body on the wire.
    pub bytes: usize,
    /// The system prompt, its blocks joined by newlines.
    pub system: String,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    pub items: Vec<Item>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Anthropic,
    Chat,
    Responses,
    Gemini,
}

/// One block of the conversation. Ids are empty where Gemini was sent none.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    User(String),
    /// An image inside a tool result follows that result.
    Image {
        media_type: String,
    },
    Assistant(String),
    Thinking(String),
    /// Arguments that are not JSON are kept as a string.
    Call {
        id: String,
        name: String,
        arguments: Value,
    },
    Result {
        id: String,
        text: String,
    },
}

impl Request {
    /// The text of every tool result, oldest first.
    pub fn results(&self) -> Vec<&str> {
        let texts = self.items.iter().filter_map(|item| match item {
            Item::Result { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// The newest tool result, or `""` if there is none.
    pub fn last_result(&self) -> &str {
        self.results().pop().unwrap_or_default()
    }

    /// The newest block of user text, or `""` if there is none.
    pub fn last_user(&self) -> &str {
        let text = self.items.iter().rev().find_map(|item| match item {
            Item::User(text) => Some(text.as_str()),
            _ => None,
        });
        text.unwrap_or_default()
    }

    /// How many turns the assistant has had so far.
    pub fn replies(&self) -> usize {
        let turns = self.items.chunk_by(|a, b| a.is_assistants() == b.is_assistants());
        turns.filter(|turn| turn[0].is_assistants()).count()
    }

    /// Whether any item contains `text`. The system prompt is not an item.
    pub fn mentions(&self, text: &str) -> bool {
        self.items.iter().any(|item| match item {
            Item::User(said) | Item::Assistant(said) | Item::Thinking(said) => said.contains(text),
            Item::Result { text: said, .. } | Item::Image { media_type: said } => {
                said.contains(text)
            }
            Item::Call { name, arguments, .. } => {
                name.contains(text)
                    || arguments.to_string().contains(text)
                    || holds(arguments, text)
            }
        })
    }

    /// Whether a provider's cache of `earlier` would serve this request: cache marks aside, the
    /// JSON is the same, key order included, but for messages or blocks added at the end.
    pub fn extends(&self, earlier: &Request) -> bool {
        self.departure_from(earlier).is_none()
    }

    /// The first difference that keeps this request from extending `earlier`.
    pub(crate) fn departure_from(&self, earlier: &Request) -> Option<String> {
        if (self.protocol, &self.model) != (earlier.protocol, &earlier.model) {
            return Some("the protocol or the model changed".into());
        }
        let history = match self.protocol {
            Protocol::Anthropic | Protocol::Chat => "messages",
            Protocol::Responses => "input",
            Protocol::Gemini => "contents",
        };
        wire::departure(&earlier.body, &self.body, history)
    }
}

impl Item {
    pub(crate) fn is_assistants(&self) -> bool {
        matches!(self, Self::Assistant(_) | Self::Thinking(_) | Self::Call { .. })
    }
}

/// Finds text that JSON would escape, such as quotes and newlines.
fn holds(value: &Value, text: &str) -> bool {
    match value {
        Value::String(string) => string.contains(text),
        Value::Array(values) => values.iter().any(|value| holds(value, text)),
        Value::Object(fields) => fields.values().any(|value| holds(value, text)),
        _ => false,
    }
}
