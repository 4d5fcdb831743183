//! OpenAI Responses, with nothing stored on the server.

use serde_json::{Value, json};

use super::{blocks, named_event, result_text};
use crate::events::{Events, halves, words};
use crate::reading::Reading;
use crate::reply::{Call, Speech, Usage};
use crate::request::{Item, Request};
use crate::seals::{Seals, Verdict, fresh_id};
use crate::wire::{list, text};

pub(super) fn read(reading: &mut Reading, body: &Value, seals: &Seals) {
    reading.system.extend(body["instructions"].as_str().map(String::from));
    for tool in list(&body["tools"]) {
        reading.tool(&tool["name"], &tool["parameters"]);
    }
    if body["input"].is_string() {
        reading.said(Item::User, &body["input"]);
    }
    let input = list(&body["input"]);
    for (index, item) in input.iter().enumerate() {
        reading.position = Some(index);
        match kind_of(item) {
            "message" => read_message(reading, item),
            "function_call" => reading.encoded_call(&item["call_id"], item),
            "function_call_output" => read_result(reading, item),
            "reasoning" => {
                let next = input.get(index + 1).unwrap_or(&Value::Null);
                read_reasoning(reading, item, next, text(&body["model"]), seals);
            }
            kind => reading.refuse(&format!("unexpected item `{kind}`")),
        }
    }
}

fn kind_of(item: &Value) -> &str {
    item["type"].as_str().unwrap_or("message")
}

fn read_message(reading: &mut Reading, message: &Value) {
    let role = text(&message["role"]);
    let from_model = role == "assistant";
    if !from_model {
        reading.settle();
    }
    let parts = blocks(&message["content"], if from_model { "output_text" } else { "input_text" });
    reading.require(!parts.is_empty(), "messages must not be empty");
    // vLLM requires all that the SDK's types do.
    for part in list(&message["content"]) {
        let is_whole = part["annotations"].is_array() && message["status"].is_string();
        let kind = text(&part["type"]);
        reading
            .require(kind != "output_text" || is_whole, "`status` and `annotations` are required");
        reading
            .require(kind != "input_image" || part["detail"].is_string(), "`detail` is required");
    }
    for part in parts.iter() {
        match (role, text(&part["type"])) {
            ("system" | "developer", "input_text") => reading.system_text(&part["text"]),
            ("user", "input_text") => reading.said(Item::User, &part["text"]),
            ("user", "input_image") => reading.image_url(&part["image_url"]),
            ("assistant", "output_text") => reading.said(Item::Assistant, &part["text"]),
            (role, kind) => reading.refuse(&format!("unexpected `{kind}` from `{role}`")),
        }
    }
}

fn read_result(reading: &mut Reading, item: &Value) {
    let output = result_text(reading, &item["output"], "input_text");
    reading.result(text(&item["call_id"]), output);
    for image in list(&item["output"]).iter().filter(|part| part["type"] == "input_image") {
        reading.image_url(&image["image_url"]);
    }
}

fn read_reasoning(reading: &mut Reading, item: &Value, next: &Value, model: &str, seals: &Seals) {
    reading.require(item["summary"].is_array(), "reasoning needs a `summary`");
    let summary: String = list(&item["summary"]).iter().map(|part| text(&part["text"])).collect();
    // Ids may be left out, but not changed.
    let agrees = |sent: &Value, issued: &Value| sent.is_null() || sent == issued;
    let model_goes_on = next["role"] == "assistant" || next["type"] == "function_call";

    let followed = match seals.verify(text(&item["encrypted_content"]), model, &summary) {
        Verdict::Issued(issued) if agrees(&item["id"], &issued["id"]) => {
            issued["next_kind"] == kind_of(next) && agrees(&next["id"], &issued["next_id"])
        }
        Verdict::FromRawReply => true,
        _ => {
            let message = "the encrypted content of this reasoning could not be verified";
            reading.refuse_with_code(message, Some("invalid_encrypted_content"));
            false
        }
    };
    let message = "reasoning was provided without its required following item";
    reading.require(model_goes_on && followed, message);
    reading.items.push(Item::Thinking(summary));
}

