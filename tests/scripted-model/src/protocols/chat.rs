//! OpenAI-compatible chat completions.

use serde_json::{Value, json};

use super::{blocks, result_text};
use crate::events::{Events, halves, words};
use crate::reading::Reading;
use crate::reply::{Speech, Usage};
use crate::request::{Item, Request};
use crate::seals::fresh_id;
use crate::wire::{any_schema, list, text};

pub(super) fn read(reading: &mut Reading, body: &Value) {
    reading.require(body["tools"] != json!([]), "`tools` must not be an empty array");
    for tool in list(&body["tools"]) {
        let schema = &tool["function"]["parameters"];
        reading.tool(&tool["function"]["name"], schema);
        // As at Ollama and llama.cpp.
        reading.require(!any_schema(schema, &|it| it == true), "cannot unmarshal bool into a type");
    }
    let is_deepseek = text(&body["model"]).to_lowercase().contains("deepseek");
    let needs_reasoning = is_deepseek && !reading.tools.is_empty();

    for (index, message) in list(&body["messages"]).iter().enumerate() {
        reading.position = Some(index);
        match text(&message["role"]) {
            "tool" => read_result(reading, message),
            "assistant" => read_assistant(reading, message, needs_reasoning),
            role => read_prompt(reading, role, &message["content"]),
        }
    }
}

fn read_prompt(reading: &mut Reading, role: &str, content: &Value) {
    reading.settle();
    let parts = blocks(content, "text");
    reading.require(!parts.is_empty(), "messages must not be empty");
    for part in parts.iter() {
        match (role, text(&part["type"])) {
            ("system" | "developer", "text") => reading.system_text(&part["text"]),
            ("user", "text") => reading.said(Item::User, &part["text"]),
            ("user", "image_url") => reading.image_url(&part["image_url"]["url"]),
            (role, kind) => reading.refuse(&format!("unexpected `{kind}` from `{role}`")),
        }
    }
}

fn read_assistant(reading: &mut Reading, message: &Value, needs_reasoning: bool) {
    reading.settle();
    if needs_reasoning && !message["reasoning_content"].is_string() {
        reading.refuse("`reasoning_content` must be passed back once tools are present");
    }
    let mut thoughts =
        ["reasoning_content", "reasoning"].map(|key| text(&message[key])).into_iter();
    if let Some(thinking) = thoughts.find(|thinking| !thinking.is_empty()) {
        reading.items.push(Item::Thinking(thinking.into()));
    }

    // Beside calls, `""` is as good as null.
    let content = if message["content"] == "" { &Value::Null } else { &message["content"] };
    let (parts, calls) = (blocks(content, "text"), list(&message["tool_calls"]));
    reading.require(!parts.is_empty() || !calls.is_empty(), "messages must not be empty");
    reading.require(message["tool_calls"] != json!([]), "`tool_calls` must not be an empty array");
    for part in parts.iter() {
        match text(&part["type"]) {
            // Mistral's form.
            "thinking" => reading.said(Item::Thinking, &part["thinking"][0]["text"]),
            _ => reading.said(Item::Assistant, &part["text"]),
        }
    }
    calls.iter().for_each(|call| reading.encoded_call(&call["id"], &call["function"]));
}

fn read_result(reading: &mut Reading, message: &Value) {
    let content = &message["content"];
    let only_text = !content.is_null() && list(content).iter().all(|part| part["type"] == "text");
    reading.require(only_text, "a tool message holds text and nothing else");
    let output = result_text(reading, content, "text");
    reading.result(text(&message["tool_call_id"]), output);
}

pub(super) fn stream(request: &Request, speech: &Speech, usage: Usage) -> Events {
    let id = fresh_id("chatcmpl-");
    let chunk = |choices: Value, usage: Value| {
        let data = json!({
            "id": id, "object": "chat.completion.chunk", "created": 0, "model": request.model,
            "choices": choices, "usage": usage,
        });
        format!("data: {data}\n\n")
    };
    let choice = |delta: Value, reason: Option<&str>| {
        chunk(json!([{"index": 0, "delta": delta, "finish_reason": reason}]), Value::Null)
    };

    let mut events = Events::default();
    events.push(choice(json!({"role": "assistant", "content": ""}), None));
    for delta in deltas(speech) {
        events.push(choice(delta, None));
        events.mark_delta();
    }
    let reason = if speech.calls.is_empty() { "stop" } else { "tool_calls" };
    events.push(choice(json!({}), Some(reason)));
    if request.body["stream_options"]["include_usage"] == true {
        let counts = json!({
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cached},
        });
        events.push(chunk(json!([]), counts));
    }
    events.push("data: [DONE]\n\n".into());
    events
}

fn deltas(speech: &Speech) -> Vec<Value> {
    let thinking = words(speech.thinking.as_deref().unwrap_or_default());
    let mut deltas: Vec<_> = thinking
        .map(|word| json!({"content": null, "reasoning_content": word}))
        .chain(words(&speech.text).map(|word| json!({"content": word})))
        .collect();
    for (index, call) in speech.calls.iter().enumerate() {
        let id = call.id.clone().unwrap_or_else(|| fresh_id("call_"));
        let function = json!({"name": call.name, "arguments": ""});
        let opening = json!({"index": index, "id": id, "type": "function", "function": function});
        deltas.push(json!({"tool_calls": [opening]}));
        for half in halves(&call.arguments.to_string()) {
            deltas.push(json!({"tool_calls": [{"index": index, "function": {"arguments": half}}]}));
        }
    }
    deltas
}
