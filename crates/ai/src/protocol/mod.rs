//! The wire formats: each module encodes a request and decodes the events of its reply.

mod anthropic;
mod arguments;
mod chat;
mod draft;
pub(crate) mod gemini;
mod responses;
mod think_tags;

pub(crate) use chat::with_cache_header;
pub(crate) use draft::{Draft, GENERATED_ID_PREFIX, Progress};
use reqwest::Url;
use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use serde_json::{Map, Value};

use crate::{Error, Model, Protocol, Request, reasoning, replay};

pub(crate) fn url(model: &Model) -> Url {
    let provider = model.provider();
    match provider.protocol() {
        Protocol::Anthropic => provider.url("messages"),
        Protocol::Chat => provider.url("chat/completions"),
        Protocol::Responses => provider.url("responses"),
        Protocol::Gemini => {
            let mut url =
                provider.url(&format!("{}:streamGenerateContent", gemini::resource(model)));
            url.query_pairs_mut().append_pair("alt", "sse");
            url
        }
    }
}

pub(crate) fn encode(model: &Model, request: &Request<'_>) -> Vec<u8> {
    let turns = replay::turns(model, request.messages);
    match model.provider().protocol() {
        Protocol::Anthropic => anthropic::encode(model, request, &turns),
        Protocol::Chat => chat::encode(model, request, &turns),
        Protocol::Responses => responses::encode(model, request, &turns),
        Protocol::Gemini => gemini::encode(model, request, &turns),
    }
}

pub(crate) fn decode(protocol: Protocol, event: &Value, draft: &mut Draft) -> Result<(), Error> {
    match protocol {
        Protocol::Anthropic => anthropic::decode(event, draft),
        Protocol::Chat => return chat::decode(event, draft),
        Protocol::Responses => return responses::decode(event, draft),
        Protocol::Gemini => return gemini::decode(event, draft),
    }
    Ok(())
}

/// Handles `[DONE]`. It ends a chat completion that has content, or any reply that is already
/// complete. Otherwise it is ignored.
pub(crate) fn done(protocol: Protocol, draft: &mut Draft) {
    draft.end_content();
    if (protocol == Protocol::Chat && !draft.pieces.is_empty())
        || draft.progress == Progress::Complete
    {
        draft.progress = Progress::Ended;
    }
}

/// `head` with the fields that ask for the model's effort.
fn with_effort(mut head: Value, model: &Model) -> Value {
    head.as_object_mut().into_iter().for_each(|fields| fields.extend(reasoning::fields(model)));
    head
}

/// Serialises a request: the settings in `head`, then `tools`, then the conversation under the key
/// `name`. `params` overrides the settings and the tools.
///
/// Tools and conversation are written from borrowed data, because building them as a `Value` would
/// make each round measurably slower.
fn body(
    mut head: Value,
    params: &Map<String, Value>,
    tools: Option<impl Serialize>,
    name: &str,
    conversation: &impl Serialize,
) -> Vec<u8> {
    head.as_object_mut().into_iter().for_each(|fields| {
        merge(fields, params);
        fields.retain(|field, value| !value.is_null() && field != name);
    });
    let mut bytes = Vec::with_capacity(16 << 10);
    let mut write = || {
        let mut serializer = serde_json::Serializer::new(&mut bytes);
        let mut map = serializer.serialize_map(None)?;
        for (field, value) in head.as_object().into_iter().flatten() {
            map.serialize_entry(field, value)?;
        }
        if let Some(tools) = tools.as_ref().filter(|_| !params.contains_key("tools")) {
            map.serialize_entry("tools", tools)?;
        }
        map.serialize_entry(name, conversation)?;
        map.end()
    };
    write().expect("JSON with string keys always serialises");
    bytes
}

fn merge(fields: &mut Map<String, Value>, params: &Map<String, Value>) {
    for (name, value) in params {
        match (fields.get_mut(name), value) {
            (Some(Value::Object(inner)), Value::Object(more)) => merge(inner, more),
            _ => drop(fields.insert(name.clone(), value.clone())),
        }
    }
}

/// `None` for an empty list, which several servers refuse where they take no list at all.
fn non_empty<T>(items: impl Iterator<Item = T>) -> Option<Vec<T>> {
    Some(items.collect::<Vec<_>>()).filter(|items| !items.is_empty())
}

/// For the protocols that hold a call's arguments as JSON inside a string.
fn as_text<S: Serializer>(arguments: &&Value, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(arguments)
}

/// Lenient reads: in real streams almost any field can be null or absent.
trait Lenient {
    fn text(&self) -> &str;
    fn count(&self) -> u64;
    fn items(&self) -> &[Value];
}

impl Lenient for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn count(&self) -> u64 {
        u64::from(u32::try_from(self.as_u64().unwrap_or_default()).unwrap_or(u32::MAX))
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }
}

#[cfg(test)]
mod tests;
