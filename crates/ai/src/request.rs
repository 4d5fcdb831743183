//! What a model is asked.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Message;

/// A tool as a model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// A letter, then up to 63 letters, digits, `_` or `-`.
    pub name: String,
    /// What it does and when to use it.
    pub description: String,
    /// The JSON Schema of its arguments, with a plain object at the root.
    pub parameters: Value,
}

impl ToolSpec {
    /// A tool with this name, description and schema.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }

    /// Why some provider would refuse every request that offers this tool, if one would.
    pub fn portability_problem(&self) -> Option<&'static str> {
        let legal = self.name.len() <= 64
            && self.name.starts_with(|c: char| c.is_ascii_alphabetic())
            && self.name.chars().all(is_name_char);
        let combined = ["oneOf", "anyOf", "allOf"].iter().any(|k| self.parameters.get(k).is_some());
        if !legal {
            Some("its name must be a letter, then up to 63 letters, digits, `_` or `-`")
        } else if self.parameters["type"] != "object" || combined {
            Some("its schema must have a plain object at the root")
        } else {
            None
        }
    }
}

pub(crate) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// One request. The same request always gives the same bytes, and one with more messages gives
/// bytes that extend them, cache marks apart.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The system prompt; may be empty.
    pub system: &'a str,
    /// The tools on offer.
    pub tools: &'a [ToolSpec],
    /// The conversation, which may come from any mix of models.
    pub messages: &'a [Message],
    /// Identifies the conversation to providers that use such a key to find their prompt cache.
    pub cache_key: Option<&'a str>,
}

impl<'a> Request<'a> {
    /// A request with no cache key.
    pub fn new(system: &'a str, tools: &'a [ToolSpec], messages: &'a [Message]) -> Self {
        Self { system, tools, messages, cache_key: None }
    }

    pub(crate) fn system(&self) -> Option<&'a str> {
        Some(self.system).filter(|text| !text.trim().is_empty())
    }
}
