//! Anthropic Messages.

use std::hash::{DefaultHasher, Hash, Hasher};

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::{blocks, named_event, result_text};
use crate::events::{Events, halves, words};
use crate::reading::{Reading, is_identifier};
use crate::reply::{Speech, Usage};
use crate::request::{Item, Request};
use crate::seals::{Seals, Verdict, fresh_id};
use crate::wire::{any_schema, count_marks, list, text, without_marks};

pub(super) fn read(reading: &mut Reading, body: &Value, headers: &HeaderMap, seals: &Seals) {
    let versioned = headers.contains_key("anthropic-version");
    reading.require(versioned, "the anthropic-version header is required");
    let limited = body["max_tokens"].as_u64().is_some_and(|limit| limit > 0);
    reading.require(limited, "`max_tokens` is required");
    if body["system"] != "" {
        blocks(&body["system"], "text")
            .iter()
            .for_each(|block| reading.system_text(&block["text"]));
    }
    for (index, tool) in list(&body["tools"]).iter().enumerate() {
        let schema = &tool["input_schema"];
        reading.tool(&tool["name"], schema);
        let plain = ["oneOf", "anyOf", "allOf"].iter().all(|key| schema.get(key).is_none());
        reading.require(plain, "a schema must not have oneOf, anyOf or allOf at its root");
        if any_schema(schema, &is_of_older_draft) {
            reading.refuse(&format!("tools.{index}.custom.input_schema: JSON schema is invalid"));
        }
    }

    let mut prefix = Prefix::of_preamble(body);
    for (index, message) in list(&body["messages"]).iter().enumerate() {
        reading.position = Some(index);
        let (role, content) = (text(&message["role"]), blocks(&message["content"], "text"));
        reading.require(!content.is_empty(), "messages must not be empty");
        if role != "user" {
            reading.settle();
        }
        for block in content.iter() {
            match (role, text(&block["type"])) {
                ("user", _) => read_user_block(reading, block),
                ("assistant", "thinking" | "redacted_thinking") => {
                    read_thinking(reading, block, text(&body["model"]), &prefix, seals);
                }
                ("assistant", "text") => reading.said(Item::Assistant, &block["text"]),
                ("assistant", "tool_use") => read_call(reading, block),
                (role, kind) => reading.refuse(&format!("unexpected `{kind}` from `{role}`")),
            }
            prefix.add(role, block);
        }
        if role == "user" {
            reading.settle();
        }
    }
}

/// Anthropic holds schemas to draft 2020-12.
fn is_of_older_draft(schema: &Value) -> bool {
    schema["items"].is_array()
        || ["exclusiveMinimum", "exclusiveMaximum"].iter().any(|bound| schema[bound].is_boolean())
}

fn read_user_block(reading: &mut Reading, block: &Value) {
    let kind = text(&block["type"]);
    if kind != "tool_result" {
        reading.settle();
    }
    match kind {
        "text" => reading.said(Item::User, &block["text"]),
        "image" => reading.image(text(&block["source"]["media_type"])),
        "tool_result" => {
            let output = result_text(reading, &block["content"], "text");
            reading.result(text(&block["tool_use_id"]), output);
            for image in list(&block["content"]).iter().filter(|inner| inner["type"] == "image") {
                reading.image(text(&image["source"]["media_type"]));
            }
        }
        _ => reading.refuse(&format!("unexpected `{kind}` from `user`")),
    }
}

fn read_call(reading: &mut Reading, block: &Value) {
    let id = text(&block["id"]);
    if !is_identifier(id) {
        reading.refuse(&format!("illegal call id `{id}`"));
    }
    reading.require(block["input"].is_object(), "`input` must be an object");
    reading.call(id, &block["name"], block["input"].clone());
}