pub(super) fn stream(
    request: &Request,
    speech: &Speech,
    usage: Usage,
    seals: &mut Seals,
) -> Events {
    let mut output = Vec::new();
    if !speech.text.is_empty() {
        let phase = if speech.calls.is_empty() { "final_answer" } else { "commentary" };
        output.push(json!({
            "id": fresh_id("msg_"), "type": "message", "status": "completed", "role": "assistant",
            "phase": phase, "content": [text_part(&speech.text)],
        }));
    }
    output.extend(speech.calls.iter().map(call_item));
    if let Some(thinking) = &speech.thinking {
        let (id, next) = (fresh_id("rs_"), output.first().unwrap_or(&Value::Null));
        let context = json!({"id": id, "next_kind": next["type"], "next_id": next["id"]});
        let encrypted = seals.issue(&request.model, thinking, context);
        let summary = Vec::from_iter((!thinking.is_empty()).then(|| summary_part(thinking)));
        let item = json!({"id": id, "type": "reasoning", "encrypted_content": encrypted, "summary": summary});
        output.insert(0, item);
    }

    let mut response = json!({
        "id": fresh_id("resp_"), "object": "response", "status": "in_progress", "error": null,
        "incomplete_details": null, "model": request.model, "output": [], "usage": null,
    });
    let mut events = Events::default();
    send(&mut events, "created", json!({"response": response}));
    send(&mut events, "in_progress", json!({"response": response}));
    for (index, item) in output.iter().enumerate() {
        ItemWriter { events: &mut events, index, item }.write();
    }
    response["status"] = "completed".into();
    response["output"] = output.into();
    response["usage"] = json!({
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cached},
        "output_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
    });
    send(&mut events, "completed", json!({"response": response}));
    events
}

fn call_item(call: &Call) -> Value {
    json!({
        "id": fresh_id("fc_"), "type": "function_call", "status": "completed",
        "call_id": call.id.clone().unwrap_or_else(|| fresh_id("call_")),
        "name": call.name, "arguments": call.arguments.to_string(),
    })
}

fn text_part(text: &str) -> Value {
    json!({"type": "output_text", "annotations": [], "text": text})
}

fn summary_part(text: &str) -> Value {
    json!({"type": "summary_text", "text": text})
}

fn send(events: &mut Events, kind: &str, mut data: Value) {
    data["type"] = format!("response.{kind}").into();
    data["sequence_number"] = events.len().into();
    events.push(named_event(&data));
}

/// Streams one finished item as if it were being made.
struct ItemWriter<'a> {
    events: &'a mut Events,
    index: usize,
    item: &'a Value,
}

impl ItemWriter<'_> {
    fn write(mut self) {
        let item = self.item;
        match kind_of(item) {
            "reasoning" => {
                // Only the copy in the `done` event can be replayed.
                self.open([("summary", json!([])), ("encrypted_content", json!("partial"))]);
                for part in list(&item["summary"]) {
                    let names = ["reasoning_summary_part", "reasoning_summary_text"];
                    self.part(part, names, "summary_index");
                }
            }
            "message" => {
                self.open([("content", json!([])), ("status", json!("in_progress"))]);
                self.part(&item["content"][0], ["content_part", "output_text"], "content_index");
            }
            _ => {
                self.open([("arguments", json!("")), ("status", json!("in_progress"))]);
                for half in halves(text(&item["arguments"])) {
                    self.send("function_call_arguments.delta", json!({"delta": half}));
                    self.events.mark_delta();
                }
                self.send("function_call_arguments.done", json!({"arguments": item["arguments"]}));
            }
        }
        send(self.events, "output_item.done", json!({"output_index": self.index, "item": item}));
    }

    fn open(&mut self, unfinished: [(&str, Value); 2]) {
        let mut item = self.item.clone();
        unfinished.into_iter().for_each(|(key, value)| item[key] = value);
        send(self.events, "output_item.added", json!({"output_index": self.index, "item": item}));
    }

    fn part(&mut self, part: &Value, [part_event, text_event]: [&str; 2], index_key: &str) {
        let mut empty = part.clone();
        empty["text"] = "".into();
        self.send(&format!("{part_event}.added"), json!({index_key: 0, "part": empty}));
        for word in words(text(&part["text"])) {
            self.send(&format!("{text_event}.delta"), json!({index_key: 0, "delta": word}));
            self.events.mark_delta();
        }
        self.send(&format!("{text_event}.done"), json!({index_key: 0, "text": part["text"]}));
        self.send(&format!("{part_event}.done"), json!({index_key: 0, "part": part}));
    }

    fn send(&mut self, kind: &str, mut data: Value) {
        data["item_id"] = self.item["id"].clone();
        data["output_index"] = self.index.into();
        send(self.events, kind, data);
    }
}
