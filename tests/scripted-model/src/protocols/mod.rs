//! One module per protocol, each with a `read` for requests and a `stream` for replies.

mod anthropic;
mod chat;
mod gemini;
mod responses;
mod settings;

use std::borrow::Cow;

use axum::http::{HeaderMap, Uri};
use serde_json::{Value, json};

use crate::events::Events;
use crate::reading::{Fault, Reading};
use crate::reply::{Speech, Usage};
use crate::request::{Protocol, Request};
use crate::seals::{Seals, fresh_id};
use crate::wire::{count_marks, list, text};

/// What the address of a model request says.
pub(crate) struct Endpoint<'a> {
    protocol: Protocol,
    /// Gemini names the model and asks for SSE in the address; the others do both in the body.
    model: Option<&'a str>,
    asks_for_sse: bool,
}

impl<'a> Endpoint<'a> {
    pub fn of(uri: &'a Uri) -> Option<Self> {
        let (protocol, model) = match uri.path() {
            "/v1/messages" => (Protocol::Anthropic, None),
            "/v1/chat/completions" => (Protocol::Chat, None),
            "/v1/responses" => (Protocol::Responses, None),
            path => {
                let action = path.strip_prefix("/v1beta/models/")?;
                (Protocol::Gemini, Some(action.strip_suffix(":streamGenerateContent")?))
            }
        };
        let asks_for_sse = uri.query().unwrap_or_default().split('&').any(|pair| pair == "alt=sse");
        Some(Self { protocol, model, asks_for_sse })
    }
}

pub(crate) fn read(
    endpoint: Endpoint,
    headers: HeaderMap,
    bytes: &[u8],
    seals: &Seals,
) -> (Request, Option<Fault>) {
    let protocol = endpoint.protocol;
    let body: Value = serde_json::from_slice(bytes).unwrap_or_default();
    let model = endpoint.model.unwrap_or(text(&body["model"])).to_owned();
    let streams = match protocol {
        Protocol::Gemini => endpoint.asks_for_sse,
        _ => body["stream"] == true,
    };

    let mut reading = Reading::default();
    reading.require(body.is_object(), "the body is not a JSON object");
    reading.require(!model.is_empty(), "`model` is required");
    reading.require(streams, "this server only streams");
    // OpenRouter passes marks on to Anthropic, so the limit holds for chat too.
    reading.require(count_marks(&body) <= 4, "at most 4 blocks may have cache_control");
    settings::read(&mut reading, protocol, &body, &model);
    match protocol {
        Protocol::Anthropic => anthropic::read(&mut reading, &body, &headers, seals),
        Protocol::Chat => chat::read(&mut reading, &body),
        Protocol::Responses => responses::read(&mut reading, &body, seals),
        Protocol::Gemini => gemini::read(&mut reading, &body, &model, seals),
    }
    reading.finish();

    let Reading { system, tools, items, fault, .. } = reading;
    let (system, bytes) = (system.join("\n"), bytes.len());
    (Request { protocol, model, headers, body, bytes, system, tools, items }, fault)
}

pub(crate) fn stream(request: &Request, speech: &Speech, seals: &mut Seals) -> Events {
    let estimate = Usage { input: request.bytes as u64 / 4, cached: 0, output: 10 };
    let usage = speech.usage.unwrap_or(estimate);
    match request.protocol {
        Protocol::Anthropic => anthropic::stream(request, speech, usage, seals),
        Protocol::Chat => chat::stream(request, speech, usage),
        Protocol::Responses => responses::stream(request, speech, usage, seals),
        Protocol::Gemini => gemini::stream(request, speech, usage, seals),
    }
}

pub(crate) fn error_body(protocol: Protocol, Fault { message, code }: &Fault) -> Value {
    let kind = "invalid_request_error";
    match protocol {
        Protocol::Anthropic => json!({
            "type": "error",
            "error": {"type": kind, "message": message},
            "request_id": fresh_id("req_"),
        }),
        Protocol::Chat | Protocol::Responses => {
            json!({"error": {"message": message, "type": kind, "param": null, "code": code}})
        }
        Protocol::Gemini => {
            json!({"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}})
        }
    }
}

/// An event whose name repeats the `type` in its data.
fn named_event(data: &Value) -> String {
    format!("event: {}\ndata: {data}\n\n", text(&data["type"]))
}

/// Content as a list of blocks, where a bare string stands for one block of type `kind`.
fn blocks<'a>(content: &'a Value, kind: &str) -> Cow<'a, [Value]> {
    match content {
        Value::String(text) => vec![json!({"type": kind, "text": text})].into(),
        _ => list(content).into(),
    }
}

/// The text of a tool result, which may be empty only when it is a bare string.
fn result_text(reading: &mut Reading, content: &Value, kind: &str) -> String {
    if let Value::String(text) = content {
        return text.clone();
    }
    let texts = list(content).iter().filter(|block| block["type"] == kind);
    texts.map(|block| reading.block_text(&block["text"])).collect::<Vec<_>>().join("\n")
}