fn read_thinking(
    reading: &mut Reading,
    block: &Value,
    model: &str,
    prefix: &Prefix,
    seals: &Seals,
) {
    reading.require(count_marks(block) == 0, "a thinking block must not have cache_control");
    let thinking = text(&block["thinking"]);
    let signature = if block["type"] == "thinking" { &block["signature"] } else { &block["data"] };
    match seals.verify(text(signature), model, thinking) {
        Verdict::Forged => reading.refuse("Invalid `signature` in `thinking` block"),
        Verdict::Issued(issued_after) if *issued_after != prefix.digest() => reading
            .refuse("Invalid `signature` in `thinking` block: bound to a different conversation"),
        _ => {}
    }
    reading.items.push(Item::Thinking(thinking.into()));
}

/// A running digest of all that comes before a block, which a thinking signature is bound to.
struct Prefix(DefaultHasher);

impl Prefix {
    fn of_preamble(body: &Value) -> Self {
        let mut prefix = Self(DefaultHasher::new());
        list(&body["tools"]).iter().for_each(|tool| prefix.add("tool", tool));
        blocks(&body["system"], "text").iter().for_each(|block| prefix.add("system", block));
        prefix
    }

    fn of_request(body: &Value) -> Self {
        let mut prefix = Self::of_preamble(body);
        for message in list(&body["messages"]) {
            let role = text(&message["role"]);
            blocks(&message["content"], "text").iter().for_each(|block| prefix.add(role, block));
        }
        prefix
    }

    fn add(&mut self, role: &str, block: &Value) {
        (role, without_marks(block)).hash(&mut self.0);
    }

    fn digest(&self) -> u64 {
        self.0.finish()
    }
}

pub(super) fn stream(
    request: &Request,
    speech: &Speech,
    usage: Usage,
    seals: &mut Seals,
) -> Events {
    let counts = |output: u64| {
        json!({
            "input_tokens": usage.input - usage.cached,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": usage.cached,
            "output_tokens": output,
        })
    };
    let mut writer = Writer::default();
    writer.send(json!({"type": "message_start", "message": {
        "id": fresh_id("msg_"), "type": "message", "role": "assistant", "model": request.model,
        "content": [], "stop_reason": null, "usage": counts(usage.output.min(1)),
    }}));
    writer.send(json!({"type": "ping"}));

    if let Some(thinking) = &speech.thinking {
        let prefix = Prefix::of_request(&request.body).digest();
        let signature = seals.issue(&request.model, thinking, prefix.into());
        let deltas = words(thinking)
            .map(|word| json!({"type": "thinking_delta", "thinking": word}))
            .chain([json!({"type": "signature_delta", "signature": signature})]);
        writer.block(json!({"type": "thinking", "thinking": "", "signature": ""}), deltas);
    }
    if !speech.text.is_empty() {
        let deltas = words(&speech.text).map(|word| json!({"type": "text_delta", "text": word}));
        writer.block(json!({"type": "text", "text": ""}), deltas);
    }
    for call in &speech.calls {
        let id = call.id.clone().unwrap_or_else(|| fresh_id("toolu_"));
        // For a call without arguments, the real service sends no JSON at all.
        let empty = call.arguments == json!({});
        let arguments = if empty { String::new() } else { call.arguments.to_string() };
        let deltas = halves(&arguments)
            .map(|half| json!({"type": "input_json_delta", "partial_json": half}));
        writer.block(json!({"type": "tool_use", "id": id, "name": call.name, "input": {}}), deltas);
    }

    let reason = if speech.calls.is_empty() { "end_turn" } else { "tool_use" };
    let delta = json!({"stop_reason": reason, "stop_sequence": null});
    writer.send(json!({"type": "message_delta", "delta": delta, "usage": counts(usage.output)}));
    writer.send(json!({"type": "message_stop"}));
    writer.events
}

#[derive(Default)]
struct Writer {
    events: Events,
    blocks: usize,
}

impl Writer {
    fn send(&mut self, data: Value) {
        self.events.push(named_event(&data));
    }

    fn block(&mut self, start: Value, deltas: impl IntoIterator<Item = Value>) {
        let index = self.blocks;
        self.blocks += 1;
        self.send(json!({"type": "content_block_start", "index": index, "content_block": start}));
        for delta in deltas {
            self.send(json!({"type": "content_block_delta", "index": index, "delta": delta}));
            self.events.mark_delta();
        }
        self.send(json!({"type": "content_block_stop", "index": index}));
    }
}
