//! Collects a request's items and applies the rules that all providers share.

use std::collections::HashSet;

use serde_json::Value;

use crate::request::Item;
use crate::wire::text;

/// Why a request is refused.
pub(crate) struct Fault {
    pub message: String,
    /// OpenAI's `error.code`.
    pub code: Option<&'static str>,
}

impl Fault {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), code: None }
    }
}

/// Reading goes on past a fault, so that a refused request can still be inspected.
#[derive(Default)]
pub(crate) struct Reading {
    pub system: Vec<String>,
    pub tools: Vec<String>,
    pub items: Vec<Item>,
    pub fault: Option<Fault>,
    /// The index of the message being read, to say where a fault is.
    pub position: Option<usize>,
    call_ids: HashSet<String>,
    unanswered: Vec<String>,
}

impl Reading {
    pub fn refuse(&mut self, message: &str) {
        self.refuse_with_code(message, None);
    }

    pub fn refuse_with_code(&mut self, message: &str, code: Option<&'static str>) {
        if self.fault.is_none() {
            let place = self.position.map(|index| format!("message {index}: ")).unwrap_or_default();
            self.fault = Some(Fault { message: format!("{place}{message}"), code });
        }
    }

    pub fn require(&mut self, holds: bool, message: &str) {
        if !holds {
            self.refuse(message);
        }
    }

    /// The text of a block, which may not be blank.
    pub fn block_text(&mut self, value: &Value) -> String {
        self.require(!text(value).trim().is_empty(), "text blocks must not be empty or blank");
        text(value).into()
    }

    pub fn system_text(&mut self, value: &Value) {
        let text = self.block_text(value);
        self.system.push(text);
    }

    /// `speaker` is `Item::User` or `Item::Assistant`.
    pub fn said(&mut self, speaker: fn(String) -> Item, value: &Value) {
        let text = self.block_text(value);
        self.items.push(speaker(text));
    }

    pub fn image(&mut self, media_type: &str) {
        self.require(media_type.starts_with("image/"), "an image needs an image media type");
        self.items.push(Item::Image { media_type: media_type.into() });
    }

    pub fn image_url(&mut self, url: &Value) {
        let data = text(url).strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
        self.image(data.map_or("", |(media_type, _)| media_type));
    }

    pub fn tool(&mut self, name: &Value, schema: &Value) {
        let name = text(name);
        let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic());
        if !(starts_well && name.len() <= 64 && is_identifier(name)) {
            self.refuse(&format!("illegal tool name `{name}`"));
        }
        if self.tools.iter().any(|known| known == name) {
            self.refuse(&format!("duplicate tool name `{name}`"));
        }
        if schema["type"] != "object" {
            self.refuse(&format!("the schema of `{name}` must have an object at its root"));
        }
        self.tools.push(name.into());
    }

    /// A call that is paired with its result by id.
    pub fn call(&mut self, id: &str, name: &Value, arguments: Value) {
        self.require(!id.is_empty(), "a call needs an id");
        self.unanswered.push(id.into());
        self.positional_call(id, name, arguments);
    }

    /// A call whose id is optional, and which the caller pairs itself.
    pub fn positional_call(&mut self, id: &str, name: &Value, arguments: Value) {
        if !id.is_empty() && !self.call_ids.insert(id.into()) {
            self.refuse(&format!("duplicate call id `{id}`"));
        }
        self.require(!text(name).is_empty(), "a call needs a name");
        self.items.push(Item::Call { id: id.into(), name: text(name).into(), arguments });
    }

    /// A call in OpenAI's form, with `name` and with `arguments` as JSON text.
    pub fn encoded_call(&mut self, id: &Value, function: &Value) {
        let encoded = &function["arguments"];
        self.require(encoded.is_string(), "`arguments` must be a string");
        let arguments = serde_json::from_str(text(encoded)).unwrap_or_else(|_| encoded.clone());
        self.call(text(id), &function["name"], arguments);
    }

    pub fn result(&mut self, id: &str, text: String) {
        match self.unanswered.iter().position(|open| open == id) {
            Some(index) => drop(self.unanswered.remove(index)),
            None => self.refuse(&format!("result `{id}` answers no open call")),
        }
        self.items.push(Item::Result { id: id.into(), text });
    }

    /// Marks a point by which every call so far must have its result.
    pub fn settle(&mut self) {
        if let Some(id) = self.unanswered.first() {
            self.refuse(&format!("call `{id}` has no result immediately after it"));
        }
    }

    pub fn finish(&mut self) {
        self.position = None;
        self.settle();
        match self.items.last() {
            None => self.refuse("the conversation is empty"),
            Some(last) if last.is_assistants() => {
                self.refuse("the conversation must not end with the assistant");
            }
            Some(_) => {}
        }
    }
}

pub(crate) fn is_identifier(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
}
